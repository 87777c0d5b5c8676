"""The protocol's statistical section, as a page and as a Word document."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fastapi import Response

from psitrial import __version__
from psitrial.clock import timestamp
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import counted
from psitrial.definition.stored import digest
from psitrial.definition.translate import translate
from psitrial.reports import word
from psitrial.reports.approvals import approval_facts
from psitrial.reports.blocks import Facts, Section, Text
from psitrial.reports.presenting import moment, rehearsal_mark
from psitrial.service.access.roles import Action, Permit
from psitrial.service.api.routing import Called, new_router, rule
from psitrial.service.trials.stored.approvals import approvals_of
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.service import Service
from psitrial.service.trials.stored.sheets import has_pending_edits
from psitrial.service.web.design.figures import stale_text
from psitrial.service.web.design.keeping import figures_of
from psitrial.service.web.documents.protocol import analysis, design, looks
from psitrial.service.web.documents.protocol.characteristics import characteristics
from psitrial.service.web.documents.protocol.dose_response import dose_response
from psitrial.service.web.documents.protocol.plan import WORKS, Plan
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit, download
from psitrial.service.web.trial.base import TRIAL, heading

pages = Pages()
router = new_router("Trials")
TITLE = "Statistical considerations"
_UNFINISHED = (
    "The Design page has edits with a fault, which this does not reflect. It is the last sound design"
)


class WordResponse(Response):
    media_type = word.MEDIA_TYPE


def _references(plan: Plan) -> Section:
    return Section("References", [Text(f"[{n}] {WORKS[work]}") for n, work in enumerate(plan.cited, start=1)])


SECTIONS: list[Callable[[Plan], Section]] = [
    design.overview,
    design.hypotheses,
    dose_response,
    analysis.estimands,
    design.sample_size,
    design.randomisation,
    looks.interim_analyses,
    analysis.safety,
    analysis.population,
    analysis.guarantee,
    characteristics,
    _references,
]


def gathered(trial: LiveTrial) -> tuple[Plan, Facts]:
    """As it was locked: with the studies that it had then, and without later amendments."""
    row, stored = trial.row, json.loads(trial.row.definition)
    definition = TrialDefinition.restored(stored).under(row.rules_version)
    since = counted(len(trial.amendments), "time")
    signed = list(approval_facts(approvals_of(row)[:1]))
    facts = [
        (
            "Status",
            f"As locked on {moment(row.locked_at)}"
            if row.locked_at
            else f"Draft, as it stood on {moment(timestamp())}",
        ),
        *([("Amended", f"{since} since, which this does not reflect")] if trial.amendments else []),
        *([("Unfinished edits", _UNFINISHED)] if has_pending_edits(trial.session, row) else []),
        ("Trial", row.id),
        ("Definition's hash", digest(stored)),
        *(signed or ([("Approved", "Not yet")] if definition.approval else [])),
        ("Software", f"psitrial {__version__}, under version {definition.rules_version} of its rules"),
    ]
    return Plan(definition, translate(definition), figures_of(trial, definition)), Facts(facts)


def _sections(plan: Plan) -> list[Section]:
    found = [section for make in SECTIONS if (section := make(plan)).blocks]
    return [
        replace(part, title=f"{n}. {part.title}", id=f"part-{n}") for n, part in enumerate(found, start=1)
    ]


def as_word(plan: Plan, facts: Facts) -> bytes:
    return word.document(
        TITLE, plan.definition.name, [Section("", [facts]), *_sections(plan)], rehearsal_mark(plan.definition)
    )


def _document(service: Service, permit: Permit) -> Response:
    content = as_word(*service.view(permit, gathered))
    return download(content, word.MEDIA_TYPE, f"protocol-{permit.trial_id}.docx")


@pages.get(f"{TRIAL}/protocol", Action.READ_DEFINITION)
def protocol_page(visit: Visit) -> Response:
    head, (plan, facts) = visit.view(lambda trial: (heading(trial), gathered(trial)))
    shown: dict[str, Any] = {
        "title": TITLE,
        "facts": facts.pairs,
        "is_simulated": bool(plan.figures.best),
        "why": stale_text(plan.figures),
    }
    return visit.page("design/protocol.html", **head, **shown, sections=_sections(plan))


@pages.get(f"{TRIAL}/protocol.docx", Action.READ_DEFINITION)
def download_protocol(visit: Visit) -> Response:
    return _document(visit.service, visit.permit)


@router.get(f"{TRIAL}/protocol.docx", response_class=WordResponse, openapi_extra=rule(Action.READ_DEFINITION))
def read_protocol(call: Called) -> Response:
    """The statistical section of the protocol, with operating characteristics from the attached studies."""
    return _document(call.service, call.permit)
