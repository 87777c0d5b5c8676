"""Starting a job over HTTP, and waiting for it."""

import time


def start(api, request, **options):
    response = api.post("/simulations", json=request, **options)
    assert response.status_code == 202, response.text
    return f"/simulations/{response.json()['id']}"


def once(api, path, condition=lambda job: job["ended_at"]):
    deadline = time.monotonic() + 300
    while not condition(job := api.ok("GET", path)):
        assert time.monotonic() < deadline and not job["ended_at"], job
        time.sleep(0.05)
    return job
