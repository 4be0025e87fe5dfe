"""`qexec.sweep`: a training run for each combination of settings and seed, and their comparison."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Unpack, overload

import numpy as np
from tqdm import tqdm

from qexec.api.splits import Sources
from qexec.backends.cluster import Cluster
from qexec.budget.forecast import Forecast
from qexec.budget.usage import Usage
from qexec.errors import QexecError, listing, warn
from qexec.options.describing import documented
from qexec.options.keywords import FitKeywords, SweepKeywords
from qexec.options.parsing import only, parse_keywords
from qexec.support.facts import shown_briefly
from qexec.support.imports import import_in_turn
from qexec.support.qiskit_objects import is_qiskit
from qexec.sweeps.digest import digest
from qexec.sweeps.grid import grid_of, on_simulators
from qexec.sweeps.recipe import Recipe, loaded_arguments
from qexec.sweeps.sweep_folder import SweepFolder
from qexec.training.run_folder import RunFolder

_OF_CLASSES = "test_accuracy", "train_accuracy", "test_balanced_accuracy", "cost", "shots"
_OF_NUMBERS = "test_r2", "train_r2", "test_rmse", "cost", "shots"


@shown_briefly(lambda sweep: sweep.facts)
class Sweep(NamedTuple):
    """The runs of a sweep, and their comparison."""

    path: Path
    """Its folder."""
    report: Path | None
    """The page that compares the runs, if any finished."""
    table: list[dict[str, Any]]
    """For each setting: `setting`, finished `runs`, and each figure's `median`, `min` and `max`."""
    runs: list[Path]
    """Those that have finished, now or earlier."""
    capped: list[Path]
    """Those that stopped short. `resume` continues them."""
    failed: dict[str, str]
    """Each failed run's name and error. Repeating the sweep tries them again."""

    @property
    def facts(self) -> dict[str, Any]:
        """The figures worth printing: each setting's median score, and where to find more."""
        medians = {
            " ".join(f"{name}={_brief(value)}" for name, value in row["setting"].items())[:60]
            or ("R2" if "test_r2" in row else "accuracy"): figure["median"]
            for row in self.table
            for score in ("accuracy", "r2")
            if (figure := row.get(f"test_{score}") or row.get(f"train_{score}"))
        }
        counts = {name: len(getattr(self, name)) or None for name in ("runs", "capped", "failed")}
        return medians | counts | {"report": self.report}


def _brief(value: Any) -> Any:
    """A Qiskit circuit would print as its drawing."""
    return value.name if is_qiskit(value, "QuantumCircuit") else value


@overload
def sweep(
    data: Any,
    labels: Any = None,
    *,
    dry_run: Literal[False] = False,
    **keywords: Unpack[SweepKeywords],
) -> Sweep: ...
@overload
def sweep(
    data: Any, labels: Any = None, *, dry_run: Literal[True], **keywords: Unpack[SweepKeywords]
) -> Forecast: ...
@overload
def sweep(
    data: Any, labels: Any = None, *, dry_run: bool, **keywords: Unpack[SweepKeywords]
) -> Sweep | Forecast: ...
@documented(SweepKeywords)
def sweep(
    data: Any, labels: Any = None, *, dry_run: bool = False, **keywords: Unpack[SweepKeywords]
) -> Sweep | Forecast:
    """Train with every combination of settings and seeds, on simulators, and compare the runs.

    With a `scheduler`, each run is one Dask task. Runs that are already in `out` are not repeated.

    Args:
        data: As for `train`.
        labels: One for each row in memory.
    """
    given = parse_keywords(SweepKeywords, keywords)
    shared: dict[str, Any] = {**only(FitKeywords, given)}
    cluster, first = Cluster(shared.pop("scheduler", None)), shared.pop("seed", 0)
    seeds, init, out = given.get("seeds") or 5, given.get("init"), given.get("out")
    grid = grid_of(given.get("vary") or {}, keywords, seeds)
    chosen = {name: on_simulators(shared | varied) for name, varied in grid.items()}
    sources = Sources.of(data, labels, given)
    common = Recipe.of(
        loaded_arguments(sources, init, only(FitKeywords, given), bool(given.get("progress"))), {}
    )
    recipes = {name: Recipe.of(common.arguments, own) for name, own in chosen.items()}
    forecasts = {name: recipe.forecast(first) for name, recipe in recipes.items()}
    base = common.fingerprint()
    prints = {name: digest([base, Recipe.of({}, chosen[name]).fingerprint()]) for name in grid}
    default = f"{sources.name}-sweep-{digest([base, Recipe.of({}, shared).fingerprint()])[:8]}"
    folder = SweepFolder(
        Path("runs", default) if out is None or isinstance(out, bool) else Path(out),
        grid,
        first,
        seeds,
    )
    folder.recorded(prints)
    if dry_run:
        return _total([forecasts[name] for name, _ in folder.missing()], forecasts, folder)
    with cluster, folder.claimed(prints):
        failed = _run_missing(folder, recipes, cluster, bool(given.get("progress")))
        return _conclusion(folder, failed)


def _run_missing(
    folder: SweepFolder, recipes: Mapping[str, Recipe], cluster: Cluster, progress: bool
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


def _conclusion(folder: SweepFolder, failed: dict[str, str]) -> Sweep:
    import_in_turn("qexec.report.page")
    from qexec.report.page import write_report

    finished, runs, capped, starved = [], [], [], 0
    for setting, varied in folder.grid.items():
        paths = (folder.run_path(setting, seed) for seed in folder.seeds)
        results = {path: RunFolder.existing(path).results() for path in paths if path.exists()}
        summaries: list[dict[str, Any]] = [result.summary for result in results.values() if result]
        runs += [path for path, result in results.items() if result]
        capped += [path for path, result in results.items() if not result]
        starved += sum(summary["empty_rows"] > 0 for summary in summaries)
        finished.append((varied, summaries))
    numeric = any("test_r2" in summary for _, own in finished for summary in own)
    table = [
        {"setting": varied, "runs": len(own)}
        | {name: _spread(own, name) for name in (_OF_NUMBERS if numeric else _OF_CLASSES)}
        for varied, own in finished
    ]
    report = write_report(runs + capped, folder.path / "report") if runs or capped else None
    for error in dict.fromkeys(failed.values()):
        warn(f"{listing((name for name in failed if failed[name] == error), 3)} failed: {error}")
    if capped:
        names = listing(map(str, capped), 3)
        warn(f"Stopped at a cap, and left out of the table: {names}. Each can be resumed.")
    if starved:
        warn(f"In {starved} runs, some scored rows had no surviving shots. Raise --eval-shots.")
    return Sweep(folder.path, report, table, runs, capped, failed)


def _spread(summaries: Sequence[dict[str, Any]], name: str) -> dict[str, float] | None:
    if not (values := [summary[name] for summary in summaries if summary.get(name) is not None]):
        return None
    return {"median": float(np.median(values)), "min": min(values), "max": max(values)}


def _total(
    missing: list[Forecast], settings: Mapping[str, Forecast], folder: SweepFolder
) -> Forecast:
    """What the runs that are still missing would spend together."""
    spent = sum((run.usage for run in missing), Usage())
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
