"""The real service, on a database that is made for invented trials."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import httpx
from pydantic import SecretStr
from sqlalchemy import inspect

from psitrial.errors import Conflict
from psitrial.qualification.checks import expect
from psitrial.qualification.invented import versus_control
from psitrial.service.server import running
from psitrial.service.settings import Settings
from psitrial.service.storage.database import Database
from psitrial.service.trials.stored.service import Service

ARMS = ("Control", "Low", "High")
WHY = {"reason": "qualification"}


@contextmanager
def scratch_service(folder: Path, database_url: str | None) -> Iterator["Scratch"]:
    """With no setting from the environment, so that it touches no real database, key or mail server."""
    token = SecretStr(secrets.token_urlsafe())
    url = SecretStr(database_url) if database_url else None
    settings = Settings.model_construct(data_dir=folder, admin_token=token, database_url=url)
    with closing(Database(settings)) as database, database.altering() as connection:
        if inspect(connection).get_table_names():
            raise Conflict("the scratch database has tables already; name an empty one")
    with served(settings) as scratch:
        yield scratch


@contextmanager
def served(settings: Settings) -> Iterator["Scratch"]:
    assert settings.admin_token
    headers = bearer(settings.admin_token.get_secret_value())
    # A fixed seed, so that a sound randomiser never fails by chance.
    service = Service(settings, new_seed=lambda: b"qualification")
    with (
        running(service, warm_pages=False) as address,
        httpx.Client(base_url=address, headers=headers, timeout=300, trust_env=False) as api,
    ):
        yield Scratch(service, api)


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


class Scratch:
    def __init__(self, service: Service, api: httpx.Client) -> None:
        self.service, self.api = service, api

    @property
    def database(self) -> str:
        database = self.service.database
        version = ".".join(map(str, database.engine.dialect.server_version_info or ()))
        return f"{'SQLite' if database.is_sqlite else 'PostgreSQL'} {version}"

    def ask(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> Any:
        answer = self.api.request(method, path, json=body, headers=headers)
        expect(
            answer.is_success, f"{method} {path} was answered with {answer.status_code}: {answer.text[:300]}"
        )
        return answer.json()

    def create(self, definition: dict[str, Any]) -> str:
        return f"/trials/{self.ask('POST', '/trials', definition)['id']}"

    def allocate(
        self, trial: str, who: list[Any] | None = None, headers: dict[str, str] | None = None
    ) -> Any:
        body = {"participants": who} if who else None
        return self.ask("POST", f"{trial}/next-allocation", body, headers).get("allocations", [])

    def enrolled(self, trial: str) -> int:
        return int(self.ask("GET", trial)["participants"])

    def token(self, trial: str, role: str, **limits: Any) -> Any:
        body = {"name": f"An invented {role}", "role": role, "trials": [trial.rpartition("/")[2]]}
        return self.ask("POST", "/tokens", body | limits)

    def role(self, trial: str, role: str, **limits: Any) -> dict[str, str]:
        return bearer(self.token(trial, role, **limits)["token"])

    def blinded(self, **fields: Any) -> str:
        return self.create(versus_control(ARMS[1:], [15, 30], blinded=True, **fields))
