"""Evaluation and prediction on Ray Data."""

import subprocess
import sys

import pytest


@pytest.mark.slow
def test_one_process_and_three_workers_give_the_same(site, trained, fused, tmp_path):
    def both(*command):
        runs = [site.run(*command, "--data", "eyes", "--workers", n, "--json") for n in (1, 3)]
        assert "with 3 Ray Data worker" in runs[1].stderr
        return [done.stdout for done in runs]

    alone, spread = both("evaluate", fused["model"], "--no-meteor", "--split", "val")
    assert alone == spread != ""

    flags = "predict", "tiny@champion", "--data", "eyes", "--out"
    for workers in (1, 2):
        site.json(*flags, tmp_path / f"{workers}.csv", "--workers", workers)
    assert (tmp_path / "1.csv").read_bytes() == (tmp_path / "2.csv").read_bytes()


def test_workers_cut_chinese_signs_as_the_driver_does(site):
    script = (
        "from eyescribe.cluster.pool import ModelWork, Settings\n"
        "from eyescribe_data.text import Tokenizer\n"
        "texts = [['动度(+)'], ['动度（＋）'], ['动度(-)']]\n"
        "run = ModelWork(Settings.from_environment(), 2)\n"
        "cut = list(run(Tokenizer('zh', ('动度',)).split, texts, ''))\n"
        "assert cut == [['动度', '(+)'], ['动度', '(+)'], ['动度', '(-)']], cut"
    )
    subprocess.run([sys.executable, "-c", script], env=site.environment, check=True, timeout=300)
