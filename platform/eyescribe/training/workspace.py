"""The working files of an unfinished run, by which the same command takes it up again.

runs/<key>/intent.json   what was asked for
runs/<key>/run.json      its MLflow run
runs/<key>/epochs.json   its epochs so far
runs/<key>/best-7/       the weights and validation reports of its best epoch
runs/<key>/epoch-9/      Ray Train's latest checkpoint
runs/<key>/trial-1/      for a sweep: the same again, a folder a trial
runs/<key>/keyword-predictor/   and for a keyword predictor that is trained first
"""

from dataclasses import dataclass
from typing import Any

from eyescribe.settings import Settings
from eyescribe.training.job import Epoch
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.storage import Location


class Ledger(Document):
    run_id: str
    values: dict[str, Any]
    """A trial's point in the search space."""


class Intent(Document):
    subject: str
    """Such as "run of cmn-cpu on clinic"."""
    facts: dict[str, str]
    """What a command that resumes it must repeat."""


class History(Document):
    epochs: list[Epoch]


@dataclass(frozen=True)
class Workspace:
    folder: Location
    key: str = ""
    """Of the lease on it, which its children share."""

    @classmethod
    def every(cls, settings: Settings) -> list["Workspace"]:
        runs = settings.storage / "runs"
        return [cls(runs / key, key) for key in runs.names() if not key.startswith(".")]

    def child(self, name: str) -> "Workspace":
        return Workspace(self.folder / name, self.key)

    def clear(self) -> None:
        """All but its intent."""
        intent = self.intent()
        self.folder.delete_folder()
        if intent:
            self.write_intent(intent)

    def intent(self) -> Intent | None:
        file = self.folder / "intent.json"
        return parse_json(Intent, file.read(), str(file)) if file.exists() else None

    def write_intent(self, intent: Intent) -> None:
        (self.folder / "intent.json").write(intent.model_dump_json().encode())

    def ledger(self) -> Ledger | None:
        file = self.folder / "run.json"
        return parse_json(Ledger, file.read(), str(file)) if file.exists() else None

    def write_ledger(self, run_id: str, values: dict[str, Any]) -> None:
        ledger = Ledger(run_id=run_id, values=values)
        (self.folder / "run.json").write(ledger.model_dump_json().encode())

    def epochs(self) -> list[Epoch]:
        file = self.folder / "epochs.json"
        return parse_json(History, file.read(), str(file)).epochs if file.exists() else []

    def has_epochs(self) -> bool:
        """It or a child."""
        return any(each.epochs() for each in (self, *map(self.child, self.folder.names())))

    def write_epochs(self, epochs: list[Epoch]) -> None:
        (self.folder / "epochs.json").write(History(epochs=epochs).model_dump_json().encode())
