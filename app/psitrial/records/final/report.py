"""Working out a final report."""

from collections.abc import Sequence
from typing import get_args

from psitrial.certificates.statements import meaning
from psitrial.definition.covariates import SITE
from psitrial.definition.definition import Population
from psitrial.records.final.analyses import Fitted, analysis_of, as_concluded
from psitrial.records.final.baseline import category_summary, levels_of, summaries
from psitrial.records.final.claims import claim_checks
from psitrial.records.final.documents import BaselineSummary, Filing, FinalReport
from psitrial.records.final.finished import Finished
from psitrial.records.final.flow import flow_of
from psitrial.records.final.subgroups import forests_of
from psitrial.records.final.trend import trend_check, trend_on


def final_report(trial: Finished, filing: Filing | None = None) -> FinalReport:
    definition, population = trial.definition, trial.definition.population
    fits = {each: Fitted(trial, trial.people, each) for each in get_args(Population)}
    concluded = Fitted(trial, trial.concluded_on, population)
    trends = {each: trend_on(trial, fitted) for each, fitted in fits.items()}
    all_data = {each: analysis_of(trial, fitted, trends[each]) for each, fitted in fits.items()}
    primary = list(dict.fromkeys(trial.measures[measure].name for measure in trial.primary))
    *by_arm, overall = _baselines(trial)
    return FinalReport(
        filing=filing,
        result=trial.result,
        meaning=meaning(definition, trial.design, trial.result),
        assumptions=list(trial.assumptions),
        warnings=list(trial.warnings),
        account=trial.account,
        flow=flow_of(trial, all_data["as-randomised"]),
        baseline=dict(zip(definition.arm_names, by_arm, strict=True)),
        baseline_overall=overall,
        primary=primary,
        secondary=[name for name in definition.endpoint_names if name not in primary],
        concluded=as_concluded(trial, concluded),
        all_data=all_data,
        forests=forests_of(trial, fits[population]),
        claims=[
            *filter(None, [trend_check(trial, concluded, trends)]),
            *claim_checks(trial, concluded, fits),
        ],
    )


def _baselines(trial: Finished) -> list[list[BaselineSummary]]:
    """Of each arm, and then of all. The site comes last, if anyone has one."""
    people, covariates = trial.enrolled, [each for each in trial.definition.baseline if each.name != SITE]
    levels, sites = levels_of(trial.definition, SITE, people)

    def of(places: Sequence[int]) -> list[BaselineSummary]:
        site = [category_summary(SITE, levels, [sites[place] for place in places])] if levels else []
        return [*summaries(covariates, [people[place] for place in places]), *site]

    arms = ([place for place, p in enumerate(people) if p.arm == arm] for arm in range(trial.design.arms))
    return [*map(of, arms), of(range(len(people)))]
