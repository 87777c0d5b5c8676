"""Planned looks, as the rest of psitrial meets them: from a definition to its checks and its schedule."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.method import Details, Method, Update
from psitrial.definition.parts.arm import Arm
from psitrial.definition.randomisation import randomisation_of
from psitrial.engine.parts import Algorithm, Design, Look
from psitrial.engine.sampling.uniform import BLOCKS
from psitrial.engine.statuses import Status
from psitrial.errors import Fault, quoted
from psitrial.methods.staged.interface.baseline_warnings import baseline_warnings
from psitrial.methods.staged.interface.checks import control_of, full_size, planned_total, staged_faults
from psitrial.methods.staged.interface.platform import equal_stages, largest_round, later_arms, most_stages
from psitrial.methods.staged.interface.version_2 import unguarded_warnings
from psitrial.methods.staged.interface.warnings import guessing_warnings, size_cautions, staged_warnings
from psitrial.methods.staged.interface.words import StagedWords
from psitrial.methods.staged.platform import Platform
from psitrial.methods.staged.schedule import Stages


def default_spending(*, selects: bool) -> float:
    """A selection's second stage is long, so a stop before it is worth a little more of the error."""
    return 1.75 if selects else 2.0


class Staged(Method):
    words = StagedWords()
    uses_declared_sd = False

    def faults(self, definition: TrialDefinition) -> Iterator[Fault]:
        return staged_faults(definition)

    def defaults(self, definition: TrialDefinition) -> Update:
        is_ours = definition.allocation != "external"
        runs_on = "max_open_cohorts" not in definition.model_fields_set and not definition.keep
        return {
            "max_participants": definition.max_participants or full_size(definition),
            "max_open_cohorts": self.most_cohorts(definition) if runs_on else definition.max_open_cohorts,
            "spending": definition.spending or default_spending(selects=bool(definition.keep)),
            "randomisation": definition.randomisation
            or (randomisation_of(definition) if is_ours and definition.strata else None),
        }

    def algorithm(self, definition: TrialDefinition) -> Algorithm:
        return BLOCKS

    def schedule(self, definition: TrialDefinition) -> Stages:
        spending = definition.spending or default_spending(selects=bool(definition.keep))
        stages = Stages(
            looks=tuple(definition.locked.looks or ()),
            sizes=tuple(definition.looks or ()),
            ratios=np.array([arm.ratio for arm in definition.arms], np.int64),
            in_blocks=randomisation_of(definition) == "blocks",
            spending=tuple(spending) if isinstance(spending, list) else spending,
            futility=definition.futility,
            multiplicity=definition.multiplicity,
            keep=tuple(definition.keep or ()),
            control=control_of(definition),
            gaussian=tuple(
                family_of(e).statistics.gaussian and not (e.is_censored or e.visits)
                for e in definition.endpoints
            ),
        )
        if not definition.max_arms:
            return stages
        return Platform(
            **vars(stages),
            joined=tuple(definition.joined.get(name, 0) for name in definition.arm_names),
            room=definition.max_arms - len(definition.arms),
            largest_round=largest_round(definition),
        )

    def warnings(self, definition: TrialDefinition, design: Design) -> Iterator[str]:
        for warnings in (staged_warnings, guessing_warnings, baseline_warnings, size_cautions):
            yield from warnings(definition, design)

    def old_rule_warnings(self, definition: TrialDefinition, design: Design) -> Iterator[str]:
        return unguarded_warnings(definition, design)

    def most_cohorts(self, definition: TrialDefinition) -> int:
        return most_stages(definition)

    def planned_size(self, definition: TrialDefinition, arm: Arm) -> int:
        runs_of_stages = 1 + later_arms(definition) if arm.control else 1
        return max(definition.looks or ()) * arm.ratio * runs_of_stages

    def resized(self, definition: TrialDefinition, size: int) -> Update:
        """The looks keep their information times, as nearly as whole participants allow."""
        looks = definition.looks or []

        def ending_at(last: int) -> Update:
            scaled = [max(round(n * last / looks[-1]), 1) for n in looks]
            return {"looks": equal_stages(scaled) if definition.max_arms else scaled}

        too_large = bisect_right(
            range(size + 1), size, key=lambda last: full_size(definition.model_copy(update=ending_at(last)))
        )
        return {"max_participants": size} | ending_at(too_large - 1)

    def equally_allocated(self, definition: TrialDefinition, design: Design) -> Update:
        arms = [arm.model_copy(update={"ratio": 1}) for arm in definition.arms]
        if definition.rules_version < 3:  # a stored study has the figures of this smaller design
            return {"arms": arms, "max_participants": len(arms) * max(definition.looks or ())}
        # As many participants in all. A selection is unequal allocation too, so every arm goes on.
        equal = definition.model_copy(update={"arms": arms, "keep": None})
        return {"arms": arms, "keep": None} | self.resized(equal, planned_total(definition))

    def calibration_objection(self, design: Design) -> str:
        return "planned looks spend all of δ already, so there is nothing to calibrate"

    def search_objection(self) -> None:
        return None

    def why_not_amendable(self, definition: TrialDefinition, field: str) -> str:
        if field == "looks" and definition.max_arms:
            return "cannot be amended in a trial with `max_arms`, whose stages must all be equal"
        if field == "looks":
            return (
                "cannot be amended where a claim is an exact test of a rate, which needs its planned counts"
            )
        return "under 'staged' the cap moves with `looks`; amend those"

    def is_platform(self, definition: TrialDefinition) -> bool:
        return bool(definition.max_arms)

    def joining_objection(self, definition: TrialDefinition) -> str | None:
        if (needed := self.schedule(definition).ends[-1]) <= definition.max_participants:
            return None
        return f"the arms' stages then need up to {needed:,} participants; raise `max_participants` to that"

    def closure_details(self, cohort: int) -> Details:
        return {"stage": cohort}

    def reopening_objection(
        self, name: str, arm: int, look: Look, closures: list[Details], now: Details
    ) -> str | None:
        """An arm's tests need every stage of it whole."""
        retirement, withdrawn = look.retired.get(arm), bool(look.withdrawn[arm])
        if look.still_kept is not None and arm not in look.still_kept and look.status[arm] != Status.CONTROL:
            return f"{quoted(name)} is not among the arms that look {max(look.kept)} kept, and has no places"
        if retirement and retirement.complete:
            return f"{quoted(name)} has had its own last look; to study it further, add it as a new arm"
        if look.infeasible[arm] or (retirement and retirement.chance is None and not withdrawn):
            return f"a look settled {quoted(name)}, and under 'staged' what is shown stays shown"
        # One that a look retired has had no slots since, even if a person closed it again later.
        stage = closures[1 if retirement and withdrawn else 0].get("stage")
        if stage == now["stage"]:
            return None
        return f"{quoted(name)} closed in stage {stage}, which is over; it could be reopened only within it"
