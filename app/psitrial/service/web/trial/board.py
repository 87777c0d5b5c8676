"""The safety board's sections of a trial's page, and its recommendation."""

from collections.abc import Sequence
from itertools import groupby

from fastapi import Response

from psitrial.certificates.documents.account import ArmAccount, ArmEvent, Harm, WatchedRate
from psitrial.certificates.documents.account import Response as Responses
from psitrial.certificates.history import closure_in_result, event_text
from psitrial.definition.phrases import number, percent
from psitrial.definition.wording import events_of
from psitrial.reports.account import harms_section
from psitrial.reports.blocks import Block, Entry, Part, Section, Table, Text, links
from psitrial.reports.presenting import COURSES, moment
from psitrial.service.access.roles import Action
from psitrial.service.trials.running.board import Recommendation, RecommendationRequest, recommend
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import TRIAL, trial_page
from psitrial.service.web.trial.seen import Seen

pages = Pages()
_FORM = Part("trial/recommend_form.html", courses=COURSES)
_SHOWN = 5


def safety(seen: Seen) -> Section | None:
    if seen.analysis is None:
        # A reviewer reads the harms as the certificate has them.
        if seen.certificate and seen.account:
            return harms_section(seen.definition, seen.certificate.harms, seen.account)
        return None
    account = seen.analysis.account
    if not (account.harms or account.responses) or not seen.trial.participants:
        return None
    blocks: list[Block] = [
        Text(_dated(arm.history[-1]), "alert")
        for arm in account.arms
        if arm.history and arm.history[-1].cause == "safety-rule"
    ]
    for (endpoint, _), group in groupby(account.harms, lambda item: (item.endpoint, item.at_most)):
        blocks += _harm(events_of(seen.definition, endpoint), list(group))
    for (endpoint, _), rows in groupby(account.responses, lambda item: (item.endpoint, item.at_least)):
        blocks += _responses(events_of(seen.definition, endpoint), list(rows))
    blocks.append(Text(f"All that has arrived by {moment(seen.cut_off)}, analysed or not.", "note"))
    return Section("Safety", blocks, "safety")


def _harm(events: str, items: list[Harm]) -> list[Block]:
    at_most = items[0].at_most
    head = ["Arm", events]
    if at_most is not None:
        head.append(f"Chance it is above {percent(at_most)}")
    if any(item.events_to_close for item in items):
        head.append("More events to close")
    if len(items) > _SHOWN + 1:
        items = sorted(items, key=lambda item: -(item.probability or item.events / max(item.n, 1)))
    table = Table(head, [_harm_row(item)[: len(head)] for item in items], shown=_SHOWN)
    return [table, *_when_it_closes(items)]


def _responses(events: str, items: list[Responses]) -> list[Block]:
    head = ["Arm", events, f"Chance it is below {percent(items[0].at_least)}", "More without it to close"]
    rows = [
        _row(item, item.responses, item.failures_to_close, item.responses < item.at_least * _size(item))
        for item in items
    ]
    return [Table(head, rows, shown=_SHOWN), *_when_it_closes(items)]


def _when_it_closes(items: Sequence[WatchedRate]) -> list[Block]:
    chances = [percent(item.closes_above) for item in items if item.closes_above]
    rule = "A safety rule closes an arm at once when that chance passes {}."
    return [Text(rule.format(chance), "note") for chance in chances[:1]]


def _size(item: WatchedRate) -> float:
    return item.n if item.effective_n is None else item.effective_n


def _harm_row(item: Harm) -> list[Entry]:
    is_high = item.at_most is not None and item.events > item.at_most * _size(item)
    return _row(item, item.events, item.events_to_close, is_high)


def _row(item: WatchedRate, events: int, to_close: int | None, is_beyond: bool) -> list[Entry]:
    n = _size(item)
    by_time = f" of {n:,.1f}, by the time followed" if n != item.n else ""
    observed = f"{item.under_observation:,} more under observation" if item.under_observation else ""
    chance = item.probability or 0
    likely = "<1%" if chance < 0.01 else ">99%" if chance > 0.99 else f"{number(100 * chance, 2)}%"
    left = "–" if to_close is None else f"{to_close:,}"
    return [
        Entry(f"{item.arm} (closed)" if item.closed else item.arm, observed),
        Entry(
            f"{events:,}\xa0of\xa0{item.n:,}",
            percent(events / n, 2) + by_time if item.n and n else "",
            alarming=is_beyond,
        ),
        Entry(likely if item.n else "–", alarming=is_beyond),
        Entry(left, alarming=to_close == 1),
    ]


def arms_so_far(seen: Seen) -> Section | None:
    if seen.analysis is None or seen.trial.state == "finished":
        return None
    rows: list[list[str | Entry]] = [
        [arm.name, f"{arm.enrolled:,}", _pending(arm), _state(arm)] for arm in seen.analysis.account.arms
    ]
    table = Table(["Arm", "Enrolled", "Pending", "State"], rows, worded=(0, 3), shown=8)
    steer = links({"Close or reopen an arm": f"{seen.visit.trial_page}#steer"})
    return Section(
        "The arms so far", [table, steer] if seen.may(Action.STEER) else [table], "so-far", half=True
    )


def _pending(arm: ArmAccount) -> Entry:
    values = ", ".join(f"{name} {count:,}" for name, count in arm.pending_values.items())
    return Entry(f"{arm.pending:,}", values)


def _state(arm: ArmAccount) -> Entry:
    if arm.state == "selected":
        return Entry("Selected", "It enrols no more.")
    latest = closure_in_result(arm) or (arm.history[-1] if arm.history else None)
    return Entry(arm.state.capitalize(), _dated(latest) if latest else "", alarming=arm.state == "closed")


def _dated(event: ArmEvent) -> str:
    return f"{event_text(event)} ({moment(event.at)})" if event.at else event_text(event)


def recommendations(seen: Seen, with_form: bool = True) -> Section | None:
    blocks: list[Block] = []
    if seen.recommendations:
        rows = [_recommendation_row(each) for each in reversed(seen.recommendations)]
        blocks.append(Table(["Recommendation", "Reason"], rows, worded=(0, 1), shown=2))
    if with_form and seen.visit.actor.is_board:
        blocks.append(_FORM)
    return Section("The board's recommendations", blocks, "recommendations") if blocks else None


def _recommendation_row(given: Recommendation) -> list[Entry]:
    note = f"{given.by}, {moment(given.at)}, with {given.participants:,} enrolled"
    return [
        Entry(COURSES[given.recommendation], note, given.recommendation != "continue"),
        Entry(given.reason),
    ]


def recommendation_page(visit: Visit) -> Response:
    section = Section("The board's recommendation", [_FORM])
    return trial_page(visit, "trial/sections.html", title="Recommend", sections=[section])


@pages.post(f"{TRIAL}/recommendations", Action.RECOMMEND, form=recommendation_page)
def record_recommendation(visit: Visit) -> Response:
    request = visit.sent(RecommendationRequest)
    given = visit.once(Recommendation, lambda trial: recommend(trial, request))
    return visit.done(
        visit.trial_page, f"The recommendation is recorded: {COURSES[given.recommendation].lower()}."
    )
