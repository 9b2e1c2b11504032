"""Synthetic B-scans of the eye with matching reports. They are for trying the tools, no more."""

import io
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from eyescribe_data.phantoms.cases import draw_patient
from eyescribe_data.phantoms.reports import keywords_of, report_of
from eyescribe_data.phantoms.scans import render
from eyescribe_data.record import Record
from eyescribe_data.splits import split_of
from eyescribe_data.text import Language


def generate(records: int, language: Language, seed: int = 0) -> Iterator[Record]:
    """A larger set begins with the smaller one, and both languages share their images."""
    return islice(_endless(language, seed), records)


def _endless(language: Language, seed: int) -> Iterator[Record]:
    for number in count():
        patient = f"synthetic-{number:05}"
        rng = np.random.default_rng([seed, number])
        for case in draw_patient(rng):
            image, boxes, _ = render(case, rng)
            encoded = io.BytesIO()
            image.save(encoded, "JPEG", quality=90)
            yield Record(
                id=f"{patient}-{case.eye}",
                patient_id=patient,
                eye=case.eye,
                images=[encoded.getvalue()],
                report=report_of(case, language),
                keywords=keywords_of(case, language),
                blood_flow=case.blood_flow,
                boxes=boxes,
                split=split_of(patient, seed),
            )
