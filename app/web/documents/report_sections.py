"""The sections of a board's reports, for their pages and their PDFs alike. To add one, name it in a list."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from app.design.definition import TrialDefinition
from app.design.phrases import listed, number, percent
from app.trials.reading.census import Census, Group
from app.web.display import presenting
from app.web.display.blocks import Entry, Facts, Picture, Section, Table, Text
from app.web.display.plots.recruitment import recruitment_plot
from app.web.display.presenting import moment
from app.web.trial import board, sections
from app.web.trial.seen import Seen

_WEEK = timedelta(weeks=1)


@dataclass(frozen=True)
class Report:
    definition: TrialDefinition
    census: Census
    sites: tuple[str, ...] | None  # if the reader reaches only some
    seen: Seen | None  # in the closed report alone


Maker = Callable[[Report], Section | None]


def recruitment(report: Report) -> Section:
    census, most = report.census, report.definition.max_participants
    if not census.enrolled_at:
        return Section("Recruitment", [Text(f"No one has enrolled yet, of at most {most:,}.")])
    first, *_ = times = [datetime.fromisoformat(at) for at in (*census.enrolled_at, census.cut_off)]
    *weeks, now = ((time - first) / _WEEK for time in times)
    count, group = len(weeks), census.everyone
    plan = None if report.sites else report.definition.planned_per_week
    facts = [
        (
            "Enrolled",
            f"{count:,} at {listed(report.sites)}"
            if report.sites
            else f"{count:,} of at most {most:,} ({percent(count / most, 2)})",
        ),
        ("Withdrawn", f"{group.withdrawn:,}"),
        ("Voided, and not counted", f"{group.voided:,}"),
        ("First participant", moment(census.enrolled_at[0])),
        ("Latest participant", moment(census.enrolled_at[-1])),
    ]
    if now >= 1:
        facts.append(("Rate so far", f"{number(count / now, 2)} a week"))
    if plan:
        expected = min(round(plan * now), most)
        gap = (
            "on plan"
            if count == expected
            else f"{abs(count - expected):,} {'ahead' if count > expected else 'behind'}"
        )
        facts.append(("Plan", f"{number(plan)} a week, or {expected:,} by now: {gap}"))
    caption = "The trial's definition states no planned rate." if not plan and not report.sites else ""
    if report.definition.allocation == "external":
        caption += " The times are those at which psitrial was told of each participant."
    picture = Picture([recruitment_plot(np.array(weeks), now, most, plan)], caption.strip())
    return Section("Recruitment", [Facts(facts), picture], half=True)


def missing_data(report: Report) -> Section:
    group = report.census.everyone
    rows = [[Entry(name), *_completeness(group, name)] for name in report.definition.endpoint_names]
    table = Table(["Endpoint", "Recorded", "Missing for good", "Pending"], rows)
    return Section("Missing data", [table], half=True)


def _completeness(group: Group, endpoint: str) -> list[Entry]:
    counts = group.values[endpoint]
    share = (
        percent(counts["missing"] / (counts["missing"] + counts["recorded"]), 2) if counts["missing"] else ""
    )
    return [
        Entry(f"{counts['recorded']:,}"),
        Entry(f"{counts['missing']:,}", share),
        _pending(counts["pending"], counts["overdue"]),
    ]


def _pending(pending: int, overdue: int) -> Entry:
    return Entry(f"{pending:,}", f"{overdue:,} overdue" if overdue else "", alarming=overdue > 0)


def _flow(title: str, kind: str, groups: dict[str, Group], everyone: Group) -> Section:
    rows: list[list[str | Entry]] = [
        [
            name or "No site",
            *(
                f"{count:,}"
                for count in (len(group.people), group.withdrawn, group.voided, group.total("missing"))
            ),
            _pending(group.total("pending"), group.total("overdue")),
        ]
        for name, group in [*groups.items(), ("All", everyone)]
    ]
    head = [kind, "Enrolled", "Withdrawn", "Voided", "Values missing", "Values pending"]
    return Section(title, [Table(head, rows, totals=True)])


def sites(report: Report) -> Section | None:
    census = report.census
    return _flow("Sites", "Site", census.sites, census.everyone) if any(census.sites) else None


def flow_by_arm(report: Report) -> Section:
    return _flow("Participants and missing data, by arm", "Arm", report.census.arms, report.census.everyone)


def design(report: Report) -> Section:
    return Section("The design", [Facts(presenting.design_facts(report.definition))])


def unblinded(make: Callable[[Seen], Section | None]) -> Maker:
    """A section of the trial's own page."""
    return lambda report: make(report.seen) if report.seen else None


OPEN: list[Maker] = [
    recruitment,
    missing_data,
    sites,
    design,
]
CLOSED: list[Maker] = [
    unblinded(board.safety),
    unblinded(sections.verdict),
    unblinded(board.arms_so_far),
    unblinded(sections.comparison),
    unblinded(sections.arms),
    unblinded(sections.follow_up),
    flow_by_arm,
    unblinded(board.recommendations),
    design,
]
