"""The sections of a board's reports, for their pages and their PDFs alike. To add one, name it in a list."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed, number, percent
from psitrial.reports import staged
from psitrial.reports.blocks import Block, Entry, Facts, Picture, Section, Table, Text
from psitrial.reports.contrasts import contrasts_section
from psitrial.reports.design import design_facts
from psitrial.reports.distributions import distributions
from psitrial.reports.dose_response import dose_response_section
from psitrial.reports.plots.recruitment import recruitment_plot
from psitrial.reports.presenting import moment
from psitrial.reports.visits import visits_section
from psitrial.service.trials.reading.census import Census, Group
from psitrial.service.web.documents.baseline_table import baseline_section
from psitrial.service.web.trial import amending, board, deciding, sections
from psitrial.service.web.trial.balance import balance
from psitrial.service.web.trial.seen import Seen

_WEEK = timedelta(weeks=1)
_ARMS_ACROSS = 8


@dataclass(frozen=True)
class Report:
    definition: TrialDefinition
    census: Census
    sites: tuple[str, ...] | None  # if the reader reaches only some
    seen: Seen | None  # in the closed report alone

    @property
    def plan(self) -> float | None:
        """Participants a week. It is the whole trial's, and says nothing of one site."""
        return None if self.sites else self.definition.planned_per_week

    @cached_property
    def weeks(self) -> list[float]:
        """From the first enrolment to each one, and then to the cut-off."""
        times = [datetime.fromisoformat(at) for at in (*self.census.enrolled_at, self.census.cut_off)]
        return [(time - times[0]) / _WEEK for time in times]


Maker = Callable[[Report], Section | None]


def recruitment(report: Report) -> Section:
    census, most = report.census, report.definition.max_participants
    if not census.enrolled_at:
        return Section("Recruitment", [Text(f"No one has enrolled yet, of at most {most:,}.")])
    count, now, group = len(census.enrolled_at), report.weeks[-1], census.everyone
    share = (
        f"at {listed(report.sites)}" if report.sites else f"of at most {most:,} ({percent(count / most, 2)})"
    )
    facts = [
        ("Enrolled", f"{count:,} {share}"),
        ("Withdrawn", f"{group.withdrawn:,}"),
        ("Voided", f"{group.voided:,}, who are not counted" if group.voided else "0"),
        ("The first", moment(census.enrolled_at[0])),
        ("The latest", moment(census.enrolled_at[-1])),
    ]
    if now >= 1:
        facts.append(("Rate so far", f"{number(count / now, 2)} a week"))
    if plan := report.plan:
        expected = min(round(plan * now), most)
        gap = f"{abs(count - expected):,} {'ahead' if count > expected else 'behind'}"
        facts.append(
            (
                "Plan",
                f"{number(plan)} a week, or {expected:,} by now: {gap if count != expected else 'on plan'}",
            )
        )
    elif not report.sites:
        facts.append(("Plan", "The definition states no rate"))
    return Section("Recruitment", [Facts(facts)], half=True)


def recruitment_over_time(report: Report) -> Section | None:
    if not report.census.enrolled_at:
        return None
    *weeks, now = report.weeks
    plot = recruitment_plot(np.array(weeks), now, report.definition.max_participants, report.plan)
    is_external = report.definition.allocation == "external"
    caption = "The times are those at which psitrial was told of each participant." if is_external else ""
    return Section("Recruitment over time", [Picture([plot], caption)], half=True)


def missing_data(report: Report) -> Section:
    group, uncounted = report.census.everyone, report.census.uncounted
    needed = (*report.definition.endpoint_names, *report.definition.adjusted_for)
    counted = [name for name in needed if name not in uncounted]
    rows = [[Entry(name), *_completeness(group, name)] for name in counted]
    blocks: list[Block] = [Table(["Value", "Recorded", "Missing for good", "Pending"], rows)] if rows else []
    if uncounted:
        note = (
            f"This report does not count the values of {listed(uncounted)}. An event is reported sooner than "
            "its absence, so the counts would tell how many there have been. The closed report has them."
        )
        blocks.append(Text(note, "note"))
    return Section("Missing data", blocks, half=True)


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
    width = len(head) if everyone.values else head.index("Values missing")
    return Section(title, [Table(head[:width], [row[:width] for row in rows], totals=True)])


def sites(report: Report) -> Section | None:
    census = report.census
    return _flow("Sites", "Site", census.sites, census.everyone) if any(census.sites) else None


def flow_by_arm(report: Report) -> Section:
    return _flow("Missing data by arm, analysed or not", "Arm", report.census.arms, report.census.everyone)


def baseline_by_arm(report: Report) -> Section | None:
    arms = report.census.arms
    return baseline_section(report.definition, arms) if len(arms) <= _ARMS_ACROSS else None


def design(report: Report) -> Section:
    return Section("The design", [Facts(design_facts(report.definition))])


def unblinded(make: Callable[[Seen], Section | None]) -> Maker:
    """A section of the trial's own page."""
    return lambda report: make(report.seen) if report.seen else None


OPEN: list[Maker] = [
    recruitment,
    recruitment_over_time,
    lambda report: baseline_section(report.definition, {"All": report.census.everyone}),
    missing_data,
    sites,
    design,
]
CLOSED: list[Maker] = [
    unblinded(lambda seen: deciding.advice(seen, with_form=False)),
    unblinded(board.safety),
    unblinded(sections.verdict),
    unblinded(board.arms_so_far),
    unblinded(sections.waiting),
    unblinded(lambda seen: dose_response_section(seen.standing)),
    unblinded(sections.comparison),
    unblinded(sections.arms),
    unblinded(lambda seen: contrasts_section(seen.standing)),
    unblinded(lambda seen: distributions(seen.standing)),
    unblinded(lambda seen: visits_section(seen.standing)),
    unblinded(lambda seen: staged.statistics(seen.standing)),
    unblinded(lambda seen: staged.boundaries_section(seen.definition)),
    unblinded(sections.follow_up),
    unblinded(sections.flow),
    flow_by_arm,
    baseline_by_arm,
    unblinded(balance),
    unblinded(lambda seen: board.recommendations(seen, with_form=False)),
    unblinded(amending.amendments),
    unblinded(deciding.decisions),
    design,
]
