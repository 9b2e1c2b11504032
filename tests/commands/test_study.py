"""A study from its creation to its summary, in a browser. The scores follow a rule."""

import csv
import json
import re
from contextlib import contextmanager

import pytest
import requests
from playwright.sync_api import expect

from eyescribe import Predictor
from eyescribe.cluster.local import free_port
from eyescribe.rating.store import ReaderStudies
from eyescribe_data.storage import Location
from eyescribe_data.text import normalise as plain

RATER = "=甲 <b>&"
SCORES = {"true": 5, "generated": 3, "without_keywords": 2, "with_keywords": 4}


@pytest.fixture(scope="module")
def design(desk, fused):
    created = desk.json("study", "create", "first", fused["model"], "--data", "eyes", "--cases", 3)
    assert (created["parts"], created["items"]) == (["quality", "interpretability"], 12)
    return ReaderStudies(Location.of(desk.home / "storage")).open("first").design


@contextmanager
def served(desk, *names):
    raters = (f"--rater={name}" for name in names)
    with desk.background("study", "serve", "first", "--port", free_port(), *raters) as process:
        yield json.loads(process.stdout.readline())["links"], process


def test_two_raters_complete_a_study_across_a_kill(desk, design, page, tmp_path):
    items, skeletons = {item.token: item for item in design.items()}, set()

    def rate(count, harsher=0):
        for _ in range(count):
            item = items[page.locator("[name=token]").input_value()]
            page.wait_for_load_state()
            assert page.locator("img").first.evaluate("image => image.naturalWidth") > 100
            expect(page.locator("#report")).to_have_text(item.report)
            expect(page.locator("#keywords b")).to_have_text(item.keywords)
            if item.part == "quality" and not harsher:
                sent = requests.get(page.url, timeout=30)
                assert item.case.id not in sent.text
                rest = sent.text.replace(item.report, "").replace(item.token, "")
                rest = re.sub(r"(?s)<div id=\"images\">.*?</div>|\d", "", rest)
                skeletons.add((rest, *sent.headers))
            page.keyboard.press(str(SCORES[item.condition] - harsher))
            with page.expect_navigation():
                page.keyboard.press("Enter")

    with served(desk, RATER) as (links, process):
        page.goto(links[RATER])
        rate(4)
        process.kill()
    with served(desk, f" {RATER.upper()}. ", "乙") as (links, _):
        assert list(links) == [RATER, "乙"]
        page.goto(links[RATER])
        expect(page.get_by_text(f"5 of 6, rated by {RATER}")).to_be_visible()
        rate(8)
        expect(page.get_by_text("All your ratings are saved")).to_be_visible()
        page.goto(links["乙"])
        rate(12, harsher=1)
    assert len(skeletons) == 1

    summary = desk.json("study", "summary", "first", "--out", tmp_path / "ratings.csv")
    quality, interpretability = summary["quality"], summary["interpretability"]
    assert [one["mean"] for one in quality["conditions"].values()] == [4.5, 2.5]
    assert (quality["difference"]["value"], interpretability["difference"]["value"]) == (-2, 2)
    assert 0 < quality["agreement"]["value"] < 1
    with (tmp_path / "ratings.csv").open(encoding="utf-8-sig") as file:
        assert [row["rater"] for row in csv.DictReader(file)] == [f"'{RATER}"] * 12 + ["乙"] * 12
    assert "generated minus true" in desk.run("study", "summary", "first").stdout
    assert desk.json("study", "list")["studies"][0]["ratings"] == 24


def test_only_the_next_item_can_be_seen_or_rated_and_only_once(desk, fused):
    desk.json("study", "create", "second", fused["model"], "--data", "eyes", "--cases", 1)
    study = ReaderStudies(Location.of(desk.home / "storage")).open("second")
    first, *_, last = study.design.order_for("Rater 1")
    with desk.background("study", "serve", "second", "--port", free_port()) as process:
        url = json.loads(process.stdout.readline())["url"]

        def rate(item, score):
            form = {"token": item.token, "score": score}
            return requests.post(url, form, timeout=30).status_code

        def image(item):
            return requests.get(f"{url}images/{item.token}/0", timeout=30).status_code

        assert (image(first), image(last)) == (200, 404)
        guessed = url.replace(url.split("/")[-2], "guess")
        assert requests.get(guessed, timeout=30).status_code == 404
        assert "rated by Rater 1" in requests.get(url, {"rater": "Another"}, timeout=30).text
        assert [rate(last, 1), rate(first, 6), rate(first, 4), rate(first, 2)] == [
            200,
            422,
            200,
            200,
        ]
    assert [(r.condition, r.score) for r in study.ratings()] == [(first.condition, 4)]


def test_raters_see_the_draft_that_a_clinician_sees(desk, eyes, composed):
    desk.json("study", "create", "third", composed["model"], "--data", "eyes", "--cases", 3)
    cases = ReaderStudies(Location.of(desk.home / "storage")).open("third").design.cases
    records, predictor = {r.id: r for r in eyes.records()}, Predictor(composed["model"])
    for case, own in ((case, records[case.id]) for case in cases):
        draft = predictor.predict(own.images, eye=own.eye, flow=own.blood_flow, anyway=True).report
        assert plain(case.generated).replace(" ", "") == plain(draft).replace("\n", "")
        assert "模型仅评估了" in case.true


def test_beyond_this_machine_a_study_needs_tls_or_a_proxy_that_has_it(fresh_site):
    done = fresh_site.run("study", "serve", "any", "--host", "0.0.0.0", COLUMNS="200")
    assert (done.returncode, "--behind-proxy" in done.stderr) == (2, True), done.stderr
