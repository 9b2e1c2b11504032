# ODIR-2019 (Peking University), in the layout of its Kaggle copy: fundus photographs with
# diagnostic keywords, and no reports. Import `full_df.csv`.
format_version: 1
language: en
images: preprocessed_images
columns:
  id: filename
  image: filename
  patient_id: ID
  eye: {column: filename, pattern: '_(left|right)\.'}
  keywords: {left: Left-Diagnostic Keywords, right: Right-Diagnostic Keywords}
