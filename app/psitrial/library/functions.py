"""Design, simulate, analyse and verify a trial, in a script or a notebook."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Literal

from psitrial.certificates.archive import verify_file
from psitrial.definition.boundaries import boundaries_of
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from psitrial.errors import Fault, Invalid
from psitrial.library import shown
from psitrial.library.data import Data, read_data
from psitrial.library.final_report import report_writer
from psitrial.library.late_arms import Amendments, as_it_ran
from psitrial.library.sources import FilePath, Source, read_bytes, read_definition, read_mapping, read_request
from psitrial.records.analysis import analyse_upload
from psitrial.simulations.runs.workers import open_executor
from psitrial.simulations.studies import study

DesignSource = shown.TrialDesign | Source


def design(definition: DesignSource) -> shown.TrialDesign:
    """Read a trial's definition, check it, and fill in its defaults.

    Args:
        definition: The path of a JSON file, or the same as a dict. docs/definition.md lists the fields.

    Returns:
        The `definition`, and `warnings` about what it can and cannot show.

    Raises:
        Invalid: Its `faults` name each field that is wrong.

    Example:
        >>> design = psitrial.design("three-dose.json")
        >>> design.definition.max_participants
        120
    """
    checked = read_definition(_source(definition))
    return shown.TrialDesign(definition=checked, warnings=design_warnings(checked, translate(checked)))


def boundaries(design: DesignSource) -> shown.Boundaries:
    """The group-sequential boundaries: what each planned look needs to show each claim.

    Args:
        design: A design with planned looks, or its path or dict.

    Returns:
        The table of `GET /trials/{id}/boundaries`.

    Example:
        >>> first = psitrial.boundaries("three-dose.json").looks[0]
        >>> first.claims[0].needs
        'at least 9 of 20'
    """
    definition = read_definition(_source(design))
    return shown.Boundaries(**dict(boundaries_of(definition, translate(definition))))


def simulate(
    design: DesignSource,
    scenarios: Source | Sequence[Source],
    *,
    runs: int = 1_000,
    seed: int = 0,
    compare: Sequence[DesignSource] = (),
    equal_allocation: bool | None = None,
    size: float | None = None,
    up_to: int | None = None,
    search: bool = False,
    power: float | None = None,
    budget: int | None = None,
    calibrate: bool = False,
    rules_version: int | None = None,
    workers: int = 1,
) -> shown.Report:
    """Estimate a design's operating characteristics: its power, its error rate and its sample size.

    Args:
        design: A design, or its path or dict.
        scenarios: One or more assumed truths, each a path or a dict. docs/simulations.md lists the fields.
        runs: The number of simulated trials for each design and scenario.
        seed: The same seed gives the same numbers, with any number of workers.
        compare: Further designs, which are run on the same simulated participants.
        equal_allocation: Whether to add equal allocation as a benchmark. By default, if `compare` is given.
        size: A power, such as 0.8. It finds the smallest sample size that has it in every scenario.
        up_to: The largest sample size to try. By default four times the design's.
        search: Whether to find better looks, spending, futility, ratios and `keep`. See `report.search`.
        power: With `search`, it finds small designs that have this power. Otherwise, the most powerful.
        budget: With `search`, the largest sample size. By default the design's, or 4 times it with `power`.
        calibrate: Whether to find a threshold for the stopping rule `calibrated`.
        rules_version: An earlier version of the rules, to repeat a study that was made under it.
        workers: The number of processes. With more than one, a script needs `if __name__ == "__main__":`.

    Returns:
        The report of `POST /simulations`.

    Example:
        >>> report = psitrial.simulate("three-dose.json", ["three-dose-flat.json"], runs=200, seed=0)
        >>> report.scenarios[0].right_rate > 0.9
        True
    """
    if not isinstance(workers, int) or workers < 1:
        raise Invalid(Fault("must be a whole number from 1", "workers"))
    request = read_request(
        _source(design),
        _each(scenarios),
        [_source(other) for other in _each(compare)],
        size=size,
        up_to=up_to,
        search=search,
        power=power,
        budget=budget,
        runs=runs,
        seed=seed,
        equal_allocation=equal_allocation,
        calibrate=calibrate,
        rules_version=rules_version,
    )
    with open_executor(workers) if workers > 1 else nullcontext() as executor:
        return shown.Report(**dict(study.simulate(request, executor)))


def analyse(
    design: DesignSource,
    data: Data,
    *,
    mapping: Source | None = None,
    first_stages: Mapping[str, int] | None = None,
    amendments: Amendments | None = None,
    ended: bool = False,
    absent: Literal["missing"] | None = None,
    censored: Literal["final"] | None = None,
    missing: Sequence[str] = (),
    charset: str | None = None,
    report: FilePath | None = None,
) -> shown.Result:
    """Take a design's looks on a trial's data. Nothing is stored or signed.

    The result is that of an externally allocated trial that is sent these data in one upload, and that
    follows any advice to stop.

    Args:
        design: A design, or its path or dict.
        data: The participants in order of enrolment, each with `participant`, `arm` and their values. It is a
            pandas or polars data frame, a list of dicts, or the path of any file that an upload takes. An
            empty cell of a frame is a missing value. In a file it is pending, and `NA` is missing.
        mapping: Where each thing is, if the columns have other names, as a path or a dict. See docs/files.md.
        first_stages: For a platform with planned looks, the stage with which each late arm began, such as
            `{"Antibody": 2}`. Its data need a column `stage`. See docs/platforms.md.
        amendments: Instead, if psitrial ran the platform, the path of its `amendments.json` or the same list.
        ended: Whether enrolment has ended, so that the last look is taken on these data.
        absent: `"missing"` if a participant who has no row for an endpoint has dropped out.
        censored: `"final"` if follow-up has ended for those with no event who are short of the horizon.
        missing: Further codes that stand for a missing value, such as `"-99"`.
        charset: The encoding of a text file that is not in UTF-8.
        report: A path that ends in `.pdf`, `.docx` or `.json`, for a draft final report. See docs/ending.md.

    Returns:
        The result at the latest look, with its `warnings` and `assumptions`. Its `conclusion` is `ongoing`
        if the trial would enrol further, or if a look waits for a value.

    Raises:
        Invalid: Its `faults` name each row and column that is wrong.

    Example:
        >>> data = [
        ...     {"participant": n, "arm": arm, "response": int(arm == "High"), "toxicity": 0}
        ...     for n, arm in enumerate(["Low", "Middle", "High"] * 20, start=1)
        ... ]
        >>> result = psitrial.analyse("three-dose.json", data)
        >>> result.conclusion, result.selected
        ('certified', ['High'])
    """
    for name, given, only in (("absent", absent, "missing"), ("censored", censored, "final")):
        if given not in (None, only):
            raise Invalid(Fault(f"must be {only!r}, or be left out", name))
    definition = as_it_ran(declared := read_definition(_source(design)), amendments, first_stages)
    intake = read_data(data, definition, read_mapping(mapping), list(map(str, _each(missing))), charset)
    result = analyse_upload(
        definition,
        intake,
        ended=ended,
        absent_is_missing=bool(absent),
        censored_is_final=bool(censored),
        was_external=declared.allocation == "external",
        when_finished=None if report is None else report_writer(report),
    )
    if report is not None and result.conclusion == "ongoing":
        raise Invalid(Fault("the trial has not finished on these data, so it has no final report", "report"))
    return shown.Result.of(result, definition)


def verify(
    bundle: FilePath | bytes, public_key: FilePath | bytes, *, rehearsal: bool = False
) -> shown.Verification:
    """Check a certificate offline: its signature, and then every look again from its data.

    Args:
        bundle: The path or the bytes of `GET /trials/{id}/certificate/bundle`, or of a trial's whole
            `archive.zip`, whose list of hashes is then checked too.
        public_key: The path or the bytes of a key in PEM, from a source that you trust.
        rehearsal: Accept the certificate of a trial for training, which otherwise fails.

    Returns:
        The `certificate`, what was `recomputed`, and what is `only_signed`.

    Raises:
        Invalid: The certificate does not hold. A script cannot then go on as if it did.

    Example:
        >>> psitrial.verify("bundle.json", "key.pem").certificate.result.conclusion
        'certified'
    """
    found = verify_file(read_bytes(bundle), read_bytes(public_key), rehearsal=rehearsal)
    if found.failure is not None or found.certificate is None:
        raise Invalid(f"the certificate does not hold: {found.failure}")
    return shown.Verification(
        certificate=found.certificate, recomputed=found.recomputed, only_signed=found.only_signed
    )


def _source(design: DesignSource) -> Source:
    return design.definition.plain() if isinstance(design, shown.TrialDesign) else design


def _each(given: Any) -> Sequence[Any]:
    """One thing may stand for a list of one."""
    return given if isinstance(given, list | tuple) else [given]
