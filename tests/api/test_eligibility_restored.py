"""A restore that has lost an amendment to who can have an arm. All participants are invented."""

import pytest

from tests.api.test_eligibility import ARMS, BOTH, STAGED, ask, enrolled, entrant
from tests.api.trials import act, problem
from tests.cli.test_restore import enter, listed, restored, resume, run
from tests.serving import connected

pytestmark = pytest.mark.slow


def lose(settings, folder, design, **amendment):
    """Four are in the backup. The amendment and four more are not, of whom the last two are at Hull."""
    with connected(settings) as api:
        trial = api.create(design)
        enrolled(api, trial, range(4))
        assert run(settings, "backup", folder / "backup").exit_code == 0
        act(api, trial, "amendments", **amendment).raise_for_status()
        enrolled(api, trial, range(4, 8))
        return trial, listed(api, trial)


@BOTH
def test_the_list_is_refused_until_the_arm_is_closed_at_that_site_again(settings, tmp_path, design):
    design, closure = design | {"arms": [*ARMS, {"name": "C"}]}, {"C": {"site": ["Leeds"]}}
    trial, allocations = lose(settings, tmp_path, design, eligible=closure)
    with restored(tmp_path / "backup", tmp_path / "restored") as api:
        said = problem(enter(api, trial, allocations), 409)["detail"]
        assert "'C' was barred for '5'" in said and "make it again first" in said
        act(api, trial, "amendments", eligible=closure).raise_for_status()
        enter(api, trial, allocations).raise_for_status()
        resume(api, trial, 8).raise_for_status()
        assert listed(api, trial) == allocations
        assert ask(api, trial, entrant(8, "Hull")).json()["allocations"][0]["barred_arms"] == ["A", "C"]


def test_a_late_arm_that_was_barred_before_its_first_stage_is_added_in_its_turn(settings, tmp_path):
    late = [{"name": "C", "eligible": {"site": ["Leeds"]}}]
    trial, allocations = lose(settings, tmp_path, STAGED | {"max_arms": 4}, add_arms=late)
    with restored(tmp_path / "backup", tmp_path / "restored") as api:
        assert "enter the rows before this one" in enter(api, trial, allocations).text
        enter(api, trial, "\n".join(allocations.splitlines()[:7])).raise_for_status()
        act(api, trial, "amendments", add_arms=late).raise_for_status()
        enter(api, trial, allocations).raise_for_status()
        assert listed(api, trial) == allocations
