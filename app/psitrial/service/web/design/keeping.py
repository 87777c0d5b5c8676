"""A draft's sheet in the database. The trial's definition follows it whenever it is sound."""

import json
from dataclasses import asdict
from functools import partial
from typing import Any

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from psitrial.definition.checks import parse_definition
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import faults_of
from psitrial.definition.stored import digest
from psitrial.errors import Conflict, Fault, Invalid
from psitrial.service.access.roles import Actor
from psitrial.service.jobs import jobs
from psitrial.service.jobs.attached import studies_of, study_ids
from psitrial.service.jobs.jobs import check_calibration
from psitrial.service.storage import tables
from psitrial.service.trials.running import lifecycle
from psitrial.service.trials.stored import sheets
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.trials.stored.service import Service
from psitrial.service.web.design.figures import Figures
from psitrial.service.web.design.form import filling
from psitrial.service.web.design.form.review import Review
from psitrial.service.web.design.form.sheet import Sheet
from psitrial.simulations.scenarios.offered import is_offered
from psitrial.simulations.scenarios.renaming import Renaming
from psitrial.simulations.scenarios.scenario import Scenario, scenario_faults
from psitrial.simulations.studies.request import SimulationRequest, parse_request

LOCKED = "this design locked when its first participant enrolled; copy it to change it"


def definition_hash(trial: LiveTrial) -> str:
    return digest(json.loads(trial.row.definition))


def sheet_of(trial: LiveTrial) -> Sheet:
    """If the definition was replaced through the API meanwhile, the sheet follows it."""
    sheet = Sheet(**sheets.stored_sheet(trial.session, trial.row.id) or {})
    if sheet.based_on != definition_hash(trial):
        filling.fill_trial(sheet, trial.definition)
        sheet.based_on = definition_hash(trial)
    filling.settle(sheet)
    if not (sheet.names or sheet.pending):  # an earlier release kept none
        sheet.names = sheet.typed_names()
    return sheet


def figures_of(trial: LiveTrial, definition: TrialDefinition) -> Figures:
    """From the studies that it had when it locked. Unfinished edits to the design do not count."""
    sheet = Sheet(**sheets.stored_sheet(trial.session, trial.row.id) or {})
    studies = studies_of(trial.session, trial.row.id, trial.row.locked_at)
    if studies and (sheet.pending or sheet.based_on != definition_hash(trial)):
        filling.fill_trial(sheet, definition)
    filling.settle(sheet)
    return Figures(definition, sheet, studies)


def start_study(trial: LiveTrial, sheet: Sheet, request: SimulationRequest) -> str:
    """Queue a study of the sheet's scenarios, and return its id."""
    job = jobs.submit(trial.session, trial.actor, request, trial.row.id)
    sheet.studies[job.id] = sheet.names
    sheets.keep_sheet(trial.session, trial.row.id, asdict(sheet))
    return job.id


def extend_study(trial: LiveTrial, study_id: str, request: SimulationRequest) -> str:
    """Queue a study that has the names and the scenarios of an earlier one, and return its id."""
    sheet, job = sheet_of(trial), jobs.submit(trial.session, trial.actor, request, trial.row.id)
    if study_id in sheet.studies:
        sheet.studies[job.id] = sheet.studies[study_id]
    if study_id in sheet.taken_over:
        sheet.taken_over[job.id] = sheet.taken_over[study_id]
    sheets.keep_sheet(trial.session, trial.row.id, asdict(sheet))
    return job.id


def in_present_names(trial: LiveTrial, study_id: str, design: TrialDefinition) -> TrialDefinition:
    """A study's design, with whatever the draft has renamed since."""
    sheet = sheet_of(trial)
    names = sheet.renamed_since(sheet.studies.get(study_id, {}))
    if not names or any(len(set(table.values())) < len(table) for table in names.values()):
        return Renaming.between(design, trial.definition).definition(design)
    return Renaming(design, names).definition(design)


def draft_sheet(trial: LiveTrial) -> Sheet:
    """To change it."""
    if trial.row.locked_at is not None:
        raise Conflict(LOCKED)
    return sheet_of(trial)


def review_of(trial: LiveTrial, sheet: Sheet) -> Review:
    return Review(sheet, partial(check_calibration, trial.session))


def keep(trial: LiveTrial, sheet: Sheet) -> None:
    now, stored = filling.Reading(sheet), filling.Reading(sheet_of(trial))
    if now.scenarios != stored.scenarios:
        _take_over_scenarios(trial, sheet)
    if sheet.pending or now.design != stored.design:
        definition = review_of(trial, sheet).definition
        sheet.pending = definition is None
        if definition is not None:
            before, sheet.names = sheet.names, sheet.typed_names()
            sheets.rename_in_scenarios(sheet.values, Renaming(trial.definition, sheet.renamed_since(before)))
        if definition is not None and definition.plain() != json.loads(trial.row.definition):
            lifecycle.replace_definition(trial, definition)
    sheet.based_on = definition_hash(trial)
    sheets.keep_sheet(trial.session, trial.row.id, asdict(sheet))


def _take_over_scenarios(trial: LiveTrial, sheet: Sheet) -> None:
    """Before a change to the scenarios is stored: note which of other studies' they stood for."""
    if outside := [id for id in study_ids(trial.session, trial.row.id) if id not in sheet.studies]:
        stored, figures = sheet_of(trial), figures_of(trial, trial.definition)
        names = {stored.name("scenarios", key) for key in stored.keys("scenarios")}
        for id in outside:
            run_as = {figure.run_as for figure in figures.own if figure.study.id == id}
            sheet.taken_over[id] = sorted({*sheet.taken_over.get(id, ()), *names, *run_as})


def mark_pending_edits(service: Service) -> None:
    """In the drafts of an earlier release, whose sheets do not say whether they have any."""
    with service.database.read() as session:
        drafts = select(tables.Trial.id).join(tables.Sheet).where(tables.Trial.locked_at.is_(None))
        unmarked = [id for id in session.scalars(drafts) if "pending" not in sheets.stored_sheet(session, id)]
    for trial_id in unmarked:
        with service.database.write((trial_id, False)) as session:
            if row := session.get(tables.Trial, trial_id, with_for_update=True):
                sheet = Sheet(**sheets.stored_sheet(session, trial_id))
                filling.settle(sheet)
                sheet.pending = Review(sheet, partial(check_calibration, session)).definition is None
                sheets.keep_sheet(session, row.id, asdict(sheet))


def adopt(trial: LiveTrial, definition: TrialDefinition) -> None:
    """Make it the draft, which keeps its name and its scenarios."""
    sheet = draft_sheet(trial)
    lifecycle.replace_definition(
        trial, definition.under(None).model_copy(update={"name": trial.definition.name})
    )
    filling.fill_trial(sheet, trial.definition)
    sheet.based_on = definition_hash(trial)
    sheets.keep_sheet(trial.session, trial.row.id, asdict(sheet))


def load(trial: LiveTrial, document: Any) -> str:
    """A whole study, a definition or one scenario, in place of its like. Says what it did."""
    sheet = draft_sheet(trial)
    if isinstance(document, dict) and {"means", "data"} & document.keys():
        filling.add_row(sheet, "scenarios", _plain(_scenario(document, trial.definition)))
        said = "The scenario is added."
    else:
        definition, study = imported(document)
        if study:
            _take_over_scenarios(trial, sheet)
        sheets.keep_sheet(trial.session, trial.row.id, asdict(sheet))
        lifecycle.replace_definition(trial, definition)
        sheet = sheet_of(trial)
        said = "The file's design has replaced the draft's."
        if study:
            _take_study(sheet, study)
            said = "The file's design and scenarios have replaced the draft's."
    sheets.keep_sheet(trial.session, trial.row.id, asdict(sheet))
    return said + left_out(document)


def left_out(document: Any) -> str:
    searches = any(
        document.get(name) for name in ("compare", "equal_allocation", "sizing", "search", "calibrate")
    )
    return " Its comparisons and searches were not taken: start those from Simulate." if searches else ""


def imported(document: Any) -> tuple[TrialDefinition, SimulationRequest | None]:
    """From a definition, or from a study that holds one."""
    if not (isinstance(document, dict) and "trial" in document):
        return parse_definition(document), None
    if not document.get("scenarios"):
        return parse_definition(document["trial"]), None
    study = parse_request(document)
    return study.trial.under(None), study


def new_draft(
    service: Service,
    session: Session,
    actor: Actor,
    definition: TrialDefinition,
    study: SimulationRequest | None,
) -> str:
    """Create a draft and return its id. The caller holds the service's lock."""
    created, sheet = lifecycle.create_trial(service, session, actor, definition), Sheet()
    filling.fill_trial(sheet, definition)
    sheet.based_on = created.definition_hash
    if study:
        _take_study(sheet, study)
    sheets.keep_sheet(session, created.id, asdict(sheet))
    return created.id


def _take_study(sheet: Sheet, study: SimulationRequest) -> None:
    for key in list(sheet.keys("scenarios")):
        sheet.remove("scenarios", key)
    # The offered ones are made afresh from the design, so that they never go stale.
    own = [scenario for scenario in study.scenarios if not is_offered(scenario.name)]
    for scenario in own or study.scenarios:
        filling.add_row(sheet, "scenarios", _plain(scenario))
    filling.fill_study(sheet, {"runs": study.runs, "seed": study.seed})


def _scenario(document: Any, definition: TrialDefinition) -> Scenario:
    try:
        scenario = Scenario.model_validate(document)
        faults: list[Fault] = list(scenario_faults(scenario, definition, definition.arm_names))
    except ValidationError as error:
        faults = faults_of(error.errors())
    if faults:
        raise Invalid(faults)
    return scenario


def _plain(scenario: Scenario) -> dict[str, Any]:
    return scenario.model_dump(mode="json", exclude_defaults=True)
