"""What a result says of a per-protocol population, and of data that were unlocked."""

from collections.abc import Iterator

from psitrial.certificates.case import Case, Outset
from psitrial.certificates.documents.account import Unlocking
from psitrial.definition.phrases import listed
from psitrial.definition.population import is_per_protocol


def population_assumptions(case: Outset) -> Iterator[str]:
    if is_per_protocol(case.definition):
        yield (
            "The analysis is per protocol: it leaves out those with a major protocol deviation. "
            "Randomisation does not protect that comparison. It assumes that whether someone deviates does "
            "not depend on the outcome that they would have had by following the protocol."
        )


def late_exclusions(case: Case) -> Iterator[str]:
    arms = case.account.arms
    if late := [f"{arm.late_deviations:,} in {arm.name}" for arm in arms if arm.late_deviations]:
        yield (
            "Some participants had a major deviation recorded or undone when their outcome was already "
            f"known: {listed(late)}. The result holds only if their outcomes had no say in that."
        )


def unlocking_text(unlocking: Unlocking) -> str:
    return (
        f"The data were locked on {unlocking.locked_at[:10]}, and {unlocking.by} unlocked them on "
        f"{unlocking.at[:10]}: {unlocking.reason.rstrip('.')}."
    )
