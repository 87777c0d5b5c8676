"""The final report's sections on who took part: the participant flow, and baseline values."""

from collections.abc import Callable, Iterator

from psitrial.certificates.history import event_text
from psitrial.records.final.documents import FinalFlow
from psitrial.reports.baseline import baseline_rows
from psitrial.reports.blocks import Block, Bullets, Entry, Folded, PaperOnly, Part, Picture, Section, Text
from psitrial.reports.final.shown import Row, Shown, evenly, tables
from psitrial.reports.plots.consort import ARMS_ACROSS, Box, Line, consort_diagram

_MOST_ARMS_DRAWN = 12


def flow(shown: Shown) -> Section:
    arms, report = shown.report.flow, shown.report
    boxes = [list(_boxes(shown, arm)) for arm in arms]
    lines = [[line for box in own for line in box if line.n is not None] for own in boxes]
    rows: list[Row] = [
        [Entry(alike[0].words, within=alike[0].within), *(f"{n:,}" for n in (*counts, sum(counts)))]
        for alike in zip(*lines, strict=True)
        if any(counts := [line.n or 0 for line in alike]) or not alike[0].within
    ]
    notes = [
        "An indented line counts some of those above it.",
        "The overrun enrolled after the data of their arm's last look.",
        "Someone with several major deviations is counted under the first.",
        "The numbers who were screened are not recorded here."
        if report.filing
        else "A file does not say who withdrew.",
    ]
    counted = list(tables(["Participants", *(arm.name for arm in arms), "All"], rows))
    blocks: list[Block] = [Text("There are too many arms for a CONSORT diagram.", "note"), *counted]
    if len(arms) <= _MOST_ARMS_DRAWN:
        blocks = [*_diagram(shown, boxes), Folded("As a table, with the totals", counted)]
    blocks.append(Text(" ".join(notes), "note"))
    history = sorted((event for arm in report.account.arms for event in arm.history), key=lambda e: e.look)
    # The last look ends the trial, so that it closed an arm is no news.
    if events := [
        e for e in history if (e.action, e.cause, e.look) != ("closed", "look", report.result.look)
    ]:
        blocks.append(Bullets([event_text(event) for event in events]))
    return Section("Participant flow", blocks, "flow")


def _boxes(shown: Shown, arm: FinalFlow) -> Iterator[Box]:
    """Every arm has the same lines."""

    def among(counts: dict[str, int], words: Callable[[str], str] = str) -> list[Line]:
        return [Line(words(name), count, within=True) for name, count in counts.items()]

    yield [Line(arm.name), Line("Randomised", arm.randomised), *among({"in error, and voided": arm.voided})]
    if shown.report.filing:
        yield [
            Line("Follow-up"),
            Line("Withdrew", sum(arm.withdrawn.values())),
            *among(arm.withdrawn),
            Line("Did not withdraw", arm.stayed),
            *among({"a value pending": arm.pending}),
        ]
    yield [
        Line("Protocol deviations"),
        Line("Major deviation", sum(arm.major_deviations.values())),
        *among(arm.major_deviations),
        Line("Minor deviation only", arm.minor_deviations),
    ]
    lacking = {name: arm.as_randomised - count - arm.imputed[name] for name, count in arm.with_value.items()}
    yield [
        Line("Analysed"),
        Line("As randomised", arm.as_randomised),
        *among(lacking, lambda name: f"{shown.heading(name)} missing"),
        *among(arm.imputed, "{} imputed".format),
        Line("Per protocol", arm.per_protocol),
        Line(f"In the {shown.conclusion}", arm.concluded_on),
        Line(f"Not in the {shown.conclusion}", arm.overrun + arm.excluded),
        *among({"overrun": arm.overrun, "major deviation": arm.excluded}),
    ]


def _diagram(shown: Shown, boxes: list[list[Box]]) -> Iterator[Block]:
    arms = [[[line for line in box if line.n or not line.within] for box in own] for own in boxes]
    top = f"Randomised: {sum(arm.randomised for arm in shown.report.flow):,}"
    yield Part("documents/consort.html", top=top, arms=arms)
    for part in evenly(range(len(arms)), ARMS_ACROSS):
        which = f" (arms {part[0] + 1} to {part[-1] + 1} of {len(arms)})" if len(part) < len(arms) else ""
        yield PaperOnly(Picture([consort_diagram(top + which, [arms[n] for n in part])], "CONSORT diagram."))


def baseline(shown: Shown) -> Section:
    report = shown.report
    if not report.baseline_overall:
        return Section("Baseline", [Text("The trial recorded no baseline values.")], "baseline")
    sizes = [arm.as_randomised for arm in report.flow]
    rows: list[Row] = [
        [Entry("Participants"), *(Entry(f"{size:,}") for size in (*sizes, sum(sizes)))],
        *baseline_rows([*report.baseline.values(), report.baseline_overall]),
    ]
    note = "Everyone as randomised, without the voided. A percentage is of those whose value is known."
    return Section(
        "Baseline", [*tables(["Value", *report.baseline, "All"], rows), Text(note, "note")], "baseline"
    )
