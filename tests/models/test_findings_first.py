import torch

from eyescribe_models import ModelConfig, build_model
from eyescribe_models.inputs import Cues, Source
from eyescribe_models.step import TrainableModel, update


def head(classes, **switches):
    torch.manual_seed(0)
    config = ModelConfig(
        name="findings-head", feedforward=32, width=8, heads=2, dropout=0, **switches
    )
    return build_model(config, channels=6, classes=classes)


def fit(model, records, targets, cues=()):
    optimizer = torch.optim.Adam(model.parameters(), 2e-2)
    for _ in range(80):
        update(TrainableModel(model)(records, targets, cues), optimizer, clip_value=None)
    return model.eval()


def scans(count, seed):
    """Every second one has a lesion, on one patch of its two images."""
    rng = torch.Generator().manual_seed(seed)
    records, places = (
        torch.randn(count, 32, 6, generator=rng),
        torch.randint(32, (count,), generator=rng),
    )
    records[torch.arange(0, count, 2), places[::2], 0] += 8
    return [*records.view(count, 2, 16, 6)], places


def test_its_evidence_finds_a_lesion_that_it_was_never_shown():
    model = fit(head(1), scans(64, 0)[0], [[0], []] * 32)
    records, places = scans(20, 1)
    assert model.evidence(Source.join(records))[::2, :, 0].argmax(dim=1).equal(places[::2])


def test_tied_classes_keep_their_order_and_an_unknown_label_teaches_nothing():
    model = head(3)
    model.tie([0, 0, 0])
    records = [torch.full((1, 4, 6), float(level)) for level in range(4)]
    logits = fit(model, records, [[], [0], [0, 1], [0, 1, 2]])(Source.join(records))
    assert logits.gt(0).sum(dim=1).tolist() == [0, 1, 2, 3]
    evidence = model.evidence(Source.join(records))
    assert evidence[..., 0].equal(evidence[..., 2])
    assert model.loss(Source.join(records[:1]), [[~0, ~1, ~2]]) == 0


def test_it_reads_a_finding_from_blood_flow_alone():
    records, cues = [torch.zeros(1, 4, 6)] * 2, [Cues(flow=[value] * 9) for value in (-1, 1)]
    model = fit(head(1, flow=True, flow_dropout=0), records, [[0], []], cues)
    assert model(Source.join(records, cues)).gt(0).flatten().tolist() == [True, False]


def test_a_record_with_few_patches_does_not_depend_on_its_batch():
    model, records = head(2).eval(), [torch.randn(images, 1, 6) for images in (1, 5)]
    torch.testing.assert_close(model(Source.join(records))[:1], model(Source.join(records[:1])))


def test_the_decoder_averages_each_images_patches():
    config = ModelConfig(name="findings-first", width=8, heads=2, patch_grid=2)
    features = torch.arange(32.0).view(2, 16, 1)
    pooled = build_model(config, channels=1, classes=8).pooled(features)
    assert pooled[..., 0].tolist() == [[2.5, 4.5, 10.5, 12.5], [18.5, 20.5, 26.5, 28.5]]


def test_a_head_learns_from_a_volumes_label_which_slice_has_the_lesion():
    torch.manual_seed(0)
    head = build_model(ModelConfig(name="findings-head", feedforward=16), channels=8, classes=2)
    head.of_health, adam = torch.tensor([False, True]), torch.optim.Adam(head.parameters(), 0.02)

    def volumes():
        slices = torch.randn(8, 12, 4, 8)
        slices[::2, 5, :, 0] += 6
        return slices

    for _ in range(60):
        update(head.loss_of(list(volumes()), [[0], [1]] * 4, ()), adam, None)
    stated = head.eval()(Source.join(volumes().flatten(0, 1).split(1))).view(8, 12, 2) > 0
    assert stated[..., 0].nonzero().tolist() == [[0, 5], [2, 5], [4, 5], [6, 5]]
    assert stated[1::2, :, 1].all()
