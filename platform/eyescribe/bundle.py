"""A trained model as a folder that needs no dataset and no network."""

from pathlib import Path

from eyescribe.recipes.schema import Recipe
from eyescribe_data.dataset import Manifest
from eyescribe_data.documents import Document, Section, parse_json
from eyescribe_data.errors import InputError
from eyescribe_data.text import Language, Tokenizer

CARD = "bundle.json"
GENERATOR = "generator.safetensors"
ENCODER = "encoder.safetensors"


class TrainingData(Section):
    name: str
    version: int
    fingerprint: str
    synthetic: bool

    @classmethod
    def of(cls, manifest: Manifest) -> "TrainingData":
        return cls(**manifest.model_dump(include=set(cls.model_fields)))


class Card(Document):
    """Everything in a bundle but the weights."""

    recipe: Recipe
    dataset: TrainingData
    channels: int
    """Of the encoder's features."""
    language: Language
    dictionary: list[str]
    vocabulary: list[str]

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.language, tuple(self.dictionary))

    def caveats(self, *, keywords_or_flow: bool = False) -> list[str]:
        """What the reader of a prediction should be told."""
        warnings = []
        if self.dataset.synthetic:
            warnings.append("This model was trained on synthetic data. Do not use it on patients.")
        if keywords_or_flow:
            warnings.append("This model reads only images: keywords and blood flow were not used.")
        return warnings


def read_card(folder: Path) -> Card:
    for name in (CARD, GENERATOR, ENCODER):
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a whole bundle: it has no {name}. Check the path.")
    return parse_json(Card, (folder / CARD).read_bytes(), str(folder / CARD))
