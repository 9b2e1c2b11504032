"""Scores of text and keywords, with their intervals. None of it needs a model."""
