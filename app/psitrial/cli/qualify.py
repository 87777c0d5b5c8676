"""`psitrial qualify`."""

from pathlib import Path
from typing import Annotated

import typer

from psitrial.clock import timestamp
from psitrial.errors import Conflict, NotFound

commands = typer.Typer()


@commands.command()
def qualify(
    out: Annotated[
        Path | None, typer.Option(help="A new PDF file. Default: one here, named by the time.")
    ] = None,
    scratch_database: Annotated[
        str | None,
        typer.Option(help="The URL of an empty PostgreSQL database to use. Default: a temporary SQLite."),
    ] = None,
) -> None:
    """Check this installation, and write a dated report for a quality manager. Fails if any check does."""
    from psitrial.qualification import qualify as checks
    from psitrial.qualification.checks import Outcome
    from psitrial.service.settings import Settings

    def tell(outcome: Outcome) -> None:
        print(
            f"{'ok    ' if outcome.passed else 'FAILED'} {outcome.check.promise}: {outcome.found}", flush=True
        )

    out = out or Path(f"psitrial-qualification-{timestamp()[:19].replace(':', '')}Z.pdf")
    if out.exists():
        raise Conflict(f"{out} exists already; name a new file, so that no report is overwritten")
    if not out.parent.is_dir():
        raise NotFound(f"there is no folder {out.parent}")
    done = checks.qualify(Settings(), scratch_database, tell)
    out.write_bytes(checks.report_pdf(done))
    print(f"{done.verdict} The report is in {out}.")
    raise typer.Exit(1 if done.failures else 0)
