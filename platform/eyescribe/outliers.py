"""Telling an image that is far from a model's training images, such as one of another modality."""

import numpy as np

from eyescribe_data.documents import Section

PROFILED_RECORDS = 256
PERCENTILE, MARGIN = 99, 1.1
"""Not the farthest training image, which may itself be a stray one."""
DIGITS = 6


class ImageProfile(Section):
    """Where training images lie in the encoder's space. It holds no single image's features."""

    centre: list[float]
    radius: float
    """A cosine distance."""

    @classmethod
    def of(cls, images: np.ndarray) -> "ImageProfile":
        """From each training image's mean over its patches, (image, channel)."""
        centre = _unit(_unit(images).mean(axis=0)).round(DIGITS)
        radius = MARGIN * np.percentile(1 - _unit(images) @ centre, PERCENTILE)
        return cls(centre=centre.tolist(), radius=float(radius))

    def outliers(self, images: np.ndarray) -> list[int]:
        """Their numbers, from 1."""
        return (np.flatnonzero(1 - _unit(images) @ self.centre > self.radius) + 1).tolist()


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors.astype(float) / lengths.clip(min=1e-12)
