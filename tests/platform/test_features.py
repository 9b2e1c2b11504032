"""The feature cache: what it computes, what it gives back, and what it erases."""

import pickle
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from eyescribe.cluster.placement import Placement
from eyescribe.data.encoding import SegmentEncoder, encode, initial_encoder
from eyescribe.data.features import FeatureCache
from eyescribe.erasure.withdrawal import withdraw
from eyescribe.recipes.loading import load_recipe
from eyescribe.training.prepare import prepare
from eyescribe_data import InputError, Record
from harness import shade

ENCODER = "encoder={name: test_resnet, pretrained: false, frozen: true, image_size: 32}"
RECIPE = load_recipe("cmn-cpu", [ENCODER, "text.min_count=1", "train.min_patients=1"])
RECORDS = [
    Record(
        id=str(n),
        patient_id=f"patient-{n}",
        images=[shade(n), shade(100 + n)][: 1 + n % 2],
        report="The lens is clear.",
        split="train" if n % 4 else "val",
    )
    for n in range(12)
]


@pytest.fixture
def cached(fresh_site, monkeypatch):
    """Stores records and prepares a run. It gives their features, and how many images were new."""
    computed, compute = [], SegmentEncoder.__call__
    monkeypatch.setattr(
        SegmentEncoder, "__call__", lambda work, new: (computed.extend(new), compute(work, new))
    )

    def features(records, name="eyes", recipe=RECIPE):
        computed.clear()
        dataset = fresh_site.store.add(name, records, language="en")
        plan = prepare(recipe, dataset, fresh_site.settings, Placement(1, 1, 0))
        return pickle.loads(pickle.dumps(plan.inputs)), len(computed)

    return features


def contents(inputs, rows):
    return [record.tobytes() for record in inputs.read(rows)]


def files(site):
    return list(Path(site.home, "storage/features").glob("*/*"))


def test_only_new_images_are_computed_whatever_the_order_split_or_name(cached):
    first, count = cached(RECORDS[:10])
    assert count == 15
    grown, count = cached(RECORDS[::-1])
    assert count == 3
    assert contents(grown, range(11, 1, -1)) == contents(first, range(10))
    resplit = [replace(r, split="val" if r.split == "train" else "train") for r in RECORDS]
    assert cached(resplit, "elsewhere")[1] == 0


@pytest.mark.parametrize("setting", ["image_size=48", "trim=true", "stages=[2]"])
def test_other_preprocessing_shares_nothing(cached, setting):
    cached(RECORDS)
    other = load_recipe("cmn-cpu", [ENCODER, "text.min_count=1", f"encoder.{setting}"])
    assert cached(RECORDS, recipe=other)[1] == 18


def test_a_record_gets_its_own_images_in_order_from_any_segments(cached):
    cached(RECORDS[:8])
    images = [shade(50), shade(3), shade(103), shade(3), shade(0)]
    inputs, _ = cached([replace(RECORDS[9], images=images), *RECORDS[:8]])
    pixels = RECIPE.encoder.pixels(images)
    [plain] = encode(initial_encoder(RECIPE.encoder), [pixels], frozen=True)
    torch.testing.assert_close(torch.tensor(inputs.read([0])[0]), plain)


def test_features_do_not_depend_on_what_was_cached_before(cached, fresh_site):
    at_once = contents(cached(RECORDS)[0], range(12))
    (fresh_site.settings.storage / "features").delete_folder()
    for count in (2, 3, 7):
        cached(RECORDS[:count])
    assert contents(cached(RECORDS)[0], range(12)) == at_once


def test_a_withdrawal_erases_the_patients_features_and_moves_no_others(cached, fresh_site):
    inputs, _ = cached(RECORDS)
    before = contents(inputs, range(12))
    [segment] = files(fresh_site)
    segment.with_name(".left-by-a-kill").write_bytes(segment.read_bytes())
    withdraw(fresh_site.settings, "eyes", ["patient-3"])
    assert files(fresh_site) == [segment]
    half = len(before[3]) // 2
    assert before[3][:half] not in segment.read_bytes()
    assert before[3][half:] not in segment.read_bytes()
    others = [n for n in range(12) if n != 3]
    assert contents(inputs, others) == [before[n] for n in others]
    [cache] = FeatureCache.every(fresh_site.settings.storage)
    assert cache.view(fresh_site.store.open("eyes")).missing == []


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b[:-1] + bytes([b[-1] ^ 1])])
def test_damage_is_refused_and_its_remedy_works(cached, fresh_site, damage):
    inputs, _ = cached(RECORDS)
    before, [segment] = contents(inputs, range(12)), files(fresh_site)
    segment.write_bytes(damage(segment.read_bytes()))
    with pytest.raises(InputError, match=f"{segment.name} is damaged.*delete that file"):
        inputs.read(range(12))
    segment.unlink()
    assert contents(cached(RECORDS)[0], range(12)) == before
