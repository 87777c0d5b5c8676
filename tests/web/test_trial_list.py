"""The list of trials, when one of them cannot be opened."""

import pytest

from tests.api.trials import problem
from tests.builders import document
from tests.editing import by_hand
from tests.serving import ADMIN_TOKEN, connected
from tests.web.invented import visitor, words

pytestmark = pytest.mark.slow


def test_a_trial_that_cannot_be_opened_leaves_the_others_listed(settings):
    edits = {
        "family": """definition = replace(definition, '"normal"', '"unheard-of"')""",
        "goal": """definition = replace(definition, '"pareto"', '"unheard-of"')""",
        "rules": "rules_version = 99",
    }
    with connected(settings) as api:
        trials = {name: api.create(document() | {"name": f"Of {name}"}) for name in [*edits, "today"]}
        with by_hand(api.service.database) as execute:
            for name, edit in edits.items():
                execute(f"UPDATE trials SET {edit} WHERE name = 'Of {name}'")
        with visitor(api, ADMIN_TOKEN) as client:
            listed = words(client.get("/ui/trials"))
        assert "Of today Not started" in listed
        assert all(f"Of {name} Cannot be opened" in listed for name in edits)
        assert "type of endpoint, 'unheard-of'" in problem(api.get(trials["family"]), 409)["detail"]
