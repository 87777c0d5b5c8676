"""Candidate shapes as one line of text: each a model and its guesses, such as "linear; emax 4"."""

from itertools import takewhile
from typing import Any

from psitrial.definition.phrases import counted, listed
from psitrial.engine.dose_response.shapes import MODELS, guesses_of
from psitrial.service.web.design.form import typed
from psitrial.service.web.design.form.inputs import At, Document, Kind

SHAPES_HELP = "Such as linear; emax 4; sigmoid-emax 20 3; quadratic 28; exponential 20."
_GUESSES: dict[str, list[str]] = {model: [kind.name for kind in guesses_of(model)] for model in MODELS}


def _shape(text: str) -> Document:
    words = text.lower().split()
    name = list(takewhile(lambda word: word[0].isalpha(), words))
    model, rest = "-".join(name), words[len(name) :]
    if model not in _GUESSES:
        raise ValueError(f"begin each shape with {listed(list(_GUESSES), word='or')}, and put ; between them")
    names, guesses = _GUESSES[model], [typed.number(part.rstrip(",")) for part in rest]
    if len(guesses) != len(names):
        wanted = f"{counted(len(names), 'number')}, its {listed(names)}" if names else "no number"
        raise ValueError(f"{model} takes {wanted}; put ; between the shapes")
    return {"model": model, **dict(zip(names, guesses, strict=True))}


def _text(at: At, shapes: Any) -> str:
    return "; ".join(
        " ".join(typed.text_of(shape[field]) for field in ("model", *_GUESSES[shape["model"]]))
        for shape in shapes
    )


SHAPES = Kind("text", lambda text: [_shape(part) for part in text.split(";") if part.strip()], unpack=_text)
