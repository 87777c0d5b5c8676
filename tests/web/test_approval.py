"""A second person's signature on a design. The people and the data are invented."""

import pytest

from psitrial.certificates.approvals import approval_breaches
from tests.api.test_dry_runs import hold
from tests.api.trials import CLEAR, LEVEL, act, enrol, events, problem
from tests.builders import document
from tests.ending.trials import verified
from tests.serving import invented
from tests.web.drafting import begun
from tests.web.invented import confirmed, hidden, pdf_words, secret, visitor, words
from tests.web.people import PASSWORD, approve, invite, invite_administrator, joined

pytestmark = pytest.mark.slow
DESIGN = document(approval="required")


def test_a_design_waits_for_a_second_person_and_each_change_for_another_signature(api):
    with joined(api, invite_administrator(api)) as author:
        trial = begun(author, document=DESIGN)
        page, first_hash = f"/ui{trial}/approval", api.ok("GET", trial)["definition_hash"]
        assert api.allocate(trial, "1")["reason"] == "approval"
        assert "second person" in problem(act(api, trial, "close"), 409)["detail"]
        assert "someone else must" in words(author.submit(page, hash=first_hash))
    with visitor(api, secret(api.role("statistician", trial))) as token:
        assert "not a token" in words(token.submit(page, hash=first_hash))

    with joined(api, invite(api, trial, "investigator")) as second:
        question = second.submit(page, hash=hidden(second.get(page), "hash"))
        confirmed(second, question, password="not the password at all")
        assert api.ok("GET", trial)["awaits_approval"]
        api.ok("PUT", trial, json=DESIGN | {"delta": 0.1})
        assert "has changed since" in words(confirmed(second, question, password=PASSWORD))

        approve(second, trial)
        assert not api.ok("PUT", trial, json=DESIGN | {"delta": 0.1})["awaits_approval"]
        api.ok("PUT", trial, json=DESIGN)
        assert api.ok("PUT", trial, json=DESIGN | {"delta": 0.1})["awaits_approval"]
        assert len(events(api, trial, "approval.voided")) == 1

        approve(second, trial)
        assert api.allocate(trial, "1")["status"] == "allocated"
        act(api, trial, "amendments", name="Renamed").raise_for_status()
        assert api.allocate(trial, "2")["reason"] == "approval"
        api.report(trial, {"1": LEVEL}).raise_for_status()
        assert "to “Renamed”" in words(second.get(page))
        approve(second, trial)

    api.play(trial, invented(CLEAR))
    certificate = verified(api, trial)
    signed = certificate.account.approvals
    assert [(each.by, each.amendments) for each in signed] == [("The investigator", n) for n in (0, 1)]
    assert signed[0].hash == certificate.definition_hash != signed[1].hash
    assert "The investigator" in pdf_words(api.get(f"{trial}/certificate.pdf"))
    for name in ("protocol", "reports/final"):
        assert signed[0].meaning in words(api.get(f"/ui{trial}/{name}"))
    signed[1].hash = first_hash
    assert "another design" in next(approval_breaches(certificate))
    signed.clear()
    assert "had none" in next(approval_breaches(certificate))


def test_a_signature_that_a_restore_has_lost_is_given_again_during_the_hold(api):
    trial = api.create(DESIGN)
    hold(api, trial)
    lost = {"allocations": [{"participant": "1", "arm": "A"}], "reason": "From the EDC"}
    assert "second person" in problem(api.post(f"{trial}/restore/allocations", json=lost), 409)["detail"]
    with joined(api, invite(api, trial, "investigator")) as second:
        assert "Read and approve it" in words(second.get(f"/ui{trial}"))
        approve(second, trial)
    assert api.ok("POST", f"{trial}/restore/allocations", json=lost)["entered"] == 1
    act(api, trial, "restore/resume", allocated=1, closed_arms=[], ended=False).raise_for_status()
    assert api.allocate(trial, "2")["status"] == "allocated"


def test_another_systems_participants_wait_for_the_first_signature_only(api):
    trial = api.create(document("AB", allocation="external", cohort_size=4, approval="required"))
    assert "second person" in problem(enrol(api, trial, [(1, "A", LEVEL)]), 409)["detail"]
    with joined(api, invite(api, trial, "statistician")) as second:
        approve(second, trial)
    enrol(api, trial, [(1, "A", LEVEL)]).raise_for_status()
    act(api, trial, "amendments", name="Renamed").raise_for_status()
    enrol(api, trial, [(2, "B", LEVEL)]).raise_for_status()
    act(api, trial, "close").raise_for_status()
    assert "No second person approved amendment 1." in verified(api, trial).warnings
