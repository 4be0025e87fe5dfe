"""The files of a run. Every one is replaced whole, or only appended to."""

import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from qexec.budget.usage import Usage
from qexec.circuits.stored_templates import template_from_json, template_to_json
from qexec.errors import ExecutionError, InputError
from qexec.formats.run_files import (
    RESULTS_MIGRATIONS,
    RUN_MIGRATIONS,
    CheckpointFacts,
    MetricsLine,
    ResultsFile,
    RunFile,
    StoredChange,
    StoredPlan,
    StoredUsage,
    migrated_templates,
)
from qexec.formats.versions import FORMAT_VERSION, read_as, reading, write_stored
from qexec.models.model import Encoded, Rows
from qexec.support.arrays import Array
from qexec.support.files import PathLike, write_atomically
from qexec.support.wording import call_text
from qexec.training.plan import Change, Plan
from qexec.training.problem import Split
from qexec.training.state import Best, Progress, TrainState

MODEL_FILE = "model.json"
_LOCK = "lock"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def existing(cls, run: PathLike) -> Self:
        """From the folder, or the model file in it."""
        folder = cls(Path(run).parent if Path(run).is_file() else Path(run))
        if not (folder.path / "run.json").is_file():
            raise InputError(f"{run} is not a run folder: it has no run.json.")
        return folder

    @classmethod
    @contextmanager
    def new(cls, out: PathLike | None, name: str) -> Iterator[Self]:
        """Claim and lock `out`, or a free name under `runs`. A folder left unused is removed."""
        path = Path(out) if out is not None else None
        existed = path is not None and path.exists()
        try:
            folder = cls(path or _free_name(name))
            folder.path.mkdir(parents=True, exist_ok=True)
            folder.check_unused()
        except OSError as error:
            raise InputError(
                f"Cannot make the run folder {error.filename}: {error.strerror}."
            ) from error
        try:
            with folder.locked():
                folder.check_unused()
                yield folder
        finally:
            if not existed and {file.name for file in folder.path.iterdir()} <= {_LOCK}:
                (folder.path / _LOCK).unlink(missing_ok=True)
                folder.path.rmdir()

    def check_unused(self) -> None:
        if any(file.name != _LOCK for file in self.path.iterdir()):
            raise InputError(
                f"{self.path} is not empty, and is never overwritten. "
                f"Choose another --out, or continue the run with {call_text('resume', self.path)}."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Another process is writing {self.path}. Wait, or stop it.") from None
        except OSError as error:
            raise InputError(f"Cannot write in {self.path}: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

    @property
    def model_file(self) -> Path:
        return self.path / MODEL_FILE

    def write_run(self, run: RunFile) -> None:
        write_stored(self.path / "run.json", "run", run.model_dump())

    def read_run(self) -> RunFile:
        return read_as(RunFile, self.path / "run.json", "run", RUN_MIGRATIONS)

    def write_plan(self, plan: Plan, changes: Sequence[Change]) -> None:
        self.write_run(self.read_run().model_copy(update=stored_plan(plan, changes)))

    def write_results(self, results: ResultsFile) -> None:
        write_stored(self.path / "results.json", "results", results.model_dump())

    def results(self) -> ResultsFile | None:
        path = self.path / "results.json"
        return read_as(ResultsFile, path, "results", RESULTS_MIGRATIONS) if path.exists() else None

    def forget_results(self) -> None:
        (self.path / "results.json").unlink(missing_ok=True)

    def write_splits(self, splits: Mapping[str, Split]) -> None:
        """The encoded data, so that resuming needs neither the user's files nor a parser."""
        arrays: dict[str, Any] = {}
        templates = {}
        for name, ((own, rows), targets, weights) in splits.items():
            templates[name] = [template_to_json(template) for template in own]
            arrays |= {f"{name}/labels": targets, f"{name}/shapes": rows.shapes}
            arrays |= {} if weights is None else {f"{name}/weights": weights}
            arrays |= {f"{name}/data/{key}": array for key, array in rows.data.items()}
            arrays |= {f"{name}/common/{key}": array for key, array in rows.common.items()}
        self._write_arrays("data.npz", templates, arrays)

    def read_splits(self, takes: Callable[[Array], bool]) -> dict[str, Split]:
        """`takes` says whether targets can be the model's."""
        splits = {}
        with self._arrays("data.npz") as (facts, version, arrays):
            for name, stored in migrated_templates(facts, version).items():
                data, common = (
                    {k.removeprefix(prefix): arrays[k] for k in arrays if k.startswith(prefix)}
                    for prefix in (f"{name}/data/", f"{name}/common/")
                )
                own, targets = tuple(map(template_from_json, stored)), arrays[f"{name}/labels"]
                rows = Rows(arrays[f"{name}/shapes"], data, common)
                weights = arrays.get(f"{name}/weights")
                if (
                    {len(array) for array in (rows.shapes, *data.values())} != {len(targets)}
                    or not takes(targets)
                    or not (weights is None or _are_weights(weights, len(targets)))
                    or not np.isin(rows.shapes, range(max(len(own), 1))).all()
                ):
                    raise ValueError("its rows do not fit each other or the model")
                splits[name] = Split(Encoded(own, rows), targets, weights)
            return {"train": splits["train"]} | splits

    def write_checkpoint(self, state: TrainState, history: Sequence[Progress]) -> None:
        """Metrics go first. Lines past the checkpoint's step are dropped on resuming."""
        try:
            with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as stream:
                stream.write(_lines(history))
        except OSError as error:
            raise ExecutionError(
                f"Cannot write metrics in {self.path}: {error.strerror}."
            ) from error
        facts = CheckpointFacts(
            step=state.step,
            spent=StoredUsage(**asdict(state.spent)),
            training_shots=state.training_shots,
            best=state.best and (state.best.step, state.best.cost),
            leaves=len(state.optimizer),
        ).model_dump()
        arrays = {f"optimizer/{at}": leaf for at, leaf in enumerate(state.optimizer)}
        arrays |= {"weights": state.weights, "average": state.average}
        self._write_arrays(
            "checkpoint.npz", facts, arrays | ({"best": state.best.weights} if state.best else {})
        )

    def read_checkpoint(self) -> TrainState:
        with self._arrays("checkpoint.npz") as (stored, _, arrays):
            facts = CheckpointFacts(**stored)
            return TrainState(
                facts.step,
                arrays["weights"].astype(float),
                arrays["average"].astype(float),
                [arrays[f"optimizer/{at}"] for at in range(facts.leaves)],
                Best(*facts.best, arrays["best"]) if facts.best else None,
                Usage(**dict(facts.spent)),
                facts.training_shots,
            )

    def read_history(self, steps: int | None = None) -> list[Progress]:
        """Whole lines only: a crash may have torn the last."""
        path = self.path / "metrics.jsonl"
        with reading(path), path.open(encoding="utf-8") as stream:
            lines = (line for line in islice(stream, steps) if line.endswith("\n"))
            return [Progress(**dict(MetricsLine.model_validate_json(line))) for line in lines]

    def write_history(self, history: Sequence[Progress]) -> None:
        write_atomically(self.path / "metrics.jsonl", _lines(history))

    def _write_arrays(self, name: str, facts: Any, arrays: Mapping[str, Any]) -> None:
        buffer = io.BytesIO()
        text = np.array(json.dumps(facts).encode())
        np.savez(buffer, allow_pickle=False, facts=text, version=FORMAT_VERSION, **arrays)
        write_atomically(self.path / name, buffer.getvalue())

    @contextmanager
    def _arrays(self, name: str) -> Iterator[tuple[Any, int, Any]]:
        with reading(self.path / name), np.load(self.path / name, allow_pickle=False) as arrays:
            yield json.loads(arrays["facts"].item()), int(arrays.get("version", 1)), arrays


def stored_plan(plan: Plan, changes: Sequence[Change]) -> dict[str, Any]:
    """The fields of a `RunFile` that follow the plan."""
    stored = [StoredChange(**change._asdict()) for change in changes]
    return {"plan": StoredPlan(**asdict(plan)), "changes": stored}


def _are_weights(weights: Array, n_rows: int) -> bool:
    return bool(weights.shape == (n_rows,) and np.isfinite(weights).all() and weights.min() > 0)


def _lines(history: Sequence[Progress]) -> str:
    return "".join(
        MetricsLine(**progress._asdict()).model_dump_json() + "\n" for progress in history
    )


def _free_name(name: str) -> Path:
    Path("runs").mkdir(exist_ok=True)
    for number in count(1):
        path = Path("runs", name if number == 1 else f"{name}-{number}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path
