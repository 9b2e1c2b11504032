"""What the reader of a model's answer must be told, and when the answer is withheld."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from eyescribe.inference.bundle import BundleMetadata
from eyescribe_data.errors import InputError
from eyescribe_data.fields import flow_faults
from eyescribe_data.findings.blanks import guesses
from eyescribe_data.findings.lexicon import NO_FINDING
from eyescribe_data.findings.notes import DOUBTS, UNCHECKED, scope_note
from eyescribe_data.record import Eye, Flow

Code = Literal[
    "synthetic_data",
    "derived_keywords",
    "random_split",
    "forced",
    "no_better_than_constant",
    "unfamiliar_images",
    "withheld",
    "many_images",
    "unused_keywords",
    "unknown_keywords",
    "unused_flow",
    "no_flow",
    "missing_flow",
    "impossible_flow",
    "no_attention",
    "no_findings",
    "guessed",
    "unchecked",
    "unassessed_flow",
    "poor_image",
    "unexplained",
    "unsure",
    "unable",
    "other_kind",
]
_TEXTS: dict[Code, str] = {
    "synthetic_data": "This model was trained on synthetic data. Do not use it on patients.",
    "derived_keywords": "This model learned from keywords that a lexicon derived from reports.",
    "random_split": "This model's splits were drawn by record, so they may share patients.",
    "unfamiliar_images": "Image {} is unlike this model's training images. Check that it is the "
    "right kind of scan.",
    "forced": "This model was forced past the checks that a champion must pass. {}",
    "no_better_than_constant": "On validation, this model was no better than giving every patient "
    "the same answer.",
    "withheld": "So no draft was written. To get one all the same, ask again with `anyway`.",
    "many_images": "No training record had more than {} image(s).",
    "unused_keywords": "This model does not read keywords: they were not used.",
    "unknown_keywords": "This model does not know these keywords: {}.",
    "unused_flow": "This model does not read blood-flow values: they were not used.",
    "no_flow": "No blood flow was given, so anything the report says of it is a guess.",
    "missing_flow": "These blood-flow values are missing: {}.",
    "impossible_flow": "The blood-flow values of {} are out of range or contradict each other.",
    "no_attention": "This model attends to nothing, so there is no explanation.",
    "no_findings": "This model decides no findings, since its lexicon read too few in its "
    "training reports. Train it with --set findings.lexicon=FILE.",
    "guessed": "This model guesses what images do not show. Check the draft's {}.",
    "unchecked": UNCHECKED["en"],
    "unassessed_flow": "No blood flow was given, so the draft says nothing of it.",
    "poor_image": "Image {} is too dark, bright, blurred or covered to be graded. Take it again.",
    "other_kind": "This model has not learned this kind of image: {}.",
    "unexplained": DOUBTS["unexplained"]["en"],
    "unsure": DOUBTS["unsure"]["en"],
    "unable": DOUBTS["unable"]["en"],
}


@dataclass(frozen=True)
class Caveat:
    """A warning in a form that a program can test for and a page can translate."""

    code: Code
    items: tuple[str, ...] = ()

    def __str__(self) -> str:
        return _TEXTS[self.code].format(", ".join(self.items))


WITHHELD = Caveat("withheld")


def model_warnings(metadata: BundleMetadata) -> list[str]:
    return [*map(str, of_model(metadata))]


def of_model(metadata: BundleMetadata) -> list[Caveat]:
    due: dict[Code, object] = {
        "synthetic_data": metadata.synthetic,
        "derived_keywords": metadata.keywords and metadata.keywords.lexicon,
        "random_split": metadata.recipe.split.random or metadata.split_by_record,
        "no_findings": metadata.recipe.traits.decides
        and not (metadata.keywords or metadata.template),
        "no_better_than_constant": not (metadata.beats_constant or metadata.overruled),
    }
    forced = _listing("forced", [" ".join(metadata.overruled)] if metadata.overruled else [])
    return [Caveat(code) for code, applies in due.items() if applies] + forced


def check_image_count(metadata: BundleMetadata, count: int) -> None:
    """More images than a record ever had are most likely those of several patients."""
    if count > metadata.most_images:
        raise InputError(
            f"These {count} images would make one report, but no training record had more than "
            f"{metadata.most_images}. For a report each, add --out FILE or send them one by one. "
            "If they are of one eye, ask again with `anyway`.",
            "many_images",
            [metadata.most_images],
        )


def of_images(
    metadata: BundleMetadata,
    count: int,
    unfamiliar: Sequence[int],
    anyway: bool,
    poor: bool = False,
) -> list[Caveat]:
    """The one place that withholds an answer, for images that are `poor` or of another kind."""
    caveats = _listing("poor_image" if poor else "unfamiliar_images", [*map(str, unfamiliar)])
    caveats += [WITHHELD] if unfamiliar and not anyway else []
    return caveats + _listing(
        "many_images", [str(metadata.most_images)] * (count > metadata.most_images)
    )


def of_text(metadata: BundleMetadata, report: str | None, eye: Eye | None) -> list[Caveat]:
    """A decoder's words are not decided. The papers' models also leave no blanks."""
    if not report or metadata.template:
        return []
    guessed = [] if metadata.recipe.traits.decides else guesses(report, eye)
    return [Caveat("unchecked"), *_listing("guessed", guessed)]


def unchecked_note(metadata: BundleMetadata) -> str:
    """What a page adds to a decoder's draft, so that it is copied and signed with it."""
    language, findings = metadata.language, metadata.findings
    if not (findings and metadata.labels):
        return UNCHECKED[language]
    scales = {
        name: scale.name for scale in metadata.labels.scales(findings) for name in scale.levels
    }
    assessed = [*dict.fromkeys(scales.get(name, name) for name in findings)]
    return UNCHECKED[language] + " " * (language == "en") + scope_note(assessed, language)


def of_fields(metadata: BundleMetadata, keywords: Sequence[str], flow: Flow | None) -> list[Caveat]:
    return _of_keywords(metadata, keywords) + _of_flow(metadata, flow)


def _of_keywords(metadata: BundleMetadata, keywords: Sequence[str]) -> list[Caveat]:
    if (scheme := metadata.labels) and metadata.drafts and (metadata.findings or metadata.template):
        named = (keyword for keyword in keywords if keyword != NO_FINDING[metadata.language])
        unknown = [k for k in named if not scheme.statable([k], metadata.findings)]
        return _listing("unknown_keywords", unknown)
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
        return [Caveat("unassessed_flow" if metadata.template else "no_flow")]
    missing = [name for name in metadata.flow.mean if flow[name] is None]
    impossible = [artery.upper() for artery in flow_faults(flow)]
    return _listing("missing_flow", missing) + _listing("impossible_flow", impossible)


def _listing(code: Code, items: Sequence[str]) -> list[Caveat]:
    return [Caveat(code, tuple(items))] if items else []
