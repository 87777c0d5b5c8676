"""How units are spelt, and the unit that a heading, a label or a parameter's name states."""

import re
from functools import lru_cache

from psitrial.definition.fields import folded

USUAL_UNIT = re.compile(
    r".+/([mudn]?l|mm3|kg|g|m2|m?mol|min|h|day|s)|%|[kmunpdc](g|l|m|mol)|[mk]?iu|lb|oz|inch|ft|mmhg|kpa|°[cf]|bpm"
    r"|ms|minutes|hours|days|weeks|months|years"
)
TIME_UNITS = {
    "minutes": "mins?|minutes?",
    "hours": "h|hrs?|hours?",
    "days": "d|days?",
    "weeks": "w|wks?|weeks?",
    "months": "m|mos?|mths?|mnths?|months?",
    "years": "y|yrs?|years?",
}
_SPELLINGS = {"kg": "kgs|kilos?|kilograms?", "lb": "lbs|pounds?", "inch": "in|inches"} | TIME_UNITS
_BRACKETED = re.compile(r"[(\[](?:in )?([^()\[\]]+)[)\]]")
# Few endings are surely units: `sbp_min` is no time.
_ENDING = re.compile(r"[ _.,](?:(kg|lbs?|cm|inches|mmhg|kpa)|([munp]?(?:g|mol))[ _./]?([dm]?l))$")
_LONG = "minutes|hours|days|weeks|months|years"
_TIME = re.compile(
    rf"(?:^|\bin |[,_.(] ?)(?P<first>{_LONG})(?![a-z])|(?P<last>{_LONG})$"
    r"|(?:^|[_.])(?P<short>hour|day|week|month|year|hrs?|wks?|m|mos?|mths?|yrs?)$"
)
# These say when, and not in what: `os_12_months`, `6-month PFS`. But PFS2 is a name.
_SPAN = re.compile(r"(?<![a-z\d])\d+[ _.-][a-z]+|\d[a-z]+")


@lru_cache(maxsize=256)
def plain_unit(unit: str) -> str:
    # A laboratory writes micro in three ways.
    text = folded(unit).replace("μ", "u").replace(" ", "").replace("mcg", "ug")
    return next((name for name, spellings in _SPELLINGS.items() if re.fullmatch(spellings, text)), text)


@lru_cache(maxsize=256)
def unit_in(name: str, *, is_time: bool) -> str:
    """As in `Weight (kg)`, `glucose_mg_dl` or, of a time to an event, `Months to relapse`."""
    text = folded(name)
    for unit in reversed(_BRACKETED.findall(text)):
        if plain_unit(unit) in TIME_UNITS if is_time else USUAL_UNIT.fullmatch(plain_unit(unit)):
            return str(unit)
    if is_time:
        found = _TIME.search(_SPAN.sub("0", text))
        return found["first"] or found["last"] or found["short"] if found else ""
    found = _ENDING.search(text)
    return found[1] or f"{found[2]}/{found[3]}" if found else ""
