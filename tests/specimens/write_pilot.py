"""Has commit 6d0f775 write a tiny specimen of what that release added to format 1's.

    python tests/specimens/write_pilot.py tests/specimens/pilot-release.tar.xz

The archive is never written again. All of its data is synthetic, and its patients are made up.
It needs Orthanc, and the tests' folder on PYTHONPATH.
"""

import io
import json
import os
import signal
from datetime import date
from pathlib import Path

import write
import yaml
from PIL import Image
from write import TINY, run, stop_at

import pacs
from eyescribe.serving.options import Service
from eyescribe.settings import Settings
from eyescribe_data import phantoms
from gateway import gateway
from harness import Clinician, Endpoint, Site

FINDINGS = {
    "extends": "best-cpu",
    "model": {"width": 16, "feedforward": 16, "layers": 1, "patch_grid": 2},
    "encoder": TINY["encoder"] | {"stages": [], "grid": None, "trim": False},
    "text": {"min_count": 1},
    "train": {"epochs": 12, "batch_size": 4, "min_steps": 4, "min_records": 1},
    "predictor": {"feedforward": 8, "epochs": 3, "batch_size": 4, "min_records": 1},
    "decoding": {"samples": 2},
}
NUMBERS = ["00123", "mrn9", "00555", "mrn8", *(f"00{n}" for n in range(10, 46))]
QUESTIONS = [
    "dataset list",
    "predict ward@1 scans/0.png --eye left",
    "evaluate ward@1 --data table --no-meteor",
    "pilot summary",
    "user list",
    "study list",
]


def write_inputs():
    """Each patient has a row in a table, and a study with another picture."""
    write.write_inputs()
    Path("findings.yaml").write_text(yaml.safe_dump(FINDINGS))
    for folder in ("scans", "discs"):
        Path(folder).mkdir()
    rows, records = ["patient_id,image,report"], phantoms.generate(len(NUMBERS), "en", seed=3)
    for n, (number, record) in enumerate(zip(NUMBERS, records, strict=True)):
        scan = Image.open(io.BytesIO(record.images[0])).convert("L")
        scan.resize((32, 32)).save(f"scans/{n}.png")
        rows.append(f'{number},scans/{n}.png,"{record.report}{" Zebrine." * (n == 0)}"')
        if n < 12:
            study = pacs.Study(n, day=date(2024, 3, 1), PatientID=number)
            files = study.image(scan.resize((24, 24))), study.report("Vitreous opacity.")
            for file in files:
                Path(f"discs/{n}-{file.Modality}.dcm").write_bytes(pacs.as_bytes(file))
    Path("table.csv").write_text("\n".join(rows))


def run_pilot():
    token = run("user add Ledbury")["token"]
    os.environ |= pacs.CREDENTIALS
    with pacs.Orthanc(Path("/tmp/eyescribe-specimen-orthanc")) as orthanc:
        for n, number in enumerate(["00123", "mrn9", "00999"]):
            scan = Image.open(f"scans/{n}.png").resize((28, 28))
            orthanc.add(pacs.Study(100 + n, PatientID=number).image(scan))
        pilot = {"archive": orthanc.url, "archive_seconds": 0.3, "corrections": "corrections"}
        with gateway(Settings.from_environment(), Service(models=["ward@1"], **pilot)) as url:
            doctor = Clinician(url, token)
            first = min(doctor.studies(3), key=lambda study: study["accession"])
            doctor.sign(doctor.open(first), left="Total retinal detachment.").raise_for_status()
            Site.until(lambda: "sent" in [study["status"] for study in doctor.studies()], 60)
            form = {"report": "Asteroid hyalosis.", "patient_id": "123", "eye": "left"}
            scan = Path("scans/9.png").read_bytes()
            Endpoint(url, token).post([scan], "ward", "corrections", **form).raise_for_status()
    run("pilot withdraw --patient 00999")
    return token


def write_everything():
    Path("home").mkdir()
    Path("home/pseudonym.key").write_text("the key of a specimen, which guards nobody")
    write_inputs()
    run("dataset delete eyes@1 --yes")
    run("import table.csv --name table")
    run("import discs --name discs")
    run("dataset withdraw table --patient 00555")
    run("dataset withdraw discs --patient mrn8")
    expected = {"whole": run("train findings.yaml --data table --name ward")}
    run("export ward@1 --out ward.zip")
    run("study create first ward@1 --data table --split train")
    expected["token"] = run_pilot()
    expected["answers"] = {line: run(line) for line in QUESTIONS}
    Path("expected.json").write_text(json.dumps(expected))
    stop_at("train findings.yaml --data table --set train.seed=1", " epoch 2/12", signal.SIGKILL)


if __name__ == "__main__":
    write.write_everything = write_everything
    write.main()
