"""What lets a model see its test records in training."""

from collections import defaultdict
from collections.abc import Iterable

from eyescribe_data.record import Record, Split

BY_NUMBER = (
    "Where there is no patient id, the ultrasound number stands in for it. "
    "Two visits of one patient may then be in different splits."
)


class Leakage:
    def __init__(self) -> None:
        self._patients: dict[str, set[Split]] = defaultdict(set)
        self._images: dict[bytes, dict[Split, str]] = defaultdict(dict)
        self._without_patient = 0

    def add(self, record: Record, pixel_digests: Iterable[bytes]) -> None:
        if record.patient_id:
            self._patients[record.patient_id].add(record.split)
        else:
            self._without_patient += 1
        for digest in pixel_digests:
            self._images[digest].setdefault(record.split, record.id)

    def warnings(self) -> list[str]:
        warnings = []
        if patients := [patient for patient, splits in self._patients.items() if len(splits) > 1]:
            warnings.append(
                f"There are {len(patients)} patient(s) in more than one split, first "
                f"{patients[0]}, which inflates scores. `--split patient` keeps each in one."
            )
        if images := [holders for holders in self._images.values() if len(holders) > 1]:
            holders = " and ".join(f"{record} ({split})" for split, record in images[0].items())
            warnings.append(
                f"There are {len(images)} identical image(s) in more than one split, first in "
                f"{holders}, which inflates scores. Keep one of each."
            )
        if self._without_patient:
            warnings.append(
                f"{self._without_patient} record(s) have no patient id. If two are of one "
                "patient, they may be in different splits."
            )
        return warnings
