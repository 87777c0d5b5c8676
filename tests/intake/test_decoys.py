"""Invented exports with decoy columns, sheets and visits. A proposal reads the true values, or asks."""

import random
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psitrial.definition.checks import parse_definition
from psitrial.intake.files import CSV, XLSX
from psitrial.intake.proposal.propose import StartingPoint, propose
from tests.intake.cases import reported
from tests.intake.writers import book

TRIAL = reported("base-of-parameter").definition
(PAIN,) = TRIAL["endpoints"]
DEFINITIONS = {
    "pain": parse_definition(
        TRIAL
        | {
            "endpoints": [PAIN | {"adjust_for": ["pain_0"]}],
            "covariates": [{"name": "pain_0", "type": "number"}],
        }
    ),
    "os": parse_definition(reported("flag-as-time").definition),
}
IDS = [f"S{number:02}" for number in range(8)]
ARMS = ["Placebo", "Active"] * 4
# The true values, which no decoy has.
AFTER, BEFORE = [21 + n for n in range(8)], [31 + n for n in range(8)]
EVENTS = [1, 0, 0, 1, 1, 1, 0, 1]


class Export(NamedTuple):
    endpoint: str
    rows: list[dict]
    # What the person who made it would answer, whichever questions come.
    answers: set[str]


def some(draw, *choices):
    return draw(st.lists(st.sampled_from(choices), unique=True, max_size=2))


def one(draw, *choices):
    return draw(st.sampled_from(choices))


def wide(draw, people):
    after, before = (
        one(draw, "pain", "Pain score", "pain_w12", "PAINVAS"),
        one(draw, "pain_0", "baseline_pain"),
    )
    decoys = some(draw, "pain_w4", "pain_night", "pain_screening", "worst pain", "sleep", "pain_date")
    rows = [
        person | {after: AFTER[n], before: BEFORE[n]} | {each: 41 + n + at for at, each in enumerate(decoys)}
        for n, person in enumerate(people)
    ]
    return Export("pain", rows, {f"pain:{after}", f"pain_0:{before}"})


def by_visit(draw, people):
    column, form = one(
        draw, ("visit", "Week {}"), ("week", "{}"), ("redcap_event_name", "week_{}_arm_1"), ("Besuch", "B{}")
    )
    weeks = draw(st.permutations([0, 12, *some(draw, 4, 24)]))
    rows = [
        person | {column: form.format(week), "pain": {0: BEFORE[n], 12: AFTER[n]}.get(week, 41 + n + week)}
        for n, person in enumerate(people)
        for week in weeks
    ]
    at = {"pain": 12, "pain_0": 0}
    forms = ("Week {}", "week {}", "week_{}", "Besuch is B{}")
    return Export("pain", rows, {"pain", *(f"{name}:{f.format(at[name])}" for name in at for f in forms)})


def cdisc(draw, people):
    is_adam, extras = draw(st.booleans()), some(draw, "window", "imputed", "change")
    tests, weeks = ["PAIN", *some(draw, "SLEEP", "PAINWRST")], [12, *some(draw, 4, 24)]
    rows = []
    for n, person in enumerate(people):
        for test in tests:
            before = BEFORE[n] if test == "PAIN" else 51 + n
            for week in weeks if is_adam else [-1, 0, *weeks]:
                value = {0: before, 12: AFTER[n] if test == "PAIN" else 61 + n}.get(week, 41 + n + week)
                if not is_adam:
                    visit = f"Week {week}" if week > 0 else f"Run-in {week + 2}"
                    own = {"QSTESTCD": test, "VISIT": visit, "QSORRES": value * 10, "QSSTRESN": value}
                    rows.append(person | own | {"QSBLFL": "Y" * (week == 0)})
                    continue
                row = person | {"PARAMCD": test, "AVISIT": f"Week {week}", "VISIT": f"WEEK {week - n % 2}"}
                row |= {"AVAL": value, "BASE": before, "ANL01FL": "Y", "DTYPE": ""}
                rows.append(row := row | ({"CHG": value - before} if "change" in extras else {}))
                rows += [row | {"AVAL": 71, "ANL01FL": ""}] * ("window" in extras and n % 3 == 0)
                rows += [row | {"AVAL": 72, "DTYPE": "LOCF"}] * ("imputed" in extras and n % 4 == 0)
    return Export("pain", rows, {"AVAL where PARAMCD is PAIN", "QSSTRESN where QSTESTCD is PAIN", "Week 12"})


def timed(draw, people):
    time = one(draw, "os", "os_time", "os_days", "time")
    flag, event = one(
        draw,
        ("os_event", 1),
        ("died", 1),
        ("status", 1),
        ("CNSR", 0),
        ("os_censored", 0),
        ("cens", 1),
        ("cens", 0),
    )
    decoys = some(draw, "pfs_time", "pfs_event", "os_time_prior", "days", "status_smoker")
    rows = [
        person
        | {time: AFTER[n], flag: int(EVENTS[n] == event)}
        | {each: n % 2 if each in ("pfs_event", "status_smoker") else 41 + n for each in decoys}
        for n, person in enumerate(people)
    ]
    return Export("os", rows, {time, f"{event} in {flag}"})


@st.composite
def exports(draw):
    ids = one(draw, "participant", "USUBJID", "patient_id", "Subject")
    arm = one(draw, "arm", "TRTP", "rand_arm", "Gruppe", "treatment")
    others = some(draw, *sorted({"treatment", "TRTA", "arm_received", "drug"} - {arm}))
    people = [
        {ids: who, arm: ARMS[n]} | dict.fromkeys(others, ARMS[n - (n == 2)]) for n, who in enumerate(IDS)
    ]
    if draw(st.booleans()):
        people = [person | {"id": n + 1} for n, person in enumerate(people)]
    export = one(draw, wide, by_visit, cdisc, timed)(draw, people)
    header = list(export.rows[0])
    # Beside REDCap's events, the first column is the record's id.
    if "redcap_event_name" not in header:
        random.Random(draw(st.integers(0, 9))).shuffle(header)
    table = [header, *([row[column] for column in header] for row in export.rows)]
    export = export._replace(answers=export.answers | {ids, arm, "Data"})
    if draw(st.booleans()):
        return export, "\n".join(",".join(map(str, row)) for row in table).encode(), CSV
    decoys = {
        "Codebook": [["variable", *(f"note {n}" for n in range(20))], [export.endpoint, "x"]],
        "Interim": [
            [cell + 1 if isinstance(cell, int) and cell > 20 else cell for cell in row] for row in table
        ],
    }
    sheets = {name: decoys[name] for name in some(draw, *decoys)} | {"Data": table}
    return export, book(["Invented"], **dict(draw(st.permutations(list(sheets.items()))))), XLSX


@pytest.mark.slow
@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(exports())
def test_a_proposal_with_no_open_question_reads_the_true_values(case):
    export, body, content_type = case
    start, answers = StartingPoint(DEFINITIONS[export.endpoint]), {}
    while (proposal := propose(body, content_type, start, answers)).questions:
        assert proposal.rows == []
        for question in proposal.questions:
            of = question.key.partition(".")[0]
            offered = [option.answer for option in question.options]
            right = [each for each in offered if {each, f"{of}:{each}"} & export.answers]
            assert right, (question.key, offered)
            answers[question.key] = right[0]
    if export.endpoint == "os":
        true = [
            {"os": {"time": time, "event": bool(event)}} for time, event in zip(AFTER, EVENTS, strict=True)
        ]
    else:
        true = [{"pain": after, "pain_0": before} for after, before in zip(AFTER, BEFORE, strict=True)]
    read = [(row.participant, row.arm, row.values) for row in proposal.rows]
    assert (read, proposal.errors) == (list(zip(IDS, ARMS, true, strict=True)), [])
