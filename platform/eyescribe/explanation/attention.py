"""The maps of one record: each word's attention, and each finding's evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from eyescribe.explanation.evidence import UNEXPLAINED, Evidence, evidence_of
from eyescribe.explanation.words import Explanation, Word
from eyescribe.inference.predictor import Inference, Model, Query, Writer
from eyescribe_data.errors import InputError
from eyescribe_data.preprocessing import Region
from eyescribe_data.record import ARTERIES
from eyescribe_models.attribution import AttentionMaps
from eyescribe_models.inputs import BOS, Source

DIGITS = 5
SHARPNESS = 8
"""It turns distances from health into scores whose map shows only the worst region."""
LEAST_SHOWN = 0.01
"""A less likely statement gets no map, since a template may have hundreds."""


@dataclass(frozen=True)
class RecordInputs:
    """One record as a generator reads it."""

    writer: Writer
    source: Source
    keywords: list[str]
    images: int

    @classmethod
    def of(cls, model: Model, query: Query, keywords: Sequence[str]) -> "RecordInputs":
        """One record's inputs. `keywords` are those that its report was written from."""
        if not (writer := model.writer):
            raise InputError("This model has no decoder, and so attends to nothing.")
        source = writer.source([query.features], [writer.cues(keywords, query.flow, query.eye)])
        return cls(writer, source, sorted(keywords), len(query.features))

    def tokens(self, ids: Sequence[int]) -> Tensor:
        return self.source.keywords.new_tensor([[BOS, *ids]])

    def attended(self, ids: Sequence[int]) -> AttentionMaps:
        """A row for each of `ids`."""
        attended = self.writer.model.attended(self.source, self.tokens(ids))
        if all(part is None for part in attended):
            raise InputError(
                f"{self.writer.metadata.recipe.model.name} reads one summary of its source and "
                "attends to nothing. Name a model that attends, such as cmn."
            )
        return AttentionMaps(*(None if part is None else part[:-1] for part in attended))

    def as_grid(self, patches: Tensor) -> np.ndarray:
        """(step, patch) -> (step, image, row, column)."""
        side = math.isqrt(patches.shape[1] // self.images)
        return patches.double().cpu().numpy().reshape(-1, self.images, side, side)


@torch.inference_mode()
def explain(model: Model, query: Query, inference: Inference) -> Explanation:
    """Explains the report that `model.infer` wrote."""
    prediction, ids = inference.prediction, inference.written.ids if inference.written else []
    inputs = RecordInputs.of(model, query, prediction.keywords)
    writer = inputs.writer
    attended, words, tokens = (
        inputs.attended(ids),
        writer.vocabulary.decode(ids),
        inputs.tokens(ids),
    )
    every = writer.model(inputs.source, tokens)[0].softmax(dim=-1)

    grids = None if attended.patches is None else inputs.as_grid(attended.patches).round(DIGITS)
    phrases = {} if attended.keywords is None else _by_phrase(attended.keywords, inputs)
    arteries = {}
    if attended.arteries is not None:
        arteries = dict(zip(ARTERIES, attended.arteries.T, strict=True))

    def at(weights: dict[str, Tensor], step: int | slice) -> dict[str, float]:
        return {k: round(float(v[step].mean().nan_to_num()), DIGITS) for k, v in weights.items()}

    return Explanation(
        report=writer.text(ids),
        keywords=inputs.keywords,
        keyword_source=prediction.keyword_source,
        keyword_weights=at(phrases, slice(None)),
        artery_weights=at(arteries, slice(None)),
        words=[
            Word(
                word=word,
                start=len(writer.metadata.tokenizer.join(words[: n + 1])) - len(word),
                probability=round(float(every[n, ids[n]]), DIGITS),
                patches=None if grids is None else grids[n].tolist(),
                keywords=at(phrases, n),
                arteries=at(arteries, n),
            )
            for n, word in enumerate(words)
        ],
    )


def evidence(
    model: Model, query: Query, inference: Inference, regions: Sequence[Region]
) -> list[Evidence]:
    """The maps of every finding or keyword, and then of each statement that may hold.

    Empty if the model judges no patches.
    """
    labeller, decision = model.labeller, inference.decision
    if not (labeller and decision) or (scores := labeller.evidence(query.features)) is None:
        return []
    phrases = labeller.known.phrases
    shown = {
        len(phrases) + n: one
        for n, one in enumerate(inference.prediction.statements)
        if one.basis == "image" and (one.stated or one.probability >= LEAST_SHOWN)
    }
    texts, topics = [one.text for one in shown.values()], [one.topic for one in shown.values()]
    chances = np.array([one.probability for one in shown.values()])
    verdict, unexplained = inference.verdict, []
    if verdict and verdict.doubt == "unexplained" and verdict.distances is not None:
        distances = verdict.distances.reshape(1, *scores.shape[1:])
        sharpened = SHARPNESS * distances / distances.max()
        unexplained = evidence_of([UNEXPLAINED], np.array([verdict.abnormal]), sharpened, regions)
    return [
        *unexplained,
        *evidence_of(phrases, decision.probabilities, scores[: len(phrases)], regions),
        *evidence_of(texts, chances, scores[[*shown]], regions, topics),
    ]


def _by_phrase(weights: Tensor, inputs: RecordInputs) -> dict[str, Tensor]:
    """Each phrase's tokens together. The separators between phrases keep their share."""
    phrases, start = {}, 0
    for phrase in inputs.keywords:
        length = len(inputs.writer.metadata.tokenizer.split(phrase))
        phrases[phrase] = weights[:, start : start + length].sum(dim=1)
        start += length + 1 if length else 0
    return phrases
