from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from eyescribe.inference.predictor import Vocabulary
from eyescribe.recipes.loading import load_recipe, vary
from eyescribe.training.batches import Schedule
from eyescribe.training.plan import Example, TrainingPlan
from eyescribe_models.inputs import BOS, EOS, UNK

RECIPE = load_recipe("cmn-cpu", ["train.batch_size=5", "decoding.batch_size=3"])


@given(st.lists(st.integers(2, 30), min_size=1, max_size=60), st.integers(1, 17), st.integers(1, 7))
def test_any_number_of_workers_shares_the_same_batches(lengths, validation, workers):
    plan = SimpleNamespace(
        recipe=RECIPE,
        batch_size=5,
        passes=1,
        at_once=int,
        training=[Example(row, [], terms) for row, terms in enumerate(lengths)],
        validation=[SimpleNamespace(row=100 + n) for n in range(validation)],
    )
    alone = Schedule(plan, 0, 1).steps(epoch=3)
    assert sorted(n for step in alone for n in step.records) == list(range(len(lengths)))

    ranks = [Schedule(plan, rank, workers) for rank in range(workers)]
    for whole, *parts in zip(alone, *(rank.steps(epoch=3) for rank in ranks), strict=True):
        assert sorted(n for p in parts if not p.idle for n in p.records) == sorted(whole.records)
        assert all(p.records and p.global_terms == whole.global_terms for p in parts)
    for rank in ranks:  # what Ray Data deals to a worker is what its steps take
        taken = [n for step in rank.steps(epoch=3) for n in step.records]
        assert rank.rows(3) == taken + [row for batch in rank.validation for row in batch]
    seen = [row for rank in ranks for batch in rank.validation for row in batch]
    assert sorted(seen) == [entry.row for entry in plan.validation]


def test_batches_change_with_the_seed_and_the_epoch():
    def steps(seed=0, epoch=1):
        recipe = vary(RECIPE, {"train.seed": seed})
        plan = SimpleNamespace(
            recipe=recipe,
            batch_size=5,
            passes=1,
            at_once=int,
            training=[Example(0, [], 1)] * 50,
            validation=[],
        )
        return Schedule(plan, 0, 1).steps(epoch)

    assert steps(seed=1) != steps() == steps() != steps(epoch=2)


def test_batches_shrink_only_where_an_epoch_would_have_too_few_steps():
    metadata = SimpleNamespace(
        recipe=vary(RECIPE, {"train.min_steps": 10}), most_images=1, by_slice=False
    )
    plans = [TrainingPlan(metadata, None, None, None, [None] * n) for n in (3, 30, 300)]
    assert [plan.batch_size for plan in plans] == [1, 3, 5]
    assert [round(5 * plan.rate_factor**2) for plan in plans] == [1, 3, 5]


def test_an_epoch_goes_over_a_small_dataset_several_times():
    metadata = SimpleNamespace(
        recipe=vary(RECIPE, {"train.min_records": 90}), most_images=1, by_slice=False
    )
    for records, passes in ((31, 3), (70, 1), (900, 1)):
        plan = TrainingPlan(metadata, None, None, None, [Example(0, [], 1)] * records)
        steps = [step.records for step in Schedule(plan, 0, 1).steps(1)]
        assert sorted(n for step in steps for n in step) == sorted([*range(records)] * passes)
        assert all(len(set(step)) == len(step) for step in steps)


def test_the_vocabulary_drops_rare_words_and_a_cut_report_does_not_end():
    vocabulary = Vocabulary.count([["b", "a", "b"], ["a", "rare"]], min_count=2)
    assert vocabulary.encode(["a", "rare", "b"], max_length=4) == [BOS, 4, UNK, 5, EOS]
    assert vocabulary.encode(["a", "rare", "b"], max_length=2) == [BOS, 4, UNK]
    assert vocabulary.decode([5, UNK]) == ["b", "<unk>"]
