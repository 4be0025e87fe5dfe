"""`qexec.QuantumClassifier`: `qexec.train` as a scikit-learn estimator."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, is_dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np

from qexec.arrays import Floats
from qexec.backends.base import Backend
from qexec.backends.budget import Caps, Usage
from qexec.backends.forecast import Forecast
from qexec.classifier import Classifier
from qexec.datasets.cells import is_number
from qexec.datasets.dataset import Dataset
from qexec.datasets.labels import class_indices, find_classes
from qexec.datasets.loading import load
from qexec.errors import InputError, needing_extra
from qexec.files import PathLike
from qexec.options import BackendOptions, RunOptions
from qexec.randomness import Key, seed_or_fresh
from qexec.results import Prediction
from qexec.runs.session import Callback, Run
from qexec.runs.setup import may_be_remote
from qexec.runs.starting import train
from qexec.shared_budget import SharedBudget
from qexec.training.fitting import SETTINGS

with needing_extra("sklearn"):
    from sklearn import exceptions
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.metrics import accuracy_score
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import column_or_1d, validate_data

# Clones get these themselves, where scikit-learn would copy them.
_SHARED_BY_CLONES = ("backend", "scheduler", "callback", "init")


class InputTypeError(InputError, TypeError):
    """Input for which scikit-learn expects a `TypeError`."""


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    """Predicting before fitting."""


class QuantumClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A quantum classifier of numeric features or of sentences.

    The parameters are the options of `qexec.train`, and `None` leaves one at its default.
    `random_state` is the seed. `out` is a folder in which each fit makes a run folder.
    An estimator and all its clones share one `max_shots`, `max_qpu_seconds` and `max_jobs`.

    Fitting sets `classes_`, `model_` (a `qexec.Classifier`), `summary_` and `history_`.
    """

    def __init__(
        self,
        backend: Any = None,
        *,
        device: str | None = None,
        device_option: dict[str, Any] | None = None,
        shots: int | None = None,
        eval_shots: int | None = None,
        extra_shots: int | None = None,
        tiles: int | str | None = None,
        max_shots: int | None = None,
        max_qpu_seconds: float | None = None,
        max_jobs: int | None = None,
        mitigate_readout: bool | None = None,
        dynamical_decoupling: str | None = None,
        twirling: bool | None = None,
        mode: str | None = None,
        instance: str | None = None,
        journal: PathLike | None = None,
        precision: str | None = None,
        scheduler: Any = None,
        noise_model: Any = None,
        profile: PathLike | None = None,
        qubits: int | None = None,
        layers: int | None = None,
        circuit: Any = None,
        readout: Any = None,
        postselect: Any = None,
        scale: bool | None = None,
        angles: Callable[..., Any] | None = None,
        ansatz: Any = None,
        reader: str | None = None,
        reader_model: str | None = None,
        lexicon: PathLike | None = None,
        noun_qubits: int | None = None,
        sentence_qubits: int | None = None,
        keep_cups: bool | None = None,
        optimizer: Any = None,
        cost: Any = None,
        steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        perturbation: float | None = None,
        directions: int | None = None,
        patience: int | None = None,
        init: Any = None,
        callback: Callback | None = None,
        out: PathLike | None = None,
        random_state: Any = None,
    ) -> None:
        given = locals()
        for name in self._get_param_names():
            setattr(self, name, given[name])
        self._budget = SharedBudget()

    def fit(self, X: Any, y: Any) -> Self:
        """Train on every row. `patience` alone holds some out, to validate on."""
        self.__dict__.pop("model_", None)
        data, classes = self._labelled(X, y)
        options = self._training_options()

        def start(chosen: dict[str, Any]) -> tuple[Any, Usage]:
            run = train(data, out=out, init=self.init, callback=self.callback, **chosen)
            assert isinstance(run, Run)
            return run, Usage(*(run.summary[part.name] for part in fields(Usage)))

        with _run_folder(self.out) as out:
            run = self._spend(options, lambda free: self._forecast(data, free), start)
        names = _class_names(classes)
        if len(run.model.classes) > len(classes):  # A model from `init` may know more than y has.
            classes = names = np.unique(np.array(run.model.classes))
        self.classes_, self.summary_, self.history_ = classes, run.summary, run.history
        self._columns = class_indices(Dataset(names, names), run.model.classes)
        self._seeds = Key(options["seed"], "predictions").generator()
        self.model_: Classifier = run.model
        return self

    def forecast(self, X: Any, y: Any) -> Forecast:
        """What one `fit` would spend. Nothing is run."""
        trial = self.__sklearn_clone__()  # Checking X sets attributes.
        options = trial._training_options()
        forecast = trial._forecast(trial._labelled(X, y)[0], _uncapped(options))
        return replace(forecast, over_cap=_caps(options).excess(self.spent + _need(forecast)))

    def predict(self, X: Any) -> Any:
        """Where nothing survives post-selection the label is a guess, with a warning."""
        return self._labels(self.infer(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. A row in which nothing survives counts as wrong, whatever its guess."""
        prediction = self.infer(X)
        weights = np.ones(len(prediction.empty)) if sample_weight is None else sample_weight
        if not (answered := np.where(prediction.empty, 0, weights)).any():
            return 0.0
        right = accuracy_score(y, self._labels(prediction), sample_weight=answered, normalize=False)
        return float(right / np.sum(weights))

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes), in the order of `classes_`. On shots, each call takes new ones."""
        probabilities = self.infer(X).probabilities[:, self._columns]
        return np.asarray(probabilities / probabilities.sum(1, keepdims=True))

    def infer(self, X: Any) -> Prediction:
        """Predictions with their kept shots and intervals, in the order of their own `classes`."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This QuantumClassifier is not fitted yet. Call fit first.")
        data = self._unlabelled(X)
        options = {k: v for k, v in self._options().items() if k in BackendOptions.model_fields}
        options |= {"seed": int(self._seeds.integers(2**63)), "eval_shots": None}

        def start(chosen: dict[str, Any]) -> tuple[Any, Usage]:
            prediction = self.model_.infer(data, **chosen)
            assert isinstance(prediction, Prediction)
            return prediction, prediction.spent

        prediction: Prediction = self._spend(
            options, lambda free: self.model_.infer(data, dry_run=True, **free), start
        )
        return prediction

    @property
    def spent(self) -> Usage:
        """What this estimator and its clones have been charged while they had a cap."""
        return self._budget.charged

    def _labels(self, prediction: Prediction) -> Any:
        return self.classes_[prediction.probabilities[:, self._columns].argmax(1)]

    def _spend(
        self,
        options: dict[str, Any],
        forecast: Callable[[dict[str, Any]], Any],
        start: Callable[[dict[str, Any]], tuple[Any, Usage]],
    ) -> Any:
        """Forecast with no cap, so that the settings never depend on what is left of it."""
        caps = _caps(options)
        planned = forecast(_uncapped(options)) if caps else None
        need = _need(planned) if planned else Usage()
        if not need.shots:
            return start(options)[0]
        # Given as the user's own, these are never lowered to fit the cap or the bills.
        settings = planned.details.get("settings", {}) if planned else {}
        names = [name for name in SETTINGS if settings.get(name)]
        options = options | {name: settings[name] for name in names if name != "directions"}
        if settings.get("optimizer") == "spsa":
            options["directions"] = settings["directions"]
        device = may_be_remote(RunOptions.parse(**options))
        return self._budget.spend(caps, need, device, lambda own: start(options | asdict(own)))

    def _forecast(self, data: Dataset, options: dict[str, Any]) -> Forecast:
        forecast = train(data, init=self.init, dry_run=True, **options)
        assert isinstance(forecast, Forecast)
        return forecast

    def _options(self) -> dict[str, Any]:
        given = {k: v for k, v in self.get_params(False).items() if k in RunOptions.model_fields}
        options = RunOptions.parse(self.profile, **given).given()
        backend = options.get("backend")
        if isinstance(backend, Backend) and (backend.caps or _caps(options)):
            raise InputError(
                "Each worker would get its own copy of a qexec backend, and so of its cap. "
                "Give the estimator the backend's name, options and cap instead."
            )
        return options

    def _training_options(self) -> dict[str, Any]:
        """A fit's jobs are recorded in its own run folder, and `journal` is for predictions."""
        options = self._options()
        seed = _seed(options.get("seed") if self.random_state is None else self.random_state)
        return options | {"seed": seed, "holdout": 0, "journal": None, "extra_shots": None}

    def _labelled(self, X: Any, y: Any) -> tuple[Dataset, Any]:
        with _as_input_errors():
            if (inputs := _sentences(X)) is None:
                inputs, y = validate_data(self, X, y, dtype=float)
            else:
                y = column_or_1d(y, warn=True)
                for name in ("n_features_in_", "feature_names_in_"):
                    self.__dict__.pop(name, None)
            check_classification_targets(y)
            classes, indices = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y has only one class, and training needs two or more.")
        data = load(inputs, _class_names(classes)[indices])
        return replace(data, feature_names=self._feature_names()), classes

    def _unlabelled(self, X: Any) -> Any:
        if not hasattr(self, "n_features_in_"):
            if isinstance(X, str):
                raise InputError("X is one string. Give a list of sentences.")
            return _sentences(X) or X
        with _as_input_errors():
            inputs = validate_data(self, X, dtype=float, reset=False)
        return Dataset(inputs, None, self._feature_names())

    def _feature_names(self) -> tuple[str, ...] | None:
        return tuple(getattr(self, "feature_names_in_", ())) or None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = self.shots is not None or self.backend not in (None, "qujax")
        return tags

    def __sklearn_clone__(self) -> Self:
        shared = {name: getattr(self, name) for name in (*_SHARED_BY_CLONES, "_budget")}
        rest = copy.copy(self)
        rest.__dict__.update(dict.fromkeys(shared))
        clone: Self = BaseEstimator.__sklearn_clone__(rest)
        clone.__dict__.update(shared)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for name in ("model_", "init"):
            if isinstance(held := state.get(name), Classifier) and is_dataclass(held.model):
                # A model made anew holds no compiled functions, which cannot be pickled.
                state[name] = replace(held, model=replace(held.model))
        return state


def _caps(options: dict[str, Any]) -> Caps:
    return Caps(options.get("max_shots"), options.get("max_qpu_seconds"), options.get("max_jobs"))


def _uncapped(options: dict[str, Any]) -> dict[str, Any]:
    return options | asdict(Caps())


def _need(forecast: Forecast) -> Usage:
    return Usage(forecast.jobs, forecast.shots, forecast.qpu_seconds)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(7))
    if random_state is None or (isinstance(random_state, int | np.integer) and random_state >= 0):
        return int(seed_or_fresh(random_state))  # type: ignore[arg-type]
    raise InputError(
        f"random_state = {random_state!r}: give None, a whole number from 0, or a NumPy generator."
    )


def _sentences(X: Any) -> list[Any] | None:
    """`X` as a list, if it is one column of text."""
    sliceable = isinstance(X, list | tuple) or (
        hasattr(X, "__array__") and getattr(X, "ndim", 0) > 0
    )
    first = np.asarray(X[:1] if sliceable else (), object)
    if first.size != 1 or not isinstance(first.item(), str) or is_number(first.item().strip()):
        return None
    return list(np.asarray(X, object).ravel())


def _class_names(classes: Any) -> Any:
    """The labels themselves, or their positions where a model file could not tell them apart."""
    with suppress(InputError):
        twice = np.repeat(classes, 2)
        if len(find_classes(Dataset(twice, twice))) == len(classes):
            return classes
    return np.arange(len(classes))


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise InputTypeError(str(error)) from error
    except ValueError as error:
        raise InputError(str(error)) from error


@contextmanager
def _run_folder(out: PathLike | None) -> Iterator[Path | None]:
    """A new folder in `out`. Making it claims it, so clones never pick the same one."""
    if out is None:
        yield None
        return
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
        for number in count(1):
            with suppress(FileExistsError):
                (path := Path(out, f"fit-{number}")).mkdir()
                break
    except (OSError, TypeError) as error:
        raise InputError(f"Cannot make a run folder in out={out!r}: {error}.") from error
    try:
        yield path
    finally:
        if {file.name for file in path.iterdir()} <= {"lock"}:
            (path / "lock").unlink(missing_ok=True)
            path.rmdir()
