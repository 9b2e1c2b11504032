"""A model's passes over the stored records of a dataset."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from eyescribe.cluster.pool import ModelWork
from eyescribe.data.encoding import image_means, torch_threads
from eyescribe.data.features import FeatureCache
from eyescribe.evaluation.controls import derangement
from eyescribe.evaluation.neighbours import nearest_neighbours
from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.prediction import Prediction
from eyescribe.inference.predictor import Inference, Model, Query
from eyescribe.scoring.scorer import Reports
from eyescribe.settings import Settings
from eyescribe_data.batches import Item, Result, Runner, batched, fitting
from eyescribe_data.dataset import Dataset
from eyescribe_data.record import Entry, Split
from eyescribe_data.storage import Location

PROBABILITY = "probability: "
"""With a finding's name, the header of a column."""
CACHED_BATCHES = 16
"""This many batches of features that are only averaged cost about as much as one decoded."""


class ModelOnData:
    """A model with the records that it is to read, in a form that any worker can be sent."""

    def __init__(self, model: Model, dataset: Dataset, storage: Location) -> None:
        # The model is loaded on the CPU: only its worker knows whether it has a GPU.
        self.model, self.shards = model, dataset.shards
        self.cached = FeatureCache.of(storage, model.encoder.fingerprint()).view(dataset)

    def run(self, work: Callable[["ModelOnData", Item], Result], item: Item) -> Result:
        """Does one item's work, on this process's GPU if it has one."""
        self.model.move()
        # The order of a sum depends on the threads, and a near tie between two words on that.
        with torch_threads(1):
            return work(self, item)

    def features(self, rows: Sequence[int]) -> list[Tensor]:
        """These records' features, from the cache if training left one for this encoder."""
        if self.cached.has(rows):
            return [torch.tensor(record) for record in self.cached.read(rows)]
        return self.model.features(self.shards.take("images", rows))


class Pass(NamedTuple):
    entries: list[Entry]
    predict: bool = True
    """If not, only the mean features are wanted."""
    own_keywords: bool = False
    """Also write from each record's expert or derived keywords."""
    drafts: bool = False
    """They are for people to read, and so have warnings and may be withheld."""
    anyway: bool = False


class Answer(NamedTuple):
    mean: np.ndarray
    """The mean of the record's features."""
    prediction: Prediction = Prediction(None)
    probabilities: np.ndarray | None = None
    from_own_keywords: str | None = None
    unblanked: str = ""
    """The report before it was given blanks and the record's eye."""
    distance: float = 0
    """That of its least familiar image from the training images."""


@dataclass(frozen=True)
class Reading:
    entries: list[Entry]
    answers: list[Answer]

    @classmethod
    def of(cls, whole: Pass, answers: Iterator[Answer]) -> "Reading":
        return cls(whole.entries, [next(answers) for _ in whole.entries])

    @property
    def reports(self) -> Reports:
        drafts = tuple(answer.prediction.text for answer in self.answers)
        return Reports(tuple(answer.unblanked for answer in self.answers), drafts)

    @property
    def keywords(self) -> list[list[str]]:
        return [answer.prediction.keywords for answer in self.answers]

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
        answers = iter([*self.stream(passes)])
        return [Reading.of(whole, answers) for whole in passes]

    def stream(self, passes: Sequence[Pass]) -> Generator[Answer, None, None]:
        """Answer the passes in one job. Its batches are the same for any number of workers."""
        stored = ModelOnData(self.model, self.dataset, self.storage)
        images = max(map(len, self.dataset.pictures))
        size = fitting(self.model.metadata.recipe.decoding.batch_size, images)
        batches = []
        for whole in passes:
            parts = [whole._replace(entries=part) for part in batched(whole.entries, size)]
            light = not whole.predict and stored.cached.has([e.row for e in whole.entries])
            batches += batched(parts, CACHED_BATCHES if light else 1)
        task = f"Predicting with {self.model.metadata.recipe.name}"
        with closing(self.run(partial(stored.run, _answer), batches, task)) as answers:
            yield from chain.from_iterable(answers)

    def uses_own_keywords(self, entries: Sequence[Entry]) -> bool:
        traits = self.model.metadata.recipe.traits
        return traits.reads_keywords and not traits.decides and any(e.keywords for e in entries)

    def table(self, anyway: bool = False, split: Split | None = None) -> dict[str, list[Any]]:
        """A row for every record. Reports from predicted and from expert keywords stay apart."""
        entries = [entry for entry in self.dataset.entries if split in (None, entry.split)]
        expert = self.uses_own_keywords(entries) and not self.dataset.lexicon
        [reading] = self.read([Pass(entries, own_keywords=expert, drafts=True, anyway=anyway)])
        columns: dict[str, list[Any]] = {
            "id": [e.id for e in entries],
            "split": [str(e.split) for e in entries],
        }
        if self.model.metadata.drafts:
            columns |= {
                "report": list(reading.reports.drafts),
                "reference": [e.report for e in entries],
            }
        if (known := self.model.metadata.keywords) and has_keyword_columns(self.model.metadata):
            origin = known.origin
            predicted = (answer.prediction.keywords for answer in reading.answers)
            columns["predicted_keywords"] = [", ".join(keywords) for keywords in predicted]
            columns[f"{origin}_keywords"] = [", ".join(entry.keywords) for entry in entries]
        if expert:
            columns["report_from_expert_keywords"] = reading.from_own_keywords
        drafts = [answer.prediction for answer in reading.answers]
        return columns | shared_columns(self.model.metadata, drafts)


def has_keyword_columns(metadata: BundleMetadata) -> bool:
    """Whether a table has its keywords. Beside a model's own reports, findings take their place."""
    return bool(metadata.keywords) and not (metadata.findings and metadata.recipe.traits.writes)


def shared_columns(metadata: BundleMetadata, drafts: Sequence[Prediction]) -> dict[str, list[Any]]:
    """The findings, grades and warnings of any table of drafts."""
    columns: dict[str, list[Any]] = {}
    if metadata.findings and metadata.labels:
        columns["findings"] = [", ".join(draft.keywords) for draft in drafts]
        columns["to_check"] = [", ".join(f.finding for f in d.findings if f.check) for d in drafts]
        for name in metadata.labels.grades:
            columns[f"grade: {name}"] = [draft.grades.get(name) for draft in drafts]
        chances = [{f.finding: f.probability for f in draft.findings} for draft in drafts]
        for name in metadata.findings:
            columns[f"{PROBABILITY}{name}"] = [own.get(name) for own in chances]
    if metadata.triages:
        columns["triage"] = [draft.triage for draft in drafts]
        columns["abnormal"] = [draft.abnormal for draft in drafts]
    if metadata.template:
        columns["assessed"] = ["; ".join(draft.assessed) for draft in drafts]
    return columns | {
        "abstained": [draft.abstained for draft in drafts],
        "warnings": [" ".join(draft.warnings) for draft in drafts],
    }


def _answer(stored: ModelOnData, batch: Pass) -> list[Answer]:
    model, entries = stored.model, batch.entries
    features = stored.features([entry.row for entry in entries])
    means = [image_means(record).mean(axis=0) for record in features]
    if not batch.predict:
        return [Answer(mean) for mean in means]

    # A record's stored flow is not the user's choice, so its being unused is no news. A paper's
    # model is not given the stored eye, so that its table holds what `evaluate` scores.
    flows, eyes = bool(model.metadata.flow), model.metadata.recipe.traits.decides
    queries = [
        Query(record, e.flow if flows else None, anyway=batch.anyway, eye=e.eye if eyes else None)
        for record, e in zip(features, entries, strict=True)
    ]
    infer = model.draft if batch.drafts else model.infer
    own: Sequence[str | None] = [None] * len(entries)
    if batch.own_keywords:
        aided = [q._replace(keywords=e.keywords) for q, e in zip(queries, entries, strict=True)]
        own = [inference.prediction.text for inference in infer(aided)]
    return [
        Answer(
            mean,
            i.prediction,
            i.decision.probabilities if i.decision else None,
            report,
            i.written.text if i.written else "",
            _distance(model, record, i),
        )
        for record, mean, i, report in zip(features, means, infer(queries), own, strict=True)
    ]


def _distance(model: Model, features: Tensor, inference: Inference) -> float:
    """How unfamiliar a record is, on a scale that is above 1 just if its draft is withheld."""
    profile, verdict = model.metadata.images, inference.verdict
    distance = float(profile.distances(image_means(features)).max()) if profile else 0
    if not verdict:
        return distance
    return max(distance, 1.001) if verdict.images else min(distance, 1)


def open_reader(
    bundle: Path, dataset: Dataset, settings: Settings, workers: int | None = None
) -> Reader:
    """A model that answers a dataset's records, on the cluster if there is enough work."""
    return Reader(Model(bundle, "cpu"), dataset, settings.storage, ModelWork(settings, workers))


@dataclass(frozen=True)
class Answers:
    metadata: BundleMetadata
    model: Reading
    shuffled: Reading
    """With each record given another's images, but its own flow, keywords and eye."""
    neighbours: list[Entry]
    """The nearest training record to each. Empty if none was given."""


def collect(reader: Reader, entries: list[Entry], training: list[Entry]) -> Answers:
    metadata = reader.model.metadata
    own, others = reader.uses_own_keywords(entries), derangement(len(entries))
    swapped = [e._replace(row=entries[n].row) for e, n in zip(entries, others, strict=True)]
    told_the_eye = metadata.recipe.traits.decides and any(entry.eye for entry in entries)
    # Then the shuffled answers are the same, in another order.
    images_alone = not (own or metadata.flow or told_the_eye)
    passes = [Pass(each, own_keywords=own) for each in (entries, [] if images_alone else swapped)]
    with closing(reader.stream([*passes, Pass(training, predict=False)])) as answers:
        model, shuffled = (Reading.of(whole, answers) for whole in passes)
        nearest = nearest_neighbours(model.means, (answer.mean for answer in answers))
    if images_alone:
        shuffled = Reading(swapped, [model.answers[n] for n in others])
    return Answers(metadata, model, shuffled, [training[n] for n in nearest] if training else [])
