"""Starting the service. It imports little, since with several workers this process only watches them."""

import sys

import uvicorn

from app.access.tokens import ensure_admin
from app.settings import Settings
from app.storage.database import Database
from app.storage.keys import ensure_key


def prepare(database: Database, settings: Settings) -> None:
    """Migrate, and make what a first start needs."""
    database.migrate()
    ensure_key(settings)
    if token := ensure_admin(database, settings):
        # Printed, not logged: logs are kept and shared.
        print(f"Admin token, shown only this once: {token}", flush=True)


def serve(host: str, port: int, workers: int) -> None:
    # Before the workers start, so that a fault is a plain message.
    settings = Settings()
    database = Database(settings)
    prepare(database, settings)
    database.close()
    print("Starting. The first start compiles the engine, which can take half a minute.", file=sys.stderr)
    uvicorn.run(
        "app.server:worker_app",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        access_log=False,
        timeout_worker_healthcheck=60,
        timeout_graceful_shutdown=20,
    )
