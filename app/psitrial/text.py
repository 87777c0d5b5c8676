"""Characters that cannot be seen, and those that change how other text is shown."""

import re

# Unicode's Default_Ignorable_Code_Point.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# After a letter or an emoji, joiners and variation selectors are part of its spelling, as in Persian.
_PASTED = re.compile(f"(?:(?<![^\x00-\x7f])|(?![\u200c\u200d\ufe00-\ufe0f])){_INVISIBLE.pattern}+")
_DIRECTION = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def visible(text: str) -> str:
    """For comparing: two texts that look alike but for invisible characters are the same."""
    return text if text.isascii() else _INVISIBLE.sub("", text)


def without_strays(text: str) -> str:
    """For storing: without the invisible characters that come with pasting."""
    return text if text.isascii() else _PASTED.sub("", text)


def harmless(text: str) -> str:
    """For showing: nothing in it can command a terminal, or reverse the text that follows."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", _DIRECTION.sub("", text))


# On every page and document of a trial for training. It is here so that the light client can say it too.
REHEARSAL = "REHEARSAL: this trial is for training only. Treat no one, and decide nothing, on its word."
