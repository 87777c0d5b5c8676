"""How hard each arm is to classify (Kone 2025, Lemma 2.1.2). Means are [arm, endpoint], in SDs."""

import numpy as np

from psitrial.engine.compiled import Floats


def leads(means: Floats) -> Floats:
    """[i, j]: M(i, j), arm i's largest lead over arm j; negative if j is better on every endpoint.

    Infinite on the diagonal, so that no arm is its own nearest rival.
    """
    lead = np.full((len(means), len(means)), -np.inf)
    for column in means.T:
        np.maximum(lead, column[:, None] - column, out=lead)
    np.fill_diagonal(lead, np.inf)
    return lead


def gaps(means: Floats) -> Floats:
    """Δ by arm: zero where a tie decides its class, and infinite for an arm that is alone."""
    return gaps_from(leads(means))


def gaps_from(lead: Floats) -> Floats:
    beaten_by = -lead.min(axis=1)
    # The last term is the rival's gap. Section 2.2.1 misprints it as the arm's own.
    clear_by = np.minimum(lead, np.maximum(lead.T, 0) + np.maximum(beaten_by, 0)).min(axis=1)
    return np.asarray(np.maximum(beaten_by, clear_by) + 0.0)
