"""The decoder that every transformer generator shares, and its cache."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

from torch import Tensor, nn

from eyescribe_models.attribution import AttentionMaps, calls_to
from eyescribe_models.config import ModelConfig
from eyescribe_models.generator import Generator
from eyescribe_models.inputs import ARTERIES, PAD, Rows, Source
from eyescribe_models.layers import ArteryTokens, DecoderLayer, KVCache, Layout, positions
from eyescribe_models.precision import WIDE


class Inputs(NamedTuple):
    """What a variant does to patches and to words before the layers read them."""

    patches: Callable[[Tensor], Tensor] = lambda x: x
    words: Callable[[Tensor], Tensor] = lambda x: x


class Transformer(Generator):
    """A subclass says what the decoder attends to, and adds its `decoder` layers."""

    decoder: nn.ModuleList
    relational_memory: nn.Module | None
    """R2Gen's, if the model has one."""
    fusion: Any
    """Keyword fusion's block, if the model has one."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, self.is_wide = config, config.width >= WIDE
        self.dropout = nn.Dropout(config.dropout)
        self.arteries = ArteryTokens(config) if config.flow else None
        self.relational_memory = self.fusion = None

    @abstractmethod
    def read(self, source: Source, inputs: Inputs) -> Rows: ...

    @abstractmethod
    def embed(self, tokens: Tensor) -> Tensor: ...

    @abstractmethod
    def logits(self, x: Tensor, memory: Tensor | None) -> Tensor:
        """From the last layer's output and the relational memory, each (position, -1)."""

    def inputs(self) -> Inputs:
        """Called once per forward pass or decode."""
        return Inputs()

    def with_flow(self, rows: Rows, source: Source) -> Rows:
        return rows.then(self.arteries(source.flow)) if self.arteries else rows

    def forward(self, source: Source, tokens: Tensor) -> Tensor:
        # Text needs no padding mask: padding comes last, where the causal mask hides it.
        layout = Layout.of(tokens != PAD)
        return layout.padded(self.start(source).logits(tokens, layout))

    def start(self, source: Source) -> "TransformerDecoding":
        return TransformerDecoding(self, source)

    def attended(self, source: Source, tokens: Tensor) -> AttentionMaps:
        """The last layer's, over its source. Fused keywords count through the patches."""
        last = cast(DecoderLayer, self.decoder[-1]).source_attention
        with calls_to(last) as read, calls_to(*filter(None, [self.fusion])) as fused:
            self(source, tokens)
        weights, arteries = last.weights(*read[0].arguments[:3]), None
        if self.arteries:
            weights, arteries = weights[:, :-ARTERIES], weights[:, -ARTERIES:]
        if self.fusion:
            return AttentionMaps(
                weights, weights @ self.fusion.weights(*fused[0].arguments), arteries
            )
        return self.name_rows(weights, source)._replace(arteries=arteries)

    def name_rows(self, weights: Tensor, source: Source) -> AttentionMaps:
        """Says what the rows of `read` are."""
        return AttentionMaps(patches=weights)


class TransformerDecoding:
    """Keeps each layer's keys and values, so that a step computes one position."""

    def __init__(self, model: Transformer, source: Source) -> None:
        self.model = model
        self.inputs = model.inputs()
        self.layers = cast(list[DecoderLayer], model.decoder)
        rows = model.read(source, self.inputs)
        layout = Layout.of_rows(rows)
        flat = layout.flat(rows.values)
        self.encoded = [layer.source_attention.project(flat, layout) for layer in self.layers]
        self.present = rows.present
        self.cache = KVCache(len(self.layers), len(source), model.config.heads, flat)
        self.slots: Tensor | None = None
        self.beams = 1

    def logits(self, tokens: Tensor, layout: Layout, cache: KVCache | None = None) -> Tensor:
        """Whole texts, or one token after those in `cache`: (row, length) -> (position, class)."""
        model, memory = self.model, None
        words = model.embed(tokens)
        words = words + positions(words, cache.length - 1 if cache else 0)
        if model.relational_memory:
            states = model.relational_memory(model.dropout(words), self.slots)
            self.slots, memory = states[:, -1], layout.flat(states.flatten(2))
        x = self.inputs.words(model.dropout(layout.flat(words)))
        for n, layer in enumerate(self.layers):
            remember = partial(cache.add, n) if cache else None
            x = layer(x, layout, self.encoded[n], self.present, remember, memory)
        return model.logits(x, memory)

    def step(self, tokens: Tensor) -> Tensor:
        self.cache.advance()
        logits = self.logits(tokens.reshape(-1, 1), Layout(tokens.numel(), 1), self.cache)
        return logits.view(*tokens.shape, -1)

    def reorder(self, records: Tensor, parents: Tensor) -> None:
        rows = (records[:, None] * self.beams + parents).flatten()
        self.cache.reorder(rows)
        self.slots = None if self.slots is None else self.slots[rows]
        self.beams = parents.shape[1]
        if len(records) < len(self.encoded[0].keys):
            self.encoded = [encoded.rows(records) for encoded in self.encoded]
            self.present = None if self.present is None else self.present[records]
