"""Who sees which page, and what protects a signed-in browser."""

from datetime import timedelta

import pytest

from psitrial.service.access import sign_ins
from psitrial.service.web.site import PAGES
from tests.serving import ADMIN_TOKEN
from tests.web.invented import DOSES, hidden, secret, visitor, words
from tests.web.people import invite, invite_administrator, joined

pytestmark = pytest.mark.slow

AT_SITES = {"investigator", "edc", "pharmacist", "data-manager", "monitor"}
ANALYST, UNBLINDED = {"statistician"}, {"statistician", "board"}
ALLOCATING = {"statistician", "investigator", "edc"}
RECORDING, ON_SITE = ALLOCATING | {"data-manager"}, AT_SITES | UNBLINDED
ROLES = ON_SITE | {"reviewer"}
FOR_EVERY_SITE = ("/approval", "/mapping/", "/lock-data")
T, S = "/trials/{trial_id}", "/simulations/{simulation_id}"
P = f"{T}/participants/{{sequence}}"
PUBLIC = {
    "GET /",
    "GET /sign-in",
    "POST /sign-in",
    "POST /sign-out",
    "POST /sign-in/provider",
    "GET /sign-in/callback",
}
PUBLIC |= {"GET /welcome", *(f"POST /welcome{end}" for end in ("", "/first", "/provider"))}
ADMINISTERING = {
    *(
        f"{method} /{page}"
        for method in ("GET", "POST")
        for page in ("people", "people/{person_id}", "tokens")
    ),
    *(f"POST /people/{{person_id}}/{step}" for step in ("link", "confirm", "remove")),
    *(f"POST /tokens/{{token_id}}/{step}" for step in ("revoke", "confirm")),
    "GET /access",
    "GET /notices",
    *(f"POST /notices/{step}" for step in ("resend", "discard", "webhooks")),
    *(f"POST /notices/webhooks/{{webhook_id}}/{step}" for step in ("remove", "confirm")),
}
MANAGING = {
    *(f"{method} {T}/people" for method in ("GET", "POST")),
    *(f"POST {T}/people/{{person_id}}/{step}" for step in ("role", "link", "remove")),
    f"GET {T}/people/notices",
    *(f"POST {T}/people/notices/{step}" for step in ("resend", "discard")),
}
# While the trial runs. Written out, so that a page's own rule is not its own check.
WHO = {
    **dict.fromkeys(ADMINISTERING, frozenset()),
    **dict.fromkeys(MANAGING, ANALYST),
    **dict.fromkeys(["GET /account", "POST /account/password", "POST /account/notices"], ROLES),
    "GET /trials": ROLES,
    f"GET {T}": ROLES,
    **{
        f"GET {T}/{name}": ON_SITE
        for name in ("participants", "allocations.csv", "reports/open", "reports/open.pdf")
    },
    **{f"GET {P}{end}": ON_SITE for end in ("", "/slip")},
    **{
        f"GET {T}/{name}": UNBLINDED
        for name in ("audit", "audit/check", "audit.csv", "outcomes.csv", "looks.csv")
    },
    **{f"GET {T}/reports/closed{end}": UNBLINDED for end in ("", ".pdf")},
    **{f"GET {T}/certificate{end}": UNBLINDED | {"reviewer"} for end in ("", ".pdf", "/bundle")},
    **{f"{method} {T}/allocate": ALLOCATING for method in ("GET", "POST")},
    **{f"{method} {T}/upload": RECORDING for method in ("GET", "POST")},
    f"GET {T}/values.csv": UNBLINDED | {"data-manager", "monitor"},
    **{f"GET {T}/reports/final{end}": UNBLINDED | {"reviewer"} for end in ("", ".pdf", ".docx")},
    f"GET {T}/archive.zip": UNBLINDED,
    f"POST {T}/upload/confirm": RECORDING,
    **{
        f"POST {P}/{name}": RECORDING
        for name in ("values", "baseline", "correct-{place}", "site", "withdraw", "void")
    },
    **{f"POST {T}/{name}": ANALYST for name in ("arms/close", "arms/reopen", "close", "decisions")},
    **{f"POST {T}/mapping/{step}": ANALYST | {"data-manager"} for step in ("propose", "edit")},
    **{f"POST {P}/{name}": RECORDING for name in ("deviation", "undo-deviation-{number}")},
    f"POST {T}/lock-data": ANALYST | {"data-manager"},
    f"POST {T}/unlock-data": ANALYST,
    **{f"{method} {T}/approval": ANALYST | {"investigator"} for method in ("GET", "POST")},
    **dict.fromkeys([f"GET {T}/pauses", f"POST {T}/pause", f"POST {T}/resume"], ANALYST),
    f"GET {T}/restore": UNBLINDED,
    **{f"POST {T}/restore/{step}": ANALYST for step in ("allocations", "resume")},
    f"POST {T}/participants/unblind": {"statistician", "investigator", "pharmacist"},
    f"POST {T}/participants/arms": UNBLINDED | {"pharmacist"},
    f"POST {T}/recommendations": {"board"},
    **dict.fromkeys(["GET /design", "POST /design", f"POST {S}/trial", f"POST {S}/cancel"], ANALYST),
    **{f"POST {S}/{name}": ANALYST for name in ("compare", "adopt", "remove")},
    **{f"GET {T}/{name}": ANALYST for name in ("edit", "trial.json", "study.json")},
    **{f"POST {T}/{name}": ANALYST for name in ("edit", "import", "pilot", "copy", "discard", "delete")},
    **{f"{method} {T}/amend": ANALYST for method in ("GET", "POST")},
    **{f"GET {T}/protocol{end}": ROLES for end in ("", ".docx")},
    **{f"GET {S}{end}": UNBLINDED for end in ("", "/report.html")},
    f"GET {S}/design": ANALYST,
}


def ask(client, route, trial):
    method, path = route.split()
    path = "/ui" + path.replace(T, trial).replace(S, "/simulations/none").format(
        person_id=0, token_id=0, webhook_id=0, sequence=1, place=0, number=1
    )
    return client.get(path) if method == "GET" else client.submit(path)


def test_every_page_is_in_the_table_and_none_is_in_the_openapi_document(api):
    routes = {f"{'POST' if 'POST' in page.methods else 'GET'} {page.path}" for page in PAGES}
    assert routes == PUBLIC | set(WHO)
    paths = api.ok("GET", "/openapi.json")["paths"]
    assert f"{T}/certificate.pdf" in paths
    assert not [path for path in paths if path.startswith(("/ui", "/docs")) or path == "/"]


@pytest.mark.parametrize(
    ("role", "sites"),
    [*((role, None) for role in sorted(ROLES)), *((role, ["Leeds"]) for role in sorted(AT_SITES))],
)
@pytest.mark.parametrize("holder", ["token", "person"])
@pytest.mark.drill
def test_each_role_reaches_its_own_pages_of_its_own_trials(api, ongoing, finished, role, sites, holder):
    with (
        visitor(api, secret(api.role(role, ongoing, sites=sites)))
        if holder == "token"
        else joined(api, invite(api, ongoing, role, sites=sites))
    ) as client:
        for route, allowed in WHO.items():
            page = ask(client, route, ongoing)
            may = role in allowed and not (sites and any(part in route for part in FOR_EVERY_SITE))
            assert (page.status_code == 403) != may, route
            assert page.status_code < 500, route
            assert page.status_code < 400 or page.headers["content-type"].startswith("text/html"), route
            if sites and P in route and role in allowed:
                assert page.status_code == 404, route
            if T in route:
                assert ask(client, route, finished).status_code == 404, route
        assert finished not in client.get("/ui/trials").text


def test_an_administrator_with_no_role_reaches_people_and_designs_and_no_participant(api, ongoing):
    with joined(api, invite_administrator(api)) as client:
        for route, allowed in WHO.items():
            may = T not in route or route in MANAGING or allowed == ROLES
            status = ask(client, route, ongoing).status_code
            assert (status != 403, status < 500) == (may, True), route


def test_without_a_token_every_page_is_the_sign_in_form(api, finished):
    with visitor(api) as client:
        for route in WHO:
            page = ask(client, route, finished)
            assert (page.status_code, "dose" in page.text, 'name="token"' in page.text) == (401, False, True)
        assert client.get("/", follow_redirects=True).url.path == "/ui/sign-in"


@pytest.mark.parametrize("role", sorted(ROLES - UNBLINDED))
def test_only_a_statistician_sees_anything_of_an_interim_analysis(api, ongoing, role):
    signs = ("<svg", "Best guess", "Undecided", "undecided", "awaited-007", "Looks taken")
    seen = api.get(f"/ui{ongoing}").text
    assert all(sign in seen for sign in signs)
    page = api.get(f"/ui{ongoing}", headers=api.role(role, ongoing))
    assert "The trial is enrolling." in page.text
    assert not [sign for sign in signs if sign in page.text]


def test_the_edc_of_a_blinded_trial_sees_codes_and_a_pharmacist_sees_arms(api, ongoing):
    slot = api.allocate(ongoing, "awaited-007")["allocations"][0]
    for path in ("participants", "allocations.csv"):
        seen = api.get(f"/ui{ongoing}/{path}", headers=api.role("edc", ongoing)).text
        assert slot["code"] in seen
        assert not [arm for arm in DOSES["arms"] if arm["name"] in seen]
    with visitor(api, secret(api.role("pharmacist", ongoing))) as client:
        assert f"{slot['arm']} {slot['code']}" in words(client.submit(f"/ui{ongoing}/participants/arms"))
        page = client.submit(f"/ui{ongoing}/participants/unblind", participant="awaited-007", reason="SAE")
    assert f"is in the arm {slot['arm']}" in words(page)
    assert api.pages(f"{ongoing}/audit?action=participant.unblinded")[-1]["reason"] == "SAE"


def test_viewing_an_interim_analysis_is_one_audited_event(api, ongoing):
    statistician = api.role("statistician", ongoing)
    before = api.ok("GET", f"{ongoing}/audit/check")["events"]
    api.get(f"/ui{ongoing}", headers=statistician)
    (event,) = api.pages(f"{ongoing}/audit?after={before}")
    assert (event["action"], event["by"]["name"]) == ("analysis.read", "the statistician")


def test_every_form_needs_its_own_sessions_csrf_token(api, ongoing):
    with visitor(api, ADMIN_TOKEN) as client, visitor(api, ADMIN_TOKEN) as other:
        for client.csrf in ("", "é", other.csrf):
            for route in PUBLIC | set(WHO):
                if route.startswith("POST"):
                    assert "this form has expired" in words(ask(client, route, ongoing)).lower(), route
        client.cookies.clear()
        assert client.post("/ui/sign-in", data={"token": ADMIN_TOKEN, "csrf": ""}).status_code == 403


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_cookie_is_guarded_and_does_not_show_the_token(api, scheme):
    with visitor(api) as client:
        client.headers["X-Forwarded-Proto"] = scheme
        cookie = client.submit("/ui/sign-in", token=f" {ADMIN_TOKEN}\n").headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Path=/ui"} <= set(cookie.split("; "))
    assert ("; Secure" in cookie) == (scheme == "https")
    assert ADMIN_TOKEN not in cookie


def test_a_session_ends_with_its_token_or_with_age(api, monkeypatch):
    issued = api.ok("POST", "/tokens", json={"name": "brief", "role": "statistician"})
    with visitor(api, issued["token"]) as revoked, visitor(api, ADMIN_TOKEN) as aged:
        api.ok("DELETE", f"/tokens/{issued['id']}")
        assert [client.get("/ui/trials").status_code for client in (revoked, aged)] == [401, 200]
        monkeypatch.setattr(sign_ins, "LIFETIME", timedelta(0))
        assert aged.get("/ui/trials").status_code == 401


def test_sign_in_returns_to_the_page_that_was_wanted_and_never_to_another_site(api, finished):
    wanted = f"/ui{finished}/certificate.pdf?version=1"
    for asked, reached in [(wanted, wanted), ("//example.org/ui", "/ui/trials"), ("/ui/../x", "/ui/trials")]:
        with visitor(api) as client:
            assert hidden(client.get(wanted), "next") == wanted
            assert "This token is unknown." in client.submit("/ui/sign-in", token="wrong").text
            assert client.submit("/ui/sign-in", token=ADMIN_TOKEN, next=asked).headers["location"] == reached


@pytest.mark.parametrize(
    ("end", "status"), [("/nothing", 404), ("%00", 404), ("/audit?before=x", 422), ("/certificate", 409)]
)
def test_an_error_on_a_page_is_a_page(api, ongoing, end, status):
    page = api.get(f"/ui{ongoing}{end}")
    assert (page.status_code, page.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
