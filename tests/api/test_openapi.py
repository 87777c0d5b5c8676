import re
import shlex
from string import Template

import pytest

from psitrial.certificates.restores import Restore
from psitrial.clock import timestamp
from psitrial.service.api import examples
from psitrial.service.storage.tables import Trial
from psitrial.service.trials.stored.restores import keep_restores
from tests.api.fuzzing import fuzz
from tests.api.trials import CLEAR
from tests.builders import document, example
from tests.serving import ADMIN_TOKEN, connected, invented
from tests.simulations.waiting import once, start
from tests.web.people import invite

pytestmark = pytest.mark.slow

# A route's example works once the trial has got this far.
LAST = ("/amendments", "/participants/void", "/{trial_id}/close", "/certificate")
LAST += ("/lock-data", "/reports/final", "/archive", "/unlock-data")


def test_the_example_of_every_route_works(api):
    operations = [
        (path, operation)
        for path, methods in api.ok("GET", "/openapi.json")["paths"].items()
        for operation in methods.values()
    ]
    operations.sort(key=lambda entry: max((rank + 1) * (end in entry[0]) for rank, end in enumerate(LAST)))
    environment = {
        "PSITRIAL_URL": str(api.base_url).rstrip("/"),
        "PSITRIAL_TOKEN": ADMIN_TOKEN,
        "TRIAL_ID": api.create(examples.TRIAL).rpartition("/")[2],
        "TOKEN_ID": api.ok("POST", "/tokens", json=examples.TOKEN)["id"],
        "SIMULATION_ID": once(api, start(api, examples.SIMULATION))["id"],
    }
    held = api.create(examples.TRIAL).rpartition("/")[2]
    with api.service.database.write() as session:
        keep_restores(session.get_one(Trial, held), [Restore(at=timestamp(), last_event_at=None)])
    advised = api.create(document(stops="advised"))
    api.play(advised, invented(CLEAR))
    for path, operation in operations:
        # Nothing happens in a draft, so its webhook is sent nothing.
        needs_draft = operation["operationId"] in ("delete_trial", "add_webhook")
        draft = {"TRIAL_ID": api.create(examples.TRIAL).rpartition("/")[2]} if needs_draft else {}
        if "/restore/" in path:
            draft = {"TRIAL_ID": held}
        elif path.endswith("/{trial_id}/boundaries"):
            draft = {"TRIAL_ID": api.create(example("three-dose")).rpartition("/")[2]}
        elif "DELETE" in operation["x-codeSamples"][0]["source"] and "{simulation_id}" in path:
            draft = {"SIMULATION_ID": once(api, start(api, examples.SIMULATION))["id"]}
        elif path.endswith("/decisions"):
            draft = {"TRIAL_ID": advised.rpartition("/")[2]}
        elif "{person_id}" in path:
            draft = {"PERSON_ID": invite(api, f"/trials/{environment['TRIAL_ID']}", "edc")["id"]}
        elif "{webhook_id}" in path:
            draft = {
                "WEBHOOK_ID": api.ok("POST", f"{api.create(document())}/webhooks", json=examples.WEBHOOK)[
                    "id"
                ]
            }
        elif path.endswith("/confirm"):
            draft = {"TOKEN_ID": api.ok("POST", "/tokens", json=examples.TOKEN)["id"]}
        source = operation["x-codeSamples"][0]["source"].replace("\\\n", "")
        sample = Template(source).substitute(environment | draft)
        _, _, method, url, *options = shlex.split(sample)
        pairs = list(zip(options[::2], options[1::2], strict=True))
        headers = {"Authorization": ""} | dict(value.split(": ") for flag, value in pairs if flag == "-H")
        response = api.request(method, url, headers=headers, content=dict(pairs).get("-d"))
        assert response.is_success, (path, response.text)
    csv = {"content": examples.OUTCOMES_CSV, "headers": {"Content-Type": "text/csv"}}
    assert api.ok("POST", f"/trials/{environment['TRIAL_ID']}/outcomes", **csv)["unchanged"] == 2


def test_no_schema_is_named_after_its_module(api):
    """It would be if two classes had one name, and moving either would then break a generated client."""
    assert not [name for name in api.ok("GET", "/openapi.json")["components"]["schemas"] if "__" in name]


def test_the_docs_say_who_may_call_each_route_and_lead_back(api):
    paths = api.ok("GET", "/openapi.json")["paths"]
    said = {path: routes["get"]["description"] for path, routes in paths.items() if "get" in routes}
    assert "**Who may call it:** admin, statistician, board." in said["/simulations"]
    assert "**Who may call it:** admin." in said["/tokens"]
    assert "anyone, without a token" in said["/health"]
    assert '<a href="/ui">' in api.get("/docs").text


@pytest.mark.drill
def test_schemathesis_finds_no_server_error_and_no_undocumented_response(settings, tmp_path):
    with connected(settings) as api:
        done = fuzz(api, tmp_path, examples=6, phases="examples,fuzzing")
    assert done.returncode == 0, done.stdout
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 100


def test_the_longest_list_of_codes_that_is_published_fits_in_an_address(api):
    parameters = api.ok("GET", "/openapi.json")["paths"]["/trials/{trial_id}/outcomes"]["post"]["parameters"]
    (codes, _) = next(given for given in parameters if given["name"] == "missing")["schema"]["anyOf"]
    longest = ["\U0001f600" * codes["items"]["maxLength"]] * codes["maxItems"]
    trial = api.create(examples.TRIAL)
    api.allocate(trial, "007")
    csv = {"content": examples.OUTCOMES_CSV, "headers": {"Content-Type": "text/csv"}}
    replies = [
        api.post(f"{trial}/outcomes", params={"missing": longest + more}, **csv) for more in ([], ["x"])
    ]
    assert [reply.status_code for reply in replies] == [200, 422]
