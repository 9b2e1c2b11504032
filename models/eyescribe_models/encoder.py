"""Any timm model as an image encoder: pixels in, patch features out."""

import hashlib
from typing import Any, Self

import torch
from torch import Tensor, nn

from eyescribe_models.weights import dump_weights


class ImageEncoder(nn.Module):
    """Its normalisation is part of its state, so preprocessing travels with the weights."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, image_size: int, pretrained: bool = False, weights: str | None = None
    ) -> None:
        """`pretrained` weights come from the file `weights`, or else from timm's hub."""
        import timm  # seconds to import, and training on cached features never needs it

        super().__init__()
        self.description = f"{name} at {image_size}"
        options: dict[str, Any] = {}
        if weights:
            options["pretrained_cfg_overlay"] = {"file": weights}
        if timm.get_pretrained_cfg_value(name, "fixed_input_size"):
            options["img_size"] = image_size
        backbone: Any = timm.create_model(name, pretrained, num_classes=0, **options)
        self.backbone = backbone
        for statistic in ("mean", "std"):
            values = torch.tensor(backbone.pretrained_cfg[statistic])
            self.register_buffer(statistic, values.view(-1, 1, 1) * 255)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 (image, height, width, RGB) -> (image, patch, channel)."""
        # The permuted view is channels-last, which convolutions run faster on.
        features = self.backbone.forward_features(
            (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        )
        if features.dim() == 3:  # a token sequence, perhaps after class and register tokens
            return features[:, getattr(self.backbone, "num_prefix_tokens", 0) :]
        if getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
            return features.flatten(1, 2)
        return features.flatten(2).mT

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
