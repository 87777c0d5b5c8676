"""The final report's sections on outcomes: the conclusion, each endpoint, and the harms."""

from collections.abc import Iterator, Sequence

from psitrial.certificates.documents.result import Contrast
from psitrial.definition.phrases import listed, number
from psitrial.definition.wording import events_of
from psitrial.records.final.documents import ArmEstimates, FinalAnalysis
from psitrial.reports.blocks import Block, Bullets, Entry, Section, Text, WordyTable
from psitrial.reports.contrasts import adjusted_blocks
from psitrial.reports.final.figures import Figures, p_text, ratio_text
from psitrial.reports.final.shown import Row, Shown, tables
from psitrial.reports.presenting import cohort_word

_ROWS_SHOWN = 12
# A column's cells, by the words of their rows.
Column = dict[str, Entry]


def conclusion(shown: Shown) -> Section:
    standing = shown.standing
    rows: list[Row] = [[row.arm.name, Entry(row.mark.label, row.note), row.reason] for row in standing.rows]
    blocks: list[Block] = [
        WordyTable(["Arm", "Status", "Reason"], rows, (0, 1, 2), shown=_ROWS_SHOWN, shares=(1.2, 1, 4)),
        Text(standing.brackets, "note"),
        Bullets(shown.report.meaning),
    ]
    return Section(f"The conclusion of the {shown.conclusion}", blocks, "conclusion")


def primary(shown: Shown) -> Iterator[Section]:
    report = shown.report
    analyses = [report.concluded, *(report.all_data[each] for each in shown.populations)]
    for place, name in enumerate(report.primary):
        figures = shown.figures[name]
        rows = _side_by_side([_column(figures, analysis) for analysis in analyses])
        # Levels have no figure of their own without a control.
        has_means = any(arm.estimates[name].mean is not None for arm in report.concluded.arms)
        blocks: list[Block] = [
            *tables(
                [figures.quantity.average.capitalize() if has_means else "Arm", *shown.analyses_head],
                rows,
                most=3,
            ),
            Text(" ".join(_notes(shown, figures, analyses, is_first=not place)), "note"),
        ]
        if claimed := [c for c in report.result.contrasts if c.words and c.endpoint == name]:
            blocks += adjusted_blocks(claimed, shown.measures, report.result)
        yield Section(f"Primary analysis: {shown.heading(name)}", blocks, f"primary-{place + 1}")


def _side_by_side(columns: Sequence[Column]) -> list[Row]:
    labels = dict.fromkeys(label for column in columns for label in column)
    return [[label, *(column.get(label, "–") for column in columns)] for label in labels]


def _column(figures: Figures, analysis: FinalAnalysis) -> Column:
    name = figures.quantity.name
    sizes = {arm.name: arm.estimates[name].n for arm in analysis.arms}
    return {arm.name: _estimate(arm, figures) for arm in analysis.arms} | {
        f"{each.arm} against {each.versus}": _contrast(each, figures, sizes)
        for each in analysis.contrasts
        if each.endpoint == name
    }


def _estimate(arm: ArmEstimates, figures: Figures) -> Entry:
    found = arm.estimates[figures.quantity.name]
    mark = "*" if found.interval == "simultaneous" else ""
    events = "" if found.events is None else f"; {found.events:,} events"
    events += "" if found.exposure is None else f" in an exposure of {number(found.exposure, 4)}"
    return Entry(
        figures.level(found.mean, found.low, found.high) + mark,
        f"n = {found.n:,} of {arm.participants:,}{events}",
    )


def _contrast(found: Contrast, figures: Figures, sizes: dict[str, int]) -> Entry:
    notes = [p_text(found.p_value)]
    if found.ratio_low is not None:
        ratio = ratio_text(found.ratio, found.ratio_low, found.ratio_high)
        notes.append(f"{figures.quantity.family.ratio_name} {ratio}")
    if found.n is not None and (found.n, found.n_versus) != (sizes[found.arm], sizes[found.versus]):
        notes.append(f"n = {found.n:,} and {found.n_versus:,}")
    return Entry(figures.difference(found.estimate, found.low, found.high), "; ".join(notes))


def _notes(
    shown: Shown, figures: Figures, analyses: Sequence[FinalAnalysis], *, is_first: bool
) -> Iterator[str]:
    name = figures.quantity.name
    contrasts = [each for analysis in analyses for each in analysis.contrasts if each.endpoint == name]
    if is_first:
        yield (
            f"The conclusion rests on the {shown.conclusion} alone. The other columns repeat its analysis "
            "with the overrun, in both populations. n is the number with a value, imputed ones included. "
            "Intervals are at 95% and p-values are two-sided, and neither is adjusted for multiplicity or "
            "interim looks."
        )
    if contrasts:
        shared = f"the {cohort_word(shown.definition)}s that two arms shared"
        yield f"A comparison is a {figures.kind_of_difference}, from {shared}."
    if any(each.ratio_low is not None for each in contrasts):
        yield f"The {figures.quantity.family.ratio_name} has no covariates, and the p-value is not its own."
    if any(endpoint.name == name and endpoint.visits for endpoint in shown.definition.endpoints):
        yield "The mixed model also uses those who have only other visits."
    if adjustment := _adjustment(contrasts):
        yield f"Comparisons are adjusted for {adjustment}. The arms' own figures are not."
    if any(arm.estimates[name].interval == "simultaneous" for arm in analyses[0].arms):
        yield "An interval with * instead holds together with every claim."


def _adjustment(contrasts: Sequence[Contrast]) -> str:
    """The covariates of one endpoint's comparisons. Empty if they have none."""
    covariates = list(dict.fromkeys(name for each in contrasts for name in each.adjusted_for))
    but = "" if all(each.adjusted_for for each in contrasts) else ", where that fit could be made"
    return f"{listed(covariates, 20)}{but}" if covariates else ""


def secondary(shown: Shown) -> Section:
    report, title = shown.report, "Secondary endpoints"
    if not report.secondary:
        return Section(title, [Text("The trial has none.")], "secondary")
    each, everyone = [shown.figures[name] for name in report.secondary], report.all_data["as-randomised"]
    rows = _side_by_side([_column(figures, everyone) for figures in each])
    head = [f"{f.quantity.label}: {f.quantity.average}, and {f.kind_of_difference}" for f in each]
    note = (
        "All the data, as randomised, with 95% intervals and two-sided p-values. No claim is about these, "
        "and nothing here is adjusted for multiplicity."
    )
    adjusted: dict[str, list[str]] = {}
    for name in report.secondary:
        if adjustment := _adjustment([c for c in everyone.contrasts if c.endpoint == name]):
            adjusted.setdefault(adjustment, []).append(name)
    note += "".join(
        f" Comparisons of {listed(names)} are adjusted for {how}." for how, names in adjusted.items()
    )
    return Section(title, [*tables(["Arm", *head], rows, most=3), Text(note, "note")], "secondary")


def harms(shown: Shown) -> Section:
    report, enrolled = shown.report, {arm.name: arm.as_randomised for arm in shown.report.flow}
    found = {(harm.endpoint, harm.arm): harm for harm in report.account.harms}
    unknown = "Adverse events that are not endpoints of the trial are not recorded here."
    if not found:
        return Section("Harms", [Text(f"No endpoint counts those who had a harm. {unknown}")], "harms")

    def cell(endpoint: str, arm: str) -> Entry:
        harm = found[endpoint, arm]
        share, lacking = f" ({harm.events / harm.n:.1%})" if harm.n else "", enrolled[arm] - harm.n
        return Entry(f"{harm.events:,} of {harm.n:,}{share}", f"{lacking:,} with no value" if lacking else "")

    rows: list[Row] = [
        [events_of(shown.definition, endpoint), *(cell(endpoint, arm) for arm in enrolled)]
        for endpoint in dict.fromkeys(endpoint for endpoint, _ in found)
    ]
    note = (
        "Everyone as randomised, whether or not they kept to the protocol. Only events that were reported "
        f"are counted, so a missing value is never imputed. {unknown}"
    )
    return Section(
        "Harms", [*tables(["Participants with", *enrolled], rows, most=4), Text(note, "note")], "harms"
    )
