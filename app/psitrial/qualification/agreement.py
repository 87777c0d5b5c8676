"""The statistics of this installation, against the values that R gave for the same data."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from psitrial.certificates.documents.result import Result
from psitrial.certificates.results import result_of
from psitrial.definition.checks import parse_definition
from psitrial.definition.families.registry import family_of
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.scales import scale_of
from psitrial.definition.translate import translate
from psitrial.engine.baseline.fits import ANCOVA, LOGISTIC
from psitrial.engine.baseline.mixed import mixed_fit
from psitrial.engine.baseline.terms import basis_of
from psitrial.engine.claims.evidence import meets
from psitrial.engine.dose_response.contrasts import contrast_test
from psitrial.engine.dose_response.shapes import Shape
from psitrial.engine.families.base import Sample
from psitrial.engine.families.estimates import Estimates
from psitrial.engine.looks import Closure, advance, review
from psitrial.engine.parts import Design, Look
from psitrial.engine.tally import Rows
from psitrial.methods.staged.boundaries import planned_z
from psitrial.methods.staged.exact import planned_counts
from psitrial.methods.staged.schedule import stages_of
from psitrial.qualification.checks import Check, expect
from psitrial.qualification.invented import versus_control
from psitrial.qualification.reference import values_from_r

# Our figures, and R's.
Pairs = Iterator[tuple[Any, Any]]


def _boundaries() -> Pairs:
    for case in values_from_r("rpact_boundaries")["designs"]:
        design = translate(parse_definition(versus_control("A", case["looks"], spending=case["spending"])))
        ours, theirs = np.array(planned_z(stages_of(design), (case["level"],))), np.array(case["z"], float)
        # At one first look, which may spend 1.5e-14, rpact gives no boundary.
        yield ours[np.isfinite(theirs)], theirs[np.isfinite(theirs)]


def _exact_boundaries() -> Pairs:
    rate = [{"name": "x", "type": "binary", "better": "higher"}]
    for case in values_from_r("guards")["exact"]:
        limit = [{"endpoint": "x", "at_least": case["limit"]}]
        design = translate(
            parse_definition(versus_control("A", [2_500, 5_000], endpoints=rate, constraints=limit))
        )
        needed = planned_counts(stages_of(design), meets(design.problem, 1, 0), (design.delta,))
        yield [counts[0] for counts in needed], case["needed"]


def _looks(
    trial: dict[str, Any], stages: Sequence[Sequence[Any]], closures: Sequence[Closure] = ()
) -> Iterator[tuple[Design, Look, Result]]:
    """Each stage has each arm's values, with the control's first."""
    definition = parse_definition(trial)
    look = Look.start(design := translate(definition))
    for number, stage in enumerate(stages, start=1):
        arms, values = np.repeat(np.arange(len(stage)), list(map(len, stage))), np.concatenate(stage)[:, None]
        rows = Rows(arms, np.full(len(arms), number), values, np.zeros(values.shape, bool))
        look = next(advance(design, look, rows, number, seed=b"", closures=closures))
        yield design, look, result_of(definition, design, look)


def _combined_tests() -> Pairs:
    case, trial = values_from_r("guards")["welch"], versus_control("A", [10, 20])
    trial["arms"][0]["ratio"] = 3
    stages = list(zip(*(np.reshape(case[arm], (2, -1)) for arm in ("control", "new")), strict=True))
    *_, (design, look, _) = _looks(trial, stages)
    evidence: Any = review(design, look)[1]
    yield [step.statistic for step in evidence.steps(meets(design.problem, 1, 0))], case["z"]


def _with_moments(size: int | None, mean: float, sd: float) -> Any:
    """rpact was given only these."""
    if not size:
        return np.zeros(0)
    scores = ndtri((np.arange(size) + 0.5) / size)
    return mean + sd * scores / scores.std(ddof=1)


def _closed_test() -> Pairs:
    """For an arm that trails, and with unequal sizes, the guard makes psitrial stricter than rpact."""
    for case in (case for name, case in values_from_r("rpact_closed").items() if name != "unequal sizes"):
        stages, names = [], "ABCD"[: len(case["sets"][0])]
        for row in zip(case["n"], case["means"], case["sds"], strict=True):
            *arms, control = (_with_moments(*each) for each in zip(*row, strict=True))
            stages.append([control, *arms])
        dropped = [
            Closure(arm, True, look)
            for look, stage in enumerate(stages)
            for arm, own in enumerate(stage)
            if not len(own)
        ]
        trial = versus_control(names, case["looks"], multiplicity="dunnett")
        for look, (_, _, result) in enumerate(_looks(trial, stages, dropped)):
            yield [name in result.selected for name in names], [row[look] for row in case["rejected"]]
            # rpact's p-values stop at ½.
            yield min(result.contrasts[0].adjusted_p_value or 0, 0.5), case["p"][0][look]


def _covariates() -> Pairs:
    reference = values_from_r("lm_glm")
    columns = reference["invented_data"]
    for case in reference["invented"]:
        names, arms = [*case["numbers"], *case["categories"]], np.array(columns["arm"][: case["rows"]])
        table = np.array([columns[name][: case["rows"]] for name in (case["value"], *names)], float).T
        kept = np.isin(arms, case["arms"]) & ~np.isnan(table[:, 0])
        basis = basis_of(table[kept, 1:], [name in case["categories"] for name in names])
        fit: Any = LOGISTIC if case["binary"] else ANCOVA
        found = fit.estimates(table[kept, 0], (arms[kept] != case["arms"][0]) * 1, basis).effect(0, 1)
        yield found, (case["estimate"], case["error"], case["freedom"])


def _mixed_model() -> Pairs:
    reference = values_from_r("mmrm")["invented"]
    data = reference["data"]
    values = np.array([data[f"v{visit}"] for visit in range(1, 5)], float).T
    arms = np.array(list(map("ABC".index, data["arm"])))
    baseline = np.column_stack([data["base"], list(map("xyz".index, data["site"]))])
    fits: dict[str, Any] = {
        "plain": mixed_fit(values, 3, arms),
        "adjusted": mixed_fit(values, 3, arms, baseline, (False, True)),
    }
    for model, fit in fits.items():
        for visit, expected in enumerate(reference[model].values()):
            for arm, figures in enumerate(expected["differences"], start=1):
                yield fit.at(visit).effect(arm, 0), figures


def _coded(columns: dict[str, Any], parts: Sequence[str], **fields: Any) -> tuple[Any, Any, Any]:
    """An endpoint's family and scale, and its values as the engine has them."""
    endpoint = Endpoint(name="x", better="higher", **fields)
    family, scale = family_of(endpoint), scale_of(endpoint)
    rows = (
        dict(zip(parts, row, strict=True)) for row in zip(*(columns[part] for part in parts), strict=True)
    )
    return family, scale, np.array([family.coded(row) for row in rows])


def _times() -> Pairs:
    for case in values_from_r("survival_and_ranks")["times"]:
        for arm in case["arms"]:
            family, scale, values = _coded(
                arm, ("time", "event"), type="time-to-event", horizon=case["horizon"]
            )
            found = family.statistics.estimate(Sample.of(values), None)
            yield (scale.user_level(found.estimate), found.error), (arm["mean"], arm["error"])
    reference = values_from_r("ratios")["times"]
    data = reference["data"]
    for fit in reference["fits"]:
        family, _, values = _coded(data, ("time", "event"), type="time-to-event", horizon=fit["horizon"])
        found = family.log_ratio(1, values, np.array(data["arm"]) == 0, np.array(data["period"]))
        yield (found.estimate, (found.high - found.low) / 2 / ndtri(0.975)), (fit["estimate"], fit["error"])


def _grades() -> Pairs:
    for case in values_from_r("survival_and_ranks")["ranks"]:
        arms = case["first"], case["second"]
        endpoint = Endpoint(name="x", type="ordinal", better="higher", levels=sorted({*arms[0], *arms[1]}))
        family: Any = family_of(endpoint)
        scale = scale_of(endpoint)
        samples = (Sample.of(np.array([scale.level(family.coded(value)) for value in arm])) for arm in arms)
        chance = scale.user_level(family.statistics.estimate(*samples).estimate)
        yield chance, case["rank_sum"] / (len(arms[0]) * len(arms[1]))


def _counts() -> Pairs:
    reference = values_from_r("ratios")["counts"]
    data, arms = reference["data"], np.array(reference["data"]["arm"])
    family, _, values = _coded(data, ("events", "exposure"), type="count")
    for expected in reference["fits"]:
        if terms := expected["terms"]:
            basis = basis_of(np.array([data[term] for term in terms], float).T, [False] * len(terms))
            fit = family.fit.estimates(values, arms, basis)
        else:
            fit = family.statistics.fit([Sample.of(values[arms == arm]) for arm in range(arms.max() + 1)])
        effects = [fit.effect(arm, arms.max()) for arm in range(arms.max())]
        yield [effect.estimate for effect in effects], expected["estimates"]
        yield [effect.error for effect in effects], expected["errors"]
        yield fit.dispersion, expected["dispersion"]


def _trend() -> Pairs:
    for case in values_from_r("dose_finding")["cases"].values():
        doses, shapes = np.array(case["doses"], float), (shape.values() for shape in case["shapes"])
        curves = np.array([Shape(model, tuple(guesses)).at(doses) for model, *guesses in shapes])
        estimates = Estimates(
            np.array(case["means"]), np.array(case["covariance"]), case["freedom"] or math.inf
        )
        test = contrast_test(curves, estimates)
        yield test.statistics, case["statistics"]
        yield test.p_values, case["p_values"]
        yield test.largest.critical_value(0.025), case["critical_value"]


def _agrees(pairs: Callable[[], Pairs], tolerance: float) -> str:
    gaps = []
    for pair in pairs():
        ours, theirs = (np.array(each, float).ravel() for each in pair)
        expect(len(ours) == len(theirs), "there is not one figure for each of R's")
        gaps += list(np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1))
    found = f"{len(gaps):,} figures differ by at most {np.max(gaps):.1e}, and {tolerance:.0e} is allowed"
    expect(np.max(gaps) <= tolerance, found)
    return found


def _check(promise: str, page: str, against: str, pairs: Callable[[], Pairs], tolerance: float) -> Check:
    return Check(promise, page, f"Against {against}.", partial(_agrees, pairs, tolerance))


# A tolerance is wider where R itself integrates or optimises less exactly.
CHECKS = (
    _check(
        "Boundaries spend the error as planned",
        "docs/staged.md#the-tests",
        "rpact's group sequential designs",
        _boundaries,
        2e-4,
    ),
    _check(
        "A rate has exact boundaries", "docs/staged.md#the-tests", "binomial sums in R", _exact_boundaries, 0
    ),
    _check(
        "Stages are combined by the inverse normal method",
        "docs/staged.md#the-tests",
        "rpact's combined Welch tests",
        _combined_tests,
        1e-8,
    ),
    _check(
        "Dunnett's closed test adjusts for several arms",
        "docs/multiplicity.md#dunnetts-closed-test",
        "rpact's verdicts, and its adjusted p-value of the leading arm",
        _closed_test,
        5e-4,
    ),
    _check(
        "An analysis can adjust for covariates",
        "docs/baseline.md#adjusting-the-analysis",
        "R's lm, glm and sandwich",
        _covariates,
        1e-6,
    ),
    _check(
        "Visits are analysed by a mixed model", "docs/visits.md#the-analysis", "R's mmrm", _mixed_model, 2e-4
    ),
    _check(
        "A time to an event has a restricted mean and a hazard ratio",
        "docs/endpoints.md#time-to-event",
        "R's survfit and coxph",
        _times,
        1e-6,
    ),
    _check("Grades are compared by ranks", "docs/endpoints.md#ordinal", "R's rank sum", _grades, 1e-8),
    _check(
        "Counts are compared by negative binomial regression",
        "docs/counts.md#the-test",
        "R's glm.nb",
        _counts,
        1e-5,
    ),
    _check(
        "The test for trend is MCP-Mod's",
        "docs/dose-response.md#the-test-for-trend",
        "R's DoseFinding",
        _trend,
        3e-3,
    ),
)
