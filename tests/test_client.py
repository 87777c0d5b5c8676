import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from psitrial import client as client_module
from psitrial import replies
from psitrial.client import ApiError, Client, NoAnswer
from psitrial.errors import Invalid, Unauthenticated
from psitrial.retries import Retries
from tests.builders import document
from tests.serving import ADMIN_TOKEN
from tests.stand_in import stand_in

QUICK = Retries(attempts=3, first_wait=0.001)


@pytest.fixture
def client(api):
    with Client(str(api.base_url), ADMIN_TOKEN, retries=QUICK) as client:
        yield client


@contextmanager
def through_a_proxy(api, *mishaps):
    """Each request reaches the service, and the first replies are swapped for `mishaps`."""
    mishaps = list(mishaps)

    def forward(method, path, headers, body):
        response = api.request(method, path.removeprefix("/prefix"), headers=headers, content=body)
        passed_on = response.status_code, response.headers["content-type"], response.content
        return mishaps.pop(0) if mishaps else passed_on

    with stand_in(forward) as url, Client(f"{url}/prefix", ADMIN_TOKEN, retries=QUICK) as client:
        yield client


def test_a_reply_lost_on_the_way_back_is_fetched_again_without_allocating_again(api, client):
    trial = client.create_trial(document(max_open_cohorts=5))["id"]
    with through_a_proxy(api, None, (502, "text/html", b"Bad gateway")) as flaky:
        answer = flaky.allocate(trial)
    assert answer["allocations"] == list(client.allocations(trial))
    assert {slot["cohort"] for slot in answer["allocations"]} == {1}


def test_retries_end_and_the_error_has_the_key_that_recovers_the_reply(api, client):
    trial = client.create_trial(document(max_open_cohorts=5))["id"]
    with through_a_proxy(api, None, None, None) as flaky, pytest.raises(NoAnswer) as failure:
        flaky.allocate(trial)
    answer = client.allocate(trial, idempotency_key=failure.value.idempotency_key)
    assert answer["allocations"] == list(client.allocations(trial))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_token_does_not_go_through_the_systems_proxy_to_this_computer(api, host, monkeypatch):
    seen = []
    with stand_in(lambda *request: seen.append(request)) as proxy:
        for name, value in {"http_proxy": proxy, "no_proxy": ""}.items():
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        with Client(f"http://{host}:{api.base_url.port}", ADMIN_TOKEN, retries=QUICK) as client:
            assert client.create_trial(document())["id"]
    assert seen == []


def test_a_refusal_carries_the_problem_document(client):
    trial = client.create_trial(document())["id"]
    client.allocate(trial, ["007"])
    with pytest.raises(ApiError) as refusal:
        client.record(trial, b"participant,x\n007,high\n7,1\n", "text/csv")
    error = refusal.value
    assert (error.status, error.problem["error_count"]) == (422, 2)
    assert [(fault.row, fault.column) for fault in error.faults] == [(2, "x"), (3, None)]
    assert client.record(trial, [{"participant": "007", "values": {"x": 1, "y": None}}])["recorded"] == 2


def test_lists_are_followed_to_their_last_page_under_a_path_prefix(api, client, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE", 2)
    trial = client.create_trial(document())["id"]
    client.allocate(trial, list("abcde"))
    with through_a_proxy(api) as proxied:
        assert [slot["participant"] for slot in proxied.allocations(trial)] == list("abcde")


def test_an_empty_list_of_ids_does_not_allocate_a_whole_cohort(client):
    with pytest.raises(ApiError, match="participants"):
        client.allocate(client.create_trial(document())["id"], [])


def test_a_web_page_in_place_of_the_service_is_an_error(api):
    page = (200, "text/html", b"<p>Sign in</p>")
    with through_a_proxy(api, page) as client, pytest.raises(ApiError, match="check the URL"):
        client.trial("x")


def test_a_bad_url_or_token_is_refused_without_showing_the_token():
    with pytest.raises(Invalid, match="PSITRIAL_URL"):
        Client("localhost:8000", "secret")
    with pytest.raises(Unauthenticated, match=r"^set PSITRIAL_TOKEN to your token$"):
        Client(token="sec\nret")


def test_a_retry_waits_as_long_as_it_is_asked_to_up_to_a_limit(monkeypatch):
    waits, asked = [], iter(["7", "86400", "1"])
    monkeypatch.setattr("psitrial.retries.sleep", waits.append)
    assert QUICK.send(lambda: httpx.Response(503, headers={"Retry-After": next(asked)})).status_code == 503
    assert waits == [7, 30]


@pytest.mark.slow
def test_the_reply_types_have_the_fields_that_the_service_publishes(api):
    schemas = api.ok("GET", "/openapi.json")["components"]["schemas"]
    types = {name: kind for name, kind in vars(replies).items() if hasattr(kind, "__required_keys__")}
    assert len(types) == 9
    for name, kind in types.items():
        assert set(kind.__annotations__) == set(schemas[name]["properties"]), name


def test_the_client_imports_none_of_the_service():
    code = "import sys, psitrial.client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"psitrial.client", "numpy", "numba", "sqlalchemy", "fastapi"} & set(loaded.split()) == {
        "psitrial.client"
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "body", [b"{}", b"[]", b"<html>", b'{"title": "Nope", "errors": ["a", {"code": 1}]}']
)
@pytest.mark.parametrize(("status", "error"), [(403, ApiError), (502, NoAnswer)])
def test_a_proxys_own_problem_document_is_an_error_of_ours(body, status, error):
    with (
        stand_in(lambda *_: (status, "application/problem+json", body)) as url,
        Client(url, ADMIN_TOKEN, retries=QUICK) as client,
        pytest.raises(error) as failure,
    ):
        client.trial("any")
    assert failure.value.detail
    assert failure.value.status == (403 if error is ApiError else 503)
