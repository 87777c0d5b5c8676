"""Endpoints with a window, live: safety rules by the time followed, and those who leave within it."""

from datetime import UTC, datetime, timedelta

import pytest
from scipy.stats import beta

from psitrial.certificates.verify import verify
from tests.api.trials import act, analysis, enrol, events, external, problem, slots
from tests.builders import binary, document
from tests.web.invented import pdf_words

TOX = binary("tox", better="lower", window=28)
RULE = {"endpoint": "tox", "at_most": 0.4, "probability": 0.9, "min_participants": 3}


def ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def send(api, trial, rows, **more):
    """Rows of (days since enrolment, values), all in arm A."""
    outcomes = [
        {"participant": str(n), "sequence": n, "arm": "A", "enrolled_at": ago(days), "values": values}
        for n, (days, values) in enumerate(rows, start=1)
    ]
    return api.post(f"{trial}/outcomes", json={"outcomes": outcomes, **more})


def harm(api, trial):
    return api.ok("GET", f"{trial}/safety")["items"][0]


def is_sound(api, trial):
    bundle, key = (api.get(path).content for path in (f"{trial}/certificate/bundle", "/signing-key"))
    return verify(bundle, key).failure is None and api.ok("GET", f"{trial}/audit/check")["intact"]


@pytest.mark.parametrize(("window", "closes"), [(28, False), (None, True)])
def test_those_still_within_the_window_count_for_a_safety_rule(api, window, closes):
    trial = external(api, endpoints=[TOX | {"window": window}], safety_rules=[RULE], cohort_size=20)
    send(api, trial, [(5, {"tox": 1})] * 3 + [(21, {})] * 6 + [(40, {})]).raise_for_status()
    found = harm(api, trial)
    assert (found["events"], found["n"], found["under_observation"], found["closed"]) == (3, 3, 7, closes)
    if window:
        assert found["effective_n"] == pytest.approx(3 + 6 * 0.75 + 1, abs=1e-3)
        assert found["probability"] == pytest.approx(beta.sf(0.4, 4, 6.5), abs=1e-3)


def test_an_arm_with_too_many_events_for_its_time_is_closed(api):
    trial = external(api, endpoints=[TOX], safety_rules=[RULE], cohort_size=20)
    send(api, trial, [(5, {"tox": 1})] * 4 + [(7, {})] * 2).raise_for_status()
    assert "tox in 4 of 4.5, counted by the time followed" in events(api, trial, "arm.closed")[0]["reason"]


def test_a_time_of_enrolment_is_checked_and_corrected_like_a_value(api):
    trial = external(api, endpoints=[TOX], safety_rules=[RULE])
    assert "no enrolled_at" in enrol(api, trial, [(1, "A", {})]).json()["warnings"][0]
    assert (
        problem(act(api, trial, "participants/withdraw", participant="1"), 422)["errors"][0]["field"]
        == "after_days"
    )

    def timed(text, **more):
        return api.post(
            f"{trial}/outcomes", json={"outcomes": [{"participant": "1", "enrolled_at": text}], **more}
        )

    for bad in ("31/03/2025", ago(-3), "0001-01-01T00:00+05:00"):
        problem(timed(bad), 422)
    assert [timed(text).status_code for text in ("2020-03-31", "2020-03-31T02:00+02:00", ago(14))] == [
        200,
        200,
        409,
    ]
    timed(ago(14), reason="a wrong year").raise_for_status()
    assert harm(api, trial)["effective_n"] == pytest.approx(0.5, abs=1e-3)
    assert api.ok("GET", f"{trial}/audit/check")["intact"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "leaving", "counted"),
    [
        ("missing", {"because_of_event": False}, [None, None]),
        ("missing", {"because_of_event": True}, [1, None]),
        ("missing", {"after_days": 30}, [1, None]),
        ("failure", {}, [1, 1]),
    ],
)
def test_someone_who_leaves_within_the_window_is_counted_by_the_rule(api, rule, leaving, counted):
    trial = api.create(document("AB", endpoints=[TOX | {"early_leavers": rule}], burn_in_per_arm=3))
    first, second, *rest = (slot["participant"] for slot in slots(api, trial))
    act(api, trial, "participants/withdraw", participant=second).raise_for_status()
    api.report(trial, {first: {"tox": 1}} | {name: {"tox": 0} for name in rest}).raise_for_status()
    if rule == "missing":
        refused = problem(act(api, trial, "participants/withdraw", participant=first), 422)
        assert refused["errors"][0]["field"] == "because_of_event"
    act(api, trial, "participants/withdraw", participant=first, **leaving).raise_for_status()

    found = analysis(api, trial)
    estimates = [arm["estimates"]["tox"] for arm in found["arms"]]
    assert sum(each["n"] for each in estimates) == 6 - counted.count(None)
    assert sum(each["n"] * each["mean"] for each in estimates) == pytest.approx(counted.count(1))
    assert any("leaves out 1 recorded event" in line for line in found["warnings"]) == (counted[0] is None)
    # The event stays on record, for the safety board and for the next export from the EDC.
    assert sum(item["events"] for item in api.ok("GET", f"{trial}/safety")["items"]) == 1
    assert api.report(trial, {first: {"tox": 1}}).json()["unchanged"] == 1
    act(api, trial, "close")
    assert is_sound(api, trial)


def test_leaving_after_the_stop_issues_a_new_certificate_only_if_it_changes_the_count(api):
    trial = api.create(document("AB", endpoints=[TOX], max_participants=4))
    names = [slot["participant"] for slot in slots(api, trial)]
    api.report(trial, {name: {"tox": 1} for name in names})
    for days, version in ((30, 1), (3, 2), (3, 2)):
        act(
            api, trial, "participants/withdraw", participant=names[0], after_days=days, because_of_event=False
        )
        assert api.ok("GET", f"{trial}/certificate")["version"] == version
    assert is_sound(api, trial)


def test_at_one_visit_events_among_those_who_withdrew_draw_a_warning(api):
    trial = api.create(
        document("AB", endpoints=[TOX | {"window": None, "one_visit": True}], burn_in_per_arm=10)
    )
    names = [slot["participant"] for slot in slots(api, trial)]
    api.report(trial, {name: {"tox": 1} for name in names[:3]})
    for name in names[:6]:
        act(api, trial, "participants/withdraw", participant=name)
    api.report(trial, {name: {"tox": 0} for name in names[6:]})
    assert any(
        "Of 6 participants who withdrew, 3 have tox" in line for line in analysis(api, trial)["warnings"]
    )


def test_an_order_taken_from_an_upload_is_in_the_trail_and_the_certificate(api):
    trial = external(api, endpoints=[TOX], max_participants=2)
    outcomes = [{"participant": arm, "arm": arm, "values": {"tox": 0}} for arm in "AB"]
    api.ok("POST", f"{trial}/outcomes?in_enrolment_order=true", json={"outcomes": outcomes})
    (event,) = events(api, trial, "participants.enrolled")
    assert [entry["timing"] for entry in event["details"]["enrolled"]] == [{"in_enrolment_order": True}] * 2
    assumptions = api.ok("GET", f"{trial}/certificate")["assumptions"]
    assert any("For 2 participants" in line and "in_enrolment_order" in line for line in assumptions)
    assert is_sound(api, trial)


def test_a_missing_value_is_a_failure_until_they_are_withdrawn_within_the_window(api):
    trial = api.create(document("AB", endpoints=[TOX]))
    first, *rest = (slot["participant"] for slot in slots(api, trial))
    api.report(trial, {first: {"tox": None}} | {name: {"tox": 0} for name in rest})
    for events_counted in (1, 0):
        estimates = [arm["estimates"]["tox"] for arm in analysis(api, trial)["arms"]]
        assert sum(each["n"] * (each["mean"] or 0) for each in estimates) == pytest.approx(events_counted)
        act(api, trial, "participants/withdraw", participant=first)


def test_the_pdf_has_the_follow_up_with_its_safety_alerts(api):
    trial = api.create(
        document("AB", endpoints=[TOX], safety_rules=[RULE], burn_in_per_arm=4, algorithm="uniform")
    )
    names = [slot["participant"] for slot in slots(api, trial)]
    act(api, trial, "close", wait=False)
    api.report(trial, {name: {"tox": 1} for name in names}).raise_for_status()
    text = pdf_words(api.get(f"{trial}/certificate.pdf"))
    assert "Safety alert. A: tox in 4 of 4" in text and "Equal among the open arms" in text


@pytest.mark.parametrize("news", ["a later enrolment", "an early withdrawal"])
def test_a_safety_rule_is_judged_again_when_time_without_the_event_is_lost(api, news):
    trial = external(api, endpoints=[TOX], safety_rules=[RULE], cohort_size=20)
    send(api, trial, [(5, {"tox": 1})] * 3 + [(27, {})] * 2).raise_for_status()
    assert not harm(api, trial)["closed"]
    if news == "an early withdrawal":
        act(api, trial, "participants/withdraw", participant="5", after_days=1).raise_for_status()
    else:
        act(api, trial, "outcomes", outcomes=[{"participant": "5", "enrolled_at": ago(1)}]).raise_for_status()
    assert harm(api, trial)["closed"]


@pytest.mark.parametrize(("rule", "sent", "missing"), [("missing", {"tox": 0}, 1), ("failure", {}, 0)])
def test_the_closed_report_counts_an_early_leavers_value_as_the_analysis_does(api, rule, sent, missing):
    trial = external(api, endpoints=[TOX | {"early_leavers": rule}])
    send(api, trial, [(40, sent)]).raise_for_status()
    act(api, trial, "participants/withdraw", participant="1", after_days=3).raise_for_status()
    act(api, trial, "close").raise_for_status()
    assert analysis(api, trial)["account"]["arms"][0]["with_value"] == {"tox": 1 - missing}
    table = pdf_words(api.get(f"{trial}/reports/closed.pdf")).partition("Missing data by arm")[2]
    assert f"All 1 1 0 {missing} 0" in table
