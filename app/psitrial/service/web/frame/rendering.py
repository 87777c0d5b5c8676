"""Templates, and the headers that every page is sent with."""

from pathlib import Path
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from psitrial import __version__
from psitrial.definition import phrases
from psitrial.definition.values import value_text
from psitrial.definition.visits import in_visit_order
from psitrial.reports import presenting
from psitrial.service.access.roles import Action
from psitrial.service.trials.stored.sheets import PENDING_EDITS
from psitrial.service.web.frame import forms, messages
from psitrial.text import REHEARSAL

STATIC = Path(__file__).parent.parent / "static"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
}

templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent.parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals |= {
    "Action": Action,
    "version": __version__,
    "words": presenting,
    "PENDING_EDITS": PENDING_EDITS,
    "REHEARSAL": REHEARSAL,
    "is_rehearsal": False,
    "CHARSETS": forms.CHARSETS,
    "CHECKBOXES": messages.CHECKBOXES,
}
templates.filters |= {
    "count": "{:,}".format,
    "counted": phrases.counted,
    "listed": phrases.listed,
    "number": phrases.number,
    "percent": phrases.percent,
    "value_text": value_text,
    "value_headings": lambda definition: [endpoint.heading for endpoint in in_visit_order(definition)],
    "moment": presenting.moment,
    "sentence": presenting.sentence,
    "plain": messages.plain,
    "placed": messages.placed,
}


def html(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(templates.get_template(template).render(context), status, HEADERS)
