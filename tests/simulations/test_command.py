import csv
import json

import pytest
from typer.testing import CliRunner

from psitrial.cli.main import cli
from psitrial.errors import Invalid
from psitrial.resources import EXAMPLES
from tests.builders import document
from tests.simulations.invented import GAP, SMALL, scenario


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return save


def simulate(*arguments):
    result = CliRunner().invoke(
        cli, ["simulate", "--workers=1", *map(str, arguments)], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def test_json_and_csv_hold_every_scenario_and_run(tmp_path):
    files = [EXAMPLES / f"four-dose{suffix}.json" for suffix in ("", "-plateau", "-rising")]
    report = json.loads(simulate(*files, "--runs=5", "--seed=3", "--json", "--csv", tmp_path / "runs.csv"))
    rows = list(csv.DictReader((tmp_path / "runs.csv").read_text().splitlines()))
    assert [scenario["name"] for scenario in report["scenarios"]] == ["plateau", "rising"]
    assert [row["scenario"] for row in rows] == ["plateau"] * 5 + ["rising"] * 5
    assert (report["seed"], "numpy" in report["versions"]) == (3, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "heading"), [("--size=0.5", "Sizing: max_"), ("--calibrate", "Calibration: ")]
)
def test_the_table_shows_names_as_they_are_typed(saved, flag, heading):
    files = (
        saved("trial.json", SMALL | {"name": "[/b]"}),
        saved("gap.json", scenario(SMALL, GAP, "[red]:smile:")),
    )
    output = simulate(*files, "--runs=30", flag)
    assert all(text in output for text in ("[/b]", "[red]:smile:", "False claim", heading))


def test_a_scenario_resamples_a_data_file_through_a_mapping(saved):
    saved("pilot.csv", "id;group;x\n1;A;0,5\n2;A;1,5\n3;B;4\n4;B;NA\n")
    data = {"file": "pilot.csv", "mapping": {"participant": "id", "arm": "group"}}
    files = saved("trial.json", SMALL), saved("pilot.json", {"name": "pilot", "data": data})
    arms = json.loads(simulate(*files, "--runs=5", "--json"))["scenarios"][0]["arms"]
    assert [arm["estimates"]["x"]["true_mean"] for arm in arms] == [1, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (scenario(document("AB"), [[0, 0], [1, 1]]), r"bad\.json, means\.A: unknown endpoint 'y'"),
        ("{", r"bad\.json is not JSON"),
        ({"name": "lost", "data": {"file": "lost.csv"}}, r"cannot read .*lost\.csv"),
    ],
)
def test_a_fault_names_its_file(saved, content, message):
    with pytest.raises(Invalid, match=message):
        simulate(saved("trial.json", SMALL), saved("bad.json", content))
