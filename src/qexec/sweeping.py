"""`qexec.sweep`: a training run for each combination of settings and seed, and their comparison."""

import hashlib
import json
import math
import os
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import jax
import numpy as np
from pytket.circuit import Circuit, Qubit
from tqdm import tqdm

from qexec.backends.budget import Usage
from qexec.backends.cluster import Cluster, is_cancelled
from qexec.backends.forecast import Forecast
from qexec.classifier import MODEL_FILE, Classifier, load_classifier
from qexec.datasets.dataset import Dataset
from qexec.errors import BudgetError, ExecutionError, InputError, QexecError, listing, warn
from qexec.files import PathLike, write_atomically
from qexec.limits import MAX_MODEL_BYTES, check_limit
from qexec.options import RunOptions
from qexec.runs.data import Sources, load_splits
from qexec.runs.folder import RunFolder
from qexec.runs.session import Run
from qexec.runs.starting import train
from qexec.stored import reading

MAX_SWEEP_RUNS = 10_000
_FIGURES = "test_accuracy", "train_accuracy", "cost", "shots"
_FILE_OPTIONS = "circuit", "lexicon", "init"
_LONGEST_NAME = 100


class Sweep(NamedTuple):
    path: Path
    report: Path | None
    table: list[dict[str, Any]]
    """For each setting: `setting`, finished `runs`, and each figure's `median`, `min` and `max`."""
    runs: list[Path]
    """Those that have finished, now or earlier."""
    capped: list[Path]
    """Those that stopped short. `resume` continues them."""
    failed: dict[str, str]
    """Each failed run's name and error. Repeating the sweep tries them again."""


def sweep(
    data: Any,
    labels: Any = None,
    *,
    seeds: int = 5,
    vary: Mapping[str, Iterable[Any]] | None = None,
    out: PathLike | None = None,
    test: Any = None,
    validation: Any = None,
    label: str | None = None,
    init: Any = None,
    progress: bool = False,
    dry_run: bool = False,
    **options: Any,
) -> Sweep | Forecast:
    """Train `seeds` times, counting up from `seed`, for each combination of the values in `vary`.

    `options` are those of `train`; with a `scheduler`, each run is one Dask task. Runs that are
    already in `out` are kept, and not repeated.
    """
    shared = RunOptions.parse(**options).given()
    cluster, first = Cluster(shared.pop("scheduler", None)), shared.pop("seed", 0)
    grid = _grid(vary or {}, options, seeds)
    chosen = {name: _simulated(shared | varied) for name, varied in grid.items()}
    sources = Sources(data, labels, label, test, validation)
    common = _Recipe.of(_loaded(sources, init, shared.get("angles")), {})
    recipes = {name: _Recipe.of(common.arguments, own) for name, own in chosen.items()}
    forecasts = {name: recipe.forecast(first) for name, recipe in recipes.items()}
    digest = common.fingerprint()
    prints = {name: _digest([digest, _Recipe.of({}, chosen[name]).fingerprint()]) for name in grid}
    default = f"{sources.name}-sweep-{_digest([digest, _Recipe.of({}, shared).fingerprint()])[:8]}"
    folder = _Folder(Path("runs", default) if out is None else Path(out), grid, first, seeds)
    folder.recorded(prints)
    if dry_run:
        return _total([forecasts[name] for name, _ in folder.missing()], forecasts, folder)
    with cluster, folder.claimed(prints):
        return _conclusion(folder, _run_missing(folder, recipes, cluster, progress))


def _grid(vary: Mapping[str, Any], fixed: Mapping[str, Any], seeds: int) -> dict[str, Any]:
    """Each combination of values, under a name that can be part of a folder's."""
    if not isinstance(seeds, int | np.integer) or seeds < 1:
        raise InputError(f"--seeds is how many seeds to run, at least 1, not {seeds!r}.")
    if not isinstance(vary, Mapping):
        raise InputError("vary maps options to their values, such as {'layers': [2, 4]}.")
    axes = {name: _axis(name, values, fixed) for name, values in vary.items()}
    check_limit(int(seeds) * math.prod(map(len, axes.values())), MAX_SWEEP_RUNS, "runs")
    grid = {}
    for words in product(*(axis.keys() for axis in axes.values())):
        pairs = list(zip(axes, words, strict=True))
        name = "".join(f"{option}={word}," for option, word in sorted(pairs))
        grid[_shortened(name)] = {option: axes[option][word] for option, word in pairs}
    return grid


def _axis(name: str, values: Any, fixed: Mapping[str, Any]) -> dict[str, Any]:
    if name in ("seed", "scheduler", "profile"):
        raise InputError(f"A sweep cannot vary {name}. For several seeds, use --seeds N.")
    if fixed.get(name) is not None:
        raise InputError(f"{name} is both given and varied. Leave one of them out.")
    several = isinstance(values, Iterable) and not isinstance(values, str | Mapping | Circuit)
    if not several or not (values := list(values)):
        raise InputError(f"vary needs a list of values for {name}, such as [2, 4].")
    checked = [RunOptions.parse(None, **{name: value}).given().get(name) for value in values]
    axis = {_word(value, at): value for at, value in enumerate(checked)}
    if len(axis) < len(checked):
        raise InputError(f"The values of {name} repeat: {listing(values)}.")
    return axis


def _word(value: Any, position: int) -> str:
    if not isinstance(value, str | int | float | os.PathLike):
        return "default" if value is None else f"no.{position + 1}"
    plain = re.sub(r"[^A-Za-z0-9_.+-]", "_", str(value))
    return plain if plain == str(value) else f"{plain[-30:]}-{_digest(str(value))[:6]}"


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-{_digest(name)[:8]},"


def _simulated(options: dict[str, Any]) -> dict[str, Any]:
    """Dask may run a task twice, and each run has its own cap. So nothing here may cost money."""
    backend, device = options.get("backend") or "qujax", options.get("device") or ""
    if backend not in ("qujax", "aer") or device.startswith("ibm"):
        raise InputError(
            "A sweep may run a task twice, so it never reaches a provider. Use --backend qujax, "
            "or --backend aer with no device or a fake_* one, by name."
        )
    return {name: value for name, value in options.items() if value is not None}


def _loaded(sources: Sources, init: Any, angles: Any) -> dict[str, Any]:
    """The arguments of `train`, with data in place of file names. Each run holds out its own."""
    start = init = init.model if isinstance(init, Run) else init
    if isinstance(init, str | os.PathLike):
        start = load_classifier(init, angles=angles)
        init = Path(init, MODEL_FILE) if Path(init).is_dir() else init
    start = start if isinstance(start, Classifier) else None
    splits, _ = load_splits(sources, RunOptions(holdout=0), start, lambda note: None)
    given = {name: splits[name] for name in ("test", "validation") if name in splits}
    if sources.is_builtin and sources.test is None:
        del given["test"]
    return given | {"data": sources.data if sources.is_builtin else splits["train"], "init": init}


@dataclass(frozen=True)
class _Recipe:
    """All that a run needs but its seed, on a machine that may not have the user's files."""

    arguments: dict[str, Any]
    files: dict[str, bytes]
    float64: bool

    @classmethod
    def of(cls, data: Mapping[str, Any], options: Mapping[str, Any]) -> "_Recipe":
        arguments, files = {**data, **options}, {}
        for name in _FILE_OPTIONS:
            if isinstance(path := arguments.get(name), str | os.PathLike):
                try:
                    check_limit(Path(path).stat().st_size, MAX_MODEL_BYTES, f"bytes in {path}")
                    files[name] = Path(path).read_bytes()
                except OSError as error:
                    raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        return cls(arguments, files, bool(jax.enable_x64.value))

    def fingerprint(self) -> str:
        """Equal for recipes that give equal runs. Files count by their content."""
        return _digest([self.arguments | self.files, self.float64])

    def forecast(self, seed: int) -> Forecast:
        """Also the check of every option against the data, the model and the backend."""
        forecast = train(**self.arguments, seed=seed, dry_run=True)
        assert isinstance(forecast, Forecast)
        return forecast

    def run(self, seed: int) -> dict[str, bytes]:
        """The files of the run folder."""
        with TemporaryDirectory(prefix="qexec-") as scratch, jax.enable_x64(self.float64):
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
                folder.write("run", folder.read("run") | {"init": str(self.arguments["init"])})
            return {file.name: file.read_bytes() for file in out.iterdir()}


def _stop_if_cancelled(progress: object) -> None:
    if is_cancelled():
        raise ExecutionError("The sweep was cancelled.")


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(_plain(content)).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """What cannot be compared, such as a function, never equals what an earlier sweep used."""
    match value:
        case None | str() | int() | float() | complex() | Qubit() | range():
            return repr(value)
        case bytes():
            return hashlib.sha256(value).hexdigest()
        case Mapping():
            return {str(key): _plain(value[key]) for key in sorted(value, key=str)}
        case list() | tuple():
            return [*map(_plain, value)]
        case np.ndarray() | np.generic() | jax.Array():
            array = np.asarray(value)
            exact = array.dtype.str, array.shape, array.tobytes()
            return _plain(array.tolist() if array.dtype == object else exact)
        case Dataset():
            return _plain(vars(replace(value, source="", lines=None)))
        case Classifier():
            return _plain([value.model.to_json(), value.weights, value.classes])
        case Circuit():
            return _plain(value.to_dict())
    if hasattr(value, "noise_instructions"):  # Aer's NoiseModel, whose errors have random ids.
        return _plain([error | {"id": None} for error in value.to_dict()["errors"]])
    return secrets.token_hex()


@dataclass(frozen=True)
class _Folder:
    """`sweep.json`, `report`, and under `runs` a folder for each run that has come back whole."""

    path: Path
    grid: dict[str, dict[str, Any]]
    first_seed: int
    n_seeds: int

    @property
    def seeds(self) -> range:
        return range(self.first_seed, self.first_seed + self.n_seeds)

    def run_path(self, setting: str, seed: int) -> Path:
        return self.path / "runs" / f"{setting}seed={seed}"

    def missing(self) -> list[tuple[str, int]]:
        """Seed by seed, so that an interrupted sweep already compares every setting."""
        every = ((setting, seed) for seed in self.seeds for setting in self.grid)
        return [run for run in every if not self.run_path(*run).exists()]

    def recorded(self, fingerprints: dict[str, str]) -> dict[str, str]:
        """Those of earlier sweeps here, whose runs may stand in only for equal ones."""
        if not (self.path / "sweep.json").is_file():
            if self.path.is_file() or any(file.name != "lock" for file in self.path.glob("*")):
                raise InputError(
                    f"{self.path} is not empty, and not a sweep. Choose another --out."
                )
            return {}
        with reading(self.path / "sweep.json"):
            known = dict(RunFolder(self.path).read("sweep")["settings"])
        if any(known.get(name, own) != own for name, own in fingerprints.items()):
            raise InputError(
                f"{self.path} holds a sweep with other data or options, or with Python functions, "
                "which cannot be compared. It is never overwritten. Choose another --out."
            )
        return known

    @contextmanager
    def claimed(self, fingerprints: dict[str, str]) -> Iterator[None]:
        with RunFolder(self.path).locked():
            known = self.recorded(fingerprints)
            RunFolder(self.path).write("sweep", {"settings": known | fingerprints})
            try:
                yield
            except (KeyboardInterrupt, QexecError) as error:
                error.add_note(f"Finished runs are in {self.path}. Repeat the sweep for the rest.")
                raise

    def keep(self, path: Path, files: Mapping[str, bytes]) -> None:
        """The folder appears whole or not at all."""
        try:
            with TemporaryDirectory(prefix=".partial-", dir=self.path) as scratch:
                staged = RunFolder(Path(scratch, "run"))
                for name, content in files.items():
                    write_atomically(staged.path / Path(name).name, content)
                if results := staged.results():
                    results["summary"]["run"] = str(path)
                    staged.write("results", results)
                path.parent.mkdir(exist_ok=True)
                staged.path.rename(path)
        except OSError as error:
            raise ExecutionError(f"Cannot write {path}: {error.strerror}.") from error


def _run_missing(
    folder: _Folder, recipes: Mapping[str, _Recipe], cluster: Cluster, progress: bool
) -> dict[str, str]:
    missing, failed = folder.missing(), {}
    tasks = [partial(recipes[setting].run, seed) for setting, seed in missing]
    total = len(recipes) * folder.n_seeds
    bar = tqdm(initial=total - len(tasks), total=total, unit="run", disable=not progress)
    with bar, closing(cluster.outcomes(tasks)) as outcomes:
        for at, outcome in outcomes:
            path = folder.run_path(*missing[at])
            if isinstance(outcome, Exception):
                expected = isinstance(outcome, QexecError)
                failed[path.name] = str(outcome) if expected else repr(outcome)
            else:
                folder.keep(path, outcome)
            bar.update()
    return failed


def _conclusion(folder: _Folder, failed: dict[str, str]) -> Sweep:
    from qexec.report.page import write_report

    table, runs, capped, starved = [], [], [], 0
    for setting, varied in folder.grid.items():
        paths = (folder.run_path(setting, seed) for seed in folder.seeds)
        results = {path: RunFolder.existing(path).results() for path in paths if path.exists()}
        summaries = [result["summary"] for result in results.values() if result]
        runs += [path for path, result in results.items() if result]
        capped += [path for path, result in results.items() if not result]
        starved += sum(summary["empty_rows"] > 0 for summary in summaries)
        figures = {name: _spread(summaries, name) for name in _FIGURES}
        table.append({"setting": varied, "runs": len(summaries)} | figures)
    report = write_report(runs + capped, folder.path / "report") if runs or capped else None
    for error in dict.fromkeys(failed.values()):
        warn(f"{listing((name for name in failed if failed[name] == error), 3)} failed: {error}")
    if capped:
        names = listing(map(str, capped), 3)
        warn(f"Stopped at a cap, and left out of the table: {names}. qexec resume continues a run.")
    if starved:
        warn(f"In {starved} runs, some scored rows had no surviving shots. Raise --eval-shots.")
    return Sweep(folder.path, report, table, runs, capped, failed)


def _spread(summaries: Sequence[dict[str, Any]], name: str) -> dict[str, float] | None:
    if not (values := [summary[name] for summary in summaries if summary[name] is not None]):
        return None
    return {"median": float(np.median(values)), "min": min(values), "max": max(values)}


def _total(missing: list[Forecast], settings: Mapping[str, Forecast], folder: _Folder) -> Forecast:
    """What the runs that are still missing would spend together."""
    spent = sum((Usage(run.jobs, run.shots, run.qpu_seconds) for run in missing), Usage())
    return Forecast(
        ", ".join(dict.fromkeys(run.backend for run in settings.values())),
        sum(run.steps for run in missing),
        spent.jobs,
        spent.shots,
        sum(run.training_shots for run in missing),
        spent.qpu_seconds,
        next((run.over_cap for run in missing if run.over_cap), None),
        {
            "out": str(folder.path),
            "runs": len(settings) * folder.n_seeds,
            "missing_runs": len(missing),
        },
    )
