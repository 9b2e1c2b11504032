"""The one door to storage: a local folder or `s3://bucket/prefix`."""

import uuid
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa
from filelock import FileLock
from pyarrow import fs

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
    def uri(self) -> str:
        return Path(self.address).as_uri() if self.is_local else self.address

    @property
    def filesystem(self) -> fs.FileSystem:
        return fs.LocalFileSystem() if self.is_local else _bucket(self.path.partition("/")[0])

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

    def delete_folder(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)

    def delete_file(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def lock(self) -> AbstractContextManager[object]:
        """Excludes other writers of this local folder. S3 has no locks."""
        return FileLock(Path(self.path, ".lock")) if self.is_local else nullcontext()


@cache
def _bucket(name: str) -> fs.FileSystem:
    return fs.FileSystem.from_uri(f"{_S3}{name}")[0]
