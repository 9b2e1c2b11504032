"""`import_data`, and the description of a dataset version that it returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pydantic import PositiveInt

from eyescribe.api.calls import Files, checked, listed, open_settings
from eyescribe.cluster.pool import FileWork
from eyescribe.scoring.display import Part, Result
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.importers.tables import import_files, spec_for
from eyescribe_data.imports import Import, Imported
from eyescribe_data.privacy.keys import Keyring
from eyescribe_data.record import SPLITS, Split
from eyescribe_data.spec import SPEC_FILE, Column, Spec, load_spec
from eyescribe_data.splits import Splitting
from eyescribe_data.store import DatasetStore
from eyescribe_data.succession import mode_of
from eyescribe_data.text import Language, read_dictionary

if TYPE_CHECKING:
    from eyescribe_data.archive.sources import Source


@dataclass(frozen=True)
class DatasetVersion:
    name: str
    version: int
    fingerprint: str
    language: Language
    synthetic: bool
    splits: dict[Split, int]
    records: int
    with_blood_flow: int
    columns: list[str]
    """The user's own columns that it keeps."""
    path: str
    """The folder of its Parquet files."""

    @staticmethod
    def of(dataset: Dataset) -> "DatasetVersion":
        shown = {"name", "version", "fingerprint", "language", "synthetic"}
        splits, flows, columns = dict.fromkeys(SPLITS, 0), 0, set()
        for entry in dataset.each_entry():
            splits[entry.split] += 1
            flows += entry.flow is not None
            columns |= {cell["name"] for cell in entry.columns}
        return DatasetVersion(
            **dataset.manifest.model_dump(include=shown),
            splits=splits,
            records=sum(splits.values()),
            with_blood_flow=flows,
            columns=sorted(columns),
            path=str(dataset.shards.folder),
        )

    def summary(self) -> str:
        label = f"{self.name}@{self.version}" + " (synthetic)" * self.synthetic
        splits = ", ".join(f"{count} {split}" for split, count in self.splits.items())
        flows = f", {self.with_blood_flow} with blood flow" * bool(self.with_blood_flow)
        return f"{label}: {self.records} records in {self.language} ({splits}){flows}"


@dataclass(frozen=True, repr=False)
class ImportResult(Result, DatasetVersion):
    rows: int
    rejected: int
    dropped_values: int
    """The blood-flow values that cannot be right, and were left out of their records."""
    rejects_file: str | None
    warnings: list[str]
    fetched: int | None = None
    """Of DICOM studies, the number of files that no earlier import had read."""

    disagreements: list[str] = field(default_factory=list)
    """The records whose report states another grade than they have."""

    @staticmethod
    def of_import(imported: Imported) -> "ImportResult":
        return ImportResult(
            **vars(DatasetVersion.of(imported.dataset)),
            rows=imported.rows,
            rejected=len(imported.rejects),
            dropped_values=len(imported.dropped_values),
            rejects_file=str(imported.rejects_file) if imported.rejects_file else None,
            warnings=imported.warnings,
            fetched=imported.fetched,
            disagreements=imported.disagreements,
        )

    def parts(self) -> list[Part]:
        kept = [f"Your columns: {', '.join(self.columns)}"] if self.columns else []
        outcome = "rejected" if self.fetched is None else f"rejected, {self.fetched} new files read"
        return [f"{self.summary()}, {self.rejected} {outcome}", *kept, self.path]


@checked
def import_data(
    files: Files | None = None,
    name: str | None = None,
    *,
    source: Files | None = None,
    sheet: str | None = None,
    skip_name_check: bool = False,
    images: str | Path | None = None,
    flow: str | Path | None = None,
    spec: str | Path | None = None,
    language: Language | None = None,
    dictionary: str | Path | None = None,
    encoding: str = "utf-8",
    eye_from_name: bool | None = None,
    flow_for_both_eyes: bool = False,
    ignore: str | Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    split: Splitting | None = None,
    split_seed: int | None = None,
    append: bool = False,
    replace: bool = False,
    strict: bool = False,
    skip_bad_rows: bool = False,
    rejects: str | Path | None = None,
    reports: str | Path | None = None,
    since: date | None = None,
    until: date | None = None,
    modality: str | None = None,
    key: str | Path | None = None,
    workers: PositiveInt | None = None,
) -> ImportResult:
    """Turn tables with their images, or DICOM studies, into a version of the dataset `name`.

    `source` says whose patient ids these are. Without `files`, it names the files instead.
    """
    files, source = (source, None) if files is None else (files, source)
    named = [str(one) for one in ([files] if isinstance(files, str | Path) else files or ())]
    if name is None or not isinstance(source, str | None):
        raise InputError("Give the files, the dataset's `name`, and any `source` as one name.")
    if not named:
        raise InputError("There is nothing to import. Name a table, a JSON file or their folder.")
    settings, paths = open_settings(), [*map(Path, named)]
    store = DatasetStore(str(settings.storage), Keyring(settings.home, Path(key) if key else None))
    studies = _studies(
        named, Path(spec) if spec else None, Path(reports) if reports else None, encoding
    )
    base = studies.spec if studies else spec_for(paths, Path(spec) if spec else None)
    terms = [*base.dictionary, *read_dictionary(Path(dictionary), encoding)] if dictionary else None
    flags = {
        "images": Path(images).absolute() if images else None,
        "flow": Path(flow).absolute() if flow else None,
        "language": language,
        "dictionary": terms,
        "eye_from_name": eye_from_name,
        "flow_for_both_eyes": flow_for_both_eyes or None,
        "ignore": [*base.ignore, *listed(ignore)],
        "keep": base.keep | {header: Column(column=(header,)) for header in listed(keep)},
        "source": source,
        "sheet": sheet,
        "split": split,
        "split_seed": split_seed,
    }
    whole = base.model_copy(update={k: v for k, v in flags.items() if v is not None})
    mode, rejects_file = mode_of(append, replace), Path(rejects) if rejects else None
    target = Import(store, name, whole, mode, strict, skip_bad_rows, skip_name_check, rejects_file)
    if not studies:
        _refuse("DICOM studies", reports=reports, since=since, until=until, modality=modality)
        run = FileWork(settings, workers)
        return ImportResult.of_import(import_files(target, paths, encoding, run))
    from eyescribe_data.archive.sources import Selection
    from eyescribe_data.archive.studies import import_studies
    from eyescribe_data.archive.table import ReportTable

    _refuse("a table of images", images=images, flow=flow, eye_from_name=eye_from_name)
    if rejects_file and studies.table and rejects_file.resolve() == studies.table.resolve():
        raise InputError(f"--rejects would overwrite {rejects_file}. Name another file.")
    selection = Selection(since, until, modality and modality.upper())
    table = ReportTable(studies.table, whole, encoding) if studies.table else None
    return ImportResult.of_import(import_studies(target, studies.source, selection, table, workers))


class _Studies(NamedTuple):
    source: "Source"
    spec: Spec
    table: Path | None


def _studies(
    named: Sequence[str], spec: Path | None, reports: Path | None, encoding: str
) -> _Studies | None:
    """None unless the source is an archive, or a folder of DICOM files that no table lists."""
    is_address = any(re.match(r"dicomweb\b|https?:", one) and ":" in one for one in named)
    if not (is_address or (len(named) == 1 and Path(named[0]).is_dir())):
        return None
    if is_address:
        from eyescribe_data.archive.dicomweb import Archive  # slow to import

        if named[1:]:
            raise InputError("Import an archive by itself. Name a table for it with --reports.")
        return _Studies(Archive(named[0]), load_spec(spec), reports)
    from eyescribe_data.archive.sources import Folder, holds_dicom
    from eyescribe_data.archive.table import is_by_accession, tables_in

    folder = Path(named[0])
    base = load_spec(spec or (beside if (beside := folder / SPEC_FILE).is_file() else None))
    tables = [reports] if reports else tables_in(folder)
    if not reports and not all(is_by_accession(table, base, encoding) for table in tables):
        return None
    if not holds_dicom(folder):
        return None
    if tables[1:]:
        raise InputError(f"{folder} holds {len(tables)} tables. Name one with --reports.")
    return _Studies(Folder(folder), base, tables[0] if tables else None)


def _refuse(what: str, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} is only for {what}. Leave it out.")
