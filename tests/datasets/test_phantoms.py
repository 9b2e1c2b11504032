from collections import Counter

import numpy as np
import pytest

from eyescribe_data import phantoms
from eyescribe_data.phantoms.cases import Finding, Phantom
from eyescribe_data.phantoms.scans import render


@pytest.fixture(scope="module")
def records():
    return list(phantoms.generate(80, "en"))


def scan(*findings):
    image, boxes, _ = render(Phantom("left", findings, {}, 0), np.random.default_rng(3))
    return np.asarray(image, dtype=float), boxes


def test_the_seed_decides_everything(records):
    assert list(phantoms.generate(3, "en")) == records[:3]
    assert next(phantoms.generate(1, "en", seed=1)).images != records[0].images


def test_patients_have_about_two_eyes_in_one_split(records):
    eyes = Counter(record.patient_id for record in records)
    assert 1.7 < len(records) / len(eyes) <= 2
    assert len({(record.patient_id, record.split) for record in records}) == len(eyes)


def test_reports_keywords_and_boxes_agree(records):
    assert {k for record in records for k in record.keywords} == {*Finding, "no abnormality"}
    assert len({record.report for record in records}) > 50
    for record in records:
        assert all(keyword in record.report for keyword in record.keywords)
        visible = set(record.keywords) - {Finding.LOW_FLOW, "no abnormality"}
        assert {box["finding"] for box in record.boxes} == visible
        assert record.id.startswith("synthetic")


def test_one_finding_shows_in_the_flow_alone(records):
    assert (scan(Finding.LOW_FLOW)[0] == scan()[0]).all()
    for record in records:
        assert (record.blood_flow["cra_psv"] < 7.8) == (Finding.LOW_FLOW in record.keywords)


@pytest.mark.parametrize("finding", sorted(set(Finding) - {Finding.LOW_FLOW}))
def test_a_box_holds_a_visible_change(finding):
    (normal, _), (ill, [box]) = scan(), scan(finding)
    inside = np.s_[box["top"] : box["bottom"], box["left"] : box["right"]]
    if finding is Finding.STAPHYLOMA:  # fluid where there was wall
        assert ill[inside].mean() < normal[inside].mean() - 20
    else:
        assert ((ill > 50) & (normal < 20))[inside].sum() > 20
