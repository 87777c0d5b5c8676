"""The sums that every fit of means, and every guard of one, starts from."""

from psitrial.engine.compiled import Floats, kernel


@kernel
def central_sums(values: Floats) -> tuple[float, float, float]:
    """The values' total, and the sums of their squares and of their cubes about their mean."""
    total = shift = squares = cubes = 0.0
    # From the first value, so that equal values have exactly no scatter.
    for place in range(len(values)):
        total += values[place]
        shift += values[place] - values[0]
    shift /= max(len(values), 1)
    for place in range(len(values)):
        left = values[place] - values[0] - shift
        squares += left * left
        cubes += left * left * left
    return total, squares, cubes
