"""Consensus decoding: of several sampled reports, the one that agrees most with the others.

The most probable report is short and the same for most records, since every finding can be worded
in many ways and "nothing found" in few. Samples show how much the model expects of each phrase.
"""

from collections import Counter

import torch

from eyescribe_models.decoding import Decoding
from eyescribe_models.source import Source
from eyescribe_models.tokens import BOS, EOS, PAD

ORDERS = (1, 2, 3, 4)
LEAVING_AT = 0.8


def sample(
    decoding: Decoding, source: Source, *, count: int, max_length: int
) -> list[list[list[int]]]:
    """`count` reports for each record, without BOS and EOS."""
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
        logits[..., [PAD, BOS]] = -torch.inf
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


def most_agreed(texts: list[list[int]], recall_weight: float) -> list[int]:
    """That with the best mean F-score of n-grams against all, where β is `recall_weight`."""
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

    return list(max(counts, key=agreement))


def _grams(text: tuple[int, ...], order: int) -> set[tuple[int, ...]]:
    """Each is numbered among its equals, so that an intersection clips repeats."""
    counts = Counter(text[n : n + order] for n in range(len(text) - order + 1))
    return {(*gram, repeat) for gram, count in counts.items() for repeat in range(count)}
