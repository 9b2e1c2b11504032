"""BASE: the pre-norm encoder-decoder that R2Gen and CMN add their memories to."""

import math

from torch import Tensor, nn

from eyescribe_models.config import ModelConfig
from eyescribe_models.inputs import PAD, Rows, Source
from eyescribe_models.keyword_fusion import Fusion
from eyescribe_models.layers import (
    DecoderLayer,
    EncoderLayer,
    Layout,
    Standardise,
    positions,
    xavier,
)
from eyescribe_models.precision import Linear
from eyescribe_models.transformer import Inputs, Transformer


class Base(Transformer):
    decoder_layer = DecoderLayer

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config)
        encoder_layers = config.layers if config.encoder_layers is None else config.encoder_layers
        self.standardise = Standardise(channels) if config.standardise else None
        self.project = nn.Sequential(
            Linear(channels, config.width), nn.ReLU(), nn.Dropout(config.feature_dropout)
        )
        self.embedding = nn.Embedding(classes, config.width)
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(encoder_layers))
        self.encoder_norm = nn.LayerNorm(config.width)
        self.decoder = nn.ModuleList(self.decoder_layer(config) for _ in range(config.layers))
        self.decoder_norm = nn.LayerNorm(config.width)
        self.classify = nn.Linear(config.width, classes)
        xavier(self.embedding, self.encoder, self.decoder)
        self.fusion = Fusion(config, config.width) if config.keywords else None

    def read(self, source: Source, inputs: Inputs) -> Rows:
        x = self.project(self.standardise(source.patches) if self.standardise else source.patches)
        if self.fusion:
            x = self.fusion(x, Rows(self.embed(source.keywords), source.keywords != PAD))
        x = inputs.patches(x)
        if self.config.patch_positions:
            x = self.dropout(x + positions(x))

        rows = self.with_flow(Rows(x, source.present), source)
        layout = Layout.of_rows(rows)
        x = layout.flat(rows.values)
        for layer in self.encoder:
            x = layer(x, layout, rows.present)
        return rows.holding(layout.padded(self.encoder_norm(x)))

    def embed(self, tokens: Tensor) -> Tensor:
        return self.embedding(tokens) * math.sqrt(self.config.width)

    def logits(self, x: Tensor, memory: Tensor | None) -> Tensor:
        return self.classify(self.decoder_norm(x))
