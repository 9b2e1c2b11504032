"""The dataset pages in a browser, and deleting a version."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from eyescribe_data.phantoms.cases import draw_patient
from raw_export import scanner_frame


def test_a_deletion_would_list_the_model_of_a_real_run(desk, eyes, trained):
    planned = desk.json("dataset", "delete", "eyes@1", "--dry-run")
    assert ("tiny", trained["run_id"]) in [(m["name"], m["run_id"]) for m in planned["models"]]
    assert desk.store.open("eyes@1") == eyes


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
    review = Path(built["review"]).parent
    assert (review, review.stat().st_mode & 0o077) == (fresh_site.home / "reviews/clinic", 0)
    page.goto(Path(built["review"]).as_uri())
    expect(page.locator("#eye-0012_2 .text")).to_have_text("<i>玻璃体后脱离</i>。")
    crop = page.get_by_alt_text("Crop")
    crop.scroll_into_view_if_needed()
    expect(crop).to_have_js_property("complete", True)
    assert crop.evaluate("image => image.naturalWidth") > 150
