"""Keywords from features."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from eyescribe.bundle import Card
from eyescribe.scoring.keywords import select
from eyescribe_models import build_model
from eyescribe_models.inputs import Source
from eyescribe_models.keyword_predictors import Labeller


class Tagger:
    def __init__(self, card: Card) -> None:
        assert card.keywords
        self.known = known = card.keywords
        config = card.recipe.for_keywords().model
        model = build_model(config, channels=card.channels, classes=len(known.phrases))
        assert isinstance(model, Labeller)
        model.expect([count / known.records for count in known.counts])
        self.model = model

    @torch.inference_mode()
    def probabilities(self, features: Sequence[Tensor]) -> np.ndarray:
        """One (image, patch, channel) tensor a record -> (record, phrase)."""
        device = next(self.model.parameters()).device
        source = Source.join([record.to(device) for record in features])
        return self.model(source).sigmoid().cpu().numpy()

    def keywords(self, probabilities: np.ndarray, threshold: float) -> list[list[str]]:
        chosen = select(probabilities, threshold)
        return [[self.known.phrases[n] for n in np.flatnonzero(record)] for record in chosen]
