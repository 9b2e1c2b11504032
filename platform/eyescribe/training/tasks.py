"""What the one loop trains: a report generator, a keyword predictor, or a findings head."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from eyescribe.inference.bundle import GENERATOR, KEYWORD_PREDICTOR
from eyescribe.inference.labellers import FindingsLabeller, StatementLabeller, new_labeller
from eyescribe.inference.predictor import Heads, Query, Writer, Written
from eyescribe.recipes.schema import Keywords
from eyescribe.scoring.calibration import calibrate, choose_thresholds
from eyescribe.scoring.findings import TrueFindings
from eyescribe.scoring.keywords import (
    KeywordScores,
    KnownKeywords,
    score_keywords,
    select,
)
from eyescribe.scoring.keywords import indicators as phrase_indicators
from eyescribe.scoring.overlap import score
from eyescribe.scoring.skill import skill_of
from eyescribe.scoring.statements import TrueStatements
from eyescribe.training.plan import TrainingPlan, Validation
from eyescribe_data.batches import batched
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.record import Entry
from eyescribe_models.generator import Learner
from eyescribe_models.inputs import Cues
from eyescribe_models.keyword_predictors import indicators
from eyescribe_models.weights import load_weights, set_word_vectors, warm_start

PLOTTED_THRESHOLDS = [n / 20 for n in range(1, 20)]
LENIENCY = 0.85
"""A pooled finding gets this share of the threshold that is best for F1, since a miss is worse."""
EYE_DROPOUT = 0.2
"""The chance that training does not tell a decoder the eye, as a request may not."""

Samples = dict[str, list[str]]
"""Columns of text, with a row for each validation record."""


class Report(NamedTuple):
    written: Written
    keywords: list[str]
    """Those that it was written from."""


class Task(Protocol):
    file: str
    """The name of the model's weights in a bundle."""

    @property
    def model(self) -> Learner: ...

    def cues(self, record: int, epoch: int) -> Cues:
        """What the model reads of a training record, besides its images."""

    def answer(self, entries: Sequence[Entry], features: Sequence[Tensor]) -> list[Any]:
        """Whatever `judge` needs to know of each validation record."""

    def judge(self, answers: list[Any]) -> tuple[Validation, Samples]: ...


def new_task(plan: TrainingPlan, device: torch.device) -> Task:
    traits = plan.recipe.traits
    labelling: type[KeywordTask] = FindingsTask if traits.decides else KeywordTask
    labelling = StatementTask if plan.metadata.template else labelling
    task = ReportTask(plan, device) if traits.decodes else labelling(plan)
    if plan.word_vectors:
        set_word_vectors(task.model, {n: torch.tensor(v) for n, v in plan.word_vectors.items()})
    if plan.earlier_weights:
        warm_start(
            task.model,
            safetensors.torch.load(plan.earlier_weights.weights),
            plan.earlier_weights.rows,
        )
    return task


class KeywordTask:
    file = KEYWORD_PREDICTOR

    def __init__(self, plan: TrainingPlan) -> None:
        self.plan, self.labeller = plan, new_labeller(plan.metadata)
        self.model, self.true = self.labeller.model, [entry.keywords for entry in plan.validation]
        true, known = self._indicators([example.target for example in plan.training])
        self.shares = true.sum(axis=0) / known.sum(axis=0).clip(1)
        self.model.expect(self.shares.tolist())
        phrases, cohorts = self.labeller.known, (plan.cohorts.get(e.row) for e in plan.validation)
        unknown = [sorted(own.unknown(phrases.phrases)) if own else [] for own in cohorts]
        self.unknown = phrase_indicators(unknown, phrases)
        """(record, phrase): the labels that a validation record's cohort never assessed."""

    def _scores(
        self,
        probabilities: np.ndarray,
        selections: Mapping[float, np.ndarray],
        rows: range | None = None,
    ) -> dict[float, KeywordScores]:
        """Of the validation records, or of those among one dataset's `rows`."""
        own = [n for n, e in enumerate(self.plan.validation) if rows is None or e.row in rows]
        chosen = {key: (one & ~self.unknown)[own] for key, one in selections.items()}
        true, known = [self.true[n] for n in own], self.labeller.known
        return score_keywords(probabilities[own], true, known, chosen, self.unknown[own])

    def _indicators(self, targets: Sequence[Sequence[int]]) -> list[np.ndarray]:
        like = torch.empty(len(targets), self.model.classify.out_features, dtype=torch.float64)
        return [part.numpy() for part in indicators(targets, like)]

    def cues(self, record: int, epoch: int) -> Cues:
        return self.labeller.cues(self.plan.training[record].flow)

    def answer(self, entries: Sequence[Entry], features: Sequence[Tensor]) -> list[Any]:
        return list(self.labeller.logits(features, [entry.flow for entry in entries]))

    def judge(self, answers: list[np.ndarray]) -> tuple[Validation, Samples]:
        probabilities = torch.tensor(np.stack(answers)).sigmoid().numpy()
        tried = self.plan.recipe.keywords.thresholds
        chosen = {t: select(probabilities, t) for t in sorted({*tried, *PLOTTED_THRESHOLDS})}
        curve = self._scores(probabilities, chosen)
        best = max(tried, key=lambda threshold: self.plan.objective.of(curve[threshold]))
        return self._judged(curve[best], best, curve, chosen[best], probabilities)

    def _judged(
        self,
        scores: Mapping[str, Any],
        threshold: float,
        curve: Mapping[float, KeywordScores],
        chosen: np.ndarray,
        probabilities: np.ndarray,
    ) -> tuple[Validation, Samples]:
        phrases = np.array(self.labeller.known.phrases)
        by_dataset = {
            reference: dict(self._scores(probabilities, {0: chosen}, rows)[0])
            for reference, rows in self.plan.parts.items()
            if len(self.plan.parts) > 1 and any(e.row in rows for e in self.plan.validation)
        }
        by_threshold = {t: dict(row) for t, row in curve.items()}
        return (
            Validation(dict(scores), threshold, by_threshold, by_dataset=by_dataset),
            {
                "true": [*map(", ".join, self.true)],
                "generated": [", ".join(phrases[c]) for c in chosen],
            },
        )


class FindingsTask(KeywordTask):
    labeller: FindingsLabeller

    def __init__(self, plan: TrainingPlan) -> None:
        super().__init__(plan)
        targets = [self.labeller.target(e, plan.cohorts.get(e.row)) for e in plan.validation]
        self.truth = self._indicators(targets)
        if plan.cohorts:
            self.labeller.model.priors = torch.tensor(self._priors()).float()
        if plan.passes > 1:  # so few records are soon learned by heart
            dropout = self.labeller.model.dropout
            dropout.p += (1 - dropout.p) * plan.recipe.train.repeat_dropout

    def _priors(self) -> np.ndarray:
        """(cohort, output): the log odds of each in that cohort, less those in all training."""
        plan = self.plan
        true, known = self._indicators([example.target for example in plan.training])
        numbers = np.array([plan.cohorts[example.row].number for example in plan.training])

        def log_odds(records: np.ndarray) -> np.ndarray:
            counts = (own[records].sum(axis=0) + 0.5 for own in (true, known - true))
            return np.log(np.divide(*counts))

        priors = np.array([log_odds(numbers == n) for n in range(numbers.max() + 1)])
        priors -= log_odds(numbers >= 0)
        # A declared grade measures the image, and must read the same however common it is.
        priors[:, [n for scale, own in self.labeller.cuts if scale.bands for n in own]] = 0
        return priors

    def cues(self, record: int, epoch: int) -> Cues:
        cohort = self.plan.cohorts.get(self.plan.training[record].row)
        return super().cues(record, epoch)._replace(cohort=cohort.number if cohort else 0)

    def calibrated(self, logits: np.ndarray) -> np.ndarray:
        """Calibrates the head on validation, its findings apart from its statements."""
        (true, known), cut = self.truth, [self.labeller.outputs]
        parts = (
            np.split(own, cut, axis=-1)
            for own in (logits, np.where(known, true, np.nan), self.shares)
        )
        fitted = [calibrate(*part) for part in zip(*parts, strict=True)]
        self.labeller.adopt(*map(np.concatenate, zip(*fitted, strict=True)))
        return self.labeller.calibrated(logits)

    def log_loss(self, chances: np.ndarray) -> float:
        (true, known), weights = self.truth, self.labeller.model.weights.cpu().numpy()
        surprise = -np.log(np.where(true, chances, 1 - chances).clip(1e-9)) * known * weights
        return float(surprise.sum() / len(true))

    def judge(self, answers: list[np.ndarray]) -> tuple[Validation, Samples]:
        """Score an epoch. This also calibrates the head, and sets its stored thresholds."""
        labeller, chances = self.labeller, self.calibrated(np.stack(answers))
        probabilities = labeller.of_phrases(chances)
        # A report that never states a rare finding is of little use, whatever its micro-F1.
        labeller.set_thresholds(
            choose_thresholds(probabilities, macro=bool(labeller.scheme.lexicon))
        )
        labeller.lower_thresholds(chances, self.plan.metadata.sensitivities)
        chosen = labeller.chosen(chances, labeller.thresholds)
        even = {
            t: labeller.chosen(chances, np.full(chances.shape[1], t)) for t in PLOTTED_THRESHOLDS
        }
        curve, scores = (
            self._scores(probabilities, even),
            self._scores(probabilities, {0: chosen})[0],
        )
        figures = {**scores, "log_loss": self.log_loss(chances)}
        return self._judged(figures, float(labeller.thresholds.max()), curve, chosen, probabilities)


class StatementTask(FindingsTask):
    """A findings head with a template. If it learns from reports, its drafts are scored."""

    labeller: StatementLabeller

    def __init__(self, plan: TrainingPlan) -> None:
        super().__init__(plan)
        metadata, labeller = plan.metadata, self.labeller
        entries = [entry for entry in plan.validation if entry.report]
        self.true_statements = TrueStatements(labeller.template, entries)
        self.true_findings = None
        if plan.recipe.composes and metadata.findings:
            self.true_findings = TrueFindings.of(entries, labeller.scheme, metadata.language)

    def judge(self, answers: list[np.ndarray]) -> tuple[Validation, Samples]:
        """Score an epoch. This also finds out which topics the model can judge."""
        labeller, logits = self.labeller, np.stack(answers)
        of_findings = super().judge(answers) if self.plan.metadata.findings else None
        chances = labeller.calibrated(logits) if of_findings else self.calibrated(logits)
        probabilities, (true, known) = labeller.of_statements(chances), self.truth
        labeller.set_pooled_thresholds(
            choose_thresholds(chances[:, labeller.pooled], macro=True) * LENIENCY
        )
        held = np.where(
            labeller.of_statements(1 - known) > 0, np.nan, labeller.of_statements(true) > 0
        )
        skill = skill_of(labeller.template, labeller.findings, probabilities, held)
        if of_findings and not self.plan.recipe.composes:
            return replace(of_findings[0], skill=skill), of_findings[1]

        entries = self.plan.validation
        heads = Heads(self.plan.metadata.model_copy(update={"skill": skill}), None, labeller)
        queries = (Query(torch.empty(0), entry.flow, eye=entry.eye) for entry in entries)
        inferences = [*map(heads.composed, queries, map(labeller.decide, logits))]
        texts, drafts = zip(*(one.written[1:] for one in inferences if one.written), strict=True)
        samples = {
            "true": [e.report or ", ".join(e.keywords) for e in entries],
            "generated": [*drafts],
        }
        reports = [entry.report for entry in entries]
        texts, drafts = (tuple(compress(own, reports)) for own in (texts, drafts))
        references = [[report] for report in reports if report]
        scores = score(texts, references, self.plan.metadata.tokenizer.split)
        scores |= self.true_findings.scores(drafts) if self.true_findings else {}
        scores |= self.true_statements.scores(drafts) | {"log_loss": self.log_loss(chances)}
        labels = of_findings[0] if of_findings else Validation({})
        return Validation(
            scores, labels.threshold, skill=skill, by_dataset=labels.by_dataset
        ), samples


class ReportTask:
    file = GENERATOR

    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        self.plan, self.writer = plan, Writer(plan.metadata)
        self.model = self.writer.model
        self.labeller = None
        if plan.keyword_predictor:
            self.labeller = new_labeller(plan.metadata)
            load_weights(self.labeller.model, plan.keyword_predictor.read())
            self.labeller.model.to(device).eval()
        self.heads = Heads(plan.metadata, self.writer, self.labeller)
        self.decides = plan.recipe.traits.decides
        # A findings head has thresholds of its own.
        self.thresholds = (
            plan.recipe.keywords.thresholds if self.labeller and not self.decides else ()
        )
        metadata, self.findings = plan.metadata, None
        if plan.recipe.text.keep == "all":  # without punctuation, no finding can be read
            reader = metadata.labels or load_lexicon(None)
            true = TrueFindings.of(plan.validation, reader, metadata.language)
            is_needed = metadata.labels and (metadata.by_findings or metadata.keywords)
            self.findings = true if is_needed or any(true.true) else None

    def cues(self, record: int, epoch: int) -> Cues:
        recipe, example = self.plan.recipe, self.plan.training[record]
        keywords, eye = example.keywords, example.eye
        rng = np.random.default_rng([recipe.train.seed, epoch, record])
        if self.decides:
            eye = None if rng.random() < EYE_DROPOUT else eye
        elif self.labeller and (recipe.keywords.drop or recipe.keywords.swap):
            keywords = corrupt(keywords, recipe.keywords, self.labeller.known, rng)
        return self.writer.cues(keywords, example.flow, eye)

    def answer(self, entries: Sequence[Entry], features: Sequence[Tensor]) -> list[list[Report]]:
        """A report at each threshold. With any, there is one more from the record's keywords."""
        queries = []
        for entry, record in zip(entries, features, strict=True):
            query = Query(record, entry.flow, eye=entry.eye)
            queries += [query._replace(threshold=threshold) for threshold in self.thresholds]
            queries.append(query._replace(keywords=entry.keywords) if self.thresholds else query)
        reports = [
            Report(i.written, i.prediction.keywords) for i in self.heads.infer(queries) if i.written
        ]
        return batched(reports, len(self.thresholds) + 1)

    def judge(self, answers: list[list[Report]]) -> tuple[Validation, Samples]:
        variants, thresholds = list(zip(*answers, strict=True)), self.thresholds
        *predicted, last = map(self._scores, variants)
        ranks = [*map(self.plan.objective.rank, predicted)]
        best = ranks.index(max(ranks)) if ranks else 0
        samples = {
            "true": [entry.report for entry in self.plan.validation],
            "generated": [report.written.draft for report in variants[best]],
        }
        if self.labeller:
            samples["predicted keywords"] = [", ".join(r.keywords) for r in variants[best]]
        if thresholds:
            by_threshold = dict(zip(thresholds, predicted, strict=True))
            return Validation(predicted[best], thresholds[best], by_threshold, last), samples
        if isinstance(self.labeller, FindingsLabeller):
            obeyed = (self.writer.text(r.written.ids) == r.written.text for r in variants[0])
            last["unmended"] = fmean(obeyed)
            return Validation(last, float(self.labeller.thresholds.max())), samples
        return Validation(last), samples

    def _scores(self, reports: Sequence[Report]) -> dict[str, float]:
        references = [[entry.report] for entry in self.plan.validation]
        texts, drafts = zip(*(report.written[1:] for report in reports), strict=True)
        scores = score(texts, references, self.plan.metadata.tokenizer.split)
        return scores | (self.findings.scores(drafts) if self.findings else {})


def corrupt(
    phrases: Sequence[str], settings: Keywords, known: KnownKeywords, rng: np.random.Generator
) -> list[str]:
    """Makes a predictor's kinds of mistake on purpose, so that a generator learns to doubt them.

    Each phrase is dropped, swapped for one drawn by frequency, or kept.
    """
    kept = set()
    for phrase, draw in zip(phrases, rng.random(len(phrases)), strict=True):
        if draw < settings.swap:
            counts = np.array(known.counts)
            kept.add(known.phrases[rng.choice(len(counts), p=counts / counts.sum())])
        elif draw >= settings.swap + settings.drop:
            kept.add(phrase)
    return sorted(kept)
