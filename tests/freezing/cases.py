"""The invented trials that a release is frozen with."""

from dataclasses import dataclass, field

from tests.builders import binary, document, normal

MEANS = {"A": [1.6, 0.6], "B": [0.4, 1.6], "C": [0.6, -0.6], "D": [-1.0, -1.0]}
DOSE_ENDPOINTS = [
    binary("response", margin=0.25),
    normal("titre", type="lognormal", sd=0.5, margin=1.5, lower_limit=10),
    binary("toxicity", better="lower", margin=0.25),
]
DOSES = {"A": [0.1, 9, 0.05], "B": [0.6, 60, 0.1], "C": [0.9, 200, 0.2], "D": [0.9, 220, 0.9]}
WITH_CONTROL = [{"name": "A", "control": True}, *"BCD"]


@dataclass(frozen=True)
class Case:
    definition: dict
    means: dict = field(default_factory=lambda: MEANS)
    # By round: (route, body). A participant is named by sequence number.
    acts: dict = field(default_factory=dict)
    per_round: int | None = None  # participants; default: the rest of a cohort
    late: int = 0  # the rounds that pass before an outcome is posted
    missing: float = 0.05
    frozen_after: int = 2  # rounds
    frozen_pending: bool = False  # with the last round's outcomes still to come
    calibrate: bool = False
    decisions: tuple = ()  # on advice, by look; the last stands for all later looks


def small(arms="ABCD", **fields):
    return document(arms, **{"max_participants": 144, "cohort_size": 12, "delta": 0.2} | fields)


def of_pair(algorithm, stopping):
    """`algorithm` is its entry in `GET /algorithms`."""
    arms = [{"name": name, "features": row} for name, row in MEANS.items()]
    definition = small(
        arms if algorithm["needs_features"] else "ABCD",
        algorithm=algorithm["name"],
        goal=algorithm["goals"][0],
    )
    if stopping == "calibrated":
        # MO-BAI solves a linear program for each slot, so its study is kept very small.
        size = {"max_participants": 16, "cohort_size": 4} if algorithm["name"] == "mo-bai" else {}
        return Case(
            definition | {"max_participants": 72, "delta": 0.3} | size,
            calibrate=True,
            frozen_after=1,
            frozen_pending=True,
        )
    definition["stopping"] = stopping
    if algorithm["name"] == "gege":
        # Its first round takes thousands, so this one is cut short; `whole_gege` runs to its end.
        return Case(definition | {"max_participants": 60_000}, acts={5: [("close", {})]})
    if algorithm["name"] == "mo-bai":
        return Case(
            definition | {"max_participants": 60},
            _apart(3 if stopping == "published" else 1.8),
            frozen_pending=True,
        )
    # Far enough apart that most of them conclude, which holds the threshold too.
    means = _apart(2.4 if stopping == "published" and not algorithm["own_rounds"] else 1.25)
    return Case(definition | {"cohort_size": 20}, means, frozen_pending=True)


def _apart(factor):
    return {arm: [factor * mean for mean in row] for arm, row in MEANS.items()}


def whole_gege():
    means = {"A": [40.0, 40.0], "B": [10.0, 10.0]}
    arms = [{"name": name, "features": row[:1]} for name, row in means.items()]
    sizes = {"max_participants": 60_000, "cohort_size": 4_000}
    return Case(small(arms, algorithm="gege", delta=0.5, **sizes), means, missing=0)


def _margins(**fields):
    return [normal("x", margin=0.4, **fields), normal("y", margin=0.4, **fields)]


def _doses(arms="ABCD", **fields):
    return small(arms, **{"endpoints": DOSE_ENDPOINTS, "max_participants": 240, "cohort_size": 40} | fields)


def _staged(arms, endpoints, constraints, **fields):
    definition = document(
        arms, endpoints=endpoints, constraints=constraints, stopping="staged", goal="screen"
    )
    del definition["max_participants"], definition["cohort_size"]
    return definition | {"looks": [10, 20, 30], "delta": 0.2} | fields


_RATES = [binary("response", margin=0.2), binary("toxicity", better="lower")]
_LIMITS = [
    {"endpoint": "response", "at_least": 0.3, "tolerance": 0.1},
    {"endpoint": "toxicity", "at_most": 0.3, "tolerance": 0.1},
]
_RATE_MEANS = {"A": [0.03, 0.05], "B": [0.45, 0.1], "C": [0.8, 0.1], "D": [0.8, 0.85]}
_ABOVE_CONTROL = [{"endpoint": "x", "at_least": 0, "versus": "control"}]
_SHIFTS = {"A": [0.0], "B": [0.1], "C": [0.6], "D": [1.4]}
_COVARIATES = [{"name": "x0", "type": "number"}, {"name": "severity", "levels": ["mild", "severe"]}]
_ADJUSTED = [normal("x", adjust_for=["x0", "severity", "site"])]
_BY_STRATA = {"covariates": _COVARIATES, "strata": ["site", "severity"]}
_GRADES = {"name": "grade", "type": "ordinal", "better": "lower", "levels": ["none", "mild", "bad", "worst"]}
_SURVIVAL = {"name": "survival", "type": "time-to-event", "better": "higher", "horizon": 365}
_HARM = {"endpoint": "toxicity", "at_most": 0.4, "probability": 0.95, "min_participants": 5}

# Planned looks and `concurrent`. Each is frozen twice: half-way, and finished.
PLANNED = {
    "staged-screen": Case(_staged("ABCD", _RATES, _LIMITS), _RATE_MEANS, per_round=22, frozen_after=3),
    "staged-choose-futility": Case(
        _staged(
            "ABCD",
            [binary("response", margin=0.2), binary("toxicity", better="neither")],
            _LIMITS,
            goal="choose",
            choose_by={"endpoint": "response"},
            futility=0.1,
            looks=[8, 20, 40, 60],
        ),
        _RATE_MEANS | {"B": [0.7, 0.15]},
        per_round=20,
    ),
    "staged-blocks": Case(
        _staged(WITH_CONTROL, [normal("x")], _ABOVE_CONTROL, blinded=True, **_BY_STRATA),
        _SHIFTS,
        per_round=15,
        frozen_after=3,
    ),
    "staged-minimisation": Case(
        _staged(WITH_CONTROL, _ADJUSTED, _ABOVE_CONTROL, randomisation="minimisation", **_BY_STRATA),
        _SHIFTS,
        per_round=15,
        frozen_after=3,
        frozen_pending=True,
    ),
    "staged-adjusted-rate": Case(
        _staged(
            WITH_CONTROL[:3],
            [binary("x", adjust_for=["x0"])],
            _ABOVE_CONTROL,
            covariates=_COVARIATES[:1],
            looks=[25, 50],
        ),
        {"A": [0.3], "B": [0.4], "C": [0.7]},
        per_round=40,
    ),
    "staged-ratios-overrun": Case(
        _staged([WITH_CONTROL[0] | {"ratio": 2}, *"BCD"], [normal("x")], _ABOVE_CONTROL, spending="pocock"),
        _SHIFTS,
        acts={5: [("correct", {"participant": 2})], 6: [("participants/void", {"participant": 3})]},
        per_round=18,
        late=1,
        frozen_after=4,
    ),
    "staged-survival": Case(
        _staged(
            WITH_CONTROL[:3],
            [_SURVIVAL],
            [{"endpoint": "survival", "at_least": 0, "versus": "control"}],
            looks=[20, 40],
        ),
        {"A": [200], "B": [200], "C": [900]},
        acts={3: [("participants/withdraw", {"participant": 70, "after_days": 40})]},
        per_round=24,
    ),
    "staged-ordinal": Case(
        _staged(
            WITH_CONTROL[:3],
            [_GRADES],
            [{"endpoint": "grade", "at_most": 0, "versus": "control"}],
            looks=[20, 40],
        ),
        {"A": [0.6], "B": [0.55], "C": [0.25]},
        per_round=32,
    ),
    "staged-advised": Case(
        _staged("ABCD", _RATES, _LIMITS, stops="advised"),
        _RATE_MEANS,
        per_round=20,
        decisions=("overrule", "follow"),
    ),
    "staged-safety-window": Case(
        _staged(
            "ABCD", [_RATES[0], _RATES[1] | {"window": 28}], _LIMITS, safety_rules=[_HARM], dose_order=True
        ),
        _RATE_MEANS,
        acts={
            1: [("participants/withdraw", {"participant": 4, "after_days": 3})],
            4: [("arms/close", {"arm": "B"})],
        },
        per_round=15,
    ),
    "staged-larger-stages": Case(
        _staged(WITH_CONTROL, [normal("x")], _ABOVE_CONTROL, max_open_cohorts=1),
        _SHIFTS,
        acts={1: [("amendments", {"looks": [10, 24, 36]})]},
        per_round=20,
        frozen_after=3,
    ),
    "staged-cut-short": Case(
        _staged(WITH_CONTROL, [normal("x")], _ABOVE_CONTROL), _SHIFTS, acts={4: [("close", {})]}, per_round=15
    ),
    "staged-external": Case(
        _staged("ABCD", _RATES, _LIMITS, allocation="external", max_participants=120),
        _RATE_MEANS,
        per_round=25,
    ),
    "concurrent-amended": Case(
        small("ABC", stopping="concurrent", max_arms=5, cohort_size=20, endpoints=_margins()),
        MEANS | {"E": [1.2, 1.4]},
        acts={
            1: [("amendments", {"add_arms": [{"name": "D"}], "max_participants": 400})],
            4: [("amendments", {"add_arms": [{"name": "E"}]})],
        },
        frozen_after=3,
    ),
    "concurrent-rates": Case(
        small(
            endpoints=_RATES,
            constraints=_LIMITS,
            goal="screen",
            stopping="concurrent",
            cohort_size=40,
            max_participants=400,
        ),
        _RATE_MEANS | {"B": [0.6, 0.1]},
    ),
}

VARIETY = PLANNED | {
    "cover": Case(small(goal="cover", endpoints=_margins(cover_margin=0.9))),
    "shortlist": Case(small(goal="shortlist", shortlist_size=1, endpoints=_margins()), frozen_after=1),
    "best-per-endpoint": Case(small(goal="best-per-endpoint", endpoints=_margins())),
    "cover-published": Case(
        small(goal="cover", algorithm="ape", stopping="published", endpoints=_margins(cover_margin=1.5))
    ),
    "correlated": Case(small(algorithm="psips", correlation=[[1, 0.5], [0.5, 1]], equal_share=0.25)),
    "weights": Case(
        small(
            endpoints=[normal("x"), normal("y", better="neither")],
            constraints=[
                {"weights": {"x": 1, "y": 0.5}, "at_least": 0, "tolerance": 0.2},
                {"endpoint": "y", "at_most": 3},
            ],
        )
    ),
    "constrained-published": Case(
        small(algorithm="e-cape", stopping="published", constraints=[{"endpoint": "y", "at_least": 0}]),
        _apart(2.5),
    ),
    "doses": Case(_doses(constraints=[{"endpoint": "toxicity", "at_most": 0.5, "tolerance": 0.1}]), DOSES),
    "versus-control": Case(
        _doses(
            WITH_CONTROL,
            control_share=0.3,
            constraints=[
                {"endpoint": "titre", "at_least": 2, "versus": "control", "tolerance": 1.2},
                {"endpoint": "toxicity", "at_most": 0.5, "versus": "control", "tolerance": 0.1},
            ],
        ),
        DOSES,
        per_round=34,
    ),
    "safety-rule": Case(
        _doses(
            blinded=True,
            safety_rules=[
                {"endpoint": "toxicity", "at_most": 0.5, "probability": 0.95, "min_participants": 7}
            ],
            algorithm="uniform",
        ),
        DOSES,
        per_round=25,
        frozen_after=1,
    ),
    "equal-with-control": Case(
        small(WITH_CONTROL, algorithm="uniform", control_share=0.4, cohort_size=10, max_participants=58),
        per_round=7,
    ),
    "equal-and-late": Case(
        small(algorithm="uniform", cohort_size=10, max_open_cohorts=3, max_participants=75),
        per_round=9,
        late=1,
        frozen_after=3,
    ),
    "capped-arm": Case(
        small(
            [{"name": "A", "max_participants": 12}, *"BCD"],
            equal_share=0.5,
            burn_in_per_arm=4,
            max_participants=88,
        )
    ),
    "conduct": Case(
        small(max_open_cohorts=2),
        acts={
            1: [("participants/void", {"participant": 2}), ("arms/close", {"arm": "D"})],
            2: [("participants/withdraw", {"participant": 15})],
            3: [("arms/close", {"arm": "C"}), ("correct", {"participant": 1})],
            4: [("participants/unblind", {"participant": 3})],
            5: [("arms/reopen", {"arm": "C"}), ("correct", {"participant": 4})],
            6: [("participants/withdraw", {"participant": 34}), ("participants/void", {"participant": 5})],
        },
        per_round=8,
        late=1,
        frozen_after=3,
    ),
    "awaiting-outcomes": Case(small(max_open_cohorts=3), acts={3: [("close", {})]}, late=2, frozen_after=3),
    "closed-at-once": Case(small(), acts={4: [("close", {"wait": False})]}, per_round=5),
    "external": Case(_doses(allocation="external"), DOSES, per_round=32),
    "inconclusive": Case(small(max_participants=60), dict.fromkeys("ABCD", (0, 0))),
}
