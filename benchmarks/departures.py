"""How often each test of planned looks shows a claim that is just false, on data that depart from its model.

    python -m benchmarks.departures [--runs 20000] [--only WORDS ...] [--looks N ...] [--most 1.2]
                                    [--rules-version N] [--workers N]

Every family meets each departure alone, and then all at once. Among so many cells some are high by chance, so
one that is above 1.2 δ gets four times as many fresh runs. It fails if those are above 1.2 δ too.
All data are invented. The results are in docs/figures.md.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtr, ndtri
from scipy.stats import nbinom, rankdata

from psitrial.engine.compiled import Floats
from psitrial.simulations.runs.bench import Bench
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.scenarios.scenario import with_assumptions
from psitrial.simulations.studies.request import SimulationRequest, parse_request

Document = dict[str, Any]
DELTA, MOST = 0.05, 1.2
CONFIRMING = 4  # times as many runs
# Each arm is resampled from the values at these quantiles of a normal variable.
LATENT = ndtri((np.arange(400) + 0.5) / 400)
BASELINE = 0.5 * LATENT + math.sqrt(0.75) * np.random.default_rng(1).permutation(LATENT)
# What is particular to each of two earlier visits.
EARLIER = np.random.default_rng(2).permuted(np.tile(LATENT, (2, 1)), axis=1)


class Departure(NamedTuple):
    name: str
    skewed: bool = False
    wider: bool = False  # the new arm varies more than the control
    ratio: int = 1  # of the control
    margin: bool = False
    dropout: bool = False
    drift: bool = False
    alone: bool = False  # the claim is a limit on the new arm
    better: str = "lower"


_TOGETHER = Departure("together, lower is better", True, True, 3, True, True)
DEPARTURES = [
    Departure("skewness", skewed=True),
    Departure("unequal SDs", wider=True),
    Departure("ratio 3 : 1", ratio=3),
    Departure("margin", margin=True),
    Departure("dropout", dropout=True),
    Departure("drift", drift=True),
    _TOGETHER,
    _TOGETHER._replace(name="together, higher is better", better="higher"),
    Departure("skewed on an upper limit", skewed=True, alone=True),
    Departure("skewed on a lower limit", skewed=True, alone=True, better="higher"),
]


def measurements(skewed: bool, wider: bool, raised: bool) -> Floats:
    """Gaussian, or else gamma with a skewness of 1.4."""
    values = gammaincinv(2, ndtr(LATENT)) if skewed else LATENT
    return np.asarray(10 + (values - values.mean()) / values.std() * (1.5 if wider else 1) + 0.5 * raised)


def titres(skewed: bool, wider: bool, raised: bool) -> Floats:
    """The assay's limit is 1, and a value below it counts as ½. That is 16% of them, or 69% if skewed."""
    values = np.exp(LATENT * (1.5 if wider else 1) + (-0.5 if skewed else 1) + 0.5 * raised)
    return np.where(values < 1, 0.5, values)


def events(rare: float, margin: float) -> Callable[[bool, bool, bool], Floats]:
    return lambda skewed, wider, raised: 1.0 * (ndtr(-LATENT) < (rare if skewed else 0.4) + margin * raised)


def grades(skewed: bool, wider: bool, raised: bool) -> Floats:
    cuts = ndtri([0.7, 0.85, 0.93, 0.98] if skewed else [0.1, 0.3, 0.7, 0.9])
    return np.digitize(LATENT * (2 if wider else 1) + 0.4 * raised, cuts).astype(float)


def times(skewed: bool, wider: bool, raised: bool) -> Floats:
    """Up to a horizon of 1, by which 63% have the event, or 18% if skewed. Wider times are Weibull's."""
    steady = -np.log(ndtr(-LATENT)) * (5 if skewed else 1) * (1.6 if raised else 1)
    return np.asarray(np.minimum(steady**2 if wider else steady, 1))


def counts(skewed: bool, wider: bool, raised: bool) -> Floats:
    """Negative binomial with a dispersion of 0.5, or 2 if wider. Skewed ones are rounded lognormal values.

    The baseline value multiplies every arm's rate alike.
    """
    means, own = (
        (2.6 if raised else 2) * np.exp(0.3 * BASELINE),
        ndtri(rankdata(LATENT - 0.5 * BASELINE) / 401),
    )
    if skewed:
        sd = 1.2 if wider else 1
        return np.rint(means * np.exp(sd * own - sd * sd / 2))
    size = 0.5 if wider else 2
    return np.asarray(nbinom.ppf(ndtr(own), size, size / (size + means)))


def long_counts(skewed: bool, wider: bool, raised: bool) -> Floats:
    """Like seizures: rounded lognormal values with a mean of 10 and an SD of 1.5 on the log scale."""
    sd = 1.7 if wider else 1.5
    return np.asarray(np.rint((13 if raised else 10) * np.exp(sd * LATENT - sd * sd / 2)))


def ratio_of_means(new: Floats, control: Floats) -> float:
    return float(new.mean() / control.mean())


def chance_higher(new: Floats, control: Floats) -> float:
    return float(np.sign(new[:, None] - control).mean() / 2)


def mean_difference(new: Floats, control: Floats) -> float:
    return float(new.mean() - control.mean())


class Family(NamedTuple):
    name: str
    endpoint: Document
    values: Callable[[bool, bool, bool], Floats]
    drift: tuple[float, float]  # the mean at the start, and its change over the trial
    difference: Callable[[Floats, Floats], float] = mean_difference
    looks: tuple[int, ...] = (20, 40)
    constraint: Document | None = None  # more of its fields


_NORMAL, _BINARY, _ADJUSTED = {"type": "normal", "sd": 1}, {"type": "binary"}, {"adjust_for": ["x"]}
_COUNT = {"type": "count", "exposure": 1}
_GRADES = {"type": "ordinal", "levels": [0, 1, 2, 3, 4]}
_VISITS = _NORMAL | {"visits": ["v1", "v2", "v3"]}
FAMILIES = [
    Family("normal", _NORMAL, measurements, (10, 1)),
    Family("normal, adjusted", _NORMAL | _ADJUSTED, measurements, (10, 1)),
    Family(
        "lognormal, with an assay's limit",
        {"type": "lognormal", "sd": 1, "lower_limit": 1},
        titres,
        (1, math.e),
        lambda new, control: math.exp(mean_difference(np.log(new), np.log(control))),
    ),
    Family("binary, exact", _BINARY, events(0.05, 0.1), (0.2, 0.4)),
    Family("binary, 700 an arm", _BINARY, events(0.02, 0.02), (0.2, 0.4), looks=(350, 700)),
    Family("binary, adjusted", _BINARY | _ADJUSTED, events(0.05, 0.1), (0.2, 0.4)),
    Family("ordinal", _GRADES, grades, (0.5, 0.2), chance_higher),
    Family("time to an event", {"type": "time-to-event", "horizon": 1}, times, (0.5, 0.3)),
    Family("visits", _VISITS, measurements, (10, 1)),
    Family("visits, adjusted", _VISITS | _ADJUSTED, measurements, (10, 1)),
    Family("count", _COUNT, counts, (1.5, 2), ratio_of_means),
    Family("count, long tail", _COUNT, long_counts, (1.5, 2), ratio_of_means),
    Family("count, adjusted", _COUNT | _ADJUSTED, counts, (1.5, 2), ratio_of_means),
    Family(
        "risk ratio",
        _BINARY | {"one_visit": True},
        events(0.1, 0.1),
        (0.2, 0.4),
        ratio_of_means,
        constraint={"scale": "ratio"},
    ),
    Family(
        "risk ratio, stratified",
        _BINARY | {"one_visit": True, "adjust_for": ["band"]},
        events(0.1, 0.1),
        (0.2, 0.4),
        ratio_of_means,
        constraint={"scale": "ratio"},
    ),
    Family(
        "share of grades",
        _GRADES,
        grades,
        (0.5, 0.2),
        lambda new, _: float((new >= 2).mean()),
        constraint={"from_level": 2},
    ),
]


def applies(family: Family, departure: Departure) -> bool:
    """A rate's SD follows from the rate. A limit on one arm is never adjusted, and grades can have none."""
    if family.constraint and "from_level" in family.constraint:
        return departure.alone
    if departure.alone:
        return (
            not family.constraint
            and "adjust_for" not in family.endpoint
            and family.endpoint["type"] != "ordinal"
        )
    return departure.name != "unequal SDs" or family.endpoint["type"] != "binary"


def request_for(family: Family, departure: Departure) -> Document:
    """The constraint's limit is the truth itself, so the new arm is never rightly selected."""
    is_lower, is_log = departure.better == "lower", family.endpoint["type"] in ("lognormal", "count")
    new = family.values(departure.skewed, departure.wider, departure.margin and is_lower)
    control = family.values(departure.skewed, False, departure.margin and not is_lower)
    truth = family.difference(new, np.full(1, float(is_log)) if departure.alone else control)
    limit = {"endpoint": "y", "at_most" if is_lower else "at_least": round(truth, 12)} | (
        family.constraint or {}
    )
    trial = {
        "name": "Invented",
        "arms": [{"name": "control", "control": True, "ratio": departure.ratio}, {"name": "new"}],
        "covariates": [{"name": "x", "type": "number"}],
        "endpoints": [{"name": "y", "better": departure.better} | family.endpoint],
        "constraints": [limit if departure.alone else limit | {"versus": "control"}],
        "goal": "screen",
        "stopping": "staged",
        "looks": list(family.looks),
        "delta": DELTA,
    }
    if _is_banded(family):
        trial["covariates"] = [{"name": "band", "levels": ["low", "high"]}]
    scenario: Document = {"name": departure.name}
    if departure.drift:
        start, change = family.drift
        means = {arm: {"y": start} for arm in ("control", "new")}
        scenario |= {"means": means, "drift": {"change": {"y": change}}}
        scenario |= {"dispersion": {"y": 0.5}} if "exposure" in family.endpoint else {}
    else:
        scenario["data"] = [*_rows(family, "control", control), *_rows(family, "new", new)]
    if departure.dropout:
        scenario |= {"delay": {"y": 1}, "dropout": {"share": {"control": 0.1, "new": 0.3}}}
    return {"trial": trial, "scenarios": [scenario], "seed": 1}


def _rows(family: Family, arm: str, values: Floats) -> Iterator[Document]:
    earlier = (0.7 * values + 0.7 * EARLIER).T.tolist()
    for value, x, (v1, v2) in zip(values.tolist(), BASELINE.tolist(), earlier, strict=True):
        y = {"time": value, "event": value < 1} if "horizon" in family.endpoint else value
        y = {"v1": v1, "v2": v2, "v3": value} if "visits" in family.endpoint else y
        baseline = {"band": "high" if x > 0 else "low"} if _is_banded(family) else {"x": x}
        yield {"arm": arm, "values": {"y": y}, "baseline": baseline}


def _is_banded(family: Family) -> bool:
    return "band" in family.endpoint.get("adjust_for", ())


def error_rates(request: SimulationRequest, executor: Executor | None, most: float = MOST) -> list[float]:
    """That of the request's runs and then, if it is too high, that of the fresh ones."""
    bench = Bench(request.runs, request.seed, executor, None, request.runs)
    scenario = with_assumptions(request.scenarios[0], request.trial)

    def rate(purpose: str, runs: int) -> float:
        return bench.trial(request.trial, scenario, purpose, runs=runs).arms[1].selected_rate

    first = rate("departure", request.runs)
    return [first, rate("confirmation", CONFIRMING * request.runs)] if first > most * DELTA else [first]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20_000)
    parser.add_argument("--only", nargs="+", default=[""], help="words in a cell's 'family: departure'")
    parser.add_argument("--looks", type=int, nargs="+", help="in the place of each family's own")
    parser.add_argument("--most", type=float, default=MOST, help="the multiple of δ that a cell may reach")
    parser.add_argument("--rules-version", type=int)
    parser.add_argument("--workers", type=int, help="by default it runs in this process")
    options, over = parser.parse_args(), []
    settings = {"runs": options.runs, "rules_version": options.rules_version}
    print(f"The % of {options.runs:,} runs that select the new arm, at δ = {DELTA:.0%}")
    print(f"| Family | {' | '.join(departure.name for departure in DEPARTURES)} |")
    with open_executor(options.workers) if options.workers else nullcontext() as executor:
        for listed in FAMILIES:
            family, cells = listed._replace(looks=tuple(options.looks or listed.looks)), []
            for departure in DEPARTURES:
                name = f"{family.name}: {departure.name}"
                if not (any(words in name for words in options.only) and applies(family, departure)):
                    cells.append("")
                    continue
                rates = error_rates(
                    parse_request(request_for(family, departure) | settings), executor, options.most
                )
                cells.append(", then ".join(f"{100 * rate:.1f}" for rate in rates))
                over += [name] * (rates[-1] > options.most * DELTA)
            if any(cells):
                print(f"| {family.name} | {' | '.join(cells)} |", flush=True)
    if over:
        raise SystemExit(f"above {options.most} δ: {'; '.join(over)}")


if __name__ == "__main__":
    main()
