"""Keeping a run and its paid jobs together, so that none is sent twice."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from qexec.api.loading import load_trained
from qexec.api.trained import Trained
from qexec.errors import InputError
from qexec.formats.run_files import RunFile
from qexec.providers.request_store import journals_with
from qexec.support.wording import call_text
from qexec.training.problem import Split
from qexec.training.run_folder import RunFolder

# Someone who changes only these is having another try at the same run.
_OF_SPENDING = {
    "steps", "max_shots", "max_qpu_seconds", "max_jobs", "instance", "journal", "mode", "tiles",
    "shots", "eval_shots", "batch_size", "directions", "perturbation", "max_steps",
    "least_gain", "good_cost", "flat_steps", "row_groups", "warm_up",
}  # fmt: skip


def own_journal(folder: RunFolder) -> Path:
    return folder.path / "journal.jsonl"


def relative_journal(folder: RunFolder, journal: Path | None) -> str | None:
    with suppress(ValueError):  # On Windows, no path leads to another drive.
        return os.path.relpath(journal.resolve(), folder.path.resolve()) if journal else None
    return None


def last_journal(folder: RunFolder, stored: RunFile) -> Path | None:
    return (folder.path / stored.relative_journal).resolve() if stored.relative_journal else None


def found_journal(folder: RunFolder, stored: RunFile) -> Path:
    """The journal that a run named: where it was, or where it went along with the run."""
    named = Path(str(stored.options["journal"]))
    places = [named, last_journal(folder, stored) or named]
    if not (found := [path.resolve() for path in places if path.is_file()]):
        if stored.id:
            return named  # The backend will miss the run's mark in it, if it keeps a journal.
        raise InputError(
            f"This run's journal {named} is gone, and paid jobs would be sent again without it. "
            "Name its new place with --journal."
        )
    return max(found, key=lambda path: path.stat().st_size)  # A copy may have fallen behind.


def refuse_twin(folder: RunFolder, new: RunFile, trained: Trained, train: Split) -> None:
    """Repeating a killed command must not pay again for the jobs of its first run."""
    for path in sorted(folder.path.parent.glob("*/run.json")):
        other = RunFolder(path.parent)
        with suppress(InputError):
            stored = other.read_run()
            if other.results() or _purpose(stored) != _purpose(new) or not _has_jobs(other, stored):
                continue
            theirs = load_trained(other.path)
            same = _untrained(theirs) == _untrained(trained)
            if same and _same_rows(other.read_splits(theirs.takes)["train"], train):
                break
    else:
        return
    raise InputError(
        f"{other.path} is the same run, unfinished and with paid jobs. Continue it with "
        f"{call_text('resume', other.path)}, or pass --out to start another."
    )


def _untrained(trained: Trained) -> dict[str, object]:
    return trained.stored().model_dump(include={"task", "model", "cost"})


def _purpose(run: RunFile) -> dict[str, object]:
    """By what the options come to, so that spelling out a default changes nothing."""
    options = run.options | dict(run.plan) | {"cost": None, "holdout": None, "scored_rows": None}
    return {k: v for k, v in options.items() if v and k not in _OF_SPENDING}


def _has_jobs(folder: RunFolder, stored: RunFile) -> bool:
    journal = found_journal(folder, stored) if "journal" in stored.options else own_journal(folder)
    places = [journal, last_journal(folder, stored) or journal]
    mentioning = journals_with([stored.id], places) if stored.id else filter(Path.is_file, places)
    sent = any(b'"event":"intent"' in path.read_bytes() for path in mentioning)
    return sent or folder.read_checkpoint().spent.jobs > 0


def _same_rows(a: Split, b: Split) -> bool:
    ours, theirs = (split.encoded.rows.data | split.encoded.rows.common for split in (a, b))
    shared = (np.array_equal(ours[name], theirs[name]) for name in ours.keys() & theirs.keys())
    weighed = np.array_equal(np.asarray(a.weights), np.asarray(b.weights))
    return np.array_equal(a.targets, b.targets) and weighed and all(shared)
