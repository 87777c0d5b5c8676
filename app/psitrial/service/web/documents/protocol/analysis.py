"""The protocol's sections on safety and futility, on who is analysed, and on the guarantee."""

from collections.abc import Iterator

from psitrial.certificates.assumptions import planned_assumptions
from psitrial.certificates.case import Outset
from psitrial.certificates.guarantee import WITHIN_TOLERANCE, of_design, what_delta_covers
from psitrial.definition.families.registry import family_of
from psitrial.definition.phrases import listed, number, percent
from psitrial.definition.population import is_per_protocol, withdrawal_reasons
from psitrial.definition.secondary import secondary_names
from psitrial.definition.translate import method_of
from psitrial.definition.windows import as_failure, days_of, if_missing, must_be_censored
from psitrial.definition.wording import events_of, words_of
from psitrial.engine.parts import SafetyLimit
from psitrial.engine.safety import as_events, events_to_close
from psitrial.reports.blocks import Block, Bullets, Section, Table, Text
from psitrial.reports.design import safety_texts
from psitrial.reports.estimands import estimand_table, shared_attributes
from psitrial.reports.presenting import cohort_word
from psitrial.service.web.documents.protocol.plan import Plan

_SAFETY_SIZES = (3, 6, 10, 15, 20, 30, 40, 50, 75, 100, 150, 200)
_CLOSING_TABLES = {True: "The fewest events that close an arm", False: "The most responses that close an arm"}


def safety(plan: Plan) -> Section:
    definition, blocks = plan.definition, list[Block]()
    if definition.safety_rules:
        method = (
            "Safety rules act on each value as it arrives, between looks too. The probability is the"
            f" posterior one, under a uniform prior on the arm's rate {plan.cite('thall')}."
        )
        watched = {rule.endpoint for rule in definition.safety_rules}
        if any(days_of(endpoint) for endpoint in definition.endpoints if endpoint.name in watched):
            method += (
                " Someone who is still being followed counts by the share of their follow-up that has passed "
                f"{plan.cite('yuan')}."
            )
        if any(arm.control for arm in definition.arms):
            method += " The control's events are reported too, and no rule closes it."
        blocks += [Text(method), Bullets(safety_texts(definition))]
        planned = [method_of(definition).planned_size(definition, arm) or 0 for arm in definition.arms]
        most = max(planned) if all(planned) else definition.max_participants // len(definition.arms)
        fewest = min(rule.min_participants for rule in definition.safety_rules)
        sizes = [*[n for n in _SAFETY_SIZES if fewest <= n < 0.9 * most][:7], most]
        for is_harm, title in _CLOSING_TABLES.items():
            if rows := [
                [events_of(definition, rule.endpoint), *(_closing(limit, n) for n in sizes)]
                for rule, limit in zip(definition.safety_rules, plan.design.safety, strict=True)
                if limit.is_harm == is_harm
            ]:
                blocks += plan.table(
                    title, Table(["Participants evaluated", *(f"{n:,}" for n in sizes)], rows)
                )
    else:
        blocks.append(Text("No safety rule closes an arm automatically."))
    if definition.futility:
        futility = (
            "At each look an arm is closed for futility if its predictive probability of being shown"
            f" acceptable by the last look is below {percent(definition.futility, 6)} (flat prior, normal"
            " approximation). The rule is not binding: it adds no error, and may be overruled."
        )
        if plan.design.rulebook.futile_arms_stay_rivals and not plan.design.problem.comparison.alone:
            futility += (
                " An arm stays open while the goal needs more data on it, and one that is closed for futility"
                " remains a rival to any arm that is selected."
            )
    else:
        futility = "There is no futility rule" + (
            ", beyond closing an arm that is shown to break a requirement." if definition.constraints else "."
        )
    by_hand = (
        "An arm may also be closed by decision, with a recorded reason. Nothing is claimed of an arm that is"
        " closed for safety, for futility or by decision."
    )
    return Section("Safety and futility rules", [*blocks, Text(futility), Text(by_hand)])


def _closing(limit: SafetyLimit, n: int) -> str:
    trips = (events for events in range(1, n + 1) if events_to_close(limit, events - 1, n - 1, 1))
    return next((str(as_events(limit, counted, n)) for counted in trips), "–")


def estimands(plan: Plan) -> Section:
    opening = f"Each claim's estimand is stated here by the attributes of ICH E9(R1) {plan.cite('ich')}."
    table = plan.table("Estimands", estimand_table(plan.definition, plan.design))
    return Section("Estimands", [Text(opening), shared_attributes(plan.definition), *table])


def population(plan: Plan) -> Section:
    lines = [
        (
            "Participants are analysed in the arm to which they were allocated. One who was allocated in"
            " error is voided, with a reason, and is not analysed."
        ),
        (
            "Except as stated here, a missing value is left out of its endpoint's analysis. One who withdraws"
            " keeps the values that were recorded. The numbers missing are reported by arm."
        ),
        *_unfinished_follow_up(plan),
        *_analysis_sets(plan),
        (
            "Those who enrolled after the data of their arm's last look are reported as follow-up, and do not"
            " change the conclusion."
        ),
        (
            "Each arm's estimates are reported with their intervals. Ordinary 95% intervals and p-values are "
            "descriptive: they are not adjusted for the looks or for the number of arms."
        ),
    ]
    if plan.definition.adjusted_for:
        lines.insert(
            2,
            f"A missing baseline number takes its {cohort_word(plan.definition)}'s mean, and a missing "
            "category a level of its own.",
        )
    return Section("Analysis population and missing data", [Bullets(lines)])


def _analysis_sets(plan: Plan) -> Iterator[str]:
    definition, reasons = plan.definition, withdrawal_reasons(plan.definition)
    yield f"A withdrawal is recorded with its reason: {listed(reasons, len(reasons), 'or')}."
    yield "Each protocol deviation is recorded as major or minor. " + (
        "The claims leave out those with a major one. Safety rules and the counts of harm do not."
        if is_per_protocol(definition)
        else "No one is left out of the claims for one."
    )
    yield (
        "The final report repeats the analysis on all the data, both as randomised and per protocol, and "
        "gives a tipping-point analysis of the missing values."
    )
    if subgroups := definition.subgroups:
        yield f"It describes the subgroups of {listed(subgroups, len(subgroups))}. No claim is about them."


def _unfinished_follow_up(plan: Plan) -> Iterator[str]:
    if secondary := secondary_names(plan.definition):
        yield f"No look waits for a secondary endpoint ({listed(secondary)}). Its values are described only."
    if timed := must_be_censored(plan.definition):
        yield f"Whoever leaves has their last time without the event of {listed(timed)} recorded."
    for endpoint in plan.definition.endpoints:
        if endpoint.name in if_missing(plan.definition):
            yield (
                f"One whose value of {endpoint.name} is missing counts as "
                f"{as_failure(plan.definition, endpoint)}. Safety rules count only what is reported."
            )
        if endpoint.window:
            if endpoint.early_leavers == "failure":
                counts = f"as a failure: as {as_failure(plan.definition, endpoint)}"
            else:
                counts = "as missing, unless its event is why they left"
            yield (
                f"One who leaves within the {number(endpoint.window, 6)} days of"
                f" {endpoint.name} counts {counts}. Safety rules still see every event."
            )
        if endpoint.visits:
            yield (
                f"One who misses a visit of {endpoint.name}, or leaves, is analysed with the visits that "
                "they have, and nothing is imputed. The estimate is of the mean had everyone stayed, if "
                "leavers would have gone on like those in their arm who had the same values and stayed."
            )
        yield from family_of(endpoint).early_ends(endpoint.name)


def guarantee(plan: Plan) -> Section:
    definition, design = plan.definition, plan.design
    lines = [of_design(definition, design)]
    if design.rule.guarantee in ("proven", "large-sample"):
        lines += [*_proof(plan), "It is not a promise that the goal will be met."]
    if design.rule.guarantee != "none":
        promise = design.goal.promise(words_of(definition, design))
        lines.append(f"If the goal is met without such an error, {promise}.")
        if design.problem.tolerance.any():
            lines.append(WITHIN_TOLERANCE)
        if not design.goal.simultaneous:
            lines.append(what_delta_covers(design))
    closing = (
        "The trial ends in a signed certificate, from which anyone can recompute every look and the"
        " conclusion. It will state these assumptions:"
    )
    assumed = list(planned_assumptions(Outset(definition, design)))
    return Section(
        "The guarantee and its assumptions", [Text(" ".join(lines)), Text(closing), Bullets(assumed)]
    )


def _proof(plan: Plan) -> Iterator[str]:
    if plan.design.rule.certifies:
        unless = (
            ", unless a fit falls back; the result is then approximate"
            if plan.definition.adjusted_for
            else ""
        )
        yield f"That is proven, at any size and whatever the arms' true means{unless}."
