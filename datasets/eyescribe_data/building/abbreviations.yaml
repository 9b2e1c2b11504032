# Abbreviations to write out, by the language of the reports. Case matters.
# Model-labelled: no clinician has checked this list.
format_version: 1
zh:
  PVD: 玻璃体后脱离
  RD: 视网膜脱离
  VH: 玻璃体积血
  IOL: 人工晶状体
  IOFB: 眼内异物
  PVR: 增生性玻璃体视网膜病变
  网脱: 视网膜脱离
  玻血: 玻璃体积血
en:
  PVD: posterior vitreous detachment
  RD: retinal detachment
  VH: vitreous haemorrhage
  IOL: intraocular lens
  IOFB: intraocular foreign body
  PVR: proliferative vitreoretinopathy
