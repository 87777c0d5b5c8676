"""The protocol's first sections: the design, the hypotheses, the size and the randomisation."""

from collections.abc import Iterator

from psitrial.certificates import guarantee
from psitrial.certificates.barring import AMONG_THE_ELIGIBLE
from psitrial.definition.covariates import Covariate
from psitrial.definition.eligibility import eligible_texts, factors_of
from psitrial.definition.pace import pace_text
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.parts.requirements import Constraint
from psitrial.definition.phrases import counted, listed, number, percent
from psitrial.definition.translate import method_of, method_words
from psitrial.definition.wording import Quantity, quantities
from psitrial.reports.blocks import Block, Bullets, Section, Table, Text
from psitrial.reports.design import DOSE_ORDER, aim, arms, assumed_sd, constraint_texts, endpoint_notes
from psitrial.reports.presenting import cohort_word, sentence
from psitrial.reports.search import asked
from psitrial.service.web.design.departures import departures
from psitrial.service.web.design.reports import Findings, behaviour, shortfall, truths
from psitrial.service.web.design.variants import is_resized
from psitrial.service.web.documents.protocol.plan import Plan
from psitrial.simulations.report import ScenarioReport
from psitrial.simulations.scenarios.offered import is_offered, nothing_works
from psitrial.simulations.scenarios.scenario import Scenario

_ARMS_IN_A_SENTENCE = 8


def overview(plan: Plan) -> Section:
    definition = plan.definition
    kind = method_words(definition).kind_of_trial(definition)
    opening = (
        f"This is a randomised, {'blinded, ' if definition.blinded else ''}parallel-group, {kind} trial "
        f"with {counted(len(definition.arms), 'arm')}."
    )
    blocks: list[Block] = [Text(f"{opening} {arms(definition)} {method_words(definition).size(definition)}")]
    if definition.dose_order:
        blocks.append(Text(sentence(DOSE_ORDER)))
    ratios = {arm.ratio for arm in definition.arms} != {1}
    rows = [
        [
            arm.name,
            "Control" if arm.control else "Candidate",
            str(arm.ratio) if ratios else "–",
            f"{cap:,}" if (cap := method_of(definition).planned_size(definition, arm)) else "–",
        ]
        for arm in definition.arms
    ]
    most = "Planned participants" if definition.strata or plan.design.restricted else "Most participants"
    blocks += plan.table("Arms", Table(["Arm", "Role", "Ratio", most], rows, (0, 1)))
    pairs = zip(definition.declared_endpoints, quantities(definition), strict=False)
    head = ["Endpoint", "Summarised by", "Better", "Assumed SD", "Margin", "Notes"]
    blocks += plan.table("Endpoints", Table(head, [_endpoint(plan, *pair) for pair in pairs], range(6)))
    if definition.baseline:
        rows = [_covariate(plan, covariate) for covariate in definition.baseline]
        blocks += plan.table("Baseline values", Table(["Covariate", "Values", "Used for"], rows, range(3)))
    return Section("Design", blocks)


def _covariate(plan: Plan, covariate: Covariate) -> list[str]:
    uses = ["stratification"] if covariate.name in plan.definition.strata else []
    uses += [f"adjusting {e.name}" for e in plan.definition.endpoints if covariate.name in e.adjust_for]
    uses += ["subgroups"] if covariate.name in plan.definition.subgroups else []
    uses += ["eligibility for an arm"] if covariate in factors_of(plan.definition) else []
    kind = "Any site" if covariate.is_category else "A number, by its log" if covariate.log else "A number"
    if covariate.range:
        ends = zip(("from", "up to"), covariate.range, strict=True)
        kind += "".join(f", {word} {number(end, 6)}" for word, end in ends if end is not None)
    return [covariate.name, ", ".join(covariate.levels or [kind]), "; ".join(uses) or "description only"]


def _endpoint(plan: Plan, endpoint: Endpoint, quantity: Quantity) -> list[str]:
    return [
        endpoint.name,
        quantity.average.capitalize(),
        "Not compared" if endpoint.better == "neither" else endpoint.better.capitalize(),
        assumed_sd(endpoint, quantity) if endpoint.sd else "–",
        quantity.size(endpoint.margin, 6) if endpoint.margin else "–",
        " ".join(map(sentence, endpoint_notes(plan.definition, endpoint, quantity))) or "–",
    ]


def hypotheses(plan: Plan) -> Section:
    definition = plan.definition
    delta = f"The error rate that is allowed is δ = {number(definition.delta, 6)}."
    risk = guarantee.of_design(definition, plan.design)
    blocks: list[Block] = [Text(f"The trial {aim(definition)}. {risk} {delta}")]
    if definition.constraints:
        measures = [quantities(definition)[m] for m in plan.design.problem.constrained]
        rows = [
            [text[0].upper() + text[1:] if constraint.weights else text, _null(constraint, measure)]
            for text, constraint, measure in zip(
                constraint_texts(definition), definition.constraints, measures, strict=True
            )
        ]
        every = (
            f"every one of these null hypotheses is rejected {plan.cite('berger')}"
            if len(rows) > 1
            else ("this null hypothesis is rejected")
        )
        blocks.append(
            Text(
                f"An arm is acceptable only if, for that arm, {every}. All tests are one-sided. The "
                "certificate calls these requirements constraints."
            )
        )
        blocks += plan.table("Requirements", Table(["Requirement", "Null hypothesis"], rows, (0, 1)))
        if any(constraint.tolerance for constraint in definition.constraints):
            blocks.append(
                Text("A tolerance is how far past its limit an acceptable arm may truly be.", "note")
            )
    if not plan.design.problem.comparison.alone:
        compared = listed([quantities(definition)[m].name for m in plan.design.problem.compared], 12)
        blocks.append(
            Text(
                f"Candidates are compared in pairs, on {compared}. Each ordered pair has two null hypotheses:"
                " that the first is worse than the second by the margin or more, and that it is no better."
            )
        )
    return Section("Objective and hypotheses", blocks)


def _null(constraint: Constraint, quantity: Quantity) -> str:
    slack, bound = constraint.tolerance, "or less" if constraint.side > 0 else "or more"
    if quantity.scale.log:
        edge = constraint.limit / (slack or 1) ** constraint.side
    else:
        edge = round(constraint.limit - constraint.side * (slack or 0), 12)
    if not quantity.family.is_transitive:
        chance = (
            f"The chance that a participant's {quantity.name} is higher than a control's, ties counting half,"
        )
        return f"{chance} is {percent(0.5 + edge, 6)} {bound}."
    what = (
        f"The true {quantity.name}" if constraint.scale else f"The true {quantity.average} of {quantity.name}"
    )
    if not constraint.versus:
        return f"{what} is {quantity.level(edge, 6)} {bound}."
    if quantity.scale.log:
        return f"{what}, as a ratio to the control's, is {number(edge, 6)} {bound}."
    if not edge:
        return f"{what} is no {'higher' if constraint.side > 0 else 'lower'} than the control's."
    return f"{what}, less the control's, is {'−' if edge < 0 else ''}{quantity.size(edge, 6)} {bound}."


def sample_size(plan: Plan) -> Section:
    lines = [f"At most {plan.definition.max_participants:,} participants will be enrolled."]
    if not (figures := plan.figures.best):
        return Section("Sample size", [Text(f"{lines[0]} No simulation of this design justifies that yet.")])
    results = [figure.result for figure in figures]
    hoped = [figure.result for figure in figures if not nothing_works(plan.definition, figure.scenario)]
    lines += [*_search(plan), *_chosen_by_search(plan)]
    lines += behaviour(plan.definition, figures[0].summary, results, hoped, "The design")
    own = [figure for figure in figures if not is_offered(figure.scenario.name)] or figures
    assumed = [_assumed(plan, figure.scenario, figure.result) for figure in own]
    return Section("Sample size", [Text(" ".join(lines)), Bullets(assumed)])


def _search(plan: Plan) -> Iterator[str]:
    """One that found this design, in scenarios that all still stand."""
    best = {figure.scenario.name: figure.result for figure in plan.figures.best}
    for study in plan.figures.studies:
        sizing, names = study.report.sizing, plan.figures.names_in(study)
        if not sizing or sizing.max_participants != plan.definition.max_participants:
            continue
        design, sized_for = study.designs[plan.figures.of(study)[0].place], Findings(study).sized_for
        if is_resized(design, study.request.trial) and all(n in names for n in sized_for):
            where = listed([f"“{names[n]}”" for n in sized_for], 12)
            yield (
                f"A search by simulation (study {study.id}) found this to be the smallest size that meets the"
                f" goal with a probability of at least {percent(sizing.probability)} under {where}. The"
                " figures here come from fresh runs, and differ from the search's by Monte Carlo error."
            )
            yield from shortfall([best[names[n]] for n in sized_for], sizing.probability)
            return


def _chosen_by_search(plan: Plan) -> Iterator[str]:
    """One that listed this design, in scenarios that all still stand."""
    figures = plan.figures
    best = {figure.scenario.name: figure.result for figure in figures.best}
    for study in figures.studies:
        search, names = study.report.search, figures.names_in(study)
        if search and figures.of(study)[0].place and not figures.state(study):
            run_as = enumerate(study.report.scenarios)
            hoped = [names[n] for n, each in run_as if each.name in search.scenarios]
            yield (
                f"A search by simulation (study {study.id}) tried {counted(search.designs_tried, 'design')}"
                f" {asked(search)}, which differed only in their looks, stopping boundaries, allocation"
                " ratios and selection of arms. This one was chosen from its short list, which weighed the"
                f" sample size against the power under {listed([f'“{name}”' for name in hoped], 12)}. The"
                " figures here come from fresh runs."
            )
            yield from shortfall([best[name] for name in hoped], search.power or 0)
            return


def _assumed(plan: Plan, scenario: Scenario, result: ScenarioReport) -> str:
    """A size is justified by the effects that it assumes."""
    if len(result.arms) > _ARMS_IN_A_SENTENCE:
        return (
            f"“{scenario.name}” assumes the true values that are tabled with the operating characteristics."
        )
    columns = zip(*(truths(plan.definition, arm) for arm in result.arms), strict=True)
    means = "; ".join(
        f"{name} {listed(column, len(column))}"
        for name, column in zip(plan.definition.endpoint_names, columns, strict=True)
    )
    opening = f"“{scenario.name}” assumes these true values, in the order of the arms: {means}"
    return f"{'. '.join([opening, *departures(scenario)])}."


def randomisation(plan: Plan) -> Section:
    definition = plan.definition
    blocks: list[Block] = [Text(" ".join(_allocation(plan)))]
    if limited := eligible_texts(definition):
        drawn = (
            "A site may also exclude arms for one participant. Both are recorded before the draw, which is "
            "among the arms that are left. Someone with fewer than two is not enrolled."
        )
        blocks.append(Text(" ".join([*limited, drawn, AMONG_THE_ELIGIBLE])))
    guessed = (figure.summary.guessability for figure in plan.figures.best)
    if guessability := next(filter(None, guessed), None):
        blocks.append(
            Text(
                "Someone who knew every earlier allocation, and named the arm that is furthest behind, would"
                f" be right for {guessability.rate:.0%} of participants, and for"
                f" {guessability.at_cohort_end:.0%} of those who end a {cohort_word(definition)}. Chance"
                f" alone gives {guessability.chance:.0%}."
            )
        )
    if not plan.design.external and (pause := method_words(plan.definition).pause(plan.definition)):
        blocks.append(Text(f"{pace_text(definition)} {pause}".lstrip()))
    if definition.criteria:
        blocks += [
            Text("No one is allocated until the site has confirmed each of these."),
            Bullets(definition.criteria),
        ]
    if definition.approval:
        blocks.append(
            Text("A second person signs this design before enrolment begins, and signs each amendment.")
        )
    blinding = [
        (
            "Sites are given a code for each participant, and never the arm. The pharmacy can read the arms."
            " Unblinding a participant in an emergency needs a reason."
            if definition.blinded
            else "The system does not blind: a site is told each participant's arm once they are allocated."
        ),
        "Interim results are open only to the statisticians, the safety board and the system's admin.",
        "Every allocation, correction, unblinding and reading of interim results is kept in an audit trail.",
    ]
    return Section("Randomisation and blinding", [*blocks, Bullets(blinding)])


def _allocation(plan: Plan) -> Iterator[str]:
    definition, design = plan.definition, plan.design
    if definition.allocation == "external":
        yield (
            "Another system randomises, and supplies each participant's arm and place in the order of"
            " enrolment."
        )
        if definition.strata:
            yield f"It stratifies by {listed(definition.strata, 20)}."
        yield "[Describe its method here.]"
        return
    yield (
        "Participants are allocated centrally, one at a time. Coming allocations are concealed from everyone."
    )
    yield from method_words(definition).allocation(definition, design, plan.cite)
