"""A check, and what came of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from psitrial.errors import PsitrialError


class Failed(Exception):
    """With what was found."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failed(otherwise)


@dataclass(frozen=True)
class Check:
    promise: str
    page: str  # of the manual, that makes the promise
    method: str
    run: Callable[[], str]  # gives what it found, or raises


class Outcome(NamedTuple):
    check: Check
    passed: bool
    found: str


def outcome_of(check: Check) -> Outcome:
    """A check that cannot be run has failed."""
    try:
        return Outcome(check, True, check.run())
    except Failed as failure:
        return Outcome(check, False, str(failure))
    except PsitrialError as error:
        return Outcome(check, False, str(error.detail))
    except Exception as error:
        return Outcome(check, False, f"it could not be run ({type(error).__name__}: {error})"[:500])
