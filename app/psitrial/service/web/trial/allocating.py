"""Allocating one participant: the form, the question, and on to the slip."""

from fastapi import Response

from psitrial.definition.covariates import SITE
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import barring_objection, factors_of
from psitrial.definition.phrases import listed
from psitrial.definition.stored import digest
from psitrial.errors import Conflict, Fault, Forbidden, Invalid
from psitrial.records import identities
from psitrial.reports.presenting import LOCKS, sentence
from psitrial.service.access.roles import Action
from psitrial.service.trials.reading.roster import sites_of
from psitrial.service.trials.running.allocation import AllocationRequest, allocate
from psitrial.service.trials.running.baselines import arrivals
from psitrial.service.trials.running.enrolment import enrolment_of
from psitrial.service.trials.stored import participants
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.participants import StoredRegister
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import NO_PLACE, TRIAL, heading
from psitrial.service.web.trial.value_inputs import ValueInput, baseline_inputs, site_choices, site_typed

pages = Pages()


@pages.get(f"{TRIAL}/allocate", Action.ALLOCATE)
def allocation_page(visit: Visit) -> Response:
    head, sites, arms = visit.view(lambda trial: (heading(trial), site_choices(trial), _excludable(trial)))
    definition: TrialDefinition = head["definition"]
    needed = [*definition.strata, *(factor.name for factor in factors_of(definition))]
    return visit.page(
        "trial/allocate.html",
        **head,
        **sites,
        needs_site=SITE in (*needed, *definition.adjusted_for),
        needed=needed,
        excludable=arms,
        inputs=_inputs(definition),
        criteria=_criteria(definition),
        no_place=NO_PLACE.get(head["enrolment"]),
    )


@pages.post(f"{TRIAL}/allocate", Action.ALLOCATE, form=allocation_page)
def allocate_participant(visit: Visit) -> Response:
    def work(trial: LiveTrial) -> tuple[int, str]:
        try:
            return _allocate(visit, trial)
        except (Invalid, Conflict, Forbidden) as error:
            kind = Conflict if isinstance(error, Conflict) else Invalid
            raise kind(
                [_beside_its_input(f, trial.definition) for f in error.faults] or error.detail
            ) from None

    sequence, notice = visit.once(tuple[int, str], work)
    if not sequence:
        raise Conflict(notice)
    return visit.done(f"{visit.trial_page}/participants/{sequence}/slip", notice)


def _allocate(visit: Visit, trial: LiveTrial) -> tuple[int, str]:
    """The participant's number and a notice; or 0, and why there is no place."""
    fields, known_sites = visit.fields, sites_of(trial)
    site = site_typed(fields, known_sites)
    baseline = {each.label: each.read(fields) for each in _inputs(trial.definition) if each.is_filled(fields)}
    excluded = [arm for name, arm in _excludable(trial).items() if fields.get(name)]
    entrant = {"participant": fields.get("participant", ""), "baseline": baseline, "exclude_arms": excluded}
    request = visit.sent(AllocationRequest, participants=[entrant], site=site, eligible=True)
    if participants.by_id(trial, request.ids):
        (allocation,) = allocate(trial, request).allocations
        return allocation.sequence, f"{allocation.participant} was allocated before. This is that allocation."

    if (enrolment := enrolment_of(trial, [site] if site else ())) != "open":
        return 0, NO_PLACE[enrolment]
    trial.check_lockable()
    if unticked := [name for name in _criteria(trial.definition) if name not in fields]:
        raise Invalid([Fault("no one can be allocated unless this is true", name) for name in unticked])
    confirm(visit, _question(trial, request, known_sites))
    reply = allocate(trial, request)
    if not reply.allocations:
        return 0, NO_PLACE[reply.reason or "finished"]
    return reply.allocations[0].sequence, f"{request.ids[0]} is allocated."


def _question(trial: LiveTrial, request: AllocationRequest, known_sites: list[str]) -> Question:
    """It comes before the slot is drawn, so that nothing in it can depend on the arm."""
    (participant,) = request.ids
    identities.check_ids(StoredRegister(trial), request.ids, ())
    site, baseline, barred = arrivals(trial, request.entrants, request.site, {})[participant]
    if site and known_sites and site not in known_sites and not trial.actor.sites:
        site += " (a new site)"
    facts = [("Participant", participant), ("Site", site or "None")]
    facts += [
        (each.label, each.shown(baseline[each.label]) if each.label in baseline else "to come")
        for each in _inputs(trial.definition)
    ]
    if barred or factors_of(trial.definition):
        facts.append(("Cannot be given", listed(list(barred), len(barred)) or "No arm is barred"))
    if criteria := trial.definition.criteria:
        facts.append(("Criteria", f"{len(criteria)} of {len(criteria)} confirmed"))
    twins = list(
        map(
            sentence,
            identities.twin_warnings(StoredRegister(trial), identities.likenesses(request.ids)).values(),
        )
    )
    return Question(
        f"Allocate {participant}?",
        "Allocate",
        trial.row.name,
        facts,
        warnings=twins if trial.row.locked_at else [LOCKS],
        notes=["An allocation cannot be undone or drawn again. Check these against the participant's notes."],
        tick="I have checked, and this is a different person" if twins else "",
        is_grave=False,
    )


def _excludable(trial: LiveTrial) -> dict[str, str]:
    """By the name of its tick box. Closed arms are listed too, so that the list tells nothing."""
    names = trial.definition.arm_names
    if len(names) == 2 or barring_objection(trial.design):
        return {}
    return {f"exclude.{number}": name for number, name in enumerate(names)}


def _criteria(definition: TrialDefinition) -> dict[str, str]:
    """By the name of each one's tick, which comes from its words so that an amendment voids it."""
    return {f"criterion-{digest(statement)[:12]}": statement for statement in definition.criteria}


def _inputs(definition: TrialDefinition) -> list[ValueInput]:
    """The strata first. The site has an input of its own."""
    inputs = (each for each in baseline_inputs(definition) if each.label != SITE)
    return sorted(inputs, key=lambda each: each.label not in definition.strata)


def _beside_its_input(fault: Fault, definition: TrialDefinition) -> Fault:
    if (path := fault.field or "").endswith(".exclude_arms"):
        return Fault(fault.message)
    inputs = {f"participants[0].baseline.{each.label}": each.name for each in _inputs(definition)}
    return Fault(
        fault.message, inputs.get(path) or ("participant" if path.startswith("participants") else path)
    )
