"""Models that predict a record's keywords, with a sigmoid for each phrase."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.config import ModelConfig
from eyescribe_models.generator import Learner
from eyescribe_models.inputs import Rows, Source
from eyescribe_models.layers import Standardise


class Labeller(Learner):
    """Gives logits, (record, keyword)."""

    classify: nn.Linear

    def expect(self, shares: Sequence[float]) -> None:
        """Start each keyword at its share of the records, so that no step is spent learning it."""
        self.classify.bias.data.copy_(torch.tensor(shares).logit(eps=1e-4))

    def evidence(self, source: Source) -> Tensor | None:
        """Each patch's score, (record, patch, keyword), from a model that judges patches."""
        return None

    def loss(self, source: Source, targets: Sequence[Sequence[int]]) -> Tensor:
        logits = self(source)
        true, known = indicators(targets, logits)
        return F.binary_cross_entropy_with_logits(logits, true, known, reduction="sum")


def indicators(targets: Sequence[Sequence[int]], like: Tensor) -> tuple[Tensor, Tensor]:
    """Whether each class is true, and whether that is known. Both are (record, class).

    A target has the numbers of a record's true classes, and ~n for a class that is not known.
    """
    true, known = torch.zeros(like.shape), torch.ones(like.shape)
    for record, target in enumerate(targets):
        true[record, [n for n in target if n >= 0]] = 1
        known[record, [~n for n in target if n < 0]] = 0
    return true.to(like), known.to(like)


class KeywordPredictor(Labeller):
    """The paper's predictor: an MLP on the mean patch."""

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            nn.Linear(channels, config.feedforward), nn.ReLU(), nn.Dropout(config.dropout)
        )
        self.classify = nn.Linear(config.feedforward, classes)

    def forward(self, source: Source) -> Tensor:
        return self.classify(self.hidden(Rows(source.patches, source.present).mean()))


class KeywordSpotter(Labeller):
    """Judges every patch, since a mean over patches hides a small lesion."""

    standardise: Standardise

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__()
        width = config.feedforward
        self.standardise = Standardise(channels)
        self.dropout = nn.Dropout(config.dropout)
        self.hidden = nn.Linear(channels, width)
        self.classify_attention = nn.Linear(width, classes, bias=False)
        self.classify_patch = nn.Linear(width, classes, bias=False)
        self.classify = nn.Linear(2 * width, classes)

    def _patches(self, source: Source) -> Rows:
        patches = self.standardise(source.patches)
        # A channel is dropped from all of a record's patches, or its neighbours would fill in.
        patches = patches * self.dropout(torch.ones_like(patches[:, :1]))
        return Rows(self.hidden(patches).relu(), source.present)

    def evidence(self, source: Source) -> Tensor:
        return self.classify_patch(self._patches(source).values)

    def forward(self, source: Source) -> Tensor:
        rows = self._patches(source)
        real = rows.mask[..., None]

        # Each keyword weighs the patches in its own way: (record, patch, keyword).
        weights = self.classify_attention(rows.values).masked_fill(~real, -torch.inf).softmax(dim=1)
        spotted = (weights * self.classify_patch(rows.values)).sum(dim=1)
        strongest = (rows.values * real).amax(dim=1)
        return spotted + self.classify(torch.cat([rows.mean(), strongest], dim=1))
