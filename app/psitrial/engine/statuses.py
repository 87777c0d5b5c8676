"""What a look says of an arm. The codes are stored, so new ones go at the end."""

from enum import IntEnum


# Kernels read this file, so an edit compiles them again.
class Status(IntEnum):
    UNDECIDED = 0
    CONTROL = 1
    INFEASIBLE = 2
    WITHDRAWN = 3
    DOMINATED = 4
    OPTIMAL = 5
    COVERED = 6
    NOT_SELECTED = 7
    ACCEPTABLE = 8


STATUS_NAMES = tuple(status.name.lower().replace("_", "-") for status in Status)
