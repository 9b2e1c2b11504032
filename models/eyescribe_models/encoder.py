"""Any timm model as an image encoder: pixels in, patch features out."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.precision import cpu_has_bfloat16
from eyescribe_models.pretrained import Normalisation, load_pretrained
from eyescribe_models.weights import dump_weights


class ImageEncoder(nn.Module):
    """A timm backbone. Its normalisation is part of its state, and so travels with the weights."""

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
        trim: bool = False,
        bfloat16: bool = False,
        normalisation: Normalisation | None = None,
    ) -> None:
        """`pretrained` weights come from the file `weights`, or else from timm's hub.

        The outputs of `stages`, by default the last alone, are averaged down to `grid` patches a
        side, by default the coarsest one's, and joined along the channels. `trim` notes that
        its pixels come without black margins. A `normalisation` overrules that of the weights.
        With `bfloat16`, it computes in that on a CPU that has it.
        """
        import timm  # seconds to import, and training on cached features never needs it

        super().__init__()
        self.stages, self.grid, self.halves = list(stages), grid, bfloat16
        self.description = f"{name} at {image_size}"
        if stages or grid:
            self.description += f", stages {self.stages}, grid {grid}"
        self.description += ", trimmed" * trim + ", bfloat16" * bfloat16
        options: dict[str, Any] = {"pretrained": pretrained and not weights, "num_classes": 0}
        if timm.get_pretrained_cfg_value(name, "fixed_input_size"):
            options["img_size"] = image_size
        backbone: Any = timm.create_model(name, **options)
        self.backbone = backbone
        theirs = load_pretrained(backbone, Path(weights)) if weights else None
        usual = Normalisation(backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"])
        for statistic, values in (normalisation or theirs or usual)._asdict().items():
            self.register_buffer(statistic, torch.tensor(values).float().view(-1, 1, 1) * 255)

    def tune_last(self, blocks: int) -> None:
        """Freezes all but the last `blocks` that it uses: a ViT's blocks, or another's stages."""
        names = [stage["module"] for stage in self.backbone.feature_info]
        used = names[: self.stages[-1] + 1] if self.stages else names
        if blocks < len(used):
            # Modules are registered in the order in which they run.
            order = [name for name, _ in self.backbone.named_modules()]
            last = used[-blocks - 1]
            end = max(n for n, name in enumerate(order) if f"{name}.".startswith(f"{last}."))
            for name in order[: end + 1]:
                for parameter in self.backbone.get_submodule(name).parameters(recurse=False):
                    parameter.requires_grad = False

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 (image, height, width, RGB) -> (image, patch, channel)."""
        # The permuted view is channels-last, which convolutions run faster on.
        images = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        halved = self.halves and images.is_cpu and cpu_has_bfloat16()
        with torch.autocast("cpu", torch.bfloat16) if halved else nullcontext():
            maps = self._maps(images)
        maps = [features.float() for features in maps] if halved else maps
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
        """A hash that two encoders share only if their features are the same, up to rounding."""
        return hashlib.sha256(self.description.encode() + dump_weights(self)).hexdigest()[:16]
