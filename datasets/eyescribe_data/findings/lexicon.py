"""The findings that a report states, by a lexicon of their wordings."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from eyescribe_data.documents import Document, Section, parse, read_yaml
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.findings.reader import mentions, plain, within_a_clause
from eyescribe_data.findings.sides import Sides
from eyescribe_data.text import Language

LEXICONS = Path(__file__).parent.parent / "lexicons"
NO_FINDING: dict[Language, str] = {"en": "no finding", "zh": "无阳性所见"}

_GRADE = re.compile(r"[\s:]*\(\s*([-+±]+)\s*\)")

Wording = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(within_a_clause)
]
Statements = dict[str, Sides]
"""The findings of one report, by name."""


class Term(Section):
    """Its wordings in each language. The first is its name."""

    en: tuple[Wording, ...] = ()
    zh: tuple[Wording, ...] = ()

    def wordings(self, language: Language) -> tuple[str, ...]:
        return getattr(self, language)


class Finding(Term):
    urgent: bool = False
    """Evaluation lists each record in which it is missed."""


class Lexicon(Document):
    findings: tuple[Finding, ...]
    signs: tuple[Term, ...] = ()
    """Observations that are graded, as in "mobility (+)". Each grade is scored as a finding."""

    def reader(self, language: Language) -> Callable[[str], Statements]:
        """A report -> what it states. The longest wording wins, unless it is denied."""
        findings, signs = _names(self.findings, language), _names(self.signs, language)
        if not findings:
            raise InputError(f"The lexicon has no wording under `{language}`. Add some.")
        longest_first = "|".join(map(re.escape, sorted(findings | signs, key=len, reverse=True)))
        pattern = re.compile(f"(?<![a-z])({longest_first})s?(?![a-z])")

        def read(report: str) -> Statements:
            stated: Statements = {}
            for match, denied, sides in mentions(pattern, report):
                if match[1] in findings:
                    name = None if denied else findings[match[1]]
                else:
                    grade = _GRADE.match(match.string, match.end())
                    name = f"{signs[match[1]]} ({grade[1]})" if grade else None
                if name:
                    stated[name] = stated.get(name, sides) | sides
            return stated

        return read

    def finder(self, language: Language) -> Callable[[str], list[str]]:
        """A report -> the names of its findings as keywords, without sides and signs."""
        read = Lexicon(findings=self.findings).reader(language)
        return lambda report: sorted(read(report))

    def urgent(self, language: Language) -> set[str]:
        return set(_names([f for f in self.findings if f.urgent], language).values())

    def synonyms(self, wording: str, language: Language) -> list[str]:
        """In `language`, of a finding that is named in any."""
        named = (f for f in self.findings if plain(wording) in map(plain, f.en + f.zh))
        return [other for finding in named for other in finding.wordings(language)]


def _names(terms: Iterable[Term], language: Language) -> dict[str, str]:
    """The name of each term, by each of its wordings in plain form."""
    every = (term.wordings(language) for term in terms)
    return {plain(wording): wordings[0].lower() for wordings in every for wording in wordings}


def load_lexicon(reference: str | None) -> Lexicon:
    """A .yaml file, a built-in lexicon by name, or for None all of those together."""
    built_in = {file.stem: file for file in sorted(LEXICONS.glob("*.yaml"))}
    if reference is None:
        parts = [load_lexicon(name) for name in built_in]
        return Lexicon(
            findings=tuple(finding for part in parts for finding in part.findings),
            signs=tuple(sign for part in parts for sign in part.signs),
        )
    if reference not in built_in and not reference.lower().endswith((".yaml", ".yml")):
        raise InputError(
            f"Unknown lexicon {reference}. {nearest(reference, built_in)} "
            "A file's name must end in .yaml."
        )
    path = built_in.get(reference, Path(reference))
    return parse(Lexicon, read_yaml(path), f"Lexicon {reference}")
