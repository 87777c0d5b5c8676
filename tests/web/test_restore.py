import pytest

from psitrial.service.trials.running.restoring import hold_everything
from tests.api.trials import slots
from tests.builders import document
from tests.serving import ADMIN_TOKEN, bearer, connected
from tests.web.browsing import check_page, follow, press, sign_in, watched_page


@pytest.mark.slow
def test_a_restored_trial_is_recovered_from_its_page(browser, settings):
    with connected(settings) as api, watched_page(browser, str(api.base_url)) as page:
        # A closure ends its cohort, so the third participant needs a second one.
        trial = api.create(document(max_open_cohorts=2))
        slots(api, trial, "1")
        hold_everything(api.service.database)
        sign_in(page, f"/ui{trial}/allocate", bearer(ADMIN_TOKEN))
        assert "restored from a backup" in page.inner_text("main")
        follow(page, "Recover")
        check_page(page, "restore")
        file = {"name": "list.csv", "mimeType": "text/csv", "buffer": b"participant,arm\n2,B\n"}
        page.get_by_label("The EDC's list").set_input_files(file)
        page.get_by_label("Reason").fill("from the EDC")
        press(page, "Enter the allocations")
        page.get_by_label("What happened").fill("the disk failed")
        page.get_by_label("C", exact=True).check()
        page.get_by_label("no other arm was closed").check()
        page.get_by_label("Had enrolment ended?").select_option("no")
        for allocated, says in (("3", "has 2 allocations"), ("2", "The trial is resumed")):
            page.get_by_label("Allocations in the EDC's records").fill(allocated)
            press(page, "Resume the trial")
            assert says in page.inner_text("body")
        second, third = slots(api, trial, "2", "3")
        assert (second["arm"], third["cohort"]) == ("B", 2)
        assert api.ok("GET", f"{trial}/restore")["closed_arms"] == ["C"]

        hold_everything(api.service.database)
        sign_in(page, f"/ui{trial}/restore", bearer(ADMIN_TOKEN))
        assert page.get_by_label("C", exact=True).is_checked()
        page.get_by_label("Allocations in the EDC's records").fill("3")
        page.get_by_label("no other arm was closed").check()
        page.get_by_label("Had enrolment ended?").select_option("yes")
        page.get_by_label("What happened").fill("it failed again")
        press(page, "Resume the trial")
        assert api.ok("GET", f"{trial}/restore")["held"]
        press(page, "Resume and end it")
        assert api.ok("GET", trial)["state"] == "awaiting-outcomes"
