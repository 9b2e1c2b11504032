"""Records with their images, for a page on which they can be searched and filtered."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from eyescribe_data.batches import batched
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.images import preview
from eyescribe_data.record import Entry, shown
from eyescribe_data.summaries.pages import TEMPLATES

MOST_RECORDS, MOST_IMAGES, PIXELS = 500, 4, 256
"""They keep a page to a few megabytes."""
MOST_CHOICES = 12
"""A column with more values gets no filter."""
READ_ROWS = 32


class Case(NamedTuple):
    entry: Entry
    texts: Mapping[str, str]
    """By their captions."""
    errors: Mapping[str, str]
    tags: Mapping[str, Sequence[str]]
    """By filter: the choices that show this record."""


class Card(NamedTuple):
    case: Case
    images: list[str]
    """As base64 JPEG."""
    choices: list[int]


@dataclass(frozen=True)
class Gallery:
    cards: list[Card]
    filters: dict[str, list[tuple[int, str, int]]]
    """Each choice's number, text and count. The page's script sees only the numbers."""
    records: int
    language: str
    script: str

    @classmethod
    def of(cls, dataset: Dataset, cases: Sequence[Case]) -> "Gallery":
        """A gallery of the first of `cases`."""
        kept = cases[:MOST_RECORDS]
        values = [{k: [shown(v)] for k, v in case.entry.values.items()} for case in kept]
        different = Counter(key for key, _ in {(k, v[0]) for own in values for k, v in own.items()})
        tags = [
            {**case.tags, **{k: v for k, v in own.items() if 1 < different[k] <= MOST_CHOICES}}
            for case, own in zip(kept, values, strict=True)
        ]
        chosen = [[(name, one) for name, some in own.items() for one in some] for own in tags]
        counts = Counter(choice for own in chosen for choice in own)
        numbers = {choice: number for number, choice in enumerate(counts)}
        filters = defaultdict(list)
        for (name, text), count in counts.items():
            filters[name].append((numbers[name, text], text, count))

        images: dict[int, list[str]] = {}
        for part in batched(sorted(case.entry.row for case in kept), READ_ROWS):
            files = dataset.shards.take("images", part)
            images |= dict(zip(part, map(_previews, files), strict=True))
        cards = [
            Card(case, images[case.entry.row], [*map(numbers.__getitem__, own)])
            for case, own in zip(kept, chosen, strict=True)
        ]
        ordered = {name: sorted(own, key=lambda choice: choice[1]) for name, own in filters.items()}
        script = (TEMPLATES / "gallery.js").read_text(encoding="utf-8")
        return cls(cards, ordered, len(cases), dataset.manifest.language, script)

    @property
    def script_hash(self) -> str:
        """The page lets no other script run."""
        return base64.b64encode(hashlib.sha256(self.script.encode()).digest()).decode()

    @staticmethod
    def about(entry: Entry) -> str:
        return ", ".join(f"{name} {shown(value)}" for name, value in entry.values.items())


def _previews(images: Sequence[bytes]) -> list[str]:
    encoded = []
    for image in images[:MOST_IMAGES]:
        with suppress(InputError):  # a program may have stored what no import would
            encoded.append(base64.b64encode(preview(image, PIXELS)).decode())
    return encoded
