"""The proposal itself. What the trial's mapping already says of this file's columns is kept."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

from app import limits
from app.design.covariates import SITE, Covariate
from app.design.definition import Endpoint
from app.design.estimated import event_column
from app.design.families.base import Value
from app.design.families.registry import family_of
from app.design.fields import folded
from app.errors import Invalid, quoted
from app.intake.formats import redcap
from app.intake.formats.table import heading_of, is_blank
from app.intake.mapping import EndpointSource, OutcomeMapping, parse_mapping
from app.intake.meaning import checkboxes
from app.intake.meaning.layout import EVENT_COLUMNS, LONG_NAME, LONG_VALUE, Layout, sources_of, visit_of
from app.intake.meaning.outcomes import outcomes_of
from app.intake.plausibility import far_codes
from app.intake.proposal import codes, names
from app.intake.proposal.sample import Sample, distinct, events_of
from app.intake.timed import in_parts, joined

BASELINE = re.compile(r"0(\.0)?|.*(baseline|screen|enrol|(week|day|month)[ _]?0\b).*")
# A column with more different values than this is not one of codes.
MOST_CODES = 200
# Usual names of the two columns of a time to an event.
TIMES = ("time", "days", "futime", "aval")
FLAGS = {"censor_flag": ("cnsr", "censored"), "event_flag": ("event", "died", "death", "dead", "status")}


def propose(
    sample: Sample, current: OutcomeMapping, known: Collection[str]
) -> tuple[OutcomeMapping, list[str]]:
    """A mapping, and the guesses in it that someone must check. `known` are the trial's participants."""
    draft = _Draft(sample, current, known)
    draft.choose_rows()
    draft.choose_arm()
    draft.choose_endpoints(sample.definition.endpoints)
    draft.choose_baseline()
    return draft.mapping, draft.guesses


def refine(
    sample: Sample, mapping: OutcomeMapping, chosen: Collection[str]
) -> tuple[OutcomeMapping, list[str]]:
    """The visits and codes of those endpoints whose column someone has just chosen."""
    draft = _Draft(
        sample, mapping.model_copy(update={"participant": mapping.participant or "participant"}), ()
    )
    draft.choose_endpoints([each for each in sample.definition.endpoints if each.name in chosen])
    return draft.mapping.model_copy(update={"participant": mapping.participant}), draft.guesses


class _Draft:
    def __init__(self, sample: Sample, current: OutcomeMapping, known: Collection[str]) -> None:
        self.sample, self.guesses = sample, list[str]()
        self.columns = {h: label for h, label in sample.columns.items() if folded(h) not in sample.repeated}
        self.document: dict[str, Any] = current.model_dump(exclude_defaults=True)
        if current.participant and not all(map(sample.has, current.id_columns)):
            self.guesses.append("the trial's mapping is of another export, and this one replaces it")
            self.document = current.model_dump(exclude_defaults=True, include={"missing", "sheet"})
        if not self.columns:
            raise Invalid("no column has a name of its own; give each one")
        ids = self._called(names.IDS) or list(self.columns)[:1]
        is_chosen = "participant" in self.document
        self.document.setdefault("participant", ids[0])
        # A baseline value's name is often the nearest to its endpoint's.
        taken = {folded(ids[0]), *map(folded, sample.definition.baseline_names)}
        others = {h: label for h, label in self.columns.items() if folded(h) not in taken}
        self.matches = {name: names.nearest(name, others) for name in sample.definition.endpoint_names}
        self.measures = [h for h in self.columns if names.MEASURES.fullmatch(names.squeezed(h))]
        self.results = [h for h in self.columns if names.RESULTS.fullmatch(names.squeezed(h))]
        matched = {name: match[0] for name, match in self.matches.items() if match}
        unkeyed = {h: label for h, label in self.columns.items() if h != ids[0]}
        nearest = {each.name: names.nearest(each.name, unkeyed) for each in sample.definition.baseline}
        self.covariates = {name: match[0] for name, match in nearest.items() if match and name != SITE}
        sites = self._called(names.SITES)
        if sites and SITE in nearest and sample.definition.allocation == "external":
            self.covariates[SITE] = sites[0]
        usual = self._called((*names.SITES, *names.ARMS, *names.RANDOMISED, *names.VISITS, *TIMES))
        # Under their endpoints, the matches come with the columns of their units and their forms' statuses.
        first = self.document | {"endpoints": matched | self.document.get("endpoints", {})}
        self.table = sample.table(
            parse_mapping(first),
            [*ids, *usual, *matched.values(), *self.covariates.values(), *self.measures, *self.results],
        )
        if not is_chosen:
            self._choose_ids(ids, known)

    @property
    def mapping(self) -> OutcomeMapping:
        return parse_mapping(self.document)

    def _called(self, usual: Sequence[str]) -> list[str]:
        return names.called(usual, self.columns)

    def _cells(self, column: str) -> list[str]:
        return list(map(heading_of, self.table.beside(folded(column))))

    def _codes(self, column: str, places: Sequence[int]) -> list[str]:
        return [code for code in distinct(self.table, column, places) if len(code) <= limits.NAME_LENGTH]

    def _choose_ids(self, candidates: list[str], known: Collection[str]) -> None:
        """The column that names most of the trial's participants, with the site if ids restart at each."""
        choices = [[column] for column in candidates]
        choices += [[site, column] for site in self._called(names.SITES) for column in candidates]
        found = [set(zip(*map(self._cells, choice), strict=True)) for choice in choices]
        found = [{parts for parts in each if all(parts)} for each in found]
        matched = [sum("-".join(parts) in known for parts in each) for each in found]
        best = matched.index(max(matched))
        if not any(matched):
            # SDTM's STUDYID names the study, where REDCap's study_id names the participant.
            best = next((at for at in range(len(candidates)) if len(found[at]) > 1), 0)
            for at, choice in enumerate(choices):
                if choice[1:] == choices[best] and len(found[at]) > len(found[best]):
                    self.guesses.append(f"ids restart at each {quoted(choice[0])}, so the two are joined")
                    best = at
                    break
            if not self._called(names.IDS):
                self.guesses.append(f"the first column, {quoted(candidates[0])}, is taken for the ids")
        self.document["participant"] = choices[best] if len(choices[best]) > 1 else choices[best][0]
        if folded(choices[best][0]) == "participant" and len(choices[best]) == 1:
            del self.document["participant"]

    def choose_rows(self) -> None:
        everything = range(len(self.table.rows))
        for column in self._called(names.RANDOMISED)[: "where" not in self.document]:
            found = self._codes(column, everything)
            yes = [code for code in found if folded(code) in ("y", "yes", "1")]
            no = [code for code in found if folded(code) in ("n", "no", "0")]
            # REDCap has the flag on one of a participant's rows, and blanks on the rest.
            if no and "" in found:
                self.document["where"] = {column: {"not": _one_or_more(no)}}
            elif yes and len(yes) < len(found) and redcap.EVENT not in self.table.columns:
                self.document["where"] = {column: _one_or_more(yes)}

    def choose_arm(self) -> None:
        if "arm" in self.document:
            return
        arms, places = self.sample.definition.arm_names, Layout(self.table, self.mapping).places
        options = []
        for column in self._called(names.ARMS):
            found = [code for code in self._codes(column, places) if code]
            outside = [code for code in found if codes.NOT_RANDOMISED.fullmatch(folded(code))]
            inside = [code for code in found if code not in outside]
            if 0 < len(inside) <= limits.ARMS:
                labels = codes.arm_labels(inside, self.table.decodes.get(folded(column), {}), arms)
                options.append((column, labels, outside, len(inside)))
        if not options:
            return
        column, labels, outside, inside_count = min(
            options, key=lambda each: (None in each[1].values(), bool(each[1]))
        )
        if unknown := [code for code, arm in labels.items() if arm is None]:
            is_needed = self.sample.definition.allocation == "external" and inside_count > 1
            if not (is_needed or folded(column) == "arm"):
                return
            self.guesses.append(f"say which arm each code in {quoted(column)} is: {_listed(unknown)}")
        labels = {code: arm for code, arm in labels.items() if arm}
        self.guesses += [
            f"{quoted(code)} is taken for arm {quoted(arm or '')}" for code, arm in labels.items()
        ]
        if labels or folded(column) != "arm":
            self.document["arm"] = {"column": column, "labels": labels}
        if outside:
            self.document["where"] = {column: {"not": _one_or_more(outside)}} | self.document.get("where", {})

    def choose_endpoints(self, endpoints: list[Endpoint]) -> None:
        for endpoint in endpoints:
            self._choose_endpoint(endpoint)
        sources = self.document.get("endpoints", {})
        if self._is_plainly_long(sources):
            sources.clear()
        self._give_far_codes("endpoints", endpoints)

    def choose_baseline(self) -> None:
        """After the endpoints, since a baseline value may be in an endpoint's column at another visit."""
        covariates = [each for each in self.sample.definition.baseline if each.name in self.covariates]
        for covariate in covariates:
            if covariate.name not in self.document.get("baseline", {}):
                self._choose_covariate(covariate, self.covariates[covariate.name])
        self._give_far_codes("baseline", covariates)

    def _choose_covariate(self, covariate: Covariate, column: str) -> None:
        name = covariate.name
        is_own = folded(column) == folded(name)
        source: dict[str, Any] = {} if is_own else {"column": column}
        said = len(self.guesses)
        taken = self._taken_places(column, name)
        if taken or not self._is_said_once(column):
            self._choose_visit(name, source, self._earliest)
        places = set(self._places(name, source))
        if places & taken:
            del self.guesses[said:]
            return
        if not is_own:
            self.guesses.insert(said, f"{quoted(name)} is taken to be {quoted(column)}, by its name")
        found = [code for code in self._codes(column, sorted(places)) if code]
        decodes = self.table.decodes.get(folded(column), {})
        for code, value in codes.baseline_meanings(covariate, self.mapping, _worth_a_look(found), decodes):
            self._give_meaning(name, source, code, value)
        if source:
            self.document.setdefault("baseline", {})[name] = source

    def _taken_places(self, column: str, name: str) -> set[int]:
        """The cells of a column that something other than `name` is read from."""
        definition, mapping = in_parts(self.sample.definition, self.mapping)
        layout, sources = Layout(self.table, mapping), sources_of(definition, mapping, with_arms=True)
        found = (layout.select(other, source) for other, source in sources.items() if other != name)
        return {at for each in found if each and each.name == folded(column) for at in each.places}

    def _is_said_once(self, column: str) -> bool:
        """Whether it needs no visit, as when ADaM repeats an age on each of a participant's rows."""
        ids = zip(*map(self._cells, self.mapping.id_columns), strict=True)
        pairs = {pair for pair in zip(ids, self._cells(column), strict=True) if pair[1]}
        return self.table.columns.keys().isdisjoint(EVENT_COLUMNS) and len(pairs) == len(dict(pairs))

    def _choose_endpoint(self, endpoint: Endpoint) -> None:
        name = endpoint.name
        source = self.document.get("endpoints", {}).get(name) or self._find(name)
        is_timed = family_of(endpoint).is_timed
        if is_timed:
            source = self._with_time(name, source)
        if source is None or folded(source.get("column", name)) not in self.table.columns:
            return
        if not {"event", "where"} & source.keys() or name not in self.document.get("endpoints", {}):
            self._choose_visit(name, source, self._latest)
        column = folded(source.get("column", name))
        if redcap.checkbox_of(column) and (status := checkboxes.status_of(self.table, column)):
            done = "2" if status.endswith("_complete") else "Complete"
            source.setdefault("where", {}).setdefault(self.table.heading(status), done)
        if is_timed:
            self._choose_flag(name, source)
        else:
            self._choose_codes(endpoint, source, column)
        if source:
            self.document.setdefault("endpoints", {})[name] = source

    def _with_time(self, name: str, source: dict[str, Any] | None) -> dict[str, Any] | None:
        """With its times as its `column`, which is what the other steps look at."""
        if source and "time" in source:
            return {"column" if key == "time" else key: part for key, part in source.items()}
        if source is None and (found := self._called(TIMES)):
            self.guesses.append(f"{quoted(found[0])} is taken for the times of {quoted(name)}")
            return {"column": found[0]}
        return source

    def _choose_flag(self, name: str, source: dict[str, Any]) -> None:
        if not ({"event_flag", "censor_flag"} & source.keys() or self.sample.has(event_column(name))):
            own = names.squeezed(name)
            found = [
                (kind, column)
                for prefix in (own, "")
                for kind, usual in FLAGS.items()
                for column in self._called([prefix + word for word in usual])
            ]
            if not found:
                self.guesses.append(f"say which column tells whether a time of {quoted(name)} is an event's")
                return
            kind, source[found[0][0]] = found[0]
            says = "0" if kind == "censor_flag" else "1 or yes"
            self.guesses.append(f"{says} in {quoted(source[kind])} is taken for the event of {quoted(name)}")
        if "column" in source and {"event_flag", "censor_flag"} & source.keys():
            source["time"] = source.pop("column")

    def _find(self, name: str) -> dict[str, Any] | None:
        """A column of its own, or its rows in a long layout."""
        match, everything = self.matches[name], range(len(self.table.rows))
        source: dict[str, Any] | None = match and {"column": match[0]}
        nearness, what = (match[1], quoted(match[0])) if match else (0.0, "")
        for measure in self.measures if self.results else ():
            row = names.nearest(name, dict.fromkeys(self._codes(measure, everything)[:2000], ""))
            if row and row[1] > nearness:
                # The result in standard units, where there is also the one as it was collected.
                result = min(self.results, key=lambda column: not folded(column).endswith(("aval", "stresn")))
                source = {"column": result, "where": {measure: row[0]}}
                nearness, what = row[1], f"{quoted(result)} where {quoted(measure)} is {quoted(row[0])}"
        if source and nearness < 1:
            self.guesses.append(f"{quoted(name)} is taken to be {what}, by the likeness of their names")
        if source and folded(source["column"]) == folded(name):
            del source["column"]
        return source

    def _places(self, name: str, source: dict[str, Any]) -> list[int]:
        selection = Layout(self.table, self.mapping).select(name, _checked(source))
        assert selection
        return list(selection.places)

    def _choose_visit(
        self, name: str, source: dict[str, Any], pick: Callable[[str, list[str], str], str]
    ) -> None:
        cells = self.table.columns[folded(source.get("column", name))]
        places = [at for at in self._places(name, source) if not is_blank(cells[at])]
        if events := next((column for column in EVENT_COLUMNS if column in self.table.columns), None):
            written = self._cells(events)
            if visits := list(dict.fromkeys(visit_of(written[at]) for at in places if written[at])):
                visit = pick(name, visits, "event")
                source["event"] = _one_or_more(events_of(written)[visit])
                places = [at for at in places if visit_of(written[at]) == visit]
        ids = list(zip(*map(self._cells, self.mapping.id_columns), strict=True))
        for column in self._called(names.VISITS):
            written, visits_of = self._cells(column), defaultdict(set)
            for at in places:
                visits_of[ids[at]].add(written[at])
            visits = [visit for visit in self._codes(column, places) if visit]
            # A file of one visit is pinned to it too, or a later export would mix two.
            is_one_visit = len(visits) == 1 and names.squeezed(column) in names.VISITS[:7] and not events
            if visits and (is_one_visit or any(len(each) > 1 for each in visits_of.values())):
                visit = pick(name, visits, column)
                source.setdefault("where", {})[column] = visit
                places = [at for at in places if written[at] == visit]
                events = column

    def _earliest(self, name: str, visits: list[str], kind: str) -> str:
        """The last that is named like a baseline, or else the first."""
        chosen = next((visit for visit in reversed(visits) if BASELINE.fullmatch(folded(visit))), visits[0])
        if len(visits) > 1 or not BASELINE.fullmatch(folded(chosen)):
            self.guesses.append(f"{quoted(name)} is read at {kind} {quoted(chosen)}, among {_listed(visits)}")
        return chosen

    def _latest(self, name: str, visits: list[str], kind: str) -> str:
        """The visit whose number is in the endpoint's name, or else the last."""
        numbers = {visit: [int(w[:9]) for w in names.words_of(visit) if w.isdecimal()] for visit in visits}
        own = [int(word[:9]) for word in names.words_of(name) if word.isdecimal()][-1:]
        named = [visit for visit in visits if own and numbers[visit][:1] == own]
        planned = [visit for visit in visits if "unsched" not in folded(visit)] or visits
        # Week 12 follows week 4 wherever it stands, but only the file can order a dose and a visit.
        series = [visit for visit in planned if _stem(visit) == _stem(planned[-1])]
        chosen = named[0] if named else max(reversed(series), key=numbers.__getitem__)
        if len(visits) > 1:
            self.guesses.append(f"{quoted(name)} is read at {kind} {quoted(chosen)}, among {_listed(visits)}")
        elif BASELINE.fullmatch(folded(chosen)):
            self.guesses.append(
                f"{quoted(name)} has values only at {kind} {quoted(chosen)}, maybe a baseline"
            )
        return chosen

    def _choose_codes(self, endpoint: Endpoint, source: dict[str, Any], column: str) -> None:
        found = self._codes(column, self._places(endpoint.name, source))
        decodes, read = self.table.decodes.get(column, {}), _checked(source)
        meanings = dict(codes.meanings(endpoint, read, self.mapping, _worth_a_look(found), decodes))
        # CDISC's flags are Y or blank.
        if column.endswith("fl") and set(found) == {"Y", ""} and "" not in read.labels:
            meanings |= {"": 0.0} if "y" in family_of(endpoint).words else {}
        if any(value is not None for value in meanings.values()) and not family_of(endpoint).levels:
            # Once one number is recoded, the others need a label too.
            meanings = {c: float(c) for c in ("0", "1") if c in decodes} | meanings
        for code, value in meanings.items():
            self._give_meaning(endpoint.name, source, code, value)

    def _give_meaning(self, name: str, source: dict[str, Any], code: str, value: Value) -> None:
        if value is None:
            source.setdefault("missing", []).append(code)
        else:
            source.setdefault("labels", {})[code] = value
        shown = "missing" if value is None else quoted(value) if isinstance(value, str) else f"{value:g}"
        self.guesses.append(f"in {quoted(name)}, {quoted(code) if code else 'a blank'} is taken for {shown}")

    def _give_far_codes(self, part: str, measured: Sequence[Endpoint | Covariate]) -> None:
        if not measured:
            return
        definition = self.sample.definition
        try:
            intake = outcomes_of(self.table, *in_parts(definition, self.mapping), with_arms=False)
        except Invalid:
            return
        rows = joined(intake, definition).rows
        for each in measured:
            for code in far_codes(each, rows):
                source = self.document.setdefault(part, {}).setdefault(each.name, {})
                self._give_meaning(each.name, source, f"{code:.15g}", None)

    def _is_plainly_long(self, sources: dict[str, Any]) -> bool:
        """The layout that needs no mapping, and in which a misspelt endpoint is refused, not passed over."""
        return all(
            source == {"column": LONG_VALUE, "where": {LONG_NAME: name}} for name, source in sources.items()
        )


def _checked(source: dict[str, Any]) -> EndpointSource:
    return parse_mapping({"endpoints": {"endpoint": source}}).endpoints["endpoint"]


def _worth_a_look(found: list[str]) -> list[str]:
    """In a column of many numbers, only the words."""
    wordy = found if len(found) <= MOST_CODES else [c for c in found if not c[-1:].isdigit()][:MOST_CODES]
    return list(filter(None, wordy))


def _stem(visit: str) -> list[str]:
    return [word for word in names.words_of(visit) if not word.isdecimal()]


def _one_or_more(values: list[str]) -> str | list[str]:
    return values[0] if len(values) == 1 else values[:MOST_CODES]


def _listed(values: list[str]) -> str:
    return ", ".join(map(quoted, values[:8])) + (", ..." if len(values) > 8 else "")
