"""The files of a sweep."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from qexec.errors import ExecutionError, InputError, QexecError
from qexec.formats.versions import read_stored, reading, write_stored
from qexec.support.files import write_atomically
from qexec.training.run_folder import RunFolder


@dataclass(frozen=True)
class SweepFolder:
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
            known = dict(read_stored(self.path / "sweep.json", "sweep")["settings"])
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
            write_stored(self.path / "sweep.json", "sweep", {"settings": known | fingerprints})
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
                    results.summary["run"] = str(path)
                    staged.write_results(results)
                path.parent.mkdir(exist_ok=True)
                staged.path.rename(path)
        except OSError as error:
            raise ExecutionError(f"Cannot write {path}: {error.strerror}.") from error
