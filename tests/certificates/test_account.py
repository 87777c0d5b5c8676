"""Every document says what happened. All trials here are invented."""

import base64
import io
import json

import pytest
from pypdf import PdfReader

from psitrial.certificates import signing
from psitrial.certificates.verify import verify
from psitrial.cli.results import print_result
from psitrial.service.storage.keys import signing_key
from tests.api.trials import act, analysis, slots
from tests.builders import binary, normal

ENDPOINTS = [normal("x"), binary("tox", better="lower")]
SCREEN = {
    "name": "Invented trial",
    "arms": [{"name": "Placebo", "control": True}, {"name": "Low"}, {"name": "High"}],
    "endpoints": ENDPOINTS,
    "goal": "screen",
    "constraints": [
        {"endpoint": "x", "at_least": 0, "versus": "control"},
        {"endpoint": "tox", "at_most": 0.5},
    ],
    "stopping": "staged",
    "looks": [12, 16, 24],
}


def give(api, trial, outcome, given=None, **more):
    """`outcome(arm, n)` is for the nth of that arm among those `given`, by default a new cohort."""
    given = given or slots(api, trial)
    values = {}
    for arm in {slot["arm"] for slot in given}:
        own = [slot["participant"] for slot in given if slot["arm"] == arm]
        values |= {participant: outcome(arm, n) for n, participant in enumerate(own)}
    api.report(trial, values, **more).raise_for_status()
    return given


def toxic_high(arm, n):
    return {"x": n % 3 - 1, "tox": int(arm == "High")}


def arm_of(document, name):
    return next(arm for arm in document["arms"] if arm["name"] == name)


def verified(api, trial):
    bundle = api.get(f"{trial}/certificate/bundle").content
    assert verify(bundle, api.get("/signing-key").content).failure is None
    return api.ok("GET", f"{trial}/certificate")


def printed(api, path):
    pages = PdfReader(io.BytesIO(api.get(path).content)).pages
    return " ".join(word for page in pages for word in page.extract_text().split())


def test_advice_to_close_an_arm_is_not_told_as_a_closure(api):
    trial = api.create(SCREEN | {"stops": "advised"})
    give(api, trial, toxic_high)
    assert arm_of(analysis(api, trial), "High")["explanation"].startswith("Look 1 advises closing it for")
    act(api, trial, "decisions", decision="overrule").raise_for_status()
    report = printed(api, f"{trial}/reports/closed.pdf")
    assert "That was overruled, and it stayed open." in report and "dropped" not in report

    give(api, trial, toxic_high)
    act(api, trial, "decisions", decision="follow").raise_for_status()
    give(api, trial, toxic_high)
    certificate = verified(api, trial)
    reason = arm_of(certificate["result"], "High")["explanation"]
    assert "It was dropped at look 2" in reason and "Advice to close it at look 1 was overruled" in reason
    history = arm_of(certificate["account"], "High")["history"]
    assert [(event["action"], event["look"]) for event in history] == [("overruled", 1), ("closed", 2)]


def test_only_those_who_saw_outcomes_by_arm_have_read_an_interim_analysis(api):
    trial = api.create(SCREEN)
    edc, board, statistician = (api.role(role, trial) for role in ("edc", "board", "statistician"))
    given = slots(api, trial, *map(str, range(20)))  # it ends within the first stage, where readers matter
    api.ok("GET", f"{trial}/analysis", headers=statistician)  # there is no outcome yet
    give(api, trial, toxic_high, given)
    api.ok("GET", f"{trial}/participants/record?participant={given[0]['participant']}", headers=edc)
    api.ok("GET", f"{trial}/safety", headers=board)
    give(api, trial, toxic_high, slots(api, trial, "a", "b", "c"))
    act(api, trial, "close").raise_for_status()
    certificate = verified(api, trial)
    assert certificate["account"]["interim_readers"] == ["the board (board)"]
    assert any("One had been read by the board (board)." in line for line in certificate["assumptions"])


def overrun(api):
    """Look 1 closes High, after it has had 4 more. A quarter of x is missing."""
    trial = api.create(SCREEN | {"max_open_cohorts": 2})

    def outcome(arm, n):
        return toxic_high(arm, n) | ({"x": None} if n % 4 == 3 else {})

    for given in [slots(api, trial), slots(api, trial), None]:
        give(api, trial, outcome, given)
    return trial


def test_an_arm_has_one_number_analysed_and_each_estimate_its_own(api, capsys):
    trial = overrun(api)
    certificate = verified(api, trial)
    high = arm_of(certificate["account"], "High")
    assert (high["allocated"], high["after_closure"], high["analysed"]) == (16, 4, 12)
    assert high["with_value"] == {"x": 9, "tox": 12}
    assert arm_of(certificate["result"], "High")["participants"] == 12
    flow = certificate["flow"][2]
    assert (flow["analysed"], flow["not_analysed"], flow["missing"]["x"]) == (12, 4, 3)
    paper = printed(api, f"{trial}/certificate.pdf")
    assert "High 16 0 0 4 12 3 missing x" in paper and "n = 9" in paper
    print_result(certificate["result"], certificate["harms"])
    assert "High 16 of 16" in capsys.readouterr().out


@pytest.mark.parametrize(
    "edit",
    [
        lambda account: account["arms"][2].update(analysed=16, after_closure=0),
        lambda account: account["arms"][2]["history"][0].update(look=2),
        lambda account: account["arms"][0].update(allocated=30),
        lambda account: account["harms"][2].update(events=1),
        lambda account: account["harms"].clear(),
    ],
    ids=["analysed", "closure", "allocated", "events", "no harms"],
)
def test_a_signed_account_that_the_data_contradict_fails(api, edit):
    envelope = api.ok("GET", f"{overrun(api)}/certificate/bundle")
    bundle = json.loads(base64.b64decode(envelope["payload"]))
    edit(bundle["certificate"]["account"])
    key, payload = signing_key(api.service.settings), json.dumps(bundle).encode()
    forged = signing.envelope(payload, signing.sign(key, payload), signing.key_id(key.public_key()))
    failure = verify(forged.model_dump_json().encode(), api.get("/signing-key").content).failure
    assert failure.startswith("account.")


@pytest.mark.parametrize("closer", ["a safety rule", "the stopping rule"])
def test_an_arm_that_was_closed_for_harm_is_put_forward_only_with_that(api, closer):
    limit = {"endpoint": "tox", "at_most": 0.5}
    rule = {"safety_rules": [limit | {"probability": 0.9}]} if closer == "a safety rule" else {}
    constraints = [SCREEN["constraints"][0], limit]
    design = SCREEN | {"looks": [12, 100, 104], "shortlist_size": 1, "constraints": constraints} | rule
    trial = api.create(design)
    first = give(api, trial, lambda arm, n: {"x": n % 3 - 1, "tox": 0})
    give(api, trial, toxic_high)
    act(api, trial, "close").raise_for_status()
    assert verified(api, trial)["result"]["selected"] == []

    give(api, trial, lambda arm, n: {"x": n % 3 + 5 * (arm == "High")}, first, reason="the wrong column")
    result = verified(api, trial)["result"]
    assert (result["look"], result["selected"]) == (1, ["High"])
    for sentence in (result["summary"], arm_of(result, "High")["explanation"]):
        assert "High was closed" in sentence and f"by {closer}" in sentence
    assert "Was closed" in printed(api, f"{trial}/certificate.pdf")


def test_harms_count_everyone_after_an_early_stop(api):
    trial = api.create(SCREEN | {"max_open_cohorts": 2})
    first, second = slots(api, trial), slots(api, trial)
    give(api, trial, lambda arm, n: {"x": n % 3 + 5 * (arm != "Placebo"), "tox": 0}, first)
    give(api, trial, toxic_high, second)
    certificate = verified(api, trial)
    signed, now = certificate["account"]["harms"][2], certificate["harms"][2]
    assert (signed["events"], signed["n"], signed["under_observation"]) == (0, 12, 4)
    assert (now["arm"], now["events"], now["n"]) == ("High", 4, 16)
    assert "High 4 of 16 0 of 12 when this was signed" in printed(api, f"{trial}/certificate.pdf")


def test_the_closed_report_names_who_holds_up_the_look_and_what_is_pending(api):
    endpoints = [normal("x", adjust_for=["age"]), ENDPOINTS[1]]
    trial = api.create(SCREEN | {"endpoints": endpoints, "covariates": [{"name": "age", "type": "number"}]})
    (slot,) = give(api, trial, toxic_high, slots(api, trial, "no-age"))
    assert arm_of(analysis(api, trial)["account"], slot["arm"])["pending_values"] == {"age": 1}
    report = printed(api, f"{trial}/reports/closed.pdf")
    assert "no-age – age" in report and "age 1" in report
    assert "age 0 0 1" in printed(api, f"{trial}/reports/open.pdf")


def test_a_bound_of_no_difference_is_worded_as_one(api):
    endpoints = [normal("x")]
    design = SCREEN | {"endpoints": endpoints, "constraints": SCREEN["constraints"][:1], "looks": [12]}
    trial = api.create(design | {"randomisation": "blocks"})
    # Low passes only on the share that High passes on, so its bound is the limit itself.
    give(api, trial, lambda arm, n: {"x": n % 3 + {"Placebo": 0, "Low": 0.66, "High": 5}[arm]})
    assert (
        "x is 0.66 higher (shown to be no lower)"
        in arm_of(verified(api, trial)["result"], "Low")["explanation"]
    )
