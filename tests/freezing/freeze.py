"""Write down what this release stores and promises: `python -m tests.freezing.freeze tests/released/NAME`.

Run it once, on the commit that is released. It overwrites nothing.
"""

import gzip
import json
import sqlite3
import sys
import tempfile
import time
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np

from tests.freezing import cases
from tests.freezing.surface import surface
from tests.serving import connected, fresh_settings

NOTE = (
    "Every trial, participant and outcome here is invented. "
    "Written by tests/freezing/freeze.py; never edit it."
)
# Wording may improve, and a code is random.
NOT_HELD = {"summary", "explanation", "code", "warnings", "versions"}
REASON = {"reason": "an invented reason"}


def held(document):
    if isinstance(document, dict):
        return {key: held(value) for key, value in document.items() if key not in NOT_HELD}
    return [held(item) for item in document] if isinstance(document, list) else document


class Player:
    """Runs a case round by round, and notes each request with its reply."""

    def __init__(self, api, name, case, definition):
        self.api, self.case, self.definition = api, case, definition
        self.path = api.create(definition | {"name": f"Invented: {name}"})
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.round, self.enrolled, self.due, self.withdrawn, self.steps = 0, 0, [], set(), []

    @property
    def finished(self):
        return self.api.ok("GET", self.path)["state"] == "finished"

    def play_first_part(self):
        self.play(self.case.frozen_after, hold_back=self.case.frozen_pending)
        self.steps = []

    def play(self, rounds=1_000, hold_back=False):
        self._report()
        self._decide()
        while self.round < rounds and not self.finished:
            self.round += 1
            self.due.append(self._enrol())
            for route, body in self.case.acts.get(self.round, []):
                self._act(route, body)
            if not (hold_back and self.round == rounds):
                self._report()
            if self.round < rounds:
                self._decide()

    def _decide(self):
        while self.case.decisions and (advice := self.api.ok("GET", f"{self.path}/analysis").get("advice")):
            decision = self.case.decisions[min(advice["look"], len(self.case.decisions)) - 1]
            self._post("decisions", {"decision": decision} | REASON)

    def _report(self):
        due = self.due.pop(0) if len(self.due) > self.case.late else []
        if rows := [row for row in due if row["participant"] not in self.withdrawn]:
            self._post("outcomes", {"outcomes": rows})

    def ending(self):
        certificate = self.api.ok("GET", f"{self.path}/certificate")
        parts = ("result", "flow", "looks", "whole_cohorts", "definition", "definition_hash", "rules_version")
        closures = [
            {key: c[key] for key in ("arm", "action", "cause", "after_look")} for c in certificate["closures"]
        ]
        return held({part: certificate[part] for part in parts}) | {"closures": closures}

    def _post(self, route, body):
        reply = self.api.ok("POST", f"{self.path}/{route}", json=body)
        self.steps.append(
            {"route": route, "body": body, "reply": held({k: v for k, v in reply.items() if k != "result"})}
        )
        return reply

    def _enrol(self):
        first, count = self.enrolled + 1, self.case.per_round
        if self.definition.get("allocation") == "external":
            self.enrolled = min(self.enrolled + count, self.definition["max_participants"])
            arms = {n: str(self.rng.choice(list(self.case.means))) for n in range(first, self.enrolled + 1)}
            return [self._row(str(n), arm) | {"arm": arm, "sequence": n} for n, arm in arms.items()]
        body = count and {"participants": [str(n) for n in range(first, first + count)], "site": "North"}
        if self.definition.get("covariates"):
            entrants = [{"participant": n, "baseline": self._baseline()} for n in body["participants"]]
            body = {"participants": entrants, "site": ["North", "South"][self.round % 2]}
        slots = self._post("next-allocation", body).get("allocations", [])
        self.enrolled += len(slots)
        return [self._row(slot["participant"], slot["arm"]) for slot in slots]

    def _baseline(self):
        return {
            c["name"]: str(self.rng.choice(c["levels"])) if "levels" in c else round(self.rng.normal(), 1)
            for c in self.definition["covariates"]
        }

    def _row(self, participant, arm):
        endpoints = zip(self.definition["endpoints"], self.case.means[arm], strict=True)
        return {
            "participant": participant,
            "values": {e["name"]: self._value(e, mean) for e, mean in endpoints},
        }

    def _value(self, endpoint, mean):
        if self.rng.random() < self.case.missing:
            return None
        if endpoint["type"] == "binary":
            return int(self.rng.random() < mean)
        if endpoint["type"] == "ordinal":
            return endpoint["levels"][self.rng.binomial(len(endpoint["levels"]) - 1, mean)]
        if endpoint["type"] == "time-to-event":
            event, lost = (round(float(self.rng.exponential(scale)), 1) for scale in (mean, 2_000))
            time = min(event, lost, endpoint["horizon"])
            return {"time": time, "event": time == event, "final": True}
        noise = endpoint["sd"] * self.rng.standard_normal()
        value = round(float(mean * np.exp(noise) if endpoint["type"] == "lognormal" else mean + noise), 1)
        limit = endpoint.get("lower_limit")
        return f"<{limit}" if limit and value < limit else value

    def _act(self, route, body):
        body = body | ({"participant": str(body["participant"])} if "participant" in body else {})
        if route == "correct":
            route, body = "outcomes", {"outcomes": [body | {"values": {"x": 0.25}}]}
        elif route == "participants/withdraw":
            self.withdrawn.add(body["participant"])
        self._post(route, body | REASON)


def scenario_of(case):
    names = [endpoint["name"] for endpoint in case.definition["endpoints"]]
    return {
        "name": "invented",
        "means": {arm: dict(zip(names, row, strict=True)) for arm, row in case.means.items()},
    }


def study(api, request):
    path = f"/simulations/{api.ok('POST', '/simulations', json=request)['id']}"
    while (job := api.ok("GET", path))["state"] in ("queued", "running"):
        time.sleep(0.2)
    assert job["state"] == "finished", job
    return job


def calibrate(api, case):
    request = {"trial": case.definition, "scenarios": [scenario_of(case)], "runs": 20, "calibrate": True}
    job = study(api, request)
    found = job["report"]["calibration"]["calibration"]
    assert found, job
    definition = case.definition | {"stopping": "calibrated", "calibration": found}
    return {"definition": definition, "study": job["id"], "request": request, "report": held(job["report"])}


def simulations(api):
    for name, more in {
        "cover": {"equal_allocation": True},
        "versus-control": {"equal_allocation": True},
        "safety-rule": {},
        "constrained-published": {},
        "shortlist": {"sizing": {"probability": 0.5}},
        "staged-screen": {},
        "staged-choose-futility": {},
        "concurrent-rates": {},
    }.items():
        case = cases.VARIETY[name]
        scenario = scenario_of(case)
        first = case.definition["endpoints"][0]["name"]
        departing = scenario | {"name": "late and missing", "missing": {first: 0.1}, "delay": {first: 5}}
        request = {"trial": case.definition, "scenarios": [scenario, departing], "runs": 20, "seed": 7} | more
        yield {"request": request, "report": held(study(api, request)["report"])}


def oddments(api):
    """What else a database holds: a draft, tokens, a kept reply, odd ids and a superseded certificate."""
    draft = api.create(cases.small())
    api.ok("POST", f"{draft}/arms/close", json={"arm": "D"} | REASON)
    api.ok("PUT", draft, json=cases.small("ABC", name="Invented: draft"))
    api.ok("POST", f"{draft}/arms/close", json={"arm": "C"} | REASON)

    # Ids and names as they are pasted from a web page.
    endpoints = [cases.normal("x"), cases.normal("\ufeffy")]
    pasted = api.create(cases.small(["A", "B\u00ad2"], name="Invented: pasted\u200b", endpoints=endpoints))
    edc, revoked = api.role("edc", pasted), api.role("pharmacist", pasted)
    api.ok("DELETE", f"/tokens/{next(t['id'] for t in api.pages('/tokens') if t['role'] == 'pharmacist')}")
    ids = ["007\u200b", "\u200e008"]
    reply = api.allocate(pasted, *ids, headers=edc | {"Idempotency-Key": "kept"})

    corrected = Player(api, "corrected", cases.VARIETY["cover"], cases.VARIETY["cover"].definition)
    corrected.play()
    corrected._act("correct", {"participant": "P000001"})
    kept = {"trial": pasted, "edc": edc, "revoked": revoked, "participants": ids, "reply": reply}
    return corrected, {"draft": draft, "pasted": kept, "corrected": corrected.path}


def write(path, document):
    text = document if isinstance(document, str) else json.dumps(document, indent=1) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(gzip.compress(text.encode(), mtime=0) if path.suffix == ".gz" else text.encode())


def freeze(api, folder):
    pairs = {
        f"{algorithm['name']}.{rule['name']}": cases.of_pair(algorithm, rule["name"])
        for algorithm in api.pages("/algorithms")
        for rule in algorithm["stopping"]
        if rule["name"] != "staged"  # it takes no algorithm, and has cases of its own
    }
    calibrations = {name: calibrate(api, case) for name, case in pairs.items() if case.calibrate}
    players = {
        name: Player(api, name, case, calibrations[name]["definition"] if case.calibrate else case.definition)
        for name, case in (pairs | cases.VARIETY).items()
    }
    for name, player in players.items():
        player.play_first_part()
        if player.finished:
            print(f"{name} finished before it was frozen")
    finished = {
        name: Player(api, f"{name}, finished", case, case.definition) for name, case in cases.PLANNED.items()
    }
    for player in finished.values():
        player.play()
    corrected, others = oddments(api)
    others["finished"] = {name: player.path for name, player in finished.items()}
    with closing(sqlite3.connect(api.service.settings.data_dir / "psitrial.db")) as database:
        dump = "\n".join(database.iterdump())

    continued = {}
    for name, player in players.items():
        player.play()
        continued[name] = {"trial": player.path, "steps": player.steps, "certificate": player.ending()}
    name = "weakest-link.calibrated"
    anew = Player(api, "calibrated anew", pairs[name], calibrations[name]["definition"])
    gege = Player(api, "whole gege", cases.whole_gege(), cases.whole_gege().definition)
    anew.play(), gege.play()
    calibration = calibrations[name] | {"steps": anew.steps, "certificate": anew.ending()}
    studies = list(simulations(api))

    write(folder / "README.txt", NOTE + "\n")
    write(folder / "running/sqlite.sql.gz", dump)
    write(folder / "running/continued.json.gz", continued)
    write(folder / "running/others.json", others)
    write(folder / "running/calibration.json.gz", calibration)
    write(folder / "simulations.json.gz", studies)
    write(folder / "bundles/public-key.pem", api.get("/signing-key").text)
    players |= {f"{name}.finished": player for name, player in finished.items()}
    for name, player in (players | {"corrected": corrected, "gege.published.whole": gege}).items():
        write(folder / f"bundles/{name}.json.gz", api.get(f"{player.path}/certificate/bundle").text)
        result = player.ending()["result"]
        print(name, result["conclusion"], result["participants"], result["selected"], len(player.steps))
    write(folder / "openapi.json.gz", api.ok("GET", "/openapi.json"))
    write(folder / "surface.json", surface())


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as data,
        fresh_settings(Path(data), server_url="") as settings,
        connected(settings.model_copy(update={"simulation_workers": 1})) as api,
    ):
        freeze(api, Path(sys.argv[1]))
