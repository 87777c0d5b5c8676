"""How long participants have been followed, for endpoints with a window."""

import numpy as np

from app.certificates.data import engine_values
from app.design.windows import windows_of
from app.engine.tally import Tally
from app.engine.windows import Followed, by_time_followed
from app.trials.stored import participants
from app.trials.stored.live import LiveTrial


def followed_of(trial: LiveTrial) -> Followed:
    """It reads everyone: a look's sums leave out the events of those who left."""
    people, names = (
        [p for p in participants.after(trial, 0) if not p.is_void],
        trial.definition.endpoint_names,
    )
    pending = np.array([[name not in p.values for name in names] for p in people], np.bool_)
    return Followed(
        np.array([p.arm for p in people], np.int64),
        engine_values(trial.definition, [[p.values.get(name) for p in people] for name in names]),
        pending.reshape(-1, len(names)),
        np.array([p.days_followed() or 0.0 for p in people], np.float64),
        np.array(["left_after" in p.timing for p in people], np.bool_),
    )


def as_watched(trial: LiveTrial, arrived: Tally) -> Tally:
    """All the data that has arrived, as safety rules count it."""
    watched = {rule.endpoint for rule in trial.design.safety}
    windows = tuple(window for window in windows_of(trial.definition) if window.endpoint in watched)
    return by_time_followed(arrived, windows, followed_of(trial)) if windows else arrived
