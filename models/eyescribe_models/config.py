"""A model's architecture: the `model` section of a recipe."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The defaults are CMN's published sizes. Each model reads only some of the keys."""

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
    """Inner width of the feed-forward blocks, and of the keyword predictor."""
    dropout: float = 0.1
    """Dropout everywhere but on the patches and the flow."""
    feature_dropout: float = 0.5
    """Dropout on the projected patches of BASE and its variants."""
    patch_dropout: float = 0
    """Share of a record's patches that a findings head does not see in a training step."""
    patch_positions: bool = True
    """Add sinusoidal positions to those patches."""
    patch_grid: int | None = None
    """The findings-first decoder averages each image's patches down to this many a side."""
    standardise: bool = False
    """Bring each channel of those patches to mean 0 and deviation 1 over the training set."""
    memory_size: int = 2048
    """Slots in the cross-modal memory."""
    top_k: int = 32
    """Slots that answer each query."""
    memory_slots: int = 3
    """Slots in the relational memory."""
    embedding_width: int = 300
    """Size of a word vector in keyword fusion, its ablations and its baselines."""
    keywords: bool = False
    """Fuse keywords into the patches of BASE or a variant."""
    flow: bool = False
    """Give a transformer a token for each artery's blood flow."""
    flow_dropout: float = 0.1
    """Chance that training hides an artery, and again that it hides all three."""

    def __post_init__(self) -> None:
        sizes = "width", "heads", "layers", "feedforward", "embedding_width"
        for size in (*sizes, "memory_size", "top_k", "memory_slots"):
            if getattr(self, size) < 1:
                raise ValueError(f"{size} must be at least 1")
        if self.patch_grid is not None and self.patch_grid < 1:
            raise ValueError("patch_grid must be at least 1")
        if self.encoder_layers is not None and self.encoder_layers < 0:
            raise ValueError("encoder_layers cannot be negative")
        for chance in ("dropout", "feature_dropout", "patch_dropout", "flow_dropout"):
            if not 0 <= getattr(self, chance) < 1:
                raise ValueError(f"{chance} must be at least 0 and below 1")
        if self.width % self.heads or self.width % 2:
            raise ValueError(
                f"width ({self.width}) must be even and a multiple of heads ({self.heads})"
            )
        if self.top_k > self.memory_size:
            raise ValueError(f"top_k ({self.top_k}) exceeds memory_size ({self.memory_size})")
        if self.memory_slots > self.width:  # each starts as a different unit vector
            raise ValueError(f"memory_slots ({self.memory_slots}) exceeds width ({self.width})")
