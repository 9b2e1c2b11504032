"""Imports on Ray Data."""

from pathlib import Path

import pytest
from PIL import Image


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for shade in range(50):
        Image.new("L", (256, 256), shade).save(folder / f"{shade}.png")
    (folder / "7.png").write_bytes(b"broken")

    def table(rows):
        lines = (f"{n},p{n // 2},{n % 50}.png,Report {n}." for n in range(rows))
        (folder / f"{rows}.csv").write_text("\n".join(["id,patient_id,image,report", *lines]))
        return folder / f"{rows}.csv"

    return table


def test_ray_data_gives_the_records_and_rejects_of_one_process(site, table):
    alone = site.json("import", table(600), "--name", "alone", "--workers", 1)
    spread = site.json("import", table(600), "--name", "spread", "--workers", 2)
    assert (spread["records"], spread["rejected"]) == (588, 12)
    assert spread["fingerprint"] == alone["fingerprint"]
    assert Path(spread["rejects_file"]).read_bytes() == Path(alone["rejects_file"]).read_bytes()


def test_an_import_killed_midway_leaves_the_earlier_version_and_no_other(site, table):
    first = site.json("import", table(5), "--name", "killed")
    before = list(site.store.open("killed").records())
    home = Path(first["path"]).parent
    with site.background("import", table(5000), "--name", "killed") as process:
        site.until(lambda: len(list(home.rglob("*.parquet"))) > 2)
        assert site.titled("ray::MapWorker")
        process.kill()
    assert site.store.versions("killed") == [1]
    assert list(site.store.open("killed").records()) == before
    site.until(lambda: not site.titled("ray::MapWorker"), 60)
    assert site.json("import", table(5), "--name", "killed") == first
    assert len(list(home.rglob("*.parquet"))) == 1


def test_an_import_that_is_told_to_stop_ends_cleanly_and_leaves_nothing(site, table):
    home = Path(site.store.home("stopped").path)
    with site.background("import", table(5000), "--name", "stopped") as process:
        site.until(lambda: any(home.rglob("*.parquet")))
        process.terminate()
        assert process.wait(60) == 130
    assert not any(home.rglob("*.parquet"))
