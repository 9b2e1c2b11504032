"""The commands and Python examples of today's manual, and of the released one."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from eyescribe.cli import app
from eyescribe_data.summaries.export import export
from eyescribe_models import ModelConfig

ROOT = Path(__file__).parents[2]
RELEASED = [ROOT / "tests/specimens/manual-1.md"]
PAGES = [*RELEASED, ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PLACEHOLDERS = {
    "MODEL": "ward@champion",
    "NAME": "ward",
    "RECORD": "synthetic-00002-left",
    "K": "a",
}
PLACEHOLDERS |= {"F": ",,,4.5,,,,,", "FILE": "fundus", "FOLDER/clinic-cmn": "corrections/ward"}
BRIEF = ["encoder={name: test_resnet, weights: encoder.safetensors, image_size: 64, frozen: true}"]
BRIEF += ["train.epochs=1", "predictor.epochs=1", "text.max_length=8", "text.min_count=1"]
BRIEF += ["text.cut=true", "allow_unused=true"]


def blocks(kind, pages):
    texts = (page.read_text(encoding="utf-8") for page in pages)
    return list(dict.fromkeys(b for t in texts for b in re.findall(f"(?s)```{kind}\n(.*?)```", t)))


def commands(pages, optional):
    """Each as its words after `eyescribe`, with or without the parts in brackets."""
    found = []
    for line in "".join(blocks("sh", pages)).splitlines():
        if job := re.match(r"ray job submit .*?jobs/(\w+)\.py(.*)", line):
            script = (ROOT / "jobs" / f"{job[1]}.py").read_text()
            line = " ".join(
                ["eyescribe", *re.findall(r'"(.+?)"', script.split("run(")[-1]), job[2]]
            )
        line = re.sub(r"\[(.*?)\]…?", r"\1" if optional else "", line)
        if line.startswith("eyescribe "):
            found.append(tuple(shlex.split(re.sub(r"\|\w+", "", line), comments=True)[1:]))
    return list(dict.fromkeys(found))


@pytest.mark.parametrize("words", commands(PAGES, optional=True), ids=" ".join)
def test_every_command_is_understood(words):
    command, words = typer.main.get_command(app), list(words)
    while hasattr(command, "commands") and not words[0].startswith("-"):
        command = command.commands[words.pop(0)]
    try:
        assert command.make_context("eyescribe", words).args == []
    except typer.Exit as done:  # --version
        assert done.exit_code == 0


@pytest.mark.parametrize("page", [*PAGES[1:], ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / name if name else page
        assert file.exists()
        if anchor:
            titles = re.findall("(?m)^#+ (.*)", file.read_text())
            assert anchor in {re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles}


@pytest.fixture
def files(specimen, monkeypatch):
    """The specimen's machine, with the files that the examples name."""
    monkeypatch.setenv("EYESCRIBE_HOME", str(specimen.home))
    monkeypatch.chdir(specimen.folder)
    export(dataset := specimen.store.open("eyes"), Path("exported"))
    Path("exported/images").rename("scans")
    lines = (
        f'{e.id}.jpg;{e.id}.jpg,{e.patient_id},{e.split},"{e.report}"\n' for e in dataset.entries
    )
    Path("reports.csv").write_text("image,patient_id,split,report\n" + "".join(lines))
    for name in ("left-1.jpg", "left-2.jpg"):
        shutil.copy("scan.jpg", name)
    for name in ("generated.txt", "true.txt"):
        Path(name).write_text(dataset.entries[0].report)
    shutil.copytree(specimen.expected["whole"]["model"], "path/to/bundle")
    return specimen


def test_the_released_commands_that_need_no_cluster_run(files):
    """The slow ones get a tiny encoder and one epoch. tests/system runs those that need Ray."""
    ran = set()
    for words in commands(RELEASED, optional=False):
        line = " ".join(words)
        elsewhere = "clinic-cmn|breast|odir|gated|SOURCE|Mammary|synthetic|@candidate|expert-key"
        if re.search(f"^(up|tune|serve|deploy|doctor|dataset|study serve)|{elsewhere}", line):
            continue
        line = shlex.join(words).replace("--data NAME", "--data eyes").replace("--name MODEL", "")
        filled = [PLACEHOLDERS.get(word, word) for word in shlex.split(line)]
        if words[0] in ("train", "compare"):
            filled += (f"--set={setting}" for setting in BRIEF)
        if words[0] in ("evaluate", "compare", "score"):
            filled.append("--no-meteor")
        if words[:2] == ("study", "create"):
            filled[2] = "second"
        if words[0] == "promote":  # the specimen's candidate is its champion, and not a good one
            files.json("rollback", "ward")
            filled.append("--force")
        files.json(*filled)
        ran.add(words[0])
    assert ran == {
        "import", "train", "compare", "evaluate", "score", "predict", "explain", "study",
        "promote", "rollback",
    }  # fmt: skip


def test_the_python_examples_run(files, monkeypatch):
    # The examples' recipe is made brief, as its encoder would have to be downloaded.
    Path("presets").mkdir()
    shutil.copytree(ROOT / "platform/eyescribe/recipes/presets", "presets", dirs_exist_ok=True)
    shutil.copy("whole.yaml", "presets/best-cpu.yaml")
    monkeypatch.setattr("eyescribe.recipes.loading.RECIPES", Path("presets"))
    names = {}
    for block in blocks("python", [page for page in PAGES if page.stem != "tutorial"]):
        if block.startswith('"gated"'):
            exec(f"from eyescribe_models.registry import _BOTH, _Entry\nentry = {{{block}}}", names)
        else:
            exec(block, names)
    gated = names["Gated"](ModelConfig(width=16), channels=8, classes=9)
    assert names["entry"]["gated"].path == f"gated:{type(gated).__name__}"
    assert names["scores"].rows["model"]["bleu1"] > 0
