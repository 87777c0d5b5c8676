"""Whatever is edited behind the service's back, the audit check finds it and nothing is signed."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from psitrial.clock import timestamp
from psitrial.service.api import examples
from psitrial.service.audit import trail
from psitrial.service.storage.tables import Base
from tests.api.test_strata import given, people, stratified
from tests.api.trials import CLEAR, LEVEL, TIED, act, events, problem, slots
from tests.builders import document
from tests.editing import by_hand
from tests.serving import connected, fresh_settings, invented
from tests.web.people import invite

pytestmark = pytest.mark.slow

# No allocation or result is read from these. docs/certificates.md lists them; all else must be covered.
UNCHECKED = {
    "failures",
    "notices",
    "provider_requests",
    "simulations",
    "sheets",
    "sign_ins",
    "stored_replies",
    "service.id",
    "service.probed_at",
}
COLUMNS = [
    column
    for table in Base.metadata.sorted_tables
    for column in table.columns
    if not UNCHECKED & {table.name, str(column)}
]
INVENTED = {int: 7, bool: True, float: 0.5, str: "invented", bytes: b"\x01\x00"}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """A server with one finished trial, to which much has happened."""
    with fresh_settings(tmp_path_factory.mktemp("seals")) as settings, connected(settings) as api:
        trial = api.create(document(blinded=True))
        api.role("edc", trial)
        invite(api, trial, "monitor")
        api.play(trial, invented(TIED), cohorts=2)
        act(api, trial, "arms/close", arm="C").raise_for_status()
        api.allocate(trial, "late")
        act(api, trial, "participants/withdraw", participant="late").raise_for_status()
        act(api, trial, "close").raise_for_status()
        api.ok("POST", f"{trial}/webhooks", json=examples.WEBHOOK)  # after the last notice
        yield api, trial


def is_intact(api, trial):
    return all(api.get(f"{chain}/audit/check").json().get("intact") for chain in (trial, ""))


def edited(column, value):
    """By the least step that leaves it readable."""
    if value is None or isinstance(value, bool):
        return INVENTED[column.type.python_type] if value is None else not value
    if isinstance(value, str):
        digits = [index for index, letter in enumerate(value) if letter in "12345678"]
        if not digits:
            return value.replace("{}", '{"x": 1}') if "{}" in value else value + "x"
        return value[: digits[0]] + "99" + value[digits[0] + 1 :]
    if isinstance(value, bytes):
        return bytes([value[0] ^ 1]) + value[1:] if value else INVENTED[bytes]
    return value + 1_000 if column.primary_key else value - 1


def change(api, *statements):
    with by_hand(api.service.database) as execute:
        for statement in statements:
            execute(statement)


def where(table, row):
    return [key == row[key.name] for key in table.primary_key]


@pytest.mark.database
@pytest.mark.parametrize("column", COLUMNS, ids=str)
def test_an_edit_of_any_column_is_found_and_passes_once_it_is_undone(alone, column):
    (api, trial), table = alone, column.table
    with api.service.database.read() as session:
        row = session.execute(select(table).order_by(*table.primary_key)).mappings().first()
    if row is None:
        row = {c.name: INVENTED[c.type.python_type] for c in table.columns if not c.nullable or c is column}
        row |= {"trial_id": trial.rpartition("/")[2]} if "trial_id" in table.c else {}
        edit, undo = insert(table).values(row), delete(table).where(*where(table, row))
    else:
        new = {column.name: edited(column, row[column.name])}
        edit = update(table).where(*where(table, row)).values(new)
        undo = update(table).where(*where(table, {**row, **new})).values({column.name: row[column.name]})
    try:
        change(api, edit)
    except IntegrityError:
        assert column.foreign_keys or str(column) == "trials.id"
        return
    found = not is_intact(api, trial)
    change(api, undo)
    assert found, "the audit check misses this column; see 'Seals' in docs/architecture.md"
    assert is_intact(api, trial)


@pytest.mark.database
@pytest.mark.parametrize(
    "name", ["cohorts", "looks", "closures", "participants", "certificates", "tokens", "people"]
)
def test_a_deleted_row_is_found(alone, name):
    (api, trial), table = alone, Base.metadata.tables[name]
    with api.service.database.read() as session:
        row = session.execute(select(table)).mappings().first()
    change(api, delete(table).where(*where(table, row)))
    found = not is_intact(api, trial)
    change(api, insert(table).values(dict(row)))
    assert found and is_intact(api, trial)


def set_cell(api, trial, cell, value):
    """In the trial's row, or its first cohort. Gives the value that it had."""
    table = Base.metadata.tables[cell.partition(".")[0]]
    column, trial_id = table.c[cell.partition(".")[2]], trial.rpartition("/")[2]
    ours = table.c.get("trial_id", table.c.get("id")) == trial_id
    with api.service.database.read() as session:
        before = session.scalar(select(column).where(ours))
    change(api, update(table).where(ours).values({column: value(before) if callable(value) else value}))
    return before


@pytest.mark.parametrize(
    ("cell", "value"),
    [("trials.seed", b"another"), ("trials.locked_at", "2001-01-01T00:00:00.000Z"), ("cohorts.size", 9)],
)
def test_nothing_is_signed_until_an_edit_is_undone(api, cell, value):
    trial = api.create(document())
    api.play(trial, invented(CLEAR), cohorts=1)
    before = set_cell(api, trial, cell, value)
    assert api.ok("GET", f"{trial}/audit/check")["problems"][0].startswith(cell)
    assert "audit check" in problem(act(api, trial, "close"), 409)["detail"]
    set_cell(api, trial, cell, before)
    assert act(api, trial, "close").json() == {"state": "finished"}


def test_an_edit_that_the_service_has_built_on_stays_in_sight(api):
    trial = api.create(document())
    api.play(trial, invented(TIED), cohorts=1)
    set_cell(api, trial, "trials.look", lambda look: look + " ")
    api.play(trial, invented(TIED), cohorts=1)
    (found,) = api.ok("GET", f"{trial}/audit/check")["problems"]
    assert found.startswith("trials.look had been edited when event")


def test_a_slot_that_was_edited_issued_and_put_back_is_found(api):
    trial = api.create(document())
    slots(api, trial, "1")
    drawn = set_cell(api, trial, "cohorts.slots", lambda old: old[:2] + bytes([(old[2] + 1) % 3]) + old[3:])
    slots(api, trial, "favoured")
    set_cell(api, trial, "cohorts.slots", drawn)
    (found,) = api.ok("GET", f"{trial}/audit/check")["problems"]
    assert "'favoured' is not in the arm of the slot" in found


def test_a_dry_run_that_would_finish_the_trial_leaves_no_seal_or_event_of_it(api):
    trial = api.create(document(max_participants=6))
    outcomes = [{"participant": slot["participant"], "values": LEVEL} for slot in slots(api, trial)]
    api.ok("POST", f"{trial}/outcomes", json={"outcomes": outcomes})
    correction = {"outcomes": [outcomes[0] | {"values": {"x": 1}}], "reason": "a typo"}
    assert api.ok("POST", f"{trial}/outcomes?dry_run=true", json=correction)["corrected"] == 1
    assert len(events(api, trial, "certificate.issued")) == 1
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == []


def test_a_restart_does_not_seal_an_edit(api):
    trial = api.create(document())
    set_cell(api, trial, "trials.seed", b"another")
    set_cell(api, trial, "trials.audit_at", None)
    trail.seal_older_chains(api.service.database)
    assert "trials.seed" in api.ok("GET", f"{trial}/audit/check")["problems"][0]


def test_the_seals_of_the_same_slots_differ_with_the_seed(api, monkeypatch):
    sealed = []
    for seed in (b"one", b"two"):
        monkeypatch.setattr(api.service, "new_seed", lambda seed=seed: seed)
        trial = api.create(document())
        slots(api, trial, "1")
        sealed.append(api.pages(f"{trial}/audit")[-1]["seals"])
    assert "cohorts.slots 1" in sealed[0]
    assert sealed[0]["cohorts.size 1"] != sealed[1]["cohorts.size 1"]


@pytest.mark.parametrize(("back", "notes"), [(timedelta(hours=1), 1), (timedelta(milliseconds=200), 0)])
def test_a_clock_that_goes_back_is_noted_unless_it_is_mere_skew(api, monkeypatch, back, notes):
    trial, now = api.create(document()), datetime.now(UTC) + timedelta(seconds=5)
    for participant, moment in (("1", now), ("2", now - back), ("3", now - back)):
        monkeypatch.setattr(trail, "timestamp", lambda moment=moment: timestamp(moment))
        slots(api, trial, participant)
    noted = [event["details"] for event in events(api, trial, "clock.went_back")]
    assert noted == [{"from": timestamp(now), "to": timestamp(now - back)}] * notes
    times = [event["at"] for event in api.pages(f"{trial}/audit")]
    assert (times == sorted(times)) == (not notes)
    assert api.ok("GET", f"{trial}/audit/check")["problems"] == [], json.dumps(times)


@pytest.fixture(scope="module")
def newer(api):
    """A trial with a value in each column that a plain one leaves empty."""
    timed = {"name": "os", "type": "time-to-event", "better": "higher", "horizon": 100}
    definition = stratified(strata=["site", "severity"])
    definition["constraints"].append({"endpoint": "os", "at_least": 0, "versus": "control"})
    trial = api.create(definition | {"endpoints": [*definition["endpoints"], timed]})
    given(api, trial, people(1), "Leeds")
    api.report(trial, {"0": {"y": 1.5, "os": {"time": 12, "event": False}}}).raise_for_status()
    act(api, trial, "amendments", looks=[12, 30]).raise_for_status()
    return trial


@pytest.mark.parametrize(
    "edits",
    [
        {"participants.baseline": ("40", "41")},
        {"participants.stratum": ("mild", "severe")},
        {"participants.site": ("Leeds", "York")},
        {"participants.timing": (": 12", ": 13")},
        {"trials.amendments": ("30", "31")},
        {"participants.baseline": ("40", "41"), "participants.outcomes": ("{", '{"age": 40, ')},
    ],
    ids=", ".join,
)
def test_a_readable_edit_of_baseline_values_times_and_amendments_is_found(api, newer, edits):
    before = {
        cell: set_cell(api, newer, cell, lambda text, edit=edit: text.replace(*edit))
        for cell, edit in edits.items()
    }
    found = api.ok("GET", f"{newer}/audit/check")["problems"]
    for cell, value in before.items():
        set_cell(api, newer, cell, value)
    assert found and "cannot be read" not in found[0]
    assert api.ok("GET", f"{newer}/audit/check")["problems"] == []
