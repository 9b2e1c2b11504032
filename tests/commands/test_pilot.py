"""A pilot with a real Orthanc, real models and a browser, but no Ray."""

import base64
import csv
import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import pypdfium2
import pytest
from playwright.sync_api import expect

from eyescribe import Predictor
from eyescribe.pilot.history import History
from eyescribe.registry.models import Registry
from eyescribe.serving.users import Users
from eyescribe_data.archive.frames import frames_of
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.images import decode
from harness import BEST, SHARED, Clinician, Site, as_passed, log_in, shade
from pacs import CREDENTIALS, Study

SCOPE = "The model assessed only: .*? nothing else.|模型仅评估了：.*?均未评估。"
"""A draft's line on itself, which is no part of a training report."""


def texts_of(report):
    """By the meaning of the code that stands before each."""
    items = [item for part in report.ContentSequence for item in part.get("ContentSequence", ())]
    sides, texts = items[::2], items[1::2]
    pairs = zip(sides, texts, strict=True)
    return {side.ConceptCodeSequence[0].CodeMeaning.lower(): text.TextValue for side, text in pairs}


def printed(pdf):
    with pypdfium2.PdfDocument(pdf) as document:
        return re.sub(r"\s", "", "".join(p.get_textpage().get_text_range() for p in document))


@pytest.mark.parametrize(
    ("language", "column", "patient", "signer", "added", "notice"),
    [
        ("en", "English", "Quillfeather^Zebedee", "Ann Ledbury", " Haze ≥ 2 µm <b>&</b>.\nReview.", "research model"),  # noqa: E501
        ("zh", "Chinese", "王^小明", "赵岚", "\n建议复查，眼压≥21。", "研究用模型"),
    ],
    ids=["en", "zh"],
)  # fmt: skip
def test_from_the_archive_to_a_signed_report_and_back(
    hospital, orthanc, piloting, public_data, page, language, column, patient, signer, added, notice
):
    with (public_data / "csdi/CSDI_annotations.csv").open(encoding="utf-8-sig") as file:
        *rows, first, second = csv.DictReader(file)

    def photograph(row):
        return (public_data / "csdi/original_images" / row["id"]).read_bytes()

    # CSDI says of most photographs neither whose they are nor which eye, so both are made up.
    for n, row in enumerate(rows):
        study = Study(n, patient, date.today() - timedelta(n))
        orthanc.add(
            study.image(photograph(row), "LR"[n % 2]), study.report(row[f"{column}_diagnosis"])
        )
    imported = hospital.json(
        "import", f"dicomweb+{orthanc.url}", "--name", "csdi", "--modality", "OP"
    )
    assert (imported["records"], imported["rejected"], imported["language"]) == (185, 0, language)
    stored = sorted(entry.report for entry in hospital.store.open("csdi").entries)
    assert stored == sorted(row[f"{column}_diagnosis"].strip() for row in rows)
    flags = (
        f"--set={s}" for s in ("train.epochs=2", "train.batch_size=32", "train.min_patients=3")
    )
    run = hospital.json("train", *BEST, "--data", "csdi", "--name", "fundus", *flags)
    Registry(hospital.settings).note_gate(run["run_id"], [])  # two epochs would not pass it
    token = hospital.json("user", "add", signer)["token"]

    faults, study = [], Study(999, patient, SpecificCharacterSet="GB18030", PatientSex="U")
    page.on("pageerror", lambda error: faults.append(error))
    with piloting("fundus@1") as url:
        log_in(page, url, token)
        expect(page.get_by_text("No study waits")).to_be_visible()
        orthanc.add(study.image(photograph(first), "R"), study.image(photograph(second), "L"))
        expect(page.locator("#studies tbody tr")).to_contain_text(["Right, Left"])
        page.locator("#studies a").click()
        expect(page.locator("#who")).to_contain_text("MRN7700999")
        model, signed = Predictor(run["model"]), {}
        for eye, row in (("right", first), ("left", second)):
            editor = page.get_by_label(f"{eye.title()} eye", exact=True)
            own = model.predict(photograph(row), eye=eye)
            expect(editor).to_have_value(own.report)
            image = page.get_by_alt_text(f"{eye.title()} eye")
            expect(image).to_have_js_property("naturalHeight", decode(photograph(row)).height)
            other = next(s for s in own.statements[::-1] if not s.stated)
            card = page.locator("#eyes > *").filter(has=editor)
            card.locator("details").evaluate("details => details.open = true")
            card.get_by_label(other.topic, exact=True).select_option(other.text)
            choices = {other.topic: other.text}
            chosen = model.predict(photograph(row), eye=eye, statements=choices)
            expect(editor).to_have_value(chosen.report)
            usual = next(one for one in chosen.statements if one.offered)
            card.get_by_role("button", name=usual.text).click()
            choices[usual.topic] = usual.text
            accepted = model.predict(photograph(row), eye=eye, statements=choices)
            expect(editor).to_have_value(accepted.report)
            assert len({own.report, chosen.report, accepted.report}) == 3
            expect(card.locator(".triage")).to_have_text(own.triage.capitalize())
            page.screenshot(path=hospital.folder / "study.png", full_page=True)
            editor.fill(editor.input_value() + added + " [size]")
            expect(page.locator("#sign")).to_be_disabled()
            while (boxes := card.locator(".blanks:visible input")).count():
                boxes.first.fill("3 mm")
                boxes.first.press("Enter")
            signed[eye] = editor.input_value()
            assert signed[eye].endswith(f"{added} 3 mm")
        if language == "zh":
            page.get_by_role("button", name="中文").click()
        expect(page.locator("body")).to_contain_text(notice)
        page.locator("#sign").click()
        page.locator("dialog .primary").click()
        expect(page.locator("#signatures h2")).to_contain_text(
            [re.compile("in the archive|已归档")]
        )
        with page.expect_download() as download:
            page.locator("#fhir").click()
        page.locator("[data-text=summary]").first.click()
        expect(page.locator("#weeks td").nth(4)).to_have_text("2")
        expect(page.locator("#topics")).to_contain_text(other.topic)
    assert faults == []

    [report], [document] = orthanc.files(study, "SR"), orthanc.files(study, "DOC")
    assert texts_of(report) == signed
    [evidence] = report.CurrentRequestedProcedureEvidenceSequence
    assert (evidence.StudyInstanceUID, len(evidence.ReferencedSeriesSequence)) == (study.uid, 2)
    assert report.VerifyingObserverSequence[0].VerifyingObserverName == signer
    for file in (report, document):
        assert (file.SpecificCharacterSet, file.PatientName) == ("ISO_IR 192", patient)
    fhir = json.loads(download.value.path().read_text(encoding="utf-8"))
    assert (fhir["resourceType"], fhir["status"]) == ("DiagnosticReport", "final")
    pdf = base64.b64decode(fhir["presentedForm"][0]["data"])
    assert document.EncapsulatedDocument.startswith(pdf)
    for text in (printed(pdf), fhir["conclusion"], report.ContentSequence[-1].TextValue):
        for part in (notice, signer, "fundus"):
            assert part.replace(" ", "") in text.replace(" ", "")
    assert re.search("(?<!Dicom)Studyof|检查日期", printed(pdf))
    for text in signed.values():
        assert re.sub(r"\s", "", text) in printed(pdf) and text in fhir["conclusion"]

    assert hospital.json("pilot", "import", "--name", "csdi", "--append")["records"] == 187
    from_history = [r for r in hospital.store.open("csdi").records() if "3 mm" in r.report]
    again = hospital.json("import", f"dicomweb+{orthanc.url}", "--name", "csdi")
    assert (again["records"], again["fetched"]) == (187, 4)
    assert [r for r in hospital.store.open("csdi").records() if "3 mm" in r.report] in (
        from_history,
        from_history[::-1],
    )
    assert {record.eye: record.report for record in from_history} == {
        eye: re.sub(SCOPE, "", text) for eye, text in signed.items()
    }


def test_urgent_studies_come_first_and_unfamiliar_ones_get_no_draft(
    orthanc, piloting, tokens, decided, scans, public_data
):
    model, urgent = Predictor(decided["model"]), load_lexicon(None).urgent("zh")
    kinds = {bool(urgent & {*model.predict(s, eye="left").keywords}): s for s in scans}
    photograph = min((public_data / "odir/preprocessed_images").iterdir()).read_bytes()
    routine, unfamiliar, pressing, sideless, reported = map(Study, range(5))
    old = Study(5, day=date.today() - timedelta(9))
    orthanc.add(reported.image(scans[0]), reported.report("玻璃体混浊。"), old.image(scans[0]))
    with piloting() as url:
        ann = Clinician(url, tokens[0])
        arrivals = (routine, kinds[False]), (unfamiliar, photograph), (pressing, kinds[True])
        for count, (study, image) in enumerate(arrivals, 1):
            orthanc.add(study.image(image))
            ann.studies(count)
        orthanc.add(sideless.image(scans[0], None))
        studies = ann.studies(4)
        assert [study["accession"][-1] for study in studies] == ["2", "1", "0", "3"]
        assert studies[0]["urgent"] and ann.open(studies[1])["drafts"][0]["draft"] is None
        assert "which eye" in ann.open(studies[3])["held"][0]
        assert orthanc.requests("POST /dicom-web") == 0

        opened = ann.open(studies[2])
        orthanc.add(routine.report("玻璃体混浊。"))
        Site.until(lambda: ann.studies()[-1]["status"] == "reported", 60)
        assert ann.sign(opened, left="玻璃体混浊。").json()["code"] == "changed_meanwhile"
        assert ann.open(opened)["has_own_report"]


def test_ultrasound_is_cropped_only_for_a_model_that_learned_from_crops(
    hospital, orthanc, piloting, tokens, decided, scans
):
    hospital.add("eyes")  # the model's dataset, which came from a table
    model, study = Predictor(decided["model"]), Study(0)
    crops = (frames_of(study.image(scan, modality="US"))[0].crop for scan in scans)
    drafts = (
        (s, *(model.predict(i, eye="left").report for i in (s, c)))
        for s, c in zip(scans, crops, strict=True)
    )
    scan, of_whole, _ = next(one for one in drafts if one[2] not in (one[1], None))
    orthanc.add(study.image(scan, modality="US"))
    with piloting() as url:
        ann = Clinician(url, tokens[0])
        assert ann.open(ann.studies(1)[0])["drafts"][0]["draft"].startswith(
            f"{of_whole}\n本草稿的措辞未与图像核对。"
        )


def test_only_a_named_user_signs_and_a_revoked_one_is_refused_at_once(
    hospital, orthanc, piloting, tokens, scans, monkeypatch
):
    orthanc.add(Study(0).image(scans[0]))
    with piloting() as url:
        ann, zhao, program = (Clinician(url, token) for token in (*tokens, SHARED))
        study = ann.open(ann.studies(1)[0])
        assert [program.ask(route).status_code for route in ("models", "pilot")] == [200, 200]
        assert (
            program.ask("worklist").status_code == program.sign(study, left="无").status_code == 403
        )
        for wrong in (None, tokens[0][:-48] + tokens[1][-48:]):
            assert Clinician(url, wrong).sign(study, left="无").status_code == 401
        for texts, code in [
            ({"left": " "}, "empty_eye"),
            ({"left": "[大小]"}, "blank"),
            ({"left": "a\0"}, "control"),
            ({"left": "无", "right": "无"}, "no_such_eye"),
            ({"left": "无" * 20_001}, "long_report"),
        ]:
            assert ann.sign(study, **texts).json()["code"] == code
        hospital.json("user", "revoke", "ann ledbury")
        assert ann.sign(study, left="无").status_code == ann.ask("models").status_code == 401
        assert zhao.open(study)["signatures"] == []
        renewed = hospital.json("user", "add", "Ann Ledbury")["token"]
        assert [Clinician(url, t).ask("models").status_code for t in (renewed, ann.token)] == [
            200,
            401,
        ]
    assert "has a token already" in hospital.run("user", "add", "赵岚").stderr
    stored = b"".join(file.read_bytes() for file in hospital.home.rglob("*") if file.is_file())
    assert not [
        s for s in (*tokens, renewed, "Quillfeather", "MRN77", "ACC88") if s.encode() in stored
    ]

    monkeypatch.delenv("EYESCRIBE_SERVE_TOKEN")
    for name in ("赵岚", "Ann Ledbury"):
        Users(hospital.settings.storage).revoke(name)
    with piloting() as url:
        assert [Clinician(url, t).ask("models").status_code for t in (None, renewed)] == [401, 401]


def test_of_two_who_sign_one_is_told_and_may_amend(orthanc, piloting, tokens, scans, page):
    orthanc.add((study := Study(0)).image(scans[0]), Study(1).image(scans[1]))
    with piloting() as url:
        ann, zhao = (Clinician(url, token) for token in tokens)
        own, raced = map(ann.open, sorted(ann.studies(2), key=lambda study: study["accession"]))
        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda n: (ann, zhao)[n % 2].sign(raced, left=f"第{n}稿"), range(8))
            assert sorted(answer.status_code for answer in answers) == [201] + [409] * 7

        log_in(page, url, zhao.token)
        page.locator("#studies tr", has_text="MRN7700000").get_by_role("link").click()
        expect(page.locator("#notes")).to_contain_text("Ann Ledbury also opened this study")
        page.get_by_label("Left eye", exact=True).fill("视网膜脱离。")
        for _ in range(2):  # as when the answer is lost
            assert len(ann.sign(own, left="玻璃体混浊。").json()["signatures"]) == 1
        page.get_by_role("button", name="Sign the report").click()
        page.locator("dialog .primary").click()
        expect(page.locator("#error")).to_contain_text(
            "Ann Ledbury has signed this study meanwhile"
        )
        expect(page.locator("#signatures")).to_contain_text("玻璃体混浊。")
        editor = page.get_by_label("Left eye", exact=True)
        assert "视网膜脱离" in editor.input_value() and "玻璃体混浊" in editor.input_value()
        editor.fill("视网膜脱离。")
        page.get_by_role("button", name="Sign the amendment").click()
        page.locator("dialog .primary").click()
        expect(page.locator("#signatures h2")).to_contain_text(["Signed by Ann", "Amended by 赵岚"])
        assert ann.ask(f"worklist/{own['id']}/fhir").json()["status"] == "amended"

        Site.until(lambda: {listed["status"] for listed in ann.studies()} == {"sent"}, 60)
        first, second = orthanc.files(study, "SR")
        assert [texts_of(r)["left"] for r in (first, second)] == ["玻璃体混浊。", "视网膜脱离。"]
        [predecessor] = second.PredecessorDocumentsSequence
        assert predecessor.StudyInstanceUID == study.uid
        [series] = predecessor.ReferencedSeriesSequence
        assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
        orthanc.add(study.image(scans[2], "R"))
        Site.until(lambda: ann.studies()[0]["status"] == "open", 60)
        assert (ann.open(own)["eyes"], ann.open(own)["has_own_report"]) == (
            ["right", "left"],
            False,
        )


def test_shadow_drafts_are_hidden_and_scored_by_the_archives_reports(
    hospital, orthanc, piloting, tokens, decided, scans
):
    studies = [Study(n) for n in range(3)]
    orthanc.add(*(study.image(scan) for study, scan in zip(studies, scans, strict=False)))
    with piloting(shadow=True) as url:
        ann = Clinician(url, tokens[0])

        def week(**figures):
            weeks = ann.ask("pilot").json()["weeks"]
            return weeks and weeks[0].items() >= figures.items()

        Site.until(lambda: week(drafts=3, compared=0, shadow=True), 60)
        hidden = {"id": History(hospital.settings).studies()[0].id, "revision": "1.0.0"}
        assert ann.studies() == [] and ann.open(hidden)["code"] == "no_study"
        assert ann.sign(hidden, left="无").status_code == 404
        same = Predictor(decided["model"]).predict(scans[0], eye="left").report
        orthanc.add(studies[0].report(same), studies[1].report("脉络膜脱离。"))
        Site.until(lambda: week(compared=2, unchanged=1, findings_added=1, urgent_missed=1), 60)
    with piloting() as url:  # only the study that nobody has reported gets a draft to sign
        [study] = Clinician(url, tokens[0]).studies(1)
        assert study["accession"] == "ACC8800002"
    weeks = hospital.json("pilot", "summary")["weeks"]
    assert [(week["shadow"], week["drafts"]) for week in weeks] == [(False, 1), (True, 3)]
    assert orthanc.requests("POST /dicom-web") == 0


def test_a_withdrawal_reaches_the_pilot_and_loses_no_signed_report(
    hospital, orthanc, piloting, tokens, scans
):
    studies = [Study(n) for n in range(4)]
    orthanc.add(*(study.image(scan) for study, scan in zip(studies, scans, strict=False)))
    archive = "import", f"dicomweb+{orthanc.url}", "--name", "eyes"
    hospital.json(*archive)
    history = History(hospital.settings)
    names = [history.key.pseudonym("study", study.uid) for study in studies]

    def stranger(record):
        number, images = record.id[10:15], [shade(int(record.id[10:15]))]
        return replace(record, patient_id=f"MRN77{number}", source="north", images=images)

    def is_stored(name):
        files = [path for path in (hospital.home / "storage").rglob("*") if path.is_file()]
        return any(name in str(path) or name.encode() in path.read_bytes() for path in files)

    hospital.add("theirs", stranger)
    with piloting() as url:
        ann = Clinician(url, tokens[0])
        opened = sorted(map(ann.open, ann.studies(4)), key=lambda study: study["accession"])
        for study in (opened[0], opened[2]):
            ann.sign(study, left="玻璃体混浊。")
        Site.until(lambda: [s["status"] for s in ann.studies()].count("sent") == 2, 60)
        orthanc.kill()
        assert ann.sign(opened[1], left="视网膜脱离。").json()["status"] == "waiting"
        Site.until(lambda: "Signed reports wait" in str(ann.ask("worklist").json()["warnings"]), 60)
        assert hospital.json("pilot", "import", "--name", "eyes", "--append")["rows"] == 3

        other = hospital.json("dataset", "withdraw", "theirs", "--patient=MRN7700002")
        assert (other["removed"] > 0, other["signed_reports"]) == (True, 0)
        withdraw = "dataset", "withdraw", "eyes", "--patient=MRN7700000", "--patient=mrn7700001"
        assert "2 of them signed" in hospital.run(*withdraw).stderr
        assert hospital.json(*withdraw, "--dry-run")["signed_reports"] == 2
        assert len(ann.studies()) == 4
        done = hospital.json(*withdraw, "--yes")
        assert done["removed"] == 2 and "1 signed report(s) have not reached" in str(
            done["warnings"]
        )
        assert hospital.json("pilot", "withdraw", "--patient", "MRN7700003")["erased"] == 1
        assert [study["accession"] for study in ann.studies()] == ["ACC8800002"]
        assert [is_stored(name) for name in names[:3]] == [False, True, True]
        orthanc.start()
        Site.until(lambda: len(history.studies()) == 1, 60)
        assert [texts_of(r) for r in orthanc.files(studies[1], "SR")] == [{"left": "视网膜脱离。"}]
    orthanc.add(Study(8, PatientID="MRN7700000").image(scans[8]), Study(9).image(scans[9]))
    with piloting() as url:
        assert [s["accession"][-1] for s in Clinician(url, tokens[0]).studies(2)] == ["9", "2"]
    assert (hospital.json(*archive)["rejected"], len(history.studies())) == (3, 2)
    assert not any(map(is_stored, names[:2]))


def test_a_pilot_that_cannot_work_safely_is_refused_before_it_starts(hospital, orthanc, decided):
    pilot = decided["model"], "--archive", orthanc.url
    Path(ungated := as_passed(decided["model"], hospital.folder / "ungated"), "gate.json").unlink()
    for flags, reason in [
        ([*pilot, "--host", "0.0.0.0"], "--tls-cert and --tls-key, or --set behind_proxy=true"),
        ([*pilot, "--tls-cert", "cert.pem"], "needs both --tls-cert and --tls-key"),
        ([*pilot, "--since", "31/12/2024"], "with the year first"),
        ([*pilot[:2], orthanc.address], "often ends in /dicom-web"),
        (pilot, "learned from synthetic data"),
        ([ungated, *pilot[1:]], "has not passed the gate"),
        ([pilot[0], "--host", "0.0.0.0"], "unencrypted"),
        (pilot[1:], "Name the model that drafts"),
        ([pilot[0], "--shadow"], "need an archive"),
    ]:
        done = hospital.run(
            "serve", *flags, EYESCRIBE_SERVE_TOKEN=SHARED, COLUMNS="200", **CREDENTIALS
        )
        assert (done.returncode, reason in done.stderr) == (2, True), done.stderr
    assert "has no pilot" in hospital.run("pilot", "summary").stderr
