"""The one path from features to keywords and reports.

Validation, evaluation, Python, the command line and Serve all go through `Heads.infer`. Whatever
a person reads as a draft goes through `Model.draft`, which adds its warnings or withholds it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from eyescribe.data.encoding import encode, image_means, new_encoder
from eyescribe.inference.bundle import (
    ENCODER,
    GENERATOR,
    KEYWORD_PREDICTOR,
    BundleMetadata,
    read_metadata,
)
from eyescribe.inference.warnings import (
    WITHHELD,
    Caveat,
    check_image_count,
    of_fields,
    of_images,
    of_model,
)
from eyescribe.scoring.keywords import select
from eyescribe_data.batches import batched
from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_keywords, parse_readings
from eyescribe_data.images import AnyImage, as_file, to_pixels
from eyescribe_data.record import Flow
from eyescribe_data.text import UNKNOWN
from eyescribe_models import build_model
from eyescribe_models.generator import Generator
from eyescribe_models.inputs import BOS, EOS, FIRST_WORD, SEP, UNK, Cues, Source
from eyescribe_models.keyword_predictors import Labeller
from eyescribe_models.weights import load_weights

FULL_STOPS = (".", "。")


class Vocabulary:
    """Tokens to a generator's ids and back."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.ids = {word: number for number, word in enumerate(words, FIRST_WORD)}

    @classmethod
    def count(cls, training_reports: Iterable[Sequence[str]], min_count: int) -> "Vocabulary":
        counts = Counter(token for report in training_reports for token in report)
        return cls(sorted(word for word, n in counts.items() if n >= min_count and word != UNKNOWN))

    def __len__(self) -> int:
        return FIRST_WORD + len(self.words)

    def encode(self, tokens: Sequence[str], max_length: int) -> list[int]:
        """BOS and at most `max_length` targets. A report that is cut does not learn to end."""
        return [BOS, *(self.ids.get(token, UNK) for token in tokens), EOS][: 1 + max_length]

    def encode_keywords(self, phrases: Iterable[Sequence[str]]) -> list[int]:
        ids = (
            [SEP, *(self.ids.get(token, UNK) for token in phrase)] for phrase in phrases if phrase
        )
        return [number for phrase in ids for number in phrase][1:]

    def decode(self, ids: Sequence[int]) -> list[str]:
        return [self.words[n - FIRST_WORD] if n >= FIRST_WORD else UNKNOWN for n in ids]


class Writer:
    """A generator with its vocabulary: it writes reports from features."""

    def __init__(self, metadata: BundleMetadata) -> None:
        self.metadata = metadata
        self.vocabulary = Vocabulary(metadata.vocabulary)
        model = build_model(
            metadata.recipe.model, channels=metadata.channels, classes=len(self.vocabulary)
        )
        assert isinstance(model, Generator)
        model.full_stops = [n for word, n in self.vocabulary.ids.items() if word in FULL_STOPS]
        self.model = model

    def cues(self, keywords: Sequence[str], flow: Flow | None) -> Cues:
        cues = Cues()
        if self.metadata.recipe.traits.reads_keywords:
            # Sorted, because four of the baselines depend on the order.
            phrases = map(self.metadata.tokenizer.split, sorted(keywords))
            cues = Cues(self.vocabulary.encode_keywords(phrases))
        return (
            cues._replace(flow=self.metadata.flow.standardise(flow)) if self.metadata.flow else cues
        )

    def source(self, features: Sequence[Tensor], cues: Sequence[Cues]) -> Source:
        """The generator's input, from one (image, patch, channel) tensor a record."""
        device = next(self.model.parameters()).device
        return Source.join([record.to(device) for record in features], cues)

    def write_ids(self, source: Source) -> list[list[int]]:
        decoding, max_length = self.metadata.recipe.decoding, self.metadata.recipe.text.max_length
        if decoding.samples:
            return self.model.write_consensus(
                source,
                samples=decoding.samples,
                recall_weight=decoding.recall_weight,
                max_length=max_length,
            )
        return self.model.write(source, width=decoding.beam_width, max_length=max_length)

    def text(self, ids: Sequence[int]) -> str:
        return self.metadata.tokenizer.join(self.vocabulary.decode(ids))


class Tagger:
    """A keyword predictor with its phrases: it finds keywords in features."""

    def __init__(self, metadata: BundleMetadata) -> None:
        assert metadata.keywords
        self.known = known = metadata.keywords
        config = metadata.recipe.for_keywords().model
        model = build_model(config, channels=metadata.channels, classes=len(known.phrases))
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


@dataclass(frozen=True)
class Prediction:
    report: str | None
    """None from a keyword predictor, and if the model abstained."""
    keywords: list[str] = field(default_factory=list)
    """The keywords that the report was written from. A model that reads none has none."""
    keyword_source: Literal["expert", "predicted"] | None = None
    abstained: bool = False
    """An image is unlike the training images, so the answer is withheld."""
    warnings: list[str] = field(default_factory=list)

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
    anyway: bool = False
    """Answer even if an image is unlike the training images."""


@dataclass
class Inference:
    prediction: Prediction
    probabilities: np.ndarray | None = None
    """One for every keyword that the model knows."""
    threshold: float | None = None
    """The τ that was used."""
    predicted: list[str] = field(default_factory=list)
    """The keywords above τ, even if the report was written from others."""
    ids: list[int] = field(default_factory=list)
    """The report's token ids."""
    caveats: list[Caveat] = field(default_factory=list)


class Heads:
    """The parts of a model that read features: a writer, a tagger or both.

    Training validates with these alone, as it has the features already.
    """

    def __init__(
        self, metadata: BundleMetadata, writer: Writer | None, tagger: Tagger | None
    ) -> None:
        self.metadata, self.writer, self.tagger = metadata, writer, tagger

    def infer(self, queries: Sequence[Query]) -> list[Inference]:
        """Queries that share one features tensor are about one record, and share their work."""
        inferences = self._with_keywords(queries)
        if not (writer := self.writer):
            return inferences
        # Most thresholds pick the same keywords for a record, and those are written from once.
        alike: dict[object, list[int]] = defaultdict(list)
        for n, (query, inference) in enumerate(zip(queries, inferences, strict=True)):
            if not query.keywords_only:
                keywords = tuple(sorted(inference.prediction.keywords))
                alike[id(query.features), id(query.flow), keywords].append(n)
        for groups in batched([*alike.values()], self.metadata.recipe.decoding.batch_size):
            firsts = [group[0] for group in groups]
            cues = [writer.cues(inferences[n].prediction.keywords, queries[n].flow) for n in firsts]
            written = writer.write_ids(writer.source([queries[n].features for n in firsts], cues))
            for group, ids in zip(groups, written, strict=True):
                report = writer.text(ids)
                for inference in (inferences[n] for n in group):
                    inference.ids = ids
                    inference.prediction = replace(inference.prediction, report=report)
        return inferences

    def _with_keywords(self, queries: Sequence[Query]) -> list[Inference]:
        if not (tagger := self.tagger):
            return [Inference(Prediction(None)) for _ in queries]
        records = {id(query.features): query.features for query in queries}
        every = dict(zip(records, tagger.probabilities([*records.values()]), strict=True))
        inferences = []
        for query in queries:
            probabilities = every[id(query.features)]
            threshold = tagger.known.threshold if query.threshold is None else query.threshold
            [predicted] = tagger.keywords(probabilities[None], threshold)
            prediction = Prediction(None, predicted, "predicted")
            if self.writer and query.keywords is not None:
                prediction = Prediction(None, query.keywords, "expert")
            inferences.append(Inference(prediction, probabilities, threshold, predicted))
        return inferences


class Model(Heads):
    """A bundle in memory: its heads, and the encoder that gives them features."""

    def __init__(self, folder: Path, device: str | None = None) -> None:
        metadata = read_metadata(folder)
        self.encoder = new_encoder(metadata.recipe.encoder)
        writer = Writer(metadata) if metadata.recipe.traits.writes else None
        super().__init__(metadata, writer, Tagger(metadata) if metadata.keywords else None)
        for name, module in self._modules().items():
            try:
                load_weights(module, (folder / name).read_bytes())
            except (SafetensorError, RuntimeError):
                raise InputError(
                    f"{folder / name} is damaged or belongs to another model. Copy it again."
                ) from None
        self.move(device)

    def _modules(self) -> dict[str, nn.Module]:
        """Its modules, by the names of their weight files."""
        modules: dict[str, nn.Module] = {ENCODER: self.encoder}
        modules |= {GENERATOR: self.writer.model} if self.writer else {}
        return modules | ({KEYWORD_PREDICTOR: self.tagger.model} if self.tagger else {})

    def move(self, device: str | None = None) -> None:
        """Moves it to a device, by default to the GPU if there is one."""
        for module in self._modules().values():
            module.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()

    def features(self, records: Sequence[Sequence[bytes]]) -> list[Tensor]:
        size = self.metadata.recipe.encoder.image_size
        return self.encode([to_pixels(images, size) for images in records])

    def encode(self, pixels: Sequence[np.ndarray]) -> list[Tensor]:
        return encode(self.encoder, pixels, self.metadata.recipe.encoder.frozen)

    def query(
        self, images: Sequence[bytes], keywords: list[str], flow: Flow | None, anyway: bool = False
    ) -> Query:
        """About one record. With no keywords, they are predicted."""
        if not anyway:
            check_image_count(self.metadata, len(images))
        return Query(self.features([images])[0], flow, keywords or None, anyway=anyway)

    def draft(self, queries: Sequence[Query]) -> list[Inference]:
        metadata, drafts = self.metadata, []
        for query, inference in zip(queries, self.infer(queries), strict=True):
            unfamiliar = self.out_of_distribution(query.features)
            caveats = of_model(metadata)
            caveats += of_images(metadata, len(query.features), unfamiliar, query.anyway)
            if WITHHELD in caveats:
                inference = Inference(
                    Prediction(None, abstained=True), threshold=inference.threshold
                )
            elif not query.keywords_only:
                caveats += of_fields(metadata, query.keywords or [], query.flow)
            prediction = replace(inference.prediction, warnings=[*map(str, caveats)])
            drafts.append(replace(inference, prediction=prediction, caveats=caveats))
        return drafts

    def out_of_distribution(self, features: Tensor) -> list[int]:
        """The numbers of a record's images that are far from the training images."""
        profile = self.metadata.images
        return profile.out_of_distribution(image_means(features)) if profile else []

    def predict(
        self,
        images: AnyImage | Sequence[AnyImage],
        keywords: str | Sequence[str] = (),
        flow: Mapping[str, float | None] | None = None,
        anyway: bool = False,
    ) -> Prediction:
        """For one record, given as a Python user has it."""
        phrases = parse_keywords(keywords if isinstance(keywords, str) else ",".join(keywords))
        # NaN is how a table of numbers says "unmeasured".
        readings = parse_readings({k: str(v) for k, v in (flow or {}).items() if v == v})
        # pandas gives a list in a cell as an array of objects or strings.
        pixels = isinstance(images, np.ndarray) and images.dtype.kind not in "OU"
        several = isinstance(images, Iterable) and not (pixels or isinstance(images, str | bytes))
        every: Any = images if several else [images]
        [draft] = self.draft([self.query([*map(as_file, every)], phrases, readings, anyway)])
        return draft.prediction
