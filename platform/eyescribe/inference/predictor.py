"""The one path from features to keywords and reports.

Validation, evaluation, Python, the command line and Serve all go through `Heads.infer`. Whatever
a person reads as a draft goes through `Model.draft`, which adds its warnings or withholds it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from eyescribe.data.encoding import encode, image_means, new_encoder
from eyescribe.inference.bundle import (
    ENCODER,
    GENERATOR,
    KEYWORD_PREDICTOR,
    SCREEN,
    BundleMetadata,
    read_metadata,
)
from eyescribe.inference.labellers import FindingsLabeller, KeywordLabeller, new_labeller
from eyescribe.inference.prediction import Decision, Prediction
from eyescribe.inference.statements import Chosen, Composition, StatementWriter, choices_of
from eyescribe.inference.triage import (
    Verdict,
    new_screen,
    ungradable,
    verdict_on,
    without_all_clear,
)
from eyescribe.inference.warnings import (
    WITHHELD,
    Caveat,
    check_image_count,
    of_fields,
    of_images,
    of_model,
    of_text,
)
from eyescribe_data.batches import batched
from eyescribe_data.errors import InputError
from eyescribe_data.fields import parse_eye, parse_keywords, parse_readings
from eyescribe_data.findings.blanks import BLANK, for_eye, names_each_eye, with_blanks
from eyescribe_data.findings.labels import without_opposites
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.findings.notes import Doubt
from eyescribe_data.findings.wording import state_exactly
from eyescribe_data.images import AnyImage, as_file
from eyescribe_data.record import Eye, Flow
from eyescribe_data.text import UNKNOWN, Language
from eyescribe_models import build_model
from eyescribe_models.decoding import most_agreed
from eyescribe_models.generator import Generator
from eyescribe_models.inputs import BOS, EOS, FIRST_WORD, SEP, UNK, Cues, Source
from eyescribe_models.precision import bfloat16_products
from eyescribe_models.weights import load_weights

FULL_STOPS = (".", "。")
EYE_WORDS: dict[Language, dict[Eye, str]] = {
    "en": {"left": "left", "right": "right"},
    "zh": {"left": "左", "right": "右"},
}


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
        self.scheme = metadata.labels if metadata.recipe.traits.decides else None
        model = build_model(
            metadata.recipe.model, channels=metadata.channels, classes=len(self.vocabulary)
        )
        assert isinstance(model, Generator)
        model.full_stops = [n for word, n in self.vocabulary.ids.items() if word in FULL_STOPS]
        self.model = model

    def cues(self, keywords: Sequence[str], flow: Flow | None, eye: Eye | None = None) -> Cues:
        cues, metadata = Cues(), self.metadata
        if metadata.recipe.traits.reads_keywords:
            told = [EYE_WORDS[metadata.language][eye]] if eye and self.scheme else []
            # Sorted, because four of the baselines depend on the order.
            phrases = map(metadata.tokenizer.split, [*sorted(keywords), *told])
            cues = Cues(self.vocabulary.encode_keywords(phrases))
        return cues._replace(flow=metadata.flow.standardise(flow)) if metadata.flow else cues

    def source(self, features: Sequence[Tensor], cues: Sequence[Cues]) -> Source:
        """The generator's input, from one (image, patch, channel) tensor a record."""
        device = next(self.model.parameters()).device
        return Source.join([self.model.pooled(record.to(device)) for record in features], cues)

    def write(self, queries: Sequence["Query"], keywords: Sequence[list[str]]) -> list["Written"]:
        """A report for each query, from its keywords or findings."""
        decoding, max_length = self.metadata.recipe.decoding, self.metadata.recipe.text.max_length
        cues = [self.cues(own, q.flow, q.eye) for q, own in zip(queries, keywords, strict=True)]
        source = self.source([query.features for query in queries], cues)
        is_exact = self.metadata.recipe.train.precision == "float32"
        with bfloat16_products(self.model.is_wide and not is_exact):
            if decoding.samples:
                drawn = self.model.draw(source, samples=decoding.samples, max_length=max_length)
            else:
                found = self.model.write(source, width=decoding.beam_width, max_length=max_length)
                drawn = [[ids] for ids in found]
        records = zip(drawn, keywords, queries, strict=True)
        return [self._best(texts, set(own), query.eye) for texts, own, query in records]

    def _best(self, drawn: list[list[int]], findings: set[str], eye: Eye | None) -> "Written":
        """Of the samples that come nearest to the findings, that which agrees most with all."""
        weight, language = self.metadata.recipe.decoding.recall_weight, self.metadata.language
        if not self.scheme:
            text = self.text(ids := most_agreed(drawn, weight))
            return Written(ids, text, text)
        read, decides = self.scheme.read, bool(self.metadata.keywords)

        @cache
        def faults(ids: tuple[int, ...]) -> tuple[bool, int]:
            text = self.text(ids)
            return bool(eye) and names_each_eye(text), len(read(text).keys() ^ findings) * decides

        least = min(faults(tuple(ids)) for ids in drawn)
        ids = most_agreed(drawn, weight, [ids for ids in drawn if faults(tuple(ids)) == least])
        text = self.text(ids)
        if decides:  # a text about two eyes is of no use for one
            text = state_exactly("" if least[0] else text, findings, language, read)
        return Written(ids, text, with_blanks(text, eye, language, read))

    def text(self, ids: Sequence[int]) -> str:
        return self.metadata.tokenizer.join(self.vocabulary.decode(ids))


class Written(NamedTuple):
    ids: list[int]
    """The tokens that the decoder wrote."""
    text: str
    """What overlap is scored on. From a model that decides findings, it states just those."""
    draft: str
    """The same with the record's eye and with blanks, from such a model."""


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
    eye: Eye | None = None
    statements: Chosen | None = None
    files: int | None = None
    """How many files its images came in, if a volume's slices should count as one."""


@dataclass
class Inference:
    prediction: Prediction
    decision: Decision | None = None
    """The model's own, even if the report was written from other keywords."""
    written: Written | None = None
    caveats: list[Caveat] = field(default_factory=list)
    composition: Composition | None = None
    verdict: Verdict | None = None


class Heads:
    """The parts of a model that read features: a writer, a labeller or both.

    Training validates with these alone, as it has the features already.
    """

    def __init__(
        self, metadata: BundleMetadata, writer: Writer | None, labeller: KeywordLabeller | None
    ) -> None:
        self.metadata, self.writer, self.labeller = metadata, writer, labeller
        self.composer = StatementWriter(metadata) if metadata.template else None

    def infer(self, queries: Sequence[Query]) -> list[Inference]:
        """Queries that share one features tensor are about one record, and share their work."""
        inferences = self._with_keywords(queries)
        if self.composer:
            pairs = zip(queries, inferences, strict=True)
            return [self.composed(query, own.decision) for query, own in pairs if own.decision]
        if not (writer := self.writer):
            return inferences
        # Most thresholds pick the same keywords for a record, and those are written from once.
        alike: dict[object, list[int]] = defaultdict(list)
        for n, (query, inference) in enumerate(zip(queries, inferences, strict=True)):
            if not query.keywords_only:
                alike[_record(query), query.eye, *sorted(inference.prediction.keywords)].append(n)
        for groups in batched([*alike.values()], self.metadata.recipe.decoding.batch_size):
            firsts = [group[0] for group in groups]
            keywords = [inferences[n].prediction.keywords for n in firsts]
            reports = writer.write([queries[n] for n in firsts], keywords)
            for group, written in zip(groups, reports, strict=True):
                blanks = BLANK.findall(written.draft) if writer.scheme else []
                for inference in (inferences[n] for n in group):
                    prediction = replace(inference.prediction, report=written.draft, blanks=blanks)
                    inference.written, inference.prediction = written, prediction
        return inferences

    def composed(
        self, query: Query, decision: Decision, may_clear: bool = True, doubt: Doubt | None = None
    ) -> Inference:
        """The draft of a model that has a template. It needs none of the query's features."""
        assert self.composer
        template, eye, scheme = self.composer.template, query.eye, self.composer.scheme
        choices = choices_of(query.statements, template, eye)
        composition, findings = self.composer.compose(
            decision, query.flow, query.keywords, choices, may_clear, doubt
        )
        draft, grades = composition.draft(template, eye), dict(decision.grades)
        is_amended = query.keywords is not None or bool(choices)
        prediction = Prediction(
            report=draft,
            keywords=findings,
            keyword_source="expert" if is_amended else "predicted",
            findings=[replace(one, stated=one.finding in findings) for one in decision.findings],
            grades=scheme.grades_with(findings, grades) if is_amended and grades else grades,
            blanks=BLANK.findall(draft),
            statements=composition.statements(template, eye),
            assessed=list(composition.assessed),
        )
        written = Written([], self.composer.text(composition.selection, eye), draft)
        return Inference(prediction, decision, written, composition=composition)

    def _with_keywords(self, queries: Sequence[Query]) -> list[Inference]:
        if not (labeller := self.labeller):
            return [Inference(Prediction(None)) for _ in queries]
        records = {_record(query): query for query in queries}
        features, flows = zip(*((q.features, q.flow) for q in records.values()), strict=True)
        logits = dict(zip(records, labeller.logits(features, flows), strict=True))
        inferences = []
        for query in queries:
            decision = labeller.decide(logits[_record(query)], query.threshold)
            prediction = Prediction(None, decision.keywords, "predicted")
            if self.writer and query.keywords is not None:
                prediction = Prediction(None, query.keywords, "expert")
            inferences.append(Inference(self._with_findings(prediction, decision), decision))
        return inferences

    def _with_findings(self, prediction: Prediction, decision: Decision) -> Prediction:
        keywords, grades = prediction.keywords, dict(decision.grades)
        if self.writer and (scheme := self.writer.scheme):
            is_chosen = prediction.keyword_source == "expert"
            keywords = scheme.statable(without_opposites(keywords) if is_chosen else keywords)
            if is_chosen:
                grades = scheme.grades_with(keywords, grades)
        findings = [replace(one, stated=one.finding in keywords) for one in decision.findings]
        return replace(prediction, keywords=keywords, findings=findings, grades=grades)


def _with_triage(prediction: Prediction, verdict: Verdict) -> Prediction:
    return replace(prediction, triage=verdict.triage, abnormal=verdict.abnormal)


def _record(query: Query) -> tuple[int, int]:
    return id(query.features), id(query.flow)


class Model(Heads):
    """A bundle in memory: its heads, and the encoder that gives them features."""

    def __init__(self, folder: Path, device: str | None = None) -> None:
        metadata = read_metadata(folder)
        self.encoder = new_encoder(metadata.recipe.encoder)
        writer = Writer(metadata) if metadata.recipe.traits.decodes else None
        labeller = new_labeller(metadata) if KEYWORD_PREDICTOR in metadata.files else None
        super().__init__(metadata, writer, labeller)
        self.screen = new_screen(metadata.channels, metadata.triage) if metadata.triage else None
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
        modules |= {SCREEN: self.screen} if self.screen else {}
        modules |= {GENERATOR: self.writer.model} if self.writer else {}
        return modules | ({KEYWORD_PREDICTOR: self.labeller.model} if self.labeller else {})

    def move(self, device: str | None = None) -> None:
        """Moves it to a device, by default to the GPU if there is one."""
        for module in self._modules().values():
            module.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()

    def features(self, records: Sequence[Sequence[bytes]]) -> list[Tensor]:
        return self.encode([*map(self.metadata.recipe.encoder.pixels, records)])

    def encode(self, pixels: Sequence[np.ndarray]) -> list[Tensor]:
        return encode(self.encoder, pixels, self.metadata.recipe.encoder.frozen)

    def query(
        self,
        images: Sequence[bytes],
        keywords: list[str],
        flow: Flow | None,
        anyway: bool = False,
        eye: Eye | None = None,
        statements: Chosen | None = None,
    ) -> Query:
        """About one record. With no keywords, they are predicted."""
        if not anyway:
            check_image_count(self.metadata, len(images))
        choices_of(statements, self.metadata.template, eye)
        [features] = self.encode([self.metadata.prepared(images).pixels])
        query = Query(features, flow, keywords or None, anyway=anyway, eye=eye)
        return query._replace(statements=statements, files=len(images))

    def decide(self, query: Query) -> Decision:
        assert self.labeller
        return self.labeller.decide(self.labeller.logits([query.features], [query.flow])[0])

    def infer(self, queries: Sequence[Query]) -> list[Inference]:
        """The model's answers, each with its triage, which changes only the text of a `draft`."""
        inferences = super().infer(queries)
        for query, own in zip(queries, inferences, strict=True):
            if own.decision and self.metadata.triages:
                own.verdict = verdict_on(self.metadata, self.screen, query.features, own.decision)
                own.prediction = _with_triage(own.prediction, own.verdict)
        return inferences

    def _triaged(self, query: Query, inference: Inference) -> Inference:
        """Without an all-clear, unless its verdict is one, and with the reason for any doubt."""
        verdict, decision = inference.verdict, inference.decision
        if not (verdict and decision and isinstance(self.labeller, FindingsLabeller)):
            return inference
        doubt = verdict.doubt
        if not (verdict.is_clear or self.writer):
            decision = without_all_clear(decision, self.labeller.all_clears)
            own = replace(
                inference.prediction, keywords=decision.keywords, findings=[*decision.findings]
            )
            inference = (
                self.composed(query, decision, False, doubt)
                if self.composer
                else Inference(own, decision)
            )
        prediction = _with_triage(inference.prediction, verdict)
        return replace(
            inference,
            prediction=prediction,
            verdict=verdict,
            caveats=[Caveat(doubt)] if doubt else [],
        )

    def draft(self, queries: Sequence[Query]) -> list[Inference]:
        metadata, drafts = self.metadata, []
        for query, inference in zip(queries, self.infer(queries), strict=True):
            inference, verdict = self._triaged(query, inference), inference.verdict
            unfamiliar = verdict.images if verdict else self.out_of_distribution(query.features)
            poor = bool(verdict and verdict.reason == "poor_image")
            caveats = of_model(metadata) + inference.caveats
            caveats += of_images(
                metadata, query.files or len(query.features), unfamiliar, query.anyway, poor
            )
            if WITHHELD in caveats:
                inference = Inference(
                    Prediction(None, abstained=True, triage=inference.prediction.triage)
                )
            elif not query.keywords_only:
                inference.prediction = self._for_eye(inference.prediction, query.eye)
                caveats += of_fields(metadata, query.keywords or [], query.flow)
                caveats += of_text(metadata, inference.prediction.report, query.eye)
            prediction = replace(inference.prediction, warnings=[*map(str, caveats)])
            drafts.append(replace(inference, prediction=prediction, caveats=caveats))
        return drafts

    def _for_eye(self, prediction: Prediction, eye: Eye | None) -> Prediction:
        """The papers' models are not told the eye, so their word for it is replaced."""
        report, language = prediction.report, self.metadata.language
        if not (eye and report) or self.metadata.recipe.traits.decides or names_each_eye(report):
            return prediction
        read = load_lexicon(None).reader(language)
        return replace(prediction, report=for_eye(report, eye, language, read))

    def out_of_distribution(self, features: Tensor) -> list[int]:
        """The numbers of a record's images that are far from the training images."""
        profile = self.metadata.images
        return [*ungradable(profile.distances(image_means(features)) > 1)] if profile else []

    def predict(
        self,
        images: AnyImage | Sequence[AnyImage],
        keywords: str | Sequence[str] = (),
        flow: Mapping[str, float | None] | None = None,
        anyway: bool = False,
        eye: str | None = None,
        statements: Chosen | None = None,
    ) -> Prediction:
        """Draft one record, given as a Python user has it."""
        phrases = parse_keywords(keywords if isinstance(keywords, str) else ",".join(keywords))
        # NaN is how a table of numbers says "unmeasured".
        readings = parse_readings({k: str(v) for k, v in (flow or {}).items() if v == v})
        # pandas gives a list in a cell as an array of objects or strings.
        pixels = isinstance(images, np.ndarray) and images.dtype.kind not in "OU"
        several = isinstance(images, Iterable) and not (pixels or isinstance(images, str | bytes))
        every: Any = images if several else [images]
        files, side = [*map(as_file, every)], parse_eye(eye or "")
        query = self.query(files, phrases, readings, anyway, side, statements)
        return self.draft([query])[0].prediction
