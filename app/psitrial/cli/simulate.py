"""`psitrial simulate`. The engine is imported late, so that the other commands start quickly."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

commands = typer.Typer()


@commands.command()
def simulate(
    trial: Annotated[Path, Argument(help="A trial definition, as JSON.")],
    scenarios: Annotated[list[Path], Argument(help="One or more scenarios, as JSON.")],
    runs: Annotated[int, Option(help="For each design and scenario.")] = 1_000,
    seed: Annotated[int, Option(help="The same seed gives the same numbers.")] = 0,
    compare: Annotated[list[Path] | None, Option(help="Another definition. May be repeated.")] = None,
    equal_allocation: Annotated[
        bool | None, Option(help="Add equal allocation as a benchmark. Default: with --compare.")
    ] = None,
    size: Annotated[
        float | None,
        Option(
            metavar="PROBABILITY", help="Find the smallest max_participants that meets the goal this often."
        ),
    ] = None,
    up_to: Annotated[int | None, Option(help="The largest size to try. Default: four times the cap.")] = None,
    search: Annotated[
        bool, Option("--search", help="Find a design: its looks, spending, futility, ratios and keep.")
    ] = False,
    power: Annotated[float | None, Option(help="With --search: find small designs with this power.")] = None,
    budget: Annotated[
        int | None,
        Option(help="With --search: the largest size. Default: the design's, or with --power four times it."),
    ] = None,
    calibrate: Annotated[bool, Option("--calibrate", help="Find a calibrated threshold.")] = False,
    rules_version: Annotated[
        int | None,
        Option(min=1, help="Repeat a study under an earlier version of the rules. Default: the latest."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the whole report as JSON.")] = False,
    csv: Annotated[Path | None, Option(help="Write one row for each run to this file.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes. Default: one per core.")] = None,
    scheduler: Annotated[
        str | None, Option(envvar="PSITRIAL_DASK_SCHEDULER", help="Run on the Dask cluster at this address.")
    ] = None,
) -> None:
    """Estimate a design's operating characteristics. Needs no server."""
    from rich.console import Console
    from rich.progress import Progress

    from psitrial.cli.simulation_tables import show_report
    from psitrial.library.sources import read_request
    from psitrial.simulations.runs.workers import open_executor
    from psitrial.simulations.studies import study
    from psitrial.simulations.studies.per_run import RunWriter

    request = read_request(
        trial,
        scenarios,
        compare or [],
        size=size,
        up_to=up_to,
        search=search,
        power=power,
        budget=budget,
        runs=runs,
        seed=seed,
        equal_allocation=equal_allocation,
        calibrate=calibrate,
        rules_version=rules_version,
    )

    with ExitStack() as stack:
        file = stack.enter_context(csv.open("w", newline="", encoding="utf-8")) if csv else None
        recorder = RunWriter(file, request) if file else None
        in_this_process = workers == 1 and not scheduler
        executor = None if in_this_process else stack.enter_context(open_executor(workers, scheduler))
        errors = Console(file=sys.__stderr__)  # the bar needs the terminal itself, and has no name in it
        bar = stack.enter_context(Progress(console=errors, transient=True, disable=not errors.is_terminal))
        task = bar.add_task("Simulating", total=None)
        report = study.simulate(
            request,
            executor,
            lambda done, total: bar.update(task, completed=done, total=total),
            recorder=recorder,
        )
    if as_json:
        typer.echo(report.model_dump_json(indent=2))
    else:
        show_report(Console(markup=False, emoji=False, highlight=False), report)
