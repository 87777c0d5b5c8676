"""Who has enrolled, when and where, and which of their values have come. It holds no outcome."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from psitrial.clock import timestamp
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.population import in_population
from psitrial.records.participant import Participant
from psitrial.service.access.blind import knowledge_of, reported_early
from psitrial.service.trials.reading.roster import Selection, overdue_values, selected
from psitrial.service.trials.stored.events import Wanted, entries_of, search
from psitrial.service.trials.stored.live import LiveTrial


@dataclass
class Group:
    people: list[Participant] = field(default_factory=list)  # without the voided
    withdrawn: int = 0
    voided: int = 0
    # By endpoint or covariate that the analysis needs, and then by "recorded", "missing", "pending" or
    # "overdue". What is overdue is pending too.
    values: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def total(self, kind: str) -> int:
        return sum(counts[kind] for counts in self.values.values())


@dataclass(frozen=True)
class Census:
    """Of the participants whom the reader reaches."""

    cut_off: str
    audit_event: int  # the last that it takes in
    everyone: Group
    sites: dict[str, Group]  # "" is for those with none
    arms: dict[str, Group]  # empty unless it was asked for
    enrolled_at: list[str]  # in order
    uncounted: list[str]  # the endpoints that are left out, since their counts would be those of events


def census_of(trial: LiveTrial, *, by_arm: bool = False) -> Census:
    """Unless it is `by_arm` it is for sharing, so it holds only what anyone who runs the trial may know."""
    people, names = list(selected(trial, Selection())), trial.definition.arm_names
    spellings = {folded(p.site or ""): p.site or "" for p in reversed(people)}
    knows = trial.knowledge if by_arm else knowledge_of((), trial.definition, trial.design)
    overdue, uncounted = (
        overdue_values(trial, knows),
        [] if knows.values else reported_early(trial.definition),
    )
    needed = (*trial.definition.endpoint_names, *trial.definition.adjusted_for)
    counted = [name for name in needed if name not in uncounted]

    # A value that the claims leave out has still been recorded.
    definition = in_population(trial.definition, "as-randomised")

    def grouped(key: Callable[[Participant], str]) -> dict[str, Group]:
        groups: dict[str, Group] = defaultdict(Group)
        for participant in people:
            _count(groups[key(participant)], definition, participant, counted, overdue(participant))
        return groups

    everyone, arms = grouped(lambda _: "")[""], grouped(lambda p: names[p.arm]) if by_arm else None
    ids = {participant.id for participant in everyone.people}
    return Census(
        cut_off=timestamp(),
        audit_event=trial.row.audit_length,
        everyone=everyone,
        sites=dict(sorted(grouped(lambda p: spellings[folded(p.site or "")]).items())),
        arms={} if arms is None else {name: arms[name] for name in names},
        enrolled_at=sorted(
            event["at"]
            for event in search(trial.session, trial.row.id, Wanted(["participants.enrolled"]))
            for entry in entries_of(event["details"])
            if entry["participant"] in ids
        ),
        uncounted=uncounted,
    )


def _count(
    group: Group, definition: TrialDefinition, participant: Participant, names: list[str], overdue: list[str]
) -> None:
    if participant.is_void:
        group.voided += 1
        return
    group.people.append(participant)
    group.withdrawn += participant.state == "withdrawn"
    # As the account has them, where leaving within a window can make a value missing, or a failure.
    values = participant.baseline | participant.counted(definition)
    values |= dict.fromkeys(participant.imputed(definition))  # no site has reported these
    for name in names:
        group.values[name][
            "pending" if name not in values else "missing" if values[name] is None else "recorded"
        ] += 1
    for name in set(overdue).intersection(names):
        group.values[name]["overdue"] += 1
