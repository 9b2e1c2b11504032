"""The keyword-fusion transformer, and its three ablations.

Each patch attends to the keywords, and a post-norm decoder reads the result. Keywords and reports
share one embedding.
"""

from abc import abstractmethod
from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.attribution import AttentionMaps, mean_over_heads
from eyescribe_models.config import ModelConfig
from eyescribe_models.inputs import PAD, Rows, Source
from eyescribe_models.layers import DecoderLayer, FeedForward, xavier
from eyescribe_models.transformer import Inputs, Transformer

# About that of GloVe's values, so that words with and without a vector start alike.
INITIAL_DEVIATION = 0.4


class Words(nn.Module):
    """The one embedding that keywords and reports share."""

    def __init__(self, config: ModelConfig, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(classes, config.embedding_width)
        self.project = nn.Linear(config.embedding_width, config.width)
        nn.init.normal_(self.embedding.weight, std=INITIAL_DEVIATION)
        nn.init.xavier_uniform_(self.project.weight)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.project(self.embedding(tokens))

    def keywords(self, source: Source) -> Rows:
        return Rows(self(source.keywords), source.keywords != PAD)


class Refine(nn.Sequential):
    """The end of the fusion block, which its ablations keep. It has no residual."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(nn.LayerNorm(config.width), FeedForward(config))


class Fusion(nn.Module):
    """The block in which each patch attends to the keywords, whose order does not matter."""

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
        """One record's attention, (patch, keyword token)."""
        queries, keys = self.query(patches), self.key(keywords.values)
        return mean_over_heads(self._heads(queries), self._heads(keys))

    def _heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)


class PostNormLayer(DecoderLayer):
    def residual(
        self, norm: nn.Module, x: Tensor, block: Callable[[Tensor], Tensor], memory: Tensor | None
    ) -> Tensor:
        return norm(x + self.dropout(block(x)))


class Captioner(Transformer):
    """The post-norm decoder that keyword fusion and its ablations share."""

    def __init__(self, config: ModelConfig, classes: int) -> None:
        super().__init__(config)
        self.words = Words(config, classes)
        self.decoder = nn.ModuleList(PostNormLayer(config) for _ in range(config.layers))
        self.classify = nn.Linear(config.width, classes)
        xavier(self.decoder, self.classify)

    @abstractmethod
    def context(self, source: Source) -> Rows:
        """What the decoder attends to: all that the four models differ in."""

    def read(self, source: Source, inputs: Inputs) -> Rows:
        return self.with_flow(self.context(source), source)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.words(tokens)

    def logits(self, x: Tensor, memory: Tensor | None) -> Tensor:
        return self.classify(x)


class KeywordFusion(Captioner):
    """The decoder reads patches that have attended to keywords."""

    fusion: Fusion

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, classes)
        self.fusion = Fusion(config, channels)

    def context(self, source: Source) -> Rows:
        return Rows(self.fusion(source.patches, self.words.keywords(source)), source.present)


class ImageOnly(Captioner):
    """Keyword fusion without the keywords."""

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, classes)
        self.project = nn.Linear(channels, config.width)
        self.refine = Refine(config)
        xavier(self.project, self.refine)

    def context(self, source: Source) -> Rows:
        return Rows(self.refine(self.project(source.patches)), source.present)


class KeywordsOnly(Captioner):
    """Keyword fusion without the image."""

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, classes)
        self.refine = Refine(config)
        xavier(self.refine)

    def context(self, source: Source) -> Rows:
        keywords = self.words.keywords(source)
        return keywords.holding(self.refine(keywords.values))

    def name_rows(self, weights: Tensor, source: Source) -> AttentionMaps:
        return AttentionMaps(keywords=weights)


class Concat(ImageOnly):
    """Keyword fusion without the attention: patches and keywords are read side by side."""

    def context(self, source: Source) -> Rows:
        rows = Rows(self.project(source.patches), source.present).then(self.words.keywords(source))
        return rows.holding(self.refine(rows.values))

    def name_rows(self, weights: Tensor, source: Source) -> AttentionMaps:
        return AttentionMaps(*weights.tensor_split([source.patches.shape[1]], dim=1))
