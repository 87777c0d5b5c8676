"""The stated limits. Input beyond one is refused before any work is done on it."""

ARMS = 500
ENDPOINTS = 100
ENDPOINTS_IN_CLAIMS = 10
CONSTRAINTS = 50
COVARIATES = 20
LEVELS = 200
VISITS = 12
PARTICIPANTS = 1_000_000
BODY_BYTES = 50_000_000
FILE_ROWS = 2_000_000
FILE_COLUMNS = 16_384
# A file is read no further once it has this many faults.
FILE_FAULTS = 100_000
WORKBOOK_UNPACKED_BYTES = 200_000_000
WORKBOOK_CELLS = 10_000_000
IDS_PER_ALLOCATION = 10_000
STAGED_ARMS = 20
# In a trial whose participants cannot all have every arm. Each arm is a bit of one number.
BARRING_ARMS = 50
# The sites, or other levels, that one arm's `eligible` may list.
ELIGIBLE_LEVELS = 1_000
# Besides the control. A closed test has a hypothesis for every set of them.
CLOSED_TEST_ARMS = 8
LOOKS = 20
SHAPES = 12
RATIO = 10
# Planned participants in an arm. Past this, two rates are compared by a large-sample test.
EXACT_TWO_ARMS = 600
# Of a design's boundaries, in cells of an exact test's table: about a minute of work.
BOUNDARY_CELLS = 60_000_000
# Of each design that a search tries. It tries up to about a hundred.
SEARCHED_BOUNDARY_CELLS = 6_000_000
# The last look is at most so many times the smallest stage.
SMALLEST_STAGE = 10_000
# Of a result with no control: only so many selected arms are compared with, as fit in this many rows.
CONTRASTS = 1_000
AMENDMENTS = 1_000
# Participants up to which an interim analysis has contrasts and a test for drift. A certificate always has.
READ_AT_INTERIM = 10_000
FEATURES = 50
# Under `concurrent`: pairs of arms × endpoints and weighted sums. Every look stores them.
PAIRED_SUMS = 250_000
# For the characteristic time T*: the ways in which an answer can be wrong, and the programs solved.
COMPLEXITY_CASES = 50_000
COMPLEXITY_PROGRAMS = 20_000
NAME_LENGTH = 200
REASON_LENGTH = 2_000
SCENARIOS = 100
COMPARED_DESIGNS = 20
RESAMPLED_ROWS = 100_000
RUNS = 1_000_000
# Of one simulation: runs × arms, and runs × arms × max_participants.
SIMULATED_ARMS = 20_000_000
SIMULATED_WORK = 20_000_000_000
# Below 2^53, so that squares cannot overflow and canonical JSON carries every value exactly.
MAGNITUDE = 1e15
DEVIATIONS = 50  # of one participant
WITHDRAWAL_REASONS = 20
# A reply lists this many faults and counts the rest.
LISTED_FAULTS = 200
COUNT = 100_000  # of one participant's events
DAYS = 36_500  # in a window, or in the trial
PAUSES = 1_000
CRITERIA = 50
