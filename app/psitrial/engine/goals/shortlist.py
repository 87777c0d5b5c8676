"""Goal `shortlist`: so many optimal arms, unranked."""

import numpy as np

from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.claims.standing import UNBEATEN
from psitrial.engine.compiled import Bools, Ints
from psitrial.engine.geometry.relations import Relations
from psitrial.engine.goals.pareto import Pareto, all_settled, unbeaten_text
from psitrial.engine.parts import Design, Words
from psitrial.engine.statuses import Status


class Shortlist(Pareto):
    name = "shortlist"
    title = "A shortlist of unbeaten arms"
    needs = ("shortlist_size",)
    easier = "A shortlist asks less than the whole Pareto set, so it may need far fewer."

    def wanted(self, candidates: int) -> str:
        return f"a size from 1 to {candidates}"

    def objection(self, design: Design) -> tuple[str, str] | None:
        return too_long_a_list(design)

    def decide(self, evidence: Evidence, last: bool) -> tuple[Ints, bool]:
        status = evidence.status
        return status, status.tolist().count(Status.OPTIMAL) >= evidence.problem.shortlist_size or (
            all_settled(status)
        )

    def likely(self, evidence: Evidence, status: Ints, plausible: Bools) -> Bools:
        """The most promising, for the places that are left."""
        among = super().likely(evidence, status, plausible)
        places = evidence.problem.shortlist_size - status.tolist().count(Status.OPTIMAL)
        ranked: Ints = np.argsort(-evidence.standing[UNBEATEN], kind="stable")
        return np.isin(np.arange(len(among)), ranked[among[ranked]][: max(places, 0)])

    def accounted_for(self, truth: Relations, selected: Bools) -> Bools:
        is_full = selected.sum() >= truth.problem.shortlist_size
        return np.asarray(super().accounted_for(truth, selected) | is_full)

    def promise(self, words: Words) -> str:
        return f"{unbeaten_text(words)}. The list is unranked, and other arms may be as good"


def too_long_a_list(design: Design) -> tuple[str, str] | None:
    if design.problem.shortlist_size <= design.candidates:
        return None
    return "shortlist_size", f"goal {design.goal.name!r} needs a size from 1 to {design.candidates}"
