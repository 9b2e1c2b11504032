# ODIR-2019 (Peking University): fundus photographs with diagnostic keywords, and no reports.
# Import `full_df.csv` of its Kaggle copy, or the original workbook with --images.
format_version: 1
language: en
images: preprocessed_images
columns:
  id: {column: filename, optional: true}
  image: {column: filename, optional: true}
  patient_id: ID
  eye: {column: filename, pattern: '_(left|right)\.', optional: true}
  keywords: {left: Left-Diagnostic Keywords, right: Right-Diagnostic Keywords}
