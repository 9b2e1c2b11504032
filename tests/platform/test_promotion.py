"""The lab's models say one word for ever. In `drill`, twelve of that word are the true report."""

import json
from dataclasses import replace

import pytest

from eyescribe.inference.bundle import GENERATOR, METADATA
from eyescribe.registry.promotion import find_candidate, promote, roll_back
from eyescribe.registry.references import find_model
from eyescribe.tracking.layout import Outcome
from eyescribe_data import InputError

PERFECT, HALF = ("cmn-cpu",), ("cmn-cpu", "text.max_length=6")


@pytest.fixture(scope="module")
def rare(lab):
    keywords = [keyword for entry in lab.eyes.reported("train") for keyword in entry.keywords]
    return min(sorted(keywords), key=keywords.count)


@pytest.fixture(scope="module", autouse=True)
def drill(lab, rare):
    changed = {"report": "玻璃体" * 12, "keywords": [rare]}
    return lab.add("drill", [replace(r, **changed) if r.split == "val" else r for r in lab.records])


def promoted(shelf, reference, data="drill", force=False, name=None):
    return promote(shelf.registry, find_candidate(shelf.registry, reference, name), data, force, 1)


def champion(shelf, name):
    return shelf.registry.aliases()[name].get("champion")


def moves(shelf, name):
    tags = sorted(shelf.client.get_registered_model(name).tags.items())
    return [json.loads(value) for key, value in tags if key.startswith("eyescribe.move.")]


def test_only_a_candidate_that_is_no_worse_is_promoted(shelf):
    for recipe in (HALF, PERFECT, PERFECT, HALF):
        shelf.register("gate", *recipe)
    move, gate = promoted(shelf, "gate@2")
    assert (move.previous, champion(shelf, "gate")) == ("1", "2")
    expected = {"candidate": 1, "champion": 1 / 2.71828, "constant": 0}  # the brevity penalty
    assert gate.scores == pytest.approx(expected, abs=1e-3)
    assert promoted(shelf, "gate@3")[1].gain.value == 0
    with pytest.raises(InputError, match=r"worse than the champion: .* 0\.3679 against 1\.0000"):
        promoted(shelf, "gate")
    with pytest.raises(InputError, match="champion already"):
        promoted(shelf, "gate@3")
    assert (champion(shelf, "gate"), len(moves(shelf, "gate"))) == ("3", 2)


def test_force_overrules_the_constant_report_and_is_recorded(shelf):
    shelf.register("forced")
    shelf.register("forced")
    with pytest.raises(InputError, match="does not beat one constant report"):
        promoted(shelf, "forced", data=None)
    promoted(shelf, "forced", data=None, force=True)
    [move] = moves(shelf, "forced")
    assert (move["forced"], move["dataset"], move["version"]) == (True, "eyes@1", "2")
    assert "constant" in move["objections"][0] and move["user"]
    assert shelf.client.get_model_version("forced", "2").tags["eyescribe.forced"] == "true"


@pytest.mark.parametrize("outcome", [None, Outcome.FAILED, Outcome.STOPPED_EARLY])
def test_an_unfinished_run_is_refused_even_by_force(shelf, outcome):
    with pytest.raises(InputError, match="did not finish"):
        promoted(shelf, shelf.run(outcome=outcome), force=True)


def test_a_damaged_candidate_is_refused_and_a_damaged_champion_needs_force(shelf):
    (shelf.register("damaged") / GENERATOR).write_bytes(b"")
    (shelf.register("damaged") / GENERATOR).write_bytes(b"")
    shelf.register("damaged")
    with pytest.raises(InputError, match="is damaged"):
        promoted(shelf, "damaged@2", force=True)
    with pytest.raises(InputError, match="The champion cannot be scored"):
        promoted(shelf, "damaged")
    assert promoted(shelf, "damaged", force=True)[0].version == "3"


def test_without_its_data_a_candidate_needs_other_data(shelf):
    shelf.register("orphan")
    metadata = shelf.register("orphan") / METADATA
    metadata.write_bytes(
        metadata.read_bytes().replace(shelf.lab.eyes.manifest.fingerprint.encode(), b"0")
    )
    with pytest.raises(InputError, match=r"eyes@1, which it trained on, is not stored.* --data"):
        promoted(shelf, "orphan", data=None)
    assert promoted(shelf, "orphan")[0].dataset == "drill@1"


def test_a_run_is_registered_only_once_it_has_passed(shelf):
    run_id = shelf.run()
    with pytest.raises(InputError, match="not promoted"):
        promoted(shelf, run_id, data=None)
    assert "eyes-cmn-cpu" not in shelf.registry.aliases()
    assert promoted(shelf, run_id)[0].previous is None
    assert find_model("eyes-cmn-cpu@champion", shelf.settings).version == "1"


def test_a_keyword_predictor_is_judged_by_its_keywords(shelf, rare):
    shelf.register("tagger", "keyword-predictor-cpu", says=None)
    shelf.register("tagger", "keyword-predictor-cpu", says=rare)
    _, gate = promoted(shelf, "tagger")
    assert gate.metric == "micro_f1"
    assert gate.scores["candidate"] > 0.4 > gate.scores["champion"]
    shelf.register("tagger")
    with pytest.raises(InputError, match="makes reports in zh, and the champion keywords"):
        promoted(shelf, "tagger")


def test_rollbacks_undo_promotions_in_turn(shelf):
    for _ in range(3):
        shelf.register("turns")
    for version in (2, 3, 2):
        promoted(shelf, f"turns@{version}")
    assert [roll_back(shelf.registry, "turns").version for _ in range(3)] == ["3", "2", "1"]
    with pytest.raises(InputError, match="no promotion to undo"):
        roll_back(shelf.registry, "turns")
    assert champion(shelf, "turns") == "1"
    assert [move["action"] for move in moves(shelf, "turns")] == ["promote"] * 3 + ["rollback"] * 3


@pytest.mark.parametrize(
    ("reference", "message"),
    [("nobodys", "No model is registered"), ("one@9", "no version 9"), ("one@champ", "champion?")],
)
def test_a_wrong_name_is_explained(shelf, reference, message):
    shelf.register("one")
    with pytest.raises(InputError, match=message):
        promoted(shelf, reference)
