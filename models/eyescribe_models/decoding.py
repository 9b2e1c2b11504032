"""Batched beam search. A width of one is greedy decoding."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from eyescribe_models.source import Source
from eyescribe_models.tokens import BOS, EOS, PAD


class Decoding(Protocol):
    """The cached state of reports being written. It starts with one beam a record."""

    def step(self, tokens: Tensor) -> Tensor:
        """Append (record, beam) tokens -> logits of the next ones, (record, beam, class)."""

    def reorder(self, records: Tensor, parents: Tensor) -> None:
        """Keep `records`, ascending; beam j of the i-th continues its old beam `parents[i, j]`."""


class Found(NamedTuple):
    texts: list[list[int]]
    """Without BOS and EOS."""
    scores: list[float]


def beam_search(decoding: Decoding, source: Source, *, width: int, max_length: int) -> Found:
    """Each record's most probable ids.

    A hypothesis scores the sum of its log-probabilities, EOS included, with no length
    normalisation. Scores therefore only fall, and a record leaves the batch as soon as its best
    finished hypothesis is at least as good as its best live one.
    """
    count, device = len(source), source.patches.device
    best = torch.full((count, max_length), PAD, device=device)
    best_score = torch.full((count,), -torch.inf, device=device)

    records = torch.arange(count, device=device)  # those still in the batch
    texts = torch.full((count, 1, 1), BOS, device=device)  # (record, beam, length)
    scores = torch.zeros(count, 1, device=device)  # (record, beam)
    for length in range(1, max_length + 1):
        log_probs = decoding.step(texts[..., -1]).float().log_softmax(dim=-1)
        log_probs[..., [PAD, BOS]] = -torch.inf
        classes = log_probs.shape[-1]
        extensions = (scores[..., None] + log_probs).flatten(1)
        scores, chosen = extensions.topk(min(width, extensions.shape[1]))
        parents, tokens = chosen // classes, chosen % classes
        texts = torch.cat([texts.take_along_dim(parents[..., None], 1), tokens[..., None]], 2)

        ended = (tokens == EOS) | (length == max_length)
        ended_score, ended_beam = scores.masked_fill(~ended, -torch.inf).max(dim=1)
        improved = ended_score > best_score[records]
        best[records[improved], :length] = texts[improved, ended_beam[improved], 1:]
        best_score[records[improved]] = ended_score[improved]

        scores = scores.masked_fill(ended, -torch.inf)
        live = (scores.amax(dim=1) > best_score[records]).nonzero()[:, 0]
        if not len(live):
            break
        records, texts, scores = records[live], texts[live], scores[live]
        decoding.reorder(live, parents[live])
    words = [[token for token in row if token not in (PAD, EOS)] for row in best.tolist()]
    return Found(words, best_score.tolist())


class Uncached:
    """Runs the whole model on the whole prefix at every step: the yardstick for a cache."""

    def __init__(self, model: Callable[[Source, Tensor], Tensor], source: Source) -> None:
        self.model = model
        self.source = source
        self.records = torch.arange(len(source), device=source.patches.device)
        self.texts = self.records.new_empty(len(self.records), 1, 0)

    def step(self, tokens: Tensor) -> Tensor:
        self.texts = torch.cat([self.texts, tokens[..., None]], dim=2)
        rows = self.records.repeat_interleave(tokens.shape[1])
        logits = self.model(self.source.take(rows), self.texts.flatten(0, 1))
        return logits[:, -1].unflatten(0, tokens.shape)

    def reorder(self, records: Tensor, parents: Tensor) -> None:
        self.records = self.records[records]
        self.texts = self.texts[records[:, None], parents]
