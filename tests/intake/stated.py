"""The reported files that come with a mapping, and other invented ones of their kinds in every format."""

from tests.intake.cases import Case, reported
from tests.intake.writers import in_every_format

NAMES = [
    "baseline-no-row",
    "cell-error-as-missing",
    "censor-as-event",
    "censored-at-zero",
    "code-without-sd",
    "contrast-no-scatter",
]
ARMS = ["Placebo", "Active"]


def variant(name, like, header, rows, expected, query="", looks=(4,), **mapping):
    """The same table in each format, for the trial of the reported case that it is `like`."""
    definition = reported(like).definition | {"looks": list(looks)}
    people = [[f"S{number}", ARMS[number % 2], *cells] for number, *cells in rows]
    mapping = {"participant": "USUBJID", "arm": "TRTP"} | mapping
    return [
        Case(f"{name}.{suffix}", body, definition, mapping, query, expected)
        for suffix, body in in_every_format(["USUBJID", "TRTP", *header], *people).items()
    ]


def numbered(*columns):
    return [[number, *cells] for number, cells in enumerate(zip(*columns, strict=True))]


def holds(column, values):
    return {"column": column, "values": {f"S{number}": value for number, value in enumerate(values)}}


def timed(name, header, expected, *more, flags=(0, 1, 0, 0, 1, 0, 0, 1), **source):
    rows = numbered(TIMES, flags, *([cell] * len(TIMES) for cell in more))
    return variant(
        name, "censor-as-event", header, rows, expected, "censored=final", endpoints={"os": source}
    )


SCORES = [11.5, 14.0, 9.5, 12.0, 13.5, 10.0, 12.5]
GRADE = {"name": "score", "type": "ordinal", "better": "higher", "levels": ["none", "mild", "severe"]}
TIMES = [12, 40, 33, 81, 100, 7, 64, 90]
VISITS = [[n, week, 20 - n * week % 7] for n in range(20) for week in (0, 12) if (n, week) != (3, 0)]
VARIANTS = [
    variant(
        "high-code",
        "code-without-sd",
        ["score"],
        numbered([*SCORES, 999]),
        {"refused": "999 looks like a code"},
    ),
    variant(
        "error-as-missing",
        "cell-error-as-missing",
        ["score"],
        numbered([*SCORES, "#N/A"]),
        holds("score", [*SCORES, "NA"]),
        endpoints={"score": {"missing": ["#n/a"]}},
    ),
    variant(
        "no-baseline-row",
        "baseline-no-row",
        ["AVISITN", "AVAL"],
        VISITS,
        holds("pain_0", [20, 20, 20, "NA", *[20] * 16]) | {"finished": True},
        "absent=missing",
        looks=[10],
        endpoints={"pain": {"column": "AVAL", "where": {"AVISITN": "12"}}},
        baseline={"pain_0": {"column": "AVAL", "where": {"AVISITN": "0"}}},
    ),
    variant(
        "imputed",
        "code-without-sd",
        ["AVAL", "DTYPE"],
        numbered([*SCORES, 12.5], [*[""] * 7, "LVPD"]),
        {"refused": "imputed by 'LVPD'"},
        endpoints={"score": "AVAL"},
    ),
    timed(
        "censored-as-event", ["T", "CENSORED"], {"refused": "censor_flag"}, time="T", event_flag="CENSORED"
    ),
    timed("event-as-censor", ["T", "DIED"], {"refused": "event_flag"}, time="T", censor_flag="DIED"),
    timed("flag-twice", ["T", "FLAG"], {"refused": "cannot be both"}, time="flag", event_flag="FLAG"),
    timed("unit-in-heading", ["OS_WEEKS", "E"], {"refused": "in 'weeks'"}, time="OS_WEEKS", event_flag="E"),
    timed(
        "unit-in-param",
        ["AVAL", "CNSR", "PARAM"],
        {"refused": "in 'yrs'"},
        "OS (yrs)",
        time="AVAL",
        censor_flag="CNSR",
    ),
    timed(
        "many-reasons",
        ["AVAL", "CNSR", "PARAM"],
        holds("os_event", [1, 0, 1, 1, 0, 1, 0, 0]),
        "OS days",
        flags=[0, 7, 0, 0, 9, 0, 12, 1],
        time="AVAL",
        censor_flag="CNSR",
    ),
    # Of four on placebo one has the event at once, so its mean is 75. The active arm's is 87.5.
    variant(
        "tie-at-zero",
        "censored-at-zero",
        ["os", "os_event"],
        numbered([0, 50, 0, 100, 100, 100, 100, 100], [0, 1, 1, 0, 0, 0, 0, 0]),
        {"contrast": 12.5},
        "censored=final",
    ),
    [
        case._replace(definition=case.definition | {"endpoints": [GRADE]})
        for case in variant(
            "one-grade", "code-without-sd", ["score"], numbered(["mild"] * 8), {"contrast": 0}
        )
    ],
    timed("spaced-heading", ["OS", "OS Event"], holds("os_event", [0, 1, 0, 0, 1, 0, 0, 1])),
]
# Each door gets each variant, in one format or another.
STATED = [*map(reported, NAMES), *(formats[place % len(formats)] for place, formats in enumerate(VARIANTS))]
OTHER_FORMATS = [case for formats in VARIANTS for case in formats if case not in STATED]
