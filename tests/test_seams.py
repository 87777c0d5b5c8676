"""Outside its own folder, a method is met through its schedule, its rule, its `Method` and its words."""

import re
from pathlib import Path

import pytest

import psitrial

PACKAGE = Path(psitrial.__file__).parent
# By its name, by the type of one of its parts, or by the field that only it has.
ASKS = re.compile(
    r"""is_staged | (==|!=|\bin)\ \(?["']staged["'] | isinstance\([^)]*Stage | stages_of\( | design\.stages
    | (definition|trial)\.looks\b(?![("])""",
    re.VERBOSE,
)
MAY_ASK = {
    "definition/translate.py": "picks a definition's method",
    "definition/definition.py": "the stored form leaves out what planned looks refuse",
    "definition/boundaries.py": "the table of boundaries",
    "certificates/staged.py": "each test's path, in a certificate",
    "reports/staged.py": "the same two, on a page",
    "service/web/documents/protocol/looks.py": "and in a protocol",
    "service/web/documents/protocol/characteristics.py": "a column for each look",
    "qualification/agreement.py": "its boundaries, beside rpact's",
    "simulations/studies/search/layouts.py": "a search chooses among planned looks",
    # Forms, which show the fields of whichever method is chosen.
    "service/web/design/form/options.py": "the workbench",
    "service/web/design/form/scenario_inputs.py": "the workbench",
    "service/web/design/form/trial_inputs.py": "the workbench",
    "service/web/design/form/visit_inputs.py": "the workbench",
    "service/web/design/variants.py": "the workbench",
    "service/web/trial/amending.py": "amending `looks`",
    "service/web/templates/trial/amend.html": "amending `looks`",
}


def test_only_these_files_ask_whether_looks_are_planned():
    files = (path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".html"))
    asking = {
        path.relative_to(PACKAGE).as_posix()
        for path in files
        if ASKS.search(path.read_text(encoding="utf-8"))
    }
    assert {name for name in asking if not name.startswith("methods/staged/")} == set(MAY_ASK)


@pytest.mark.parametrize(
    "line",
    [
        'if definition.stopping == "staged":',
        "if isinstance(design.schedule, Stages):",
        "size = 1 if trial.definition.looks else 2",
    ],
)
def test_each_way_of_asking_is_noticed(line):
    assert ASKS.search(line)
