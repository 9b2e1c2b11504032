"""Ours: a head that decides the findings, and a decoder that is told them.

The head judges every patch, so its scores are also maps of its evidence. The decoder trains on
each report's true findings, which teaches it to write what it is told.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.attribution import AttentionMaps
from eyescribe_models.cmn import CMN
from eyescribe_models.config import ModelConfig
from eyescribe_models.inputs import ARTERIES, PAD, SEP, Cues, Rows, Source
from eyescribe_models.keyword_predictors import Labeller, indicators
from eyescribe_models.layers import ArteryTokens, Standardise
from eyescribe_models.transformer import Inputs

PEAKS = 4
"""The patches of a record by which a finding is spotted."""
SPOTTERS_SAY = 1 / 4
"""Its share of the mixed logits."""
BIAS_GAIN = 10
"""A grade's cut points must move far apart in few steps, which Adam's rate would not allow."""


class Fitted(nn.Module):
    """A number or two for each class, which are fitted on validation and not learned."""

    weight: Tensor
    bias: Tensor

    def __init__(self, classes: int, weight: float) -> None:
        super().__init__()
        self.register_buffer("weight", torch.full((classes,), float(weight)))
        self.register_buffer("bias", torch.zeros(classes))


class FindingsHead(Labeller):
    """Two judges read the same patches. Each learns the labels alone, and their logits are mixed.

    The spotter takes a finding's few highest-scoring patches, so a patch can only speak for the
    finding, and its scores are the evidence. The weigher also sees the record as a whole.
    """

    standardise: Standardise
    owners: Tensor
    weights: Tensor
    """What each class counts for in the loss."""
    priors: Tensor
    """(cohort, class): how much likelier a class is in each cohort than in all, as a logit.

    Only the loss adds them. They explain what the camera gives away, so the head need not learn it.
    """
    of_health: Tensor | None
    """Set for a head that learns from volumes: whether each class says that all is well."""

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__()
        width = config.feedforward
        self.standardise = Standardise(channels)
        self.dropout, self.patch_dropout = nn.Dropout(config.dropout), config.patch_dropout
        self.hidden = nn.Linear(channels, width)
        self.own = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.context = nn.Linear(width, width)
        self.classify_spot = nn.Linear(width, classes)
        self.classify_attention = nn.Linear(width, classes, bias=False)
        self.classify_patch = nn.Linear(width, classes, bias=False)
        self.classify = nn.Linear(2 * width, classes)
        self.arteries = self.read_flow = self.classify_flow = None
        if config.flow:
            self.arteries = ArteryTokens(config)
            self.read_flow = nn.Linear(ARTERIES * config.width, width)
            self.classify_flow = nn.Linear(width, classes, bias=False)
        self.classify_calibrated, self.classify_threshold = Fitted(classes, 1), Fitted(classes, 0.5)
        self.register_buffer("owners", torch.arange(classes), persistent=False)
        self.register_buffer("weights", torch.ones(classes), persistent=False)
        self.register_buffer("priors", torch.zeros(1, classes), persistent=False)
        self.register_buffer("of_health", None, persistent=False)

    def tie(self, owners: Sequence[int]) -> None:
        """Make the spotter give class n the score of class `owners[n]`, with a bias of its own.

        A grade's classes, "at least mild", "at least moderate" and so on, are then cuts through
        one score, and share one map.
        """
        self.owners.copy_(torch.tensor(owners))

    def expect(self, shares: Sequence[float]) -> None:
        super().expect(shares)
        self.classify_spot.bias.data.copy_(self.classify.bias.data.div_(BIAS_GAIN))

    def forward(self, source: Source) -> Tensor:
        return torch.lerp(*self._judge(source), 1 - SPOTTERS_SAY)

    def evidence(self, source: Source) -> Tensor:
        return self._spots(self._patches(source))

    def loss(self, source: Source, targets: Sequence[Sequence[int]]) -> Tensor:
        return self._loss(torch.stack(self._judge(source)) + self.priors[source.cohorts], targets)

    def loss_of(
        self, records: Sequence[Tensor], targets: Sequence[Sequence[int]], cues: Sequence[Cues]
    ) -> Tensor:
        """The loss. A volume's slices are judged alone, and a finding's odds are their mean.

        So every slice gets a gradient at first, and later those that show the finding get it all.
        """
        if self.of_health is None:
            # Patches are dropped before they are widened, since copying is most of a step.
            return self.loss(Source.join(records, cues, as_stored=True), targets)
        counts, signs = [*map(len, records)], 1 - 2 * self.of_health.float()
        each = [own for own, count in zip(cues, counts, strict=False) for _ in range(count)]
        source = Source.join([one for record in records for one in record.split(1)], each)
        logits = signs * (torch.stack(self._judge(source)) + self.priors[source.cohorts])
        pooled = [own.logsumexp(1) - math.log(own.shape[1]) for own in logits.split(counts, dim=1)]
        return self._loss(signs * torch.stack(pooled, dim=1), targets)

    def _loss(self, logits: Tensor, targets: Sequence[Sequence[int]]) -> Tensor:
        """From both judges' logits, (judge, record, class)."""
        true, known = (part.expand_as(logits) for part in indicators(targets, logits[0]))
        weights = known * self.weights
        return F.binary_cross_entropy_with_logits(logits, true, weights, reduction="sum") / 2

    def _patches(self, source: Source) -> Rows:
        rows = Rows(source.patches, source.present)
        if self.training and self.patch_dropout:
            # Real patches sort before padding, so no record is left without any.
            count = math.ceil(rows.values.shape[1] * (1 - self.patch_dropout))
            kept = (torch.rand_like(rows.values[..., 0]) + rows.mask).topk(count).indices
            records = torch.arange(len(kept), device=kept.device)[:, None]
            places = (records * rows.values.shape[1] + kept).flatten()
            values = rows.values.flatten(0, 1).index_select(0, places).unflatten(0, kept.shape)
            rows = Rows(values, rows.mask[records, kept])
        scale = self.standardise.scale
        if self.training:
            # A channel is dropped from all of a record's patches, or its neighbours would fill in.
            scale = scale * self.dropout(scale.new_ones(len(source), 1, len(scale)))
        # Calling `standardise` and then the dropout would copy the patches several times.
        patches = rows.values.to(scale.dtype, copy=True).sub_(self.standardise.mean).mul_(scale)
        return rows.holding(F.gelu(self.hidden(patches)))

    def _judge(self, source: Source) -> tuple[Tensor, Tensor]:
        """The spotter's logits and the weigher's, each (record, class)."""
        rows = self._patches(source)

        def of_real(values: Tensor) -> Tensor:
            return values.masked_fill(~rows.mask[..., None], -torch.inf)

        spots = of_real(self._spots(rows))
        best = spots.topk(min(PEAKS, spots.shape[1]), dim=1).values
        spotted = best.nan_to_num(neginf=0).sum(dim=1) / best.isfinite().sum(dim=1)

        # What a patch means depends on the rest: a dull patch is a lesion only in a clear image.
        more = self.own(rows.values) + self.context(rows.mean())[:, None]
        rows = rows.holding(rows.values + F.gelu(more))
        weights = of_real(self.classify_attention(rows.values)).softmax(dim=1)
        weighed = (weights * self.classify_patch(rows.values)).sum(dim=1)
        whole = torch.cat([rows.mean(), of_real(rows.values).amax(dim=1)], dim=1)
        weighed = weighed + F.linear(whole, self.classify.weight)

        if self.arteries and self.read_flow and self.classify_flow:
            flow = F.gelu(self.read_flow(self.arteries(source.flow).values.flatten(1)))
            by_flow = self.classify_flow(flow)
            spotted, weighed = spotted + by_flow, weighed + by_flow
        biases = BIAS_GAIN * self.classify_spot.bias, BIAS_GAIN * self.classify.bias
        return spotted + biases[0], weighed + biases[1]

    def _spots(self, rows: Rows) -> Tensor:
        """(record, patch, class)."""
        return F.linear(rows.values, self.classify_spot.weight[self.owners])


class FindingsFirst(CMN):
    """CMN, told the findings and the eye as phrases."""

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels, classes)
        self.fusion, self.patch_grid = None, config.patch_grid
        width = config.width
        self.phrase = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def pooled(self, features: Tensor) -> Tensor:
        """The head needs every patch. The decoder writes as well from far fewer."""
        side = math.isqrt(features.shape[1])
        if not self.patch_grid or side <= self.patch_grid:
            return features
        maps = features.unflatten(1, (side, side)).permute(0, 3, 1, 2)
        return F.adaptive_avg_pool2d(maps, self.patch_grid).flatten(2).mT

    def read(self, source: Source, inputs: Inputs) -> Rows:
        tokens = source.keywords
        words = (tokens != PAD) & (tokens != SEP)
        number = (tokens == SEP).cumsum(dim=1)
        # (record, token, token): whether two words are of one phrase.
        together = (number[:, :, None] == number[:, None]) & words[:, None] & words[:, :, None]
        lengths = together.sum(dim=2, keepdim=True).clamp(min=1)
        phrases = self.phrase((together / lengths) @ self.embed(tokens)) * words[..., None]

        # Attention finds what is there. Their sum on every row also shows what is not.
        rows, told = super().read(source, inputs), (phrases / lengths).sum(dim=1, keepdim=True)
        return Rows(phrases, tokens != PAD).then(rows.holding(rows.values + told))

    def name_rows(self, weights: Tensor, source: Source) -> AttentionMaps:
        tokens = source.keywords.shape[1]
        return AttentionMaps(patches=weights[:, tokens:], keywords=weights[:, :tokens])
