import pytest
from PIL import Image

from eyescribe_data import DatasetStore
from eyescribe_data.spec import load_spec
from harness import import_files


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("EYESCRIBE_HOME", str(tmp_path))  # where its key is made
    return DatasetStore(tmp_path / "storage")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "export"
    (folder / "scans").mkdir(parents=True)
    names = ["a.png", "scans/b.png", "../outside.png"]
    names += ["0012_1.png", "0012_11.png", "0012_2.png", "0345_23.png"]
    for shade, name in enumerate(names):
        Image.new("L", (8, 8), shade).save(folder / name)
    (folder / "broken.png").write_bytes(b"not an image")
    (folder / "link.png").symlink_to(tmp_path / "outside.png")
    return folder


@pytest.fixture
def run(folder, store):
    """Imports `content` as a file beside the images."""

    def run(content, file="reports.csv", spec=None, name="eyes", **options):
        (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
        if spec:
            (folder / "spec.yaml").write_text(spec, encoding="utf-8")
        loaded = load_spec(folder / "spec.yaml" if spec else None)
        return import_files(store, [folder / file], name, spec=loaded, **options)

    return run
