"""A held look's advice on a trial's page, and the decision on it."""

from fastapi import Response

from psitrial.certificates.decisions import decision_text
from psitrial.certificates.documents.certificate import DecisionRecord
from psitrial.definition.phrases import counted, listed, percent
from psitrial.errors import Conflict
from psitrial.reports.blocks import Block, Bullets, Facts, Part, Section, Text
from psitrial.service.access.roles import Action
from psitrial.service.trials.running.advice import AdvisedSelection, pending_advice
from psitrial.service.trials.running.deciding import DecisionRequest, decide
from psitrial.service.trials.stored.live import LiveTrial
from psitrial.service.web.frame.confirming import Question, confirm
from psitrial.service.web.frame.routing import Pages
from psitrial.service.web.frame.visit import Visit
from psitrial.service.web.trial.base import TRIAL, trial_page
from psitrial.service.web.trial.finishing import FINISHES
from psitrial.service.web.trial.seen import Seen

pages = Pages()
_FORM = Part("trial/decide_form.html")


def advice(seen: Seen, with_form: bool = True) -> Section | None:
    if not (found := seen.analysis and seen.analysis.advice):
        return None
    blocks: list[Block] = [
        Text(f"{found.words} Enrolment is paused until that is followed or overruled.", "alert"),
        Text(f"If it is followed, the result will read: “{found.if_followed}”"),
        *([Facts([(arm, f"“{why}”") for arm, why in found.reasons.items()])] if found.reasons else []),
        Text(_if_overruled(found.selection)),
    ]
    if with_form and seen.may(Action.STEER):
        blocks.append(_FORM)
    else:
        blocks.append(Text("The trial's statistician records the decision.", "note"))
    return Section("A decision is needed", blocks, "decision")


def _if_overruled(selection: AdvisedSelection | None) -> str:
    if selection is None or not selection.candidates:
        return "If it is overruled, every open arm enrols on, and the next look may advise the same."
    leaders = f" The look would keep {listed(selection.keep, len(selection.keep))}." if selection.keep else ""
    chances = [f"{percent(chance, 2)} for {arm}" for arm, chance in selection.candidates.items()]
    return (
        f"At most {counted(selection.at_most, 'candidate')} can go on. The chance of being shown acceptable"
        f" is {listed(chances, len(chances))}.{leaders} If it is overruled, the arms that the decision names"
        " go on instead, and the others close."
    )


def decisions_section(decisions: list[DecisionRecord] | None) -> Section | None:
    return Section("Decisions", [Bullets([decision_text(each) for each in decisions])]) if decisions else None


def decisions(seen: Seen) -> Section | None:
    return decisions_section(seen.decisions)


def decision_page(visit: Visit) -> Response:
    return trial_page(
        visit, "trial/sections.html", title="Decide", sections=[Section("The decision", [_FORM])]
    )


@pages.post(f"{TRIAL}/decisions", Action.STEER, form=decision_page)
def record_decision(visit: Visit) -> Response:
    def work(trial: LiveTrial) -> str:
        ticked = [name for n, name in enumerate(trial.definition.arm_names) if f"keep-{n}" in visit.fields]
        request = visit.sent(DecisionRequest, keep=ticked or None)
        if (found := pending_advice(trial)) is None:
            raise Conflict("no look is waiting for a decision; someone may have made it already")
        decide(trial, request)
        follows = request.decision == "follow"
        if trial.row.finished:
            warning = FINISHES
        else:
            warning = "The decision cannot be taken back, and the certificate will tell of it."
        facts = [("The advice", found.words), ("Reason", request.reason)]
        facts += [("Arms to keep", listed(ticked, len(ticked)))] if ticked else []
        verb = "Follow" if follows else "Overrule"
        confirm(visit, Question(f"{verb} the advice?", f"{verb} it", trial.row.name, facts, [warning]))
        return f"The advice of look {found.look:,} was {'followed' if follows else 'overruled'}."

    return visit.done(visit.trial_page, visit.once(str, work))
