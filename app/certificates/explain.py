"""Statuses become sentences."""

from collections.abc import Sequence

import numpy as np

from app.certificates.documents import Claim, ClosureRecord
from app.design.definition import TrialDefinition
from app.design.wording import constraint_text, listed, quantities
from app.engine.claims import BEATS, MEETS, SPARES
from app.engine.compiled import Ints
from app.engine.findings import Case
from app.engine.problem import BEST_PER_ENDPOINT, COVER, Design
from app.engine.statuses import (
    CONTROL,
    COVERED,
    DOMINATED,
    INFEASIBLE,
    NOT_SELECTED,
    OPTIMAL,
    UNDECIDED,
    WITHDRAWN,
)

_RIVALS_SPELT_OUT = 3
_BY_VERDICT = {
    OPTIMAL: "The algorithm's own rule shows that {meets}no {rival} beats it{by} on every endpoint.",
    DOMINATED: "The algorithm's own rule shows that another arm is better on every endpoint.",
    NOT_SELECTED: "The algorithm's own rule shows that it is either infeasible or dominated.",
    UNDECIDED: "The algorithm's own rule has not settled it.",
}


class Explainer:
    def __init__(
        self,
        definition: TrialDefinition,
        design: Design,
        case: Case,
        status: Ints,
        closures: Sequence[ClosureRecord],
    ) -> None:
        self._design, self._case, self._status, self._names = design, case, status, definition.arm_names
        self._definition, measures = definition, quantities(definition)
        self._quantities = {quantity.name: quantity for quantity in measures}
        self._constraints = [
            constraint_text(constraint, measures[measure])
            for constraint, measure in zip(definition.constraints, design.problem.constrained, strict=True)
        ]
        self._reasons = {closure.arm: closure for closure in closures}

    def explain(self, arm: int, claims: list[Claim]) -> str:
        status = int(self._status[arm])
        if status == CONTROL:
            return "It is the control: the comparator, and never a candidate."
        if status == WITHDRAWN:
            closure = self._reasons.get(self._names[arm])
            why = f" by {closure.by}: {closure.reason.rstrip('.')}" if closure else ""
            return f"It was closed{why}. Nothing is claimed about it."
        if self._design.rule.gives_statuses:
            meets, rival = (
                ("it is feasible and ", "open feasible arm") if self._constraints else ("", "open arm")
            )
            return _BY_VERDICT[status].format(meets=meets, rival=rival, by=self._by_margin)
        if status == UNDECIDED:
            return self._undecided(arm)
        if status == NOT_SELECTED:
            return "Other arms win the endpoints. Nothing is claimed about it."
        caveat = "" if self._design.rule.status_guarantee == "proven" else "Not proven. "
        if status == OPTIMAL:
            return caveat + self._optimal(arm, claims)
        return caveat + {INFEASIBLE: self._infeasible, DOMINATED: self._dominated, COVERED: self._covered}[
            status
        ](claims)

    def _infeasible(self, claims: list[Claim]) -> str:
        return f"It breaks the constraint {self._limit(claims[0])}, as shown at look {claims[0].look}."

    def _dominated(self, claims: list[Claim]) -> str:
        leads = "; ".join(self._comparison(claim) for claim in claims if claim.constraint is None)
        within = " within their tolerances" if self._design.problem.tolerance.any() else ""
        meets = f" meets the constraints{within} and" if self._constraints else ""
        return f"{claims[0].arm}{meets} is better on every endpoint: {leads}."

    def _covered(self, claims: list[Claim]) -> str:
        leads = "; ".join(self._comparison(claim) for claim in claims)
        return f"{claims[0].arm} is optimal and nowhere worse by the margin: its {leads}."

    def _optimal(self, arm: int, claims: list[Claim]) -> str:
        sentences = [f"It meets {self._limit(claim)}." for claim in claims if claim.constraint is not None]
        problem, pairs = self._design.problem, [claim for claim in claims if claim.constraint is None]
        if problem.goal == BEST_PER_ENDPOINT:
            won = [self._definition.endpoint_names[problem.compared[c]] for c in self._case.wins(arm)]
            sentences.append(f"No open arm is ahead of it{self._by_margin} on {listed(won, 10)}.")
        elif pairs:
            sentences.append(f"No open arm beats it{self._by_margin} on every endpoint.")
        else:
            sentences.append("Every other arm is dominated, infeasible or out of the comparison.")
        closest = sorted(pairs, key=lambda claim: claim.log_e_value or claim.statistic or 0)[
            :_RIVALS_SPELT_OUT
        ]
        sentences += [f"Against {claim.versus}, its {self._comparison(claim)}." for claim in closest]
        return " ".join(sentences)

    def _undecided(self, arm: int) -> str:
        case, problem = self._case, self._design.problem
        empty = [
            name
            for name, n in zip(self._definition.endpoint_names, case.claims.estimates["n"][arm], strict=False)
            if not n
        ]
        if empty:
            return f"It has no analysed value of {listed(empty)} yet."
        doubts = [f"“{self._constraints[k]}”" for k in np.flatnonzero(case.claims.limits[MEETS, arm] <= 1)]
        questions = [f"whether it meets {listed(doubts, 3)}"] if doubts else []
        if problem.goal == BEST_PER_ENDPOINT:
            questions.append("whether it leads on an endpoint")
        else:
            threats = [rival for rival in case.rivals(arm) if case.claims.pairs[SPARES, rival, arm] <= 1]
            threats.sort(key=lambda rival: -case.claims.pairs[BEATS, rival, arm])
            if threats:
                rivals = listed([self._names[rival] for rival in threats], 4, "or")
                questions.append(f"whether it is beaten on every endpoint by {rivals}")
            if problem.goal == COVER:
                return f"Still open: {', and '.join(questions)}. No optimal arm is shown to cover it."
        return f"Still open: {', and '.join(questions)}."

    @property
    def _by_margin(self) -> str:
        return " by the margin" if self._design.problem.margin.any() else ""

    def _limit(self, claim: Claim) -> str:
        """Such as “event at most 30%”: its rate is 19.7% (shown to be at most 29.3%)."""
        assert claim.constraint is not None
        quantity, text = self._quantities[claim.endpoint], f"“{self._constraints[claim.constraint]}”"
        if claim.kind == "meets" and self._design.problem.tolerance[claim.constraint]:
            text += " within its tolerance"
        if claim.versus is not None:
            return f"{text}: against the control its {self._comparison(claim)}"
        bound = f"{'at least' if claim.direction == 'above' else 'at most'} {quantity.level(claim.bound, 4)}"
        return f"{text}: its {quantity.average} is {quantity.level(claim.estimate)} (shown to be {bound})"

    def _comparison(self, claim: Claim) -> str:
        """Such as: cd4 is 71.5 higher (at least 20.1 higher)."""
        quantity = self._quantities[claim.endpoint]
        same_way = quantity.is_higher(claim.bound) == (claim.direction == "above")
        adverse = "at worst" if claim.kind == "not-worse" else "at most"
        bound = f"{'at least' if same_way else adverse} {quantity.difference(claim.bound)}"
        return f"{quantity.name} is {quantity.difference(claim.estimate)} ({bound})"
