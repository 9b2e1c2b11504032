"""A signed report in the forms that leave: a DICOM structured report, a PDF, and FHIR."""

import base64
import io
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import highdicom as hd
from pydicom import Dataset, uid
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import cidfonts, pdfmetrics, ttfonts
from reportlab.platypus import Paragraph, SimpleDocTemplate

from eyescribe.pilot.events import Draft, Header, Signed
from eyescribe_data.archive.reports import LATERALITY_CODES
from eyescribe_data.archive.sources import with_tags
from eyescribe_data.record import Eye
from eyescribe_data.summaries.pages import chinese_font

CHARACTER_SET = "ISO_IR 192"
"""UTF-8. In DICOM's default set, Chinese silently becomes question marks."""
SERIES_NUMBERS = 9001, 9002
_TITLE = "18748-4", "LN", "Diagnostic Imaging Report"
_SIDES = {"left": ("7771000", "SCT", "Left"), "right": ("24028007", "SCT", "Right")}
_READERS_FONT = "STSong-Light"
"""Not embedded: a PDF reader shows it with a Chinese font of its own."""

# Each is in English and in Chinese.
_WORDS = {
    "title": ("Ophthalmic imaging report", "眼科影像报告"),
    "patient": ("Patient: {}, ID {}, born {}", "患者：{}，编号 {}，出生日期 {}"),
    "study": ("Study of {}, accession number {}", "检查日期 {}，检查号 {}"),
    "amendment": (
        "Amendment {}. It replaces the earlier reports.",
        "第 {} 次修订，取代此前的报告。",
    ),
    "left": ("Left eye", "左眼"),
    "right": ("Right eye", "右眼"),
    "signed": ("Signed by {} on {}", "签署人：{}，签署时间：{}"),
    "model": ("{}, version {}", "{}，版本 {}"),
    "notice": (
        "The draft of this report came from a research model ({}), which is not a medical device. "
        "{} reviewed and signed it.",
        "本报告的草稿由研究用模型（{}）生成，该模型不是医疗器械。{}已审核并签署。",
    ),
}


def person_name(name: str) -> str:
    """A DICOM name as people write it, in Chinese if it has that form."""
    scripts = name.split("=")
    parts = [part for part in ([*scripts, ""][1] or scripts[0]).split("^") if part]
    return ("" if all(part >= "\u2e80" for part in parts) else " ").join(parts)


def shown_day(day: str) -> str:
    with suppress(ValueError):
        return date.fromisoformat(day).isoformat()
    return day


@dataclass(frozen=True, repr=False)
class SignedReport:
    header: Header
    draft: Draft
    signed: Signed
    earlier: list[Signed]
    """Those that it amends."""

    def _say(self, key: str, *values: object) -> str:
        return _WORDS[key][self.draft.language == "zh"].format(*(v or "–" for v in values))

    @property
    def notice(self) -> str:
        name, number = self.draft.model, self.draft.version
        model = self._say("model", name, number) if number else name
        return self._say("notice", model, self.signed.signer)

    def _series(self, kind: int) -> str:
        """A study's amendments join the series of its first report."""
        return uid.generate_uid(entropy_srcs=[self.header.tags["StudyInstanceUID"], f"{kind}"])

    def _referred(self, kind: str, series: str, instance: str) -> Dataset:
        """Without the patient's tags, since highdicom refuses values that devices do write."""
        file = with_tags(Dataset(), dict.fromkeys(self.header.tags, ""))
        file.StudyInstanceUID = self.header.tags["StudyInstanceUID"]
        file.SOPClassUID, file.SeriesInstanceUID, file.SOPInstanceUID = kind, series, instance
        return file

    def _own_tags(self, kind: int) -> dict[str, Any]:
        signed = self.signed.time.astimezone()
        return {
            "series_instance_uid": self._series(kind),
            "series_number": SERIES_NUMBERS[kind],
            "sop_instance_uid": self.signed.files[kind],
            "instance_number": len(self.earlier) + 1,
            "series_description": "EyeScribe signed report",
            "manufacturer": "EyeScribe",
            "software_versions": version("eyescribe"),
            "specific_character_set": CHARACTER_SET,
            "content_date": signed.date(),
            "content_time": signed.time(),
        }

    def structured(self) -> Dataset:
        predecessors = [
            self._referred(uid.ComprehensiveSRStorage, self._series(0), signed.files[0])
            for signed in self.earlier
        ]
        file = hd.sr.ComprehensiveSR(
            evidence=[self._referred(*image) for image in self.header.images],
            content=self._content(),
            is_complete=True,
            is_final=True,
            is_verified=True,
            verifying_observer_name=self.signed.signer,
            verifying_organization=self.header.tags["InstitutionName"] or "Unknown",
            previous_versions=predecessors or None,
            **self._own_tags(0),
        )
        [observer] = file.VerifyingObserverSequence
        observer.VerificationDateTime = f"{self.signed.time.astimezone():%Y%m%d%H%M%S%z}"
        return self._finished(file)

    def _finished(self, file: Dataset) -> Dataset:
        file.TimezoneOffsetFromUTC = f"{self.signed.time.astimezone():%z}"
        return with_tags(file, self.header.tags)

    def _content(self) -> Dataset:
        code, text, context = hd.sr.CodedConcept, hd.sr.TextContentItem, "HAS OBS CONTEXT"
        items = [
            hd.sr.PnameContentItem(
                code("121008", "DCM", "Person Observer Name"), self.signed.signer, context
            ),
            text(code("111001", "DCM", "Algorithm Name"), self.draft.model, context),
            text(code("111003", "DCM", "Algorithm Version"), self.draft.version or "–", context),
            *(self._findings(eye) for eye in self.signed.texts),
            # An import passes over this title, and so no model learns to write the notice.
            text(code("121065", "DCM", "Procedure Description"), self.notice, "CONTAINS"),
        ]
        root = hd.sr.ContainerContentItem(code(*_TITLE), is_content_continuous=False)
        root.ContentSequence = hd.sr.ContentSequence(items)
        return root

    def _findings(self, eye: Eye) -> hd.sr.ContentItem:
        code = hd.sr.CodedConcept
        section = hd.sr.ContainerContentItem(
            code("59776-5", "LN", "Findings"), False, relationship_type="CONTAINS"
        )
        laterality = code(LATERALITY_CODES[0], "SCT", "Laterality")
        finding = code("121071", "DCM", "Finding")
        section.ContentSequence = hd.sr.ContentSequence(
            [
                hd.sr.CodeContentItem(laterality, code(*_SIDES[eye]), "HAS CONCEPT MOD"),
                hd.sr.TextContentItem(finding, self.signed.texts[eye], "CONTAINS"),
            ]
        )
        return section

    def encapsulated(self) -> Dataset:
        file = hd.SOPClass(
            study_instance_uid=self.header.tags["StudyInstanceUID"],
            sop_class_uid=uid.EncapsulatedPDFStorage,
            modality="DOC",
            transfer_syntax_uid=uid.ExplicitVRLittleEndian,
            **self._own_tags(1),
        )
        file.ConversionType, file.BurnedInAnnotation = "WSD", "YES"
        file.AcquisitionDateTime, file.VerificationFlag = "", "VERIFIED"
        file.DocumentTitle = self._say("title")
        file.ConceptNameCodeSequence = [hd.sr.CodedConcept(*_TITLE)]
        file.MIMETypeOfEncapsulatedDocument = "application/pdf"
        file.EncapsulatedDocument = content = self._pdf()
        file.EncapsulatedDocumentLength = len(content)
        return self._finished(file)

    def _pdf(self) -> bytes:
        tags, signed, say = self.header.tags, self.signed, self._say
        patient = person_name(tags["PatientName"]), tags["PatientID"]
        lines = [
            (say("title"), 17, 0),
            (say("patient", *patient, shown_day(tags["PatientBirthDate"])), 10, 12),
            (say("study", shown_day(tags["StudyDate"]), tags["AccessionNumber"]), 10, 0),
        ]
        lines += [(say("amendment", len(self.earlier)), 11, 12)] if self.earlier else []
        for eye, text in signed.texts.items():
            lines += [(say(eye), 13, 16), (text, 11, 4)]
        time = f"{signed.time.astimezone():%Y-%m-%d %H:%M %z}"
        lines += [(say("signed", signed.signer, time), 10, 24), (self.notice, 9, 6)]
        wrap = "CJK" if self.draft.language == "zh" else None
        story = [
            Paragraph(
                _marked_up(text),
                ParagraphStyle(
                    "", fontSize=size, leading=1.5 * size, spaceBefore=gap, wordWrap=wrap
                ),
            )
            for text, size, gap in lines
        ]
        content = io.BytesIO()
        SimpleDocTemplate(content, pagesize=A4, title=say("title"), author="EyeScribe").build(story)
        return content.getvalue()

    def fhir(
        self, study: str, pdf: bytes, patient_system: str, accession_system: str
    ) -> dict[str, Any]:
        """A DiagnosticReport of FHIR R4. All versions of a study's report have one id."""
        tags, signed = self.header.tags, self.signed
        texts = [f"{self._say(eye)}\n{text}" for eye, text in signed.texts.items()]
        patient = {
            "type": "Patient",
            "identifier": tags["PatientID"]
            and _identifier("MR", patient_system, tags["PatientID"]),
            "display": person_name(tags["PatientName"]) or "Unknown",
        }
        day = shown_day(tags["StudyDate"])
        accession = _identifier("ACSN", accession_system, tags["AccessionNumber"])
        request = {"type": "ServiceRequest", "identifier": accession}
        coding = {"system": "http://loinc.org", "code": _TITLE[0]}
        report = {
            "resourceType": "DiagnosticReport",
            "id": study,
            "meta": {"versionId": str(len(self.earlier) + 1)},
            "language": self.draft.language,
            "identifier": [_dicom_identifier(signed.files[0])],
            "basedOn": tags["AccessionNumber"] and [request],
            "status": "amended" if self.earlier else "final",
            "code": {"coding": [coding], "text": self._say("title")},
            "subject": {name: value for name, value in patient.items() if value},
            "effectiveDateTime": day if day != tags["StudyDate"] else None,
            "issued": signed.time.isoformat(timespec="seconds"),
            "resultsInterpreter": [{"type": "Practitioner", "display": signed.signer}],
            "imagingStudy": [{"identifier": _dicom_identifier(tags["StudyInstanceUID"])}],
            "conclusion": "\n\n".join([*texts, self.notice]),
            "presentedForm": [
                {"contentType": "application/pdf", "data": base64.b64encode(pdf).decode()}
            ],
        }
        return {name: value for name, value in report.items() if value}  # FHIR allows none empty


def _identifier(kind: str, system: str, value: str) -> dict[str, Any]:
    coding = {"system": "http://terminology.hl7.org/CodeSystem/v2-0203", "code": kind}
    return {"type": {"coding": [coding]}, "system": system, "value": value}


def _dicom_identifier(value: str) -> dict[str, str]:
    return {"system": "urn:dicom:uid", "value": f"urn:oid:{value}"}


@cache
def _fonts() -> list[ttfonts.TTFont]:
    """Those to embed: DejaVu Sans, and a Chinese one if this machine has it as TrueType."""
    import matplotlib

    fonts = []
    for file in (Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), chinese_font()):
        with suppress(ttfonts.TTFError):
            fonts += [ttfonts.TTFont(Path(file).stem, file)] if file else []
    for font in (*fonts, cidfonts.UnicodeCIDFont(_READERS_FONT)):
        pdfmetrics.registerFont(font)
    return fonts


def _font_of(character: str) -> str | None:
    code = ord(" " if character.isspace() else character)
    own = (font.fontName for font in _fonts() if code in font.face.charToGlyph)
    return next(own, _READERS_FONT if character.encode("gbk", "ignore") else None)


def unprintable(text: str) -> list[str]:
    """The characters that no font has, and that the PDF therefore shows by their numbers."""
    return [one for one in dict.fromkeys(text) if not (one.isascii() or _font_of(one))]


def _marked_up(text: str) -> str:
    """Each character in a font that has it. One that none has is written as its number."""
    shown = "".join(c if _font_of(c) else f"[U+{ord(c):04X}]" for c in text)
    runs = ((font, escape("".join(run))) for font, run in groupby(shown, _font_of))
    return "".join(f'<font name="{font}">{run}</font>' for font, run in runs).replace("\n", "<br/>")
