import json
import shutil
from dataclasses import asdict

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from eyescribe import Predictor
from eyescribe.cluster.servers import free_port


@pytest.fixture(scope="module")
def url(site, trained, fused, remembering):
    with site.background("serve", "--port", free_port()) as process:
        yield json.loads(process.stdout.readline())["url"]
        process.terminate()  # as a service manager ends it; the demo's test ends with Ctrl-C
        assert process.wait(60) == 0


@pytest.fixture(scope="module")
def images(eyes):
    return next(eyes.records()).images


def post(url, images, model="tiny", **form):
    files = [("image", ("scan.jpg", image)) for image in images]
    return requests.post(f"{url}/v1/models/{model}/reports", files=files, data=form, timeout=60)


def test_champions_are_listed(url):
    assert requests.get(f"{url}/healthz", timeout=60).status_code == 200
    models = requests.get(f"{url}/v1/models", timeout=60).json()["models"]
    assert {"name": "tiny", "version": "1", "language": "zh", "synthetic": True} in models


def test_the_endpoint_writes_what_the_bundle_writes(url, trained, images):
    answer = post(url, images, keywords="pvd", flow=",,,9.8,,,,,").json()
    assert answer["report"] == Predictor(trained["model"]).predict(images).report
    assert (answer["model"]["version"], answer["keywords"]) == ("1", [])
    assert "synthetic" in answer["warnings"][0]
    assert "were not used" in answer["warnings"][1]


def test_three_kinds_of_model_answer_from_one_application(url, fused, remembering, images):
    flow = {"cra_psv": 4.5}
    for name, result in (("fused", fused), ("remembering", remembering)):
        predictor = Predictor(result["model"])
        for keywords in ("", "视网膜脱离, zebra"):
            answer = post(url, images, name, keywords=keywords, flow=json.dumps(flow)).json()
            expected = asdict(predictor.predict(images, keywords=keywords, flow=flow))
            assert answer.items() >= expected.items()
    warnings = post(url, images, "fused", keywords="视网膜脱离, zebra").json()["warnings"]
    assert warnings[1].endswith("does not know these words: zebra.")
    assert warnings[2].startswith("No blood flow was given")


def test_bad_requests_are_explained_and_harm_no_other(url, images):
    for response, status, reason in [
        (post(url, [images[0], images[0][:900]]), 422, "image 2 is damaged"),
        (post(url, [b""]), 422, "image 1 is damaged"),
        (post(url, []), 422, "image"),
        (post(url, images, flow="1,2"), 422, "nine values"),
        (post(url, images, "fused", keywords="a," * 1001), 422, "2,000 characters"),
        (post(url, images * 20), 413, "at most 32"),
        (post(url, images, model="tony"), 404, "Did you mean tiny"),
    ]:
        assert (response.status_code, reason in response.text) == (status, True)
    assert post(url, images).status_code == 200


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_the_pages_work_in_a_browser_with_no_outside_assets(url, images):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url)
        page.get_by_label("Model").select_option("tiny")
        upload = {"name": "scan.jpg", "mimeType": "image/jpeg", "buffer": images[0]}
        page.get_by_label("Images").set_input_files(upload)
        page.get_by_role("button", name="Write report").click()
        expected = post(url, images[:1]).json()["report"]
        expect(page.locator("#report")).to_have_text(expected, timeout=60_000)
        page.get_by_label("Model").select_option("fused")
        page.get_by_label("Keywords").fill("<b>pvd</b>")
        page.get_by_role("button", name="Write report").click()
        expect(page.locator("#keywords")).to_have_text(
            "Keywords (expert): <b>pvd</b>", timeout=60_000
        )
        page.get_by_text("API reference").click()
        expect(page.get_by_text("Write Report")).to_be_visible(timeout=60_000)
    assert all(address.startswith((url, "data:")) for address in requested)
