"""`psitrial analyse`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from psitrial.cli.mapping import Charset
from psitrial.cli.remote import Absent, Censored
from psitrial.cli.results import print_result

commands = typer.Typer()


def _arm_and_stage(text: str) -> tuple[str, int]:
    arm, _, stage = text.rpartition("=")
    if not (arm and stage.strip().isdecimal()):
        raise typer.BadParameter("write the arm and its stage, as Antibody=2", param_hint="--first-stage")
    return arm, int(stage)


@commands.command()
def analyse(
    trial: Annotated[Path, Argument(help="A trial definition, as JSON.")],
    data: Annotated[Path, Argument(help="A file of outcomes with their arms, in order of enrolment.")],
    mapping: Annotated[Path | None, Option(help="Where in the file each thing is, as JSON.")] = None,
    first_stage: Annotated[
        list[str] | None,
        Option(
            metavar="ARM=STAGE", help="The stage with which a platform's late arm began. May be repeated."
        ),
    ] = None,
    amendments: Annotated[Path | None, Option(help="Instead, the platform's amendments.json.")] = None,
    ended: Annotated[bool, Option("--ended", help="Enrolment has ended: take the last look now.")] = False,
    absent: Absent = None,
    censored: Censored = None,
    missing: Annotated[list[str] | None, Option(help="A code for a missing value. May be repeated.")] = None,
    charset: Charset = None,
    report: Annotated[Path | None, Option(help="Save a draft final report: .pdf, .docx or .json.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the whole result as JSON.")] = False,
) -> None:
    """Take a design's looks on a file of outcomes. Needs no server, and signs nothing."""
    from psitrial.library import functions

    result = functions.analyse(
        trial,
        data,
        mapping=mapping,
        first_stages=dict(map(_arm_and_stage, first_stage or ())),
        amendments=amendments,
        ended=ended,
        absent="missing" if absent else None,
        censored="final" if censored else None,
        missing=missing or (),
        charset=charset,
        report=report,
    )
    if as_json:
        typer.echo(result.model_dump_json(indent=2))
    else:
        print_result(result.model_dump(), result.account.model_dump()["harms"])
