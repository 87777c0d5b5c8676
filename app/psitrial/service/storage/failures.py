"""Why the database cannot serve, in words that tell a client to retry and an operator what to mend."""

from psitrial.errors import Message

_RETRY = Message("try again, with the same Idempotency-Key", code="retry")
BUSY = Message("the database is busy with another request that holds this one's lock; {retry}", retry=_RETRY)
CROWDED = Message("every connection to the database is in use; {retry}", retry=_RETRY)
DOWN = Message("the database is down, or cannot be reached; {retry}", retry=_RETRY)
SILENT = Message("the database has stopped answering; {retry}", retry=_RETRY)
FULL = Message("the database's disk is full; tell the operator, then {retry}", retry=_RETRY)
READ_ONLY = Message(
    "the database is read-only, as a standby is; tell the operator, then {retry}", retry=_RETRY
)
