"""The time and the driver's peak memory of `eyescribe import`, at two sizes."""

import argparse
import json
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import psutil

from commands import scratch_home, start
from eyescribe.settings import Settings
from eyescribe_data import phantoms
from eyescribe_data.documents import to_csv

PHANTOMS = 200


def write_files(folder: Path, records: int) -> Path:
    """Every record has a file of its own. The pictures and reports repeat."""
    rows = []
    folder.mkdir()
    for n, record in zip(range(records), cycle(phantoms.generate(PHANTOMS, "zh")), strict=False):
        (folder / f"{n}.jpg").write_bytes(record.images[0])
        rows.append([f"p{n // 2}", f"{n}.jpg", record.report, ",".join(record.keywords)])
    (folder / "t.csv").write_bytes(to_csv(["patient_id", "image", "report", "keywords"], rows))
    return folder / "t.csv"


def measure(table: Path, settings: Settings) -> dict[str, int]:
    started, peak = time.perf_counter(), 0
    with start(settings, "import", str(table), "--name=scale", "--json") as driver:
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, driver.memory_info().rss)
            time.sleep(0.05)
        result = json.load(driver.stdout)
    seconds = round(time.perf_counter() - started)
    return {"records": result["records"], "seconds": seconds, "driver_peak_mib": peak >> 20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[5_000, 50_000])
    for records in parser.parse_args().records:
        with scratch_home() as settings:
            table = write_files(settings.home / "files", records)
            print(json.dumps(measure(table, settings)), flush=True)


if __name__ == "__main__":
    main()
