"""The certificate's sections, for its page and its PDF alike. To add one, put its function in `SECTIONS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from psitrial.certificates.documents.account import Account
from psitrial.certificates.format_1 import account_in
from psitrial.definition.definition import TrialDefinition
from psitrial.reports import presenting, staged
from psitrial.reports.account import flow_section, harms_section
from psitrial.reports.approvals import approvals_section
from psitrial.reports.blocks import Block, Bullets, Facts, PaperOnly, Part, Section, Table, Text, links
from psitrial.reports.contrasts import contrasts_section
from psitrial.reports.design import design_facts
from psitrial.reports.distributions import distributions
from psitrial.reports.dose_response import dose_response_section
from psitrial.reports.pauses import pauses_section
from psitrial.reports.presenting import Standing
from psitrial.reports.results import Arms, Verdict, comparison
from psitrial.reports.visits import visits_section
from psitrial.service.trials.reading.analysis import ServedCertificate
from psitrial.service.web.trial.amending import amendments_section
from psitrial.service.web.trial.deciding import decisions_section
from psitrial.service.web.trial.sections import follow_up_section


@dataclass(frozen=True)
class Filed:
    certificate: ServedCertificate
    definition: TrialDefinition
    plotted: Sequence[int] = ()  # endpoints

    @cached_property
    def account(self) -> Account:
        return account_in(self.certificate)

    @cached_property
    def standing(self) -> Standing:
        return Standing.of(self.definition, self.certificate.result, self.account)

    def address(self, end: str) -> str:
        return f"/trials/{self.certificate.trial}/certificate{end}?version={self.certificate.version}"


def conclusion(filed: Filed) -> Section:
    certificate = filed.certificate
    blocks: list[Block] = [
        PaperOnly(Text(f"Certificate, issued {presenting.moment(certificate.issued_at)}", "note")),
        PaperOnly(Text(filed.standing.definition.name, "title")),
    ]
    if later := certificate.superseded_by:
        blocks.append(
            Text(f"Superseded by version {later}. Do not rely on this one.", "alert", f"?version={later}")
        )
    downloads = {
        "Download the PDF": f"/ui{filed.address('.pdf')}",
        "Download the signed bundle": f"/ui{filed.address('/bundle')}",
    }
    more: list[Block] = [Text(presenting.SEE_WARNINGS, "alert", "#warnings")] if certificate.warnings else []
    return Section(
        "", [*blocks, Verdict(filed.standing, [*more, Part("blocks/buttons.html", addresses=downloads)])]
    )


def warnings(filed: Filed) -> Section:
    found = [Text(warning, "alert") for warning in filed.certificate.warnings]
    return Section("Warnings", found or [Text(presenting.NO_WARNINGS)], "warnings", half=True)


def studies(filed: Filed) -> Section | None:
    rows = [
        [
            study.id,
            presenting.moment(study.finished_at),
            "This one" if study.has_this_design else "Another",
            f"{study.runs:,}",
            str(study.seed),
        ]
        for study in filed.certificate.studies
    ]
    table = Table(["Study", "Finished", "Design", "Runs", "Seed"], rows, (0, 1, 2), shown=5)
    return Section("Simulation studies at the lock", [table]) if rows else None


def verification(filed: Filed) -> Section:
    certificate = filed.certificate
    key = f"/signing-key?key_id={certificate.key_id}"
    earlier = (
        {"The superseded version": f"?version={certificate.supersedes}"} if certificate.supersedes else {}
    )
    blocks: list[Block] = [
        Text(presenting.VERIFY),
        PaperOnly(Bullets([f"Bundle: {filed.address('/bundle')}", f"Key: {key}"])),
        Text(presenting.VERIFY_COMMAND, "code"),
        links({"bundle.json": f"/ui{filed.address('/bundle')}", "key.pem": key} | earlier),
        Facts(presenting.record_facts(certificate)),
    ]
    return Section("How to verify it", blocks)


SECTIONS: list[Callable[[Filed], Section | None]] = [
    conclusion,
    lambda filed: Section("What this means", [Bullets(filed.certificate.meaning)]),
    lambda filed: dose_response_section(filed.standing),
    lambda filed: comparison(filed.standing, filed.plotted, version=filed.certificate.version),
    lambda filed: Section("Each arm's reason", [Arms(filed.standing)]),
    lambda filed: harms_section(filed.standing.definition, filed.certificate.harms, filed.account),
    lambda filed: contrasts_section(filed.standing),
    lambda filed: distributions(filed.standing),
    lambda filed: visits_section(filed.standing),
    lambda filed: staged.statistics(filed.standing),
    lambda filed: Section("Assumptions", [Bullets(filed.certificate.assumptions)], half=True),
    warnings,
    lambda filed: flow_section(filed.account, filed.certificate.flow),
    lambda filed: decisions_section(filed.certificate.decisions),
    lambda filed: follow_up_section(filed.certificate.follow_up),
    lambda filed: amendments_section(filed.certificate.amendments),
    lambda filed: pauses_section(filed.account.pauses),
    lambda filed: Section("The design", [Facts(design_facts(filed.standing.definition))]),
    lambda filed: staged.boundaries_section(filed.standing.definition),
    lambda filed: approvals_section(filed.account.approvals),
    studies,
    verification,
]
