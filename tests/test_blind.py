"""Twin blinded trials with the same enrolment and opposite results look alike to every blind role.

The walk takes its routes from the server and its roles from the table of access, so it covers new ones.
The data are invented. Leeds has the same values in both twins, and York has the opposite results.
"""

import difflib
import io
import re
from datetime import UTC, datetime
from typing import get_args
from zipfile import ZipFile

import pytest

from psitrial import clock
from psitrial.service.access.roles import ALLOWED, Action, Role
from psitrial.service.notices import delivery
from psitrial.service.web.site import PAGES
from tests.api.trials import act, analysis, problem
from tests.builders import binary, document, normal
from tests.notices.receivers import delivered, receiving
from tests.serving import connected
from tests.web.invented import hidden, pdf_words, words
from tests.web.people import approve, invite, joined, member

BLIND = [role for role in get_args(Role) if Action.READ_ANALYSIS not in ALLOWED[role]]
TOX = binary("tox", better="lower", window=28)
DEATH = {"name": "os", "type": "time-to-event", "better": "higher", "horizon": 100}
AT_LEEDS = "001"
RANDOM = (
    r"person-\w{8}@",
    r"K\w{4}-\w{4}-\w{4}",
    r'name="(csrf|once|previewed|confirmed)" value="[^"]*"',
    r'"preview": ?"\w+"',
)


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    moment = datetime.now(UTC)
    monkeypatch.setattr(clock, "datetime", type("Stopped", (), {"now": lambda zone: moment}))


def staged(endpoints, ratios=(1, 1, 1), **fields):
    arms = [{"name": f"Zeta-{name}", "ratio": ratio} for name, ratio in zip("ABC", ratios, strict=True)]
    plan = {"goal": "screen", "stopping": "staged", "looks": [4, 8, 12, 16], "cohort_size": None}
    limits = [{"endpoint": "x", "at_least": 0}]
    return document(
        arms, endpoints=[normal("x"), *endpoints], constraints=limits, blinded=True, **plan | fields
    ) | {"max_participants": 16 * sum(ratios)}


class Twin:
    def __init__(self, api, definition, is_first):
        self.api, self.path, self.is_first = api, api.create(definition), is_first

    def enrol(self, count):
        """Every fifth is at Leeds. Gives the new allocations."""
        first = self.api.ok("GET", self.path)["participants"] + 1
        bodies = (
            {"participants": [f"{n:03}"], "site": "Leeds" if n % 5 == 1 else "York", "eligible": True}
            for n in range(first, first + count)
        )
        return [self.api.ok("POST", f"{self.path}/next-allocation", json=b)["allocations"][0] for b in bodies]

    def report(self, slots, values):
        self.api.report(self.path, {slot["participant"]: values(slot) for slot in slots}).raise_for_status()

    def closed_arms(self):
        found = self.api.ok("GET", f"{self.path}/safety")["items"]
        return {item["arm"] for item in found if item["closed"]}


def at_york(slots, *arms):
    return [slot for slot in slots if slot["site"] == "York" and (not arms or slot["arm"] in arms)]


def x_of(slot, *winners):
    """Around the limit, or far above it in an arm that wins."""
    noise = (-1) ** slot["sequence"] * (1 + slot["sequence"] / 100)
    return 50 + noise if slot["site"] == "York" and slot["arm"] in winners else noise


def deaths(twin):
    slots = twin.enrol(14)
    dead = at_york(slots, "Zeta-A") if twin.is_first else at_york(slots, "Zeta-B")[:1]
    twin.report(slots, lambda slot: {"x": x_of(slot), "os": {"time": 9, "event": slot in dead}})
    yield


def events_within_a_window(twin):
    slots = twin.enrol(14)
    york = at_york(slots)
    twin.report(slots, lambda slot: {"x": x_of(slot)})
    twin.report(york[:5] if twin.is_first else york[-1:], lambda _: {"tox": 1})
    why = {"because_of_event": twin.is_first, "reason": "toxicity" if twin.is_first else "moved away"}
    act(
        twin.api, twin.path, "participants/withdraw", participant="002", after_days=3, **why
    ).raise_for_status()
    yield


def a_look_closes_an_arm(twin):
    winners = ["Zeta-C"] if twin.is_first else []
    # Leeds does well in every arm, so that the winner's values are not skewed.
    twin.report(twin.enrol(24), lambda slot: {"x": x_of(slot, *winners) + 50 * (slot["site"] == "Leeds")})
    # Past the second stage of the twin that has lost its largest arm, and within that of the other.
    assert twin.enrol(13)[-1]["cohort"] == (3 if twin.is_first else 2)
    yield


def a_safety_rule_closes_an_arm(twin):
    slots = twin.enrol(14)
    twin.report(slots, lambda s: {"tox": int(twin.is_first and s in at_york(slots, "Zeta-C"))})
    assert twin.closed_arms() == ({"Zeta-C"} if twin.is_first else set())
    assert twin.enrol(7)[-1]["cohort"] == (2 if twin.is_first else 1)
    yield


def a_stop_is_advised(twin):
    slots = twin.enrol(24)
    late = at_york(slots)[-1:]
    winners = ["Zeta-A", "Zeta-B", "Zeta-C"] if twin.is_first else []
    twin.report(slots, lambda slot: {"x": x_of(slot, *winners) + 50 * (slot["site"] == "Leeds")})
    twin.report([slot for slot in slots if twin.is_first or slot not in late], lambda _: {"tox": 0})
    assert twin.api.allocate(twin.path)["reason"] == ("decision" if twin.is_first else "outcomes")
    yield
    if twin.is_first:
        act(twin.api, twin.path, "decisions", decision="overrule").raise_for_status()
    twin.report(late, lambda _: {"tox": 0})
    assert analysis(twin.api, twin.path)["look"] == 1
    yield


def a_site_is_paused_and_the_design_amended(twin):
    """For reasons that tell the result."""
    api, why = twin.api, "Zeta-C is ahead" if twin.is_first else "nothing works"
    second = invite(api, twin.path, "investigator")
    with joined(api, second) as client:
        approve(client, twin.path)
    api.ok("DELETE", f"/people/{second['id']}")
    winners = ["Zeta-C"] if twin.is_first else []
    twin.report(twin.enrol(24), lambda slot: {"x": x_of(slot, *winners) + 50 * (slot["site"] == "Leeds")})
    for route, more in [
        ("pause", {}),
        ("resume", {}),
        ("pause", {"site": "York"}),
        ("amendments", {"name": "B"}),
    ]:
        act(api, twin.path, route, reason=why, **more).raise_for_status()
    yield


HARM = [{"endpoint": "tox", "at_most": 0.3, "probability": 0.9, "min_participants": 3}]
# The definition, what happens, and whether the same values have come in both twins.
STORIES = {
    a_site_is_paused_and_the_design_amended: (
        staged([], (2, 1, 3), approval="required", criteria=["Has consented"]),
        True,
    ),
    deaths: (staged([DEATH]), False),
    events_within_a_window: (
        document(["Zeta-A", "Zeta-B"], endpoints=[normal("x"), TOX], blinded=True, max_open_cohorts=3),
        False,
    ),
    a_look_closes_an_arm: (staged([], (2, 1, 3)), True),
    a_safety_rule_closes_an_arm: (
        staged([binary("tox", better="lower")], (2, 1, 3), safety_rules=HARM),
        True,
    ),
    a_stop_is_advised: (
        # A look waits for toxicity only if a claim reads it.
        staged([TOX], (2, 1, 3), stops="advised", max_open_cohorts=1)
        | {"constraints": [{"endpoint": "x", "at_least": 0}, {"endpoint": "tox", "at_most": 0.95}]},
        False,
    ),
}


def requests(paths, role, people):
    """(method, address, options) for every route and page. A change is a dry run, or a page's question."""
    shows = [{}]
    for path, operations in paths.items():
        for method, operation in operations.items():
            if role not in operation.get("x-roles", [role]):
                continue
            queries = {p["name"]: p["schema"] for p in operation.get("parameters", []) if p["in"] == "query"}
            if method == "get":
                choices = [{name: each} for name, found in queries.items() for each in found.get("enum", [])]
                whom = [{"participant": each} for each in people if "participant" in queries]
                shows += choices
                yield from (("GET", path, {"params": query}) for query in [{}, *choices, *whom])
                continue
            content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            for body in bodies_like(content.get("example") or {}):
                yield method.upper(), path, {"params": {"dry_run": True}, "json": body}
    form = {"participant": AT_LEEDS, "reason": "a reason", "site": "Leeds", "after_days": "3"}
    for page in PAGES:
        if page.action not in ALLOWED[role]:
            continue
        for path in dict.fromkeys(f"/ui{page.path}".replace("{sequence}", str(int(p))) for p in people):
            if "GET" in page.methods:
                queries = shows if path.endswith("/participants") else [{}]
                yield from (("GET", path, {"params": query}) for query in queries)
            else:
                yield "POST", path, {"data": form | {"participant": "new"} if "allocate" in path else form}


def bodies_like(example):
    if "participants" in example:
        crowd = [f"new-{n}" for n in range(90)]
        return [
            {"site": "Leeds"},
            *({"participants": ids, "site": "Leeds", "eligible": True} for ids in (crowd[:1], crowd)),
        ]
    if "outcomes" in example:
        return [{"outcomes": [{"participant": AT_LEEDS, "values": {"x": 99}}], "reason": "a typo"}]
    return [example | {"participant": AT_LEEDS} if "participant" in example else example]


def text_of(response):
    if response.content.startswith(b"%PDF"):
        return pdf_words(response)
    if response.content.startswith(b"PK"):
        return ZipFile(io.BytesIO(response.content)).read("word/document.xml").decode()
    return response.text


def everything_read(twin, paths, role, **reach):
    api, trial_id = twin.api, twin.path.rpartition("/")[2]
    headers = api.role(role, twin.path, **reach)
    csrf = hidden(api.get("/ui/trials", headers=headers), "csrf")
    people = [AT_LEEDS] if Action.READ_VALUES in ALLOWED[role] else [AT_LEEDS, "002", "003", "014"]
    asked = list(requests(paths, role, people))
    if Action.ALLOCATE in ALLOWED[role]:
        asked.append(("POST", "/trials/{trial_id}/next-allocation", {"json": {"site": "Leeds"}}))
    found = {}
    for method, path, options in asked:
        form = {"data": options["data"] | {"csrf": csrf}} if "data" in options else {}
        address = re.sub(r"\{\w+\}", "0", path.replace("{trial_id}", trial_id))
        response = api.request(method, address, headers=headers, **options | form)
        assert response.status_code < 500, path
        text = re.sub("|".join((trial_id, *RANDOM)), "*", text_of(response))
        found[f"{method} {path} {options}"[:200]] = f"{response.status_code}\n{text}"
    return found


def without_allocations(text):
    """A pharmacist's own data: the arm that each one was given, and in which cohort."""
    return re.sub(r'Zeta-\w(,\*,\d+)?|"cohort": ?\d+', "*", text)


def without_yorks_values(text):
    """In the export of values, which is the own data of a role that reads every site's."""
    return re.sub(r"(?m)^(\d+,\d+),.*,York,", r"\1,*,York,", text)


def difference(first, second):
    lines = (re.split(r"\n|(?<=,)", text) for text in (first, second))
    return [line for line in difflib.unified_diff(*lines, n=0) if line[:2] not in ("--", "++", "@@")][:6]


@pytest.mark.drill
@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.__name__)
def test_twins_with_opposite_results_look_alike_to_every_blind_role(api, story):
    definition, same_values_came = STORIES[story]
    twins = [Twin(api, definition, is_first) for is_first in (True, False)]
    paths, leaks = api.ok("GET", "/openapi.json")["paths"], {}
    for _ in zip(*map(story, twins), strict=True):
        for role in BLIND:
            has_values, has_arms = (each in ALLOWED[role] for each in (Action.READ_VALUES, Action.READ_ARMS))
            # Who reads York's values may know which of them have come.
            reach = {"sites": ["Leeds"]} if has_values and not same_values_came else {}
            first, second = (everything_read(twin, paths, role, **reach) for twin in twins)
            assert sum(text.startswith("200") for text in first.values()) >= 10
            for asked in first:
                pair = first[asked], second[asked]
                if "values.csv" in asked and not reach:
                    pair = map(without_yorks_values, pair)
                if has_arms and same_values_came:
                    pair = map(without_allocations, pair)
                if found := difference(*pair):
                    leaks[f"{role}: {asked}"] = found
    assert not leaks, "\n".join(f"{asked}\n    {found}" for asked, found in leaks.items())


@pytest.mark.drill
def test_twins_send_every_blind_role_the_same_notices(settings, monkeypatch):
    monkeypatch.setattr(delivery, "BEAT_SECONDS", 0.03)
    readers = [*((role, {}) for role in [*BLIND, "board"]), ("investigator", {"sites": ["Leeds"]})]
    confidential = set()

    def sent(twin, person, webhook):
        mails = [(message["subject"], message.get_content()) for message in mailbox.of(person)]
        found = [mail for mail in mails if "invitation" not in mail[0]] + receiver.of(webhook)
        # The clock stands still, so their order says nothing.
        return sorted(str(each).replace(twin.path.rpartition("/")[2], "*") for each in found)

    with receiving() as (mailbox, receiver), connected(mailbox.serving(settings)) as api:
        for story, (definition, _) in STORIES.items():
            twins = [Twin(api, definition, is_first) for is_first in (True, False)]
            told = [
                [(t, member(api, t.path, role, **at), receiver.add(api, t.path, role, **at)) for t in twins]
                for role, at in readers
            ]
            for _ in zip(*map(story, twins), strict=True):
                delivered(api)
                for (role, _), pair in zip(readers, told, strict=True):
                    first, second = (sent(*each) for each in pair)
                    assert "Zeta" not in str(first + second) and (first or role == "reviewer")
                    assert first == second or role == "board", (story.__name__, role)
                    confidential |= {story} if first != second else set()
    assert {a_safety_rule_closes_an_arm, a_stop_is_advised} <= confidential


@pytest.mark.parametrize("rule", ["staged", "concurrent"])
def test_dry_runs_that_exclude_arms_do_not_tell_a_blinded_site_which_has_closed(api, rule):
    arms = ["Zeta-A", "Zeta-B", "Zeta-C"]
    adaptive = document(arms, blinded=True, stopping="concurrent", cohort_size=30)
    trial = api.create(staged([]) if rule == "staged" else adaptive)
    edc = api.role("edc", trial)
    api.allocate(trial, "1")
    act(api, trial, "arms/close", arm="Zeta-C").raise_for_status()

    def ask(excluded, *ids, dry_run=True, **options):
        body = {"participants": [{"participant": each, "exclude_arms": [excluded]} for each in ids]}
        return api.post(f"{trial}/next-allocation?dry_run={dry_run}", json=body, **options)

    for ids in (["2"], ["2", "3"]):
        answers = [ask(arm, *ids, headers=edc).text.replace(arm, "*") for arm in arms]
        assert len(set(answers)) == 1 and '"allocated"' in answers[0]
    assert ask("Zeta-A", "2", headers=edc).json()["allocations"][0]["barred_arms"] == ["Zeta-A"]
    assert ask("Zeta-A", "2", dry_run=False, headers=edc).json()["status"] == "waiting"
    assert "fewer than two" in problem(ask("Zeta-A", "2"), 409)["detail"]


def test_a_design_s_warnings_are_for_those_who_design_it_or_read_its_analysis(api):
    trial = api.create(document())
    for role in get_args(Role):
        assert bool(api.ok("GET", trial, headers=api.role(role, trial))["warnings"]) == (role not in BLIND)


def test_a_blinded_edc_keeps_its_cohorts_where_their_sizes_are_fixed(api):
    fixed, by_stage = (api.create(each) for each in (document(blinded=True, stopping="mixture"), staged([])))
    assert {
        slot["cohort"] for slot in api.allocate(fixed, headers=api.role("edc", fixed))["allocations"]
    } == {1}
    assert not api.allocate(fixed).get("allocations")
    (slot,) = api.allocate(by_stage, headers=api.role("edc", by_stage))["allocations"]
    assert slot["cohort"] == 0


def test_a_blinded_edc_is_told_of_overdue_values_by_the_planned_stages(api):
    twin = Twin(api, staged([]), True)
    twin.enrol(14)
    overdue = api.pages(f"{twin.path}/allocations?show=overdue", headers=api.role("edc", twin.path))
    assert [slot["sequence"] for slot in overdue] == list(range(1, 13))


@pytest.mark.parametrize("blinded", [True, False])
def test_a_pharmacist_sees_who_is_pending_only_where_that_tells_of_no_event(api, blinded):
    plain, timed = (api.create(staged(more) | {"blinded": blinded}) for more in ([], [DEATH]))
    headers = api.role("pharmacist", plain, timed)
    for trial in (plain, timed):
        api.allocate(trial, "1")
    assert len(api.pages(f"{plain}/allocations?show=pending", headers=headers)) == 1
    assert "event" in problem(api.get(f"{timed}/allocations?show=pending", headers=headers), 403)["detail"]
    assert "Complete" not in words(api.get(f"/ui{timed}/participants", headers=headers))


@pytest.mark.slow
def test_every_route_that_shows_a_participants_arm_leaves_an_unblinding_event(api):
    """Of two trials that differ only in who got which arm, a reply that differs has shown an arm."""
    definition = document(["Zeta-A", "Zeta-B"], blinded=True, allocation="external")
    twins = [Twin(api, definition, is_first) for is_first in (True, False)]
    for twin in twins:
        arms = ["Zeta-A", "Zeta-B"] if twin.is_first else ["Zeta-B", "Zeta-A"]
        rows = [{"participant": f"00{n}", "sequence": n, "arm": arm} for n, arm in enumerate(arms, start=1)]
        api.ok("POST", f"{twin.path}/outcomes", json={"outcomes": [row | {"values": {}} for row in rows]})

    read_to = {twin: api.ok("GET", f"{twin.path}/audit/check")["events"] for twin in twins}

    def read(twin, method, path, options):
        response = api.request(method, path.replace("/trials/{trial_id}", twin.path), **options)
        added = api.pages(f"{twin.path}/audit?after={read_to[twin]}")
        read_to[twin] += len(added)
        return re.findall(r"Zeta-\w", text_of(response)), {event["action"] for event in added}

    paths = api.ok("GET", "/openapi.json")["paths"]
    asked = [each for each in requests(paths, "statistician", [AT_LEEDS]) if "{trial_id}" in each[1]]
    guess = {"outcomes": [{"participant": AT_LEEDS, "arm": "Zeta-A", "values": {}}]}
    whom = {"participant": AT_LEEDS, "reason": "a reason"}
    asked = [each for each in asked if each[0] == "GET"] + [
        ("POST", f"/trials/{{trial_id}}/{route}", {"json": body})
        for route, body in [
            ("outcomes?dry_run=true", guess | {"reason": "curious"}),
            ("next-allocation", {"participants": [AT_LEEDS]}),
            *((f"participants/{verb}", whom) for verb in ("unblind", "withdraw", "void")),
        ]
    ]
    shown, unrecorded = set(), set()
    for method, path, options in asked:
        (first, noted), (second, also_noted) = (read(twin, method, path, options) for twin in twins)
        if first != second:
            shown.add(path.rpartition("/")[2])
            if not noted & also_noted & {"arms.read", "participant.unblinded"}:
                unrecorded.add(path)
    assert {"outcomes.csv", "audit.csv", "audit", "allocations"} <= shown
    assert not unrecorded
    page = words(api.get(f"/ui{twins[0].path}/audit?kind=unblinding"))
    assert "through: the audit trail" in page


def test_taking_a_value_back_does_not_tell_a_blinded_site_whether_a_look_was_taken(api):
    twins, replies = [Twin(api, staged([]), is_first) for is_first in (True, False)], []
    for twin in twins:
        slots = twin.enrol(21)
        late = ["016"] if twin.is_first else ["002", "016"]
        twin.report([slot for slot in slots if slot["participant"] not in late], lambda s: {"x": x_of(s)})
        assert analysis(api, twin.path)["look"] == int(twin.is_first)
        leeds = api.role("edc", twin.path, sites=["Leeds"])
        for participant in (AT_LEEDS, "021"):
            body = {"outcomes": [{"participant": participant, "take_back": ["x"]}], "reason": "not hers"}
            replies.append(api.post(f"{twin.path}/outcomes", json=body, headers=leeds))
    assert [reply.status_code for reply in replies] == [409, 200] * 2
    assert [reply.text for reply in replies[:2]] == [reply.text for reply in replies[2:]]
