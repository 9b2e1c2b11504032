import json
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from eyescribe_data import DatasetStore, InputError, Record
from eyescribe_data.splits import split_of


def made(count, report="Clear."):
    return [
        Record(
            id=f"r{n}", images=[bytes([n % 256]) * 9000] * (1 + n % 2), report=report, split="train"
        )
        for n in range(count)
    ]


@pytest.fixture
def store(tmp_path):
    return DatasetStore(tmp_path / "my 数据")


def test_records_come_back_whole_and_are_plain_parquet(store):
    dataset = store.add("eyes", made(300), language="en")
    assert list(store.open("eyes").records()) == made(300)
    assert pq.read_table(str(dataset.shards.folder)).num_rows == 300


def test_rows_can_be_taken_in_any_order(store):
    records, rows = made(300), [299, 0, 128, 127, 17, 17, 256]
    shards = store.add("eyes", records, language="en").shards
    assert shards.take("images", rows) == [records[row].images for row in rows]


def test_only_changed_content_makes_a_version_and_old_ones_stay(store):
    for report in ("Clear.", "Clear.", "Hazy."):
        store.add("eyes", made(2, report), language="en")
    assert store.versions("eyes") == [1, 2]
    assert [store.open(name).entries[0].report for name in ("eyes@1", "eyes")] == [
        "Clear.",
        "Hazy.",
    ]


def test_an_interrupted_import_leaves_no_version_and_no_shards(store):
    first = store.add("eyes", made(2), language="en")

    def interrupted():
        yield from made(200)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.add("eyes", interrupted(), language="en")
    assert store.open("eyes") == first
    assert len(list(Path(first.home.path).rglob("*.parquet"))) == 1


KILLED_IMPORT = """
import os, sys
from eyescribe_data import DatasetStore, Record

def records():
    yield from (Record(id=str(n), images=[b"x"], split="train") for n in range(300))
    os.kill(os.getpid(), 9)

DatasetStore(sys.argv[1]).add("eyes", records(), language="en")
"""


def test_what_a_killed_import_wrote_is_no_version_and_the_next_one_removes_it(store, tmp_path):
    first = store.add("eyes", made(2), language="en")
    killed = subprocess.run([sys.executable, "-c", KILLED_IMPORT, tmp_path / "my 数据"])
    assert killed.returncode == -9
    assert len(list(tmp_path.rglob("*.parquet"))) == 3
    assert (store.versions("eyes"), list(store.open("eyes").records())) == ([1], made(2))
    assert store.add("eyes", made(2), language="en") == first
    assert len(list(tmp_path.rglob("*.parquet"))) == 1


def test_an_import_under_way_keeps_its_shards_while_another_finishes(store):
    def slow():
        yield from made(200)
        store.add("eyes", made(1), language="en")

    assert list(store.add("eyes", slow(), language="en").records()) == made(200)


def test_a_deleted_version_is_gone_and_its_number_is_never_reused(store, tmp_path):
    first, second = (store.add("eyes", made(count), language="en") for count in (1, 2))
    store.delete(second)
    assert (store.open("eyes"), len(list(tmp_path.rglob("*.parquet")))) == (first, 1)
    assert store.add("eyes", made(3), language="en").manifest.version == 3


def test_a_newer_format_is_refused(store):
    file = store.add("eyes", made(1), language="en").home / "v1.json"
    file.write(json.dumps(json.loads(file.read()) | {"format_version": 3, "new": 1}).encode())
    with pytest.raises(InputError, match=r"format version 3.*Upgrade"):
        store.open("eyes")


@pytest.mark.parametrize(
    ("reference", "message"),
    [("eye", "Did you mean eyes"), ("eyes@7", "no version 7"), ("../eyes", "cannot be a name")],
)
def test_unknown_references_are_explained(store, reference, message):
    store.add("eyes", made(1), language="en")
    with pytest.raises(InputError, match=message):
        store.open(reference)


def test_hashed_splits_have_their_shares_and_never_change():
    counts = Counter(split_of(f"p{n}") for n in range(5000))
    assert [round(counts[s] / 250) for s in ("train", "val", "test")] == [15, 2, 3]
    # Users' stored splits rest on this hash.
    assert "".join(split_of(f"p{n}")[1] for n in range(16)) == "aerarreraerrearr"


@dataclass(frozen=True, kw_only=True)
class LaterRecord(Record):
    device: str | None = None
    notes: dict = field(default_factory=dict)


def test_a_new_column_changes_a_fingerprint_only_where_it_is_filled(store):
    def fingerprint(kind, **columns):
        record = kind(id="a", images=[b"pixels"], report="Clear.", split="train", **columns)
        return store.add("eyes", [record], language="en").manifest.fingerprint

    assert fingerprint(LaterRecord) == fingerprint(Record) != fingerprint(LaterRecord, device="B")
