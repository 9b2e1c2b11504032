"""The one door to storage, a local folder or `s3://bucket/prefix`, and Parquet shards there."""

import os
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from errno import ENOENT
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from pyarrow import fs

from eyescribe_data.documents import writing
from eyescribe_data.errors import InputError

_S3 = "s3://"

# A row group is the least that can be read, so small ones make shuffled reading cheap.
ROW_GROUP_BYTES = 128 * 1024
READ_THREADS = 4
_CHECKSUMS = b"eyescribe.page_checksums"

ATTEMPTS = 9
"""With the SDK's growing pauses, these outlast a store's restart."""
TIMEOUT_S = 10
CONFLICT_PAUSE_S = 0.05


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
        with self._partial(content) as partial:
            partial.replace(self.path)

    def create(self, content: bytes) -> bool:
        """Writes it unless it exists, and says which. Of several writers, one succeeds."""
        if not self.is_local:
            return create_object(self.bucket, self.path.partition("/")[2], content)
        with self._partial(content) as partial, self._parent.lock(".create.lock"):
            if self.exists():
                return False
            partial.replace(self.path)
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
        """Since a file in this folder was last written; 0 if it has none."""
        listing = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return min((time.time() - e.mtime.timestamp() for e in listing if e.mtime), default=0)

    def delete_folder(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)

    def delete_file(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def lock(self, name: str = ".lock") -> AbstractContextManager[object]:
        """Excludes other writers of this local folder. S3 has no locks."""
        return FileLock(Path(self.path, name)) if self.is_local else nullcontext()


class DamagedShard(InputError):
    """A shard that is not as it was written."""


@dataclass(frozen=True)
class Shards:
    """Row n is in shard n // `shard_rows`."""

    folder: Location
    shard_rows: int
    remedy: str = field(default="Restore it from a copy.", compare=False)
    """What to do about a damaged shard."""

    def file(self, shard: int) -> Location:
        return self.folder / f"part-{shard:05}.parquet"

    def write(self, shard: int, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(
            table.replace_schema_metadata({_CHECKSUMS: b"true"}),
            sink,
            write_page_checksum=True,
            row_group_size=max(1, ROW_GROUP_BYTES * len(table) // table.nbytes),
            compression="none",  # images and features do not compress
            use_dictionary=False,
            write_statistics=False,
        )
        self.file(shard).write(sink.getvalue())

    @contextmanager
    def _open(self, shard: int) -> Iterator[pq.ParquetFile]:
        try:
            with self.file(shard).open() as file:
                # A row group is one read anyway, so nothing is buffered.
                yield pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowException, OSError, LookupError, ValueError) as error:
            # A store that is down is not damage, and training waits for it to return.
            if "AWS Error" in str(error) or getattr(error, "errno", None) not in (None, ENOENT):
                raise
            raise DamagedShard(f"{self.file(shard)} is damaged or missing. {self.remedy}") from None

    def has_checksums(self, shard: int) -> bool:
        with self._open(shard) as parquet:
            return _CHECKSUMS in (parquet.schema_arrow.metadata or {})

    def read(
        self, shard: int, columns: list[str] | None = None, optional: Sequence[str] = ()
    ) -> pa.Table:
        """Those of `columns` that are `optional` are left out if the shard lacks them."""
        with self._open(shard) as parquet:
            lacking = set(optional).difference(parquet.schema_arrow.names)
            columns = columns and [name for name in columns if name not in lacking]
            table = parquet.read(columns)
            table.validate(full=True)
            if len(table) != parquet.metadata.num_rows:  # no checksum covers the footer
                raise ValueError("rows are missing")
            return table.select(columns) if columns else table

    def take(self, column: str, rows: Sequence[int]) -> list[Any]:
        """The values of `column` at `rows`, in that order."""
        return [value.as_py() for value in self.scalars(column, rows)]

    def scalars(self, column: str, rows: Sequence[int]) -> list[pa.Scalar]:
        """The same, without a copy into Python."""
        wanted = defaultdict(list)
        for row in rows:
            wanted[row // self.shard_rows].append(row)

        def from_shard(shard: int) -> dict[int, pa.Scalar]:
            with self._open(shard) as parquet:
                size = parquet.metadata.row_group(0).num_rows
                places = {row: divmod(row % self.shard_rows, size) for row in wanted[shard]}
                groups = {
                    group: parquet.read_row_group(group, [column], use_threads=False)[column]
                    for group in {group for group, _ in places.values()}
                }
                return {row: groups[group][index] for row, (group, index) in places.items()}

        with ThreadPoolExecutor(READ_THREADS) as pool:
            values = {row: v for found in pool.map(from_shard, wanted) for row, v in found.items()}
        return [values[row] for row in rows]


def endpoint() -> str | None:
    """The address of the S3 store, or None for Amazon's."""
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


@cache
def filesystem_of(bucket: str) -> fs.FileSystem:
    """It holds its endpoint, and so keeps it when Ray sends it to another process."""
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint(),
        region=region or ("us-east-1" if endpoint() else fs.resolve_s3_region(bucket)),
        connect_timeout=TIMEOUT_S,
        request_timeout=6 * TIMEOUT_S,
        retry_strategy=fs.AwsStandardS3RetryStrategy(ATTEMPTS),
    )


@cache
def require_bucket(bucket: str) -> None:
    """Says at once what pyarrow would say after all its attempts, and in the SDK's codes."""
    from botocore import exceptions

    where = endpoint() or "Amazon S3"
    try:
        _client(attempts=2).list_objects_v2(Bucket=bucket, MaxKeys=1)
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
        raise InputError(
            f"There are no credentials for {where}. Set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY."
        ) from None
    except exceptions.ClientError as error:
        code = error.response["Error"]["Code"]
        if code == "NoSuchBucket":
            raise InputError(
                f"{where} has no bucket {bucket}. Create it, or check EYESCRIBE_STORAGE."
            ) from None
        raise InputError(
            f"{where} refuses the bucket {bucket} ({code}). Check AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY and AWS_DEFAULT_REGION."
        ) from None
    except (exceptions.BotoCoreError, ValueError) as error:
        raise InputError(
            f"Cannot reach the bucket {bucket} at {where} ({type(error).__name__}). "
            "Check AWS_ENDPOINT_URL and EYESCRIBE_STORAGE."
        ) from None


def create_object(bucket: str, key: str, content: bytes) -> bool:
    """False if another writer made it. Each writer's content must be its own."""
    from botocore.exceptions import ClientError

    client = _client(ATTEMPTS)
    for attempt in range(ATTEMPTS):
        try:
            client.put_object(Bucket=bucket, Key=key, Body=content, IfNoneMatch="*")
            return True
        except ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if status not in (409, 412):
                raise
        if status == 412:
            # If the reply to our write was lost, the SDK's second try met our own object.
            with suppress(client.exceptions.NoSuchKey):
                return client.get_object(Bucket=bucket, Key=key)["Body"].read() == content
        time.sleep(CONFLICT_PAUSE_S * 2**attempt)  # another write is under way, and may yet fail
    raise InputError(f"s3://{bucket}/{key} is being written by others. Try again.")


def _client(attempts: int) -> Any:
    import boto3  # a fifth of a second, which local storage need not spend
    from botocore.config import Config

    config = Config(connect_timeout=TIMEOUT_S, retries={"total_max_attempts": attempts})
    return boto3.Session().client("s3", endpoint_url=endpoint(), config=config)
