"""The scores of a model's outcomes, beside those of its controls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from eyescribe.evaluation.batch import Reader
from eyescribe.evaluation.controls import DERIVED, against_controls, collapse
from eyescribe.evaluation.health import TriageScores
from eyescribe.evaluation.outcomes import OWN_SHUFFLED, Outcomes, answer
from eyescribe.evaluation.results import Answered, Evaluation, Withholding
from eyescribe.evaluation.truth import LabelTruth
from eyescribe.evaluation.unseen import unseen
from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.predictor import Vocabulary
from eyescribe.inference.warnings import model_warnings
from eyescribe.scoring.accuracy import Diagnoses
from eyescribe.scoring.bootstrap import Bootstrap, Estimates, Tally, few_patients
from eyescribe.scoring.findings import (
    Match,
    Miss,
    TrueFindings,
    diagnoses_of,
    finding_scores,
    names_in,
    tallies,
)
from eyescribe.scoring.grades import GradeScores, Levels, grade_tally
from eyescribe.scoring.keywords import KnownKeywords, indicators, keyword_tally, score_keywords
from eyescribe.scoring.objective import MICRO_F1
from eyescribe.scoring.overlap import overlap, tokenised
from eyescribe.scoring.scorer import Scored, Scorer, ScoringOptions, intervals_of
from eyescribe_data import DatasetStore
from eyescribe_data.text import Keep

CONTROLS = ("template", "constant", "constant_findings", "retrieval", "shuffled_images")
SHARES = np.linspace(0.1, 1, 10)
"""Of the records, for the curve of accuracy against the share that is answered."""


def answer_unseen(
    reader: Reader, store: DatasetStore, options: ScoringOptions, truth: LabelTruth | None = None
) -> Outcomes:
    """The outcomes of the records whose patient and pictures the model's training never saw."""
    metadata = reader.model.metadata
    dataset, _, warnings = unseen(reader.dataset, options.split, [metadata], store)
    outcomes = answer(replace(reader, dataset=dataset), options, truth)
    return replace(outcomes, warnings=model_warnings(metadata) + warnings + outcomes.warnings)


@dataclass(frozen=True)
class Judged:
    """Outcomes against their truth. The scores, subgroups and study report all read this."""

    outcomes: Outcomes
    options: ScoringOptions
    decoded: bool = False
    """References are cut and have <unk>, as in R2Gen's code."""
    keep: Keep | None = None
    """The characters that are scored, by default those that the model learned."""

    def only(self, chosen: list[bool]) -> "Judged":
        # Java is not tried again if it has failed for the whole.
        options = replace(self.options, meteor=bool(self.options.aligned))
        return replace(self, outcomes=self.outcomes.only(chosen), options=options)

    @cached_property
    def scorer(self) -> Scorer:
        metadata, entries = self.outcomes.metadata, self.outcomes.entries
        true = as_decoded([entry.report for entry in entries], metadata) if self.decoded else []
        return self.options.scorer(
            self.outcomes.dataset, self.keep or metadata.recipe.text.keep, entries, true
        )

    @property
    def bootstrap(self) -> Bootstrap:
        return self.scorer.bootstrap

    @cached_property
    def matches(self) -> list[Match]:
        """Each record's findings, right and wrong. Empty if findings cannot be scored."""
        outcomes, clinical = self.outcomes, self.scorer.clinical
        if outcomes.has_text:
            return clinical.true.match(outcomes.reports["model"].drafts) if clinical.applies else []
        labels = (
            (r.labels["model"].chosen - r.unknown, r.true or frozenset()) for r in outcomes.records
        )
        return [Match.of_labels(stated, true) for stated, true in labels]

    @cached_property
    def diagnoses(self) -> dict[str, Diagnoses]:
        """Each true or stated finding's truth and answers. A head's probabilities go with them."""
        outcomes, records = self.outcomes, self.outcomes.records
        ranks = not outcomes.has_text or outcomes.metadata.recipe.traits.decides
        ranked = outcomes.known.phrases if outcomes.known and ranks else ()
        diagnoses = {}
        for name in sorted(names_in(self.matches)):
            own = diagnoses_of(name, self.matches)
            own = own._replace(known=np.array([name not in r.unknown for r in records]))
            if name in ranked and records[0].labels["model"].probabilities is not None:
                chances = [record.labels["model"].probability(name) for record in records]
                own = own._replace(probabilities=np.array(chances))
            diagnoses[name] = own
        return diagnoses

    @cached_property
    def urgent(self) -> set[str]:
        """A label is urgent if the lexicon reads an urgent finding in what it stands for."""
        true = TrueFindings.of([], self.options.lexicon, self.outcomes.metadata.language)
        truth = self.outcomes.truth
        if self.outcomes.has_text:
            return set(true.urgent)
        meant = {name: truth.findings[name] if truth else [name] for name in self.diagnoses}
        return {
            k for k, own in meant.items() if not true.urgent.isdisjoint(true.read(". ".join(own)))
        }

    def levels(self) -> Iterator[tuple[str, list[str], list[Levels]]]:
        """Each grade that some record has: its name, its bands, and each record's levels."""
        if not (scheme := self.outcomes.metadata.labels):
            return
        for scale in scheme.declared:
            levels: list[Levels] = []
            for record in self.outcomes.records:
                true, band = scheme.level_of(record.entry, scale), record.grades.get(scale.name)
                levels.append(None if true is None or not band else (true, scale.bands.index(band)))
            if any(levels):
                yield scale.name, list(scale.bands), levels

    @cached_property
    def headline(self) -> dict[str, Tally]:
        """The model's main scores by their keys, with the one that matters most first."""
        outcomes = self.outcomes
        headline: dict[str, Tally] = {}
        if self.matches:
            headline["finding_f1"] = tallies(self.matches)[0]
        if outcomes.has_text:
            texts, scorer = outcomes.reports["model"].texts, self.scorer
            pairs = tokenised(texts, scorer.truth.references, scorer.tokens.split)
            if scorer.statements:
                headline["statement_f1"] = scorer.statements.tally(outcomes.reports["model"].drafts)
            headline["bleu4"] = overlap(pairs).bleu
        for name, bands, levels in self.levels():
            headline[f"{name} kappa"] = grade_tally(len(bands), levels, f"{name} ")
        return headline

    @cached_property
    def triage(self) -> TriageScores | None:
        """The scores of the model's triage, or None if it has none."""
        healthy = [record.is_healthy for record in self.outcomes.records]
        if all(own is None for own in healthy):
            return None
        return TriageScores.of(healthy, [r.triage for r in self.outcomes.records], self.bootstrap)

    def values(self) -> dict[str, float | None]:
        return {k: self.bootstrap.estimate(tally)[k].value for k, tally in self.headline.items()}

    def scores(self) -> Evaluation:
        outcomes, metadata = self.outcomes, self.outcomes.metadata
        manifest, known, truth = outcomes.dataset.manifest, metadata.keywords, outcomes.truth
        result = Evaluation(
            dataset=manifest.reference,
            split=self.options.split,
            records=len(outcomes.records),
            patients=self.bootstrap.patients,
            synthetic=manifest.synthetic,
            tokens="whole phrases",
            keyword_source="predicted" if known else None,
            threshold=known.threshold if known else None,
            warnings=list(outcomes.warnings),
            left_out=len(outcomes.dataset.seen),
            chosen_by=metadata.chosen_by,
            decides_findings=metadata.recipe.traits.decides,
            truth=truth.source if truth else "report" if outcomes.has_text else "keywords",
            withholding=self._withholding(),
        )
        if outcomes.has_text:
            self._add_reports(result)
        if outcomes.known:
            self._add_keywords(result, outcomes.known)
        findings = (
            finding_scores(name, self.matches, name in self.urgent, self.bootstrap, diagnoses)
            for name, diagnoses in self.diagnoses.items()
        )
        result.findings = sorted(findings, key=lambda scores: -scores.true)
        result.urgent_misses = [
            miss
            for record, match in zip(outcomes.records, self.matches, strict=False)
            for miss in Miss.of(record.entry.id, match, self.urgent)
        ]
        if outcomes.has_text and (statements := self.scorer.statements):
            # What the lexicon knows to be urgent is listed already.
            read, drafts = self.scorer.clinical.true.read, outcomes.reports["model"].drafts
            result.urgent_misses += [
                Miss(record, text, "not stated")
                for record, text in statements.urgent_misses(drafts)
                if self.urgent.isdisjoint(read(text))
            ]
        result.triage = self.triage
        result.grades = {
            name: GradeScores.of(bands, levels, self.bootstrap)
            for name, bands, levels in self.levels()
        }
        return result

    def _withholding(self) -> Withholding:
        """Drafts are withheld for unfamiliar images, so the most familiar are answered first."""
        distances = np.array([record.distance for record in self.outcomes.records])
        key, tally = next(iter(self.headline.items()))

        def up_to(limit: float) -> Answered:
            answered = distances <= limit
            estimate = self.bootstrap.estimate(tally.over(answered))[key]
            return Answered(
                float(answered.mean()), int(answered.sum()), estimate.value, estimate.interval
            )

        limits = np.unique(np.quantile(distances, SHARES, method="inverted_cdf"))
        return Withholding(key, int((distances > 1).sum()), up_to(1), [*map(up_to, limits)])

    def _add_reports(self, result: Evaluation) -> None:
        scorer, metadata = self.scorer, self.outcomes.metadata
        hidden = {OWN_SHUFFLED} | (set() if scorer.clinical.applies else {"constant_findings"})
        rows = scorer.score({k: v for k, v in self.outcomes.reports.items() if k not in hidden})
        model = rows["model"]
        for name, scored in rows.items():
            result.rows[name], result.intervals[name] = scored.row, intervals_of(scored.estimates)
            if scored.by_character:
                result.character_rows[name] = scored.character_row
                result.character_intervals[name] = intervals_of(scored.by_character)
        for name in filter(rows.__contains__, CONTROLS):
            control = rows[name].estimates
            result.differences[name] = {k: e.minus(control[k]) for k, e in model.estimates.items()}
        result.invented = model.clinical.invented
        if statements := scorer.statements:
            result.topics = statements.by_topic(model.reports)
            if self.matches:
                result.disagreements = statements.disagreements(model.reports, self.matches)

        result.tokens = scorer.tokens.description
        if self.decoded:
            result.tokens += ", against references decoded from ids as in R2Gen's code"
            result.warnings.append(
                "Decoded references are cut and have <unk>, which inflates scores."
            )
        if metadata.recipe.composes:
            result.tokens += ", with the usual wording in each blank"
        elif metadata.recipe.traits.decides:
            result.tokens += ", before the blanks are made"
        constant, shuffled = (rows[name].estimates for name in ("constant", "shuffled_images"))
        blind = rows["constant_findings"].estimates if "constant_findings" in rows else None
        result.warnings += against_controls(
            metadata.objective, model.estimates, constant, shuffled, blind
        )
        result.warnings += collapse(model.pairs) + scorer.warnings
        result.warnings += [DERIVED] if "derived_keywords" in rows else []

    def _add_keywords(self, result: Evaluation, known: KnownKeywords) -> None:
        """Over the records whose labels are known."""
        every = self.outcomes.records
        if not (records := list(compress(every, (r.true is not None for r in every)))):
            return
        true = [sorted(record.true or ()) for record in records]
        bootstrap = Bootstrap([record.entry.patient for record in records])
        unknown = indicators([sorted(record.unknown) for record in records], known)
        estimates: dict[str, Estimates] = {}
        for row in records[0].labels:
            labels = [record.labels[row] for record in records]
            chosen = indicators([sorted(own.chosen) for own in labels], known) & ~unknown
            chances = np.array([[*map(own.probability, known.phrases)] for own in labels])
            result.keyword_rows |= score_keywords(chances, true, known, {row: chosen}, unknown)
            estimates[row] = bootstrap.estimate(keyword_tally(chosen, true, known))
            result.keyword_intervals[row] = intervals_of(estimates[row])
        if not self.outcomes.has_text:
            compared = (estimates[row] for row in ("model", "constant", "shuffled_images"))
            if any(0 < own.true.sum() < own.known.sum() for own in self.diagnoses.values()):
                result.warnings += against_controls(MICRO_F1, *compared)
            else:
                result.warnings.append(
                    "No label is both present and absent in these records, so nothing can beat a "
                    "constant answer here. Read the sensitivity alone."
                )
            result.warnings += few_patients(bootstrap.patients)


def scored_together(several: Sequence[Judged]) -> list[dict[str, Scored]]:
    """Every row of each, on the same resamples. They must be of the same records."""
    reports = [judged.outcomes.reports for judged in several]
    scored = several[0].scorer.score({own: own for rows in reports for own in rows.values()})
    return [{name: scored[own] for name, own in rows.items()} for rows in reports]


def as_decoded(reports: list[str], metadata: BundleMetadata) -> list[str]:
    """Cut to the model's length, and with <unk> for the words that it does not know."""
    vocabulary, tokenizer = Vocabulary(metadata.vocabulary), metadata.tokenizer
    cut = (tokenizer.split(report)[: metadata.recipe.text.max_length] for report in reports)
    return [tokenizer.join(vocabulary.decode(vocabulary.encode(t, len(t))[1:])) for t in cut]
