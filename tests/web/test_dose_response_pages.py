"""The pages of a trial of dose response, on invented participants."""

import pytest

from psitrial.service.web.design.form.dose_shapes import SHAPES
from tests.api.test_dose_response import around, trial_of
from tests.builders import example
from tests.web.browsing import check_page, sign_in


def test_shapes_are_typed_as_a_line_of_text():
    typed = "Linear; emax 4;sigmoid Emax 20, 3; quadratic 28; exponential 20;"
    shapes = example("dose-response")["dose_response"]["shapes"]
    assert SHAPES.parse(typed) == shapes == SHAPES.parse(SHAPES.unpack(None, shapes))
    for text, said in (("emax", "takes 1 number, its ed50"), ("linear, emax 4", "begin each shape with")):
        with pytest.raises(ValueError, match=said):
            SHAPES.parse(text)


@pytest.mark.drill
def test_the_design_the_protocol_and_the_result_fit_a_laptop_and_a_phone(api, page):
    trial = api.create(trial_of())
    sign_in(page, f"/ui{trial}/edit?step=claims", api.role("statistician", trial))
    assert page.get_by_label("Target effect").input_value() == "0.3"
    check_page(page, "dose-response-design")
    page.goto(f"/ui{trial}/protocol")
    assert "optimal contrasts" in page.inner_text("main")
    check_page(page, "dose-response-protocol")
    api.play(trial, around(0, 0.5, 0.7, 0.8))
    page.goto(f"/ui{trial}/certificate")
    section = page.locator("#dose-response")
    assert "The least dose that raises fev1 by 0.3 against the control" in section.inner_text()
    assert section.get_by_role("img", name="fev1 against the dose").is_visible()
    check_page(page, "dose-response-certificate")
