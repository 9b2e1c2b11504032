"""`export` and `register`: handing a model to another site, and taking one in."""

import hashlib
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from eyescribe.api.calls import checked, open_settings
from eyescribe.api.scoring import Question
from eyescribe.data.datasets import open_dataset
from eyescribe.inference.bundle import CARD, read_metadata, with_splits_of
from eyescribe.inference.warnings import model_warnings
from eyescribe.publication.card import model_card
from eyescribe.registry.handover import is_exported, pack, unpack
from eyescribe.registry.references import find_bundle
from eyescribe.scoring.display import Part, Result
from eyescribe_data.documents import check_destination
from eyescribe_data.errors import InputError
from eyescribe_data.record import Split
from eyescribe_data.store import check_name


@dataclass(frozen=True, repr=False)
class ExportResult(Result):
    path: str
    sha256: str
    card: str
    """The model card, in Markdown."""
    warnings: list[str]

    def parts(self) -> list[Part]:
        return [f"Exported to {self.path}, with its {CARD}", f"SHA-256: {self.sha256}"]


@dataclass(frozen=True, repr=False)
class RegisterResult(Result):
    name: str
    version: str
    aliases: list[str]
    run_id: str
    model: str
    """The bundle's folder, which holds the model card too."""
    sha256: str
    warnings: list[str]

    def parts(self) -> list[Part]:
        return [
            f"Registered: {self.name} version {self.version}, as @{' and @'.join(self.aliases)}",
            f"Model card: {Path(self.model, CARD)}",
            f"SHA-256: {self.sha256}",
        ]


def _sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@checked
def export(
    model: str | Path,
    out: str | Path,
    *,
    data: str | None = None,
    split: Split | Literal["all"] = "val",
    workers: PositiveInt | None = None,
) -> ExportResult:
    """Write a model and its card as one file. The card's scores are by default on its own data."""
    from eyescribe.publication.sharing import rare_labels, shareable_model, shareable_scores

    settings, out = open_settings(), Path(out)
    check_destination(out, (out.suffix.lower(),))
    if out.exists() and not is_exported(out):
        raise InputError(f"{out} exists, and is no exported model. Name another file.")
    metadata = read_metadata(bundle := find_bundle(str(model), settings))
    own = metadata.stored_data(settings.datasets)
    shared = shareable_model(metadata, own)
    dataset, scores = (
        open_dataset(settings.datasets, data) if data else own and own.parts[0][0],
        None,
    )
    if dataset:
        judged = Question.of(dataset, metadata, split, meteor=False).judge(
            bundle, settings, workers
        )
        scores = shareable_scores(replace(judged.scores(), split=split), rare_labels(dataset))
    if metadata.from_elsewhere and not scores:
        card = (bundle / CARD).read_text(encoding="utf-8")
    else:
        on_own_data = bool(dataset and metadata.learned_from(dataset.manifest))
        card = model_card(shared, own and with_splits_of(own, metadata), scores, on_own_data)
    pack(bundle, shared, card, out)
    return ExportResult(str(out.resolve()), _sha256(out), card, model_warnings(metadata))


@checked
def register(file: str | Path, name: str, *, data: str | None = None) -> RegisterResult:
    """Take in an exported model as NAME@candidate. A name's first model then meets the gate.

    `data` is the dataset of this site on which it does so.
    """
    settings, file = open_settings(), Path(file)
    check_name(name)
    if data:
        open_dataset(settings.datasets, data)
    with tempfile.TemporaryDirectory(dir=settings.home) as scratch:
        (unpacked := Path(scratch, "unpacked")).mkdir()
        metadata, digest = unpack(file, unpacked), _sha256(file)
        from eyescribe.inference.predictor import Model
        from eyescribe.registry.models import Registry
        from eyescribe.registry.promotion import Candidate, promote_first
        from eyescribe.tracking.bundle_runs import log_received

        Model(unpacked, "cpu")  # refuses weights that do not fit
        registry = Registry(settings)
        run_id = log_received(settings, registry.client, unpacked, metadata, name, digest)
    warnings = model_warnings(metadata)
    version = registry.register(name, run_id, warnings)
    warnings += promote_first(registry, Candidate(name, version, run_id), data)
    aliases = sorted(alias for alias, of in registry.aliases_of(name).items() if of == version)
    bundle = str(registry.bundle_of(run_id))
    return RegisterResult(name, version, aliases, run_id, bundle, digest, warnings)
