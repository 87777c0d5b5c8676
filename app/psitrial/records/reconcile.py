"""What an upload would change, found without changing anything."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from psitrial import limits
from psitrial.definition.baseline import read_baseline
from psitrial.definition.covariates import SITE
from psitrial.definition.families.base import Value
from psitrial.definition.families.registry import family_of
from psitrial.definition.fields import folded
from psitrial.definition.phrases import listed
from psitrial.definition.values import value_text
from psitrial.definition.visits import headings
from psitrial.definition.windows import windows_of
from psitrial.errors import Fault, Message, quoted
from psitrial.intake.rows import Intake, OutcomeRow
from psitrial.records import identities, upload_checks
from psitrial.records.barring import barred_as_sent, barred_at_entry, correction_warnings
from psitrial.records.changes import Change
from psitrial.records.deviations import deviation_warnings, read_deviation
from psitrial.records.participant import Participant, newcomer, unknown_participant
from psitrial.records.register import Register
from psitrial.records.unfinished import Unfinished, outlasting_withdrawal


@dataclass
class Reconciliation:
    newcomers: list[Participant] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    unchanged: int = 0
    compared: list[str] = field(default_factory=list)  # those with a stored value that the upload names
    arms_compared: dict[str, int] = field(default_factory=dict)  # the same for arms: their sequence, by id
    invalid: list[Fault] = field(default_factory=list)
    conflicts: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    absent: list[upload_checks.Absence] = field(default_factory=list)
    # For each id in the upload that is enrolled: how the trial spells it.
    stored_ids: dict[str, str] = field(default_factory=dict)

    @property
    def faults(self) -> list[Fault]:
        return sorted([*self.invalid, *self.conflicts], key=lambda fault: fault.row or 0)


def reconcile(
    register: Register,
    intake: Intake,
    *,
    may_correct: bool,
    in_enrolment_order: bool,
    new_ids: bool = False,
    absent_is_missing: bool = False,
    censored_is_final: bool = False,
) -> Reconciliation:
    found = Reconciliation(invalid=list(intake.faults))
    stored = register.by_id([row.participant for row in intake.rows])
    rows = _one_for_each(identities.person(register, stored), intake.rows, found)
    known = {name: participant for name, participant in stored.items() if register.reaches(participant.site)}
    found.stored_ids = {name: participant.id for name, participant in known.items()}
    if not intake.corrects_sites:
        rows = _with_new_sites_only(register, rows, known, found)
    doubts = upload_checks.wild_values(register, rows, known)
    found.invalid += doubts.faults
    found.warnings += doubts.warnings
    strangers = _with_something_to_lose(
        register, [row for row in rows if row.participant not in known], found
    )
    arms = {name: index for index, name in enumerate(register.definition.arm_names)}
    if register.design.external and not register.hides_arms:
        twice = (
            [] if new_ids else upload_checks.respelled(register, strangers, set(found.stored_ids.values()))
        )
        found.invalid += twice
        found.warnings += upload_checks.rewriting_warnings(strangers)
        suspects = {fault.participant for fault in twice}
        admitted = list(
            _admitted(register, [r for r in strangers if r.participant not in suspects], stored, found)
        )
        found.newcomers = list(_newcomers(register, admitted, arms, in_enrolment_order, found))
        known |= {participant.id: participant for participant in found.newcomers}
        twins = identities.twin_warnings(register, {p.id: p.likeness for p in found.newcomers})
        found.warnings += list(twins.values())[: limits.LISTED_FAULTS]
    else:
        found.invalid += [row.fault(unknown_participant(row.participant)) for row in strangers]

    external, unfinished = (
        register.design.external,
        Unfinished(register.definition, censored_is_final, may_correct),
    )
    denied = []
    for row in rows:
        if participant := known.get(row.participant):
            change = Change(participant, {}, {})
            if row.arm is not None and row.participant in stored:
                found.arms_compared[participant.id] = participant.sequence
            if row.arm is not None and arms[row.arm] != participant.arm:
                _other_arm(register, row, change, arms[row.arm], may_correct, found)
            if row.participant in stored and (row.exclude_arms, row.barred_arms, change.arm) != (None,) * 3:
                _other_barred(register, row, change, may_correct, found)
            if external and row.sequence not in (None, participant.sequence):
                message = f"{quoted(participant.id)} has sequence {participant.sequence}, which cannot change"
                found.conflicts.append(row.fault(message))
            if recorded := participant.recorded:
                _keep_spelling(register, row, participant)
                if not recorded.keys().isdisjoint(_named(row)):
                    found.compared.append(participant.id)
            finished = unfinished.set_aside(row, change, found.conflicts)
            _compare_values(register, finished, recorded, change, may_correct, found)
            for name in finished.taken_back:
                _take_back(register, row, change, name, may_correct, found)
            if row.site is not None and folded(row.site) != folded(participant.site or ""):
                _other_site(register, row, change, row.site, may_correct, found)
            if row.perhaps_removed:
                found.conflicts += upload_checks.unsure_removals(row, participant)
            if row.absent and (absence := upload_checks.absence_of(row, participant)):
                change.values |= dict.fromkeys(absence.endpoints if absent_is_missing else ())
                absence.endpoints = headings(register.definition, absence.endpoints)
                found.absent.append(absence)
            unfinished.keep_missing_times(row, change, found.invalid)
            if external and row.enrolled_at not in (None, participant.timing.get("enrolled_at")):
                _other_time(row, change, may_correct, found)
            if row.deviation:
                found.conflicts += read_deviation(register, row, change, may_correct)
                if row.deviation != "major" and participant.has_major_deviation:
                    denied.append(participant.id)
            if not change.is_empty:
                found.changes.append(change)
    found.warnings += [*unfinished.warnings(), *deviation_warnings(found.changes, denied)]
    found.warnings += islice(correction_warnings(register.definition, found.changes), limits.LISTED_FAULTS)
    timed = {row.participant for row in rows if row.enrolled_at}
    untimed = [p.id for p in found.newcomers if p.id not in timed]
    if untimed and any(
        window.endpoint == rule.endpoint
        for window in windows_of(register.definition)
        for rule in register.design.safety
    ):
        found.warnings.append(
            f"new participants with no enrolled_at: {len(untimed):,}, first {quoted(untimed[0])}; "
            "a safety rule cannot count the time that they are followed"
        )
    if found.absent:
        found.warnings.append(upload_checks.absence_warning(found.absent, are_missing=absent_is_missing))
    return found


def _one_for_each(
    person: Callable[[str], int | str], rows: list[OutcomeRow], found: Reconciliation
) -> list[OutcomeRow]:
    """Rows that spell one person's id in two ways become one."""
    merged: dict[int | str, OutcomeRow] = {}
    for row in rows:
        if (first := merged.setdefault(key := person(row.participant), row)) is row:
            continue
        pairs = [(first.arm, row.arm), (first.sequence, row.sequence), (first.site, row.site)]
        pairs.append((first.deviation, row.deviation))
        lists = [(first.exclude_arms, row.exclude_arms), (first.barred_arms, row.barred_arms)]
        if any(first.values.get(name, value) != value for name, value in row.values.items()) or any(
            None not in pair and pair[0] != pair[1] for pair in (*pairs, *lists)
        ):
            same = f"{quoted(row.participant)} and {quoted(first.participant)} are one participant"
            found.invalid.append(row.fault(f"{same}, and their rows disagree"))
        merged[key] = replace(
            first,
            values=first.values | row.values,
            arm=first.arm or row.arm,
            sequence=first.sequence or row.sequence,
            enrolled_at=first.enrolled_at or row.enrolled_at,
            previous=(first.previous or {}) | (row.previous or {}),
            removed=first.removed + row.removed,
            final=first.final + row.final,
            taken_back=first.taken_back + row.taken_back,
            site=first.site or row.site,
            deviation=first.deviation or row.deviation,
            exclude_arms=row.exclude_arms if first.exclude_arms is None else first.exclude_arms,
            barred_arms=row.barred_arms if first.barred_arms is None else first.barred_arms,
            perhaps_removed=first.perhaps_removed + row.perhaps_removed,
            absent=tuple(name for name in first.absent if name in row.absent),
            like_codes=first.like_codes + row.like_codes,
        )
    return list(merged.values())


def _admitted(
    register: Register, rows: list[OutcomeRow], stored: Container[str], found: Reconciliation
) -> Iterator[OutcomeRow]:
    """Those of an external trial's new ids that it takes."""
    definition = register.definition
    for row in rows:
        if row.participant in stored:
            found.conflicts.append(row.fault(f"{quoted(row.participant)} is enrolled at another site"))
        elif objection := identities.id_objection(definition, row.participant):
            found.invalid.append(row.fault(objection))
        else:
            yield row


def _with_something_to_lose(
    register: Register, strangers: list[OutcomeRow], found: Reconciliation
) -> list[OutcomeRow]:
    """An EDC's export also has people who were only screened. They are passed over, baseline and all."""
    unreadable, kept, blank = {fault.participant for fault in found.invalid}, [], []
    covariates = register.definition.baseline_names
    for row in strangers:
        if (
            row.row is None
            or row.arm
            or row.sequence
            or row.deviation in ("major", "minor")
            or row.values.keys() - covariates
            or row.participant in unreadable
        ):
            kept.append(row)
        else:
            blank.append(row.participant)
    if blank:
        found.warnings.append(
            f"unknown participants with no values were passed over: {len(blank):,}, first {quoted(blank[0])}"
        )
    return kept


def _other_arm(
    register: Register, row: OutcomeRow, change: Change, arm: int, may_correct: bool, found: Reconciliation
) -> None:
    if register.design.external and may_correct:
        change.arm = arm
        return
    recorded = register.definition.arms[change.participant.arm].name
    remedy = (
        "give a reason to correct it" if register.design.external else "check the id, or leave the arm out"
    )
    found.conflicts.append(row.fault(f"{quoted(row.participant)} is in arm {quoted(recorded)}; {remedy}"))


def _other_barred(
    register: Register, row: OutcomeRow, change: Change, may_correct: bool, found: Reconciliation
) -> None:
    try:
        sent = barred_as_sent(register, row, change)
    except ValueError as error:
        found.invalid.append(row.fault(f"{quoted(row.participant)}: {error}"))
        return
    if sent == (barred := change.participant.barred):
        return
    if (is_theirs := register.design.external and not register.hides_arms) and may_correct:
        change.barred = sent
        return
    remedy = "give a reason to correct that" if is_theirs else "that was fixed before the draw"
    arms = listed([quoted(name) for name in barred]) or "no arm"
    found.conflicts.append(row.fault(f"{quoted(row.participant)} was barred from {arms}; {remedy}"))


def _other_time(row: OutcomeRow, change: Change, may_correct: bool, found: Reconciliation) -> None:
    if (stored := change.participant.timing.get("enrolled_at")) and not may_correct:
        message = f"{quoted(row.participant)} was enrolled at {stored}; give a reason to correct it"
        found.conflicts.append(row.fault(message))
    else:
        change.timing["enrolled_at"] = row.enrolled_at
        if stored:
            change.previous_timing["enrolled_at"] = stored


def _with_new_sites_only(
    register: Register, rows: list[OutcomeRow], known: dict[str, Participant], found: Reconciliation
) -> list[OutcomeRow]:
    """A site that is stored, or the token's own, prevails over the row's."""
    kept, overruled = [], []
    for row in rows:
        stored = known[row.participant].site if row.participant in known else None
        if row.site and (folded(row.site) != folded(stored) if stored else not register.reaches(row.site)):
            overruled.append(quoted(row.participant))
            row = replace(row, site=None)
        kept.append(row)
    if overruled:
        found.warnings.append(
            f"the file's site is not used for {listed(overruled)}, since it differs from the one that is "
            "recorded or from the token's"
        )
    return kept


def _other_site(
    register: Register, row: OutcomeRow, change: Change, site: str, may_correct: bool, found: Reconciliation
) -> None:
    if not register.reaches(site):
        found.invalid.append(row.fault(f"this token does not reach {quoted(site)}; ask the statistician"))
    elif (stored := change.participant.site) and not may_correct:
        message = f"{quoted(row.participant)} is at {quoted(stored)}; give a reason to correct it"
        found.conflicts.append(row.fault(message))
    else:
        change.site = identities.site_for(register, site)


def _take_back(
    register: Register, row: OutcomeRow, change: Change, name: str, may_correct: bool, found: Reconciliation
) -> None:
    """Make a recorded value pending again, as if it had never come."""
    participant, expected = change.participant, row.previous or {}
    stored = participant.values
    if name not in stored:
        return
    if expected.get(name, stored[name]) != stored[name]:
        objection: str = Message(", {not the `previous` that was given}")
    elif participant.state == "withdrawn" and name not in outlasting_withdrawal(register.definition):
        objection = ", and nothing is pending after a withdrawal; correct it, or mark it missing"
    elif participant.sequence <= register.settled_sequence:
        objection = (
            ", and a look may have used it; correct it, or ask the statistician to take it back"
            if register.hides_arms
            else ", and a look has used it, so it cannot be pending again; correct it, or mark it missing"
        )
    elif not may_correct:
        objection = "; give a reason to take it back"
    else:
        change.previous[name] = stored[name]
        return
    found.conflicts.append(
        row.fault(Message("{standing}{why}", standing=_standing(register, row, name, stored), why=objection))
    )


def _keep_spelling(register: Register, row: OutcomeRow, participant: Participant) -> None:
    """Neither a site that is spelt another way nor the mark on a time of 0 is a correction."""
    for endpoint in register.definition.endpoints:
        if isinstance(stored := participant.values.get(name := endpoint.name), dict):
            for sent in (row.values, row.previous or {}):
                if family_of(endpoint).is_same(sent.get(name), stored):
                    sent[name] = stored
    if SITE in participant.baseline and SITE in row.values:
        site = next(covariate for covariate in register.definition.baseline if covariate.name == SITE)
        if site.same(row.values[SITE], participant.baseline[SITE]):
            row.values[SITE] = participant.baseline[SITE]


def _named(row: OutcomeRow) -> Iterable[str]:
    if row.removed or row.perhaps_removed or row.taken_back:
        return [*row.values, *row.removed, *row.taken_back, *(name for name, _ in row.perhaps_removed)]
    return row.values


def _compare_values(
    register: Register,
    row: OutcomeRow,
    stored: dict[str, Value],
    change: Change,
    may_correct: bool,
    found: Reconciliation,
) -> None:
    values, expected = row.values, row.previous or {}
    if row.removed:
        # A value that its source took back cannot be pending again, since a look may have used it.
        values = values | {name: None for name in row.removed if name in stored}
    for name, value in values.items():
        if name in stored and stored[name] == value:
            found.unchanged += 1
        elif name in expected and (name not in stored or stored[name] != expected[name]):
            found.conflicts.append(
                row.fault(
                    Message(
                        "{standing}, {not the `previous` that was given}",
                        code="changed_meanwhile",
                        standing=_standing(register, row, name, stored),
                    )
                )
            )
        elif name in stored and not may_correct:
            standing = _standing(register, row, name, stored)
            found.conflicts.append(row.fault(f"{standing}; give a reason to correct it"))
        else:
            change.values[name] = value
            if name in stored:
                change.previous[name] = stored[name]


def _standing(register: Register, row: OutcomeRow, name: str, stored: dict[str, Value]) -> str:
    shown, (heading,) = value_text(stored.get(name, "pending")), headings(register.definition, [name])
    return f"{quoted(heading)} of {quoted(row.participant)} is recorded as {shown}"


def _newcomers(
    register: Register,
    rows: list[OutcomeRow],
    arms: dict[str, int],
    in_enrolment_order: bool,
    found: Reconciliation,
) -> Iterator[Participant]:
    """Participants of an externally allocated trial come with their arm and their place in the order."""
    definition, design, highest = register.definition, register.design, register.last_sequence
    last_place = design.max_participants + register.voided
    given = [row.sequence for row in rows if row.sequence is not None and row.sequence <= last_place]
    holders = register.by_sequence(given)
    taken = {sequence: p.id if register.reaches(p.site) else "" for sequence, p in holders.items()}
    has_site = SITE in definition.baseline_names
    # A fault that the row already has may be why its arm or its sequence is absent.
    unreadable = {fault.participant for fault in found.invalid}
    paths = {fault.field.partition(".")[0] for fault in found.invalid if fault.field}
    for row in rows:
        sequence = row.sequence or (highest + 1 if in_enrolment_order else None)
        highest = max(highest, sequence or 0)
        if row.arm is None or sequence is None:
            remedy = (
                "its arm" if row.arm is None else Message("its sequence, or {pass in_enrolment_order=true}")
            )
            if row.arm is None and row.row:
                remedy += ", or leave the row out if it is no participant's, such as a total"
            if row.participant not in unreadable and (row.path or "") not in paths:
                found.invalid.append(
                    row.fault(
                        Message(
                            "{participant!r} is new, so give {remedy}",
                            code="new_participant",
                            participant=row.participant,
                            remedy=remedy,
                        )
                    )
                )
        elif sequence > last_place:
            past = f"past max_participants ({design.max_participants:,})"
            found.invalid.append(row.fault(f"{quoted(row.participant)} is number {sequence:,}, {past}"))
        elif taken.setdefault(sequence, row.participant) != row.participant:
            holder = quoted(taken[sequence]) if taken[sequence] else "a participant at another site"
            found.conflicts.append(row.fault(f"sequence {sequence} belongs to {holder}; each is used once"))
        else:
            cohort = design.schedule.whole_cohorts(design, sequence - 1) + 1
            named = row.values.get(SITE) if has_site else None
            site = identities.site_for(register, named if isinstance(named, str) else row.site)
            if has_site and site is not None and named is None:
                # The token's own site, which a look may be waiting for.
                wrong = list[Fault]()
                row.values |= read_baseline(definition, {SITE: site}, "", wrong)
                found.invalid += [row.fault(fault.message) for fault in wrong]
            person = newcomer(definition, sequence, row.participant, arms[row.arm], cohort, site)
            try:
                person.barred = barred_at_entry(register, row, site)
            except ValueError as error:
                if row.participant not in unreadable:
                    found.invalid.append(row.fault(f"{quoted(row.participant)}: {error}"))
                continue
            if row.sequence is None:
                person.timing["in_enrolment_order"] = True
            yield person
