"""A bundle's scores on a dataset, beside three controls."""

from dataclasses import dataclass, replace

from eyescribe.baselines import constant_report, derangement, nearest_neighbours
from eyescribe.bundle import KnownKeywords
from eyescribe.corpus import for_model, scored
from eyescribe.keyword_scores import KeywordScores, indicators, score_keywords, shares
from eyescribe.objective import objective_of
from eyescribe.predictor import Model
from eyescribe.reading import Reader, Reading
from eyescribe.scores import Scores, Tokenize, score
from eyescribe_data.dataset import Dataset, Entry
from eyescribe_data.errors import InputError
from eyescribe_data.record import Split
from eyescribe_data.storage import Location


@dataclass(frozen=True)
class Evaluation:
    dataset: str
    split: Split
    records: int
    synthetic: bool
    tokens: str
    keyword_source: str | None
    """`predicted`, if the `model` row's reports were written from keywords."""
    threshold: float | None
    rows: dict[str, Scores]
    keyword_rows: dict[str, KeywordScores]
    warnings: list[str]


def evaluate(model: Model, dataset: Dataset, split: Split, storage: Location) -> Evaluation:
    card, manifest = model.card, dataset.manifest
    if card.language != manifest.language:
        raise InputError(
            f"The model's language is {card.language} and {manifest.label} is in "
            f"{manifest.language}. Name a dataset in the model's language."
        )
    dataset = for_model(dataset, card)
    entries, training = (scored(dataset, card.recipe, name) for name in (split, "train"))
    reader = Reader(model, dataset, storage)
    reading = reader.read(entries, "Predicting")
    known = reader.means(training, "Reading training records for retrieval")
    neighbours = [training[n] for n in nearest_neighbours(reading.means, known)]

    # The dataset's words, so that all models that keep the same characters are scored alike.
    tokenizer = replace(manifest.tokenizer, keep=card.recipe.text.keep)
    rows = _report_rows(reader, reading, neighbours, tokenizer.split) if model.writer else {}
    keyword_rows = _keyword_rows(reading, neighbours, card.keywords) if card.keywords else {}

    warnings, objective = card.caveats(), objective_of(card.recipe)
    headline = {name: objective.of(row) for name, row in (rows or keyword_rows).items()}
    if headline["model"] <= headline["constant"]:
        warnings.append(f"The model does not beat {objective.constant} on {objective.label}.")
    if "derived_keywords" in rows:
        warnings.append("Derived keywords come from the true report, so their row is inflated.")
    if split == "train":
        warnings.append("These are training records, and retrieval finds each one itself.")
    return Evaluation(
        dataset=f"{manifest.name}@{manifest.version}",
        split=split,
        records=len(entries),
        synthetic=manifest.synthetic,
        tokens=tokenizer.description,
        keyword_source=reading.predictions[0].keyword_source,
        threshold=card.keywords.threshold if card.keywords else None,
        rows=rows,
        keyword_rows=keyword_rows,
        warnings=warnings,
    )


def _report_rows(
    reader: Reader, reading: Reading, neighbours: list[Entry], tokenize: Tokenize
) -> dict[str, Scores]:
    card, entries, reports = reader.model.card, reading.entries, reading.reports
    known, chosen_on = (reader.dataset.reported(split) for split in ("train", "val"))
    constant = constant_report([e.report for e in known], [e.report for e in chosen_on], tokenize)

    others = derangement(len(entries))
    shuffled = [reports[n] for n in others]  # right where a report depends on its images alone
    if card.flow:
        swapped = [e._replace(row=entries[n].row) for e, n in zip(entries, others, strict=True)]
        shuffled = reader.read(swapped, "Shuffling images", own_keywords=False).reports

    hypotheses = {"model": reports}
    if card.keywords and reading.from_own_keywords:
        hypotheses[f"{card.keywords.origin}_keywords"] = reading.from_own_keywords
    hypotheses |= {
        "constant": [constant] * len(entries),
        "retrieval": [neighbour.report for neighbour in neighbours],
        "shuffled_images": shuffled,
    }
    references = [[entry.report] for entry in entries]
    return {name: score(texts, references, tokenize) for name, texts in hypotheses.items()}


def _keyword_rows(
    reading: Reading, neighbours: list[Entry], known: KnownKeywords
) -> dict[str, KeywordScores]:
    """On the records that have keywords."""
    labelled = [n for n, entry in enumerate(reading.entries) if entry.keywords]
    if not labelled or reading.probabilities is None:
        return {}
    count, threshold = len(reading.entries), known.threshold
    probabilities = {
        "model": reading.probabilities,
        "constant": shares(count, known),
        "retrieval": indicators([entry.keywords for entry in neighbours], known).astype(float),
        "shuffled_images": reading.probabilities[derangement(count)],
    }
    true = [reading.entries[n].keywords for n in labelled]
    return {
        name: score_keywords(values[labelled], true, known, [threshold])[threshold]
        for name, values in probabilities.items()
    }
