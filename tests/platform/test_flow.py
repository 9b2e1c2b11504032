import math

import numpy as np
import pytest
import torch

from eyescribe.inference.bundle import BundleMetadata, FlowStatistics, TrainingData
from eyescribe.inference.predictor import Vocabulary, Writer
from eyescribe.recipes.loading import load_recipe
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.phantoms.cases import Finding, draw_patient
from eyescribe_data.phantoms.reports import report_of
from eyescribe_data.record import FLOW_FIELDS
from eyescribe_data.text import Tokenizer
from eyescribe_models.step import TrainableModel, update


def test_flow_is_standardised_by_what_training_measured():
    blank = dict.fromkeys(FLOW_FIELDS)
    statistics = FlowStatistics.of(
        [blank | {"oa_psv": 30, "oa_ri": 0.7}, blank | {"oa_psv": 34}, None]
    )
    given = statistics.standardise(blank | {"oa_psv": 35, "oa_edv": 9, "oa_ri": 1e30})
    assert given == pytest.approx([1.5, math.nan, 10, *[math.nan] * 6], nan_ok=True)


@pytest.mark.parametrize(("flow", "low", "high"), [(True, 0.9, 1), (False, 0, 0.35)])
def test_the_finding_that_only_flow_shows_needs_flow(flow, low, high):
    """The phantoms' cases and reports, with patches that name what the scan would show."""
    rng, split = np.random.default_rng(0), Tokenizer("en").split
    cases = [case for _ in range(250) for case in draw_patient(rng)]
    training, held_out = range(320), range(320, len(cases))
    visible = [finding for finding in Finding if finding is not Finding.LOW_FLOW]
    features = [torch.tensor([[[f in case.findings for f in visible]]]) for case in cases]
    reports = [split(report_of(case, "en")) for case in cases]
    small = ["model.width=32", "model.layers=1", "model.feedforward=64", f"model.flow={flow}"]
    metadata = BundleMetadata(
        recipe=load_recipe("base-cpu", small),
        dataset=TrainingData(name="cases", version=1, fingerprint="", synthetic=True),
        channels=len(visible),
        language="en",
        dictionary=[],
        vocabulary=Vocabulary.count(reports, 1).words,
        flow=FlowStatistics.of([cases[n].blood_flow for n in training]) if flow else None,
    )
    torch.manual_seed(0)
    writer = Writer(metadata)
    cues = [writer.cues([], case.blood_flow) for case in cases]
    targets = [writer.vocabulary.encode(report, 99) for report in reports]
    optimizer = torch.optim.Adam(writer.model.parameters(), 5e-3, fused=True)
    for batch in rng.choice(training, (400, 16)):
        parts = ([values[n] for n in batch] for values in (features, targets, cues))
        update(TrainableModel(writer.model)(*parts), optimizer, clip_value=None)

    writer.model.eval()
    source = writer.source([features[n] for n in held_out], [cues[n] for n in held_out])
    written = [*map(writer.text, writer.model.write(source, width=1, max_length=150))]
    find = load_lexicon("ultrasound").finder("en")
    assert sum("Impression:" in report for report in written) == len(written)
    said = np.array([Finding.LOW_FLOW in find(report) for report in written])
    true = np.array([Finding.LOW_FLOW in cases[n].findings for n in held_out])
    assert low <= 2 * (said & true).sum() / (said.sum() + true.sum()) <= high
