"""What the one loop trains: a report generator or a keyword predictor."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from eyescribe.bundle import GENERATOR, KEYWORD_PREDICTOR
from eyescribe.scoring.keywords import score_keywords
from eyescribe.scoring.overlap import score
from eyescribe.tagger import Tagger
from eyescribe.training.job import Job, Validation
from eyescribe.training.noise import corrupt
from eyescribe.writer import Writer
from eyescribe_data.batches import batched
from eyescribe_data.store import Entry
from eyescribe_models.generator import Learner
from eyescribe_models.inputs import Cues
from eyescribe_models.weights import load_weights, set_word_vectors, warm_start

PLOTTED_THRESHOLDS = [n / 20 for n in range(1, 20)]

Samples = dict[str, list[str]]
"""Columns of text, with a row for each validation record."""


class Task(Protocol):
    file: str
    """Of the model's weights in a bundle."""

    @property
    def model(self) -> Learner: ...

    def cues(self, record: int, epoch: int) -> Cues:
        """Of a training record."""

    def answer(self, entries: Sequence[Entry], features: Sequence[Tensor]) -> list[Any]:
        """Whatever `judge` needs to know of each validation record."""

    def judge(self, answers: list[Any]) -> tuple[Validation, Samples]: ...


def new_task(job: Job, device: torch.device) -> Task:
    task = ReportTask(job, device) if job.recipe.traits.writes else KeywordTask(job)
    if job.word_vectors:
        set_word_vectors(task.model, {n: torch.tensor(v) for n, v in job.word_vectors.items()})
    if job.inheritance:
        warm_start(
            task.model, safetensors.torch.load(job.inheritance.weights), job.inheritance.rows
        )
    return task


class KeywordTask:
    file = KEYWORD_PREDICTOR

    def __init__(self, job: Job) -> None:
        self.job, self.tagger = job, Tagger(job.card)
        self.model = self.tagger.model

    def cues(self, record: int, epoch: int) -> Cues:
        return Cues()

    def answer(self, entries: Sequence[Entry], features: Sequence[Tensor]) -> list[np.ndarray]:
        return list(self.tagger.probabilities(features))

    def judge(self, answers: list[np.ndarray]) -> tuple[Validation, Samples]:
        probabilities, tried = np.stack(answers), self.job.recipe.keywords.thresholds
        true = [entry.keywords for entry in self.job.validation]
        thresholds = sorted({*tried, *PLOTTED_THRESHOLDS})
        curve = score_keywords(probabilities, true, self.tagger.known, thresholds)
        best = max(tried, key=lambda threshold: self.job.objective.of(curve[threshold]))
        predicted = self.tagger.keywords(probabilities, best)
        return (
            Validation(dict(curve[best]), best, {t: dict(row) for t, row in curve.items()}),
            {"true": [*map(", ".join, true)], "generated": [*map(", ".join, predicted)]},
        )


class Draft(NamedTuple):
    keywords: tuple[str, ...]
    report: str


class ReportTask:
    file = GENERATOR

    def __init__(self, job: Job, device: torch.device) -> None:
        self.job, self.writer = job, Writer(job.card)
        self.model = self.writer.model
        self.tagger = None
        if job.keyword_predictor:
            self.tagger = Tagger(job.card)
            load_weights(self.tagger.model, job.keyword_predictor.read())
            self.tagger.model.to(device).eval()

    def cues(self, record: int, epoch: int) -> Cues:
        recipe, example = self.job.recipe, self.job.training[record]
        keywords = example.keywords
        if self.tagger and (recipe.keywords.drop or recipe.keywords.swap):
            rng = np.random.default_rng([recipe.train.seed, epoch, record])
            keywords = corrupt(keywords, recipe.keywords, self.tagger.known, rng)
        return self.writer.cues(keywords, example.flow)

    def answer(self, entries: Sequence[Entry], features: Sequence[Tensor]) -> list[list[Draft]]:
        """A report at each threshold, and last one from the record's own keywords."""
        variants = [[entry.keywords for entry in entries]]
        if tagger := self.tagger:
            probabilities = tagger.probabilities(features)
            thresholds = self.job.recipe.keywords.thresholds
            variants[:0] = [tagger.keywords(probabilities, t) for t in thresholds]
        asked = [[tuple(sorted(k)) for k in record] for record in zip(*variants, strict=True)]

        # Most thresholds pick the same keywords for a record, and those are written from once.
        distinct = list(dict.fromkeys((n, k) for n, record in enumerate(asked) for k in record))
        size = self.job.recipe.decoding.batch_size
        reports: dict[tuple[int, tuple[str, ...]], str] = {}
        for batch in batched(distinct, size):
            cues = [self.writer.cues(keywords, entries[n].flow) for n, keywords in batch]
            written = self.writer.write([features[n] for n, _ in batch], cues)
            reports.update(zip(batch, written, strict=True))
        return [[Draft(k, reports[n, k]) for k in record] for n, record in enumerate(asked)]

    def judge(self, answers: list[list[Draft]]) -> tuple[Validation, Samples]:
        job, variants = self.job, list(zip(*answers, strict=True))
        true = [entry.report for entry in job.validation]
        references, split = [[report] for report in true], job.card.tokenizer.split
        *predicted, own = (
            score([draft.report for draft in drafts], references, split) for drafts in variants
        )
        if not self.tagger:
            return Validation(own), {"true": true, "generated": [d.report for d in variants[0]]}

        thresholds = job.recipe.keywords.thresholds
        best = max(range(len(thresholds)), key=lambda n: job.objective.of(predicted[n]))
        by_threshold = dict(zip(thresholds, predicted, strict=True))
        return Validation(predicted[best], thresholds[best], by_threshold, own), {
            "true": true,
            "generated": [draft.report for draft in variants[best]],
            "predicted keywords": [", ".join(draft.keywords) for draft in variants[best]],
        }
