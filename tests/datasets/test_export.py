import csv
import io
import tempfile
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from eyescribe_data import DatasetStore, phantoms
from eyescribe_data.documents import to_csv, unguarded
from eyescribe_data.importers.tables import spec_for
from eyescribe_data.spec import Spec
from eyescribe_data.summaries.export import export
from harness import import_files

[PHANTOM] = phantoms.generate(1, "en")
TEXT = st.text("=+-@'\",;|\t\n\\/ .07aZé眼，。（😀", min_size=1, max_size=30).filter(
    lambda text: text == text.strip()
)


def round_trip(records, folder, **options):
    store = DatasetStore(folder / "storage")
    original = store.add("first", records, **options)
    export(original, folder / "out")
    sources = [folder / "out/annotation.json"]
    return original, import_files(store, sources, "second", spec=spec_for(sources, None))


def by_id(dataset):
    return {record.id: record for record in dataset.records()}


def test_an_export_imports_as_the_same_dataset(tmp_path):
    records = list(phantoms.generate(12, "zh"))
    records[0] = replace(records[0], blood_flow=None, eye=None, patient_id=None, report=None)
    records[1] = replace(records[1], images=records[1].images + records[2].images)
    options = {"language": "zh", "dictionary": ["玻璃体"], "synthetic": True}
    original, imported = round_trip(records, tmp_path, **options)
    assert by_id(imported.dataset) == by_id(original)
    assert imported.dataset.manifest.model_dump(include=set(options)) == options


def test_awkward_ids_stay_apart_stay_text_and_stay_in_the_folder(tmp_path):
    ids = ["=1+1", "'=1+1", "../../up", "A", "a", "7", "12_1"]
    flow = PHANTOM.blood_flow | {"oa_psv": 20.0, "oa_edv": -4.0, "oa_ri": 1.2}
    records = [replace(PHANTOM, id=name, blood_flow=flow) for name in ids]
    records.append(replace(PHANTOM, id="007", blood_flow=None))
    original, imported = round_trip(records, tmp_path, language="en")
    assert by_id(imported.dataset) == by_id(original)
    assert len(list((tmp_path / "out/images").iterdir())) == 8
    first_row = (tmp_path / "out/blood_flow.csv").read_text(encoding="utf-8").splitlines()[1]
    assert first_row.startswith("'=1+1,20.0,-4.0,")


@given(st.lists(TEXT, min_size=1, max_size=4))
def test_any_report_survives_a_csv_and_an_export(reports):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a.jpg").write_bytes(PHANTOM.images[0])
        rows = [[str(n), "a.jpg", report] for n, report in enumerate(reports)]
        (folder / "t.csv").write_bytes(to_csv(["id", "image", "report"], rows))
        dataset = import_files(DatasetStore(folder), [folder / "t.csv"], "t", spec=Spec()).dataset
        assert [entry.report for entry in dataset.entries] == reports
        original, imported = round_trip(dataset.records(), folder, language="en")
        assert by_id(imported.dataset) == by_id(original)


@given(TEXT)
def test_no_written_cell_is_a_formula_and_each_reads_back(text):
    _, [cell] = csv.reader(io.StringIO(to_csv(["a"], [[text]]).decode("utf-8-sig"), newline=""))
    assert cell[0] not in "=+-@"
    assert unguarded(cell) == text


def test_files_get_names_that_any_system_takes_and_no_tags(tmp_path):
    Image.new("L", (4, 4)).save(file := io.BytesIO(), "JPEG", comment="Synthetic Name")
    ids = ["CON", "nul.jpg", "a", "A", "a-2", *(f"{'x' * 60}{n}" for n in range(3))]
    records = [replace(PHANTOM, id=name, images=[file.getvalue()], boxes=[]) for name in ids]
    round_trip(records, tmp_path, language="en")
    files = list((tmp_path / "out/images").iterdir())
    assert len({file.name.lower() for file in files}) == len(ids)
    assert not any(PureWindowsPath(file.name).is_reserved() for file in files)
    assert not any(b"Synthetic Name" in file.read_bytes() for file in files)


def test_a_header_never_runs_as_a_formula():
    assert to_csv(["=a"], [[-0.5]]).decode("utf-8-sig").split() == ["'=a", "-0.5"]
