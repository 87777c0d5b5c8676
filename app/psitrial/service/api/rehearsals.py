"""Each door asks here, so that no page or download of a rehearsal can go unmarked."""

from fastapi import Response

from psitrial.service.storage.tables import Trial
from psitrial.service.trials.running.lifecycle import is_rehearsal
from psitrial.service.trials.stored.service import Service

DISPOSITION = "Content-Disposition"


def is_for_training(service: Service, trial_id: str) -> bool:
    if not trial_id:
        return False
    with service.database.read() as session:
        row = session.get(Trial, trial_id)
        return row is not None and is_rehearsal(row)


def mark_download(response: Response) -> None:
    if DISPOSITION in response.headers:
        response.headers[DISPOSITION] = response.headers[DISPOSITION].replace(
            'filename="', 'filename="REHEARSAL-'
        )
