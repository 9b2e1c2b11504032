"""`import_data`, and the description of a dataset version that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import PositiveInt

from eyescribe.api.calls import checked, listed, open_settings
from eyescribe.cluster.pool import FileWork
from eyescribe.scoring.display import Part, Result
from eyescribe_data.errors import InputError
from eyescribe_data.importers.run import import_files, spec_for
from eyescribe_data.importers.spec import Column
from eyescribe_data.publishing import mode_of
from eyescribe_data.record import Split
from eyescribe_data.splits import Splitting
from eyescribe_data.store import Dataset
from eyescribe_data.text import Language, read_dictionary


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
        return DatasetVersion(
            **dataset.manifest.model_dump(include=shown),
            splits=dataset.splits,
            records=len(dataset.entries),
            with_blood_flow=sum(entry.flow is not None for entry in dataset.entries),
            columns=sorted({cell["name"] for entry in dataset.entries for cell in entry.columns}),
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

    def parts(self) -> list[Part]:
        kept = [f"Your columns: {', '.join(self.columns)}"] if self.columns else []
        return [f"{self.summary()}, {self.rejected} rejected", *kept, self.path]


@checked
def import_data(
    source: str | Path | Sequence[str | Path],
    name: str,
    *,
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
    workers: PositiveInt | None = None,
) -> ImportResult:
    """Turn tables or JSON files and their images into a version of the dataset `name`."""
    sources = [Path(source)] if isinstance(source, str | Path) else [*map(Path, source)]
    if not sources:
        raise InputError("There is nothing to import. Name a table, a JSON file or their folder.")
    settings, base = open_settings(), spec_for(sources, Path(spec) if spec else None)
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
        "split": split,
        "split_seed": split_seed,
    }
    imported = import_files(
        settings.datasets,
        sources,
        name,
        spec=base.model_copy(update={k: v for k, v in flags.items() if v is not None}),
        encoding=encoding,
        strict=strict,
        skip_bad_rows=skip_bad_rows,
        mode=mode_of(append, replace),
        rejects_file=Path(rejects) if rejects else None,
        run=FileWork(settings, workers),
    )
    return ImportResult(
        **vars(DatasetVersion.of(imported.dataset)),
        rows=imported.rows,
        rejected=len(imported.rejects),
        dropped_values=len(imported.dropped_values),
        rejects_file=str(imported.rejects_file) if imported.rejects_file else None,
        warnings=imported.warnings,
    )
