"""Imports on Ray Data, and the dataset pages in a browser."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from eyescribe_data.phantoms.cases import draw_patient
from raw_export import scanner_frame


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
    with site.background("import", table(20_000), "--name", "killed") as process:
        site.until(lambda: len(list(home.rglob("*.parquet"))) > 2)
        process.kill()
    assert site.store.versions("killed") == [1]
    assert list(site.store.open("killed").records()) == before
    site.until(lambda: not site.titled("ray::MapWorker"), 60)
    assert site.json("import", table(5), "--name", "killed") == first
    assert len(list(home.rglob("*.parquet"))) == 1


def test_an_import_that_is_told_to_stop_ends_cleanly_and_leaves_nothing(site, table):
    home = Path(site.store.home("stopped").path)
    with site.background("import", table(20_000), "--name", "stopped") as process:
        site.until(lambda: any(home.rglob("*.parquet")))
        process.terminate()
        assert process.wait(60) == 130
    assert not any(home.rglob("*.parquet"))


def test_a_deletion_would_list_the_model_and_features_of_a_real_run(site, eyes, trained):
    planned = site.json("dataset", "delete", "eyes@1", "--dry-run")
    assert ("tiny", trained["run_id"]) in [(m["name"], m["run_id"]) for m in planned["models"]]
    assert any(Path(cache, "grid.json").exists() for cache in planned["caches"])
    assert site.store.open("eyes@1") == eyes


def test_the_statistics_page_plots_chinese_findings_as_text(fresh_site, page):
    fresh_site.add(
        "eyes", lambda record: replace(record, keywords=["<b>混浊</b>", *record.keywords])
    )
    figures = fresh_site.json("dataset", "stats", "eyes", "--out", "stats.html")
    page.goto((fresh_site.folder / "stats.html").as_uri())
    expect(page.locator("#findings td").first).to_have_text("<b>混浊</b>")
    expect(page.locator("#flow figure")).to_have_count(9)
    widths = [bar.bounding_box()["width"] for bar in page.locator("#findings .bar").all()]
    counts = list(figures["findings"].values())
    assert [45 * width / widths[0] for width in widths] == pytest.approx(counts, abs=0.1)


def test_the_review_page_shows_the_crop_and_the_text(fresh_site, page):
    raw, rng = fresh_site.folder / "raw", np.random.default_rng(0)
    raw.mkdir()
    scanner_frame(draw_patient(rng)[0], "", rng).image.save(raw / "0012_2.jpg")
    (raw / "0012.txt").write_bytes("超声提示：右眼<i>PVD</i>".encode("gbk"))
    built = fresh_site.json("dataset", "build", raw, "--name", "clinic", "--encoding", "gbk")
    assert (built["records"], built["held"], built["language"]) == (1, 0, "zh")
    page.goto(Path(built["review"]).as_uri())
    expect(page.locator("#eye-0012_2 .text")).to_have_text("<i>玻璃体后脱离</i>。")
    crop = page.get_by_alt_text("Crop")
    crop.scroll_into_view_if_needed()
    expect(crop).to_have_js_property("complete", True)
    assert crop.evaluate("image => image.naturalWidth") > 150
