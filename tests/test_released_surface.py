"""A program written against a release keeps working: routes, commands, settings and client only grow."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from psitrial import __version__
from psitrial.cli.main import cli
from tests.freezing.frozen import RELEASES, frozen
from tests.freezing.openapi import breaks
from tests.freezing.surface import surface

each_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)


@each_release
def test_the_api_is_only_added_to(folder, api):
    assert list(breaks(frozen(folder / "openapi.json.gz"), api.ok("GET", "/openapi.json"))) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda schemas: schemas["Allocation"]["properties"].pop("site"),
        lambda schemas: schemas["Allocation"]["required"].remove("cohort"),
        lambda schemas: schemas["CloseRequest"]["required"].append("wait"),
        lambda schemas: schemas["CloseRequest"]["properties"]["reason"].update(maxLength=10),
        lambda schemas: schemas["Endpoint"]["properties"]["type"]["enum"].pop(),
        lambda schemas: schemas["Arm"]["properties"]["control"].update(type="string"),
    ],
)
def test_a_break_of_the_api_would_be_seen(change):
    old, new = frozen(RELEASES[0] / "openapi.json.gz"), frozen(RELEASES[0] / "openapi.json.gz")
    change(new["components"]["schemas"])
    assert list(breaks(old, new))


def takes_what_it_took(old, new):
    return (
        new["required"] <= old["required"]
        and new["is_switch"] == old["is_switch"]
        and new["many"] >= old["many"]
        and old["variable"] in (None, new["variable"])
    )


@each_release
def test_the_commands_and_their_flags_are_only_added_to(folder):
    today = surface()["commands"]
    for name, command in frozen(folder / "surface.json")["commands"].items():
        arguments, flags, count = today[name]["arguments"], today[name]["flags"], len(command["arguments"])
        for old, new in zip(command["arguments"], arguments[:count], strict=True):
            assert takes_what_it_took(old, new), name
        for flag, old in command["flags"].items():
            assert takes_what_it_took(old, flags.pop(flag)), (name, flag)
        assert not any(added["required"] for added in [*arguments[count:], *flags.values()]), name


@each_release
def test_the_settings_are_only_added_to(folder):
    old, today = frozen(folder / "surface.json")["settings"], surface()["settings"]
    assert old.keys() <= today.keys()
    assert [name for name, required in today.items() if required and not old.get(name)] == []


@each_release
def test_the_client_keeps_its_names_and_signatures(folder):
    today = surface()["client"]
    for name, old in frozen(folder / "surface.json")["client"].items():
        new = today[name]
        for part in ("fields", "bases"):
            assert set(old.get(part, [])) <= set(new.get(part, [])), name
        parameters = new.get("parameters", {})
        for parameter, was in old.get("parameters", {}).items():
            now = parameters.pop(parameter)
            assert was["position"] in (None, now["position"]) and now["required"] <= was["required"], name
        assert not any(added["required"] for added in parameters.values()), name


def test_this_version_has_a_number_of_its_own_and_a_changelog():
    assert CliRunner().invoke(cli, ["--version"]).stdout == f"psitrial {__version__}\n"
    assert __version__ not in [frozen(folder / "openapi.json.gz")["info"]["version"] for folder in RELEASES]
    assert f"\n## {__version__}\n" in (Path(__file__).parent.parent / "CHANGELOG.md").read_text("utf-8")
