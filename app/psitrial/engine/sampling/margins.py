"""The counts that a randomiser needs. Minimisation needs few, however many its strata are."""

from psitrial.engine.parts import Design
from psitrial.engine.sampling.strata import Stratum

# No level has this code, so a count under it is in no one's balance.
_ANY = -1.0


def counted_in(design: Design, stratum: Stratum) -> list[Stratum]:
    """To count a participant once in each of these gives the same draws as to count them in their stratum.

    Minimisation balances each factor by itself, so it has one for each factor, with the others left open.
    """
    if design.randomisation != "minimisation":
        return [stratum]
    blank = (_ANY,) * len(stratum)
    return [(*blank[:factor], level, *blank[factor + 1 :]) for factor, level in enumerate(stratum)]
