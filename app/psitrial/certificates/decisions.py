"""Decisions on a look's advice: as they are signed, as the engine takes them, and in words."""

from collections.abc import Iterator, Sequence

from psitrial.certificates.documents.certificate import DecisionRecord
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed
from psitrial.engine.advice import Advice, Decision


def engine_decisions(definition: TrialDefinition, records: Sequence[DecisionRecord]) -> list[Decision]:
    return [
        Decision(
            record.look,
            record.after_closures,
            Advice(record.stop, tuple(map(definition.arm_names.index, record.close))),
            record.decision == "follow",
            None if record.keep is None else tuple(map(definition.arm_names.index, record.keep)),
        )
        for record in records
    ]


def advice_text(stop: bool, close: Sequence[str]) -> str:
    """To follow "advises"."""
    if stop:
        return "stopping the trial"
    return f"closing {listed(close, 10)} to enrolment" if close else "nothing any longer"


def decision_text(record: DecisionRecord) -> str:
    advice, why = advice_text(record.stop, record.close), record.reason.rstrip(".")
    done = outcome_text(record.decision, record.close, record.keep)
    by = record.by + kept_text(record.keep)
    return f"Look {record.look:,} advised {advice}. That was {done} by {by}: {why}."


def outcome_text(decision: str, close: Sequence[str], keep: Sequence[str] | None) -> str:
    """To follow "that was". Advice may be followed in all but its ranking, once other arms have gone on."""
    if decision == "overrule":
        return "overruled"
    return "set aside" if set(keep or ()) & set(close) else "followed"


def kept_text(keep: Sequence[str] | None) -> str:
    return f", keeping {listed(keep, len(keep))}" if keep else ""


def stopping_terms(definition: TrialDefinition) -> Iterator[str]:
    """For what a certificate means."""
    terms = []
    if definition.min_participants:
        terms.append(
            f"could not stop on its goal before {definition.min_participants:,} participants were analysed"
        )
    if definition.stops == "advised":
        terms.append("waited for a recorded decision whenever a look would stop it or close an arm")
    if definition.keep:
        yield (
            "Only the arms that were kept went on after a selection. The guarantee allows for all the arms, "
            "whichever were kept. An arm that was dropped is not thereby shown to fail, and its estimates "
            "rest on fewer participants."
        )
    if terms:
        yield (
            f"The trial {', and '.join(terms)}. The guarantee is not weakened: it covers what any look "
            "shows, whether or not the trial stops there, and going on changes no test's level."
        )
