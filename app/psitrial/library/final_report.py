"""Saving the final report of an analysed file."""

from collections.abc import Callable
from pathlib import Path

from psitrial.errors import Fault, Invalid
from psitrial.library.sources import FilePath
from psitrial.records.final.finished import Finished
from psitrial.records.final.report import final_report
from psitrial.reports.final.document import as_pdf, as_word
from psitrial.reports.final.shown import Shown

_FORMS: dict[str, Callable[[Shown], bytes]] = {
    ".pdf": as_pdf,
    ".docx": as_word,
    ".json": lambda shown: shown.report.model_dump_json(indent=2).encode(),
}


def report_writer(file: FilePath) -> Callable[[Finished], None]:
    path = Path(file)
    if (form := _FORMS.get(path.suffix.lower())) is None:
        raise Invalid(Fault("must end in .pdf, .docx or .json", "report"))

    def write(trial: Finished) -> None:
        content = form(Shown(trial.definition, final_report(trial)))
        try:
            path.write_bytes(content)
        except OSError as error:
            raise Invalid(Fault(f"cannot be written: {error.strerror}", "report")) from None

    return write
