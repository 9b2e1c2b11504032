import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Barrier, Thread

import pytest

from eyescribe.cluster.local import free_port
from eyescribe.erasure.withdrawal import withdraw
from eyescribe.settings import Settings
from eyescribe.tracking.client import open_client
from eyescribe.tracking.leases import Leases
from eyescribe_data import DatasetStore, phantoms
from eyescribe_data.s3 import create_object
from eyescribe_data.storage import Location

RECORDS = list(phantoms.generate(3, "en"))


@pytest.fixture(scope="module")
def s3(seaweed, tmp_path_factory):
    with (
        seaweed("127.0.0.1", tmp_path_factory.mktemp("s3"), "clinic") as variables,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in variables.items():
            patch.setenv(name, value)
        yield variables


def test_imports_that_end_together_each_get_a_version(s3):
    store, together = DatasetStore("s3://clinic/race"), Barrier(6)

    def add(number):
        def records():
            yield from (replace(record, report=f"report {number}") for record in RECORDS)
            together.wait(60)

        return store.add("eyes", records(), language="en").manifest.version

    with ThreadPoolExecutor(6) as pool:
        versions = list(pool.map(add, range(6)))
    assert sorted(versions) == [1, 2, 3, 4, 5, 6]
    stored = [next(store.open(f"eyes@{version}").records()).report for version in versions]
    assert stored == [f"report {number}" for number in range(6)]


@pytest.mark.parametrize("fault", ["lost reply", "conflict"])
def test_a_first_write_outlasts_a_fault_and_a_second_is_refused(s3, monkeypatch, fault):
    faults = [fault]

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            now = faults.pop() if faults and self.command == "PUT" else None
            status, content = 409, b"<Error><Code>ConditionalRequestConflict</Code></Error>"
            if now != "conflict":
                store = HTTPConnection(s3["AWS_ENDPOINT_URL"].removeprefix("http://"))
                store.request(self.command, self.path, body, dict(self.headers))
                status, content = (reply := store.getresponse()).status, reply.read()
            self.close_connection = now == "lost reply"
            if not self.close_connection:
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_PUT

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        Thread(target=proxy.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        made = [create_object("clinic", fault, content) for content in (b"ours", b"theirs")]
        proxy.shutdown()
    assert (made, faults) == ([True, False], [])


def test_a_killed_imports_records_go_once_they_are_old(s3, monkeypatch):
    store = DatasetStore("s3://clinic/killed")
    left = store.home("eyes") / "0123456789ab" / "part-00000.parquet"
    left.write(b"a patient's records")
    first = store.add("eyes", RECORDS, language="en")
    assert left.exists()  # it could be an import under way

    monkeypatch.setattr("eyescribe_data.store.ABANDONED_S", 0)
    time.sleep(1)
    store.delete(store.add("eyes", RECORDS[:2], language="en"))
    assert not left.exists()
    assert len(list(first.records())) == 3
    assert store.versions("eyes") == [1]


def test_two_machines_withdraw_at_once_and_neither_patient_stays(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("EYESCRIBE_PSEUDONYM_KEY", "one key for both machines")
    storage, tracking = Location.of("s3://clinic/withdrawn"), f"sqlite:///{tmp_path}/mlflow.db"
    machines = [Settings(tmp_path / home, storage, tracking) for home in "ab"]
    records = [replace(r, patient_id=patient) for r, patient in zip(RECORDS, "abc", strict=True)]
    machines[0].datasets.add("eyes", records, language="en")
    for settings in machines:
        settings.home.mkdir(exist_ok=True)
        open_client(settings)
    with ThreadPoolExecutor() as pool:
        list(pool.map(withdraw, machines, ["eyes"] * 2, [["a"], ["b"]]))
    versions = machines[0].datasets.every_version("eyes")
    assert {record.patient_id for version in versions for record in version.records()} == {"c"}


def test_a_lease_holds_against_another_machine(s3, tmp_path):
    here, there = (
        Leases(Settings(tmp_path / home, Location.of("s3://clinic/leases"), "")) for home in "ab"
    )
    with here.hold("run") as ours, there.hold("run") as theirs:
        assert (ours, theirs) == (True, False)
    assert here.keys() == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"EYESCRIBE_STORAGE": "s3://absent/eyes"}, "has no bucket absent"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "refuses the bucket clinic"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no credentials"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:{port}"}, "Cannot reach the bucket clinic"),
    ],
)
def test_a_bucket_that_cannot_be_used_is_refused_with_the_cause(s3, fresh_site, change, cause):
    variables = {"EYESCRIBE_STORAGE": "s3://clinic/eyes"} | change
    port = free_port()
    done = fresh_site.run(
        "dataset", "list", **{k: v.format(port=port) for k, v in variables.items()}
    )
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert cause in done.stderr
