import re

import numpy as np
import pytest

from eyescribe.rating.creation import design_study, parts_for
from eyescribe.rating.store import ReaderStudies, in_one_style
from eyescribe.rating.summary import coincidences, ordinal_alpha, summarise
from eyescribe_data import InputError
from eyescribe_data.storage import Location
from eyescribe_data.text import Tokenizer


@pytest.fixture
def study(lab, tmp_path):
    reader = lab.reader("keyword-fusion-cpu", says="玻璃体")
    reader.model.labeller.model.classify.bias.data[0] = 100
    parts, entries = parts_for(reader.model.metadata, None), lab.eyes.reported("test")
    design = design_study("s", "m", reader, entries, parts, 0)
    return ReaderStudies(Location.of(tmp_path)).add(design)


def test_alpha_is_that_of_krippendorffs_example():
    raters = [
        "123321412...",
        "1233224125.3",
        ".3332342251.",
        "12332441251.",
    ]
    units = [[int(score) for score in unit if score != "."] for unit in zip(*raters, strict=True)]
    sums = np.sum([coincidences(unit) for unit in units], axis=0)[:, None]
    assert ordinal_alpha(sums)["alpha"] == pytest.approx([0.815], abs=5e-4)


def test_each_rater_has_an_order_of_their_own_that_keeps_quality_blind(study):
    one, again, other = (study.design.order_for(name) for name in ("a", "a", "b"))
    assert one == again != other
    conditions = [item.condition for item in one]
    assert conditions[32:] == ["without_keywords"] * 16 + ["with_keywords"] * 16
    assert set(conditions[:16]) == set(conditions[16:32]) == {"true", "generated"}
    assert len({item.token for item in one}) == 64
    assert all(re.fullmatch("[0-9a-f]{24}", item.token) for item in one)
    assert [bool(item.keywords) for item in one] == [False] * 48 + [True] * 16


def test_typography_does_not_give_the_source_away():
    true, generated = "LEFT eye:  PVD ( + ) .\nNo mass", "Left eye: pvd (+). No mass"
    assert in_one_style(true, Tokenizer("en")) == in_one_style(generated, Tokenizer("en"))


def test_the_summary_pairs_ratings_and_keeps_the_parts_apart(study):
    design = study.design
    assert summarise(design, [], "quality").conditions["true"].mean is None
    for item in design.items():
        if item.part == "quality":
            score = 2 + design.cases.index(item.case) % 2 + 2 * (item.condition == "true")
            study.add("a", item, score)
            if item.condition == "true":
                study.add("b", item, score)
    quality = summarise(design, study.ratings(), "quality")
    true, generated = quality.conditions.values()
    assert (true.ratings, true.mean, generated.ratings, generated.mean) == (32, 4.5, 16, 2.5)
    assert (quality.pairs, quality.difference.value, quality.difference.p) == (16, -2, 2 / 2**8)
    assert quality.agreement.value == 1
    assert (quality.raters["b"].rated, quality.raters["b"].of) == (16, 32)
    assert summarise(design, study.ratings(), "interpretability").raters == {}


def test_three_pairs_prove_nothing(study):
    cases = study.design.cases[::2][:3]
    for item in study.design.items():
        if item.part == "quality" and item.case in cases:
            study.add("a", item, 5 if item.condition == "true" else 1 + cases.index(item.case))
    gap = summarise(study.design, study.ratings(), "quality").difference
    assert (gap.value, gap.p, gap.interval) == (-3, 0.25, None)


def test_a_study_is_never_replaced_and_needs_keywords_for_interpretability(lab, study, tmp_path):
    with pytest.raises(InputError, match="a study s already"):
        ReaderStudies(Location.of(tmp_path)).add(study.design)
    metadata = lab.reader("cmn-cpu").model.metadata
    assert parts_for(metadata, None) == ("quality",)
    with pytest.raises(InputError, match="Name a model that reads some"):
        parts_for(metadata, "interpretability")
