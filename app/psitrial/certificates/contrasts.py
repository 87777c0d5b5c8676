"""Each arm against the control or, with no control, against each selected arm or the best guess."""

import math
from collections.abc import Sequence
from typing import Any

from psitrial import limits
from psitrial.certificates.comparisons import Compare, Compared, Comparisons
from psitrial.certificates.documents.result import Contrast
from psitrial.certificates.inference import claim_on, inference_of
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.wording import Quantity, claim_text, quantities
from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.parts import Design, Look
from psitrial.engine.problem import NOBODY


def contrasts_of(
    definition: TrialDefinition,
    design: Design,
    look: Look,
    evidence: Evidence,
    compare: Compare,
    put_forward: Sequence[int],
    shared: Comparisons | None = None,
) -> list[Contrast]:
    """A contrast is left out while either arm has too few values. The ratios come from `shared`."""
    problem, writer = design.problem, _Writer(definition, design, look, evidence, shared)
    # A utility is shown beside the endpoints, since it is what the arms are ranked by.
    events = problem.events.keys() & set(problem.constrained[problem.versus].tolist())
    shown = sorted({*range(design.endpoints), *problem.compared.tolist(), *events})
    if problem.control == NOBODY:
        # Levels are compared only with a control's, so the shares that are limited take their place.
        shown = [measure for measure in shown if not problem.families[measure].is_relative] + [
            *problem.events
        ]
    further = [measure for measure, model in design.visits.items() if measure != model.primary]
    room = max(limits.CONTRASTS // (design.arms * len(shown)), 1)
    references = put_forward[:room] if problem.control == NOBODY else [problem.control]
    return [
        writer.contrast(arm, versus, measure, compared)
        for measures in ([m for m in shown if m not in further], further)
        for versus in references
        for arm in range(design.arms)
        if arm != versus
        for measure in measures
        if (compared := compare(arm, versus, measure))
    ]


def described(
    definition: TrialDefinition,
    design: Design,
    quantity: Quantity,
    arm: int,
    versus: int,
    measure: int,
    compared: Compared,
    **tested: Any,
) -> Contrast:
    """A contrast's ordinary figures, with any that come of the design's own tests."""
    found, model = compared.contrast, design.visits.get(measure)
    n, n_versus = compared.sizes or (None, None)
    low, high = sorted(map(quantity.scale.user_difference, (found.low, found.high)))
    event = design.problem.events.get(measure)
    endpoint = model.primary if model else event.endpoint if event else measure
    return Contrast(
        arm=definition.arms[arm].name,
        versus=definition.arms[versus].name,
        endpoint=quantity.name,
        estimate=quantity.scale.user_difference(found.estimate),
        low=low,
        high=high,
        p_value=found.p_value,
        adjusted_for=definition.endpoints[endpoint].adjust_for if compared.adjusted else [],
        n=n,
        n_versus=n_versus,
        **dict.fromkeys(("z", "bound", "bound_direction")) | tested,
    )


def ratio_figures(
    shared: Comparisons, quantity: Quantity, arm: int, versus: int, measure: int
) -> dict[str, Any]:
    """A contrast's risk ratio or hazard ratio, if it has one."""
    if not quantity.family.ratio_name:
        return {}
    pair, rows = shared.pair(arm, versus, measure)
    if not (len(rows) and (found := quantity.family.log_ratio(quantity.scale.sign, *pair))):
        return {}
    ratios = [math.exp(each) if each < math.inf else None for each in found[:3]]
    return dict(zip(("ratio", "ratio_low", "ratio_high"), ratios, strict=True))


class _Writer:
    def __init__(
        self,
        definition: TrialDefinition,
        design: Design,
        look: Look,
        evidence: Evidence,
        shared: Comparisons | None,
    ) -> None:
        self._shared = shared
        self._definition, self._design, self._evidence = definition, design, evidence
        self._names, self._measures = definition.arm_names, quantities(definition)
        self._inference = inference_of(design, look, evidence)

    def contrast(self, arm: int, versus: int, measure: int, compared: Compared) -> Contrast:
        figures = self._adjusted(arm, versus, measure, compared)
        if self._shared:
            figures |= ratio_figures(self._shared, self._measures[measure], arm, versus, measure)
        figures["z"] = self._evidence.statistic(arm, versus, measure)
        claim, scale = claim_on(self._design, arm, versus, measure), self._measures[measure].scale
        if claim and (bound := self._evidence.proven_bound(claim)) is not None:
            direction = "above" if claim.side * scale.sign > 0 else "below"
            figures |= {"bound": scale.user_difference(bound), "bound_direction": direction}
        return described(
            self._definition, self._design, self._measures[measure], arm, versus, measure, compared, **figures
        )

    def _adjusted(self, arm: int, versus: int, measure: int, compared: Compared) -> dict[str, Any]:
        quantity, ordinary, sign = self._measures[measure], compared.contrast, 1
        if versus != self._design.problem.control:
            # What a selection rests on is the selected arm's claim against the other.
            arm, versus, sign = versus, arm, -1
            ordinary = ordinary._replace(estimate=-ordinary.estimate, low=-ordinary.high, high=-ordinary.low)
        if not (claim := claim_on(self._design, arm, versus, measure)) or not self._inference.tests(claim):
            return {}
        figures: dict[str, Any] = {
            "words": f"{self._names[arm]}: {claim_text(claim, quantity, self._names[versus])}",
            "adjusted_p_value": self._inference.p_value(claim),
        }
        if (level := 1 - 2 * self._design.delta) > 0 and (ends := self._inference.interval(claim, ordinary)):
            low, high = sorted(quantity.scale.user_difference(sign * end) for end in ends)
            figures |= {"adjusted_low": low, "adjusted_high": high, "adjusted_level": round(level, 12)}
        if corrected := self._inference.estimate(claim, ordinary):
            figures["adjusted_estimate"] = quantity.scale.user_difference(sign * corrected.value)
            figures["adjusted_estimate_method"] = corrected.method
        return figures
