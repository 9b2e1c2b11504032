"""A bundle's scores on a dataset, beside three controls."""

from dataclasses import dataclass, field

from eyescribe.bundle import Card, KnownKeywords
from eyescribe.caveats import model_warnings
from eyescribe.evaluation import checks
from eyescribe.evaluation.answers import Answers, collect
from eyescribe.evaluation.controls import best_constant
from eyescribe.evaluation.options import Options
from eyescribe.evaluation.reading import Reader
from eyescribe.objective import objective_of
from eyescribe.scoring.bootstrap import Bootstrap, Difference, Estimates, Interval, few_patients
from eyescribe.scoring.clinical import FindingScores, Invention, Miss
from eyescribe.scoring.keywords import (
    KeywordScores,
    indicators,
    keyword_tally,
    score_keywords,
    select,
    shares,
)
from eyescribe.scoring.scorer import Row, intervals_of
from eyescribe.vocabulary import Vocabulary
from eyescribe_data import DatasetStore
from eyescribe_data.record import Split
from eyescribe_data.store import Dataset

CONTROLS = ("constant", "retrieval", "shuffled_images")

Intervals = dict[str, dict[str, Interval | None]]
"""By row and score."""


@dataclass
class Evaluation:
    dataset: str
    split: Split
    records: int
    patients: int
    synthetic: bool
    tokens: str
    keyword_source: str | None
    """`predicted`, if the `model` row's reports were written from keywords."""
    threshold: float | None
    warnings: list[str]
    rows: dict[str, Row] = field(default_factory=dict)
    intervals: Intervals = field(default_factory=dict)
    differences: dict[str, dict[str, Difference]] = field(default_factory=dict)
    """The model minus each control, by score."""
    character_rows: dict[str, Row] = field(default_factory=dict)
    character_intervals: Intervals = field(default_factory=dict)
    findings: list[FindingScores] = field(default_factory=list)
    urgent_misses: list[Miss] = field(default_factory=list)
    invented: list[Invention] = field(default_factory=list)
    keyword_rows: dict[str, KeywordScores] = field(default_factory=dict)
    keyword_intervals: Intervals = field(default_factory=dict)


def evaluate(
    reader: Reader, store: DatasetStore, options: Options, decoded_references: bool = False
) -> Evaluation:
    card, dataset = reader.model.card, reader.dataset
    answers = collect(reader, options.split)
    entries = answers.model.entries
    result = Evaluation(
        dataset=dataset.manifest.reference,
        split=options.split,
        records=len(entries),
        patients=len({entry.patient for entry in entries}),
        synthetic=dataset.manifest.synthetic,
        tokens="whole phrases",
        keyword_source=answers.model.answers[0].prediction.keyword_source,
        threshold=card.keywords.threshold if card.keywords else None,
        warnings=model_warnings(card) + checks.seen_in_training(card, dataset, entries, store),
    )
    if card.recipe.traits.writes:
        _add_reports(result, answers, dataset, options, decoded_references)
    if card.keywords and any(entry.keywords for entry in entries):
        _add_keywords(result, answers, card.keywords)
    return result


def _add_reports(
    result: Evaluation, answers: Answers, dataset: Dataset, options: Options, decoded: bool
) -> None:
    card, entries = answers.card, answers.model.entries
    references = as_decoded([entry.report for entry in entries], card) if decoded else []
    scorer = options.scorer(dataset, card.recipe.text.keep, entries, references)
    sets = {"model": answers.model.reports}
    if card.keywords and (own := answers.model.from_own_keywords):
        sets[f"{card.keywords.origin}_keywords"] = own
    sets |= {
        "constant": [best_constant(dataset, scorer.tokens.split)] * len(entries),
        "retrieval": [neighbour.report for neighbour in answers.neighbours],
        "shuffled_images": answers.shuffled.reports,
    }
    rows = scorer.score(sets)

    model = rows["model"]
    for name, scored in rows.items():
        result.rows[name], result.intervals[name] = scored.row, intervals_of(scored.estimates)
        if scored.by_character:
            result.character_rows[name] = scored.character_row
            result.character_intervals[name] = intervals_of(scored.by_character)
    for name in CONTROLS:
        control = rows[name].estimates
        result.differences[name] = {k: e.minus(control[k]) for k, e in model.estimates.items()}
    result.findings, result.invented = model.clinical.findings, model.clinical.invented
    result.urgent_misses = model.clinical.urgent_misses

    result.tokens = scorer.tokens.description
    if decoded:
        result.tokens += ", against references decoded from ids as in R2Gen's code"
        result.warnings.append("Decoded references are cut and have <unk>, which inflates scores.")
    result.warnings += _against_controls(card, {k: row.estimates for k, row in rows.items()})
    result.warnings += checks.collapse(model.pairs) + scorer.warnings
    result.warnings += [checks.DERIVED] if "derived_keywords" in rows else []


def as_decoded(reports: list[str], card: Card) -> list[str]:
    """Cut to the model's length, and with <unk> for the words that it does not know."""
    vocabulary, tokenizer = Vocabulary(card.vocabulary), card.tokenizer
    cut = (tokenizer.split(report)[: card.recipe.text.max_length] for report in reports)
    return [tokenizer.join(vocabulary.decode(vocabulary.encode(t, len(t))[1:])) for t in cut]


def _add_keywords(result: Evaluation, answers: Answers, known: KnownKeywords) -> None:
    """On the records that have keywords."""
    entries, threshold = answers.model.entries, known.threshold
    labelled = [n for n, entry in enumerate(entries) if entry.keywords]
    true = [entries[n].keywords for n in labelled]
    probabilities = {
        "model": answers.model.probabilities,
        "constant": shares(len(entries), known),
        "retrieval": indicators([e.keywords for e in answers.neighbours], known).astype(float),
        "shuffled_images": answers.shuffled.probabilities,
    }
    bootstrap, estimates = Bootstrap([entries[n].patient for n in labelled]), {}
    for name, every in probabilities.items():
        values = every[labelled]
        result.keyword_rows[name] = score_keywords(values, true, known, [threshold])[threshold]
        estimates[name] = bootstrap.estimate(keyword_tally(select(values, threshold), true, known))
        result.keyword_intervals[name] = intervals_of(estimates[name])
    if not answers.card.recipe.traits.writes:
        result.warnings += _against_controls(answers.card, estimates) + few_patients(
            bootstrap.patients
        )


def _against_controls(card: Card, rows: dict[str, Estimates]) -> list[str]:
    model, constant, shuffled = (rows[name] for name in ("model", "constant", "shuffled_images"))
    return checks.against_controls(objective_of(card.recipe), model, constant, shuffled)
