"""One participant's record, and the rows that the engine takes."""

import math
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from psitrial.certificates.data import engine_values
from psitrial.clock import timestamp
from psitrial.definition.covariates import Baseline, coded_baselines
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import Barred, barred_bits
from psitrial.definition.families.base import Value
from psitrial.definition.ids import likeness
from psitrial.definition.population import DeviationCategory, DeviationKind, is_per_protocol
from psitrial.definition.secondary import secondary_names
from psitrial.definition.times import days_since
from psitrial.definition.windows import as_counted, days_of, if_missing, left_within
from psitrial.engine.compiled import Ints
from psitrial.engine.sampling.cohort_strata import block_labels
from psitrial.engine.tally import Rows
from psitrial.errors import quoted

# Crockford's alphabet: nothing to mistake when it is read over the phone.
_CODE_LETTERS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"


class Deviation(TypedDict):
    """`undone` is why it was. `after_outcome` says that it was recorded or undone with an outcome known."""

    number: int
    kind: DeviationKind
    category: DeviationCategory
    reason: str
    after_outcome: bool
    undone: str | None


# In a participant's `timing`: their stratum was a block of its own in their cohort.
OWN_BLOCK = "own_block"


@dataclass(slots=True)
class Participant:
    sequence: int
    id: str
    likeness: str  # of the id
    arm: int
    cohort: int
    site: str | None
    code: str | None
    state: str
    values: dict[str, Value]  # an absent endpoint is pending
    baseline: Baseline  # and so is an absent covariate
    stratum: Baseline  # the levels by which they were allocated
    # Where known and needed: enrolled_at; in_enrolment_order, if an upload's order gave their sequence;
    # event_free, by endpoint; left_after and last_contact, in days; because_of_event; and reentered, if a
    # restore lost their time of enrolment.
    timing: dict[str, Any]
    # Where there are any: deviations, and withdrawal_reason, which is one of the trial's list.
    adherence: dict[str, Any] = field(default_factory=dict)
    barred: Barred = field(default_factory=dict)  # as it was before the draw, whatever is corrected later

    @property
    def is_void(self) -> bool:
        return self.state == "void"

    @property
    def deviations(self) -> list[Deviation]:
        """Oldest first, the undone included."""
        return self.adherence.get("deviations", [])  # type: ignore[no-any-return]

    @property
    def standing_deviations(self) -> list[Deviation]:
        return [each for each in self.deviations if not each["undone"]]

    @property
    def has_major_deviation(self) -> bool:
        return any(each["kind"] == "major" for each in self.standing_deviations)

    @property
    def withdrawal_reason(self) -> str | None:
        return self.adherence.get("withdrawal_reason")

    @property
    def was_judged_late(self) -> bool:
        """Whether they were put in or out of the per-protocol population with their outcome known."""
        majors = [each for each in self.deviations if each["kind"] == "major"]
        standing = [each["after_outcome"] for each in majors if not each["undone"]]
        return all(standing) if standing else any(each["after_outcome"] for each in majors)

    @property
    def worst_deviation(self) -> str:
        return "major" if self.has_major_deviation else "minor" if self.standing_deviations else "none"

    def is_excluded(self, definition: TrialDefinition) -> bool:
        """From the claims. Safety rules and the counts of harm still see their values."""
        return bool(self.adherence) and is_per_protocol(definition) and self.has_major_deviation

    def days_followed(self) -> float | None:
        """Until now, or until they left."""
        if "left_after" in self.timing:
            return float(self.timing["left_after"])
        return days_since(self.timing["enrolled_at"]) if "enrolled_at" in self.timing else None

    def counted(self, definition: TrialDefinition) -> dict[str, Value]:
        """Their values as a look takes them."""
        if self.is_excluded(definition):
            return dict.fromkeys(self.values)
        values = self.values | imputed if (imputed := self.imputed(definition)) else self.values
        if "left_after" not in self.timing:
            return values
        because = bool(self.timing.get("because_of_event"))
        return as_counted(definition, values, self.timing["left_after"], because)

    def imputed(self, definition: TrialDefinition) -> dict[str, float]:
        """Their missing values that count as the worse outcome. Leaving within a window has its own rule."""
        if None not in self.values.values() or self.is_excluded(definition):
            return {}
        early = [e.name for e in left_within(definition, self.timing.get("left_after", math.inf))]
        missing = {name for name, value in self.values.items() if value is None}.difference(early)
        return {name: worse for name, worse in if_missing(definition).items() if name in missing}

    @property
    def recorded(self) -> dict[str, Value]:
        """By endpoint or covariate."""
        return self.baseline | self.values if self.baseline else self.values

    def is_restratified(self, definition: TrialDefinition) -> bool:
        """Whether a level by which they were allocated has been corrected."""
        levels = zip(definition.factors, self.stratum.values(), strict=False)
        return not all(factor.same(level, self.baseline[factor.name]) for factor, level in levels)

    def record(self, values: dict[str, Any], covariates: Iterable[str]) -> None:
        self.values |= values
        for name in covariates:
            if name in values:
                self.baseline[name] = values[name]
                del self.values[name]

    def pending(self, definition: TrialDefinition) -> list[str]:
        """The endpoints, and the covariates that the analysis needs."""
        return self.lacks([*definition.endpoint_names, *definition.adjusted_for])

    def lacks(self, names: Iterable[str]) -> list[str]:
        """Those of these endpoints and covariates that are pending."""
        return [name for name in names if name not in self.values and name not in self.baseline]


def newcomer(
    definition: TrialDefinition, sequence: int, participant_id: str, arm: int, cohort: int, site: str | None
) -> Participant:
    code = None
    if definition.blinded:
        letters = "".join(_CODE_LETTERS[byte % 32] for byte in secrets.token_bytes(12))
        code = f"K{letters[:4]}-{letters[4:8]}-{letters[8:]}"
    is_followed = definition.allocation != "external" and any(map(days_of, definition.endpoints))
    timing = {"enrolled_at": timestamp()} if is_followed else {}
    alike = likeness(participant_id)
    return Participant(
        sequence, participant_id, alike, arm, cohort, site, code, "enrolled", {}, {}, {}, timing
    )


def engine_rows(definition: TrialDefinition, participants: Sequence[Participant]) -> Rows:
    names, secondary = definition.endpoint_names, secondary_names(definition)
    counted = [participant.counted(definition) for participant in participants]
    pending = np.zeros((len(participants), len(names)), np.bool_)
    for column, endpoint in enumerate(definition.endpoints):
        name, needed = endpoint.name, set(endpoint.adjust_for)
        if name in secondary:
            continue
        pending[:, column] = [name not in p.values for p in participants]
        if needed:
            pending[:, column] |= np.array([not p.baseline.keys() >= needed for p in participants], np.bool_)
    baseline = None
    if definition.adjusted_for:
        baseline = coded_baselines(definition.baseline, [p.baseline for p in participants])
    return Rows(
        np.array([participant.arm for participant in participants], np.int64),
        np.array([participant.cohort for participant in participants], np.int64),
        engine_values(definition, [[values.get(name) for values in counted] for name in names]),
        pending,
        baseline,
        blocks_of(definition, participants),
        barred_bits(definition, barred) if any(barred := [p.barred for p in participants]) else None,
    )


def blocks_of(definition: TrialDefinition, participants: Sequence[Participant]) -> Ints | None:
    """By the levels with which they were allocated, whatever has been corrected since."""
    if not definition.strata:
        return None
    strata = coded_baselines(definition.factors, [participant.stratum for participant in participants])
    return block_labels(strata, np.array([OWN_BLOCK in p.timing for p in participants], np.bool_))


def unknown_participant(participant_id: str) -> str:
    return (
        f"unknown participant {quoted(participant_id)}; use the id that was allocated, leading zeros included"
    )
