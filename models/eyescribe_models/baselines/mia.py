"""Mutual iterative attention (Liu et al., 2019): patches and keywords take turns as queries."""

import torch
from torch import Tensor, nn

from eyescribe_models.attribution import AttentionMaps, calls_to, outputs
from eyescribe_models.baselines.recurrent import AdditiveAttention, Context, Recurrent, State, zeros
from eyescribe_models.config import ModelConfig
from eyescribe_models.inputs import Source
from eyescribe_models.layers import Attention, FeedForward, Layout

ITERATIONS = 2


class MutualBlock(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.feedforward = FeedForward(config)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(2))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, queries: Tensor, x: Tensor, layout: Layout, present: Tensor | None) -> Tensor:
        """The residual comes from `x` and not from the queries, as in the authors' code."""
        attended = self.attention(queries, layout, self.attention.project(x, layout), present)
        x = self.norms[0](x + self.dropout(attended))
        return self.norms[1](x + self.dropout(self.feedforward(x)))


class MIA(Recurrent):
    def build(self, config: ModelConfig) -> None:
        width = config.width
        self.image_block, self.text_block = MutualBlock(config), MutualBlock(config)
        self.image_norm, self.joint_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.from_mean = nn.Linear(width, width)
        self.cell = nn.LSTMCell(width, width)
        self.attention = AdditiveAttention(width)

    def begin(self, source: Source) -> tuple[Context, State]:
        patches, keywords = self.patches(source), self.words.keywords(source)
        layout = Layout.of_rows(patches)
        # That residual needs as many keyword tokens as patches, so they are repeated or cut.
        places = torch.arange(layout.length, device=source.keywords.device)
        cycled = places % keywords.mask.sum(dim=1, keepdim=True)
        text = layout.flat(keywords.values.take_along_dim(cycled[..., None], dim=1))
        image = layout.flat(patches.values)
        for _ in range(ITERATIONS):
            image = self.image_norm(image + self.image_block(text, image, layout, patches.present))
            text = self.text_block(image, text, layout, patches.present)

        joint = patches.holding(layout.padded(self.joint_norm(image + text)))
        summary = self.from_mean(joint.mean())
        return (joint, self.attention.keys(joint)), (*zeros(summary, 2), summary)

    def advance(
        self, token: Tensor, word: Tensor, context: Context, state: State
    ) -> tuple[Tensor, State]:
        (joint, keys), (hidden, cell, summary) = context, state
        hidden, cell = self.cell(word + summary, (hidden, cell))
        return hidden + joint.weighted(self.attention(keys, hidden)), (hidden, cell, summary)

    def attended(self, source: Source, tokens: Tensor) -> AttentionMaps:
        """Over the joint rows, which are in the patches' places and have keywords mixed in."""
        with calls_to(self.attention) as calls:
            self(source, tokens)
        return AttentionMaps(outputs(calls))
