"""The `dataset` functions that build, describe and export datasets."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PositiveInt

from eyescribe.api.calls import checked, open_settings, optional_path
from eyescribe.api.importing import DatasetVersion
from eyescribe.cluster.pool import FileWork
from eyescribe.data.datasets import open_dataset
from eyescribe.scoring.display import Shown, TextTable
from eyescribe_data import DatasetStore
from eyescribe_data.dataset import Dataset
from eyescribe_data.documents import check_destination
from eyescribe_data.imports import Import
from eyescribe_data.privacy.keys import Keyring
from eyescribe_data.privacy.patients import source_named
from eyescribe_data.spec import Spec
from eyescribe_data.store import check_name
from eyescribe_data.succession import mode_of
from eyescribe_data.text import Language, read_dictionary

if TYPE_CHECKING:
    from eyescribe_data.summaries.statistics import Statistics

BAR_CELLS = 30


@checked
def dataset_build(
    raw: str | Path,
    name: str,
    *,
    review: str | Path | None = None,
    boxes: str | Path | None = None,
    abbreviations: str | Path | None = None,
    per: Literal["image", "eye"] = "image",
    key: str | Path | None = None,
    append: bool = False,
    replace: bool = False,
    skip_name_check: bool = False,
    source: str | None = None,
    language: Language | None = None,
    dictionary: str | Path | None = None,
    encoding: str = "utf-8",
    split: Literal["patient", "random"] = "patient",
    split_seed: int = 0,
    workers: PositiveInt | None = None,
) -> Shown:
    """Screen, crop, read and de-identify a hospital's raw ultrasound export."""
    raw, key, dictionary = Path(raw), optional_path(key), optional_path(dictionary)
    review, boxes, abbreviations = map(optional_path, (review, boxes, abbreviations))
    from eyescribe_data.building.build import Options, build_dataset
    from eyescribe_data.building.review import default_folder

    check_name(name)
    settings = open_settings()
    store = DatasetStore(str(settings.storage), Keyring(settings.home, key))
    options = Options(
        review=review or default_folder(settings.home, name),
        boxes=boxes,
        abbreviations=abbreviations,
        per=per,
        encoding=encoding,
    )
    spec = Spec(
        source=source,
        language=language,
        dictionary=read_dictionary(dictionary, encoding) if dictionary else [],
        split=split,
        split_seed=split_seed,
    )
    target = Import(store, name, spec, mode_of(append, replace), skip_name_check=skip_name_check)
    built = build_dataset(target, raw, options, FileWork(settings, workers))
    value, summary = described(built.dataset)
    counts = built.counts
    return Shown(
        value | counts | {"review": str(built.page), "warnings": built.warnings},
        f"{summary}, {counts['held']} items held for review, {counts['excluded']} excluded",
        f"Review: {built.page}",
    )


def described(dataset: Dataset) -> tuple[dict[str, Any], str]:
    """A new version, for --json and for reading."""

    version = DatasetVersion.of(dataset)
    return asdict(version), version.summary()


@checked
def dataset_list() -> Shown:
    """List every version of every dataset."""
    store = open_settings().datasets
    versions = [dataset for name in store.names() for dataset in store.every_version(name)]
    manifests = [dataset.manifest for dataset in versions]
    warnings = [
        f"{d.manifest.reference} hides {len(d.withdrawn)} record(s) of withdrawn patients that "
        f"are still on disk. `eyescribe dataset withdraw {d.manifest.name}` erases them."
        for d in versions
        if d.withdrawn
    ]
    shown = {"name", "version", "fingerprint", "language", "synthetic", "splits"}
    return Shown(
        {"datasets": [manifest.model_dump(include=shown) for manifest in manifests]}
        | {"warnings": warnings},
        TextTable(
            ["Dataset", "Language", "Train", "Val", "Test", "Fingerprint"],
            [[m.label, m.language, *m.splits.values(), m.fingerprint] for m in manifests],
        ),
    )


@checked
def dataset_stats(
    data: str,
    *,
    out: str | Path | None = None,
    lexicon: str | Path | None = None,
    gallery: bool = True,
) -> Shown:
    """Count patients, eyes, tokens, findings, report lengths and blood flow."""
    out, lexicon = optional_path(out), str(lexicon) if lexicon else None
    from eyescribe_data.summaries.pages import write_page
    from eyescribe_data.summaries.statistics import describe, gallery_of, shareable

    if out:
        check_destination(out, (".html",))
    found = describe(dataset := open_dataset(open_settings().datasets, data), lexicon)
    if out:
        records = gallery_of(dataset, lexicon) if gallery else None
        write_page(
            out,
            "statistics.html",
            statistics=found if gallery else shareable(found, dataset),
            gallery=records,
        )
    page = f"Page: {out}" if out else "--out FILE.html writes these as a page, with the images."
    return Shown(asdict(found) | {"page": out and str(out)}, *_tables(found), page)


def _tables(found: "Statistics") -> list[Any]:
    def bar(count: int, most: int) -> str:
        return "█" * round(BAR_CELLS * count / most)

    tables = [TextTable([found.dataset, ""], found.summary())]
    if common := found.common_findings():
        rows = [[n, c, f"{c / found.records:.1%}", bar(c, common[0][1])] for n, c in common]
        tables.append(TextTable([f"Finding ({found.findings_from})", "Records", "Share", ""], rows))
    if unread := found.unread_clauses:
        tables.append(
            TextTable(["Commonest clauses with no finding read", "Times"], unread.items())
        )
    if lengths := found.report_tokens:
        rows = [[name, count, bar(count, max(lengths.counts))] for name, count in lengths.bins()]
        tables.append(TextTable(["Tokens in a report", "Reports", ""], rows))
    if found.blood_flow:
        rows = [
            [name, d.count, d.minimum, d.median, d.mean, d.maximum, d.sparkline()]
            for name, d in found.blood_flow.items()
        ]
        tables.append(
            TextTable(["Blood flow", "Records", "Min", "Median", "Mean", "Max", ""], rows)
        )
    return tables


@checked
def dataset_example(
    folder: str | Path,
    *,
    records: Annotated[int, Field(ge=1, le=100_000)] = 300,
    language: Language = "en",
) -> Shown:
    """Write a spreadsheet and scans of synthetic patients, to practise on."""
    folder = Path(folder)
    from eyescribe_data.phantoms.example import write_example

    table = write_example(folder, records, language)
    return Shown(
        {"path": str(table.resolve()), "records": records},
        f"Wrote {table}, and {records} synthetic scans in {folder / 'scans'}",
    )


@checked
def dataset_export(data: str, out: str | Path) -> Shown:
    """Write annotation.json, the images and a blood-flow table, which `import` reads back."""
    out = Path(out)
    from eyescribe_data.summaries.export import export

    dataset = open_dataset(open_settings().datasets, data)
    export(dataset, out)
    value, summary = described(dataset)
    return Shown(value | {"path": str(out.resolve())}, summary, f"Exported to {out}")


@checked
def dataset_source(name: str, source: str) -> Shown:
    """Say whose patient ids a dataset has, if it was imported before `--source` existed."""

    store = open_settings().datasets
    store.state_source(store.open(name).manifest.name, source_named(source))
    return Shown({"name": name, "source": source}, f"{name} has the patient ids of {source}.")
