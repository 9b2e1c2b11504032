import pytest
import torch

from eyescribe_models.step import WeightAverage
from eyescribe_models.weights import dump_weights, load_weights


def walk(model, average, values):
    for value in values:
        model.weight.data.fill_(value)
        average.update()


def test_later_steps_count_more_and_the_start_not_at_all():
    model = torch.nn.Linear(1, 1)
    average = WeightAverage(model, 0.5)
    walk(model, average, [7, 14, 28])
    with average.applied():
        assert model.weight.item() == pytest.approx((7 / 4 + 14 / 2 + 28) / 1.75)
    assert model.weight.item() == 28


def test_it_goes_on_from_stored_state():
    model = torch.nn.Linear(1, 1, bias=False)
    whole, resumed = WeightAverage(model, 0.9), WeightAverage(model, 0.9)
    walk(model, whole, [1, 2])
    load_weights(resumed, dump_weights(whole))
    for average in (whole, resumed):
        walk(model, average, [5])
    assert dump_weights(resumed) == dump_weights(whole)
