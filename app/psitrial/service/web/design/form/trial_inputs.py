"""Every field of a definition, as an input in one of five steps. A new field costs one `Input`."""

from dataclasses import replace

from psitrial.methods.staged.interface.method import default_spending
from psitrial.service.web.design.form import options
from psitrial.service.web.design.form.barring_inputs import ELIGIBLE
from psitrial.service.web.design.form.dose_shapes import SHAPES, SHAPES_HELP
from psitrial.service.web.design.form.inputs import (
    CORRELATION,
    KEPT,
    LEVEL,
    LEVELS,
    LINES,
    NUMBER,
    NUMBERS,
    RANGE,
    TEXT,
    TICK,
    WHOLE,
    WORDS,
    At,
    Document,
    Group,
    Input,
    choice,
    covariates,
    each,
    or_default,
    pick,
)
from psitrial.service.web.design.form.options import (
    allocates,
    can_be_harm,
    goal_is,
    has_control,
    has_events,
    has_sd,
    in_cohorts,
    in_units,
    is_category,
    is_compared,
    is_staged,
    shares_cohorts,
    takes,
)
from psitrial.service.web.design.form.visit_inputs import VISITS

# fmt: off
ARMS = (
    Group("trial", "", [
        Input("name", "Name of the trial", "As it will stand on the protocol and the certificate.", TEXT,
              required=True),
    ]),
    Group("arms", "", edits=True, inputs=[
        Input("name", "Name of the arm", "As the sites will know it.", TEXT, required=True),
        Input("control", "Control", "Never selected.", TICK),
    ]),
    Group("trial", "", [
        Input("dose_order", "These are rising doses",
              "A safety rule that closes one dose then closes every higher one.", TICK),
    ]),
)

ENDPOINTS = (
    Group("endpoints", "", edits=True, more_title="Follow-up, visits and limits", inputs=[
        Input("name", "Name", "Also its column in a file of outcomes.", TEXT, required=True),
        Input("type", "Kind", lambda at: f"Summarised by its {at.family.average}.",
              choice(options.types), default="binary"),
        Input("better", "Which is better", "“Neither” if it only has a limit to meet, or is secondary.",
              choice({"higher": "Higher", "lower": "Lower", "neither": "Neither"}), default="higher"),
        Input("sd", "Standard deviation",
              lambda at: ("Of the natural log. " if at.family.log else "")
              + ("For planning only." if is_staged(at) else "The largest that any arm may have."),
              when=has_sd),
        Input("levels", "Levels", "Lowest first, between commas.", LEVELS, takes("levels"), True),
        Input("horizon", "Horizon", "How long each person is followed.", when=takes("horizon"),
              required=True),
        Input("exposure", "Planned exposure", "Each person's time at risk. A count may then come alone.",
              when=takes("exposure"), blank="given with each count"),
        Input("time_unit", "Unit of time", "Of its follow-up, values and limits.",
              choice({unit: unit.capitalize() for unit in ("days", "weeks", "months", "years")}),
              takes("time_unit"), default="days"),
    ], more=[
        Input("window", "Days of follow-up", "Safety rules then count people by how long they were followed.",
              when=has_events, blank="no window"),
        Input("one_visit", "Assessed at one visit",
              "A missing value is then left out. Otherwise it counts as the worse outcome.", TICK,
              lambda at: has_events(at) and not at("window")),
        Input("early_leavers", "Someone who leaves sooner", "With an event, or without.",
              choice({"missing": "Counts as missing", "failure": "Counts as a failure"}),
              lambda at: has_events(at) and at("window"), default="missing"),
        *VISITS,
        Input("lower_limit", "Assay's lower limit", "A value below it counts as half of it.", when=has_sd),
        Input("upper_limit", "Assay's upper limit", "A value above it counts as the limit.", when=has_sd),
        Input("range", "Possible values", "Any other is refused as a mistake.", RANGE, has_sd),
    ]),
    Group("covariates", "Baseline values", edits=True,
          note="With planned looks, you can stratify by these and adjust for them. Site is given.", inputs=[
        Input("name", "Name", "Known at enrolment.", TEXT, required=True),
        Input("type", "Kind", "Only a category can be a stratum.",
              or_default("type", category="A category", number="A number")),
        Input("levels", "Levels", "Such as mild, severe.", WORDS, is_category),
        Input("log", "By its log", "As for a titre.", TICK, lambda at: at("type") == "number"),
        Input("range", "Possible values", "Any other is refused, such as a code for a missing one.", RANGE,
              lambda at: at("type") == "number"),
    ]),
    Group("endpoints", "Adjustment for baseline", folded=True, inputs=[
        Input("adjust_for", "Adjust for", "When two arms are compared. Include every stratum.", covariates(),
              options.can_be_adjusted),
    ]),
    ELIGIBLE,
    Group("trial", "Correlation between endpoints", folded=True, inputs=[
        Input("correlation", "Correlation", "From −1 to 1; blank is none. Scenarios start from it.",
              CORRELATION),
    ]),
)


def _by_weights(at: At, name: str) -> bool:
    return at(name) == "_sum"


def _may_be_ratio(at: At) -> bool:
    is_rate = at.family.has_events or (at("from_level") and not at.family.is_transitive)
    return bool(is_rate and at("versus") and has_control(at) and is_staged(at))


def _limit_help(at: At) -> str:
    if at("scale") and _may_be_ratio(at):
        return "The arm's rate over the control's. 1 is superiority."
    if at("from_level") and not at.family.is_transitive:
        return "A share, such as 0.2 or 20%, or the arm's share less the control's."
    if not at.family.is_transitive:
        return "The chance of being higher than the control, less 0.5."
    if at("versus") and has_control(at):
        return in_units(at, "The arm's rate less the control's. 0 is superiority.",
                        "The arm's ratio to the control. 1 is superiority.",
                        "The arm less the control. 0 is superiority.")
    return in_units(at, "A rate, such as 0.3 or 30%.", f"A {at.family.average}.", "A mean, in its own units.")


def _margin_help(at: At) -> str:
    return in_units(at, "A difference in rates, such as 0.15.", "A ratio, such as 1.5.", "In its own units.")


def _by_utility(at: At) -> bool:
    return at("goal") == "choose" and _by_weights(at, "choose_by.endpoint")


CLAIMS = (
    Group("trial", "", [
        Input("goal", "What the trial sets out to do", "The less it must show, the smaller it can be.",
              choice(options.goals, cards=True), default="pareto"),
        Input("delta", "Risk of a false claim, δ", "One-sided, over all arms, endpoints and looks.",
              blank="0.05"),
        Input("shortlist_size", "Arms on the shortlist", "The trial stops once it has so many.", WHOLE,
              goal_is("shortlist"), required=True),
        Input("choose_by.endpoint", "Choose by", "One endpoint, or a utility that weighs several.",
              pick("endpoints", sum="A utility"), goal_is("choose"), required=True,
              derive=lambda trial: "_sum" if "weights" in trial.get("choose_by", {}) else None),
        Input("choose_by.prefer", "Among arms that would do", "The first suits a list of rising doses.",
              choice({"best": "The best estimate", "first": "The first listed"}), goal_is("choose"),
              default="best"),
        Input("choose_by.weights", "Weights of the utility", "A higher sum is better, so harm is negative.",
              each("endpoints"), _by_utility),
        Input("choose_by.margin", "Margin of the utility", "A difference too small to matter.",
              when=_by_utility, required=True),
        Input("dose_response.endpoint", "Response", "The endpoint whose trend is tested.", pick("endpoints"),
              goal_is("dose-response"), required=True),
        Input("dose_response.target", "Target effect", "The benefit over the control whose dose is sought.",
              when=goal_is("dose-response"), blank="none"),
        Input("dose_response.shapes", "Candidate shapes", SHAPES_HELP, SHAPES, goal_is("dose-response"),
              blank="one of each model"),
    ]),
    Group("arms", "Doses", [
        Input("dose", "Dose", "In one unit. A placebo's is 0.", when=goal_is("dose-response"), required=True),
    ]),
    Group("endpoints", "Margins", note="A margin is a difference too small to matter. Halving one roughly "
          "quadruples the participants that it takes to settle two equal arms.", inputs=[
        Input("margin", "Margin", _margin_help, when=is_compared),
        Input("cover_margin", "Margin for covering", "How much worse a covering arm may be.",
              when=lambda at: goal_is("cover")(at) and is_compared(at), blank="the same"),
    ]),
    Group("constraints", "Requirements", edits=True,
          note="An arm is selected only if it is shown to meet every one of these constraints.", inputs=[
        Input("endpoint", "Endpoint", "Or a weighted sum.", pick("endpoints", sum="A weighted sum"),
              required=True, derive=lambda constraint: "_sum" if "weights" in constraint else None),
        Input("from_level", "The share at this level or higher", "Such as 3, for grade 3 or worse.", LEVEL,
              lambda at: not at.family.is_transitive, blank="all levels, against the control"),
        Input("", "Must be", "A range is two requirements.",
              choice({"_least": "At least", "_most": "At most"}), name="side", default="_least",
              derive=lambda constraint: "_most" if "at_most" in constraint else None),
        Input("at_least", "Limit", _limit_help, when=lambda at: at("side") == "_least", required=True,
              name="limit"),
        Input("at_most", "Limit", _limit_help, when=lambda at: at("side") == "_most", required=True,
              name="limit"),
        Input("tolerance", "Tolerance",
              lambda at: "How far past the limit will still do"
              + (", as a ratio." if at.family.log or at("scale") else "."),
              blank="none"),
        Input("versus", "Measured against", "What the limit is counted from.",
              choice({"": "A fixed limit", "control": "The control"}), has_control),
        Input("scale", "Scale", "How its rate is compared with the control's.",
              choice({"": "Difference", "ratio": "Risk ratio"}), _may_be_ratio),
        Input("weights", "Weights", "Blank is 0. A titre enters by its natural log.", each("endpoints"),
              lambda at: _by_weights(at, "endpoint")),
    ]),
    Group("arms", "Each arm's share of the risk", folded=True, inputs=[
        Input("error_share", "Share of δ", "In proportion. More for the likeliest arm is a bet on it.",
              when=lambda at: goal_is("screen", "dose-response")(at) and not at("control"), blank="1"),
    ]),
)

_SPENDING = {
    "_power": "Power family", "obrien-fleming": "O'Brien–Fleming", "pocock": "Pocock", "_list": "As I list",
}
_POWER = replace(NUMBER, unpack=lambda at, value: value if isinstance(value, int | float) else None)


def _spending_shape(trial: Document) -> str:
    spending = trial.get("spending")
    return spending if isinstance(spending, str) else "_list" if isinstance(spending, list) else "_power"


SIZE = (
    Group("trial", "", [
        Input("stopping", "When the data are looked at", "This is the trial's stopping rule.",
              choice(options.rules, cards=True), default="concurrent"),
        Input("calibration", "Calibration", "It holds for this design exactly as it was studied.", KEPT,
              lambda at: at("stopping") == "calibrated"),
    ]),
    Group("trial", "Size", [
        Input("looks", "Looks, in participants per arm", "20, 40 is one look at 20, and the last at 40.",
              NUMBERS, is_staged, required=True),
        Input("keep", "Arms kept after each interim look", "The leaders go on, with any control.", NUMBERS,
              options.may_keep, blank="all"),
        Input("max_participants", "Most participants", "Over all arms. Most trials stop sooner.", WHOLE,
              in_cohorts, required=True),
        Input("cohort_size", "Cohort size", "A look follows each cohort.", WHOLE, in_cohorts,
              blank="2 an arm, more if open"),
        Input("algorithm", "Allocation algorithm", options.algorithm_help, choice(options.algorithms),
              in_cohorts, default="weakest-link"),
        Input("burn_in_per_arm", "Burn-in per arm", "The first cohort, shared equally.", WHOLE, in_cohorts,
              blank="2"),
        Input("max_arms", "Most arms, with any added later", "Each one more makes claims a little harder.",
              WHOLE, options.may_add_arms, blank="none can be added"),
        Input("spending", "Error spending", "How much of δ the early looks may use.", choice(_SPENDING),
              is_staged, default="_power", derive=_spending_shape),
        Input("spending", "Spending exponent", "1 is like Pocock, and 3 like O'Brien–Fleming.", _POWER,
              lambda at: is_staged(at) and at("spending") == "_power", name="spending_power",
              blank=lambda at: f"{default_spending(selects=options.may_keep(at) and bool(at('keep'))):g}"),
        Input("spending", "Share spent by each look", "Rising to 1. A 0 is for futility alone.",
              NUMBERS, lambda at: is_staged(at) and at("spending") == "_list", True, name="spending_list"),
        Input("futility", "Close an arm as futile below",
              "Its chance of ever being shown acceptable, such as 0.05.", when=is_staged, blank="never"),
        Input("multiplicity", "Multiplicity procedure", "How the arms share δ.", choice(options.procedures),
              options.has_choice_of_procedure),
    ]),
    Group("trial", "Recruitment and delays", note="An adaptive trial learns only from the outcomes that have "
          "come. These set how many cohorts may be open at once, and give every scenario its times.", inputs=[
        Input("planned_per_week", "Participants a week", "As planned, over all sites."),
    ]),
    Group("endpoints", "", [
        Input("delay", "Days until it is known", "From enrolment, with any time in the laboratory.",
              blank=lambda at: at("window") if has_events(at) else ""),
    ]),
    Group("trial", "Caps and reserved shares", folded=True, inputs=[
        Input("max_participants", "Most participants", "A stage that would pass it is not begun.", WHOLE,
              is_staged, blank="what the looks need"),
        Input("control_share", "Control's share", "The least that it gets of each cohort, such as 0.25.",
              when=lambda at: shares_cohorts(at) and has_control(at), blank="0"),
        Input("equal_share", "Share spread equally", "Of each cohort, over the open arms.",
              when=shares_cohorts, blank="0"),
    ]),
    Group("arms", "Arms that differ in size", folded=True, inputs=[
        Input("ratio", "Allocation ratio", "It enrols this many times each look's number.", WHOLE, is_staged,
              blank="1"),
        Input("max_participants", "Most participants", "For an arm in short supply.", WHOLE,
              lambda at: in_cohorts(at) and allocates(at), blank="no cap"),
    ]),
    Group("arms", "Features", [
        Input("features", "Features", "The numbers that its means are linear in, such as 1, 0.5.", NUMBERS,
              options.needs_features, required=True),
    ]),
)

CONDUCT = (
    Group("trial", "Randomisation", [
        Input("allocation", "Who randomises", "Another system must send each participant's arm and order.",
              choice({"adaptive": "psitrial", "external": "Another system"}), default="adaptive"),
        Input("max_open_cohorts", lambda at: f"{'Stages' if is_staged(at) else 'Cohorts'} open at once",
              "With 1, enrolment pauses until every outcome of a look is in.", WHOLE,
              blank=lambda at: "no pause" if options.goes_on(at) else "1"),
        Input("strata", "Stratify by", "Add other categories under Endpoints, as baseline values.",
              covariates(is_category), options.uses_baseline),
        Input("randomisation", "Randomisation", "Unless it is blinded, only simple is hard to guess.",
              choice(options.randomisations)),
        Input("blinded", "Blinded", "Sites see a code, and never the arm.", TICK),
    ]),
    Group("trial", "Before anyone is allocated", [
        Input("criteria", "Criteria", "One to a line, such as consent and eligibility. A site ticks each.",
              LINES, allocates),
        Input("approval", "Approval", "They sign the design. Any edit voids that.",
              choice({"required": "By a second person", "": "None is needed"})),
        Input("rehearsal", "A rehearsal", "To run it in earnest, copy it as a real trial.", KEPT,
              lambda at: at("rehearsal")),
    ]),
    Group("trial", "Stopping early", [
        Input("stops", "When a look would stop the trial", "Or close an arm. Safety rules act at once.",
              choice({"automatic": "It stops", "advised": "It waits for a decision"}), default="automatic"),
        Input("min_participants", "No early stop before", "So many participants in all.", WHOLE, blank="any"),
    ]),
    Group("trial", "Who is analysed", [
        Input("population", "Analysis population", "The final report shows both.",
              choice({"as-randomised": "Everyone as randomised", "per-protocol": "Per protocol"}),
              default="as-randomised"),
        Input("subgroups", "Subgroups", "For the final report's forest plot.", covariates(is_category)),
        Input("withdrawal_reasons", "Reasons for withdrawal", "Between commas. A site picks one.", WORDS,
              blank="the usual seven"),
    ]),
    Group("trial", "Participants' ids", folded=True, inputs=[
        Input("id_pattern", "Pattern of an id", "A regular expression, such as [A-Z]{2}-\\d{3}.", TEXT,
              blank="any"),
        Input("ids", "Ids that look alike", "Such as ab-04 and AB-4.",
              choice({"exact": "Are two people", "loose": "Are one person"}), default="exact"),
    ]),
    Group("safety_rules", "Safety rules", edits=True,
          note="These close an arm as soon as its values arrive, without waiting for proof.", inputs=[
        Input("endpoint", "Event", "Yes or no, or timed.", pick("endpoints", can_be_harm), required=True),
        Input("", "Close an arm for", "Only harm closes higher doses too.",
              choice({"": "Harm", "_lack": "Lack of response"}), name="side",
              derive=lambda rule: "_lack" if "at_least" in rule else None),
        Input("at_most", "Highest tolerable rate", "Such as 0.3 or 30%.", when=lambda at: not at("side"),
              required=True),
        Input("at_least", "Lowest tolerable rate", "Such as 0.2 or 20%.", when=lambda at: at("side"),
              required=True),
        Input("probability", "Close once this sure", "That it is beyond that.", required=True,
              default="0.95"),
        Input("min_participants", "But not before", "So many in the arm.", WHOLE, blank="1"),
    ]),
)
# fmt: on
