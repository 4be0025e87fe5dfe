"""The files of a run. Every one is replaced whole, or only appended to."""

import io
import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from qexec.backends.budget import Usage
from qexec.circuits.serialise import template_from_json, template_to_json
from qexec.classifier import MODEL_FILE
from qexec.errors import ExecutionError, InputError
from qexec.files import PathLike, write_atomically
from qexec.models.base import Encoded, Rows
from qexec.stored import read_stored, reading, write_stored
from qexec.training.problem import Split
from qexec.training.state import Best, Progress, TrainState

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
                "Choose another --out, or continue the run with qexec resume."
            )

    def check_no_unfinished_twin(self, about: Mapping[str, Any]) -> None:
        """Repeating a killed command must not pay again for the jobs of its first run."""
        for journal in sorted(self.path.parent.glob(f"*/{self.journal.name}")):
            other = RunFolder(journal.parent)
            with suppress(InputError):
                stored = other.read("run") if other.results() is None else {}
                if all(stored.get(key) == about[key] for key in ("data", "options")):
                    break
        else:
            return
        raise InputError(
            f"{other.path} is the same run, unfinished and with paid jobs. Continue it with "
            f"qexec resume {shlex.quote(str(other.path))}, or pass --out to start another."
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

    def how_to_resume(self, capped: bool) -> str:
        command = f"qexec resume {shlex.quote(str(self.path))}"
        raised = ", add a higher --max-shots or --max-qpu-seconds to"
        return f"The run is saved. To continue{raised * capped}: {command}"

    @property
    def model_file(self) -> Path:
        return self.path / MODEL_FILE

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    def write(self, kind: str, content: dict[str, Any]) -> None:
        """`run` holds the settings, and `results` the final scores."""
        write_stored(self.path / f"{kind}.json", kind, content)

    def read(self, kind: str) -> dict[str, Any]:
        return read_stored(self.path / f"{kind}.json", kind)

    def results(self) -> dict[str, Any] | None:
        return self.read("results") if (self.path / "results.json").exists() else None

    def forget_results(self) -> None:
        (self.path / "results.json").unlink(missing_ok=True)

    def write_splits(self, splits: Mapping[str, Split]) -> None:
        """The encoded data, so that resuming needs neither the user's files nor a parser."""
        arrays: dict[str, Any] = {}
        templates = {}
        for name, ((own, rows), labels) in splits.items():
            templates[name] = [template_to_json(template) for template in own]
            arrays |= {f"{name}/labels": labels, f"{name}/shapes": rows.shapes}
            arrays |= {f"{name}/data/{key}": array for key, array in rows.data.items()}
        self._write_arrays("data.npz", templates, arrays)

    def read_splits(self) -> dict[str, Split]:
        splits = {}
        with self._arrays("data.npz") as (templates, arrays):
            for name, stored in templates.items():
                prefix = f"{name}/data/"
                data = {k.removeprefix(prefix): arrays[k] for k in arrays if k.startswith(prefix)}
                own = tuple(map(template_from_json, stored))
                encoded = Encoded(own, Rows(arrays[f"{name}/shapes"], data))
                splits[name] = Split(encoded, arrays[f"{name}/labels"])
        return splits

    def write_checkpoint(self, state: TrainState, history: Sequence[Progress]) -> None:
        """Metrics go first. Lines past the checkpoint's step are dropped on resuming."""
        try:
            with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as stream:
                stream.write(_lines(history))
        except OSError as error:
            raise ExecutionError(
                f"Cannot write metrics in {self.path}: {error.strerror}."
            ) from error
        facts = {
            "step": state.step,
            "spent": asdict(state.spent),
            "training_shots": state.training_shots,
            "best": state.best and state.best[:2],
            "leaves": len(state.optimizer),
        }
        arrays = {f"optimizer/{at}": leaf for at, leaf in enumerate(state.optimizer)}
        arrays |= {"weights": state.weights, "average": state.average}
        self._write_arrays(
            "checkpoint.npz", facts, arrays | ({"best": state.best.weights} if state.best else {})
        )

    def read_checkpoint(self) -> TrainState:
        with self._arrays("checkpoint.npz") as (facts, arrays):
            return TrainState(
                facts["step"],
                arrays["weights"],
                arrays["average"],
                [arrays[f"optimizer/{at}"] for at in range(facts["leaves"])],
                facts["best"] and Best(facts["best"][0], facts["best"][1], arrays["best"]),
                Usage(**facts["spent"]),
                facts["training_shots"],
            )

    def read_history(self, steps: int | None = None) -> list[Progress]:
        """Whole lines only: a crash may have torn the last."""
        path = self.path / "metrics.jsonl"
        with reading(path), path.open(encoding="utf-8") as stream:
            lines = (line for line in islice(stream, steps) if line.endswith("\n"))
            return [Progress(**json.loads(line)) for line in lines]

    def write_history(self, history: Sequence[Progress]) -> None:
        write_atomically(self.path / "metrics.jsonl", _lines(history))

    def _write_arrays(self, name: str, facts: Any, arrays: Mapping[str, Any]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, facts=np.array(json.dumps(facts).encode()), **arrays)
        write_atomically(self.path / name, buffer.getvalue())

    @contextmanager
    def _arrays(self, name: str) -> Iterator[tuple[Any, Any]]:
        with reading(self.path / name), np.load(self.path / name, allow_pickle=False) as arrays:
            yield json.loads(arrays["facts"].item()), arrays


def _lines(history: Sequence[Progress]) -> str:
    return "".join(json.dumps(progress._asdict()) + "\n" for progress in history)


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
