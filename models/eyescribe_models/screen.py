"""Two checks of an image that need no label of a disease: is it gradable, and is it like health.

The second follows AnomalyDINO (Damm et al. 2024), with cluster centres in place of patches.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WORST_PATCHES = 12
"""An image is as novel as this many of its patches are, which one speck of dust cannot be."""
AT_ONCE = 8
"""Images, which bounds the memory that a volume takes."""
MOST_CENTRES, PATCHES_A_CENTRE, PATCHES_AN_IMAGE, ROUNDS = 1000, 20, 100, 4


class Screen(nn.Module):
    """Measures patches against healthy ones, and whole images against spoiled ones."""

    mean: Tensor
    deviation: Tensor
    centres: Tensor
    quality: Tensor
    """A linear classifier with its bias last, (class, channel + 1). Class 0 is a real image."""

    def __init__(self, channels: int, centres: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))
        self.register_buffer("centres", torch.zeros(centres, channels))
        self.register_buffer("quality", torch.zeros(classes, channels + 1))

    def distances(self, features: Tensor) -> Tensor:
        """(image, patch, channel) -> (image, patch): cosine distance to the nearest centre."""
        units = (self._units(_smoothed(some.to(self.mean))) for some in features.split(AT_ONCE))
        return 1 - torch.cat([(some @ self.centres.T).amax(dim=-1) for some in units])

    def novelty(self, distances: Tensor) -> float:
        """How unlike healthy images a record's most novel image is."""
        count = min(WORST_PATCHES, math.ceil(distances.shape[1] / 10))
        return float(distances.topk(count).values.mean(dim=1).max())

    def poorness(self, features: Tensor) -> Tensor:
        """(image, patch, channel) -> (image): the probability that it is spoiled."""
        means = features.mean(dim=1, dtype=torch.float32).to(self.mean)
        return 1 - F.linear(means, self.quality[:, :-1], self.quality[:, -1]).softmax(dim=1)[:, 0]

    def learn_health(self, images: Sequence[Tensor], patients: Sequence[int], least: int) -> None:
        """Clusters healthy images' patches. A centre is kept only if `least` patients share it."""
        rng = torch.Generator().manual_seed(0)
        sampled = []
        for image in images:
            [patches] = _smoothed(image[None].float())
            sampled.append(patches[torch.randperm(len(patches), generator=rng)[:PATCHES_AN_IMAGE]])
        patches, owners = (
            torch.cat(sampled),
            torch.tensor(patients).repeat_interleave(len(sampled[0])),
        )
        self.mean, self.deviation = patches.mean(dim=0), patches.std(dim=0).clamp(min=1e-6)
        units, count = self._units(patches), min(MOST_CENTRES, len(patches) // PATCHES_A_CENTRE + 1)
        centres = units[torch.randperm(len(units), generator=rng)[:count]]
        for _ in range(ROUNDS):
            nearest = (units @ centres.T).argmax(dim=1)
            centres = F.normalize(torch.zeros_like(centres).index_add_(0, nearest, units))
        sharing = torch.stack([nearest, owners]).unique(dim=1)[0].bincount(minlength=count)
        self.centres = centres[sharing >= least]

    def shift(self, by: Tensor) -> None:
        """Expects features that lie `by` (channel) further, as another camera's do."""
        self.mean += by
        self.quality[:, -1] -= self.quality[:, :-1] @ by

    def _units(self, patches: Tensor) -> Tensor:
        return F.normalize((patches - self.mean) / self.deviation, dim=-1)


def _smoothed(features: Tensor) -> Tensor:
    """Each patch as the mean of its 3 × 3 neighbourhood, since a lesion is larger than noise."""
    side = math.isqrt(features.shape[1])
    grid = features.mT.unflatten(2, (side, side))
    return (
        F.avg_pool2d(grid, 3, 1, 1, count_include_pad=False).flatten(2).mT if side > 2 else features
    )
