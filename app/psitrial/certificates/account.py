"""The account of a trial: one record of what happened, which every document reads.

It needs no storage, so the service, `verify` and an analysis of a file all build it the same way.
"""

from collections import Counter

import numpy as np

from psitrial.certificates.conduct import Conduct
from psitrial.certificates.data import shares_past_limits
from psitrial.certificates.documents.account import Account, ArmAccount, ArmState
from psitrial.certificates.documents.certificate import ArmFlow, Data
from psitrial.certificates.harms import harms_of
from psitrial.certificates.history import history_of
from psitrial.certificates.imbalance import imbalances_of
from psitrial.definition.definition import TrialDefinition
from psitrial.engine.parts import Design, Look

NOTHING_ELSE = Conduct()


def account_of(
    definition: TrialDefinition, design: Design, look: Look, conduct: Conduct = NOTHING_ELSE
) -> Account:
    analysed = design.rule.analysed(design, look)
    later = design.no_rows if conduct.later is None else conduct.later
    after_last_look = np.bincount(later.arm, minlength=design.arms).tolist()
    history, states, passed = (
        history_of(definition, design, look, conduct),
        arm_states(look),
        left_out(design, look),
    )
    voided = Counter(p.arm for p in conduct.leavers if p.voided)
    withdrawn = [p for p in conduct.leavers if not p.voided]
    left = Counter(p.arm for p in withdrawn)
    left_analysed = Counter(p.arm for p in withdrawn if p.analysed and (p.arm, p.cohort) not in passed)
    pending = Counter(p.arm for p in conduct.awaited)
    pending_values = Counter((p.arm, name) for p in conduct.awaited for name in p.names)
    names = definition.endpoint_names
    imputed = Counter(
        (p.arm, names[p.endpoint]) for p in conduct.imputed if p.analysed and (p.arm, p.cohort) not in passed
    )
    gone_ahead = [p for p in conduct.awaited if p.analysed_in and (p.arm, p.analysed_in) not in passed]
    late = Counter((p.arm, name) for p in gone_ahead for name in p.names)
    deviators = [p for p in conduct.deviators if p.analysed and (p.arm, p.cohort) not in passed]
    excluded, judged_late = (
        Counter(p.arm for p in deviators if p.excluded),
        Counter(p.arm for p in deviators if p.late),
    )
    arms = [
        ArmAccount(
            name=name,
            state=states[arm],
            allocated=int(look.tally.enrolled[arm]) + after_last_look[arm] + voided[arm],
            voided=voided[arm],
            after_last_look=after_last_look[arm],
            after_closure=int(look.tally.enrolled[arm] - analysed.enrolled[arm]),
            excluded=excluded[arm],
            late_deviations=judged_late[arm],
            analysed=int(analysed.enrolled[arm]) - excluded[arm],
            with_value={e: round(analysed.observed[arm, m]) for m, e in enumerate(definition.endpoint_names)},
            imputed={e: imputed[arm, e] for e in names if imputed[arm, e]},
            late={e: late[arm, e] for e in names if late[arm, e]},
            withdrawn=left[arm],
            withdrawn_analysed=left_analysed[arm],
            pending=pending[arm],
            pending_values={
                value: count
                for value in (*definition.endpoint_names, *definition.adjusted_for)
                if (count := pending_values[arm, value])
            },
            history=[event for event in history if event.arm == name],
        )
        for arm, name in enumerate(definition.arm_names)
    ]
    harms, responses = harms_of(definition, design, look, later, conduct)
    return Account(
        arms=arms,
        harms=harms,
        responses=responses,
        imbalances=imbalances_of(definition, design, look, conduct.allocated),
        replayed=conduct.replayed,
        unlockings=list(conduct.unlockings),
        pauses=list(conduct.pauses),
        approvals=list(conduct.approvals),
        interim_readers=None if conduct.readers is None else list(conduct.readers),
    )


def arm_states(look: Look) -> list[ArmState]:
    pairs = zip(look.closed.tolist(), (look.selected & ~look.withdrawn).tolist(), strict=True)
    return ["open" if not closed else "selected" if selected else "closed" for closed, selected in pairs]


def left_out(design: Design, look: Look) -> set[tuple[int, int]]:
    """Each arm and stage that was enrolled after the data of the look that closed the arm."""
    if (kept := design.rule.kept_rows(design, look)) is None:
        return set()
    rows, counted = kept
    return set(zip(rows.arm[~counted].tolist(), rows.cohort[~counted].tolist(), strict=True))


def flow_of(
    definition: TrialDefinition, design: Design, look: Look, account: Account, data: Data
) -> list[ArmFlow]:
    """The account's counts, in the form that certificates have always had."""
    passed = {(definition.arm_names[arm], stage) for arm, stage in left_out(design, look)}
    return [
        ArmFlow(
            arm=arm.name,
            allocated=arm.allocated,
            voided=arm.voided,
            withdrawn=arm.withdrawn,
            withdrawn_analysed=arm.withdrawn_analysed,
            analysed=arm.analysed,
            not_analysed=arm.after_closure + arm.after_last_look + arm.excluded,
            missing=arm.missing,
            **shares,
        )
        for arm, shares in zip(account.arms, shares_past_limits(definition, data, passed), strict=True)
    ]
