"""The signatures on a design, as a document shows them."""

from collections.abc import Iterator, Sequence

from psitrial.certificates.documents.account import Approval
from psitrial.reports.blocks import Facts, Section
from psitrial.reports.presenting import moment


def approval_facts(approvals: Sequence[Approval]) -> Iterator[tuple[str, str]]:
    for each in approvals:
        what = f"Approved, up to amendment {each.amendments}" if each.amendments else "Approved"
        yield what, f"{each.by} ({each.role}, {each.account}), on {moment(each.at)}: “{each.meaning}”"
        yield "Hash that was signed", each.hash


def approvals_section(approvals: Sequence[Approval]) -> Section | None:
    facts = Facts(list(approval_facts(approvals)))
    return Section("Approval of the design", [facts], "approval") if approvals else None
