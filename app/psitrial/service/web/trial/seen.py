"""A trial as one visitor may see it: what each section of its page, or of a report, is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

from psitrial.certificates.documents.account import Account
from psitrial.certificates.documents.certificate import DecisionRecord
from psitrial.certificates.format_1 import account_in
from psitrial.clock import timestamp
from psitrial.definition.definition import TrialDefinition
from psitrial.reports.presenting import Standing
from psitrial.service.access.roles import Action
from psitrial.service.trials.reading.analysis import (
    Analysis,
    ServedCertificate,
    analysis_of,
    served_certificate,
)
from psitrial.service.trials.reading.history import History, history_of
from psitrial.service.trials.running.advice import decisions
from psitrial.service.trials.running.board import Recommendation, recommendations
from psitrial.service.trials.running.lifecycle import TrialView
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import heading

T = TypeVar("T")


@dataclass(frozen=True)
class Seen:
    visit: Visit
    head: dict[str, Any]
    trial: TrialView
    definition: TrialDefinition
    certificate: ServedCertificate | None
    # For a role that may read an interim analysis. The reading is audited already.
    analysis: Analysis | None
    recommendations: list[Recommendation]
    decisions: list[DecisionRecord]
    cut_off: str

    @classmethod
    def of(cls, visit: Visit, trial: LiveTrial) -> Self:
        """Needs the lock, if the role may read an interim analysis."""
        may_know, is_filed = visit.actor.may(Action.READ_ANALYSIS), visit.actor.may(Action.READ_CERTIFICATE)
        analysis, head = analysis_of(trial) if may_know else None, heading(trial)
        return cls(
            visit,
            head,
            head["trial"],
            trial.definition,
            served_certificate(trial) if trial.row.finished and is_filed else None,
            analysis,
            recommendations(trial) if may_know else [],
            decisions(trial) if may_know else [],
            timestamp(),
        )

    def may(self, action: Action) -> bool:
        return self.visit.actor.may(action)

    def read(self, action: Action, work: Callable[[LiveTrial], T]) -> T:
        return self.visit.service.view(self.visit.also(action), work)

    @cached_property
    def account(self) -> Account | None:
        """As it stands now, or else as it was signed."""
        if self.analysis:
            return self.analysis.account
        return account_in(self.certificate) if self.certificate else None

    @property
    def closed_arms(self) -> list[str]:
        """Without those that enrol no more because they are selected."""
        return [arm.name for arm in self.account.arms if arm.state == "closed"] if self.account else []

    @cached_property
    def standing(self) -> Standing | None:
        result = self.certificate.result if self.certificate else self.analysis
        return Standing.of(self.definition, result, self.account) if result else None

    @cached_property
    def history(self) -> History | None:
        return (
            self.read(Action.READ_ANALYSIS, history_of) if self.analysis and self.analysis.enrolled else None
        )
