"""`qexec.train` as scikit-learn estimators: `QuantumClassifier` and `QuantumRegressor`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, Unpack, cast

import numpy as np

from qexec.api.classifier import Classifier
from qexec.api.regressor import Regressor
from qexec.api.results import Estimates, Prediction
from qexec.datasets.dataset import Dataset
from qexec.datasets.labels import class_indices, find_classes
from qexec.errors import InputError, needing_extra
from qexec.interop.estimator import QuantumEstimator
from qexec.options.describing import documented
from qexec.options.keywords import (
    ClassifierKeywords,
    EstimatorKeywords,
)
from qexec.support.arrays import Floats
from qexec.support.files import PathLike
from qexec.training.loop import Callback

with needing_extra("sklearn"):
    from sklearn.base import ClassifierMixin, RegressorMixin
    from sklearn.metrics import accuracy_score
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array


class QuantumClassifier(ClassifierMixin, QuantumEstimator):  # type: ignore[misc]
    """A quantum classifier of tables or of sentences.

    The parameters are the keywords of `qexec.train`, and `None` leaves one at its default.
    An estimator and all its clones share one `max_shots`, `max_qpu_seconds` and `max_jobs`.

    Fitting sets `classes_`, `model_` (a `qexec.Classifier`), `summary_` and `history_`.
    """

    _task, _keywords = "classification", ClassifierKeywords
    model_: Classifier
    classes_: Any

    @documented(ClassifierKeywords)
    def __init__(
        self,
        backend: Any = None,
        *,
        init: Any = None,
        callback: Callback | None = None,
        out: PathLike | None = None,
        random_state: Any = None,
        **keywords: Unpack[ClassifierKeywords],
    ) -> None:
        """Store the parameters, which are checked on use.

        Args:
            backend: As for `train`.
            init: A trained model to start from, or the first weights.
            callback: Called after every step. Returning True ends the fit there.
            out: A folder in which each fit makes a run folder.
            random_state: The seed, or a NumPy generator.
        """
        own = {"backend": backend, "init": init, "callback": callback, "out": out}
        self._hold({**keywords}, **own, random_state=random_state)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on every row. `patience` alone holds some out, to validate on."""
        model = self._fit(*self._labelled(X, y, sample_weight)).model
        names = _class_names(self.classes_)
        if len(model.classes) > len(names):  # A model from `init` may know more than y has.
            self.classes_ = names = np.unique(np.array(model.classes))
        self._columns = class_indices(Dataset(names, names), model.classes)
        self.model_ = model
        return self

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
        return cast(Prediction, self._infer(X))

    def _labels(self, prediction: Prediction) -> Any:
        return self.classes_[prediction.probabilities[:, self._columns].argmax(1)]

    def _checked_labels(self, y: Any) -> Any:
        check_classification_targets(y)
        return y

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> tuple[Dataset, dict[str, Any]]:
        data, y, weights = self._distinct_rows(X, y, sample_weight)
        classes, indices = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y has only one class, and training needs two or more.")
        self.classes_, names = classes, _class_names(classes)
        keywords: dict[str, Any] = {"sample_weight": weights}
        if isinstance(given := vars(self)["class_weight"], Mapping) and names is not classes:
            keywords["class_weight"] = {at: given.get(name, 1) for at, name in enumerate(classes)}
        return replace(data, labels=names[indices]), keywords


class QuantumRegressor(RegressorMixin, QuantumEstimator):  # type: ignore[misc]
    """A quantum model of one number, from a table or from sentences.

    Its parameters and its caps work as those of `QuantumClassifier` do.

    Fitting sets `model_` (a `qexec.Regressor`), `summary_` and `history_`.
    """

    _task, _keywords = "regression", EstimatorKeywords
    model_: Regressor

    @documented(EstimatorKeywords)
    def __init__(
        self,
        backend: Any = None,
        *,
        init: Any = None,
        callback: Callback | None = None,
        out: PathLike | None = None,
        random_state: Any = None,
        **keywords: Unpack[EstimatorKeywords],
    ) -> None:
        """Store the parameters, which are checked on use.

        Args:
            backend: As for `train`.
            init: A trained model to start from, or the first weights.
            callback: Called after every step. Returning True ends the fit there.
            out: A folder in which each fit makes a run folder.
            random_state: The seed, or a NumPy generator.
        """
        own = {"backend": backend, "init": init, "callback": callback, "out": out}
        self._hold({**keywords}, **own, random_state=random_state)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on every row. `patience` alone holds some out, to validate on."""
        self.model_ = self._fit(*self._labelled(X, y, sample_weight)).model
        return self

    def predict(self, X: Any) -> Floats:
        """On shots, each call takes new ones."""
        return self.infer(X).values

    def infer(self, X: Any) -> Estimates:
        """Predictions with their standard errors and kept shots."""
        return cast(Estimates, self._infer(X))

    def _checked_labels(self, y: Any) -> Any:
        return check_array(y, dtype=float, ensure_2d=False, input_name="y")

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> tuple[Dataset, dict[str, Any]]:
        data, y, weights = self._distinct_rows(X, y, sample_weight)
        if len(y) < 2:
            raise InputError("There is only one sample, and training needs two or more.")
        return replace(data, labels=y), {"sample_weight": weights}


def _class_names(classes: Any) -> Any:
    """The labels themselves, or their positions where a model file could not tell them apart."""
    with suppress(InputError):
        twice = np.repeat(classes, 2)
        if len(find_classes(Dataset(twice, twice))) == len(classes):
            return classes
    return np.arange(len(classes))
