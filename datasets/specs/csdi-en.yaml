# CSDI's fundus photographs with their English reports (CC BY 4.0): Xie, Ao, Tang, Li, Bai, Zhang
# and Li, "A fine-grained fundus image dataset for cataract severity assessment and diagnosis",
# Scientific Data 2026.
format_version: 1
language: en
images: original_images
ignore: [Chinese_diagnosis, original_image_width, original_image_height,
  fundus_region_x1, fundus_region_y1, fundus_region_x2, fundus_region_y2,
  optic_disc_x1, optic_disc_y1, optic_disc_x2, optic_disc_y2]
columns:
  image: id
  report: English_diagnosis
  # QAA1.jpg and QAA-OD.jpg are of one patient. cataract_001.png and NL_022.png name none.
  patient_id: {column: id, pattern: '^(?!cataract_|NL_)(.+?)(?:-?\d+|-O[DS])\.'}
  eye: {column: id, pattern: '(O[DS](?=\.)|^left(?=-eye))'}
grades:
  cataract: {column: score, bands: {normal: 0, acceptable: 1, mild: 3, moderate: 5, severe: 7}}
