"""Measures of a model's maps over the records of a split: masking, and the pointing game."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch

from eyescribe.evaluation.batch import ModelOnData, Reader
from eyescribe.explanation.attention import RecordInputs
from eyescribe.explanation.lesions import Masks, Target, in_boxes, in_masks, outcomes, read_masks
from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.predictor import Query
from eyescribe.inference.warnings import model_warnings
from eyescribe.scoring.bootstrap import Bootstrap, Difference, Summary, few_patients, pooled_tally
from eyescribe.scoring.overlap import Tokenize
from eyescribe_data.batches import batched
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.findings.lexicon import Lexicon
from eyescribe_data.images import decode
from eyescribe_data.preprocessing import Region, prepare
from eyescribe_data.record import Box, Entry
from eyescribe_models.attribution import drops

MASKED_SHARE = 0.2
RANDOM_MASKS = 10
BATCH = 8


@dataclass(frozen=True)
class Contrast:
    count: int
    """The number of words, or of boxed findings."""
    attended: Summary
    control: Summary
    gain: Difference


@dataclass(frozen=True)
class Measures:
    records: int
    masked_share: float
    masking: dict[str, Contrast]
    """The mean fall in probability of `all_words` and of `finding_words`, against random masks."""
    pointing: dict[str, Contrast]
    """The share of attention's peaks in a box, against a `random_patch` and `another_record`'s."""
    evidence: dict[str, Contrast]
    """The same for the peaks of the findings' evidence, by boxes and masks."""
    warnings: list[str]


class _Measured(NamedTuple):
    falls: np.ndarray
    """(word, 2): without the attended patches, and without random ones."""
    finding_words: list[int]
    attention: list[Target]
    evidence: list[Target]


class _Lesions(NamedTuple):
    """Where one record's findings are."""

    boxes: list[Box]
    masks: dict[str, list[bytes]]
    sizes: list[tuple[int, int]]
    regions: list[Region]

    def inside(self, side: int) -> dict[str, np.ndarray]:
        """By finding, the patches of a grid that are on it."""
        inside = {}
        for name in dict.fromkeys(box["finding"] for box in self.boxes):
            own = [box for box in self.boxes if box["finding"] == name]
            inside[name] = in_boxes(own, self.sizes, self.regions, side)
        return inside | {n: in_masks(own, self.regions, side) for n, own in self.masks.items()}


def measure(
    reader: Reader, entries: Sequence[Entry], lexicon: Lexicon, masks: Masks | None = None
) -> Measures:
    stored = ModelOnData(reader.model, reader.dataset, reader.storage)
    work = partial(stored.run, partial(_measure, lexicon))
    known = reader.model.metadata.keywords
    for name in masks or ():
        if not _phrase_of(name, reader.model.metadata, lexicon):
            hint = nearest(name, known.phrases if known else [])
            raise InputError(f"--mask: the model has no evidence of {name}. {hint}")
    # The masks are read here, since only this machine may have them.
    items = [(entry, read_masks(masks or {}, entry.id)) for entry in entries]
    if masks and not any(own for _, own in items):
        raise InputError(f"--mask names no file of these records, such as {entries[0].id}.")
    first = work(items[0])  # here, so that a model without maps is refused at once
    reader.model.move("cpu")
    records = [first, *reader.run(work, batched(items[1:], BATCH), "Measuring the maps")]
    bootstrap = Bootstrap([entry.patient for entry in entries])

    masking = {
        "all_words": [record.falls for record in records],
        "finding_words": [record.falls[record.finding_words] for record in records],
    }
    warnings = few_patients(bootstrap.patients)
    attention = [target for record in records for target in record.attention]
    if unnamed := sum(not target.named for target in attention):
        warnings.append(
            f"The true report does not name {unnamed} of the {len(attention)} boxed findings. "
            "Their peak is that of the whole report."
        )
    if not any(record.attention or record.evidence for record in records):
        warnings.append("These records have no lesion boxes or masks, so pointing is not measured.")
    return Measures(
        records=len(entries),
        masked_share=MASKED_SHARE,
        masking={
            n: _contrast(rows, bootstrap) for n, rows in masking.items() if reader.model.writer
        },
        pointing=_pointing([record.attention for record in records], bootstrap),
        evidence=_pointing([record.evidence for record in records], bootstrap),
        warnings=model_warnings(reader.model.metadata) + warnings,
    )


def _pointing(records: Sequence[list[Target]], bootstrap: Bootstrap) -> dict[str, Contrast]:
    if not (targets := [target for own in records for target in own]):
        return {}
    by_record = np.split(outcomes(targets), np.cumsum([*map(len, records)])[:-1])
    borrowed = [rows[~np.isnan(rows[:, 2])][:, ::2] for rows in by_record]
    return {
        "random_patch": _contrast([rows[:, :2] for rows in by_record], bootstrap),
        "another_record": _contrast(borrowed, bootstrap),
    }


def _contrast(records: Sequence[np.ndarray], bootstrap: Bootstrap) -> Contrast:
    """Each record has rows of (attended, control)."""
    attended, control = bootstrap.estimate(
        pooled_tally("attended", (rows[:, 0] for rows in records)),
        pooled_tally("control", (rows[:, 1] for rows in records)),
    ).values()
    count = sum(map(len, records))
    return Contrast(count, attended.summary(), control.summary(), attended.minus(control))


@torch.inference_mode()
def _measure(
    lexicon: Lexicon, stored: ModelOnData, item: tuple[Entry, dict[str, list[bytes]]]
) -> _Measured:
    model, (entry, masks) = stored.model, item
    query = Query(stored.features([entry.row])[0], entry.flow, eye=entry.eye)
    [boxes] = stored.shards.take("boxes", [entry.row])
    images = stored.shards.take("images", [entry.row])[0] if boxes or masks else []
    trim = model.metadata.recipe.encoder.trim
    lesions = _Lesions(
        boxes,
        masks,
        [decode(i).size for i in images],
        images and prepare(((decode(i), None) for i in images), 1, trim).regions,
    )

    evidence = []
    if model.labeller and (scores := model.labeller.evidence(query.features)) is not None:
        for name, inside in lesions.inside(scores.shape[-1]).items():
            if phrase := _phrase_of(name, model.metadata, lexicon):
                evidence.append(
                    Target.of(name, inside, scores[model.labeller.known.phrases.index(phrase)])
                )
        if not model.writer:
            return _Measured(np.zeros((0, 2)), [], [], evidence)

    [inference] = model.infer([query])
    inputs = RecordInputs.of(model, query, inference.prediction.keywords)
    ids = inference.written.ids if inference.written else []
    wordings = [w for one in lexicon.findings for w in one.wordings(model.metadata.language)]
    named = naming(inputs.writer.vocabulary.decode(ids), wordings, model.metadata.tokenizer.split)
    attention = _attention_targets(inputs, entry.report, lesions, lexicon) if images else []
    return _Measured(_falls(inputs, ids, entry.row), named, attention, evidence)


def _phrase_of(name: str, metadata: BundleMetadata, lexicon: Lexicon) -> str | None:
    """What the model calls a finding that a box or a mask names, in any language."""
    phrases = metadata.keywords.phrases if metadata.keywords else []
    names = [name, *lexicon.synonyms(name, metadata.language)]
    return next((own for own in map(str.lower, names) if own in phrases), None)


def _falls(inputs: RecordInputs, ids: Sequence[int], seed: int) -> np.ndarray:
    attention = _patches(inputs, ids)
    if not ids:
        return np.zeros((0, 2))
    patches = attention.shape[1]
    chance = attention.new_tensor(np.random.default_rng(seed).random((RANDOM_MASKS, patches)))
    count, tokens = max(1, round(MASKED_SHARE * patches)), inputs.tokens(ids)
    both = drops(inputs.writer.model, inputs.source, tokens, attention, count, chance)
    return torch.stack(both, dim=1).double().cpu().numpy()


def _attention_targets(
    inputs: RecordInputs, report: str, lesions: _Lesions, lexicon: Lexicon
) -> list[Target]:
    """The model reads the true report, so that the findings that it would miss count too."""
    metadata = inputs.writer.metadata
    if not (tokens := metadata.tokenizer.split(report)):
        return []
    maps = inputs.as_grid(
        _patches(inputs, inputs.writer.vocabulary.encode(tokens, len(tokens))[1:])
    )
    targets = []
    for finding, inside in lesions.inside(maps.shape[-1]).items():
        wordings = [finding, *lexicon.synonyms(finding, metadata.language)]
        words = naming(tokens, wordings, metadata.tokenizer.split)
        targets.append(
            Target.of(finding, inside, (maps[words] if words else maps).mean(0), bool(words))
        )
    return targets


def _patches(inputs: RecordInputs, ids: Sequence[int]) -> torch.Tensor:
    patches = inputs.attended(ids).patches
    if patches is None or patches.shape[1] < 2:
        raise InputError(
            f"{inputs.writer.metadata.recipe.name} has no patches to choose from, so there is "
            "nothing to measure. Explain one record with --id."
        )
    return patches


def naming(tokens: Sequence[str], wordings: Iterable[str], split: Tokenize) -> list[int]:
    """The places of the tokens that spell a wording, however a segmenter has cut it."""
    text, starts = "".join(tokens), [0, *accumulate(map(len, tokens))][:-1]
    spellings = {"".join(split(wording)) for wording in wordings}
    spans = [(s, s + len(word)) for s in starts for word in spellings if text.startswith(word, s)]
    return [n for n, start in enumerate(starts) if any(a <= start < b for a, b in spans)]
