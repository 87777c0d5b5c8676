"""What a search for a design found, in words, for the page, the terminal and a notebook."""

from collections.abc import Callable, Iterator
from string import ascii_uppercase

from psitrial.definition.phrases import counted, listed, number, percent
from psitrial.reports.plots.canvas import Plot
from psitrial.reports.plots.studies import trade_offs
from psitrial.reports.presenting import Cell
from psitrial.simulations.report import Average, Chance, DesignFound, SearchReport

_AMPLE = 0.99  # power
_CHOICES = {
    "looks": "Looks are the participants in an arm by each analysis.",
    "ratios": "Each arm enrols that number times its ratio.",
    "keep": "Keep is the most candidates that go on after each interim look.",
    "spending": "A higher spending exponent saves more of δ for the last look.",
    "futility": "Futility is the predictive probability of success below which an arm closes.",
}


def _chance(chance: Chance | None) -> Cell | None:
    return Cell(f"{chance.rate:.1%}", f"± {100 * chance.rate_error:.1f}") if chance else None


def _average(average: Average | None) -> Cell | None:
    return Cell(f"{average.mean:,.1f}", f"± {average.mean_error:,.1f}") if average else None


_COLUMNS: dict[str, Callable[[DesignFound], Cell | None]] = {
    "Power": lambda design: _chance(design.power),
    "Right answer": lambda design: _chance(design.right),
    "Finds all": lambda design: _chance(design.finds_all),
    "False claim": lambda design: _chance(design.false_claim),
    "Expected size": lambda design: _average(design.expected_size),
    "Largest size": lambda design: Cell(f"{design.max_participants:,}", ""),
    "Duration": lambda design: _average(design.duration),
}


def lettered(search: SearchReport) -> dict[str, DesignFound]:
    """The present design is A."""
    return dict(zip(ascii_uppercase, [search.present, *search.designs], strict=False))


def columns(search: SearchReport) -> dict[str, list[Cell]]:
    """By heading, a cell for each design. A measure that the scenarios cannot give is left out."""
    designs = lettered(search).values()
    cells = {heading: list(filter(None, map(cell, designs))) for heading, cell in _COLUMNS.items()}
    return {heading: column for heading, column in cells.items() if column}


def texts(search: SearchReport, between: str = " ") -> dict[str, list[str]]:
    """The same, where a cell is one string."""
    return {
        heading: [f"{cell.mean}{between}{cell.interval}".strip() for cell in cells]
        for heading, cells in columns(search).items()
    }


def plots(search: SearchReport) -> list[Plot]:
    return trade_offs(lettered(search), search.power)


def asked(search: SearchReport) -> str:
    if search.power:
        return f"for {percent(search.power)} power"
    return f"of up to {counted(search.budget, 'participant')}"


def has_better(search: SearchReport) -> bool:
    """Whether design B answers what was asked better than design A does. If not, it only costs less."""
    if not search.designs:
        return False
    present, first = search.present, search.designs[0]
    if present.max_participants > search.budget:
        return True
    if search.power and present.power.rate >= search.power:
        return first.power.rate >= search.power and first.max_participants < present.max_participants
    return first.power.rate > present.power.rate


def verdict(search: SearchReport) -> Iterator[str]:
    present, wanted = search.present, search.power

    def does(design: DesignFound) -> str:
        power, right = f"{design.power.rate:.0%}", f"{design.right.rate:.0%}"
        return (
            f"a power of {power}{'' if right == power else f' ({right} for a right answer)'} with up to "
            f"{design.max_participants:,} participants, and {number(design.expected_size.mean)} on average"
        )

    is_within = [each for each in lettered(search).values() if each.max_participants <= search.budget]
    if wanted and all(design.power.falls_short_of(wanted) for design in is_within):
        yield (
            f"No design of up to {search.budget:,} participants was confirmed to have {percent(wanted)} "
            "power. Allow more participants, or use more runs if it was close."
        )
    elif not search.designs:
        yield f"The search found no design {asked(search)} that is materially better than design A."
    elif not has_better(search):
        more = "is smaller" if wanted and present.power.rate >= wanted else "has more power"
        yield f"The search found no design {asked(search)} that {more} than design A."
    if search.designs:
        yield f"Design B has {does(search.designs[0])}."
        if not wanted and search.designs[0].power.rate >= _AMPLE:
            yield "That budget is more than these scenarios need. Ask for a power, to find a smaller trial."
    is_over = " That is over the budget." if present.max_participants > search.budget else ""
    yield f"Design A, from which the search began, has {does(present)}.{is_over}"


def price(search: SearchReport, design: DesignFound) -> str:
    if design is search.present:
        return "The design that the search began from."
    is_short = design.power.rate < (search.power or 0)
    short = [f"Its power came out below {percent(search.power or 0)}."] if is_short else []
    return " ".join([*short, *design.gives_up]) or "It gives up nothing that these scenarios show."


def key(search: SearchReport) -> list[str]:
    """Two paragraphs: the words in the designs' names, and the columns."""
    used = " ".join(design.choices for design in lettered(search).values())
    return [" ".join(meaning for word, meaning in _CHOICES.items() if word in used), _columns_key(search)]


def _columns_key(search: SearchReport) -> str:
    hoped, present = listed([f"“{name}”" for name in search.scenarios]), search.present
    where = f"the least under {hoped}" if len(search.scenarios) > 1 else f"under {hoped}"
    finds_all = " Finds all is the chance of showing every acceptable arm, where there are several."
    are = "and the duration are averages" if present.duration else "is an average"
    return (
        f"Power is the chance of meeting the goal, rightly or wrongly. It and the chance of a right answer "
        f"are {where}.{finds_all if present.finds_all else ''} False claim is the highest rate in any "
        f"scenario. The expected size {are} over the scenarios, leaving out any least favourable ones. The "
        f"search tried {counted(search.designs_tried, 'design')} in {counted(search.search_runs, 'run')}, "
        "and every figure here comes from fresh runs."
    )
