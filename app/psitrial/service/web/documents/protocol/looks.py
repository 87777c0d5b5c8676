"""The protocol's section on the looks and their boundaries."""

from collections.abc import Iterator

from psitrial.definition.amendments import amendable
from psitrial.definition.boundaries import Boundaries, boundaries_of
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import listed, number, percent
from psitrial.definition.secondary import in_claims
from psitrial.definition.translate import method_words
from psitrial.definition.wording import quantities
from psitrial.engine.baseline.terms import VALUES_PER_TERM
from psitrial.methods.anytime.stopping.mixture import mixture_threshold
from psitrial.methods.staged.interface.visits import mixed_model_plan
from psitrial.methods.staged.multiplicity import Dunnett, procedure_of
from psitrial.methods.staged.plan import planned_claims
from psitrial.reports.blocks import Block, Bullets, Section, Table, Text
from psitrial.reports.design import spending_text, stopping_facts
from psitrial.reports.staged import claim_tables, how_to_read
from psitrial.service.web.documents.protocol.plan import Plan


def interim_analyses(plan: Plan) -> Section:
    blocks = list(_planned_looks(plan) if plan.definition.looks else _any_time(plan))
    paragraphs = (" ".join(say(plan)) for say in (_selecting, _ending, _terms, _amending))
    return Section("Interim analyses and boundaries", [*blocks, *map(Text, filter(None, paragraphs))])


def _selecting(plan: Plan) -> Iterator[str]:
    if not (selection := method_words(plan.definition).selection(plan.definition)):
        return
    yield selection
    yield (
        "The candidates are ranked by their predictive probability of being shown to meet every requirement"
        " by the last look (flat prior, normal approximation), and a tie goes to the first listed. The others"
        " enrol no more and are not selected, which does not show that they fail."
    )
    if plan.definition.stops == "advised":
        yield "The decision on such a look may name other arms to keep."
    yield (
        "The error rate is controlled whichever arms are kept. Once the next stage has begun, a correction of"
        " the data does not change them."
    )


def _ending(plan: Plan) -> Iterator[str]:
    definition = plan.definition
    if definition.dose_response:
        screened = " and no dose is undecided" if definition.constraints else ""
        yield (
            f"The trial stops at the first look at which a dose response is shown{screened}, and at the"
            " latest at its greatest size. It has met its goal if a dose response is then shown."
        )
    elif definition.goal == "screen":
        enough = f", or {definition.shortlist_size} are acceptable" if definition.shortlist_size else ""
        yield (
            f"The trial stops at the first look at which no candidate is undecided{enough}, and at the latest"
            " at its greatest size. It has met its goal if any arm is then acceptable."
        )
    else:
        yield (
            "The trial stops at the first look at which its goal is met, when no candidate is left open, or"
            " at its greatest size. If its goal is not met by then, it is inconclusive."
        )
    yield from method_words(definition).ending_early(definition)


def _amending(plan: Plan) -> Iterator[str]:
    may = amendable(plan.design)
    yield "Once the first participant is enrolled, the endpoints, limits, margins, goal and δ cannot change."
    if "looks" in may and len(plan.definition.looks or ()) > 1:
        yield (
            "An amendment may enlarge a stage that has not begun, for instance if the SD proves larger than"
            " was assumed. The weights and the boundaries stay as planned, so the error rate does too."
        )
    if "eligible" in may and plan.design.restricted:
        yield "An amendment may change who can have an arm, as by opening or closing it at a site."
    if "max_participants" in may:
        yield "An amendment may raise the greatest size, on which no test's level depends."


def _terms(plan: Plan) -> Iterator[str]:
    definition = plan.definition
    if definition.choose_by:
        yield (
            "An arm is dropped once it is shown to break a requirement, or to be below an arm that is shown"
            " to meet them all without their tolerances. An acceptable arm is chosen once it is shown to be"
            " within the margin of every other open candidate."
        )
    if delays := [f"{text}." for _, text in stopping_facts(definition)]:
        yield from delays
        yield "Going on past a boundary changes no test's level, so the guarantee is not weakened."
    if definition.max_arms:
        yield f"Arms may be added by amendment, up to {definition.max_arms} in all."
        yield from method_words(definition).added_arms(definition)


def _planned_looks(plan: Plan) -> Iterator[Block]:
    found = boundaries_of(plan.definition, plan.design)
    tests: set[str] = {claim.test for claim in found.looks[0].claims}
    yield Text(" ".join([*_spending(plan), "A claim that is shown at one look stays shown."]))
    arms = plan.definition.arms
    is_common = len({claim.level for claim in found.looks[0].claims}) == 1
    each = "In each arm" if all(arm.ratio == 1 for arm in arms) else "In an arm whose ratio is 1"
    rows = [
        [
            str(look.look),
            f"{look.per_arm:,}",
            f"{look.participants:,}",
            percent(look.spent),
            _z(look.z, tests) if is_common else "–",
            str(look.keep or "–"),
        ]
        for look in found.looks
    ]
    total = (
        "In all, at most"
        if plan.definition.keep
        else "In all, if no arm closes" + " or joins" * (plan.design.most_arms > plan.design.arms)
    )
    head = ["Look", each, total, "Error spent so far", "Boundary for z", "Candidates kept"]
    yield from plan.table("The planned looks", Table(head, rows))
    if lines := list(_tests(plan, found)):
        yield Bullets(lines)
    yield Text(" ".join(_levels(plan)))
    for place, table in enumerate(claim_tables(plan.definition, found)):
        caption = "What shows each claim" + (" (continued)" if place else ", with no value missing")
        yield from plan.table(caption, table)
    yield Text(how_to_read(plan.definition, found), "note")


def _z(z: float | None, tests: set[str]) -> str:
    return "–" if tests <= {"exact"} else "None" if z is None else f"{z:.3f}"


def _spending(plan: Plan) -> Iterator[str]:
    sizes, spending = plan.definition.looks or [], plan.definition.spending
    if len(sizes) == 1:
        yield "There is one analysis, once every participant has a value or is known to have none."
        return
    yield (
        f"There are {len(sizes)} looks. Each is taken once everyone in its stage has a value or is known to"
        " have none."
    )
    cited = plan.cite("lan") if isinstance(spending, list | str) else plan.cite("lan", "kim")
    how = spending_text(plan.definition)
    yield f"Each claim is a one-sided group-sequential test, whose error is spent {how} {cited}."


def _tests(plan: Plan, found: Boundaries) -> Iterator[str]:
    def names(test: str, *, paired: bool | None = None) -> str:
        claims = [c for c in found.looks[0].claims if c.test == test and c.purpose != "trend"]
        chosen = [c for c in claims if paired is None or (c.events_by_other is not None) == paired]
        return listed(list(dict.fromkeys(claim.endpoint for claim in chosen)), 12)

    if rates := names("exact", paired=False):
        yield f"For {rates}, an arm's own rate is tested by an exact binomial test."
    if rates := names("exact", paired=True):
        yield (
            f"For {rates}, two arms' rates are compared by an exact unconditional test, ordered by the score"
            f" of Farrington and Manning {plan.cite('farrington')}."
        )
    combined = (
        "The stages are combined by the inverse normal method, with weights that are fixed by their planned"
        " sizes"
    )
    if plan.definition.dose_response and len(found.looks) > 1:
        yield f"Each stage has its own test for trend. {combined} {plan.cite('lehmacher')}."
    is_pooled = isinstance(procedure_of(plan.design), Dunnett)
    fitted = "for each arm, with the SD pooled over all arms" if is_pooled else "on the arms concerned"
    if means := names("gaussian"):
        yield (f"For {means}, each stage has its own t test {fitted}. {combined} {plan.cite('lehmacher')}.")
    if others := names("large-sample"):
        yield f"For {others}, each stage has its own large-sample test. {combined} {plan.cite('lehmacher')}."
    if (means or others) and plan.design.rulebook.guards_stages:
        yield (
            "In each stage the lesser of two statistics counts: that test's and a guard's. A t test is"
            " guarded by Welch's test with a correction for skewness, a score test by Wald's, and any other"
            " by a score test unless another is named here."
        )
    tested = {claim.measure for claim in planned_claims(plan.design)}
    for measure, quantity in enumerate(quantities(plan.definition)):
        if measure in tested and (method := quantity.family.method):
            test, work = method
            yield f"For {quantity.name}, that is {test} {plan.cite(work)}."
    for endpoint in plan.definition.endpoints:
        if endpoint.visits:
            yield from mixed_model_plan(endpoint) if endpoint in in_claims(plan.definition) else ()
        elif endpoint.adjust_for and (fit := family_of(endpoint).fit):
            yield (
                f"Where two arms are compared on {endpoint.name}, that test comes from {fit.name}, adjusted"
                f" for {listed(endpoint.adjust_for, 20)}. A stage falls back to the unadjusted test if the"
                f" fit fails, or has under {VALUES_PER_TERM} values for each term."
            )


def _levels(plan: Plan) -> Iterator[str]:
    design, delta = plan.design, number(plan.definition.delta, 6)
    if design.dose_response:
        yield f"The test for trend has the whole error rate of {delta}."
        if not plan.definition.constraints:
            return
        yield "It is a gatekeeper: only once it is passed can a dose be shown to meet a requirement."
    if design.problem.comparison.alone:
        shares = [arm.error_share or 1 for arm in plan.definition.arms if not arm.control]
        split = "equally" if len(set(shares)) == 1 else f"in the ratio {' : '.join(map(number, shares))}"
        procedure = procedure_of(design)
        if procedure.shares_delta:
            later = ", counting all that may be added" if plan.definition.max_arms else ""
            yield f"The familywise error rate of {delta} is shared {split} among the candidates{later}."
        cited = f" {plan.cite(*procedure.works)}" if procedure.works else ""
        yield f"The multiplicity procedure is {procedure.title}{cited}. An acceptable arm enrols no more."
        if isinstance(procedure, Dunnett):
            yield (
                "Every set of candidates has the hypothesis that none of them meets the requirement. Each"
                " stage tests it by Dunnett's p-value among those of its arms that are in the stage. An arm"
                f" is shown once every set that holds it is rejected at {delta}. If a person or a safety rule"
                " closes an arm part-way through a stage, it still counts there, and the result is then"
                " approximate."
            )
    else:
        ways = number(design.goal.ways_to_err(design), 6)
        yield (
            f"The familywise error rate of {delta} is shared equally among the {ways} ways in which the"
            " conclusion could be wrong."
        )


def _any_time(plan: Plan) -> Iterator[Block]:
    definition, design = plan.definition, plan.design
    yield Text("A look is taken after each cohort, once everyone in it has a value or is known to have none.")
    if design.rule.name not in ("mixture", "calibrated", "concurrent"):
        yield Text(f"The stopping rule is {design.rule.name}: {design.rule.source} {plan.cite('kone')}.")
        return
    ways, threshold = number(design.goal.ways_to_err(design), 6), mixture_threshold(design)
    method = (
        "The evidence for each claim is an e-value, which is valid however often it is looked at"
        f" {plan.cite('robbins', 'howard')}."
    )
    if design.rule.within_cohorts:
        method += (
            " Two arms are compared only within the cohorts that had both, so a drift that they share"
            " cancels."
        )
        if design.rulebook.bets_on_rates and design.problem.is_rate.any():
            method += (
                " For two rates, the e-value multiplies each cohort's likelihood ratio, at rates that are"
                f" predicted from the earlier cohorts {plan.cite('turner')}."
            )
    if calibration := definition.calibration:
        rule = (
            f"A claim is made once its log exceeds {number(calibration.threshold, 4)}. That threshold was"
            f" found by simulation (study {calibration.study}), in place of the {threshold:.3f} that the"
            " proof needs."
        )
    else:
        rule = (
            f"A claim is shown once its log exceeds ln(H / δ) = {threshold:.3f}, where δ ="
            f" {number(definition.delta, 6)} and H = {ways} counts the ways in which the conclusion could be"
            " wrong."
        )
        if design.rule.within_cohorts:
            rule += " A claim with no margin needs ln 2 more."
    yield Text(f"{method} {rule}")
    if definition.constraints:
        yield Text("An arm that is shown to break a requirement is closed.")
