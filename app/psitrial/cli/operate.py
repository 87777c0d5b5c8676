"""Commands for whoever runs the service."""

from pathlib import Path
from typing import Annotated

import typer

from psitrial.errors import Conflict

commands = typer.Typer()


@commands.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    host: Annotated[
        str, typer.Option(help="Put TLS in front before you listen beyond this machine.")
    ] = "127.0.0.1",
    workers: Annotated[int, typer.Option(min=1)] = 1,
) -> None:
    """Migrate the database, then serve."""
    from psitrial.service import launch

    launch.serve(host, port, workers)


@commands.command()
def backup(folder: Annotated[Path, typer.Argument(help="A new folder.")]) -> None:
    """Copy the database and the signing key. Safe while the service runs."""
    from psitrial.service.settings import Settings
    from psitrial.service.storage.backup import back_up

    for file in back_up(Settings(), folder):
        print(file)


@commands.command()
def rotate_key(
    lost: Annotated[bool, typer.Option("--lost", help="The old key is gone, and no backup has it.")] = False,
) -> None:
    """Sign with a new key from now on. Certificates that were issued still verify."""
    from psitrial.certificates.signing import key_id
    from psitrial.service.settings import Settings
    from psitrial.service.storage import keys

    settings = Settings()
    if keys.is_absent(settings) != lost:
        place = settings.data_dir / keys.KEY_FILE
        raise Conflict(
            "the key is not lost; leave out --lost"
            if lost
            else f"there is no key at {place}; check PSITRIAL_DATA_DIR, or add --lost"
        )
    old = "the lost key" if lost else f"key {key_id(keys.signing_key(settings).public_key())}"
    keys.rotate_key(settings)
    print(f"Key {key_id(keys.signing_key(settings).public_key())} replaces {old}.")
