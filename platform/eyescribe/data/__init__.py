"""Datasets and image features, as training and evaluation read them."""
