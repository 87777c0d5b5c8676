"""The sections of a trial's page. Each is a function of `Seen`, named in `overview.SECTIONS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from app.access.roles import Action
from app.certificates.documents import Certificate
from app.design.definition import TrialDefinition
from app.design.phrases import counted
from app.trials.reading.analysis import Analysis, FollowUp
from app.trials.reading.history import History, history_of, latest_events
from app.trials.running.lifecycle import TrialView
from app.trials.stored.live import LiveTrial
from app.web.display import presenting, results
from app.web.display.blocks import Block, Bullets, Entry, Facts, Part, Section, Table, Text, links
from app.web.display.plots.history import MOST_ARMS, allocation_lanes, evidence_lanes
from app.web.display.presenting import Standing
from app.web.frame.visit import Visit
from app.web.trial.base import plotted_endpoints

T = TypeVar("T")


@dataclass(frozen=True)
class Seen:
    """A trial as one visitor may see it."""

    visit: Visit
    trial: TrialView
    definition: TrialDefinition
    analysis: Analysis | None  # for a role that may read one. The reading is audited already
    certificate: Certificate | None

    def may(self, action: Action) -> bool:
        return self.visit.actor.may(action)

    def read(self, action: Action, work: Callable[[LiveTrial], T]) -> T:
        return self.visit.service.view(self.visit.also(action), work)

    @cached_property
    def standing(self) -> Standing | None:
        result = self.certificate.result if self.certificate else self.analysis
        return result and Standing.of(self.definition, result)

    @cached_property
    def history(self) -> History | None:
        return (
            self.read(Action.READ_ANALYSIS, history_of) if self.analysis and self.analysis.enrolled else None
        )


def verdict(seen: Seen) -> Section:
    if seen.standing is None:
        return Section("", [Part("trial/state.html")])
    more: list[Block] = []
    if seen.certificate and seen.certificate.warnings:
        more.append(Text(presenting.SEE_WARNINGS, "alert", f"{seen.visit.trial_page}/certificate#warnings"))
    return Section("", [results.Verdict(seen.standing, more)])


def waiting(seen: Seen) -> Section | None:
    if not (wait := seen.analysis and seen.analysis.waiting_for):
        return None
    lines = []
    if wait.not_enrolled:
        lines.append(f"{counted(wait.not_enrolled, 'more participant')} to enrol in cohort {wait.cohort}.")
    if wait.missing_sequence:
        lines.append(f"The participant with sequence number {wait.missing_sequence}.")
    if not wait.pending:
        return (
            Section("What the next look waits for", [Bullets(lines)], "waiting", half=True) if lines else None
        )
    lines.append(f"Outcomes of {counted(wait.pending, 'participant')} in cohort {wait.cohort}.")
    rows = [
        [Entry(p.participant), Entry(p.site or "–"), Entry(", ".join(p.endpoints))] for p in wait.participants
    ]
    blocks: list[Block] = [
        Bullets(lines),
        Table(["Participant", "Site", "Pending"], rows, (0, 1, 2), shown=5),
    ]
    if wait.pending > len(rows):
        blocks.append(Text(f"These are the first {len(rows)}.", "note"))
    return Section("What the next look waits for", blocks, "waiting", half=True)


def upload(seen: Seen) -> Section | None:
    if not seen.may(Action.RECORD):
        return None
    return Section("Upload outcomes", [Part("trial/upload_form.html")], "upload", half=True)


def comparison(seen: Seen) -> Section | None:
    if seen.standing is None:
        return None
    result, enrolled, data = seen.standing.result, seen.trial.participants, ""
    if result.participants < enrolled:
        data = f"As at look {result.look:,}, which has {result.participants:,} of the {enrolled:,} enrolled."
    return results.comparison(
        seen.standing, plotted_endpoints(seen.visit, len(seen.definition.endpoints)), data
    )


def arms(seen: Seen) -> Section | None:
    if seen.standing is None or not seen.standing.result.look:
        return None
    return Section("Where each arm stands", [results.Arms(seen.standing)])


def evidence(seen: Seen) -> Section | None:
    if not (seen.standing and seen.history and seen.analysis):
        return None
    if not (lanes := evidence_lanes(seen.standing, seen.history, seen.analysis.closed_arms)):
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
    caption = (
        "A bar's height is the number that the arm got in that cohort. On the right is its total so far."
    )
    if len(seen.definition.arms) > MOST_ARMS:
        caption += f" The {MOST_ARMS} largest arms are shown."
    part = Part("trial/lanes.html", lanes=lanes, unit="Cohort", caption=caption)
    return Section("Allocation over the cohorts", [part], half=True)


def follow_up(seen: Seen) -> Section | None:
    return follow_up_section(seen.analysis and seen.analysis.follow_up)


def follow_up_section(found: FollowUp | None) -> Section | None:
    if found is None:
        return None
    words = (
        f"Values have come for {counted(found.participants, 'more participant')}, and are awaited for "
        f"{found.pending:,}. They are not signed, and leave the conclusion alone."
    )
    alerts = [Text(f"Safety alert. {alert}.", "alert") for alert in found.safety_alerts]
    return Section("Since the last look", [Text(words), *alerts])


def steering(seen: Seen) -> Section | None:
    if not (seen.analysis and seen.may(Action.STEER)) or seen.trial.state == "finished":
        return None
    return Section(
        "Steer the trial", [Part("trial/steer_forms.html", closed=seen.analysis.closed_arms)], "steer"
    )


def design(seen: Seen) -> Section:
    facts = Facts([*presenting.design_facts(seen.definition), ("Trial id", seen.trial.id)])
    return Section("The design", [facts, Part("trial/design_warnings.html")], "design")


def latest(seen: Seen) -> Section | None:
    if not (seen.standing and seen.may(Action.READ_AUDIT)):
        return None
    here = seen.visit.trial_page
    events = seen.read(Action.READ_AUDIT, lambda trial: latest_events(trial, 6))
    addresses = {"The whole trail": f"{here}/audit"}
    if seen.analysis:
        addresses |= {"Outcomes as CSV": f"{here}/outcomes.csv", "Looks as CSV": f"{here}/looks.csv"}
    return Section("Latest in the audit trail", [Part("trial/events.html", events=events), links(addresses)])
