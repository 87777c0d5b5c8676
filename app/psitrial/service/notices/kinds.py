"""The kinds of notice: who may know of each, and its words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from psitrial.definition.ids import loose
from psitrial.definition.phrases import listed
from psitrial.reports.presenting import moment
from psitrial.service.access.roles import Action, Actor
from psitrial.text import REHEARSAL

Topic = Literal[
    "participant.randomised",
    "participant.unblinded",
    "participant.turned_away",
    "arm.closed",
    "look.awaits_decision",
    "enrolment.awaits_arm",
    "enrolment.paused",
    "enrolment.resumed",
    "trial.finished",
]
INVITATION = "link.made"
_NAMED = 50
_CAUSES = {
    "safety-rule": "A safety rule has closed an arm.",
    "infeasible": "A look has closed an arm, which was shown to break a constraint.",
    "person": "A statistician has closed an arm.",
}


@dataclass(frozen=True)
class Kind:
    title: str
    needs: Action  # by which the same fact can be read in the pages, or acted on
    words: Callable[[Mapping[str, Any]], str]
    page: str = ""  # of the trial, that says more
    is_of_a_participant: bool = False

    @property
    def is_confidential(self) -> bool:
        """That there is such a notice at all is an interim result."""
        return self.needs in (Action.READ_ANALYSIS, Action.STEER)

    def is_for(self, actor: Actor, site: str | None) -> bool:
        """With no site it is for every site, unless it is about a participant who has none."""
        if self.is_of_a_participant or actor.sites is None:
            return actor.may(self.needs) and actor.reaches(site)
        # A pause holds for every spelling of its site.
        return actor.may(self.needs) and (site is None or loose(site) in map(loose, actor.sites))


def _at(data: Mapping[str, Any]) -> str:
    return f" at {data['site']}" if data["site"] else ""


KINDS: dict[str, Kind] = {
    "participant.randomised": Kind(
        "Randomisation",
        Action.READ_ALLOCATIONS,
        lambda data: f"Randomised{_at(data)}: {listed(data['participants'], _NAMED)}.",
        "/participants",
        is_of_a_participant=True,
    ),
    "participant.unblinded": Kind(
        "Emergency unblinding",
        Action.READ_ALLOCATIONS,
        lambda data: f"{data['by']} has unblinded the participant {data['participant']}{_at(data)}.",
        "/participants",
        is_of_a_participant=True,
    ),
    "participant.turned_away": Kind(
        "A participant was turned away",
        Action.READ_ANALYSIS,
        lambda data: (
            f"Someone could not be randomised{_at(data)}, because fewer than two of the arms that they can "
            "have are open. The site is blinded, so it was told only to wait. Any others there are in the "
            "audit trail, with no further notice until the open arms change."
        ),
        "/audit?kind=enrolment",
    ),
    "arm.closed": Kind("An arm is closed", Action.READ_ANALYSIS, lambda data: _CAUSES[data["cause"]]),
    "look.awaits_decision": Kind(
        "A look awaits a decision",
        Action.READ_ANALYSIS,
        lambda data: f"Look {data['look']:,} has given advice. Enrolment waits for a decision on it.",
    ),
    "enrolment.awaits_arm": Kind(
        "Enrolment awaits a new arm",
        Action.STEER,
        lambda _: "No candidate has a place left, so no one can be randomised. Add an arm, or end enrolment.",
    ),
    "enrolment.paused": Kind(
        "Enrolment paused", Action.READ_ALLOCATIONS, lambda data: f"Enrolment was paused{_at(data)}."
    ),
    "enrolment.resumed": Kind(
        "Pause lifted",
        Action.READ_ALLOCATIONS,
        lambda data: f"The pause of enrolment{_at(data)} was lifted. Any other pause still holds.",
    ),
    "trial.finished": Kind(
        "The trial has finished",
        Action.READ_DEFINITION,
        lambda _: "The trial has finished, and enrols no one.",
    ),
}
CONFIDENTIAL = [topic for topic, kind in KINDS.items() if kind.is_confidential]


def title_of(topic: str) -> str:
    return "Invitation or new link" if topic == INVITATION else KINDS[topic].title


def letter(notice: Mapping[str, Any], service_url: str) -> tuple[str, str]:
    """The subject and the text of a mail."""
    kind, data = KINDS[notice["type"]], notice["data"]
    # A subject shows on a locked phone, and in a mail server's log.
    title = "Confidential, please read now" if kind.is_confidential else kind.title
    subject = f"{data['trial_name']}: {title}"
    paragraphs = [
        kind.words(data),
        f"Trial: {data['trial_name']}\nTime: {moment(notice['timestamp'])}",
        "Notices can arrive late or out of order. This page shows how things stand now:\n"
        f"{service_url.rstrip('/')}/ui/trials/{data['trial']}{kind.page}",
    ]
    if kind.is_confidential:
        paragraphs.insert(1, "This is an interim result. Do not pass it on to anyone who must stay blind.")
    if data["rehearsal"]:
        subject = f"REHEARSAL: {subject}"
        paragraphs.insert(0, REHEARSAL)
    return subject, "\n\n".join(paragraphs)
