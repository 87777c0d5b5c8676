"""What a safety board reads, its recommendations, and the decisions on a look's advice."""

from fastapi import Response

from psitrial.certificates.documents.certificate import DecisionRecord
from psitrial.service.access.roles import Action
from psitrial.service.api.pages import Page
from psitrial.service.api.routing import Called, new_router, rule
from psitrial.service.api.trials import TRIAL
from psitrial.service.trials.reading import balance, safety
from psitrial.service.trials.running import advice, board, deciding
from psitrial.service.trials.running.board import Recommendation, RecommendationRequest
from psitrial.service.trials.running.conduct import TrialState
from psitrial.service.trials.running.deciding import DecisionRequest

router = new_router("Safety board")
_RECOMMENDATION = {"recommendation": "continue", "reason": "No concern at the second review"}
_DECISION = {"decision": "follow", "reason": "The board agrees"}


@router.get(f"{TRIAL}/safety", response_model=safety.Safety, openapi_extra=rule(Action.READ_ANALYSIS))
def read_safety(call: Called) -> Response:
    """Each arm's harms on all the data that has arrived, analysed or not. Reading it is an audited event."""
    return call.change(safety.read_safety)


@router.get(f"{TRIAL}/balance", response_model=balance.Balance, openapi_extra=rule(Action.READ_ANALYSIS))
def read_balance(call: Called) -> Response:
    """Each arm's participants in each stratum. Reading it is an audited event."""
    return call.change(balance.read_balance)


@router.post(
    f"{TRIAL}/recommendations",
    response_model=Recommendation,
    openapi_extra=rule(Action.RECOMMEND, _RECOMMENDATION),
)
def recommend(call: Called, request: RecommendationRequest) -> Response:
    """Record the board's recommendation. It changes nothing in the trial."""
    return call.change(lambda trial: board.recommend(trial, request))


@router.get(
    f"{TRIAL}/recommendations", response_model=Page[Recommendation], openapi_extra=rule(Action.READ_ANALYSIS)
)
def list_recommendations(call: Called) -> Response:
    """Oldest first."""
    return call.view(lambda trial: Page[Recommendation](items=board.recommendations(trial), next=None))


@router.post(f"{TRIAL}/decisions", response_model=TrialState, openapi_extra=rule(Action.STEER, _DECISION))
def decide(call: Called, request: DecisionRequest) -> Response:
    """Follow or overrule what a look advises. 409 unless the analysis has `advice`."""
    return call.change(lambda trial: deciding.decide(trial, request))


@router.get(
    f"{TRIAL}/decisions", response_model=Page[DecisionRecord], openapi_extra=rule(Action.READ_ANALYSIS)
)
def list_decisions(call: Called) -> Response:
    """Oldest first."""
    return call.view(lambda trial: Page[DecisionRecord](items=advice.decisions(trial), next=None))
