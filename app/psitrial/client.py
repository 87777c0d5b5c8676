"""A client for the API. Every POST carries an idempotency key, so a retry never acts twice.

with Client("https://trials.example.org", token) as client:
    answer = client.allocate(trial_id, ["007"])
"""

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal, Self, cast
from urllib.parse import quote

import httpx

from psitrial.errors import Fault, Invalid, PsitrialError, Unauthenticated, Unavailable
from psitrial.replies import (
    Allocation,
    AllocationReply,
    AuditCheck,
    Document,
    Entrant,
    IssuedToken,
    Outcome,
    TrialSummary,
    TrialView,
    UploadReply,
)
from psitrial.retries import Retries, http_client, http_url

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_RETRIES = Retries()
_PROBLEM = "application/problem+json"
PAGE = 1_000
Export = Literal["allocations", "outcomes", "values", "looks", "audit"]


class ApiError(PsitrialError):
    """The service refused. `problem` is its RFC 9457 document, and `faults` are the places that it names."""

    def __init__(self, problem: Document) -> None:
        super().__init__(str(problem["detail"]))
        self.problem, self.status, self.title = problem, problem["status"], problem["title"]
        self.code, self.parameters = problem.get("code", self.code), problem.get("parameters", {})
        self.faults = [fault_of(error) for error in problem.get("errors", [])]
        self.fault_count = problem.get("error_count", len(self.faults))


class NoAnswer(Unavailable):
    """The request may or may not have taken effect. To find out, repeat it with `idempotency_key`."""

    def __init__(self, cause: str, idempotency_key: str | None) -> None:
        super().__init__(cause)
        self.idempotency_key = idempotency_key


def fault_of(error: Mapping[str, Any]) -> Fault:
    return Fault(**{field.name: error[field.name] for field in fields(Fault) if field.name in error})


class Client:
    """The URL and the token default to PSITRIAL_URL and PSITRIAL_TOKEN."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 300,
        retries: Retries = DEFAULT_RETRIES,
    ) -> None:
        base = http_url(url or os.environ.get("PSITRIAL_URL") or DEFAULT_URL)
        if base is None:
            raise Invalid(f"the service's URL (PSITRIAL_URL) must look like {DEFAULT_URL}")
        token = (token or os.environ.get("PSITRIAL_TOKEN", "")).strip()
        # HTTPX would quote a malformed token in its error.
        if not (token and token.isascii() and token.isprintable()):
            raise Unauthenticated("set PSITRIAL_TOKEN to your token")
        self._retries = retries
        self._http = http_client(
            base,
            base_url=base,
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def create_trial(
        self, definition: Document | bytes, *, dry_run: bool = False, idempotency_key: str | None = None
    ) -> TrialView:
        response = self.request("POST", "/trials", definition, idempotency_key, dry_run=dry_run or None)
        return cast(TrialView, response.json())

    def trials(self) -> Iterator[TrialSummary]:
        return self._pages("/trials")

    def trial(self, trial: str) -> TrialView:
        return cast(TrialView, self.request("GET", _path(trial)).json())

    def copy_trial(self, trial: str, *, rehearsal: bool = False, dry_run: bool = False) -> TrialView:
        """A new draft with its design. A `rehearsal` is for training, and says so everywhere."""
        response = self.request(
            "POST", _path(trial, "/copy"), rehearsal=rehearsal or None, dry_run=dry_run or None
        )
        return cast(TrialView, response.json())

    def boundaries(self, trial: str) -> Document:
        return self._document(trial, "/boundaries")

    def amend(
        self, trial: str, amendment: Document, *, dry_run: bool = False, idempotency_key: str | None = None
    ) -> Document:
        """A `reason`, and any of the changes, such as `max_participants` or `add_arms`."""
        path = _path(trial, "/amendments")
        return cast(
            Document, self.request("POST", path, amendment, idempotency_key, dry_run=dry_run or None).json()
        )

    def amendments(self, trial: str) -> Iterator[Document]:
        return self._pages(_path(trial, "/amendments"))

    def mapping(self, trial: str) -> Document:
        return self._document(trial, "/mapping")

    def set_mapping(
        self, trial: str, mapping: Document | bytes, *, reason: str | None = None, dry_run: bool = False
    ) -> Document:
        path = _path(trial, "/mapping")
        return cast(
            Document, self.request("PUT", path, mapping, reason=reason, dry_run=dry_run or None).json()
        )

    def propose_mapping(
        self,
        trial: str,
        file: bytes,
        content_type: str,
        *,
        sheet: str | None = None,
        answers: Mapping[str, str] | None = None,
    ) -> Document:
        """A mapping for the file and the values that it reads, or else `questions`. Nothing is stored.

        `answers` gives the `answer` of one option for each question's `key`.
        """
        path = _path(trial, "/mapping/proposal")
        answer = [f"{key}={chosen}" for key, chosen in (answers or {}).items()]
        response = self.request("POST", path, file, None, content_type, sheet=sheet, answer=answer)
        return cast(Document, response.json())

    def mapped_columns(self, trial: str) -> Document:
        return self._document(trial, "/mapping/columns")

    def allocate(
        self,
        trial: str,
        participants: Sequence[str | Entrant] | None = None,
        *,
        site: str | None = None,
        eligible: bool = False,
        dry_run: bool = False,
        idempotency_key: str | None = None,
    ) -> AllocationReply:
        """Ids, alone or with `baseline` and `exclude_arms`. None: the rest of the cohort, with new ids.

        `eligible` confirms that they all meet the trial's `criteria`.
        """
        body = {"participants": participants, "site": site} | ({"eligible": True} if eligible else {})
        response = self.request(
            "POST", _path(trial, "/next-allocation"), body, idempotency_key, dry_run=dry_run or None
        )
        return cast(AllocationReply, response.json())

    def allocations(self, trial: str) -> Iterator[Allocation]:
        return self._pages(_path(trial, "/allocations"))

    def balance(self, trial: str) -> Document:
        """Each arm's participants by stratum. Reading it is an event in the audit trail."""
        return self._document(trial, "/balance")

    def safety(self, trial: str) -> Document:
        return cast(Document, self.request("GET", _path(trial, "/safety")).json())

    def decide(
        self,
        trial: str,
        decision: str,
        reason: str,
        look: int | None = None,
        *,
        keep: Sequence[str] | None = None,
        dry_run: bool = False,
    ) -> Document:
        """Follow or overrule the `advice` of the analysis. `keep` names the arms to go on instead."""
        body = {"decision": decision, "reason": reason, "look": look} | ({"keep": list(keep)} if keep else {})
        return cast(
            Document, self.request("POST", _path(trial, "/decisions"), body, dry_run=dry_run or None).json()
        )

    def record(
        self,
        trial: str,
        outcomes: Sequence[Outcome] | bytes,
        content_type: str = "application/json",
        *,
        reason: str | None = None,
        in_enrolment_order: bool = False,
        dry_run: bool = False,
        new_ids: bool = False,
        absent: Literal["missing"] | None = None,
        keep_going: bool = False,
        missing: Sequence[str] = (),
        censored: Literal["final"] | None = None,
        idempotency_key: str | None = None,
    ) -> UploadReply:
        """Outcomes, or the bytes of a file with its `content_type`."""
        response = self.request(
            "POST",
            _path(trial, "/outcomes"),
            outcomes if isinstance(outcomes, bytes) else {"outcomes": list(outcomes)},
            idempotency_key,
            content_type,
            reason=reason,
            in_enrolment_order=in_enrolment_order or None,
            dry_run=dry_run or None,
            new_ids=new_ids or None,
            absent=absent,
            keep_going=keep_going or None,
            missing=list(missing) or None,
            censored=censored,
        )
        return cast(UploadReply, response.json())

    def withdraw(
        self,
        trial: str,
        participant: str,
        reason: str,
        *,
        category: str | None = None,
        after_days: float | None = None,
        because_of_event: bool | None = None,
        dry_run: bool = False,
    ) -> Allocation:
        """`category` is one of the trial's reasons for withdrawal."""
        body = {"participant": participant, "reason": reason, "category": category}
        timing = {"after_days": after_days, "because_of_event": because_of_event}
        return cast(Allocation, self._post(trial, "/participants/withdraw", body | timing, dry_run))

    def record_deviation(
        self,
        trial: str,
        participant: str,
        kind: str,
        reason: str,
        *,
        category: str = "other",
        dry_run: bool = False,
    ) -> Document:
        """`kind` is `major` or `minor`. Read the reply's `warnings`."""
        body = {"participant": participant, "kind": kind, "category": category, "reason": reason}
        return self._post(trial, "/participants/deviation", body, dry_run)

    def undo_deviation(
        self, trial: str, participant: str, reason: str, *, number: int | None = None, dry_run: bool = False
    ) -> Document:
        body = {"participant": participant, "number": number, "reason": reason}
        return self._post(trial, "/participants/deviation/undo", body, dry_run)

    def pause_enrolment(
        self, trial: str, reason: str, *, site: str | None = None, dry_run: bool = False
    ) -> Document:
        """In the whole trial, or at one site. The reply lists what is now `paused`."""
        return self._post(trial, "/pause", {"reason": reason, "site": site}, dry_run)

    def resume_enrolment(
        self, trial: str, reason: str, *, site: str | None = None, dry_run: bool = False
    ) -> Document:
        """End the pause of the whole trial, or that of one site."""
        return self._post(trial, "/resume", {"reason": reason, "site": site}, dry_run)

    def lock_data(self, trial: str, reason: str, *, dry_run: bool = False) -> Document:
        """The reply lists what is still `pending`."""
        return self._post(trial, "/lock-data", {"reason": reason}, dry_run)

    def unlock_data(self, trial: str, reason: str, *, dry_run: bool = False) -> Document:
        return self._post(trial, "/unlock-data", {"reason": reason}, dry_run)

    def analysis(self, trial: str) -> Document:
        """Reading an interim analysis is an event in the audit trail."""
        return self._document(trial, "/analysis")

    def certificate(self, trial: str, version: int | None = None) -> Document:
        return self._document(trial, "/certificate", version)

    def bundle(self, trial: str, version: int | None = None) -> bytes:
        return self.request("GET", _path(trial, "/certificate/bundle"), version=version).content

    def certificate_pdf(self, trial: str, version: int | None = None) -> bytes:
        return self.request("GET", _path(trial, "/certificate.pdf"), version=version).content

    def protocol(self, trial: str) -> bytes:
        """The statistical section of its protocol, as a Word document."""
        return self.request("GET", _path(trial, "/protocol.docx")).content

    def final_report(self, trial: str) -> Document:
        """Its numbers."""
        return self._document(trial, "/reports/final")

    def final_report_file(self, trial: str, form: Literal["pdf", "docx"] = "pdf") -> bytes:
        return self.request("GET", _path(trial, f"/reports/final.{form}")).content

    def archive(self, trial: str) -> bytes:
        """A ZIP file, which `psitrial.verify` checks."""
        return self.request("GET", _path(trial, "/archive.zip")).content

    def export(self, trial: str, what: Export) -> bytes:
        """CSV, in UTF-8."""
        return self.request("GET", _path(trial, f"/{what}.csv")).content

    def audit_events(self, trial: str) -> Iterator[Document]:
        return self._pages(_path(trial, "/audit"))

    def audit_check(self, trial: str) -> AuditCheck:
        return cast(AuditCheck, self._document(trial, "/audit/check"))

    def create_token(
        self,
        name: str,
        role: str,
        trials: Sequence[str] = (),
        *,
        expires_at: str | None = None,
        sites: Sequence[str] = (),
        dry_run: bool = False,
    ) -> IssuedToken:
        body = {"name": name, "role": role, "trials": list(trials), "expires_at": expires_at}
        if sites:
            body["sites"] = list(sites)
        return cast(IssuedToken, self.request("POST", "/tokens", body, dry_run=dry_run or None).json())

    def request(
        self,
        method: str,
        path: str,
        body: Document | bytes | None = None,
        idempotency_key: str | None = None,
        content_type: str = "application/json",
        **query: str | int | list[str] | None,
    ) -> httpx.Response:
        """Any route, with the same retries and errors. Parameters that are None are left out."""
        key = (idempotency_key or str(uuid.uuid4())) if method == "POST" else None
        headers = {"Content-Type": content_type} | ({"Idempotency-Key": key} if key else {})
        request = self._http.build_request(
            method,
            path,
            params={name: value for name, value in query.items() if value is not None},
            headers=headers,
            content=body if isinstance(body, bytes) else None,
            json=None if isinstance(body, bytes) else body,
        )
        place = self._http.base_url.netloc.decode()
        try:
            response = self._retries.send(lambda: self._http.send(request))
        except httpx.RequestError as error:
            raise NoAnswer(f"no answer from {place}: {str(error) or type(error).__name__}", key) from None
        content_type, problem = response.headers.get("content-type", ""), _problem_in(response)
        if response.is_server_error:
            detail = problem["detail"] if problem else response.reason_phrase
            raise NoAnswer(f"{place} failed with {response.status_code}: {detail}", key)
        if problem:
            raise ApiError(problem)
        if not response.is_success or content_type.startswith(("text/html", _PROBLEM)):
            detail = f"{place} answered {response.status_code}, and not as psitrial does; check the URL"
            raise ApiError(
                {"status": response.status_code, "title": response.reason_phrase, "detail": detail}
            )
        return response

    def _post(self, trial: str, part: str, body: Document, dry_run: bool) -> Document:
        return cast(Document, self.request("POST", _path(trial, part), body, dry_run=dry_run or None).json())

    def _document(self, trial: str, part: str, version: int | None = None) -> Document:
        return cast(Document, self.request("GET", _path(trial, part), version=version).json())

    def _pages(self, path: str) -> Iterator[Any]:
        after = None
        while True:
            page = self.request("GET", path, after=after, limit=PAGE).json()
            yield from page["items"]
            if page["next"] is None:
                return
            # Only the cursor is taken, so the token goes nowhere but to this service.
            after = httpx.URL(page["next"]).params["after"]


def _problem_in(response: httpx.Response) -> Document | None:
    """RFC 9457 makes every member optional, and a proxy's `errors` need not be like ours."""
    try:
        sent = response.json() if response.headers.get("content-type", "").startswith(_PROBLEM) else None
    except ValueError:
        return None
    if not isinstance(sent, dict):
        return None
    title, errors = sent.get("title") or response.reason_phrase, sent.get("errors")
    faults = [e for e in errors if isinstance(e, dict) and "message" in e] if isinstance(errors, list) else []
    ours = {"status": response.status_code, "title": title, "detail": sent.get("detail") or title}
    return sent | ours | {"errors": faults}


def _path(trial: str, part: str = "") -> str:
    return f"/trials/{quote(trial, safe='')}{part}"
