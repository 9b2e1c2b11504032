"""The HTTP application with real models and no Ray."""

import json
import socket
from contextlib import ExitStack
from dataclasses import asdict
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
from PIL import Image

from eyescribe import Predictor
from eyescribe_data.images import decode, encode
from harness import as_dicom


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
    assert codes(response) == [
        "synthetic_data",
        "forced",
        "unknown_keywords",
        "no_flow",
        "unchecked",
        "guessed",
    ]
    assert response.json()["warnings"][2].endswith("does not know these keywords: zebra.")


def test_the_same_pixels_give_the_same_answer_in_any_format(service, images):
    picture = decode(images[0])
    files = [images[0], as_dicom(images[0]), *(encode(picture, kind) for kind in ("TIFF", "BMP"))]
    answers = [service.post([file], "fused", explain=True).json() for file in files]
    assert np.shape(answers[0]["explanation"]["words"][0]["patches"]) == (1, 3, 3)
    assert answers[1:] == answers[:1] * 3


def test_keywords_come_alone_and_follow_the_threshold(service, images):
    every, best = (service.post(images, "fused", "keywords", threshold=t).json() for t in (0, 1))
    assert best["predicted_keywords"] == [] != every["predicted_keywords"]
    assert "report" not in every
    assert service.post(images, "fused", threshold=0).json()["keywords"] == every["keywords"]


def test_a_fundus_photograph_is_unfamiliar_to_an_ultrasound_model(service, eyes, public_data):
    photograph = min((public_data / "odir" / "preprocessed_images").iterdir()).read_bytes()
    scan = next(eyes.records()).images[0]
    caveats = service.post([scan, photograph]).json()["caveats"]
    assert {"code": "unfamiliar_images", "items": ["2"]} in caveats


def test_stalled_uploads_hold_no_place_in_the_queue(service, images):
    head = "POST /v1/models/tiny/reports HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n"
    head += "Content-Type: multipart/form-data; boundary=b\r\n\r\n--b"
    with ExitStack() as stack:
        address = "127.0.0.1", urlsplit(service.url).port
        stalled = [stack.enter_context(socket.create_connection(address, 40)) for _ in range(8)]
        for connection in stalled:
            connection.sendall(head.encode())
        assert service.post(images).status_code == 200
        assert {connection.recv(12) for connection in stalled} == {b"HTTP/1.1 408"}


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
        (post([b"x"] * 513), 413, "at most 512"),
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
        (post(images, "tiny", "corrections", keywords="a"), 422, "report is empty"),
        (post(images[:1] * 3), 422, "no training record had more than 2"),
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
