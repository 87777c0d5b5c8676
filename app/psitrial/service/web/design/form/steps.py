"""The steps of the workbench, in order, and their inputs by table."""

from collections.abc import Iterator

from psitrial import limits
from psitrial.service.web.design.form import scenario_inputs, trial_inputs
from psitrial.service.web.design.form.inputs import At, FormStep, Group, Input, RowKind
from psitrial.service.web.design.form.sheet import Sheet

TABLES = {
    "arms": RowKind("arm", limits.ARMS, fewest=2, ordered=True),
    "endpoints": RowKind("endpoint", limits.ENDPOINTS, fewest=1),
    "covariates": RowKind("baseline value", limits.COVARIATES),
    "constraints": RowKind("requirement", limits.CONSTRAINTS),
    "safety_rules": RowKind("safety rule", limits.CONSTRAINTS),
    "scenarios": RowKind("scenario", limits.SCENARIOS),
}
STEPS = {
    step.slug: step
    for step in (
        FormStep("arms", "Arms", "What is being compared?", trial_inputs.ARMS),
        FormStep("endpoints", "Endpoints", "What is measured in each participant?", trial_inputs.ENDPOINTS),
        FormStep("claims", "What must be shown", "What would make the trial a success?", trial_inputs.CLAIMS),
        FormStep("size", "Size and looks", "How many may enrol, and when can it stop?", trial_inputs.SIZE),
        FormStep("conduct", "Conduct", "How will it be run and kept safe?", trial_inputs.CONDUCT),
        FormStep("scenarios", "Scenarios", "What might be true?", scenario_inputs.SCENARIOS),
        FormStep("simulate", "Simulate", "How would the design behave?", scenario_inputs.STUDY),
    )
}


def inputs_of(group: Group) -> list[Input]:
    return [*group.inputs, *group.more]


INPUTS = {
    table: [one for step in STEPS.values() for g in step.groups if g.table == table for one in inputs_of(g)]
    for table in ("trial", "study", *TABLES)
}


def placed(sheet: Sheet, step: FormStep) -> Iterator[tuple[Group, At, Input]]:
    """Every input of the step, in every row, whether it applies or not."""
    for group in step.groups:
        for at in At(sheet, "").rows(group.table):
            yield from ((group, at, one) for one in inputs_of(group))


def row_title(table: str, at: At) -> str:
    """Its name, or such as "Requirement 2"."""
    if table not in TABLES:
        return ""
    return at("name") or f"{TABLES[table].noun.capitalize()} {at.sheet.keys(table).index(at.key) + 1}"
