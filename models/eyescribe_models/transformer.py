"""The encoder-decoder that the transformer generators share."""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

from torch import Tensor, nn

from eyescribe_models.config import ModelConfig
from eyescribe_models.generator import Generator, Source
from eyescribe_models.layers import (
    DecoderLayer,
    EncoderLayer,
    KeysValues,
    Layout,
    positions,
    xavier,
)
from eyescribe_models.tokens import PAD


class Inputs(NamedTuple):
    """What a variant does to patches and to words before the two stacks read them."""

    patches: Callable[[Tensor], Tensor]
    words: Callable[[Tensor], Tensor]


class Transformer(Generator):
    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__()
        self.config = config
        encoder_layers = config.layers if config.encoder_layers is None else config.encoder_layers
        self.project = nn.Sequential(
            nn.Linear(channels, config.width), nn.ReLU(), nn.Dropout(config.feature_dropout)
        )
        self.embedding = nn.Embedding(classes, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(encoder_layers))
        self.encoder_norm = nn.LayerNorm(config.width)
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(config.layers))
        self.decoder_norm = nn.LayerNorm(config.width)
        self.classify = nn.Linear(config.width, classes)
        for module in (self.embedding, self.encoder, self.decoder):
            xavier(module)

    def inputs(self) -> Inputs:
        """Called once per forward pass or decode. The plain transformer changes nothing."""
        return Inputs(patches=lambda x: x, words=lambda x: x)

    def encode(self, source: Source, inputs: Inputs) -> list[KeysValues]:
        """The encoded source, projected for each decoder layer."""
        x = inputs.patches(self.project(source.patches))
        if self.config.patch_positions:
            x = self.dropout(x + positions(x))
        layout = Layout(len(x), x.shape[1]) if source.present is None else Layout.of(source.present)
        x = layout.flat(x)
        for layer in self.encoder:
            x = layer(x, layout, source.present)
        x = self.encoder_norm(x)
        layers = cast(list[DecoderLayer], self.decoder)
        return [layer.source_attention.project(x, layout) for layer in layers]

    def embed(self, tokens: Tensor, layout: Layout, inputs: Inputs, first: int = 0) -> Tensor:
        x = self.embedding(tokens) * math.sqrt(self.config.width)
        return inputs.words(self.dropout(layout.flat(x + positions(x, first))))

    def forward(self, source: Source, tokens: Tensor) -> Tensor:
        # Text needs no padding mask: padding comes last, where the causal mask hides it.
        inputs, layout = self.inputs(), Layout.of(tokens != PAD)
        x = self.embed(tokens, layout, inputs)
        for layer, encoded in zip(self.decoder, self.encode(source, inputs), strict=True):
            x, _ = layer(x, layout, encoded, source.present)
        return layout.padded(self.classify(self.decoder_norm(x)))

    def start(self, source: Source) -> "TransformerDecoding":
        return TransformerDecoding(self, source)


class TransformerDecoding:
    """Keeps each layer's keys and values, so that a step computes one position."""

    def __init__(self, model: Transformer, source: Source) -> None:
        self.model = model
        self.inputs = model.inputs()
        self.encoded = model.encode(source, self.inputs)
        self.present = source.present
        self.past: list[KeysValues | None] = [None] * len(self.encoded)
        self.length = 0
        self.beams = 1

    def step(self, tokens: Tensor) -> Tensor:
        layout = Layout(tokens.numel(), 1)
        x = self.model.embed(tokens.reshape(-1, 1), layout, self.inputs, first=self.length)
        for i, layer in enumerate(self.model.decoder):
            x, self.past[i] = layer(x, layout, self.encoded[i], self.present, self.past[i])
        self.length += 1
        return self.model.classify(self.model.decoder_norm(x)).view(*tokens.shape, -1)

    def reorder(self, records: Tensor, parents: Tensor) -> None:
        rows = (records[:, None] * self.beams + parents).flatten()
        self.past = [past.rows(rows) if past else None for past in self.past]
        self.beams = parents.shape[1]
        if len(records) < len(self.encoded[0].keys):
            self.encoded = [encoded.rows(records) for encoded in self.encoded]
            self.present = None if self.present is None else self.present[records]
