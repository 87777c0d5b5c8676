"""The counts that a trial keeps for its stratified draws. All participants are invented."""

from contextlib import contextmanager

import pytest
from sqlalchemy import event

from psitrial.definition.covariates import coded_baselines
from psitrial.definition.eligibility import barred_bits
from psitrial.engine.sampling.strata import stratum_of
from psitrial.service.trials.running import stratifying
from psitrial.service.trials.stored import counts, participants
from tests.api.test_amendments import amend
from tests.api.test_eligibility import CONCURRENT, STAGED, ask, entrant, number
from tests.api.trials import act
from tests.editing import by_hand

pytestmark = [pytest.mark.slow, pytest.mark.database]
STRATA = {"strata": ["site", "diabetes"], "max_open_cohorts": 9}
OPEN_TO_ALL = [{"name": "P", "control": True}, {"name": "A"}, {"name": "B"}]
DESIGNS = {
    "platform": STAGED | STRATA | {"max_arms": 4, "randomisation": "blocks", "looks": [10, 20]},
    "minimisation": STAGED | STRATA | {"arms": OPEN_TO_ALL, "randomisation": "minimisation"},
    "concurrent": CONCURRENT | {"strata": ["site"], "randomisation": "blocks"},
}


def enrol(api, trial, numbers, **options):
    """Three at a time from one site, with no exclusion."""
    for first in numbers[::3]:
        site = ["Leeds", "Hull"][first % 2]
        people = [entrant(n, site, ["no", "yes"][n % 5 == 0]) for n in range(first, first + 3)]
        assert ask(api, trial, *people, **options).json()["status"] == "allocated"


def afresh(trial, cohort, strata):
    people, design = participants.everyone(trial), trial.design
    if design.rule.within_cohorts:
        people = [p for p in people if p.cohort < cohort.number]
    else:
        people = [
            p for p in people if p.cohort >= design.schedule.balanced_from(cohort.number) and not p.is_void
        ]
    levels = coded_baselines(trial.definition.factors, [p.stratum for p in people]).tolist()
    bits = barred_bits(trial.definition, [p.barred for p in people]).tolist()
    return [(stratum_of(*each), p.arm, 1) for *each, p in zip(levels, bits, people, strict=True)]


@pytest.mark.drill
@pytest.mark.parametrize("name", DESIGNS)
def test_the_draws_are_those_of_counting_everyone_afresh(api, monkeypatch, name):
    def arms(kept_every):
        monkeypatch.setattr(counts, "KEPT_EVERY", kept_every)
        trial = api.create(DESIGNS[name])
        enrol(api, trial, range(18))
        enrol(api, trial, range(500, 509), params={"dry_run": True})
        for voided in "147":
            act(api, trial, "participants/void", participant=voided).raise_for_status()
        if name == "platform":
            amend(api, trial, add_arms=[{"name": "C"}]).raise_for_status()
        enrol(api, trial, range(18, 48))
        corrected = [{"participant": "20", "baseline": {"diabetes": "no"}, "values": {}}]
        api.ok("POST", f"{trial}/outcomes", json={"outcomes": corrected, "reason": "A wrong stratum"})
        act(api, trial, "participants/void", participant="47").raise_for_status()
        enrol(api, trial, range(48, 75))
        assert api.ok("GET", f"{trial}/audit/check")["intact"]
        return [slot["arm"] for slot in api.pages(f"{trial}/allocations")]

    kept = arms(kept_every=1), arms(kept_every=7)
    monkeypatch.setattr(stratifying, "counts_for_draw", afresh)
    assert kept == (arms(kept_every=None),) * 2


@contextmanager
def statements(api):
    sent = []

    def note(connection, cursor, statement, *_):
        sent.append(statement)

    event.listen(api.service.database.engine, "before_cursor_execute", note)
    try:
        yield sent
    finally:
        event.remove(api.service.database.engine, "before_cursor_execute", note)


def test_a_draw_reads_and_writes_nothing_twice(api):
    trial = api.create(DESIGNS["platform"])
    ask(api, trial, number(0)).raise_for_status()
    with statements(api) as sent:
        ask(api, trial, number(1)).raise_for_status()
    ours = [each for each in sent if any(table in each for table in ("trials", "cohorts", "participants"))]
    assert ours and len(set(ours)) == len(ours)
    assert sum(each.startswith("UPDATE trials") for each in ours) == 1


def test_an_edit_that_was_counted_and_then_undone_is_found(api):
    trial = api.create(DESIGNS["minimisation"])

    def shift(by):
        with by_hand(api.service.database) as execute:
            edit = "UPDATE participants SET arm = (arm + :by) % 3 WHERE trial_id = :trial AND sequence = 1"
            execute(edit, by=by, trial=trial.rpartition("/")[2])

    ask(api, trial, *map(entrant, range(counts.KEPT_EVERY))).raise_for_status()
    shift(1)
    ask(api, trial, entrant("favoured")).raise_for_status()
    shift(2)
    (found,) = api.ok("GET", f"{trial}/audit/check")["problems"]
    assert found.startswith("the counts that balance the strata")
