"""What serves only the trials that were locked under version 2 of the rules, or before."""

from dataclasses import replace

from psitrial.engine.parts import Rule, Rulebook
from psitrial.methods.anytime.schedule import Cohorts
from psitrial.methods.anytime.stopping.concurrent import CONCURRENT_RULE

SECOND_CONCURRENT_RULE = replace(CONCURRENT_RULE, algorithms=("weakest-link", "uniform", "racing"))


def second_rulebook(rules: list[Rule]) -> Rulebook:
    """A `Rulebook`'s defaults are those of the latest version. What has changed since is set back here."""
    return Rulebook(
        version=2,
        rules=rules,
        cohorts=Cohorts(),
        futile_arms_stay_rivals=False,
        keeps_planned_weights=False,
        simple_when_open=False,
        selects_arms=False,
        adds_arms_to_stages=False,
        enrols_to_minimum=False,
        awaits_safety_minimum=False,
        baseline_in_cohorts=False,
        plans_for_pending=False,
        favours_comparators=False,
        bars_arms=False,
        checks_external_counts=False,
        bets_on_rates=False,
        guards_stages=False,
        exact_one_arm=2_000,
        has_visits=False,
        has_secondary=False,
        imputes_failures=False,
        asks_time_at_risk=False,
    )
