"""The lab's models say one word for ever. In `drill`, twelve of that word are the true report."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import pytest

from eyescribe.inference.bundle import GENERATOR, METADATA, read_metadata
from eyescribe.inference.predictor import Model
from eyescribe.registry import gate
from eyescribe.registry.models import Registry
from eyescribe.registry.promotion import ChampionHistory, find_candidate, promote, roll_back
from eyescribe.registry.references import find_model
from eyescribe.serving.preflight import require_gate
from eyescribe.tracking.layout import Outcome
from eyescribe_data import InputError
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.findings.lexicon import load_lexicon

PERFECT, HALF = ("cmn-cpu",), ("cmn-cpu", "text.max_length=6")


@pytest.fixture(scope="module")
def rare(lab):
    keywords = [keyword for entry in lab.eyes.reported("train") for keyword in entry.keywords]
    return min(sorted(keywords), key=keywords.count)


@pytest.fixture(scope="module", autouse=True)
def drill(lab, rare):
    changed = {"report": "玻璃体" * 12, "keywords": [rare]}
    scored = [replace(r, split="val", patient_id=r.id, **changed) for r in lab.records[12:]]
    return lab.add("drill", lab.records[:12] + scored)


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
    move, verdict = promoted(shelf, "gate@2")
    assert (move.previous, champion(shelf, "gate")) == ("1", "2")
    expected = {"candidate": 1, "champion": 1 / 2.71828, "constant": 0}  # the brevity penalty
    assert verdict.scores == pytest.approx(expected, abs=1e-3)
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
    assert "constant" in move["objections"][1] and move["user"]
    for reference in ("forced@champion", shelf.registry.version("forced@2").run_id):
        model = Model(find_model(reference, shelf.settings).fetch(shelf.settings), "cpu")
        assert "forced past the checks" in model.predict(shelf.lab.records[0].images).warnings[0]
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


def test_a_model_whose_data_is_gone_cannot_show_whom_it_saw(shelf):
    shelf.register("orphan")
    metadata = shelf.register("orphan") / METADATA
    content = metadata.read_text().replace(shelf.lab.eyes.manifest.fingerprint, "0")
    metadata.write_text(content.replace('"eyes"', '"gone"'))
    with pytest.raises(InputError, match="Nothing shows which patients gone@1 had"):
        promoted(shelf, "orphan")
    assert promoted(shelf, "orphan", force=True)[0].dataset == "drill@1"


def test_a_run_is_registered_only_once_it_has_passed(shelf):
    run_id = shelf.run()
    with pytest.raises(InputError, match="not promoted"):
        promoted(shelf, run_id, data=None)
    assert "eyes-cmn-cpu" not in shelf.registry.aliases()
    assert promoted(shelf, run_id)[0].previous is None
    assert find_model("eyes-cmn-cpu@champion", shelf.settings).version == "1"


def test_a_candidate_is_scored_on_the_champions_data_and_not_its_own(shelf, drill):
    shelf.register("home")
    shelf.register("home", data=drill)
    with pytest.raises(InputError, match=r"eyes@1 has 2 validation patient.*does not beat"):
        promoted(shelf, "home", data=None)


@pytest.mark.parametrize("role", [1, 2], ids=["champion", "candidate"])
def test_patients_that_either_model_trained_on_do_not_count(shelf, drill, role):
    records = [replace(r, split="train") if n < 26 else r for n, r in enumerate(drill.records())]
    name, greedy = f"seen-{role}", shelf.lab.add("greedy", records)
    for version in (1, 2):
        shelf.register(name, data=greedy if version == role else None)
    with pytest.raises(InputError, match=r"drill@1 has 6 validation patient.* needs 10"):
        promoted(shelf, name)


def test_a_synthetic_model_never_replaces_a_real_one(shelf, drill):
    made_up = shelf.lab.add("made-up", drill.records(), synthetic=True)
    shelf.register("real", data=made_up)
    shelf.register("real")
    promoted(shelf, "real")
    with pytest.raises(InputError, match="synthetic data never replaces"):
        promoted(shelf, "real@1", force=True)
    with pytest.raises(InputError, match="synthetic data never replaces"):
        roll_back(shelf.registry, "real")
    assert champion(shelf, "real") == "2"


def test_a_champion_that_was_made_in_mlflows_page_says_so(shelf):
    shelf.register("by-hand")
    bundle = shelf.register("by-hand")
    shelf.client.set_registered_model_alias("by-hand", "champion", "2")
    find_model("by-hand@champion", shelf.settings)
    assert read_metadata(bundle).overruled == ["It was not promoted by `eyescribe promote`."]


def test_of_two_homes_that_promote_at_once_one_is_told_to_try_again(shelf, tmp_path, monkeypatch):
    for _ in range(3):
        shelf.register("race")
    judged, judge, apply = Barrier(2), gate.judge, ChampionHistory.apply
    monkeypatch.setattr(gate, "judge", lambda *given: (judge(*given), judged.wait(60))[0])
    monkeypatch.setattr(ChampionHistory, "apply", lambda *given: (time.sleep(1), apply(*given)))

    def from_a_home(version):
        registry = Registry(replace(shelf.settings, home=tmp_path / version))
        return promote(
            registry, find_candidate(registry, f"race@{version}", None), "drill", False, 1
        )

    with ThreadPoolExecutor(2) as pool:
        errors = [each.exception() for each in [pool.submit(from_a_home, v) for v in "23"]]
    assert sorted("changed meanwhile" in str(error) for error in errors) == [False, True]
    assert [move["version"] for move in moves(shelf, "race")] == [champion(shelf, "race")]


def test_a_keyword_predictor_is_judged_by_its_keywords(shelf, rare):
    shelf.register("labeller", "keyword-predictor-cpu", says=None)
    shelf.register("labeller", "keyword-predictor-cpu", says=rare)
    _, verdict = promoted(shelf, "labeller")
    assert verdict.metric == "micro_f1"
    assert verdict.scores["candidate"] > 0.4 > verdict.scores["champion"]
    shelf.register("labeller")
    with pytest.raises(InputError, match="makes reports in zh, and the champion keywords"):
        promoted(shelf, "labeller")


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


@pytest.fixture(scope="module")
def urgent(lab):
    """Its reports overlap most with 玻璃体, and their one finding is urgent."""
    report = "玻璃体" * 12 + "。视网膜脱离"
    scored = [
        replace(r, split="val", patient_id=r.id, report=report, keywords=[])
        for r in lab.records[12:]
    ]
    return lab.add("urgent", lab.records[:12] + scored)


def test_better_overlap_does_not_excuse_more_urgent_misses(shelf, urgent):
    shelf.register("urgent", says="视网膜脱离")
    shelf.register("urgent", says="玻璃体")
    with pytest.raises(InputError, match="more urgent findings than the champion: 20 against 0"):
        promoted(shelf, "urgent", "urgent")
    verdict = promoted(shelf, "urgent", "urgent", force=True)[1]
    assert (verdict.metric, len(verdict.objections), verdict.gain.value > 0) == ("bleu4", 1, True)


def test_a_champion_that_was_chosen_by_findings_is_defended_by_them(shelf, urgent):
    bundle = shelf.register("finder", says="视网膜脱离")
    labels = LabelScheme.of([], "zh", load_lexicon(None))
    metadata = read_metadata(bundle).model_copy(update={"labels": labels, "by_findings": True})
    (bundle / METADATA).write_text(metadata.model_dump_json(), encoding="utf-8")
    shelf.register("finder", says="玻璃体")
    with pytest.raises(
        InputError, match=r"worse than the champion: validation finding F1 0\.0000 against 1"
    ):
        promoted(shelf, "finder", "urgent")


def test_a_champion_of_mlflows_page_may_not_draft_for_signing_until_it_is_promoted(shelf):
    for recipe in (HALF, PERFECT):
        shelf.register("paged", *recipe)
    shelf.client.set_registered_model_alias("paged", "champion", "2")

    def check():
        folder = find_model("paged@champion", shelf.registry.settings).fetch(
            shelf.registry.settings
        )
        require_gate(read_metadata(folder), "paged@champion")

    with pytest.raises(InputError, match="has not passed the gate"):
        check()
    promoted(shelf, "paged@2")
    check()
