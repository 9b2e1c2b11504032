"""Where a model's bundle is, and fetching it from there."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from eyescribe.settings import Settings


@dataclass(frozen=True)
class ModelSource:
    """Where a bundle is. Any node that reaches the artifact store can fetch it."""

    name: str
    version: str | None
    """Its version in the registry, if it came from there."""
    address: str
    """A folder, or an artifact's URI."""
    copy: str | None = None
    """For a URI: the name of its download."""
    modified: int = 0
    """What tells a changed bundle from the old: its metadata's time, or its gate note's size."""

    def fetch(self, settings: Settings) -> Path:
        if not self.copy:
            return Path(self.address)
        folder = settings.home / "downloads" / self.copy
        if not folder.exists():
            from mlflow.artifacts import download_artifacts

            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
                downloaded = download_artifacts(
                    self.address, dst_path=partial, tracking_uri=settings.tracking_uri
                )
                with suppress(OSError):  # another process got there first
                    Path(downloaded).rename(folder)
        return folder
