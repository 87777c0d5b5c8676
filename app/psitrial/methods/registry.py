"""Every version of the rules, and the stopping rules that it has."""

from psitrial.engine.parts import Rulebook
from psitrial.methods.anytime.schedule import Cohorts
from psitrial.methods.anytime.stopping.concurrent import CONCURRENT_RULE
from psitrial.methods.anytime.stopping.ege import EGE_RULES
from psitrial.methods.anytime.stopping.gege import GEGE_RULES
from psitrial.methods.anytime.stopping.likelihood_ratio import LIKELIHOOD_RATIO_RULES
from psitrial.methods.anytime.stopping.mixture import CALIBRATED_RULE, MIXTURE_RULE
from psitrial.methods.anytime.stopping.posterior import POSTERIOR_RULES
from psitrial.methods.anytime.stopping.published_bounds import BOUNDS_RULES
from psitrial.methods.staged.rule import STAGED_RULE
from psitrial.methods.version_1 import first_rulebook
from psitrial.methods.version_2 import SECOND_CONCURRENT_RULE, second_rulebook

_SINCE_1 = [
    MIXTURE_RULE,
    CALIBRATED_RULE,
    *BOUNDS_RULES,
    *POSTERIOR_RULES,
    *LIKELIHOOD_RATIO_RULES,
    *EGE_RULES,
    *GEGE_RULES,
]
RULEBOOKS = {
    1: first_rulebook(_SINCE_1),
    2: second_rulebook([*_SINCE_1, SECOND_CONCURRENT_RULE, STAGED_RULE]),
    3: Rulebook(3, [CONCURRENT_RULE, *_SINCE_1, STAGED_RULE], Cohorts()),
}


def latest_rules() -> Rulebook:
    return RULEBOOKS[max(RULEBOOKS)]


def rule_names() -> list[str]:
    return list(dict.fromkeys(rule.name for rule in latest_rules().rules))
