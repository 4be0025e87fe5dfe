"""lambeq's reader and parser objects in place of a reader's name."""

from collections.abc import Sequence
from typing import Any

from qexec.errors import InputError, import_extra
from qexec.text.diagram import Diagram
from qexec.text.lambeq_objects import is_like, read_diagram
from qexec.text.linear import LINEAR_READERS
from qexec.text.refusals import attempt

OWN_READER = "custom"


def reader_name(given: Any) -> str:
    """The name under which qexec has this reader itself, or else `OWN_READER`."""
    lambeq = import_extra("lambeq", "lambeq")
    if not isinstance(given, lambeq.Reader):
        raise InputError(
            f"--reader cannot be {given!r:.80}. Give a name, or an instance of lambeq's Reader."
        )
    alike = (name for name in LINEAR_READERS if is_like(given, getattr(lambeq, f"{name}_reader")))
    return next(alike, OWN_READER)


def read_by(reader: Any, sentences: Sequence[str | InputError]) -> list[Diagram | InputError]:
    """Each sentence's diagram by the user's reader, or why there is none."""
    texts = [sentence for sentence in sentences if isinstance(sentence, str)]
    try:  # A neural parser is much faster on a batch.
        batch = dict(zip(texts, reader.sentences2diagrams(texts), strict=True)) if texts else {}
    except Exception:  # Reading them one by one finds the lines at fault.
        batch = {}

    def read(text: str) -> Diagram:
        try:
            parsed = batch[text] if batch else reader.sentence2diagram(text)
        except Exception as error:
            raise InputError(f"{type(reader).__name__} failed: {error!r:.200}.") from error
        if parsed is None:
            raise InputError(f"{type(reader).__name__} cannot parse this sentence. Reword it.")
        return read_diagram(parsed)

    return attempt(read, sentences)
