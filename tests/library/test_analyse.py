"""`analyse` gives what an external trial gives, from every kind of data. All participants are invented."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import psitrial
from psitrial.certificates.documents.result import Result
from psitrial.cli.main import cli
from tests.builders import document, example, normal
from tests.freezing.frozen import departures

HARM = {"endpoint": "toxicity", "at_most": 0.3, "probability": 0.9}


def doses(count, seed=1):
    rng, rates = np.random.default_rng(seed), {"Low": (0.1, 0.05), "Middle": (0.6, 0.1), "High": (0.6, 0.6)}
    arms = np.resize(list(rates), count)
    values = (rng.random((count, 2)) < [rates[arm] for arm in arms]).astype(float)
    values[5::17, 0] = np.nan
    ids = [f"{n:03}" for n in range(count)]
    return pd.DataFrame({"participant": ids, "arm": arms, "response": values[:, 0], "toxicity": values[:, 1]})


def adjusted(count):
    rng, arms = np.random.default_rng(2), np.resize(["Placebo", "10 mg", "20 mg", "40 mg"], count)
    baseline = rng.normal(2, 0.5, count).round(3)
    return pd.DataFrame(
        {
            "participant": range(1, count + 1),
            "arm": arms,
            "fev1_0": baseline,
            "severity": rng.choice(["mild", "severe"], count),
            "site": rng.choice(["Leeds", "York"], count),
            "fev1": (baseline + 0.6 * (arms == "40 mg") + rng.normal(0, 0.7, count)).round(3),
        }
    )


def survival(count):
    rng, arms = np.random.default_rng(3), np.resize(["Usual care", "Regimen A", "Regimen B"], count)
    times = rng.exponential(np.where(arms == "Regimen B", 900, 300)).round()
    columns = {"survival": times.clip(1, 365), "survival_event": times < 365}
    columns["symptoms"] = rng.choice(["none", "mild", "moderate", "severe"], count)
    return pd.DataFrame({"participant": range(count), "arm": arms} | columns)


def anytime(count):
    rng, arms = np.random.default_rng(4), np.resize(list("ABC"), count)
    return pd.DataFrame({"participant": range(count), "arm": arms, "x": rng.normal(1.5 * (arms == "A"))})


def external(definition):
    return {k: v for k, v in definition.items() if k not in ("randomisation", "blinded")} | {
        "allocation": "external"
    }


@pytest.mark.parametrize(
    ("definition", "frame", "ended"),
    [
        (example("three-dose"), doses(120), False),
        (example("three-dose") | {"safety_rules": [HARM], "dose_order": True}, doses(120), False),
        (example("three-dose"), doses(50), True),
        (example("three-dose"), doses(50), False),
        (example("dose-ranging-stratified"), adjusted(252), False),
        (example("survival"), survival(300), False),
        (document(endpoints=[normal("x")]), anytime(240), False),
    ],
    ids=["screen", "safety rule", "ended", "ongoing", "adjusted", "survival", "anytime"],
)
def test_it_gives_what_an_external_trial_gives(api, definition, frame, ended):
    trial, body = api.create(external(definition)), frame.to_csv(index=False, na_rep="NA")
    api.ok(
        "POST",
        f"{trial}/outcomes?in_enrolment_order=true",
        content=body,
        headers={"Content-Type": "text/csv"},
    )
    if ended:
        api.ok("POST", f"{trial}/close", json={"reason": "no more"})
    served, ours = api.ok("GET", f"{trial}/analysis"), psitrial.analyse(definition, frame, ended=ended)
    assert isinstance(ours, Result)
    result = {field: served[field] for field in Result.model_fields if field in served}
    assert list(departures(result, ours.model_dump(mode="json"))) == []
    assert set(served["warnings"]) <= set(ours.warnings)


def test_every_kind_of_data_gives_the_same(tmp_path):
    frame, design = doses(120), psitrial.design(example("three-dose"))
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    outcomes = [
        {
            "participant": row["participant"],
            "arm": row["arm"],
            "values": {e: row[e] for e in ("response", "toxicity")},
        }
        for row in rows
    ]
    frame.to_csv(tmp_path / "data.csv", index=False, na_rep="NA", sep=";", decimal=",")
    frame.to_excel(tmp_path / "data.xlsx", index=False, na_rep="NA")
    (tmp_path / "data.json").write_text(json.dumps({"outcomes": outcomes}))
    kinds = [frame.set_index("participant"), frame.convert_dtypes(), pl.DataFrame(rows), rows, outcomes]
    kinds += [frame.astype({"arm": "category", "toxicity": bool}), *sorted(tmp_path.iterdir())]
    expected = psitrial.analyse(design, frame)
    assert (expected.conclusion, expected.selected) == ("certified", ["Middle"])
    assert [psitrial.analyse(design, data).arms for data in kinds] == [expected.arms] * len(kinds)

    renamed = frame.rename(columns={"participant": "USUBJID", "toxicity": "DLT"})
    mapping = {"participant": "USUBJID", "endpoints": {"toxicity": {"column": "DLT"}}}
    assert psitrial.analyse(design, renamed, mapping=mapping).arms == expected.arms


def test_a_wrong_cell_is_refused_by_row_and_column():
    frame = doses(10)
    frame.loc[3, "toxicity"] = 2
    with pytest.raises(psitrial.Invalid) as refused:
        psitrial.analyse(example("three-dose"), frame)
    assert [(fault.row, fault.column) for fault in refused.value.faults] == [(4, "toxicity")]


def test_the_command_says_whom_a_look_waits_for(tmp_path):
    (trial := tmp_path / "trial.json").write_text(json.dumps(example("three-dose")))
    doses(120).to_csv(data := tmp_path / "blanks.csv", index=False)
    said = CliRunner().invoke(cli, ["analyse", str(trial), str(data)], catch_exceptions=False).stdout
    assert "Conclusion: ongoing" in said and "a value is pending for '005'" in said
    doses(120).to_csv(data, index=False, na_rep="-9")
    done = CliRunner().invoke(cli, ["analyse", str(trial), str(data), "--missing=-9", "--json"])
    assert json.loads(done.stdout)["selected"] == ["Middle"]


def test_the_criteria_that_sites_confirm_are_ignored():
    design = example("three-dose") | {"criteria": ["Aged 18 or over"]}
    assert psitrial.analyse(design, doses(120)).selected == ["Middle"]
