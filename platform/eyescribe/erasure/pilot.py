"""Withdrawing patients from a pilot, whose signed reports must still reach the archive."""

from collections.abc import Collection

from eyescribe.pilot.history import History
from eyescribe.settings import Settings
from eyescribe.tracking.leases import Leases
from eyescribe_data.fields import parse_id


def withdraw_from_pilot(
    settings: Settings, history: History, patients: Collection[str], pictures: Collection[str] = ()
) -> tuple[int, list[str]]:
    """Returns how many studies were erased, and what the user has to know."""
    with Leases(settings).turn("pilot-withdrawal", ""):  # S3 has no locks
        history.withdraw([*map(parse_id, patients)], pictures)
    erased, waiting = history.erase_withdrawn()
    notes = {
        "Signed reports that the archive has stay there, as part of the patient's record.": erased,
        f"{waiting} signed report(s) have not reached the archive. Their studies are hidden now, "
        "and the service erases each once it has sent it.": waiting,
    }
    return erased, [note for note, count in notes.items() if count]
