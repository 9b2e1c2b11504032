"""How long the worklist takes with 20 open studies, and with few or many signed ones.

python benchmarks/worklist_scale.py [SIGNED…]
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from eyescribe.pilot.drafting import HEADER_TAGS
from eyescribe.pilot.events import Draft, EyeDraft, Header, Sent, Signed
from eyescribe.pilot.history import History
from eyescribe.serving.worklist_index import WorklistIndex
from eyescribe.settings import Settings
from eyescribe_data.storage import Location

OPEN, REQUESTS = 20, 200


def add_study(history: History, number: int, is_signed: bool) -> None:
    name = history.key.pseudonym("study", str(number))
    tags = dict.fromkeys(HEADER_TAGS, "") | {"PatientID": str(number), "StudyDate": "20240301"}
    header = history.key.encrypted(Header(tags=tags, images=[]).model_dump_json().encode())
    draft = Draft(
        patient=name, header=header.decode(), instances="", model="ward", version="1",
        language="en", lexicon="", shadow=False, in_training=False, held=[],
        eyes={"left": EyeDraft(frames=[], report="Drusen.", urgent=[], caveats=[])},
    )  # fmt: skip
    signed = Signed(signer="A", draft=1, texts={"left": "Drusen."}, opened=None, files=("", ""))
    study = history.study(name)
    for event in (draft, signed, Sent()) if is_signed else (draft,):
        study.add(event)


def main(*sizes: str) -> None:
    for signed in map(int, sizes or ("500", "50000")):
        with tempfile.TemporaryDirectory() as home:
            settings = Settings(Path(home), Location.of(home), "")
            history = History(settings)
            for number in range(signed + OPEN):
                add_study(history, number, number >= OPEN)
            index, started = WorklistIndex(History(settings), shadow=False), time.perf_counter()
            index.prepare()
            first, seconds = time.perf_counter() - started, dict[str, float]()
            for search in ("", "4711"):
                times = []
                for _ in range(REQUESTS):
                    started = time.perf_counter()
                    assert index.find(search).open == OPEN
                    times.append(time.perf_counter() - started)
                seconds[search] = median(times)
            listing, searching = (f"{1000 * one:.1f} ms" for one in seconds.values())
            print(f"{signed} signed: list {listing}, search {searching}, start {first:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
