import torch

from eyescribe_models import ModelConfig, build_model
from eyescribe_models.attribution import drops
from eyescribe_models.inputs import BOS, EOS, Source
from eyescribe_models.layers import Attention, Layout
from eyescribe_models.step import TrainableModel, update

CONFIG = ModelConfig(
    name="image-only", width=16, heads=1, layers=1, feedforward=16, embedding_width=8, dropout=0
)


def test_the_weights_shown_are_those_that_attention_uses():
    torch.manual_seed(0)
    attention, x, rows = Attention(CONFIG), torch.randn(3, 16), torch.randn(5, 16)
    over = attention.project(rows, Layout(1, 5))
    by_hand = attention.output(attention.weights(x, Layout(1, 3), over) @ over.values[0, 0])
    assert by_hand.allclose(attention(x, Layout(1, 3), over), atol=1e-5)


def test_a_model_that_must_find_one_patch_points_at_it_and_needs_it():
    def record(word, place):
        patches = 0.3 * torch.randn(1, 10, 6)
        patches[0, place, [0, word]] += 3
        return patches

    torch.manual_seed(0)
    model = build_model(CONFIG, channels=6, classes=6)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(150):
        words = [4, 5] * 8
        records = [record(word, torch.randint(10, ())) for word in words]
        update(
            TrainableModel(model)(records, [[BOS, word, EOS] for word in words], ()),
            optimizer,
            None,
        )

    falls = []
    with torch.inference_mode():
        for word in (4, 5):
            source, tokens = Source.join([record(word, 7)]), torch.tensor([[BOS, word]])
            attention = model.eval().attended(source, tokens[:, :-1]).patches
            assert attention.argmax() == 7
            falls.append(torch.cat(drops(model, source, tokens, attention, 1, torch.eye(10))))
    attended, random = torch.stack(falls).mean(dim=0)
    assert attended > 0.3
    assert random.isclose(attended / 10, atol=0.02)
