"""What the reader of a model's answer should be told, such as an out-of-distribution image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from eyescribe.inference.bundle import BundleMetadata
from eyescribe_data.fields import flow_faults
from eyescribe_data.record import Flow

Code = Literal[
    "synthetic_data",
    "derived_keywords",
    "random_split",
    "unfamiliar_images",
    "unused_keywords",
    "unknown_keywords",
    "unused_flow",
    "no_flow",
    "missing_flow",
    "impossible_flow",
    "no_attention",
]
_TEXTS: dict[Code, str] = {
    "synthetic_data": "This model was trained on synthetic data. Do not use it on patients.",
    "derived_keywords": "This model learned from keywords that a lexicon derived from reports.",
    "random_split": "This model's splits were drawn by record, so they may share patients.",
    "unfamiliar_images": "Image {} is unlike this model's training images. Check that it is the "
    "right kind of scan.",
    "unused_keywords": "This model does not read keywords: they were not used.",
    "unknown_keywords": "This model does not know these keywords: {}.",
    "unused_flow": "This model does not read blood-flow values: they were not used.",
    "no_flow": "No blood flow was given, so anything the report says of it is a guess.",
    "missing_flow": "These blood-flow values are missing: {}.",
    "impossible_flow": "The blood-flow values of {} are out of range or contradict each other.",
    "no_attention": "This model attends to nothing, so there is no explanation.",
}


@dataclass(frozen=True)
class Caveat:
    """A warning in a form that a program can test for and a page can translate."""

    code: Code
    items: tuple[str, ...] = ()

    def __str__(self) -> str:
        return _TEXTS[self.code].format(", ".join(self.items))


def model_warnings(metadata: BundleMetadata) -> list[str]:
    return [*map(str, of_model(metadata))]


def of_model(metadata: BundleMetadata) -> list[Caveat]:
    due: dict[Code, object] = {
        "synthetic_data": metadata.dataset.synthetic,
        "derived_keywords": metadata.keywords and metadata.keywords.lexicon,
        "random_split": metadata.recipe.split.random,
    }
    return [Caveat(code) for code, applies in due.items() if applies]


def of_images(metadata: BundleMetadata, unfamiliar: Sequence[int]) -> list[Caveat]:
    return of_model(metadata) + _listing("unfamiliar_images", [*map(str, unfamiliar)])


def of_record(
    metadata: BundleMetadata,
    unfamiliar: Sequence[int],
    keywords: Sequence[str],
    flow: Flow | None,
) -> list[Caveat]:
    return (
        of_images(metadata, unfamiliar)
        + _of_keywords(metadata, keywords)
        + _of_flow(metadata, flow)
    )


def _of_keywords(metadata: BundleMetadata, keywords: Sequence[str]) -> list[Caveat]:
    if not (metadata.keywords and metadata.recipe.traits.reads_keywords):
        return [Caveat("unused_keywords")] if keywords else []
    # A phrase from training is unknown too, if a word of it was too rare for the vocabulary.
    words, phrases, split = (
        set(metadata.vocabulary),
        metadata.keywords.phrases,
        metadata.tokenizer.split,
    )
    unknown = [k for k in keywords if k not in phrases or not words.issuperset(split(k))]
    return _listing("unknown_keywords", unknown)


def _of_flow(metadata: BundleMetadata, flow: Flow | None) -> list[Caveat]:
    if not metadata.flow:
        return [Caveat("unused_flow")] if flow else []
    if not flow:
        return [Caveat("no_flow")]
    missing = [name for name in metadata.flow.mean if flow[name] is None]
    impossible = [artery.upper() for artery in flow_faults(flow)]
    return _listing("missing_flow", missing) + _listing("impossible_flow", impossible)


def _listing(code: Code, items: Sequence[str]) -> list[Caveat]:
    return [Caveat(code, tuple(items))] if items else []
