"""Reports from features. Validation on cached features needs no more than this."""

from collections.abc import Sequence

from torch import Tensor

from eyescribe.bundle import Card
from eyescribe.vocabulary import Vocabulary
from eyescribe_data.record import Flow
from eyescribe_models import build_model
from eyescribe_models.generator import Generator
from eyescribe_models.inputs import Cues, Source

FULL_STOPS = (".", "。")


class Writer:
    def __init__(self, card: Card) -> None:
        self.card = card
        self.vocabulary = Vocabulary(card.vocabulary)
        model = build_model(card.recipe.model, channels=card.channels, classes=len(self.vocabulary))
        assert isinstance(model, Generator)
        model.full_stops = [n for word, n in self.vocabulary.ids.items() if word in FULL_STOPS]
        self.model = model

    def cues(self, keywords: Sequence[str], flow: Flow | None) -> Cues:
        cues = Cues()
        if self.card.recipe.traits.reads_keywords:
            # Sorted, because four of the baselines depend on the order.
            phrases = map(self.card.tokenizer.split, sorted(keywords))
            cues = Cues(self.vocabulary.encode_keywords(phrases))
        return cues._replace(flow=self.card.flow.standardise(flow)) if self.card.flow else cues

    def source(self, features: Sequence[Tensor], cues: Sequence[Cues]) -> Source:
        """From one (image, patch, channel) tensor a record."""
        device = next(self.model.parameters()).device
        return Source.join([record.to(device) for record in features], cues)

    def write_ids(self, source: Source) -> list[list[int]]:
        decoding, max_length = self.card.recipe.decoding, self.card.recipe.text.max_length
        if decoding.samples:
            return self.model.write_consensus(
                source,
                samples=decoding.samples,
                recall_weight=decoding.recall_weight,
                max_length=max_length,
            )
        return self.model.write(source, width=decoding.beam_width, max_length=max_length)

    def text(self, ids: Sequence[int]) -> str:
        return self.card.tokenizer.join(self.vocabulary.decode(ids))

    def write(self, features: Sequence[Tensor], cues: Sequence[Cues]) -> list[str]:
        return [*map(self.text, self.write_ids(self.source(features, cues)))]
