"""The HTTP application and its page, with real models and no Ray."""

import asyncio
import json
import socket
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import asdict

import numpy as np
import pytest
import requests
import uvicorn
from PIL import Image
from playwright.sync_api import expect

from eyescribe import Predictor
from eyescribe.inference.predictor import Model
from eyescribe.serving.access import Access
from eyescribe.serving.drafting import draft
from eyescribe.serving.metrics import Metrics
from eyescribe.serving.options import Service
from eyescribe.serving.releases import Releases
from eyescribe.serving.routes import build_api
from eyescribe_data.images import decode, encode
from harness import as_dicom


async def serve(settings, options, listener, started):
    """Does the part of Serve's gateway and one replica. `started` is given the server."""
    models, metrics = {}, Metrics()

    async def load(source):
        models[source] = Model(source.fetch(settings), "cpu")
        return models[source].metadata

    async def ask(request):
        [report] = draft(models[request.source], [request])
        metrics.count_draft(report, 1)
        return report

    releases = Releases(settings, options, load)
    await releases.start()
    api = build_api(options, Access(), releases, metrics, ask)
    started.set_result(server := uvicorn.Server(uvicorn.Config(api, log_config=None)))
    await server.serve([listener])


@pytest.fixture(scope="module")
def service(desk, trained, fused, remembering, endpoint_at):
    options = Service(upload_mib=2, megapixels=4, corrections=str(desk.folder / "saved"))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        serving = thread.submit(
            asyncio.run, serve(desk.settings, options, listener, started := Future())
        )
        next(as_completed([serving, started])).result()
        yield endpoint_at(f"http://127.0.0.1:{listener.getsockname()[1]}")
        started.result().should_exit = True


@pytest.fixture(scope="module")
def images(eyes):
    return next(eyes.records()).images


def codes(response):
    return [caveat["code"] for caveat in response.json()["caveats"]]


def test_champions_are_listed(service):
    assert service.get("/healthz").status_code == 200
    models = {model["name"]: model for model in service.get("/v1/models").json()["models"]}
    assert models["tiny"].items() >= {"version": "1", "language": "zh", "synthetic": True}.items()
    assert models["fused"]["known_keywords"] and models["fused"]["reads_flow"]


def test_three_kinds_of_model_write_what_their_bundles_write(
    service, trained, fused, remembering, images
):
    flow = {"cra_psv": 4.5}
    for name, result in (("tiny", trained), ("fused", fused), ("remembering", remembering)):
        predictor = Predictor(result["model"])
        for keywords in ("", "视网膜脱离, zebra"):
            answer = service.post(images, name, keywords=keywords, flow=json.dumps(flow)).json()
            expected = asdict(predictor.predict(images, keywords=keywords, flow=flow))
            assert answer.items() >= expected.items()
            assert (answer["draft"], answer["model"]["version"]) == (True, "1")
    response = service.post(images, "fused", keywords="zebra")
    assert codes(response) == ["synthetic_data", "unknown_keywords", "no_flow"]
    assert response.json()["warnings"][1].endswith("does not know these keywords: zebra.")


def test_the_same_pixels_give_the_same_answer_in_any_format(service, images):
    picture = decode(images[0])
    files = [images[0], as_dicom(images[0]), *(encode(picture, kind) for kind in ("TIFF", "BMP"))]
    answers = [service.post([file], "fused", explain=True).json() for file in files]
    assert np.shape(answers[0]["explanation"]["words"][0]["patches"]) == (1, 3, 3)
    assert answers[1:] == answers[:1] * 3


def test_keywords_come_alone_and_follow_the_threshold(service, images):
    every, best = (service.post(images, "fused", "keywords", threshold=t).json() for t in (0, 1))
    assert (
        best["predicted_keywords"] == every["predicted_keywords"][:1] != every["predicted_keywords"]
    )
    assert "report" not in every
    assert service.post(images, "fused", threshold=0).json()["keywords"] == every["keywords"]


def test_a_fundus_photograph_is_unfamiliar_to_an_ultrasound_model(service, eyes, public_data):
    photograph = min((public_data / "odir" / "preprocessed_images").iterdir()).read_bytes()
    scan = next(eyes.records()).images[0]
    caveats = service.post([scan, photograph]).json()["caveats"]
    assert {"code": "unfamiliar_images", "items": ["2"]} in caveats


def test_bad_requests_are_explained(service, images):
    post, address = service.post, f"{service.url}/v1/models/tiny/reports"
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    opening = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'

    def raw(body, headers=form):
        return requests.post(address, body, headers=headers, timeout=60)

    for response, status, reason in [
        (post([images[0], images[0][:900]]), 422, "image 2 is damaged"),
        (post([as_dicom(images[0])[:900]]), 422, "image 1 is damaged"),
        (post([b""]), 422, "image 1 is damaged"),
        (post([b"%PDF-1.7"]), 422, "not a JPEG"),
        (post([]), 422, "image: send a file"),
        (post([], image="scan.jpg"), 422, "image: send a file"),
        (post([encode(Image.new("1", (9000, 9000)))]), 422, "80,000,000 pixels"),
        (post([encode(Image.new("1", (1500, 1500)))] * 2), 422, "4,000,000 pixels"),
        (post(images[:1] * 33), 413, "at most 32"),
        (post([bytes(30 << 20)]), 413, "larger than 2 MiB"),
        (raw(iter([opening, *[bytes(1 << 20)] * 5])), 413, "larger than 2 MiB"),
        (raw(b"no form"), 400, "multipart"),
        (raw(opening + images[0]), 422, "image"),
        (raw(images[0], {"Content-Type": "application/json"}), 422, "image"),
        (post(images, flow="1,2"), 422, "nine values"),
        (post(images, flow="nan,,,,,,,,"), 422, "Write a number"),
        (post(images, flow='{"oa_psv": NaN}'), 422, "Write a number"),
        (post(images, flow='{"\\ud800": 1}'), 422, "Unknown blood-flow value"),
        (post(images, flow='{"a":' + "[" * 990), 422, "nine values"),
        (post(images, threshold="nan"), 422, "threshold"),
        (post(images, "fused", keywords="a," * 1001), 422, "2,000 characters"),
        (post(images, "tiny", "keywords"), 422, "predicts no keywords"),
        (post(images, "tiny", "corrections", report="a", eye="third"), 422, "not an eye"),
        (post(images, "tony"), 404, "Did you mean tiny"),
    ]:
        assert (response.status_code, reason in response.json()["detail"]) == (status, True), reason
    assert post(images).status_code == 200


@pytest.mark.parametrize("header", [{"Origin": "https://other.test"}, {"Host": "other.test"}])
def test_without_a_token_other_sites_are_refused(service, header):
    assert requests.get(f"{service.url}/v1/models", headers=header, timeout=60).status_code == 403


def test_schemathesis_finds_no_server_error(desk, service, images, tmp_path):
    """With a real model and scan in most requests, or none would get past the first check."""
    (tmp_path / "scan").write_bytes(images[0])
    (tmp_path / "hooks.py").write_text(
        "import itertools, pathlib, schemathesis\n"
        "turns = itertools.cycle([True, True, False])\n"
        "@schemathesis.hook\n"
        "def before_call(context, case, kwargs):\n"
        "    if isinstance(case.body, dict) and case.path_parameters and next(turns):\n"
        "        case.path_parameters['name'] = 'fused'\n"
        "        case.body['image'] = [pathlib.Path('scan').read_bytes()]\n"
    )
    before = service.metric("eyescribe_drafts_total", model="fused")
    done = desk.run(
        "run", f"{service.url}/openapi.json", "--seed=0", "--max-examples=40", "--workers=2",
        "--checks=not_a_server_error,response_schema_conformance,content_type_conformance",
        "--phases=coverage,fuzzing",
        program="schemathesis", cwd=tmp_path, SCHEMATHESIS_HOOKS="hooks", PYTHONPATH=str(tmp_path),
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
    assert service.metric("eyescribe_drafts_total", model="fused") > before + 10
    assert service.metric("eyescribe_requests_total", status="500") == 0


def drop(page, files):
    transfer = page.evaluate_handle(
        """(files) => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files) transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",  # noqa: E501
        [[name, list(content)] for name, content in files.items()],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})


def test_a_clinician_corrects_a_draft_and_it_can_be_imported(desk, service, images, page, tmp_path):
    requested, faults = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(service.url)
    page.get_by_label("Model").select_option("fused")
    drop(page, {"scan.dcm": as_dicom(images[0]), "<i>notes</i>": b"text"})
    first, report = service.post(images[:1], "fused").json(), page.get_by_label("Your version")
    expect(report).to_have_value(first["report"])
    expect(page.locator("#words")).to_have_text(first["report"])
    expect(page.get_by_role("alert")).to_contain_text("<i>notes</i>: the image is damaged")
    expect(page.locator("#chips li")).to_contain_text(first["keywords"])

    page.get_by_label("Threshold").fill("0.99")
    best = first["predicted_keywords"][0]["keyword"]
    expect(page.locator("#status")).to_contain_text("has changed")
    for keyword in ("<img src=x>", "视网膜脱离" if best != "视网膜脱离" else "玻璃体混浊"):
        page.get_by_label("Another keyword").fill(keyword)
        page.keyboard.press("Enter")
    page.get_by_label(f"Remove {best}", exact=True).click()
    page.get_by_label("CRA PSV").fill("4,5")
    page.get_by_role("button", name="Write again").click()
    keywords = page.locator("#chips li").evaluate_all("chips => chips.map(chip => chip.keyword)")
    assert {"<img src=x>", keyword} <= set(keywords) and best not in keywords
    second = service.post(
        images[:1], "fused", keywords=",".join(keywords), flow=",,,4.5,,,,,", explain=True
    ).json()
    expect(page.locator("#warnings li")).to_have_text(second["warnings"])
    expect(report).to_have_value(second["report"])
    assert page.locator("img").count() == 1

    page.locator("#words span").nth(2).hover()
    pixels = page.evaluate(
        "[...document.querySelector('canvas').getContext('2d').getImageData(0, 0, 3, 3).data]"
    )
    weights = np.ravel(second["explanation"]["words"][2]["patches"])
    assert pixels[3::4] == pytest.approx(255 * 0.7 * weights / weights.max(), abs=1)
    page.screenshot(path=tmp_path / "english.png", full_page=True)

    edited = "左眼玻璃体<b>混浊</b>。\n复查。"
    report.fill(edited)
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == edited
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="New case").click()
    expect(report).to_have_value(edited)

    page.get_by_role("button", name="中文").click()
    expect(page.locator("#warnings")).to_contain_text("不认识这些关键词：<img src=x>")
    page.get_by_text("保存以用于再训练").click()
    page.get_by_label("患者编号").fill("p-17")
    page.get_by_label("眼别").select_option("left")
    page.get_by_role("button", name="保存", exact=True).click()
    expect(page.locator("#done")).to_have_text("已保存。")
    page.screenshot(path=tmp_path / "chinese.png", full_page=True)
    desk.json("import", "saved/fused", "--name", "corrected")
    [record] = (r for r in desk.store.open("corrected").records() if r.patient_id == "p-17")
    assert (record.report, record.keywords, record.eye) == (edited, keywords, "left")
    assert record.blood_flow["cra_psv"] == 4.5

    page.get_by_role("button", name="新病例").click()
    expect(page.locator("#draft")).to_be_hidden()
    expect(page.get_by_label("CRA PSV")).to_have_value("")
    page.get_by_text("API 文档").click()
    expect(page.get_by_text("Write Report")).to_be_visible()
    assert faults == []
    assert all(url.removeprefix("blob:").startswith((service.url, "data:")) for url in requested)
