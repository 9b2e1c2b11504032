"""The one predictor: evaluation, the command line and Serve all write with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from eyescribe.bundle import ENCODER, GENERATOR, KEYWORD_PREDICTOR, read_card
from eyescribe.encoder import encode, image_means, new_encoder
from eyescribe.tagger import Tagger
from eyescribe.writer import Writer
from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_keywords, parse_readings
from eyescribe_data.images import read_image, to_pixels
from eyescribe_data.record import Flow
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


class Query(NamedTuple):
    """One record, as a model is asked about it."""

    features: Tensor
    flow: Flow | None = None
    keywords: list[str] | None = None
    """If None, a model that needs them predicts them."""
    threshold: float | None = None
    """τ, by default the bundle's."""
    keywords_only: bool = False


@dataclass
class Inference:
    prediction: Prediction
    probabilities: np.ndarray | None = None
    """Of every keyword that the model knows."""
    threshold: float | None = None
    """The τ that was used."""
    predicted: list[str] = field(default_factory=list)
    """Those above τ, even if the report was written from others."""
    ids: list[int] = field(default_factory=list)
    """Of the report's tokens."""


class Model:
    """A bundle in memory: an encoder, with a writer, a tagger or both."""

    def __init__(self, folder: Path, device: str | None = None) -> None:
        self.card = card = read_card(folder)
        self.encoder = new_encoder(card.recipe.encoder)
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
        size = self.card.recipe.encoder.image_size
        return self.encode([to_pixels(images, size) for images in records])

    def encode(self, pixels: Sequence[np.ndarray]) -> list[Tensor]:
        return encode(self.encoder, pixels, self.card.recipe.encoder.frozen)

    def query(self, images: Sequence[bytes], keywords: list[str], flow: Flow | None) -> Query:
        """About one record. With no keywords, they are predicted."""
        return Query(self.features([images])[0], flow, keywords or None)

    def outliers(self, features: Tensor) -> list[int]:
        """The numbers of a record's images that are far from the training images."""
        return self.card.images.outliers(image_means(features)) if self.card.images else []

    def infer(self, queries: Sequence[Query]) -> list[Inference]:
        inferences = self._with_keywords(queries)
        to_write = [(q, i) for q, i in zip(queries, inferences, strict=True) if not q.keywords_only]
        if (writer := self.writer) and to_write:
            cues = [writer.cues(i.prediction.keywords, query.flow) for query, i in to_write]
            written = writer.write_ids(writer.source([q.features for q, _ in to_write], cues))
            for (_, inference), ids in zip(to_write, written, strict=True):
                inference.ids = ids
                inference.prediction = replace(inference.prediction, report=writer.text(ids))
        return inferences

    def _with_keywords(self, queries: Sequence[Query]) -> list[Inference]:
        if not (tagger := self.tagger):
            return [Inference(Prediction(None)) for _ in queries]
        inferences, every = [], tagger.probabilities([query.features for query in queries])
        for query, probabilities in zip(queries, every, strict=True):
            threshold = tagger.known.threshold if query.threshold is None else query.threshold
            [predicted] = tagger.keywords(probabilities[None], threshold)
            prediction = Prediction(None, predicted, "predicted")
            if self.writer and query.keywords is not None:
                prediction = Prediction(None, query.keywords, "expert")
            inferences.append(Inference(prediction, probabilities, threshold, predicted))
        return inferences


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
        return self._model.infer([self._model.query(contents, phrases, readings)])[0].prediction
