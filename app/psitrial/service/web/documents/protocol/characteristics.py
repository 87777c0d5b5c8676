"""The protocol's operating characteristics, from the studies of this very design in its present scenarios."""

from collections.abc import Iterator

from psitrial.definition.phrases import counted, number
from psitrial.engine.statuses import STATUS_NAMES
from psitrial.methods.staged.multiplicity import is_familywise
from psitrial.reports.blocks import Block, Entry, Picture, Section, Table, Text
from psitrial.service.jobs.attached import Study
from psitrial.service.web.design.departures import departures
from psitrial.service.web.design.figures import stale_text
from psitrial.service.web.design.reports import Findings, chance, time_unit, truths
from psitrial.service.web.documents.protocol.plan import Plan
from psitrial.simulations.report import ArmReport, ScenarioReport
from psitrial.simulations.scenarios.scenario import Scenario

_TITLE = "Operating characteristics"
_TABLED_LOOKS = 4


def characteristics(plan: Plan) -> Section:
    figures = plan.figures
    if not figures.best:
        missing = (
            "No finished study has this design and its scenarios as they now stand. Simulate it, and its"
            " figures will appear here."
        )
        return Section(_TITLE, [Text(missing, "alert")])
    method = (
        f"Trials were simulated {plan.cite('morris')} by the software that will run this one, with the same"
        " allocation, looks and safety rules. All participants in this section are simulated."
    )
    if plan.definition.stops == "advised":
        method += " A simulated trial follows every look's advice at once."
    if not plan.design.goal.simultaneous:
        method += " A false claim here is an arm that is selected wrongly"
        method += (
            ", or a dose response that is shown where there is none." if plan.design.dose_response else "."
        )
    if not is_familywise(plan.definition.multiplicity):
        method += " Its rate is over all the arms together, which δ does not bound."
    blocks: list[Block] = [Text(method)]
    if stale := stale_text(figures):
        blocks.append(Text(stale, "alert"))
    plots = []
    for study in figures.studies:
        if shown := [figure for figure in figures.best if figure.study is study]:
            blocks += _study(plan, study, [(figure.scenario, figure.result) for figure in shown])
        design = study.designs[figures.of(study)[0].place]
        plots.append(Findings(study).power_plot(design, figures.names_in(study)))
    if plot := next(filter(None, plots), None):
        blocks.append(
            Picture([plot], "Figure 1. Power, the chance of meeting the goal, against the trial's size.")
        )
    rows = [
        [study.id, study.ended_at[:10], f"{study.report.runs:,}", str(study.report.seed), _versions(study)]
        for study in figures.studies
    ]
    table = Table(["Study", "Finished", "Runs", "Seed", "Versions"], rows, (0, 1, 4))
    blocks += plan.table("The studies of this design", table)
    notes = ["The same seed, versions and name of a scenario give the same figures."]
    notes += [
        f"“{f.scenario.name}” was run as “{f.run_as}”." for f in figures.best if f.run_as != f.scenario.name
    ]
    return Section(_TITLE, [*blocks, Text(" ".join(notes), "note")])


def _versions(study: Study) -> str:
    software = (f"{name} {version}" for name, version in study.report.versions.items())
    return f"Rules {study.report.rules_version}; {', '.join(software)}"


def _study(plan: Plan, study: Study, pairs: list[tuple[Scenario, ScenarioReport]]) -> Iterator[Block]:
    source = f"{counted(study.report.runs, 'run')} of each scenario, in study {study.id}"
    has_duration = any(result.duration for _, result in pairs)
    head = ["Scenario", "Right", "Wrong", "No answer", "False claim", "Participants", "Duration"]
    yield from plan.table(
        f"How the trial ends ({source})", Table(head, [_ending(result) for _, result in pairs])
    )
    yield Text(
        "Right: the goal is met with a true answer. Wrong: the trial ends with a false claim, or selects"
        " wrongly. No answer: it is inconclusive, which is the good outcome where no arm works. Under each"
        " chance is its Monte Carlo standard error, and under the false claims their upper 95% bound."
        " Participants are the mean, with the 10th to the 90th centile."
        + (f" Duration is a mean, in {time_unit(plan.definition)}." if has_duration else ""),
        "note",
    )
    if 1 < len(plan.definition.looks or ()) <= 2 * _TABLED_LOOKS:
        numbers = range(1, len(plan.definition.looks or ()))
        rows = [
            [
                result.name,
                *(chance(result.looks[min(n, len(result.looks)) - 1].stopped_rate) for n in numbers),
            ]
            for _, result in pairs
        ]
        yield from plan.table(
            "The chance of stopping early", Table(["Scenario", *(f"By look {n}" for n in numbers)], rows)
        )
    names = plan.definition.endpoint_names
    for scenario, result in pairs:
        arms = [
            [
                arm.name,
                *truths(plan.definition, arm),
                chance(arm.kept_rate),
                *_selection(plan, arm),
                number(arm.participants.mean),
            ]
            for arm in result.arms
        ]
        table = Table(
            ["Arm", *(f"True {name}" for name in names), "Kept", "Selected", "Or best guess", "Participants"],
            arms,
        )
        yield from plan.table(f"Each arm under “{scenario.name}”", table)
        if result.selection and result.selection.in_words:
            yield Text(result.selection.in_words, "note")
        if result.target_dose:
            yield Text(result.target_dose.in_words, "note")
        if lines := departures(scenario):
            yield Text(f"This scenario also assumes the following. {'. '.join(lines)}.", "note")
    guess = " Or best guess: selected, or else named without proof." if plan.design.goal.guesses else ""
    kept = "Kept: it survives every selection, or is acceptable by then. " if plan.definition.keep else ""
    yield Text(f"{kept}Selected: the share of trials in which the rule selects the arm.{guess}", "note")


def _ending(result: ScenarioReport) -> list[str | Entry]:
    def rate(name: str) -> str | Entry:
        found, error = getattr(result, f"{name}_rate"), getattr(result, f"{name}_rate_error")
        return "–" if found is None else Entry(f"{found:.1%}", f"± {100 * error:.1f}")

    size = result.participants
    return [
        result.name,
        *map(rate, ("right", "wrong", "no_answer")),
        Entry(f"{result.false_claim_rate:.1%}", f"≤ {result.false_claim_bound:.1%}"),
        Entry(f"{size.mean:,.0f}", f"{size.p10:,} to {size.p90:,}"),
        number(result.duration.mean) if result.duration else "–",
    ]


def _selection(plan: Plan, arm: ArmReport) -> list[str]:
    if arm.status_rates.get("control"):
        return ["–", "–"]
    shown = arm.status_rates.get(STATUS_NAMES[plan.design.goal.selects], 0)
    return [chance(shown), chance(arm.selected_rate) if plan.design.goal.guesses else "–"]
