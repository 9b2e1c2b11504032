# Findings of ocular B-scan and Doppler reports. Model-labelled: no clinician has checked it.
format_version: 1
findings:
  - en: [vitreous opacity, vitreous opacities, vitreous floaters]
    zh: [玻璃体混浊, 玻璃体浑浊]
  - en: [mild vitreous opacity, mild vitreous opacities, slight vitreous opacity]
    zh: [玻璃体轻度混浊, 玻璃体轻度浑浊, 轻度玻璃体混浊]
  - en: [vitreous haemorrhage, vitreous hemorrhage]
    zh: [玻璃体积血, 玻璃体出血]
    urgent: true
  - en: [asteroid hyalosis]
    zh: [玻璃体星状变性, 星状玻璃体变性]
  - en: [vitreous organisation, vitreous organization, vitreous membrane]
    zh: [玻璃体机化, 玻璃体增殖, 机化]
  - en: [posterior vitreous detachment, pvd]
    zh: [玻璃体后脱离, PVD]
  - en: [retinal detachment, detached retina]
    zh: [视网膜脱离, 视网膜浅脱离, 网脱]
    urgent: true
  - en: [retinoschisis]
    zh: [视网膜劈裂]
  - en: [choroidal detachment]
    zh: [脉络膜脱离]
    urgent: true
  - en: [posterior staphyloma, staphyloma]
    zh: [后巩膜葡萄肿, 巩膜葡萄肿]
  - en: [choroidal mass, choroidal tumour, choroidal tumor, choroidal melanoma]
    zh: [脉络膜占位, 脉络膜肿物, 脉络膜黑色素瘤]
    urgent: true
  - en: [intraocular foreign body]
    zh: [球内异物, 眼内异物]
    urgent: true
  - en: [silicone oil]
    zh: [硅油填充, 硅油]
  - en: [vitrectomy, vitrectomised, vitrectomized]
    zh: [玻璃体切割术后, 玻璃体切除术后, 玻切术后]
  - en: [intraocular lens, pseudophakia]
    zh: [人工晶状体, 人工晶体]
  - en: [lens dislocation, dislocated lens, lens subluxation]
    zh: [晶状体脱位, 晶状体半脱位]
    urgent: true
  - en: [phthisis bulbi]
    zh: [眼球萎缩]
  - en: [reduced retinal artery flow]
    zh: [视网膜动脉供血不足]
signs:
  - en: [mobility, motility]
    zh: [动度, 活动度]
  - en: [aftermovement, after movement, posterior motion]
    zh: [后运动]
  - en: [blood signal, blood flow signal, flow signal]
    zh: [血流信号]
