import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.trials import problem, slots
from tests.builders import document
from tests.serving import bearer, connected


def samples(response):
    families = text_string_to_metric_families(response.raise_for_status().text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@pytest.mark.parametrize("route", ["/health", "/ready"])
def test_a_monitor_may_send_head_without_a_token(api, route):
    response = api.head(route, headers={"Authorization": ""})
    assert (response.status_code, response.content) == (200, b"")


def test_the_metrics_token_reads_metrics_alone_and_they_name_no_trial_or_arm(settings):
    with connected(type(settings)(**settings.model_dump() | {"metrics_token": "scraper"})) as api:
        trial, scraper = api.create(document(["Zeta-one", "Zeta-two"], blinded=True)), bearer("scraper")
        before = samples(api.get("/metrics", headers=scraper))
        slots(api, trial, "1")
        problem(api.get("/trials", headers=scraper), 403)
        problem(api.get(trial, headers=scraper), 404)
        after = samples(response := api.get("/metrics", headers=scraper))

        (settings.data_dir / "signing-key.pem").unlink()
        assert "signing key" in problem(api.get("/ready"), 503)["detail"]
    refused = ("psitrial_requests_total", "403")
    assert after[refused] == before.get(refused, 0) + 1
    assert after["psitrial_database_up",] == 1 and after["psitrial_database_bytes",] > 0
    assert not any(secret in response.text for secret in ("Zeta", trial.rpartition("/")[2]))
