"""Each covariate's column and visit, which are never the cells of an endpoint."""

from typing import Any

from psitrial.definition.covariates import Covariate
from psitrial.definition.fields import folded
from psitrial.errors import quoted
from psitrial.intake.meaning.layout import Layout, sources_of
from psitrial.intake.meaning.records import EVENT_COLUMNS
from psitrial.intake.proposal import codes
from psitrial.intake.proposal.draft import Draft, worth_a_look
from psitrial.intake.proposal.visits import choose_visit, earliest
from psitrial.intake.timed import in_parts


def choose_baseline(draft: Draft) -> None:
    """After the endpoints, since a baseline value may be in an endpoint's column at another visit."""
    covariates = [each for each in draft.sample.definition.baseline if each.name in draft.covariates]
    for covariate in covariates:
        if covariate.name not in draft.document.get("baseline", {}):
            _choose_covariate(draft, covariate, draft.covariates[covariate.name])
    draft.give_far_codes("baseline", covariates)


def _choose_covariate(draft: Draft, covariate: Covariate, column: str) -> None:
    name = covariate.name
    is_own = folded(column) == folded(name)
    source: dict[str, Any] = {} if is_own else {"column": column}
    said = len(draft.guesses)
    taken = _taken_places(draft, column, name)
    if taken or not _is_said_once(draft, column):
        choose_visit(draft, name, source, earliest)
    places = set(draft.places(name, source))
    if places & taken:
        del draft.guesses[said:]
        return
    if not is_own:
        draft.guesses.insert(said, f"{quoted(name)} is taken to be {quoted(column)}, by its name")
    found = [code for code in draft.codes(column, sorted(places)) if code]
    decodes = draft.table.decodes.get(folded(column), {})
    for code, value in codes.baseline_meanings(covariate, draft.mapping, worth_a_look(found), decodes):
        draft.give_meaning(name, source, code, value)
    if source:
        draft.document.setdefault("baseline", {})[name] = source


def _taken_places(draft: Draft, column: str, name: str) -> set[int]:
    """The cells of a column that something other than `name` is read from."""
    definition, mapping = in_parts(draft.sample.definition, draft.mapping)
    layout, sources = Layout(draft.table, mapping), sources_of(definition, mapping, with_arms=True)
    found = (layout.select(other, source) for other, source in sources.items() if other != name)
    return {at for each in found if each and each.name == folded(column) for at in each.places}


def _is_said_once(draft: Draft, column: str) -> bool:
    """Whether it needs no visit, as when ADaM repeats an age on each of a participant's rows."""
    ids = zip(*map(draft.cells, draft.mapping.id_columns), strict=True)
    pairs = {pair for pair in zip(ids, draft.cells(column), strict=True) if pair[1]}
    return draft.table.columns.keys().isdisjoint(EVENT_COLUMNS) and len(pairs) == len(dict(pairs))
