"""Withdrawing patients from a pilot, whose signed reports must still reach the archive."""

from collections.abc import Collection

from eyescribe.pilot.history import History
from eyescribe.settings import Settings
from eyescribe.tracking.leases import Leases
from eyescribe_data.privacy.patients import Patient
from eyescribe_data.privacy.withdrawal import Withdrawn


def withdraw_from_pilot(
    settings: Settings,
    history: History,
    patients: Collection[Patient],
    pictures: Collection[str] = (),
) -> tuple[int, list[str]]:
    """Erase patients from the pilot's history, and keep them out.

    Returns how many studies were erased, and what the user has to know.
    """
    with Leases(settings).turn("pilot-withdrawal", ""):  # S3 has no locks
        history.withdraw(patients, pictures)
    erased, waiting = history.erase_withdrawn()
    history.folder.erase_old_versions(history.folder / Withdrawn.FILE)
    notes = {
        "Signed reports that the archive has stay there, as part of the patient's record.": erased,
        f"{waiting} signed report(s) have not reached the archive. Their studies are hidden now, "
        "and the service erases each once it has sent it.": waiting,
    }
    return erased, [note for note, count in notes.items() if count]
