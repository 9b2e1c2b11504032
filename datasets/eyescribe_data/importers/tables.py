"""An import of tables, JSON or a folder of images: each row is a candidate, or a reject."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from eyescribe_data.batches import Runner, in_this_process
from eyescribe_data.errors import InputError
from eyescribe_data.importers import layouts
from eyescribe_data.importers.flow_table import FlowTable
from eyescribe_data.importers.image_folder import ImageFolder, images_in
from eyescribe_data.importers.records import RecordBuilder, paper_name
from eyescribe_data.importers.rows import ParsedFiles, Row, read_rows, source_files
from eyescribe_data.imports import Candidate, Import, Imported
from eyescribe_data.rejects import Reject
from eyescribe_data.spec import SPEC_FILE, Spec, load_spec
from eyescribe_data.splits import BY_NUMBER

log = logging.getLogger(__name__)


def spec_for(sources: Sequence[Path], named: Path | None) -> Spec:
    first = source_files(sources)[0]
    beside = (first if first.is_dir() else first.parent) / SPEC_FILE
    if named or not beside.is_file():
        return load_spec(named)
    log.info("Using %s", beside)
    return load_spec(beside)


def import_files(
    target: Import, sources: Sequence[Path], encoding: str = "utf-8", run: Runner = in_this_process
) -> Imported:
    spec, files = target.spec, source_files(sources)
    inputs = map(Path.resolve, [*files, files[0].parent / (spec.flow or "")])
    if target.rejects_file and target.rejects_file.resolve() in inputs:
        raise InputError(f"--rejects would overwrite {target.rejects_file}. Name another file.")
    opened = cache(ImageFolder)

    @cache
    def folder_of(file: Path) -> ImageFolder:
        own = (file if file.is_dir() else file.parent) / spec.images
        # Below a folder that was named, the tables may lie in one place and the images in another.
        above = [source for source in sources if source in file.parent.parents]
        return opened(above[0] if above and not images_in(own) else own)

    try:
        parsed = read_rows(files, spec, encoding)
    except InputError as error:
        if not (found := layouts.with_image_column(spec, files[0], encoding, folder_of, error)):
            raise
        parsed = read_rows(files, spec := found, encoding)
        parsed.warnings.append(layouts.image_column_note(spec))
    flow = FlowTable(files[0].parent / spec.flow, encoding) if spec.flow else None
    located = [layouts.locate(row, folder_of(row.file)) for row in parsed.rows]
    layouts.read_paths(parsed, located, spec)
    spec, hint = _with_eye_rule(layouts.with_labels(spec, parsed), parsed, flow)
    rows, warnings = parsed.rows, parsed.warnings + hint
    if (spec.eye_from_name or "number" in parsed.fields) and not all(
        row.fields.get("patient_id") for row in rows
    ):
        warnings.append(BY_NUMBER)
    # A synthetic image shows nobody, so it is not searched for a name.
    builder = RecordBuilder(parsed, spec, flow, not (target.skip_name_check or spec.synthetic))
    candidates = _with_own_ids(rows, [*map(builder.build, rows, located)])
    if flow and any(isinstance(one, Candidate) for one in candidates):
        flow.check_use(spec.flow_for_both_eyes)
    imported = target.finish(candidates, run, hint)
    warnings += builder.annotate.warnings + (flow.warnings() if flow else [])
    return replace(imported, warnings=warnings + imported.warnings)


def _with_own_ids(rows: Sequence[Row], found: list[Candidate | Reject]) -> list[Candidate | Reject]:
    """The candidates with their split before their id, if each split's table counts from 1."""
    files = defaultdict(set)
    for row, one in zip(rows, found, strict=True):
        if isinstance(one, Candidate):
            files[one.record.id].add((row.file, row.fields.get("split")))
    if not any(
        len({file for file, _ in own}) > 1 < len({s for _, s in own}) for own in files.values()
    ):
        return found
    return [
        replace(one, record=replace(one.record, id=f"{row.fields.get('split')}-{one.record.id}"))
        if isinstance(one, Candidate)
        else one
        for row, one in zip(rows, found, strict=True)
    ]


def _with_eye_rule(
    spec: Spec, parsed: ParsedFiles, flow: FlowTable | None
) -> tuple[Spec, list[str]]:
    """Only paper 2's layout is known to mean eyes by _1 and _2. Elsewhere they are often views."""
    if spec.eye_from_name is not None or "eye" in parsed.fields:
        return spec, []
    if sum(bool(paper_name(row)) for row in parsed.rows) <= 0.9 * len(parsed.rows):
        return spec, []
    if flow and flow.is_by_number and parsed.is_json:
        taken = "Images named NUMBER_1 were taken as left eyes and NUMBER_2 as right eyes"
        spec = spec.model_copy(update={"eye_from_name": True})
        return spec, [f"{taken}, as in the ultrasound paper. --no-eye-from-name undoes that."]
    return spec, ["If NUMBER_1 names a left eye and NUMBER_2 a right eye, pass --eye-from-name."]
