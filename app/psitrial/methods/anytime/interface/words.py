"""The rules that are valid at any time, in words."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.families.registry import family_of
from psitrial.definition.method_words import Cite, MethodWords
from psitrial.definition.phrases import counted, number, percent
from psitrial.definition.wording import randomisation_text
from psitrial.engine.parts import Design, Look
from psitrial.methods.anytime.interface.checks import draws_independently

# The chance that data with the declared SDs draw the warning, over all arms and endpoints.
_SD_ALARM = 0.01
_POOLED_ONLY = "Version 1 of the rules uses the pooled SD if it is larger, and a noisy arm hides in it"


class AnytimeWords(MethodWords):
    cohort = "cohort"

    def kind_of_trial(self, definition: TrialDefinition) -> str:
        return "sequential"

    def size(self, definition: TrialDefinition) -> str:
        shared = (
            "shared equally" if definition.algorithm == "uniform" else "steered to the arms still in doubt"
        )
        if definition.allocation == "external":
            shared = "allocated by another system"
        return (
            f"It enrols at most {definition.max_participants:,}, in cohorts of {definition.cohort_size:,} "
            f"that are {shared}, and looks after each."
        )

    def allocation(self, definition: TrialDefinition, design: Design, cite: Cite) -> Iterator[str]:
        if design.algorithm.burn_in:
            yield f"The first cohort gives {design.burn_in_per_arm:,} to each arm."
        if definition.algorithm == "uniform":
            yield (
                f"Each later cohort of {design.cohort_size:,} is shared equally among the open arms, in"
                " random order."
            )
        elif definition.algorithm == "weakest-link":
            yield (
                f"Allocation is then response-adaptive: each cohort of {design.cohort_size:,} goes, in"
                " random order, to the arms whose outstanding claims are furthest from being shown."
            )
        else:
            yield (
                f"Allocation is response-adaptive, by the algorithm {definition.algorithm}"
                f" ({design.algorithm.source})."
            )
        if design.schedule.independent:
            yield (
                "Those shares are chances: after the first cohort each participant's arm is an independent"
                " draw, so a cohort's number in each arm varies."
            )
        if definition.strata:
            yield f"Participants are allocated {randomisation_text(definition)}."
        if definition.control_share:
            share, on_average = (
                percent(definition.control_share, 6),
                ", on average" * (design.schedule.independent or bool(definition.strata)),
            )
            yield f"The control gets at least {share} of each cohort{on_average}."
        if definition.equal_share:
            share = percent(definition.equal_share, 6)
            yield f"Of each cohort, {share} is spread equally over the open arms."

    def allocation_in_brief(self, definition: TrialDefinition) -> str:
        if definition.algorithm == "uniform":
            how = "by simple randomisation" if draws_independently(definition) else "in permuted blocks"
            return f"Equal among the open arms, {how}"
        return f"Adaptive, by {definition.algorithm}"

    def outlook(self, design: Design, look: Look, distance: str, places: int) -> str:
        if places > design.cohort_size:
            return f"The trial is {distance} stopping"
        room = counted(places, "more participant")
        return f"The trial is near to stopping at its cap, with room for {room} at most"

    def assumptions(self, definition: TrialDefinition, design: Design) -> Iterator[str]:
        for endpoint in definition.endpoints:
            if endpoint.sd is not None:
                name, sd = family_of(endpoint).analysed(endpoint.name), number(endpoint.sd, 6)
                yield f"{name} is Gaussian or sub-Gaussian, with SD at most {sd} in every arm."

    def contradictions(self, definition: TrialDefinition, design: Design, look: Look) -> Iterator[str]:
        problem, tally = design.problem, look.tally
        declared = [(m, e.name, e.sd) for m, e in enumerate(definition.endpoints) if e.sd is not None]
        for measure, name, sd in declared:
            freedom, squares = np.maximum(tally.observed[:, measure] - 1, 0), tally.squares[:, measure]
            # Each arm alone, and all of them pooled.
            freedom, squares = np.append(freedom, freedom.sum()), np.append(squares, squares.sum())
            scatter = squares / problem.sd[measure] ** 2
            chance = np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), scatter), 1.0)
            worst = int(chance.argmin())
            if chance[worst] * len(chance) * len(declared) < _SD_ALARM:
                where = [*(f"in {arm}" for arm in definition.arm_names), "pooled over the arms"][worst]
                used = (
                    "The analysis used an arm's own SD, or the pooled one, where that was larger"
                    if problem.own_sd
                    else _POOLED_ONLY
                )
                yield (
                    f"The data contradict the declared SD of {name} ({number(sd, 6)}): it is "
                    f"{number(float(np.sqrt(squares[worst] / freedom[worst])))} {where}. {used}. "
                    "The guarantee rests on the declared one, and may not hold."
                )
                if design.rule.within_cohorts:
                    yield f"A drift between cohorts also raises that SD of {name}, and would do no harm."

    def bounds_together(self, design: Design) -> Iterator[str]:
        if design.rule.within_cohorts:
            together = percent(max(1 - 1.5 * design.delta, 0), 12)
            yield f"The statuses and their bounds hold all together with probability at least {together}."
