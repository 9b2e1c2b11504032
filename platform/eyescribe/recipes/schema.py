"""Every key of a recipe. The defaults are the published settings for CMN."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from eyescribe_data.documents import Document, Section
from eyescribe_data.errors import nearest
from eyescribe_data.images import decoded
from eyescribe_data.preprocessing import prepare
from eyescribe_data.privacy.sharing import MIN_PATIENTS
from eyescribe_data.splits import SHARES
from eyescribe_data.text import Keep
from eyescribe_models import ModelConfig, list_models
from eyescribe_models.registry import Traits, traits_of

Fraction = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Level = Annotated[float, Field(ge=0, le=1)]
Colour = tuple[Level, Level, Level]
HEAD = "findings-head"
MAX_THRESHOLDS, MAX_SAMPLES, MAX_FOLDS = 20, 64, 20


class Encoder(Section):
    name: str = "resnet101.tv_in1k"
    """Any timm model."""
    pretrained: bool = True
    """False starts from random weights."""
    weights: str | None = None
    """A file or a model's folder to take the pretrained weights from, instead of downloading."""
    mean: Colour | None = None
    """With `std`, the weights' normalisation of red, green and blue. By default their own."""
    std: Colour | None = None
    """The deviations that go with `mean`."""
    frozen: bool = False
    """Compute features once and cache them, instead of fine-tuning."""
    bfloat16: bool = False
    """On a CPU that has bfloat16, compute frozen features and train on them in that."""
    tuned_blocks: PositiveInt | None = None
    """Fine-tune only this many last blocks (of a ViT) or stages. By default all of it."""
    trim: bool = False
    """Cut black margins off each image before it is resized."""
    image_size: int = Field(default=224, ge=16, le=2048)
    """Images are resized to this square."""
    stages: tuple[NonNegativeInt, ...] = ()
    """Join these stages' features (a ViT's blocks), counted from 0. By default the last alone."""
    grid: PositiveInt | None = None
    """Average the patches down to this many a side."""

    @model_validator(mode="after")
    def _weights_are_used(self) -> Self:
        if self.weights and not self.pretrained:
            raise ValueError("`weights` needs `pretrained: true`")
        if bool(self.mean) != bool(self.std) or 0 in (self.std or ()):
            raise ValueError("give both `mean` and `std`, and no deviation of 0")
        return self

    def pixels(self, images: Sequence[bytes]) -> np.ndarray:
        """A stored record's images as this encoder reads them."""
        return prepare(((one, None) for one in decoded(images)), self.image_size, self.trim).pixels

    @field_validator("stages")
    @classmethod
    def _ascending(cls, stages: tuple[int, ...]) -> tuple[int, ...]:
        if list(stages) != sorted(set(stages)):
            raise ValueError("name each stage once, in ascending order")
        return stages


class Text(Section):
    min_count: PositiveInt = 3
    """Rarer training tokens are not learned, and never written."""
    max_length: PositiveInt = 115
    """Most tokens in a report. It is raised to fit the longest training report, unless `cut`."""
    cut: bool = False
    """Cut training reports at `max_length`, as the papers do. They lose their conclusions."""
    keep: Keep = "all"
    """Which characters to learn and score: all, alphanumeric or letters. Signs stay."""
    vectors: str | None = None
    """A text file of word vectors, such as GloVe's, to start the embedding from."""


class Split(Section):
    random: bool = False
    """Ignore the dataset's splits and draw one for each record, whatever its patient."""
    shares: tuple[Share, Share, Share] = SHARES
    """Of train, val and test in that draw."""
    seed: NonNegativeInt = 0
    """Seeds that draw, and the folds."""
    folds: int | None = Field(default=None, ge=2, le=MAX_FOLDS)
    """Ignore the dataset's splits and divide its patients into this many folds."""
    fold: PositiveInt | None = None
    """Which of those, from 1, is the test split. `crossval` sets both."""
    include_test: bool = True
    """The folds also hold the dataset's test split. `crossval` sets it."""
    training_share: float = Field(default=1, gt=0, le=1)
    """Learn from only this share of the training patients, as a learning curve does."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not math.isclose(sum(self.shares), 1):
            raise ValueError("shares must add up to 1")
        if bool(self.folds) != bool(self.fold) or (self.fold or 0) > (self.folds or 0):
            raise ValueError("give both `folds` and `fold`, which is one of them")
        if self.folds and self.random:
            raise ValueError("folds are drawn by patient. Use --set split.random=false")
        return self


class Keywords(Section):
    thresholds: tuple[Share, ...] = Field(default=(0.5,), min_length=1, max_length=MAX_THRESHOLDS)
    """Values of τ to score on validation. The bundle keeps the best."""
    lexicon: str | None = None
    """Derive keywords from the reports: with `fundus`, `ultrasound` or a .yaml file."""
    drop: Fraction = 0
    """Chance that a generator's training leaves a keyword out."""
    swap: Fraction = 0
    """Chance that it puts a random one in its place."""

    @field_validator("thresholds", mode="before")
    @classmethod
    def _one_or_more(cls, thresholds: object) -> object:
        return [thresholds] if isinstance(thresholds, float) else thresholds

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.drop + self.swap > 1:
            raise ValueError("drop and swap together exceed 1")
        return self


class Findings(Section):
    lexicon: str | None = None
    """Reads the reports' findings: `fundus`, `ultrasound` or a .yaml file. By default both."""
    template: str | None = None
    """A .yaml file of the statements to draft with. By default they are found in the reports."""
    urgent_sensitivity: Annotated[float, Field(ge=0, lt=1)] = 0
    """An urgent finding's threshold is lowered until this sensitivity is expected."""
    sensitivity: tuple[tuple[str, Annotated[float, Field(gt=0, lt=1)]], ...] = ()
    """The same for findings that you name, as in [[glaucoma, 0.9], [drusen, 0.8]]."""
    triage_sensitivity: Annotated[float, Field(gt=0, le=1)] = 0.9
    """At least this share of the diseased validation records gets no all-clear."""
    choose_by: Literal["findings", "bleu4"] | None = None
    """How epochs and trials are chosen. By default findings, but BLEU-4 for the papers' models."""


class KeywordPredictorSettings(Section):
    name: str = "keyword-predictor"
    """The keyword predictor that is trained before a generator. findings-first has its own."""
    feedforward: PositiveInt = 1024
    """Its hidden width."""
    dropout: Fraction = 0.1
    """Its dropout."""
    learning_rate: PositiveFloat = 1e-3
    """Its constant rate, for plain Adam."""
    epochs: PositiveInt = 20
    """Its epochs."""
    batch_size: PositiveInt = 64
    """Its records in a step."""
    min_records: PositiveInt = 1
    """Its `train.min_records`."""

    @field_validator("name")
    @classmethod
    def _predicts_keywords(cls, name: str) -> str:
        every = {model: traits_of(ModelConfig(name=model)) for model in list_models()}
        able = [model for model, traits in every.items() if not (traits.writes or traits.decides)]
        if name not in able:
            raise ValueError(f"{name} predicts no keywords. These do: {', '.join(able)}")
        return name


class Optimizer(Section):
    learning_rate: PositiveFloat = 1e-4
    """Adam's rate."""
    encoder_learning_rate: PositiveFloat = 5e-5
    """Its rate for an encoder that is fine-tuned."""
    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    """Adam's betas."""
    epsilon: PositiveFloat = 1e-8
    """Adam's epsilon."""
    amsgrad: bool = True
    """Use AMSGrad."""
    weight_decay: NonNegativeFloat = 5e-5
    """Coupled L2 decay."""
    clip_value: PositiveFloat | None = 0.1
    """Limit on each gradient value."""
    decay: PositiveFloat = 0.1
    """Multiplies the rates every `decay_epochs`."""
    decay_epochs: PositiveInt = 50
    """Epochs between decays."""
    averaging: Fraction = 0
    """Validate and keep a moving average of the weights, with this decay a step. 0 is none."""


class Train(Section):
    epochs: PositiveInt = 60
    """Passes over the training split."""
    batch_size: PositiveInt = 16
    """Records in a step, over all workers together."""
    min_steps: PositiveInt = 1
    """On a small dataset, batches and rates shrink so that an epoch has this many steps."""
    repeat_dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    """If an epoch repeats the records, a findings head drops this share more of its channels."""
    min_records: PositiveInt = 1
    """On a small dataset, an epoch makes as many passes as it takes to see this many records."""
    min_patients: PositiveInt = MIN_PATIENTS
    """A word or keyword that fewer patients have is not learned, as it may be a name."""
    patience: PositiveInt | None = None
    """Stop after this many epochs without a better validation score."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds the weights, dropout and the order of records."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """`auto` is the fastest that the GPU or CPU has. `float32` also holds for decoding on a CPU."""


class Decoding(Section):
    beam_width: PositiveInt = 3
    """1 is greedy decoding."""
    samples: int = Field(default=0, ge=0, le=MAX_SAMPLES)
    """Instead of a beam, sample this many reports and keep that which agrees most with them."""
    recall_weight: float = Field(default=1, gt=0, le=10)
    """In that agreement, how much worse an omission is than an addition."""
    batch_size: PositiveInt = 32
    """Records decoded together."""


class Capacity(Section):
    nodes: PositiveInt
    cpus: PositiveFloat
    """The CPUs of each node."""
    gpus: NonNegativeInt = 0


class Scaling(Section):
    workers: PositiveInt | None = None
    """Workers of one run. By default 1, or one a GPU of a node while each has 8 records a step."""
    cpus_per_worker: PositiveFloat | None = None
    """By default an equal share of the free CPUs, at most 8."""
    gpus_per_worker: float | None = Field(default=None, ge=0, le=1)
    """By default 1 if the cluster has or can get GPUs, else 0. May be a fraction."""
    micro_batch: PositiveInt | None = None
    """Most records that a worker holds at once. It adds up their gradients to a whole step."""
    wait_minutes: NonNegativeFloat = 1
    """How long to wait for resources that other jobs hold."""
    capacity: Capacity | None = None
    """The most that the cluster can grow to, as {nodes, cpus, gpus}, with each node's resources."""
    node_wait_minutes: NonNegativeFloat = 15
    """How long to wait for new nodes."""

    @model_validator(mode="after")
    def _a_gpu_a_rank(self) -> Self:
        if (self.workers or 1) > 1 and 0 < (self.gpus_per_worker or 0) < 1:
            raise ValueError(
                "NCCL cannot join two workers on one GPU. Give each a whole one, or use one worker"
            )
        return self


class Tracking(Section):
    samples: bool | None = None
    """Log patients' reports and images to MLflow. By default only locally, or if synthetic."""


class Recipe(Document):
    name: str = ""
    """By default its file's name. Registered models are named after it."""
    description: str = ""
    """Shown by `eyescribe recipes`."""
    without_reports: str | None = None
    """A recipe that `train` takes instead, for data that has keywords but no reports."""
    allow_unused: bool = False
    """Accept settings that have no effect on this model."""
    model: ModelConfig = ModelConfig()
    encoder: Encoder = Encoder()
    split: Split = Split()
    text: Text = Text()
    keywords: Keywords = Keywords()
    findings: Findings = Findings()
    predictor: KeywordPredictorSettings = KeywordPredictorSettings()
    optimizer: Optimizer = Optimizer()
    train: Train = Train()
    decoding: Decoding = Decoding()
    scaling: Scaling = Scaling()
    tracking: Tracking = Tracking()

    @field_validator("model")
    @classmethod
    def _registered(cls, model: ModelConfig) -> ModelConfig:
        if model.name not in list_models():
            hint = nearest(model.name, list_models()).rstrip(".")
            raise ValueError(f"unknown model {model.name}. {hint}")
        traits_of(model)
        return model

    @model_validator(mode="after")
    def _one_encoder(self) -> Self:
        if self.traits.reads_keywords and not (self.traits.decides or self.encoder.frozen):
            raise ValueError(
                "a generator that reads keywords shares its encoder with a predictor that is "
                "trained first. Use --set encoder.frozen=true"
            )
        return self

    @model_validator(mode="after")
    def _readable(self) -> Self:
        if self.reads_findings and self.text.keep != "all":
            raise ValueError(
                "findings cannot be read without punctuation. Use --set text.keep=all, or one of "
                "the papers' models"
            )
        return self

    @property
    def reads_findings(self) -> bool:
        """Whether training reads the reports' findings: to learn them, or to choose an epoch."""
        asked = self.findings.choose_by == "findings" or bool(self.findings.lexicon)
        return self.traits.writes and (self.traits.decides or asked)

    @property
    def composes(self) -> bool:
        """Whether it learns the statements of reports, and puts its drafts together from those."""
        return self.traits.writes and not self.traits.decodes

    @property
    def has_scheme(self) -> bool:
        """Whether its bundle keeps how its records were labelled."""
        return self.reads_findings or self.traits.decides

    @property
    def traits(self) -> Traits:
        return traits_of(self.model)

    @property
    def has_keywords(self) -> bool:
        """Whether its bundle holds a keyword predictor or a findings head, given labelled data."""
        return self.traits.reads_keywords or not self.traits.decodes

    def for_keywords(self) -> "Recipe":
        """The recipe of that predictor."""
        if not self.traits.decodes:
            return self
        own, name = self.predictor, self.predictor.name
        sections: dict[str, object] = {
            "name": name,
            "description": "",
            "model": ModelConfig(name=name, feedforward=own.feedforward, dropout=own.dropout),
            "optimizer": Optimizer(
                learning_rate=own.learning_rate,
                amsgrad=False,
                weight_decay=0,
                clip_value=None,
                decay=1,
            ),
            "train": Train(
                epochs=own.epochs,
                batch_size=own.batch_size,
                seed=self.train.seed,
                precision=self.train.precision,
                min_steps=self.train.min_steps,
                min_records=own.min_records,
                min_patients=self.train.min_patients,
            ),
        }
        if self.traits.decides:
            head = replace(self.model, name=HEAD, feedforward=own.feedforward, dropout=own.dropout)
            optimizer = self.optimizer.model_copy(update={"learning_rate": own.learning_rate})
            sections |= {
                "name": HEAD,
                "model": replace(head, keywords=False),
                "optimizer": optimizer,
            }
        return self.model_copy(update=sections)
