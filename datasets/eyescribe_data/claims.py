"""What a report says of the patient and no image shows: age, sex and history."""

import re
from typing import Literal, NamedTuple

from eyescribe_data.clauses import plain

_AGE = re.compile(
    r"(?:(\w+) )?(?:year|yr|month)s? old\b|\b(\d+) ?(?:y/o|y\.o|yo)\b|\baged? (\d+)"
    r"|(\d+|[一二三四五六七八九十]+) ?岁"
)
_SEXES = {
    "male": re.compile(r"\b(?:male|man|boy|gentleman|he|his)\b|男"),
    "female": re.compile(r"\b(?:female|woman|girl|lady|she|her)\b|女"),
}
# With a few words of what the history is of, so that another history does not support it.
_HISTORY = re.compile(
    r"\b(?:history of|status post|s/p|underwent|previous(?:ly)?)(?: \w+){0,2}"
    r"|既往\w{0,4}|\w{0,6}(?:术后|史)"
)


class Claim(NamedTuple):
    kind: Literal["age", "sex", "history"]
    text: str


def unsupported_claims(generated: str, true: str) -> list[Claim]:
    """Those that the true report does not make."""
    generated, true = plain(generated), plain(true)
    ages = {_years(match) for match in _AGE.finditer(true)}
    claims = [
        Claim("age", match[0]) for match in _AGE.finditer(generated) if _years(match) not in ages
    ]
    for pattern in _SEXES.values():
        if (match := pattern.search(generated)) and not pattern.search(true):
            claims.append(Claim("sex", match[0]))
    claims += [Claim("history", text) for text in _HISTORY.findall(generated) if text not in true]
    return list(dict.fromkeys(claims))


def _years(age: re.Match[str]) -> str:
    return "".join(filter(None, age.groups()))
