"""Features from pixels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from eyescribe.recipes.schema import Encoder
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.layers import whole_float32

IMAGES_A_PASS = 32
"""This bounds the encoder's memory, however many images a batch's records have."""


def new_encoder(settings: Encoder, pretrained: bool = False) -> ImageEncoder:
    name, size, weights = settings.name, settings.image_size, settings.weights
    return ImageEncoder(
        name,
        size,
        pretrained,
        weights if pretrained else None,
        stages=settings.stages,
        grid=settings.grid,
    )


@torch.inference_mode()
@whole_float32()
def encode(encoder: ImageEncoder, pixels: Sequence[np.ndarray], frozen: bool) -> list[Tensor]:
    """A frozen encoder's features are halved in precision, as the cache holds them."""
    passes = torch.tensor(np.concatenate(pixels)).split(IMAGES_A_PASS)
    features = torch.cat([encoder(images.to(encoder.mean.device)) for images in passes])
    return list((features.half() if frozen else features).split([*map(len, pixels)]))


def image_means(features: Tensor) -> np.ndarray:
    """(image, patch, channel) -> (image, channel)."""
    return features.float().mean(dim=1).cpu().numpy()
