"""An HTTP client for load. It shares the server's cores, so it does as little as it can."""

import asyncio
import json
import re
import time
from collections import deque
from contextlib import nullcontext
from typing import Any, Self

_CONNECTIONS = 64
_IDLE_SECONDS = 2  # the server drops a connection after five


class LightClient:
    def __init__(self, port: int) -> None:
        self._port, self._places = port, asyncio.Semaphore(_CONNECTIONS)
        self._idle: deque[tuple[asyncio.StreamReader, asyncio.StreamWriter, float]] = deque()

    async def send(
        self, method: str, path: str, headers: dict[str, str], document: Any = None, *, queue: bool = True
    ) -> Any:
        body = b"" if document is None else json.dumps(document).encode()
        fields = {
            "Host": "127.0.0.1",
            "Content-Type": "application/json",
            "Content-Length": len(body),
        } | headers
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        async with self._places if queue else nullcontext():
            reader, writer = await self._connection()
            writer.write(f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode() + body)
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            self._idle.append((reader, writer, time.monotonic()))
        assert head.startswith(b"HTTP/1.1 200"), answer
        return json.loads(answer)

    async def _connection(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        while self._idle:
            reader, writer, used = self._idle.popleft()
            if time.monotonic() - used < _IDLE_SECONDS:
                return reader, writer
            writer.close()
        return await asyncio.open_connection("127.0.0.1", self._port)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for _, writer, _ in self._idle:
            writer.close()
