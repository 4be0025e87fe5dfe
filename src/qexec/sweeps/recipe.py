"""One run of a sweep, as a task that any machine can do."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from qexec.api.loading import load_trained
from qexec.api.predictor import Predictor
from qexec.api.runs import Run
from qexec.api.splits import Sources, load_splits
from qexec.api.starting import train
from qexec.backends.cluster import is_cancelled
from qexec.budget.forecast import Forecast
from qexec.datasets.description import as_text
from qexec.errors import BudgetError, ExecutionError, InputError
from qexec.options.keywords import FitKeywords
from qexec.support.arrays import jax_uses_float64
from qexec.support.display import say
from qexec.support.files import write_atomically
from qexec.support.imports import import_in_turn
from qexec.support.limits import MAX_MODEL_BYTES, check_limit
from qexec.sweeps.digest import digest
from qexec.training.run_folder import MODEL_FILE, RunFolder

_FILE_OPTIONS = "circuit", "lexicon", "init"


def loaded_arguments(
    sources: Sources, init: Any, options: FitKeywords, aloud: bool
) -> dict[str, Any]:
    """The arguments of `train`, with data in place of file names. Each run holds out its own."""
    start = init = init.model if isinstance(init, Run) else init
    if isinstance(init, str | os.PathLike):
        start = load_trained(init, options.get("angles"))
        init = Path(init, MODEL_FILE) if Path(init).is_dir() else init
    start = start if isinstance(start, Predictor) else None
    splits, _, read = load_splits(
        sources, {"holdout": 0, "task": options.get("task")}, start, aloud
    )
    if aloud:
        say(as_text(read))
    given: dict[str, Any] = {
        name: splits[name] for name in ("test", "validation") if name in splits
    }
    if sources.is_builtin and sources.test is None:
        del given["test"]
    if sources.is_builtin and sources.sample_weight is not None:
        given["sample_weight"] = sources.sample_weight
    return given | {"data": sources.data if sources.is_builtin else splits["train"], "init": init}


@dataclass(frozen=True)
class Recipe:
    """All that a run needs but its seed, on a machine that may not have the user's files."""

    arguments: dict[str, Any]
    files: dict[str, bytes]
    float64: bool

    @classmethod
    def of(cls, data: Mapping[str, Any], options: Mapping[str, Any]) -> "Recipe":
        arguments, files = {**data, **options}, {}
        for name in _FILE_OPTIONS:
            if isinstance(path := arguments.get(name), str | os.PathLike):
                try:
                    check_limit(Path(path).stat().st_size, MAX_MODEL_BYTES, f"bytes in {path}")
                    files[name] = Path(path).read_bytes()
                except OSError as error:
                    raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        return cls(arguments, files, jax_uses_float64())

    def fingerprint(self) -> str:
        """Equal for recipes that give equal runs. Files count by their content."""
        return digest([self.arguments | self.files, self.float64])

    def forecast(self, seed: int) -> Forecast:
        """Also the check of every option against the data, the model and the backend."""
        return cast(Forecast, train(**self.arguments, seed=seed, dry_run=True))

    def run(self, seed: int) -> dict[str, bytes]:
        """The files of the run folder."""
        with TemporaryDirectory(prefix="qexec-") as scratch, self._precision():
            copies = {n: Path(scratch, n, Path(self.arguments[n]).name) for n in self.files}
            for name, path in copies.items():
                write_atomically(path, self.files[name])
            out = Path(scratch, "run")
            arguments: dict[str, Any] = self.arguments | copies
            try:
                train(**arguments, seed=seed, out=out, callback=_stop_if_cancelled)
            except BaseException as error:
                error.__notes__ = []  # They tell how to resume a folder that is about to go.
                if not isinstance(error, BudgetError) or not (out / "run.json").exists():
                    raise
            if "init" in copies:  # Reports group runs by it, so it must not name the copy.
                folder = RunFolder(out)
                named = {"init": str(self.arguments["init"])}
                folder.write_run(folder.read_run().model_copy(update=named))
            return {file.name: file.read_bytes() for file in out.iterdir()}

    def _precision(self) -> AbstractContextManager[object]:
        """That of the process that made the recipe."""
        if self.float64 == jax_uses_float64():
            return nullcontext()
        context: AbstractContextManager[object] = import_in_turn("jax").enable_x64(self.float64)
        return context


def _stop_if_cancelled(progress: object) -> None:
    if is_cancelled():
        raise ExecutionError("The sweep was cancelled.")
