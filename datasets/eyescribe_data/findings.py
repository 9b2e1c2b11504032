"""The findings that a report states, by a lexicon of their wordings."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from eyescribe_data.documents import Document, Section, parse, read_yaml
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.text import Language, normalise

LEXICONS = Path(__file__).parent / "lexicons"
NO_FINDING: dict[Language, str] = {"en": "no finding", "zh": "无阳性所见"}

# A denial reaches to the end of its clause. Commas end one, unless they are those of "a, b or c".
_REST_OF_LIST = r"(?:(?: \w+){1,3},){0,8}(?: \w+){0,3} n?or\b"
_CLAUSE_END = re.compile(
    rf"\.(?!\d)|[;:!?。\n]|\b(?:but|however|although|with)\b|但|,(?!{_REST_OF_LIST})"
)
_DOUBT = re.compile(r"(?:\bnot|cannot)(?: be)? (?:ruled? out|excluded?)|不能?(?:排除|除外)|待排除?")
_DENIED_BEFORE = re.compile(
    r"\b(?:no|not|without|nor|neither|negative for|free of|absence of)\b"
    r"|未见|未探及|未发现|无(?!法)|排除"
)
_DENIED_AFTER = re.compile(
    r"\s*(?:\(\s*-\s*\)|阴性|未见|已排除|(?:(?:is|are|was|were) )?"
    r"(?:absent|ruled out|excluded|not (?:seen|present|found|detected|observed)))"
)

Wording = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Finding(Section):
    """Its wordings in each language. The first is its name."""

    en: tuple[Wording, ...] = ()
    zh: tuple[Wording, ...] = ()


class Lexicon(Document):
    findings: tuple[Finding, ...]

    def finder(self, language: Language) -> Callable[[str], list[str]]:
        """A report -> the names of its findings. The longest wording wins, unless it is denied."""
        names = {
            _plain(wording): wordings[0].lower()
            for wordings in (getattr(finding, language) for finding in self.findings)
            for wording in wordings
        }
        if not names:
            raise InputError(f"The lexicon has no wording under `{language}`. Add some.")
        longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        pattern = re.compile(f"(?<![a-z])({longest_first})s?(?![a-z])")

        def find(report: str) -> list[str]:
            stated = {
                names[match[1]]
                for clause in _CLAUSE_END.split(_DOUBT.sub(" ", _plain(report)))
                for match in pattern.finditer(clause)
                if not _DENIED_BEFORE.search(clause, 0, match.start())
                and not _DENIED_AFTER.match(clause, match.end())
            }
            return sorted(stated)

        return find


def _plain(text: str) -> str:
    return re.sub(r"[^\S\n]+|(?<=\w)-(?=\w)", " ", normalise(text).lower())


def load_lexicon(reference: str | None) -> Lexicon:
    """A .yaml file, a built-in lexicon by name, or for None all of those together."""
    built_in = {file.stem: file for file in sorted(LEXICONS.glob("*.yaml"))}
    if reference is None:
        return Lexicon(findings=tuple(f for name in built_in for f in load_lexicon(name).findings))
    if reference not in built_in and not reference.lower().endswith((".yaml", ".yml")):
        raise InputError(
            f"Unknown lexicon {reference}. {nearest(reference, built_in)} "
            "A file's name must end in .yaml."
        )
    path = built_in.get(reference, Path(reference))
    return parse(Lexicon, read_yaml(path), f"Lexicon {reference}")
