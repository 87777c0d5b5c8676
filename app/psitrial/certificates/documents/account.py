"""What happened in a trial: who was analysed, what closed each arm, and what people did."""

from typing import Literal

from pydantic import BaseModel, Field

ArmState = Literal["open", "selected", "closed"]


class ArmEvent(BaseModel):
    """`advised` is advice to close the arm that awaits a decision. `overruled` advice left it open."""

    arm: str
    action: Literal["closed", "reopened", "added", "advised", "overruled"]
    cause: Literal["person", "safety-rule", "look"]
    look: int = Field(
        description="The look that closed the arm or advised closing it. Otherwise, the latest look at the "
        "time."
    )
    reason: str
    by: str
    at: str | None
    in_result: bool = Field(
        description="False if a correction has undone this event, or has moved the end of the trial to "
        "before it."
    )


class ArmAccount(BaseModel):
    """`allocated` is the sum of `voided`, `after_last_look`, `after_closure`, `excluded` and `analysed`."""

    name: str
    state: ArmState = Field(description="Only an open arm enrols participants.")
    allocated: int
    voided: int
    after_last_look: int = Field(description="The number who enrolled after the data cut of the latest look.")
    after_closure: int = Field(
        description="The number who enrolled after the data cut of the look that closed the arm."
    )
    excluded: int = Field(0, description="The number whom a per-protocol analysis leaves out of the claims.")
    late_deviations: int = Field(
        0, description="The number who were excluded, or taken back in, when their outcome was known."
    )
    analysed: int
    with_value: dict[str, int] = Field(
        description="The number of analysed participants who have a value, for each endpoint."
    )
    imputed: dict[str, int] = Field(
        {}, description="How many of `with_value` were missing, and were imputed as the worse outcome."
    )
    late: dict[str, int] = Field(
        {},
        description="For each secondary endpoint, the number of analysed participants whose value is still "
        "expected.",
    )
    withdrawn: int = Field(description="The number who withdrew, whether or not they were analysed.")
    withdrawn_analysed: int | None
    pending: int = Field(description="The number of participants who have a value that is still expected.")
    pending_values: dict[str, int] = Field(
        description="The number of values still expected, for each endpoint and each covariate that the "
        "analysis needs."
    )
    history: list[ArmEvent]

    @property
    def enrolled(self) -> int:
        return self.allocated - self.voided

    @property
    def missing(self) -> dict[str, int]:
        return {
            name: self.analysed - count - self.late.get(name, 0) for name, count in self.with_value.items()
        }


class WatchedRate(BaseModel):
    """One arm's data on one rate, among everyone who enrolled."""

    arm: str
    endpoint: str
    n: int = Field(description="Participants with a value.")
    under_observation: int = Field(description="Participants whose value is still to come.")
    effective_n: float | None = Field(
        description="With a follow-up window, `n` plus the fraction of the window completed by each "
        "participant still under observation."
    )
    probability: float | None = Field(
        description="The posterior probability that the rate is beyond its limit, under a uniform prior."
    )
    closes_above: float | None = Field(description="The probability at which a safety rule closes the arm.")
    closed: bool


class Harm(WatchedRate):
    events: int
    at_most: float | None = Field(
        description="The limit on the rate, from the safety rule or else from a constraint."
    )
    events_to_close: int | None = Field(
        description="The number of further consecutive events that would close the arm. Null if no safety "
        "rule can close it."
    )


class Response(WatchedRate):
    """What a safety rule that closes an arm for lack of response sees of one arm."""

    responses: int
    at_least: float
    probability: float = Field(description="As for a harm, but such a rate always has a limit.")
    failures_to_close: int | None = Field(
        description="The number of further consecutive participants with no response that would close the "
        "arm. Null if the rule cannot close it."
    )


class Imbalance(BaseModel):
    """An arm's size that the declared randomisation cannot have given."""

    site: str | None = Field(description="Null for the whole trial.")
    available: list[str] = Field(
        [],
        description="If it is only among those who could have just these arms.",
        exclude_if=lambda arms: not arms,
    )
    arm: str
    participants: int
    expected: float
    among: int


class Unlocking(BaseModel):
    """Data that had been locked were opened to changes again."""

    locked_at: str
    at: str
    by: str
    reason: str


class Pause(BaseModel):
    """A time for which a person stopped enrolment."""

    site: str | None = Field(description="Null for the whole trial.")
    at: str
    by: str
    reason: str
    participants: int = Field(description="The number enrolled in the whole trial at that time.")
    resumed_at: str | None = None
    resumed_by: str | None = None
    resumed_reason: str | None = None


class Approval(BaseModel):
    """A second person's signature on the design."""

    hash: str = Field(
        description="The definition's hash. After an amendment, one that covers the changes too."
    )
    amendments: int = Field(description="How many amendments it covers.")
    by: str
    account: str
    role: str
    at: str
    meaning: str
    proof: Literal["password", "provider"] = Field(description="How they proved again who they are.")


class Account(BaseModel):
    """What happened in a trial. Every document takes these facts from here."""

    arms: list[ArmAccount]
    harms: list[Harm] = Field(
        description="Harms among everyone who enrolled, whether or not they were analysed."
    )
    responses: list[Response] = Field(
        [], description="The same for each safety rule that closes an arm for lack of response."
    )
    replayed: bool = Field(description="True if a correction caused every look to be repeated.")
    interim_readers: list[str] | None = Field(
        description="In a certificate, those who read outcomes by arm before enrolment ended."
    )
    unlockings: list[Unlocking] = []
    pauses: list[Pause] = Field([], description="Oldest first.")
    approvals: list[Approval] = Field([], description="Oldest first, without any that an edit voided.")
    imbalances: list[Imbalance] = Field(
        [],
        description="In an externally randomised trial, the arm sizes that contradict the declared "
        "randomisation.",
    )
