"""A record's labels: the findings that its report states, its keywords and its grades."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

from pydantic import ValidationError

from eyescribe_data.documents import Section
from eyescribe_data.findings.lexicon import Finding, Lexicon, load_lexicon
from eyescribe_data.findings.reader import Reader, StatedFindings
from eyescribe_data.privacy.sharing import MIN_PATIENTS, common
from eyescribe_data.record import Entry
from eyescribe_data.text import HAN, Language

_NORMAL = re.compile(
    r"^(?:no|none|nil|absent|negative|0|wnl|无|否|阴性)$|^no |\b(?:normal|healthy|unremarkable)\b"
    r"|正常|^未见|^无(?:明显|异常|阳性)",
    re.IGNORECASE,
)
"""A keyword or a band that says that nothing was found."""
_HEALTHY = r"(?i)(?:normal|healthy)(?: (?:fundus|retina|eyes?))?|正常(?:眼底)?|眼底正常"
_NUMBERING = re.compile(r"^\d+\W*_?(?=\D)")
_ABSENCE = re.compile(r"(?i)\b(?:image|view|perception|reflex|tension|pressure|not)\b|不正常|光感")
"""With these words, a label that looks normal is not, as in "no view" or "not normal"."""
_SEVERITY = re.compile(
    r"(?:(mild (?!to )|轻度)|(mild to moderate |轻中度)|(moderate (?!to )|中度)"
    r"|(moderate to severe |中重度)|(severe |重度))(?P<rest>.+)"
)


class Scale(NamedTuple):
    """Findings that exclude each other and have an order."""

    name: str
    levels: Sequence[str | None]
    """From the lowest up, the finding that each level stands for, if any."""
    bands: Sequence[str] = ()
    """The names of the levels, if a spec declared them. Otherwise it is a lexicon's scale."""


def rare_keywords(
    entries: Sequence[Entry], language: Language, least: int = MIN_PATIENTS
) -> set[str]:
    """The keywords of too few patients to leave the site. Built-in findings name nobody."""
    shared = common(((entry.patient, entry.keywords) for entry in entries), least)
    name_of = load_lexicon(None).reader(language).name_of
    return {k for entry in entries for k in entry.keywords if k not in shared and not name_of(k)}


def declared_grades(entries: Iterable[Entry]) -> dict[str, list[str]]:
    """The bands of each, by its name."""
    return {grade["name"]: grade["bands"] for entry in entries for grade in entry.grades}


class LabelScheme(Section):
    """How the records of one dataset are labelled. A bundle keeps that of its training data."""

    language: Language
    lexicon: Lexicon | None
    """It has a finding for each keyword and band too. None for a model that writes no reports."""
    grades: dict[str, list[str]]

    @classmethod
    def of(
        cls,
        training: Sequence[Entry],
        language: Language,
        lexicon: Lexicon | None,
        rare: Collection[str] = (),
    ) -> "LabelScheme":
        grades = declared_grades(training)
        if lexicon:
            keywords = sorted({k for entry in training for k in entry.keywords if k not in rare})
            added = [*_new_bands(grades, lexicon, language), *((k, None) for k in keywords)]
            lexicon = _extended(lexicon, language, added)
        return cls(language=language, lexicon=lexicon, grades=grades)

    @cached_property
    def read(self) -> Reader:
        assert self.lexicon
        return self.lexicon.reader(self.language)

    def finding_of(self, wording: str) -> str | None:
        """The name of the finding that a keyword stands for."""
        if not self.lexicon:
            return wording
        return self.read.name_of(wording) or self._names.get(wording.lower())

    @cached_property
    def _names(self) -> dict[str, str]:
        named = [(f, f.name(self.language)) for f in self.lexicon.findings] if self.lexicon else []
        return {w.lower(): name for f, name in named if name for w in f.en + f.zh}

    @cached_property
    def declared(self) -> list[Scale]:
        return [
            Scale(name, [self.finding_of(_band_wording(name, band)) for band in bands], bands)
            for name, bands in self.grades.items()
        ]

    @cached_property
    def _lexicon_scales(self) -> dict[str, list[str]]:
        return self.lexicon.scales(self.language) if self.lexicon else {}

    def scales(self, known: Collection[str]) -> list[Scale]:
        """The scales of a model that knows these findings."""
        scales = [
            s._replace(levels=[n if n in known else None for n in s.levels]) for s in self.declared
        ]
        governed = {name for scale in self.declared for name in self.governed(scale)}
        for parent, names in self._lexicon_scales.items():
            if len(levels := [n for n in names if n in known and n not in governed]) > 1:
                scales.append(Scale(parent, [None, *levels]))
        graded = {name for scale in scales for name in scale.levels}
        return scales + _by_adjective(name for name in known if name not in graded)

    def is_normal(self, label: str) -> bool:
        """Whether a label says that nothing is wrong, as "normal tension glaucoma" does not."""
        if any(label == s.levels[0] and _NORMAL.search(s.bands[0]) for s in self.declared):
            return True
        return says_normal(label, self.language)

    def all_clears(self, known: Collection[str]) -> set[str]:
        """The labels that call a whole record healthy. A scale's lowest grade does not."""
        graded = {name for scale in self.declared for name in scale.levels}
        return {name for name in known if self.is_normal(name) and name not in graded}

    def finding_graded(self, scale: Scale) -> str:
        """The name of the finding whose grades a scale has."""
        return self.finding_of(scale.name) or scale.name

    def governed(self, scale: Scale) -> set[str]:
        """The findings on which a declared grade has the last word, whatever a report says."""
        parent = self.finding_of(scale.name) if self.lexicon else None
        return {*filter(None, [parent, *scale.levels]), *self._lexicon_scales.get(parent or "", ())}

    def level_of(self, entry: Entry, scale: Scale) -> int | None:
        """A record's level on a scale. None if it lacks the grade, or has it on another scale."""
        if not scale.bands:
            return max(
                (n for n, name in enumerate(scale.levels) if name in entry.keywords), default=0
            )
        grades = (g for g in entry.grades if (g["name"], g["bands"]) == (scale.name, scale.bands))
        return next((scale.bands.index(grade["band"]) for grade in grades), None)

    def truth(self, entry: Entry) -> StatedFindings:
        """What a draft of this record should state. The entry may be `labelled` already."""
        stated = self.read(entry.report) if self.lexicon else {}
        for name in filter(None, map(self.finding_of, entry.keywords)):
            stated.setdefault(name, frozenset())
        for scale in self.declared:
            if (level := self.level_of(entry, scale)) is not None:
                sides = [stated.pop(name) for name in self.governed(scale) & stated.keys()]
                if graded := scale.levels[level]:
                    stated[graded] = frozenset().union(*sides)
        return stated

    def labelled(self, entry: Entry) -> Entry:
        """The entry with its labels as keywords: those of its own eye, and each scale's highest."""
        labels = set(of_eye(self.truth(entry), entry))
        for scale in self.declared:
            if self.level_of(entry, scale) is None:
                labels -= self.governed(scale)
        for names in self._lexicon_scales.values():
            labels -= set([name for name in names if name in labels][:-1])
        return entry._replace(keywords=sorted(labels))

    def statable(self, keywords: Iterable[str], known: Collection[str] = ()) -> list[str]:
        """The findings that these words stand for: by the lexicon, or else those in `known`."""
        if not self.lexicon:
            return sorted({*keywords} & {*known})
        return sorted(self.read("; ".join(self.finding_of(word) or word for word in keywords)))

    def grades_with(self, stated: Collection[str], grades: dict[str, str]) -> dict[str, str]:
        """A model's grades, made to agree with the findings that a clinician has chosen."""
        agreed = {}
        for name, levels, bands in self.declared:
            chosen = [band for band, level in zip(bands, levels, strict=True) if level in stated]
            if chosen or not levels[bands.index(grades[name])]:
                agreed[name] = chosen[-1] if chosen else grades[name]
        return agreed

    def told(self, entry: Entry) -> list[str]:
        """What a decoder is told of a `labelled` training record, so that it learns to obey.

        Where a declared grade and the report differ, that is the report's grade.
        """
        governed = {name for scale in self.declared for name in self.governed(scale)}
        return sorted({*of_eye(self.read(entry.report), entry), *(set(entry.keywords) - governed)})


@lru_cache(maxsize=2**12)
def says_normal(label: str, language: Language) -> bool:
    """Whether a keyword says that nothing was found, as "normal fundus" and "1 - No DR" do."""
    words = _words_of(label)
    if not _NORMAL.search(words) or _ABSENCE.search(words):
        return False
    return not load_lexicon(None).reader(language)(words)


def _words_of(label: str) -> str:
    return _NUMBERING.sub("", label).replace("_", " ")


def label_key(label: str, read: Reader) -> str:
    """What all wordings of one label share: a lexicon's name for it, without spaces or capitals."""
    words = _words_of(label)
    if re.fullmatch(_HEALTHY, words):
        return "normal"
    return re.sub(r"[\s-]", "", (read.name_of(words) or words).casefold())


def disease_named(label: str, read: Reader) -> str:
    """The lexicon's name for the one finding that a label states, or else the label itself."""
    mentions = read.mentions(_words_of(label))
    is_one = len(mentions) == 1 and mentions[0].status == "present"
    return mentions[0].finding if is_one else label


def without_opposites(keywords: Iterable[str]) -> list[str]:
    """These findings, with only the last of a sign's grades, such as "(+)" and "(-)"."""
    return list({re.sub(r"\s*[(（][-+±]+[)）]$", "", word): word for word in keywords}.values())


def _by_adjective(names: Iterable[str]) -> list[Scale]:
    """Keywords that differ only in their severity, and perhaps their spacing, are one scale."""
    families: dict[str, dict[int, str]] = defaultdict(dict)
    for name in sorted(names):
        if match := _SEVERITY.fullmatch(name):
            rank = next(n for n, adjective in enumerate(match.groups()) if adjective)
            families[re.sub(r"[ -]", "", match["rest"])].setdefault(rank, name)
    return [
        Scale(_SEVERITY.sub(r"\g<rest>", own[min(own)]), [None, *(own[n] for n in sorted(own))])
        for own in families.values()
        if len(own) > 1
    ]


def of_eye(stated: StatedFindings, entry: Entry) -> list[str]:
    """The findings without those that a report of both eyes gives only to the other."""
    return [
        name for name, sides in stated.items() if not (entry.eye and sides) or entry.eye in sides
    ]


def _band_wording(name: str, band: str) -> str:
    if band[0].isdigit():
        return f"{name} {band}".lower()
    return f"{band}{'' if HAN.match(band) else ' '}{name}".lower()


def _new_bands(
    grades: dict[str, list[str]], lexicon: Lexicon, language: Language
) -> Iterable[tuple[str, str | None]]:
    """The wordings that bands need, each with the finding that it grades, if the lexicon has it.

    A band below the first that the lexicon knows is too slight to be stated.
    """
    for name, bands in grades.items():
        wordings = [_band_wording(name, band) for band in bands]
        first = next((n for n, w in enumerate(wordings) if lexicon.synonyms(w, language)), 0)
        parent = name if lexicon.synonyms(name, language) else None
        for band, wording in list(zip(bands, wordings, strict=True))[first:]:
            if not _NORMAL.search(band):
                yield wording, parent


def _extended(
    lexicon: Lexicon, language: Language, added: Iterable[tuple[str, str | None]]
) -> Lexicon:
    read, urgent = lexicon.reader(language), lexicon.urgent(language)
    findings: dict[str, Finding] = {}
    known = {w.lower() for f in lexicon.findings if f.name(language) for w in f.en + f.zh}
    for wording, parent in added:
        if not (wording.lower() in known or read.name_of(wording) or _NORMAL.search(wording)):
            # "Total retinal detachment" is as urgent as the finding whose wording it holds.
            fields = {"urgent": not urgent.isdisjoint(read(wording)), "grade_of": parent}
            with suppress(ValidationError):  # it holds a full stop, so no report could state it
                findings.setdefault(
                    wording.lower(), Finding.model_validate({language: [wording]} | fields)
                )
    return Lexicon(findings=(*lexicon.findings, *findings.values()), signs=lexicon.signs)


def disagreements(entries: Sequence[Entry], language: Language) -> dict[str, str]:
    """The records whose report states another grade than they have, by id, and how they differ."""
    scheme, found = LabelScheme.of(entries, language, load_lexicon(None)), {}
    for entry in (entry for entry in entries if entry.report):
        stated = set(of_eye(scheme.read(entry.report), entry))
        denied = {m.finding for m in scheme.read.mentions(entry.report) if m.status == "absent"}
        for scale in scheme.declared:
            if (level := scheme.level_of(entry, scale)) is None:
                continue
            graded, parent = scale.levels[level], scheme.finding_of(scale.name)
            written = stated & scheme.governed(scale)
            # "Mild to moderate" agrees with both, and the bare finding with any grade of it.
            agrees = any(graded in (name, *_ends(name)) or name == parent for name in written)
            if written and not (graded and agrees):
                says = " and ".join(sorted(written))
            elif graded and not written and denied & scheme.governed(scale):
                says = f"no {scale.name}"
            else:
                continue
            found[entry.id] = f"graded {scale.bands[level]}, and says {says}"
    return found


def _ends(name: str) -> list[str]:
    """The two grades that a wording such as "mild to moderate cataract" lies between."""
    match = re.fullmatch(r"(\w+) to (\w+)( .+)|([轻中])([中重])(度.+)", name)
    low, high, rest = filter(None, match.groups()) if match else ("", "", "")
    return [low + rest, high + rest] if match else []
