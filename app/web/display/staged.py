"""The sections on planned looks, and on contrasts, for pages and PDFs alike."""

from app.certificates.documents import Contrast
from app.design.boundaries import AS_PLANNED, PURPOSES, boundaries_of, look_heading
from app.design.definition import TrialDefinition
from app.design.phrases import listed, number
from app.design.translate import translate
from app.design.wording import Quantity, quantities
from app.web.display.blocks import Block, Entry, Picture, Section, Table, Text
from app.web.display.plots.staged import arm_against_boundaries
from app.web.display.presenting import Standing, sentence

_MOST_PLOTS, _ROWS_SHOWN, _MOST_ROWS = 8, 12, 200


def statistics(standing: Standing | None) -> Section | None:
    tests = [test for test in standing.result.tests if test.steps] if standing else []
    if not (standing and tests):
        return None
    by_arm = {row.arm.name: [test for test in tests if test.arm == row.arm.name] for row in standing.rows}
    arms = [name for name, own in by_arm.items() if own]
    drawn = [name for name in standing.definition.arm_names if name in arms[:_MOST_PLOTS]]
    caption = (
        "A claim is shown, for good, once its statistic reaches the dashed boundary of the same "
        "colour (a filled mark). For a rate, both are the scores of counts."
    )
    if len(arms) > len(drawn):
        caption += f" The first {_MOST_PLOTS} arms of the table are drawn."
    plots = [arm_against_boundaries(name, by_arm[name], standing.definition.looks or ()) for name in drawn]
    return Section("Each arm against its boundaries", [Picture(plots, caption)], "statistics")


def boundaries_section(definition: TrialDefinition) -> Section | None:
    if not definition.is_staged:
        return None
    table = boundaries_of(definition, translate(definition))
    everyone = [arm.name for arm in definition.arms if not arm.control]
    blocks: list[Block] = []
    for look in table.looks:
        rows = [
            [
                Entry(
                    sentence(claim.claim).rstrip("."), "" if claim.arms == everyone else listed(claim.arms)
                ),
                Entry(PURPOSES[claim.purpose]),
                Entry(claim.needs),
            ]
            for claim in look.claims
        ]
        blocks += [Text(look_heading(look), "strong"), Table(["Claim", "To", "It takes"], rows, (0, 1, 2))]
    return Section("Boundaries", [*blocks, Text(AS_PLANNED, "note")], "boundaries")


def contrasts(standing: Standing | None) -> Section | None:
    if standing is None or not (found := standing.result.contrasts[:_MOST_ROWS]):
        return None
    measures = {quantity.name: quantity for quantity in quantities(standing.definition)}
    has_bounds = any(contrast.bound is not None for contrast in found)
    rows = [
        [
            Entry(contrast.arm, f"against {contrast.versus}"),
            Entry(
                contrast.endpoint,
                f"adjusted for {listed(contrast.adjusted_for)}" if contrast.adjusted_for else "",
            ),
            _estimate(contrast, measures[contrast.endpoint]),
            Entry("<0.001" if contrast.p_value < 0.001 else number(contrast.p_value, 2)),
            *([_bound(contrast, measures[contrast.endpoint])] if has_bounds else []),
        ]
        for contrast in found
    ]
    bound = "Large-sample bound" if standing.result.status_guarantee == "large-sample" else "Proven bound"
    head = ["Arm", "Endpoint", "Difference", "p", *([bound] if has_bounds else [])]
    note = (
        "The 95% intervals and two-sided p-values are the ordinary analysis, which ignores the design. "
        "They prove nothing."
    )
    if len(found) < len(standing.result.contrasts):
        note += f" These are the first {_MOST_ROWS}; the certificate's JSON has them all."
    return Section(
        "Contrasts", [Table(head, rows, (0, 1), shown=_ROWS_SHOWN), Text(note, "note")], "contrasts"
    )


def _estimate(contrast: Contrast, quantity: Quantity) -> Entry:
    estimate, low, high = (
        _signed(value, quantity) for value in (contrast.estimate, contrast.low, contrast.high)
    )
    return Entry(estimate + _unit(quantity), f"{low} to {high}")


def _bound(contrast: Contrast, quantity: Quantity) -> Entry:
    if contrast.bound is None:
        return Entry("–")
    return Entry(f"{contrast.bound_direction} {_signed(contrast.bound, quantity)}")


def _signed(value: float, quantity: Quantity) -> str:
    if quantity.scale.log:
        return f"× {number(value)}"
    size = number(abs(100 * value if quantity.is_rate else value))
    return f"{'−' if value < 0 else '+' if value else ''}{size}"


def _unit(quantity: Quantity) -> str:
    return " points" if quantity.is_rate else f" {quantity.family.unit}".rstrip()
