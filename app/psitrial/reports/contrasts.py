"""The section on contrasts, for pages and PDFs alike: the ordinary figures, and then the adjusted ones."""

from collections.abc import Mapping, Sequence

from psitrial.certificates.barring import AMONG_THE_ELIGIBLE, has_barred
from psitrial.certificates.documents.result import Contrast, Result
from psitrial.definition.phrases import listed, number, percent
from psitrial.definition.wording import Quantity, quantities
from psitrial.methods.staged.multiplicity import is_familywise
from psitrial.reports.blocks import Block, Entry, Section, Table, Text
from psitrial.reports.presenting import Standing, cohort_word

_ROWS_SHOWN, _MOST_ROWS = 12, 200


def contrasts_section(standing: Standing | None) -> Section | None:
    if standing is None or not (found := standing.result.contrasts[:_MOST_ROWS]):
        return None
    measures = {quantity.name: quantity for quantity in quantities(standing.definition)}
    has_bounds = any(contrast.bound is not None for contrast in found)
    has_ratios = any(contrast.ratio_low is not None for contrast in found)
    rows = [
        [
            Entry(contrast.arm, _against(contrast)),
            Entry(
                measures[contrast.endpoint].label,
                f"adjusted for {listed(contrast.adjusted_for)}" if contrast.adjusted_for else "",
            ),
            difference_entry(contrast.estimate, contrast.low, contrast.high, measures[contrast.endpoint]),
            *([ratio_entry(contrast)] if has_ratios else []),
            p_value_entry(contrast.p_value),
            *([_bound(contrast, measures[contrast.endpoint])] if has_bounds else []),
        ]
        for contrast in found
    ]
    bound = "Large-sample bound" if standing.result.status_guarantee == "large-sample" else "Proven bound"
    head = [
        "Arm",
        "Endpoint",
        "Difference",
        *(["Ratio"] if has_ratios else []),
        "p",
        *([bound] if has_bounds else []),
    ]
    note = (
        "The 95% intervals and two-sided p-values are not adjusted for multiplicity or interim looks. "
        "They prove nothing."
    )
    if has_ratios:
        kinds = (measures[each.endpoint].family.ratio_name for each in found if each.ratio_low is not None)
        which = " or the ".join(dict.fromkeys(kinds))
        note += f" A ratio is the {which}, with no covariates. The p-value is that of the difference."
    if found[0].n is not None:
        note = (
            f"Two arms are compared only in the {cohort_word(standing.definition)}s that they shared. {note}"
        )
    if has_barred(standing.definition, standing.result):
        note = f"{AMONG_THE_ELIGIBLE} {note}"
    if len(found) < len(standing.result.contrasts):
        note += f" These are the first {_MOST_ROWS}; the certificate's JSON has them all."
    blocks: list[Block] = [Table(head, rows, (0, 1), shown=_ROWS_SHOWN), Text(note, "note")]
    if adjusted := [contrast for contrast in found if contrast.words]:
        blocks += adjusted_blocks(adjusted, measures, standing.result)
    return Section("Contrasts", blocks, "contrasts")


def adjusted_blocks(
    found: Sequence[Contrast], measures: Mapping[str, Quantity], result: Result
) -> list[Block]:
    rows = [
        [
            Entry(f"{contrast.arm} against {contrast.versus}", f"Claim for {contrast.words}"),
            _adjusted_estimate(contrast, measures[contrast.endpoint]),
            p_value_entry(contrast.adjusted_p_value, 3),
        ]
        for contrast in found
    ]
    notes = []
    if any(contrast.adjusted_p_value is not None for contrast in found):
        notes.append(
            f"An adjusted p-value is one-sided, and is at most δ = {number(result.delta, 6)} exactly when "
            "its claim is shown."
        )
    if level := max(contrast.adjusted_level or 0 for contrast in found):
        notes.append(
            f"Each endpoint's intervals hold together, over all arms and looks, at {percent(level, 6)}."
            if is_familywise(result.multiplicity)
            else f"Each interval holds over all looks at {percent(level, 6)}. Like the p-values, they are "
            "not adjusted for the number of arms."
        )
    if any(contrast.adjusted_estimate_method == "conditionally-unbiased" for contrast in found):
        notes.append(
            "An arm that was kept to the last look has an estimate that is unbiased, given that it was kept "
            "(Cohen and Sackrowitz 1989; Bowden and Glimm 2008)."
        )
    if any(contrast.adjusted_estimate_method == "penalised-likelihood" for contrast in found):
        notes.append(
            "Where a claim is shown, its estimate is corrected for that selection by penalised likelihood "
            "(psitrial's own form of an idea of Marschner, Schou and Martin 2022). The correction can be "
            "large if it was only just shown."
        )
    head = ["Allowing for the design", "Adjusted difference", "Adjusted p"]
    return [Table(head, rows, (0,), shown=_ROWS_SHOWN), Text(" ".join(notes), "note")]


def _adjusted_estimate(contrast: Contrast, quantity: Quantity) -> Entry:
    low, high, ends = contrast.adjusted_low, contrast.adjusted_high, ""
    if low is not None and high is not None:
        ends = f"{_signed(low, quantity)} to {_signed(high, quantity)}"
    if contrast.adjusted_estimate is None:
        return Entry(ends + _unit(quantity) if ends else "–")
    return Entry(_signed(contrast.adjusted_estimate, quantity) + _unit(quantity), ends)


def p_value_entry(p_value: float | None, digits: int = 2) -> Entry:
    return Entry("–" if p_value is None else "<0.001" if p_value < 0.001 else number(p_value, digits))


def _against(contrast: Contrast) -> str:
    sizes = "" if contrast.n is None else f" (n = {contrast.n:,} and {contrast.n_versus:,})"
    return f"against {contrast.versus}{sizes}"


def difference_entry(estimate: float, low: float, high: float, quantity: Quantity) -> Entry:
    ends = f"{_signed(low, quantity)} to {_signed(high, quantity)}"
    return Entry(_signed(estimate, quantity) + _unit(quantity), ends)


def ratio_entry(contrast: Contrast) -> Entry:
    if contrast.ratio_low is None:
        return Entry("–")
    ratio, low, high = map(_factor, (contrast.ratio, contrast.ratio_low, contrast.ratio_high))
    return Entry(ratio, f"{low} to {high}")


def _factor(ratio: float | None) -> str:
    """A contrast on a log scale stands for no end by the widest that a float can."""
    return "∞" if ratio is None or ratio > 1e300 else "0" if ratio < 1e-300 else number(ratio)


def _bound(contrast: Contrast, quantity: Quantity) -> Entry:
    if contrast.bound is None:
        return Entry("–")
    return Entry(f"{contrast.bound_direction} {_signed(contrast.bound, quantity)}")


def _signed(value: float, quantity: Quantity) -> str:
    if quantity.scale.log:
        return f"× {_factor(value)}"
    size = number(abs(100 * value if quantity.is_rate else value))
    return f"{'−' if value < 0 else '+' if value else ''}{size}"


def _unit(quantity: Quantity) -> str:
    return " points" if quantity.is_rate else f" {quantity.family.unit}".rstrip()
