"""A real Orthanc archive, and DICOM files as a hospital's devices write them."""

import io
import json
import re
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import requests
from pydicom import Dataset, dcmread, uid
from pydicom.dataset import FileMetaDataset

from eyescribe.cluster.local import free_port
from eyescribe_data.images import decode

PROGRAM = Path("/usr/sbin/Orthanc")
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
USER, PASSWORD = "eyescribe", "the archive's password"
CREDENTIALS = {"EYESCRIBE_ARCHIVE_USER": USER, "EYESCRIBE_ARCHIVE_PASSWORD": PASSWORD}
PHOTOGRAPH = uid.OphthalmicPhotography8BitImageStorage


class Orthanc:
    def __init__(self, folder, **settings):
        port = free_port()
        self.folder, self.address = folder, f"http://127.0.0.1:{port}"
        self.url = f"{self.address}/dicom-web"
        self.session = requests.Session()
        self.session.auth = USER, PASSWORD
        settings = {
            "HttpPort": port,
            "DicomServerEnabled": False,
            "RemoteAccessAllowed": False,
            "AuthenticationEnabled": True,
            "RegisteredUsers": {USER: PASSWORD},
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
            "Plugins": [str(PLUGIN)],
            "DicomWeb": {"Enable": True},
            "HttpThreadsCount": 12,
            "SyncStorageArea": False,
        } | settings
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "orthanc.json").write_text(json.dumps(settings))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with (self.folder / "orthanc.log").open("a") as log:
            command = [PROGRAM, "--verbose", self.folder / "orthanc.json"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        while self.process.poll() is None:
            with suppress(requests.ConnectionError):
                self.get("/system")
                return self
            time.sleep(0.05)
        raise RuntimeError((self.folder / "orthanc.log").read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get(self, route):
        (response := self.session.get(self.address + route, timeout=60)).raise_for_status()
        return response

    def add(self, *files):
        for file in files:
            address = f"{self.address}/instances"
            self.session.post(address, as_bytes(file), timeout=60).raise_for_status()

    def files(self, study, modality):
        query = {"StudyInstanceUID": study.uid, "Modality": modality}
        found = self.session.post(
            f"{self.address}/tools/find", json={"Level": "Instance", "Query": query}, timeout=60
        )
        contents = (self.get(f"/instances/{one}/file").content for one in found.json())
        return sorted((dcmread(io.BytesIO(c)) for c in contents), key=lambda f: f.InstanceNumber)

    def delete(self, study):
        [found] = self.session.post(f"{self.address}/tools/lookup", study.uid, timeout=60).json()
        self.session.delete(self.address + found["Path"], timeout=60).raise_for_status()

    def requests(self, pattern):
        """How many of those in its log match."""
        return len(re.findall(pattern, (self.folder / "orthanc.log").read_text(errors="replace")))


def as_bytes(file):
    file.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


def code(value, scheme, meaning):
    item = Dataset()
    item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, scheme, meaning
    return item


def text_item(text, meaning="Finding", relationship="CONTAINS"):
    item = Dataset()
    item.RelationshipType, item.ValueType, item.TextValue = relationship, "TEXT", text
    item.ConceptNameCodeSequence = [code("1", "99TEST", meaning)]
    return item


class Study:
    """Of a made-up patient. Each method gives one more of its files."""

    def __init__(self, number, name="Quillfeather^Zebedee", day=None, **tags):
        self.uid = uid.generate_uid(entropy_srcs=[f"study {number}"])
        self.made = 0
        self.tags = {
            "SpecificCharacterSet": "ISO_IR 192",
            "StudyInstanceUID": self.uid,
            "PatientName": name,
            "PatientID": f"MRN77{number:05}",
            "PatientBirthDate": "19470311",
            "AccessionNumber": f"ACC88{number:05}",
            "StudyDate": f"{day or date.today():%Y%m%d}",
            "StudyTime": "093000",
        } | tags

    def file(self, kind, modality, **tags):
        self.made += 1
        file = Dataset()
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        file.SOPClassUID, file.Modality, file.InstanceNumber = kind, modality, self.made
        file.SeriesInstanceUID = uid.generate_uid(entropy_srcs=[self.uid, f"series {self.made}"])
        file.SOPInstanceUID = uid.generate_uid(entropy_srcs=[self.uid, f"file {self.made}"])
        file.update(self.tags | tags)
        return file

    def image(self, pixels, eye="L", kind=PHOTOGRAPH, modality="OP", **tags):
        """`pixels` is an image file's content, or an array that may have several frames."""
        file = self.file(kind, modality, **({"ImageLaterality": eye} if eye else {}), **tags)
        pixels = np.asarray(decode(pixels) if isinstance(pixels, bytes) else pixels)
        colours = "RGB" if pixels.shape[-1] == 3 else "MONOCHROME2"
        file.set_pixel_data(pixels, colours, 8, generate_instance_uid=False)
        return file

    def report(self, *items, **tags):
        file = self.file(uid.BasicTextSRStorage, "SR", ValueType="CONTAINER", **tags)
        file.ContentSequence = [text_item(i) if isinstance(i, str) else i for i in items]
        return file

    def pdf(self, content, **tags):
        return self.file(uid.EncapsulatedPDFStorage, "DOC", EncapsulatedDocument=content, **tags)


def typed_pdf(*lines):
    from reportlab.pdfbase import cidfonts, pdfmetrics
    from reportlab.pdfgen.canvas import Canvas

    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
    page = Canvas(content := io.BytesIO())
    for number, line in enumerate(lines):
        page.setFont("Helvetica" if line.isascii() else "STSong-Light", 11)
        page.drawString(60, 780 - 18 * number, line)
    page.save()
    return content.getvalue()


@contextmanager
def in_front_of(orthanc, answer):
    """A proxy that gives Orthanc another archive's ways. It yields its DICOMweb address.

    `answer(request)` gives a status to refuse with, or None. Every type gets a charset.
    """

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if status := answer(self):
                self.send_error(status)
                return
            passed = {k: v for k, v in self.headers.items() if k in ("Accept", "Content-Type")}
            got = orthanc.session.request(
                self.command, orthanc.address + self.path, data=body, headers=passed
            )
            kind = got.headers.get("Content-Type", "")
            self.send_response(got.status_code)
            self.send_header("Content-Type", kind + "; charset=utf-8" * kind.endswith("json"))
            self.end_headers()
            self.wfile.write(got.content)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/dicom-web"
        finally:
            server.shutdown()
