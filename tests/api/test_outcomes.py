import csv
import io
import json

import numpy as np
import pytest

from tests.api.trials import LEVEL, analysis, enrol, events, external, problem, slots, statuses
from tests.builders import binary, document, example, normal

CSV = {"Content-Type": "text/csv"}
JSON = {"Content-Type": "application/json"}
MIXED = [normal("x"), normal("igg", type="lognormal"), binary("tox", better="lower")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome", "field", "says"),
    [
        ({"participant": "7"}, "outcomes[1]", "unknown participant '7'"),
        ({"values": {"z": 1}}, "outcomes[1].values.z", "use one of 'x', 'igg', 'tox'"),
        ({"values": {"x": float("nan")}}, "outcomes[1].values.x", "finite"),
        ({"values": {"x": float("inf")}}, "outcomes[1].values.x", "finite"),
        ({"values": {"x": 10**400}}, "outcomes[1].values.x", "finite"),
        ({"values": {"x": "1,5"}}, "outcomes[1].values.x", "must be a number"),
        ({"values": {"x": True}}, "outcomes[1].values.x", "must be a number"),
        ({"values": {"igg": 0}}, "outcomes[1].values.igg", "above zero"),
        ({"values": {"igg": "<10"}}, "outcomes[1].values.igg", "lower_limit"),
        ({"values": {"tox": 2}}, "outcomes[1].values.tox", "0 or 1"),
        ({"arm": "D"}, "outcomes[1].arm", "use one of 'A', 'B', 'C'"),
        ({"participant": "008", "values": {"x": 2}}, "outcomes[1].values.x", "two different values"),
    ],
)
def test_a_bad_outcome_is_named_and_nothing_is_stored(api, outcome, field, says):
    trial = api.create(document(endpoints=MIXED))
    slots(api, trial, "007", "008")
    outcomes = [{"participant": "008", "values": {"x": 1}}, {"participant": "007"} | outcome]
    (fault,) = problem(
        api.post(f"{trial}/outcomes", content=json.dumps({"outcomes": outcomes}), headers=JSON), 422
    )["errors"]
    assert fault["field"] == field
    assert says in fault["message"]
    assert api.report(trial, {"008": {"x": 5}}).json()["recorded"] == 1


def test_a_body_that_cannot_be_read_says_why(api):
    trial = api.create(document())
    route = f"{trial}/outcomes"
    assert (
        "twice"
        in problem(api.post(route, content='{"outcomes": [], "outcomes": []}', headers=JSON), 422)["detail"]
    )
    assert "line 1" in problem(api.post(route, content='{"outcomes": [', headers=JSON), 422)["detail"]
    problem(api.post(route, content="[" * 100_000, headers=JSON), 422)
    assert "application/json" in problem(api.post("/trials", data={"name": "x"}), 415)["detail"]
    problem(api.post(f"{trial}/next-allocation", data={"participants": "007"}), 415)


@pytest.mark.slow
def test_a_body_past_the_limit_is_refused_whether_or_not_it_declares_its_length(api):
    route, megabyte = f"{api.create(document())}/outcomes", b" " * 1_000_000
    assert "50 MB" in problem(api.post(route, content=megabyte * 51, headers=CSV), 413)["detail"]
    problem(api.post(route, content=(megabyte for _ in range(51)), headers=CSV), 413)


def test_the_same_value_again_changes_nothing_and_another_needs_a_reason(api):
    trial = api.create(document())
    slots(api, trial, "1")
    api.report(trial, {"1": {"x": 1.5, "y": None}})
    again = api.report(trial, {"1": {"x": 1.5, "y": None}}).json()
    assert (again["recorded"], again["unchanged"], len(events(api, trial, "outcomes.recorded"))) == (0, 2, 1)
    assert "recorded as missing; give a reason" in problem(api.report(trial, {"1": {"y": 2}}), 409)["detail"]

    def correct(previous):
        outcome = {"participant": "1", "values": {"x": 15}, "previous": {"x": previous}}
        return api.post(f"{trial}/outcomes", json={"outcomes": [outcome], "reason": "typing error"})

    problem(correct(1.4), 409)
    assert correct(1.5).json()["corrected"] == 1
    event = events(api, trial, "outcomes.recorded")[-1]
    assert event["details"]["changes"] == [{"participant": "1", "values": {"x": 15}, "previous": {"x": 1.5}}]
    assert (event["reason"], event["by"]["name"]) == ("typing error", "admin")


def test_a_look_waits_for_the_first_pending_value_and_says_who_has_it(api):
    trial = api.create(document(max_open_cohorts=2))
    ids = [slot["participant"] for slot in slots(api, trial) + slots(api, trial)]
    api.report(trial, dict.fromkeys(ids, LEVEL) | {ids[3]: {"x": 0}})
    waiting = analysis(api, trial)
    assert waiting["participants"] == 0
    assert waiting["waiting_for"]["participants"] == [
        {"participant": ids[3], "site": None, "endpoints": ["y"]}
    ]
    api.report(trial, {ids[3]: {"y": None}})
    assert (analysis(api, trial)["look"], analysis(api, trial)["participants"]) == (2, 18)


def test_a_gap_in_an_external_order_counts_as_pending(api):
    trial = external(api)
    enrol(api, trial, [(n, "AB"[n % 2], LEVEL) for n in range(1, 13) if n != 6]).raise_for_status()
    assert (
        analysis(api, trial)["participants"],
        analysis(api, trial)["waiting_for"]["missing_sequence"],
    ) == (4, 6)
    enrol(api, trial, [(6, "A", LEVEL)])
    assert analysis(api, trial)["participants"] == 12


def test_an_external_participant_needs_an_arm_and_a_free_place_in_the_order(api):
    trial = external(api, max_participants=8)
    route = f"{trial}/outcomes"
    enrol(api, trial, [(1, "A", {})])
    assert (
        "in_enrolment_order"
        in problem(api.post(route, content="participant,arm,x\nn,A,1", headers=CSV), 422)["detail"]
    )
    assert "its arm" in problem(api.report(trial, {"n": LEVEL}), 422)["detail"]
    assert "max_participants" in problem(enrol(api, trial, [(9, "A", {})]), 422)["detail"]
    taken = api.post(route, content="participant,arm,sequence,x\nn,A,1,1", headers=CSV)
    assert problem(taken, 409)["errors"][0]["row"] == 2
    problem(enrol(api, trial, [(1, "B", {})]), 409)
    enrol(api, trial, [(1, "B", {})], reason="wrong arm typed").raise_for_status()
    assert api.pages(f"{trial}/allocations")[0]["arm"] == "B"


def test_a_file_lists_the_columns_that_it_ignores_and_a_dry_run_stores_nothing(api):
    trial = api.create(document())
    slots(api, trial, "007", "008")
    api.report(trial, {"008": {"x": 1}})
    body = "participant,x,y,notes\n007,0.25,NA,fine\n008,1,,\n009,1,1,\n"
    preview = api.ok("POST", f"{trial}/outcomes?dry_run=true", content=body, headers=CSV)
    assert [preview[key] for key in ("recorded", "missing", "unchanged", "refused", "ignored_columns")] == [
        2,
        1,
        1,
        1,
        ["notes"],
    ]
    assert (preview["errors"][0]["row"], preview["changes"][0]) == (
        4,
        {"participant": "007", "endpoint": "x", "value": 0.25},
    )
    assert len(events(api, trial, "outcomes.recorded")) == 1


def test_the_mapping_can_change_after_the_lock_and_is_audited(api):
    trial = api.create(document())
    slots(api, trial, "1")
    mapping = {"participant": "record_id", "endpoints": {"x": {"column": "score"}}}
    assert api.ok("PUT", f"{trial}/mapping", json=mapping) == api.ok("GET", f"{trial}/mapping") == mapping
    assert api.ok("POST", f"{trial}/outcomes", content="record_id,score\n1,3\n", headers=CSV)["recorded"] == 1
    assert events(api, trial, "mapping.changed")[0]["details"] == {"mapping": mapping, "previous": {}}


def test_values_below_an_assays_limit_count_as_half_of_it(api):
    trial = external(api, endpoints=[normal("x", type="lognormal", lower_limit=10)], max_participants=4)
    enrol(api, trial, [(1, "A", {"x": "<10"}), (2, "A", {"x": 0}), (3, "B", {"x": 9.9}), (4, "B", {"x": 20})])
    certificate = api.ok("GET", f"{trial}/certificate")
    assert [arm["estimates"]["x"]["mean"] for arm in certificate["result"]["arms"]] == pytest.approx([5, 10])
    assert [arm["share_below_limit"] for arm in certificate["flow"]] == [{"x": 1}, {"x": 0.5}]


def test_exports_keep_users_text_as_text_and_outcomes_upload_again_unchanged(api):
    trial = api.create(document(["=A1", "@B", "-C"]))
    slots(api, trial, "=cmd()", "2")
    api.report(trial, {"2": {"x": -1.25, "y": None}}, reason="+reason")
    for export in ("allocations", "outcomes", "audit"):
        cells = [
            cell for row in csv.reader(io.StringIO(api.get(f"{trial}/{export}.csv").text)) for cell in row
        ]
        assert [cell for cell in cells if cell.startswith(tuple("=+-@"))] == ["-1.25"] * (
            export == "outcomes"
        )
    plain = api.create(document())
    api.report(plain, {slot["participant"]: {"x": -1.25, "y": None} for slot in slots(api, plain)})
    again = api.ok("POST", f"{plain}/outcomes", content=api.get(f"{plain}/outcomes.csv").text, headers=CSV)
    assert (again["recorded"], again["unchanged"]) == (0, 12)
    assert api.get(f"{plain}/looks.csv").text.splitlines()[1].startswith("1,6,A,undecided,")


@pytest.mark.slow
def test_any_batching_or_order_of_the_same_rows_gives_the_same_result(api):
    rng = np.random.default_rng(3)
    rows = [(n, "AB"[n % 2], {"x": rng.normal(n % 2), "y": rng.normal(n % 2)}) for n in range(1, 201)]
    whole, piecemeal = external(api, cohort_size=10), external(api, cohort_size=10)
    enrol(api, whole, rows).raise_for_status()
    single = [(n, arm, {name: values[name]}) for n, arm, values in rows for name in values]
    for batch in np.array_split(rng.permutation(len(single)), 9):
        enrol(api, piecemeal, [single[index] for index in batch]).raise_for_status()
    first, second = (api.ok("GET", f"{trial}/certificate") for trial in (whole, piecemeal))
    assert first["result"]["participants"] < 200
    assert (first["result"], first["looks"], first["follow_up"]) == (
        second["result"],
        second["looks"],
        second["follow_up"],
    )


def actg175(api, shared_data, **fields):
    trial = api.create(example("actg175") | fields)
    body = (shared_data / "actg175.csv").read_bytes()
    reply = api.ok("POST", f"{trial}/outcomes?in_enrolment_order=true", content=body, headers=CSV)
    assert (reply["enrolled"], reply["ignored_columns"]) == (
        2139,
        ["stratum", "cd4_chg_wk96", "off_treatment"],
    )
    return api.ok("GET", f"{trial}/certificate")["result"]


def test_actg175_is_certified_at_1700_under_mixture(api, shared_data):
    result = actg175(api, shared_data, stopping="mixture")
    assert (result["conclusion"], result["participants"]) == ("certified", 1700)
    assert list(statuses(result).values()) == ["dominated", "optimal", "covered", "covered"]
    (claim,) = [c for c in result["arms"][0]["claims"] if c["endpoint"] == "event" and c["versus"]]
    assert (claim["log_e_value"], claim["threshold"]) == pytest.approx((6.999, 5.768), abs=1e-3)


@pytest.mark.slow
def test_actg175_is_certified_at_1400_in_any_order(api, shared_data):
    result = actg175(api, shared_data)
    assert (result["conclusion"], result["participants"]) == ("certified", 1400)
    assert statuses(result) == {
        "ZDV": "dominated",
        "ZDV+ddI": "optimal",
        "ZDV+ddC": "covered",
        "ddI": "covered",
    }

    header, *lines = (shared_data / "actg175.csv").read_text().splitlines()
    shuffled = api.create(example("actg175"))
    for batch in np.array_split(np.random.default_rng(0).permutation(len(lines)), 7):
        body = "\n".join([f"{header},sequence", *(f"{lines[index]},{index + 1}" for index in batch)])
        api.ok("POST", f"{shuffled}/outcomes", content=body, headers=CSV)
    assert api.ok("GET", f"{shuffled}/certificate")["result"] == result


def test_actg175_is_inconclusive_on_the_exact_pareto_set(api, shared_data):
    result = actg175(api, shared_data, goal="pareto")
    assert (result["conclusion"], result["undecided"]) == ("inconclusive", ["ZDV+ddC", "ddI"])


@pytest.mark.slow
@pytest.mark.parametrize("held_up_by", [{"x": 0}, None])
def test_a_long_backlog_is_analysed_up_to_the_one_who_holds_it_up_and_then_to_the_end(api, held_up_by):
    trial = external(api, cohort_size=100, max_participants=4_000)
    rows = [(n, "AB"[n % 2], held_up_by if n == 750 else LEVEL) for n in range(1, 3_501)]
    enrol(api, trial, [row for row in rows if row[2] is not None]).raise_for_status()
    assert analysis(api, trial)["participants"] == 700
    enrol(api, trial, [(750, "A", LEVEL)]).raise_for_status()
    assert analysis(api, trial)["participants"] == 3_500
