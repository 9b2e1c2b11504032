"""METEOR against the real jar, and against a Java that is missing or broken."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pycocoevalcap.meteor.meteor as wrapper
import pytest

from eyescribe.scoring import meteor
from eyescribe.scoring.bootstrap import Bootstrap
from eyescribe.scoring.overlap import Pair

needs_java = pytest.mark.usefixtures("java")
CAT = Pair("the cat is on the mat", ("there is a cat on the mat",))
PAIRS = [
    CAT,
    Pair("the vitreous is clear .", ("the vitreous is clear .",)),
    Pair("large cars were stopping in addition", ("also a big automobile stops", "a car")),
    Pair("动度 (+)", ("动度 (-)",)),
    Pair("nothing", ("alike",)),
]
AWKWARD = [Pair("a b c d", ("a b\nc d",)), Pair("a ||| b\rc d", ("a b c d",)), Pair("", ("a",))]


def value(pairs, aligned):
    tally = meteor.meteor_tally(pairs, aligned)
    return Bootstrap(range(len(pairs))).estimate(tally)["meteor"].value


def score(*arguments, **variables):
    command = [sys.executable, "-m", "eyescribe", "score", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def aligned():
    """In a German locale, where the jar alone would fail."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
        return meteor.align(PAIRS + AWKWARD)


@needs_java
def test_the_published_example_is_reproduced_and_the_install_is_not_written_to(public_data):
    def state():
        folders = [Path(wrapper.__file__).parent, *Path(wrapper.__file__).parents[1].glob("*/")]
        return [folder.stat().st_mtime_ns for folder in folders]

    before = state()
    files = (public_data / "metric-example" / f"{name}.txt" for name in ("hyp", "ref1", "ref2"))
    found = json.loads(score(*files, "--tokens", "whitespace", "--json").stdout)
    published = {"bleu1": 0.55, "bleu2": 0.428174, "bleu3": 0.284043, "bleu4": 0.201143}
    published |= {"rouge_l": 0.522104, "cider": 1.242192, "meteor": 0.295797}
    assert {key: found[key] for key in published} == pytest.approx(published, abs=1e-6)
    assert found["tokens"] == "tokens between spaces"
    assert state() == before


@needs_java
def test_the_formula_is_the_jars_for_the_corpus_and_for_each_report(aligned):
    corpus, each = wrapper.Meteor().compute_score(
        {n: list(pair.references) for n, pair in enumerate(PAIRS)},
        {n: [pair.hypothesis] for n, pair in enumerate(PAIRS)},
    )
    assert value(PAIRS, aligned) == pytest.approx(corpus, abs=1e-12)
    assert [value([pair], aligned) for pair in PAIRS] == pytest.approx(each, abs=1e-12)
    assert value([CAT], aligned) == pytest.approx(0.3801, abs=1e-4)


@needs_java
def test_line_breaks_separators_and_empty_reports_shift_nothing(aligned):
    assert [value([pair], aligned) for pair in AWKWARD] == [1, 1, 0]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo out of memory >&2; exit 3", "status 3. out of memory"),
        ("echo 0,5", "did not answer for every report"),
        ('sleep 600 & echo $! > "$0.child"; wait', "did not finish"),
    ],
)
def test_a_broken_java_fails_clearly_and_leaves_no_process(tmp_path, monkeypatch, script, cause):
    (tmp_path / "java").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(meteor, "START_S", 3)
    before = set(psutil.Process().children())
    with pytest.raises(meteor.MeteorUnavailable, match=cause):
        meteor.align([CAT])
    assert set(psutil.Process().children()) <= before
    if "child" in script:
        with suppress(psutil.NoSuchProcess):
            child = psutil.Process(int((tmp_path / "java.child").read_text()))
            with suppress(psutil.TimeoutExpired):
                child.wait(5)
            assert child.status() == psutil.STATUS_ZOMBIE


def test_without_java_the_other_scores_arrive_and_meteor_is_unavailable(tmp_path):
    file = tmp_path / "reports.txt"
    file.write_text("左眼玻璃体混浊，动度(+)。\n右眼视网膜脱离，动度(-)。\n", encoding="utf-8")
    found = json.loads(score(file, file, "--json", PATH=str(tmp_path)).stdout)
    assert found["meteor"] is found["character_row"]["meteor"] is None
    assert [found["bleu4"], found["character_row"]["bleu4"], found["finding_f1"]] == pytest.approx(
        [1, 1, 1]
    )
    assert found["tokens"].startswith("jieba words")
    done = score(file, file, PATH=str(tmp_path))
    assert ["METEOR", "unavailable", "unavailable"] in map(str.split, done.stdout.splitlines())
    assert "There is no `java` on PATH" in done.stderr
