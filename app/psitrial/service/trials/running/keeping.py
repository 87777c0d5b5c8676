"""Which arms go on after a look that selects: those that a person names, or that have gone on already."""

from collections.abc import Sequence

from psitrial.definition.phrases import counted, listed
from psitrial.engine.advice import decided, kept_in_fact
from psitrial.engine.looks import makes_selection
from psitrial.engine.parts import Look
from psitrial.engine.tally import Rows
from psitrial.errors import Fault, Invalid, quoted
from psitrial.service.trials.stored.live import LiveTrial


def standing_selection(trial: LiveTrial, held: Look, backlog: Rows) -> tuple[int, ...] | None:
    """The candidates that a look must keep, whatever its data now say, because the trial has acted on it.

    Another system may act on a selection before psitrial hears of its next participant.
    """
    before = trial.look
    if not makes_selection(trial.design, held):
        return None
    if trial.is_external:
        has_gone_on = before.number > held.number or not before.finished
    else:
        has_gone_on = trial.row.last_cohort > held.number
    if has_gone_on and held.number in before.kept:
        return before.kept[held.number]
    return kept_in_fact(trial.design, held, backlog)


def may_be_kept(look: Look, control: int) -> list[int]:
    """The open candidates of a held look. If its selection stands, only those that have gone on."""
    among = look.still_kept or range(len(look.status))
    return [arm for arm in among if arm != control and not look.closed[arm]]


def arms_to_keep(trial: LiveTrial, named: Sequence[int] | None, *, follow: bool) -> tuple[int, ...] | None:
    """What a person's decision on the held look records. None leaves the choice to the ranking."""
    design, look, names = trial.design, trial.look, trial.definition.arm_names
    if (most := design.schedule.keeps(look.cohorts)) is None:
        if named is not None:
            raise Invalid(Fault(f"look {look.number} selects no arms; leave this out", "keep"))
        return None
    allowed, settled = may_be_kept(look, design.problem.control), look.kept.get(look.number)
    options = listed([quoted(names[arm]) for arm in allowed], len(allowed))
    for arm in named or ():
        if arm not in allowed:
            raise Invalid(Fault(f"{quoted(names[arm])} cannot be kept; name some of {options}", "keep"))
    if named is not None and len(set(named)) > most:
        raise Invalid(Fault(f"the design keeps at most {counted(most, 'arm')} after this look", "keep"))
    if settled is not None:
        if named is not None and set(named) != set(allowed):
            raise Invalid(Fault(f"the trial has gone on with {options} already; leave this out", "keep"))
        return settled

    keep = None if named is None else tuple(sorted(set(named)))
    advised, chosen = decided(design, look, follow=True), decided(design, look.keeping(keep), follow)
    is_as_advised = advised.met == chosen.met and (advised.closed == chosen.closed).all()
    if follow and not is_as_advised:
        raise Invalid(Fault("these are not the arms that the look advises keeping; overrule it", "keep"))
    if is_as_advised and not follow:
        message = f"only {counted(most, 'arm')} can go on; to overrule the look, name others than it keeps"
        raise Invalid(Fault(message, "keep"))
    return None if follow else keep
