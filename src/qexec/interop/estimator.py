"""What the scikit-learn estimators share: parameters, clones, weights and one budget."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, is_dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np

from qexec.api.opening import may_be_paid
from qexec.api.predictor import Predictor
from qexec.api.runs import Run
from qexec.api.starting import train
from qexec.backends.open_backend import OpenBackend
from qexec.budget.caps import Caps
from qexec.budget.forecast import Forecast
from qexec.budget.shared import SharedBudget
from qexec.budget.usage import Usage
from qexec.datasets.cells import is_number
from qexec.datasets.dataset import Dataset
from qexec.datasets.description import warn_of_left_out
from qexec.datasets.loading import load_dataset
from qexec.datasets.weighting import checked_weights
from qexec.errors import InputError, needing_extra
from qexec.options.keywords import (
    ColumnKeywords,
    FitKeywords,
    PredictKeywords,
    ProfileKeywords,
)
from qexec.options.parsing import only, parse_keywords
from qexec.support.arrays import Floats, Ints
from qexec.support.files import PathLike
from qexec.support.randomness import Key, seed_or_fresh
from qexec.training.cap_fitting import SETTINGS

with needing_extra("sklearn"):
    from sklearn import exceptions
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import column_or_1d, validate_data

# Clones get these themselves, where scikit-learn would copy them.
_SHARED_BY_CLONES = ("backend", "scheduler", "callback", "init")
_NOT_FOR_FITS = {"holdout": 0, "journal": None, "extra_shots": None}


class InputTypeError(InputError, TypeError):
    """Input for which scikit-learn expects a `TypeError`."""


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    """Predicting before fitting."""


class QuantumEstimator(BaseEstimator):  # type: ignore[misc]
    """`qexec.train` and the model's `infer`, with the parameters that an estimator holds."""

    _task: ClassVar[str]
    _keywords: ClassVar[type]
    model_: Any

    def _hold(self, keywords: dict[str, Any], **own: Any) -> None:
        if unknown := keywords.keys() - self._keywords.__annotations__.keys():
            raise InputTypeError(f"{type(self).__name__} has no parameter {min(unknown)!r}.")
        self.__dict__.update(dict.fromkeys(self._keywords.__annotations__), **keywords, **own)
        self._budget = SharedBudget()

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> tuple[Dataset, dict[str, Any]]:
        """The data for `train`, and the keywords that go with it."""
        raise NotImplementedError

    def _fit(self, data: Dataset, keywords: dict[str, Any]) -> "Run[Any]":
        """The caller sets `model_`, last of all."""
        options = self._training_options() | keywords

        def start(chosen: dict[str, Any]) -> tuple[Any, Usage]:
            run = train(
                data, dry_run=False, out=out, init=self.init, callback=self.callback, **chosen
            )
            return run, Usage(*(run.summary[part.name] for part in fields(Usage)))

        with _run_folder(self.out) as out:
            run = self._spend(options, lambda free: self._forecast(data, free), start)
        self.summary_, self.history_ = run.summary, run.history
        self._seeds = Key(options["seed"], "predictions").generator()
        return cast("Run[Any]", run)

    def forecast(self, X: Any, y: Any, sample_weight: Any = None) -> Forecast:
        """What one `fit` would spend. Nothing is run."""
        trial = self.__sklearn_clone__()  # Checking X sets attributes.
        data, keywords = trial._labelled(X, y, sample_weight)
        options = trial._training_options() | keywords
        forecast = trial._forecast(data, _uncapped(options))
        return replace(forecast, over_cap=Caps.of(options).excess(self.spent + forecast.usage))

    def _infer(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        data = self._unlabelled(X)
        options: dict[str, Any] = {**only(PredictKeywords, self._options())}
        options["seed"] = int(self._seeds.integers(2**63))
        # A step averages over many probes of few shots, but each prediction stands alone.
        fitted = self.summary_["settings"]
        if options.get("shots") == fitted["shots"] > 0:
            options["shots"] = max(fitted["shots"], fitted["eval_shots"])

        def start(chosen: dict[str, Any]) -> tuple[Any, Usage]:
            prediction = self.model_.infer(data, dry_run=False, **chosen)
            return prediction, prediction.spent

        return self._spend(
            options, lambda free: self.model_.infer(data, dry_run=True, **free), start
        )

    @property
    def spent(self) -> Usage:
        """What this estimator and its clones have been charged while they had a cap."""
        return self._budget.charged

    def _spend(
        self,
        options: dict[str, Any],
        forecast: Callable[[dict[str, Any]], Any],
        start: Callable[[dict[str, Any]], tuple[Any, Usage]],
    ) -> Any:
        """Forecast with no cap, so that the settings never depend on what is left of it."""
        caps = Caps.of(options)
        planned = forecast(_uncapped(options)) if caps else None
        need = planned.usage if planned else Usage()
        if not need.shots:
            return start(options)[0]
        # Given as the user's own, these are never lowered to fit the cap or the bills.
        settings = planned.details.get("settings", {}) if planned else {}
        names = [name for name in SETTINGS if settings.get(name)]
        options = options | {name: settings[name] for name in names if name != "directions"}
        if settings.get("least_gain") is not None:
            options["max_steps"] = options.pop("steps")
        if settings.get("optimizer") == "spsa":
            options["directions"] = settings["directions"]
        device = may_be_paid(options)
        return self._budget.spend(caps, need, device, lambda own: start(options | asdict(own)))

    def _forecast(self, data: Dataset, options: dict[str, Any]) -> Forecast:
        return cast(Forecast, train(data, init=self.init, dry_run=True, **options))

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        for kind in (ProfileKeywords, FitKeywords):
            options |= parse_keywords(kind, only(kind, self.get_params(False)))
        backend = options.get("backend")
        if isinstance(backend, OpenBackend) and (backend.account.caps or Caps.of(options)):
            raise InputError(
                "Each worker would get its own copy of a qexec backend, and so of its cap. "
                "Give the estimator the backend's name, options and cap instead."
            )
        return options

    def _training_options(self) -> dict[str, Any]:
        """A fit's jobs are recorded in its own run folder, and `journal` is for predictions."""
        options = self._options()
        seed = _seed(options.get("seed") if self.random_state is None else self.random_state)
        return options | {"seed": seed, "task": self._task, **_NOT_FOR_FITS}

    def _distinct_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Dataset, Any, Floats]:
        """The inputs, labels and weights, with equal rows merged and put in order.

        So a fit depends on how much each row counts for, and not on how that was said.
        """
        self.__dict__.pop("model_", None)
        with as_input_errors():
            data, y = self._read(X, y)
            y = self._checked_labels(y)
            labels = np.unique(y, return_inverse=True)[1]
        weights = checked_weights(1 if sample_weight is None else sample_weight, len(y))
        rows = np.flatnonzero(weights)
        weights = weights[rows]
        # Validation holds out a share of the rows, which must not take all copies of one.
        if not vars(self)["patience"]:
            first, groups = _equal_rows(data.take(rows), labels[rows])
            if len(first) < len(rows) or (weights != 1).any():
                rows, weights = rows[first], np.bincount(groups, weights).astype(float)
        return data.take(rows), y[rows], weights

    def _read(self, X: Any, y: Any) -> tuple[Dataset, Any]:
        """Arrays of numbers are checked by scikit-learn, and all else is read as `train` does."""
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        columns = parse_keywords(ColumnKeywords, only(ColumnKeywords, self.get_params(False)))
        if not columns and (sentences := _sentences(X)):
            X = sentences
        elif _is_raw(X):
            validate_data(self, X, y, skip_check_array=True)
        else:
            X, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        data, y = load_dataset(X, labelled=False, **columns), column_or_1d(y, warn=True)
        if len(y) != len(data):
            raise InputError(
                f"X has {len(data):,} rows, and y {len(y):,}. Give one label for each row."
            )
        warn_of_left_out(data)
        return data, y

    def _checked_labels(self, y: Any) -> Any:
        """Raise scikit-learn's error for labels that do not suit the task."""
        raise NotImplementedError

    def _unlabelled(self, X: Any) -> Any:
        if not hasattr(self, "n_features_in_"):
            if isinstance(X, str):
                raise InputError("X is one string. Give a list of sentences.")
            return _sentences(X) or X
        with as_input_errors():
            checked = validate_data(
                self,
                X,
                reset=False,
                skip_check_array=_is_raw(X),
                dtype=float,
                ensure_all_finite="allow-nan",
            )
        return self.model_.read(checked, labelled=False)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.non_deterministic = vars(self)["shots"] is not None or self.backend not in (
            None,
            "qujax",
        )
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
            if isinstance(held := state.get(name), Predictor) and is_dataclass(held.model):
                # A model made anew holds no compiled functions, which cannot be pickled.
                state[name] = replace(held, model=replace(held.model))
        return state


def _equal_rows(data: Dataset, labels: Ints) -> tuple[Ints, Ints]:
    """One row of each kind, in an order that their values fix, and each row's place among them."""
    inputs = data.inputs
    if data.kind != "table":
        inputs = np.unique(np.array([*map(repr, inputs)], object), return_inverse=True)[1]
    rows = np.column_stack([labels, inputs]) + 0.0  # As bytes, -0.0 is not 0.0.
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
    return np.unique(as_bytes, return_index=True, return_inverse=True)[1:]


def _uncapped(options: dict[str, Any]) -> dict[str, Any]:
    return options | asdict(Caps())


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(7))
    if random_state is None or (isinstance(random_state, int | np.integer) and random_state >= 0):
        return int(seed_or_fresh(random_state))  # type: ignore[arg-type]
    raise InputError(
        f"random_state = {random_state!r}: give None, a whole number from 0, or a NumPy generator."
    )


def _is_raw(X: Any) -> bool:
    """Whether it has columns' names or text, which an array of numbers would lose."""
    if hasattr(X, "columns") or (isinstance(X, list) and X and isinstance(X[0], Mapping)):
        return True
    listed = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype.kind in "OU")
    return listed and any(isinstance(cell, str) for cell in np.asarray(X, object).flat)


def _sentences(X: Any) -> list[Any] | None:
    """`X` as a list, if it is one column of text."""
    sliceable = isinstance(X, list | tuple) or (
        hasattr(X, "__array__") and getattr(X, "ndim", 0) > 0
    )
    first = np.asarray(X[:1] if sliceable else (), object)
    if first.size != 1 or not isinstance(first.item(), str) or is_number(first.item().strip()):
        return None
    return list(np.asarray(X, object).ravel())


@contextmanager
def as_input_errors() -> Iterator[None]:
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
