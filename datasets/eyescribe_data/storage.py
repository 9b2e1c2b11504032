"""The one door to storage: a local folder or `s3://bucket/prefix`."""

import time
import uuid
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from filelock import FileLock
from pyarrow import fs

from eyescribe_data.buckets import create_object, filesystem_of, require_bucket
from eyescribe_data.errors import InputError

_S3 = "s3://"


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
    def uri(self) -> str:
        return Path(self.address).as_uri() if self.is_local else self.address

    @property
    def filesystem(self) -> fs.FileSystem:
        return fs.LocalFileSystem() if self.is_local else filesystem_of(self.bucket)

    def require(self) -> None:
        """Refuses a bucket that cannot be used. A folder is made when it is written to."""
        if not self.is_local:
            require_bucket(self.bucket)

    def exists(self) -> bool:
        return self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound

    def names(self) -> list[str]:
        """What this folder holds; nothing if it does not exist."""
        listing = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(entry.base_name for entry in listing)

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def write(self, content: bytes | pa.Buffer) -> None:
        """Readers see all of `content` or no file."""
        if not self.is_local:  # an object appears only when its upload is complete
            with self.filesystem.open_output_stream(self.path) as file:
                file.write(content)
            return
        target = Path(self.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}")
        partial.write_bytes(content)
        partial.replace(target)

    def create(self, content: bytes) -> bool:
        """Writes it unless it exists, and says which. In a local folder, hold a lock."""
        if not self.is_local:
            return create_object(self.bucket, self.path.partition("/")[2], content)
        if self.exists():
            return False
        self.write(content)
        return True

    def idle_seconds(self) -> float:
        """Since a file in this folder was last written; 0 if it has none."""
        listing = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return min((time.time() - e.mtime.timestamp() for e in listing if e.mtime), default=0)

    def delete_folder(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)

    def delete_file(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def lock(self) -> AbstractContextManager[object]:
        """Excludes other writers of this local folder. S3 has no locks."""
        return FileLock(Path(self.path, ".lock")) if self.is_local else nullcontext()
