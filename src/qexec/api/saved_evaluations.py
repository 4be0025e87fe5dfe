"""Keeping each evaluation with its run, so that a report can compare backends and devices."""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import Any

import numpy as np

from qexec.api.trained import Trained
from qexec.errors import ExecutionError
from qexec.formats.run_files import EvaluationFile
from qexec.formats.versions import read_as, write_stored
from qexec.support.display import printable, say
from qexec.training.run_folder import RunFolder

_FOLDER = "evaluations"


def save_evaluation(folder: RunFolder, trained: Trained, **facts: Any) -> None:
    """Each is a file of its own, so none needs a lock. A failure must not lose the scores."""
    now = datetime.now(UTC)
    stored = EvaluationFile(time=now.isoformat(timespec="seconds"), model=_mark(trained), **facts)
    name = f"{now:%Y%m%d-%H%M%S-%f}-{secrets.token_hex(3)}.json"
    try:
        write_stored(folder.path / _FOLDER / name, "evaluation", stored.model_dump())
    except ExecutionError as error:
        say(printable(f"This evaluation is not saved with its run. {error}"))


def saved_evaluations(folder: RunFolder, trained: Trained) -> list[EvaluationFile]:
    """Oldest first. Those of other weights, as from before the run was extended, are left out."""
    paths = sorted((folder.path / _FOLDER).glob("[0-9]*.json"))
    stored = (read_as(EvaluationFile, path, "evaluation", {}) for path in paths)
    return [each for each in stored if each.model == _mark(trained)]


def _mark(trained: Trained) -> str:
    return hashlib.sha256(np.asarray(trained.weights, "<f8").tobytes()).hexdigest()[:16]
