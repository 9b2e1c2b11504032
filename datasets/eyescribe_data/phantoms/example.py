"""Phantoms as the files that a hospital would have: a spreadsheet and a folder of scans."""

from pathlib import Path

import numpy as np

from eyescribe_data.documents import to_csv, write_file
from eyescribe_data.errors import InputError
from eyescribe_data.phantoms import generate
from eyescribe_data.record import FLOW_FIELDS
from eyescribe_data.text import Language

TABLE = "reports.csv"
SPEC = "# It applies to the table beside it.\nsynthetic: true\n"
HEADER = ["Patient ID", "Date of birth", "Age", "Sex", "Device", "Eye", "Image", "Report"]


def write_example(folder: Path, records: int, language: Language) -> Path:
    """Write a spreadsheet and scans of synthetic patients.

    Returns the spreadsheet. Age, sex and device are drawn at random, and affect nothing.
    """
    names = (TABLE, "scans", "eyescribe-spec.yaml")
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder} has a {taken[0]} already. Name a new folder.")
    (folder / "scans").mkdir(parents=True)
    rng, patients, rows = np.random.default_rng(0), {}, []
    for number, record in enumerate(generate(records, language), 1):
        if record.patient_id not in patients:
            age = int(rng.integers(30, 90))
            sex, device = str(rng.choice(["F", "M"])), f"Scanner {rng.choice(['A', 'B'])}"
            patients[record.patient_id] = f"{2020 - age}-01-01", age, sex, device
        write_file(folder / "scans" / (image := f"{number:04}.jpg"), record.images[0])
        about = record.patient_id, *patients[record.patient_id], record.eye
        rows.append(
            [*about, image, record.report, *map((record.blood_flow or {}).get, FLOW_FIELDS)]
        )
    write_file(folder / names[2], SPEC.encode())
    write_file(folder / TABLE, to_csv([*HEADER, *FLOW_FIELDS], rows))
    return folder / TABLE
