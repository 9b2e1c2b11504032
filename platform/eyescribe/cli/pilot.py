"""`user`, for those who may sign, and `pilot`, for what they have signed."""

from typing import Annotated

import typer

import eyescribe
from eyescribe.cli.console import AsJson, command
from eyescribe.cli.datasets import Append, KeyFile, Name, Replace, SkipBadRows

users = typer.Typer(help="Issue and revoke personal tokens for the service.", no_args_is_help=True)
pilot = typer.Typer(help="Learn from the drafts that clinicians signed.", no_args_is_help=True)

Person = Annotated[str, typer.Argument(help="As signed reports are to show it.", metavar="NAME")]


@users.command()
def add(name: Person, as_json: AsJson = False) -> None:
    """Issue a personal token, and print it once."""
    with command(as_json) as output:
        output.show_result(eyescribe.user_add(name))


@users.command()
def revoke(name: Person, as_json: AsJson = False) -> None:
    """End a token. A running service refuses its next request."""
    with command(as_json) as output:
        output.show_result(eyescribe.user_revoke(name))


@users.command("list")
def list_users(as_json: AsJson = False) -> None:
    """List the users, with the days on which their tokens were issued and revoked."""
    with command(as_json) as output:
        output.show_result(eyescribe.user_list())


@pilot.command()
def summary(key: KeyFile = None, as_json: AsJson = False) -> None:
    """Show how much the drafts were changed, by week and model version."""
    with command(as_json) as output:
        output.show_result(eyescribe.pilot_summary(key=key))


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
        output.show_result(
            eyescribe.pilot_import(
                name,
                append=append,
                replace=replace,
                skip_bad_rows=skip_bad_rows,
                model=model,
                key=key,
            )
        )


@pilot.command()
def withdraw(
    patient: Annotated[list[str], typer.Option(help="The hospital's id; may be repeated.")],
    source: Annotated[str, typer.Option(help="The id's issuer, if it is not your own.")] = "own",
    key: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Erase a patient from the pilot and keep them out. `dataset withdraw` does this too."""
    with command(as_json) as output:
        output.show_result(eyescribe.pilot_withdraw(patient, source=source, key=key))
