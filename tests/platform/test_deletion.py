from pathlib import Path

from eyescribe.data.features import FeatureCache, Grid
from eyescribe.erasure import deletion
from eyescribe.erasure.deletion import trained_on
from eyescribe.registry.models import Registry
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import CONTINUES_TAG
from eyescribe.training.resume import Workspace
from eyescribe_data import Record


def test_a_deletion_takes_one_versions_caches_and_names_its_models(tmp_path, monkeypatch):
    monkeypatch.setenv("EYESCRIBE_HOME", str(tmp_path))
    settings = Settings.from_environment()

    cache = FeatureCache.of(settings.storage, "encoder")

    def trained(name, report, tags):
        record = Record(id="1", images=[b"shared", report.encode()], report=report, split="train")
        dataset = settings.datasets.add(name, [record], language="en")
        run_id = Experiment(settings, dataset).new_run("run", {}, tags)
        cache.add(dict.fromkeys(dataset.pictures[0], b"12"), Grid(patches=1, channels=1))
        workspace = Workspace(settings.storage / "runs" / run_id)
        workspace.write_run(run_id, {})
        return dataset, run_id, [dataset.shards.folder, workspace.folder]

    doomed, run_id, its_files = trained("eyes", "Clear.", {})
    kept, _, other_files = trained("eyes", "Hazy.", {CONTINUES_TAG: "eyes@10, more-eyes@1"})
    _, heir, _ = trained("other", "Mass.", {CONTINUES_TAG: "first@1, eyes@1"})
    Registry(settings).register("tiny", run_id, [])

    lineage = trained_on(settings, "eyes@1")
    assert set(lineage.runs) == {run_id, heir}
    assert lineage.models == [
        {"name": "tiny", "version": "1", "aliases": ["candidate"], "run_id": run_id}
    ]
    of_format_1 = settings.storage / "features/eyes"
    (of_format_1 / "a-version/part-00000.parquet").write(b"features")
    its_files.append(of_format_1)
    caches = deletion.caches_of(settings, doomed, lineage.runs)
    assert set(caches) == {cache.folder, *its_files[1:], settings.storage / "runs" / heir}
    deletion.delete(settings, doomed, lineage.runs)
    assert doomed.pictures[0][1] not in cache.pictures()
    assert cache.view(kept).read([0])[0].tobytes() == b"1212"
    assert not any(Path(folder.path).exists() for folder in its_files)
    assert all(Path(folder.path).exists() for folder in other_files)
