"""A lexicon: the findings that reports can state, each with its wordings."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from eyescribe_data.documents import Document, Section, parse, read_yaml
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.findings.reader import CLAUSE_END, GAP, SEVERITY, Reader, plain
from eyescribe_data.text import Language

LEXICONS = Path(__file__).parent.parent / "lexicons"
NO_FINDING: dict[Language, str] = {"en": "no finding", "zh": "无阳性所见"}


def _within_a_clause(wording: str) -> str:
    """Refuses one that could never be found, such as two with a Chinese comma between them."""
    if end := CLAUSE_END.search(plain(wording)):
        raise ValueError(
            f"{wording!r} holds {end[0]!r}, which ends a clause. Put a plain comma between wordings"
        )
    if wording.count(GAP) > 1 or GAP in (wording[0], wording[-1]):
        raise ValueError(f"{wording!r} may hold one {GAP}, between two of its words")
    return wording


Wording = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_within_a_clause)
]


class Term(Section):
    """Something that reports mention, with its wordings in each language. The first is its name."""

    en: tuple[Wording, ...] = ()
    zh: tuple[Wording, ...] = ()

    def wordings(self, language: Language) -> tuple[str, ...]:
        return getattr(self, language)

    def name(self, language: Language) -> str | None:
        return next((wording.lower() for wording in self.wordings(language)), None)

    def is_called(self, wording: str) -> bool:
        """Whether this is one of its wordings, in any language."""
        return _key(wording) in map(_key, self.en + self.zh)


class Finding(Term):
    urgent: bool = False
    """Evaluation lists each record in which it is missed."""
    # Left out when unset, because the keys of unfinished runs hash their lexicons.
    grade_of: str | None = Field(default=None, exclude_if=lambda value: not value)
    """The finding that this is a grade of. Grades are listed from the mildest up."""
    lasting: bool = Field(default=False, exclude_if=lambda value: not value)
    """It stays after its surgery, as an implant does, so "s/p" does not put it in the past."""


class Lexicon(Document):
    findings: tuple[Finding, ...]
    signs: tuple[Term, ...] = ()
    """Observations that are graded, as in "mobility (+)". Each grade is scored as a finding."""

    @model_validator(mode="after")
    def _grades_have_findings(self) -> Self:
        for grade in self.findings:
            if grade.grade_of and not any(
                finding.is_called(grade.grade_of) and not finding.grade_of
                for finding in self.findings
            ):
                raise ValueError(f"grade_of names {grade.grade_of}, which is no finding here")
        return self

    def reader(self, language: Language) -> Reader:
        return _reader(self, language)

    def finder(self, language: Language) -> Callable[[str], list[str]]:
        """A report -> the names of its findings as keywords, without sides and signs."""
        read = Lexicon(findings=self.findings).reader(language)
        return lambda report: sorted(read(report))

    def urgent(self, language: Language) -> set[str]:
        return set(_names([f for f in self.findings if f.urgent], language).values())

    def synonyms(self, wording: str, language: Language) -> list[str]:
        """The wordings in `language` of a finding that is named in any language."""
        named = (finding for finding in self.findings if finding.is_called(wording))
        return [*dict.fromkeys(other for finding in named for other in finding.wordings(language))]

    def scales(self, language: Language) -> dict[str, list[str]]:
        """For each finding that has grades, their names in order, with its own in its place."""
        scales = {}
        for parent in (f for f in self.findings if f.name(language) and not f.grade_of):
            family = [
                f
                for f in self.findings
                if f is parent or (f.grade_of and parent.is_called(f.grade_of))
            ]
            if len(names := [*dict.fromkeys(filter(None, (f.name(language) for f in family)))]) > 1:
                scales[str(parent.name(language))] = names
        return scales


@lru_cache(maxsize=2**14)
def _key(wording: str) -> str:
    return plain(wording).lower()


def _names(terms: Iterable[Term], language: Language) -> dict[str, str]:
    """The name of each term, by each of its wordings in plain form."""
    return {_key(w): str(term.name(language)) for term in terms for w in term.wordings(language)}


@lru_cache(maxsize=16)
def _reader(lexicon: Lexicon, language: Language) -> Reader:
    if not (findings := _names(lexicon.findings, language)):
        raise InputError(f"The lexicon has no wording under `{language}`. Add some.")
    # A grade's adjectives are what its wordings add to its finding's name.
    grades = {}
    for parent, names in lexicon.scales(language).items():
        own = {wording: name for wording, name in findings.items() if name in names}
        grades[parent] = _adjectives(parent, own)
        # A grade may have grades of its own, as "NPDR" has in "NPDR, moderate".
        for name in (name for name in names if name != parent and not SEVERITY.match(name)):
            if finer := {a: n for a, n in _adjectives(name, own).items() if SEVERITY.fullmatch(a)}:
                grades[name] = finer
    lasting = _names([finding for finding in lexicon.findings if finding.lasting], language)
    return Reader(findings, _names(lexicon.signs, language), grades, frozenset(lasting.values()))


def _adjectives(name: str, wordings: dict[str, str]) -> dict[str, str]:
    whole = re.compile(rf"(?<![a-z]){re.escape(_key(name))}")
    graded = ((whole.sub("", wording), grade) for wording, grade in wordings.items())
    return {
        adjective.strip(): grade
        for adjective, grade in graded
        if grade != name and adjective not in wordings and adjective
    }


def load_lexicon(reference: str | None, folder: Path = LEXICONS) -> Lexicon:
    """A .yaml file, a built-in lexicon by name, or for None all of those together."""
    built_in = _built_in(folder)
    if reference is None:
        return Lexicon(
            findings=tuple(finding for part in built_in.values() for finding in part.findings),
            signs=tuple(sign for part in built_in.values() for sign in part.signs),
        )
    if reference in built_in:
        return built_in[reference]
    if not reference.lower().endswith((".yaml", ".yml")):
        raise InputError(
            f"Unknown lexicon {reference}. {nearest(reference, built_in)} "
            "A file's name must end in .yaml."
        )
    return parse(Lexicon, read_yaml(Path(reference)), f"Lexicon {reference}")


@cache
def _built_in(folder: Path) -> dict[str, Lexicon]:
    files = sorted(folder.glob("*.yaml"))
    return {file.stem: parse(Lexicon, read_yaml(file), f"Lexicon {file.stem}") for file in files}
