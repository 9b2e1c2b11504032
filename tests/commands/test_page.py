"""The page for uploaded images, in a browser, with Chinese models."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from eyescribe.pilot.events import Corrected
from eyescribe.pilot.history import History
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.images import encode
from harness import as_dicom

ALPHAS = "[...document.querySelector('canvas').getContext('2d').getImageData(0, 0, 32, 32).data]"
UNCHECKED = "\n本草稿的措辞未与图像核对。"
EDITED = "左眼玻璃体混浊，复查。"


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


def answer(page, label):
    page.locator("dialog").get_by_role("button", name=label).click()
    expect(page.locator("dialog")).to_have_count(0)


def test_a_clinician_corrects_a_draft_and_it_can_be_imported(desk, service, images, page, tmp_path):
    requested, faults = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(service.url)
    page.get_by_label("Model").first.select_option("fused")
    drop(page, {"scan.dcm": as_dicom(images[0]), "<i>notes</i>": b"text"})
    first, report = service.post(images[:1], "fused").json(), page.get_by_label("Your version")
    expect(report).to_have_value(first["report"] + UNCHECKED)
    expect(page.locator("#error")).to_contain_text("<i>notes</i>: This file is damaged")
    ranked = [each["keyword"] for each in first["predicted_keywords"]]
    expect(page.locator("#chips li")).to_contain_text([k for k in ranked if k in first["keywords"]])

    page.get_by_label("Threshold").fill("0.1")
    best = ranked[0]
    expect(page.locator(".busy")).to_have_count(0)
    for keyword in ("<img src=x>", "视网膜脱离" if best != "视网膜脱离" else "玻璃体混浊"):
        page.get_by_label("Another keyword").fill(keyword)
        page.keyboard.press("Enter")
    page.get_by_label(f"Remove {best}", exact=True).click()
    page.get_by_label("CRA PSV").fill("4,5")
    page.keyboard.press("Tab")
    expect(page.locator(".busy")).to_have_count(0)
    keywords = page.locator("#chips li").evaluate_all("chips => chips.map(chip => chip.keyword)")
    assert {"<img src=x>", keyword} <= set(keywords) and best not in keywords
    second = service.post(
        images[:1], "fused", keywords=",".join(keywords), flow=",,,4.5,,,,,"
    ).json()
    missing = re.compile("are missing: Ophthalmic artery PSV, ")  # in the form's own labels
    warnings = [missing if "are missing" in text else text for text in second["warnings"]]
    expect(page.locator(".warnings li")).to_have_text(warnings)
    expect(report).to_have_value(second["report"] + UNCHECKED)
    assert page.locator("img").count() == 1

    page.screenshot(path=tmp_path / "english.png", full_page=True)

    edited = "左眼玻璃体<b>混浊</b>。\n复查。"
    report.fill(edited)
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == edited
    page.get_by_role("button", name="New case").click()
    answer(page, "Cancel")
    expect(report).to_have_value(edited)

    page.get_by_role("button", name="中文").click()
    expect(page.locator(".warnings")).to_contain_text("不认识这些关键词：<img src=x>")
    page.get_by_label("患者编号").fill("p-17")
    page.get_by_label("眼别").select_option("left")
    expect(page.locator(".busy")).to_have_count(0)
    page.get_by_role("button", name="不再保留").evaluate_all("all => all.forEach(b => b.click())")
    page.get_by_label("您修改后的报告").fill(edited)
    page.get_by_label("以上关键词或所见正确").check()
    page.get_by_role("button", name="保存以用于再训练").click()
    expect(page.locator("#status")).to_contain_text("已保存。")
    page.screenshot(path=tmp_path / "chinese.png", full_page=True)
    desk.json("import", "saved/fused", "--name", "corrected")
    [record] = (r for r in desk.store.open("corrected").records() if r.patient_id == "p-17")
    assert (record.report, record.keywords, record.eye) == (edited, keywords, "left")
    assert record.blood_flow["cra_psv"] == 4.5

    page.get_by_role("button", name="新病例").click()
    expect(page.locator("textarea")).to_be_hidden()
    expect(page.get_by_label("CRA PSV")).to_have_value("")
    page.get_by_text("API 文档").click()
    expect(page.get_by_text("Write Report")).to_be_visible()
    assert faults == []
    assert all(url.removeprefix("blob:").startswith((service.url, "data:")) for url in requested)


def test_a_clinician_checks_findings_by_their_evidence_and_fills_the_blanks(service, images, page):
    page.goto(service.url)
    page.get_by_label("Model").first.select_option("decided")
    drop(page, {"scan.jpg": images[0]})
    first, report = (
        service.post(images[:1], "decided", evidence=True).json(),
        page.locator("textarea"),
    )
    expect(report).to_have_value(f"{first['report']}\n{first['note']}")
    assert first["note"].startswith(f"{UNCHECKED.strip()}模型仅评估了：")
    rows = page.locator(".findings li")
    expect(rows).to_have_count(len(first["findings"]))
    for finding in first["findings"]:
        row = rows.filter(has=page.get_by_text(finding["finding"], exact=True))
        assert row.locator("input").is_checked() == finding["stated"]
        assert row.locator("mark").count() == finding["check"]

    rows.first.hover()
    assert page.evaluate(ALPHAS)[3::4] == pytest.approx(
        255 * 0.6 * np.ravel(first["evidence"][0]["map"]), abs=1
    )

    page.locator(".topics summary").click()
    read = load_lexicon(None).reader("zh")
    for name, rival in (("玻璃体混浊", "玻璃体轻度混浊"), ("玻璃体轻度混浊", "玻璃体混浊")):
        page.get_by_label(name, exact=True).check()
        expect(report).to_have_value(re.compile(f"{name}.*\n"))  # in the text above its note
        expect(report).not_to_have_value(re.compile(f"{rival}.*\n"))
    page.get_by_label("玻璃体轻度混浊", exact=True).uncheck()
    expect(report).not_to_have_value(re.compile("混浊.*\n"))
    ticked = page.locator(".findings li:has(:checked)").evaluate_all(
        "rows => rows.map(r => r.topic)"
    )
    assert read(report.input_value()).keys() == set(ticked)

    page.select_option("#eye", "right")
    expect(report).to_have_value(re.compile("右眼"))
    report.fill("[眼别]：大小约[大小]。")
    expect(page.locator("#copy")).to_be_disabled()
    refused = service.post(images[:1], "decided", "corrections", report=report.input_value())
    assert (refused.status_code, refused.json()["code"]) == (422, "blank")
    page.get_by_placeholder("[眼别]").focus()
    for value, key in (("右眼", "Tab"), ("3 mm", "Enter")):
        page.keyboard.type(value)
        page.keyboard.press(key)
    expect(report).to_have_value("右眼：大小约3 mm。")
    expect(report).to_be_focused()


def test_a_clinician_chooses_statements(service, eyes, page, tmp_path):
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    scan = next(r for r in eyes.records() if "视网膜脱离" in r.keywords).images[0]
    page.goto(service.url)
    page.get_by_label("Model").first.select_option("composed")
    page.select_option("#eye", "left")
    drop(page, {"scan.jpg": scan})
    report, topics, chosen = page.locator("textarea"), page.locator(".topics"), {}

    def reply():
        return service.post([scan], "composed", eye="left", statements=json.dumps(chosen)).json()

    expect(report).to_have_value(reply()["report"])
    topics.get_by_label("视网膜脱离", exact=True).focus()
    assert page.evaluate(ALPHAS)[3::4] != [0] * 32 * 32
    page.screenshot(path=tmp_path / "statements.png", full_page=True)
    topics.get_by_label("视网膜脱离", exact=True).select_option("")
    chosen["视网膜脱离"] = None
    expect(report).to_have_value(reply()["report"])
    assert "V形" not in report.input_value().splitlines()[0]

    page.locator(".topics summary").click()
    topics.get_by_label("玻璃体积血", exact=True).select_option("玻璃体积血")
    chosen["玻璃体积血"] = "玻璃体积血"
    expect(report).to_have_value(reply()["report"])
    assert "密集细小光点" in report.input_value()
    assert faults == []


class Clinician:
    def __init__(self, page, service, scans, folder):
        self.page, self.scans, self.folder = page, scans, folder
        self.report, self.done = page.locator("textarea"), page.locator("#status")
        self.chips = page.locator("#chips li")
        page.goto(service.url)
        page.get_by_label("Model").first.select_option(folder.name)
        self.add(0)
        expect(self.report).not_to_have_value("")

    def add(self, number, whose=None):
        with self.page.expect_response("**/reports"):
            drop(self.page, {f"{number}.jpg": self.scans[number]})
            if whose:
                answer(self.page, whose)
        self.wait()

    def wait(self):
        expect(self.page.locator(".busy")).to_have_count(0)

    def choose(self, topic, text):
        self.page.locator(".topics details").evaluate("details => details.open = true")
        self.page.locator(".topics").get_by_label(topic, exact=True).select_option(text)
        self.wait()

    def fill_blanks(self):
        while (boxes := self.page.locator(".blanks:visible input")).count():
            boxes.first.fill("3 mm")
            boxes.first.press("Enter")

    def write(self):
        with self.page.expect_response("**/reports"):
            self.page.click("#write")
        self.wait()

    def type_keyword(self, keyword):
        self.page.fill("#keyword", keyword)
        self.page.keyboard.press("Enter")
        self.wait()

    def save(self):
        with self.page.expect_response("**/corrections"):
            self.page.click("#save")
        expect(self.done).to_contain_text("Saved.")
        return json.loads((self.folder / "records.jsonl").read_bytes().splitlines()[-1])


@pytest.fixture
def doctor(page, service, desk, eyes):
    scans = [record.images[0] for record in eyes.records() if len(record.keywords) > 1]
    page.set_default_timeout(20_000)
    return Clinician(page, service, scans, desk.folder / "saved/fused")


@pytest.fixture
def chooser(page, service, desk, eyes):
    """A doctor before a model of statements, whose first scan shows a detachment."""
    scans = [record.images[0] for record in eyes.records() if "视网膜脱离" in record.keywords]
    page.set_default_timeout(20_000)
    return Clinician(page, service, scans, desk.folder / "saved/composed")


def test_writing_again_never_replaces_a_saved_correction(doctor, page):
    draft = doctor.report.input_value().removesuffix(UNCHECKED)
    doctor.report.fill(EDITED)
    page.fill("#author", "Rater A")
    first = doctor.save()
    page.reload()
    expect(page.locator("#save")).to_be_enabled()
    second = doctor.save()
    assert (first["report"], second["report"]) == (EDITED, EDITED)
    assert (first["draft"], first["author"], first["model_version"]) == (draft, "Rater A", "1")


def test_an_empty_editor_saves_nothing(doctor, page):
    doctor.report.fill("")
    expect(page.locator("#save")).to_be_disabled()
    expect(doctor.done).to_have_text("The report is empty.")


def test_an_edit_outlives_another_image_and_can_still_be_saved(doctor, page):
    doctor.report.fill(EDITED)
    doctor.save()
    doctor.add(1, "The same eye")
    expect(doctor.report).to_have_value(EDITED)
    expect(page.locator(".question ins").first).to_be_visible()
    expect(page.locator("#save")).to_be_disabled()
    page.get_by_role("button", name="Keep my text").click()
    saved = doctor.save()
    assert (saved["report"], len(saved["images"])) == (EDITED, 2)


def test_typed_keywords_outlive_the_threshold(doctor, page):
    doctor.type_keyword("typed")
    with page.expect_response("**/keywords"):
        page.fill("#threshold", "0.01")
    expect(doctor.chips.nth(3)).to_be_visible()
    expect(doctor.chips.filter(has_text="typed")).to_have_count(1)


@pytest.mark.parametrize("way", ["remove first", "add first", "drop"])
def test_nothing_crosses_from_one_case_to_the_next(chooser, page, service, way):
    page.select_option("#eye", "left")
    chooser.choose("视网膜脱离", "")
    chooser.report.fill(EDITED)
    page.fill("#patient", "p-9")
    if way == "drop":
        drop(page, {"1.jpg": chooser.scans[1]})
        page.locator("dialog").get_by_role("button", name="New case").click()
        expect(page.locator("dialog")).to_contain_text("It is not saved")
    else:
        if way == "add first":
            chooser.add(1, "The same eye")
        page.get_by_label("Remove 0.jpg").click()
    answer(page, "New case")
    if way == "remove first":
        chooser.add(1)
    expect(chooser.report).to_have_value(
        service.post(chooser.scans[1:2], "composed").json()["report"]
    )
    assert [page.input_value(field) for field in ("#patient", "#eye")] == ["", ""]


def test_edits_and_choices_all_reach_what_is_saved_and_outlive_a_reload(chooser, page, desk):
    page.select_option("#eye", "left")
    expect(chooser.report).to_have_value(re.compile("左眼"))
    chooser.fill_blanks()
    chooser.report.fill(chooser.report.input_value().replace("\n", "建议复查。\n", 1))
    chooser.choose("玻璃体积血", "玻璃体积血")
    page.select_option("#eye", "right")
    expect(chooser.report).to_have_value(re.compile("右眼"))
    chooser.fill_blanks()
    page.fill("#patient", "p-5")
    shown = chooser.report.input_value()
    assert "左眼" not in shown and "建议复查" in shown and "密集细小光点" in shown
    page.reload()
    expect(page.locator("#copy")).to_be_enabled()
    expect(chooser.report).to_have_value(shown)
    saved = chooser.save()
    assert (saved["eye"], saved["patient_id"]) == ("right", "p-5")
    assert saved["report"].startswith(shown.splitlines()[0])

    # The history has it, with the choice.
    assert "玻璃体积血" in [one["topic"] for one in desk.json("pilot", "summary")["topics"]]
    desk.json("pilot", "import", "--name", "chosen", "--model", "composed")
    [record] = (r for r in desk.store.open("chosen").records() if "建议复查" in r.report)
    assert "玻璃体积血" in record.report
    cases = History(desk.settings).corrections()
    assert {"玻璃体积血": "玻璃体积血"} in [case.last(Corrected).choices for case in cases]


def test_a_stale_text_or_one_about_the_other_eye_is_not_copied(doctor, page):
    doctor.report.fill(EDITED)
    page.select_option("#eye", "right")
    expect(doctor.done).to_have_text("The text names only the other eye.")
    expect(page.locator("#copy")).to_be_disabled()
    page.route("**/reports", lambda route: route.abort())
    page.select_option("#eye", "left")
    expect(page.locator("#error")).to_have_text("The service does not answer.")
    expect(page.locator("#copy")).to_be_disabled()
    page.unroute("**/reports")
    doctor.write()
    page.get_by_role("button", name="Keep my text").click()
    expect(page.locator("#copy")).to_be_enabled()


def test_images_of_one_eye_are_still_asked_about_if_they_are_of_the_wrong_kind(doctor, page):
    photographs = (Image.new("RGB", (96, 96), (200, 80, blue)) for blue in (30, 40))
    drop(page, {f"{n}.png": encode(image) for n, image in enumerate(photographs)})
    page.get_by_role("button", name="all of one eye").click()
    expect(page.locator(".alarm")).to_contain_text("unlike this model's training images")
    expect(doctor.report).to_have_value("")


def test_each_models_work_is_kept_apart(doctor, page, service):
    doctor.report.fill(EDITED)
    page.select_option("#model", "composed")
    expect(doctor.report).to_have_value(service.post(doctor.scans[:1], "composed").json()["report"])
    page.select_option("#model", "fused")
    expect(doctor.report).to_have_value(EDITED)
    english = "The vitreous is clear, and the retina is attached all round."
    refused = service.post(doctor.scans[:1], "fused", "corrections", report=english)
    assert refused.json()["code"] == "language"


MERGES = [
    # The draft, the edited text, the draft after a choice, the result, and the displaced words.
    ("Mild haze, pale disc.", "Mild haze, pale disc. Review.", "Dense haze, pale disc.", "Dense haze, pale disc. Review.", []),  # noqa: E501
    ("Haze, a mass of [size].", "Haze, a mass of 3.5 mm.", "A mass of [size].", "a mass of 3.5 mm.", []),  # noqa: E501
    ("Haze. Pale disc.", "Haze. Very pale disc.", "Haze. Pink disc.", "Haze. Pink disc.", ["Very pale disc"]),  # noqa: E501
    ("Haze. Pale disc.", "No haze. Pale disc.", "Haze, a tear. Pale disc.", "No haze, a tear. Pale disc.", []),  # noqa: E501
    ("Haze. Pale disc. Drusen.", "Total detachment.", "Haze. Pink disc. Drusen.", "Total detachment. Pink disc.", []),  # noqa: E501
    ("Haze. Pale disc. Drusen.", "Haze. Drusen.", "Haze. Pink disc. Drusen.", "Haze. Pink disc. Drusen.", []),  # noqa: E501
    ("Haze. Pale disc.", "Pale disc.", "Haze. Pink disc.", "Pink disc.", []),
    ("混浊，视盘苍白。\n注", "混浊明显，视盘苍白。\n注", "混浊。\n注", "混浊明显。\n注", []),
]  # fmt: skip


def test_an_edit_and_a_later_choice_do_not_undo_each_other(service, page):
    page.goto(service.url)
    merged = page.evaluate(
        "async (cases) => { const { merge } = await import('./page/merge.js');"
        " return cases.map((one) => Object.values(merge(...one.slice(0, 3)))); }",
        [[*case] for case in MERGES],
    )
    assert merged == [[*case[3:]] for case in MERGES]


def test_a_second_enter_after_copy_keeps_the_report(doctor, page):
    doctor.report.fill(EDITED)
    page.focus("#copy")
    for _ in range(2):
        page.keyboard.press("Enter")
    expect(doctor.done).to_have_text("Copied.")
    expect(doctor.report).to_have_value(EDITED)


def test_saved_is_said_only_of_what_was_saved(doctor, page):
    held = []
    page.route("**/corrections", lambda route: held.append(route))
    with page.expect_request("**/corrections"):
        page.click("#save")
    expect(doctor.done).to_have_text("Saving…")
    doctor.report.fill(EDITED)
    held[0].continue_()
    expect(page.locator("#save")).to_be_enabled()
    expect(doctor.done).to_be_empty()


@pytest.mark.parametrize("status", [200, 502])
def test_a_proxys_page_is_no_answer(doctor, page, status):
    proxy = {"status": status, "content_type": "text/html", "body": "<h1>Sign in</h1>"}
    page.route("**/corrections", lambda route: route.fulfill(**proxy))
    page.click("#save")
    expect(page.locator("#error")).to_contain_text(
        "other than EyeScribe" if status == 200 else "502"
    )
    expect(doctor.done).to_be_empty()


def test_a_new_case_has_the_models_own_threshold(doctor, page, fused):
    page.fill("#threshold", "0.77")
    page.click("#reset")
    expect(page.locator("#threshold")).to_have_value(str(fused["threshold"]))


def test_only_keywords_that_were_typed_or_confirmed_are_saved(doctor, page):
    page.fill("#threshold", "0.01")
    doctor.wait()
    expect(doctor.chips.nth(2)).to_be_visible()
    assert doctor.save()["keywords"] == []
    doctor.type_keyword("typed")
    assert doctor.save()["keywords"] == ["typed"]
    page.check("#confirm")
    assert len(doctor.save()["keywords"]) == doctor.chips.count() > 2
    doctor.chips.first.get_by_role("button").click()
    expect(page.locator("#confirm")).not_to_be_checked()


def test_a_wrong_scan_stops_the_draft_and_looks_like_no_other_notice(doctor, page, tmp_path):
    page.click("#reset")
    drop(page, {"photo.png": encode(Image.new("RGB", (96, 96), (200, 80, 30)))})
    expect(page.locator(".alarm")).to_contain_text("unlike this model's training images")
    expect(doctor.report).to_have_value("")
    colour = "node => getComputedStyle(node).backgroundColor"
    assert page.locator(".alarm").evaluate(colour) != page.locator(".warnings li").first.evaluate(
        colour
    )
    page.screenshot(path=tmp_path / "wrong-scan.png")
    page.get_by_role("button", name="write anyway").click()
    expect(doctor.report).not_to_have_value("")
    expect(page.locator(".alarm")).to_be_visible()


def test_an_image_can_be_zoomed_and_a_touch_shows_the_evidence(chooser, page):
    image, tools = (page.locator(part).bounding_box() for part in (".frame img", ".tools"))
    assert tools["y"] >= image["y"] + image["height"]  # a corner may say which eye it is
    page.get_by_label("Zoom in").click()
    assert page.locator(".frame img").bounding_box()["width"] > 1.8 * image["width"]
    page.get_by_label("Show where: 视网膜脱离", exact=True).dispatch_event("click")
    pixels = np.reshape(page.evaluate(ALPHAS), (-1, 4))
    red, green, blue, opacity = pixels[pixels[:, 3].argmax()]
    assert opacity > 100 and red == 0 and min(green, blue) > 200  # no exudate is cyan


def test_a_refusal_is_in_the_pages_language_with_the_forms_labels(doctor, page):
    page.get_by_label("CRA PSV").fill("fast")
    page.keyboard.press("Tab")
    expect(page.locator("#error")).to_contain_text("Central retinal artery PSV is not a number")
    page.click("#language")
    expect(page.locator("#error")).to_have_text("视网膜中央动脉 PSV 不是数字，请更正或留空。")


def test_an_upload_shows_that_it_is_under_way(doctor, page):
    held = []
    page.route("**/slices", lambda route: held.append(route))
    drop(page, {"scan.jpg": doctor.scans[1]})
    expect(doctor.done).to_have_text("Uploading…")
    expect(page.locator("#copy")).to_be_disabled()
    held[0].continue_()
    expect(page.locator(".frame")).to_have_count(2)
