from collections import Counter
from dataclasses import replace

import pytest

from eyescribe.data.datasets import folds_of
from eyescribe.data.folds import with_fold
from eyescribe.recipes.loading import load_recipe
from eyescribe_data import DatasetStore, InputError, Record

BANDS = ["low", "middle", "high"]


def stored(folder, count, change=lambda n, record: record):
    """Two eyes a patient. A tenth of the patients have the highest grade."""
    records = []
    for n in range(count):
        grade = {"name": "haze", "band": BANDS[2 if n < count / 10 else n // 2 % 2], "bands": BANDS}
        fields = {"images": [b"%d" % n], "report": "Clear.", "grades": [grade], "split": "train"}
        records.append(change(n, Record(id=f"{n}", patient_id=f"p{n // 2}", **fields)))
    return DatasetStore(folder).add("eyes", records, language="en")


def test_each_record_is_held_out_once_and_no_patient_or_picture_is_in_two_splits(tmp_path):
    def twice(n, record):  # the same photograph under another patient's id
        return replace(record, images=[b"%d" % (n - 31)]) if n > 90 else record

    dataset, held = stored(tmp_path, 100, twice), Counter()
    for fold in range(1, 6):
        entries = with_fold(dataset, 5, fold, 0).entries
        held.update(entry.id for entry in entries if entry.split == "test")
        for key in (lambda e: e.patient, lambda e: dataset.pictures[e.row][0]):
            assert len({(key(e), e.split) for e in entries}) == len({*map(key, entries)})
        assert {entry.split for entry in entries} == {"train", "val", "test"}
    assert held == Counter(entry.id for entry in dataset.entries)


@pytest.mark.parametrize("source", ["grades", "keywords", "report"])
def test_a_rare_grade_or_finding_is_spread_evenly(tmp_path, source):
    def labelled(n, record):
        own = {"keywords": ["x", "y"][: 1 + (n < 10)], "report": "Drusen." if n < 10 else f"{n}."}
        return replace(record, grades=[], **{source: own[source]}) if source in own else record

    dataset = stored(tmp_path, 100, labelled)
    for fold in range(1, 6):
        splits = [entry.split for entry in with_fold(dataset, 5, fold, 0).entries]
        assert splits[:10].count("test") == 2
        assert 18 <= splits.count("test") <= 22


def test_folds_follow_the_seed_and_not_the_recipe(tmp_path):
    def splits(*recipe):
        return [view.assigned for _, view in folds_of(dataset, load_recipe(*recipe), 3)]

    dataset = stored(tmp_path, 40)
    assert splits("cmn-cpu") == splits("best-cpu") != splits("cmn-cpu", ["split.seed=1"])


def test_too_few_patients_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"has 6 patient.*5 folds need 7"):
        with_fold(stored(tmp_path, 12), 5, 1, 0)
