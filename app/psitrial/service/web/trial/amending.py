"""The page that amends a running trial, and the table of its amendments."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fastapi import Response

from psitrial.certificates.documents.certificate import AmendmentRecord
from psitrial.definition.amendments import amendable, changes_in_words
from psitrial.definition.checks import may_be_watched
from psitrial.definition.covariates import SITE
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import counted, listed
from psitrial.definition.translate import method_words
from psitrial.errors import Fault, Invalid
from psitrial.numerals import typed_number
from psitrial.reports.blocks import Entry, Section, Table, Text
from psitrial.reports.presenting import moment
from psitrial.service.access.roles import Action
from psitrial.service.trials.running.amendments import Amendment, amend, cohorts_begun
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.frame import lists
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import TRIAL, trial_page
from psitrial.service.web.trial.finishing import FINISHES
from psitrial.service.web.trial.seen import Seen

pages = Pages()
_RULE = ("endpoint", "at_most", "at_least", "probability", "min_participants")
_PERCENTAGES = ("at_most", "at_least", "probability")


def amendments_section(records: Sequence[AmendmentRecord]) -> Section | None:
    rows: list[list[str | Entry]] = [
        [
            Entry(f"Amendment {record.number}", moment(record.at)),
            Entry(
                f"After look {record.after_look:,}" if record.after_look else "Before the first look",
                f"{counted(record.participants, 'participant')} enrolled",
            ),
            "".join(f"{words}. " for words in changes_in_words(record.changes, record.previous)).strip(),
            record.reason,
            record.by,
        ]
        for record in records
    ]
    table = Table(["Amendment", "When", "What changed", "Reason", "By"], rows, range(5))
    return Section("Amendments", [table], "amendments") if records else None


def amendments(seen: Seen) -> Section | None:
    if seen.certificate:
        return amendments_section(seen.certificate.amendments)
    return (
        amendments_section(seen.read(Action.READ_AUDIT, lambda trial: trial.amendments))
        if seen.analysis
        else None
    )


def resizing(seen: Seen) -> Section | None:
    if not (offer := seen.analysis and seen.analysis.resizing):
        return None
    address = f"{seen.visit.trial_page}/amend?looks={','.join(map(str, offer.looks))}"
    way = [Text("Amend the looks to these", "strong", address)] if seen.may(Action.STEER) else []
    return Section("The values vary more than was planned", [Text(offer.words), *way], "resizing")


@pages.get(f"{TRIAL}/amend", Action.STEER)
def amend_page(visit: Visit) -> Response:
    def read(trial: LiveTrial) -> dict[str, Any]:
        definition, earlier = trial.definition, amendments_section(trial.amendments)
        number = str(len(trial.amendments) + 1)
        if visit.fields.get("number", number) != number:
            # What was typed holds the design from before the other amendment, and would undo that.
            visit.fields = {}
        rules = [
            {
                field: f"{100 * value:.10g}" if field in _PERCENTAGES else value
                for field, value in rule
                if value
            }
            for rule in definition.safety_rules
        ]
        watched = [endpoint.name for endpoint in definition.endpoints if may_be_watched(endpoint)]
        return {
            "number": number,
            "may": amendable(trial.design),
            "is_enrolling": trial.ending == "open",
            "room": trial.design.most_arms - trial.design.arms,
            "eligible": _eligible_inputs(definition),
            "begun": cohorts_begun(trial),
            "cohort": method_words(definition).cohort,
            "looks": (visit.asked("looks") or ",".join(map(str, definition.looks or ()))).replace(",", ", "),
            "rules": [*rules, {}] if watched else [],
            "watched": watched,
            "sections": [earlier] if earlier else [],
        }

    return trial_page(visit, "trial/amend.html", **visit.view(read))


@pages.post(f"{TRIAL}/amend", Action.STEER, form=amend_page)
def amend_trial(visit: Visit) -> Response:
    def work(trial: LiveTrial) -> str:
        name, done = trial.row.name, amend(trial, _sent(visit, trial.definition))
        warnings = ["An amendment cannot be taken back, and the certificate lists it with its reason."]
        if trial.definition.approval and not trial.is_external and done.state == "enrolling":
            warnings.append("No one can then be allocated until a second person has approved it.")
        if done.closed_arms:
            warnings.append(f"A safety rule closes {listed(done.closed_arms)} at once.")
        if done.state == "finished":
            warnings.append(FINISHES)
        facts = [*(("Change", words) for words in done.words), ("Reason", done.reason)]
        if "add_arms" in done.changes:
            facts.insert(-1, ("From", f"{method_words(trial.definition).cohort} {done.cohorts + 1:,}"))
        confirm(visit, Question("Amend the trial?", "Amend it", name, facts, warnings))
        return f"Amendment {done.number} is in force."

    try:
        return visit.done(f"{visit.trial_page}#amendments", visit.once(str, work))
    except Invalid as error:
        raise Invalid([_at_its_input(fault) for fault in error.faults] or error.detail) from None


def _eligible_inputs(definition: TrialDefinition) -> dict[str, dict[str, tuple[str, str]]]:
    """By arm and factor: the input's name, and its text now."""
    factors = dict.fromkeys([SITE, *(each.name for each in definition.covariates if each.is_category)])
    return {
        arm.name: {
            factor: (f"eligible.{number}.{place}", lists.words_text(arm.eligible.get(factor, [])))
            for place, factor in enumerate(factors)
        }
        for number, arm in enumerate(definition.arms)
    }


def _sent(visit: Visit, definition: TrialDefinition) -> Amendment:
    fields, rules = visit.fields, len(definition.safety_rules)
    parsed: dict[str, Any] = {}
    for field in ("number", "max_participants", "max_open_cohorts"):
        if text := fields.get(field, "").strip():
            parsed[field] = _whole(text, field)
    if sizes := fields.get("looks", "").replace(",", " ").split():
        parsed["looks"] = [_whole(size, "looks") for size in sizes]
    names = [line for line in fields.get("add_arms", "").splitlines() if line.strip()]
    parsed["add_arms"] = [{"name": name} for name in names] or None
    if "criteria" in fields:
        parsed["criteria"] = [line for line in fields["criteria"].splitlines() if line.strip()]
    if "eligible.0.0" in fields:
        parsed["eligible"] = {
            arm: {
                factor: levels
                for factor, (name, _) in own.items()
                if (levels := lists.words(fields.get(name, "")))
            }
            for arm, own in _eligible_inputs(definition).items()
        }
    if "safety_rules[0].endpoint" in fields:
        parsed["safety_rules"] = [_rule(visit, row) for row in _rule_rows(visit, rules)]
    return visit.sent(Amendment, **parsed)


def _rule_rows(visit: Visit, rules: int) -> list[int]:
    """Those that are in use. To blank a rule's endpoint removes it, but a new rule must be whole or blank."""
    rows = range(sum(name.endswith("].endpoint") for name in visit.fields))
    used = [row for row in rows if visit.fields.get(f"safety_rules[{row}].endpoint")]
    for row in rows[rules:]:
        if row not in used and any(visit.fields.get(f"safety_rules[{row}].{f}", "").strip() for f in _RULE):
            message = "choose the endpoint of this rule, or clear its numbers"
            raise Invalid(Fault(message, f"safety_rules[{row}].endpoint"))
    return used


def _rule(visit: Visit, row: int) -> dict[str, Any]:
    places = {field: f"safety_rules[{row}].{field}" for field in _RULE}
    texts = {field: visit.fields.get(place, "").strip() for field, place in places.items()}
    given = [field for field in ("at_most", "at_least") if texts[field]] or ["at_most"]
    return {
        "endpoint": texts["endpoint"],
        **{field: _share(texts[field], places[field]) for field in (*given, "probability")},
        "min_participants": _whole(texts["min_participants"] or "1", places["min_participants"]),
    }


def _whole(text: str, field: str) -> int:
    with suppress(ValueError):
        if (number := typed_number(text, whole=True)) >= 1:
            return int(number)
    raise Invalid(Fault("must be a whole number from 1", field))


def _share(text: str, field: str) -> float:
    with suppress(ValueError):
        if 0 < (percentage := typed_number(text.removesuffix("%"))) < 100:
            return float(f"{percentage / 100:.12g}")
    raise Invalid(Fault("must be a percentage between 0 and 100, such as 30", field))


def _at_its_input(fault: Fault) -> Fault:
    """A list that is typed in one input has its faults there."""
    field = (fault.field or "").partition("[")[0]
    return replace(fault, field=field) if field in ("add_arms", "looks", "criteria") else fault
