"""Masking and pointing, over the records of a split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from eyescribe.caveats import model_warnings
from eyescribe.evaluation.reading import Reader
from eyescribe.evaluation.stored import ModelOnData
from eyescribe.explanation.attention import Case
from eyescribe.explanation.pointing import Target, naming, outcomes, target_of
from eyescribe.predictor import Query
from eyescribe.scoring.bootstrap import (
    Bootstrap,
    Difference,
    Summary,
    few_patients,
    pooled_tally,
)
from eyescribe_data.errors import InputError
from eyescribe_data.findings.lexicon import Lexicon
from eyescribe_data.images import decode
from eyescribe_data.record import Box
from eyescribe_data.store import Entry
from eyescribe_models.attribution import drops

MASKED_SHARE = 0.2
RANDOM_MASKS = 10
BATCH = 8


@dataclass(frozen=True)
class Contrast:
    count: int
    """Of words, or of boxed findings."""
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
    work = partial(_measure, stored, lexicon)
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
        warnings=model_warnings(reader.model.card) + warnings,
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
def _measure(stored: ModelOnData, lexicon: Lexicon, entry: Entry) -> _Measured:
    model = stored.start()
    query = Query(stored.features([entry.row])[0], entry.flow)
    [inference] = model.infer([query])
    case, ids = Case.of(model, query, inference.prediction.keywords), inference.ids
    attention, falls = _patches(case, ids), np.zeros((0, 2))
    if ids:
        patches = attention.shape[1]
        chance = np.random.default_rng(entry.row).random((RANDOM_MASKS, patches))
        count, tokens = max(1, round(MASKED_SHARE * patches)), case.tokens(ids)
        both = drops(
            case.writer.model, case.source, tokens, attention, count, attention.new_tensor(chance)
        )
        falls = torch.stack(both, dim=1).double().cpu().numpy()
    wordings = [w for finding in lexicon.findings for w in finding.wordings(model.card.language)]
    named = naming(case.writer.vocabulary.decode(ids), wordings, model.card.tokenizer.split)

    [boxes] = stored.shards.take("boxes", [entry.row])
    if not boxes:
        return _Measured(falls, named, [])
    sizes = [decode(image).size for image in stored.shards.take("images", [entry.row])[0]]
    return _Measured(falls, named, _targets(case, entry.report, boxes, sizes, lexicon))


def _targets(
    case: Case, report: str, boxes: list[Box], sizes: list[tuple[int, int]], lexicon: Lexicon
) -> list[Target]:
    """The model reads the true report, so that the findings that it would miss count too."""
    card = case.writer.card
    if not (tokens := card.tokenizer.split(report)):
        return []
    maps = case.as_grid(_patches(case, case.writer.vocabulary.encode(tokens, len(tokens))[1:]))
    targets = []
    for finding in dict.fromkeys(box["finding"] for box in boxes):
        wordings = [finding, *lexicon.synonyms(finding, card.language)]
        words = naming(tokens, wordings, card.tokenizer.split)
        targets.append(target_of([b for b in boxes if b["finding"] == finding], sizes, maps, words))
    return targets


def _patches(case: Case, ids: Sequence[int]) -> torch.Tensor:
    patches = case.attended(ids).patches
    if patches is None or patches.shape[1] < 2:
        raise InputError(
            f"{case.writer.card.recipe.name} has no patches to choose from, so there is nothing "
            "to measure. Explain one record with --id."
        )
    return patches
