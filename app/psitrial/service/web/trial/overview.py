"""The list of trials, and a trial's own page."""

import logging
from collections.abc import Callable

from fastapi import Response

from psitrial.errors import Unavailable
from psitrial.reports import blocks, staged
from psitrial.reports.contrasts import contrasts_section
from psitrial.reports.distributions import distributions
from psitrial.reports.dose_response import dose_response_section
from psitrial.reports.visits import visits_section
from psitrial.service.access.roles import Action
from psitrial.service.trials.running import lifecycle
from psitrial.service.trials.running.enrolment import enrolment_of
from psitrial.service.trials.running.lifecycle import TrialSummary
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial import amending, approving, board, deciding, pausing, sections
from psitrial.service.web.trial.balance import balance
from psitrial.service.web.trial.base import TRIAL, badge
from psitrial.service.web.trial.locking import data_lock
from psitrial.service.web.trial.seen import Seen

log = logging.getLogger("psitrial")
pages = Pages()
_PAGE = 100
SECTIONS: list[Callable[[Seen], blocks.Section | None]] = [
    sections.draft,
    approving.awaited,
    deciding.advice,
    lambda seen: None if seen.certificate else board.safety(seen),
    sections.verdict,
    data_lock,
    amending.resizing,
    sections.site_work,
    sections.waiting,
    board.arms_so_far,
    board.recommendations,
    lambda seen: dose_response_section(seen.standing),
    lambda seen: staged.statistics(seen.standing),
    deciding.decisions,
    sections.comparison,
    sections.arms,
    lambda seen: contrasts_section(seen.standing),
    lambda seen: distributions(seen.standing),
    lambda seen: visits_section(seen.standing),
    lambda seen: board.safety(seen) if seen.certificate else None,
    sections.evidence,
    sections.allocation,
    balance,
    sections.follow_up,
    sections.upload,
    pausing.form,
    sections.steering,
    pausing.history,
    sections.boundaries,
    amending.amendments,
    sections.design,
    approving.given,
    sections.latest,
]


@pages.get("/trials", Action.READ_DEFINITION)
def list_trials(visit: Visit) -> Response:
    def badge_of(trial: TrialSummary) -> tuple[str, str]:
        if trial.state not in ("draft", "enrolling"):
            return badge(trial.state, "open")
        permit = visit.actor.permit(Action.READ_DEFINITION, trial.id)
        try:
            return badge(trial.state, visit.service.view(permit, enrolment_of))
        except Unavailable:
            raise
        except Exception:
            # Whatever is wrong with one trial, the others must stay in reach.
            log.exception("trial %s cannot be opened", trial.id)
            return "awaiting-outcomes", "Cannot be opened"

    after = visit.asked("after")
    with visit.service.database.read() as session:
        trials = lifecycle.list_trials(session, visit.actor, _PAGE + 1, after if after.isalnum() else None)
    return visit.page("trials.html", trials=trials[:_PAGE], more=len(trials) > _PAGE, badge_of=badge_of)


@pages.get(TRIAL, Action.READ_DEFINITION)
def overview_page(visit: Visit) -> Response:
    opened = visit.change if visit.actor.may(Action.READ_ANALYSIS) else visit.view
    seen = opened(lambda trial: Seen.of(visit, trial))
    return visit.page("trial/sections.html", **seen.head, title="", sections=blocks.sections(SECTIONS, seen))
