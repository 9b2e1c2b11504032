"""A clinical report to one de-identified text for each eye."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import east_asian_width

from eyescribe_data.building import doppler
from eyescribe_data.building.identifiers import Identity
from eyescribe_data.building.ocr import INSTALL_OCR, Reader, TextLine
from eyescribe_data.building.sections import sections_of
from eyescribe_data.building.sides import divide
from eyescribe_data.building.wording import Abbreviations, without_sizes
from eyescribe_data.errors import InputError
from eyescribe_data.fields import MAX_REPORT_CHARACTERS
from eyescribe_data.files import read_text
from eyescribe_data.images import open_image
from eyescribe_data.importers.tables import ENCODING_REMEDY
from eyescribe_data.record import EYES, Eye
from eyescribe_data.text import HAN, Language, normalise

# A sentence with none of these is no finding, and may be a signature or an address.
_CLINICAL = re.compile(
    "眼|球|体|膜|回声|透声|光[点团带斑]|血|见|探及|异常|正常|动度|运动|混浊|浑浊|脱|肿|视|腔|壁|信号|建议|术"
    "|占位|异物|硅油|机化|钙化|隆起|边界|形态|前房|黄斑|白内障|临床|复查|随[访诊]|[CP]?DFI|PW"
    "|vitre|retin|choroi|scler|echo|globe|eye|ocular|lens|wall|membran|flow|signal|normal|mass"
    "|detach|opaci|ha?emorrh|lesion|disc|nerve|macul|pole|ax[ie]|staphyl|mobil|movement|reflect"
    "|orbit|chamber|oil|foreign|calci|follow|recommend|cataract|float|band|clear|unremarkable",
    re.IGNORECASE,
)
_FULL_WIDTH = str.maketrans(":?", "：？")
# A clock position is part of a finding. Another number is a size or an id that slipped through.
_NUMBER = re.compile(r"\d(?![\d:~至-]* ?(?:点|时|o'?clock))")


@dataclass
class Report:
    identity: Identity = field(default_factory=Identity)
    original: str = field(default="", repr=False)
    """As it was read, for the review page."""
    texts: dict[Eye, str] = field(default_factory=dict)
    measurements: dict[Eye, list[doppler.Measurement]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ReportReader:
    export: Path
    reader: Reader | None
    encoding: str
    abbreviations: Abbreviations

    def __call__(self, pages: Sequence[str]) -> Report:
        try:
            lines = [line for page in pages for line in self._lines(self.export / page)]
        except InputError as error:
            return Report(doubts=[str(error)])
        return understand(lines, self.abbreviations)

    def _lines(self, page: Path) -> list[TextLine]:
        if page.suffix.lower() == ".txt":
            return typed(read_text(page, self.encoding, ENCODING_REMEDY))
        if not self.reader:
            raise InputError(f"It is a picture, and was not read. {INSTALL_OCR}")
        return self.reader.read(open_image(page)[1])


def typed(text: str) -> list[TextLine]:
    return [
        TextLine(line, sum(1 if east_asian_width(c) in "WF" else 0.5 for c in line))
        for line in text[: MAX_REPORT_CHARACTERS + 1].replace("\0", "").splitlines(keepends=True)
    ]


def understand(lines: Sequence[TextLine], abbreviations: Abbreviations) -> Report:
    if sum(len(line.text) for line in lines) > MAX_REPORT_CHARACTERS:
        return Report(doubts=[f"It exceeds {MAX_REPORT_CHARACTERS:,} characters."])
    lines = [line._replace(text=_plain(line.text)) for line in lines]
    original = "\n".join(line.text for line in lines)
    identity = Identity.of(original)
    sections = sections_of(lines)
    report = Report(identity, original, doubts=sections.doubts)
    # Any Chinese decides: Doppler values alone can outnumber a short report's characters.
    chinese = any(HAN.search(text) for _, text in sections.texts)
    language: Language = "zh" if chinese else "en"
    sentences: dict[Eye, list[list[str]]] = {eye: [] for eye in EYES}
    for kind, text in sections.texts:
        divided = divide(identity.remove(text), description=kind == "description")
        report.doubts += divided.doubts
        for eye in EYES:
            sentences[eye] += divided.sentences[eye]

    for eye in EYES:
        report.measurements[eye] = doppler.in_report(" ; ".join(map(" ".join, sentences[eye])))
        written = [_sentence(clauses, language, abbreviations) for clauses in sentences[eye]]
        written = list(dict.fromkeys(filter(None, written)))
        report.texts[eye] = ("" if language == "zh" else " ").join(written)
        report.doubts += [f"{s!r} may be no finding." for s in written if not _CLINICAL.search(s)]
        report.doubts += [f"{s!r} holds a number." for s in written if _NUMBER.search(s)]
        report.doubts += filter(None, [identity.doubt(report.texts[eye])])
    left, right = report.measurements.values()
    for measurement in [m for m in left + right if m in left and m in right]:
        measurement.doubt = "The report does not say which eye it is of."
    report.doubts = list(dict.fromkeys(report.doubts))
    return report


def _plain(line: str) -> str:
    numbered = re.sub("[①-⑳]", ";", line.replace("\t", "  "))  # NFKC would make digits of them
    return normalise(numbered).strip()


def _sentence(clauses: list[str], language: Language, abbreviations: Abbreviations) -> str:
    kept = (" ".join(without_sizes(doppler.without_values(c)).split()) for c in clauses)
    kept = (clause.strip(":、 ") for clause in kept if re.search(r"\w", clause))
    if language == "zh":
        text = re.sub(r"(?<![A-Za-z]) | (?![A-Za-z])", "", "，".join(kept)).translate(_FULL_WIDTH)
    else:
        text = ", ".join(kept)
    text = abbreviations.expand(text, language)
    if not text:
        return ""
    end = "" if text[-1] in "?？" else "。" if language == "zh" else "."
    return text[0].upper() + text[1:] + end
