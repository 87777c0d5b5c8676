"""The papers' confidence bounds, as stopping rules. Sources are in Kone (2025)."""

import math
from functools import cache, partial

from psitrial.engine.claims.bounds import ADDITIVE, FLAT, ITERATED_LOG, Bounds
from psitrial.engine.parts import Design, Rule
from psitrial.errors import Message
from psitrial.methods.anytime.stopping.mixture import weigh_by_bounds

# Theorem 6.4.1 asks for α > 2 and k₁ > 1 + 1/(α − 1).
_ALPHA, _K1 = 2.1, 2.0


@cache
def gaussian_calibration(x: float) -> float:
    """C^g of Kaufmann and Koolen (2021). The shortcut x + ln x is too small to carry their proof."""
    from scipy.optimize import minimize_scalar
    from scipy.special import zeta

    def bound(lam: float) -> float:
        g = 2 * lam - 2 * lam * math.log(4 * lam) + math.log(zeta(2 * lam)) - 0.5 * math.log(1 - lam)
        return (g + x) / lam

    return float(minimize_scalar(bound, bounds=(0.5, 1), method="bounded", options={"xatol": 1e-9}).fun)


def pairwise_bounds(design: Design, participants: int) -> Bounds:
    """Equation (3.5), with K₁ = K (K − 1) d / 2."""
    pairs = design.arms * (design.arms - 1) * len(design.problem.compared) / 2
    threshold = 2 * gaussian_calibration(math.log(pairs / design.delta) / 2)
    return Bounds(ITERATED_LOG, threshold, threshold)


def _single_arm_bounds(design: Design, participants: int) -> Bounds:
    """f and g of Theorem 6.4.1."""
    shared = math.log(4 * _K1 * design.arms / design.delta) + _ALPHA * math.log(max(participants, 1))
    endpoints = design.endpoints - len(design.secondary)
    return Bounds(ADDITIVE, shared + math.log(endpoints), 4 * (shared + endpoints * math.log(5)))


def _log_log_bounds(design: Design, participants: int) -> Bounds:
    threshold = math.log(math.log(max(participants, 3)) / design.delta)
    return Bounds(FLAT, threshold, threshold)


def _no_comparison_with_control(design: Design) -> tuple[str, str] | None:
    if design.problem.versus.any():
        return "stopping", Message(
            "the published bounds have no {constraint} versus a control; use {'mixture'}"
        )
    return None


def _ape_experiments_bounds(design: Design, participants: int) -> Bounds:
    x = math.log(1 / design.delta) / 2
    threshold = max(2 * (x + math.log(x)), 0.0)
    return Bounds(ITERATED_LOG, threshold, threshold)


def _mo_bai_authors_bounds(design: Design, participants: int) -> Bounds:
    threshold = math.log((1 + math.log(max(participants, 1))) / design.delta)
    return Bounds(FLAT, threshold, threshold)


_published = partial(Rule, "published", "proven", weigh=weigh_by_bounds)
_heuristic = partial(Rule, "published-heuristic", "none", weigh=weigh_by_bounds)
_WITH_CONSTRAINTS = ("uniform", "e-cape", "racing")

BOUNDS_RULES = (
    _published(
        "Kone 2025, Theorem 6.4.1, with α = 2.1 and k₁ = 2",
        bounds=_single_arm_bounds,
        algorithms=_WITH_CONSTRAINTS,
        objection=_no_comparison_with_control,
    ),
    _heuristic(
        "Kone 2025, section 6.5: log(log t / δ)", bounds=_log_log_bounds, algorithms=_WITH_CONSTRAINTS
    ),
    _published("Kone 2025, Lemma 3.2.2 with equation (3.5)", bounds=pairwise_bounds, algorithms=("ape",)),
    _heuristic(
        "Kone 2025, section 3.4: K₁ = 1 and C^g(x) ≈ x + ln x",
        bounds=_ape_experiments_bounds,
        algorithms=("ape",),
    ),
    _published(
        "the Chernoff statistic, with Kone 2025, equation (3.5)",
        bounds=pairwise_bounds,
        algorithms=("mo-bai",),
    ),
    _heuristic(
        "the Chernoff statistic, with its authors' log((1 + log t) / δ)",
        bounds=_mo_bai_authors_bounds,
        algorithms=("mo-bai",),
    ),
)
