"""Every field of a scenario, and the settings of a study, as inputs."""

from psitrial.service.web.design.form.barring_inputs import EXCLUSIONS
from psitrial.service.web.design.form.baseline_inputs import BASELINE
from psitrial.service.web.design.form.inputs import (
    BY_ARM,
    BY_VISIT,
    CORRELATION,
    KEPT,
    SHARES,
    TEXT,
    TICK,
    WHOLE,
    At,
    Document,
    Group,
    Input,
    Test,
    by_endpoint_and_arm,
    choice,
    each,
)
from psitrial.service.web.design.form.options import (
    has_events,
    has_sd,
    in_cohorts,
    is_modelled,
    is_paced,
    is_staged,
)
from psitrial.service.web.design.form.visit_inputs import (
    BY_VISIT_TICK,
    OVER_VISITS,
    PRIMARY_MEANS,
    VISIT_MEANS,
)


def _means_help(at: At) -> str:
    averages = {endpoint.family.average: endpoint.family for endpoint in at.rows("endpoints")}
    said = [name + (", from 0 to 1" if family.in_percent else "") for name, family in averages.items()]
    return f"Give each one's {', or its '.join(said)}. You can paste a block of cells from a spreadsheet."


def _has(field: str) -> Test:
    return lambda endpoint: field in endpoint.family.scenario_fields


def _has_limits(at: At) -> bool:
    return any(has_sd(e) and (e("lower_limit") or e("upper_limit")) for e in at.rows("endpoints"))


def _time_help(at: At) -> str:
    if any(
        e("delay") or e.family.window(0) or e("exposure") or (has_events(e) and e("window"))
        for e in at.rows("endpoints")
    ):
        return "Participants a day. Give the times below in days too, like the follow-up."
    return "Participants a week, say. Give the times below in the same unit."


def _differs_by_arm(scenario: Document) -> bool:
    settings: tuple[Document | None, ...] = (
        scenario.get("sd"),
        scenario.get("dispersion"),
        scenario.get("exposure"),
        scenario.get("missing"),
        (scenario.get("drift") or {}).get("change"),
    )
    settings += (scenario.get("dropout"), *scenario.get("visits", {}).values())
    settings += ({"share": scenario.get("deviations")},)
    return any(isinstance(value, dict) for setting in settings for value in (setting or {}).values())


# fmt: off
SCENARIOS = (
    Group("scenarios", "", edits=True, more_title="Delays, missing values and more",
          inputs=[
        Input("name", "Name", "A word or two on what is true in it.", TEXT, required=True),
        Input("", "Size the trial for this one", "One in which no arm works is left out anyway.", TICK,
              name="sized", default="on"),
        Input("means", "What is true of each arm", _means_help, PRIMARY_MEANS, is_modelled, required=True),
        VISIT_MEANS,
        Input("shares", "Shares at each level", "Such as 0.2, 0.5, 0.3, for the control. Above, give "
              "0.5 for an arm that has its own.", SHARES, is_modelled),
        Input("dispersion", "Dispersion of a count", "k in the variance μ + k μ². It is 0 for Poisson.",
              by_endpoint_and_arm(_has("dispersion")), is_modelled),
        Input("exposure", "Exposure of a count", "In its own unit of time. Blank is the design's.",
              by_endpoint_and_arm(_has("exposure")), is_modelled),
        Input("data", "Pilot data", "Whole participants are resampled within each arm.", KEPT,
              lambda at: at("data")),
    ], more=[
        Input("recruitment_rate", "Recruitment rate", _time_help,
              blank=lambda at: "the design's" if is_paced(at) else "1"),
        Input("degrees_of_freedom", "Heavy tails", "Student's t with these degrees of freedom, such as 4.",
              when=lambda at: is_modelled(at) and any(map(has_sd, at.rows("endpoints"))), blank="none"),
        Input("apply_lower_limit", "An assay's limits", "Whether the means already allow for them.",
              choice({"": "Apply them", "no": "Already allowed for"}, parse=lambda text: False), _has_limits,
              derive=lambda scenario: "no" if scenario.get("apply_lower_limit") is False else ""),
        BY_VISIT_TICK,
        Input("delay", "Time until a value", "Blank is the design's, under Size and looks.", BY_VISIT),
        Input("event_delay", "Time until an event", "If events are known sooner than their absence.",
              each("endpoints", has_events)),
        Input("", "What follows differs by arm", "An arm left blank takes the figure for all arms.", TICK,
              name="by_arm", derive=_differs_by_arm),
        Input("missing", "Share missing", "Such as 0.1.", by_endpoint_and_arm()),
        Input("dropout.share", "Share who drop out", "Such as 0.15. Values not yet known are lost.", BY_ARM),
        Input("dropout.over", "They have left by", "A time from their enrolment.",
              when=lambda at: at.has("dropout.share"), blank="the longest delay"),
        Input("dropout.with_day", "The day of leaving", "A time to an event is censored there.",
              choice({"": "Is always given", "no": "Is given only if asked for"}, parse=lambda text: False),
              lambda at: at.has("dropout.share") and any(e.family.window(0) for e in at.rows("endpoints")),
              derive=lambda scenario: "" if (scenario.get("dropout") or {}).get("with_day", True) else "no"),
        Input("deviations", "Share with a major deviation", "Such as 0.1. The claims leave them out.", BY_ARM,
              lambda at: at.trial("population") == "per-protocol" or at.has("deviations")),
        *OVER_VISITS,
        Input("sd", "True standard deviation", "Blank is the design's.", by_endpoint_and_arm(has_sd),
              is_modelled),
        Input("drift.change", "Drift of the mean", "A ratio for a titre or a count, else a difference.",
              by_endpoint_and_arm(), is_modelled),
        Input("drift.over", "The drift builds up over", "So many participants.", WHOLE,
              lambda at: is_modelled(at) and at.has("drift.change"), blank="the whole trial"),
        Input("drift.at", "Or comes at once, after", "So many participants.", WHOLE,
              lambda at: is_modelled(at) and at.has("drift.change")),
        Input("added_arms", "Arms that join late", "After how many participants. Blank is from the start.",
              each("arms", lambda arm: not arm("control")),
              lambda at: in_cohorts(at) or bool(at.trial("max_arms"))),
        EXCLUSIONS,
        Input("early_end.at", "The sponsor ends enrolment after", "So many participants.", WHOLE,
              blank="never"),
        Input("early_end.if_strength", "But only with an arm this near", "At the latest look. 0.5 is half "
              "way to its boundary.", when=lambda at: at.has("early_end.at"), blank="always"),
        Input("early_end.wait", "Pending values are", "When the sponsor ends enrolment.",
              choice({"": "Awaited", "no": "Not awaited"}, parse=lambda text: False),
              lambda at: at.has("early_end.at"),
              derive=lambda scenario: "no" if (scenario.get("early_end") or {}).get("wait") is False else ""),
        Input("recruiter.prefers_by", "A recruiter prefers patients by", "In SDs, such as 0.2, after "
              "guessing the next arm.", when=is_modelled, blank="no preference"),
        Input("recruiter.favours", "The arms that they favour", "Default: all but the control.", KEPT,
              lambda at: at("recruiter.favours")),
        Input("correlation", "True correlation", "From −1 to 1. If all are blank, it is the design's.",
              CORRELATION, is_modelled),
        *BASELINE,
    ]),
    Group("study", "Scenarios that test the guarantee", note="These follow the design.", inputs=[
        Input("", "The null", "No arm is what the trial looks for.", TICK, name="null", default="on"),
        Input("", "The least favourable", "The truth lies on the very edge of a claim.", TICK, name="edges",
              default="on"),
    ]),
)

STUDY = (
    Group("study", "", [
        Input("runs", "Runs", "Of each design in each scenario. A protocol wants thousands.", WHOLE,
              default="1000", blank="1000"),
        Input("seed", "Seed", "The same seed gives the same figures.", WHOLE, blank="0"),
    ]),
    Group("study", "", [
        Input("sizing.probability", "Power wanted", "The chance of meeting the goal.", required=True,
              default="0.8"),
        Input("sizing.up_to", "Largest size to try", "In participants.", WHOLE, blank="4 times as many"),
    ]),
    Group("study", "", [
        Input("search.budget", "Most participants", "The budget.", WHOLE, is_staged,
              blank=lambda at: "4 times as many" if at("search.power") else "as many as now"),
        Input("search.power", "Power to reach", "Give one to find small designs that have it.",
              when=is_staged, blank="as much as can be had"),
    ]),
)
# fmt: on
