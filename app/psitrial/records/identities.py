"""Who may be enrolled: under which id, at which site, and whether someone like them is there already."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Mapping, Sequence

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.ids import fits, likeness
from psitrial.definition.phrases import listed
from psitrial.errors import Conflict, Fault, Forbidden, Invalid, quoted
from psitrial.intake.respelling import respellings
from psitrial.records.participant import Participant
from psitrial.records.register import Register


def person(register: Register, known: Mapping[str, Participant]) -> Callable[[str], int | str]:
    """It is equal for two ids of one person. Two who are stored stay two, however alike their ids."""
    spelt = register.spelling
    return lambda name: known[name].sequence if name in known else spelt(name)


def refuse_repeats(register: Register, ids: Sequence[str], known: Mapping[str, Participant]) -> None:
    spelt = person(register, known)
    counts = Counter(map(spelt, ids))
    if repeated := next((participant for participant in ids if counts[spelt(participant)] > 1), None):
        raise Invalid(Fault(f"{quoted(repeated)} is there twice; name each participant once", "participants"))


def id_objection(definition: TrialDefinition, participant: str) -> str | None:
    """To a new id. Those that are stored keep working."""
    pattern = definition.id_pattern
    if pattern is None or fits(pattern, participant):
        return None
    return f"{quoted(participant)} does not match this trial's pattern for ids, {pattern}"


def check_ids(register: Register, ids: Sequence[str], known: Container[str]) -> None:
    definition = register.definition
    objections = (
        (index, id_objection(definition, name)) for index, name in enumerate(ids) if name not in known
    )
    if faults := [Fault(objection, f"participants[{index}]") for index, objection in objections if objection]:
        raise Invalid(faults)
    if not ids and definition.id_pattern:
        raise Invalid(Fault("this trial has a pattern for ids, so name each participant", "participants"))


def site_for(register: Register, site: str | None) -> str | None:
    """A token that is limited to sites enrols at one of them, in the token's own spelling."""
    own = register.sites
    if own is None:
        return site
    choices = listed([quoted(name) for name in own], word="or")
    if site is None and len(own) > 1:
        raise Invalid(Fault(f"say which site: {choices}", "site"))
    if site is not None and not register.reaches(site):
        raise Forbidden(Fault(f"you can enrol only at {choices}", "site"))
    return next(name for name in own if site is None or folded(name) == folded(site))


def refuse_other_sites(
    register: Register, ids: Sequence[str], known: dict[str, Participant], site: str | None
) -> None:
    def is_elsewhere(participant: Participant) -> bool:
        differs = (
            site is not None and participant.site is not None and folded(participant.site) != folded(site)
        )
        return differs or not register.reaches(participant.site)

    faults = [
        Fault(
            f"{quoted(name)} is enrolled at another site; give this participant another id",
            f"participants[{index}]",
        )
        for index, name in enumerate(ids)
        if name in known and is_elsewhere(known[name])
    ]
    if faults:
        raise Conflict(faults)


def likenesses(ids: Sequence[str]) -> dict[str, str]:
    return {participant: likeness(participant) for participant in ids}


def twin_warnings(register: Register, new: Mapping[str, str]) -> dict[str, str]:
    """For each new id, given with its likeness, that looks like another, enrolled or earlier in the list."""
    others = {p.likeness: p for p in register.alike(new.values()) if not p.is_void}
    earlier: dict[str, str] = {}
    warnings: dict[str, str] = {}
    for participant, key in new.items():
        if (twin := others.get(key)) is not None:
            is_ours = register.reaches(twin.site)
            name = f"{quoted(twin.id)}, who is enrolled already" if is_ours else "an id at another site"
        elif earlier.setdefault(key, participant) != participant:
            name = quoted(earlier[key])
        else:
            continue
        warnings[participant] = (
            f"the id {quoted(participant)} looks like {name}; no one may be enrolled twice"
        )
    return warnings


def respelled(
    register: Register, new: Collection[str], present: Container[str], *, voided_too: bool = False
) -> dict[str, str]:
    """For each new id that looks like an enrolled one which is not `present` beside it, that one."""
    lacking = [
        p.id
        for p in (register.everyone() if new else ())
        if p.id not in present and (voided_too or not p.is_void) and register.reaches(p.site)
    ]
    return respellings(new, lacking) if lacking else {}
