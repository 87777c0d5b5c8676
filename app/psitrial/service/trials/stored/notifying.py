"""Telling a trial's people and webhooks of a change."""

from typing import Any

from psitrial.service.notices import outbox
from psitrial.service.notices.kinds import Topic
from psitrial.service.trials.stored.live import LiveTrial


def notify(trial: LiveTrial, topic: Topic, site: str | None = None, **facts: Any) -> None:
    """`facts` leave the service, so they must hold no arm, no value, and no reason that someone typed."""
    about = {
        "trial": trial.row.id,
        "trial_name": trial.row.name,
        "rehearsal": trial.definition.rehearsal,
        "site": site,
    }
    outbox.post(trial.session, trial.settings, topic, about | facts)
