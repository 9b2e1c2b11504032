"""The one door to storage: a local folder or `s3://bucket/prefix`."""

import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from filelock import FileLock
from pyarrow import fs

from eyescribe_data.documents import writing
from eyescribe_data.errors import InputError
from eyescribe_data.s3 import create_object, erase_old_versions, filesystem_of, require_folder

_S3 = "s3://"

DISK_READS, S3_READS = 4, 24
"""At once. The AWS SDK keeps 25 connections, and a worker's other requests need one."""

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Location:
    """A file or folder. It is only its address, so it can be sent to any node."""

    address: str

    @classmethod
    def of(cls, address: str | Path) -> "Location":
        text = str(address)
        if text.startswith(_S3):
            return cls(text.rstrip("/"))
        if text.startswith("file://"):
            return cls(fs.FileSystem.from_uri(text)[1])
        if "://" in text:
            raise InputError(f"Cannot store at {text}. Name a folder or s3://bucket/prefix.")
        return cls(str(Path(text).expanduser().resolve()))

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.address}/{name}")

    def __str__(self) -> str:
        return self.address

    @property
    def is_local(self) -> bool:
        return not self.address.startswith(_S3)

    @property
    def path(self) -> str:
        return self.address.removeprefix(_S3)

    @property
    def bucket(self) -> str:
        return self.path.partition("/")[0]

    @property
    def key(self) -> str:
        return self.path.partition("/")[2]

    @property
    def uri(self) -> str:
        return Path(self.address).as_uri() if self.is_local else self.address

    @property
    def filesystem(self) -> fs.FileSystem:
        return fs.LocalFileSystem() if self.is_local else filesystem_of(self.bucket)

    def require(self) -> None:
        """Refuses a bucket that cannot be used. A folder is made when it is written to."""
        if not self.is_local:
            require_folder(self.bucket, self.key)

    def exists(self) -> bool:
        return self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound

    def names(self) -> list[str]:
        """What this folder holds; nothing if it does not exist."""
        listing = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(entry.base_name for entry in listing)

    def files(self) -> list[str]:
        """The paths of all files below this folder, from it. On S3 that is one listing."""
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=True)
        listing = self.filesystem.get_file_info(selector)
        return [entry.path.removeprefix(f"{self.path}/") for entry in listing if entry.is_file]

    def open(self) -> pa.NativeFile:
        """Open the file for reading parts. On S3 it must keep its size while it is open."""
        return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        """The file's content: one whole version of it, even if another is written meanwhile."""
        if not self.is_local:
            return filesystem_of(self.bucket).read(self.key)
        with self.open() as file:
            return file.read()

    def write(self, content: bytes | pa.Buffer) -> None:
        """Readers see all of `content` or no file."""
        if not self.is_local:  # an object appears only when its upload is complete
            with self.filesystem.open_output_stream(self.path) as file:
                file.write(content)
            return
        with self._partial(content) as partial:
            partial.replace(self.path)

    def create(self, content: bytes) -> bool:
        """Writes it unless it exists, and says which. Of several writers, one succeeds.

        What it has written outlasts a power cut.
        """
        if not self.is_local:
            return create_object(self.bucket, self.key, content)
        with self._partial(content) as partial, self._parent.lock(".create.lock"):
            if self.exists():
                return False
            _flush(partial)
            partial.replace(self.path)
            for folder in Path(self.path).parents[:2]:  # its own folder may be new too
                _flush(folder)
        return True

    @property
    def _parent(self) -> "Location":
        return Location(self.address.rpartition("/")[0])

    @contextmanager
    def _partial(self, content: bytes | pa.Buffer) -> Iterator[Path]:
        partial = Path(self.path).with_name(f".{uuid.uuid4().hex}")
        with writing(self.path):
            partial.parent.mkdir(parents=True, exist_ok=True)
            try:
                partial.write_bytes(content)
                yield partial
            finally:
                partial.unlink(missing_ok=True)

    def idle_seconds(self) -> float:
        """The seconds since a file in this folder was last written, or 0 if it has none."""
        listing = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return min((time.time() - e.mtime.timestamp() for e in listing if e.mtime), default=0)

    def delete_folder(self) -> None:
        try:
            self.filesystem.delete_dir(self.path)
        except FileNotFoundError:
            return
        except OSError:
            if self.is_local:
                raise
            # With versioning, SeaweedFS answers for a folder as for a file, which pyarrow refuses.
            for name in self.files():
                (self / name).delete_file()

    def delete_file(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def erase_old_versions(self, probe: "Location") -> None:
        """Deletes old versions below this folder on S3. `probe` is a file that was just written."""
        if not self.is_local:
            erase_old_versions(self.bucket, self.key, probe.key)

    def lock(self, name: str = ".lock") -> AbstractContextManager[object]:
        """Excludes other writers of this local folder. S3 has no locks."""
        return FileLock(Path(self.path, name)) if self.is_local else nullcontext()


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class OpenFiles:
    """Files of one folder, kept open for many small reads. They must keep their sizes meanwhile.

    On S3, opening a file is a request of its own and holds nothing, so files stay open. On a
    disk it is the reverse.
    """

    def __init__(self, folder: Location) -> None:
        self._open: dict[Location, pa.NativeFile] = {}
        self._pool = ThreadPoolExecutor(DISK_READS if folder.is_local else S3_READS)

    def open(self, file: Location) -> AbstractContextManager[pa.NativeFile]:
        """Threads may share it, if they read with `read_at`."""
        if file.is_local:
            return file.open()
        if file not in self._open:
            self._open[file] = file.open()
        return nullcontext(self._open[file])

    def map(self, read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Map a function over items, with as many reads under way as pays."""
        return list(self._pool.map(read, items))
