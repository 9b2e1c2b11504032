"""Report generators. Importing this package does not import torch; building a model does."""

from eyescribe_models.config import ModelConfig
from eyescribe_models.registry import build_model, list_models

__all__ = ["ModelConfig", "build_model", "list_models"]
