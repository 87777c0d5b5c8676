"""Statuses become sentences."""

import numpy as np

from psitrial.certificates.documents.account import Account
from psitrial.certificates.documents.result import Claim
from psitrial.certificates.history import closure_in_result
from psitrial.certificates.imbalance import voids_guarantee
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed
from psitrial.definition.wording import constraint_text, quantities, words_of
from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.claims.standing import MEETS
from psitrial.engine.compiled import Ints
from psitrial.engine.parts import Design
from psitrial.engine.statuses import Status

_SPELT_OUT = 3
_BY_VERDICT = {
    Status.OPTIMAL: "The algorithm's own rule shows that {meets}no {rival} beats it{by} on every endpoint.",
    Status.DOMINATED: "The algorithm's own rule shows that another arm is better on every endpoint.",
    Status.NOT_SELECTED: "The algorithm's own rule shows that it is either infeasible or dominated.",
    Status.UNDECIDED: "The algorithm's own rule has not settled it.",
}


class Explainer:
    def __init__(
        self,
        definition: TrialDefinition,
        design: Design,
        evidence: Evidence,
        status: Ints,
        account: Account,
    ) -> None:
        self._design, self._evidence, self._status = design, evidence, status
        self._words = words_of(definition, design)
        self._definition, measures = definition, quantities(definition)
        self._quantities = {quantity.name: quantity for quantity in measures}
        self._constraints = [
            constraint_text(constraint, measures[measure])
            for constraint, measure in zip(definition.constraints, design.problem.constrained, strict=True)
        ]
        self._arms, self._is_void = account.arms, voids_guarantee(design, account)

    def explain(self, arm: int, claims: list[Claim], met: list[Claim]) -> str:
        """`met` are the constraints that it is shown to meet, which may be among its `claims`."""
        sentences = [self._status_text(arm, claims)]
        if self._status[arm] in (Status.UNDECIDED, Status.NOT_SELECTED) and met and not claims:
            sentences[0] = sentences[0].removesuffix(" Nothing is claimed about it.")
            sentences += [
                f"{self._caveat}It is shown to meet {self._limit(claim)}." for claim in met[:_SPELT_OUT]
            ]
        is_rival = self._status[arm] in (Status.UNDECIDED, Status.NOT_SELECTED) and not claims
        if (
            is_rival
            and not self._design.problem.comparison.alone
            and (closure := closure_in_result(self._arms[arm]))
        ):
            sentences.insert(0, f"It was closed at look {closure.look} {closure.reason}.")
        if follow_up := self._arms[arm].after_closure:
            sentences.append(f"Its estimates leave out {follow_up:,} who had enrolled by then, as follow-up.")
        return " ".join(sentences)

    @property
    def _caveat(self) -> str:
        holds = self._design.rule.status_guarantee in ("proven", "large-sample") and not self._is_void
        return "" if holds else "Not proven. "

    def _status_text(self, arm: int, claims: list[Claim]) -> str:
        status = Status(self._status[arm])
        if status == Status.CONTROL:
            return "It is the control: the comparator, and never a candidate."
        if status == Status.WITHDRAWN:
            closure = closure_in_result(self._arms[arm])
            if closure is None and self._design.late[arm]:
                return "It was added after this look. Nothing is claimed about it."
            why = f" by {closure.by}: {closure.reason.rstrip('.')}" if closure else ""
            if closure and closure.cause == "look":
                why = f" at look {closure.look} {closure.reason}"
            return f"It was closed{why}. Nothing is claimed about it."
        if self._design.rule.gives_statuses:
            meets, rival = (
                ("it is feasible and ", "open feasible arm") if self._constraints else ("", "open arm")
            )
            return _BY_VERDICT[status].format(meets=meets, rival=rival, by=self._words.by_margin)
        if status == Status.UNDECIDED:
            return self._undecided(arm)
        if status == Status.NOT_SELECTED and claims:
            return self._dropped(arm, claims[0])
        if status == Status.NOT_SELECTED and (fate := self._not_kept(arm)):
            return f"{fate} That does not show that it fails. Nothing is claimed about it."
        if status == Status.NOT_SELECTED:
            return self._design.goal.why(self._evidence, arm, status, self._words)
        out = {
            Status.INFEASIBLE: self._infeasible,
            Status.DOMINATED: self._dominated,
            Status.COVERED: self._covered,
        }
        return self._caveat + (out[status](claims) if status in out else self._selected(arm, status, claims))

    def _not_kept(self, arm: int) -> str | None:
        history, closure = self._arms[arm].history, closure_in_result(self._arms[arm])
        if not self._design.schedule.selects:
            return None
        if closure and closure.cause == "look":
            return f"It was dropped at look {closure.look} {closure.reason}."
        if history and history[-1].action == "advised":
            return f"Look {history[-1].look} advises against keeping it, which awaits a decision."
        return None

    def _infeasible(self, claims: list[Claim]) -> str:
        return f"It breaks the constraint {self._limit(claims[0])}, as shown at look {claims[0].look}."

    def _dropped(self, arm: int, claim: Claim) -> str:
        """The goal has spent δ on its selection, so this is a reason and no claim."""
        if claim.kind == "breaks":
            why = f"for breaking the constraint {self._limit(claim)}"
        else:
            meets = ", which meets the constraints" if self._constraints else ""
            why = f"for being below {claim.arm}{meets}: there {self._comparison(claim)}"
        return f"{self._fate(arm, why)} Nothing is claimed about it."

    def _fate(self, arm: int, why: str) -> str:
        """Grounds for dropping an arm do not always close it."""
        history, closure = self._arms[arm].history, closure_in_result(self._arms[arm])
        overruled = listed(list(dict.fromkeys(str(e.look) for e in history if e.action == "overruled")))
        earlier = f" Advice to close it at look {overruled} was overruled." if overruled else ""
        if closure:
            return f"It was dropped at look {closure.look} {why}.{earlier}"
        if history and history[-1].action == "advised":
            return f"Look {history[-1].look} advises closing it {why}. That awaits a decision.{earlier}"
        if overruled:
            return f"Look {overruled} advised closing it {why}. That was overruled, and it stayed open."
        return f"It stayed open, though there are grounds to close it {why}."

    def _dominated(self, claims: list[Claim]) -> str:
        leads = "; ".join(self._comparison(claim) for claim in claims if claim.constraint is None)
        within = " within their tolerances" if self._design.problem.tolerance.any() else ""
        meets = f" meets the constraints{within} and" if self._constraints else ""
        return f"{claims[0].arm}{meets} is better on every endpoint: {leads}."

    def _covered(self, claims: list[Claim]) -> str:
        leads = "; ".join(self._comparison(claim) for claim in claims)
        return f"{claims[0].arm} is optimal and nowhere worse by the {self._words.cover_margin}: its {leads}."

    def _selected(self, arm: int, status: Status, claims: list[Claim]) -> str:
        sentences = [f"It meets {self._limit(claim)}." for claim in claims if claim.constraint is not None]
        sentences.append(self._design.goal.why(self._evidence, arm, status, self._words))
        pairs = [claim for claim in claims if claim.constraint is None]
        pairs.sort(key=lambda claim: claim.log_e_value or claim.statistic or 0)
        sentences += [
            f"Against {claim.versus}, its {self._comparison(claim)}." for claim in pairs[:_SPELT_OUT]
        ]
        return " ".join(sentences)

    def _undecided(self, arm: int) -> str:
        evidence, names = self._evidence, self._definition.endpoint_names
        if (before := self._design.schedule.stages_before(arm)) and not evidence.tally.enrolled[arm]:
            return f"It begins with stage {before + 1}, and has had no look yet."
        lacking = self._design.in_claims & (evidence.tally.observed[arm] == 0)
        if empty := [name for name, lacks in zip(names, lacking, strict=False) if lacks]:
            return f"It has no analysed value of {listed(empty)} yet."
        unmet = [f"“{self._constraints[k]}”" for k in np.flatnonzero(evidence.limits[MEETS, arm] <= 1)]
        doubts = [f"whether it meets {listed(unmet, 3)}"] if unmet else []
        return self._design.goal.still_open(evidence, arm, doubts, self._words)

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
        if quantity.is_level(claim.bound):
            bound = f"shown to be no {'lower' if claim.direction == 'above' else 'higher'}"
        return f"{quantity.label} is {quantity.difference(claim.estimate)} ({bound})"
