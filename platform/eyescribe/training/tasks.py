"""What the one loop trains: a report generator or a keyword predictor."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from eyescribe.inference.bundle import GENERATOR, KEYWORD_PREDICTOR
from eyescribe.inference.predictor import Heads, Prediction, Query, Tagger, Writer
from eyescribe.recipes.schema import Keywords
from eyescribe.scoring.keywords import KnownKeywords, score_keywords
from eyescribe.scoring.overlap import score
from eyescribe.training.plan import TrainingPlan, Validation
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
    """The name of the model's weights in a bundle."""

    @property
    def model(self) -> Learner: ...

    def cues(self, record: int, epoch: int) -> Cues:
        """What the model reads of a training record, besides its images."""

    def answer(self, entries: Sequence[Entry], features: Sequence[Tensor]) -> list[Any]:
        """Whatever `judge` needs to know of each validation record."""

    def judge(self, answers: list[Any]) -> tuple[Validation, Samples]: ...


def new_task(plan: TrainingPlan, device: torch.device) -> Task:
    task = ReportTask(plan, device) if plan.recipe.traits.writes else KeywordTask(plan)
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
        self.plan, self.tagger = plan, Tagger(plan.metadata)
        self.model = self.tagger.model

    def cues(self, record: int, epoch: int) -> Cues:
        return Cues()

    def answer(self, entries: Sequence[Entry], features: Sequence[Tensor]) -> list[Any]:
        heads = Heads(self.plan.metadata, None, self.tagger)
        return [inference.probabilities for inference in heads.infer([*map(Query, features)])]

    def judge(self, answers: list[np.ndarray]) -> tuple[Validation, Samples]:
        probabilities, tried = np.stack(answers), self.plan.recipe.keywords.thresholds
        true = [entry.keywords for entry in self.plan.validation]
        thresholds = sorted({*tried, *PLOTTED_THRESHOLDS})
        curve = score_keywords(probabilities, true, self.tagger.known, thresholds)
        best = max(tried, key=lambda threshold: self.plan.objective.of(curve[threshold]))
        predicted = self.tagger.keywords(probabilities, best)
        return (
            Validation(dict(curve[best]), best, {t: dict(row) for t, row in curve.items()}),
            {"true": [*map(", ".join, true)], "generated": [*map(", ".join, predicted)]},
        )


class ReportTask:
    file = GENERATOR

    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        self.plan, self.writer = plan, Writer(plan.metadata)
        self.model = self.writer.model
        self.tagger = None
        if plan.keyword_predictor:
            self.tagger = Tagger(plan.metadata)
            load_weights(self.tagger.model, plan.keyword_predictor.read())
            self.tagger.model.to(device).eval()
        self.heads = Heads(plan.metadata, self.writer, self.tagger)

    def cues(self, record: int, epoch: int) -> Cues:
        recipe, example = self.plan.recipe, self.plan.training[record]
        keywords = example.keywords
        if self.tagger and (recipe.keywords.drop or recipe.keywords.swap):
            rng = np.random.default_rng([recipe.train.seed, epoch, record])
            keywords = corrupt(keywords, recipe.keywords, self.tagger.known, rng)
        return self.writer.cues(keywords, example.flow)

    def answer(
        self, entries: Sequence[Entry], features: Sequence[Tensor]
    ) -> list[list[Prediction]]:
        """A report at each threshold, and last one from the record's own keywords."""
        thresholds = self.plan.recipe.keywords.thresholds if self.tagger else ()
        queries = []
        for entry, record in zip(entries, features, strict=True):
            queries += [Query(record, entry.flow, threshold=threshold) for threshold in thresholds]
            queries.append(Query(record, entry.flow, entry.keywords))
        predictions = [inference.prediction for inference in self.heads.infer(queries)]
        return batched(predictions, len(thresholds) + 1)

    def judge(self, answers: list[list[Prediction]]) -> tuple[Validation, Samples]:
        plan, variants = self.plan, list(zip(*answers, strict=True))
        true = [entry.report for entry in plan.validation]
        references, split = [[report] for report in true], plan.metadata.tokenizer.split
        *predicted, own = (
            score([draft.text for draft in drafts], references, split) for drafts in variants
        )
        if not self.tagger:
            return Validation(own), {"true": true, "generated": [d.text for d in variants[0]]}

        thresholds = plan.recipe.keywords.thresholds
        best = max(range(len(thresholds)), key=lambda n: plan.objective.of(predicted[n]))
        by_threshold = dict(zip(thresholds, predicted, strict=True))
        return Validation(predicted[best], thresholds[best], by_threshold, own), {
            "true": true,
            "generated": [draft.text for draft in variants[best]],
            "predicted keywords": [", ".join(draft.keywords) for draft in variants[best]],
        }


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
