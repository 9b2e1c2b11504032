"""Any timm model as an image encoder: pixels in, patch features out."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Self
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.weights import dump_weights


class WrongWeights(ValueError):
    """A file of weights that is not for this model."""


@contextmanager
def _whole_file(file: str | None) -> Iterator[None]:
    """Without a classifier, timm loads whatever fits and keeps quiet, so the loading is watched."""

    def check(model: nn.Module, keys: Any) -> None:
        # Surplus weights belong to a deeper model only if they lie in a part that this one has.
        parts = {name.partition(".")[0] for name in model.state_dict()} - {"head"}
        surplus = [key for key in keys.unexpected_keys if key.partition(".")[0] in parts]
        missing = [key for key in keys.missing_keys if not key.endswith("num_batches_tracked")]
        for kind, wrong in (("lacks", missing), ("has a surplus of", surplus)):
            if wrong:
                raise WrongWeights(f"{file} {kind} {len(wrong)} weight(s), first {wrong[0]}")

    load = nn.Module.load_state_dict

    def watched(model: nn.Module, *arguments: Any, **options: Any) -> Any:
        check(model, keys := load(model, *arguments, **options))
        return keys

    with patch.object(nn.Module, "load_state_dict", watched) if file else nullcontext():
        yield


class ImageEncoder(nn.Module):
    """Its normalisation is part of its state, so preprocessing travels with the weights."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        image_size: int,
        pretrained: bool = False,
        weights: str | None = None,
        *,
        stages: Sequence[int] = (),
        grid: int | None = None,
    ) -> None:
        """`pretrained` weights come from the file `weights`, or else from timm's hub.

        The outputs of `stages`, by default the last alone, are averaged down to `grid` patches a
        side, by default the coarsest one's, and joined along the channels.
        """
        import timm  # seconds to import, and training on cached features never needs it

        super().__init__()
        self.stages, self.grid = list(stages), grid
        self.description = f"{name} at {image_size}"
        if stages or grid:
            self.description += f", stages {self.stages}, grid {grid}"
        options: dict[str, Any] = {}
        if weights:
            options["pretrained_cfg_overlay"] = {"file": weights}
        if timm.get_pretrained_cfg_value(name, "fixed_input_size"):
            options["img_size"] = image_size
        with _whole_file(weights):
            backbone: Any = timm.create_model(name, pretrained, num_classes=0, **options)
        self.backbone = backbone
        for statistic in ("mean", "std"):
            values = torch.tensor(backbone.pretrained_cfg[statistic])
            self.register_buffer(statistic, values.view(-1, 1, 1) * 255)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 (image, height, width, RGB) -> (image, patch, channel)."""
        # The permuted view is channels-last, which convolutions run faster on.
        maps = self._maps((pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std)
        coarsest = min(features.shape[-1] for features in maps)
        side = min(self.grid or coarsest, coarsest)
        pooled = [m if m.shape[-1] == side else F.adaptive_avg_pool2d(m, side) for m in maps]
        return torch.cat(pooled, dim=1).flatten(2).mT

    def _maps(self, images: Tensor) -> list[Tensor]:
        """Each is (image, channel, row, column)."""
        if self.stages:
            return self.backbone.forward_intermediates(
                images, self.stages, norm=True, stop_early=True, intermediates_only=True
            )
        features = self.backbone.forward_features(images)
        if features.dim() == 3:  # a token sequence, perhaps after class and register tokens
            patches = features[:, getattr(self.backbone, "num_prefix_tokens", 0) :]
            return [patches.mT.unflatten(2, (math.isqrt(patches.shape[1]), -1))]
        if getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
            return [features.permute(0, 3, 1, 2)]
        return [features]

    def per_record(self, records: list[Tensor]) -> list[Tensor]:
        """Encode each record's (image, height, width, RGB) in one pass."""
        features = self(torch.cat(records).to(self.mean.device))
        return list(features.split([len(images) for images in records]))

    def train(self, mode: bool = True) -> Self:
        # With fixed statistics, a record's features do not depend on who shares its worker.
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        return self

    def fingerprint(self) -> str:
        """Equal for two encoders only if they give the same features."""
        return hashlib.sha256(self.description.encode() + dump_weights(self)).hexdigest()[:16]
