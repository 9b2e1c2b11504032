"""Recipes say how to train. A sweep is a recipe with a search space."""
