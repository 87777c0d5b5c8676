"""What the game-playing samplers share: AdaHedge, tracking, and state that follows the open arms."""

import math

import numpy as np

from psitrial.engine.compiled import Bools, Floats, Ints, inner, most
from psitrial.engine.parts import Memory, Situation

# For learners that call a solver: the share of the participants so far that one step may place, and the
# steps for one cohort.
_STEP_SHARE, _STEPS = 1 / 250, 50


def recall(memory: Memory, contender: Bools, **fresh: Floats) -> dict[str, Floats]:
    """Copies of the stored arrays; `fresh` at first and after an arm closes or reopens, a new game."""
    if "contender" in memory and (memory["contender"] == contender).all():
        return {name: np.array(memory[name], np.float64) for name in fresh}
    return fresh


def counts(situation: Situation, endpoints: Ints) -> Floats:
    """By arm: values arrived or on their way, on the endpoint with fewest. At least 1."""
    return np.asarray(np.maximum(situation.expected[:, endpoints].min(axis=1), 1.0))


def in_play(wanted: Bools, room: Ints) -> Bools:
    """The wanted arms with room or, once those are full, any with room."""
    playing = wanted & (room > 0)
    return playing if playing.any() else room > 0


def runs_of(size: int, steps: int) -> list[int]:
    """`size` slots in at most `steps` runs of nearly equal length."""
    steps = max(1, min(size, steps))
    return [(size + step) // steps for step in range(steps)]


def steps_worth_taking(size: int, n: Floats) -> int:
    """One for each slot at first. Later one slot barely moves the shares, so a step serves several."""
    return min(math.ceil(size / (_STEP_SHARE * n.sum())), _STEPS)


def track(target: Floats, n: Floats, shares: Floats, wanted: Bools, room: Ints, size: int) -> list[int]:
    """Add `shares` to the target for each slot, and seat the arm furthest behind it. Updates in place."""
    slots, playing = [], in_play(wanted, room)
    for _ in range(size):
        target += shares
        arm = int(np.where(playing, target - n, -np.inf).argmax())
        slots.append(arm)
        n[arm] += 1
        room[arm] -= 1
        if not room[arm]:
            playing = in_play(wanted, room)
    return slots


# AdaHedge (de Rooij, van Erven, Grünwald and Koolen 2014): exponential weights whose rate falls as their
# mixability gap adds up. Its state is each arm's total gain, and then that gap.


@inner
def hedge(state: Floats, playing: Bools, weights: Floats) -> float:
    """Fill `weights`, and give the soft maximum of the total gains."""
    top, players = -math.inf, 0
    for arm in range(len(playing)):
        if playing[arm]:
            top, players = most(top, state[arm]), players + 1
    softness, total = state[-1] / math.log(most(players, 2.0)), 0.0
    for arm in range(len(playing)):
        weights[arm] = 0.0
        if playing[arm] and state[arm] == top:
            weights[arm] = 1.0
        elif playing[arm] and softness > 0:
            weights[arm] = math.exp((state[arm] - top) / softness)
        total += weights[arm]
    for arm in range(len(playing)):
        weights[arm] /= total
    return float(top + softness * math.log(total / players))


@inner
def learn(state: Floats, playing: Bools, weights: Floats, before: float, gains: Floats) -> None:
    """One round, given the `weights` that `hedge` filled and the value that it gave. Spoils `weights`."""
    earned = 0.0
    for arm in range(len(playing)):
        earned += weights[arm] * gains[arm]
        state[arm] += gains[arm]
    state[-1] += most(hedge(state, playing, weights) - before - earned, 0.0)
