"""A pilot on Ray Serve, over TLS, whose gateway and archive are killed."""

import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
import requests

from eyescribe.cluster.local import free_port
from eyescribe_data.archive.reports import report_in
from harness import Clinician, as_passed, self_signed
from pacs import CREDENTIALS, PASSWORD, Study


def test_a_signed_report_outlasts_the_gateway_and_the_archive(
    site, orthanc, trained, eyes, tmp_path
):
    self_signed(tmp_path)
    # The cluster was started without the credentials, and its other tests have no users.
    own = CREDENTIALS | {"EYESCRIBE_STORAGE": str(tmp_path / "storage")}
    token = json.loads(site.run("user", "add", "Ann", "--json", **own).stdout)["token"]
    flags = [
        as_passed(trained["model"], tmp_path / "passed"),
        "--archive",
        orthanc.url,
        "--set=archive_seconds=1",
    ]
    flags += ["--port", free_port(), "--tls-cert", tmp_path / "cert.pem", "--tls-key"]
    assert "its own key" in site.run("serve", *flags, tmp_path / "cert.pem", **own).stderr
    flags.append(tmp_path / "key.pem")
    wrong = own | {"EYESCRIBE_ARCHIVE_PASSWORD": "wrong"}
    assert "refuses the credentials" in site.run("serve", *flags, **wrong).stderr

    orthanc.add((study := Study(0)).image(next(eyes.records()).images[0]))
    with site.background("serve", *flags, **own) as process:
        url = json.loads(process.stdout.readline())["url"]
        ann = Clinician(url, token, verify=tmp_path / "cert.pem")
        with pytest.raises(requests.ConnectionError):
            requests.get(f"{url.replace('https', 'http')}/healthz", timeout=60)
        opened = ann.open(ann.studies(1)[0])
        assert opened["drafts"][0]["draft"]
        orthanc.kill()
        assert ann.sign(opened, left="private-玻璃体混浊。").json()["status"] == "waiting"
        [gateway] = site.titled("ray::ServeReplica:eyescribe:gateway")
        gateway.kill()
        orthanc.start()

        def is_sent():
            with suppress(requests.RequestException, KeyError):
                return ann.studies()[0]["status"] == "sent"

        site.until(is_sent)
        assert PASSWORD not in json.dumps(site.applications())
    [report] = orthanc.files(study, "SR")
    assert report_in(report).passages == [("left", "private-玻璃体混浊。")]
    assert orthanc.requests("POST /dicom-web") == 2

    [raylet] = site.titled("raylet --raylet_socket_name")
    folder = Path(re.search(r"--log_dir=(\S+)", " ".join(raylet.cmdline()))[1])
    logs = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    secrets = "private-", "Quillfeather", "MRN77", "ACC88", study.uid, PASSWORD, token
    assert [secret for secret in secrets if secret.encode() in logs] == []
