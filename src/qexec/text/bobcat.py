"""Reading plain text with lambeq's Bobcat parser, from a local folder only."""

import json
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any

from qexec.errors import InputError, import_extra
from qexec.formats.versions import reading
from qexec.support.caching import recalled
from qexec.support.files import read_text
from qexec.support.limits import MAX_CIRCUIT_BYTES
from qexec.text.diagram import Diagram
from qexec.text.lambeq_objects import read_diagram
from qexec.text.refusals import attempt

_FILES = ("pipeline_config.json", "grammar.json", "config.json")


def read_bobcat(sentences: tuple[str, ...], folder: str) -> list[Diagram | InputError]:
    """Each sentence's diagram by the Bobcat model in `folder`, or why there is none."""
    path = Path(folder).resolve()
    _check_folder(path)
    files = ((file.name, file.stat()) for file in sorted(path.iterdir()) if file.is_file())
    return _read(sentences, path, tuple((name, s.st_size, s.st_mtime_ns) for name, s in files))


@recalled(mebibytes=32)  # Building a model and encoding its data read the same sentences.
def _read(
    sentences: tuple[str, ...], folder: Path, version: Hashable
) -> list[Diagram | InputError]:
    """`version` changes with the folder's files, so that a replaced model is loaded afresh."""
    parser = _parser(folder, version)
    return attempt(_diagram, parser.sentences2diagrams(list(sentences), suppress_exceptions=True))


def _diagram(parsed: Any) -> Diagram:
    if parsed is None:
        raise InputError("Bobcat cannot parse this sentence. Reword it, or use another --reader.")
    return read_diagram(parsed)


@lru_cache(maxsize=1)
def _parser(folder: Path, version: Hashable) -> Any:
    lambeq = import_extra("lambeq", "lambeq")

    class LocalBobcat(lambeq.BobcatParser):  # type: ignore[name-defined, misc]
        def _prepare_model_artifacts(self) -> None:
            """In lambeq, this is the one method that can download."""
            self.model_dir = folder

    try:
        return LocalBobcat(str(folder), verbose="suppress")
    except Exception as error:  # transformers, torch and lambeq each raise their own kinds.
        raise InputError(
            f"Cannot load Bobcat's model from {folder}: {error!r:.200}.\n"
            "It needs a complete folder, and transformers older than version 5."
        ) from error


def _check_folder(folder: Path) -> None:
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise InputError(
            f"{str(folder)!r} is not a Bobcat model folder: it has no {missing[0]}. qexec never "
            "downloads one. Give a local folder as --reader-model, or use another --reader."
        )
    # transformers offers to run the code that such an entry names.
    for path in folder.glob("*config.json"):
        with reading(path):
            names_code = "auto_map" in json.loads(read_text(path, MAX_CIRCUIT_BYTES))
        if names_code:
            raise InputError(f"{path} names code to run (auto_map). Use Bobcat's own model.")
