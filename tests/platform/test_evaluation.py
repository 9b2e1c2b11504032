from dataclasses import replace

import numpy as np
import pytest

from eyescribe.evaluation.controls import against_controls, collapse
from eyescribe.evaluation.evaluate import Judged, answer_unseen, as_decoded
from eyescribe.inference.bundle import for_model
from eyescribe.scoring.bootstrap import Bootstrap, mean_tally
from eyescribe.scoring.objective import Objective
from eyescribe.scoring.overlap import Pair
from eyescribe.scoring.scorer import ScoringOptions
from eyescribe_data import DatasetStore
from eyescribe_models.inputs import UNK


def run(lab, reader, store=None, decoded=False):
    options = ScoringOptions.of(reader.dataset, "test", meteor=False)
    return Judged(answer_unseen(reader, store or lab.store, options), options, decoded).scores()


def test_a_model_that_always_says_the_same_is_flagged_three_ways(lab):
    result = run(lab, lab.reader("cmn-cpu", says="玻璃体"))
    assert result.rows["model"]["distinct"] == 1
    assert result.rows["model"] == result.rows["shuffled_images"]
    assert result.differences["shuffled_images"]["bleu4"].p == 1
    said = " ".join(result.warnings)
    for warning in ("does not beat one constant report", "may ignore its images", "collapsed"):
        assert warning in said
    assert "left out" not in said
    assert result.character_rows["constant"]["bleu4"] != result.rows["constant"]["bleu4"]
    detached = [e.id for e in lab.eyes.reported("test") if "视网膜脱离" in e.keywords]
    assert [m.id for m in result.urgent_misses if m.finding == "视网膜脱离"] == detached != []


def test_only_a_clear_gain_escapes_the_warnings():
    bootstrap, noise = Bootstrap(range(50)), np.tile([-1.0, 1], 25)

    def warnings(gain):
        model, control = (bootstrap.estimate(mean_tally("b", v)) for v in (noise + gain, 0 * noise))
        return against_controls(Objective("b", "B", "report"), model, control, control)

    assert warnings(1) == []
    assert "does not clearly beat one constant" in warnings(0.1)[0]


def test_few_reports_are_no_collapse_where_the_true_ones_are_few():
    assert collapse([Pair(f"{n % 3}", (f"{n % 4}",)) for n in range(100)]) == []
    assert collapse([Pair(f"{n % 30}", (f"{n}",)) for n in range(100)]) == []
    assert collapse([Pair(f"{n % 3}", (f"{n}",)) for n in range(100)])


def test_references_are_whole_whatever_the_models_length_unless_asked(lab):
    short, long = (lab.reader("cmn-cpu", f"text.max_length={n}", says="。") for n in (20, 100))
    for control in ("constant", "retrieval"):
        assert run(lab, short).rows[control] == run(lab, long).rows[control]
    decoded = run(lab, short, decoded=True)
    assert decoded.rows["constant"]["bleu4"] != run(lab, short).rows["constant"]["bleu4"]
    assert "decoded from ids" in decoded.tokens
    assert as_decoded(["玻璃体罕见" + "。" * 30], short.model.metadata) == [
        "玻璃体<unk>" + "。" * 18
    ]


@pytest.mark.parametrize("shared", ["patient_id", "images"])
@pytest.mark.parametrize("row", [0, 12], ids=["train", "val"])
def test_what_training_saw_is_left_out_in_any_dataset(lab, shared, row):
    revisit = replace(lab.records[-1], **{shared: getattr(lab.records[row], shared)})
    later = lab.add(f"later-{shared}-{row}", [*lab.records[:-1], revisit])
    result = run(lab, lab.reader("cmn-cpu", dataset=later))
    clean = lab.add("clean", lab.records[:-1])
    assert result.rows == run(lab, lab.reader("cmn-cpu", dataset=clean)).rows
    assert (result.records, result.left_out) == (15, 1)
    assert "1 of the 16 test records were left out" in " ".join(result.warnings)


def test_without_the_training_data_that_is_said_to_be_unknown(lab, tmp_path):
    reader = lab.reader("cmn-cpu", dataset=lab.add("clean", lab.records[:-1]))
    warnings = run(lab, reader, DatasetStore(tmp_path)).warnings
    assert "eyes@1, which is not stored here" in " ".join(warnings)


def test_a_split_drawn_by_record_stays_the_papers_protocol(lab):
    reader = lab.reader("cmn-cpu", "split.random=true", "split.shares=[0.4,0.2,0.4]")
    reader = replace(reader, dataset=for_model(lab.eyes, reader.model.metadata))
    trained = {entry.patient for entry in reader.dataset.reported("train")}
    assert any(entry.patient in trained for entry in reader.dataset.reported("test"))
    result = run(lab, reader)
    assert result.records == len(reader.dataset.reported("test"))
    assert "may share patients" in result.warnings[0]


def test_reports_without_punctuation_get_no_finding_score(lab):
    result = run(lab, lab.reader("cmn-cpu", "text.keep=letters"))
    assert ("finding_f1" in result.rows["model"], result.urgent_misses) == (False, [])
    assert "Urgent findings missed" not in repr(result)


@pytest.mark.parametrize("decoding", ["beam_width=1", "beam_width=3", "samples=4"])
def test_the_mark_of_a_rare_word_is_never_written(lab, decoding):
    model = lab.reader("cmn-cpu", f"decoding.{decoding}", says="玻璃体").model
    model.writer.model.classify.bias.data[UNK] = 200
    assert model.predict(lab.records[0].images).report == "玻璃体" * 12


def test_keywords_have_intervals_too(lab):
    result = run(lab, lab.reader("keyword-fusion-cpu"))
    low, high = result.keyword_intervals["retrieval"]["micro_f1"]
    assert low < result.keyword_rows["retrieval"]["micro_f1"] < high
    assert list(result.rows)[:2] == ["model", "expert_keywords"]
