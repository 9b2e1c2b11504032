"""A trained model as a folder that needs no dataset and no network."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import Field

from eyescribe.data.datasets import resplit_for, scored
from eyescribe.data.folds import split_digest
from eyescribe.migrations import as_first_read
from eyescribe.recipes.schema import Recipe
from eyescribe.scoring.keywords import KnownKeywords
from eyescribe.scoring.objective import (
    BLEU4,
    FINDING_F1,
    HEAD_F1,
    MICRO_F1,
    STATEMENT_F1,
    Objective,
)
from eyescribe_data import DatasetStore
from eyescribe_data.combination import combine
from eyescribe_data.dataset import Dataset, Manifest
from eyescribe_data.documents import Document, Section, parse_json, write_file
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.images import decoded
from eyescribe_data.preprocessing import Box, Prepared, prepare
from eyescribe_data.record import FLOW_FIELDS, Flow, Split
from eyescribe_data.statements.template import Template
from eyescribe_data.storage import Location
from eyescribe_data.text import Language, Tokenizer

PROFILED_RECORDS = 256
PERCENTILE, MARGIN = 99, 1.1
"""The radius is not that of the farthest training image, which may itself be a stray one."""
SPARSE = 10
"""A few images understate their kind's spread, so the margin grows by this over their number."""
DIGITS = 6

METADATA, GATE, CARD = "bundle.json", "gate.json", "model-card.md"
GENERATOR = "generator.safetensors"
KEYWORD_PREDICTOR = "keyword-predictor.safetensors"
ENCODER = "encoder.safetensors"
SCREEN = "screen.safetensors"

MAX_DEVIATIONS = 10


class ImageProfile(Section):
    """Where training images lie in the encoder's space. It holds no single image's features."""

    centre: list[float]
    radius: float
    """A cosine distance."""
    others: list["ImageProfile"] = Field(default_factory=list)
    """Those of further cameras. An image is familiar if any profile holds it."""

    @classmethod
    def of(cls, images: np.ndarray) -> "ImageProfile":
        """The profile of these training images' mean patches, (image, channel)."""
        units = _unit(images)
        centre = _unit(units.mean(axis=0)).round(DIGITS)
        # Each is measured from the others' centre, as a new image would be.
        distances = 1 - (units * _unit(units.sum(axis=0) - units)).sum(axis=1)
        radius = (MARGIN + SPARSE / len(images)) * np.percentile(distances, PERCENTILE)
        return cls(centre=centre.tolist(), radius=float(radius))

    def distances(self, images: np.ndarray) -> np.ndarray:
        """Each image's distance from the training images, as a multiple of their radius."""
        own = (1 - _unit(images) @ self.centre) / max(self.radius, 1e-12)
        return np.min([own, *(other.distances(images) for other in self.others)], axis=0)

    def with_others(self, others: Sequence["ImageProfile"]) -> "ImageProfile":
        return self.model_copy(update={"others": [*self.others, *others]})

    def out_of_distribution(self, images: np.ndarray) -> list[int]:
        """The numbers, from 1, of the images that lie outside the radius."""
        return (np.flatnonzero(self.distances(images) > 1) + 1).tolist()


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors.astype(float) / lengths.clip(min=1e-12)


class TriageRules(Section):
    """The limits by which a model clears a record or calls it ungradable, set on validation."""

    centres: int = 0
    """How many kinds of healthy patch it knows. With none, it never clears a record."""
    most_novelty: float = 0
    least_health: float = 1
    spoiled: list[ImageProfile] = Field(default_factory=list)
    """Where each kind of spoiled image lies. With none, it does not check an image's quality."""
    most_poorness: float = 1
    most_poorness_to_clear: float = 1
    """A hazy image can be graded, but rules nothing out."""


class TrainingData(Section):
    name: str
    version: int
    fingerprint: str
    synthetic: bool

    @classmethod
    def of(cls, manifest: Manifest) -> "TrainingData":
        return cls(**manifest.model_dump(include=set(cls.model_fields)))

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    def among(self, datasets: Sequence[Dataset]) -> Dataset | None:
        """The first with the same records, whatever its name and version."""
        return next((dataset for dataset in datasets if self.is_in(dataset.manifest)), None)

    def is_in(self, manifest: Manifest) -> bool:
        return self.fingerprint in (manifest.fingerprint, *manifest.former_fingerprints)


class Calibration(Section):
    """A site's records, on which a trained model's thresholds were set again."""

    data: TrainingData
    with_test: bool
    """The dataset had only a test split, so those records were used."""
    sensitivity: float


class FlowStatistics(Section):
    """The mean and deviation of each blood-flow value that the training split has."""

    mean: dict[str, float]
    deviation: dict[str, float]

    @classmethod
    def of(cls, training: Sequence[Flow | None]) -> "FlowStatistics":
        mean, deviation = {}, {}
        for name in FLOW_FIELDS:
            if values := [v for flow in training if flow and (v := flow[name]) is not None]:
                mean[name], deviation[name] = (
                    statistics.fmean(values),
                    statistics.pstdev(values) or 1,
                )
        return cls(mean=mean, deviation=deviation)

    def under(self, other: "FlowStatistics") -> "FlowStatistics":
        """The other's statistics, with these for the values that it lacks."""
        return FlowStatistics(
            mean=self.mean | other.mean, deviation=self.deviation | other.deviation
        )

    def standardise(self, flow: Flow | None) -> list[float]:
        """NaN where unmeasured. Clipped, so that a slip of the pen cannot swamp the image."""
        values = dict.fromkeys(FLOW_FIELDS, math.nan)
        for name, value in (flow or {}).items():
            if value is not None and name in self.mean:
                standard = (value - self.mean[name]) / self.deviation[name]
                values[name] = max(-MAX_DEVIATIONS, min(standard, MAX_DEVIATIONS))
        return list(values.values())


class BundleMetadata(Document):
    """Everything in a bundle but the weights."""

    recipe: Recipe
    dataset: TrainingData
    other_datasets: tuple[TrainingData, ...] = ()
    """Those that it learned from together with that one."""
    calibrations: tuple[Calibration, ...] = ()
    earlier_datasets: tuple[TrainingData, ...] = ()
    """The datasets of the models that it continues, oldest first."""
    channels: int
    """The number of channels in the encoder's features."""
    language: Language
    dictionary: list[str]
    vocabulary: list[str]
    keywords: KnownKeywords | None = None
    labels: LabelScheme | None = None
    """How its training read findings, if it did."""
    template: Template | None = None
    """The statements that it puts its drafts together from."""
    pools: list[list[int]] = Field(default_factory=list)
    """The groups of its statements that word one finding. Its head has an output for each."""
    examples: dict[int, str] = Field(default_factory=dict)
    """For statements with blanks, how most training reports fill those. Only scoring uses it."""
    skill: dict[str, bool] = Field(default_factory=dict)
    """Whether validation showed that it can judge a topic or a statement, where it could tell."""
    one_label: bool = False
    """Every training record had exactly one label, so its head names the likeliest."""
    by_findings: bool = False
    """Its epoch was chosen by findings."""
    by_loss: bool = False
    """Its epoch was chosen by validation log loss."""
    flow: FlowStatistics | None = None
    images: ImageProfile | None = None
    """Set when training ends, as it depends on the encoder's final weights."""
    triage: TriageRules | None = None
    """Set when the training of a findings head ends."""
    most_images: int = 4
    """The most that a training record had. A bundle that does not say gets this default."""
    fewest_images: int = 1
    """The fewest that a training record had. A volume is read in parts of this many slices."""
    by_slice: bool = False
    """Its findings head learned from volumes or loops, and judges each of their images alone."""
    kinds: tuple[str, ...] = ()
    """The kinds of image that it learned, the commonest first. Only DICOM imports name them."""
    crops: bool | None = None
    """It learned ultrasound frames that were cropped to the globe. Older bundles do not say."""
    min_patients: int = 1
    """So many training patients had each of its words and keywords."""
    split_by_record: bool = False
    """Its dataset was imported with `--split random`."""
    fold: str | None = None
    """For a model of one fold of a cross-validation, a digest of its splits."""
    beats_constant: bool = True
    """On validation. Set when training ends."""
    overruled: list[str] = Field(default_factory=list, exclude=True)
    """The gate's objections, in spite of which it became a champion. They are in their own file."""
    passed_gate: bool = Field(default=False, exclude=True)
    """The gate had no objection to it."""
    from_elsewhere: bool = Field(default=False, exclude=True)
    """It came in an exported file, so a dataset here is not its own merely by having that name."""

    def learned_from(self, manifest: Manifest) -> bool:
        """Whether that is a version of its training data."""
        return any(
            (manifest.name == data.name and not self.from_elsewhere) or data.is_in(manifest)
            for data in self.datasets
        )

    @property
    def datasets(self) -> tuple[TrainingData, ...]:
        return self.dataset, *self.other_datasets

    @property
    def lineage(self) -> tuple[TrainingData, ...]:
        """Every dataset that has shaped it, oldest first."""
        return *self.earlier_datasets, *self.datasets, *(own.data for own in self.calibrations)

    @property
    def data_name(self) -> str:
        return "+".join(data.name for data in self.datasets)

    @property
    def data_reference(self) -> str:
        return ", ".join(data.reference for data in self.datasets)

    @property
    def synthetic(self) -> bool:
        return any(data.synthetic for data in self.datasets)

    def stored_data(self, store: DatasetStore) -> Dataset | None:
        """Its training data as one dataset, if all of it is stored here."""
        found = [data.among(store.every_version(data.name)) for data in self.datasets]
        return combine([*filter(None, found)]) if all(found) else None

    def prepared(self, images: Sequence[bytes], most_pixels: float = math.inf) -> Prepared:
        """A record's files as the model saw its training images."""

        def box_of(image: Image.Image) -> Box | None:
            if not self.crops or image.width == image.height:  # a square is cropped already
                return None
            from eyescribe_data.building.frames import globe_in  # it loads SciPy

            return globe_in(image)

        encoder, frames = self.recipe.encoder, decoded(images, most_pixels)
        return prepare(((one, box_of(one)) for one in frames), encoder.image_size, encoder.trim)

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.language, tuple(self.dictionary), self.recipe.text.keep)

    @property
    def objective(self) -> Objective:
        if self.recipe.traits.writes:
            by_statements = self.template and self.recipe.findings.choose_by != "bleu4"
            return FINDING_F1 if self.by_findings else STATEMENT_F1 if by_statements else BLEU4
        return (
            HEAD_F1
            if self.labels and self.labels.lexicon and self.recipe.traits.decides
            else MICRO_F1
        )

    @property
    def chosen_by(self) -> str:
        return "log_loss" if self.by_loss else self.objective.key

    @property
    def drafts(self) -> bool:
        """Whether it gives drafts, as a findings head also does if it has a template."""
        return self.recipe.traits.writes or bool(self.template)

    @property
    def triages(self) -> bool:
        """Whether it decides findings or statements, and so gives each record a triage."""
        return bool(self.findings or self.template)

    @property
    def findings(self) -> list[str]:
        """The findings that it decides. The papers' models decide none, and may have keywords."""
        return self.keywords.phrases if self.keywords and self.recipe.traits.decides else []

    @property
    def sensitivities(self) -> dict[str, float]:
        """What its recipe asks of some findings: of the urgent ones, and of those that it names."""
        settings, lexicon = (
            self.recipe.findings,
            (self.labels and self.labels.lexicon) or load_lexicon(None),
        )
        read, urgent = lexicon.reader(self.language), lexicon.urgent(self.language)
        pressing = (name for name in self.findings if not urgent.isdisjoint(read(name)))
        usual = dict.fromkeys(
            pressing if settings.urgent_sensitivity else (), settings.urgent_sensitivity
        )
        for name, _ in settings.sensitivity:
            if name not in self.findings:
                raise InputError(
                    f"findings.sensitivity: the model learns no finding {name}. "
                    + nearest(name, self.findings)
                )
        return usual | dict(settings.sensitivity)

    @property
    def files(self) -> list[str]:
        """The names of the bundle's weight files."""
        generator = [GENERATOR] if self.recipe.traits.decodes else []
        return [
            ENCODER,
            *generator,
            *([KEYWORD_PREDICTOR] if self.keywords or self.template else []),
            *([SCREEN] if self.triage else []),
        ]

    def with_threshold(self, threshold: float | None) -> "BundleMetadata":
        keywords = self.keywords and self.keywords.model_copy(update={"threshold": threshold})
        return self.model_copy(update={"keywords": keywords})


class GateNote(Document):
    overruled: list[str]


def read_metadata(folder: Path) -> BundleMetadata:
    def needed(name: str) -> Path:
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a whole bundle: it has no {name}. Check the path.")
        return folder / name

    metadata = parse_json(BundleMetadata, needed(METADATA).read_bytes(), str(folder / METADATA))
    for name in metadata.files:
        needed(name)
    metadata = metadata.model_copy(update={"from_elsewhere": (folder / CARD).exists()})
    if (file := folder / GATE).exists():
        note = parse_json(GateNote, file.read_bytes(), str(file))
        own = {"overruled": note.overruled, "passed_gate": not note.overruled}
        return metadata.model_copy(update=own)
    return metadata


def write_bundle(folder: Path, metadata: BundleMetadata, weights: Mapping[str, Location]) -> None:
    """Write a bundle into a folder, its metadata last. `weights` says where its files are now."""
    folder.mkdir(exist_ok=True)
    for name in metadata.files:
        write_file(folder / name, weights[name].read())
    write_file(folder / METADATA, metadata.model_dump_json(indent=2).encode())


def for_model(dataset: Dataset, metadata: BundleMetadata) -> Dataset:
    lexicon = metadata.keywords.lexicon if metadata.keywords else None
    scheme = metadata.labels if metadata.recipe.traits.decides else None
    return replace(with_splits_of(dataset, metadata), lexicon=lexicon, scheme=scheme)


def with_splits_of(dataset: Dataset, metadata: BundleMetadata) -> Dataset:
    """A random split or a fold holds for the data that it was drawn on, or its test would leak."""
    manifests = [part.manifest for part, _ in dataset.parts]
    if not all(map(metadata.learned_from, manifests)):
        return dataset
    fingerprints = {data.fingerprint for data in metadata.datasets}
    if metadata.fold and not fingerprints.issuperset(own.fingerprint for own in manifests):
        return dataset.all_as("train")  # its fold cannot be drawn again, so any record may be seen

    def is_its_fold(drawn: Dataset) -> bool:
        return not metadata.fold or str(split_digest(drawn)) in metadata.fold

    if not is_its_fold(drawn := resplit_for(dataset, metadata.recipe)):
        # Folds are stratified by what a lexicon reads.
        first = resplit_for(as_first_read(dataset), metadata.recipe)
        drawn = replace(dataset, assigned=first.assigned)
    return drawn if is_its_fold(drawn) else dataset.all_as("train")


def check_language(dataset: Dataset, metadata: BundleMetadata) -> None:
    manifest = dataset.manifest
    if metadata.language != manifest.language:
        raise InputError(
            f"The model's language is {metadata.language} and {manifest.label} is in "
            f"{manifest.language}. Name a dataset in the model's language."
        )


def for_scoring(dataset: Dataset, metadata: BundleMetadata, split: Split) -> Dataset:
    """Refuses a dataset in another language, or a split with nothing to score."""
    check_language(dataset, metadata)
    dataset = for_model(dataset, metadata)
    scored(dataset, metadata.recipe, split)
    return dataset
