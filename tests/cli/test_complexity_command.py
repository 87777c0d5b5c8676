import json

import pytest
from typer.testing import CliRunner

from psitrial.cli.main import cli
from psitrial.resources import EXAMPLES


def complexity(name, *options):
    files = [str(EXAMPLES / f"{name}{end}.json") for end in ("", "-truth")]
    result = CliRunner().invoke(cli, ["complexity", *files, *options], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_the_table_and_the_json_give_the_same_figures_and_the_same_caution():
    found, text = json.loads(complexity("cov-boost", "--json")), complexity("cov-boost")
    assert found["problem"] == "constrained" and not found["applies"]
    assert found["characteristic_time"] == pytest.approx(2104, rel=0.01)
    assert f"T*: {found['characteristic_time']:,.1f}" in text
    assert found["notes"][0] in text and "ChAd/ChAd + m1273" in text


def test_tied_arms_are_shown_as_infinitely_hard():
    assert "T*: infinite" in complexity("tie-ladder")
