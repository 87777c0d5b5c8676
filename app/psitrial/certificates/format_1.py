"""What serves only certificates of format 1, which have no account."""

from collections import Counter
from typing import Any

from psitrial.certificates.conduct import Conduct
from psitrial.certificates.data import shares_past_limits
from psitrial.certificates.documents.account import Account, ArmAccount
from psitrial.certificates.documents.certificate import Certificate, Data
from psitrial.certificates.history import closed_by_look, closures_by_others, overrulings
from psitrial.definition.definition import TrialDefinition


def account_in(certificate: Certificate) -> Account:
    """Its own, or as much of one as it signed. Format 1 has no harms, and nothing of pending values."""
    if certificate.account is not None:
        return certificate.account
    conduct = Conduct(closures=certificate.closures, decisions=certificate.decisions)
    breaches = [closed_by_look(c.arm, c.after_look) for c in certificate.closures if c.cause == "infeasible"]
    events = [*overrulings(conduct), *breaches, *closures_by_others(conduct, len(certificate.closures))]
    arms = [
        ArmAccount(
            name=arm.name,
            state="selected" if arm.name in certificate.result.selected else "closed",
            allocated=flow.allocated,
            voided=flow.voided,
            after_last_look=flow.not_analysed,
            after_closure=arm.follow_up,
            analysed=arm.participants,
            with_value={name: estimate.n for name, estimate in arm.estimates.items()},
            withdrawn=flow.withdrawn,
            withdrawn_analysed=None if arm.follow_up else flow.withdrawn_analysed,
            pending=0,
            pending_values={},
            history=sorted((event for event in events if event.arm == arm.name), key=lambda e: e.look),
        )
        for arm, flow in zip(certificate.result.arms, certificate.flow, strict=True)
    ]
    return Account(arms=arms, harms=[], replayed=False, interim_readers=None)


def flow_in(definition: TrialDefinition, data: Data) -> list[dict[str, Any]]:
    """By arm, what its flow says of the data. It counted everyone there as analysed."""
    analysed = Counter(data.arms)
    missing = {
        name: Counter(arm for arm, value in zip(data.arms, data.values[name], strict=True) if value is None)
        for name in definition.endpoint_names
    }
    return [
        {"analysed": analysed[arm], "missing": {name: gaps[arm] for name, gaps in missing.items()}, **shares}
        for arm, shares in zip(definition.arm_names, shares_past_limits(definition, data), strict=True)
    ]
