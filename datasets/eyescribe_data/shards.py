"""Numbered Parquet files whose rows can be fetched in any order."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from eyescribe_data.storage import Location

# A row group is the least that can be read, so small ones make shuffled reading cheap.
ROW_GROUP_BYTES = 128 * 1024
READ_THREADS = 4


@dataclass(frozen=True)
class Shards:
    """Row n is in shard n // `shard_rows`."""

    folder: Location
    shard_rows: int

    def file(self, shard: int) -> Location:
        return self.folder / f"part-{shard:05}.parquet"

    def write(self, shard: int, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(
            table,
            sink,
            row_group_size=max(1, ROW_GROUP_BYTES * len(table) // table.nbytes),
            compression="none",  # images and features do not compress
            use_dictionary=False,
            write_statistics=False,
        )
        self.file(shard).write(sink.getvalue())

    def read(self, shard: int, columns: list[str] | None = None) -> pa.Table:
        with self.file(shard).open() as file:
            return pq.ParquetFile(file).read(columns)

    def take(self, column: str, rows: Sequence[int]) -> list[Any]:
        """The values of `column` at `rows`, in that order."""
        return [value.as_py() for value in self.scalars(column, rows)]

    def scalars(self, column: str, rows: Sequence[int]) -> list[pa.Scalar]:
        """The same, without a copy into Python."""
        wanted = defaultdict(list)
        for row in rows:
            wanted[row // self.shard_rows].append(row)

        def from_shard(shard: int) -> dict[int, pa.Scalar]:
            with self.file(shard).open() as file:
                parquet = pq.ParquetFile(file, pre_buffer=False)  # a group is one read anyway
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
