"""How each status looks everywhere. The colours are Okabe and Ito's, darkened, and each has a shape."""

from typing import NamedTuple

INK, MUTED, RULE, FEASIBLE = "#1c2733", "#586574", "#d9dee4", "#e7f3ee"
Outline = tuple[tuple[float, float], ...]
_TICK: Outline = ((-1, 0), (-0.6, 0.4), (-0.2, 0), (0.6, 0.9), (1, 0.5), (-0.2, -0.8), (-1, 0))


class Mark(NamedTuple):
    status: str
    label: str
    colour: str
    marker: str | Outline  # Matplotlib's
    glyph: str
    filled: bool  # only what is proven is
    meaning: str


# Status: label, colour, marker, the glyphs when proven and when not, and what it means. In the order shown.
_MARKS: dict[str, tuple[str, str, str | Outline, str, str]] = {
    "optimal": ("Optimal", "#0072b2", "*", "★☆", "unbeaten, up to the margins"),
    "acceptable": ("Acceptable", "#0072b2", _TICK, "✔✓", "it meets every constraint"),
    "undecided": ("Undecided", "#b87800", "o", "○○", "it has no status yet"),
    "covered": ("Covered", "#008a65", "D", "◆◇", "an optimal arm is about as good, or better"),
    "dominated": ("Dominated", "#66727f", "v", "▼▽", "another arm beats it"),
    "not-selected": ("Not selected", "#8a6a4f", "^", "△△", "nothing is claimed"),
    "infeasible": ("Infeasible", "#c84f00", "X", "✖✕", "it breaks a constraint"),
    "withdrawn": ("Closed", "#a8558a", "+", "++", "nothing is claimed"),
    "control": ("Control", INK, "s", "□□", "the comparator"),
}
STATUSES = list(_MARKS)


def mark_of(status: str, proven: bool) -> Mark:
    label, colour, marker, glyphs, meaning = _MARKS[status]
    solid, hollow = glyphs[0], glyphs[1]
    is_claim = solid != hollow
    if is_claim and not proven:
        return Mark(status, f"{label}, not proven", colour, marker, hollow, False, meaning)
    return Mark(status, label, colour, marker, solid, is_claim, meaning)
