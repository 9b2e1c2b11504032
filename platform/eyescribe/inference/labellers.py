"""From a record's features to its keywords or findings, each with its probability."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.prediction import Decision, FindingProbability
from eyescribe.scoring.calibration import LEAST_THRESHOLD, sensitive_threshold
from eyescribe.scoring.keywords import KnownKeywords, select
from eyescribe_data.batches import batched
from eyescribe_data.cohorts import Cohort
from eyescribe_data.findings.labels import Scale
from eyescribe_data.record import Entry, Flow
from eyescribe_data.statements.labels import LabelledStatements
from eyescribe_data.statements.reading import StatementReader
from eyescribe_models import build_model
from eyescribe_models.findings_first import FindingsHead
from eyescribe_models.inputs import Cues, Source
from eyescribe_models.keyword_predictors import Labeller

NEAR = 2
"""A finding is to be checked if its odds are within this factor of those of its threshold."""
DIGITS = 4
STATEMENT_WEIGHT = 0.25
"""In the loss, beside a finding's 1. There are many more statements, and findings come first."""
IMAGES_AT_ONCE = 16
_NO_KEYWORDS = KnownKeywords.of([], None)


class KeywordLabeller:
    """A keyword predictor with its phrases: it finds keywords in features."""

    def __init__(self, metadata: BundleMetadata, outputs: int | None = None) -> None:
        self.metadata, self.known = metadata, metadata.keywords or _NO_KEYWORDS
        config, classes = metadata.recipe.for_keywords().model, outputs or len(self.known.phrases)
        model = build_model(config, channels=metadata.channels, classes=classes)
        assert isinstance(model, Labeller)
        self.model = model
        self.names = self.known.phrases
        """One for each output, by which a later model finds it."""

    def target(self, entry: Entry, cohort: Cohort | None = None) -> list[int]:
        """The outputs that should be true of a record, and as ~n those that are not known."""
        return _target(self.known.phrases, entry, cohort)

    def cues(self, flow: Flow | None) -> Cues:
        statistics = self.metadata.flow
        return Cues(flow=statistics.standardise(flow)) if statistics else Cues()

    def _source(self, features: Sequence[Tensor], flows: Sequence[Flow | None]) -> Source:
        device = next(self.model.parameters()).device
        return Source.join([record.to(device) for record in features], [*map(self.cues, flows)])

    @torch.inference_mode()
    def logits(self, features: Sequence[Tensor], flows: Sequence[Flow | None]) -> np.ndarray:
        """The logits, (record, output), from one (image, patch, channel) tensor a record."""
        return self.model(self._source(features, flows)).cpu().numpy()

    def decide(self, logits: np.ndarray, threshold: float | None = None) -> Decision:
        """One record's keywords and probabilities. Without a threshold, the model's own is used."""
        probabilities = torch.tensor(logits).sigmoid().numpy()
        threshold = self.known.threshold if threshold is None else threshold
        chosen = np.flatnonzero(select(probabilities, threshold))
        return Decision([self.known.phrases[n] for n in chosen], probabilities)

    @torch.inference_mode()
    def evidence(self, features: Tensor) -> np.ndarray | None:
        """Each patch's score, (phrase, image, row, column). None if the model judges no patches.

        The statements of a template follow the phrases.
        """
        side, maps = math.isqrt(features.shape[1]), []
        for some in features.split(IMAGES_AT_ONCE):
            if (scores := self.model.evidence(self._source([some], [None]))) is None:
                return None
            maps.append(scores[0].T.float().cpu().numpy().reshape(-1, len(some), side, side))
        return np.concatenate(maps, axis=1)[self._outputs_with_evidence()]

    def _outputs_with_evidence(self) -> list[int]:
        return list(range(len(self.known.phrases)))


class _Cuts(NamedTuple):
    """A scale's outputs: "at least level 1", "at least level 2" and so on."""

    scale: Scale
    outputs: range


class FindingsLabeller(KeywordLabeller):
    """A findings head: its probabilities are calibrated, and its grades exclude each other."""

    model: FindingsHead

    def __init__(self, metadata: BundleMetadata, further: Sequence[str] = ()) -> None:
        """`further` names any outputs that follow those of the findings."""
        assert metadata.labels
        self.scheme, phrases = metadata.labels, metadata.findings
        scales = self.scheme.scales(phrases) if phrases else []
        graded = {name for scale in scales for name in scale.levels}
        self.plain = [phrase for phrase in phrases if phrase not in graded]
        owners, self.cuts = list(range(len(self.plain))), []
        for scale in scales:
            self.cuts.append(_Cuts(scale, range(len(owners), len(owners) + len(scale.levels) - 1)))
            owners += [len(owners)] * (len(scale.levels) - 1)
        self.all_clears = self.scheme.all_clears(phrases)
        self.diseases = np.array([not self.scheme.is_normal(phrase) for phrase in phrases], bool)
        self.outputs = len(owners)
        """How many the findings have."""
        owners += range(len(owners), len(owners) + len(further))
        super().__init__(metadata, len(owners))
        self.model.tie(owners)
        self.names = [
            *self.plain,
            *(f"{s.name} {n}" for s, own in self.cuts for n in range(len(own))),
            *further,
        ]
        if metadata.by_slice:
            self.model.of_health = torch.tensor(self._says_health())

    def target(self, entry: Entry, cohort: Cohort | None = None) -> list[int]:
        target = _target(self.plain, entry, cohort)
        for scale, outputs in self.cuts:
            least, most = self._levels(entry, scale, cohort)
            target += [*outputs[:least], *(~n for n in outputs[least:most])]
        return target

    def _levels(self, entry: Entry, scale: Scale, cohort: Cohort | None) -> tuple[int, int]:
        """The lowest and the highest level that a record may have."""
        top = len(scale.levels) - 1
        if cohort and scale.name in cohort.ungraded:
            stated = (n for n, name in enumerate(scale.levels) if n and name)
            first = next(stated, top)
            return (first, top) if entry.row in cohort.ungraded[scale.name] else (0, first - 1)
        level = self.scheme.level_of(entry, scale)
        if level is None or (cohort and cohort.assessed.isdisjoint(scale.levels)):
            return 0, top
        return level, level

    def logits(self, features: Sequence[Tensor], flows: Sequence[Flow | None]) -> np.ndarray:
        """A volume, or any record with more images than those in training, is read in parts."""
        most = 1 if self.metadata.by_slice else self.metadata.most_images
        if all(len(record) <= most for record in features):
            return super().logits(features, flows)
        least = min(most, self.metadata.fewest_images)
        parts = (record.split(least if len(record) > most else most) for record in features)
        return np.stack([self._of_parts(*pair) for pair in zip(parts, flows, strict=True)])

    def _of_parts(self, parts: Sequence[Tensor], flow: Flow | None) -> np.ndarray:
        """Each finding's logit in the part that shows it best. Health must be in all parts.

        So a lesion that one slice shows is never lost among the others, however many they are. A
        head that learned from volumes takes the mean odds, as it did then, over as many slices.
        """
        read, size = super().logits, max(1, IMAGES_AT_ONCE // len(parts[0]))
        logits = np.concatenate([read(some, [flow] * len(some)) for some in batched(parts, size)])
        signs = np.where(self._says_health(), -1, 1)
        pooled = (signs * logits).max(axis=0)
        if self.metadata.by_slice:
            count = min(len(parts), self.metadata.most_images)
            pooled = np.logaddexp.reduce(signs * logits) - math.log(count)
        return (signs * pooled).astype("f4")

    def _says_health(self) -> np.ndarray:
        """Whether each output stands for the absence of disease."""
        healthy = np.zeros(len(self.names), bool)
        healthy[: len(self.plain)] = [*map(self.scheme.is_normal, self.plain)]
        return healthy

    def adopt(self, slopes: np.ndarray, offsets: np.ndarray) -> None:
        """A calibration of each output. It becomes part of the weights, as the thresholds do."""
        self.model.classify_calibrated.weight.copy_(torch.tensor(slopes))
        self.model.classify_calibrated.bias.copy_(torch.tensor(offsets))

    def set_thresholds(self, of_phrases: np.ndarray) -> None:
        """The grades of a scale share the mean of theirs."""
        outputs, own = np.array(self._outputs_of_phrases()), self.model.classify_threshold.weight
        own.fill_(of_phrases.max(initial=0))
        for output in set(outputs.tolist()):
            own[output] = of_phrases[outputs == output].mean()

    def outputs_of(self, findings: Collection[str]) -> list[int]:
        """The outputs that decide these findings. All the cuts of a scale decide each grade."""
        plain = [n for n, name in enumerate(self.plain) if name in findings]
        return plain + [n for scale, own in self.cuts if {*scale.levels} & {*findings} for n in own]

    def lower_thresholds(self, chances: np.ndarray, sensitivities: Mapping[str, float]) -> None:
        """Lower thresholds until these findings are expected to reach their sensitivities."""
        outputs, own = (
            dict(zip(self.known.phrases, self._outputs_of_phrases(), strict=True)),
            self.model.classify_threshold.weight,
        )
        for name, sensitivity in sensitivities.items():
            own[outputs[name]].clamp_(
                max=sensitive_threshold(chances[:, outputs[name]], sensitivity)
            )

    def calibrated(self, logits: np.ndarray) -> np.ndarray:
        """(..., output) -> probabilities, in which no cut of a scale is above the one before."""
        slopes, offsets = (part.cpu().numpy() for part in self.model.classify_calibrated.buffers())
        chances = torch.tensor(logits * slopes + offsets).double().sigmoid().numpy()
        for _, own in self.cuts:
            chances[..., own] = np.minimum.accumulate(chances[..., own], axis=-1)
        return chances

    @property
    def thresholds(self) -> np.ndarray:
        return self.model.classify_threshold.weight.double().cpu().numpy().round(DIGITS)

    def chosen(self, chances: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """(record, output) -> (record, phrase): whether each is stated."""
        stated = {name: chances[:, n] > thresholds[n] for n, name in enumerate(self.plain)}
        for cuts in self.cuts:
            level = self._level(cuts, chances, thresholds)
            stated |= {name: level == n for n, name in enumerate(cuts.scale.levels) if name}
        chosen = _columns([stated[name] for name in self.known.phrases], len(chances)) > 0
        if self.metadata.one_label and not self.scheme.grades:
            # Among many rare labels, the right one often stays under every threshold.
            shares = self.of_phrases(chances)
            likeliest = (shares == shares.max(axis=1, keepdims=True)) & (shares > LEAST_THRESHOLD)
            chosen |= likeliest & ~chosen.any(axis=1, keepdims=True)
        return chosen

    def of_phrases(self, chances: np.ndarray) -> np.ndarray:
        """(record, output) -> (record, phrase)."""
        own = {name: chances[:, n] for n, name in enumerate(self.plain)}
        for cuts in self.cuts:
            levels = zip(cuts.scale.levels, _shares(cuts, chances).T, strict=True)
            own |= {name: share for name, share in levels if name}
        return _columns([own[name] for name in self.known.phrases], len(chances))

    def decide(self, logits: np.ndarray, threshold: float | None = None) -> Decision:
        chances, phrases = self.calibrated(logits[None]), self.known.phrases
        thresholds = self.thresholds if threshold is None else np.full(len(logits), threshold)
        [stated], [probabilities] = self.chosen(chances, thresholds), self.of_phrases(chances)
        near = _odds(chances[0]) / _odds(thresholds)
        near = (near < NEAR) & (near > 1 / NEAR)
        check, scales, grades = dict(zip(self.plain, near, strict=False)), {}, []
        for cuts in self.cuts:
            (scale, outputs), [shares] = cuts, _shares(cuts, chances)
            [level] = self._level(cuts, chances, thresholds)
            rivals = shares * NEAR > shares[level]
            if scale.bands:
                grades.append((scale.name, scale.bands[level]))
            elif near[outputs[0]]:  # whether it is there at all
                rivals[[0, 1 + shares[1:].argmax()]] = True
            for name, is_rival in zip(scale.levels, rivals, strict=True):
                check[name or ""], scales[name] = is_rival and rivals.sum() > 1, scale.name
        findings = [
            FindingProbability(n, round(float(p), DIGITS), bool(s), bool(check[n]), scales.get(n))
            for n, p, s in zip(phrases, probabilities, stated, strict=True)
        ]
        findings.sort(key=lambda finding: -finding.probability)
        keywords = [phrases[n] for n in np.flatnonzero(stated)]
        # A label for health must vouch for it, and so must the absence of every finding.
        clear = [
            p for name, p in zip(phrases, probabilities, strict=True) if name in self.all_clears
        ]
        health = min(sum(clear) if clear else 1, np.prod(1 - probabilities[self.diseases]))
        return Decision(
            keywords,
            probabilities,
            findings,
            tuple(grades),
            health=float(health),
            has_finding=bool(stated[self.diseases].any()),
        )

    def _level(self, cuts: _Cuts, chances: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """A declared grade's median. Of another scale, the likeliest grade, or else none.

        That grade must pass the threshold, unless the finding is likelier there than not.
        """
        if cuts.scale.bands:
            return (chances[:, cuts.outputs] > 0.5).sum(axis=1)
        first, grades = cuts.outputs[0], _shares(cuts, chances)[:, 1:]
        passes = (grades.max(axis=1) > thresholds[first]) | (
            chances[:, first] > max(0.5, thresholds[first])
        )
        return passes * (1 + grades.argmax(axis=1))

    def _outputs_of_phrases(self) -> list[int]:
        outputs: dict[str | None, int] = {name: n for n, name in enumerate(self.plain)}
        outputs |= {name: own[0] for scale, own in self.cuts for name in scale.levels}
        return [outputs[name] for name in self.known.phrases]

    def _outputs_with_evidence(self) -> list[int]:
        return self._outputs_of_phrases()


class StatementLabeller(FindingsLabeller):
    """A findings head that also gives each statement of its template a probability.

    A statement that follows from labels has theirs. Any other has an output, which reports teach.
    """

    def __init__(self, metadata: BundleMetadata) -> None:
        assert metadata.template and metadata.labels
        self.template = template = metadata.template
        self.linked = LabelledStatements(template, metadata.labels, metadata.findings)
        self.learned = [
            n
            for n, own in enumerate(self.linked.triggers)
            if own is None and metadata.recipe.composes
        ]
        self.findings = metadata.pools
        names = [*map(template.full_name, self.learned)]
        super().__init__(
            metadata, names + [f"any {template.full_name(own[0])}" for own in self.findings]
        )
        self.own = slice(self.outputs, self.outputs + len(names))
        self.pooled = slice(self.own.stop, len(self.names))
        """The outputs of the statements, and of the findings that several of them may word."""
        self.model.weights[self.own] = STATEMENT_WEIGHT * (1 if metadata.findings else 2)
        self.model.weights[self.pooled] = STATEMENT_WEIGHT if metadata.findings else 1
        self.read = StatementReader(template)

    def target(self, entry: Entry, cohort: Cohort | None = None) -> list[int]:
        labels = super().target(entry, cohort)
        if not entry.report:
            return labels + [~n for n in range(self.outputs, len(self.names))]
        held = {*self.read(entry.report, entry.eye)}
        written = {number for _, number in self.read.clauses(entry.report, entry.eye)}
        true = [n in held for n in self.learned] + [
            not written.isdisjoint(own) for own in self.findings
        ]
        return labels + (self.outputs + np.flatnonzero(true)).tolist()

    def of_statements(self, chances: np.ndarray) -> np.ndarray:
        """(record, output) -> (record, statement), of which a topic's add up to at most 1."""
        own = np.zeros((len(chances), len(self.template.statements)))
        own[:, self.learned] = chances[:, self.own]
        phrases = dict(zip(self.known.phrases, self.of_phrases(chances).T, strict=True))
        for n, triggers in enumerate(self.linked.triggers):
            own[:, n] += sum(phrases[name] for name in sorted(triggers or ()))
        for n, causes in enumerate(self.template.causes if not self.learned else ()):
            own[:, n] += own[:, sorted(causes)].sum(axis=1)
        for members in self.template.members:
            own[:, members] /= np.maximum(own[:, members].sum(axis=1, keepdims=True), 1)
        return own

    def _level(self, cuts: _Cuts, chances: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """A declared grade is the band nearest to its mean, which makes far misses rarest."""
        if cuts.scale.bands:
            return chances[:, cuts.outputs].sum(axis=1).round().astype(int)
        return super()._level(cuts, chances, thresholds)

    def _says_health(self) -> np.ndarray:
        healthy = super()._says_health()
        healthy[self.own] = [self.template.statements[n].is_normal for n in self.learned]
        return healthy

    def set_pooled_thresholds(self, thresholds: np.ndarray) -> None:
        self.model.classify_threshold.weight[self.pooled] = torch.tensor(thresholds)

    def decide(self, logits: np.ndarray, threshold: float | None = None) -> Decision:
        chances = self.calibrated(logits[None])
        least = self.thresholds[self.pooled] if threshold is None else max(threshold, 1e-9)
        excess = chances[0, self.pooled] / least
        found = [self.findings[n] for n in np.argsort(-excess, kind="stable") if excess[n] > 1]
        decision = super().decide(logits, threshold)
        # Pools overlap with each other and with the labels, so only the likeliest counts.
        health = min(decision.health, 1 - float(chances[0, self.pooled].max(initial=0)))
        return replace(
            decision,
            statements=self.of_statements(chances)[0],
            found=found,
            health=health,
            has_finding=decision.has_finding or bool(found),
        )

    def _outputs_with_evidence(self) -> list[int]:
        phrases = dict(zip(self.known.phrases, self._outputs_of_phrases(), strict=True))
        own = {n: phrases[min(labels)] for n, labels in enumerate(self.linked.triggers) if labels}
        own |= {n: output for output, n in enumerate(self.learned, self.outputs)}
        return [*phrases.values(), *(own.get(n, 0) for n in range(len(self.template.statements)))]


def _target(phrases: Sequence[str], entry: Entry, cohort: Cohort | None) -> list[int]:
    unknown = cohort.unknown(phrases) if cohort else ()
    true = [n for n, phrase in enumerate(phrases) if phrase in entry.keywords]
    return true + [~n for n, phrase in enumerate(phrases) if phrase in unknown]


def _columns(columns: list[np.ndarray], records: int) -> np.ndarray:
    """(record, column), also if there is no column."""
    return np.array(columns, float).reshape(len(columns), records).T


def _shares(cuts: _Cuts, chances: np.ndarray) -> np.ndarray:
    """(record, level): the probability of each."""
    return -np.diff(chances[:, cuts.outputs], prepend=1, append=0, axis=1)


def _odds(chances: np.ndarray) -> np.ndarray:
    return chances.clip(1e-9) / (1 - chances).clip(1e-9)


def new_labeller(metadata: BundleMetadata) -> KeywordLabeller:
    if metadata.template:
        return StatementLabeller(metadata)
    return (FindingsLabeller if metadata.recipe.traits.decides else KeywordLabeller)(metadata)
