"""What a report knows of one run, read without changing or locking it."""

import json
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from qexec.api.loading import load_trained
from qexec.api.paid_runs import own_journal
from qexec.api.predictor import Predictor
from qexec.api.saved_evaluations import saved_evaluations
from qexec.api.trained import Trained
from qexec.errors import InputError
from qexec.formats.run_files import EvaluationFile, Provenance, ResultsFile
from qexec.formats.versions import reading
from qexec.options.keywords import FitKeywords
from qexec.options.parsing import parse_keywords
from qexec.providers.billing import spending
from qexec.providers.journal import Journal
from qexec.providers.ledger import Ledger
from qexec.report.tasks import TASKS, Task
from qexec.support.arrays import Floats
from qexec.training.run_folder import MODEL_FILE, RunFolder
from qexec.training.state import Progress

# Runs that differ only in these are alike.
_NOT_SETTINGS = {"seed", "journal", "scheduler", "validation_interval", "task"}
_LONGEST_SETTING = 200


@dataclass(frozen=True, eq=False)
class Record:
    """A bare model file has only a path, what was trained, and its model's settings."""

    path: Path
    trained: Trained
    settings: dict[str, Any]
    chosen: frozenset[str] = frozenset()
    """The settings that did not follow from others."""
    seed: int | None = None
    builtin: str | None = None
    sample: dict[str, Any] = field(default_factory=dict)
    history: dict[str, Floats] = field(default_factory=dict)
    """A column for each field of `Progress`, with NaN for a missing value."""
    summary: dict[str, Any] = field(default_factory=dict)
    """With no scores if the run is unfinished."""
    confusion: dict[str, Any] = field(default_factory=dict)
    survival: Floats = field(default_factory=lambda: np.zeros(0))
    provenance: Provenance | None = None
    doubt: str | None = None
    """The warning that the model does no better than a guess."""
    evaluations: list[EvaluationFile] = field(default_factory=list)

    @property
    def task(self) -> Task:
        return TASKS[self.trained.task]

    @property
    def splits(self) -> list[str]:
        """Those that are scored, with the one to judge by first."""
        return ["test", "train"] if self.summary.get("test_rows") else ["train"]

    @property
    def fit(self) -> float | None:
        """How well it trained, where more is better. `None` if it has no scores."""
        if (minimum := self.summary.get("minimum")) is not None:
            return -float(minimum)
        return self.summary.get(f"train_{self.task.score}")

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.trained.columns.classes if isinstance(self.trained, Predictor) else ()

    @property
    def sent_jobs(self) -> bool:
        """Whether a provider may bill for this run."""
        real = self.settings.get("backend") not in ("aer", "qujax")
        return self.is_run and real and not str(self.settings.get("device")).startswith("fake")

    @property
    def is_run(self) -> bool:
        return bool(self.summary)


def read_record(given: Path) -> Record:
    if not given.exists():
        raise InputError(f"There is no run folder or model file {given}.")
    path = given.parent if given.name == MODEL_FILE else given
    if (path / "run.json").is_file():
        with reading(path):
            return _read_run(RunFolder(path))
    if given.is_dir() and not (given / MODEL_FILE).is_file():
        raise InputError(f"{given} is not a run folder: it has no run.json.")
    trained = load_trained(given)
    settings = _model_settings(trained)
    file = given / MODEL_FILE if given.is_dir() else given
    return Record(file, trained, settings, frozenset(settings))


def _read_run(folder: RunFolder) -> Record:
    stored, results = folder.read_run(), folder.results()
    trained, state = load_trained(folder.model_file), folder.read_checkpoint()
    summary: dict[str, Any] = (results and results.summary) or {
        "status": "unfinished",
        "steps": state.step,
        "training_shots": state.training_shots,
        "best_step": state.best and state.best.step,
        **vars(state.spent),
        **stored.known,
    }
    takes_rows = isinstance(trained, Predictor)
    chosen: dict[str, Any] = {"data": stored.data} if takes_rows else {}
    chosen |= {"backend": "qujax"} | _model_settings(trained)
    if not takes_rows and stored.data != "circuit":
        chosen["circuit_file"] = stored.data
    chosen |= {"init": stored.init} if stored.init else {}
    chosen |= stored.options | dict.fromkeys(stored.python_objects, "from Python")
    plan = {name: value for name, value in stored.plan if value or name == "steps"}
    if not plan.get("perturbation"):
        plan.pop("directions", None)
    if not takes_rows:
        plan.pop("batch_size")
    settings = chosen | {name: value for name, value in plan.items() if name not in chosen}
    rows = np.array(folder.read_history(state.step), float).reshape(-1, len(Progress._fields))
    confusion = results.confusion if results else {}
    return Record(
        folder.path,
        trained,
        {name: _hashable(value) for name, value in settings.items() if name not in _NOT_SETTINGS},
        frozenset(chosen),
        parse_keywords(FitKeywords, {"seed": stored.options.get("seed")}).get("seed") or 0,
        stored.data if stored.builtin else None,
        stored.sample,
        dict(zip(Progress._fields, rows.T, strict=True)),
        summary | _journal_spending(folder, summary["shots"]),
        {name: np.array(counts, int) for name, counts in confusion.items()},
        np.array(results.survival if results else (), float),
        results.provenance if results else None,
        _doubt(results) if results else None,
        saved_evaluations(folder, trained),
    )


def _doubt(results: ResultsFile) -> str | None:
    """A run from before provenance was kept has none stored, but its scores may show one."""
    summary: dict[str, Any] = results.summary
    if results.provenance or (guessed := summary.get("majority_accuracy")) is None:
        return results.doubt
    if summary["test_accuracy" if summary["test_rows"] else "train_accuracy"] > guessed + 1e-9:
        return None
    return "The model does no better than always guessing the scored rows' commonest class."


def _journal_spending(folder: RunFolder, known_shots: int) -> dict[str, Any]:
    """The journal also has the jobs of an unfinished step, and bills that came late."""
    if not own_journal(folder).is_file():
        return {}
    ledger = Ledger(Journal(own_journal(folder)))
    ledger.load()
    spent = spending(request for request in ledger.requests.values() if request.of_run)
    if not spent.jobs or spent.shots < known_shots:
        return {}
    return asdict(spent)


def _model_settings(trained: Trained) -> dict[str, Any]:
    stored = trained.model.to_json()
    settings: dict[str, Any] = {"model": trained.model.kind}
    if vectors := stored.get("vectors"):
        settings["embeddings"] = vectors["name"]
    stored = stored.get("sentences", stored)
    if word := stored.get("word"):
        name = "tree" if stored.get("merge") else "sequence"
        settings["reader"] = f"{name} {stored.get('parser', '')}".strip()
        settings |= {"sentence_qubits": word["n_qubits"], "angles_of_a_word": len(word["slots"])}
        settings["word_circuit"] = _checksum(word)
        settings |= {"discard": stored.get("discard", True)} if name == "tree" else {}
    settings |= {name: stored[name] for name in ("qubits", "layers", "keep_cups") if name in stored}
    if "template" in stored:
        if observed := stored["template"].pop("observed", None):
            settings["observable"] = _checksum(observed)
        settings["circuit"] = _checksum([stored["template"], stored["expressions"]])
    if reader := stored.get("reader"):
        settings["reader"] = f"{reader['name']} {reader['model']}".strip()
        settings |= {"lexicon": _checksum(reader["lexicon"])} if reader["lexicon"] else {}
        settings |= {"rewrite": ", ".join(reader["rewrite"])} if reader.get("rewrite") else {}
    if ansatz := stored.get("ansatz"):
        settings |= {"discard": True} if ansatz.get("discard") else {}
        settings |= {"ansatz": ansatz["name"], "layers": ansatz["layers"]}
        settings["wire_qubits"] = _by_type(ansatz["widths"])
    if "dimensions" in stored:
        settings["wire_dimensions"] = _by_type(stored["dimensions"])
    if "scaling" in stored:
        settings["scale"] = any(factor != 1 for factor in stored["scaling"]["factors"])
    if isinstance(trained, Predictor):
        names = ", ".join(trained.feature_names or ())
        names = names if len(names) <= _LONGEST_SETTING else _checksum(names)
        columns = {"label_column": trained.label_name, "features": names}
        settings |= {name: value for name, value in columns.items() if value}
    return settings | {"cost": _hashable(trained.cost)}


def _by_type(sizes: dict[str, int]) -> str:
    return " ".join(f"{name}={size}" for name, size in sorted(sizes.items()))


def _checksum(content: Any) -> str:
    """Tells apart what is too large to show."""
    return f"checksum {zlib.crc32(json.dumps(content).encode()):08x}"


def _hashable(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SETTING else _checksum(value)
