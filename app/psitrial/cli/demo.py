"""`psitrial demo`."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def demo(
    seed: Annotated[int, typer.Option(min=0, help="Another seed is another trial.")] = 1,
    serve: Annotated[
        bool, typer.Option("--serve", help="Leave finished and ongoing trials open in the browser.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For --serve. Default: any free one.")] = 0,
) -> None:
    """Run a small dose trial and a trial of ten boosters through the real API, on simulated participants."""
    from psitrial.cli.demo_trial import run_demo

    run_demo(seed, serve, port)
