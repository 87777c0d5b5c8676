"""A proposal decides what a standard decides, or where there is one candidate, and asks the rest."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from psitrial.definition.covariates import Covariate
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.fields import folded
from psitrial.definition.parts.endpoint import Endpoint
from psitrial.definition.values import columns_of
from psitrial.definition.visits import by_visit
from psitrial.errors import Invalid, quoted, some_of
from psitrial.intake.mapping import OutcomeMapping, parse_mapping
from psitrial.intake.mapping_checks import check_mapping
from psitrial.intake.meaning.layout import LONG_NAME, LONG_VALUE
from psitrial.intake.parts import parts_of
from psitrial.intake.proposal import codes
from psitrial.intake.proposal.draft import Document, Draft
from psitrial.intake.proposal.people import choose_arm, choose_ids, choose_rows
from psitrial.intake.proposal.questions import Interview, Unanswered, Values
from psitrial.intake.proposal.reading import Proposal, asking, reading_of
from psitrial.intake.proposal.sample import Sample, sheets_of
from psitrial.intake.proposal.sources import candidates, covariate_source, endpoint_source
from psitrial.intake.visits import unnested


@dataclass(frozen=True)
class StartingPoint:
    definition: TrialDefinition
    # What it already says of this export is kept.
    mapping: OutcomeMapping = field(default_factory=OutcomeMapping)
    # Some of the trial's participants.
    known: Collection[str] = ()
    # The endpoints whose column someone has just chosen, if only their rows and codes are to be proposed.
    only: Collection[str] = ()


def propose(
    body: bytes, content_type: str, start: StartingPoint, answers: Mapping[str, str], sheet: str | None = None
) -> Proposal:
    interview, asked_sheet, definition = Interview(answers), sheet, by_visit(start.definition)
    start = replace(start, definition=definition, mapping=unnested(start.mapping, definition))
    if not sheet and start.mapping.sheet and _glimpse(body, content_type, start, start.mapping.sheet):
        sheet = start.mapping.sheet
    if not sheet and len(sheets := sheets_of(body, content_type)) > 1:
        found = {each: _glimpse(body, content_type, start, each) for each in sheets}
        options = {each: values for each, values in found.items() if values} or found
        try:
            sheet = interview.choose("sheet", "Which sheet has the outcomes?", options)
        except Unanswered:
            return asking({}, [], interview)
    sample = Sample.of(body, content_type, start.definition, sheet)
    draft = _drafted(sample, start, interview)
    if interview.questions:
        return asking(draft.document, list(sample.columns), interview)
    if interview.unused:
        # An answer to what the stored mapping has settled is a change of mind.
        reopened = _without(start.mapping, {key.rpartition(".")[0] or key for key in interview.unused})
        if reopened != start.mapping and not start.only:
            return propose(body, content_type, replace(start, mapping=reopened), answers, asked_sheet)
        raise Invalid(f"this file raises no question called {some_of(sorted(interview.unused))}")
    return reading_of(sample, draft.mapping, draft.guesses)


def _without(mapping: OutcomeMapping, names: set[str]) -> OutcomeMapping:
    """Without what it says of these endpoints and covariates, or of the ids, the arm or the sheet."""
    settled = dict.fromkeys(names & {"participant", "arm", "sheet"}, True)
    parts = {"endpoints": names, "baseline": names}
    return parse_mapping(mapping.model_dump(exclude_defaults=True, exclude={**settled, **parts}))


def _glimpse(body: bytes, content_type: str, start: StartingPoint, sheet: str) -> Values:
    """What a sheet might give for the endpoints. A codebook gives nothing."""
    found = defaultdict(list)
    with suppress(Invalid):
        sample = Sample.of(body, content_type, start.definition, sheet)
        draft = Draft(sample, _kept(sample, start.mapping, []), Interview({}))
        draft.document.setdefault("participant", (draft.usual_ids or list(draft.columns))[0])
        draft.lay_out()
        for endpoint in start.definition.endpoints:
            stored = parts_of(endpoint, draft.mapping)[0].source.column
            named = [{"column": stored}] if stored else []
            for source in named or [source for _, source in candidates(draft, endpoint)]:
                for who, text in draft.values(source).items():
                    found[who].append(text)
    return {who: ", ".join(texts) for who, texts in found.items()}


def _drafted(sample: Sample, start: StartingPoint, interview: Interview) -> Draft:
    draft = Draft(sample, _kept(sample, start.mapping, interview.guesses), interview)
    document, definition = draft.document, start.definition
    with suppress(Unanswered):
        if "participant" not in document and (not start.only or not sample.has("participant")):
            choose_ids(draft, start.known)
        if "where" not in document and not start.only:
            choose_rows(draft)
        draft.lay_out()
        if "arm" not in document and not start.only:
            with suppress(Unanswered):
                choose_arm(draft)
                draft.lay_out()
        read = _endpoints(draft, start.only or definition.endpoint_names)
        for covariate in () if start.only or interview.questions else definition.baseline:
            with suppress(Unanswered):
                is_new = covariate.name not in document.get("baseline", {})
                if is_new and (source := covariate_source(draft, covariate, read)):
                    codes.of_covariate(draft, covariate, source)
                    _store(draft, "baseline", covariate, source)
    if not interview.questions:
        codes.far_from_the_rest(draft)
    return draft


def _endpoints(draft: Draft, wanted: Collection[str]) -> dict[str, Document]:
    read = {}
    for endpoint in (each for each in draft.definition.endpoints if each.name in wanted):
        if source := draft.document.get("endpoints", {}).get(endpoint.name):
            source = source | {"column": parts_of(endpoint, draft.mapping)[0].heading}
            if folded(source["column"]) not in draft.table.columns:
                continue
        with suppress(Unanswered):
            if source := endpoint_source(draft, endpoint, source):
                codes.of_endpoint(draft, endpoint, source)
                read[endpoint.name] = source
    # This layout needs no mapping, and without one a misspelt endpoint is refused, not passed over.
    if any(each != {"column": LONG_VALUE, "where": {LONG_NAME: name}} for name, each in read.items()):
        for endpoint in (each for each in draft.definition.endpoints if each.name in read):
            _store(draft, "endpoints", endpoint, read[endpoint.name])
    return read


def _store(draft: Draft, part: str, measured: Endpoint | Covariate, source: Document) -> None:
    """As a person would write it."""
    source, (first, *others) = dict(source), columns_of(measured)
    column = source.pop("column")
    if {first.mapped_as, "censor_flag", *(each.mapped_as for each in others)} & source.keys():
        source[first.mapped_as] = column
    elif "columns" in source:
        own = source["columns"].get(first.key, {}) | {"column": column}
        source["columns"] = source["columns"] | {first.key: own}
    elif folded(column) != folded(first.name):
        source["column"] = column
    if source:
        draft.document.setdefault(part, {})[measured.name] = source


def _kept(sample: Sample, current: OutcomeMapping, guesses: list[str]) -> Document:
    """Without what no longer fits the trial, as after an endpoint is renamed."""
    document = current.model_copy(update={"sheet": sample.sheet}).model_dump(exclude_defaults=True)
    if current.participant and not all(map(sample.has, current.id_columns)):
        guesses.append("the trial's mapping is of another export, and this one replaces it")
        return {key: document[key] for key in ("missing", "sheet") if key in document}
    holders = {"arm": document} | {part: document.get(part, {}) for part in ("endpoints", "baseline")}
    for part, holder in holders.items():
        for name in [name for name in holder if part != "arm" or name == "arm"]:
            alone = {name: holder[name]}
            try:
                check_mapping(parse_mapping(alone if part == "arm" else {part: alone}), sample.definition)
            except Invalid:
                guesses.append(f"what the mapping said of {quoted(name)} no longer fits, and is dropped")
                del holder[name]
    return document
