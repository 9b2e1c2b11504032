"""Labels as the truth: a dataset's keywords, grades or columns, matched to a model's findings.

Another site labels other things under other names. Only the labels in common can be scored, since
a finding that a site does not label is not thereby absent.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from eyescribe.data.datasets import scored
from eyescribe.evaluation.columns import column_named
from eyescribe.inference.bundle import BundleMetadata, check_language
from eyescribe.scoring.keywords import KnownKeywords
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError, nearest, shortened
from eyescribe_data.findings.labels import (
    LabelScheme,
    declared_grades,
    disease_named,
    label_key,
    says_normal,
)
from eyescribe_data.findings.lexicon import Lexicon, load_lexicon
from eyescribe_data.record import Entry, Split
from eyescribe_data.text import yes_or_no

REPORT, KEYWORDS = "report", "keywords"
LISTED = 600
"""Characters of a list of labels in a message."""

Matches = Mapping[str, str | Sequence[str]] | Sequence[str]
"""The model's findings by the dataset's label, or the LABEL=FINDING texts of `--label`."""
Answers = dict[int, dict[str, bool]]
"""By row: whether each label is true. A label that is not known is missing."""


@dataclass(frozen=True)
class LabelTruth:
    findings: dict[str, frozenset[str]]
    """For each label, the model's findings, of which any one counts as stating it."""
    rows: Answers
    known: KnownKeywords
    """The labels, with how often the model's training had their findings."""
    scales: dict[str, str]
    """The scale of each finding that is a grade."""
    source: str
    warnings: list[str]

    def stated(self, findings: Collection[str]) -> frozenset[str]:
        return frozenset(k for k, own in self.findings.items() if not own.isdisjoint(findings))

    def probabilities(self, of_findings: Mapping[str, float]) -> dict[str, float]:
        """Grades of one scale exclude each other. Other findings are taken as independent."""
        probabilities = {}
        for label, findings in self.findings.items():
            by_scale: dict[str, float] = defaultdict(float)
            for name in sorted(findings):
                by_scale[self.scales.get(name, name)] += of_findings.get(name, 0)
            probabilities[label] = float(1 - np.prod(1 - np.minimum([*by_scale.values()], 1)))
        return probabilities


def label_truth(
    dataset: Dataset,
    split: Split,
    metadata: BundleMetadata,
    reader: Lexicon | LabelScheme,
    sources: Sequence[str] = (),
    matches: Matches = (),
) -> LabelTruth | None:
    """The labels to score against, or None to score just as on the model's own data."""
    stored, label = dataset.as_stored(), dataset.manifest.label
    wanted = {entry.row for entry in dataset.entries if entry.split == split}
    reported = any(entry.report for entry in stored.entries if entry.row in wanted)
    reads_reports = metadata.recipe.traits.writes or bool(dataset.lexicon)
    if REPORT in sources:
        if sources[1:] or matches or not reads_reports:
            raise InputError(
                "--truth report stands alone, and is for models that learn from reports."
            )
        return None
    # Beside other datasets, this one's labels may have been given other wordings.
    is_own = metadata.learned_from(dataset.manifest) and not metadata.other_datasets
    as_trained = reported if reads_reports else is_own
    if not wanted or (as_trained and not (sources or matches)):
        return None

    rows: Answers = defaultdict(dict)
    for source in sources or [KEYWORDS]:
        answers = (
            _keywords(stored, metadata)
            if source == KEYWORDS
            else _graded(stored, metadata, source) or _column(stored, source)
        )
        for row, own in answers.items():
            rows[row] |= own
    if not (labels := sorted({name for row in wanted for name in rows[row]})):
        raise InputError(
            f"The {split} records of {label} have no report, keyword or grade to score against. "
            "Name a column of labels with --truth, or get drafts with `eyescribe predict --data`."
        )
    names = _Names(metadata, reader)
    findings = {name: names.meant_by(name) for name in labels} | names.matched(matches, labels)
    if not (shared := {name: own for name, own in findings.items() if own}):
        raise InputError(
            f"The model and {label} have no label in common. The dataset has {_listed(labels)}. "
            f"The model knows {_listed(names.known)}. Match them with --label 'LABEL=FINDING'."
        )

    warnings = []
    # A model that reads reports says "healthy" by its triage, and has no label for that.
    healthy = {name for name in labels if says_normal(name, stored.manifest.language)}
    if unknown := findings.keys() - shared.keys() - (healthy if metadata.triages else set()):
        warnings.append(
            f"The model does not know {len(unknown)} of the labels, so they are not scored: "
            f"{_listed(unknown)}. --label 'LABEL=FINDING' matches one to a finding."
        )
    counts = names.counts
    known = KnownKeywords(
        phrases=list(shared),
        counts=[sum(counts.get(name, 0) for name in own) for own in shared.values()],
        records=metadata.keywords.records if metadata.keywords else 0,
        lexicon=None,
    )
    common = {row: {k: v for k, v in own.items() if k in shared} for row, own in rows.items()}
    source = ", ".join(sources or [KEYWORDS])
    return LabelTruth(shared, common, known, names.scales, source, warnings)


def reported_truth(dataset: Dataset, metadata: BundleMetadata) -> LabelTruth:
    """The model's own findings as its scheme reads them in reports, keywords and grades."""
    assert metadata.keywords
    check_language(dataset, metadata)
    view, findings = replace(dataset, scheme=metadata.labels), metadata.findings
    rows = {
        entry.row: {name: name in entry.keywords for name in findings}
        for entry in view.entries
        if entry.report
    }
    meant = {name: frozenset([name]) for name in findings}
    return LabelTruth(meant, rows, metadata.keywords, {}, REPORT, [])


def to_score(
    dataset: Dataset, metadata: BundleMetadata, split: Split, truth: LabelTruth | None
) -> list[Entry]:
    if truth:
        return dataset.having(split, "a label in common", lambda entry: truth.rows.get(entry.row))
    return scored(dataset, metadata.recipe, split)


def check_source(dataset: Dataset, source: str) -> None:
    """Refuses a column that is no truth, before a model is trained to be scored against it."""
    if source not in (REPORT, KEYWORDS) and not _grade_in(dataset, source):
        _column(dataset, source)


def _listed(names: Collection[str]) -> str:
    return shortened(", ".join(sorted(names)), LISTED)


def _keywords(stored: Dataset, metadata: BundleMetadata) -> Answers:
    """With each grade that the model knows on the same scale."""
    # A model of several datasets has one label for all wordings of a disease.
    read = load_lexicon(None).reader(metadata.language)
    named = cache(partial(disease_named, read=read)) if metadata.other_datasets else str
    by_source: dict[str | None, set[str]] = defaultdict(set)
    for entry in stored.entries:
        by_source[entry.source].update(map(named, entry.keywords))
    rows: Answers = {}
    scheme = metadata.labels
    for entry in stored.entries:
        phrases = by_source[entry.source] if stored.is_labelled(entry) else ()
        true = {*map(named, entry.keywords)}
        own = rows[entry.row] = {phrase: phrase in true for phrase in phrases}
        for scale in scheme.declared if scheme else ():
            if scheme and (level := scheme.level_of(entry, scale)) is not None:
                own |= {name: n == level for n, name in enumerate(scale.levels) if name}
    return rows


def _grade_in(stored: Dataset, header: str) -> str | None:
    """The declared grade that a column holds, as its bands or as the numbers cut into them."""
    column = column_named(stored, header)
    for name, bands in declared_grades(stored.entries).items():
        every = ((entry.values.get(column), entry.values.get(name)) for entry in stored.entries)
        pairs = {(value, band) for value, band in every if value is not None and band in bands}
        numbers = sorted((v, bands.index(b)) for v, b in pairs if not isinstance(v, str))
        levels = [level for _, level in numbers]
        is_cut = len(dict(numbers)) == len(pairs) and levels == sorted(levels)
        is_named = all(str(value).lower() == str(band).lower() for value, band in pairs)
        if len({band for _, band in pairs}) > 1 and (is_cut or is_named):
            return name
    return None


def _graded(stored: Dataset, metadata: BundleMetadata, header: str) -> Answers:
    """By the model's labels for a grade. Empty unless the column holds one that it knows."""
    scheme, name = metadata.labels, _grade_in(stored, header)
    return {
        entry.row: {label: n == level for n, label in enumerate(scale.levels) if label}
        for scale in (scheme.declared if scheme else ())
        for entry in (stored.entries if scale.name == name else ())
        if scheme and (level := scheme.level_of(entry, scale)) is not None
    }


def _column(stored: Dataset, header: str) -> Answers:
    """One of 1 and 0 is a label. In one of words, each word is."""
    name = column_named(stored, header)
    values = {e.row: value for e in stored.entries if (value := e.values.get(name)) is not None}
    different = set(values.values())
    if None not in map(yes_or_no, different):
        return {row: {name: bool(yes_or_no(value))} for row, value in values.items()}
    if not all(isinstance(value, str) for value in different):
        raise InputError(
            f"The column {name} holds numbers other than 1 and 0, so it is no label. Declare it "
            "as a grade in a spec, or name its `values` there."
        )
    words = {str(value).lower() for value in different}
    return {row: {w: w == str(value).lower() for w in words} for row, value in values.items()}


class _Names:
    """The findings that a model can state, under any of their wordings."""

    def __init__(self, metadata: BundleMetadata, reader: Lexicon | LabelScheme) -> None:
        traits, language, keywords = metadata.recipe.traits, metadata.language, metadata.keywords
        lexicon = (reader if isinstance(reader, Lexicon) else reader.lexicon) or load_lexicon(None)
        self.read, self.counts = lexicon.reader(language), {}
        if keywords and (traits.decides or not traits.writes):
            self.counts = dict(zip(keywords.phrases, keywords.counts, strict=True))
        self.known = {*self.counts} or {n for f in lexicon.findings if (n := f.name(language))}
        own = metadata.labels.scales(self.known) if metadata.labels and self.counts else []
        self.scales = {name: scale.name for scale in own for name in scale.levels if name}
        self.parents = {n: p for p, names in lexicon.scales(language).items() for n in names}

    def meant_by(self, label: str) -> frozenset[str]:
        """A finding that has grades stands for all of them."""
        keys = self._key(label), self._key(disease_named(label, self.read))
        as_written = self._called(keys[0], lambda name: name)
        return as_written or self._called(keys[1], lambda name: disease_named(name, self.read))

    def _called(self, key: str, wording: Callable[[str], str]) -> frozenset[str]:
        def wordings(name: str) -> Iterator[str]:
            parent = self.parents.get(disease_named(name, self.read))
            return filter(None, [wording(name), self.scales.get(name), parent])

        return frozenset(name for name in self.known if key in map(self._key, wordings(name)))

    def _key(self, wording: str) -> str:
        return label_key(wording, self.read)

    def matched(self, matches: Matches, labels: Sequence[str]) -> dict[str, frozenset[str]]:
        if isinstance(matches, Mapping):
            pairs = [(k, f) for k, v in matches.items() for f in ([v] if isinstance(v, str) else v)]
        else:
            pairs = [(text.partition("=")[0], text.partition("=")[2]) for text in matches]
        findings: dict[str, frozenset[str]] = defaultdict(frozenset)
        for label, finding in pairs:
            alike = [name for name in labels if self._key(name) == self._key(label)]
            if not alike:
                raise InputError(
                    f"--label: the records have no label {label}. {nearest(label, labels)}"
                )
            if not (meant := self.meant_by(finding)):
                raise InputError(
                    f"--label {label}={finding} names none of the model's findings. "
                    + nearest(finding, self.known)
                )
            for name in alike:
                findings[name] |= meant
        return findings
