"""Goal `cover`: optimal arms, enough of them that no feasible arm is much better than all."""

import numpy as np

from psitrial.engine.claims.evidence import Evidence, Finding
from psitrial.engine.claims.standing import COVERS, UNBEATEN
from psitrial.engine.compiled import Bools, Ints
from psitrial.engine.geometry.relations import Relations
from psitrial.engine.goals.pareto import Pareto, unbeaten_text
from psitrial.engine.parts import Words
from psitrial.engine.problem import Comparison
from psitrial.engine.statuses import Status


class Cover(Pareto):
    name = "cover"
    title = "Unbeaten arms that, between them, are about as good as any"
    comparison = Comparison(covers=True)
    takes = ("cover_margin",)

    def grounds(self, evidence: Evidence, arm: int, status: Status) -> list[Finding]:
        if status != Status.COVERED:
            return super().grounds(evidence, arm, status)
        cover = int(np.minimum(evidence.standing[UNBEATEN], evidence.pairs[COVERS, :, arm]).argmax())
        margins = enumerate(evidence.problem.cover_margin)
        return [evidence.lead(cover, arm, c, margin) for c, margin in margins]

    def false_statuses(self, truth: Relations, status: Ints) -> Bools:
        has_cover = truth.clearly_covers[status == Status.OPTIMAL.value].any(axis=0)
        return np.asarray(
            super().false_statuses(truth, status) | ((status == Status.COVERED.value) & ~has_cover)
        )

    def accounted_for(self, truth: Relations, selected: Bools) -> Bools:
        return np.asarray(super().accounted_for(truth, selected) | truth.clearly_covers[selected].any(axis=0))

    def promise(self, words: Words) -> str:
        others = f"each unselected {words.feasible}candidate"
        cover = f"a selected arm that is nowhere worse by the {words.cover_margin}"
        return f"{unbeaten_text(words)}, and {others} has {cover}"

    def still_open(self, evidence: Evidence, arm: int, doubts: list[str], words: Words) -> str:
        return f"{super().still_open(evidence, arm, doubts, words)} No optimal arm is shown to cover it."
