# Findings of ocular B-scan and Doppler reports. Model-labelled: no clinician has checked it.
format_version: 1
findings:
  - en: [mild vitreous opacity, mild vitreous opacities, slight vitreous opacity]
    zh: [玻璃体轻度混浊, 玻璃体轻度浑浊, 轻度玻璃体混浊, 轻微玻璃体混浊]
    grade_of: vitreous opacity
  - en: [vitreous opacity, vitreous opacities, vitreous floater, vitreous debris, vitreous syneresis, opacities in the vitreous]
    zh: [玻璃体混浊, 玻璃体浑浊, 玻璃体*混浊, 玻璃体*浑浊, 玻混]
  - en: [asteroid hyalosis, asteroid bodies]
    zh: [玻璃体星状变性, 星状玻璃体变性]
  - en: [vitreous organisation, vitreous organization, vitreous membrane]
    zh: [玻璃体机化, 玻璃体增殖, 机化]
  - en: [posterior vitreous detachment, vitreous detachment, vitreous separation, Weiss ring, PVD]
    zh: [玻璃体后脱离, PVD, 玻璃体*后脱离, 玻璃体脱离]
  - en: [vitreoretinal traction, vitreomacular traction, VMT]
    zh: [玻璃体视网膜牵拉, 玻璃体黄斑牵拉, VMT]
  - en: [proliferative vitreoretinopathy, PVR]
    zh: [增殖性玻璃体视网膜病变, 增生性玻璃体视网膜病变, PVR]
  - en: [endophthalmitis]
    zh: [眼内炎]
    urgent: true
  - en: [retinal detachment, detached retina, detachment of the retina, retina * detached, RD, RRD, TRD, ERD]
    zh: [视网膜脱离, 视网膜浅脱离, 视网膜脱落, 视网膜*脱离, 网脱, RD, RRD, TRD]
    urgent: true
  - en: [retinal tear, retinal break, retinal hole, horseshoe tear, flap tear, operculated hole, atrophic hole, retinal dialysis, HST, GRT]
    zh: [视网膜裂孔, 视网膜撕裂, 视网膜*裂孔, 马蹄孔, 马蹄形裂孔, 锯齿缘离断]
    urgent: true
  - en: [vitreous haemorrhage, vitreous hemorrhage, vitreous heme, vit heme, vitreous bleed, vitreous blood, blood in the vitreous, haemorrhage in the vitreous, hemorrhage in the vitreous, VH]
    zh: [玻璃体积血, 玻璃体出血, 玻璃体*积血, 玻璃体*出血, 玻血, VH]
    urgent: true
  - en: [optic disc oedema, optic disc edema, disc oedema, disc edema, disk edema, disc swelling, swollen disc, swollen optic disc, disc * swollen, optic nerve head edema, papilloedema, papilledema]
    zh: [视盘水肿, 视乳头水肿, 视盘*水肿, 视乳头*水肿]
    urgent: true
  - en: [choroidal mass, choroidal tumour, choroidal tumor, choroidal melanoma, uveal melanoma, choroidal metastasis, choroidal haemangioma, choroidal hemangioma, choroidal osteoma]
    zh: [脉络膜占位, 脉络膜肿物, 脉络膜肿瘤, 脉络膜黑色素瘤, 脉络膜血管瘤, 脉络膜转移癌, 脉络膜骨瘤, 脉络膜*占位]
    urgent: true
  - en: [optic disc drusen, disc drusen, optic nerve head drusen, optic nerve drusen, ONH drusen]
    zh: [视盘玻璃膜疣, 视盘玻璃疣]
  - en: [retinoschisis]
    zh: [视网膜劈裂, 视网膜*劈裂]
  - en: [choroidal detachment, choroidal effusion, kissing choroidals, choroid * detached]
    zh: [脉络膜脱离, 脉络膜*脱离, 脉脱]
    urgent: true
  - en: [suprachoroidal haemorrhage, suprachoroidal hemorrhage]
    zh: [脉络膜上腔出血, 脉络膜上腔积血]
    urgent: true
  - en: [choroidal thickening, thickened choroid]
    zh: [脉络膜增厚]
  - en: [posterior scleritis]
    zh: [后巩膜炎]
  - en: [posterior staphyloma, staphyloma]
    zh: [后巩膜葡萄肿, 巩膜葡萄肿, 后葡萄肿]
  - en: [coloboma]
    zh: [脉络膜缺损]
  - en: [retinoblastoma]
    zh: [视网膜母细胞瘤]
    urgent: true
  - en: [persistent fetal vasculature, PFV, PHPV]
    zh: [永存原始玻璃体增生症, PHPV]
  - en: [intraocular foreign body, intraocular foreign bodies, IOFB]
    zh: [球内异物, 眼内异物, 球内*异物, IOFB]
    urgent: true
  - en: [globe rupture, ruptured globe, open globe]
    zh: [眼球破裂]
    urgent: true
  - en: [silicone oil, silicon oil, oil filled]
    zh: [硅油填充, 硅油]
    lasting: true
  - en: [intraocular gas, gas bubble, gas tamponade]
    zh: [气体填充, 眼内气体]
    lasting: true
  - en: [vitrectomy, vitrectomised, vitrectomized, PPV]
    zh: [玻璃体切割术后, 玻璃体切除术后, 玻切术后, 玻璃体切割, 玻璃体切除, 玻切, PPV]
    lasting: true
  - en: [intraocular lens, pseudophakia, pseudophakic, IOL, PCIOL, ACIOL, CEIOL, CE/IOL, lens implant]
    zh: [人工晶状体, 人工晶体, IOL]
    lasting: true
  - en: [aphakia, aphakic]
    zh: [无晶状体眼, 无晶体眼, 晶状体缺如]
    lasting: true
  - en: [lens dislocation, dislocated lens, lens subluxation, subluxated lens, subluxed lens, ectopia lentis, lens * dislocated, lens * subluxated, lens * subluxed]
    zh: [晶状体脱位, 晶状体半脱位, 晶状体*脱位, 晶体*脱位]
    urgent: true
  - en: [phthisis bulbi, phthisis, phthisical]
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
