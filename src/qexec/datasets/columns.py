"""Which columns of a table, in a file or a data frame, are the features and the label."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from qexec.datasets.cells import folded, is_missing, is_number
from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.labels import are_classes
from qexec.errors import InputError, listing

LABEL_NAMES = frozenset({"label", "labels", "class", "target", "category"})
TEXT_NAMES = frozenset({"text", "texts", "sentence", "sentences", "phrase"})
_UNNAMED = re.compile(r"(Unnamed: \d+)?")
_NUMBERED = re.compile(r"(?:column )?([0-9]{1,9})")


class Columns(NamedTuple):
    """What the training data looked like, so that later data is read in the same way."""

    kind: Literal["table", "sentences"]
    n_features: int | None = None
    feature_names: tuple[str, ...] | None = None
    label_name: str | None = None
    classes: tuple[Label, ...] = ()

    @classmethod
    def of(cls, dataset: Dataset, classes: Sequence[Label] = ()) -> "Columns":
        n_features = dataset.inputs.shape[1] if dataset.kind == "table" else None
        names = dataset.feature_names
        return cls(dataset.kind, n_features, names, dataset.label_name, tuple(classes))


class Request(NamedTuple):
    """What the caller wants from a source."""

    label: str | int | None = None
    labelled: bool = True
    expected: Columns | None = None

    @property
    def names(self) -> list[str]:
        """The column names that a header is likely to hold."""
        expected = self.expected or Columns("table")
        names = [self.label, expected.label_name, *(expected.feature_names or ())]
        return [name for name in names if isinstance(name, str)]

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.expected.classes if self.expected else ()


class Choice(NamedTuple):
    inputs: list[int]
    label: int | None
    feature_names: tuple[str, ...] | None = None
    label_name: str | None = None


@dataclass(frozen=True)
class Heading:
    """A table's columns, before its rows are read."""

    source: str
    names: Sequence[str] | None
    width: int
    sample: Callable[[int], Sequence[Any]]
    """The first cells of a column."""

    def find(self, name: str) -> int | None:
        """An exact match, or else one that differs only in case and spaces."""
        for spelling in (str, folded, _as_words):
            found = [
                at for at, own in enumerate(self.names or ()) if spelling(own) == spelling(name)
            ]
            if len(found) > 1:
                raise InputError(
                    f"{self.source} has {len(found)} columns named {name!r}. Keep one."
                )
            if found:
                return found[0]
        return None

    def data_columns(self) -> list[int]:
        """All but the unnamed columns that are empty, or that pandas and R fill with an index."""
        return [column for column in range(self.width) if not self._is_filler(column)]

    def label_name(self, column: int | None) -> str | None:
        """Without a header, a label that is not last is remembered by its position."""
        if column is None:
            return None
        if self.names:
            return self.names[column]
        return None if column == self.width - 1 else f"column {column + 1}"

    def _is_filler(self, column: int) -> bool:
        if self.names is None or not _UNNAMED.fullmatch(self.names[column]):
            return False
        cells = [str(cell) for cell in self.sample(column)]
        index = len(set(cells)) == len(cells) and not any(
            is_number(cell) and not cell.isdecimal() for cell in cells
        )
        if all(map(is_missing, cells)) or (index and not any(self.names[:column])):
            return True
        if index and self.names[column]:
            return True
        raise InputError(f"{self.source}: column {column + 1} has no name. Name it, or remove it.")


def _as_words(name: str) -> str:
    return folded(name.replace("_", " "))


def choose_features(heading: Heading, request: Request) -> Choice:
    """The columns of features and of labels, in the order that a trained model expects."""
    expected, usable = request.expected, heading.data_columns()
    if expected and expected.feature_names and heading.names:
        features = _named(heading, expected.feature_names)
        rest = [column for column in usable if column not in features]
        label = choose_label(heading, request, rest) if request.labelled else None
        return Choice(features, label, expected.feature_names, heading.label_name(label))
    if expected and expected.n_features is not None:
        label = _label_beside_positions(heading, request, usable, expected.n_features)
    elif request.labelled or request.label is not None:
        label = choose_label(heading, request, usable)
    else:
        label = None
    features = [column for column in usable if column != label]
    if not features:
        raise InputError(f"{heading.source} has one column. It needs features and a label.")
    names = _distinct_names(heading, features)
    return Choice(features, label if request.labelled else None, names, heading.label_name(label))


def choose_text(heading: Heading, request: Request) -> Choice:
    """The columns of sentences and labels. The first is named so, or else has the most words."""
    usable = heading.data_columns()
    named = [at for at in usable if heading.names and folded(heading.names[at]) in TEXT_NAMES]
    text = max(
        named or usable, key=lambda at: sum(len(str(cell).split()) for cell in heading.sample(at))
    )
    if not request.labelled:
        return Choice([text], None)
    rest = [at for at in usable if at != text]
    usual = [at for at in rest if heading.names and folded(heading.names[at]) in LABEL_NAMES]
    label = choose_label(heading, request, rest if request.names else usual or rest)
    return Choice([text], label, None, heading.names[label] if heading.names else None)


def choose_label(heading: Heading, request: Request, candidates: list[int]) -> int:
    """The column that the user named, or the one like the model's, or else the last."""
    column = _stated_label(heading, request)
    if column is not None and column not in candidates:
        raise InputError(f"{heading.source}: column {column + 1} is an input, not the label.")
    if column is not None:
        return column
    if not candidates:
        raise InputError(f"{heading.source} has no label column, and this needs labels.")
    return (_holding_classes(heading, request, candidates) or candidates)[-1]


def _stated_label(heading: Heading, request: Request) -> int | None:
    stored = request.expected.label_name if request.expected else None
    wanted = stored if request.label is None else request.label
    if wanted is None:
        return None
    column = heading.find(wanted) if isinstance(wanted, str) else None
    number = _NUMBERED.fullmatch(str(wanted).strip())
    if request.label is None and not str(stored).startswith("column "):
        number = None  # A column named 2, as by pandas, need not be the second.
    if column is None and number and 1 <= int(number[1]) <= heading.width:
        column = int(number[1]) - 1
    may_lack_it = request.expected and not (request.labelled and (heading.names or number))
    if column is not None or request.label is None or may_lack_it:
        return column
    choices = f"one of {listing(heading.names)}, or " if heading.names else ""
    raise InputError(
        f"{heading.source} has no column {wanted!r}. "
        f"For --label give {choices}a number from 1 to {heading.width}."
    )


def _holding_classes(heading: Heading, request: Request, candidates: list[int]) -> list[int]:
    if not request.classes:
        return []
    return [at for at in candidates if are_classes(heading.sample(at), request.classes)]


def _named(heading: Heading, wanted: Sequence[str]) -> list[int]:
    exact = Counter(heading.names)
    positions = {name: at for at, name in enumerate(heading.names or ())}
    found = [positions[name] if exact[name] == 1 else heading.find(name) for name in wanted]
    taken = Counter(found)
    missing = [
        name
        for name, at in zip(wanted, found, strict=True)
        if at is None or (taken[at] > 1 and name not in exact)
    ]
    if missing:
        raise InputError(
            f"{heading.source} lacks columns that the model was trained on: {listing(missing)}. "
            f"It has {listing(heading.names or ())}."
        )
    return [at for at in found if at is not None]


def _label_beside_positions(
    heading: Heading, request: Request, usable: list[int], n_features: int
) -> int | None:
    """Without names to match, there must be exactly the features, and at most a label."""
    if len(usable) == n_features + 1:
        label = choose_label(heading, request, usable)
        sure = request.labelled or not request.classes or _stated_label(heading, request) == label
        if sure or _holding_classes(heading, request, [label]):
            return label
    elif len(usable) == n_features and not request.labelled:
        if any(heading.find(name) is not None for name in request.names):
            raise InputError(f"{heading.source} has a label column in place of a feature.")
        return None
    label_too = " and a label" if request.labelled else ""
    raise InputError(
        f"{heading.source} has {len(usable)} columns, and the model needs {n_features} "
        f"features{label_too}. Give the columns that it was trained on."
    )


def _distinct_names(heading: Heading, features: list[int]) -> tuple[str, ...] | None:
    if heading.names is None:
        return None
    names = tuple(heading.names[column] for column in features)
    repeated = [name for name, count in Counter(heading.names).items() if name and count > 1]
    if repeated:
        raise InputError(f"{heading.source} has several columns named {listing(repeated)}.")
    return names
