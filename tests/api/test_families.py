"""Ordinal and time-to-event endpoints, through the API. All participants are invented."""

import csv
import io
import math

import numpy as np
import pytest

from psitrial.certificates.verify import verify
from psitrial.definition.checks import parse_definition
from psitrial.definition.families.time_to_event import TimeToEvent
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from tests.api.trials import act, analysis, enrol, problem, slots, statuses
from tests.builders import example

LEVELS = ["none", "mild", "moderate", "severe"]
TIMED = {"name": "os", "type": "time-to-event", "better": "higher", "horizon": 100}
GRADED = {"name": "grade", "type": "ordinal", "better": "lower", "levels": LEVELS}


def design(*endpoints, arms="PA", **fields):
    limits = [{"endpoint": e["name"], "at_least": 0, "versus": "control"} for e in endpoints[:1]]
    return {
        "name": "Invented trial",
        "arms": [{"name": arm, "control": arm == "P"} for arm in arms],
        "endpoints": list(endpoints),
        "constraints": limits,
        "goal": "screen",
        "stopping": "staged",
        "looks": [15, 30],
    } | fields


def started(api, *endpoints, **fields):
    trial = api.create(design(*endpoints, **fields))
    slots(api, trial, *"12345")
    return trial


def upload(api, trial, text, **params):
    return api.post(f"{trial}/outcomes", content=text, headers={"content-type": "text/csv"}, params=params)


def stored(api, trial, *columns):
    rows = csv.DictReader(io.StringIO(api.get(f"{trial}/outcomes.csv").content.decode("utf-8-sig")))
    return [" ".join(row[column].removesuffix(".0") for column in columns).strip() for row in rows]


def played(api):
    """The manual's example, to its certificate."""
    trial, rng = api.create(example("survival")), np.random.default_rng(3)
    values, scale = {}, {"Usual care": 300, "Regimen A": 300, "Regimen B": 900}
    for stage in range(2):
        for slot in api.allocate(trial, *(f"{stage}-{n}" for n in range(150))).get("allocations", []):
            time, left = round(rng.exponential(scale[slot["arm"]])), round(rng.exponential(1500))
            grade = LEVELS[rng.binomial(3, 0.3 if slot["arm"] == "Regimen B" else 0.5)]
            survival = {"time": min(time, left), "event": time <= left, "final": True}
            values[slot["participant"]] = {"survival": survival, "symptoms": grade}
        api.report(trial, values).raise_for_status()
    return trial


@pytest.mark.slow
def test_the_manuals_trial_ends_in_a_certificate_that_verifies(api):
    trial = played(api)
    certificate = api.ok("GET", f"{trial}/certificate")
    result = certificate["result"]
    assert (result["conclusion"], result["guarantee"]) == ("recommended", "large-sample")
    assert result["selected"] == ["Regimen B"]
    control, _, best = result["arms"]
    survival, symptoms = best["estimates"]["survival"], best["estimates"]["symptoms"]
    curve = survival["curve"]
    area = np.diff([0, *curve["time"], 365]) @ [1, *curve["event_free"]]
    assert survival["low"] < survival["mean"] == pytest.approx(area)
    assert control["estimates"]["symptoms"]["mean"] == 0.5 > symptoms["high"]
    assert symptoms["counts"][0] > symptoms["counts"][-1] and sum(symptoms["counts"]) == symptoms["n"]
    claimed = {claim["endpoint"]: claim["estimate"] for claim in best["claims"]}
    contrasts = {c["endpoint"]: c["estimate"] for c in result["contrasts"] if c["arm"] == "Regimen B"}
    assert claimed == pytest.approx(contrasts) and contrasts["symptoms"] == pytest.approx(
        symptoms["mean"] - 0.5
    )
    assert best["probability_optimal"] > 0.95
    sealed = api.get(f"{trial}/certificate/bundle").content
    assert verify(sealed, api.get("/signing-key").content).failure is None
    assert api.ok("GET", f"{trial}/audit/check")["intact"]
    assert upload(api, trial, api.get(f"{trial}/outcomes.csv").content).json()["recorded"] == 0


def test_a_missing_time_in_a_file_holds_up_no_one_else(api):
    trial = started(api, TIMED)
    api.report(trial, {"2": {"os": {"time": 40, "event": False}}}).raise_for_status()
    text = "participant,os,os_event\n1,20,1\n2,NA,0\n3,NA,NA\n4,NA,1\n5,100,0\n"
    assert upload(api, trial, text).json()["recorded"] == 2
    assert stored(api, trial, "os", "os_event") == ["20 1", "", "", "", "100 0"]
    warnings = " ".join(upload(api, trial, text, censored="final").json()["warnings"])
    assert "or else at 0: 'os' of '2' and 'os' of '3'" in warnings and "pending for '4'" in warnings
    assert stored(api, trial, "os", "os_event") == ["20 1", "40 0", "0 0", "", "100 0"]
    assert upload(api, trial, text).json()["unchanged"] == 4


def test_someone_still_followed_is_pending_until_that_is_final_or_they_withdraw(api):
    trial = started(api, TIMED)
    so_far = {"time": 40, "event": False}
    reply = api.report(trial, {name: {"os": so_far} for name in "1234"}).json()
    assert reply["recorded"] == 0 and "still pending: 4 values" in reply["warnings"][0]
    api.report(trial, {"1": {"os": so_far | {"final": True}}, "2": {"os": {"time": 70, "event": True}}})
    undated = problem(act(api, trial, "participants/withdraw", participant="5"), 422)
    assert undated["errors"][0]["field"] == "after_days"
    assert "free of the event" in problem(api.report(trial, {"5": {"os": None}}), 422)["detail"]
    for name, more in (("3", {}), ("4", {"after_days": 55}), ("5", {"after_days": 0})):
        act(api, trial, "participants/withdraw", participant=name, **more).raise_for_status()
    assert stored(api, trial, "os", "os_event") == ["40 0", "70 1", "40 0", "55 0", "0 0"]
    assert api.report(trial, {"1": {"os": so_far}}).json()["unchanged"] == 1
    stale = {"outcomes": [{"participant": "2", "values": {"os": so_far}}], "reason": "an old export"}
    assert "cannot be pending again" in problem(api.post(f"{trial}/outcomes", json=stale), 409)["detail"]
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ({"event_flag": "FLAG"}, ["yes", "0", "0"]),
        ({"event_flag": "FLAG", "labels": {"2": 1, "1": 0}}, ["2", "1", "1"]),
        ({"censor_flag": "FLAG"}, ["0", "1", "2"]),
        ({"censor_flag": "FLAG", "labels": {"Died": 0}}, ["died", "Y", "1.0"]),
    ],
)
def test_two_columns_of_a_file_make_one_value(api, source, flags):
    trial = started(api, TIMED)
    mapping = {"endpoints": {"os": {"time": "AVAL", "where": {"PARAMCD": "OS"}} | source}}
    api.ok("PUT", f"{trial}/mapping", json=mapping)
    rows = "1,OS,12.5,{}\n1,PFS,3,1\n2,OS,130,{}\n3,OS,40,{}\n5,OS,20,\n".format(*flags)
    text = f"participant,PARAMCD,AVAL,FLAG\n{rows}"
    warnings = upload(api, trial, f"{text}4,OS,NA,NA\n").json()["warnings"]
    assert "needs both" in warnings[0] and "missing stays pending: 'os' of '4'" in warnings[-1]
    assert stored(api, trial, "os", "os_event") == ["12.5 1", "130 0", "", "", ""]
    assert upload(api, trial, text, censored="final").json()["recorded"] == 1
    assert stored(api, trial, "os", "os_event")[2] == "40 0"


def test_a_level_is_read_by_its_name_or_its_label_and_never_by_its_place(api):
    trial = started(api, GRADED, {**GRADED, "name": "mrs", "levels": [0, 1, 2]})
    upload(api, trial, "participant,grade,mrs\n1, MILD ,2.0\n2,None,0\n3,NA,\n").raise_for_status()
    assert '"labels"' in problem(upload(api, trial, "participant,grade\n4,2\n"), 422)["detail"]
    api.ok("PUT", f"{trial}/mapping", json={"endpoints": {"grade": {"labels": {"2": "moderate"}}}})
    upload(api, trial, "participant,grade\n4,2\n5,severe\n").raise_for_status()
    assert stored(api, trial, "grade", "mrs") == ["mild 2", "none 0", "NA", "moderate", "severe"]


def test_a_value_that_cannot_be_is_refused_and_changes_nothing(api):
    trial = started(api, TIMED, GRADED)
    times = [
        12,
        {"time": -1, "event": True},
        {"time": 5},
        {"time": "5", "event": 1},
        {"time": 5, "event": "no"},
    ]
    for values in [*({"os": time} for time in times), *({"grade": g} for g in ("worse", 1, True, [], {}))]:
        assert "must" in problem(api.report(trial, {"1": values}), 422)["detail"]
    for row in ("-3,1", "5,2"):
        assert (
            problem(upload(api, trial, f"participant,os,os_event\n1,{row}\n"), 422)["errors"][0]["row"] == 2
        )
    assert set(stored(api, trial, "os", "grade")) == {""}


@pytest.mark.parametrize(
    ("document", "field"),
    [
        (design(TIMED, stopping="mixture", looks=None, max_participants=60), "endpoints[0].type"),
        (design(TIMED | {"horizon": None}), "endpoints[0].horizon"),
        (design(TIMED | {"levels": LEVELS}), "endpoints[0].levels"),
        (design(TIMED, GRADED | {"name": "OS_event"}), "endpoints[0].name"),
        (design(TIMED, constraints=[{"endpoint": "os", "at_least": 100}]), "constraints[0].at_least"),
        (design(TIMED, constraints=[{"weights": {"os": 1}, "at_least": 1}]), "constraints[0].weights"),
        (design(GRADED | {"levels": ["a", "A"]}), "endpoints[0].levels"),
        (design(GRADED | {"sd": 1}), "endpoints[0].sd"),
        (design(GRADED, constraints=[{"endpoint": "grade", "at_most": 0.4}]), "constraints[0].versus"),
        (design(GRADED, arms="PAB", goal="pareto"), "endpoints[0].better"),
        (
            design(GRADED | {"margin": 0.1}, goal="choose", choose_by={"endpoint": "grade"}),
            "choose_by.endpoint",
        ),
        (
            design(TIMED, GRADED, arms="AB", constraints=[{"endpoint": "os", "at_least": 9}]),
            "endpoints[1].type",
        ),
        (
            design(
                TIMED | {"better": "lower"},
                safety_rules=[{"endpoint": "os", "at_most": 0.3, "probability": 0.9}],
            ),
            "safety_rules[0].endpoint",
        ),
    ],
)
def test_what_has_no_meaning_is_refused(api, document, field):
    assert [error["field"] for error in problem(api.post("/trials", json=document), 422)["errors"]] == [field]


def test_a_safety_rule_counts_events_by_the_horizon_and_the_time_followed(api):
    rule = {"endpoint": "os", "at_most": 0.2, "probability": 0.95}
    trial = api.create(design(TIMED, arms="PAB", safety_rules=[rule], allocation="external"))
    times = [(130, True), (50, False), (25, False), (0, True)]
    enrol(api, trial, [(n, "A", {"os": {"time": t, "event": e}}) for n, (t, e) in enumerate(times, 1)])
    harm = api.ok("GET", f"{trial}/safety")["items"][1]
    assert (harm["events"], harm["effective_n"], harm["closed"]) == (1, 2.75, False)
    enrol(api, trial, [(n, "A", {"os": {"time": 100, "event": True}}) for n in (5, 6)])
    assert statuses(analysis(api, trial))["A"] == "withdrawn"


def test_a_censoring_at_0_that_an_earlier_release_stored_keeps_its_meaning(api, monkeypatch):
    trial, plain = api.create(design(TIMED, allocation="external")), {"time": 0.0, "event": False}
    with monkeypatch.context() as earlier:
        earlier.setattr(TimeToEvent, "accepted", lambda self, reported: plain)
        enrol(api, trial, [(1, "P", {"os": plain | {"final": True}})])
    again = api.report(trial, {"1": {"os": plain | {"final": True}}}).json()
    assert (again["recorded"], again["unchanged"]) == (0, 1)
    family = TimeToEvent(100)
    assert math.isnan(family.coded(plain)) and -1e-9 < family.coded(family.accepted(plain)) < 0


def test_a_stage_whose_curve_ends_short_of_the_horizon_is_not_tested(api):
    trial = api.create(design(TIMED, allocation="external"))
    lost, died = {"time": 90, "event": False, "final": True}, {"time": 5, "event": True}
    enrol(api, trial, [(n, "PA"[n % 2], {"os": lost if n % 2 else died}) for n in range(1, 31)])
    result = analysis(api, trial)
    assert statuses(result)["A"] == "undecided" and result["tests"][0]["steps"] == []
    assert any("No one in A was followed to the horizon" in warning for warning in result["warnings"])


def test_a_mapping_is_proposed_for_adam_s_time_to_event_layout(api):
    text = "USUBJID,PARAMCD,AVAL,CNSR\n1,OS,12,0\n1,PFS,3,0\n2,OS,130,1\n2,PFS,9,0\n"
    reply = api.ok(
        "POST", f"{started(api, TIMED)}/mapping/proposal", content=text, headers={"content-type": "text/csv"}
    )
    source = reply["mapping"]["endpoints"]["os"]
    assert (source["time"], source["censor_flag"], source["where"]) == ("AVAL", "CNSR", {"PARAMCD": "OS"})
    assert [row["values"]["os"] for row in reply["rows"]] == [
        {"time": 12, "event": True},
        {"time": 130, "event": False},
    ]


@pytest.mark.parametrize(
    ("endpoint", "limit", "enough"), [(TIMED, 0, 15), (GRADED, 0, 20), (GRADED, 0.1, 50)]
)
def test_a_design_warns_if_a_stage_is_too_small_for_its_test(endpoint, limit, enough):
    limits = [{"endpoint": endpoint["name"], "at_most": limit, "versus": "control"}]
    for second, is_warned in ((enough, False), (enough - 1, True)):
        definition = parse_definition(design(endpoint, constraints=limits, looks=[60, 60 + second]))
        assert ("too small" in " ".join(design_warnings(definition, translate(definition)))) == is_warned
