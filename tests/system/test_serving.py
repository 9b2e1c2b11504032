"""What Ray Serve adds to the application: replicas, batches, a queue and logs."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import pytest
from ray.serve._private.constants import RAY_SERVE_QUEUE_LENGTH_CACHE_TIMEOUT_S

from eyescribe import Predictor
from eyescribe.cluster.local import free_port

QUEUE = 12
# The long wait lets requests that are sent together meet in one batch on any machine.
SETTINGS = [f"queue={QUEUE}", "batch_wait_ms=400", "max_replicas=1", "upload_mib=2", "megapixels=4"]


@pytest.fixture(scope="module")
def service(site, trained, fused, remembering, endpoint_at):
    flags = "--port", free_port(), "--corrections", "saved", *(f"--set={s}" for s in SETTINGS)
    with site.background("serve", *flags) as process:
        yield endpoint_at(json.loads(process.stdout.readline())["url"])
        process.terminate()  # as a service manager ends it; the demo's test ends with Ctrl-C
        assert process.wait(60) == 0


@pytest.fixture(scope="module")
def images(eyes):
    return next(eyes.records()).images


def test_replicas_write_what_the_bundles_write(service, trained, fused, remembering, images):
    for name, result in (("tiny", trained), ("fused", fused), ("remembering", remembering)):
        expected = asdict(Predictor(result["model"]).predict(images))
        assert service.post(images, name).json().items() >= expected.items()
    assert service.post([bytes(30 << 20)]).status_code == 413


def test_a_corrupt_request_harms_none_of_its_batch(service, eyes, trained):
    records = [record.images for record in eyes.records()][:7]
    alone = [Predictor(trained["model"]).predict(images).report for images in records]
    assert len(set(alone)) > 1

    def in_batches_over_four():
        total = service.metric("eyescribe_batch_size_count")
        return total - service.metric("eyescribe_batch_size_bucket", le="4.0")

    before = in_batches_over_four()
    with ThreadPoolExecutor(8) as pool:
        corrupt, *good = pool.map(service.post, [[records[0][0][:900]], *records])
    assert (corrupt.status_code, [response.status_code for response in good]) == (422, [200] * 7)
    assert [response.json()["report"] for response in good] == alone
    assert in_batches_over_four() > before
    assert service.post(records[0]).json()["report"] == alone[0]


def test_a_full_queue_answers_503_and_recovers(site, service, images):
    """After a lull and with a stalled gateway, the whole burst gathers in Serve's proxy first."""
    [gateway] = site.titled("ray::ServeReplica:eyescribe:gateway")
    time.sleep(RAY_SERVE_QUEUE_LENGTH_CACHE_TIMEOUT_S + 1)
    with ThreadPoolExecutor(3 * QUEUE) as pool:
        gateway.suspend()
        responses = pool.map(service.post, [images] * 3 * QUEUE)
        time.sleep(2)
        gateway.resume()
    refused = [response for response in responses if response.status_code != 200]
    assert 0 < len(refused) <= 2 * QUEUE
    assert {(r.status_code, r.headers["Retry-After"]) for r in refused} == {(503, "2")}
    assert all("The queue is full" in response.text for response in refused)
    assert service.metric("eyescribe_requests_total", status="503") == len(refused)
    assert service.post(images).status_code == 200


def test_no_text_or_image_reaches_a_log(site, service, images):
    report = service.post(images, "fused", keywords="private-keyword").json()["report"]
    service.post([b"private-image"], flow="private-flow")
    service.post([b"private-image"], "fused", "corrections", report="private-report")
    [raylet] = site.titled("raylet --raylet_socket_name")
    folder = Path(re.search(r"--log_dir=(\S+)", " ".join(raylet.cmdline()))[1])
    logs = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    assert b"Serving fused" in logs
    for secret in (b"private-", report[:8].encode(), images[0][-40:]):
        assert secret not in logs
