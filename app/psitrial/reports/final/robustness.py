"""The final report's sections on how well each claim stands: on all the data, and against missing values."""

from psitrial.definition.families.registry import RATE_RATIO
from psitrial.definition.phrases import listed, number
from psitrial.definition.wording import Quantity
from psitrial.records.final.documents import Agreement, ClaimCheck, Gap
from psitrial.reports.blocks import Block, Entry, Section, Text, WordyTable
from psitrial.reports.final.shown import Row, Shown

_ROWS_SHOWN, _MOST_ROWS = 12, 200
_AGREEMENTS: dict[Agreement | None, Entry] = {
    "interval": Entry("Agrees"),
    "estimate": Entry("Agrees less clearly", "the 95% interval reaches the limit"),
    "neither": Entry("Does not agree", "the estimate is past the limit", alarming=True),
    None: Entry("–"),
}


def on_all_data(shown: Shown) -> Section | None:
    if not (claims := shown.report.claims):
        return None
    rows: list[Row] = [
        [claim.words, *(_AGREEMENTS[claim.on_all_data[each]] for each in shown.populations)]
        for claim in claims[:_MOST_ROWS]
    ]
    head = ["Claim", *shown.analyses_head[1:]]
    note = (
        "The data agree with a claim if their whole 95% interval lies on its side of its limit. That is no "
        f"new test, and cannot undo the conclusion.{_cut(claims)}"
    )
    if shown.report.result.dose_response:
        note += " They agree with a dose response if its one-sided p is below 0.025."
    table = WordyTable(head, rows, range(3), shown=_ROWS_SHOWN)
    return Section("Each claim on all the data", [table, Text(note, "note")], "agreement")


def tipping_points(shown: Shown) -> Section:
    title, claims = "Missing values: tipping points", shown.report.claims
    if not claims:
        return Section(title, [Text("No claim is shown, so there is none to overturn.")], "tipping")
    if not (exposed := [claim for claim in claims if any(gap.missing for gap in claim.gaps)]):
        return Section(title, [Text("No value that a claim rests on is missing.")], "tipping")
    rows = [_row(claim, shown.measures[claim.endpoint]) for claim in exposed[:_MOST_ROWS]]
    head = ["Claim", "If only its own differ", "If only the comparator's do", "If both do"]
    width = 4 if any(len(claim.gaps) > 1 for claim in exposed) else 2
    opening = (
        "Each claim would be overturned if the missing values differed, on average, by this much from what "
        f"the analysis assumes. The counts are of those in the {shown.conclusion}."
    )
    note = (
        "A value that is left out is assumed to be like those of its arm, an imputed one to be the worse "
        "outcome, and a censored time to be like those of others still at risk. Moving the missing values "
        "moves the estimate and its confidence bound together, with the standard error kept as it is, so the "
        f"figures are approximate.{_cut(exposed)}"
    )
    if any(shown.heading(claim.endpoint) != claim.endpoint for claim in exposed):
        note += " A missing visit is instead assumed to be what the mixed model predicts from the others."
    if any(shown.measures[claim.endpoint].family.planned_days for claim in exposed):
        note += " A count that ended early is missing for the rest of its exposure, and only that part moves."
    if len(exposed) < len(claims):
        note += " The other claims have no missing value."
    table = WordyTable(head[:width], [row[:width] for row in rows], range(width), shown=_ROWS_SHOWN)
    blocks: list[Block] = [Text(opening), table, Text(note, "note")]
    return Section(title, blocks, "tipping")


def _row(claim: ClaimCheck, quantity: Quantity) -> Row:
    own, *other = (_gap(gap, quantity) for gap in claim.gaps)
    if not (other and all(gap.missing for gap in claim.gaps)):
        return [claim.words, own, other[0] if other else "–", "–"]
    both = "No values would" if claim.joint_shift is None else f"Each by {_size(claim.joint_shift, quantity)}"
    return [claim.words, own, *other, both]


def _gap(gap: Gap, quantity: Quantity) -> Entry:
    counts = f"{gap.missing:,} of {gap.analysed:,} missing in {listed(gap.arms)}"
    if gap.shift is None:
        return Entry("No values would" if gap.missing else "–", counts)
    return Entry(f"{gap.direction.capitalize()} by {_size(gap.shift, quantity)}", counts)


def _size(shift: float, quantity: Quantity) -> str:
    """Rates are compared by their ratio, but their values are moved by a difference."""
    if quantity.family is RATE_RATIO:
        return f"{number(100 * shift, 2)} percentage points"
    if quantity.scale.log and not quantity.family.has_sd:
        return f"{number(shift, 2)} in the {quantity.average}"
    return quantity.size(shift, 2)


def _cut(claims: list[ClaimCheck]) -> str:
    return (
        f" These are the first {_MOST_ROWS}; the report's JSON has them all." if claims[_MOST_ROWS:] else ""
    )
