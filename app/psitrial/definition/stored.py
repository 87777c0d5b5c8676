"""The stored form of a definition: how it is written, hashed and read back."""

import hashlib
from types import UnionType
from typing import Annotated, Any, ClassVar, Self, Union, get_args, get_origin

import rfc8785
from pydantic import BaseModel

from psitrial.definition.fields import Model


class Stored(Model):
    """A field at its default is left out, so that adding a field moves no hash and no fingerprint."""

    # The first format wrote these even at their defaults. Never add to them.
    SPELT_OUT: ClassVar[tuple[str, ...]] = ()

    def plain(self) -> dict[str, Any]:
        """The form that is stored, hashed and signed."""
        fields = type(self).model_fields
        return {
            name: _written(value)
            for name, value in self
            if value is not None and (name in self.SPELT_OUT or value != fields[name].default)
        }

    @classmethod
    def restored(cls, document: dict[str, Any]) -> Self:
        """What was admitted once is read as it stands: a stricter check must not lock anyone out."""
        return _built(cls, document)  # type: ignore[no-any-return]


def digest(document: Any) -> str:
    """SHA-256 of a JSON document in its canonical form (RFC 8785)."""
    return hashlib.sha256(rfc8785.dumps(document)).hexdigest()


def _written(value: Any) -> Any:
    if isinstance(value, Stored):
        return value.plain()
    assert not isinstance(value, BaseModel), "every part of a definition is Stored"
    if isinstance(value, dict):
        return {key: _written(item) for key, item in value.items()}
    return [_written(item) for item in value] if isinstance(value, list) else value


def _built(kind: Any, value: Any) -> Any:
    """`value` with its objects made into the models that the annotation names, and no check run."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _built(parts[0], value)
    if origin in (Union, UnionType):
        return next((built for part in parts if (built := _built(part, value)) is not value), value)
    if origin is list and isinstance(value, list):
        return [_built(parts[0], item) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: _built(parts[1], item) for key, item in value.items()}
    if isinstance(kind, type) and issubclass(kind, BaseModel) and isinstance(value, dict):
        fields = kind.model_fields
        return kind.model_construct(
            **{key: _built(fields[key].annotation, item) for key, item in value.items()}
        )
    return value
