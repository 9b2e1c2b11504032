"""`dataset build` on a synthetic raw export, with real OCR, against its truth."""

import argparse
import json
import logging
import sys
import tempfile
import time
from pathlib import Path

from eyescribe.cluster.pool import FileWork
from eyescribe.settings import Settings, guard_this_process
from eyescribe_data import DatasetStore
from eyescribe_data.building.build import Options, build_dataset
from eyescribe_data.imports import Import
from eyescribe_data.privacy.keys import Keyring


def main() -> None:
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from raw_export import score_build, write_export

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=60)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="a folder for the export and its review")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("eyescribe_data").setLevel(logging.INFO)
    guard_this_process()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        truth = write_export(folder / "raw", arguments.patients, arguments.seed)
        options = Options(review=folder / "review")
        store = DatasetStore(scratch, Keyring(folder))
        run, start = FileWork(Settings.from_environment()), time.perf_counter()
        built = build_dataset(Import(store, "raw"), folder / "raw", options, run)
        figures = {"seconds": round(time.perf_counter() - start), **score_build(built, truth)}
    print(json.dumps(figures, indent=2, sort_keys=True))


if __name__ == "__main__":
    main()
