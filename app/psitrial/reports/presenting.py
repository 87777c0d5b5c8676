"""Results in the words that the pages and the PDF share."""

from dataclasses import dataclass
from typing import NamedTuple

from psitrial.certificates import guarantee
from psitrial.certificates.documents.account import Account
from psitrial.certificates.documents.certificate import Certificate
from psitrial.certificates.documents.result import ArmResult, Estimate, Result
from psitrial.certificates.statements import cautions, is_uncontested
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.events import event_measures
from psitrial.definition.phrases import listed
from psitrial.definition.translate import method_words
from psitrial.definition.wording import Quantity, quantities
from psitrial.engine.goals.registry import GOALS
from psitrial.reports.marks import STATUSES, Mark, mark_of
from psitrial.text import REHEARSAL

STATES = {
    "draft": "Not started",
    "enrolling": "Enrolling",
    "awaiting-outcomes": "Awaiting outcomes",
    "finished": "Finished",
}
COURSES = {
    "continue": "Continue as planned",
    "modify": "Continue with changes",
    "pause": "Pause enrolment",
    "stop": "Stop the trial",
}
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
        measures, rows = quantities(definition)[: len(definition.declared_endpoints)], []
        columns = _columns(definition)
        for place, arm in enumerate(result.arms, start=1):
            chosen = result.conclusion == "recommended" and arm.name in result.selected
            cells = [cell_of(arm.estimates[measure.name], measure) for measure in columns]
            mark = mark_of(arm.status, result.status_guarantee in ("proven", "large-sample"))
            note = "Was closed" if arm.name in warned else "Recommended" if chosen else ""
            rows.append(ArmRow(place, arm, mark, note, cells, warned.get(arm.name, "")))
        guessed = set(result.best_guess)
        rows.sort(key=lambda row: (not row.note, STATUSES.index(row.arm.status), row.arm.name not in guessed))
        return cls(definition, result, measures, rows)

    @property
    def columns(self) -> list[Quantity]:
        """What each row's `cells` estimate."""
        return _columns(self.definition)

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
        return ("Proven. " if self.tone == "proven" else "") + guarantee.of_result(self.result)

    @property
    def guess(self) -> str:
        is_open = self.result.look and self.result.conclusion in ("ongoing", "inconclusive")
        # A goal that makes no guess names the arms that are shown already.
        return listed(self.result.best_guess, 12) if is_open and GOALS[self.definition.goal].guesses else ""

    @property
    def has_chances(self) -> bool:
        return any(arm.probability_optimal is not None for arm in self.result.arms)

    @property
    def brackets(self) -> str:
        kinds = {"proven": "the proven", "large-sample": "a large-sample"}
        kind = kinds.get(self.result.status_guarantee, "an unproven")
        return f"In a reason, a bracket holds {kind} confidence bound."

    @property
    def intervals(self) -> str:
        estimates = [pair for row in self.rows for pair in row.arm.estimates.items()]
        proven = list(dict.fromkeys(name for name, found in estimates if found.interval == "simultaneous"))
        plain = "95% confidence intervals, not adjusted for multiplicity or interim looks"
        if not proven:
            return f"The intervals (dotted in the plot) are {plain}."
        solid = f"The intervals of {listed(proven, 10)} (solid in the plot) hold together with every claim."
        return f"{solid} The others (dotted) are {plain}." if len(proven) < len(self.measures) else solid


def _columns(definition: TrialDefinition) -> list[Quantity]:
    """The endpoints that have an estimate, and then each share of levels that a constraint limits."""
    measures, has_control = quantities(definition), any(arm.control for arm in definition.arms)
    own = measures[: len(definition.declared_endpoints)]
    shares = {each.name: measures[m] for m, each in event_measures(definition).items() if not each.family.log}
    return [*(each for each in own if has_control or each.family.is_transitive), *shares.values()]


def cell_of(estimate: Estimate, quantity: Quantity) -> Cell:
    if estimate.mean is None or estimate.low is None or estimate.high is None:
        return Cell("–" if estimate.mean is None else quantity.level(estimate.mean), "", estimate.n)
    low, high = estimate.low, estimate.high
    if quantity.is_rate and low < high / 100:
        low = 0  # rather than 0.00542%
    return Cell(quantity.level(estimate.mean), f"{quantity.level(low)} to {quantity.level(high)}", estimate.n)


def status_word(status: str) -> str:
    return mark_of(status, proven=True).label.lower()


def cohort_word(definition: TrialDefinition) -> str:
    return method_words(definition).cohort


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


def rehearsal_mark(definition: TrialDefinition) -> str:
    """What heads every page of its documents."""
    return REHEARSAL if definition.rehearsal else ""


def moment(timestamp: str) -> str:
    return f"{timestamp[:10]} {timestamp[11:16]} UTC"


def sentence(message: str) -> str:
    return f"{message[:1].upper()}{message[1:].rstrip('.')}."
