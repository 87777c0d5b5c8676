"""Results and definitions in the words that the pages and the PDF share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from psitrial.certificates.documents import Account, ArmResult, Certificate, Estimate, Result
from psitrial.certificates.statements import cautions, is_uncontested
from psitrial.definition.definition import Endpoint, TrialDefinition
from psitrial.definition.phrases import listed, number, percent
from psitrial.definition.translate import method_words
from psitrial.definition.wording import Quantity, constraint_text, events_of, quantities, randomisation_text
from psitrial.engine.goals.registry import GOALS
from psitrial.reports.marks import STATUSES, Mark, mark_of

STATES = {
    "draft": "Not started",
    "enrolling": "Enrolling",
    "awaiting-outcomes": "Awaiting outcomes",
    "finished": "Finished",
}
GUARANTEES = {
    "proven": "Proven",
    "large-sample": "Shown by large-sample tests",
    "calibrated": "Checked by simulation only",
    "none": "No guarantee",
}
COURSES = {
    "continue": "Continue as planned",
    "modify": "Continue with changes",
    "pause": "Pause enrolment",
    "stop": "Stop the trial",
}
_SPENDING = {"obrien-fleming": "O'Brien–Fleming", "pocock": "Pocock"}
NO_WARNINGS = "The checks of the assumptions against the data raised no warning."
LOCKS = "The first participant locks the trial's design. After that, only an amendment can change it."
SEE_WARNINGS = "There are warnings. Read them before you rely on this."
VERIFY = (
    "This document is for reading; the bundle is what is signed. Fetch the bundle, get the public key from a "
    "source that you trust, and run the command. It checks the signature and recomputes the result offline."
)
VERIFY_COMMAND = "psitrial verify bundle.json --public-key key.pem"
Facts = list[tuple[str, str]]


class Cell(NamedTuple):
    mean: str
    interval: str
    n: int | None = None  # of an arm's estimate: how many had the value


class ArmRow(NamedTuple):
    number: int  # its place in the definition, from 1, which is its label in a plot
    arm: ArmResult
    mark: Mark
    note: str
    cells: list[Cell]
    caution: str = ""  # why it was closed, if it is put forward all the same

    @property
    def reason(self) -> str:
        return f"{_unsaid(self, self.arm.explanation)} {self.arm.explanation}".lstrip()

    @property
    def chance(self) -> str:
        chance = self.arm.probability_optimal
        if chance is None or self.arm.status in ("control", "withdrawn"):
            return "–"
        return "<1%" if chance < 0.01 else ">99%" if chance > 0.99 else f"{chance:.0%}"


def _unsaid(row: ArmRow, signed: str) -> str:
    """A certificate of format 1 has the closure in its records, but not in its sentences."""
    return "" if row.caution in signed else row.caution


@dataclass(frozen=True)
class Standing:
    """A result, ready to be shown."""

    definition: TrialDefinition
    result: Result
    measures: list[Quantity]
    rows: list[ArmRow]  # by status, and then the best guess first

    @classmethod
    def of(cls, definition: TrialDefinition, result: Result, account: Account | None = None) -> "Standing":
        warned = cautions(result, account) if account else {}
        measures, rows = quantities(definition)[: len(definition.endpoints)], []
        for place, arm in enumerate(result.arms, start=1):
            chosen = result.conclusion == "recommended" and arm.name in result.selected
            cells = [cell_of(arm.estimates[measure.name], measure) for measure in measures]
            mark = mark_of(arm.status, result.status_guarantee in ("proven", "large-sample"))
            note = "Was closed" if arm.name in warned else "Recommended" if chosen else ""
            rows.append(ArmRow(place, arm, mark, note, cells, warned.get(arm.name, "")))
        guessed = set(result.best_guess)
        rows.sort(key=lambda row: (not row.note, STATUSES.index(row.arm.status), row.arm.name not in guessed))
        return cls(definition, result, measures, rows)

    @property
    def headline(self) -> str:
        return " ".join(
            [self.result.summary, *filter(None, (_unsaid(r, self.result.summary) for r in self.rows))]
        )

    @property
    def marks(self) -> list[Mark]:
        return list(dict.fromkeys(row.mark for row in self.rows))

    @property
    def tone(self) -> str:
        if is_uncontested(self.result) and not self.definition.constraints:
            return "unproven"
        return {"certified": "proven", "ongoing": "ongoing"}.get(self.result.conclusion, "unproven")

    @property
    def basis(self) -> str:
        result, risk = self.result, percent(self.result.delta, 12)
        if result.status_guarantee == "large-sample":
            return (
                f"{GUARANTEES[result.guarantee]}, as in most published trials: the chance that any status is "
                f"false is about {risk} or less, if the assumptions hold."
            )
        if result.status_guarantee != "proven":
            return f"{GUARANTEES[result.guarantee]}: nothing here is proven."
        proven = f"the chance that any status is false is at most {risk}, if the assumptions hold."
        if result.guarantee != "proven":
            return f"This rule's selection has no proof. The arms' statuses do: {proven}"
        return f"Proven: {proven}" if self.tone == "proven" else sentence(proven)

    @property
    def guess(self) -> str:
        is_open = self.result.look and self.result.conclusion in ("ongoing", "inconclusive")
        # A goal that makes no guess names the arms that are shown already.
        return listed(self.result.best_guess, 12) if is_open and GOALS[self.definition.goal].guesses else ""

    @property
    def brackets(self) -> str:
        kinds = {"proven": "the proven", "large-sample": "a large-sample"}
        kind = kinds.get(self.result.status_guarantee, "an unproven")
        return f"In a reason, a bracket holds {kind} confidence bound."

    @property
    def intervals(self) -> str:
        estimates = [pair for row in self.rows for pair in row.arm.estimates.items()]
        proven = list(dict.fromkeys(name for name, found in estimates if found.interval == "simultaneous"))
        plain = "ordinary 95% intervals, which prove nothing"
        if not proven:
            return f"The intervals are {plain} (dotted in the plot)."
        others = f" The others (dotted) are {plain}." * (len(proven) < len(self.measures))
        solid = f"The intervals of {listed(proven, 10)} (solid in the plot) hold together with every claim."
        return solid + others


def cell_of(estimate: Estimate, quantity: Quantity) -> Cell:
    if estimate.mean is None or estimate.low is None or estimate.high is None:
        return Cell("–" if estimate.mean is None else quantity.level(estimate.mean), "", estimate.n)
    low, high = estimate.low, estimate.high
    if quantity.is_rate and low < high / 100:
        low = 0  # rather than 0.00542%
    return Cell(quantity.level(estimate.mean), f"{quantity.level(low)} to {quantity.level(high)}", estimate.n)


def constraint_texts(definition: TrialDefinition) -> Iterator[str]:
    measures = quantities(definition)
    by_name, sums = {m.name: m for m in measures}, iter(measures[len(definition.endpoints) :])
    for constraint in definition.constraints:
        quantity = by_name[constraint.endpoint] if constraint.endpoint else next(sums)
        slack = (
            f", with a tolerance of {quantity.size(constraint.tolerance, 6)}" if constraint.tolerance else ""
        )
        yield constraint_text(constraint, quantity) + slack


def safety_texts(definition: TrialDefinition) -> list[str]:
    above, lines = ", and every higher dose with it" if definition.dose_order else "", []
    for rule in definition.safety_rules:
        arm = f"An arm of {rule.min_participants:,} or more" if rule.min_participants > 1 else "An arm"
        what = events_of(definition, rule.endpoint)
        what += "" if what == rule.endpoint else ", by the horizon,"
        sure, limit = percent(rule.probability, 6), percent(rule.at_most, 6)
        lines.append(f"{arm} closes once its rate of {what} is {sure} likely to be above {limit}{above}.")
    return lines


def status_word(status: str) -> str:
    return mark_of(status, proven=True).label.lower()


def cohort_word(definition: TrialDefinition) -> str:
    return method_words(definition).cohort


def design_facts(definition: TrialDefinition) -> Facts:
    size = f" ({definition.shortlist_size})" if definition.shortlist_size else ""
    arms = [
        arm.name
        + " (control)" * arm.control
        + (f" (at most {cap:,})" if (cap := arm.max_participants) else "")
        for arm in definition.arms
    ]
    facts = [("Goal", GOALS[definition.goal].title + size), ("Arms", "; ".join(arms))]
    if definition.max_arms:
        facts.append(("Added arms", f"Arms may be added, up to {definition.max_arms:,} in all"))
    facts += [
        ("Endpoint", _endpoint_text(*pair))
        for pair in zip(definition.endpoints, quantities(definition), strict=False)
    ]
    facts += [("Constraint", text) for text in constraint_texts(definition)]
    facts += [("Safety rule", text.rstrip(".")) for text in safety_texts(definition)]
    return [
        *facts,
        ("Allocation", _allocation_text(definition) + ", blinded" * definition.blinded),
        *_conduct_facts(definition),
        *_plan_facts(definition),
        ("Stopping rule", f"{definition.stopping}, with δ = {number(definition.delta, 6)}"),
        (
            "Size",
            f"At most {definition.max_participants:,}, {method_words(definition).size_in_brief(definition)}",
        ),
    ]


def _plan_facts(definition: TrialDefinition) -> Iterator[tuple[str, str]]:
    arms, spending = definition.arms, definition.spending
    if any(arm.ratio != 1 for arm in arms):
        yield "Ratio", " : ".join(str(arm.ratio) for arm in arms)
    if any(arm.error_share for arm in arms):
        yield (
            "Shares of δ",
            ", ".join(f"{a.name} {number(a.error_share or 1)}" for a in arms if not a.control),
        )
    if choice := definition.choose_by:
        merit = (
            choice.endpoint
            or f"{quantities(definition)[-1].name}, with a margin of {number(choice.margin or 0, 6)}"
        )
        yield (
            "Chosen by",
            f"{merit}; of several, the {'first' if choice.prefer == 'first' else 'best estimate'}",
        )
    if isinstance(spending, list):
        yield "Error spent", f"{listed([percent(share) for share in spending], len(spending))}, by each look"
    elif isinstance(spending, str):
        yield "Error spent", f"Lan and DeMets's function of the {_SPENDING[spending]} type"
    elif spending:
        yield "Error spent", f"In proportion to the information time to the power {number(spending)}"
    if definition.futility:
        yield (
            "Futility",
            f"Close an arm whose chance of passing in the end is below {percent(definition.futility)}",
        )
    if definition.dose_order:
        yield "Dose order", "The candidates are listed by rising dose"


def _conduct_facts(definition: TrialDefinition) -> Iterator[tuple[str, str]]:
    rules = [f"must match {definition.id_pattern}"] if definition.id_pattern else []
    if definition.ids == "loose":
        rules.append("letter case, spacing and leading zeros do not count")
    if rules:
        yield "Ids", sentence("; ".join(rules)).rstrip(".")
    if definition.stops == "advised":
        yield "Stops", "Advised: a look that would stop the trial or close an arm waits for a decision"
    if definition.min_participants:
        yield "Earliest stop", f"With {definition.min_participants:,} participants analysed"


def _allocation_text(definition: TrialDefinition) -> str:
    if definition.strata:
        return sentence(randomisation_text(definition)).rstrip(".")
    if definition.allocation == "external":
        return "External"
    return method_words(definition).allocation_in_brief(definition)


def _endpoint_text(endpoint: Endpoint, quantity: Quantity) -> str:
    parts = [
        quantity.average,
        *quantity.family.facts(),
        "not compared" if endpoint.better == "neither" else f"{endpoint.better} is better",
    ]
    if endpoint.sd:
        parts.append(f"SD {number(endpoint.sd, 6)}" + " on the log scale" * quantity.scale.log)
    if endpoint.margin:
        parts.append(f"margin {quantity.size(endpoint.margin, 6)}")
    if endpoint.window:
        parts.append(
            f"within {number(endpoint.window, 6)} days (to leave sooner counts as {endpoint.early_leavers})"
        )
    if endpoint.cover_margin is not None:
        parts.append(f"cover margin {quantity.size(endpoint.cover_margin, 6)}")
    if endpoint.adjust_for:
        parts.append(f"adjusted for {listed(endpoint.adjust_for, len(endpoint.adjust_for))}")
    return f"{endpoint.name}: {', '.join(parts)}"


def record_facts(certificate: Certificate) -> Facts:
    """What ties a printed page to the signed bundle."""
    replaces = f", which supersedes version {certificate.supersedes}" if certificate.supersedes else ""
    reissued = certificate.reason if certificate.supersedes else None
    ended = certificate.ending_reason if certificate.supersedes else certificate.reason
    return [
        ("Trial", certificate.trial),
        ("Version", f"{certificate.version}{replaces}"),
        *([("Why enrolment ended", ended)] if ended else []),
        *([("Why it was reissued", reissued)] if reissued else []),
        ("Definition locked", moment(certificate.locked_at)),
        ("Issued", moment(certificate.issued_at)),
        ("Definition's hash", certificate.definition_hash),
        ("Audit trail's head", f"{certificate.audit.head} (event {certificate.audit.events:,})"),
        ("Signing key", certificate.key_id),
        ("Software", ", ".join(f"{name} {version}" for name, version in certificate.software.items())),
    ]


def moment(timestamp: str) -> str:
    return f"{timestamp[:10]} {timestamp[11:16]} UTC"


def sentence(message: str) -> str:
    return f"{message[:1].upper()}{message[1:].rstrip('.')}."
