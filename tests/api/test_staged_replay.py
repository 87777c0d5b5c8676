"""ACTG 175 (Hammer et al. 1996) replayed with planned looks, against SciPy on the same rows."""

import csv
from bisect import bisect_right

import numpy as np
import pytest
from scipy import stats

from psitrial.certificates.verify import verify
from psitrial.intake.mapping import OutcomeMapping
from psitrial.library.data import read_data
from psitrial.library.sources import read_definition
from psitrial.records.analysis import analyse_upload
from tests.builders import example
from tests.certificates.test_comparisons import check_linear_model, check_rates, shared

LOOKS = [130, 260, 400]


@pytest.mark.slow
def test_its_contrasts_and_combined_statistics_agree_with_an_independent_calculation(api, shared_data):
    definition = example("actg175")
    del definition["cohort_size"]
    definition["arms"][0]["control"] = True
    # Margins that no arm will clear, so that every arm runs to the last look.
    definition |= {
        "stopping": "staged",
        "looks": LOOKS,
        "goal": "screen",
        "constraints": [
            {"endpoint": "cd4_chg_wk20", "at_least": 50, "versus": "control"},
            {"endpoint": "event", "at_most": -0.14, "versus": "control"},
        ],
    }
    trial, file = api.create(definition), shared_data / "actg175.csv"
    options = {"content": file.read_bytes(), "headers": {"Content-Type": "text/csv"}}
    api.ok("POST", f"{trial}/outcomes?in_enrolment_order=true", **options)
    result = api.ok("GET", f"{trial}/certificate")["result"]
    assert (
        verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content).failure
        is None
    )
    assert (result["look"], result["participants"], len(result["contrasts"])) == (3, 1_600, 6)

    second = read_definition(definition, rules_version=2)
    intake = read_data(file, second, OutcomeMapping())
    found = analyse_upload(second, intake, ended=False, absent_is_missing=False, censored_is_final=False)
    unguarded = {(contrast.arm, contrast.endpoint): contrast.z for contrast in found.contrasts}
    rows = list(csv.DictReader(file.read_text().splitlines()))

    def values(arm, endpoint, start=0, stop=1_600):
        return np.array([float(row[endpoint]) for row in rows[start:stop] if row["arm"] == arm])

    for contrast in result["contrasts"]:
        arms, endpoint = (contrast["arm"], "ZDV"), contrast["endpoint"]
        ours, theirs = (values(arm, endpoint) for arm in arms)
        cells = shared(
            [
                {"arm": row["arm"], "cohort": bisect_right(LOOKS, n // 4), endpoint: float(row[endpoint])}
                for n, row in enumerate(rows[:1_600])
            ],
            contrast,
        )
        if endpoint == "event":
            table = stats.chi2_contingency(
                [[v.sum(), (1 - v).sum()] for v in (ours, theirs)], correction=False
            )
            assert contrast["z"] == pytest.approx(table.statistic**0.5)
            check_rates(contrast, cells)
            assert contrast["bound_direction"] == "below" and contrast["bound"] > contrast["high"] - 0.01
            continue
        check_linear_model(contrast, cells)
        stages = [
            stats.ttest_ind(
                *(values(arm, endpoint, 4 * a, 4 * b) for arm in arms), alternative="greater"
            ).pvalue
            for a, b in zip([0, *LOOKS], LOOKS, strict=False)
        ]
        weights = np.sqrt(np.diff(LOOKS, prepend=0))
        z = stats.combine_pvalues(stages, "stouffer", weights).statistic
        assert unguarded[contrast["arm"], endpoint] == pytest.approx(z)
        # The guard can only lower it, and has little to do in stages of 130.
        assert 0.95 * z < contrast["z"] <= z + 1e-9
