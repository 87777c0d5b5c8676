"""What a result says of its own weaknesses, through the API."""

import numpy as np
import pytest

from psitrial.certificates.account import account_of
from psitrial.certificates.case import Case
from psitrial.certificates.order import _arms_come_in_runs, _chance_of_trend
from psitrial.certificates.results import result_of
from psitrial.certificates.verify import verify
from psitrial.certificates.warnings import look_warnings
from psitrial.definition.checks import parse_definition
from psitrial.definition.fingerprint import fingerprint
from psitrial.definition.translate import translate
from psitrial.engine.parts import Look
from psitrial.engine.tally import Tally
from psitrial.methods.registry import RULEBOOKS
from tests.api.trials import CLEAR, LEVEL, act, analysis, enrol, external, finished, slots
from tests.builders import binary, document, normal, planned
from tests.engine.easy_trial import easy
from tests.serving import invented

WITH_CONTROL = [{"name": "A", "control": True}, "B", "C"]


def certificate(api, trial, query=""):
    return api.ok("GET", f"{trial}/certificate{query}")


def says(lines, words):
    return any(words in line for line in lines)


@pytest.mark.parametrize("is_sorted", [True, False])
def test_an_external_trial_states_its_order_and_warns_of_a_sorted_file(api, is_sorted):
    rng = np.random.default_rng(1)
    rows = [(str(arm), int(rng.random() < 0.5)) for arm in rng.choice(["A", "B"], 120)]
    if is_sorted:
        rows.sort(key=lambda row: row[1])
    trial = external(api, endpoints=[binary("x")], max_participants=120)
    enrol(api, trial, [(n + 1, arm, {"x": x}) for n, (arm, x) in enumerate(rows)]).raise_for_status()
    found = certificate(api, trial)
    assert says(found["assumptions"], "at random") and says(found["assumptions"], "true place in the order")
    assert says(found["warnings"], "as in a sorted file") == is_sorted


def test_a_true_order_is_seldom_doubted_and_a_sorted_one_always():
    rng, doubted = np.random.default_rng(0), 0
    for _ in range(300):
        arms, values = rng.integers(3, size=60), rng.standard_normal(60)
        doubted += _arms_come_in_runs(arms) or _chance_of_trend(arms, values) < 0.001
    assert doubted <= 2
    assert _arms_come_in_runs(np.sort(arms))
    assert _chance_of_trend(arms, np.sort(values) * np.where(arms == 1, -1, 1)) < 1e-6


def test_voiding_someone_with_an_outcome_draws_a_warning(api):
    trial = api.create(document())
    first, second, *_ = (slot["participant"] for slot in slots(api, trial))
    act(api, trial, "participants/void", participant=first)
    assert analysis(api, trial)["warnings"] == []
    api.report(trial, {second: LEVEL})
    act(api, trial, "participants/void", participant=second)
    act(api, trial, "close", wait=False)
    assert says(certificate(api, trial)["warnings"], "recorded for 1 voided participant")


def test_a_dose_that_is_worse_than_the_control_is_selected_with_a_warning(api):
    trial = api.create(document(WITH_CONTROL))
    assert says(api.ok("GET", trial)["warnings"], "worse than A can be selected")
    api.play(trial, invented({"A": [9, 9], "B": [3, 3], "C": [0, 0]}))
    assert says(analysis(api, trial)["warnings"], "B did worse than it on every compared endpoint")


def test_the_last_arm_left_is_not_said_to_be_shown_optimal(api):
    trial = api.create(document())
    api.play(trial, lambda arm: LEVEL, cohorts=1)
    for arm in "AB":
        act(api, trial, "arms/close", arm=arm)
    for _ in range(2):
        summary = analysis(api, trial)["summary"]
        assert "C is the only candidate left" in summary and "not shown to be better" in summary
        api.play(trial, lambda arm: LEVEL, cohorts=1)
    assert summary.startswith("Ended")


def test_the_flow_adds_up_and_the_first_reason_for_ending_stays_in_every_version(api):
    trial = api.create(document())
    ids = [slot["participant"] for slot in slots(api, trial)]
    api.report(trial, dict.fromkeys(ids[:3], LEVEL))
    for route, name in (("withdraw", ids[0]), ("withdraw", ids[5]), ("void", ids[4])):
        act(api, trial, f"participants/{route}", participant=name)
    act(api, trial, "close", reason="no more funds")
    act(api, trial, "close", reason="tired of waiting", wait=False)
    for value in (1, 2):
        api.report(trial, {ids[1]: {"x": value}}, reason="a typing error").raise_for_status()

    first, last = certificate(api, trial, "?version=1"), certificate(api, trial)
    assert (first["reason"], first["superseded_by"]) == ("no more funds", 3)
    assert (last["reason"], last["ending_reason"]) == ("a typing error", "no more funds")
    columns = ("allocated", "voided", "not_analysed", "analysed", "withdrawn", "withdrawn_analysed")
    assert [sum(arm[name] for arm in last["flow"]) for name in columns] == [6, 1, 2, 3, 2, 1]


def test_closing_the_control_is_given_as_the_reason(api):
    versus = [{"endpoint": "x", "at_least": 0, "versus": "control"}]
    trial = api.create(document(WITH_CONTROL, constraints=versus))
    api.play(trial, lambda arm: LEVEL, cohorts=1)
    act(api, trial, "arms/close", arm="A", reason="placebo ran out")
    assert certificate(api, trial)["reason"] == "the control was closed: placebo ran out"


def test_exact_sds_are_doubted_once_in_a_hundred_over_all_endpoints():
    definition = parse_definition(document(endpoints=[normal(f"x{n}") for n in range(8)]))
    design, rng = translate(definition), np.random.default_rng(0)
    start, arms = Look.start(design), np.arange(60) % 3
    account = account_of(definition, design, start)
    result, doubted = result_of(definition, design, start), 0
    for _ in range(500):
        tally = Tally.empty(design).adding(design, arms, rng.standard_normal((60, 8)))
        doubted += bool(
            look_warnings(Case(definition, design, start._replace(tally=tally), result, account, [], []))
        )
    assert doubted <= 12  # 5 are expected; a level for each endpoint would give 38


def stored_draft(api, monkeypatch, trial):
    """As the first release admitted it."""
    draft = parse_definition(trial, 1)
    with monkeypatch.context() as earlier:
        earlier.setattr("psitrial.service.trials.running.lifecycle.checked", lambda definition: draft)
        earlier.setattr("psitrial.service.trials.running.lifecycle.check_calibration", lambda *_: None)
        return api.create(draft.plain())


ON_A_LIMIT = document(
    endpoints=[normal("x", lower_limit=0.1), normal("y")], algorithm="psips", stopping="published"
)
CALIBRATED = easy("weakest-link", "calibrated")
UNDER_1 = {"rules_version": 1, "design": fingerprint(parse_definition(easy("weakest-link", "mixture"), 1))}


@pytest.mark.parametrize(
    ("draft", "remedy"),
    [
        (ON_A_LIMIT, "use 'mixture'"),
        (
            CALIBRATED | {"calibration": CALIBRATED["calibration"] | UNDER_1},
            "calibrate it again",
        ),
    ],
)
def test_a_draft_that_the_latest_rules_refuse_opens_and_locks_only_once_it_is_edited(
    api, monkeypatch, draft, remedy
):
    trial = stored_draft(api, monkeypatch, draft)
    refusal = api.post(f"{trial}/next-allocation", json={})
    assert refusal.status_code == 409 and remedy in refusal.text
    assert api.ok("GET", trial)["state"] == "draft"
    api.ok("PUT", trial, json=document())
    assert api.allocate(trial)["status"] == "allocated"


def test_a_trial_that_was_locked_under_the_first_rules_is_warned_of_their_fault(api, monkeypatch):
    trial = stored_draft(api, monkeypatch, ON_A_LIMIT)
    with monkeypatch.context() as earlier:
        for later in set(RULEBOOKS) - {1}:
            earlier.delitem(RULEBOOKS, later)
        api.play(trial, invented(CLEAR), cohorts=1)
    assert says(api.ok("GET", trial)["warnings"], "version 1 of the rules")
    assert says(analysis(api, trial)["warnings"], "the jump in x at the assay's limit")
    act(api, trial, "close")
    found = certificate(api, trial)
    assert found["rules_version"] == 1 and says(found["warnings"], "the jump in x")
    bundle, key = (api.get(path).content for path in (f"{trial}/certificate/bundle", "/signing-key"))
    assert verify(bundle, key).failure is None


def test_a_certificate_of_the_second_rules_warns_of_a_test_that_has_no_guard(api, monkeypatch):
    limit = {"endpoints": [normal("x")], "constraints": [{"endpoint": "x", "at_least": 0}]}
    with monkeypatch.context() as earlier:
        for later in set(RULEBOOKS) - {1, 2}:
            earlier.delitem(RULEBOOKS, later)
        trial = api.create(planned("AB", allocation="external", goal="screen", looks=[5], **limit))
        enrol(api, trial, [(n + 1, "AB"[n % 2], {"x": 9 + n / 10}) for n in range(10)]).raise_for_status()
    found = certificate(api, trial)
    assert found["rules_version"] == 2 and says(found["warnings"], "if the values are skewed")


def test_a_cover_margin_is_named(api):
    endpoints = [normal(name, margin=1, cover_margin=2) for name in "xy"]
    trial = finished(api, goal="cover", endpoints=endpoints)
    assert says(certificate(api, trial)["meaning"], "nowhere worse by the cover margin")
