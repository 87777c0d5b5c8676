"""A restore from a backup, as a trial keeps it and as its results tell of it."""

from pydantic import BaseModel, Field

from psitrial.definition.phrases import counted, listed


class Restore(BaseModel):
    at: str
    last_event_at: str | None = Field(description="Of the trial, in the backup.")
    allocations_entered: int = 0
    closures_entered: list[str] = Field([], description="The arms that resuming closed again.")
    closures_too_late: list[str] = Field(
        [], description="The arms that had been closed, and were open when the restored trial finished."
    )
    resumed_at: str | None = None
    data_locked_at: str | None = Field(None, description="If it locked a finished trial's data.")
    by: str | None = None
    reason: str | None = None


def restore_text(restore: Restore) -> str:
    since = (
        f" Its trail lacks whatever followed {_minute(restore.last_event_at)}."
        if restore.last_event_at
        else ""
    )
    opening = f"The trial was restored from a backup on {_minute(restore.at)}.{since}"
    if restore.resumed_at is None:
        return f"{opening} No one has yet confirmed that what was lost has been entered again."
    if restore.reason is None:
        return opening
    entered = counted(restore.allocations_entered, "lost allocation")
    sentences = [
        opening,
        f"{restore.by} entered {entered} again and resumed it: {restore.reason.rstrip('.')}.",
    ]
    if restore.closures_entered:
        sentences.append(f"{_lost(restore.closures_entered)}, and dates from the resumption.")
    if restore.closures_too_late:
        sentences.append(
            f"{_lost(restore.closures_too_late)}, and the trial finished before it was entered again. "
            "The result takes no account of it, so find out its reason before you act on the result."
        )
    return " ".join([*sentences, "The result holds only if the records that were used are whole and true."])


def _lost(arms: list[str]) -> str:
    return f"The closure of {listed(arms, len(arms))} had been lost"


def _minute(moment: str) -> str:
    return f"{moment[:10]} at {moment[11:16]} UTC"
