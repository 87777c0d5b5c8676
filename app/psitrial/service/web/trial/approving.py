"""The page on which a second person reads a design and signs it."""

from typing import Any

from fastapi import Response

from psitrial.certificates.approvals import MEANING
from psitrial.definition.amendments import changes_in_words
from psitrial.reports.approvals import approvals_section
from psitrial.reports.blocks import Bullets, Facts, Part, Section, Text, links
from psitrial.reports.design import design_facts
from psitrial.service.access.roles import Action
from psitrial.service.trials.running import approving
from psitrial.service.trials.stored.approvals import approvals_of, current_hash
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.frame.confirming import Question
from psitrial.service.web.frame.recheck import recheck
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import TRIAL, heading
from psitrial.service.web.trial.seen import Seen

pages = Pages()
_WHO = (
    "A second person must sign the design as it now stands. That is a statistician, or an investigator who "
    "is not limited to some sites, who has not written it."
)


def awaited(seen: Seen) -> Section | None:
    if not seen.trial.awaits_approval:
        return None
    here, ways = seen.visit.trial_page, {}
    if seen.may(Action.APPROVE) and not seen.read(Action.APPROVE, approving.objection):
        ways["Read and approve it"] = f"{here}/approval"
    elif seen.may(Action.MANAGE_PEOPLE):
        ways["Invite someone to approve it"] = f"{here}/people#invite"
    buttons = [Part("blocks/buttons.html", addresses=ways)] if ways else []
    return Section("The design awaits approval", [Text(_WHO), *buttons], "awaits-approval")


def given(seen: Seen) -> Section | None:
    return approvals_section(seen.trial.approvals)


@pages.get(f"{TRIAL}/approval", Action.APPROVE)
def approval_page(visit: Visit) -> Response:
    def read(trial: LiveTrial) -> dict[str, Any]:
        approvals = approvals_of(trial.row)
        unsigned = trial.amendments[approvals[-1].amendments if approvals else 0 :]
        changes = [words for each in unsigned for words in changes_in_words(each.changes, each.previous)]
        protocol = links({"Read the whole protocol": f"{visit.trial_page}/protocol"})
        form = Part(
            "trial/approve_form.html",
            hash=current_hash(trial.row),
            meaning=MEANING,
            objection=approving.objection(trial),
        )
        found = [
            Section("Amended since it was last signed", [Bullets(changes)]) if changes else None,
            Section("The design", [Facts(design_facts(trial.definition)), protocol]),
            approvals_section(approvals),
            Section("Your signature", [form]),
        ]
        return heading(trial) | {"sections": list(filter(None, found))}

    return visit.page("trial/sections.html", title="Approval", **visit.view(read))


@pages.post(f"{TRIAL}/approval", Action.APPROVE, form=approval_page)
def approve(visit: Visit) -> Response:
    shown = visit.fields.get("hash", "")

    def ask(trial: LiveTrial) -> Question | None:
        if any(
            (each.hash, each.account) == (shown, visit.actor.author.account)
            for each in approvals_of(trial.row)[-1:]
        ):
            return None  # a second click
        approving.check_signable(trial, shown)
        facts = [("Signed by", visit.actor.name), ("Meaning", MEANING), ("Hash", shown)]
        note = "Your name, the time and this meaning go in the audit trail, the protocol and the certificate."
        return Question("Approve this design?", "Sign it", trial.row.name, facts, notes=[note])

    if question := visit.view(ask):
        proof = recheck(visit, question)
        visit.change(lambda trial: approving.approve(trial, shown, proof) if ask(trial) else None)
    return visit.done(visit.trial_page, "You have approved the design.")
