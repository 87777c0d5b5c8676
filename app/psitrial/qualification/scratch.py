"""Invented trials, run through the real service on a database that is made for them."""

import base64
import json
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from pydantic import SecretStr
from scipy.stats import chi2_contingency, chisquare
from sqlalchemy import inspect, update

from psitrial.certificates.verify import verify
from psitrial.errors import Conflict
from psitrial.qualification.checks import Check, expect
from psitrial.qualification.invented import versus_control
from psitrial.service.server import running
from psitrial.service.settings import Settings
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import Participant
from psitrial.service.trials.stored.service import Service

_ARMS = ("Control", "Low", "High")
_MEANS = {"Control": 0, "Low": 0, "High": 3}
_LONGEST_BLOCK = 4  # in rounds
_STAGE = [500, 250, 250]
_WHY = {"reason": "qualification"}


@contextmanager
def scratch_service(folder: Path, database_url: str | None) -> Iterator["Scratch"]:
    """With no setting from the environment, so that it touches no real database, key or mail server."""
    token = secrets.token_urlsafe()
    url = SecretStr(database_url) if database_url else None
    settings = Settings.model_construct(data_dir=folder, admin_token=SecretStr(token), database_url=url)
    with closing(Database(settings)) as database, database.altering() as connection:
        if inspect(connection).get_table_names():
            raise Conflict("the scratch database has tables already; name an empty one")
    # A fixed seed, so that a sound randomiser never fails by chance.
    service = Service(settings, new_seed=lambda: b"qualification")
    with (
        running(service, warm_pages=False) as address,
        httpx.Client(base_url=address, headers=_bearer(token), timeout=300, trust_env=False) as api,
    ):
        yield Scratch(service, api)


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


class Scratch:
    def __init__(self, service: Service, api: httpx.Client) -> None:
        self._service, self._api = service, api

    @property
    def database(self) -> str:
        database = self._service.database
        version = ".".join(map(str, database.engine.dialect.server_version_info or ()))
        return f"{'SQLite' if database.is_sqlite else 'PostgreSQL'} {version}"

    @property
    def checks(self) -> list[Check]:
        return [
            Check(
                "Arms are given at random, in their ratios",
                "docs/running.md#allocating",
                "Stages at 2 : 1 : 1 are counted, and successive arms are tested for independence.",
                self._ratios,
            ),
            Check(
                "Permuted blocks balance each stratum",
                "docs/baseline.md#choosing-a-randomisation-method",
                "The arms of three strata are counted after each allocation.",
                self._strata,
            ),
            Check(
                "A participant is randomised once",
                "docs/running.md#allocating",
                "The same id is sent twice.",
                self._once,
            ),
            Check(
                "A blinded role is shown no arm and no interim result",
                "docs/blinding.md#in-a-blinded-trial",
                "A site's token allocates, and asks for lists and analyses.",
                self._blind,
            ),
            Check(
                "An emergency unblinding is audited",
                "docs/blinding.md#finding-out-who-has-been-unblinded",
                "An investigator unblinds a participant.",
                self._unblinding,
            ),
            Check(
                "A trial ends in a certificate that verifies",
                "docs/certificates.md#verifying-one",
                "A blinded trial with one good arm is run, and recomputed from its signed data.",
                self._certificate,
            ),
            Check(
                "A certificate that was altered does not verify",
                "docs/certificates.md#verifying-one",
                "One arm's name is changed in the signed data.",
                self._forgery,
            ),
            Check(
                "Locked data cannot be changed",
                "docs/ending.md#locking-the-data",
                "A correction is sent after the lock.",
                self._lock,
            ),
            Check(
                "The audit check finds an edit to the database",
                "docs/certificates.md#checking-the-audit-trail",
                "A participant's arm is changed behind the service's back.",
                self._edit,
            ),
        ]

    def _ask(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> Any:
        answer = self._api.request(method, path, json=body, headers=headers)
        expect(
            answer.is_success, f"{method} {path} was answered with {answer.status_code}: {answer.text[:300]}"
        )
        return answer.json()

    def _create(self, definition: dict[str, Any]) -> str:
        return f"/trials/{self._ask('POST', '/trials', definition)['id']}"

    def _allocate(
        self, trial: str, who: list[Any] | None = None, headers: dict[str, str] | None = None
    ) -> Any:
        body = {"participants": who} if who else None
        return self._ask("POST", f"{trial}/next-allocation", body, headers).get("allocations", [])

    def _role(self, trial: str, role: str) -> dict[str, str]:
        body = {"name": f"An invented {role}", "role": role, "trials": [trial.rpartition("/")[2]]}
        return _bearer(self._ask("POST", "/tokens", body)["token"])

    def _blinded(self) -> str:
        return self._create(versus_control(_ARMS[1:], [15, 30], blinded=True))

    def _stage(self, randomisation: str) -> list[str]:
        definition = versus_control(_ARMS[1:], [250], randomisation=randomisation)
        definition["arms"][0]["ratio"] = 2
        return [slot["arm"] for slot in self._allocate(self._create(definition))]

    def _ratios(self) -> str:
        blocks, simple = self._stage("blocks"), self._stage("simple")
        exact, loose = ([arms.count(arm) for arm in _ARMS] for arms in (blocks, simple))
        pairs = Counter(pairwise(simple))
        independence = chi2_contingency([[pairs[one, two] for two in _ARMS] for one in _ARMS]).pvalue
        found = f"blocks gave {exact}, and simple randomisation {loose}, with p = {independence:.2g}"
        fit = chisquare(loose, _STAGE).pvalue
        expect(exact == _STAGE and min(independence, fit) > 0.001, found)
        return found

    def _strata(self) -> str:
        levels, rng = ["mild", "moderate", "severe"], np.random.default_rng(0)
        strata = {"covariates": [{"name": "severity", "levels": levels}], "strata": ["severity"]}
        trial = self._create(versus_control(_ARMS[1:], [200], randomisation="blocks", **strata))
        drawn = rng.choice(levels, 450, p=[0.6, 0.3, 0.1]).tolist()
        slots = self._allocate(
            trial, [{"participant": str(n), "baseline": {"severity": s}} for n, s in enumerate(drawn)]
        )
        counts, widest = defaultdict[str, Counter[str]](lambda: Counter(dict.fromkeys(_ARMS, 0))), 0
        for slot, level in zip(slots, drawn, strict=True):
            counts[level][slot["arm"]] += 1
            widest = max(widest, max(counts[level].values()) - min(counts[level].values()))
        found = f"in {len(slots)} allocations, the widest gap was {widest}; blocks allow {_LONGEST_BLOCK}"
        expect(widest <= _LONGEST_BLOCK, found)
        return found

    def _once(self) -> str:
        trial = self._blinded()
        first, again = (self._allocate(trial, ["007"]) for _ in range(2))
        expect(first == again and self._ask("GET", trial)["participants"] == 1, "it was allocated twice")
        return "it got the same allocation, and is counted once"

    def _blind(self) -> str:
        trial = self._blinded()
        site = self._role(trial, "edc")
        (slot,) = self._allocate(trial, ["007"], site)
        listed = self._ask("GET", f"{trial}/allocations", headers=site)["items"]
        expect(slot["code"] and not any("arm" in each for each in (slot, *listed)), "it was shown an arm")
        for route in ("analysis", "outcomes.csv", "audit"):
            expect(
                self._api.get(f"{trial}/{route}", headers=site).status_code == 403, f"it could read {route}"
            )
        return "it got a code and no arm, and was refused the analysis, the outcomes and the audit trail"

    def _unblinding(self) -> str:
        trial = self._blinded()
        (slot,), doctor = self._allocate(trial, ["007"]), self._role(trial, "investigator")
        shown = self._ask("POST", f"{trial}/participants/unblind", {"participant": "007"} | _WHY, doctor)
        expect(shown["arm"] == slot["arm"], "it showed another arm")
        events = self._ask("GET", f"{trial}/audit")["items"]
        by = [event["by"]["role"] for event in events if event["action"] == "participant.unblinded"]
        expect(by == ["investigator"], "the audit trail does not have it")
        return "it showed the right arm, and the audit trail names who asked"

    @cached_property
    def _finished(self) -> str:
        trial, rng = self._blinded(), np.random.default_rng(0)
        while slots := self._allocate(trial):
            outcomes = [
                {"participant": s["participant"], "values": {"x": rng.normal(_MEANS[s["arm"]])}}
                for s in slots
            ]
            self._ask("POST", f"{trial}/outcomes", {"outcomes": outcomes})
        return trial

    def _bundle(self) -> tuple[bytes, bytes]:
        return self._api.get(f"{self._finished}/certificate/bundle").content, self._api.get(
            "/signing-key"
        ).content

    def _certificate(self) -> str:
        verified = verify(*self._bundle())
        expect(verified.failure is None, str(verified.failure))
        result = self._ask("GET", f"{self._finished}/certificate")["result"]
        expect(result["selected"] == ["High"], f"it selected {result['selected']}")
        return f"it selected the good arm alone, with {result['participants']} participants, and verifies"

    def _forgery(self) -> str:
        bundle, key = self._bundle()
        envelope = json.loads(bundle)
        envelope["payload"] = base64.b64encode(
            base64.b64decode(envelope["payload"]).replace(b"High", b"Best")
        ).decode()
        expect(verify(json.dumps(envelope).encode(), key).failure, "it verified")
        return "it was refused"

    def _lock(self) -> str:
        self._ask("POST", f"{self._finished}/lock-data", _WHY)
        correction = {"outcomes": [{"participant": "P000001", "values": {"x": 9}}]} | _WHY
        answer = self._api.post(f"{self._finished}/outcomes", json=correction)
        expect(
            answer.status_code == 409 and "locked" in answer.text,
            f"it was answered with {answer.status_code}",
        )
        return "it was refused"

    def _edit(self) -> str:
        trial = self._blinded()
        self._allocate(trial, ["edited"])
        expect(self._ask("GET", f"{trial}/audit/check")["intact"], "the audit check failed before the edit")
        with self._service.database.write() as session:
            edit = update(Participant).where(Participant.participant == "edited")
            session.connection().execute(edit.values(arm=(Participant.arm + 1) % len(_ARMS)))
        expect(not self._ask("GET", f"{trial}/audit/check")["intact"], "the edit was not found")
        return "the check passed before the edit, and failed after it"
