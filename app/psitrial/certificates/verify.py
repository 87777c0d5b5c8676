"""Checking a bundle with nothing but a public key: the signature, then every look again from the data."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from pydantic import BaseModel, ValidationError

from psitrial.certificates.account import account_of, flow_of
from psitrial.certificates.amendments import as_amended, breaches
from psitrial.certificates.approvals import approval_breaches
from psitrial.certificates.conduct import Allocated, Conduct, Deviator, allocated_in
from psitrial.certificates.data import block_numbers, engine_closures, engine_values, infeasible_closures
from psitrial.certificates.decisions import engine_decisions
from psitrial.certificates.documents.account import Account
from psitrial.certificates.documents.certificate import FORMAT, Bundle, Certificate, Data
from psitrial.certificates.format_1 import flow_in
from psitrial.certificates.results import look_records, result_of
from psitrial.certificates.signing import REHEARSAL_TYPE, Envelope, certificate_type, key_id, signed_payload
from psitrial.definition.covariates import coded_baselines
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.eligibility import barred_bits, barring_objection
from psitrial.definition.phrases import counted
from psitrial.definition.population import is_per_protocol
from psitrial.definition.stored import digest
from psitrial.definition.translate import translate
from psitrial.definition.windows import if_missing
from psitrial.engine.advice import by_record
from psitrial.engine.compiled import Ints
from psitrial.engine.geometry.pareto import pareto_set
from psitrial.engine.looks import advance
from psitrial.engine.parts import Design, Interim, Look, Memory, Verdict
from psitrial.engine.sampling.cohort_strata import has_blocks
from psitrial.engine.tally import Rows
from psitrial.engine.windows import Imputed
from psitrial.methods.registry import latest_rules

# Wording may improve between releases, and random draws differ between versions of NumPy.
_NOT_COMPARED = {"summary", "words", "explanation", "probability_optimal", "strengths", "reason", "by"}
_IN_THE_DATA = {"name", "state", "after_closure", "excluded", "analysed", "with_value", "imputed", "history"}
_SEPARATED = 2e-3


@dataclass
class Verification:
    recomputed: list[str] = field(default_factory=list)
    only_signed: list[str] = field(default_factory=list)
    failure: str | None = None
    certificate: Certificate | None = None


class _Version(BaseModel):
    format: int
    rules_version: int


class _Versions(BaseModel):
    certificate: _Version


class Failed(Exception):
    pass


def verify(bundle: bytes, public_key: bytes, *, rehearsal: bool = False) -> Verification:
    """A rehearsal's certificate fails, unless a `rehearsal` is what is expected."""
    report = Verification()
    try:
        _verify(report, _opened(bundle, public_key, rehearsal))
    except Failed as failure:
        report.failure = str(failure)
    return report


def _verify(report: Verification, bundle: Bundle) -> None:
    certificate = report.certificate = bundle.certificate
    report.recomputed.append(f"the signature, by key {certificate.key_id}")

    definition, design = _design(bundle)
    report.recomputed.append("the definition's hash")
    if certificate.amendments:
        report.recomputed.append(
            f"{counted(len(certificate.amendments), 'amendment')}, which the rules allow"
        )

    for breach in approval_breaches(certificate):
        raise Failed(breach)
    if definition.approval:
        report.recomputed.append(
            "that the design was approved before it was locked, and each hash that was signed"
        )

    rows, looks = _replay(definition, design, bundle)
    records = look_records(definition, looks)
    look, is_first_format = looks[-1], certificate.format == 1
    conduct = Conduct(
        looks=certificate.looks,
        closures=certificate.closures,
        decisions=certificate.decisions,
        deviators=list(_excluded(definition, rows, bundle.data)),
        imputed=list(_imputed(definition, rows, bundle.data)),
        allocated=_allocated(design, rows, bundle),
    )
    account = account_of(definition, design, look, conduct)
    result = result_of(definition, design, look, account, rows, pooled=is_first_format)
    by_looks = [closure for closure in certificate.closures if closure.cause == "infeasible"]
    # A bound near zero has only the absolute accuracy of its endpoint's scale.
    accuracy = 1e-9 * min(float(design.problem.sd.min()), 1)
    rough = []
    for path, signed, recomputed in (
        ("result", certificate.result.model_dump(exclude_unset=True), result.model_dump()),
        ("looks", _plain(certificate.looks), _plain(records)),
        ("closures", _plain(by_looks), _plain(infeasible_closures(records))),
        *(
            [("flow", _plain(certificate.flow), flow_in(definition, bundle.data))]
            if is_first_format
            else _accounts(definition, design, look, account, bundle)
        ),
    ):
        for place, said, found in _differences(path, signed, recomputed, accuracy):
            if not (is_first_format and _is_lost_to_separation(design, place, said, found)):
                raise Failed(f"{place}: the certificate says {said!r}, but the data give {found!r}")
            rough.append(place)
    report.recomputed += [
        f"its {counted(len(records), 'look')}, from the data of "
        f"{counted(len(bundle.data.arms), 'participant')}",
        "every claim, status, estimate and contrast, the selection and the conclusion",
        "the numbers analysed, missing and past an assay's limit",
    ]
    if design.dose_response:
        if certificate.result.dose_response is None:
            raise Failed("the certificate says nothing of the dose response")
        report.recomputed.append("the test for trend, the fitted curves and the target dose")
    if not is_first_format:
        report.recomputed.append("when looks closed each arm, and that the harms take in those of the data")

    report.only_signed = [
        "that the data are the trial's own, in enrolment order, and how arms were allocated",
        "closures by people and by safety rules, and participants who were not analysed",
        "the sentences, the warnings and the probabilities of being optimal",
        "the dates, the software versions and the head of the audit chain",
    ]
    if rough:
        report.only_signed.append(
            f"the last digits of {counted(len(rough), 'figure')}, such as {rough[0]}. Each agrees to about "
            "three, as do those of a logistic regression under separation"
        )
    if not is_first_format:
        report.only_signed.append("harms outside the data, and who read an interim analysis")
    if design.external and not is_first_format:
        report.recomputed.append("whether the arms' sizes fit the randomisation, overall and at each site")
        report.only_signed.append("each participant's site, and the sites' names")
    if bundle.data.barred:
        report.recomputed.append("that no one had an arm that was barred for them")
        report.only_signed.append("which arms were barred for each participant")
    if has_blocks(design):
        report.only_signed.append("which participants of a cohort were randomised with the same chances")
    if design.schedule.selects:
        report.recomputed.append("that each selection kept the leading arms, or those that a decision names")
    if is_per_protocol(definition):
        report.recomputed.append("the numbers that the per-protocol analysis leaves out")
        report.only_signed.append("that those left out had a major deviation, and when it was recorded")
    if design.advised:
        report.recomputed.append("what each look advised, and that each such advice has its decision")
    if design.advised or certificate.decisions:
        report.only_signed.append("who made each decision, and why")
    if certificate.amendments:
        report.only_signed.append("when each amendment was made, by whom and why")
    if definition.approval:
        report.only_signed.append("who approved the design, and when")
    if definition.criteria:
        report.only_signed.append("that the sites confirmed the criteria for enrolment")
    if certificate.account and certificate.account.pauses:
        report.only_signed.append("when enrolment was paused, by whom and why")
    if design.rule.random:
        report.only_signed.append("that the stopping rule's random draws all agreed with the selection")
    if definition.calibration is not None:
        report.only_signed.append("the calibration study behind the threshold")


def _allocated(design: Design, rows: Rows, bundle: Bundle) -> list[Allocated]:
    if not design.external or bundle.certificate.format == 1:
        return []
    if len(sites := bundle.data.sites) != len(rows.arm):
        raise Failed("the data do not give each participant's site")
    return allocated_in(rows, [str(site) if site else None for site in sites])


def _excluded(definition: TrialDefinition, rows: Rows, data: Data) -> Iterator[Deviator]:
    if data.excluded and not is_per_protocol(definition):
        raise Failed("the data leave out participants, though the trial analyses everyone as randomised")
    for place in set(data.excluded):
        if not (0 <= place < len(rows.arm) and np.isnan(rows.values[place]).all()):
            raise Failed("the data have a value of someone whom the per-protocol analysis leaves out")
        yield Deviator(int(rows.arm[place]), int(rows.cohort[place]), True, True, False, rows.values[place])


def _imputed(definition: TrialDefinition, rows: Rows, data: Data) -> Iterator[Imputed]:
    worse, excluded = if_missing(definition), set(data.excluded)
    for index, endpoint in enumerate(definition.endpoints):
        name, column = endpoint.name, data.values[endpoint.name]
        # With a window, someone who left within it may be missing.
        gaps = (place for place, value in enumerate(column) if value is None)
        if name in worse and not endpoint.window and not excluded.issuperset(gaps):
            raise Failed(f"the data leave out a missing value of {name}, which counts as the worse outcome")
        for place in set(data.imputed.get(name, ())):
            if not (name in worse and 0 <= place < len(column) and column[place] == worse[name]):
                raise Failed(f"a missing value of {name} is not counted as the rules say")
            yield Imputed(
                int(rows.arm[place]), int(rows.cohort[place]), index, rows.values[place, index], True
            )


def _accounts(
    definition: TrialDefinition, design: Design, look: Look, found: Account, bundle: Bundle
) -> Iterator[tuple[str, Any, Any]]:
    """The signed account and flow, each with what it must be. The data have only the look's participants."""
    signed = bundle.certificate.account
    if signed is None or len(signed.arms) != len(found.arms):
        raise Failed("the certificate has no account of each arm")
    said = [
        arm.model_copy(update={"history": [e for e in arm.history if e.in_result or e.cause != "look"]})
        for arm in signed.arms
    ]
    due = [
        arm.model_dump(include=_IN_THE_DATA) | {"allocated": arm.allocated + own.voided + own.after_last_look}
        for arm, own in zip(found.arms, signed.arms, strict=True)
    ]
    yield "account.arms", _plain(said), due
    # The data have the sites' numbers, and not their names.
    yield (
        "account.imbalances",
        _plain(signed.imbalances),
        [each.model_dump(exclude={"site"}) for each in found.imbalances],
    )
    yield (
        "flow",
        _plain(bundle.certificate.flow),
        _plain(flow_of(definition, design, look, signed, bundle.data)),
    )
    harms = {(harm.arm, harm.endpoint): harm for harm in signed.harms}
    excluded = Counter(bundle.data.arms[place] for place in set(bundle.data.excluded))
    later = {arm.name: arm.after_last_look + excluded[arm.name] for arm in signed.arms}
    for least in found.harms:
        harm = harms.get((least.arm, least.endpoint))
        if not (harm and 0 <= harm.events - least.events <= harm.n - least.n <= later[least.arm]):
            raise Failed(
                f"account.harms: the data have {least.endpoint} in {least.events} of {least.n} in "
                f"{least.arm}, which the certificate's count does not take in"
            )


def trusted_key(pem: bytes) -> Ed25519PublicKey:
    try:
        key = load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Failed("the key is not an Ed25519 public key in PEM; the service gives one at /signing-key")
    return key


def _opened(sealed: bytes, pem: bytes, may_be_rehearsal: bool) -> Bundle:
    key = trusted_key(pem)
    try:
        envelope = Envelope.model_validate_json(sealed.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError:
        raise Failed(
            "the file is not a bundle; the service gives one at /trials/ID/certificate/bundle"
        ) from None
    is_rehearsal = envelope.payloadType == REHEARSAL_TYPE
    if is_rehearsal and not may_be_rehearsal:
        raise Failed(
            "it is of a REHEARSAL, and says nothing of any treatment; to check it as one, give --rehearsal"
        )
    payload = signed_payload(envelope, key, certificate_type(is_rehearsal))
    if payload is None:
        named = ", ".join(signature.keyid for signature in envelope.signatures) or "no key"
        raise Failed(f"the signature does not hold for key {key_id(key)}; the bundle names {named}")
    _refuse_if_newer(payload)
    try:
        bundle = Bundle.model_validate_json(payload)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise Failed(f"the signed document is not a certificate that this version reads ({place})") from None
    if {bundle.certificate.rehearsal, bool(bundle.certificate.definition.get("rehearsal"))} != {is_rehearsal}:
        raise Failed("the signature and the certificate differ on whether the trial was a rehearsal")
    return bundle


def _refuse_if_newer(payload: bytes) -> None:
    """Before the rest is read, since a later format may hold what this one cannot."""
    with suppress(ValidationError):
        versions = _Versions.model_validate_json(payload).certificate
        if versions.format > FORMAT or versions.rules_version > latest_rules().version:
            raise Failed("the certificate is from a newer psitrial; upgrade to verify it")


def _design(bundle: Bundle) -> tuple[TrialDefinition, Design]:
    """As it was locked and amended. Today's checks are for new trials, and have no say in it."""
    certificate = bundle.certificate
    if digest(certificate.definition) != certificate.definition_hash:
        raise Failed("the definition does not match its hash")
    try:
        definition = TrialDefinition.restored(certificate.definition).under(certificate.rules_version)
        for breach in breaches(definition, bundle):
            raise Failed(breach)
        definition = as_amended(definition, certificate.amendments)
        return definition, translate(definition)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise Failed(
            f"the definition cannot be read ({error!r}); if it is from a newer psitrial, upgrade"
        ) from None


def _replay(definition: TrialDefinition, design: Design, bundle: Bundle) -> tuple[Rows, list[Look]]:
    certificate = bundle.certificate
    try:
        rows = _rows(definition, bundle.data)
        closures = engine_closures(definition, certificate.closures)
        decisions = engine_decisions(definition, certificate.decisions)
    except (KeyError, ValueError, ArithmeticError) as error:
        raise Failed(f"the data do not fit the definition: {error}") from None
    if not 0 <= certificate.whole_cohorts <= len(certificate.looks):
        raise Failed("the number of whole cohorts does not fit the looks")
    if len(blocks := bundle.data.blocks) != len(rows.arm) * has_blocks(design):
        raise Failed("the data's blocks do not fit the definition's strata")
    if blocks:
        rows = rows._replace(block=np.array(block_numbers(np.array(blocks, object)), np.int64))
    if bundle.data.barred:
        rows = rows._replace(barred=_barred(definition, design, bundle.data))
    _check_cohorts(definition, design, rows, certificate.whole_cohorts)
    for decision in decisions:
        most = design.schedule.keeps(decision.look) or 0
        if decision.keep is not None and not 0 < len(decision.keep) <= most:
            raise Failed(f"the decision on look {decision.look} keeps more arms than the definition allows")
    if design.rule.random:
        design = _without_draws(design, certificate)
    start = Look.start(design)
    decide = by_record(design, closures, decisions, lambda held, advice: None)
    looks = list(
        advance(
            design,
            start,
            rows,
            certificate.whole_cohorts,
            seed=b"",
            closures=closures,
            ending="now",
            decide=decide,
        )
    )
    if looks[-1].held:
        raise Failed(f"look {looks[-1].number} gave advice, and the certificate has no decision on it")
    if looks[-1].tally.participants != len(rows.arm):
        raise Failed(f"the trial should have stopped at look {looks[-1].number}, before some of the data")
    return rows, looks


def _rows(definition: TrialDefinition, data: Data) -> Rows:
    numbers = {name: index for index, name in enumerate(definition.arm_names)}
    columns = [data.values[name] for name in definition.endpoint_names]
    cohorts = np.array(data.cohorts, np.int64)
    baseline = {name: data.baseline[name] for name in definition.adjusted_for}
    if {len(data.arms), *map(len, [*columns, *baseline.values()])} != {len(cohorts)} or (
        np.diff(cohorts, prepend=1) < 0
    ).any():
        raise ValueError("its columns differ in length, or are not in the order of the cohorts")
    with np.errstate(divide="raise", invalid="raise"):
        values = engine_values(definition, columns)
    arms = np.array([numbers[name] for name in data.arms], np.int64)
    people = [dict(zip(baseline, person, strict=True)) for person in zip(*baseline.values(), strict=True)]
    coded = coded_baselines(definition.baseline, people) if baseline else None
    return Rows(arms, cohorts, values, np.zeros(values.shape, np.bool_), coded)


def _barred(definition: TrialDefinition, design: Design, data: Data) -> Ints:
    if barring_objection(design):
        raise Failed("the data have barred arms, which this design does not allow")
    people: list[list[str]] = [[] for _ in data.arms]
    for name, places in data.barred.items():
        if name not in definition.arm_names or not all(0 <= place < len(people) for place in places):
            raise Failed("the data's barred arms do not fit its arms and participants")
        for place in places:
            if data.arms[place] == name:
                raise Failed(f"participant {place + 1:,} was given {name}, which was barred for them")
            people[place].append(name)
    return barred_bits(definition, people)


def _check_cohorts(definition: TrialDefinition, design: Design, rows: Rows, whole_cohorts: int) -> None:
    """Otherwise a look could be left out, by running its cohort into the next."""
    if len(rows.arm) > design.max_participants:
        raise Failed("there are more participants than max_participants")
    for cohort, size in Counter(rows.cohort.tolist()).items():
        if size > design.schedule.cohort_size(design, cohort):
            raise Failed(f"cohort {cohort} is larger than the definition allows")
        if cohort > whole_cohorts + 1:
            raise Failed(f"there was no look at the end of cohort {whole_cohorts + 1}")


def _without_draws(design: Design, certificate: Certificate) -> Design:
    """Take the certificate's word for when a random rule stopped, but not for what it selected."""
    final_look = len(certificate.looks) if certificate.result.conclusion != "inconclusive" else None
    at_last = bool(certificate.looks) and certificate.looks[-1].last

    def observe(design: Design, interim: Interim, memory: Memory) -> tuple[Verdict | None, Memory]:
        number = int(memory.get("number", 0)) + 1
        verdict = None
        if final_look is not None and (interim.last if at_last else number == final_look):
            front = pareto_set(interim.tally.means[:, design.problem.compared], interim.contender)
            verdict = Verdict(front, interim.contender & ~front, True)
        return verdict, {"number": np.array(number)}

    return replace(design, rule=replace(design.rule, observe=observe))


def _plain(models: Sequence[BaseModel]) -> list[dict[str, Any]]:
    return [model.model_dump() for model in models]


def _is_lost_to_separation(design: Design, place: str, signed: Any, recomputed: Any) -> bool:
    """Whether two figures differ by no more than the rounding of the fit that signed the first format."""
    adjustments = design.covariates.adjustments.values() if design.covariates else ()
    return (
        any(each.fit.may_separate for each in adjustments)
        and place.startswith("result")
        and ".estimates." not in place
        and isinstance(signed, float)
        and isinstance(recomputed, float)
        and math.isclose(signed, recomputed, rel_tol=_SEPARATED, abs_tol=_SEPARATED / 10)
    )


def _differences(path: str, signed: Any, recomputed: Any, accuracy: float) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(recomputed, dict) and isinstance(signed, dict):
        for key, value in recomputed.items():
            # An earlier release's certificate says nothing of a field that was added since.
            if path.endswith("estimates") or (key in signed and key not in _NOT_COMPARED):
                yield from _differences(f"{path}.{key}", signed.get(key), value, accuracy)
    elif isinstance(recomputed, list) and any(isinstance(item, dict) for item in (*recomputed, *signed)):
        for index, (said, found) in enumerate(zip(signed, recomputed, strict=False)):
            yield from _differences(f"{path}[{found.get('name', index)}]", said, found, accuracy)
        if len(signed) != len(recomputed):
            yield f"{path}, their number", len(signed), len(recomputed)
    elif isinstance(recomputed, float) and isinstance(signed, float):
        # Logarithms differ in their last digits between machines.
        if not math.isclose(signed, recomputed, rel_tol=1e-6, abs_tol=accuracy):
            yield path, signed, recomputed
    elif signed != recomputed:
        yield path, signed, recomputed
