"""The pages word a message by its code and its terms, and never by rewriting its text."""

import ast
import copy
import pickle
import re
from pathlib import Path
from string import Formatter
from typing import get_args

import pytest
from pydantic_core import ErrorType

import psitrial
from psitrial.definition.checks import parse_definition
from psitrial.errors import Invalid, Message
from psitrial.service.web.design.form import faults
from psitrial.service.web.frame import messages
from tests.web.invented import DOSES

SOURCE = Path(psitrial.__file__).parent
WEB = SOURCE / "service/web"


def calls(folder, *names):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(names):
                yield node


def placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


@pytest.fixture(scope="module")
def raised():
    """The code, the parameters and the terms of each message in the source."""
    found = []
    for call in calls(SOURCE, "Message"):
        if call.args and isinstance(call.args[0], ast.Constant):
            given = {each.arg: each.value for each in call.keywords}
            code = given.pop("code").value if "code" in given else None
            found.append((code, set(given), placeholders(call.args[0].value) - set(given)))
    return found


def test_no_page_replaces_words():
    patterns = [call.args[0] for call in calls(WEB, ".replace", ".sub") if len(call.args) > 1]
    assert patterns
    for pattern in patterns:
        assert isinstance(pattern, ast.Constant), ast.unparse(pattern)
        assert not re.search("[a-z]{2}", pattern.value, re.IGNORECASE), pattern.value
    for template in WEB.rglob("*.html"):
        assert not re.search(r"replace\(.[A-Za-z]{2}", template.read_text(encoding="utf-8")), template


def test_every_code_that_a_page_words_is_raised_with_the_parameters_that_it_needs(raised):
    for code, template in faults.BY_CODE.items():
        sites = [parameters for other, parameters, _ in raised if other == code]
        assert sites or code in get_args(ErrorType), code
        for parameters in sites:
            assert placeholders(template) <= parameters | faults.terms().keys(), code


def test_the_pages_have_words_for_the_terms_that_messages_use_and_for_no_others(raised):
    used = set().union(*(terms for _, _, terms in raised))
    assert used - messages.TERMS.keys() - faults.terms().keys() == set()
    assert (messages.TERMS.keys() | faults.TERMS.keys()) - used == set()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"delta": 5}, "It must be below 1."),
        ({"name": "x" * 1000}, "It may have at most 200 characters."),
        ({"arms": [{"name": "A"}]}, "There must be at least 2."),
        ({"max_participants": 1.5}, "Write whole numbers."),
        ({"max_participants": 10**9}, "It must be at most 1,000,000."),
        (
            {"control_share": 0.5, "arms": [{"name": "A"}, {"name": "B"}]},
            "It needs an arm that is ticked as the control.",
        ),
        ({"futility": 0.1}, "It applies only to stopping “Planned looks”; set that or remove it."),
    ],
)
def test_a_fault_in_the_forms_words(changes, said):
    with pytest.raises(Invalid) as refused:
        parse_definition(DOSES | changes)
    assert faults.reworded(refused.value.faults[0].message) == said


def test_a_users_text_is_never_taken_for_a_term():
    message = Message("{name!r} needs a {constraint}", name="{constraint} `looks` pass new_ids=true")
    for kept in (message, copy.deepcopy(message), pickle.loads(pickle.dumps(message))):
        assert faults.reworded(kept) == "'{constraint} `looks` pass new_ids=true' needs a requirement."


def test_a_problem_document_has_a_code_and_parameters(api):
    problem = api.post("/trials", json=DOSES | {"delta": 5}).json()
    coded = {"code": "less_than", "parameters": {"lt": 1}}
    assert problem["errors"] == [{"message": "Input should be less than 1", "field": "delta", **coded}]
    assert {name: problem[name] for name in coded} == coded
    assert api.get("/trials/none").json()["code"] == "not_found"
