"""`psitrial verify`."""

from pathlib import Path
from typing import Annotated

import typer

from psitrial.text import REHEARSAL

commands = typer.Typer()


@commands.command()
def verify(
    bundle: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="A certificate's bundle, or a trial's archive."),
    ],
    public_key: Annotated[
        Path, typer.Option(exists=True, dir_okay=False, help="The key that you trust, in PEM.")
    ],
    rehearsal: Annotated[
        bool, typer.Option("--rehearsal", help="Accept a rehearsal's, which otherwise fails.")
    ] = False,
) -> None:
    """Check a certificate or an archive offline. Exits with 0 only if it holds."""
    from psitrial.certificates.archive import verify_file as check

    report = check(bundle.read_bytes(), public_key.read_bytes(), rehearsal=rehearsal)
    for heading, parts in (("Recomputed:", report.recomputed), ("Only signed:", report.only_signed)):
        if parts:
            print(heading, *(f"  - {part}" for part in parts), sep="\n")
    if report.failure is not None or report.certificate is None:
        print(f"FAILED: {report.failure}")
        raise typer.Exit(1)
    certificate, result = report.certificate, report.certificate.result
    if certificate.rehearsal:
        print(REHEARSAL)
    # From the fields that were recomputed, and not from the signed summary.
    print(f"The certificate holds: trial {certificate.trial}, version {certificate.version}.")
    print(
        f"{result.conclusion.capitalize()} at {result.participants:,} participants.",
        f"Guarantee: {result.guarantee}.",
    )
    print(f"Selected: {', '.join(result.selected) or 'no arm'}")
