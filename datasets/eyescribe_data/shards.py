"""A table in Parquet shards, from which rows can be read in any order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from errno import ENOENT
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location, OpenFiles

# A row group is the least that can be read, so small ones make shuffled reading cheap.
ROW_GROUP_BYTES = 128 * 1024
_CHECKSUMS = b"eyescribe.page_checksums"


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

    def place_of(self, row: int) -> tuple[int, int]:
        """A row's shard, and its number there."""
        return divmod(row, self.shard_rows)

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
    def _open(self, shard: int) -> Iterator[tuple[pa.NativeFile, pq.ParquetFile]]:
        """Until a shard has checksums, another machine may replace it to add them.

        On S3 its parts could then be of two versions, so there such a shard is read whole.
        """
        file, parquet = self.file(shard), None
        with noticing_damage(file, self.remedy), file.open() as opened:
            with suppress(pa.ArrowException, OSError):  # real damage shows again below
                parquet = _parquet(opened)
            if parquet and (file.is_local or _has_checksums(parquet)):
                yield opened, parquet
            else:
                whole = pa.BufferReader(file.read())
                yield whole, _parquet(whole)

    def has_checksums(self, shard: int) -> bool:
        with self._open(shard) as (_, parquet):
            return _has_checksums(parquet)

    def read(
        self, shard: int, columns: list[str] | None = None, optional: Sequence[str] = ()
    ) -> pa.Table:
        """Read a shard's columns. An `optional` one is left out if the shard lacks it."""
        with self._open(shard) as (file, parquet):
            lacking = set(optional).difference(parquet.schema_arrow.names)
            columns = columns and [name for name in columns if name not in lacking]
            if self.folder.is_local:
                table = parquet.read(columns)
            else:
                table = self._fetch(file, parquet.metadata, columns)
            table.validate(full=True)
            if len(table) != parquet.metadata.num_rows:  # no checksum covers the footer
                raise ValueError("rows are missing")
            return table.select(columns) if columns else table

    def _fetch(
        self, file: pa.NativeFile, footer: pq.FileMetaData, columns: list[str] | None
    ) -> pa.Table:
        """pyarrow would ask S3 for each column of each row group, one request after another."""

        def group(number: int) -> pa.Table:
            parquet = _parquet(file, footer, buffered=True)  # neighbouring columns share a request
            return parquet.read_row_group(number, columns, use_threads=False)

        return pa.concat_tables(OpenFiles(self.folder).map(group, range(footer.num_row_groups)))

    def take(self, column: str, rows: Sequence[int]) -> list[Any]:
        """The values of `column` at `rows`, in that order."""
        return RowReader(self, column).take(rows)


@dataclass(frozen=True)
class JoinedShards(Shards):
    """The shards of several tables, whose rows follow each other."""

    tables: tuple[tuple[Shards, int], ...] = ()
    """Each table with its number of rows."""

    def file(self, shard: int) -> Location:
        number, table = divmod(shard, len(self.tables))
        return self.tables[table][0].file(number)

    def place_of(self, row: int) -> tuple[int, int]:
        for table, (shards, rows) in enumerate(self.tables):
            if row < rows:
                number, index = shards.place_of(row)
                return number * len(self.tables) + table, index
            row -= rows
        raise IndexError(row)


class RowReader:
    """Reads a shard's footer once. After that a row costs one request, and many are under way."""

    def __init__(self, shards: Shards, column: str) -> None:
        self.shards, self.column = shards, column
        self._files = OpenFiles(shards.folder)
        self._footers: dict[int, pq.FileMetaData] = {}

    def __reduce__(self) -> tuple[type, tuple[Shards, str]]:
        return RowReader, (self.shards, self.column)

    def take(self, rows: Sequence[int]) -> list[Any]:
        places = [*map(self.shards.place_of, rows)]
        new = list({shard for shard, _ in places} - self._footers.keys())
        self._footers.update(zip(new, self._files.map(self._footer, new), strict=True))

        wanted = defaultdict(list)
        for n, (shard, row) in enumerate(places):
            group, index = divmod(row, self._footers[shard].row_group(0).num_rows)
            wanted[shard, group].append((n, index))

        def from_group(place: tuple[int, int]) -> list[tuple[int, Any]]:
            with self._open(place[0]) as parquet:
                values = parquet.read_row_group(place[1], [self.column], use_threads=False)[0]
                return [(n, values[index].as_py()) for n, index in wanted[place]]

        found = dict(pair for pairs in self._files.map(from_group, wanted) for pair in pairs)
        return [found[n] for n in range(len(rows))]

    def _footer(self, shard: int) -> pq.FileMetaData:
        with self._open(shard) as parquet:
            if not parquet.metadata.row_group(0).num_rows:
                raise ValueError("it has no rows")
            return parquet.metadata

    @contextmanager
    def _open(self, shard: int) -> Iterator[pq.ParquetFile]:
        file = self.shards.file(shard)
        with noticing_damage(file, self.shards.remedy), self._files.open(file) as opened:
            yield _parquet(opened, self._footers.get(shard))


def _has_checksums(parquet: pq.ParquetFile) -> bool:
    return _CHECKSUMS in (parquet.schema_arrow.metadata or {})


def _parquet(
    file: pa.NativeFile, footer: pq.FileMetaData | None = None, buffered: bool = False
) -> pq.ParquetFile:
    return pq.ParquetFile(
        file, metadata=footer, pre_buffer=buffered, page_checksum_verification=True
    )


@contextmanager
def noticing_damage(file: Location, remedy: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, LookupError, ValueError) as error:
        # A store that is down is not damage, and training waits for it to return.
        if "AWS Error" in str(error) or getattr(error, "errno", None) not in (None, ENOENT):
            raise
        raise DamagedShard(f"{file} is damaged or missing. {remedy}") from None
