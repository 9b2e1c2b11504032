"""What paper 2's table 2 and its figures say, for any dataset."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from eyescribe_data.dataset import Dataset
from eyescribe_data.findings.labels import declared_grades, rare_keywords
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.findings.reader import CLAUSE_END
from eyescribe_data.privacy.sharing import common
from eyescribe_data.record import FLOW_FIELDS, Split
from eyescribe_data.summaries.gallery import Case, Gallery

BINS = 16
COMMON_FINDINGS, COMMON_CLAUSES = 15, 20


@dataclass(frozen=True)
class Distribution:
    count: int
    minimum: float
    median: float
    mean: float
    maximum: float
    edges: list[float]
    counts: list[int]
    """Of the values from one edge up to, but without, the next."""

    @classmethod
    def of(cls, values: Sequence[float], resolution: float) -> "Distribution":
        """Bins are whole multiples of `resolution`, or rounded values would fill them unevenly."""
        steps = np.floor(np.array(values) / resolution + 1e-6).astype(int)
        width = math.ceil((np.ptp(steps) + 1) / BINS)
        counts = np.bincount((steps - steps.min()) // width)
        edges = ((steps.min() + width * np.arange(len(counts) + 1)) * resolution).round(6)
        middle, mean = float(np.median(values)), float(np.mean(values))
        return cls(
            len(values), min(values), middle, mean, max(values), edges.tolist(), counts.tolist()
        )

    def bins(self) -> list[tuple[str, int]]:
        names = (f"{low:g} to under {high:g}" for low, high in pairwise(self.edges))
        return list(zip(names, self.counts, strict=True))

    def sparkline(self) -> str:
        return "".join(" ▁▂▃▄▅▆▇█"[math.ceil(8 * n / max(self.counts))] for n in self.counts)


@dataclass(frozen=True, kw_only=True)
class Statistics:
    dataset: str
    language: str
    records: int
    splits: dict[Split, int]
    patients: int
    without_patient: int
    eyes: dict[str, int]
    """The number of records of each side."""
    reports: int
    distinct_reports: int
    tokenisation: str
    tokens: int
    vocabulary: int
    report_tokens: Distribution | None
    test_reports_in_train: int
    test_share_in_train: float | None
    """Compared as tokens, so case and spacing do not count."""
    findings_from: str
    findings: dict[str, int]
    """Records with each, commonest first."""
    clauses: int
    unread_share: float | None
    """Of the reports' clauses, those in which the lexicon reads no finding, stated or denied."""
    unread_clauses: dict[str, int]
    """The commonest of those, with their counts."""
    grades: dict[str, dict[str, int]]
    """Records in each band of each declared grade."""
    columns: dict[str, int]
    """Records with a value in each of the user's own."""
    blood_flow: dict[str, Distribution]

    def common_findings(self) -> list[tuple[str, int]]:
        return list(self.findings.items())[:COMMON_FINDINGS]

    def summary(self) -> list[tuple[str, str]]:
        splits = ", ".join(f"{count:,} {split}" for split, count in self.splits.items())
        unnamed = f", and {self.without_patient:,} records without an id"
        rows = [
            ("Records", f"{self.records:,} ({splits})"),
            ("Patients", f"{self.patients:,}" + unnamed * bool(self.without_patient)),
            ("Eyes", ", ".join(f"{count:,} {side}" for side, count in self.eyes.items())),
            ("Reports", f"{self.reports:,} ({self.distinct_reports:,} different)"),
        ]
        if lengths := self.report_tokens:
            spread = f"{lengths.mean:.1f} on average, {lengths.minimum} to {lengths.maximum}"
            rows += [
                ("Tokens", f"{self.tokens:,} ({self.vocabulary:,} different)"),
                ("Tokens in a report", spread),
                ("Tokenisation", self.tokenisation),
            ]
        if self.test_share_in_train is not None:
            share = f"{self.test_reports_in_train:,} ({self.test_share_in_train:.1%})"
            rows.append(("Test reports that occur in training", share))
        if self.unread_share is not None:
            rows.append(
                ("Clauses with no finding read", f"{self.unread_share:.1%} of {self.clauses:,}")
            )
        for name, bands in self.grades.items():
            rows.append(
                (f"Grade of {name}", ", ".join(f"{n:,} {band}" for band, n in bands.items()))
            )
        if self.columns:
            rows.append(("Your columns", ", ".join(self.columns)))
        return rows


def shareable(found: Statistics, dataset: Dataset) -> Statistics:
    """The statistics without the keywords and the clauses that only a few patients have."""
    rare = rare_keywords(dataset.entries, dataset.manifest.language)
    clauses = common(
        (e.patient, map(str.strip, CLAUSE_END.split(e.report))) for e in dataset.entries
    )
    return replace(
        found,
        findings={name: count for name, count in found.findings.items() if name not in rare},
        unread_clauses={text: n for text, n in found.unread_clauses.items() if text in clauses},
    )


def _with_findings(dataset: Dataset, lexicon: str | None) -> Dataset:
    """Findings are the records' keywords. Without any, or if it is named, a lexicon finds them."""
    if lexicon or not any(entry.keywords for entry in dataset.entries):
        return replace(dataset, lexicon=load_lexicon(lexicon))
    return dataset


def gallery_of(dataset: Dataset, lexicon: str | None = None) -> Gallery:
    """Shuffled, so that the part of a large dataset that is shown is a fair sample."""
    cases = [
        Case(
            entry,
            texts={"Report": entry.report, "Findings": ", ".join(entry.keywords)},
            errors={},
            tags={"Split": [entry.split], "Finding": entry.keywords},
        )
        for entry in _with_findings(dataset, lexicon).entries
    ]
    random.Random(0).shuffle(cases)
    return Gallery.of(dataset, cases)


def describe(dataset: Dataset, lexicon: str | None = None) -> Statistics:
    dataset, manifest, origin = _with_findings(dataset, lexicon), dataset.manifest, "keywords"
    if dataset.lexicon:
        origin = f"lexicon {lexicon}" if lexicon else "built-in, model-labelled lexicons"
    entries, tokenizer = dataset.entries, manifest.tokenizer
    tokens = {text: tuple(tokenizer.split(text)) for text in {e.report for e in entries}}
    reports = [(entry.split, tokens[entry.report]) for entry in entries if entry.report]
    trained = {report for split, report in reports if split == "train"}
    seen = [report in trained for split, report in reports if split == "test"]
    lengths = [len(report) for _, report in reports]
    eyes = Counter(entry.eye or "unstated" for entry in entries)
    flows = {
        field: [value for e in entries if e.flow and (value := e.flow[field]) is not None]
        for field in FLOW_FIELDS
    }
    clauses = Counter(
        clause.strip()
        for entry in entries
        for clause in CLAUSE_END.split(entry.report)
        if clause.strip()
    )
    read = (dataset.lexicon or load_lexicon(None)).reader(manifest.language)
    unread = Counter({clause: n for clause, n in clauses.items() if not read.mentions(clause)})
    bands = Counter((grade["name"], grade["band"]) for entry in entries for grade in entry.grades)
    return Statistics(
        dataset=manifest.label,
        language=manifest.language,
        records=len(entries),
        splits=dataset.splits,
        patients=len({entry.patient for entry in entries if entry.patient_id}),
        without_patient=sum(entry.patient_id is None for entry in entries),
        eyes={side: eyes[side] for side in ("left", "right", "unstated")},
        reports=len(reports),
        distinct_reports=len({report for _, report in reports}),
        tokenisation=tokenizer.description,
        tokens=sum(lengths),
        vocabulary=len({token for report in tokens.values() for token in report}),
        report_tokens=Distribution.of(lengths, 1) if lengths else None,
        test_reports_in_train=sum(seen),
        test_share_in_train=sum(seen) / len(seen) if seen else None,
        findings_from=origin,
        findings=dict(Counter(k for entry in entries for k in entry.keywords).most_common()),
        clauses=clauses.total(),
        unread_share=unread.total() / clauses.total() if clauses else None,
        unread_clauses=dict(unread.most_common(COMMON_CLAUSES)),
        grades={
            name: {band: bands[name, band] for band in own}
            for name, own in declared_grades(entries).items()
        },
        columns=dict(sorted(Counter(c["name"] for e in entries for c in e.columns).items())),
        blood_flow={
            field: Distribution.of(values, 0.01 if field.endswith("ri") else 0.1)
            for field, values in flows.items()
            if values
        },
    )
