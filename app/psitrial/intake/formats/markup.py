"""XML as a stream of events, with no document type and therefore no entities."""

from typing import IO
from xml.parsers import expat

from psitrial.errors import Invalid

DEPTH = 100
TOO_DEEP = f"the file's XML is nested more than {DEPTH} deep"


class Walker:
    """Subclasses hear of each element by its local name, and keep only what they need."""

    def __init__(self) -> None:
        self.depth = 0
        self._text: list[str] = []

    def start(self, namespace: str, name: str, attributes: dict[str, str]) -> None:
        """An attribute in a namespace is keyed by the namespace, a space and its name."""

    def end(self, namespace: str, name: str) -> None:
        pass

    def listen(self) -> None:
        """Keep the text from here until `heard` is called."""
        self._text = []
        self._parser.CharacterDataHandler = self._text.append

    def heard(self) -> str:
        self._parser.CharacterDataHandler = None
        return "".join(self._text)

    @property
    def line(self) -> int:
        return self._parser.CurrentLineNumber

    def walk(self, source: IO[bytes], charset: str | None = None) -> None:
        parser = self._parser = expat.ParserCreate(charset, namespace_separator=" ")
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = _refuse_doctype
        parser.StartElementHandler = self.opened
        parser.EndElementHandler = self.closed
        try:
            # Large pieces, because older versions of Expat scan an unfinished tag again with each piece.
            while piece := source.read(8_000_000):
                parser.Parse(piece)
            parser.Parse(b"", True)
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise Invalid(f"the file's XML is damaged, or not in the charset it names: {error}") from None

    def opened(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth > DEPTH:
            raise Invalid(TOO_DEEP)
        namespace, _, name = tag.rpartition(" ")
        self.start(namespace, name, attributes)

    def closed(self, tag: str) -> None:
        namespace, _, name = tag.rpartition(" ")
        self.end(namespace, name)
        self.depth -= 1


def _refuse_doctype(*_: object) -> None:
    raise Invalid("XML entities are not expanded; remove the DOCTYPE declaration")
