"""What the command line does before it needs a cluster."""

import json
import tomllib
from pathlib import Path

import pytest
from PIL import Image

from eyescribe.inference.bundle import METADATA, BundleMetadata, TrainingData


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    Image.new("L", (8, 8)).save(folder / "a.png")
    (folder / "broken.png").write_bytes(b"no")
    (folder / "t.csv").write_text("image,report,split\na.png,Clear.,train\nbroken.png,Hazy.,val\n")
    (folder / "bundle").mkdir()
    data = TrainingData(name="eyes", version=1, fingerprint="", synthetic=False)
    metadata = BundleMetadata(
        recipe={}, dataset=data, channels=1, language="en", dictionary=[], vocabulary=[]
    )
    (folder / "bundle" / METADATA).write_text(metadata.model_dump_json())
    for name in metadata.files:
        (folder / "bundle" / name).touch()
    return folder


@pytest.fixture(scope="module")
def eyescribe(folder, site_at):
    site = site_at(folder)
    return lambda line, **options: site.run(*line.split(), **options)


@pytest.fixture(scope="module")
def imported(eyescribe):
    return eyescribe("import t.csv --name eyes --skip-bad-rows --json")


def test_import_keeps_the_good_rows_and_names_the_broken_image(imported):
    result = json.loads(imported.stdout)
    assert (result["records"], result["rejected"]) == (1, 1)
    assert result["splits"] == {"train": 1, "val": 0, "test": 0}
    assert list(Path(result["path"]).glob("*.parquet"))
    assert "t.csv, row 3: image broken.png is damaged" in imported.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import gone.csv --name eyes", "Cannot read gone.csv"),
        ("train cmn-cpu --data eyse", "Unknown dataset eyse. Did you mean eyes?"),
        ("train cmn-cpo --data eyes", "Did you mean cmn-cpu?"),
        ("train cmn-cpu --data eyes --set train.epoch=1", "Did you mean train.epochs?"),
        ("train cmn-cpu --data eyes", "The val split of eyes@1 has no records"),
        ("tune cmn --data eyes", "The val split of eyes@1 has no records"),
        ("train mia --data eyes", "the one keyword 'no finding'"),
        ("evaluate bundle --data eyes", "The test split of eyes@1 has no records"),
        ("predict . broken.png", "broken.png is damaged"),
        ("predict . gone.png", "gone.png: No such file"),
        ("predict . a.png", "not a whole bundle"),
        ("predict nothing a.png", "There is no model nothing"),
        ("predict . --data eyes --out reports.doc", ".csv or .parquet"),
        ("import t.csv --name eyes --strict", "--strict refuses the import for 1 bad row"),
        ("import t.csv --name eyes", "1 of 2 rows cannot be imported"),
        ("dataset delete eyes@1", "Add --yes"),
        ("predict bundle a.png a.png a.png a.png a.png", "no training record had more than 4"),
        ("import t.csv --name eyes --flow t.csv", "a blood-flow table needs"),
        ("dataset export eyes --out bundle", "is not empty"),
        ("dataset stats eyes --out stats.pdf", ".html"),
        ("dataset delete eyes", "such as eyes@1"),
        ("dataset withdraw eyes --patient p9", "has a patient p9"),
        ("dataset build bundle --name eyes", "has no frames named NUMBER_1.jpg"),
        ("compare cmn-cpo --data eyes", "Did you mean cmn-cpu?"),
        ("compare blood-flow-cpu --data eyes", "The val split of eyes@1 has no records"),
        ("compare cmn --data eyes --seeds many", "--seeds takes a count"),
        ("compare cmn --data eyes --lexicon fundos", "Did you mean fundus?"),
        ("explain bundle", "Give one record's images"),
        ("explain bundle a.png --out maps.doc", ".png or .pdf or .svg"),
        ("explain bundle --data eyes --id nobody", "eyes@1 has no record nobody"),
        ("study create ../up bundle --data eyes", "cannot be a name"),
        ("study summary first", "Unknown study first"),
        ("serve --host 0.0.0.0", "needs a token. Set EYESCRIBE_SERVE_TOKEN"),
        ("serve --set batchsize=4", "Did you mean batch_size?"),
        ("serve --set min_replicas=3", "min_replicas exceeds max_replicas"),
        ("serve --corrections t.csv", "Cannot create"),
        ("deploy", "No Ray cluster is running"),
        ("rollback nobody", "No model is registered as nobody"),
        ("score gone.txt t.csv", "Cannot read gone.txt"),
    ],
)
def test_a_mistake_gets_one_message_and_loses_nothing(eyescribe, imported, folder, line, message):
    def stored():
        paths = (folder / "home/storage").rglob("*")
        return sorted(f for f in paths if f.suffix != ".lock" and f.name != "leases")

    before = stored()
    done = eyescribe(f"{line} --json")
    assert (done.returncode, done.stdout) == (2, "")
    [error] = done.stderr.splitlines()
    assert message in error
    assert stored() == before


def test_listings_and_scores_are_json(eyescribe, imported):
    assert {"cmn", "cmn-cpu"} <= set(json.loads(eyescribe("recipes --json").stdout)["recipes"])
    assert json.loads(eyescribe("dataset list --json").stdout)["datasets"][0]["name"] == "eyes"
    scores = json.loads(eyescribe("score t.csv t.csv --no-meteor --json").stdout)
    assert (scores["records"], scores["bleu2"]) == (2, pytest.approx(1))


def test_a_dataset_is_exported_described_and_deleted(eyescribe, imported):
    def result(line):
        done = eyescribe(f"{line} --json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert result("dataset export eyes --out exported")["records"] == 1
    again = result("import exported --name spare")
    assert again["fingerprint"] == json.loads(imported.stdout)["fingerprint"]
    assert result("dataset stats spare")["tokens"] == 2
    assert "2.0 on average" in eyescribe("dataset stats spare").stdout
    assert result("dataset delete spare@1 --yes")["deleted"]
    assert not Path(again["path"]).exists()


def test_help_loads_nothing_heavy(eyescribe):
    done = eyescribe("--help", program="eyescribe", PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "ray", "mlflow", "pyarrow"}


def test_the_version_is_the_projects(eyescribe, checkout):
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    assert eyescribe("--version").stdout == f"eyescribe {project['version']}\n"
