import csv
import io
import statistics
from pathlib import Path

import pytest

from eyescribe.comparison import formats
from eyescribe.comparison.page import lengths, page
from eyescribe.comparison.plan import Contender, TablePlan, check, origins_of, plan, table_names
from eyescribe.comparison.tables import Evaluated, side_by_side
from eyescribe.evaluation.evaluate import Judged
from eyescribe.evaluation.outcomes import answer
from eyescribe.scoring.scorer import ScoringOptions
from eyescribe_data import InputError

NAME = "=50% <b>a_b|c</b> & d"


@pytest.fixture(scope="module")
def judged(lab):
    readers = {
        Path("0"): lab.reader("cmn-cpu", says="玻璃体"),
        Path("1"): lab.reader("cmn-cpu", "train.seed=1", says="。"),
        Path("2"): lab.reader("keyword-fusion-cpu"),
    }
    options = ScoringOptions.of(lab.eyes, "test", meteor=False)
    answered = {
        k: Evaluated(None, k, Judged(answer(reader, options), options))
        for k, reader in readers.items()
    }
    *seeds, fusion = readers
    rows = [
        Contender(NAME, tuple(seeds)),
        Contender("F", (fusion,)),
        Contender("F", (fusion,), "own"),
    ]
    return side_by_side([TablePlan("T", "", rows)], answered)


def test_a_row_that_is_better_than_the_subject_has_a_positive_gap(judged):
    [table] = judged.comparison.tables
    header, lines = formats.digest(table)
    gaps = {line[0]: line[header.index("BLEU-4 gap")] for line in lines}
    scores = {row.name: row.scores["bleu4"].value for row in table.rows}
    assert scores["Constant report"] > scores[table.subject]
    assert float(gaps["Constant report"]) == pytest.approx(
        scores["Constant report"] - scores[table.subject], abs=1e-3
    )
    low, high = formats.grids(table, "")[-1].controls[0][-2].aside.strip("()").split(", ")
    assert float(low) < float(gaps["Constant report"]) < float(high)


def test_seeds_give_rows_a_mean_and_a_spread(judged):
    [table] = judged.comparison.tables
    assert [row.name for row in table.rows[1:]] == [
        *("F (predicted keywords)", "F (expert keywords)", "Constant report"),
        *("Constant findings", "Retrieval"),
        "F (expert keywords), images shuffled",
    ]
    row, _, subject = table.rows[:3]
    values = [seed.scores["bleu1"] for seed in row.seeds]
    assert [seed.seed for seed in row.seeds] == [0, 1]
    assert values[0] != values[1]
    cell = row.scores["bleu1"]
    assert (cell.value, cell.sd) == pytest.approx(
        (statistics.mean(values), statistics.stdev(values))
    )
    assert row.behind["bleu1"].value == pytest.approx(subject.scores["bleu1"].value - cell.value)
    least, most = sorted(table.rows[:2], key=lambda line: line.behind["bleu4"].p)
    assert least.p_holm == min(1, 2 * least.behind["bleu4"].p) > least.behind["bleu4"].p
    assert most.p_holm == max(least.p_holm, most.behind["bleu4"].p)
    assert least.adjusted["finding_f1"] >= least.behind["finding_f1"].p
    assert "Finding F1 gap" in formats.digest(table)[0]
    assert (subject.behind, subject.scores["bleu1"].sd) == ({}, None)
    assert any("collapsed" in warning for warning in row.warnings)


def test_every_format_has_the_figures_and_keeps_names_as_text(lab, judged):
    result = judged.comparison
    rows = list(csv.DictReader(io.StringIO(formats.csv(result).decode("utf-8-sig"))))
    named = [
        (row["tokens"] == "characters", row["seed"]) for row in rows if row["row"] == f"'{NAME}"
    ]
    assert named == [(chars, seed) for chars in (False, True) for seed in ("mean", "0", "1")]
    constant = result.tables[0].rows[3].scores["bleu4"]
    [line, _] = (row for row in rows if row["row"] == "Constant report")
    assert (float(line["bleu4"]), float(line["bleu4_low"])) == (
        constant.value,
        constant.interval[0],
    )
    assert line["meteor"] == ""

    texts = formats.markdown(result), formats.latex(result), page(judged, lab.eyes, True).decode()
    escaped = (
        r"=50% \<b\>a\_b\|c",
        r"=50\% \textless{}b\textgreater{}a\_b\textbar{}c",
        "&lt;b&gt;a_b",
    )
    for text, name in zip(texts, escaped, strict=True):
        assert name in text
        assert f"{constant.value:.3f}"[1:] in text
        assert "unavailable" in text
        assert "collapsed" in text


def test_the_page_that_is_shared_has_no_record(lab, judged):
    whole, bare = (page(judged, lab.eyes, cases).decode() for cases in (True, False))
    for private in ("data:image/jpeg", "synthetic-0", "提示"):
        assert private in whole
        assert private not in bare


def test_the_histogram_counts_every_report_in_bins_of_ten(judged):
    counts = lengths(judged.shown[0])
    assert (counts.width, sum(counts.true)) == (10, 16)
    assert counts.generated[NAME][:2] == [0, 16]


@pytest.mark.parametrize("name", table_names())
def test_every_preset_names_recipes_of_its_size(name):
    recipes = origins_of(plan([name], [], "1", None))
    assert {recipe.name.endswith("-cpu") for recipe in recipes} == {name.endswith("-cpu")}


def test_tables_share_their_models_and_seeds_multiply_them():
    names = ["expert-keywords", "predicted-keywords", "keyword-gap", "fusion-ablation"]
    assert len(origins_of(plan(names, [], "1", None))) == 12
    recipes = origins_of(plan(["blood-flow"], ["train.seed=5", "model.flow=false"], "2", None))
    assert [(r.model.flow, r.train.seed) for r in recipes] == [
        (flow, seed) for flow in (False, True) for seed in (5, 6)
    ]
    assert [r.train.seed for r in origins_of(plan(["cmn"], [], "7, 3", None))] == [7, 3]


def test_models_with_different_splits_are_refused(lab, tmp_path):
    rows = "[{name: a, recipe: cmn}, {name: b, recipe: cmn, set: {split.random: true}}]"
    (tmp_path / "mine.yaml").write_text(f"title: Mine\nrows: {rows}\n")
    with pytest.raises(InputError, match="different splits"):
        check(plan([str(tmp_path / "mine.yaml")], [], "1", None), lab.eyes, "test")
