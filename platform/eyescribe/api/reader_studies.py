"""The `study` functions, for specialists who rate reports."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from eyescribe.api.calls import checked, open_settings, optional_path
from eyescribe.data.datasets import open_dataset, sample
from eyescribe.evaluation.unseen import unseen
from eyescribe.inference.bundle import for_scoring, read_metadata
from eyescribe.rating.store import ReaderStudies
from eyescribe.rating.summary import PartSummary, summarise
from eyescribe.registry.references import find_model
from eyescribe.scoring.bootstrap import few_patients
from eyescribe.scoring.display import Part, Shown, TextTable, number, with_interval
from eyescribe_data.documents import check_destination, to_csv, write_file
from eyescribe_data.record import Split


@checked
def study_create(
    name: str,
    model: str | Path,
    data: str,
    *,
    cases: PositiveInt = 100,
    only: Literal["quality", "interpretability"] | None = None,
    split: Split = "test",
    seed: int = 0,
    workers: PositiveInt | None = None,
) -> Shown:
    """Sample cases and write their reports."""
    model = str(model)

    settings = open_settings()
    studies = ReaderStudies(settings.storage)
    studies.check_free(name)
    dataset, source = open_dataset(settings.datasets, data), find_model(model, settings)
    bundle = source.fetch(settings)
    metadata = read_metadata(bundle)
    dataset = for_scoring(dataset, metadata, split)
    dataset, _, left_out = unseen(dataset, split, [metadata], settings.datasets)

    from eyescribe.evaluation.batch import open_reader
    from eyescribe.rating.creation import design_study, parts_for

    parts, entries = parts_for(metadata, only), sample(dataset.reported(split), cases, seed)
    reader = open_reader(bundle, dataset, settings, workers)
    label = f"{source.name} version {source.version}" if source.version else model
    design = design_study(name, label, reader, entries, parts, seed, left_out)
    studies.add(design)

    warnings = list(design.warnings)
    if len(entries) < cases:
        warnings.append(f"The {split} split has only {len(entries)} reports, so all are used.")
    if not only and len(parts) == 1:
        warnings.append("The model reads no keywords, so there is no interpretability part.")
    items = len(design.items())
    return Shown(
        {"name": name, "cases": len(entries), "parts": parts, "items": items}
        | {"warnings": warnings},
        f"{name}: {len(entries)} cases, for {' and '.join(parts)}. Each rater gives {items} "
        f"ratings. Next: eyescribe study serve {name} --rater NAME",
    )


@checked
def study_summary(name: str, *, out: str | Path | None = None) -> Shown:
    """Means, intervals and agreement between raters, for each part."""
    out = optional_path(out)

    study = ReaderStudies(open_settings().storage).open(name)
    design, ratings = study.design, study.ratings()
    if out:
        check_destination(out, [".csv"])
        header = ["rater", "case", "part", "condition", "score", "time"]
        rows = (rating.model_dump(mode="json") for rating in ratings)
        write_file(out, to_csv(header, ([row[key] for key in header] for row in rows)))
    parts = {part: summarise(design, ratings, part) for part in design.parts}
    rated = {rating.case for rating in ratings}
    patients = len({case.whose for case in design.cases if case.id in rated})
    data = design.dataset.reference
    return Shown(
        {"name": name, "model": design.model, "dataset": data, "cases": len(design.cases)}
        | {part: asdict(one) for part, one in parts.items()}
        | {"warnings": design.warnings + (few_patients(patients) if patients else [])},
        f"{name}: {design.model} on {len(design.cases)} {design.split} cases of {data}. "
        "In brackets, 95% intervals.",
        *(shown for part, one in parts.items() for shown in _readable(part, one)),
    )


def _readable(part: str, one: PartSummary) -> list[Part]:
    if not one.raters:
        return [f"{part.title()}: no ratings yet."]
    names = [condition.replace("_", " ") for condition in one.conditions]
    gap, agreement = one.difference, one.agreement
    lines = [
        [name, mean.ratings, with_interval(mean.mean, mean.interval), ""]
        for name, mean in zip(names, one.conditions.values(), strict=True)
    ]
    difference = with_interval(gap.value, gap.interval, "+")
    lines.append([f"{names[1]} minus {names[0]}", one.pairs, difference, number(gap.p)])
    raters = [
        [name, f"{rater.rated} of {rater.of}", *map(number, rater.means.values())]
        for name, rater in one.raters.items()
    ]
    return [
        TextTable([part.title(), "Ratings", "Mean", "p"], lines),
        TextTable(["Rater", "Rated", *names], raters),
        "Agreement, Krippendorff's ordinal α: "
        + with_interval(agreement.value, agreement.interval),
    ]


@checked
def study_list() -> Shown:
    """List the studies."""

    studies, rows = ReaderStudies(open_settings().storage), []
    for study in map(studies.open, studies.names()):
        design, ratings = study.design, study.ratings()
        rows.append(
            {"name": design.name, "model": design.model, "cases": len(design.cases)}
            | {"raters": len({rating.rater for rating in ratings}), "ratings": len(ratings)}
        )
    header = ["Study", "Model", "Cases", "Raters", "Ratings"]
    return Shown({"studies": rows}, TextTable(header, [[*row.values()] for row in rows]))
