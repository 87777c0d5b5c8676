"""The workbench: a draft's steps, saved as one goes."""

import json
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from itertools import count
from typing import Any

from fastapi import Response

from psitrial.definition.definition import TrialDefinition
from psitrial.definition.pace import awaiting, too_late
from psitrial.definition.translate import method_words
from psitrial.errors import Invalid
from psitrial.reports.design import means_table, summary
from psitrial.service.access.roles import Action
from psitrial.service.api.routing import parsed_json
from psitrial.service.jobs import jobs
from psitrial.service.jobs.attached import studies_of
from psitrial.service.jobs.runner import expect_jobs
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.design import keeping, reports
from psitrial.service.web.design.figures import stale_text
from psitrial.service.web.design.form import filling
from psitrial.service.web.design.form.faults import reworded
from psitrial.service.web.design.form.following import follow_directions
from psitrial.service.web.design.form.inputs import At, Document, FormStep, fixed
from psitrial.service.web.design.form.options import in_cohorts
from psitrial.service.web.design.form.review import Review
from psitrial.service.web.design.form.sheet import Clash, Sheet
from psitrial.service.web.design.form.steps import INPUTS, STEPS, TABLES, placed, row_title
from psitrial.service.web.design.layout import Layout
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit, see
from psitrial.service.web.trial.base import TRIAL, heading

pages = Pages()
EDIT = f"{TRIAL}/edit"
_SEARCHES = {"simulate": "", "size": "size", "search": "search", "calibrate": "calibrate"}
_LISTED_STUDIES = 200


@pages.get(EDIT, Action.DESIGN)
def edit_page(visit: Visit) -> Response:
    return _step_page(visit, (), None)


def _step_page(visit: Visit, clashes: Sequence[Clash], search: str | None) -> Response:
    """`search` is the kind of study that was just refused."""
    step = STEPS.get(visit.fields.get("step") or visit.asked("step"), STEPS["arms"])

    def context(trial: LiveTrial) -> dict[str, Any]:
        head = heading(trial)
        if trial.row.locked_at is not None:
            return head | {"summary": summary(trial.definition), **_studies(trial)}
        sheet = keeping.sheet_of(trial)
        review = keeping.review_of(trial, sheet)
        if search:
            review.request(search)
        problems = review.problems()
        layout = Layout(sheet, {problem.place: problem for problem in problems})
        return head | {
            "step": step,
            "steps": list(STEPS.values()),
            "cards": layout.cards(step),
            "shown": json.dumps(layout.shown),
            "problems": problems,
            "counts": Counter(problem.step for problem in problems),
            "is_sound": review.definition is not None,
            "summary": summary(trial.definition),
            "late": (late := too_late(trial.definition, trial.design)),
            "lacks_pace": in_cohorts(At(sheet, "trial")) and awaiting(trial.definition) is None,
            "open_cohorts": _open_cohorts(trial.definition),
            "reach": [reworded(line) for line in head["trial"].warnings if line != late],
            "clashes": [_clash_text(sheet, step, clash) for clash in clashes],
            "focus": visit.asked("focus"),
            "refused": search is not None,
            "offered": _offered(review, trial.definition) if step.slug == "scenarios" else {},
            **(_studies(trial) if step.slug == "simulate" else {}),
            "can_calibrate": "calibrated" in trial.design.rulebook.rules_for(trial.design.algorithm),
        }

    found = visit.view(context)
    if "step" not in found:
        return visit.page("design/locked.html", was_refused=visit.error is not None, **found)
    expect_jobs()
    return visit.page("design/edit.html", 409 if clashes else 200 if search is None else 422, **found)


@pages.post(EDIT, Action.DESIGN, form=edit_page)
def save(visit: Visit) -> Response:
    """Every button first saves what was changed. `do` says what follows."""
    fields, here = visit.fields, f"{visit.trial_page}/edit"
    step, (verb, _, noun) = STEPS.get(fields.get("step", "")), fields.get("do", "").partition(" ")
    shown = parsed_json(fields.get("shown", "{}").encode())
    if step is None or not isinstance(shown, dict):
        raise Invalid("this form is not whole; reload the page")

    notices: list[str] = []

    def work(trial: LiveTrial) -> tuple[str, list[Clash]]:
        sheet = keeping.draft_sheet(trial)
        before = deepcopy(sheet)
        typeable = (pair for pair in placed(sheet, step) if pair[2].kind.widget != "kept")
        clashes = sheet.merge(fields, shown, {cell for _, at, one in typeable for cell in one.cells(at)})
        notices[:] = follow_directions(sheet, before)
        focus = "" if clashes else _change_rows(sheet, verb, noun)
        keeping.keep(trial, sheet)
        if verb in _SEARCHES and not clashes:
            return _start(trial, keeping.review_of(trial, sheet), _SEARCHES[verb]), []
        slug = noun if verb == "go" and noun in STEPS else step.slug
        return f"{here}?step={slug}" + (f"&focus={focus}" if focus else ""), clashes

    # Saving twice changes nothing, so only the other buttons need their answers kept.
    address, clashes = visit.change(work) if verb in ("", "go") else visit.once(tuple[str, list[Clash]], work)
    if clashes:
        return _step_page(visit, clashes, None)
    if address and notices:
        return visit.done(address, " ".join(notices[:3]))
    return see(address) if address else _step_page(visit, (), _SEARCHES[verb])


def _open_cohorts(definition: TrialDefinition) -> str:
    is_set = awaiting(definition) and definition.allocation != "external"
    return method_words(definition).pause(definition) if is_set else ""


def _start(trial: LiveTrial, review: Review, search: str) -> str:
    """The study's address, or nothing if it has faults."""
    request = review.request(search)
    if request is None:
        return ""
    return f"/ui/simulations/{keeping.start_study(trial, review.sheet, request)}"


def _change_rows(sheet: Sheet, verb: str, noun: str) -> str:
    """Gives the id of what should have the keyboard next."""
    table, _, key = noun.partition(".")
    if table not in TABLES:
        return ""
    if verb == "add":
        at = filling.add_row(sheet, table, _new_row(sheet, table))
        if table == "scenarios" and len(keys := sheet.keys(table)) > 1:
            # Most scenarios differ from the last in a few means.
            last = f"scenarios.{keys[-2]}."
            copied = {
                c: t for c, t in sheet.values.items() if c.startswith(last) and c[len(last) :] != "name"
            }
            sheet.values |= {
                f"{at.prefix}.{c[len(last) :]}": t for c, t in copied.items() if c != f"{last}data"
            }
        return INPUTS[table][0].cell(at)
    if verb == "remove" and len(sheet.keys(table)) > TABLES[table].fewest:
        sheet.remove(table, key)
        return f"add-{table}"
    if verb == "raise" and key in sheet.keys(table):
        sheet.raise_row(table, key)
        return f"raise-{table}.{key}" if key != sheet.keys(table)[0] else f"{table}.{key}.name"
    return ""


def _new_row(sheet: Sheet, table: str) -> Document:
    if INPUTS[table][0].path != "name":
        return {}
    taken = {sheet.name(table, key) for key in sheet.keys(table)}
    names = (f"{TABLES[table].noun.capitalize()} {n}" for n in count(len(sheet.keys(table)) + 1))
    return {"name": next(name for name in names if name not in taken)}


def _clash_text(sheet: Sheet, step: FormStep, clash: Clash) -> str:
    for group, at, one in placed(sheet, step):
        if cell := one.cells(at).get(clash.cell):
            parts = (row_title(group.table, at), fixed(one.label, at), cell.row, cell.column)
            theirs, mine = (one.said(at, text) for text in (sheet.values.get(clash.cell, ""), clash.typed))
            return (
                f"{', '.join(filter(None, parts))}: someone else has just made this “{theirs}”, so your "
                f"“{mine}” was not saved. Enter it again to replace theirs."
            )
    return f"Your “{clash.typed}” was not saved: someone else has just removed what it belonged to."


def _offered(review: Review, definition: TrialDefinition) -> dict[str, list[tuple[str, list[str]]]]:
    return {one.scenario.name: means_table(definition, one.scenario.means or {}) for one in review.offered}


def _studies(trial: LiveTrial) -> dict[str, Any]:
    """Newest first: each with what it asked, and why it is stale if it is."""
    figures = keeping.figures_of(trial, trial.definition.locked)
    finished = {study.id: study for study in studies_of(trial.session, trial.row.id)}
    late = {id for id, study in finished.items() if study.ended_at > (trial.row.locked_at or study.ended_at)}
    listed = [
        (job, reports.asked(study), "After the lock" if job.id in late else figures.state(study))
        if (study := finished.get(job.id))
        else (job, "", "")
        for job in jobs.list_jobs(trial.session, trial.actor, _LISTED_STUDIES, trial_id=trial.row.id)
    ]
    return {"studies": listed, "stale": stale_text(figures)}
