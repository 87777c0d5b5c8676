"""The library: its examples run, it needs no server, and it refuses bad input by field or row."""

import doctest
import inspect
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import psitrial
from psitrial.resources import EXAMPLES
from tests.builders import document, example
from tests.freezing.frozen import RELEASES, content
from tests.serving import SOURCE

FUNCTIONS = ["design", "boundaries", "simulate", "analyse", "verify"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    bundles = RELEASES[-1] / "bundles"
    (tmp_path / "bundle.json").write_bytes(content(bundles / "staged-screen.json.gz"))
    shutil.copy(bundles / "public-key.pem", tmp_path / "key.pem")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_documents_its_parameters_and_an_example_that_runs(folder, name):
    function = getattr(psitrial, name)
    assert [p for p in inspect.signature(function).parameters if f" {p}: " not in function.__doc__] == []
    test = doctest.DocTestParser().get_doctest(function.__doc__, {"psitrial": psitrial}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


@pytest.mark.drill
def test_it_imports_neither_the_web_framework_nor_the_database(folder):
    (folder / "app.py").write_text("raise SystemExit('the project of a user, which is not ours to import')")
    (folder / "data.csv").write_text("participant,arm,response,toxicity\n1,Low,1,0\n2,High,0,0\n")
    code = f"""
import sys
sys.path.append({str(SOURCE)!r})
import psitrial
design = psitrial.design("three-dose.json")
psitrial.boundaries(design).plot()
psitrial.simulate(design, "three-dose-plateau.json", runs=2).to_frame()
psitrial.analyse(design, "data.csv", ended=True).plot()
psitrial.verify("bundle.json", "key.pem"), psitrial.Client
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"fastapi", "starlette", "sqlalchemy", "psitrial.service"} & set(loaded.split()) == set()


def test_a_design_simulates_as_its_file_does_and_numpys_numbers_are_numbers(folder):
    design = psitrial.design(example("three-dose") | {"looks": np.array([20, 40]), "delta": np.float64(0.2)})
    ours = psitrial.simulate(design, example("three-dose-plateau"), runs=np.int64(20))
    assert ours == psitrial.simulate("three-dose.json", ["three-dose-plateau.json"], runs=20)
    assert ours.to_frame().loc[0, "right_rate"] == ours.scenarios[0].right_rate


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_a_checked_design_can_be_given_again(path):
    if "arms" in json.loads(path.read_bytes()):
        design = psitrial.design(path)
        assert psitrial.design(design) == design
    else:
        with pytest.raises(psitrial.Invalid, match=path.name):
            psitrial.design(path)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: psitrial.design(document(delta=2)), "^delta: "),
        (lambda: psitrial.design("nowhere.json"), "cannot read nowhere.json"),
        (lambda: psitrial.design({"name": object()}), "only text, numbers"),
        (lambda: psitrial.boundaries(document()), "staged"),
        (lambda: psitrial.simulate("three-dose.json", [{"name": "x"}]), r"^scenarios\[0\]"),
        (lambda: psitrial.simulate("three-dose.json", "dose-ranging-null.json"), "^dose-ranging-null.json, "),
        (lambda: psitrial.simulate("three-dose.json", "three-dose-flat.json", runs=0), "^runs: "),
        (lambda: psitrial.simulate("three-dose.json", "three-dose-flat.json", workers=0), "^workers: "),
        (lambda: psitrial.analyse("three-dose.json", 5), "^data: "),
        (lambda: psitrial.analyse("three-dose.json", []), "^data: has no rows"),
        (lambda: psitrial.analyse("three-dose.json", [{}], absent="yes"), "^absent: "),
        (lambda: psitrial.verify("three-dose.json", "key.pem"), "not a bundle"),
        (lambda: psitrial.verify("bundle.json", RELEASES[0] / "public-key.pem"), "signature does not hold"),
    ],
)
def test_bad_input_raises_one_family_of_errors(folder, call, said):
    with pytest.raises(psitrial.PsitrialError, match=said):
        call()


def test_names_stay_text_in_a_notebooks_tables_and_plots(folder):
    name = r"<b>$\no$"
    design = psitrial.design(json.loads(json.dumps(example("three-dose")).replace('"Low"', json.dumps(name))))
    rows = [{"participant": n, "arm": name, "response": n % 2, "toxicity": 0} for n in range(4)]
    scenario = {
        "name": name,
        "means": {a: {"response": 0.4, "toxicity": 0.1} for a in (name, "Middle", "High")},
    }
    results = [psitrial.boundaries(design), psitrial.simulate(design, scenario, runs=5)]
    results.append(psitrial.analyse(design, rows, ended=True))
    for shown in (design, *results):
        assert "&lt;b&gt;" in shown._repr_html_() and "<b>" not in shown._repr_html_()
    assert all(shown.plot()._repr_png_().startswith(b"\x89PNG") for shown in results)


def test_a_printed_result_is_its_summary_its_estimates_and_its_warnings(folder):
    data = [
        {"participant": n, "arm": arm, "response": int(arm == "High"), "toxicity": 0}
        for n, arm in enumerate(sorted(["Low", "Middle", "High"] * 20), start=1)
    ]
    result = psitrial.analyse("three-dose.json", data)
    first, head, *rest = str(result).splitlines()
    assert (first, head.split()[:3]) == (result.summary, ["arm", "status", "endpoint"])
    assert rest[6:] == [f"Warning: {warning}" for warning in result.warnings] != []
