"""A signed report when the service or the archive is killed, and what the history shows of it."""

import os
import re
import signal
import warnings
from datetime import date, timedelta
from itertools import count

import pytest
import requests

from eyescribe.pilot import signing
from eyescribe.pilot.drafting import HEADER_TAGS
from eyescribe.pilot.events import Draft, EyeDraft, Header, Signed, now
from eyescribe.pilot.history import History
from eyescribe.pilot.summary import summarise
from eyescribe.serving.worklist_index import WorklistIndex
from eyescribe.serving.worklist_messages import opened
from eyescribe_data import InputError
from eyescribe_data.archive.dicomweb import Archive, ArchiveDown
from eyescribe_data.archive.reports import report_in
from eyescribe_data.archive.sources import tag_text
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.storage import Location
from harness import shade
from pacs import Study

pytestmark = pytest.mark.filterwarnings("ignore:.*unlikely to represent the intended person name")

TEXTS = "玻璃体混浊。", "视网膜脱离。"


def drafted(history, study, reports, **fields):
    """Gives the study's name in the history, and its image."""
    image, name = study.image(shade(0)), history.key.pseudonym("study", study.uid)
    header = Header(
        tags={tag: tag_text(image, tag) for tag in HEADER_TAGS},
        images=[(image.SOPClassUID, image.SeriesInstanceUID, image.SOPInstanceUID)],
    )
    usual = {"patient": name, "instances": "", "model": "ward", "version": "1", "language": "en"}
    usual |= {"shadow": False, "in_training": False, "held": []}
    eyes = {e: EyeDraft(frames=[], report=r, urgent=[], caveats=[]) for e, r in reports.items()}
    draft = Draft(
        header=history.key.encrypted(header.model_dump_json().encode()).decode(),
        lexicon=history.add_lexicon(load_lexicon(None)),
        **usual | {"eyes": eyes} | fields,
    )
    assert history.study(name).add(draft)
    return name, image


def sign_amend_and_send(history, name, archive, answered):
    """As a clinician does, who repeats whatever got no answer."""
    for number in range(os.fstat(answered).st_size, len(TEXTS)):
        signing.sign(history.study(name), "赵岚", {"left": TEXTS[number]}, f"1.{number}.0")
        os.write(answered, b".")
    assert signing.send_waiting(history, archive) == []


def at_step(step, monkeypatch, happen):
    """The steps are the moments before and after each write to the storage and each request."""
    steps = count()

    def stepping(function):
        def call(*arguments, **named):
            next(steps) == step and happen()
            result = function(*arguments, **named)
            next(steps) == step and happen()
            return result

        return call

    monkeypatch.setattr(Location, "create", stepping(Location.create))
    monkeypatch.setattr(requests.Session, "send", stepping(requests.Session.send))


@pytest.mark.parametrize("victim", ["service", "archive"])
def test_a_kill_at_any_step_loses_no_signed_report_and_sends_none_twice(
    orthanc, fresh_site, monkeypatch, victim
):
    for step in count():
        history, study = History(fresh_site.settings), Study(step)
        name, image = drafted(history, study, {"left": "玻璃体清。"}, language="zh")
        orthanc.add(image)
        answered = os.open(fresh_site.folder / f"answered-{step}", os.O_CREAT | os.O_WRONLY)
        work = history, name, Archive(orthanc.url, attempts=1), answered
        if victim == "archive":
            with monkeypatch.context() as patch:
                at_step(step, patch, orthanc.kill)
                try:
                    sign_amend_and_send(*work)
                except ArchiveDown:
                    assert summarise(history).waiting in (1, 2)
            if was_killed := orthanc.process.poll() is not None:
                orthanc.start()
        else:
            with warnings.catch_warnings(action="ignore"):  # the child uses no other thread's lock
                child = os.fork()
            if not child:
                try:
                    at_step(step, monkeypatch, lambda: os.kill(os.getpid(), signal.SIGKILL))
                    sign_amend_and_send(*work)
                    os._exit(0)
                finally:
                    os._exit(1)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            was_killed = status == -signal.SIGKILL
            assert was_killed or status == 0

        history = History(fresh_site.settings)
        sign_amend_and_send(history, name, Archive(orthanc.url), answered)
        os.close(answered)
        sent = [report_in(file).passages for file in orthanc.files(study, "SR")]
        assert sent == [[("left", text)] for text in TEXTS]
        assert len(orthanc.files(study, "DOC")) == history.study(name).count(Signed) == 2
        # Orthanc keeps one of two equal objects, so the requests are counted too.
        assert orthanc.requests(rf"POST /dicom-web/studies/{study.uid}\n") == 4
        assert summarise(history).waiting == 0
        if not was_killed:
            break
    assert step == 2 * (8 + 8)  # the files, and the requests


def test_a_report_is_never_sent_to_an_archive_without_its_study(orthanc, fresh_site):
    history, elsewhere, here = History(fresh_site.settings), Study(0), Study(1)
    for study in (elsewhere, here):
        name, image = drafted(history, study, {"left": "Normal."})
        signing.sign(history.study(name), "Ann", {"left": "Normal."}, "1.0.0")
    orthanc.add(image)
    [refusal] = signing.send_waiting(history, Archive(orthanc.url))
    assert "does not have its study" in refusal
    assert [len(orthanc.files(study, "SR")) for study in (elsewhere, here)] == [0, 1]


def test_the_summary_counts_by_week_and_version(fresh_site):
    history, numbers = History(fresh_site.settings), count()
    monday = now().astimezone().replace(hour=12) - timedelta(now().astimezone().weekday())

    def add(drafts, *versions, seconds=60, time=monday, **fields):
        name, _ = drafted(history, Study(next(numbers)), drafts, time=time, **fields)
        at = time + timedelta(hours=2)
        for texts in versions:
            opened = at - timedelta(seconds=seconds)
            signed = Signed(
                time=at, signer="Ann", draft=1, texts=texts, opened=opened, files=("", "")
            )
            history.study(name).add(signed)

    add({"left": "Drusen.", "right": "Drusen."}, {"left": "Drusen.", "right": "No drusen."})
    add({"left": "Normal."}, {"left": "Normal."}, {"left": "Retinal detachment."}, seconds=100)
    add({"left": None}, {"left": "Retinal detachment."}, seconds=500)
    add({"left": "Drusen."})
    add({"left": "Drusen."}, version="10")
    add({"left": "Drusen."}, version="2", time=monday - timedelta(1))
    add({"left": "Drusen."}, shadow=True, in_training=True)

    summary = summarise(history)
    days = [str((monday - timedelta(n)).date()) for n in (7, 0, 0)]
    assert [(w.week, w.version) for w in summary.weeks] == [
        *zip(days, ["2", "1", "10"], strict=True)
    ]
    assert summary.as_json()["weeks"][1] == {
        "week": days[1], "model": "ward", "version": "1", "shadow": False,
        "drafts": 5, "withheld": 1, "compared": 3, "unchanged": 1,
        "edit_distance": pytest.approx((0 + 4 / 10 + 16 / 19) / 3),
        "findings_added": 1, "findings_removed": 1, "urgent_missed": 1,
        "seconds_to_sign": 100, "hours_waited": 2,
    }  # fmt: skip
    assert summary.waiting == 4 and "1 shadow studies are left out" in summary.warnings[0]


def test_the_worklist_has_referred_studies_before_cleared_ones(fresh_site):
    history, names = History(fresh_site.settings), []
    for number, eyes in enumerate([["nothing found"] * 2, ["nothing found", "refer"]]):
        own = (EyeDraft(frames=[], report="", urgent=[], caveats=[], triage=t) for t in eyes)
        eyes = dict(zip(("right", "left"), own, strict=True))
        names.append(drafted(history, Study(number), {}, eyes=eyes)[0])
    listed = WorklistIndex(history, shadow=False).find().studies
    assert [(one.id, one.triage) for one in listed] == [
        (names[1], "refer"),
        (names[0], "nothing found"),
    ]


def test_a_search_finds_names_and_dates_as_people_write_them(fresh_site):
    history = History(fresh_site.settings)
    for number, (name, day) in enumerate([("Müller^Jürgen", 9), ("Wang^Fang=王^芳", 2)]):
        drafted(history, Study(number, name, date(2024, 3, day)), {"left": "Drusen."})
    index = WorklistIndex(history, shadow=False)

    def found(text):
        return "".join(study.accession[-1] for study in index.find(text).studies)

    assert found("") == "10"  # the older study first, though it was drafted later
    assert {*map(found, ["Müller, Jürgen", "muller", "MUELLER", "09.03.2024", "MRN7700000"])} == {
        "0"
    }
    assert {*map(found, ["wang fang", "fang wang", "王芳", "2024-03-02", "02/03/2024"])} == {"1"}
    assert index.find("nobody") == ([], 2, 0)


def test_a_long_history_is_not_read_again_for_each_worklist(fresh_site, monkeypatch):
    history, read = History(fresh_site.settings), []
    names = [drafted(history, Study(n), {"left": "Drusen."})[0] for n in range(5)]
    (index := WorklistIndex(History(fresh_site.settings), shadow=False)).find()
    signing.dismiss(history.study(names[0]), "Ann", "A test scan.", "1.0.0")  # by another process
    original = Location.read
    monkeypatch.setattr(Location, "read", lambda file: read.append(str(file)) or original(file))
    monkeypatch.setattr("eyescribe.serving.worklist_index.QUICK_S", 60)
    assert index.find().open == 4
    assert [name for name in names if any(name in file for file in read)] == names[:1]


def test_a_storage_that_lets_two_create_one_file_is_refused(fresh_site, monkeypatch):
    (history := History(fresh_site.settings)).check_storage()
    monkeypatch.setattr(Location, "create", lambda file, content: file.write(content) or True)
    with pytest.raises(InputError, match="ignores If-None-Match"):
        history.check_storage()


def test_a_report_has_its_time_zone_and_its_identifiers_systems(fresh_site):
    history = History(fresh_site.settings)
    name, _ = drafted(history, Study(0, "王^\U0002a6d6"), {"left": "Drusen."})
    signing.sign(history.study(name), "Ann", {"left": "Drusen."}, "1.0.0")
    report, pdf = signing.signed_report(history.study(name))
    assert re.fullmatch(r"[+-]\d{4}", report.structured().TimezoneOffsetFromUTC)
    fhir = report.fhir(name, pdf, "urn:patients", "urn:orders")
    systems = [one["identifier"]["system"] for one in (fhir["subject"], *fhir["basedOn"])]
    assert systems == ["urn:patients", "urn:orders"]
    assert opened(history.study(name), "Ann").unprintable == ["\U0002a6d6"]
    with pytest.raises(InputError, match="changes nothing"):
        signing.sign(history.study(name), "Bo", {"left": "Drusen."}, "1.1.0")
