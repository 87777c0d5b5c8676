"""A platform with a late arm, barred arms and drift, live and from its file. Its data are invented."""

import io
import json
import math

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import psitrial
from psitrial.certificates.documents.result import Result
from psitrial.cli.main import cli
from tests.api.test_amendments import amend, verified
from tests.api.trials import act, analysis
from tests.builders import example
from tests.freezing.frozen import departures
from tests.simulations.late_arms import platform

FRAIL = {"covariates": [{"name": "frail", "levels": ["no", "yes"]}], "subgroups": ["frail"]}
LATE = {"name": "L", "eligible": {"frail": ["no"]}}
GRADES = {"type": "ordinal", "levels": ["a", "b", "c", "d"]}


def grade(rng, level):
    return "abcd"[np.searchsorted([-0.5, 0.5, 1.5], rng.normal(level))]


def lifetime(rng, level):
    time = math.ceil(rng.exponential(100 * math.exp(level)))
    return {"time": min(time, 365), "event": time < 365}


# The endpoint, its constraint, and a value at a level of prognosis.
FAMILIES = {
    "normal": ({"type": "normal", "sd": 1}, {}, lambda rng, level: rng.normal(level)),
    "binary": ({"type": "binary"}, {}, lambda rng, level: int(rng.normal(level) > 1)),
    "ratio": (
        {"type": "binary"},
        {"at_least": 1, "scale": "ratio"},
        lambda rng, level: int(rng.normal(level) > 1),
    ),
    "ordinal": (GRADES, {}, grade),
    "share of grades": (GRADES, {"from_level": "d"}, grade),
    "count": (
        {"type": "count", "exposure": 1},
        {"at_least": 1},
        lambda rng, level: {"events": int(rng.poisson(math.exp(level))), "exposure": 1},
    ),
    "time to an event": ({"type": "time-to-event", "horizon": 365}, {}, lifetime),
    "visits": (
        {"type": "normal", "sd": 1, "visits": ["w1", "w2"]},
        {},
        lambda rng, level: dict(zip(("w1", "w2"), rng.normal(rng.normal(level, 0.7), 0.7, 2), strict=True)),
    ),
}
LOST = {"time to an event": {"time": 5, "event": False, "final": True}, "visits": {"w1": 0, "w2": None}}


def design_for(family, **fields):
    endpoint, constraint, _ = FAMILIES[family]
    design = platform("PA", endpoint, max_arms=3, multiplicity="per-arm", **FRAIL) | fields
    return design | {"constraints": [design["constraints"][0] | constraint]}


def play(api, trial, family, gains, after=None, late=LATE, added_at=10):
    """Ten at a time, and their outcomes a batch later. Everyone improves, and the frail do worse."""
    rng, value, waiting, enrolled = np.random.default_rng(5), FAMILIES[family][2], [], 0
    for batch in range(100):
        # They would have no arm but the control once the first candidate has finished.
        frail = {f"P{batch}-{n}": n % 4 == 3 and batch < 10 for n in range(10)}
        people = [{"participant": who, "baseline": {"frail": "yes" if frail[who] else "no"}} for who in frail]
        slots = api.ok("POST", f"{trial}/next-allocation", json={"participants": people}).get(
            "allocations", []
        )
        if waiting:
            api.ok("POST", f"{trial}/outcomes", json={"outcomes": waiting})
        elif not slots:
            return
        waiting = []
        for slot in slots:
            level = gains.get(slot["arm"], 0) + slot["sequence"] / 150 - frail[slot["participant"]]
            found = value(rng, level) if slot["sequence"] % 11 else LOST.get(family)
            waiting.append({"participant": slot["participant"], "values": {"x": found}})
        before, enrolled = enrolled, enrolled + len(waiting)
        if before < added_at <= enrolled:
            amend(api, trial, add_arms=[late]).raise_for_status()
        if after:
            after(batch, waiting)


def export(api, trial):
    return pd.read_csv(io.StringIO(api.get(f"{trial}/outcomes.csv").text), dtype=str, keep_default_na=False)


def result_in(served):
    return {field: served[field] for field in Result.model_fields if field in served}


def about(arm, document):
    """Every part of a result or a report that is about one arm, and no other candidate."""
    if isinstance(document, dict) and arm in (document.get("arm"), document.get("name")):
        return [document]
    if isinstance(document, dict) and str(document.get("words")).startswith(f"{arm}:"):
        return [document]
    parts = (
        document.values() if isinstance(document, dict) else document if isinstance(document, list) else ()
    )
    return [found for part in parts for found in about(arm, part)]


@pytest.mark.drill
@pytest.mark.parametrize("family", FAMILIES)
def test_a_late_arm_meets_only_concurrent_and_eligible_controls(api, family, tmp_path):
    design = design_for(family, spending=[0, 1])
    trial = api.create(design)
    play(api, trial, family, {"L": 1.5})
    served, data = api.ok("GET", f"{trial}/certificate")["result"], export(api, trial)
    assert verified(api, trial).failure is None and "L" in served["selected"]

    def reported(frame):
        amendments = api.ok("GET", f"{trial}/amendments")["items"]
        psitrial.analyse(
            design, frame, amendments=amendments, censored="final", report=tmp_path / "report.json"
        )
        return json.loads((tmp_path / "report.json").read_text())

    ours, theirs = reported(data), api.ok("GET", f"{trial}/reports/final")
    same = {part: theirs[part] for part in ("result", "flow", "concluded", "all_data", "forests", "claims")}
    assert list(departures(same, ours)) == []

    # Give the other controls the best of values, and so none that is missing.
    columns = [column for column in data if column.startswith("x")]
    others = (data.arm == "P") & ((data._cohort == "1") | (data.frail == "yes"))
    data.loc[others, columns] = (
        data[(data.arm == "L") & (data[columns[0]] != "NA")].iloc[-1][columns].tolist()
    )
    changed = reported(data)
    # An arm's own mean at a visit comes of one mixed model, whose covariance all arms share.
    moved = departures(about("L", ours), about("L", changed))
    assert [each for each in moved if not (family == "visits" and ".estimates." in each)] == []
    assert about("A", ours) != about("A", changed)
    (check,) = about("L", ours["claims"])
    assert check["gaps"][1]["analysed"] == ((data.arm == "P") & ~others).sum()


@pytest.mark.drill
@pytest.mark.parametrize("randomisation", ["blocks", "simple"])
@pytest.mark.parametrize("added_at", [10, 35])
def test_the_export_of_a_platform_whose_arms_close_early_gives_its_result(api, randomisation, added_at):
    design = design_for("normal", max_arms=4, looks=[15, 30, 45], futility=0.3, multiplicity="holm")
    trial = api.create(design := design | {"randomisation": randomisation})

    def mishaps(batch, waiting):
        if route := {0: "void", 1: "withdraw"}.get(batch):
            act(
                api, trial, f"participants/{route}", participant=waiting.pop()["participant"]
            ).raise_for_status()

    play(api, trial, "normal", {"A": 2, "L": 0.2}, mishaps, late={"name": "L"}, added_at=added_at)
    stages = {"L": api.ok("GET", f"{trial}/amendments")["items"][0]["cohorts"] + 1}
    data, served = export(api, trial), analysis(api, trial)
    ours = psitrial.analyse(design, data, first_stages=stages)
    assert list(departures(result_in(served), ours.model_dump(mode="json"))) == []
    assert ours.arms[1].follow_up and any("room for more" in warning for warning in ours.warnings)

    act(api, trial, "close").raise_for_status()
    ours = psitrial.analyse(design, data, first_stages=stages, ended=True)
    assert list(departures(result_in(analysis(api, trial)), ours.model_dump(mode="json"))) == []
    assert [arm.voided for arm in ours.account.arms].count(1) == 1


def file_of(*stages):
    """Each stage is its arms in order."""
    rows = [{"arm": arm, "stage": stage} for stage, arms in enumerate(stages, start=1) for arm in arms]
    values = np.random.default_rng(0).normal(
        [3 * row["stage"] + {"A": -1, "P": 0, "L": 2}[row["arm"]] for row in rows]
    )
    return pd.DataFrame(rows).assign(participant=range(len(rows)), x=values)


DESIGN = platform("PA", max_arms=3, looks=[30, 60], spending=[0, 1])
AS_PLANNED = ("PA" * 30, "PAL" * 30, "PL" * 30)
SECOND = {"first_stages": {"L": 2}}


def test_another_systems_file_is_analysed_by_the_command(tmp_path):
    (trial := tmp_path / "trial.json").write_text(json.dumps(DESIGN | {"arms": platform("PLA")["arms"]}))
    file_of(*AS_PLANNED).rename(columns={"stage": "APERIOD"}).to_csv(data := tmp_path / "data.csv")
    (mapping := tmp_path / "mapping.json").write_text('{"stage": "APERIOD"}')
    command = ["analyse", str(trial), str(data), "--mapping", str(mapping), "--json", "--first-stage"]
    result = json.loads(CliRunner().invoke(cli, [*command, "L=2"], catch_exceptions=False).stdout)
    (contrast,) = about("L", result["contrasts"])
    assert (result["conclusion"], result["selected"], contrast["n_versus"]) == ("certified", ["L"], 60)
    assert contrast["low"] < 2 < contrast["high"]
    assert CliRunner().invoke(cli, [*command, "L"]).exit_code == 2


@pytest.mark.parametrize(
    ("design", "data", "options", "cause"),
    [
        (DESIGN, file_of(*AS_PLANNED).drop(columns="stage"), SECOND, "add a column `stage`"),
        (DESIGN, file_of(*AS_PLANNED), {}, "first_stages"),
        (DESIGN | {"arms": platform("PAL")["arms"]}, file_of(*AS_PLANNED), {}, "are not concurrent"),
        (DESIGN, file_of(*AS_PLANNED), {"first_stages": {"L": 3}}, "begins with stage 3"),
        (DESIGN, file_of("PA" * 30, "PA" * 20 + "PAL" * 15), SECOND, "42 participants came before"),
        (DESIGN, file_of("PA" * 30, "PA" * 30, "PL" * 30), SECOND, "61 participants came before"),
        (DESIGN, file_of("PA" * 30, "PAL" * 30, "PAL"), SECOND, "after that arm's last look"),
        (DESIGN, file_of("PA" * 31, "PAL" * 30), SECOND, "past the 60 that stage 1 plans"),
        (DESIGN, file_of(*AS_PLANNED)[::-1], SECOND, "in order of enrolment"),
        (DESIGN, file_of(*AS_PLANNED), {"first_stages": {"L": 2, "M": 2}}, "all the 3 arms"),
        (DESIGN, file_of(*AS_PLANNED), {"first_stages": {"P": 2}}, "any control"),
        (DESIGN, file_of(*AS_PLANNED), {"first_stages": {"L": 0}}, "first_stages"),
        (DESIGN, file_of(*AS_PLANNED), {"first_stages": {"L": 9_999}}, "first_stages"),
        (DESIGN, file_of(*AS_PLANNED), {"amendments": [{}]}, "amendments.json"),
        (example("three-dose"), file_of(*AS_PLANNED), SECOND, "only for a platform"),
    ],
)
def test_stages_that_are_unknown_or_contradicted_are_refused(design, data, options, cause):
    with pytest.raises(psitrial.Invalid, match=cause):
        psitrial.analyse(design, data, **options)


def test_an_arm_that_began_within_a_stage_leaves_out_those_for_whom_it_is_excluded():
    data = file_of("PA" * 30, "PA" * 20 + "PAL" * 15)
    data["exclude_arms"] = ["L" if 60 <= place < 100 else "none" for place in data.index]
    result = psitrial.analyse(DESIGN, data, ended=True, **SECOND)
    assert [contrast.n_versus for contrast in result.contrasts if contrast.arm == "L"] == [15]


def test_an_arm_that_the_data_go_on_without_is_closed_and_not_tested_in_that_stage():
    result = psitrial.analyse(DESIGN, file_of("PA" * 30, "PAL" * 5 + "PL" * 25, "PL" * 30), **SECOND)
    assert [arm.status for arm in result.arms] == ["control", "withdrawn", "acceptable"]
    assert [len(test.steps) for test in result.tests if test.arm == "A"] == [1]
    assert any("No look closed A" in warning for warning in result.warnings)


def test_a_late_arm_is_held_to_its_ratio_and_to_the_safety_rules():
    assert (
        psitrial.analyse(DESIGN, file_of("PA" * 30, "PALLLL" * 15, "PLLLL" * 12), **SECOND).guarantee
        == "none"
    )
    harm = {"name": "harm", "type": "binary", "better": "neither"}
    rule = {"endpoint": "harm", "at_most": 0.2, "probability": 0.9}
    design, data = (
        DESIGN | {"endpoints": [*DESIGN["endpoints"], harm], "safety_rules": [rule]},
        file_of(*AS_PLANNED),
    )
    result = psitrial.analyse(design, data.assign(harm=data.arm == "L"), **SECOND)
    assert (result.selected, result.arms[2].status) == ([], "withdrawn")
