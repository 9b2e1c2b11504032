"""Image features on the scale of their training set."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

FLOOR = 0.01
"""Of the mean variance, so that a channel that hardly varies is not blown up."""


class Standardise(nn.Module):
    """Scans of one organ look alike to a general encoder. This leaves what tells them apart."""

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))

    def fit(self, records: Iterable[Tensor]) -> None:
        """Each is (image, patch, channel)."""
        count, sums = 0, torch.zeros(2, len(self.mean), dtype=torch.float64)
        for record in records:
            patches = record.flatten(0, 1).cpu().double()
            count += len(patches)
            sums += torch.stack([patches.sum(dim=0), patches.square().sum(dim=0)])
        mean, mean_square = sums / count
        variance = (mean_square - mean.square()).clamp(min=1e-8)
        self.mean.copy_(mean)
        self.scale.copy_((variance + FLOOR * variance.mean()).rsqrt())

    def forward(self, patches: Tensor) -> Tensor:
        return torch.addcmul(-self.mean * self.scale, patches, self.scale)
