"""The one de-identifier: it takes people out of a text, and leaves its clinical words alone.

Each rule marks what is to go with GAP, character for character, so that the text that stays is the
user's own. What may be either a name or a clinical word is never cut: its record is rejected.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from eyescribe_data.errors import InputError
from eyescribe_data.privacy import words
from eyescribe_data.privacy.patients import is_placeholder
from eyescribe_data.privacy.words import CHINESE_SURNAME, EPONYM_GOES_ON, NO_SURNAME
from eyescribe_data.text import HAN, is_chinese_word, normalise

if TYPE_CHECKING:
    from pydicom import Dataset

GAP = "\0"
NAME_REMAINS = "Part of a name remains in its report. Take that word out, or use another for it."

_H, _I = HAN.pattern, re.IGNORECASE
_LETTER = r"[^\W\d_\u4e00-\u9fff]"
_WORD = rf"(?:[A-Z]\.(?= ?[A-Z])|(?![a-z]){_LETTER}+(?:['-](?!s\b){_LETTER}+)*)"
_PARTICLES = r"(?:(?:van|von|de|der|al|bin) )*"
_PERSON = rf"(?P<name>{_PARTICLES}{_WORD}(?:(?:,? |\^|(?<=\.)){_PARTICLES}{_WORD}){{0,3}})"
_COMMON = "|".join(words.COMMON_NAMES)
# In capitals it is mostly diabetic retinopathy, at the end of its sentence.
_DR = rf"(?:(?<=BY |by )DR|DR(?=\. (?:[A-Z]\.? )?(?i:{_COMMON})\b))"
_TITLE = rf"\b(?:(?:Mrs?|Ms|Mx|Miss|Dr|Doctor|Prof|Professor)\b\.? ?|MRS\.? |MR\. |{_DR}\. )"
_RELATIVE = (
    r"(?:grand|step)?(?:daughter|son|mother|father)|wife|husband|spouse|partner|sister|brother"
    r"|niece|nephew|aunt|uncle|cousin|friend|neighbou?r|carer|caregiver|guardian|interpreter|nurse"
)
_NUMBERED = {
    "patient": "住院号|病历号|病案号|门诊号|mrn|nhs(?: ?(?:no|number))?"
    "|(?:admission|hospital|(?:medical )?record|patient|chart) ?(?:no|number|id|#)",
    "examination": "超声号|检查号|(?:ultrasound|exam(?:ination)?) ?(?:no|number|id)",
    "other": "床位?号|(?:联系)?(?:电话|手机)号?码?|身份证号?码?|accession(?: ?(?:no|number))?"
    "|(?:bed|phone|tel|fax|ssn)(?: ?(?:no|number))?",
}
_UNIT = (
    r" ?(?:mm ?hg|[mcuμµn]m[23]?|microns?|micromet\w+|m[slwgj]|db|[km]?hz|cells?|deg\w*|°|%|iu"
    r"|units?|cpm|dd|o'? ?clock|shots|spots|burns|[毫厘微]米|[点度个])(?![a-z])"
)
_NUMBER = {
    kind: re.compile(
        rf"(?<![a-z])(?:{labels})[ .:#]*([a-z]{{0,4}}\+?\d[\da-z-]*+(?: \d{{3,}})*+)"
        rf"(?!{_UNIT}|[./]\d)床?",
        _I,
    )
    for kind, labels in _NUMBERED.items()
}
_NEXT_LABEL = f"性 *别|年 *龄|[左右双]眼|{_H}{{2}}:|" + "|".join(_NUMBERED.values())
_CHARACTER = f"(?:(?!{_NEXT_LABEL}|玻璃体|视[网盘力]|眼[底压球])[\u4e00-\u9fff·])"
_CHINESE_NAME = f"(?!{NO_SURNAME.pattern}){CHINESE_SURNAME}"
_ENDS = f"(?!{_H})|(?=[陪代诉述签因于的来在已]|[左右双]眼)"

_LABELLED = [
    # Forms pad a Chinese name of two characters to the width of three.
    re.compile(
        rf"(?:患者)?姓 *名 *:? *(?P<name>{_CHARACTER} {{0,3}}"
        rf"(?:{_CHARACTER}{{1,11}}(?!{_CHARACTER})(?<=·.)|{_H}{{0,5}}·{_CHARACTER}{{1,6}}"
        rf"|{_CHARACTER}{{1,3}}(?!{_CHARACTER})|{_CHARACTER}{{0,2}}))"
    ),
    re.compile(rf"(?:患者|病人|患儿) *:? *(?P<name>{_CHINESE_NAME}{_H}{{1,2}}?)(?:{_ENDS})"),
    re.compile(
        r"(?:(?i:\b(?:patient|pt)(?:'s)? name|(?:\b(?:full|first|last) |(?<![a-z] )\b|\bsur)name)"
        r"|姓 *名)(?: *[:=-] *|(?<=t name) (?=[A-Z]))"
        rf"(?:{_TITLE})?(?:{_PERSON}|(?P<lower>[a-z]+(?: [a-z]+)?))"
    ),
]
"""The patient's own name, behind its label."""
_CUED = [
    re.compile(rf"(?i:\b(?:patient|pt) *: *)(?:{_TITLE})?{_PERSON}"),
    re.compile(
        r"(?i:\b(?:electronically )?(?:signed|reported|reviewed|dictated|verified|read) by:? "
        r"|\b(?:physician|doctor|consultant|sonographer|signature|signed|attending) *: *)"
        rf"(?:{_TITLE})?{_PERSON}(?:,? (?:MD|PhD|FRCS|FRCOphth)\b)*"
    ),
    re.compile(rf"(?:\b[Pp]atient )?{_TITLE}(?:{_TITLE})?{_PERSON}(?:'s)?"),
    re.compile(
        rf"(?i:\b(?:{_RELATIVE}|(?:seen|examined|referred|accompanied) by|(?:discussed|spoke) with)"
        # After a colon or a bracket, one word alone is mostly a relative's disease.
        rf"(?:,? |:? \(?(?=(?:{_COMMON})\b|(?-i:[A-Z][a-z]+ [A-Z][a-z]))))"
        rf"(?=[A-Z][a-z])(?P<cut>{_PERSON})"
    ),
    re.compile(rf"(?i:\b(?:with|by) (?:his|her) (?:{_RELATIVE}) )\((?P<cut>{_PERSON})(?=\))"),
    re.compile(  # After one word alone, MD is a visual field's mean deviation.
        rf"(?<![\w'-])(?!\w+ MD){_PERSON},? (?:MD|M\.D\.|PhD|FRCS|FRCOphth)(?![\w:]| ?[-+=\d])"
    ),
]
"""Anyone's name, behind words that announce a person."""
_OTHERS = re.compile(
    rf"(?:(?:检查|报告|诊断|审核|申请|送检|会诊|记录|录入|操作|主治|经治)(?:医[师生]|者|员)"
    rf"|医[师生]|签[名字]|联系人) *: *{_H}{{2,4}}(?!{_H})"
    rf"|{_CHINESE_NAME}{_H}{{0,2}}?(?:先生|女士|医[生师]|主任(?:医师)?|大夫|教授|护士)"
    rf"|{CHINESE_SURNAME}某某?"
    rf"|(?:(?<=女儿|儿子|妻子|丈夫|母亲|父亲|家属|爱人|姐姐|妹妹|哥哥|弟弟|医生|医师)|(?<=其[女子妻夫母父]))"
    rf":?{_CHINESE_NAME}{_H}{{1,2}}?(?:{_ENDS})"
    r"|\b[Mm]rs?\.? (?!(?:imaging|scan|angio|of|and|with|shows?)\w*\b)[a-z]+\b"
    r"|(?i:\be-?mail *:? *)?(?<![\w.+-])[\w.+-]{1,64}@[A-Za-z\d-]+(?:\.[A-Za-z\d-]+)+"
    r"|(?:(?i:\baddress)|[住地]址) *:[^\n.。;•]{0,120}"
    r"|\b\d{1,4} (?:[A-Z][a-z]+ ){1,3}(?:Street|Road|Avenue|Lane|Drive|Close)\b"
    r"|\b[A-Z]{1,2}\d[\dA-Z]? \d[ABD-HJLNP-UW-Z]{2}\b(?<!DD)"  # a British postcode
)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]{0,4}(?:y|er|ch|il|e|t))?\.?"
_DAY, _YEAR = r"(?:3[01]|[12]\d|0?[1-9])", r"(?:19|20)\d\d"
_MONTH_NUMBER = r"(?:1[0-2]|0?[1-9])"
_BORN = (
    r"(?:\b(?:d\.?o\.?b\b\.?|date of birth|birth ?date|born(?: on| in)?)|出生(?:日期|年月)?|生于)"
)
_DATE = re.compile(
    rf"(?:(?:{_BORN}|\b(?:report |exam )?date(?= *:)|(?:检查|报告)?(?:日期|时间)(?= *:))[ :-]*)?"
    rf"(?<![\d./])(?:{_YEAR} *[-/.年] *{_MONTH_NUMBER} *[-/.月] *{_DAY}日?"
    rf"|\b{_DAY}(?:st|nd|rd|th)?[ -]?(?:of )?{_MONTH},?[ -]?{_YEAR}|\b{_DAY}-{_MONTH}-\d\d"
    rf"|\b{_MONTH} {_DAY}(?:st|nd|rd|th)?,? {_YEAR}"
    rf"|(?:{_DAY}(?P<a>[-/.]){_MONTH_NUMBER}(?P=a)|{_MONTH_NUMBER}(?P<b>[-/.]){_DAY}(?P=b)){_YEAR}"
    rf"|(?P<short>(?:{_DAY}/{_MONTH_NUMBER}|{_MONTH_NUMBER}/{_DAY})/\d\d))"
    rf"(?![\d/]|\.\d|{_UNIT})(?: \d\d?:\d\d(?::\d\d)?)?"
    rf"|{_BORN}[ :-]*(?:\d\d?[-/. ]\d\d?[-/. ]\d\d|{_YEAR}(?:年\d\d?月|年|\d{{4}})?)(?!\d)",
    _I,
)
_READINGS = re.compile(
    r"(?:\b(?:iops?|t ?max|ta|pressures?|tensions?|readings|va|acuity)\b|眼压|视力)"
    r"(?:(?!\b(?:on|since|from|dated)\b)[^.;(\n])*$",
    _I,
)
"""Before three numbers such as 12/11/14, these make measurements of them."""
_LONG_NUMBER = re.compile(
    r"(?<![\d.a-z/:_])(?<!count )(?<!platelets )"
    r"(?:[a-z]{0,4}\d{5,}x?|(?:\+\d{1,3}[ -]?)?(?:\(\d{2,5}\) ?|\d{3,5}[-.])"
    r"\d{2,4}[- .]\d{4}|(?:\+\d{1,3}(?: \d{1,4})?|0\d{2,4}|1\d\d(?= \d{4})|\d{3}(?= \d{3} ))"
    r" \d{3,4} ?\d{3,4}|0\d{2,3}-\d{7,8})"
    rf"(?![\d/]|\.\d|{_UNIT})",
    _I,
)
_SEX = r"(?:(?:fe)?male|(?:wo|gentle)?man|lady|boy|girl)(?: patient)?\b"
_AGE_AND_SEX = re.compile(
    r"性 *别 *:? *[男女]性?|\b(?:sex|gender) *: *\w+|\d{1,3} *床|[本此]报告仅供[^\n。]*"
    r"|(?:年 *龄 *:?|\bage *:|\baged|(?:^|(?<=[,.\0] ))age) *\d{1,3}"
    r"(?: *(?:周?岁|个?月|years?(?: old)?|y\b))?"
    r"|(?:\d{1,3}|[一二三四五六七八九十]{1,3}) *周?岁(?![起时以开前后])(?:[男女]性?)?(?:患者)?"
    rf"|(?:\ban? )?\b\d{{1,3}}(?:[ -](?:years?|yrs?)[ -]old| ?y/?o\b)"
    rf"(?: {_SEX}|(?= *(?:[,.;)\n]|$|with|who|patient)))"
    rf"|(?<!{_H})[男女]性?(?:患者|病人|(?!{_H}))|(?:^|(?<=[,(\0])) *{_SEX}(?= *(?:[,.;)\0]|$))",
    _I | re.MULTILINE,
)
_MENTION = re.compile(
    r"患者|病人|患儿|先生|女士|家属|医[生师]|主任|大夫|教授|姓 *名|@|\d{3}"
    r"|\b(?i:patient|mrs?|ms|miss|dr|doctor|prof)\b|(?<=[a-z,] )[A-Z][a-z]+ [A-Z][a-z]+"
)
_CAPITALISED = re.compile(rf"(?<![\w'-])(?=({_WORD})(?: [A-Z]\.?)? ({_WORD}))")
_NO_NAME = {"patient", "test", "none"}


@dataclass(frozen=True, repr=False)
class Identity:
    """What is known of the people in a record: from tags, from a table's row, or from its text."""

    patient: tuple[str, ...] = ()
    """The parts of the patient's name."""
    names: tuple[str, ...] = ()
    """Everyone's whole names, in each order that a text may have them."""
    numbers: tuple[str, ...] = ()
    patient_number: str | None = None
    examination_number: str | None = None

    @classmethod
    def of(
        cls, patient: Iterable[str] = (), others: Iterable[str] = (), numbers: Iterable[str] = ()
    ) -> "Identity":
        """The identity with these names, each written as people write it or as DICOM does."""
        own = [parts for name in patient for parts in _parts(name)]
        every = [*own, *(parts for name in others for parts in _parts(name))]
        return cls(
            tuple(dict.fromkeys(part for parts in own for part in parts)),
            tuple(dict.fromkeys(form for parts in every for form in _forms(parts))),
            tuple(normalise(n) for n in numbers if len(n) > 3 and re.search(r"\d", n)),
        )

    @classmethod
    def in_tags(cls, file: "Dataset") -> "Identity":
        def texts(values: Iterable[object]) -> Iterator[str]:
            for value in filter(None, values):
                yield from map(str, value) if isinstance(value, Sequence) else ()
                yield str(value)

        def each(*tags: str) -> Iterator[str]:
            return (text for text in texts(map(file.get, tags)) if len(text) > 1)

        staff = texts(element.value for element in file.iterall() if element.VR == "PN")
        numbers = each("PatientID", "OtherPatientIDs", "AccessionNumber", "PatientBirthDate")
        own = each("PatientName", "OtherPatientNames", "PatientBirthName")
        return cls.of(_decodings(own), _decodings(staff), numbers)

    @classmethod
    def in_text(cls, text: str) -> "Identity":
        """The identity that a text gives behind a form's labels, such as "Name:" and "MRN"."""
        text = _folded(text)
        names = [text[slice(*name)] for _, name in _found(_LABELLED, text, sure=True)]
        numbers = {kind: pattern.findall(text) for kind, pattern in _NUMBER.items()}
        return replace(
            cls.of(names, (), (number for found in numbers.values() for number in found)),
            patient_number=next(iter(numbers["patient"]), None),
            examination_number=next(iter(numbers["examination"]), None),
        )

    def __or__(self, other: "Identity") -> "Identity":
        lists = ("patient", "names", "numbers")
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in lists})

    def cleaned(self, text: str) -> str:
        """The text without anyone in it, or an InputError. One that names nobody is unchanged."""
        known = self | Identity.in_text(text)
        if known.shows_in(rest := known.remove(text)):
            raise InputError(NAME_REMAINS, "named")
        return rest

    def remove(self, text: str) -> str:
        """Takes out all that surely identifies someone. `shows_in` tells whether more may."""
        marked = plain = _folded(text)
        for sure, patterns in ((True, _LABELLED), (False, _CUED)):
            found = _found(patterns, marked, sure)
            marked = _marked(marked, (span for span, _ in found))
            marked = _without_repeats(marked, (plain[slice(*name)] for _, name in found))
        for pattern in _NUMBER.values():
            marked = _without(pattern, marked)
        for number in self.numbers:
            whole = rf"(?<![a-z\d.]){re.escape(number)}(?![a-z\d]|\.\d|{_UNIT})"
            marked = _without(re.compile(whole, _I), marked)
        marked = _without(_OTHERS, self._without_names(marked))
        marked = _marked(marked, _given_names(marked))
        # Age and sex identify nobody alone, and many reports are written round them.
        is_personal = self.patient or marked != plain
        marked = _without(_LONG_NUMBER, _without(_DATE, marked, _is_date))
        marked = _without(_AGE_AND_SEX, marked) if is_personal else marked
        if marked == plain:
            return text
        kept = (GAP if mark == GAP else own for mark, own in zip(marked, text, strict=True))
        return _closed("".join(kept))

    def _without_names(self, text: str) -> str:
        for name in sorted(self.names, key=len, reverse=True):
            whole = rf"(?<![a-z])(?P<name>{re.escape(name)})(?![a-z])"
            titled = rf"(?P<title>患者|病人|患儿|\bpatient )?{whole}(?:先生|女士|'s)?的?"
            text = _without(re.compile(titled, _I), text, _is_surely_a_name)
        for part in self.patient:
            titled = rf"\b(?:mrs?|ms|miss)\.? {re.escape(part)}\b|{re.escape(part)}(?:先生|女士)"
            text = _without(re.compile(titled, _I), text)
        return text

    def shows_in(self, text: str) -> bool:
        """Whether a number, or even a part of the patient's name, is there as no clinical word."""
        text = _folded(text)
        for number in self.numbers:
            if re.search(rf"(?<![\d.]){re.escape(number)}(?!\d|\.\d|{_UNIT})", text, _I):
                return True
        for part in {*self.patient, *filter(HAN.search, self.names)}:
            for pair in re.findall(f"(?=({_H}{{2}}))", part):
                if any(_chinese_sides(m) < 2 for m in re.finditer(f"(?P<name>{pair})", text)):
                    return True
            for word in re.findall(f"{_LETTER}{{3,}}", part):
                found = re.finditer(f"(?<!{_LETTER}){word}(?!{_LETTER})", text, _I)
                if not all(map(_is_clinical, found)):
                    return True
        return False

    def doubt(self, text: str) -> str | None:
        """A stricter look at a text after `remove`, for a door at which a person settles doubts."""
        if self.shows_in(text):
            return "Part of the patient's name or number remains in it."
        surname = re.search(CHINESE_SURNAME + _H, NO_SURNAME.sub(" ", text))
        match = _MENTION.search(text) or surname
        return f"It may identify someone, at {match[0]!r}." if match else None

    def is_a_name(self, patient_id: str) -> bool:
        """Whether a patient's id is or holds a name."""
        is_a_word = patient_id.isalpha() and patient_id.istitle() and len(patient_id) > 3
        return is_a_word or self.is_named_in(patient_id)

    def is_named_in(self, label: str) -> bool:
        """Whether an id, or the path of a file, holds a person's name."""
        label = re.sub(r"\.[A-Za-z]{3,4}$", "", normalise(label))
        spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", label)
        own = {part.lower() for part in self.patient if len(part) > 1}
        if own & {word.lower() for word in re.findall(f"{_LETTER}+", spaced)}:
            return True
        if any(name.lower() in label.lower() for name in self.names):
            return True
        runs = (re.sub("[左右双]眼?$|眼底$", "", run) for run in re.findall(f"{_H}+", label))
        phrases = re.findall(f"{_LETTER}+(?:[ _,.^-]+{_LETTER}+)*", spaced)
        return any(map(words.is_chinese_name, runs)) or any(map(_holds_a_name, phrases))


def _holds_a_name(phrase: str) -> bool:
    """Whether it has a common name, or two words together that are not ordinary, short or hex."""
    parts = re.findall(f"{_LETTER}+", phrase)
    odd = [len(w) > (4 if w.isupper() else 3) and not words.is_ordinary(w) for w in parts]
    odd = [is_odd and bool(word.strip("abcdef")) for is_odd, word in zip(odd, parts, strict=True)]
    return any(map(words.is_common_name, parts)) or any(map(min, odd, odd[1:]))


def _folded(text: str) -> str:
    """The text in NFKC, but character for character, so that places in both are the same."""
    if not text.isascii():
        text = "".join(n if len(n := normalise(char)) == 1 else char for char in text)
    return text.replace(GAP, " ")


def _decodings(names: Iterable[str]) -> Iterator[str]:
    """Each name also as GBK and UTF-8, since a file with no character set is read as Latin-1."""
    for name in names:
        yield name
        for encoding in () if name.isascii() else ("gb18030", "utf-8"):
            with suppress(UnicodeError):
                yield name.encode("latin-1").decode(encoding)


def _parts(name: str) -> Iterator[list[str]]:
    """A name's words, in each script that it is written in."""
    for script in normalise(name).split("="):
        parts = re.split(r"[\s,^]+", "^".join(script.split("^")[:3]))
        parts = [p for p in parts if not is_placeholder(p) and p.lower() not in _NO_NAME]
        yield ["".join(parts)] if parts and all(map(HAN.search, parts)) else parts


def _forms(parts: Sequence[str]) -> list[str]:
    if len(parts) < 2:  # one Latin word alone may be an ordinary one
        return [part for part in parts if len(part) > 1 and HAN.search(part)]
    first, last = parts[0], parts[-1]
    orders = [parts, [*parts[1:], first], [last, *parts[:-1]], parts[:2], parts[1::-1]]
    orders += [first, last], [last, first]
    return [joint.join(order) for order in orders for joint in ("", " ", ", ", "^")]


Span = tuple[int, int]


def _found(patterns: Iterable[re.Pattern[str]], text: str, sure: bool) -> list[tuple[Span, Span]]:
    """What to cut, and the name in it. A name ends before the first word that is clinical."""
    found = []
    for match in (match for pattern in patterns for match in pattern.finditer(text)):
        start, end = match.span("name" if match["name"] else "lower")
        for number, word in enumerate(re.finditer(r"[^\s,^]+", text[start:end])):
            is_short = re.fullmatch("[A-Z]{2,3}", word[0]) and not text[start:end].isupper()
            is_eponym = EPONYM_GOES_ON.match(text, start + word.end())
            is_label = text.startswith(":", start + word.end()) or word[0] in ("OD", "OS", "OU")
            # In "Dr Ann Other", a surname is still to come.
            is_last = number == 1 and not re.match(r" ?\w", text[start + word.end() :][:2])
            is_due = is_last and words.is_given_name(text[start : start + word.start()].strip())
            is_plain = words.is_never_a_name(word[0]) and not is_due
            clinical = is_short or is_eponym or is_label or is_plain
            if clinical and not HAN.search(word[0]) and (number or not sure):
                end = start + len(text[start : start + word.start()].rstrip(" ,"))
                break
        if end > start:
            whole = end == match.end("name" if match["name"] else "lower")
            first = start if "cut" in match.re.groupindex else match.start()
            found.append(((first, match.end() if whole else end), (start, end)))
    return found


def _without_repeats(text: str, names: Iterable[str]) -> str:
    """Marks the later uses of these names, which may come without their title."""
    parts = {word for name in names for word in re.findall(f"{_LETTER}{{4,}}", name)}
    odd = {word.lower() for word in parts if not words.is_ordinary(word)}

    def is_repeat(match: re.Match[str]) -> bool:
        return match[0].lower() in odd and not EPONYM_GOES_ON.match(text, match.end())

    return _without(re.compile(rf"\b[A-Z]{_LETTER}+"), text, is_repeat) if odd else text


def _given_names(text: str) -> Iterator[Span]:
    """The places of common given names with their surnames, which need no word to announce them."""
    for match in _CAPITALISED.finditer(text):
        given, family = match.groups()
        is_surname = family.isupper() == given.isupper() and not words.is_never_a_name(family)
        is_eponym = EPONYM_GOES_ON.match(text, match.end(1))
        is_given = words.is_given_name(given) and not (given.isupper() and len(given) < 4)
        if is_given and is_surname and len(family) > 1 and not is_eponym:
            yield match.start(1), match.end(2)


def _chinese_sides(match: re.Match[str]) -> int:
    """How many of a name's two ends are parts of other words. 高明 has both in 升高明显."""
    (start, end), text = match.span("name"), match.string
    if NO_SURNAME.fullmatch(match["name"]):
        return 2
    pairs = text[max(start - 1, 0) : start + 1], text[end - 1 : end + 1]
    return sum(len(pair) == 2 and is_chinese_word(pair) for pair in pairs)


def _is_surely_a_name(match: re.Match[str]) -> bool:
    name = match["name"]
    if HAN.search(name):
        return bool(match["title"]) or len(name) > 2 or not _chinese_sides(match)
    # Mr Long White may have a long white scar.
    is_plain = name[1:].islower() and all(map(words.is_ordinary, re.findall(r"\w+", name)))
    is_word = name.isalpha() and name[1:].islower() and len(name) < 7
    return not (is_plain or is_word)


def _is_clinical(match: re.Match[str]) -> bool:
    """Whether a word that is also a part of the patient's name is used here as a clinical one."""
    word, text = match[0], match.string
    if EPONYM_GOES_ON.match(text, match.end()):
        return True
    if word.islower():
        return words.is_ordinary(word) or len(word) < 4
    opens = re.search(r"(?:^|[.:;\n])\s*$", text[max(match.start() - 5, 0) : match.start()])
    following = re.match(r"[ -]([a-z]+)", text[match.end() :])
    describes = following and not re.fullmatch("ha[sd]|is|was|[a-z]+ed|reports|says", following[1])
    return bool(opens and describes and words.is_ordinary(word) and not words.is_eponym(word))


def _is_date(match: re.Match[str]) -> bool:
    is_bare = match["short"] and match.start("short") == match.start()
    return not (
        is_bare and _READINGS.search(match.string, max(match.start() - 60, 0), match.start())
    )


def _marked(text: str, spans: Iterable[Span]) -> str:
    for start, end in spans:
        text = text[:start] + GAP * (end - start) + text[end:]
    return text


def _without(
    pattern: re.Pattern[str], text: str, applies: Callable[[re.Match[str]], bool] = bool
) -> str:
    return pattern.sub(lambda match: GAP * len(match[0]) if applies(match) else match[0], text)


def _closed(text: str) -> str:
    """Closes the gaps, with the punctuation that only joined what is gone."""
    joint = r"[ \t\u3000,;:/，；：、]"
    for _ in range(2):  # a bracket may hold several gaps, and stand between others
        text = re.sub(rf"\0(?:{joint}*\0)*", GAP, text)
        text = re.sub(r"[(（<] *\0 *[)）>]", GAP, text)
    text = re.sub(rf"(?m)(^|[.。] ?){joint}*\0(?:{joint}|[.。\0])*", r"\1", text)
    text = re.sub(r"[ ,，]*\0 *(?=[.,;:)。，；：）]|$)", "", text, flags=re.MULTILINE)
    text = re.sub(rf"(?<={_H}|[，；：]) *\0 *| *\0 *(?={_H})", "", text)
    lines = (line.strip() for line in re.sub(r" *\0 *", " ", text).splitlines())
    return "\n".join(line for line in lines if line)
