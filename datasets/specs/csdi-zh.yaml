# CSDI's fundus photographs with their Chinese reports (CC BY 4.0): Xie, Ao, Tang, Li, Bai, Zhang
# and Li, "A fine-grained fundus image dataset for cataract severity assessment and diagnosis",
# Scientific Data 2026.
format_version: 1
language: zh
images: original_images
ignore: [English_diagnosis, original_image_width, original_image_height,
  fundus_region_x1, fundus_region_y1, fundus_region_x2, fundus_region_y2,
  optic_disc_x1, optic_disc_y1, optic_disc_x2, optic_disc_y2]
columns:
  image: id
  report: Chinese_diagnosis
  # QAA1.jpg and QAA-OD.jpg are of one patient. cataract_001.png and NL_022.png name none.
  patient_id: {column: id, pattern: '^(?!cataract_|NL_)(.+?)(?:-?\d+|-O[DS])\.'}
  eye: {column: id, pattern: '(O[DS](?=\.)|^left(?=-eye))'}
dictionary: [眼底, 视盘, 黄斑, 视网膜, 晶状体, 白内障, 混浊, 橘红色, 黄白色, 分支血管, 轻中度, 中重度]
grades:
  cataract: {column: score, bands: {normal: 0, acceptable: 1, mild: 3, moderate: 5, severe: 7}}
