"""The `user` and `pilot` functions: who may sign, and what they have signed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from eyescribe.api.calls import checked, listed, open_settings, optional_path
from eyescribe.api.importing import ImportResult
from eyescribe.pilot.history import History
from eyescribe.scoring.display import Shown, TextTable
from eyescribe.serving.users import Users
from eyescribe.settings import Settings
from eyescribe_data import DatasetStore, InputError
from eyescribe_data.fields import parse_id
from eyescribe_data.imports import Import
from eyescribe_data.privacy.keys import Keyring
from eyescribe_data.privacy.patients import Patient, source_named
from eyescribe_data.succession import mode_of

if TYPE_CHECKING:
    from eyescribe.pilot.summary import Summary


@checked
def user_add(name: str) -> Shown:
    """Issue a personal token, and print it once."""

    user, token = Users(open_settings().storage).add(name)
    return Shown(
        {"name": user.name, "token": token},
        f"Give this token to {user.name} alone. It cannot be shown again.",
        token,
    )


@checked
def user_revoke(name: str) -> Shown:
    """End a token. A running service refuses its next request."""

    user = Users(open_settings().storage).revoke(name)
    return Shown({"name": user.name, "revoked": True}, f"The token of {user.name} is revoked.")


@checked
def user_list() -> Shown:
    """List the users, with the days on which their tokens were issued and revoked."""

    every = Users(open_settings().storage).every()
    days = ((u.name, u.issued, u.revoked) for u in every)
    rows = [[name, *(t.astimezone().date() if t else "" for t in own)] for name, *own in days]
    shown = {"name", "issued", "revoked"}
    return Shown(
        {"users": [user.model_dump(mode="json", include=shown) for user in every]},
        TextTable(["User", "Issued", "Revoked"], rows),
    )


def _history(settings: Settings, key: str | Path | None) -> History:

    settings.storage.require()
    if not (history := History(settings, Keyring(settings.home, optional_path(key)))).exists():
        raise InputError(f"{settings.storage} has no pilot. Start one with `serve --archive`.")
    return history


@checked
def pilot_summary(*, key: str | Path | None = None) -> "Summary":
    """Show how much the drafts were changed, by week and model version."""
    from eyescribe.pilot.summary import summarise

    return summarise(_history(open_settings(), key))


@checked
def pilot_import(
    name: str,
    *,
    append: bool = False,
    replace: bool = False,
    skip_bad_rows: bool = False,
    model: str | None = None,
    key: str | Path | None = None,
) -> ImportResult:
    """Turn the signed reports and saved corrections into a dataset version."""
    from eyescribe.pilot.training_data import import_history

    history = _history(settings := open_settings(), key)
    store = DatasetStore(str(settings.storage), history.keys)
    target = Import(store, name, mode=mode_of(append, replace), skip_bad_rows=skip_bad_rows)
    return ImportResult.of_import(import_history(history, target, model))


@checked
def pilot_withdraw(
    patient: str | Sequence[str], *, source: str = "own", key: str | Path | None = None
) -> Shown:
    """Erase a patient from the pilot and keep them out. `dataset withdraw` does this too."""
    from eyescribe.erasure.pilot import withdraw_from_pilot

    history = _history(settings := open_settings(), key)
    named = [Patient.of(parse_id(one), source_named(source)) for one in listed(patient)]
    erased, notes = withdraw_from_pilot(settings, history, named)
    notes.append("If a dataset has this patient too, run `eyescribe dataset withdraw` on it.")
    return Shown({"erased": erased, "warnings": notes}, f"Erased {erased} studies from the pilot")
