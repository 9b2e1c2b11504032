"""Bundles, and the predictions and warnings that come of them. It needs neither Ray nor MLflow."""
