"""Semantic attention (You et al., 2016): keywords are attended to before and after the LSTM."""

import torch
from torch import Tensor, nn

from eyescribe_models.attribution import AttentionMaps, calls_to
from eyescribe_models.baselines.recurrent import Context, Recurrent, State
from eyescribe_models.config import ModelConfig
from eyescribe_models.inputs import Rows, Source


class BilinearAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.form = nn.Linear(width, width, bias=False)
        self.scale = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor, rows: Rows) -> Tensor:
        """(record, width) -> the same, with the rows that suit it added."""
        return x + self.scale * rows.weighted(self.weights(x, rows))

    def weights(self, x: Tensor, rows: Rows) -> Tensor:
        return rows.softmax((rows.values @ self.form(x)[..., None])[..., 0])


class SemanticAtt(Recurrent):
    def build(self, config: ModelConfig) -> None:
        width = config.width
        self.from_image = nn.Linear(width, width)
        self.input_attention = BilinearAttention(width)
        self.from_word = nn.Linear(width, width)
        self.cell = nn.LSTMCell(width, width)
        self.output_attention = BilinearAttention(width)

    def begin(self, source: Source) -> tuple[Context, State]:
        keywords = self.words.keywords(source)
        after_image = self.cell(self.from_image(self.patches(source).mean()))
        return (keywords, keywords.holding(keywords.values.tanh())), after_image

    def advance(
        self, token: Tensor, word: Tensor, context: Context, state: State
    ) -> tuple[Tensor, State]:
        keywords, squashed = context
        state = self.cell(self.from_word(self.input_attention(word, keywords)), state)
        return self.output_attention(state[0], squashed), state

    def attended(self, source: Source, tokens: Tensor) -> AttentionMaps:
        with calls_to(self.output_attention) as calls:
            self(source, tokens)
        steps = [self.output_attention.weights(*call.arguments) for call in calls]
        return AttentionMaps(keywords=torch.cat(steps))
