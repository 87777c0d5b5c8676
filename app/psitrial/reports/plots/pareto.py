"""The arms' means against each other, a panel for each pair of endpoints.

A lognormal endpoint is drawn as its natural log, on which every constraint is a straight line.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from psitrial.definition.scales import sum_weights
from psitrial.definition.secondary import secondary_names
from psitrial.engine.compiled import Floats
from psitrial.reports.marks import FEASIBLE, INK
from psitrial.reports.plots import labels
from psitrial.reports.plots.canvas import (
    LETTER,
    PANEL,
    Plot,
    panel,
    round_values,
    scatter,
    short,
    shortened,
)
from psitrial.reports.presenting import ArmRow, Standing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

MOST_ENDPOINTS = 4
_NAMED, _LABELLED = 8, 40  # the most arms that get their names, and that get a label at all
_LEFT, _BELOW, _HEIGHT = 56, 42, 280
_NAME_LETTERS = 18
_EDGE = "#5d9c83"


class Pareto:
    def __init__(self, standing: Standing, endpoints: Sequence[int] = ()) -> None:
        self._standing, self._definition, self._rows = standing, standing.definition, standing.rows
        # A secondary endpoint is drawn only if it is asked for, since its values may all be to come.
        secondary = secondary_names(standing.definition)
        drawn = {measure.name for measure in standing.columns} - set(secondary)
        claimed = [e for e, measure in enumerate(standing.measures) if measure.name in drawn]
        self.endpoints = list(endpoints or claimed)[:MOST_ENDPOINTS]
        estimates = [[row.arm.estimates[m.name] for m in standing.measures] for row in self._rows]
        # [row, endpoint, (mean, low, high)]; NaN where there is no value yet.
        values = np.array([[(e.mean, e.low, e.high) for e in row] for row in estimates], dtype=float)
        logs = [measure.scale.log for measure in standing.measures]
        # A rate of 0 has no place on a log scale.
        values[:, logs] = np.log(np.where(values[:, logs] > 0, values[:, logs], np.nan))
        # One value has no interval, where its SD is not taken as known.
        self._values = np.where(np.isnan(values), values[..., :1], values)
        self._solid = np.array([[e.interval == "simultaneous" for e in row] for row in estimates])
        self._limits = list(self._half_planes())

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self._values[:, self.endpoints, 0]).all())

    @property
    def names_arms(self) -> bool:
        """Otherwise they get their numbers, and a key has their names in full."""
        if any(len(row.arm.name) > _NAME_LETTERS for row in self._rows[:_LABELLED]):
            return False
        return len(self.endpoints) == 1 or (len(self.endpoints) == 2 and len(self._rows) <= _NAMED)

    @property
    def labelled(self) -> list[ArmRow]:
        return sorted(self._rows[:_LABELLED], key=lambda row: row.number)

    @property
    def caption(self) -> str:
        constraints, total = self._definition.constraints, len(self._standing.measures)
        notes = ["Each mark is an arm's estimate" + ("." if self.names_arms else ", with the arm's number.")]
        if len(self._rows) > _LABELLED:
            notes.append(f"Only the first {_LABELLED} arms of the table are labelled.")
        if any(self._standing.measures[endpoint].scale.log for endpoint in self.endpoints):
            notes.append("Geometric means and rates of counts are on a log scale.")
        if any(self._runs_off(endpoint) for endpoint in self.endpoints):
            notes.append("The longest intervals run off the edge.")
        if constraints:
            notes.append("The shaded region meets the constraints on a panel's own endpoints.")
        if any(constraint.versus for constraint in constraints):
            notes.append("A limit set against the control is drawn at the control's estimate.")
        if len(self.endpoints) < total:
            notes.append(f"It shows {len(self.endpoints)} of the {total} endpoints; the table has them all.")
        return " ".join(notes)

    def plots(self) -> list[Plot]:
        """One for each pair of endpoints, so that a page can set them side by side or one under another."""
        if len(self.endpoints) > 1:
            return [self._panel(list(pair)) for pair in combinations(self.endpoints, 2)]
        height = min(len(self._rows), _LABELLED) * 18 + 30
        return [
            Plot(self._description(self.endpoints), PANEL, height + _BELOW, partial(self._ladder, height))
        ]

    def _description(self, endpoints: list[int]) -> str:
        names = " and ".join(self._standing.measures[endpoint].name for endpoint in endpoints)
        return f"Each arm's estimate of {names}, marked by status. The table of arms gives them too."

    def _panel(self, pair: list[int]) -> Plot:
        size = np.array([PANEL - _LEFT - 10, _HEIGHT - _BELOW - 6], float)

        def draw(figure: Figure) -> None:
            self._pair(panel(figure, _LEFT, 6, *size), pair, size)

        return Plot(self._description(pair), PANEL, _HEIGHT, draw)

    def _half_planes(self) -> Iterator[tuple[Floats, float]]:
        """Each constraint as weights · point ≥ level."""
        definition = self._definition
        control = [index for index, row in enumerate(self._rows) if row.arm.status == "control"]
        for constraint in definition.constraints:
            # A share of levels is on no axis.
            if constraint.from_level is not None:
                continue
            weights, level = np.array(sum_weights(definition, constraint.weights)), constraint.limit
            weights = weights[: len(self._standing.measures)]  # without any further visits
            if constraint.endpoint:
                endpoint = definition.endpoint_names.index(constraint.endpoint)
                weights[endpoint] = 1
                level = math.log(level) if self._standing.measures[endpoint].scale.log else level
            if constraint.versus:
                theirs = float(weights[weights != 0] @ self._values[control[0], weights != 0, 0])
                level = level * theirs if constraint.scale else level + theirs
            if math.isfinite(level):
                yield constraint.side * weights, constraint.side * level

    def _span(self, endpoint: int) -> tuple[float, float]:
        """The means and the limits, and as much of the intervals as leaves the means apart."""
        values = self._values[:, endpoint]
        values = values[~np.isnan(values[:, 0])]
        limits = [
            level / w[endpoint] for w, level in self._limits if np.flatnonzero(w).tolist() == [endpoint]
        ]
        core = [*values[:, 0], *limits] or [0.5]
        low, high = min(core), max(core)
        if len(values):
            typical = float(np.median(values[:, 2] - values[:, 1]))
            room = max(high - low, typical) if len(values) <= _NAMED else max(0.1 * (high - low), typical / 5)
            low = max(min(values[:, 1].min(), low), low - room)
            high = min(max(values[:, 2].max(), high), high + room)
        pad = max(0.06 * (high - low), 1e-9 * abs(high)) or 0.5
        if self._standing.measures[endpoint].scale.log:
            return float(np.clip(low - pad, -100, 99)), float(np.clip(high + pad, -99, 100))
        return low - pad, high + pad

    def _runs_off(self, endpoint: int) -> bool:
        (low, high), ends = self._span(endpoint), self._values[:, endpoint, 1:]
        return bool(((ends < low) | (ends > high)).any())

    def _scale(self, axis: Axis, endpoint: int, span: Floats, length: float) -> None:
        measure, better = self._standing.measures[endpoint], self._definition.endpoints[endpoint].better
        log, is_across = measure.scale.log, axis is axis.axes.xaxis
        low, high = np.exp(span) if log else np.clip(span, 0, 1) if measure.is_rate else span
        ticks = round_values(low, high, min(max(int(length / 42), 4), 8), log=log)
        places, texts = np.log(ticks) if log else np.array(ticks), [measure.level(tick, 6) for tick in ticks]
        room = LETTER * max(map(len, texts), default=0) if is_across else 0
        step = 2 if (np.diff(places) * length / np.ptp(span) < room).any() else 1
        axis.set_ticks(places[::step], texts[::step])
        way = {"higher": ", better →", "lower": ", ← better", "neither": ""}[better]
        name = shortened([each.label for each in self._standing.measures], 30)[endpoint]
        label = f"{name} ({measure.average}){way}"
        axis.set_label_text(label if len(label) < length / LETTER * 1.25 else name + way)
        axis.grid(True)

    def _shade(self, axes: Axes, endpoints: list[int], spans: Floats) -> None:
        limits = [(w[endpoints], level) for w, level in self._limits if not np.delete(w, endpoints).any()]
        (left, right), (bottom, top) = spans
        region = [np.array(corner) for corner in ((left, bottom), (right, bottom), (right, top), (left, top))]
        for weights, level in limits:
            region = list(_clipped(region, np.append(weights, 0)[:2], level))
        if limits and region:
            axes.fill(*np.transpose(region), facecolor=FEASIBLE, edgecolor=_EDGE, linewidth=0.7, zorder=0)

    def _arms(self, axes: Axes, points: Floats, endpoints: list[int], spans: Floats) -> None:
        for mark in self._standing.marks:
            rows = np.flatnonzero([row.mark == mark for row in self._rows])
            for way, endpoint in enumerate(endpoints):
                # One line for all the intervals, broken by NaN.
                line = np.repeat(points[rows, None], 3, axis=1)
                line[:, :2, way], line[:, 2] = np.clip(self._values[rows, endpoint, 1:], *spans[way]), np.nan
                style = "-" if self._solid[:, endpoint].any() else (0, (1, 1.5))
                faint = (
                    0.8 if self.names_arms or len(self._rows) <= _NAMED or mark.status == "optimal" else 0.35
                )
                axes.plot(
                    *line.reshape(-1, 2).T, color=mark.colour, linestyle=style, linewidth=1, alpha=faint
                )
            scatter(axes, points[rows, 0].tolist(), points[rows, 1].tolist(), mark)

    def _pair(self, axes: Axes, pair: list[int], size: Floats) -> None:
        spans, points = np.array([self._span(endpoint) for endpoint in pair]), self._values[:, pair, 0]
        axes.set(xlim=spans[0], ylim=spans[1])
        for axis, endpoint, span, length in zip((axes.xaxis, axes.yaxis), pair, spans, size, strict=True):
            self._scale(axis, endpoint, span, length)
        self._shade(axes, pair, spans)
        self._arms(axes, points, pair, spans)

        drawn = np.flatnonzero(~np.isnan(points).any(axis=1))
        rows = [self._rows[index] for index in drawn if index < _LABELLED]
        texts = [short(row.arm.name, _NAME_LETTERS) if self.names_arms else str(row.number) for row in rows]
        unit = (spans[:, 1] - spans[:, 0]) / size
        placed = spans[:, 0] + unit * labels.beside((points[drawn] - spans[:, 0]) / unit, texts, size)
        for text, (x, y) in zip(texts, placed[:, 2].tolist(), strict=True):
            axes.text(x, y, text, ha="center", va="center_baseline", color=INK, zorder=6)
        placed[:, 2] = np.nan
        axes.plot(*placed.reshape(-1, 2).T, color=INK, linewidth=0.5)

    def _ladder(self, height: float, figure: Figure) -> None:
        """With one endpoint, each arm has a rung."""
        rows, width = self._rows[:_LABELLED], PANEL
        names = shortened([row.arm.name for row in rows], _NAME_LETTERS)
        if not self.names_arms:
            names = [f"{name} ({row.number})" for name, row in zip(names, rows, strict=True)]
        left = max(map(len, names)) * LETTER + 16
        axes = panel(figure, left, 4, width - left - 20, height)
        (endpoint,), count = self.endpoints, len(self._rows)
        # Arms without a label share a few rungs at the foot.
        rungs = np.interp(
            np.arange(count), [0, _LABELLED, max(count, _LABELLED + 3)], [0, _LABELLED, _LABELLED + 3]
        )
        spans = np.array([self._span(endpoint), (-0.7, rungs[-1] + 0.7)])
        axes.set(xlim=spans[0], ylim=spans[1][::-1])
        axes.set_yticks(range(len(names)), names, color=INK)
        self._scale(axes.xaxis, endpoint, spans[0], width - left)
        self._shade(axes, [endpoint], spans)
        self._arms(axes, np.column_stack([self._values[:, endpoint, 0], rungs]), [endpoint], spans)


def _clipped(polygon: list[Floats], weights: Floats, level: float) -> Iterator[Floats]:
    """The part of a convex polygon where weights · point ≥ level."""
    for start, end in zip(polygon, polygon[1:] + polygon[:1], strict=True):
        here, there = weights @ start - level, weights @ end - level
        if here >= 0:
            yield start
        if here * there < 0:
            yield start + (end - start) * here / (here - there)
