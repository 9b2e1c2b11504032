from collections import Counter

import pytest
import torch

from eyescribe_models.decoding import most_agreed, sample
from eyescribe_models.inputs import BOS, EOS, PAD, Source

A, B = 4, 5


class Chain:
    """Begins with A three times in four, else B. A ends the text, and B is followed by A."""

    def step(self, tokens):
        table = torch.zeros(6, 6)
        table[:, [PAD, BOS]] = 5  # which must never be drawn
        table[BOS, A], table[BOS, B], table[B, A] = 0.75, 0.25, 1
        table[A, EOS] = table[EOS, B] = 1
        return table.log()[tokens]

    def reorder(self, records, parents):
        pass


def test_samples_come_in_the_models_proportions_and_stop_at_the_end():
    source = Source.join([torch.zeros(1, 1, 1)] * 2)
    for texts in sample(Chain(), source, count=16, max_length=5):
        assert Counter(map(tuple, texts)) == {(A,): 12, (B, A): 4}


def test_the_consensus_is_not_the_commonest_text():
    nothing, findings = [4, 5], [[6, 7, 8, 9, n] for n in (10, 11, 12, 13)]
    assert most_agreed([nothing, nothing, *findings], 1) in findings


@pytest.mark.parametrize(("recall_weight", "length"), [(0.3, 4), (3, 8)])
def test_a_heavier_recall_prefers_the_fuller_text(recall_weight, length):
    assert len(most_agreed([[*range(4, 8)], [*range(4, 12)]], recall_weight)) == length


def test_empty_samples_give_an_empty_text():
    assert most_agreed([[], []], 1) == []
