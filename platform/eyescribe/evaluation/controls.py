"""Answers that need no model, and warnings for a score that does not clearly beat them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate

import numpy as np

from eyescribe.data.datasets import scored
from eyescribe.inference.bundle import BundleMetadata
from eyescribe.scoring.bootstrap import Difference, Estimates
from eyescribe.scoring.findings import TrueFindings
from eyescribe.scoring.keywords import best_constant_keywords, score_keywords
from eyescribe.scoring.objective import BLEU4, FINDING_F1, STATEMENT_F1, Objective
from eyescribe.scoring.overlap import Pair, Tokenize, score
from eyescribe.scoring.scorer import Reports
from eyescribe.scoring.statements import TrueStatements
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.findings.blanks import with_blanks
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.findings.lexicon import Lexicon
from eyescribe_data.findings.wording import Templates, state_exactly
from eyescribe_data.record import Entry, Split
from eyescribe_data.statements.clauses import clauses_of

NGRAM_ORDERS = range(1, 5)

MOST, FEW, TIMES_FEWER = 0.9, 10, 3
DERIVED = "Derived keywords come from the true report, so rows that are given them are inflated."


def _reported(dataset: Dataset, split: Split) -> list[Entry]:
    """Another site's dataset may lack the split. A control that sees the test is only stronger."""
    for other in (split, "val", "test"):
        with suppress(InputError):
            return dataset.reported(other)
    return dataset.reported("train")


def best_constant(dataset: Dataset, split: Tokenize) -> str:
    training, validation = ([e.report for e in _reported(dataset, s)] for s in ("train", "val"))
    return constant_report(training, validation, split)


def constant_bleu4(dataset: Dataset, split: Tokenize) -> float:
    references = [[entry.report] for entry in dataset.reported("val")]
    return score([best_constant(dataset, split)] * len(references), references, split)["bleu4"]


def constant_findings(
    dataset: Dataset, source: Lexicon | LabelScheme, entries: Sequence[Entry]
) -> list[str]:
    """For each entry, the blind answer with the best finding F1 on validation.

    It names the record's eye, or a model could beat it by merely repeating what it is told.
    """
    true = TrueFindings.of(_reported(dataset, "val"), source, dataset.manifest.language)
    return [*map(true.best_blind(), (entry.eye for entry in entries))]


def with_own_labels(entries: Sequence[Entry], source: Lexicon | LabelScheme) -> Reports:
    """These records' reports as a control, whose drafts also state their keywords and grades."""
    texts = tuple(entry.report for entry in entries)
    if not (isinstance(source, LabelScheme) and source.lexicon):
        return Reports.of(texts)
    read, drafts = source.read, {}
    for entry in {entry.row: entry for entry in entries}.values():
        text, labels = entry.report, source.truth(entry).keys()
        if read(text).keys() - labels:  # only the clause that a grade overrules must go
            stop = "。" if source.language == "zh" else ". "
            text = "".join(clause.written + stop for clause in clauses_of(text, source.language))
        is_right = read(text).keys() == labels
        drafts[entry.row] = text if is_right else state_exactly(text, labels, source.language, read)
    return Reports(texts, tuple(drafts[entry.row] for entry in entries))


def from_templates(
    dataset: Dataset,
    metadata: BundleMetadata,
    entries: Sequence[Entry],
    decided: Sequence[list[str]],
) -> Reports | None:
    """What a model that decides findings would give, if it filled templates and wrote nothing."""
    scheme, language = metadata.labels, metadata.language
    if not (scheme and metadata.findings):
        return None
    reports, split = [e.report for e in dataset.reported("train")], cache(metadata.tokenizer.split)
    templates = Templates(
        reports, language, scheme.read, lambda alike: constant_report(alike, alike, split)
    )
    texts = tuple(map(cache(templates.fill), map(frozenset, decided)))
    blanked = cache(partial(with_blanks, language=language, read=scheme.read))
    return Reports(texts, tuple(map(blanked, texts, (entry.eye for entry in entries))))


def constant_score(dataset: Dataset, metadata: BundleMetadata) -> float:
    """What the best answer that ignores the record scores on validation, by its objective."""
    objective, entries = metadata.objective, scored(dataset, metadata.recipe, "val")
    if objective is BLEU4:
        return constant_bleu4(dataset, metadata.tokenizer.split)
    if objective is STATEMENT_F1 and metadata.template:
        constant = [best_constant(dataset, metadata.tokenizer.split)] * len(entries)
        return objective.of(TrueStatements(metadata.template, entries).scores(constant))
    if objective is FINDING_F1 and (labels := metadata.labels):
        blind = constant_findings(dataset, labels, entries)
        return objective.of(TrueFindings.of(entries, labels, labels.language).scores(blind))
    known = metadata.keywords
    assert known
    true = [entry.keywords for entry in entries]
    chosen = best_constant_keywords(true, known)
    return objective.of(score_keywords(chosen.astype(float), true, known, {0: chosen})[0])


def constant_report(training: Sequence[str], validation: Sequence[str], split: Tokenize) -> str:
    """The training report with the best corpus BLEU-4 when given for every validation record."""
    # Clipped matches add up over references, so one count of them serves every candidate.
    references = [split(report) for report in validation]
    holders = Counter(
        gram for tokens in references for n in NGRAM_ORDERS for gram in _grams(tokens, n)
    )
    mean_length = sum(map(len, references)) / len(references)

    def log_bleu4(report: str) -> float:
        tokens = split(report)
        log_precisions = [
            math.log(sum(holders[gram] for gram in _grams(tokens, n)) + 1e-15)
            - math.log(len(references) * max(len(tokens) - n + 1, 0) + 1e-9)
            for n in NGRAM_ORDERS
        ]
        return sum(log_precisions) / 4 + min(0, 1 - mean_length / max(len(tokens), 1))

    return max(sorted(set(training)), key=log_bleu4)


def _grams(tokens: list[str], n: int) -> Iterator[tuple[tuple[str, ...], int]]:
    """Each n-gram with the number of its occurrence, so that a second use needs a second match."""
    counts = Counter(zip(*(tokens[start:] for start in range(n)), strict=False))
    return ((gram, use) for gram, count in counts.items() for use in range(count))


def derangement(count: int) -> list[int]:
    """A fixed shuffle that leaves nothing in its place, if there are two or more."""
    order = np.random.default_rng(0).permutation(count)
    return np.roll(order, 1)[order.argsort()].tolist()


def against_controls(
    objective: Objective,
    model: Estimates,
    constant: Estimates,
    shuffled: Estimates,
    blind: Estimates | None = None,
) -> list[str]:
    """Warnings for a model that does not clearly beat its controls.

    `blind` is the constant findings. Without them, findings were not scored.
    """
    if objective is FINDING_F1:
        objective, constant = (objective, blind) if blind else (BLEU4, constant)
    objective = objective if objective.key in model else BLEU4
    gain, from_images = (model[objective.key].minus(c[objective.key]) for c in (constant, shuffled))
    warnings = []
    if not gain.clearly_positive:
        beats = "clearly beat" if (gain.value or 0) > 0 else "beat"
        warnings.append(f"The model does not {beats} {objective.constant} {_by(objective, gain)}.")
    if not from_images.clearly_positive:
        warnings.append(
            "The model may ignore its images: it does not clearly beat itself with shuffled ones "
            f"{_by(objective, from_images)}."
        )
    return warnings


def _by(objective: Objective, gap: Difference) -> str:
    interval = ", 95% interval {:+.3f} to {:+.3f}".format(*gap.interval) if gap.interval else ""
    return f"({objective.label} {gap.value:+.3f}{interval})"


def collapse(pairs: Sequence[Pair]) -> list[str]:
    """A warning if the drafts repeat far more than the true reports do."""
    written = _covering([pair.hypothesis for pair in pairs])
    true = _covering([pair.references[0] for pair in pairs])
    if written > min(FEW, true / TIMES_FEWER):
        return []
    return [
        f"The model's reports have collapsed: {written} cover {MOST:.0%} of the records, "
        f"where it takes {true} true ones."
    ]


def _covering(texts: Sequence[str]) -> int:
    covered = accumulate(count for _, count in Counter(texts).most_common())
    return next(n for n, count in enumerate(covered, 1) if count >= MOST * len(texts))
