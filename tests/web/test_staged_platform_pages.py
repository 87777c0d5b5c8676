"""The manual's platform with planned looks, from its pages to a certificate that verifies."""

import numpy as np
import pytest
from playwright.sync_api import expect

from psitrial.certificates.verify import verify
from tests.builders import example
from tests.serving import ADMIN_TOKEN
from tests.web.browsing import check_page, follow, press, sign_in
from tests.web.drafting import Opened, begun
from tests.web.invented import visitor, words

# Invented, and far apart so that the trial is short.
RISK_RATIOS = {"Usual care": 1, "Steroid": 0.4, "Antiviral": 1.3, "Antibody": 0.4, "Plasma": 0.85}
RISKS = {"none": 0.16, "oxygen": 0.26, "ventilation": 0.38}


class Wards:
    def __init__(self, api, trial):
        self.api, self.trial, self.rng, self.seen = api, trial, np.random.default_rng(0), 0

    def admit(self, count=400):
        """Allocate so many, and report their outcomes. Gives the answer."""
        support = self.rng.choice(list(RISKS), count, p=[0.24, 0.6, 0.16]).tolist()
        people = [
            {"participant": f"P{self.seen + n}", "baseline": {"support": s}} for n, s in enumerate(support)
        ]
        self.seen += count
        site = "West" if self.seen == 1_200 else "North"
        # There, whoever needs no support could have none of the first treatments.
        people = [each for each in people if (site, each["baseline"]["support"]) != ("West", "none")]
        answer = self.api.ok(
            "POST", f"{self.trial}/next-allocation", json={"participants": people, "site": site}
        )
        if slots := answer.get("allocations"):
            given = {(slot["arm"], place) for slot in slots for place in (site, slot["stratum"]["support"])}
            assert given.isdisjoint({("Steroid", "none"), ("Antiviral", "West")})
            risks = {s["participant"]: RISKS[s["stratum"]["support"]] * RISK_RATIOS[s["arm"]] for s in slots}
            deaths = {who: {"death": int(self.rng.random() < risk)} for who, risk in risks.items()}
            self.api.report(self.trial, deaths).raise_for_status()
        return answer

    def admit_while_there_are_places(self):
        while (answer := self.admit())["status"] == "allocated":
            pass
        return answer


def add(page, trial, arm, stage):
    page.goto(f"/ui{trial}")
    follow(page, "Amend")
    page.get_by_label("New arms").fill(arm)
    page.get_by_label("Reason").fill(f"{arm} is ready")
    press(page, "Review the amendment")
    expect(page.get_by_text(f"Stage {stage}")).to_be_visible()
    press(page, "Amend it")


def test_the_workbench_keeps_a_platforms_room_and_says_which_looks_would_work(api):
    with visitor(api, ADMIN_TOKEN) as client:
        trial = begun(client, document=example("hospital-platform"))
        Opened(client, trial, "size").send({"trial.max_arms": "4"})
        assert api.ok("GET", trial)["definition"]["max_arms"] == 4
        Opened(client, trial, "size").send({"trial.looks": "300, 1200"})
        assert "600, 1200" in words(Opened(client, trial, "size").page)


@pytest.mark.slow
def test_the_hospital_platform_adds_two_arms_and_its_certificate_verifies(api, page):
    trial = api.create(example("hospital-platform"))
    assert "compared only with the controls of its own stages" in words(api.get(f"/ui{trial}/protocol"))
    wards = Wards(api, trial)
    wards.admit()
    sign_in(page, f"/ui{trial}", api.role("statistician", trial))
    add(page, trial, "Antibody", 2)
    assert wards.admit_while_there_are_places()["reason"] == "arms"
    page.goto(f"/ui{trial}")
    expect(page.get_by_text("Add an arm by amendment, or close enrolment")).to_be_visible()
    check_page(page, "platform-idle")
    stage = api.ok("GET", f"{trial}/analysis")["look"] + 1
    add(page, trial, "Plasma", stage)
    expect(page.get_by_text(f"It begins with stage {stage}")).to_have_count(1)
    assert wards.admit_while_there_are_places()["status"] == "finished"

    page.goto(f"/ui{trial}/certificate")
    expect(page.get_by_text(f"Plasma begins with stage {stage}")).to_have_count(1)
    check_page(page, "platform-certificate")
    result = api.ok("GET", f"{trial}/certificate")["result"]
    assert {"Steroid", "Antibody"} <= set(result["selected"]) and "Antiviral" not in result["selected"]
    report = api.ok("GET", f"{trial}/reports/final")
    controls = {each["arm"]: each["n_versus"] for each in report["all_data"]["as-randomised"]["contrasts"]}
    usual_care = [slot for slot in api.pages(f"{trial}/allocations") if slot["arm"] == "Usual care"]
    assert controls["Plasma"] == sum(slot["cohort"] >= stage for slot in usual_care) < len(usual_care)
    for address in ("/certificate.pdf", "/reports/closed.pdf", "/reports/final.pdf", "/protocol.docx"):
        assert api.get(trial + address).is_success
    assert (
        verify(api.get(f"{trial}/certificate/bundle").content, api.get("/signing-key").content).failure
        is None
    )
