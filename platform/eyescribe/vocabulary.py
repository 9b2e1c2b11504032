"""Tokens to a generator's ids and back."""

from collections import Counter
from collections.abc import Iterable, Sequence

from eyescribe_data.text import UNKNOWN
from eyescribe_models.inputs import BOS, EOS, FIRST_WORD, SEP, UNK


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.ids = {word: number for number, word in enumerate(words, FIRST_WORD)}

    @classmethod
    def count(cls, training_reports: Iterable[Sequence[str]], min_count: int) -> "Vocabulary":
        counts = Counter(token for report in training_reports for token in report)
        return cls(sorted(word for word, n in counts.items() if n >= min_count and word != UNKNOWN))

    def __len__(self) -> int:
        return FIRST_WORD + len(self.words)

    def encode(self, tokens: Sequence[str], max_length: int) -> list[int]:
        """BOS and at most `max_length` targets. A report that is cut does not learn to end."""
        return [BOS, *(self.ids.get(token, UNK) for token in tokens), EOS][: 1 + max_length]

    def encode_keywords(self, phrases: Iterable[Sequence[str]]) -> list[int]:
        ids = (
            [SEP, *(self.ids.get(token, UNK) for token in phrase)] for phrase in phrases if phrase
        )
        return [number for phrase in ids for number in phrase][1:]

    def decode(self, ids: Sequence[int]) -> list[str]:
        return [self.words[n - FIRST_WORD] if n >= FIRST_WORD else UNKNOWN for n in ids]
