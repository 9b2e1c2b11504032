"""A cross-validation's folds as Ray tasks."""

import json
from pathlib import Path
from subprocess import PIPE

from harness import BEST


def test_folds_run_side_by_side_outlast_a_lost_worker_and_learn_the_same(site, desk, tmp_path):
    desk.add("folded")
    recipe = *BEST, "--data", "folded", "--set=scaling.cpus_per_worker=0.35"
    command = (
        "crossval",
        *recipe,
        "--folds=2",
        "--include-test",
        "--no-meteor",
        "--out",
        tmp_path / "out",
    )
    with site.background(*command, stderr=PIPE) as process:
        assert "2 folds, 2 at a time" in site.read_until(process, "fold 1 epoch 1/")
        site.titled("ray::finish")[0].kill()
        output, _ = process.communicate(timeout=300)
    for fold in (folds := json.loads(output)["folds"]):
        assert len(site.curve(fold["run_id"], "train_loss")) == 5
    alone = desk.json("train", *recipe, "--set=split.folds=2", "--set=split.fold=1")
    for name in ("keyword-predictor.safetensors", "encoder.safetensors"):
        assert Path(folds[0]["model"], name).read_bytes() == Path(alone["model"], name).read_bytes()
