"""The working files of an unfinished run, by which the same command takes it up again.

runs/<key>/run.json      its MLflow run
runs/<key>/epochs.json   its epochs so far
runs/<key>/best-7/       the weights and validation reports of its best epoch
runs/<key>/epoch-9/      Ray Train's latest checkpoint
runs/<key>/trial-1/      for a sweep: the same again, a folder a trial
runs/<key>/keyword-predictor/   and for a keyword predictor that is trained first
"""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from filelock import FileLock, Timeout

from eyescribe.settings import Settings
from eyescribe.training.job import Epoch, Job
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.storage import Location


class Ledger(Document):
    run_id: str
    values: dict[str, Any]
    """A trial's point in the search space."""


class History(Document):
    epochs: list[Epoch]


@dataclass(frozen=True)
class Workspace:
    folder: Location

    @classmethod
    def every(cls, settings: Settings) -> list["Workspace"]:
        runs = settings.storage / "runs"
        return [cls(runs / key) for key in runs.names() if not key.startswith(".")]

    def child(self, name: str) -> "Workspace":
        return Workspace(self.folder / name)

    def ledger(self) -> Ledger | None:
        file = self.folder / "run.json"
        return parse_json(Ledger, file.read(), str(file)) if file.exists() else None

    def write_ledger(self, run_id: str, values: dict[str, Any]) -> None:
        ledger = Ledger(run_id=run_id, values=values)
        (self.folder / "run.json").write(ledger.model_dump_json().encode())

    def epochs(self) -> list[Epoch]:
        file = self.folder / "epochs.json"
        return parse_json(History, file.read(), str(file)).epochs if file.exists() else []

    def write_epochs(self, epochs: list[Epoch]) -> None:
        (self.folder / "epochs.json").write(History(epochs=epochs).model_dump_json().encode())


@contextmanager
def claim(settings: Settings, job: Job, search: str = "") -> Iterator[Workspace]:
    """The workspace of this job, which is deleted once the block has succeeded.

    Its key covers all that decides the result, so a changed recipe or dataset never continues
    another's weights. The number of workers is not among those things.
    """
    card = job.card.model_dump_json(exclude={"recipe": {"scaling", "tracking", "description"}})
    digest = hashlib.sha256(f"{card}{job.encoder_weights}{search}".encode())
    for vector in job.word_vectors.values():
        digest.update(vector.tobytes())
    for stage in (job, job.first):
        if stage and stage.inheritance:
            digest.update(stage.inheritance.weights)
    key = digest.hexdigest()[:16]
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(settings.home / "locks" / key, timeout=0))
        except Timeout:  # the same command is running now, so this is a second run
            key = uuid.uuid4().hex
        workspace = Workspace(settings.storage / "runs" / key)
        yield workspace
        workspace.folder.delete_folder()
