"""Paged lists."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query, Request
from pydantic import BaseModel, Field

T = TypeVar("T")
After = Annotated[int, Query(ge=0, lt=2**31, description="Where the last page ended.")]
Limit = Annotated[int, Query(ge=1, le=1_000)]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(description="The URL of the next page.")


def page(request: Request, items: Sequence[Any], limit: int, cursor: Callable[[Any], int | str]) -> Page[Any]:
    """From up to `limit` + 1 items; the extra one shows that there is a further page."""
    following = None
    if len(items) > limit:
        # Relative, so that it is right behind any proxy.
        query = request.url.include_query_params(after=cursor(items[limit - 1]), limit=limit).query
        following = f"{request.url.path}?{query}"
    return Page[Any](items=list(items[:limit]), next=following)
