"""What a model reads about a batch of records, and the token ids that every generator reserves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

PAD, BOS, EOS, UNK = range(4)
FIRST_WORD = 4

SEP = EOS
"""Between keyword phrases. No prediction is made from EOS, so its embedding is free for this."""

ARTERIES, INDICES = 3, 3


class Cues(NamedTuple):
    """What one record offers besides its images. A model may ignore either."""

    keywords: Sequence[int] = ()
    """The ids of its phrases, with SEP between them."""
    flow: Sequence[float] = (torch.nan,) * (ARTERIES * INDICES)
    """Standardised, artery by artery, and NaN where unmeasured."""
    cohort: int = 0
    """In training, which of several datasets or sources it comes from."""


@dataclass(frozen=True)
class Source:
    patches: Tensor
    """(record, patch, channel): each record's images, joined along the patch axis."""
    present: Tensor | None
    """(record, patch), False on padding. None when nothing is padded."""
    keywords: Tensor
    """(record, token), padded with PAD."""
    flow: Tensor
    """(record, artery, index)."""
    cohorts: Tensor
    """(record)."""

    @classmethod
    def join(
        cls, records: Sequence[Tensor], cues: Sequence[Cues] = (), as_stored: bool = False
    ) -> "Source":
        """A batch from one (image, patch, channel) tensor a record. Image counts may differ.

        The patches become float32, unless they are wanted `as_stored`.
        """
        joined = [images.flatten(0, 1) for images in records]
        patches = pad_sequence(joined, batch_first=True)
        patches = patches if as_stored else patches.float()
        device, counts = patches.device, [len(record) for record in joined]
        present = None
        if min(counts) < max(counts):
            present = (torch.arange(max(counts)) < torch.tensor(counts)[:, None]).to(device)

        cues = cues or [Cues()] * len(records)
        # No keywords become a lone SEP, so that attention always has something to attend to.
        keywords = [torch.tensor(record.keywords or [SEP]) for record in cues]
        flow = torch.tensor([record.flow for record in cues], dtype=torch.float32, device=device)
        return cls(
            patches,
            present,
            pad_sequence(keywords, batch_first=True, padding_value=PAD).to(device),
            flow.view(-1, ARTERIES, INDICES),
            torch.tensor([record.cohort for record in cues], device=device),
        )

    def __len__(self) -> int:
        return len(self.patches)

    def take(self, records: Tensor) -> "Source":
        present = None if self.present is None else self.present[records]
        cues = self.keywords[records], self.flow[records], self.cohorts[records]
        return Source(self.patches[records], present, *cues)


class Rows(NamedTuple):
    """Vectors to attend to, such as patches or keywords. Records may have different numbers."""

    values: Tensor
    """(record, row, width)."""
    present: Tensor | None = None
    """(record, row), False on padding. None when nothing is padded."""

    @property
    def mask(self) -> Tensor:
        if self.present is None:
            return self.values.new_ones(self.values.shape[:2], dtype=torch.bool)
        return self.present

    def holding(self, values: Tensor) -> "Rows":
        return Rows(values, self.present)

    def then(self, more: "Rows") -> "Rows":
        padded = self.present is not None or more.present is not None
        present = torch.cat([self.mask, more.mask], dim=1) if padded else None
        return Rows(torch.cat([self.values, more.values], dim=1), present)

    def take(self, records: Tensor) -> "Rows":
        return Rows(self.values[records], None if self.present is None else self.present[records])

    def softmax(self, scores: Tensor) -> Tensor:
        """(record, row) scores -> weights that are zero on padding."""
        return scores.masked_fill(~self.mask, -torch.inf).softmax(dim=-1)

    def weighted(self, weights: Tensor) -> Tensor:
        """(record, row) -> (record, width)."""
        return (weights[:, None] @ self.values)[:, 0]

    def mean(self) -> Tensor:
        return self.weighted(self.mask / self.mask.sum(dim=1, keepdim=True))
