"""The one predictor: evaluation, the command line and Serve all write with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from eyescribe.bundle import ENCODER, GENERATOR, KEYWORD_PREDICTOR, read_card
from eyescribe.tagger import Tagger
from eyescribe.writer import Writer
from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_keywords, parse_readings
from eyescribe_data.images import read_image, to_pixels
from eyescribe_data.record import Flow
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.weights import load_weights

ImageFile = bytes | str | Path


@dataclass(frozen=True)
class Prediction:
    report: str | None
    """None from a keyword predictor."""
    keywords: list[str] = field(default_factory=list)
    """Those that the report was written from. A model that reads none has none."""
    keyword_source: Literal["expert", "predicted"] | None = None

    @property
    def text(self) -> str:
        """The report, or a keyword predictor's phrases."""
        return ", ".join(self.keywords) if self.report is None else self.report


@torch.inference_mode()
def encode(encoder: ImageEncoder, pixels: Sequence[np.ndarray], frozen: bool) -> list[Tensor]:
    """A frozen encoder's features are halved in precision, as the cache holds them."""
    features = encoder.per_record([torch.tensor(record) for record in pixels])
    return [record.half() for record in features] if frozen else features


class Model:
    """A bundle in memory: an encoder, with a writer, a tagger or both."""

    def __init__(self, folder: Path, device: str | None = None) -> None:
        self.card = card = read_card(folder)
        self.encoder = ImageEncoder(card.recipe.encoder.name, card.recipe.encoder.image_size)
        self.writer = Writer(card) if card.recipe.traits.writes else None
        self.tagger = Tagger(card) if card.keywords else None
        for name, module in self._modules().items():
            try:
                load_weights(module, (folder / name).read_bytes())
            except (SafetensorError, RuntimeError):
                raise InputError(
                    f"{folder / name} is damaged or belongs to another model. Copy it again."
                ) from None
        self.move(device)

    def _modules(self) -> dict[str, nn.Module]:
        """By their files."""
        modules: dict[str, nn.Module] = {ENCODER: self.encoder}
        modules |= {GENERATOR: self.writer.model} if self.writer else {}
        return modules | ({KEYWORD_PREDICTOR: self.tagger.model} if self.tagger else {})

    def move(self, device: str | None = None) -> None:
        """By default to the GPU if there is one."""
        for module in self._modules().values():
            module.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()

    def features(self, records: Sequence[Sequence[bytes]]) -> list[Tensor]:
        settings = self.card.recipe.encoder
        pixels = [to_pixels(images, settings.image_size) for images in records]
        return encode(self.encoder, pixels, settings.frozen)

    def predict(
        self,
        features: Sequence[Tensor],
        flows: Sequence[Flow | None],
        keywords: Sequence[list[str]] | None = None,
    ) -> list[Prediction]:
        """Without `keywords`, a model that needs them predicts them."""
        tagger, writer = self.tagger, self.writer
        if not tagger:
            predictions = [Prediction(None) for _ in features]
        elif keywords and writer:
            predictions = [Prediction(None, phrases, "expert") for phrases in keywords]
        else:
            predicted = tagger.keywords(tagger.probabilities(features), tagger.known.threshold)
            predictions = [Prediction(None, phrases, "predicted") for phrases in predicted]
        if not writer:
            return predictions
        cues = [writer.cues(p.keywords, flow) for p, flow in zip(predictions, flows, strict=True)]
        reports = writer.write(features, cues)
        return [replace(p, report=text) for p, text in zip(predictions, reports, strict=True)]


class Predictor:
    """Writes reports with a bundle folder, by default on the GPU if there is one."""

    def __init__(self, bundle: str | Path, *, device: str | None = None) -> None:
        self._model = Model(Path(bundle), device)

    def predict(
        self,
        images: ImageFile | Sequence[ImageFile],
        *,
        keywords: str | Sequence[str] = (),
        flow: Mapping[str, float | None] | None = None,
    ) -> Prediction:
        """For one record. Each image is a file's content or its path.

        Without `keywords`, a model that reads them predicts them. `flow` has any of `oa_psv` …
        `pca_ri`.
        """
        phrases = parse_keywords(keywords if isinstance(keywords, str) else ",".join(keywords))
        # NaN is how a table of numbers says "unmeasured".
        readings = parse_readings({k: str(v) for k, v in (flow or {}).items() if v == v})
        files = [images] if isinstance(images, ImageFile) else images
        contents = [file if isinstance(file, bytes) else read_image(Path(file)) for file in files]
        features = self._model.features([contents])
        return self._model.predict(features, [readings], [phrases] if phrases else None)[0]
