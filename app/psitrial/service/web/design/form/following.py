"""What an edit carries with it into other steps of the form."""

from collections.abc import Iterator
from contextlib import suppress

from psitrial.service.web.design.form import typed
from psitrial.service.web.design.form.inputs import At
from psitrial.service.web.design.form.sheet import Sheet
from psitrial.service.web.design.form.steps import row_title

_SIDES = {"higher": "_least", "lower": "_most"}


def follow_directions(sheet: Sheet, before: Sheet) -> Iterator[str]:
    """A requirement of benefit points the way that its endpoint is better. Says which were turned round."""
    requirements = At(sheet, "").rows("constraints")
    for at in requirements:
        was, key = At(before, at.prefix), at("endpoint")
        old, new = (_SIDES.get(At(each, f"endpoints.{key}")("better")) for each in (before, sheet))
        is_range = len({other("side") for other in requirements if other("endpoint") == key}) > 1
        if not new or at("side") != was("side"):
            continue
        if key != was("endpoint") and not at("limit"):
            sheet.values[f"{at.prefix}.side"] = new
        elif at("side") == old != new and not is_range:
            sheet.values[f"{at.prefix}.side"] = new
            if against := " against the control" * bool(at("versus")):
                _mirror_limit(at)
            yield (
                f"{row_title('constraints', at)} is turned round too: {sheet.name('endpoints', key)} must "
                f"now be at {new[1:]} {at('limit') or 'its limit'}{against}. "
                "Check it, and the scenarios' values."
            )


def _mirror_limit(at: At) -> None:
    with suppress(ValueError, ZeroDivisionError):  # the review says what is wrong with it
        limit = typed.number(at("limit"))
        mirrored = 1 / limit if at.family.log or at("scale") else 0 - limit
        at.sheet.values[f"{at.prefix}.limit"] = f"{mirrored:.6g}"
