"""The check of a GPU. Without one, a CPU stands in for it, in float32 and bfloat16."""

from dataclasses import replace

import pytest
import torch

from eyescribe_models import check, list_models

SMALL = replace(check.STEADY, width=16, feedforward=16, layers=1, heads=2, memory_size=16, top_k=4)


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    for name, value in {"REPEATS": 1, "LENGTH": 6, "PATCHES": 4, "CHANNELS": 16}.items():
        monkeypatch.setattr(check, name, value)


@pytest.mark.parametrize("name", list_models())
def test_a_sound_device_passes(name, device):
    precisions = check.precisions_of(device) if device.type == "cuda" else [torch.bfloat16]
    checked = check.check_model(replace(SMALL, name=name), device, precisions)
    assert checked.problems == []
    assert all(checked.milliseconds.values()) and checked.milliseconds


@pytest.mark.parametrize("fault", [1.5, torch.nan])
def test_a_device_that_computes_wrongly_fails(monkeypatch, fault):
    def moved_badly(model, _):
        model.classify.weight.data *= fault
        return model

    monkeypatch.setattr("eyescribe_models.base.Base.to", moved_badly)
    checked = check.check_model(replace(SMALL, name="cmn"), torch.device("cpu"), [torch.float32])
    wrong = [problem.split()[2] for problem in checked.problems]
    assert wrong == ["loss", "gradient", "search"]
