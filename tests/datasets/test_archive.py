"""Importing from a real Orthanc over DICOMweb."""

import ssl
import threading
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from eyescribe import import_data
from eyescribe_data import InputError
from eyescribe_data.archive import dicomweb
from eyescribe_data.archive.dicomweb import Archive, Credentials
from eyescribe_data.archive.sources import Selection
from eyescribe_data.dicom import parse_dicom
from harness import self_signed, shade
from pacs import PASSWORD, USER, Study, as_bytes, in_front_of

FETCH = r"GET /dicom-web/studies/\S+/instances/\S+"
DAY = date(2024, 3, 1)


def fill(orthanc, count, days=1):
    studies = [
        Study(n, "王^小明", DAY + timedelta(n % days), StudyTime=f"09{n % 60:02}00")
        for n in range(count)
    ]
    for n, study in enumerate(studies):
        orthanc.add(study.image(shade(n)), study.report(f"王小明玻璃体混浊{'。' * (n % 3)}"))
    return studies


def pull(orthanc, **options):
    return import_data(f"dicomweb+{orthanc.url}", "eyes", **options)


def test_a_second_import_fetches_only_what_is_new(orthanc, store, monkeypatch):
    monkeypatch.setattr(dicomweb, "PAGE", 4)
    studies, late = fill(orthanc, 10, days=5), Study(20, day=DAY)
    orthanc.add(late.image(shade(20)), late.image(shade(21), modality="XC"))
    orthanc.add(Study(21, day=DAY).image(shade(22), modality="XC"))
    chosen = {"until": DAY + timedelta(3), "modality": "OP"}
    first = pull(orthanc, **chosen)
    assert (first.records, first.language, first.fetched, orthanc.requests(FETCH)) == (
        9,
        "zh",
        17,
        17,
    )
    assert {e.report.strip("。") for e in store.open("eyes").entries} == {"玻璃体混浊", ""}
    assert (pull(orthanc, **chosen).version, orthanc.requests(FETCH)) == (1, 17)

    orthanc.add(late.report("视网膜脱离。"), studies[0].image(shade(23), "R"))
    third = pull(orthanc, **chosen)
    assert (third.version, third.records, third.fetched, orthanc.requests(FETCH)) == (2, 10, 2, 19)
    assert all(entry.report for entry in store.open("eyes").entries)
    assert pull(orthanc, since=DAY + timedelta(4), append=True).records == 12


def test_a_table_loses_a_name_that_searches_garble(orthanc, store, tmp_path):
    fill(orthanc, 1)
    pull(orthanc)
    (tmp_path / "reports.csv").write_text("accession,report\nACC8800000,王小明视网膜脱离\n")
    assert pull(orthanc, reports=tmp_path / "reports.csv").fetched == 1
    assert [entry.report for entry in store.open("eyes").entries] == ["视网膜脱离"]
    assert pull(orthanc, reports=tmp_path / "reports.csv").fetched == 0


@pytest.mark.parametrize("comes_back", [True, False])
def test_an_import_outlasts_an_outage_or_resumes_after_it(orthanc, store, monkeypatch, comes_back):
    fill(orthanc, 8)
    fetch, fetches = Archive.fetch, []

    def fetch_then_fail(*arguments):
        fetches.append(file := fetch(*arguments))
        if len(fetches) == 7:
            orthanc.kill()
            if comes_back:
                threading.Timer(0.3, orthanc.start).start()
        return file

    monkeypatch.setattr(Archive, "fetch", fetch_then_fail)
    if not comes_back:
        monkeypatch.setattr(dicomweb, "FIRST_PAUSE_S", 0.001)
        with pytest.raises(InputError, match=r"does not answer .* goes on where it stopped"):
            pull(orthanc, workers=1)
        assert store.names() == []
        orthanc.start()
    result = pull(orthanc, workers=1)
    assert (result.records, result.rejected, result.fetched) == (8, 0, 16 if comes_back else 10)


def test_an_archive_that_silently_limits_its_results_loses_no_study(orthanc_at, tmp_path):
    with orthanc_at(tmp_path, LimitFindResults=7) as orthanc:
        archive = Archive(orthanc.url, Credentials(USER, PASSWORD))
        studies = fill(orthanc, 30, days=6)
        for selection in (Selection(), Selection(modality="OP")):
            found = sorted(study.uid for study in archive.studies(selection))
            assert found == sorted(study.uid for study in studies)
        for n in range(30, 40):
            orthanc.add(Study(n, day=DAY, StudyTime=f"10{n}00").image(shade(n)))
        with pytest.raises(InputError, match="lists only 8 of the studies of 2024-03-01"):
            archive.studies(Selection())


def test_a_search_by_modality_has_all_of_its_pages(orthanc, monkeypatch):
    monkeypatch.setattr(dicomweb, "PAGE", 4)
    orthanc.add(*(Study(n).image(shade(n), modality="OP" if n else "US") for n in range(11)))
    assert len(Archive(orthanc.url).studies(Selection(modality="OP"))) == 10


def test_mistakes_are_explained_and_no_password_is_shown(orthanc, store, monkeypatch):
    fill(orthanc, 1)
    for address, message in [
        (orthanc.address, "often ends in /dicom-web"),
        (orthanc.url.replace("//", "//me:secret@"), "^Take the password out of the address"),
        (f"{orthanc.url}?password=secret", "^That is not an archive's address"),
        ("ftp://127.0.0.1", "^That is not an archive's address"),
    ]:
        with pytest.raises(InputError, match=message) as refusal:
            import_data(f"dicomweb+{address}", "eyes")
        assert "secret" not in str(refusal.value)
    with pytest.raises(InputError, match="No study with images"):
        pull(orthanc, modality="US")
    monkeypatch.setenv("EYESCRIBE_ARCHIVE_PASSWORD", "wrong")
    with pytest.raises(InputError, match=r"refuses the credentials \(401\)"):
        pull(orthanc)


def test_an_archives_certificate_is_checked(tmp_path, monkeypatch):
    class Empty(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*self_signed(tmp_path))
    with HTTPServer(("127.0.0.1", 0), Empty) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        address = f"https://127.0.0.1:{server.server_port}/dicom-web"
        try:
            with pytest.raises(InputError, match=r"not trusted.* REQUESTS_CA_BUNDLE"):
                Archive(address).check()
            monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "cert.pem"))
            assert Archive(address).studies(Selection()) == []
        finally:
            server.shutdown()


def test_it_calls_the_archive_alone(orthanc, store, monkeypatch):
    asked = []

    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.headers["Authorization"])
            self.send_response(302)
            self.send_header("Location", orthanc.address + self.path)
            self.end_headers()

    fill(orthanc, 1)
    with HTTPServer(("127.0.0.1", 0), Redirect) as server:
        threading.Thread(target=server.serve_forever).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            monkeypatch.setenv("http_proxy", address)
            monkeypatch.setattr("eyescribe.api.calls.guard_this_process", lambda: None)
            for name in ("no_proxy", "NO_PROXY"):
                monkeypatch.delenv(name)
            assert (pull(orthanc).records, asked) == (1, [])
            monkeypatch.setenv("EYESCRIBE_ARCHIVE_TOKEN", "a-token")
            with pytest.raises(InputError, match="redirects elsewhere"):
                import_data(f"dicomweb+{address}/dicom-web", "eyes")
            assert asked == ["Bearer a-token"]
        finally:
            server.shutdown()


def test_an_archives_issuers_keep_two_patients_with_one_id_apart(orthanc, store):
    for n, issuer in enumerate(["Ours", "Ours", "North"]):
        orthanc.add(Study(n, PatientID="1001", IssuerOfPatientID=issuer).image(shade(n)))
    pull(orthanc)
    entries = store.open("eyes").entries
    assert sorted(entry.patient.source for entry in entries) == ["", "", "north"]
    assert len({entry.patient_id for entry in entries}) == 2


def test_a_cloud_archives_token_is_renewed_and_no_time_need_be_searchable(
    orthanc, tmp_path, monkeypatch
):
    studies, token, refused = fill(orthanc, 3), tmp_path / "token", []

    def cloud(request):
        if request.headers["Authorization"] != f"Bearer {token.read_text().strip()}":
            return 401
        refused.extend([400] * ("StudyTime=" in request.path))
        return 400 if "StudyTime=" in request.path else None

    monkeypatch.setenv("EYESCRIBE_ARCHIVE_TOKEN_FILE", str(token))
    with in_front_of(orthanc, cloud) as url:
        archive = Archive(url)
        for hour in ("first\n", "second"):
            token.write_text(hour)
            assert {study.uid for study in archive.studies(Selection())} == {s.uid for s in studies}
        # The type of its reply has a charset.
        archive.store(parse_dicom(as_bytes(studies[0].report("Drusen."))))
    assert refused and len(orthanc.files(studies[0], "SR")) == 2


def test_each_refusal_of_a_report_has_its_own_remedy(orthanc):
    statuses = iter([400, 413, 500])
    with in_front_of(orthanc, lambda _: next(statuses)) as url:
        for remedy in ("conformance statement", "limit raised", "in its log"):
            with pytest.raises(InputError, match=remedy):
                Archive(url).store(Study(0).report("Drusen."))


def test_an_instance_that_cannot_be_fetched_holds_up_no_other(orthanc, store):
    study, asked = Study(0), []
    orthanc.add(study.image(shade(0)), lost := study.image(shade(1), "R"))

    def losing(request):
        asked.append(request.path)
        return 500 if lost.SOPInstanceUID in request.path else None

    with in_front_of(orthanc, losing) as url:
        result = import_data(f"dicomweb+{url}", "eyes")
    assert (result.records, result.rejected) == (1, 1)
    assert any("includefield=SOPClassUID" in path for path in asked)
