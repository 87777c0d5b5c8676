"""What happens to a request before its route has it."""

import logging
import socket

import pytest

from tests.api.trials import slots
from tests.builders import document
from tests.serving import ADMIN_TOKEN, bearer, until

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b'{"participants": ["1"], "site": "Leeds"}', JSON, 200),
        (b"null", JSON, 200),
        (b"[]", JSON, 422),
        (b'{"participants": []}', JSON, 422),
        (b'{"participants": [7], "sight": 1}', JSON, 422),
        (b'{"site": "a", "site": "b"}', JSON, 422),
        (b'{"participants": ["1"]}', {"Content-Type": "text/plain"}, 415),
        (b'{"participants": ["1"]}', JSON | {"Idempotency-Key": "k" * 256}, 422),
        (b"{", JSON | bearer("unknown"), 401),
    ],
)
def test_whole_and_chunked_requests_get_the_same_answer(api, body, headers, status):
    whole, chunked = (
        api.post(f"{api.create(document())}/next-allocation", content=content, headers=headers)
        for content in (body, iter([body]))
    )
    assert whole.status_code == chunked.status_code == status
    assert whole.json() == chunked.json()


def test_a_revoked_token_is_refused_its_very_next_allocation(api):
    trial = api.create(document())
    made = api.ok(
        "POST", "/tokens", json={"name": "EDC", "role": "edc", "trials": [trial.rpartition("/")[2]]}
    )
    api.allocate(trial, "1", headers=bearer(made["token"]))
    api.ok("DELETE", f"/tokens/{made['id']}")
    refused = api.post(
        f"{trial}/next-allocation", json={"participants": ["2"]}, headers=bearer(made["token"])
    )
    assert refused.status_code == 401
    assert slots(api, trial, "3")[0]["sequence"] == 2


@pytest.mark.parametrize("route", ["next-allocation", "outcomes"])
def test_a_client_that_leaves_before_its_body_is_not_logged_as_a_failure(api, caplog, route):
    path = f"{api.create(document())}/{route}"
    fields = f"Host: x\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\nContent-Length: 20\r\n"
    with caplog.at_level(logging.INFO, "psitrial"):
        with socket.create_connection(("127.0.0.1", api.base_url.port)) as client:
            client.sendall(f"POST {path} HTTP/1.1\r\n{fields}\r\n".encode())
        until(lambda: path in caplog.text)
    assert f"{path}' 499" in caplog.text
    assert "ERROR" not in caplog.text


def test_an_empty_definition_is_called_that(api):
    refusal = api.post("/trials", content=b"", headers={"Content-Type": "application/json"})
    assert (refusal.status_code, refusal.json()["detail"]) == (422, "the body is empty; send a JSON object")
