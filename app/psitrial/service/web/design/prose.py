"""A design in a few plain sentences. The protocol says the same, and more."""

from collections import defaultdict
from collections.abc import Mapping

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import counted, listed, number, percent
from psitrial.definition.translate import method_words, translate
from psitrial.definition.wording import quantities, randomisation_text
from psitrial.engine.goals.registry import GOALS
from psitrial.reports.presenting import constraint_texts, safety_texts, sentence


def summary(definition: TrialDefinition) -> list[str]:
    lines = [say(definition) for say in (arms, goal, requirements, size, baseline, risk)]
    return [line for line in (*lines, *safety_texts(definition)) if line]


def arms(definition: TrialDefinition, most: int = 5) -> str:
    names = [arm.name for arm in definition.arms if not arm.control]
    control = "".join(f" against {arm.name}" for arm in definition.arms if arm.control)
    more = f" It may grow to {definition.max_arms} arms." if definition.max_arms else ""
    which = listed(names, most) if len(names) <= most else counted(len(names), "arm")
    return f"The trial studies {which}{control}, on {listed(definition.endpoint_names, 10)}.{more}"


def goal(definition: TrialDefinition) -> str:
    measures = quantities(definition)
    margins = {
        endpoint.name: measure.size(endpoint.margin, 6)
        for endpoint, measure in zip(definition.endpoints, measures, strict=False)
        if endpoint.margin
    }
    if by := definition.choose_by:
        what = by.endpoint or f"the utility {measures[-1].name}"
        margin = margins.get(what) or number(by.margin or 0, 6)
        first = " Of several such arms, it takes the first listed." if by.prefer == "first" else ""
        return f"It chooses one arm that is within {margin} of the best on {what}.{first}"
    if definition.goal == "screen":
        enough = f", and stops at {definition.shortlist_size}" if definition.shortlist_size else ""
        return f"It finds which arms are acceptable{enough}."
    title = GOALS[definition.goal].title
    size = f" ({definition.shortlist_size})" if definition.shortlist_size else ""
    small = listed([f"{margin} in {name}" for name, margin in margins.items()], 10)
    aim = f"It looks for {title[0].lower()}{title[1:]}{size}."
    return f"{aim} Differences under {small} do not count." if small else aim


def requirements(definition: TrialDefinition) -> str:
    texts = list(constraint_texts(definition))
    return f"To be selected, an arm must show {'; and '.join(texts)}." if texts else ""


def size(definition: TrialDefinition) -> str:
    return method_words(definition).size(definition)


def baseline(definition: TrialDefinition) -> str:
    lines = [f"Participants are allocated {randomisation_text(definition)}."] if definition.strata else []
    adjusted = [endpoint for endpoint in definition.endpoints if endpoint.adjust_for]
    return " ".join(
        lines + [f"The analysis of {e.name} is adjusted for {listed(e.adjust_for, 20)}." for e in adjusted]
    )


def error(definition: TrialDefinition) -> str:
    """What δ bounds. Some goals spend it all on the selection, and none on dropping an arm."""
    return "any false claim" if GOALS[definition.goal].simultaneous else "selecting an arm wrongly"


def risk(definition: TrialDefinition) -> str:
    chance = f"the chance of {error(definition)} is at most {percent(definition.delta, 6)}"
    return {
        "proven": sentence(chance),
        "large-sample": f"By large-sample tests, {chance}.",
        "calibrated": f"In the scenarios that it was calibrated on, {chance}. There is no proof.",
    }.get(translate(definition).rule.guarantee, "Its rule has no guarantee: it only recommends.")


def means_table(
    definition: TrialDefinition, means: Mapping[str, Mapping[str, float]]
) -> list[tuple[str, list[str]]]:
    """Arms, and their means by endpoint. Those that are alike share a row."""
    measures, alike = quantities(definition)[: len(definition.endpoints)], defaultdict(list)
    for arm in definition.arm_names:
        alike[tuple(measure.level(round(means[arm][measure.name], 12)) for measure in measures)].append(arm)
    return [("Every arm" if len(alike) == 1 else listed(arms, 4), list(row)) for row, arms in alike.items()]
