"""The one predictor: validation, evaluation, the command line and Serve all write with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from eyescribe.bundle import ENCODER, GENERATOR, Card, read_card
from eyescribe.vocabulary import Vocabulary
from eyescribe_data.errors import InputError
from eyescribe_data.images import read_image, to_pixels
from eyescribe_models import build_model
from eyescribe_models.decoding import beam_search
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.generator import Generator, Source
from eyescribe_models.weights import load_weights

ImageFile = bytes | str | Path


class Writer:
    """Reports from features. Validation on cached features needs no more than this."""

    def __init__(self, card: Card, generator: Generator) -> None:
        self.card = card
        self.generator = generator
        self.vocabulary = Vocabulary(card.vocabulary)

    def write(self, features: Sequence[Tensor]) -> list[str]:
        """One (image, patch, channel) tensor a record -> one report a record."""
        recipe, device = self.card.recipe, next(self.generator.parameters()).device
        texts = beam_search(
            self.generator,
            Source.join([record.to(device) for record in features]),
            width=recipe.decoding.beam_width,
            max_length=recipe.text.max_length,
        )
        return [self.card.tokenizer.join(self.vocabulary.decode(ids)) for ids in texts]


def new_generator(card: Card) -> Generator:
    classes = len(Vocabulary(card.vocabulary))
    return build_model(card.recipe.model, channels=card.channels, classes=classes)


@torch.inference_mode()
def encode(encoder: ImageEncoder, pixels: Sequence[np.ndarray], frozen: bool) -> list[Tensor]:
    """A frozen encoder's features are halved in precision, as the cache holds them."""
    features = encoder.per_record([torch.tensor(record) for record in pixels])
    return [record.half() for record in features] if frozen else features


class Model(Writer):
    """A bundle in memory: a writer with its encoder."""

    def __init__(self, folder: Path, device: str | None = None) -> None:
        card = read_card(folder)
        super().__init__(card, new_generator(card))
        self.encoder = ImageEncoder(card.recipe.encoder.name, card.recipe.encoder.image_size)
        for module, name in ((self.encoder, ENCODER), (self.generator, GENERATOR)):
            try:
                load_weights(module, (folder / name).read_bytes())
            except (SafetensorError, RuntimeError):
                raise InputError(
                    f"{folder / name} is damaged or belongs to another model. Copy it again."
                ) from None
            module.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()

    def features(self, records: Sequence[Sequence[bytes]]) -> list[Tensor]:
        settings = self.card.recipe.encoder
        pixels = [to_pixels(images, settings.image_size) for images in records]
        return encode(self.encoder, pixels, settings.frozen)


@dataclass(frozen=True)
class Prediction:
    report: str
    keywords: list[str] = field(default_factory=list)
    """Those that the report was written from. A model that reads only images has none."""


class Predictor:
    """Writes reports with a bundle folder, by default on the GPU if there is one."""

    def __init__(self, bundle: str | Path, *, device: str | None = None) -> None:
        self._model = Model(Path(bundle), device)

    def predict(self, images: ImageFile | Sequence[ImageFile]) -> Prediction:
        """For one record. Each image is a file's content or its path."""
        files = [images] if isinstance(images, ImageFile) else images
        contents = [file if isinstance(file, bytes) else read_image(Path(file)) for file in files]
        return Prediction(self._model.write(self._model.features([contents]))[0])
