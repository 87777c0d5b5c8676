"""Sending an HTTP request again, a bounded number of times, when its failure may pass."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from time import sleep

import httpx

PASSING = (408, 429, 500, 502, 503, 504)
LONGEST_WAIT = 30.0


@dataclass(frozen=True)
class Retries:
    attempts: int = 5
    first_wait: float = 0.5

    def send(
        self,
        request: Callable[[], httpx.Response],
        is_garbled: Callable[[httpx.Response], bool] = lambda response: False,
    ) -> httpx.Response:
        """The last attempt's response or error is the caller's. The request must be safe to repeat."""
        for attempt in range(self.attempts - 1):
            # Jittered, so that clients that failed together do not return together.
            wait = self.first_wait * 2**attempt * random.uniform(0.5, 1)
            try:
                response = request()
            except httpx.TransportError:
                pass
            else:
                if response.status_code not in PASSING and not is_garbled(response):
                    return response
                asked = response.headers.get("retry-after", "")
                wait = max(wait, float(asked)) if asked.isdecimal() else wait
            sleep(min(wait, LONGEST_WAIT))
        return request()


def http_url(text: str) -> httpx.URL | None:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        return None
    return url if url.scheme in ("http", "https") and url.host else None
