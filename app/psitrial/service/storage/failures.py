"""Why the database cannot serve, in words that tell a client to retry and an operator what to mend."""

_RETRY = "try again, with the same Idempotency-Key"
BUSY = f"the database is busy with another request that holds this one's lock; {_RETRY}"
CROWDED = f"every connection to the database is in use; {_RETRY}"
DOWN = f"the database is down, or cannot be reached; {_RETRY}"
SILENT = f"the database has stopped answering; {_RETRY}"
FULL = f"the database's disk is full; tell the operator, then {_RETRY}"
READ_ONLY = f"the database is read-only, as a standby is; tell the operator, then {_RETRY}"
