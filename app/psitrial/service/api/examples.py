"""The bodies that the API's documentation shows. They are invented, and a test sends each of them."""

TRIAL = {
    "name": "Three doses (invented)",
    "arms": [{"name": "Low"}, {"name": "Middle"}, {"name": "High"}],
    "endpoints": [
        {"name": "igg", "type": "lognormal", "better": "higher", "sd": 0.8, "margin": 1.5},
        {"name": "tox", "type": "binary", "better": "lower", "margin": 0.1},
    ],
    "constraints": [{"endpoint": "tox", "at_most": 0.3, "tolerance": 0.05}],
    "goal": "cover",
    "cohort_size": 30,
    "max_participants": 900,
}
MAPPING = {"participant": "participant", "endpoints": {"igg": {"column": "igg", "missing": ["UNK"]}}}
ALLOCATION = {"participants": ["007", "008"], "site": "Leeds"}
OUTCOMES = {"outcomes": [{"participant": "007", "values": {"igg": 812.5, "tox": 0}}]}
OUTCOMES_CSV = "participant,igg,tox\n007,812.5,0\n"
AMENDMENT = {"reason": "More funding was granted", "max_participants": 1200}
CLOSE = {"reason": "Funding has ended", "wait": False}
PAUSE = {"reason": "The safety board is reviewing a serious adverse event"}
RESUME = {"reason": "The safety board recommends that the trial go on"}
CLOSE_ARM = {"arm": "High", "reason": "The safety board asked for a pause"}
REOPEN_ARM = {"arm": "High", "reason": "The safety board has reviewed the events"}
WITHDRAW = {"participant": "008", "category": "lost to follow-up", "reason": "Moved abroad"}
VOID = {"participant": "008", "reason": "Randomised in error"}
UNBLIND = {"participant": "007", "reason": "Serious adverse event"}
WEBHOOK = {"name": "An invented EDC", "url": "https://edc.example.org/psitrial", "role": "edc"}
TOKEN = {"name": "Trial statistician", "role": "statistician", "trials": []}
SIMULATION = {
    "trial": TRIAL,
    "scenarios": [
        {
            "name": "rising",
            "means": {
                "Low": {"igg": 400, "tox": 0.05},
                "Middle": {"igg": 1000, "tox": 0.1},
                "High": {"igg": 1200, "tox": 0.5},
            },
        }
    ],
    "runs": 20,
    "seed": 1,
}
COMPLEXITY = {
    "trial": {
        "name": "Three doses, exactly (invented)",
        "arms": TRIAL["arms"],
        "endpoints": [{"name": "igg", "type": "lognormal", "better": "higher", "sd": 0.8}],
        "max_participants": 900,
    },
    "scenario": {
        "name": "rising",
        "means": {"Low": {"igg": 400}, "Middle": {"igg": 700}, "High": {"igg": 1000}},
    },
}
