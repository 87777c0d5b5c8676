"""The vaccine example, from the workbench to a certificate, with every outcome four weeks late."""

import csv
import io
from collections import deque

import numpy as np
import pytest

from psitrial.certificates.verify import verify
from tests.builders import example
from tests.serving import ADMIN_TOKEN
from tests.web.drafting import Opened, begun
from tests.web.invented import hidden, visitor, words
from tests.web.people import approve, invite, joined

TRIAL, TRUTH = example("boosters"), example("boosters-truth")["means"]
SITES = TRIAL["covariates"][0]["levels"]


def outcomes(rng, slots, baselines):
    file = io.StringIO()
    rows = csv.writer(file)
    rows.writerow(["participant", "igg", "cellular", "reaction"])
    for slot in slots:
        means, own = TRUTH[slot["arm"]], baselines[slot["participant"]]
        titres = [
            means[e["name"]] * np.exp(e["sd"] * rng.normal(np.log(own[f"{e['name']}_0"]) / 2, 0.75**0.5))
            for e in TRIAL["endpoints"][:2]
        ]
        rows.writerow([slot["participant"], *titres, int(rng.random() < means["reaction"])])
    return file.getvalue()


@pytest.mark.drill
def test_it_runs_from_the_pages_to_a_certificate_that_verifies(api):
    rng, baselines, awaited, given = np.random.default_rng(1), {}, deque(), set()
    with visitor(api, ADMIN_TOKEN) as client:
        trial = begun(client, "boosters")
        said = words(Opened(client, trial, "size").page)
        assert ("about 120 participants will await" in said, "too late" in said) == (True, False)
        assert "Boosters after two doses" in words(client.get(f"/ui{trial}/protocol"))

        with joined(api, invite(api, trial, "investigator")) as investigator:
            approve(investigator, trial)

        # A fortnight at a time, the sites' EDC system enrols, and the laboratory's file is uploaded.
        while api.ok("GET", trial)["state"] != "finished":
            assert len(baselines) < TRIAL["max_participants"]
            slots = []
            for site in SITES:
                new = {
                    str(len(baselines) + n): {"igg_0": rng.lognormal(), "cellular_0": rng.lognormal()}
                    for n in range(10)
                }
                baselines |= new
                people = [{"participant": name, "baseline": own} for name, own in new.items()]
                answer = api.ok(
                    "POST", f"{trial}/next-allocation", json={"participants": people, "site": site}
                )
                assert len(answer.get("allocations", ())) == 10, f"enrolment has paused: {answer}"
                slots += answer["allocations"]
                given |= {(slot["arm"], site) for slot in answer["allocations"]}
            awaited.append(slots)
            if len(awaited) > 2:
                file = {"file": ("assays.csv", outcomes(rng, awaited.popleft(), baselines))}
                previewed = hidden(client.submit(f"/ui{trial}/upload", file), "previewed")
                assert not client.submit(f"/ui{trial}/upload/confirm", previewed=previewed).is_error
        page = words(client.get(f"/ui{trial}"))

    allowed = {arm["name"]: arm.get("eligible", {}).get("site", SITES) for arm in TRIAL["arms"]}
    assert all(site in allowed[arm] for arm, site in given)
    report = verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content)
    assert report.failure is None
    result = api.ok("GET", f"{trial}/certificate")["result"]
    assert (result["conclusion"], result["summary"] in page) == ("recommended", True)
    assert "BNT" in result["selected"] and "m1273" not in result["selected"]
