"""The recurrent decoder that the baselines share."""

from abc import abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from eyescribe_models.config import ModelConfig
from eyescribe_models.generator import Generator
from eyescribe_models.inputs import Rows, Source
from eyescribe_models.keyword_fusion import Words
from eyescribe_models.layers import xavier

Context = tuple[Rows, ...]
"""What every step reads. It never changes."""
State = tuple[Tensor, ...]
"""What one step hands to the next, each (record, ...)."""


class Recurrent(Generator):
    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Linear(channels, config.width), nn.ReLU())
        self.dropout = nn.Dropout(config.dropout)
        self.classify = nn.Linear(config.width, classes)
        self.build(config)
        xavier(self)
        self.words = Words(config, classes)

    @abstractmethod
    def build(self, config: ModelConfig) -> None:
        """Add the layers that are this model's own."""

    @abstractmethod
    def begin(self, source: Source) -> tuple[Context, State]: ...

    @abstractmethod
    def advance(
        self, token: Tensor, word: Tensor, context: Context, state: State
    ) -> tuple[Tensor, State]:
        """A token a record, and its embedding -> the vector to classify, and the next state."""

    def patches(self, source: Source) -> Rows:
        return Rows(self.project(source.patches), source.present)

    def unroll(self, source: Source, tokens: Tensor) -> Iterator[tuple[Tensor, State]]:
        context, state = self.begin(source)
        for token, word in zip(tokens.unbind(1), self.words(tokens).unbind(1), strict=True):
            output, state = self.advance(token, word, context, state)
            yield output, state

    def logits(self, outputs: Tensor) -> Tensor:
        return self.classify(self.dropout(outputs))

    def forward(self, source: Source, tokens: Tensor) -> Tensor:
        return self.logits(torch.stack([out for out, _ in self.unroll(source, tokens)], dim=1))

    def start(self, source: Source) -> "RecurrentDecoding":
        return RecurrentDecoding(self, source)


class Summarising(Recurrent):
    """An LSTM that reads one fixed summary of the source beside every word."""

    parts = 1

    def build(self, config: ModelConfig) -> None:
        self.cell = nn.LSTMCell((1 + self.parts) * config.width, config.width)

    @abstractmethod
    def summarise(self, source: Source) -> list[Tensor]:
        """Summarise the source as `parts` vectors, each (record, width)."""

    def begin(self, source: Source) -> tuple[Context, State]:
        parts = self.summarise(source)
        return (Rows(torch.stack(parts, dim=1)),), zeros(parts[0], 2)

    def advance(
        self, token: Tensor, word: Tensor, context: Context, state: State
    ) -> tuple[Tensor, State]:
        state = self.cell(torch.cat([word, context[0].values.flatten(1)], dim=-1), state)
        return state[0], state


def zeros(like: Tensor, count: int) -> State:
    return (torch.zeros_like(like),) * count


class AdditiveAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width)
        self.query = nn.Linear(width, width)
        self.score = nn.Linear(width, 1, bias=False)

    def keys(self, rows: Rows) -> Rows:
        return rows.holding(self.key(rows.values))

    def forward(self, keys: Rows, hidden: Tensor) -> Tensor:
        """The weight of each row, (record, row)."""
        return keys.softmax(self.score((keys.values + self.query(hidden)[:, None]).tanh())[..., 0])


class RecurrentDecoding:
    """An LSTM's state while it decodes. Each beam is a row of the context and of the state."""

    def __init__(self, model: Recurrent, source: Source) -> None:
        self.model = model
        self.context, self.state = model.begin(source)
        self.shape = (len(source), 1)

    def step(self, tokens: Tensor) -> Tensor:
        flat, model = tokens.flatten(), self.model
        output, self.state = model.advance(flat, model.words(flat), self.context, self.state)
        return model.logits(output).view(*tokens.shape, -1)

    def reorder(self, records: Tensor, parents: Tensor) -> None:
        rows = (records[:, None] * self.shape[1] + parents).flatten()
        self.state = tuple(part[rows] for part in self.state)
        if parents.shape != self.shape:  # otherwise every row keeps its record
            self.context = tuple(part.take(rows) for part in self.context)
            self.shape = (len(parents), parents.shape[1])
