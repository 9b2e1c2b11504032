"""A generator's architecture: the `model` section of a recipe."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The defaults are the published sizes."""

    name: str = "cmn"
    """A registered model."""
    width: int = 512
    """Size of every hidden vector."""
    heads: int = 8
    """Attention heads, in the memory too."""
    layers: int = 3
    """Decoder layers, and encoder layers unless `encoder_layers` is set."""
    encoder_layers: int | None = None
    """Transformer layers over the patches."""
    feedforward: int = 512
    """Inner width of the feed-forward blocks."""
    dropout: float = 0.1
    """Dropout inside the transformer and the memory."""
    feature_dropout: float = 0.5
    """Dropout on the projected patches."""
    patch_positions: bool = True
    """Add sinusoidal positions to the patches."""
    memory_size: int = 2048
    """Slots in the cross-modal memory."""
    top_k: int = 32
    """Slots that answer each query."""

    def __post_init__(self) -> None:
        for size in ("width", "heads", "layers", "feedforward", "memory_size", "top_k"):
            if getattr(self, size) < 1:
                raise ValueError(f"{size} must be at least 1")
        if self.encoder_layers is not None and self.encoder_layers < 0:
            raise ValueError("encoder_layers cannot be negative")
        if not (0 <= self.dropout < 1 and 0 <= self.feature_dropout < 1):
            raise ValueError("dropout and feature_dropout must be at least 0 and below 1")
        if self.width % self.heads or self.width % 2:
            raise ValueError(
                f"width ({self.width}) must be even and a multiple of heads ({self.heads})"
            )
        if self.top_k > self.memory_size:
            raise ValueError(f"top_k ({self.top_k}) exceeds memory_size ({self.memory_size})")
