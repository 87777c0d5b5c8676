"""Proposing a mapping from a file, editing it beside the values that it reads, and saving it."""

from typing import Any

from fastapi import Response
from pydantic import BaseModel

from psitrial.definition.fields import Reason
from psitrial.definition.visits import by_visit
from psitrial.errors import Invalid
from psitrial.intake.proposal.choices import choices_of
from psitrial.intake.proposal.propose import StartingPoint, propose
from psitrial.intake.proposal.reading import Proposal, reading_of
from psitrial.intake.proposal.sample import Sample
from psitrial.service.access.roles import Action
from psitrial.service.trials.running import lifecycle
from psitrial.service.trials.running.mappings import starting_point
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial import mapping_form
from psitrial.service.web.trial.base import TRIAL, trial_page
from psitrial.service.web.trial.kept_files import SentFile, kept, sent_file

pages = Pages()
_TICKS = ("in_enrolment_order", "new_ids", "absent", "censored")
_ANSWER = "answer."


class _Save(BaseModel):
    reason: Reason | None = None


def _page(visit: Visit, **shown: Any) -> Response:
    """The upload form's ticks go with the file, to be there again when the mapping is saved."""
    ticks = {name: "on" for name in _TICKS if name in visit.fields}
    return trial_page(visit, "trial/mapping.html", ticks=ticks, **shown)


def _unreadable(visit: Visit) -> Response:
    return _page(visit, proposal=None, error=visit.error)


@pages.post(f"{TRIAL}/mapping/propose", Action.MAP, form=_unreadable)
def propose_mapping(visit: Visit) -> Response:
    """From the upload form, or with answers. Those about a column just chosen bring the edited mapping."""
    start = visit.view(starting_point)
    if only := [name for name in by_visit(start.definition).endpoint_names if f"only.{name}" in visit.fields]:
        edited = mapping_form.parsed(visit.fields.get("edited", ""), start.definition)
        start = StartingPoint(start.definition, edited, only=only)
    return _propose(visit, sent_file(visit), start)


@pages.post(f"{TRIAL}/mapping/edit", Action.MAP, form=_unreadable)
def edit_mapping(visit: Visit) -> Response:
    """Only a mapping whose values were on the page is saved. One that was changed is shown first."""
    file, definition = sent_file(visit), visit.view(lambda trial: trial.definition)
    shown = mapping_form.parsed(visit.fields.get("shown", "{}"), definition)
    mapping, moved = shown, list[str]()
    try:
        mapping, moved = mapping_form.edited(shown, visit.fields, definition)
    except Invalid as error:
        visit.error = error
    if "save" in visit.fields and mapping == shown and not visit.error:
        visit.change(lambda trial: lifecycle.set_mapping(trial, mapping, visit.sent(_Save).reason))
        return _page(visit, proposal=None, error=None, name=file.name, kept=kept(visit, file))
    if moved:
        return _propose(visit, file, StartingPoint(definition, mapping, only=moved), mapping.sheet)
    sample = Sample.of(file.body, file.content_type, definition, mapping.sheet)
    return _show(visit, file, sample, reading_of(sample, mapping, []))


def _propose(visit: Visit, file: SentFile, start: StartingPoint, sheet: str | None = None) -> Response:
    given = {name: text for name, text in visit.fields.items() if name.startswith(_ANSWER)}
    answers = {name.removeprefix(_ANSWER): text for name, text in given.items()}
    proposal = propose(file.body, file.content_type, start, answers, sheet)
    if not proposal.questions:
        sample = Sample.of(file.body, file.content_type, start.definition, proposal.mapping.sheet)
        return _show(visit, file, sample, proposal)
    if start.only:
        given |= {f"only.{name}": "on" for name in start.only}
        given["edited"] = mapping_form.as_json(start.mapping)
    return _page(visit, name=file.name, kept=kept(visit, file), proposal=proposal, given=given)


def _show(visit: Visit, file: SentFile, sample: Sample, proposal: Proposal) -> Response:
    mapping = proposal.mapping
    choices = choices_of(sample, mapping)
    arm, *endpoints = mapping_form.parts_of(sample.definition, mapping, choices)
    return _page(
        visit,
        name=file.name,
        kept=kept(visit, file),
        proposal=proposal,
        was_not_saved="save" in visit.fields and not visit.error,
        shown=mapping_form.as_json(mapping),
        columns={
            heading: f"{heading} ({label})" if label not in ("", heading) else heading
            for heading, label in sample.columns.items()
        },
        rules=mapping_form.rules_of(mapping.where),
        held=choices.values,
        arm=arm,
        endpoints=endpoints,
    )
