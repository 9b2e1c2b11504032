import io
import json
from dataclasses import replace

import pytest
from PIL import Image

from eyescribe.inference.bundle import read_metadata
from eyescribe.registry.source import ModelSource
from eyescribe.serving.corrections import RECORDS, Correction, save
from eyescribe.serving.releases import Served
from eyescribe.settings import Settings
from eyescribe_data import DatasetStore, InputError
from eyescribe_data.fields import parse_flow
from eyescribe_data.images import decode
from eyescribe_data.importers.tables import spec_for
from eyescribe_data.storage import Location
from harness import import_files


@pytest.fixture
def saved(lab, tmp_path):
    served = Served(ModelSource("eyes", "2", ""), read_metadata(lab.bundle(tmp_path, "cmn-cpu")))
    settings = Settings(tmp_path, Location.of(tmp_path / "storage"), "")
    return lambda correction: save(str(tmp_path), served, correction, 10**6, settings)


@pytest.fixture
def correction(lab):
    report = '=1+1 "玻璃体"，\n<b>混浊</b>\u2028; \\'
    flow = parse_flow('{"cra_psv": 9.8}')
    return Correction(lab.records[0].images * 2, report, ["pvd", "混浊"], flow, "007", "left")


def imported(tmp_path):
    sources, store = [tmp_path / "eyes"], DatasetStore(tmp_path / "store")
    return import_files(store, sources, "more", spec=spec_for(sources, None), skip_bad_rows=True)


def test_an_import_gives_back_what_was_saved_last(lab, saved, correction, tmp_path):
    first = saved(replace(correction, report="Wrong."))
    saved(Correction(lab.records[1].images, "Clear.", ["pvd"], None, None, None))
    assert saved(correction) == first
    result = imported(tmp_path)
    records = {record.id: record for record in result.dataset.records()}
    assert (len(records), result.rejects) == (2, [])
    record = records[first]
    assert (record.report, record.keywords) == (correction.report, correction.keywords)
    assert (record.blood_flow, record.patient_id, record.eye) == (correction.flow, "007", "left")
    assert [decode(i).tobytes() for i in record.images] == [
        decode(i).tobytes() for i in correction.images
    ]
    assert result.dataset.manifest.tokenizer == lab.eyes.manifest.tokenizer


def test_every_save_stays_and_another_patients_is_another_record(saved, correction, tmp_path):
    for change in ({}, {"report": "Later."}, {"patient_id": "008"}):
        saved(replace(correction, draft="Draft.", author="Rater A", **change))
    lines = [json.loads(line) for line in (tmp_path / "eyes" / RECORDS).read_bytes().splitlines()]
    assert [line["report"] for line in lines] == [correction.report, "Later.", correction.report]
    history = {"author": "Rater A", "model": "eyes", "model_version": "2", "draft": "Draft."}
    assert all(line.items() >= history.items() and line["saved"] for line in lines)
    result = imported(tmp_path)
    kept = {entry.patient_id: entry.report for entry in result.dataset.entries}
    assert (kept, result.rejects) == ({"007": "Later.", "008": correction.report}, [])


def test_an_images_tags_are_not_stored(saved, correction, tmp_path):
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", comment="Synthetic Name")
    saved(replace(correction, images=[file.getvalue()]))
    [stored] = (tmp_path / "eyes" / "images").iterdir()
    assert b"Synthetic Name" in file.getvalue() and b"Synthetic Name" not in stored.read_bytes()


def test_a_line_that_someone_damaged_is_kept(lab, saved, correction, tmp_path):
    saved(correction)
    table = tmp_path / "eyes" / RECORDS
    table.write_bytes(table.read_bytes() + b'{"id": "half')
    saved(replace(correction, images=lab.records[1].images))
    result = imported(tmp_path)
    assert (result.dataset.manifest.records, len(result.rejects)) == (2, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"report": None}, "nothing to save"),
        ({"flow": {"oa_ri": 9}}, "oa_ri is 9"),
        ({"images": [b"no"]}, "image 1 is damaged"),
    ],
)
def test_what_an_import_would_reject_is_not_stored(saved, correction, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        saved(replace(correction, **change))
    assert not (tmp_path / "eyes").exists()
