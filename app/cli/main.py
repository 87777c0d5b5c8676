"""The `psitrial` command."""

import sys

import typer

from app.cli import algorithms, complexity, demo, operate, simulate, verify
from app.errors import PsitrialError

cli = typer.Typer(
    help="Adaptive clinical trials with several endpoints.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (
    algorithms.commands,
    complexity.commands,
    demo.commands,
    operate.commands,
    simulate.commands,
    verify.commands,
):
    cli.add_typer(commands)


def main() -> None:
    try:
        cli()
    except PsitrialError as error:
        for line in [*map(str, error.faults)] or [error.detail]:
            print(f"error: {line}", file=sys.stderr)
        if error.fault_count > len(error.faults):
            print(f"and {error.fault_count - len(error.faults):,} more", file=sys.stderr)
        sys.exit(1)
    except OSError as error:
        sys.exit(f"error: {error}")
