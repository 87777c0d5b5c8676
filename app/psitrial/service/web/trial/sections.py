"""The sections of a trial's page. Each is a function of `Seen`, named in `overview.SECTIONS`."""

from itertools import islice

from psitrial.definition.phrases import counted
from psitrial.reports import presenting, results, staged
from psitrial.reports.account import flow_section
from psitrial.reports.blocks import (
    Block,
    Bullets,
    Entry,
    Facts,
    Part,
    Section,
    Table,
    Text,
    links,
)
from psitrial.reports.design import design_facts
from psitrial.service.access.reach import IN_TRIALS
from psitrial.service.access.roles import Action
from psitrial.service.trials.reading import roster
from psitrial.service.trials.reading.analysis import FollowUp
from psitrial.service.trials.stored.events import VIEWS, Wanted, search
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.trial import uploads
from psitrial.service.web.trial.base import NO_PLACE, plotted_endpoints
from psitrial.service.web.trial.events import Told, told
from psitrial.service.web.trial.lanes import MOST_ARMS, allocation_lanes, evidence_lanes
from psitrial.service.web.trial.seen import Seen
from psitrial.service.web.trial.steering import steering_section

_LATEST = 5


def verdict(seen: Seen) -> Section:
    if seen.standing is None:
        return Section("", [Part("trial/state.html", no_place=NO_PLACE.get(seen.head["enrolment"]))])
    more: list[Block] = []
    if seen.analysis and seen.analysis.outlook:
        more.append(Text(seen.analysis.outlook, "strong"))
    if seen.certificate and seen.certificate.warnings:
        more.append(Text(presenting.SEE_WARNINGS, "alert", f"{seen.visit.trial_page}/certificate#warnings"))
    elif seen.analysis:
        more += [Text(warning, "alert") for warning in seen.analysis.warnings]
    return Section("", [results.Verdict(seen.standing, more)])


def site_work(seen: Seen) -> Section | None:
    """For those who see no analysis, and so nothing of what a look waits for."""
    if seen.analysis or not seen.may(Action.READ_ALLOCATIONS):
        return None

    def count(trial: LiveTrial) -> dict[str, int]:
        if not trial.knowledge.pending:
            return {}
        people = list(roster.selected(trial, roster.Selection(show="pending")))
        return {"pending": len(people), "overdue": len(list(filter(roster.overdue_values(trial), people)))}

    return Section(
        "Participants", [Part("trial/find.html", **seen.read(Action.READ_ALLOCATIONS, count))], half=True
    )


def waiting(seen: Seen) -> Section | None:
    if not (wait := seen.analysis and seen.analysis.waiting_for):
        return None
    lines, cohort = [], f"{presenting.cohort_word(seen.definition)} {wait.cohort}"
    if wait.not_enrolled:
        lines.append(f"{counted(wait.not_enrolled, 'more participant')} to enrol in {cohort}.")
    if wait.missing_sequence:
        lines.append(f"The participant with sequence number {wait.missing_sequence}.")
    if not wait.pending:
        return (
            Section("What the next look waits for", [Bullets(lines)], "waiting", half=True) if lines else None
        )
    lines.append(f"Values of {counted(wait.pending, 'participant')} in {cohort}.")
    rows = [
        [
            Entry(p.participant, link=f"{seen.visit.trial_page}/participants/{p.sequence}"),
            Entry(p.site or "–"),
            Entry(", ".join(p.endpoints)),
        ]
        for p in wait.participants
    ]
    blocks: list[Block] = [
        Bullets(lines),
        Table(["Participant", "Site", "Pending"], rows, (0, 1, 2), shown=5),
    ]
    if wait.pending > len(rows):
        blocks.append(Text(f"These are the first {len(rows)}.", "note"))
    if seen.may(Action.RECORD):
        blocks.append(links({"Upload outcomes": "#upload"}))
    return Section("What the next look waits for", blocks, "waiting", half=True)


def upload(seen: Seen) -> Section | None:
    return uploads.FORM if seen.may(Action.RECORD) and not seen.trial.data_locked_at else None


def comparison(seen: Seen) -> Section | None:
    if seen.standing is None:
        return None
    result, enrolled, data = seen.standing.result, seen.trial.participants, ""
    if result.participants < enrolled:
        data = f"As at look {result.look:,}, which has {result.participants:,} of the {enrolled:,} enrolled."
    return results.comparison(
        seen.standing, plotted_endpoints(seen.visit, len(seen.definition.declared_endpoints)), data
    )


def arms(seen: Seen) -> Section | None:
    if seen.standing is None or not seen.standing.result.look:
        return None
    return Section("Where each arm stands", [results.Arms(seen.standing)])


def evidence(seen: Seen) -> Section | None:
    # Tests against boundaries have a plot of their own.
    if (
        not (seen.standing and seen.history and seen.analysis)
        or seen.standing.result.tests
        or seen.definition.dose_response
    ):
        return None
    if not (lanes := evidence_lanes(seen.standing, seen.history, seen.closed_arms)):
        return None
    caption = (
        "An arm has a status while its evidence is past the dashed threshold (a solid bar); evidence can "
        "fall back. On the right is the latest, as a multiple of the threshold."
    )
    if len(seen.definition.arms) > MOST_ARMS:
        caption += f" The first {MOST_ARMS} arms of the table are shown."
    part = Part("trial/lanes.html", lanes=lanes, unit="Look", caption=caption)
    return Section("Evidence over the looks", [part], half=True)


def allocation(seen: Seen) -> Section | None:
    if not (seen.standing and seen.history and (lanes := allocation_lanes(seen.standing, seen.history))):
        return None
    unit = presenting.cohort_word(seen.definition)
    caption = (
        f"A bar's height is the number that the arm got in that {unit}. On the right is its total so far."
    )
    if len(seen.definition.arms) > MOST_ARMS:
        caption += f" The {MOST_ARMS} largest arms are shown."
    part = Part("trial/lanes.html", lanes=lanes, unit=unit.capitalize(), caption=caption)
    return Section(f"Allocation over the {unit}s", [part], half=True)


def flow(seen: Seen) -> Section | None:
    return flow_section(seen.account) if seen.account and seen.trial.participants else None


def follow_up(seen: Seen) -> Section | None:
    return follow_up_section(seen.analysis.follow_up if seen.analysis else None)


def follow_up_section(found: FollowUp | None) -> Section | None:
    if found is None:
        return None
    come = f"Values have come for {counted(found.participants, 'more participant')} than were analysed"
    if found.late_values:
        come += f", and {counted(found.late_values, 'secondary value')} since the certificate. More"
    else:
        come += ", and"
    words = f"{come} are awaited for {found.pending:,}. They leave the conclusion alone."
    alerts = [Text(f"Safety alert. {alert}.", "alert") for alert in found.safety_alerts]
    return Section("Follow-up", [Text(words), *alerts])


def steering(seen: Seen) -> Section | None:
    if not (seen.analysis and seen.may(Action.STEER)) or seen.trial.state == "finished":
        return None
    return steering_section(seen.closed_arms)


def design(seen: Seen) -> Section:
    facts = Facts([*design_facts(seen.definition), ("Trial id", seen.trial.id)])
    return Section("The design", [facts, Part("trial/design_warnings.html")], "design")


def boundaries(seen: Seen) -> Section | None:
    """The sites have them in the protocol."""
    is_wanted = seen.analysis or seen.may(Action.READ_CERTIFICATE)
    return staged.boundaries_section(seen.definition) if is_wanted else None


def draft(seen: Seen) -> Section | None:
    if seen.trial.state != "draft" or not seen.may(Action.DESIGN):
        return None
    here = seen.visit.trial_page
    words = "The design can be changed until the first participant is enrolled. That locks it."
    buttons = {"Edit the design": f"{here}/edit", "Read the protocol": f"{here}/protocol"}
    return Section("This is a draft", [Text(words), Part("blocks/buttons.html", addresses=buttons)])


def latest(seen: Seen) -> Section | None:
    if not (seen.standing and seen.may(Action.READ_AUDIT)):
        return None
    here = seen.visit.trial_page

    def read(trial: LiveTrial) -> list[Told]:
        found = search(
            trial.session,
            trial.row.id,
            Wanted(without=[*VIEWS, *IN_TRIALS]),
            before=trial.row.audit_length + 1,
        )
        return [told(event).in_brief() for event in islice(found, _LATEST)]

    events = seen.read(Action.READ_AUDIT, read)
    addresses = {"The whole trail": f"{here}/audit"}
    if seen.analysis:
        addresses |= {"Outcomes as CSV": f"{here}/outcomes.csv", "Looks as CSV": f"{here}/looks.csv"}
    return Section("Latest in the audit trail", [Part("trial/events.html", events=events), links(addresses)])
