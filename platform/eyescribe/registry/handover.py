"""A model as one file for another site: its bundle and its model card, in a ZIP archive."""

import os
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePath

from eyescribe.inference.bundle import (
    CARD,
    ENCODER,
    GATE,
    GENERATOR,
    KEYWORD_PREDICTOR,
    METADATA,
    SCREEN,
    BundleMetadata,
    read_metadata,
)
from eyescribe.recipes.loading import flatten, vary
from eyescribe_data.documents import writing
from eyescribe_data.errors import InputError, shortened

MOST_MIB = {
    CARD: 16,
    METADATA: 64,
    GATE: 1,
    ENCODER: 8192,
    GENERATOR: 8192,
    KEYWORD_PREDICTOR: 8192,
    SCREEN: 256,
}
"""Every file that an archive may hold, with its largest size."""
_PATHS = (
    "encoder.weights",
    "text.vectors",
    "keywords.lexicon",
    "findings.lexicon",
    "findings.template",
)


def pack(bundle: Path, metadata: BundleMetadata, card: str, out: Path) -> None:
    """The file appears whole or not at all."""
    with writing(out), tempfile.TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch:
        with zipfile.ZipFile(partial := Path(scratch, "model"), "w") as archive:
            archive.writestr(CARD, card)
            archive.writestr(METADATA, _without_folders(metadata).model_dump_json(indent=2))
            for name in [*metadata.files, *([GATE] if metadata.overruled else [])]:
                archive.write(bundle / name, name)
        partial.replace(out)


def _without_folders(metadata: BundleMetadata) -> BundleMetadata:
    """A recipe's paths may name people or projects, and a bundle reads none of those files."""
    values = flatten(metadata.recipe)
    names = {key: PurePath(values[key]).name for key in _PATHS if values[key]}
    return metadata.model_copy(update={"recipe": vary(metadata.recipe, names)})


def is_exported(file: Path) -> bool:
    if not zipfile.is_zipfile(file):
        return False
    with zipfile.ZipFile(file) as archive:
        return {CARD, METADATA} <= set(archive.namelist())


def unpack(file: Path, folder: Path) -> BundleMetadata:
    """Unpack an exported model. Only a bundle's files are taken, each under its fixed name."""
    if not (file.is_file() and os.access(file, os.R_OK)):
        raise InputError(f"Cannot read {file}. Check the path.")
    try:
        if not is_exported(file):
            raise InputError(
                f"{file} is not a whole file of `eyescribe export`. Copy or export it again."
            )
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                if member.file_size > MOST_MIB.get(member.filename, -1) * 2**20:
                    raise InputError(
                        f"{file} holds {shortened(member.filename)}, which is too large or no part "
                        "of a model. Export it again."
                    )
            for member in archive.infolist():
                with archive.open(member) as source, (folder / member.filename).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{file} is damaged ({error}). Copy it again.") from None
    metadata = read_metadata(folder)
    if metadata.passed_gate:  # only this site's own gate can say so
        (folder / GATE).unlink()
    if ":" in metadata.recipe.encoder.name:  # timm would fetch or read what such a name points to
        raise InputError(
            f"The encoder {shortened(metadata.recipe.encoder.name)} is defined outside the file. "
            "Train with one of timm's own names, and give the weights in encoder.weights."
        )
    return metadata
