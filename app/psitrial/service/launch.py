"""Starting the service. It imports little, since with several workers this process only watches them."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import uvicorn
from sqlalchemy import select

from psitrial.certificates.signing import key_id
from psitrial.errors import Unavailable
from psitrial.service.access import links, passwords, provider
from psitrial.service.access.tokens import ensure_admin
from psitrial.service.audit.trail import SYSTEM, record_event, seal_older_chains
from psitrial.service.notices import sending
from psitrial.service.settings import Settings
from psitrial.service.storage import keys
from psitrial.service.storage.database import Database
from psitrial.service.storage.restore_mark import refuse_unfinished_restore
from psitrial.service.storage.tables import Certificate, Trial


def check_settings(settings: Settings) -> None:
    passwords.refuse_weak_admin_token(settings)
    provider.check_settings(settings)
    sending.check_settings(settings)


def prepare(database: Database, settings: Settings, url: str | None = None) -> None:
    """Migrate, and make what a first start needs. With the service's `url`, that includes a link."""
    check_settings(settings)
    refuse_unfinished_restore(database)
    database.migrate()
    seal_older_chains(database)
    if url is not None:
        _invite_the_first(database, url)
    _adopt_key(database, settings)
    if token := ensure_admin(database, settings):
        # Printed, not logged: logs are kept and shared.
        print(f"Admin token, shown only this once: {token}", flush=True)


def _invite_the_first(database: Database, url: str) -> None:
    """Only in a new database. On one that is in use, whoever read the output could take it over."""
    with database.write_service() as (session, service):
        if service.audit_length or session.scalar(select(Trial.id).limit(1)):
            return
        link = links.address(url, links.make_first(session, service))
    print(
        f"To make the first administrator, open this link within {links.LIFETIME.days} days:\n  {link}",
        flush=True,
    )


def _adopt_key(database: Database, settings: Settings) -> None:
    """Only a database that has never known a key gets one made for it."""
    with database.write_service() as (session, service):
        known = service.key_id or session.scalar(select(Certificate.key_id).limit(1))
        if known and keys.is_absent(settings):
            raise Unavailable(
                f"this database has used the signing key {known}, and {settings.data_dir / keys.KEY_FILE} is "
                "not there. Check PSITRIAL_DATA_DIR, or copy the file from a backup. If it is lost for good, "
                "run `psitrial rotate-key --lost`, and give reviewers the new public key"
            )
        keys.ensure_key(settings)
        if (current := key_id(keys.signing_key(settings).public_key())) != service.key_id:
            record_event(session, service, SYSTEM, "key.adopted", {"key_id": current, "previous": known})
            service.key_id = current


def serve(host: str, port: int, workers: int) -> None:
    # Before the workers start, so that a fault is a plain message.
    settings = Settings()
    database = Database(settings)
    local = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    prepare(database, settings, settings.public_url or f"http://{local}:{port}")
    database.close()
    print("Starting. The first start compiles the engine, which can take half a minute.", file=sys.stderr)
    with _shared_counters() if workers > 1 else nullcontext():
        uvicorn.run(
            "psitrial.service.server:worker_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,
            timeout_worker_healthcheck=60,
            timeout_graceful_shutdown=20,
        )


@contextmanager
def _shared_counters() -> Iterator[None]:
    """Workers count requests in mapped files: in memory if possible, since a full disk would kill them."""
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="psitrial-", dir=memory) as folder:
        os.environ.setdefault("PROMETHEUS_MULTIPROC_DIR", folder)
        yield
