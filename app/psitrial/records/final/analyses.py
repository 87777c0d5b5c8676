"""The trial's own analysis, of any set of its participants. It describes them, and tests no claim."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from psitrial.certificates.comparisons import Compare, Comparisons, compare_at
from psitrial.certificates.contrasts import described, ratio_figures
from psitrial.certificates.documents.result import Contrast, Estimate
from psitrial.certificates.results import estimate_of
from psitrial.definition.definition import Population
from psitrial.definition.population import in_population
from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.looks import with_follow_up
from psitrial.engine.parts import Design, Look
from psitrial.engine.problem import NOBODY
from psitrial.records.final.documents import ArmEstimates, FinalAnalysis, TrendOnData
from psitrial.records.final.finished import Finished
from psitrial.records.participant import Participant, engine_rows


class Fitted:
    """Through the same fits as a look's estimates and contrasts, so it knows no family of endpoints."""

    def __init__(self, trial: Finished, people: Sequence[Participant], population: Population) -> None:
        self._definition, self._design = in_population(trial.definition, population), trial.design
        self.population, self._measures = population, trial.measures
        self.people = [p for p in people if not p.is_excluded(self._definition)]
        self._rows = engine_rows(self._definition, self.people)
        if self._design.rule.within_cohorts:
            self._look = self.by_cohort()
        else:
            self._look = with_follow_up(self._design, _all_open(self._design), self._rows)

    def by_cohort(self) -> Look:
        """A look whose rule has been given each cohort in turn, and has closed no arm."""
        design, rows, look = self._design, self._rows, _all_open(self._design)
        ends = rows.cohort.searchsorted(range(rows.cohort.max(initial=0) + 1), "right").tolist()
        for number, cohort in enumerate(map(rows.between, ends, ends[1:]), start=1):
            if design.rule.within_cohorts and not len(cohort.arm):
                continue
            look = look._replace(tally=look.tally.adding(design, cohort.arm, cohort.values), cohorts=number)
            look = look._replace(memory=design.rule.remember(design, look, cohort))
        return look

    @cached_property
    def compares_only_some(self) -> bool:
        """Whether some of an arm's participants could not have had another, which was barred or came late."""
        return self._rows.has_barred or bool(self._design.late.any())

    def with_value(self, arm: int, measure: int) -> int:
        return round(float(self._look.tally.observed[arm, measure]))

    def side_by_side(self, arm: int, versus: int, measure: int) -> tuple[int, int]:
        """How many values each arm has where both could be given."""
        first = self._shared.pair(arm, versus, measure)[0].first
        return int(first.sum()), int((~first).sum())

    def estimate(self, arm: int, measure: int) -> Estimate:
        shared = self._compare if self._design.rule.kept_rows(self._design, self._look) else None
        return estimate_of(self._design, self._evidence, self._measures[measure], arm, measure, shared)

    def contrast(self, arm: int, versus: int, measure: int) -> Contrast | None:
        if not (compared := self._compare(arm, versus, measure)):
            return None
        which = self._measures[measure], arm, versus, measure
        ratios = ratio_figures(self._shared, *which)
        return described(self._definition, self._design, *which, compared, **ratios)

    @cached_property
    def _shared(self) -> Comparisons:
        return Comparisons(self._design, self._look, self._rows)

    @cached_property
    def _evidence(self) -> Evidence:
        return self._design.rule.weigh(self._design, self._look)

    @cached_property
    def _compare(self) -> Compare:
        return compare_at(self._design, self._look, self._evidence, self._rows)


def _all_open(design: Design) -> Look:
    return Look.start(design)._replace(withdrawn=np.zeros(design.arms, np.bool_))


def analysis_of(trial: Finished, fitted: Fitted, trend: TrendOnData | None) -> FinalAnalysis:
    """Its contrasts are against the control, or else against the arms that the result's own are."""
    names, control = trial.definition.arm_names, trial.design.problem.control
    in_result = dict.fromkeys(names.index(contrast.versus) for contrast in trial.result.contrasts)
    sizes = Counter(p.arm for p in fitted.people)
    arms = [
        ArmEstimates(
            name=name,
            participants=sizes[arm],
            estimates={each.name: fitted.estimate(arm, m) for m, each in enumerate(trial.measures)},
        )
        for arm, name in enumerate(names)
    ]
    contrasts = [
        contrast
        for versus in (in_result if control == NOBODY else [control])
        for arm in range(len(names))
        for measure in range(len(trial.measures))
        if arm != versus and (contrast := fitted.contrast(arm, versus, measure))
    ]
    return FinalAnalysis(population=fitted.population, arms=arms, contrasts=contrasts, trend=trend)


def as_concluded(trial: Finished, fitted: Fitted) -> FinalAnalysis:
    """The result's own figures. Where it has none, as of a weighted sum, they come from `fitted`."""
    result, sums = trial.result, list(enumerate(trial.measures))[trial.design.endpoints :]
    arms = [
        ArmEstimates(
            name=own.name,
            participants=own.participants,
            estimates={each.name: fitted.estimate(arm, m) for m, each in sums} | own.estimates,
        )
        for arm, own in enumerate(result.arms)
    ]
    names, known = trial.definition.arm_names, {contrast.endpoint for contrast in result.contrasts}
    pairs = dict.fromkeys((names.index(c.arm), names.index(c.versus)) for c in result.contrasts)
    more = [fitted.contrast(*pair, m) for m, each in sums if each.name not in known for pair in pairs]
    return FinalAnalysis(
        population=fitted.population, arms=arms, contrasts=[*result.contrasts, *filter(None, more)]
    )
