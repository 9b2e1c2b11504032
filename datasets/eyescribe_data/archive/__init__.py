"""A hospital's DICOM studies, from its archive or from a folder, as records of one eye each."""
