"""Output that holds users' text, which must not be able to command the terminal."""

from typing import Any, TextIO

from psitrial.text import harmless


class Guarded:
    """Stands in for a stream, so that no command has to remember."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(harmless(text))
        return len(text)

    def isatty(self) -> bool:
        """So that libraries send no colours, whose codes would be spelt out."""
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
