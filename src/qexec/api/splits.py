"""From what the user passed to `train` to labelled splits."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from qexec.api.predictor import AnyPredictor
from qexec.datasets import builtin
from qexec.datasets.coding import Coding
from qexec.datasets.columns import Columns
from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.description import describe, warn_of_left_out
from qexec.datasets.labels import class_indices, find_classes
from qexec.datasets.loading import load_dataset
from qexec.datasets.splitting import hold_out
from qexec.datasets.suspicions import check_not_a_quantity, warn_of_giveaways
from qexec.datasets.targets import numeric_targets
from qexec.errors import InputError
from qexec.options.keywords import FitKeywords, LabelKeywords, SourceKeywords
from qexec.options.parsing import only
from qexec.support.arrays import Ints
from qexec.support.randomness import Key

_HELD_OUT = 0.2
_SAMPLE_ROWS = 2000
_SAMPLE_SENTENCES = 3


class Sources(NamedTuple):
    data: Any
    labels: Any
    reading: LabelKeywords
    test: Any
    validation: Any
    sample_weight: Any = None

    @classmethod
    def of(cls, data: Any, labels: Any, given: SourceKeywords) -> Self:
        others = given.get("test"), given.get("validation"), given.get("sample_weight")
        return cls(data, labels, only(LabelKeywords, given), *others)

    @property
    def is_builtin(self) -> bool:
        return isinstance(self.data, str) and self.data in builtin.NAMES

    @property
    def name(self) -> str:
        return (Path(self.data).stem if isinstance(self.data, str | Path) else "") or "run"


class Loaded(NamedTuple):
    splits: dict[str, Dataset]
    """`train`, and `test` and `validation` if they exist. They are not yet coded."""
    classes: tuple[Label, ...]
    read: dict[str, Any]
    """The summary's `data`."""

    def coded(self, start: AnyPredictor | None) -> tuple[Coding, dict[str, Dataset]]:
        """Held-out rows may have new categories by chance alone, so they raise no warning."""
        train = self.splits["train"]
        coding = start.coding if start else Coding.learn(train)
        held = self.read["held_out"]
        return coding, {
            name: coding.apply(data, name in held) for name, data in self.splits.items()
        }


def load_splits(
    sources: Sources, options: FitKeywords, start: AnyPredictor | None, shown: bool
) -> Loaded:
    """Unless what was read will be `shown`, columns that are left out raise a warning."""
    data, splits = sources.data, {}
    if sources.is_builtin:
        data, splits["test"] = builtin.dataset(data)
    known, numeric = start.columns if start else None, _task(options, start) == "regression"
    reading: dict[str, Any] = {"continuous": numeric, **sources.reading}
    train = load_dataset(
        data, sources.labels, expected=known, weights=sources.sample_weight, **reading
    )
    from_column = train.kind == "table" and (train.label_name or train.lines is not None)
    if from_column and _task(options, start) is None:
        check_not_a_quantity(train)
    classes = start.columns.classes if start else () if numeric else find_classes(train)
    if train.kind == "table" and not start:
        warn_of_giveaways(train, classes)
    read = describe(train, classes)
    if not (shown or isinstance(data, Dataset)):
        warn_of_left_out(train)
    expected = known or Columns.of(train, classes)
    reading |= {"features": None, "drop": None, "text": None}  # They are now in `expected`.
    for name, source in {"test": sources.test, "validation": sources.validation}.items():
        if source is not None:
            splits[name] = load_dataset(source, expected=expected, **reading)
    if "validation" in splits and "test" in splits and _same(splits["validation"], splits["test"]):
        raise InputError("--validation is the test data, which must never choose the model.")
    if options.get("holdout") and "test" in splits:
        raise InputError("--holdout makes test data, and there already is some. Leave it out.")
    share = options.get("holdout", _HELD_OUT * (train.kind == "table"))
    for name, wanted in {
        "test": share,
        "validation": _HELD_OUT * bool(options.get("patience")),
    }.items():
        if wanted and name not in splits:
            generator = Key(split_seed(options, start), f"{name} split").generator()
            total = len(train)
            train, held = hold_out(train, _strata(train, classes, wanted), wanted, generator)
            if name == "validation" and not len(held):
                raise InputError(f"{total} rows are too few to validate on. Add --validation FILE.")
            read["held_out"][name] = len(held)
            splits |= {name: held} if len(held) else {}
    return Loaded({"train": train} | splits, classes, read)


def _task(options: FitKeywords, start: AnyPredictor | None) -> str | None:
    if start and options.get("task") not in (None, start.task):
        raise InputError(f"The model in --init is for {start.task}, which cannot change.")
    return start.task if start else options.get("task")


def _strata(train: Dataset, classes: tuple[Label, ...], share: float) -> Ints:
    """Classes or, for a regression, up to ten stretches of the rows in order of their targets."""
    if classes:
        return class_indices(train, classes)
    ranks = np.argsort(np.argsort(numeric_targets(train), kind="stable"))
    return ranks * int(np.clip(len(train) * min(share, 1 - share) / 20, 1, 10)) // len(train)


def split_seed(options: FitKeywords, start: AnyPredictor | None) -> int:
    inherited = start.split_seed if start else None
    return (options.get("seed") or 0) if inherited is None else inherited


def _same(a: Dataset, b: Dataset) -> bool:
    return bool(
        np.array_equal(a.inputs, b.inputs, equal_nan=True)
        if a.kind == "table"
        else a.inputs == b.inputs
    )


def _is_text(row: Any) -> bool:
    return all(isinstance(side, str) for side in (row if isinstance(row, tuple) else [row]))


def sample_for_pictures(train: Dataset, classes: tuple[Label, ...]) -> dict[str, Any]:
    """The little of the raw data that a report draws."""
    if train.kind == "sentences":
        rows = train.inputs[:_SAMPLE_SENTENCES]
        return {"sentences": [list(s) if isinstance(s, tuple) else s for s in rows if _is_text(s)]}
    if train.inputs.shape[1] not in ((2,) if classes else (1, 2)) or train.indicators:
        return {}
    some = train.take(np.linspace(0, len(train) - 1, min(len(train), _SAMPLE_ROWS)).astype(int))
    if not classes:
        return {"points": some.inputs.tolist(), "targets": numeric_targets(some).tolist()}
    return {"points": some.inputs.tolist(), "classes": class_indices(some, classes).tolist()}
