"""Results as files for a paper: a study report, its figures and its tables."""
