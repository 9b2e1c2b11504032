"""Two measures of attention over the records of a split: masking, and the pointing game.

The pointing game asks whether attention peaks inside the lesion.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch

from eyescribe.evaluation.batch import ModelOnData, Reader
from eyescribe.explanation.attention import RecordInputs
from eyescribe.inference.predictor import Query
from eyescribe.inference.warnings import model_warnings
from eyescribe.scoring.bootstrap import Bootstrap, Difference, Summary, few_patients, pooled_tally
from eyescribe.scoring.overlap import Tokenize
from eyescribe_data.errors import InputError
from eyescribe_data.findings.lexicon import Lexicon
from eyescribe_data.images import decode
from eyescribe_data.record import Box
from eyescribe_data.store import Entry
from eyescribe_models.attribution import drops

MASKED_SHARE = 0.2
RANDOM_MASKS = 10
BATCH = 8


class Target(NamedTuple):
    """One finding of one record. Each array is (image, row, column)."""

    finding: str
    inside: np.ndarray
    """The patches whose centre is in one of its boxes."""
    peak: tuple[int, ...]
    named: bool
    """If the report does not name it, the peak is that of all words together."""

    def holds(self, peak: tuple[int, ...]) -> bool:
        return peak[0] < len(self.inside) and bool(self.inside[peak])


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
    """The share of peaks in a box, against a `random_patch` and `another_record`'s peak."""
    warnings: list[str]


class _Measured(NamedTuple):
    falls: np.ndarray
    """(word, 2): without the attended patches, and without random ones."""
    finding_words: list[int]
    targets: list[Target]


def measure(reader: Reader, entries: Sequence[Entry], lexicon: Lexicon) -> Measures:
    stored = ModelOnData(reader.model, reader.dataset, reader.storage)
    work = partial(stored.run, partial(_measure, lexicon))
    first = work(entries[0])  # here, so that a model without maps is refused at once
    reader.model.move("cpu")
    batches = [entries[start : start + BATCH] for start in range(1, len(entries), BATCH)]
    records = [first, *reader.run(work, batches, "Masking patches")]
    bootstrap = Bootstrap([entry.patient for entry in entries])

    masking = {
        "all_words": [record.falls for record in records],
        "finding_words": [record.falls[record.finding_words] for record in records],
    }
    pointing, warnings = {}, few_patients(bootstrap.patients)
    if targets := [target for record in records for target in record.targets]:
        ends = np.cumsum([len(record.targets) for record in records])
        by_record = np.split(outcomes(targets), ends[:-1])
        pointing["random_patch"] = [rows[:, :2] for rows in by_record]
        pointing["another_record"] = [rows[~np.isnan(rows[:, 2])][:, ::2] for rows in by_record]
        if unnamed := sum(not target.named for target in targets):
            warnings.append(
                f"The true report does not name {unnamed} of the {len(targets)} boxed findings. "
                "Their peak is that of the whole report."
            )
    else:
        warnings.append("These records have no lesion boxes, so pointing is not measured.")
    return Measures(
        records=len(entries),
        masked_share=MASKED_SHARE,
        masking={name: _contrast(rows, bootstrap) for name, rows in masking.items()},
        pointing={name: _contrast(rows, bootstrap) for name, rows in pointing.items()},
        warnings=model_warnings(reader.model.metadata) + warnings,
    )


def _contrast(records: Sequence[np.ndarray], bootstrap: Bootstrap) -> Contrast:
    """Each record has rows of (attended, control)."""
    attended, control = bootstrap.estimate(
        pooled_tally("attended", (rows[:, 0] for rows in records)),
        pooled_tally("control", (rows[:, 1] for rows in records)),
    ).values()
    count = sum(map(len, records))
    return Contrast(count, attended.summary(), control.summary(), attended.minus(control))


@torch.inference_mode()
def _measure(lexicon: Lexicon, stored: ModelOnData, entry: Entry) -> _Measured:
    model = stored.model
    query = Query(stored.features([entry.row])[0], entry.flow)
    [inference] = model.infer([query])
    inputs, ids = RecordInputs.of(model, query, inference.prediction.keywords), inference.ids
    attention, falls = _patches(inputs, ids), np.zeros((0, 2))
    if ids:
        patches = attention.shape[1]
        chance = np.random.default_rng(entry.row).random((RANDOM_MASKS, patches))
        count, tokens = max(1, round(MASKED_SHARE * patches)), inputs.tokens(ids)
        both = drops(
            inputs.writer.model,
            inputs.source,
            tokens,
            attention,
            count,
            attention.new_tensor(chance),
        )
        falls = torch.stack(both, dim=1).double().cpu().numpy()
    wordings = [
        w for finding in lexicon.findings for w in finding.wordings(model.metadata.language)
    ]
    named = naming(inputs.writer.vocabulary.decode(ids), wordings, model.metadata.tokenizer.split)

    [boxes] = stored.shards.take("boxes", [entry.row])
    if not boxes:
        return _Measured(falls, named, [])
    sizes = [decode(image).size for image in stored.shards.take("images", [entry.row])[0]]
    return _Measured(falls, named, _targets(inputs, entry.report, boxes, sizes, lexicon))


def _targets(
    inputs: RecordInputs,
    report: str,
    boxes: list[Box],
    sizes: list[tuple[int, int]],
    lexicon: Lexicon,
) -> list[Target]:
    """The model reads the true report, so that the findings that it would miss count too."""
    metadata = inputs.writer.metadata
    if not (tokens := metadata.tokenizer.split(report)):
        return []
    maps = inputs.as_grid(
        _patches(inputs, inputs.writer.vocabulary.encode(tokens, len(tokens))[1:])
    )
    targets = []
    for finding in dict.fromkeys(box["finding"] for box in boxes):
        wordings = [finding, *lexicon.synonyms(finding, metadata.language)]
        words = naming(tokens, wordings, metadata.tokenizer.split)
        targets.append(target_of([b for b in boxes if b["finding"] == finding], sizes, maps, words))
    return targets


def _patches(inputs: RecordInputs, ids: Sequence[int]) -> torch.Tensor:
    patches = inputs.attended(ids).patches
    if patches is None or patches.shape[1] < 2:
        raise InputError(
            f"{inputs.writer.metadata.recipe.name} has no patches to choose from, so there is "
            "nothing to measure. Explain one record with --id."
        )
    return patches


def target_of(
    boxes: Sequence[Box], sizes: Sequence[tuple[int, int]], maps: np.ndarray, words: Sequence[int]
) -> Target:
    """`sizes` are the images' widths and heights, and `maps` is (word, image, row, column)."""
    mean = (maps[list(words)] if words else maps).mean(axis=0)
    centres = (np.arange(mean.shape[-1]) + 0.5) / mean.shape[-1]
    inside = np.zeros(mean.shape, bool)
    for box in boxes:
        across, down = (centres * length for length in sizes[box["image"]])
        rows = (box["top"] <= down) & (down < box["bottom"])
        inside[box["image"]] |= np.outer(rows, (box["left"] <= across) & (across < box["right"]))
    peak = tuple(map(int, np.unravel_index(mean.argmax(), mean.shape)))
    return Target(boxes[0]["finding"], inside, peak, bool(words))


def naming(tokens: Sequence[str], wordings: Iterable[str], split: Tokenize) -> list[int]:
    """The places of the tokens that spell a wording, however a segmenter has cut it."""
    text, starts = "".join(tokens), [0, *accumulate(map(len, tokens))][:-1]
    spellings = {"".join(split(wording)) for wording in wordings}
    spans = [(s, s + len(word)) for s in starts for word in spellings if text.startswith(word, s)]
    return [n for n, start in enumerate(starts) if any(a <= start < b for a, b in spans)]


def outcomes(targets: Sequence[Target]) -> np.ndarray:
    """(target, 3): a hit, its chance for a random patch, and for another record's peak.

    Lesions favour some places, so a fixed gaze can beat the first chance, but not the second.
    """
    rows = []
    for target in targets:
        others = [t.peak for t in targets if t is not target and t.finding == target.finding]
        borrowed = np.mean([target.holds(peak) for peak in others]) if others else np.nan
        rows.append([target.holds(target.peak), target.inside.mean(), borrowed])
    return np.array(rows, float)
