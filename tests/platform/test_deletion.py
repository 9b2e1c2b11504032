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

    def trained(name, report, tags):
        record = Record(id="1", images=[b"x"], report=report, split="train")
        dataset = settings.datasets.add(name, [record], language="en")
        run_id = Experiment(settings, dataset).new_run("run", {}, tags)
        cache = FeatureCache.of(settings.storage, dataset, "encoder")
        cache.complete(Grid(patches=1, channels=1))
        workspace = Workspace(settings.storage / "runs" / run_id)
        workspace.write_run(run_id, {})
        return dataset, run_id, [dataset.shards.folder, cache.shards.folder, workspace.folder]

    doomed, run_id, its_files = trained("eyes", "Clear.", {})
    *_, other_files = trained("eyes", "Hazy.", {CONTINUES_TAG: "eyes@10, more-eyes@1"})
    _, heir, _ = trained("other", "Mass.", {CONTINUES_TAG: "first@1, eyes@1"})
    Registry(settings).register("tiny", run_id, [])

    lineage = trained_on(settings, "eyes@1")
    assert set(lineage.runs) == {run_id, heir}
    assert lineage.models == [
        {"name": "tiny", "version": "1", "aliases": ["candidate"], "run_id": run_id}
    ]
    deletion.delete(settings, doomed, deletion.caches_of(settings, doomed, lineage.runs))
    assert not any(Path(folder.path).exists() for folder in its_files)
    assert all(Path(folder.path).exists() for folder in other_files)
