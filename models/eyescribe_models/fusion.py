"""The block in which each patch attends to the keywords."""

from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.attended import mean_over_heads
from eyescribe_models.config import ModelConfig
from eyescribe_models.layers import FeedForward, xavier
from eyescribe_models.source import Rows


class Refine(nn.Sequential):
    """The end of the block, which its ablations keep. It has no residual."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(nn.LayerNorm(config.width), FeedForward(config))


class Fusion(nn.Module):
    """Keywords have no positions, so their order changes nothing."""

    def __init__(self, config: ModelConfig, channels: int) -> None:
        super().__init__()
        self.heads, self.dropout = config.heads, config.dropout
        self.query = nn.Linear(channels, config.width)
        self.key = nn.Linear(config.width, config.width)
        self.value = nn.Linear(config.width, config.width)
        self.refine = Refine(config)
        xavier(self)

    def forward(self, patches: Tensor, keywords: Rows) -> Tensor:
        """(record, patch, channel) -> (record, patch, width)."""
        queries = self.query(patches)
        attended = F.scaled_dot_product_attention(
            self._heads(queries),
            self._heads(self.key(keywords.values)),
            self._heads(self.value(keywords.values)),
            attn_mask=keywords.mask[:, None, None],
            dropout_p=self.dropout if self.training else 0.0,
        )
        return self.refine(queries + attended.transpose(1, 2).flatten(2))

    def weights(self, patches: Tensor, keywords: Rows) -> Tensor:
        """Of one record: (patch, keyword token)."""
        queries, keys = self.query(patches), self.key(keywords.values)
        return mean_over_heads(self._heads(queries), self._heads(keys))

    def _heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
