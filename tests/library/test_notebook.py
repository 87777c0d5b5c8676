"""The example notebook, in a real kernel. `.ci/wheel-check` runs this on an installed wheel too."""

import nbformat
import pytest
from nbclient import NotebookClient

from psitrial.resources import EXAMPLES


@pytest.mark.drill
@pytest.mark.filterwarnings("ignore::RuntimeWarning:zmq")  # on Windows, of its event loop
def test_the_notebook_runs_in_a_folder_that_has_an_app_of_its_own(tmp_path):
    (tmp_path / "app.py").write_text("raise SystemExit('the project of a user, which is not ours to import')")
    notebook = nbformat.read(EXAMPLES / "three-dose.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": str(tmp_path)}}).execute()
    shown = [
        output["data"] for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output
    ]
    assert sum("<table" in data.get("text/html", "") for data in shown) == 4
    assert sum("image/png" in data for data in shown) == 2
    assert shown[-1]["text/plain"] == "['Middle']"
