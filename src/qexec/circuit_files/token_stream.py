"""Reading a text token by token, for the parsers of angles and of OpenQASM."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from qexec.errors import InputError

_Read = TypeVar("_Read")


class TokenStream:
    """The tokens of a text, with one of look-ahead. `pattern`'s first group is a token."""

    next = ""
    position = 0
    """Where the next token begins."""
    offset = 0
    """Where the token taken last begins."""

    def __init__(self, text: str, pattern: re.Pattern[str]) -> None:
        self._text, self._pattern = text, pattern
        self.go_to(0)

    def go_to(self, position: int) -> None:
        self._matches = self._from(position)
        self.take()

    def _from(self, position: int) -> Iterator[re.Match[str]]:
        return (match for match in self._pattern.finditer(self._text, position) if match[1])

    @property
    def following(self) -> str:
        """The token after the next."""
        return next((match[1] for match in self._from(self.position + len(self.next))), "")

    def since(self, offset: int) -> str:
        return self._text[offset : self.position]

    def take(self) -> str:
        taken, match = self.next, next(self._matches, None)
        self.offset = self.position
        self.next, self.position = (match[1], match.start()) if match else ("", self.position)
        return taken

    def accept(self, *options: str) -> str:
        return self.take() if self.next in options else ""

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def closed(self, read: _Read, end: str) -> _Read:
        """What has just been read, once the token that ends it has been taken too."""
        self.expect(end)
        return read

    def unexpected(self, wanted: str) -> InputError:
        found = repr(self.next[:40]) if self.next else "the end"
        return InputError(f"expected {wanted}, and found {found}.")

    def listed(self, item: Callable[[], _Read]) -> list[_Read]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items
