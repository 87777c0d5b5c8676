"""The API's own models, with what a notebook wants of them: a table, `to_frame()` and `plot()`."""

from collections.abc import Sequence
from html import escape
from typing import Any, Self

import pandas as pd
from matplotlib.figure import Figure
from pydantic import BaseModel, PrivateAttr

from psitrial.certificates.documents.certificate import Certificate
from psitrial.definition import boundaries
from psitrial.definition.definition import TrialDefinition
from psitrial.errors import Conflict
from psitrial.records.analysis import Analysed
from psitrial.reports import search
from psitrial.reports.design import design_facts
from psitrial.reports.dose_response import curve_plots
from psitrial.reports.plots import studies
from psitrial.reports.plots.boundaries import planned_boundaries
from psitrial.reports.plots.figures import side_by_side
from psitrial.reports.plots.pareto import Pareto
from psitrial.reports.presenting import Standing
from psitrial.reports.visits import visit_plots
from psitrial.simulations import report


class TrialDesign(BaseModel):
    """A checked definition, with its defaults spelt out."""

    definition: TrialDefinition
    warnings: list[str]

    def to_frame(self) -> pd.DataFrame:
        """The design in words, a row for each fact."""
        return pd.DataFrame(design_facts(self.definition), columns=["fact", "value"])

    def _repr_html_(self) -> str:
        return _html(self.definition.name, self.to_frame(), self.warnings)


class Boundaries(boundaries.Boundaries):
    def to_frame(self) -> pd.DataFrame:
        """A row for each look and claim."""
        return pd.DataFrame(
            {"look": look.look} | claim.model_dump(exclude={"words"})
            for look in self.looks
            for claim in look.claims
        )

    def plot(self) -> Figure:
        """The error that is spent by each look, and the boundary on the z scale."""
        return side_by_side(planned_boundaries(self))

    def _repr_html_(self) -> str:
        table = self.to_frame().reindex(columns=["look", "n", "claim", "needs", "level", "arms"])
        selections = [f"{boundaries.look_heading(look)}." for look in self.looks if look.keep]
        return _html(
            "Boundaries",
            table,
            notes=[*selections, boundaries.AS_PLANNED, self.multiplicity, self.added_arms],
        )


class Report(report.Report):
    def to_frame(self) -> pd.DataFrame:
        """A row for each design and scenario, with every rate, its standard error, and the mean sizes."""
        return pd.DataFrame(
            {"design": design, "scenario": found.name}
            | {name: value for name, value in found if isinstance(value, int | float)}
            | {name: value.mean for name, value in found if isinstance(value, report.Average)}
            for design, found in self._tried()
        )

    def plot(self) -> Figure:
        """The chance of each answer, the sample size, and the chance of having stopped by each look.

        After a search, each design's power against its size and its duration.
        """
        if self.search:
            return side_by_side(search.plots(self.search))
        names = [found.name + (f", {design}" if self.comparisons else "") for design, found in self._tried()]
        numbers = [str(number) for number in range(1, len(names) + 1)]
        plots = studies.size_and_stopping(numbers, [found for _, found in self._tried()])
        return side_by_side([studies.answers(names, [found for _, found in self._tried()]), *plots])

    def _tried(self) -> list[tuple[str, report.ScenarioReport]]:
        return [(each.design.name, found) for each in (self, *self.comparisons) for found in each.scenarios]  # type: ignore[attr-defined]

    def _repr_html_(self) -> str:
        if found := self.search:
            designs = search.lettered(found)
            table = {"Design": [f"{letter}: {design.choices}" for letter, design in designs.items()]}
            table |= search.texts(found)
            table["What it gives up"] = [search.price(found, design) for design in designs.values()]
            return _html(" ".join(search.verdict(found)), pd.DataFrame(table), notes=search.key(found))
        columns = ["design", "scenario", "right_rate", "wrong_rate", "no_answer_rate", "participants"]
        warnings = [f"{found.name}: {warning}" for _, found in self._tried() for warning in found.warnings]
        title = f"{self.runs:,} simulated trials of each design and scenario, with seed {self.seed}"
        return _html(title, self.to_frame()[columns], warnings)


class Result(Analysed):
    _definition: TrialDefinition = PrivateAttr()

    @classmethod
    def of(cls, result: Analysed, definition: TrialDefinition) -> Self:
        shown = cls(**dict(result))
        shown._definition = definition
        return shown

    def __str__(self) -> str:
        """What `print` shows in a script."""
        table = self.to_frame().to_string(index=False, float_format="{:.4g}".format)
        return "\n".join([self.summary, table, *(f"Warning: {warning}" for warning in self.warnings)])

    def to_frame(self) -> pd.DataFrame:
        """A row for each arm and endpoint, with the arm's status and its estimate."""
        return pd.DataFrame(
            {"arm": arm.name, "status": arm.status, "endpoint": endpoint}
            | estimate.model_dump(exclude={"counts", "curve"})
            for arm in self.arms
            for endpoint, estimate in arm.estimates.items()
        )

    def plot(self) -> Figure:
        """The arms' estimates against each other, marked by status, after any dose-response curve."""
        pareto = Pareto(standing := Standing.of(self._definition, self))
        if pareto.is_empty:
            raise Conflict("no look has been taken yet, so there is nothing to plot")
        return side_by_side([*curve_plots(standing), *pareto.plots(), *visit_plots(standing)])

    def _repr_html_(self) -> str:
        standing = Standing.of(self._definition, self)
        table = pd.DataFrame(
            {"arm": row.arm.name, "status": row.mark.label}
            | {
                f"{measure.label} ({measure.average})": f"{cell.mean} ({cell.interval})".removesuffix(" ()")
                for measure, cell in zip(standing.columns, row.cells, strict=True)
            }
            | {"reason": row.arm.explanation}
            for row in standing.rows
        )
        return _html(
            self.summary, table, self.warnings, [standing.basis, standing.intervals] if self.look else []
        )


class Verification(BaseModel):
    """A certificate that holds."""

    certificate: Certificate
    recomputed: list[str]
    only_signed: list[str]

    def to_frame(self) -> pd.DataFrame:
        """A row for each part of the certificate, with how it was checked."""
        parts = {"recomputed": self.recomputed, "only signed": self.only_signed}
        return pd.DataFrame({"checked": how, "part": part} for how in parts for part in parts[how])

    def _repr_html_(self) -> str:
        certificate = self.certificate
        title = f"The certificate holds: trial {certificate.trial}, version {certificate.version}."
        return _html(title, self.to_frame(), certificate.warnings)


def _html(title: str, table: pd.DataFrame, warnings: Sequence[str] = (), notes: Sequence[Any] = ()) -> str:
    with pd.option_context("display.max_colwidth", None):
        rows = table.to_html(index=False, float_format="{:.4g}".format, border=0)
    lines = [f"<p><strong>Warning:</strong> {escape(warning)}</p>" for warning in warnings]
    lines += [f"<p><small>{escape(note)}</small></p>" for note in notes if note]
    return f"<p><strong>{escape(title)}</strong></p>{rows}{''.join(lines)}"
