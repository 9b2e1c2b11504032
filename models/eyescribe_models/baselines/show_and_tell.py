"""Show, Attend and Tell (Xu et al., 2015), with soft attention over the patches."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from eyescribe_models.attribution import AttentionMaps
from eyescribe_models.baselines.recurrent import AdditiveAttention, Context, Recurrent, State
from eyescribe_models.config import ModelConfig
from eyescribe_models.generator import cross_entropy, padded
from eyescribe_models.inputs import PAD, Rows, Source


class ShowAndTell(Recurrent):
    def build(self, config: ModelConfig) -> None:
        width = config.width
        self.initial = nn.Linear(width, 2 * width)
        self.attention = AdditiveAttention(width)
        self.gate = nn.Linear(width, 1)
        self.cell = nn.LSTMCell(2 * width, width)
        self.from_hidden = nn.Linear(width, width)
        self.from_seen = nn.Linear(width, width)

    def begin(self, source: Source) -> tuple[Context, State]:
        patches = self.patches(source)
        hidden, cell = self.initial(patches.mean()).tanh().chunk(2, dim=-1)
        return (patches, self.attention.keys(patches)), (hidden, cell)

    def advance(
        self, token: Tensor, word: Tensor, context: Context, state: State
    ) -> tuple[Tensor, State]:
        (patches, keys), (hidden, cell, *_) = context, state
        weights = self.attention(keys, hidden)
        seen = self.gate(hidden).sigmoid() * patches.weighted(weights)
        hidden, cell = self.cell(torch.cat([word, seen], dim=-1), (hidden, cell))
        return word + self.from_hidden(hidden) + self.from_seen(seen), (hidden, cell, weights)

    def attended(self, source: Source, tokens: Tensor) -> AttentionMaps:
        return AttentionMaps(torch.cat([state[2] for _, state in self.unroll(source, tokens)]))

    def loss(self, source: Source, targets: Sequence[Sequence[int]]) -> Tensor:
        """The loss, with a penalty on patches whose attention does not sum to one."""
        tokens = padded(targets, source)
        outputs, states = zip(*self.unroll(source, tokens[:, :-1]), strict=True)
        real = tokens[:, 1:] != PAD
        weights = torch.stack([state[2] for state in states], dim=1)  # (record, step, patch)
        coverage = (weights * real[..., None]).sum(dim=1)
        penalty = Rows((1 - coverage[..., None]).square(), source.present).mean()[:, 0]
        # Once for each token, as the whole is divided by their number.
        penalties = (penalty * real.sum(dim=1)).sum()
        return cross_entropy(self.logits(torch.stack(outputs, dim=1)), tokens) + penalties
