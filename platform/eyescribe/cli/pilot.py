"""`user`, for those who may sign, and `pilot`, for what they have signed."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eyescribe.cli.console import AsJson, command, open_settings
from eyescribe.cli.datasets import Append, KeyFile, Name, Replace, SkipBadRows
from eyescribe.scoring.display import TextTable

if TYPE_CHECKING:
    from eyescribe.pilot.history import History
    from eyescribe.settings import Settings

users = typer.Typer(help="Issue and revoke personal tokens for the service.", no_args_is_help=True)
pilot = typer.Typer(help="Learn from the drafts that clinicians signed.", no_args_is_help=True)

Person = Annotated[str, typer.Argument(help="As signed reports are to show it.", metavar="NAME")]


@users.command()
def add(name: Person, as_json: AsJson = False) -> None:
    """Issue a personal token, and print it once."""
    with command(as_json) as output:
        from eyescribe.serving.users import Users

        user, token = Users(open_settings().storage).add(name)
        output.show(
            {"name": user.name, "token": token},
            f"Give this token to {user.name} alone. It cannot be shown again.",
            token,
        )


@users.command()
def revoke(name: Person, as_json: AsJson = False) -> None:
    """End a token. A running service refuses its next request."""
    with command(as_json) as output:
        from eyescribe.serving.users import Users

        user = Users(open_settings().storage).revoke(name)
        output.show({"name": user.name, "revoked": True}, f"The token of {user.name} is revoked.")


@users.command("list")
def list_users(as_json: AsJson = False) -> None:
    """List the users, with the days on which their tokens were issued and revoked."""
    with command(as_json) as output:
        from eyescribe.serving.users import Users

        every = Users(open_settings().storage).every()
        days = ((u.name, u.issued, u.revoked) for u in every)
        rows = [[name, *(t.astimezone().date() if t else "" for t in own)] for name, *own in days]
        shown = {"name", "issued", "revoked"}
        output.show(
            {"users": [user.model_dump(mode="json", include=shown) for user in every]},
            TextTable(["User", "Issued", "Revoked"], rows),
        )


def _history(settings: "Settings", key: Path | None) -> "History":
    from eyescribe.pilot.history import History
    from eyescribe_data import InputError
    from eyescribe_data.privacy.keys import Keyring

    settings.storage.require()
    if not (history := History(settings, Keyring(settings.home, key))).exists():
        raise InputError(f"{settings.storage} has no pilot. Start one with `serve --archive`.")
    return history


@pilot.command()
def summary(key: KeyFile = None, as_json: AsJson = False) -> None:
    """Show how much the drafts were changed, by week and model version."""
    with command(as_json) as output:
        from eyescribe.pilot.summary import summarise

        output.show_result(summarise(_history(open_settings(), key)))


@pilot.command("import")
def import_signed(
    name: Name,
    append: Append = False,
    replace: Replace = False,
    skip_bad_rows: SkipBadRows = False,
    model: Annotated[str | None, typer.Option(help="Only what this served model drafted.")] = None,
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Turn the signed reports and saved corrections into a dataset version."""
    with command(as_json) as output:
        from eyescribe.api.importing import ImportResult
        from eyescribe.pilot.training_data import import_history
        from eyescribe_data import DatasetStore
        from eyescribe_data.imports import Import
        from eyescribe_data.succession import mode_of

        history = _history(settings := open_settings(), key)
        store = DatasetStore(str(settings.storage), history.keys)
        target = Import(store, name, mode=mode_of(append, replace), skip_bad_rows=skip_bad_rows)
        output.show_result(ImportResult.of_import(import_history(history, target, model)))


@pilot.command()
def withdraw(
    patient: Annotated[list[str], typer.Option(help="The hospital's id; may be repeated.")],
    source: Annotated[str, typer.Option(help="The id's issuer, if it is not your own.")] = "own",
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Erase a patient from the pilot and keep them out. `dataset withdraw` does this too."""
    with command(as_json) as output:
        from eyescribe.erasure.pilot import withdraw_from_pilot
        from eyescribe_data.fields import parse_id
        from eyescribe_data.privacy.patients import Patient, source_named

        history = _history(settings := open_settings(), key)
        named = [Patient.of(parse_id(one), source_named(source)) for one in patient]
        erased, notes = withdraw_from_pilot(settings, history, named)
        notes.append("If a dataset has this patient too, run `eyescribe dataset withdraw` on it.")
        output.show(
            {"erased": erased, "warnings": notes}, f"Erased {erased} studies from the pilot"
        )
