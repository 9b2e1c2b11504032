"""The lines of a typed report, from plain text or from a PDF, in the form that OCR gives."""

import threading
from collections.abc import Callable
from unicodedata import east_asian_width

from PIL import Image

from eyescribe_data.errors import InputError
from eyescribe_data.fields import MAX_REPORT_CHARACTERS
from eyescribe_data.ocr import INSTALL_OCR, TextLine

MAX_PDF_PAGES = 20
SCAN_PIXELS = 1800
"""The longer side at which a scanned page is read: about 150 dots an inch."""
STAMP_CHARACTERS = 40
"""A page with a picture and less text than this is a scan, perhaps with a stamp or a number."""

_pdfium = threading.Lock()
"""PDFium may be used by one thread at a time, even for different documents."""


def typed(text: str) -> list[TextLine]:
    return [
        TextLine(line, sum(1 if east_asian_width(c) in "WF" else 0.5 for c in line))
        for line in text[: MAX_REPORT_CHARACTERS + 1].replace("\0", "").splitlines(keepends=True)
    ]


def pdf_lines(
    content: bytes, ocr: Callable[[Image.Image], list[TextLine]] | None
) -> list[TextLine]:
    lines = []
    for page in _pages(content):
        if isinstance(page, str):
            lines += typed(page)
        elif ocr:
            lines += ocr(page)
        else:
            raise InputError(f"It is a scanned PDF, and was not read. {INSTALL_OCR}")
    return lines


def _pages(content: bytes) -> list[str | Image.Image]:
    import pypdfium2 as pdfium

    def read(page: pdfium.PdfPage) -> str | Image.Image:
        text = page.get_textpage().get_text_range()
        pictures = page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])
        if not text.strip() or (len(text) < STAMP_CHARACTERS and any(pictures)):
            return page.render(SCAN_PIXELS / max(page.get_size())).to_pil().convert("RGB")
        return text.replace("\ufffe", "")  # PDFium's mark for a hyphen at the end of a line

    try:
        with _pdfium, pdfium.PdfDocument(content) as document:
            if len(document) > MAX_PDF_PAGES:
                raise InputError(f"The PDF has more than {MAX_PDF_PAGES} pages. Keep the report's.")
            return [read(page) for page in document]
    except pdfium.PdfiumError:
        raise InputError("The PDF is damaged or needs a password. Export it again.") from None
