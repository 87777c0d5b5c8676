"""A real server for a benchmark, on either database."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.serving import ServerProcess, fresh_settings

POSTGRESQL = "postgresql://postgres@127.0.0.1:5432/postgres"


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "--databases", nargs="+", choices=("sqlite", "postgresql"), default=["sqlite", "postgresql"]
    )
    options.add_argument(
        "--postgresql", default=POSTGRESQL, help="a server on which to make a scratch database"
    )
    return options


@contextmanager
def serving(database: str, options: argparse.Namespace, workers: int) -> Iterator[ServerProcess]:
    url = options.postgresql if database == "postgresql" else ""
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_settings(Path(folder, "data"), url) as settings,
        ServerProcess(settings, workers) as server,
    ):
        yield server
