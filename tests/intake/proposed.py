"""Invented exports that go through a proposal, each with every question that it should raise, answered."""

from tests.intake.cases import reported
from tests.intake.writers import book


def variant(name, file, *changes):
    case = reported(name)
    body = case.body.decode()
    for old, new in changes:
        assert old in body
        body = body.replace(old, new)
    return case._replace(file=file, body=body.encode())


def rows_of(name):
    return [line.split(",") for line in reported(name).body.decode().splitlines()[1:]]


def rewritten(name, file, header, rows):
    return reported(name)._replace(file=file, body="\n".join([header, *map(",".join, rows)]).encode())


def reading(case, column, values):
    return case._replace(query="censored=final", expected={"column": column, "values": values})


DEATHS = {who: float(time) for who, _, kind, time, _ in rows_of("time-as-visit") if kind == "2"}
SHEETS = reported("sheet-proposed")
SCORES = [
    [who, ["Placebo", "Active"][at % 2], score]
    for at, (who, score) in enumerate(SHEETS.expected["values"].items())
]
SDTM = [
    row
    for who, arm, test, _, after, before in rows_of("base-of-parameter")
    for row in (
        [who, arm, test, "Day -7", "3", ""],
        [who, arm, test, "Day 1", before, "Y"],
        [who, arm, test, "Week 6", after, ""],
    )
]
PROPOSED = [
    (reported("arm-as-treated"), {"arm": "rand_arm"}),
    (
        variant("arm-as-treated", "plain-arm.csv", ("rand_arm,treatment", "Zuteilung,arm")),
        {"arm": "Zuteilung"},
    ),
    (variant("arm-as-treated", "adam-arms.csv", ("rand_arm,treatment", "TRT01P,TRT01A")), {}),
    (reported("flag-as-time"), {}),
    (
        variant("flag-as-time", "days-and-flag.csv", ("os_time,os_event", "OS (days),os")),
        {"os.flag": "1 in os"},
    ),
    (reported("adam-window"), {"pain.visit": "Week 12"}),
    (
        variant("adam-window", "visit-numbers.csv", (",VISIT,", ",VISITNUM,"), ("WEEK ", "")),
        {"pain.visit": "Week 12"},
    ),
    (
        reading(reported("time-as-visit"), "survival", DEATHS),
        {
            "arm": "rx",
            "survival.column": "time",
            "survival.rows": "etype is 2",
            "survival.flag": "1 in status",
        },
    ),
    (
        reading(
            variant("time-as-visit", "days.csv", ("etype,time,status", "kind,days,died")), "survival", DEATHS
        ),
        {"arm": "rx", "survival.column": "days", "survival.rows": "kind is 2", "survival.flag": "1 in died"},
    ),
    (reported("base-of-parameter"), {"pain.visit": "Week 6"}),
    (
        rewritten("base-of-parameter", "sdtm.csv", "USUBJID,ARM,QSTESTCD,VISIT,QSSTRESN,QSBLFL", SDTM),
        {"pain.visit": "Week 6"},
    ),
    (SHEETS, {}),
    (
        SHEETS._replace(
            file="two-sheets.xlsx",
            body=book(["id", "arm", "score"], ["S01", "Placebo", 3], Final=[["id", "arm", "score"], *SCORES]),
        ),
        {"sheet": "Final"},
    ),
    (reported("time-unit-named"), {}),
    (
        variant("flag-as-time", "months.csv", ("os_time", "os_months"))._replace(
            expected={"refused": "month"}
        ),
        {},
    ),
]
