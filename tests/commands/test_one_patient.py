"""Made-up patients go through every door under several spellings, and one is then withdrawn."""

import csv
import json
import random
from dataclasses import dataclass

import numpy as np
import pytest

from eyescribe import import_data
from eyescribe.erasure.withdrawal import withdraw
from eyescribe.pilot.history import History
from eyescribe.pilot.training_data import import_history
from eyescribe.serving.options import Service
from eyescribe.serving.users import Users
from eyescribe_data.building.build import Options, build_dataset
from eyescribe_data.images import decode
from eyescribe_data.imports import Import
from eyescribe_data.phantoms.cases import draw_patient
from eyescribe_data.privacy.patients import Patient
from gateway import gateway
from harness import Clinician, Endpoint, Site, as_passed, shade
from pacs import Study, as_bytes
from raw_export import scanner_frame

FINDINGS = {
    "en": ["Vitreous opacity", "Retinal detachment", "Vitreous haemorrhage", "Choroidal mass"],
    "zh": ["玻璃体混浊", "视网膜脱离", "玻璃体积血", "脉络膜占位"],
}
NAMES = {
    "en": ["Quillfeather Zebedee", "Oddsworth Philomena", "Brackwater Ignatz", "Vexley Marisol"],
    "zh": ["赵澜珞", "钱岚骁", "孙霁瑭", "吴翊泓"],
}
HEADINGS = {
    "en": "Patient name: {name}\nMRN: {number}\nDOB: 11/03/1947\n",
    "zh": "姓名：{name}  住院号：{number}\n",
}
DOORS = 6


@dataclass
class Person:
    index: int
    name: str
    number: str
    finding: str
    language: str
    rng: random.Random

    @property
    def spelling(self):
        if self.number.isdecimal():
            return self.rng.choice(["00", "0", ""]) + self.number
        return self.rng.choice([str.upper, str.lower, str.title])(self.number)

    @property
    def cell(self):
        """A spreadsheet may also write a number with a decimal point."""
        return self.spelling + ".0" * (self.number.isdecimal() and self.rng.random() < 0.5)

    @property
    def heading(self):
        return HEADINGS[self.language].format(name=self.name, number=self.spelling)

    def picture(self, door):
        return shade(10 * self.index + door)

    def study(self, door):
        return Study(10 * self.index + door, self.name.replace(" ", "^"), PatientID=self.spelling)


def people_of(language, seed):
    rng = random.Random(seed)
    numbers = [rng.choice(["", "mrn"]) + str(n) for n in rng.sample(range(10**6, 10**7), 4)]
    each = zip(rng.sample(NAMES[language], 4), numbers, FINDINGS[language], strict=True)
    return [Person(n, *own, language, rng) for n, own in enumerate(each)]


def by_table(people, folder):
    with (folder / "table.csv").open("w", encoding="utf-8", newline="") as file:
        (table := csv.writer(file)).writerow(["patient_id", "patient name", "image", "report"])
        for one in people:
            (folder / f"{one.name}.png").write_bytes(one.picture(0))
            table.writerow([one.cell, one.name, f"{one.name}.png", one.heading + one.finding])
    import_data(folder / "table.csv", "eyes")


def by_folder(people, folder):
    for one in people:
        (folder / f"{one.spelling}_L.png").write_bytes(one.picture(1))
    import_data(folder, "eyes", append=True)


def by_dicom(people, folder):
    for one, study in ((one, one.study(2)) for one in people):
        report = study.report(f"{one.name}, {one.finding}")
        for file in (study.image(one.picture(2)), report):
            (folder / f"{one.name} {file.Modality}.dcm").write_bytes(as_bytes(file))
    import_data(folder, "eyes", append=True)


def by_scanner(people, folder, site):
    title = {"en": "Impression: ", "zh": "超声提示："}
    for one in people:
        rng, number = np.random.default_rng(one.index), f"90{one.index}1"
        frame = scanner_frame(draw_patient(rng)[0], f"{one.name}  ID {number}", rng)
        frame.image.save(folder / f"{number}_1.png")
        text = one.heading + title[one.language] + one.finding
        (folder / f"{number}.txt").write_text(text, encoding="utf-8")
    options = Options(review=folder.with_name("review"))
    build_dataset(Import(site.store, "eyes", mode="append"), folder, options)


def by_pilot_and_corrections(people, saved, site, orthanc, model):
    token = Users(site.settings.storage).add("Ann Ledbury")[1]
    orthanc.add(*(one.study(3).image(one.picture(3)) for one in people))
    own = {"archive": orthanc.url, "archive_seconds": 0.2, "corrections": str(saved)}
    with gateway(site.settings, Service(models=[model], **own)) as url:
        ann, page = Clinician(url, token), Endpoint(url, token)
        [name] = (served["name"] for served in ann.ask("models").json()["models"])
        studies = sorted(ann.studies(len(people)), key=lambda study: study["accession"])
        for one, study in zip(people, studies, strict=True):
            ann.sign(ann.open(study), left=f"{one.name}, {one.finding}").raise_for_status()
            form = {"report": one.heading + one.finding, "patient_id": one.spelling, "eye": "left"}
            page.post([one.picture(4)], name, "corrections", **form).raise_for_status()
        Site.until(lambda: {study["status"] for study in ann.studies()} == {"sent"}, 60)
    import_history(History(site.settings), Import(site.store, "eyes", mode="append"))
    import_data(saved / name, "eyes", append=True, language=people[0].language)


def owner(record, people):
    """By what was planted, and not by any id."""
    if record.report:
        return next(one.index for one in people if one.finding.lower() in record.report.lower())
    return decode(record.images[0]).getpixel((0, 0))[0] // 10


def files_with(signs, *folders):
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    forms = {form.lower().encode() for sign in signs for form in (sign, json.dumps(sign)[1:-1])}
    stored = {file: str(file).encode() + file.read_bytes() for file in files}
    return {file for file, own in stored.items() if any(form in own.lower() for form in forms)}


@pytest.mark.parametrize(("language", "seed"), [("en", 0), ("zh", 1), ("en", 2)])
def test_each_is_one_nameless_patient_whom_a_withdrawal_erases_alone(
    fresh_site, orthanc, decided, font, monkeypatch, language, seed
):
    site, people = fresh_site, people_of(language, seed)
    monkeypatch.setenv("EYESCRIBE_HOME", str(site.home))
    folders = {name: site.folder / name for name in ("table", "photos", "disc", "raw", "saved")}
    for folder in folders.values():
        folder.mkdir()
    by_table(people, folders["table"])
    by_folder(people, folders["photos"])
    by_dicom(people, folders["disc"])
    by_scanner(people, folders["raw"], site)
    model = as_passed(decided["model"], site.folder / "model")
    file = site.folder / "model/bundle.json"  # a correction must be in its model's language
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"language": language}))
    by_pilot_and_corrections(people, folders["saved"], site, orthanc, model)

    def versions():
        return [list(version.records()) for version in site.store.every_version("eyes")]

    before, places = versions(), (site.home, folders["saved"])
    for one in people:
        own = [record for record in before[-1] if owner(record, people) == one.index]
        assert (len(own), len({(record.patient_id, record.split) for record in own})) == (DOORS, 1)
    assert len({record.patient_id for record in before[-1]}) == len(people)
    names = [part for one in people for part in one.name.split()]
    assert files_with([*names, "11/03/1947"], *places) == set()

    gone, *others = people[seed:] + people[:seed]
    theirs = [record.id for record in before[-1] if owner(record, people) == gone.index]
    pseudonyms = Patient.of(gone.number).pseudonyms(site.store.keys.first())
    signs = [gone.number, *pseudonyms, *(id_[:14] for id_ in theirs if id_[:14].isalpha())]
    signs += [id_ for id_ in theirs if id_.startswith("saved-")]
    places += (site.folder / "review",)
    pictures = [*(file for place in places for file in place.rglob("*.png"))]
    assert len(files_with(signs, *places)) > 2 * DOORS

    withdraw(site.settings, "eyes", [gone.cell], confirm=lambda question: None)
    assert files_with(signs, *places) == set()
    remaining = [[r for r in records if owner(r, people) != gone.index] for records in before]
    assert versions() == [*remaining, remaining[-1]]
    piloted = {patient for study in History(site.settings).studies() for patient in study.patients}
    assert piloted == {Patient.of(one.number) for one in others}
    # Each has as many copies of pictures as any other, among studies, corrections and the review.
    left = [file for file in pictures if file.exists()]
    assert len(left) * len(people) == len(pictures) * len(others) > 0

    for name, source in (("table", "table/table.csv"), ("photos", "photos"), ("disc", "disc")):
        again = import_data(site.folder / source, "eyes", append=True)
        assert (name, again.records) == (name, DOORS * len(others))
    assert files_with(signs, *places) == set()
