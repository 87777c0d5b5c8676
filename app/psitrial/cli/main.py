"""The `psitrial` command."""

import io
import os
import sys
from typing import Annotated

import typer

from psitrial import __version__
from psitrial.cli import (
    algorithms,
    amend,
    analyse,
    boundaries,
    complexity,
    daily,
    demo,
    ending,
    mapping,
    operate,
    pausing,
    qualify,
    reading,
    redcap,
    restore,
    simulate,
    verify,
)
from psitrial.cli.remote import print_error
from psitrial.cli.terminal import Guarded
from psitrial.errors import PsitrialError

cli = typer.Typer(
    help="Adaptive clinical trials with several endpoints.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (
    algorithms.commands,
    analyse.commands,
    boundaries.commands,
    complexity.commands,
    demo.commands,
    operate.commands,
    qualify.commands,
    simulate.commands,
    verify.commands,
    daily.commands,
    amend.commands,
    pausing.commands,
    ending.commands,
    mapping.commands,
    reading.commands,
    redcap.commands,
    restore.commands,
):
    cli.add_typer(commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"psitrial {__version__}")
        raise typer.Exit


@cli.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives a pipe or a file a code page, which has no δ.
            encoding = None if stream.isatty() or "PYTHONIOENCODING" in os.environ else "utf-8"
            # A name that the terminal cannot show must not hide an allocation that has been made.
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    sys.stdout, sys.stderr = Guarded(sys.stdout), Guarded(sys.stderr)
    try:
        cli()
    except PsitrialError as error:
        print_error(error)
        sys.exit(1)
    except OSError as error:
        sys.exit(f"error: {error}")
