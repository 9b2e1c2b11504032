"""What a clause says, reduced so that two wordings of one statement can be compared.

Its *marks* are its denials, doubts, degrees, numbers and qualities. Clauses whose marks differ
never say the same. Its *terms* are the other words, or in Chinese their characters, and may differ
a little.
"""

import re
from collections.abc import Hashable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from eyescribe_data.documents import read_yaml
from eyescribe_data.findings.blanks import BLANK, blank
from eyescribe_data.findings.reader import plain
from eyescribe_data.text import HAN

ALIKE = 0.5
"""A clause is read as a statement with which it shares this much of their terms."""
COVERED = 0.6
"""It must also have this much of the statement's own terms."""
NAME_WORDS = 5

_SUFFIX = re.compile(r"(?<=\w{3})(?:(?:ing|ed)(?:ly)?|ly|ies|(?<![su])s|(?<=\w{5})a[lr])$")
_ENDING = re.compile(r"(?<=\w{3})(?:[aey]|(?<=(\w))\1)$")
_OPPOSED = re.compile(r"(?:un|non|hypo|hyper|iso|dys)\w{4}")
"""Such a word is the opposite of another, so it is a mark."""
_LOCATOR = re.compile(
    r"(?:\[位置\]|距\w{1,4}\[大小\])(?:(?![未无不没])[\w\[\]-]){0,20}?"
    r"(?:(?=可?见|可?探及|未|无|不)|[处旁区]$)"
)
"""The words that only say where a finding lies, which a draft leaves to its blanks."""
_INSIDE_A_NAME = re.compile(r"[-内中上及和、]?| (?:(?:of|in|and)(?: the)? )?")
_TOKEN = r"\([-+±]+\)|[a-z]+(?:['/][a-z]+)?|\d+\+?|[<>≤≥?+]"
_NUMERAL = re.compile(r"\d|[(<>≤≥+]|(?:i{1,3}|iv|[二三四五两]|two|three|four|five|third)$")


class Meaning(NamedTuple):
    marks: tuple[str, ...]
    terms: frozenset[str]
    ending: str
    """A Chinese clause's last terms, which name what was seen. It is empty in English."""
    is_normal: bool
    """It denies a finding, or calls a part healthy."""
    has_subject: bool
    """If not, as in "the margin is sharp", it describes what came before it."""

    @property
    def last(self) -> str:
        return self.ending[-1:]

    @property
    def qualities(self) -> frozenset[str]:
        """Its marks that say what kind of thing was seen, and not how much of it."""
        return frozenset(m for m in self.marks if m in _lists()["values"] or _OPPOSED.match(m))

    @property
    def finding(self) -> Hashable:
        """What statements share if they state one finding, whatever its place and degree."""
        kinds = frozenset(
            mark for mark in self.marks if mark.startswith("not ") or mark == "doubts"
        )
        kinds |= self.qualities
        return kinds, (self.last if kinds else self.ending) or self.terms

    @property
    def is_measurement(self) -> bool:
        """Whether it claims nothing, since all that it says is in a blank."""
        return not (self.has_subject or self.marks)

    def negates(self, other: "Meaning") -> bool:
        """Whether one has a quality, such as "discernible", that the other denies."""
        pairs = (self.marks, other.marks), (other.marks, self.marks)
        return any(f"not {mark}" in theirs for ours, theirs in pairs for mark in ours)

    def __bool__(self) -> bool:
        return bool(self.terms or self.marks)

    def likeness(self, statement: "Meaning") -> float:
        """The share of their terms that both have, or 0 if this clause is not that statement."""
        if (self.marks, self.last) != (statement.marks, statement.last):
            return 0
        shared, every = len(self.terms & statement.terms), len(self.terms | statement.terms)
        share = shared / every if every else 1
        return share if share >= ALIKE and shared >= COVERED * len(statement.terms) else 0


class _Word(NamedTuple):
    kind: str
    """Its section of words.yaml, or else `terms` or `numbers`."""
    name: str


@lru_cache(maxsize=2**16)
def meaning_of(clause: str) -> Meaning:
    """The meaning of a clause whose sides and measurements are blanks."""
    marks, terms = list[str](), list[str]()
    denying, healthy, diseased = False, False, False
    for kind, name in _words(BLANK.sub(" ", _LOCATOR.sub(" ", clause))):
        if kind == "denials":
            marks.append("no")
            denying = True
        elif kind == "healthy" and denying:  # "not clear" is one quality, and no all-clear
            marks.remove("no")
            marks.append(f"not {name}")
            denying, diseased = False, True
        elif kind == "terms":
            terms.append(name)
            denying = False
        elif not (name == "marked" and "no" in marks):  # "no obvious mass" is "no mass"
            marks.append(name)
            healthy |= kind == "healthy"
            diseased |= kind != "healthy" and name != "fairly" and "no" not in marks
    blanks = {*BLANK.findall(clause)}
    is_measurement = len(terms) <= 3 and not blanks.isdisjoint(_either("size"))
    marks += ["one side"] * (not is_measurement and not blanks.isdisjoint(_either("side")))
    has_subject = not (is_measurement or {*terms} <= _attributes())
    ending = "".join(terms[-3:]) if terms and HAN.match(terms[-1]) else ""
    is_normal = (healthy or "no" in marks) and not diseased
    return Meaning(tuple(sorted(set(marks))), frozenset(terms), ending, is_normal, has_subject)


def _either(kind: str) -> tuple[str, str]:
    return blank(kind, "en"), blank(kind, "zh")


def naming(clauses: Mapping[str, int]) -> str:
    """A name for what these clauses are about: the words that most of them have, by weight."""
    clauses = {_LOCATOR.sub(" ", clause): weight for clause, weight in clauses.items()}
    words = {clause: {*_words(BLANK.sub(" ", clause))} for clause in clauses}
    shares = {
        word: sum(weight for clause, weight in clauses.items() if word in words[clause])
        / sum(clauses.values())
        for word in set().union(*words.values())
    }
    shared = {
        word
        for word, share in shares.items()
        if (word.kind == "terms" and share > 0.5) or (word.kind == "values" and share == 1)
    }
    fullest = max(clauses, key=lambda clause: (len(words[clause] & shared), clauses[clause]))
    text = BLANK.sub(" ", fullest)
    tokens = [(token, {*_words(token[0])}) for token in _vocabulary()[0].finditer(text.lower())]
    kept = [n for n, (_, own) in enumerate(tokens) if own and own <= shared][: NAME_WORDS * 3]
    name = ""
    kept = kept if HAN.search(text) else kept[:NAME_WORDS]
    for before, number in pairwise(kept[:1] + kept):
        start, end = tokens[number][0].span()
        between = text[tokens[before][0].end() : start]
        name += between if _INSIDE_A_NAME.fullmatch(between) else " " * text.isascii()
        name += text[start:end]
    return name[0].lower() + name[1:] if re.match("[A-Z][a-z]", name) else name


def _words(text: str) -> Iterator[_Word]:
    pattern, known = _vocabulary()
    for token in pattern.findall(re.sub(r"(?<=\() | (?=\))", "", plain(text).lower())):
        if (listed := known.get(token, known.get(_stem(token)))) is not None:
            yield from listed
        elif _NUMERAL.match(token):
            yield _Word("numbers", token)
        else:
            yield _Word("values" if _OPPOSED.match(token) else "terms", _stem(token))


def _stem(word: str) -> str:
    return _ENDING.sub("", _SUFFIX.sub("", re.sub("[ao]e(?=[a-z]{2})", "e", word)))


@cache
def _lists() -> dict[str, Any]:
    return read_yaml(Path(__file__).with_name("words.yaml"))


@cache
def _attributes() -> set[str]:
    return {word.name for word in _words(" ".join(_lists()["attributes"]))}


@cache
def _vocabulary() -> tuple[re.Pattern[str], dict[str, list[_Word]]]:
    """The expression that cuts a clause into words, and what each listed word is read as."""
    lists, known = _lists(), dict[str, list[_Word]]()

    def as_terms(word: str) -> list[_Word]:
        return [_Word("terms", term) for term in (word if HAN.match(word) else [_stem(word)])]

    known |= {word: [] for word in lists["fillers"]}
    for kind in ("denials", "exceptions", "doubts"):
        known |= {word: [_Word(kind, kind)] for word in lists[kind]}
    for kind in ("degrees", "healthy", "values"):
        known |= {word: [_Word(kind, name)] for name, own in lists[kind].items() for word in own}
    for name, own in lists["synonyms"].items():
        known |= dict.fromkeys([name, *own], as_terms(name))
    for parts, own in lists["compounds"].items():
        read = (known.get(part) or known.get(part[:-1]) or as_terms(part) for part in parts.split())
        words = [word for part in read for word in part]
        known |= dict.fromkeys(own, words)
    # A short word keeps its form: "not" is no form of "note".
    stems = {_stem(word): read for word, read in known.items() if word.isalpha()}
    phrases = sorted((w for w in known if " " in w or HAN.search(w)), key=len, reverse=True)
    listed = "|".join(rf"\b{p}(?=s?\b)" if p.isascii() else p for p in phrases)
    pattern = re.compile(rf"({listed}|{_TOKEN}|{HAN.pattern})(?:s\b)?")
    return pattern, stems | known
