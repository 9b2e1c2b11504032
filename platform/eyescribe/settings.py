"""Where EyeScribe keeps things, from the environment."""

import os
from dataclasses import dataclass
from pathlib import Path

from eyescribe_data import DatasetStore, InputError
from eyescribe_data.storage import Location

_SQLITE = "sqlite:///"


@dataclass(frozen=True)
class Settings:
    """Every path is absolute: Ray deletes a job's working folder."""

    home: Path
    storage: Location
    tracking_uri: str

    @classmethod
    def from_environment(cls) -> "Settings":
        home = Path(os.environ.get("EYESCRIBE_HOME") or "~/.eyescribe").expanduser().resolve()
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot create {home}: {error.strerror}. Set EYESCRIBE_HOME to a folder of yours."
            ) from None
        tracking_uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}{home}/mlflow.db"
        if tracking_uri.startswith(_SQLITE):
            tracking_uri = f"{_SQLITE}{Path(tracking_uri.removeprefix(_SQLITE)).resolve()}"
        storage = Location.of(os.environ.get("EYESCRIBE_STORAGE") or home / "storage")
        return cls(home, storage, tracking_uri)

    def to_environment(self) -> dict[str, str]:
        return {
            "EYESCRIBE_HOME": str(self.home),
            "EYESCRIBE_STORAGE": str(self.storage),
            "MLFLOW_TRACKING_URI": self.tracking_uri,
        }

    @property
    def datasets(self) -> DatasetStore:
        return DatasetStore(str(self.storage))

    @property
    def artifacts(self) -> Location:
        return self.storage / "artifacts"

    @property
    def sqlite_file(self) -> Path | None:
        uri = self.tracking_uri
        return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) else None

    @property
    def tracks_over_http(self) -> bool:
        return self.tracking_uri.startswith(("http://", "https://"))
