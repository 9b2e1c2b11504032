"""The reporting station as doctors use it, with a real Orthanc and a real browser."""

import random
import re
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect
from pydicom import uid

from eyescribe import Predictor
from eyescribe.serving.users import Users
from eyescribe_data.archive.reports import report_in
from eyescribe_data.images import decode
from harness import Clinician, Site, log_in
from pacs import Study, as_bytes, in_front_of

ADDED = (
    "text => [...text.childNodes].filter(n => n.nodeName != 'DEL').map(n => n.textContent).join('')"
)


class Doctor(Clinician):
    """One who has a browser, and may also ask the service directly."""

    def __init__(self, page, url, token):
        super().__init__(url, token)
        self.page = page
        page.set_default_timeout(20_000)
        log_in(page, url, token)

    def go(self, study):
        self.page.goto(f"{self.url}/worklist#/study/{study['id']}")
        expect(self.page.locator("#who:visible")).to_contain_text(study["patient"]["id"])
        self.wait()

    def wait(self):
        expect(self.page.locator("#study")).to_be_visible()
        expect(self.page.locator("#status")).not_to_contain_text("…")

    def field(self, eye):
        return self.page.get_by_label(f"{eye.title()} eye", exact=True)

    def settle(self):
        """Answers the editor's questions by keeping their own words, and fills its blanks."""
        while (keep := self.page.get_by_role("button", name=re.compile("^Keep"))).count():
            keep.first.click()
        while (boxes := self.page.locator(".blanks:visible input")).count():
            boxes.first.fill("3 mm")
            boxes.first.press("Enter")

    def confirm(self):
        """Signs, and gives the service's status."""
        with self.page.expect_response("**/signatures") as answer:
            self.page.locator("dialog .primary").click()
        self.wait()
        return answer.value.status

    def signs(self):
        self.settle()
        self.page.click("#sign")
        return self.confirm()


@pytest.fixture
def clinic(orthanc, piloting, tokens, scans, page):
    """Ann at her browser, with so many studies of two eyes, and her colleague."""

    @contextmanager
    def clinic(count, **options):
        faults, files = [], [Study(n, f"Patient^{'ABCD'[n]}") for n in range(count)]
        page.on("pageerror", lambda error: faults.append(error))
        for n, study in enumerate(files):
            orthanc.add(study.image(scans[2 * n], "R"), study.image(scans[2 * n + 1], "L"))
        with piloting("composed", **options) as url:
            zhao = Clinician(url, tokens[1])
            studies = sorted(zhao.studies(count), key=lambda study: study["accession"])
            yield Doctor(page, url, tokens[0]), zhao, studies, files
        assert faults == []

    return clinic


def in_view(locator):
    expect(locator).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("size", [(1280, 720), (375, 667)], ids=["desk", "phone"])
def test_studies_are_signed_by_keyboard_with_both_eyes_in_view(clinic, page, size):
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    with clinic(3) as (ann, *_):
        order = [study["patient"]["id"] for study in ann.studies()]
        expect(page.locator("#studies a").first).to_be_focused()
        page.keyboard.press("Enter")
        ann.wait()
        for eye in ("right", "left"):
            ann.field(eye).fill("玻璃体混浊。" * 150)
        page.keyboard.press("Control+Enter")
        for part in (
            *page.locator("dialog :is(h2, h3, img)").all(),
            page.locator("dialog .primary"),
        ):
            in_view(part)
        assert page.locator("dialog h3").count() == 2
        page.keyboard.press("Enter")
        expect(page.locator("#next")).to_be_focused()
        for patient in order[1:]:  # Next passes over what was seen, and does not go back to it
            page.mouse.wheel(0, 5000)
            page.locator("#next").press("Enter")
            expect(page.locator("#who:visible")).to_contain_text(patient)
            page.wait_for_function("() => scrollY == 0")
        page.click("#next")
        page.fill("#find", "nobody")
        expect(page.locator("#rest")).to_have_text(
            "No study matches your search. Studies to sign: 2."
        )
        page.go_back()
        expect(page.locator("#who:visible")).to_contain_text(order[-1])
        for screen in ("", "summary"):
            page.goto(f"{ann.url}/worklist#/{screen}")
            expect(page.locator(f"#{screen or 'list'}")).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") <= size[0]


def test_an_amendment_keeps_what_a_colleague_wrote_and_can_be_cancelled(clinic, page):
    with clinic(1) as (ann, zhao, [study], _):
        ann.go(study)
        ann.field("left").fill("玻璃体混浊。")
        zhao.sign(zhao.open(study), right="视网膜全脱离。", left="玻璃体混浊。复查。")
        assert ann.signs() == 409
        expect(ann.field("right")).to_have_value("视网膜全脱离。")
        in_view(page.locator("#error"))
        assert (
            page.locator("#error").bounding_box()["y"]
            > page.locator("#who").bounding_box()["y"] + 100
        )
        ann.field("left").fill("玻璃体积血。")
        expect(page.locator(".changes ins")).to_have_text("积血")
        assert ann.signs() == 201
        texts = {"right": "视网膜全脱离。", "left": "玻璃体积血。"}
        assert zhao.open(study)["signatures"][-1]["texts"] == texts

        page.click("#amend")
        expect(page.locator("#status")).to_have_text("An amendment must change something.")
        ann.field("left").fill("无。")
        page.click("#cancel")
        expect(ann.field("left")).to_have_value(texts["left"])
        expect(ann.field("left")).not_to_be_editable()


def test_work_outlives_a_reload_and_belongs_to_its_author(clinic, page, hospital):
    with clinic(1) as (ann, zhao, [study], _):
        ann.go(study)
        draft = ann.field("left").input_value()
        ann.field("left").fill("安的草稿。")
        page.reload()
        expect(ann.field("left")).to_have_value("安的草稿。")
        (users := Users(hospital.settings.storage)).revoke("Ann Ledbury")
        page.click("#next")
        expect(page.locator("#token")).to_be_visible()
        assert "MRN77" not in page.content()
        for token, text in ((zhao.token, draft), (users.add("Ann Ledbury")[1], "安的草稿。")):
            page.fill("#token", token)
            page.keyboard.press("Enter")
            expect(ann.field("left")).to_have_value(text)
            page.click("#sign-out")
            if text == draft:
                expect(page.locator("#token")).to_be_visible()
                page.goto(f"{ann.url}/worklist#/study/{study['id']}")
        expect(page.locator("dialog")).to_contain_text("discard the reports that you have begun")


def test_new_images_bring_their_draft_and_a_restart_reopens_nothing(
    clinic, piloting, orthanc, page, scans
):
    with clinic(1) as (ann, zhao, [study], [files]):
        zhao.sign(zhao.open(study), right="未见异常。", left="未见异常。")
        orthanc.add(files.image(scans[5], "R", modality="XC"))
        Site.until(lambda: zhao.studies()[0]["status"] == "open", 60)
        ann.go(study)
        expect(ann.field("right")).to_have_value("未见异常。")
        expect(page.locator("#sign")).to_be_disabled()
        page.get_by_role("button", name="Use the new draft").first.click()
        expect(ann.field("right")).to_have_value(zhao.open(study)["drafts"][0]["draft"])
        assert ann.signs() == 201
    orthanc.add(Study(1).image(scans[0]))
    with piloting("composed", modality="OP") as url:
        listed = {one["id"]: one for one in Clinician(url, zhao.token).studies(2)}
        assert listed[study["id"]]["status"] != "open"


def test_a_doctor_names_an_eye_or_dismisses_a_study_and_images_are_tried_again(
    clinic, orthanc, page, scans
):
    with clinic(1) as (ann, zhao, [study], [files]):
        orthanc.add(Study(5).image(scans[0], None))
        sideless = next(one for one in zhao.studies(2) if not one["eyes"])
        page.route("**/images/*", lambda route: route.abort())
        ann.go(study)
        expect(page.locator("#status")).to_contain_text("An image could not be loaded")
        page.unroute("**/images/*")
        page.locator("#retry").dispatch_event("click")
        expect(page.locator(".frame img[src]")).to_have_count(2)

        orthanc.delete(files)
        assert ann.signs() == 409
        expect(page.locator("#error")).to_contain_text("no longer has this study")
        page.click("#dismissing summary")
        page.fill("#reason", "Wrong patient.")
        page.keyboard.press("Enter")
        expect(page.locator("#notes")).to_contain_text("taken off the worklist: Wrong patient.")

        ann.go(sideless)
        page.locator("#unsided").get_by_role("button", name="Left eye").click()
        expect(ann.field("left")).to_have_value(re.compile("左眼"))
        assert ann.signs() == 201
        assert "open" not in {one["status"] for one in zhao.studies()}
        orthanc.kill()
        page.goto(f"{ann.url}/worklist#/")
        page.click("#language")
        expect(page.locator("#problems")).to_contain_text("尚未生成草稿")


def test_signing_asks_the_archive_first(clinic, orthanc, scans):
    with clinic(2, archive_seconds=600) as (ann, _, studies, files):
        renamed, reported = map(ann.open, studies)
        orthanc.add(files[1].report("玻璃体混浊。"))
        orthanc.delete(files[0])
        corrected = Study(0, "Corrected^Name")
        orthanc.add(corrected.image(scans[0], "R"), corrected.image(scans[1], "L"))
        for study in (renamed, reported):
            assert ann.sign(study, left="无", right="无").json()["code"] == "changed_meanwhile"
        assert ann.open(reported)["has_own_report"]
        assert ann.sign(ann.open(renamed), left="无", right="无").status_code == 201
        [report] = Site.until(lambda: orthanc.files(corrected, "SR"), 60)
        assert report.PatientName == "Corrected^Name"


def test_a_study_is_listed_without_its_lost_image_and_despite_a_printout(
    orthanc, piloting, tokens, scans
):
    study = Study(0)
    orthanc.add(study.image(scans[0]), lost := study.image(scans[1], "R"))
    orthanc.add(study.report("未见异常。", CompletionFlag="PARTIAL"))
    proxy = in_front_of(orthanc, lambda request: 500 * (lost.SOPInstanceUID in request.path))
    with proxy as archive, piloting("composed", archive=archive) as url:
        ann = Clinician(url, tokens[0])
        opened = ann.open(ann.studies(1)[0])
    assert (opened["eyes"], opened["status"], "(500)" in opened["held"][0]) == (
        ["left"],
        "open",
        True,
    )


def test_a_volume_is_read_whole_and_opens_at_its_evidence(
    orthanc, piloting, tokens, composed, scans, page
):
    model = Predictor(composed["model"])
    found = {scan: model.predict(scan).keywords for scan in scans}
    clear = next(scan for scan in scans if not found[scan])
    detached = next(scan for scan in scans if "视网膜脱离" in found[scan])
    volume = np.stack([decode(detached if n == 17 else clear) for n in range(24)])
    volume[:, 0, 0, 0] = range(24)  # or the equal slices would be one
    file = Study(0).image(volume, kind=uid.OphthalmicTomographyImageStorage, modality="OPT")
    orthanc.add(file)
    predicted = model.predict(as_bytes(file), eye="left")
    assert "视网膜脱离" in predicted.keywords
    with piloting("composed") as url:
        ann = Doctor(page, url, tokens[0])
        ann.go(ann.studies(1)[0])
        for door in ("archive", "upload"):
            if door == "upload":
                page.goto(url)
                page.select_option("#eye", "left")
                page.set_input_files(
                    "#files", {"name": "a", "mimeType": "", "buffer": as_bytes(file)}
                )
            expect(page.locator("textarea")).to_have_value(predicted.report)
            expect(page.locator(".counter")).to_have_text("18 / 24")
            page.get_by_label("Slice").press("ArrowRight")
            expect(page.locator(".frame img")).to_have_attribute("alt", re.compile("Image 19$"))


def test_whatever_is_done_what_is_signed_is_what_was_shown(clinic, orthanc, page, scans):
    """Each typed word names its patient and eye, so one that strays or vanishes is noticed."""
    rng, shown, signatures = random.Random(4), [], 0
    with clinic(3) as (ann, zhao, studies, files):
        number, due = 0, {(n, eye): set() for n in range(3) for eye in ("right", "left")}
        ann.go(studies[0])
        steps = ["choose", "edit"] * 3 + [
            "blanks",
            "image",
            "patient",
            "reload",
            "colleague",
            "sign",
        ]
        for step, action in enumerate(
            one for _ in range(6) for one in rng.sample(steps, len(steps))
        ):
            eye, study = rng.choice(["right", "left"]), studies[number]
            word, field = f"w{number}{eye}{step}x", ann.field(eye)
            if page.locator("#amend").is_visible():
                page.click("#amend")
            if action == "choose":
                card = page.locator(".editor").filter(has=field)
                card.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
                choice = rng.choice(card.locator("select").all())
                choice.select_option(index=rng.randrange(1, choice.locator("option").count()))
            elif action == "edit":
                text = field.input_value()
                at = rng.choice(
                    [mark.start() for mark in re.finditer("[，。]", text.partition("\n")[0])] or [0]
                )
                field.fill(text[:at] + rng.choice(["", "，"]) + word + text[at:])
                due[number, eye].add(word)
            elif action == "blanks":
                ann.settle()
            elif action == "image":
                before = zhao.open(study)["revision"]
                orthanc.add(files[number].image(scans[rng.randrange(6, 20)], eye[0].upper()))
                Site.until(lambda: zhao.open(study)["revision"] != before, 60)  # noqa: B023
            elif action == "patient":
                ann.go(studies[number := (number + rng.randrange(1, 3)) % 3])
            elif action == "reload":
                page.reload()
            elif action == "colleague":
                opened = zhao.open(study)
                last = (
                    opened["signatures"][-1]["texts"]
                    if opened["signatures"]
                    else {"right": "无。", "left": "无。"}
                )
                assert zhao.sign(opened, **last | {eye: f"{word}。{last[eye]}"}).status_code == 201
                due[number, eye].add(word)
            else:
                for _ in range(2):  # the first try is refused if the study has changed
                    ann.settle()
                    if page.locator("#sign").is_hidden() or page.locator("#sign").is_disabled():
                        break
                    page.click("#sign")
                    texts = [one.evaluate(ADDED) for one in page.locator("dialog .text").all()]
                    assert texts == [ann.field(side).input_value() for side in ("right", "left")]
                    expect(page.locator("dialog h2")).to_contain_text(study["patient"]["id"])
                    if ann.confirm() == 201:
                        shown.append(
                            (number, [*zip(("right", "left"), map(str.strip, texts), strict=True)])
                        )
                        for side, text in shown[-1][1]:
                            assert {*re.findall(r"w\d[a-z]+\d+x", text)} == due[number, side]
                        break
            ann.wait()
        for n, study in enumerate(studies):
            own = [s for s in zhao.open(study)["signatures"] if s["signer"] == "Ann Ledbury"]
            assert [[*s["texts"].items()] for s in own] == [texts for m, texts in shown if m == n]
            signatures += len(zhao.open(study)["signatures"])
        Site.until(lambda: sum(len(orthanc.files(one, "SR")) for one in files) == signatures, 60)
    for n, texts in shown:
        assert texts[0][1].splitlines()[0] in str(
            [report_in(f).passages for f in orthanc.files(files[n], "SR")]
        )
    assert len(shown) >= 4
