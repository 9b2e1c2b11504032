"""Deleting a dataset version, and withdrawing a patient, with all that was made from them."""
