"""Beam search and consensus decoding, both in batches. A beam of width one is greedy decoding.

Consensus decoding samples several reports and keeps the one that agrees most with the others. The
most probable report is short and the same for most records, since every finding can be worded in
many ways and "nothing found" in few. Samples show how much the model expects of each phrase.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from eyescribe_models.inputs import BOS, EOS, PAD, UNK, Source

ORDERS = (1, 2, 3, 4)
LEAVING_AT = 0.8
NEVER_WRITTEN = [PAD, BOS, UNK]


class Decoding(Protocol):
    """The cached state of reports being written. It starts with one beam a record."""

    def step(self, tokens: Tensor) -> Tensor:
        """Append (record, beam) tokens -> logits of the next ones, (record, beam, class)."""

    def reorder(self, records: Tensor, parents: Tensor) -> None:
        """Keep `records`, ascending; beam j of the i-th continues its old beam `parents[i, j]`."""


class Found(NamedTuple):
    texts: list[list[int]]
    """Each record's token ids, without BOS and EOS."""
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
        _forbid(log_probs)
        classes = log_probs.shape[-1]
        extensions = (scores[..., None] + log_probs).flatten(1)
        scores, chosen = extensions.topk(min(width, extensions.shape[1]))
        parents, tokens = chosen // classes, chosen % classes
        texts = torch.cat([texts.take_along_dim(parents[..., None], 1), tokens[..., None]], 2)

        ended = (tokens == EOS) | (length == max_length)
        ended_score, ended_beam = scores.masked_fill(~ended, -torch.inf).max(dim=1)
        improved = ended_score > best_score[records]
        ended_text = texts.take_along_dim(ended_beam[:, None, None], 1)[:, 0, 1:]
        best[records, :length] = ended_text.where(improved[:, None], best[records, :length])
        best_score[records] = ended_score.where(improved, best_score[records])

        scores = scores.masked_fill(ended, -torch.inf)
        # Only here does a step wait for a GPU. Indexing by a mask or by a list would wait too.
        live = (scores.amax(dim=1) > best_score[records]).nonzero()[:, 0]
        if not len(live):
            break
        records, texts, scores = records[live], texts[live], scores[live]
        decoding.reorder(live, parents[live])
    words = [[token for token in row if token not in (PAD, EOS)] for row in best.tolist()]
    return Found(words, best_score.tolist())


def _forbid(scores: Tensor) -> None:
    for token in NEVER_WRITTEN:
        scores[..., token].fill_(-torch.inf)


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


def sample(
    decoding: Decoding, source: Source, *, count: int, max_length: int
) -> list[list[list[int]]]:
    """Sample `count` reports for each record, without BOS and EOS."""
    device = source.patches.device
    # Every record gets the same draws, so its batch matters only through rounding. At each step
    # they are evenly spaced, in a new order, which needs fewer samples than independent ones.
    order = torch.rand(max_length, count, generator=torch.Generator().manual_seed(0)).argsort()
    draws = ((order + 0.5) / count).to(device)

    texts = torch.full((len(source), count, max_length), PAD, device=device)
    records = torch.arange(len(source), device=device)  # those still in the batch
    tokens = torch.full((len(source), 1), BOS, device=device)
    ended = torch.zeros(len(source), count, dtype=torch.bool, device=device)
    for step, draw in enumerate(draws):
        logits = decoding.step(tokens).float()
        _forbid(logits)
        below = logits.softmax(dim=-1).cumsum(dim=-1)  # (record, beam, class)
        beams = below.shape[1]
        wanted = draw.view(beams, -1).repeat(len(records), 1, 1)
        tokens = torch.searchsorted(below, wanted).flatten(1)
        ended |= tokens == EOS
        texts[records, :, step] = tokens.masked_fill(ended, PAD)
        live = (~ended.all(dim=1)).nonzero()[:, 0]
        if not len(live):
            break
        # Leaving copies the others' caches, so records leave several at a time.
        if beams < count or len(live) <= LEAVING_AT * len(records):
            records, tokens, ended = records[live], tokens[live], ended[live]
            decoding.reorder(live, (torch.arange(count, device=device) % beams).expand_as(tokens))
    return [[[n for n in text if n != PAD] for text in record] for record in texts.tolist()]


def most_agreed(
    texts: list[list[int]], recall_weight: float, among: list[list[int]] | None = None
) -> list[int]:
    """The text with the best mean F-score of n-grams against all, where β is `recall_weight`.

    Only those `among` the texts may win, if any are named.
    """
    weight = recall_weight**2
    counts = Counter(map(tuple, texts))
    grams = {text: [_grams(text, order) for order in ORDERS] for text in counts}

    def agreement(text: tuple[int, ...]) -> float:
        return sum(
            count * (1 + weight) * len(mine & theirs) / (len(mine) + weight * len(theirs))
            for other, count in counts.items()
            for mine, theirs in zip(grams[text], grams[other], strict=True)
            if mine
        )

    candidates = dict.fromkeys(tuple(text) for text in among or texts)
    return list(max(candidates, key=agreement))


def _grams(text: tuple[int, ...], order: int) -> set[tuple[int, ...]]:
    """Each is numbered among its equals, so that an intersection clips repeats."""
    counts = Counter(text[n : n + order] for n in range(len(text) - order + 1))
    return {(*gram, repeat) for gram, count in counts.items() for repeat in range(count)}
