"""A bundle's passes over the records of a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from eyescribe.evaluation.stored import ModelOnData
from eyescribe.predictor import Model, Prediction, Query
from eyescribe_data.batches import Runner, batched
from eyescribe_data.storage import Location
from eyescribe_data.store import Dataset, Entry

CACHED_BATCHES = 16
"""Of features that are only averaged. Together they cost about as much as one that is decoded."""


class Pass(NamedTuple):
    entries: list[Entry]
    predict: bool = True
    """If not, only the mean features are wanted."""
    own_keywords: bool = False
    """Also write from each record's expert or derived keywords."""


class Answer(NamedTuple):
    mean: np.ndarray
    """Of the record's features."""
    prediction: Prediction = Prediction(None)
    probabilities: np.ndarray | None = None
    from_own_keywords: str | None = None


@dataclass(frozen=True)
class Reading:
    entries: list[Entry]
    answers: list[Answer]

    @property
    def reports(self) -> list[str]:
        return [answer.prediction.text for answer in self.answers]

    @property
    def from_own_keywords(self) -> list[str]:
        """Empty unless they were asked for."""
        return [a.from_own_keywords for a in self.answers if a.from_own_keywords is not None]

    @property
    def means(self) -> np.ndarray:
        return np.array([answer.mean for answer in self.answers])

    @property
    def probabilities(self) -> np.ndarray:
        return np.array([answer.probabilities for answer in self.answers])


@dataclass(frozen=True)
class Reader:
    model: Model
    dataset: Dataset
    storage: Location
    run: Runner

    def read(self, passes: Sequence[Pass]) -> list[Reading]:
        """In one job. The batches are fixed, so the number of workers changes nothing."""
        stored = ModelOnData(self.model, self.dataset, self.storage)
        size = self.model.card.recipe.decoding.batch_size
        batches = []
        for whole in passes:
            parts = [whole._replace(entries=part) for part in batched(whole.entries, size)]
            batches += batched(parts, CACHED_BATCHES if stored.grid and not whole.predict else 1)
        task = f"Predicting with {self.model.card.recipe.name}"
        answers = iter(
            [a for part in self.run(partial(_answer, stored), batches, task) for a in part]
        )
        return [Reading(whole.entries, [next(answers) for _ in whole.entries]) for whole in passes]

    def uses_own_keywords(self, entries: Sequence[Entry]) -> bool:
        return self.model.card.recipe.traits.reads_keywords and any(e.keywords for e in entries)

    def table(self) -> dict[str, list[str]]:
        """A row for every record. Reports from predicted and from expert keywords stay apart."""
        entries = self.dataset.entries
        expert = self.uses_own_keywords(entries) and not self.dataset.lexicon
        [reading] = self.read([Pass(entries, own_keywords=expert)])
        columns = {"id": [e.id for e in entries], "split": [str(e.split) for e in entries]}
        if self.model.writer:
            columns |= {"report": reading.reports, "reference": [e.report for e in entries]}
        if self.model.tagger:
            origin = self.model.tagger.known.origin
            predicted = (answer.prediction.keywords for answer in reading.answers)
            columns["predicted_keywords"] = [", ".join(keywords) for keywords in predicted]
            columns[f"{origin}_keywords"] = [", ".join(entry.keywords) for entry in entries]
        if expert:
            columns["report_from_expert_keywords"] = reading.from_own_keywords
        return columns


def _answer(stored: ModelOnData, batch: Pass) -> list[Answer]:
    model, entries = stored.start(), batch.entries
    features = stored.features([entry.row for entry in entries])
    means = [record.float().mean(dim=(0, 1)).cpu().numpy() for record in features]
    if not batch.predict:
        return [Answer(mean) for mean in means]

    queries = [Query(record, entry.flow) for record, entry in zip(features, entries, strict=True)]
    own: Sequence[str | None] = [None] * len(entries)
    if batch.own_keywords:
        aided = [q._replace(keywords=e.keywords) for q, e in zip(queries, entries, strict=True)]
        own = [inference.prediction.text for inference in model.infer(aided)]
    return [
        Answer(mean, inference.prediction, inference.probabilities, report)
        for mean, inference, report in zip(means, model.infer(queries), own, strict=True)
    ]
