"""Paper 2's dataset construction: a hospital's raw export to records, with a review."""
