"""A backend's constructor arguments, any of which may be a secret."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from qexec.errors import InputError
from qexec.support.display import one_line

# So many characters in a row give a value away, even if the rest is cut off or escaped.
_TELLING = 6


class Arguments:
    """Keeps their values out of everything that is shown or stored."""

    def __init__(self, given: Mapping[str, Any] | None = None) -> None:
        self.given = dict(given or {})
        self._texts = [(name, text) for name, each in self.given.items() for text in _texts(each)]

    def shown(self, message: object) -> str:
        """The first line of an extension's message, with each value replaced by its name."""
        line = (str(message).strip().splitlines() or [type(message).__name__])[0]
        words = "".join(filter(str.isprintable, line[:1000])).split(" ")
        return one_line(" ".join(map(self._masked, words)))

    def _masked(self, word: str) -> str:
        for name, text in self._texts:
            runs = (word[at : at + _TELLING] for at in range(len(word) - _TELLING + 1))
            parts = (rf"(?<![^\W_]){re.escape(part)}(?![^\W_])" for part in text.split())
            if any(run in text for run in runs) or any(re.search(part, word) for part in parts):
                return f"<{name}>"
        return word

    def sealed(self, handle: str) -> str:
        """A handle for the journal. `unsealed` gives it back, from the same arguments."""
        for name, value in self.given.items():
            if isinstance(value, str) and len(value) >= _TELLING:
                handle = handle.replace(value, f"<option {name}>")
        return handle

    def unsealed(self, handle: str) -> str:
        def value(match: re.Match[str]) -> str:
            if match[1] not in self.given:
                raise InputError(f"To fetch its jobs, give --device-option {match[1]}=... again.")
            return str(self.given[match[1]])

        return re.sub(r"<option (\w+)>", value, handle)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, str | bytes | int | float) and not isinstance(value, bool):
        yield value.decode(errors="replace") if isinstance(value, bytes) else str(value)
