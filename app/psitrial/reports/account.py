"""The account of a trial as sections, for pages and PDFs alike."""

from collections.abc import Iterator, Sequence

from psitrial.certificates.documents.account import Account, ArmAccount, Harm
from psitrial.certificates.documents.certificate import ArmFlow
from psitrial.certificates.history import event_text
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.phrases import listed, percent
from psitrial.definition.wording import events_of
from psitrial.reports.blocks import Block, Bullets, Entry, Section, Table, Text

_HARMS_ACROSS = 4
_COUNTS = {
    "allocated": "Allocated",
    "voided": "Voided",
    "after_last_look": "After the last look",
    "after_closure": "After its arm's last look",
    "excluded": "Major deviation",
    "analysed": "Analysed",
}


def flow_section(account: Account, flow: Sequence[ArmFlow] = ()) -> Section:
    """Allocated is the sum of the other counts. A certificate's `flow` adds the shares past a limit."""
    rare = {name: any(getattr(arm, name) for arm in account.arms) for name in ("after_closure", "excluded")}
    counts = [name for name in _COUNTS if rare.get(name, True)]
    shares = {arm.arm: list(_past_limits(arm)) for arm in flow}
    rows = [
        [
            arm.name,
            *(f"{getattr(arm, name):,}" for name in counts),
            "; ".join([*_gaps(arm), *shares.get(arm.name, ())]) or "None missing",
        ]
        for arm in account.arms
    ]
    totals = (f"{sum(getattr(arm, name) for arm in account.arms):,}" for name in counts)
    head = ["Arm", *(_COUNTS[name] for name in counts), "Among those analysed"]
    blocks: list[Block] = [Table(head, [*rows, ["All arms", *totals, ""]], (0, len(head) - 1), totals=True)]
    if any(rare.values()):
        summed = "three" if all(rare.values()) else "two"
        note = f"The number of participants in the result is the sum of the last {summed} counts."
        blocks.append(Text(note, "note"))
    if events := sorted((event for arm in account.arms for event in arm.history), key=lambda e: e.look):
        blocks.append(Bullets([event_text(event) for event in events]))
    if account.replayed:
        note = (
            "Data were corrected, and every look was taken again. The looks are those of the corrected data."
        )
        blocks.append(Text(note, "note"))
    if (readers := account.interim_readers) is not None:
        who = listed(readers, len(readers)) or "no one"
        blocks.append(Text(f"Before enrolment ended, outcomes by arm were read by {who}.", "note"))
    return Section("Participant flow", blocks, "flow")


def _gaps(arm: ArmAccount) -> Iterator[str]:
    if arm.withdrawn_analysed:
        yield f"{arm.withdrawn_analysed:,} withdrew"
    elif arm.withdrawn_analysed is None and arm.withdrawn:
        yield f"up to {arm.withdrawn:,} withdrew"
    yield from (f"{count:,} missing {name}" for name, count in arm.missing.items() if count)
    yield from (f"{count:,} missing {name}, imputed" for name, count in arm.imputed.items())
    yield from (f"{count:,} with {name} still to come" for name, count in arm.late.items())


def _past_limits(arm: ArmFlow) -> Iterator[str]:
    for side, shares in (("below", arm.share_below_limit), ("above", arm.share_above_limit or {})):
        for name, share in shares.items():
            if share is not None:
                yield f"{percent(share)} of {name} {side} its limit"


def harms_section(definition: TrialDefinition, harms: Sequence[Harm], signed: Account) -> Section | None:
    """`harms` are those of today, which may be more than were signed."""
    if not harms:
        return None
    now, then = ({(harm.arm, harm.endpoint): harm for harm in each} for each in (harms, signed.harms))
    endpoints, arms = list(dict.fromkeys(harm.endpoint for harm in harms)), definition.arm_names
    blocks: list[Block] = []
    for first in range(0, len(endpoints), _HARMS_ACROSS):
        part = endpoints[first : first + _HARMS_ACROSS]
        rows = [
            [Entry(arm), *(_harm(now[arm, name], then.get((arm, name))) for name in part)] for arm in arms
        ]
        blocks.append(Table(["Arm", *(events_of(definition, name) for name in part)], rows))
    note = (
        "These count everyone with a value today, analysed or not. The estimates count only those who were "
        "analysed."
    )
    unsigned = "" if signed.harms else " These counts are not signed."
    return Section("Harms", [*blocks, Text(note + unsigned, "note")], "harms")


def _harm(harm: Harm, signed: Harm | None) -> Entry:
    notes = [f"{harm.under_observation:,} more under observation"] if harm.under_observation else []
    if signed and (signed.events, signed.n) != (harm.events, harm.n):
        notes.append(f"{signed.events:,} of {signed.n:,} when this was signed")
    is_high = harm.at_most is not None and harm.events > harm.at_most * harm.n
    return Entry(f"{harm.events:,}\xa0of\xa0{harm.n:,}", "; ".join(notes), alarming=is_high)
