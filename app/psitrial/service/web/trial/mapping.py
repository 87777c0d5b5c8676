"""Proposing a mapping from a file, editing it beside the values that it reads, and saving it."""

from fastapi import Response
from pydantic import BaseModel

from psitrial.definition.fields import Reason
from psitrial.errors import Invalid
from psitrial.intake.mapping import OutcomeMapping
from psitrial.intake.proposal.choices import choices_of
from psitrial.intake.proposal.propose import propose, refine
from psitrial.intake.proposal.reading import reading_of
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


class _Save(BaseModel):
    reason: Reason | None = None


def _unreadable(visit: Visit) -> Response:
    return trial_page(visit, "trial/mapping.html", proposal=None, error=visit.error)


@pages.post(f"{TRIAL}/mapping/propose", Action.STEER, form=_unreadable)
def propose_mapping(visit: Visit) -> Response:
    file, start = sent_file(visit), visit.view(starting_point)
    sample = Sample.of(file.body, file.content_type, start.definition, start.mapping.sheet)
    return _show(visit, file, sample, *propose(sample, start.mapping, start.known))


@pages.post(f"{TRIAL}/mapping/edit", Action.STEER, form=_unreadable)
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
        return trial_page(
            visit, "trial/mapping.html", proposal=None, error=None, name=file.name, kept=kept(visit, file)
        )
    sample = Sample.of(file.body, file.content_type, definition, mapping.sheet)
    return _show(visit, file, sample, *(refine(sample, mapping, moved) if moved else (mapping, [])))


def _show(
    visit: Visit, file: SentFile, sample: Sample, mapping: OutcomeMapping, guesses: list[str]
) -> Response:
    choices = choices_of(sample, mapping)
    arm, *endpoints = mapping_form.parts_of(sample.definition, mapping, choices)
    return trial_page(
        visit,
        "trial/mapping.html",
        name=file.name,
        kept=kept(visit, file),
        proposal=reading_of(sample, mapping, guesses),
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
