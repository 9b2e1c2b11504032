"""Has the installed EyeScribe write a tiny specimen of everything that it stores.

    python tests/specimens/write.py tests/specimens/format-1.tar.xz

format-1.tar.xz was written by commit aee4e28, and is never written again. All of its data is
synthetic. MLflow and unfinished runs store absolute paths, so a specimen is always opened in the
folder that it was written in.
"""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import requests
import safetensors.torch
import timm
import torch
import yaml
from PIL import Image

from eyescribe_data import DatasetStore, phantoms

FOLDER = Path("/tmp/eyescribe-specimen")
EYESCRIBE = [sys.executable, "-m", "eyescribe"]
SPLITS = ["train"] * 16 + ["val"] * 6 + ["test"] * 6
TINY = {
    "extends": "cmn-cpu",
    "model": {"width": 16, "feedforward": 16, "layers": 1, "memory_size": 8, "top_k": 2},
    "encoder": {"name": "test_resnet", "weights": "encoder.safetensors", "image_size": 64},
    "text": {"min_count": 1, "max_length": 24},
    "optimizer": {"learning_rate": 0.02, "epsilon": 1e-4, "decay": 0.95, "averaging": 0.5},
    "train": {"epochs": 20, "batch_size": 4},
    "predictor": {"feedforward": 8, "epochs": 4, "batch_size": 4},
    "scaling": {"cpus_per_worker": 0.85},
}
FUSION = {"name": "keyword-fusion", "embedding_width": 8, "flow": True}
RECIPES = {
    "whole": TINY,
    "killed": TINY,
    "fused": TINY | {"model": TINY["model"] | FUSION, "keywords": {"thresholds": [0.3, 0.5]}},
    "tags": TINY | {"model": {"name": "keyword-predictor", "feedforward": 8}},
    "swept": TINY | {"sweep": {"grid": True, "max_concurrent": 1, "early_stopping": False}},
}
RECIPES["swept"]["sweep"]["space"] = {"model.feedforward": [8, 16]}
QUESTIONS = [
    "dataset list",
    "dataset stats eyes",
    "predict ward@1 scan.jpg",
    "predict ward@champion scan.jpg --flow ,,,4.5,,,,,",
    "predict tags@champion scan.jpg",
    "evaluate ward@1 --data eyes --no-meteor",
    "evaluate ward@champion --data eyes --no-meteor",
    "evaluate tags@champion --data eyes",
    "study list",
    "study summary first",
]


def run(line):
    return json.loads(subprocess.check_output([*EYESCRIBE, *line.split(), "--json"]))


@contextmanager
def started(line, ending=signal.SIGINT, **pipes):
    command = [*EYESCRIBE, *line.split(), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **pipes) as process:
        yield process
        process.send_signal(ending)
        process.communicate()


def stop_at(line, progress, ending):
    with started(line, ending, stderr=subprocess.PIPE) as process:
        next(text for text in process.stderr if progress in text)


def write_inputs():
    records = []
    for record, split in zip(phantoms.generate(len(SPLITS), "en"), SPLITS, strict=True):
        Image.open(io.BytesIO(record.images[0])).resize((64, 64)).save("scan.jpg")
        records.append(replace(record, images=[Path("scan.jpg").read_bytes()], split=split))
    DatasetStore("home/storage").add("eyes", records, language="en", synthetic=True)

    # A short pattern repeats through the encoder's weights, so that they pack into little.
    torch.manual_seed(0)
    weights, pattern = timm.create_model("test_resnet").state_dict(), torch.randn(1009)
    for weight in (weight for weight in weights.values() if weight.dim() > 1):
        values = pattern[torch.arange(weight.numel()) % len(pattern)].view_as(weight)
        weight.copy_(values * (2 / weight[0].numel()) ** 0.5)
    safetensors.torch.save_file(weights, "encoder.safetensors")
    for name, recipe in RECIPES.items():
        Path(f"{name}.yaml").write_text(yaml.safe_dump(recipe))
    return records[0].patient_id


def rate(url, rater):
    for turn in range(100):
        page = requests.get(url, {"rater": rater}, timeout=60).text
        if not (token := re.search(r'name="token" value="(.+?)"', page)):
            assert turn
            return
        form = {"rater": rater, "token": token[1], "score": 1 + (turn + len(rater)) % 5}
        requests.post(url, form, timeout=60).raise_for_status()


def correct(url):
    form = {"report": "Vitreous opacities.\n复查。", "keywords": "vitreous opacity", "eye": "left"}
    form |= {"patient_id": "p-17", "flow": ",,,4.5,,,,,"}
    files = {"image": Path("scan.jpg").read_bytes()}
    address = f"{url}/v1/models/ward/corrections"
    requests.post(address, form, files=files, timeout=120).raise_for_status()


def write_everything():
    withdrawn = write_inputs()
    run(f"dataset withdraw eyes --patient {withdrawn}")
    expected = {"withdrawn": withdrawn, "whole": run("train whole.yaml --data eyes --name ward")}
    run("train fused.yaml --data eyes --name ward")
    run("train tags.yaml --data eyes --name tags")
    run("promote ward --force")

    run("study create first ward@champion --data eyes --cases 3")
    with started("study serve first") as process:
        url = json.loads(process.stdout.readline())["url"]
        for rater in ("a", "rater-b"):
            rate(url, rater)
    with started("serve --corrections corrections") as process:
        correct(json.loads(process.stdout.readline())["url"])

    expected["answers"] = {line: run(line) for line in QUESTIONS}
    Path("expected.json").write_text(json.dumps(expected))
    stop_at("tune swept.yaml --data eyes", "trial-2 epoch 2/", signal.SIGINT)
    stop_at("train killed.yaml --data eyes", " epoch 2/", signal.SIGKILL)


def without_this_machine(member):
    """Ray Tune's own notes name the paths of installed packages. EyeScribe never reads them."""
    member.uname = member.gname = ""
    return None if member.name.endswith("/tune") else member


def main():
    archive = Path(sys.argv[1]).resolve()
    FOLDER.mkdir()
    os.chdir(FOLDER)
    os.environ |= {"EYESCRIBE_HOME": str(FOLDER / "home"), "LOGNAME": "specimen"}
    write_everything()
    with tarfile.open(archive, "w:xz", preset=9) as tar:
        tar.add(FOLDER, ".", filter=without_this_machine)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
