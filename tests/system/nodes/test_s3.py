import json
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Barrier, Thread

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eyescribe.cluster.local import free_port
from eyescribe.erasure.withdrawal import withdraw
from eyescribe.settings import Settings
from eyescribe.tracking.client import open_client
from eyescribe.tracking.leases import Leases
from eyescribe_data import DatasetStore, phantoms
from eyescribe_data.s3 import create_object, filesystem_of
from eyescribe_data.shards import RowReader, Shards, noticing_damage
from eyescribe_data.storage import Location
from harness import self_signed

RECORDS = list(phantoms.generate(3, "en"))


LIMITED = {"AWS_ACCESS_KEY_ID": "ward", "AWS_SECRET_ACCESS_KEY": "ward-secret"}


@pytest.fixture(scope="module")
def site_tls(tmp_path_factory):
    """A port, and the folder of a certificate that nobody else trusts."""
    folder = tmp_path_factory.mktemp("tls")
    self_signed(folder)
    return free_port(), folder


@pytest.fixture(scope="module")
def s3(seaweed, site_tls, tmp_path_factory):
    (port, tls), folder = site_tls, tmp_path_factory.mktemp("s3")
    keys = dict(zip(("accessKey", "secretKey"), LIMITED.values(), strict=True))
    # Unlike Amazon, SeaweedFS deletes several keys at once only for a writer of the whole bucket.
    actions = ["Read:clinic/ward/*", "List:clinic/ward/*", "Write:clinic"]
    ward = {"name": "ward", "credentials": [keys], "actions": actions}
    (folder / "users.json").write_text(json.dumps({"identities": [ward]}))
    flags = f"-s3.port.https={port}", f"-s3.cert.file={tls}/cert.pem", f"-s3.key.file={tls}/key.pem"
    with (
        seaweed("127.0.0.1", folder, "clinic", "-s3.config=users.json", *flags) as variables,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in variables.items():
            patch.setenv(name, value)
        yield variables


@pytest.fixture
def route_through(s3, monkeypatch):
    """Sends the rest of a test's requests to a handler that stands before the store."""

    def route(handler):
        proxy = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        Thread(target=proxy.serve_forever, daemon=True).start()
        stack.callback(proxy.shutdown)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        filesystem_of.cache_clear()  # a filesystem keeps the address that it was made with
        stack.callback(filesystem_of.cache_clear)

    monkeypatch.setattr(ThreadingHTTPServer, "request_queue_size", 32)
    with ExitStack() as stack:
        yield route


@pytest.fixture
def relay(s3, route_through):
    """Calls `meanwhile` with each read that the store has answered, before its reply is sent.

    What it returns is sent in place of the reply's content.
    """

    def through(meanwhile):
        class Proxy(BaseHTTPRequestHandler):
            def do_GET(self):
                store = HTTPConnection(s3["AWS_ENDPOINT_URL"].removeprefix("http://"))
                store.request(self.command, self.path, headers=dict(self.headers))
                content = (reply := store.getresponse()).read()
                content = meanwhile(self) or content
                self.send_response_only(reply.status)
                for header in reply.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(content)

            do_HEAD = do_GET

        route_through(Proxy)

    return through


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
def test_a_first_write_outlasts_a_fault_and_a_second_is_refused(s3, route_through, fault):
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

    route_through(Proxy)
    made = [create_object("clinic", fault, content) for content in (b"ours", b"theirs")]
    assert (made, faults) == ([True, False], [])


def replacing(file, content, after):
    """Another machine writes `file` as soon as the store has answered `after` requests."""
    direct, answered = file.filesystem, count(1)

    def meanwhile(_):
        if next(answered) == after:
            with direct.open_output_stream(file.path) as stream:
                stream.write(content)

    return meanwhile


@pytest.mark.parametrize("new", [b"[]", b'["a longer list"]'])
def test_a_file_that_is_replaced_while_it_is_read_comes_whole(s3, relay, new):
    file = Location.of("s3://clinic/replaced.json")
    file.write(old := b'["old"]')
    relay(replacing(file, new, after=1))
    assert [file.read(), file.read()] in ([old, new], [new, new])


@pytest.mark.parametrize("after", [1, 2, 3])
def test_a_shard_that_gets_its_checksums_while_it_is_read_comes_whole(s3, relay, after):
    shards = Shards(Location.of("s3://clinic/checksums"), 40)
    table = pa.table(
        {"id": [*map(str, range(40))], "image": [bytes([n]) * 99_000 for n in range(40)]}
    )
    shards.write(0, table)
    new, old = shards.file(0).read(), pa.BufferOutputStream()
    pq.write_table(table, old, row_group_size=4, compression="none")
    shards.file(0).write(old.getvalue())
    relay(replacing(shards.file(0), new, after))
    assert shards.read(0).equals(table)


def test_a_reply_that_breaks_off_is_asked_for_again(s3, relay):
    file, broken = Location.of("s3://clinic/broken.json"), [b'["wh'] * 2
    file.write(b'["whole"]')
    relay(lambda _: broken and broken.pop())
    assert (file.read(), broken) == (b'["whole"]', [])


def test_a_store_that_is_away_is_not_taken_for_a_missing_or_damaged_file(s3, monkeypatch):
    file = Location.of("s3://away/absent.json")  # a filesystem of its own, for another address
    with pytest.raises(FileNotFoundError):
        Location.of("s3://clinic/absent.json").read()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr("eyescribe_data.s3.ATTEMPTS", 2)
    with pytest.raises(OSError, match="Could not connect") as raised, noticing_damage(file, ""):
        file.read()
    assert raised.type is OSError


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


def test_a_versioned_bucket_keeps_no_old_version_of_a_withdrawn_patient(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("EYESCRIBE_PSEUDONYM_KEY", "a key of this test alone")
    client, bucket = boto3.client("s3"), {"Bucket": "versioned"}
    client.create_bucket(**bucket)
    client.put_bucket_versioning(**bucket, VersioningConfiguration={"Status": "Enabled"})
    settings = Settings(
        tmp_path, Location.of("s3://versioned/a"), f"sqlite:///{tmp_path}/mlflow.db"
    )
    records = [replace(r, patient_id=f"p73{n}", report=f"Mark{n}") for n, r in enumerate(RECORDS)]
    settings.datasets.add("eyes", records, language="en")

    def marks():
        versions = client.list_object_versions(**bucket)["Versions"]
        named = ({"Key": one["Key"], "VersionId": one["VersionId"]} for one in versions)
        stored = b"".join(client.get_object(**bucket, **one)["Body"].read() for one in named)
        return [f"Mark{n}".encode() in stored for n in range(3)]

    assert marks() == [True, True, True]
    withdraw(settings, "eyes", ["p730"])
    assert marks() == [False, True, True]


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


def stores_and_deletes(site, **variables):
    (site.folder / "scan.png").write_bytes(RECORDS[0].images[0])
    (site.folder / "table.csv").write_text("image,report\nscan.png,The lens is clear.\n")
    for command in (
        "import table.csv --name=eyes",
        "dataset stats eyes",
        "dataset delete eyes@1 --yes",
    ):
        done = site.run(*command.split(), **variables)
        assert done.returncode == 0, done.stderr


def test_a_profiles_endpoint_keys_and_certificate_serve_for_everything(s3, site_tls, fresh_site):
    (port, tls), config = site_tls, fresh_site.folder / "aws.ini"
    profile = f"[default]\nendpoint_url = https://127.0.0.1:{port}\n"
    profile += "".join(f"{name.lower()} = {s3[name]}\n" for name in LIMITED)
    config.write_text(profile)
    for name in (*s3, "AWS_CA_BUNDLE"):
        fresh_site.environment.pop(name, None)
    variables = {"EYESCRIBE_STORAGE": "s3://clinic/tls", "AWS_CONFIG_FILE": str(config)}
    refused = fresh_site.run("dataset", "list", **variables)
    assert (refused.returncode, "AWS_CA_BUNDLE" in refused.stderr) == (2, True)
    stores_and_deletes(fresh_site, **variables, AWS_CA_BUNDLE=str(tls / "cert.pem"))
    assert Location.of("s3://clinic/tls/datasets/eyes/v1.deleted").exists()


def test_keys_that_are_good_for_one_prefix_are_enough(s3, fresh_site):
    refused = fresh_site.run("dataset", "list", EYESCRIBE_STORAGE="s3://clinic/other", **LIMITED)
    assert "refuses the bucket clinic (AccessDenied)" in refused.stderr
    stores_and_deletes(fresh_site, EYESCRIBE_STORAGE="s3://clinic/ward/eyescribe", **LIMITED)


def test_a_filesystem_is_sent_without_its_keys_and_keeps_its_retries(s3):
    sent = pickle.dumps(filesystem_of("clinic"))
    assert s3["AWS_SECRET_ACCESS_KEY"].encode() not in sent
    assert pickle.loads(sent) is filesystem_of("clinic")


def test_rows_come_from_the_store_in_any_order(s3):
    records = [replace(RECORDS[n % 3], id=str(n), images=[bytes([n]) * 99_000]) for n in range(40)]
    dataset = DatasetStore("s3://clinic/rows").add("eyes", records, language="en", shard_rows=16)
    reader, rows = RowReader(dataset.shards, "images"), [n * 7 % 40 for n in range(50)]
    for _ in range(2):  # the second time, its files are open
        assert reader.take(rows) == [records[row].images for row in rows]


def test_text_costs_two_requests_a_row_group_and_many_are_under_way(s3, relay):
    records = [replace(RECORDS[n % 3], id=str(n), images=[bytes([n]) * 99_000]) for n in range(40)]
    stored = DatasetStore("s3://clinic/text").add("eyes", records, language="en")
    asked, under_way = [], []

    def slowly(request):
        under_way.append(request)
        asked.append(len(under_way))
        time.sleep(0.1)
        under_way.remove(request)

    relay(slowly)
    table = stored.shards.read(0, ["id", "split", "report", "eye"])
    assert table["report"].to_pylist() == [record.report for record in records]
    assert len(asked) <= 2 * len(records) + 3
    assert max(asked) > 4
