"""An allocation that is tried without the lock, with other changes between its read and its write."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from sqlalchemy import text

from app.access.roles import ADMIN, Action, Actor
from app.errors import Invalid
from app.storage.rehearsal import Rehearsal
from app.storage.replies import Retry
from app.trials import participants
from app.trials.allocation import AllocationRequest, allocate, usual_reads
from tests.api.trials import LEVEL, act, slots
from tests.builders import document


@pytest.fixture
def trial(api):
    if api.service.database.is_sqlite:
        pytest.skip("needs PSITRIAL_TEST_DATABASE_URL")
    trial = api.create(document(burn_in_per_arm=4))
    slots(api, trial, "first")
    yield trial
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []


def permit(trial):
    return Actor(ADMIN, ADMIN, ADMIN).permit(Action.ALLOCATE, trial.rpartition("/")[2])


def allocated(api, trial, meanwhile=lambda answer: None, also=lambda live: None):
    """The reply for the participant "ours", and whether the lock was needed."""
    request, attempts = AllocationRequest(participants=["ours"]), []

    def work(live):
        attempts.append(live.link)
        answer = allocate(live, request)
        also(live)
        if isinstance(live.link, Rehearsal):
            meanwhile(answer)
        return answer

    answer = api.service.change(permit(trial), work, usual_reads(permit(trial).trial_id, request))
    return answer, not isinstance(attempts[-1], Rehearsal)


def order(api, trial):
    return [(slot["sequence"], slot["participant"]) for slot in api.pages(f"{trial}/allocations")]


def test_the_route_gives_a_drawn_slot_and_answers_a_retry_without_a_transaction(api, trial, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(type(api.service), "_change")
        first, retried = (api.allocate(trial, "ours", headers={"Idempotency-Key": "k"}) for _ in range(2))
        assert first == retried == api.allocate(trial, "ours")
    assert order(api, trial) == [(1, "first"), (2, "ours")]


def test_undisturbed_it_needs_no_lock(api, trial):
    answer, locked = allocated(api, trial)
    assert (answer.allocations[0].sequence, locked) == (2, False)


def test_a_slot_that_another_has_taken_meanwhile_is_not_given_twice(api, trial):
    answer, locked = allocated(api, trial, lambda _: slots(api, trial, "theirs"))
    assert (answer.allocations[0].sequence, locked) == (3, True)
    assert order(api, trial) == [(1, "first"), (2, "theirs"), (3, "ours")]


def test_a_participant_enrolled_meanwhile_keeps_that_allocation(api, trial):
    answer, _ = allocated(api, trial, lambda _: slots(api, trial, "theirs", "ours"))
    assert answer.allocations[0].sequence == 3
    assert order(api, trial) == [(1, "first"), (2, "theirs"), (3, "ours")]


def test_an_arm_closed_meanwhile_is_not_given(api, trial):
    closed = []

    def close_it(answer):
        closed.append(answer.allocations[0].arm)
        act(api, trial, "arms/close", arm=closed[0]).raise_for_status()

    answer, _ = allocated(api, trial, close_it)
    assert answer.allocations[0].arm != closed[0]


def test_no_one_is_enrolled_in_a_trial_closed_meanwhile(api, trial):
    answer, _ = allocated(api, trial, lambda _: act(api, trial, "close").raise_for_status())
    assert (answer.status, answer.reason) == ("waiting", "enrolment_ended")
    assert order(api, trial) == [(1, "first")]


def test_an_outcome_recorded_meanwhile_stays_in_the_chain(api, trial):
    allocated(api, trial, lambda _: api.report(trial, {"first": LEVEL}).raise_for_status())
    actions = [event["action"] for event in api.pages(f"{trial}/audit")]
    assert actions[-2:] == ["outcomes.recorded", "participants.enrolled"]


def test_it_waits_its_turn_behind_a_change_that_is_not_yet_committed(api, trial):
    holding, refused = Event(), Event()

    def slowly(live):
        allocate(live, AllocationRequest(participants=["theirs"]))
        holding.set()
        assert refused.wait(30)

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(api.service.change, permit(trial), slowly)
        assert holding.wait(30)
        with pytest.MonkeyPatch.context() as patch:
            locked = api.service._change
            patch.setattr(api.service, "_change", lambda *arguments: refused.set() or locked(*arguments))
            allocated(api, trial)
        other.result()
    assert order(api, trial) == [(1, "first"), (2, "theirs"), (3, "ours")]


def test_a_key_used_meanwhile_by_a_request_that_changed_nothing_leaves_no_allocation(api, trial):
    retry = Retry.of(ADMIN, f"{trial}/next-allocation", "k", b"another request")

    def keep_once(live):
        if isinstance(live.link, Rehearsal):
            retry.keep(live.link, b"{}")
        else:
            retry.stored(live.link)

    with pytest.raises(Invalid, match="was used for a different request"):
        allocated(
            api, trial, lambda _: api.allocate(trial, "first", headers={"Idempotency-Key": "k"}), keep_once
        )
    assert order(api, trial) == [(1, "first")]


@pytest.mark.parametrize(
    "also",
    [
        lambda live: live.look,
        lambda live: live.closures(),
        lambda live: participants.one(live, "ours"),
        lambda live: live.audit("analysis.read", {}),
    ],
    ids=["an unforeseen read", "any other statement", "a read of its own write", "a second row in one table"],
)
def test_work_that_does_more_is_done_under_the_lock_and_once(api, trial, also):
    _, locked = allocated(api, trial, also=also)
    assert locked
    assert order(api, trial) == [(1, "first"), (2, "ours")]


def test_stalled_allocations_keep_no_one_from_signing_in_and_all_arrive_in_the_end(api, trial):
    token, ids = api.role("edc", trial), list("abcdefgh")
    waiting = text(
        "SELECT count(*) FROM pg_stat_activity "
        "WHERE datname = current_database() AND wait_event_type = 'Lock'"
    )
    with ThreadPoolExecutor(len(ids)) as pool, api.service.database.write() as session:
        session.execute(text("LOCK TABLE participants IN SHARE MODE"))
        answers, deadline = [pool.submit(slots, api, trial, name) for name in ids], time.monotonic() + 20
        while session.scalar(waiting) < len(ids):
            assert time.monotonic() < deadline, "some allocations never reached the database"
            session.execute(text("SELECT pg_stat_clear_snapshot(), pg_sleep(0.02)"))
        assert api.get("/health").status_code == api.get(trial, headers=token).status_code == 200
    assert sorted(answer.result()[0]["sequence"] for answer in answers) == list(range(2, 10))
