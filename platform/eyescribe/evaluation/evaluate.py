"""A bundle's scores on a dataset, beside its controls."""

from dataclasses import replace

from eyescribe.evaluation.batch import Answers, Reader, collect
from eyescribe.evaluation.controls import (
    DERIVED,
    against_controls,
    best_constant,
    collapse,
    constant_findings,
    constant_keywords,
    from_templates,
)
from eyescribe.evaluation.results import Evaluation
from eyescribe.evaluation.unseen import unseen
from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.predictor import Vocabulary
from eyescribe.inference.warnings import model_warnings
from eyescribe.scoring.bootstrap import Bootstrap, Estimates, few_patients
from eyescribe.scoring.grades import GradeScores
from eyescribe.scoring.keywords import (
    KnownKeywords,
    indicators,
    keyword_tally,
    score_keywords,
)
from eyescribe.scoring.scorer import Reports, ScoringOptions, intervals_of
from eyescribe_data import DatasetStore
from eyescribe_data.store import Dataset

CONTROLS = ("template", "constant", "constant_findings", "retrieval", "shuffled_images")


def score_model(
    reader: Reader, store: DatasetStore, options: ScoringOptions, decoded_references: bool = False
) -> Evaluation:
    metadata = reader.model.metadata
    dataset, _, warnings = unseen(reader.dataset, options.split, [metadata], store)
    answers = collect(replace(reader, dataset=dataset), options.split)
    entries = answers.model.entries
    result = Evaluation(
        dataset=dataset.manifest.reference,
        split=options.split,
        records=len(entries),
        patients=len({entry.patient for entry in entries}),
        synthetic=dataset.manifest.synthetic,
        tokens="whole phrases",
        keyword_source=answers.model.answers[0].prediction.keyword_source,
        threshold=metadata.keywords.threshold if metadata.keywords else None,
        warnings=model_warnings(metadata) + warnings,
        left_out=len(dataset.seen),
        chosen_by=metadata.objective.key,
        decides_findings=metadata.recipe.traits.decides,
    )
    if metadata.recipe.traits.writes:
        _add_reports(result, answers, dataset, options, decoded_references)
    if metadata.keywords and any(map(dataset.is_labelled, entries)):
        _add_keywords(result, answers, dataset, metadata.keywords)
    result.grades = _grades(answers)
    return result


def _grades(answers: Answers) -> dict[str, GradeScores]:
    """Over the records that have each."""
    grades: dict[str, GradeScores] = {}
    scheme, reading = answers.metadata.labels, answers.model
    for scale in scheme.declared if scheme else ():
        pairs = [
            (level, scale.bands.index(band))
            for entry, answer in zip(reading.entries, reading.answers, strict=True)
            if scheme and (level := scheme.level_of(entry, scale)) is not None
            if (band := answer.prediction.grades.get(scale.name))
        ]
        grades |= {scale.name: GradeScores.of(scale.bands, pairs)} if pairs else {}
    return grades


def _add_reports(
    result: Evaluation, answers: Answers, dataset: Dataset, options: ScoringOptions, decoded: bool
) -> None:
    metadata, entries = answers.metadata, answers.model.entries
    references = as_decoded([entry.report for entry in entries], metadata) if decoded else []
    scorer = options.scorer(dataset, metadata.recipe.text.keep, entries, references)
    sets = {"model": answers.model.reports}
    if metadata.keywords and (own := answers.model.from_own_keywords):
        sets[f"{metadata.keywords.origin}_keywords"] = Reports.of(own)
    if filled := from_templates(dataset, metadata, entries, answers.model.keywords):
        sets["template"] = filled
    sets["constant"] = Reports.of([best_constant(dataset, scorer.tokens.split)] * len(entries))
    if scorer.clinical.applies:
        sets["constant_findings"] = Reports.of(constant_findings(dataset, options.lexicon, entries))
    sets |= {
        "retrieval": Reports.of(neighbour.report for neighbour in answers.neighbours),
        "shuffled_images": answers.shuffled.reports,
    }
    rows = scorer.score(sets)

    model = rows["model"]
    for name, scored in rows.items():
        result.rows[name], result.intervals[name] = scored.row, intervals_of(scored.estimates)
        if scored.by_character:
            result.character_rows[name] = scored.character_row
            result.character_intervals[name] = intervals_of(scored.by_character)
    for name in filter(rows.__contains__, CONTROLS):
        control = rows[name].estimates
        result.differences[name] = {k: e.minus(control[k]) for k, e in model.estimates.items()}
    result.findings, result.invented = model.clinical.findings, model.clinical.invented
    result.urgent_misses = model.clinical.urgent_misses

    result.tokens = scorer.tokens.description
    if decoded:
        result.tokens += ", against references decoded from ids as in R2Gen's code"
        result.warnings.append("Decoded references are cut and have <unk>, which inflates scores.")
    result.warnings += _control_warnings(metadata, {k: row.estimates for k, row in rows.items()})
    if metadata.recipe.traits.decides:
        result.tokens += ", before the blanks are made"
    result.warnings += collapse(model.pairs) + scorer.warnings
    result.warnings += [DERIVED] if "derived_keywords" in rows else []


def as_decoded(reports: list[str], metadata: BundleMetadata) -> list[str]:
    """Cut to the model's length, and with <unk> for the words that it does not know."""
    vocabulary, tokenizer = Vocabulary(metadata.vocabulary), metadata.tokenizer
    cut = (tokenizer.split(report)[: metadata.recipe.text.max_length] for report in reports)
    return [tokenizer.join(vocabulary.decode(vocabulary.encode(t, len(t))[1:])) for t in cut]


def _add_keywords(
    result: Evaluation, answers: Answers, dataset: Dataset, known: KnownKeywords
) -> None:
    """Adds the keyword scores, over the records whose keywords are known."""
    entries = answers.model.entries
    labelled = [n for n, entry in enumerate(entries) if dataset.is_labelled(entry)]
    true = [entries[n].keywords for n in labelled]
    constant = constant_keywords(dataset, known, len(entries))
    retrieved = indicators([entry.keywords for entry in answers.neighbours], known)
    rows = {
        "model": (answers.model.probabilities, indicators(answers.model.keywords, known)),
        "constant": (constant.astype(float), constant),
        "retrieval": (retrieved.astype(float), retrieved),
        "shuffled_images": (
            answers.shuffled.probabilities,
            indicators(answers.shuffled.keywords, known),
        ),
    }
    bootstrap, estimates = Bootstrap([entries[n].patient for n in labelled]), {}
    for name, (probabilities, every) in rows.items():
        chosen = every[labelled]
        result.keyword_rows |= score_keywords(probabilities[labelled], true, known, {name: chosen})
        estimates[name] = bootstrap.estimate(keyword_tally(chosen, true, known))
        result.keyword_intervals[name] = intervals_of(estimates[name])
    if not answers.metadata.recipe.traits.writes:
        result.warnings += _control_warnings(answers.metadata, estimates) + few_patients(
            bootstrap.patients
        )


def _control_warnings(metadata: BundleMetadata, rows: dict[str, Estimates]) -> list[str]:
    model, objective = rows["model"], metadata.objective
    return against_controls(
        objective, model, rows["constant"], rows["shuffled_images"], rows.get("constant_findings")
    )
