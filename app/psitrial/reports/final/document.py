"""The final report as sections, as a PDF and as a Word document."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from psitrial.certificates.population import unlocking_text
from psitrial.definition.amendments import changes_in_words
from psitrial.definition.phrases import counted, listed
from psitrial.definition.translate import translate
from psitrial.reports import presenting, word
from psitrial.reports.approvals import approvals_section
from psitrial.reports.blocks import Block, Bullets, Facts, PaperOnly, Picture, Section, Text, pdf_of
from psitrial.reports.design import design_facts
from psitrial.reports.distributions import distributions
from psitrial.reports.estimands import estimand_table, shared_attributes
from psitrial.reports.final import outcomes, participants, robustness
from psitrial.reports.final.shown import Shown
from psitrial.reports.final.subgroups import subgroups
from psitrial.reports.final.trend import dose_response
from psitrial.reports.pauses import pauses_section
from psitrial.reports.presenting import moment, rehearsal_mark
from psitrial.reports.results import Verdict
from psitrial.reports.visits import visits_section


def title_of(shown: Shown) -> str:
    return "DRAFT final report" if shown.report.is_draft else "Final report"


def sections(shown: Shown, buttons: Sequence[Block] = ()) -> list[Section]:
    found = [
        Section("", [*_status(shown), Verdict(shown.standing, [*_alerts(shown), *buttons])]),
        participants.flow(shown),
        participants.baseline(shown),
        outcomes.conclusion(shown),
        dose_response(shown),
        *outcomes.primary(shown),
        robustness.on_all_data(shown),
        *_plots_of_all_data(shown),
        outcomes.secondary(shown),
        outcomes.harms(shown),
        *subgroups(shown),
        robustness.tipping_points(shown),
        _warnings(shown),
        _conduct(shown),
        pauses_section(shown.report.account.pauses),
        approvals_section(shown.report.account.approvals),
        Section("Estimands", [shared_attributes(shown.definition), _estimands(shown)], "estimands"),
        Section("Assumptions", [Bullets(shown.report.assumptions)], "assumptions"),
        Section("The design", [Facts(design_facts(shown.definition))], "design"),
    ]
    return [section for section in found if section]


def as_pdf(shown: Shown) -> bytes:
    filing, title = shown.report.filing, f"{title_of(shown)}: {shown.definition.name}"
    footer = (
        f"{title_of(shown)} of trial {filing.trial}, {moment(filing.cut_off)}" if filing else title_of(shown)
    )
    return pdf_of(
        title,
        footer,
        [Section("", [PaperOnly(Text(title, "title"))]), *sections(shown)],
        rehearsal_mark(shown.definition),
    )


def as_word(shown: Shown) -> bytes:
    return word.document(
        title_of(shown), shown.definition.name, sections(shown), rehearsal_mark(shown.definition)
    )


def _status(shown: Shown) -> Iterator[Block]:
    filing, pending = shown.report.filing, sum(arm.pending for arm in shown.report.flow)
    lacking = (
        f" Values that are pending, of {counted(pending, 'participant')}, count as missing."
        if pending
        else ""
    )
    if filing is None:
        yield Text(
            f"DRAFT: this is an analysis of a file. Nothing in it is locked or signed.{lacking}", "alert"
        )
    elif filing.data_locked_at is None:
        yield Text(f"DRAFT: the data are not locked, so any figure here may still change.{lacking}", "alert")
    else:
        yield Text(
            f"Final report, on the data that were locked on {moment(filing.data_locked_at)}.{lacking}", "note"
        )


def _alerts(shown: Shown) -> Iterator[Block]:
    report = shown.report
    randomised, used = (
        sum(arm.randomised for arm in report.flow),
        sum(arm.concluded_on for arm in report.flow),
    )
    analysed = f"the {used:,} who were analysed"
    if used != report.result.participants:
        analysed = f"{used:,} of the {report.result.participants:,} at the last look"
    yield Text(
        f"This report covers all {randomised:,} who were randomised. The conclusion rests on {analysed}. The "
        "error guarantee covers only that conclusion."
    )
    if any("neither" in claim.on_all_data.values() for claim in report.claims):
        yield Text("On all the data, an estimate contradicts one of the claims.", "alert", "#agreement")
    if _warning_lines(shown):
        yield Text(presenting.SEE_WARNINGS, "alert", "#warnings")


def _plots_of_all_data(shown: Shown) -> Iterator[Section]:
    """The means by visit need no table, since they are in those of the endpoints."""
    visits = visits_section(shown.on_all_data)
    pictured = visits and replace(
        visits, blocks=[each for each in visits.blocks if isinstance(each, Picture)]
    )
    for section in filter(None, (pictured, distributions(shown.on_all_data))):
        yield replace(section, title=f"{section.title}, on all the data")


def _warning_lines(shown: Shown) -> list[str]:
    """A certificate knows nothing of what followed it."""
    report = shown.report
    # Those of an upload are phrases.
    told = (line if line.endswith(".") else presenting.sentence(line) for line in report.warnings)
    lines = [*told, *map(unlocking_text, report.account.unlockings)]
    is_certified = [arm.judged_late for arm in report.flow] == [
        arm.late_deviations for arm in report.account.arms
    ]
    if not is_certified:
        late = listed([f"{arm.judged_late:,} in {arm.name}" for arm in report.flow if arm.judged_late])
        lines.append(
            "The per-protocol figures on all the data may be biased, since some major deviations were "
            f"recorded or undone with the outcome known: {late}."
        )
    return list(dict.fromkeys(lines))


def _warnings(shown: Shown) -> Section:
    found = [Text(line, "alert") for line in _warning_lines(shown)]
    return Section("Warnings", found or [Text(presenting.NO_WARNINGS)], "warnings")


def _conduct(shown: Shown) -> Section | None:
    if (filing := shown.report.filing) is None:
        return None
    facts, unlockings = [("Trial", filing.trial)], shown.report.account.unlockings
    if filing.first_enrolled_at and filing.last_enrolled_at:
        facts.append(
            ("Randomisation", f"From {filing.first_enrolled_at[:10]} to {filing.last_enrolled_at[:10]}")
        )
    facts.append(
        ("The end", f"At look {shown.report.result.look:,}: {filing.ending_reason or _why_ended(shown)}")
    )
    facts += [
        (
            "Amendment",
            f"{each.at[:10]}: {'; '.join(changes_in_words(each.changes, each.previous))}. {each.reason}",
        )
        for each in filing.amendments
    ] or [("Amendments", "None")]
    if shown.definition.blinded:
        facts.append(
            ("Emergency unblinding", counted(filing.unblinded, "participant") if filing.unblinded else "None")
        )
    facts += [("Unlocking", unlocking_text(each)) for each in unlockings]
    facts += [
        ("Data locked", moment(filing.data_locked_at) if filing.data_locked_at else "No"),
        ("Certificate", f"Version {filing.certificate_version}, issued {moment(filing.certified_at)}"),
        ("Signing key", filing.key_id),
        ("Definition's hash", filing.definition_hash),
        ("This report", f"Made {moment(filing.cut_off)}"),
    ]
    return Section("Conduct and record", [Facts(facts)], "conduct")


def _why_ended(shown: Shown) -> str:
    is_met = shown.report.result.conclusion != "inconclusive"
    return "the trial's goal was met" if is_met else "the design allowed no more participants"


def _estimands(shown: Shown) -> Block:
    return estimand_table(shown.definition, translate(shown.definition))
