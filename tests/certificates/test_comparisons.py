"""Contrasts use concurrent controls only. Invented trials, against NumPy's and SciPy's own routines."""

import numpy as np
import pytest
from scipy import optimize, stats

from psitrial.certificates.verify import verify
from tests.api.trials import act, analysis
from tests.builders import binary, normal

ARMS = [{"name": "Placebo", "control": True}, {"name": "Early"}, {"name": "Late"}]
STAGED = {"stopping": "staged", "looks": [20, 35, 60], "covariates": [{"name": "age", "type": "number"}]}
OTHERS = [
    normal("adjusted", adjust_for=["age"]),
    {"name": "grade", "type": "ordinal", "better": "higher", "levels": [0, 1, 2]},
    {"name": "life", "type": "time-to-event", "better": "higher", "horizon": 10},
]


def run(api, definition, cohorts=3):
    """Everything rises with each cohort, a tenth is missing, and Early is closed after the second."""
    trial, rng, rows = (
        api.create({"name": "Invented", "arms": ARMS} | definition),
        np.random.default_rng(1),
        [],
    )
    names = [endpoint["name"] for endpoint in definition["endpoints"]]
    for cohort in range(cohorts):
        outcomes = []
        for slot in api.allocate(trial)["allocations"]:
            age, level = rng.normal(), cohort - 1 + 0.3 * (slot["arm"] != "Placebo") + rng.normal()
            time = min(4 * np.exp(level / 2), 10)
            drawn = {"x": level, "adjusted": level + age, "response": int(level > 0)}
            drawn |= {
                "grade": int(level > -1) + int(level > 1),
                "life": {"time": time, "event": bool(time < 10)},
            }
            found = {name: None if rng.random() < 0.1 else drawn[name] for name in names}
            baseline = {"baseline": {"age": age}} if "covariates" in definition else {}
            outcomes.append({"participant": slot["participant"], "values": found} | baseline)
            rows.append(found | {"arm": slot["arm"], "cohort": cohort, "age": age})
        api.ok("POST", f"{trial}/outcomes", json={"outcomes": outcomes})
        if cohort == 1:
            act(api, trial, "arms/close", arm="Early").raise_for_status()
    return trial, rows


def shared(rows, contrast):
    """By cohort that both had: the rows of the arm, and those of the control."""
    known = [row for row in rows if row[contrast["endpoint"]] is not None]
    cells = [
        [
            [row for row in known if (row["arm"], row["cohort"]) == (arm, cohort)]
            for arm in (contrast["arm"], contrast["versus"])
        ]
        for cohort in sorted({row["cohort"] for row in known})
    ]
    return [cell for cell in cells if all(cell)]


def check_linear_model(contrast, cells, covariates=()):
    rows = [row for cell in cells for arm in cell for row in arm]
    cohorts = sorted({row["cohort"] for row in rows})
    terms = np.array(
        [
            [row["arm"] == contrast["arm"], *(row["cohort"] == c for c in cohorts), *map(row.get, covariates)]
            for row in rows
        ],
        float,
    )
    fitted, (squares,), rank, _ = np.linalg.lstsq(terms, [row[contrast["endpoint"]] for row in rows])
    error = np.sqrt(squares / (len(rows) - rank) * np.linalg.inv(terms.T @ terms)[0, 0])
    t = stats.t(len(rows) - rank, fitted[0], error)
    found = [contrast[figure] for figure in ("estimate", "low", "high", "p_value")]
    assert found == pytest.approx([fitted[0], *t.interval(0.95), 2 * min(t.cdf(0), t.sf(0))])


def check_rates(contrast, cells):
    tables = [[(sum(row[contrast["endpoint"]] for row in arm), len(arm)) for arm in cell] for cell in cells]
    nulls = [(x, stats.hypergeom(n + m, x + y, n)) for (x, n), (y, m) in tables]
    chi2 = sum(x - null.mean() for x, null in nulls) ** 2 / sum(null.var() for _, null in nulls)
    assert contrast["p_value"] == pytest.approx(stats.chi2.sf(chi2, 1))

    def z(target):
        gap = variance = 0
        for (x, n), (y, m) in tables:
            p = optimize.minimize_scalar(
                lambda p, x=x, n=n, y=y, m=m: -stats.binom.logpmf([x, y], [n, m], [p, p - target]).sum(),
                bounds=(max(target, 0), min(1 + target, 1)),
                options={"xatol": 1e-10},
            ).x
            weight, q = n * m / (n + m), p - target
            gap += weight * (x / n - y / m - target)
            variance += weight**2 * (p * (1 - p) / n + q * (1 - q) / m) * (n + m) / (n + m - 1)
        return gap / np.sqrt(variance)

    assert [z(contrast[end]) for end in ("low", "estimate", "high")] == pytest.approx(
        [1.96, 0, -1.96], abs=1e-3
    )


def weighted(cells, endpoint, difference):
    found = [difference(*([row[endpoint] for row in arm] for arm in cell)) for cell in cells]
    return np.average(found, weights=[len(a) * len(b) / (len(a) + len(b)) for a, b in cells])


def chance_higher(ours, theirs):
    return stats.mannwhitneyu(ours, theirs).statistic / len(ours) / len(theirs) - 0.5


def longer_life(ours, theirs):
    """No one is censored before the horizon, so a restricted mean is an average."""
    return np.mean([value["time"] for value in ours]) - np.mean([value["time"] for value in theirs])


def test_each_family_is_compared_in_the_shared_stages_with_a_term_for_each(api):
    endpoints = [normal("x"), binary("response"), *OTHERS]
    limits = [("x", -2), ("adjusted", 0.3)]
    constraints = [{"endpoint": name, "at_least": limit, "versus": "control"} for name, limit in limits]
    trial, rows = run(api, STAGED | {"endpoints": endpoints, "goal": "screen", "constraints": constraints})
    result = api.ok("GET", f"{trial}/certificate")["result"]
    assert (
        verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content).failure
        is None
    )
    assert len(result["contrasts"]) == 10
    for contrast in result["contrasts"]:
        cells, endpoint = shared(rows, contrast), contrast["endpoint"]
        arm = next(arm for arm in result["arms"] if arm["name"] == contrast["arm"])
        assert len(cells) == {"Early": 2, "Late": 3}[arm["name"]]
        assert [contrast["n"], contrast["n_versus"]] == [
            sum(len(cell[side]) for cell in cells) for side in (0, 1)
        ]
        if endpoint == "x":
            check_linear_model(contrast, cells)
            assert arm["meets"][0]["estimate"] == contrast["estimate"] > arm["meets"][0]["bound"]
        elif endpoint == "adjusted":
            check_linear_model(contrast, cells, ["age"])
        elif endpoint == "response":
            check_rates(contrast, cells)
        elif endpoint == "grade":
            assert contrast["estimate"] == pytest.approx(weighted(cells, endpoint, chance_higher))
            assert arm["estimates"]["grade"]["mean"] == pytest.approx(0.5 + contrast["estimate"])
        else:
            assert contrast["estimate"] == pytest.approx(weighted(cells, endpoint, longer_life))
            parts = [
                (
                    len(a) * len(b) / (len(a) + len(b)),
                    sum(np.var([r["life"]["time"] for r in s]) / len(s) for s in (a, b)),
                )
                for a, b in cells
            ]
            error = np.sqrt(sum(w**2 * v for w, v in parts)) / sum(w for w, _ in parts)
            assert contrast["high"] - contrast["estimate"] == pytest.approx(stats.norm.isf(0.025) * error)


@pytest.mark.filterwarnings("ignore:::scipy.stats._discrete_distns")  # its kurtosis of a tiny cohort
def test_an_adaptive_trial_is_compared_in_the_shared_cohorts_at_every_look(api):
    sizes = {"max_participants": 300, "cohort_size": 30, "burn_in_per_arm": 10, "algorithm": "uniform"}
    definition = sizes | {
        "endpoints": [normal("x", sd=3), binary("response", one_visit=True)],
        "stopping": "mixture",
    }
    definition["constraints"] = [{"endpoint": "x", "at_least": 0.3, "versus": "control"}]
    trial, rows = run(api, definition, cohorts=4)
    interim = analysis(api, trial)["contrasts"]
    assert len(interim) == 4
    for contrast in interim:
        (check_linear_model if contrast["endpoint"] == "x" else check_rates)(contrast, shared(rows, contrast))
    act(api, trial, "close").raise_for_status()
    final = api.ok("GET", f"{trial}/certificate")["result"]["contrasts"]
    assert all(early.items() <= late.items() for early, late in zip(interim, final, strict=True))


def test_cohorts_too_small_for_every_arm_are_joined(api):
    definition = {
        "name": "Invented",
        "arms": ARMS,
        "endpoints": [normal("x"), normal("y")],
        "stopping": "mixture",
    }
    trial = api.create(definition | {"allocation": "external", "cohort_size": 1, "max_participants": 60})
    rng = np.random.default_rng(2)
    rows = [
        {"arm": ARMS[n % 3]["name"], "cohort": n // 6, "x": rng.normal(), "y": rng.normal()}
        for n in range(18)
    ]
    outcomes = [
        {"participant": str(n), "sequence": n, "arm": row["arm"], "values": {"x": row["x"], "y": row["y"]}}
        for n, row in enumerate(rows, start=1)
    ]
    api.ok("POST", f"{trial}/outcomes", json={"outcomes": outcomes})
    contrast = analysis(api, trial)["contrasts"][0]
    check_linear_model(contrast, shared(rows, contrast))


def test_an_interval_for_a_difference_of_rates_ends_at_one(api):
    definition = {"name": "Invented", "arms": ARMS, "endpoints": [binary("response")], "cohort_size": 6}
    trial = api.create(
        definition | {"stopping": "concurrent", "algorithm": "uniform", "max_participants": 60}
    )
    outcomes = [
        {"participant": slot["participant"], "values": {"response": int(slot["arm"] != "Placebo")}}
        for slot in api.allocate(trial)["allocations"]
    ]
    api.ok("POST", f"{trial}/outcomes", json={"outcomes": outcomes})
    contrast = analysis(api, trial)["contrasts"][0]
    # Two in each arm, at a rate's largest SD of a half, give a standard error of a half.
    assert [contrast[figure] for figure in ("low", "estimate", "high")] == pytest.approx(
        [1 - stats.norm.isf(0.025) / 2, 1, 1]
    )
