# Hard sentences for the findings reader, each with what it states: the findings that are present
# or in doubt, with their sides. They are model-written and model-labelled.
en:
  "OD funnel RD with overlying VH; OS wnl.": {retinal detachment: right, vitreous haemorrhage: right}
  "There is no sonographic evidence of retinal detachment or choroidal mass in either eye.": {}
  "LE: PDR with NVD and CSME, s/p PRP.": {proliferative diabetic retinopathy: left, neovascularisation: left, macular oedema: left, laser spot: left}
  "Previously noted vitreous hemorrhage in the right eye has completely cleared.": {}
  "Vitreous hemorrhage OS has not cleared.": {vitreous haemorrhage: left}
  "No interval growth of the choroidal melanoma in the left eye.": {choroidal mass: left}
  "A shallow retinal detachment cannot be entirely excluded OD.": {retinal detachment: right}
  "Hx of RD repair OS, now with ERM.": {epiretinal membrane: left}
  "Mother had glaucoma. Drusen OU.": {drusen: both}
  "RD precautions were reviewed; acute PVD right eye.": {posterior vitreous detachment: right}
  "Neither exudates nor microaneurysms are seen, but there is a macular hole on the left.": {macular hole: left}
  "Exudates, cotton wool spots and neovascularization are all absent.": {}
  "The cataract in the right eye is severe.": {severe cataract: right}
  "Cataract (moderate) OS, pseudophakic OD.": {moderate cataract: left, intraocular lens: right}
  "The left retina is totally detached.": {retinal detachment: left}
  "The retina is not detached, and the vitreous shows asteroid hyalosis.": {asteroid hyalosis: null}
  "Macular edema absent OD, present OS.": {macular oedema: left}
  "Drusen OD > OS without CNV.": {drusen: both}
  "PVD rather than retinal detachment, left eye.": {posterior vitreous detachment: left}
  "Silicone oil was removed from the right eye last year.": {}
  "Recurrent RD after scleral buckle OS.": {retinal detachment: left}
  "Scheduled for cataract surgery OD.": {cataract: right}
  "IOFB: negative. Choroidal detachment: positive, temporal, OD.": {choroidal detachment: right}
  "Right eye normal; the fellow eye has a horseshoe tear.": {retinal tear: left}
  "No RD, dense VH, PVD noted OS.": {vitreous haemorrhage: left, posterior vitreous detachment: left}
  "Optic disc swelling bilaterally, no hemorrhages or exudates.": {optic disc oedema: both}
  "B-scan of the left eye demonstrates a total RD; no mass is identified.": {retinal detachment: left}
  "Ultrasound does not show a retinal tear or detachment.": {}
  "Retinal tears: none seen. PVD: complete.": {posterior vitreous detachment: null}
  "RD was not seen on today's scan, only a PVD OD.": {posterior vitreous detachment: right}
  "No improvement in the macular edema OS despite injections.": {macular oedema: left}
  "Not much change in the ERM OD.": {epiretinal membrane: right}
  "Negative for RD, positive for VH OS.": {vitreous haemorrhage: left}
  "? retinal tear at 2 o'clock OS": {retinal tear: left}
  "s/p PPV for macular hole OD, hole closed.": {vitrectomy: right}
  "History of CRVO OS in 2015; today there is macular edema OS.": {macular oedema: left}
  "VH OD (resolving), PVD OS.": {vitreous haemorrhage: right, posterior vitreous detachment: left}
  "Macular edema OD (resolved).": {}
  "Both eyes show tessellated fundi and the left has a staphyloma.": {tessellated fundus: both, posterior staphyloma: left}
  "Right: drusen. Left: no drusen, ERM.": {drusen: right}
  "Fundus is free of exudates and hemorrhages OU.": {}
  "No signs of diabetic retinopathy or AMD in either eye; mild cataracts OU.": {mild cataract: both}
  "Retina attached 360, no tears, no holes, no RD. Asteroid hyalosis OD.": {asteroid hyalosis: right}
  "CNV has regressed after anti-VEGF; drusen persist OU.": {drusen: both}
  "Choroidal and retinal detachment OS.": {retinal detachment: left, choroidal detachment: left}
  "Vitreous and retinal hemorrhages OD.": {vitreous haemorrhage: right, retinal haemorrhage: right}
  "The scan rules out a foreign body, and confirms vitreous hemorrhage in the right eye.": {vitreous haemorrhage: right}
  "No RD OD but RD OS.": {retinal detachment: left}
  "Glaucoma suspect OU.": {glaucoma: both}
  "Lens is subluxed inferiorly OS.": {lens dislocation: left}
  "Neovascularization is not present, nor is there any macular edema.": {}
  "Retinal detachment, ruled out. Vitreous opacities, mild, OU.": {mild vitreous opacity: both}
  "Post-vitrectomy eye (OS) without recurrent detachment.": {vitrectomy: left}
  "There is a PVD in the right eye with no associated retinal tear, and a choroidal mass in the left.": {posterior vitreous detachment: right, choroidal mass: left}
  "Old laser scars around a treated break OD; no new retinal tears.": {laser spot: right}
  "Nothing to suggest a choroidal tumor.": {}
  "Unable to see the disc because of cataract OD.": {cataract: right}
  "-RD, +PVD OS": {posterior vitreous detachment: left}
  "(-) RD (+) VH OD": {vitreous haemorrhage: right}
  "PVD OD>OS.": {posterior vitreous detachment: both}
  "Drusen in the right and left eye.": {drusen: both}
  "Patient had a retinal detachment in the left eye as a child and now has phthisis.": {phthisis bulbi: left}
  "No RD and the vitreous hemorrhage is unchanged OD.": {vitreous haemorrhage: right}
  "The macular hole is no longer open; ERM remains OS.": {epiretinal membrane: left}
  "OS: shallow RD inferiorly, macula on. OD: PVD only.": {retinal detachment: left, posterior vitreous detachment: right}
  "No evidence of an intraocular foreign body, lens dislocation or globe rupture.": {}
  "The right eye has mild NPDR without DME.": {mild nonproliferative diabetic retinopathy: right}
  "Hard exudates near the fovea OS; CWS not appreciated.": {exudate: left}
  "Vitreous hemorrhage - absent. Retinal detachment - present OS.": {retinal detachment: left}
  "No decrease in the size of the choroidal detachment OD.": {choroidal detachment: right}
  "Retinal detachment is not excluded in the left eye.": {retinal detachment: left}
  "Findings may represent retinoschisis OD.": {retinoschisis: right}
  "Prior BRVO OD. Now CME OD.": {macular oedema: right}
  "Status post retinal detachment repair with silicone oil, left eye.": {silicone oil: left}
  "The vitreous hemorrhage seen in March has since resolved.": {}
  "Complete resolution of macular edema OU.": {}
  "Bilateral papilledema.": {optic disc oedema: both}
  "Drusen are seen in both eyes, with CNV in the left eye only.": {drusen: both, neovascularisation: left}
  "There are no microaneurysms, exudates, or cotton-wool spots in the right eye.": {}
  "Cataract is moderate to severe OS.": {moderate to severe cataract: left}
  "PCIOL OU, no PCO.": {intraocular lens: both}
  "Retinal tear with detachment, right eye.": {retinal tear: right, retinal detachment: right}
  "Patient denies any history of glaucoma.": {}
  "Poor view secondary to vitreous hemorrhage OS, no obvious RD on B-scan.": {vitreous haemorrhage: left}
  "CRAO of the left eye with a cherry-red spot; the right eye is unremarkable.": {retinal artery occlusion: left}
  "The membrane is not attached to the disc, favouring PVD over RD.": {posterior vitreous detachment: null}
  "Macular hole: no. ERM: yes, OD.": {epiretinal membrane: right}
  "Stable appearance of optic atrophy OS, without change.": {optic atrophy: left}
  "Eye is without RD, though vitreous opacities are numerous OD.": {vitreous opacity: right}
  "Staphyloma (OS), RP (OU) and no cataract.": {posterior staphyloma: left, retinitis pigmentosa: both}
  # In the manner of clinic notes.
  "Lens: 2+ NSC OD, PCIOL OS.": {cataract: right, intraocular lens: left}
  "S/p CEIOL OU with mild PCO OS.": {intraocular lens: both, posterior capsule opacification: left}
  "Few MA's and a DBH OD.": {microaneurysm: right, retinal haemorrhage: right}
  "Combined artery and vein obstruction OS.": {retinal artery occlusion: left, retinal vein occlusion: left}
  "Cataracts - mild, not visually significant.": {mild cataract: null}
  "POAG, moderate OD, advanced OS.": {glaucoma: both}
  "Low tension glaucoma, early to moderate OD, severe OS": {glaucoma: both}
  "COAG severe OS >> mild OD": {glaucoma: both}
  "Cataract mild OD, moderate OS.": {mild cataract: right, moderate cataract: left}
  "1997 - Cataract Sx OS": {}
  "C/D 0.8 OU with thin inferior rim.": {optic disc rim thinning: both}
  "Call if new floaters develop, as these may indicate a retinal tear.": {}
  "Cataract OD, mild OS drusen.": {cataract: right, drusen: left}
  "NPDR: OD moderate, OS severe.": {moderate nonproliferative diabetic retinopathy: right, severe nonproliferative diabetic retinopathy: left}
  "Severe NPDR OD and PDR OS.": {severe nonproliferative diabetic retinopathy: right, proliferative diabetic retinopathy: left}
  "Moderate non-proliferative diabetic retinopathy without macular edema, both eyes.": {moderate nonproliferative diabetic retinopathy: both}
  "Type 2 DM with mild-mod BDR": {mild to moderate nonproliferative diabetic retinopathy: null}
  "Diabetic retinopathy, proliferative, left eye.": {proliferative diabetic retinopathy: left}
  "Non-proliferative retinopathy OU.": {nonproliferative diabetic retinopathy: both}
  "Dry AMD OD, wet AMD OS.": {dry macular degeneration: right, wet macular degeneration: left}
  "ARMD, dry OD, wet OS.": {dry macular degeneration: right, wet macular degeneration: left}
  "Non-exudative age-related macular degeneration OU.": {dry macular degeneration: both}
  "AMD and dry eye OU.": {macular degeneration: both}
  "IS/OS disruption and ERM OD.": {ellipsoid zone disruption: right, epiretinal membrane: right}
  "Right eye: the IS/OS line is intact, with drusen.": {drusen: right}
  "RT EYE: macular hole. LT EYE: drusen.": {macular hole: right, drusen: left}
  "Disc: tilted nerve, +PPA, no DH.": {tilted disc: null, peripapillary atrophy: null}
  "Inferior notch with a disc heme OS.": {optic disc rim thinning: left, optic disc haemorrhage: left}
  "Advanced cupping OU, temporal pallor OD.": {optic disc cupping: both, optic disc pallor: right}
  "OHT OU with PXF OS.": {ocular hypertension: both, pseudoexfoliation: left}
  "Drusen OU. Come back at once if a retinal tear or vitreous hemorrhage develops.": {drusen: both}
  "Laser if there is a retinal break.": {}
  "Should a retinal detachment occur, she will need surgery.": {}
  "Surgery if the VH OD does not clear.": {vitreous haemorrhage: right}
  "Unclear if there is a retinal tear OS.": {retinal tear: left}
  "Risks of surgery include retinal detachment, endophthalmitis and CME.": {}
  "Signs and symptoms of retinal detachment were reviewed.": {}
  "Untreated, this could lead to glaucoma.": {}
  "Father with macular degeneration.": {}
  "Maternal aunt has glaucoma; patient has cataracts OU.": {cataract: both}
  "Glaucoma in her mother and sister.": {}
  "Macular degeneration Paternal Grandmother": {}
  "Glaucoma Neg Hx": {}
  "Here with her daughter for wet AMD OD.": {wet macular degeneration: right}
  "Referred to the glaucoma clinic for an examination under GA.": {}
zh:
  "左眼玻璃体后脱离，如出现视网膜脱离及时就诊。": {玻璃体后脱离: left}
  "母亲患青光眼。右眼白内障。": {白内障: right}
  "右眼湿性老年性黄斑变性，左眼干性黄斑变性。": {湿性黄斑变性: right, 干性黄斑变性: left}
  "右眼PDR，左眼重度NPDR。": {增殖期糖尿病视网膜病变: right, 重度非增殖期糖尿病视网膜病变: left}
  "右眼球内未探及明显视网膜脱离及脉络膜脱离回声。": {}
  "左眼玻璃体积血较前未见明显吸收。": {玻璃体积血: left}
  "左眼玻璃体积血已完全吸收，玻璃体后脱离。": {玻璃体后脱离: left}
  "右眼视网膜脱离复位术后，硅油眼。": {硅油填充: right}
  "右眼硅油取出术后，视网膜在位。": {}
  "左眼网脱术后复发。": {视网膜脱离: left}
  "双眼玻璃体混浊，右眼为著；左眼视网膜脱离待排。": {玻璃体混浊: both, 视网膜脱离: left}
  "既往有青光眼病史，现右眼视神经萎缩。": {视神经萎缩: right}
  "否认青光眼家族史。": {}
  "左眼白内障（重度），眼底窥不入。": {重度白内障: left}
  "右眼黄斑无水肿，可见散在硬性渗出。": {渗出: right}
  "左眼颞侧视网膜局限性脱离，未见裂孔。": {视网膜脱离: left}
  "视网膜脱离：无；玻璃体后脱离：有（右眼）。": {玻璃体后脱离: right}
  "尚未达到严重白内障的程度。": {}
  "存在尚不严重的晶状体混浊。": {白内障: null}
  "右眼PDR，玻血，牵拉性网脱可能。": {增殖期糖尿病视网膜病变: right, 玻璃体积血: right, 视网膜脱离: right}
  "左眼无明显诱因出现玻璃体出血。": {玻璃体积血: left}
  "右眼黄斑裂孔已闭合，左眼黄斑前膜。": {视网膜前膜: left}
  "眼底未见渗出，棉絮斑及新生血管。": {}
  "左眼未见视网膜裂孔但见玻璃体后脱离。": {玻璃体后脱离: left}
  "OD：人工晶体眼；OS：轻度皮质性白内障。": {人工晶状体: right, 轻度白内障: left}
  "暂不考虑脉络膜黑色素瘤，右眼脉络膜脱离可能性大。": {脉络膜脱离: right}
  "左眼黄斑水肿部分消退。": {黄斑水肿: left}
  "警惕视网膜脱离，定期复查。双眼病理性近视。": {病理性近视: both}
  "左眼B超：玻璃体腔内未见异常回声，未见视网膜脱离征象。": {}
  "右眼视网膜脱离（-），脉络膜脱离（+）。": {脉络膜脱离: right}
  "左眼玻璃体积血伴视网膜脱离，右眼未见明显异常。": {玻璃体积血: left, 视网膜脱离: left}
  "双眼玻璃体混浊并后脱离。": {玻璃体混浊: both, 玻璃体后脱离: both}
  "右眼视网膜及脉络膜脱离。": {视网膜脱离: right, 脉络膜脱离: right}
  "左眼网脱修复术后改变，视网膜复位良好。": {}
  "右眼玻璃体切除联合硅油填充术后。": {玻璃体切割术后: right, 硅油填充: right}
  "左眼白内障超声乳化+人工晶体植入术后。": {人工晶状体: left}
  "右眼视盘边界清，未见水肿，黄斑区见玻璃膜疣。": {玻璃膜疣: right}
  "左眼黄斑水肿较前减轻。": {黄斑水肿: left}
  "右眼黄斑水肿较前明显消退。": {黄斑水肿: right}
  "左眼视网膜脱离范围无扩大。": {视网膜脱离: left}
  "右眼因玻璃体积血眼底看不清。": {玻璃体积血: right}
  "不能完全排除左眼球内异物。": {球内异物: left}
  "左眼视网膜脱离可能性不大。": {}
  "右眼无视网膜脱离、脉络膜脱离及球内占位。": {}
  "玻璃体混浊(双眼)；视网膜劈裂(左眼)?": {玻璃体混浊: both, 视网膜劈裂: left}
  "右眼曾患视网膜分支静脉阻塞，遗留黄斑前膜。": {视网膜前膜: right}
  "右眼陈旧性视网膜脱离。": {视网膜脱离: right}
  "左眼激光术后新生血管已退行。": {}
  "双眼未见糖尿病视网膜病变表现。": {}
  "左眼玻璃体后脱离，未合并视网膜裂孔。": {玻璃体后脱离: left}
  "右眼渗出已基本吸收，仍可见微血管瘤。": {微动脉瘤: right}
  "左眼视网膜平伏，无裂孔，玻璃体轻度混浊。": {玻璃体轻度混浊: left}
  "右眼白内障较重，建议手术。": {白内障: right}
  "建议OCT检查以排除左眼黄斑裂孔。": {黄斑裂孔: left}
  "左眼视网膜脱离术后视网膜未复位。": {视网膜脱离: left}
  "右眼PVD 左眼VH": {玻璃体后脱离: right, 玻璃体积血: left}
  "右眼玻璃体内点状回声，考虑玻璃体混浊，未探及网脱。": {玻璃体混浊: right}
  "左眼未见明显玻璃体积血及视网膜脱离声像。": {}
  "双眼黄斑区未见水肿及渗出。": {}
  "右眼脉络膜脱离较前无好转。": {脉络膜脱离: right}
  "左眼视网膜脱离？": {视网膜脱离: left}
  "右眼青光眼术后，视神经萎缩。": {视神经萎缩: right}
  "左眼玻璃体积血基本吸收，右眼玻璃体积血同前。": {玻璃体积血: right}
  "右眼人工晶体在位，左眼中度白内障。": {人工晶状体: right, 中度白内障: left}
  "左眼白内障，程度为重度。": {重度白内障: left}
  "视网膜裂孔、视网膜脱离、脉络膜脱离均未探及。": {}
  "右眼BRVO伴CME，左眼正常。": {视网膜静脉阻塞: right, 黄斑水肿: right}
  "左眼后极部可见出血、渗出，未见新生血管。": {视网膜出血: left, 渗出: left}
  "疑右眼球内异物。": {球内异物: right}
  "黄斑水肿：左眼有，右眼无。": {黄斑水肿: left}
  "右眼外伤史，晶状体半脱位。": {晶状体脱位: right}
  "左眼视网膜脱离病史3年，目前眼球萎缩。": {眼球萎缩: left}
  "右眼未见玻璃体后脱离，左眼可见玻璃体后脱离。": {玻璃体后脱离: left}
  "左眼玻璃体机化并牵拉性视网膜脱离。": {玻璃体机化: left, 视网膜脱离: left}
  "双眼眼底无法窥清，B超示玻璃体混浊。": {玻璃体混浊: both}
  "右眼视盘无水肿，视网膜无出血，黄斑前膜形成。": {视网膜前膜: right}
  "已排除视网膜脱离，诊断为右眼视网膜劈裂。": {视网膜劈裂: right}
  "左眼光凝斑清晰，新生血管未完全消退。": {激光斑: left, 新生血管: left}
