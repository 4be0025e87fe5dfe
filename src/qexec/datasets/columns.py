"""Which columns of a table are the inputs and the label, and why the others are left out."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from qexec.datasets.cells import folded, is_number
from qexec.datasets.dataset import Dataset, Label, Layout
from qexec.datasets.guessing import (
    TEXT_NAMES,
    has_phrases,
    is_identifier,
    likeliest_label,
    may_be_label,
    sentence_columns,
)
from qexec.datasets.labels import are_classes
from qexec.datasets.table import Table
from qexec.errors import InputError, listing

ASKED, UNNAMED = "as asked", "no name"
_NO_NAME = re.compile(r"(Unnamed: \d+|__index_level_\d+__)?")


class Columns(NamedTuple):
    """What the training data looked like, so that later data is read in the same way."""

    kind: Literal["table", "sentences"]
    n_features: int | None = None
    feature_names: tuple[str, ...] | None = None
    label_name: str | None = None
    classes: tuple[Label, ...] = ()
    categorical: tuple[int, ...] = ()
    """The features that hold text."""
    layout: Layout | None = None

    @classmethod
    def of(cls, dataset: Dataset, classes: Sequence[Label] = ()) -> "Columns":
        n_features = dataset.inputs.shape[1] if dataset.kind == "table" else None
        names = dataset.feature_names, dataset.label_name
        categorical = tuple(dataset.categories or ())
        return cls(dataset.kind, n_features, *names, tuple(classes), categorical, dataset.layout)

    @property
    def n_inputs(self) -> int:
        return self.n_features or (len(self.layout.positions) if self.layout else 1)


class Request(NamedTuple):
    """What the caller wants from a source. Columns are names, or numbers counting from 1."""

    labelled: bool = True
    expected: Columns | None = None
    continuous: bool = False
    """Whether the label is a number to predict."""
    label: str | int | None = None
    features: Sequence[str | int] = ()
    drop: Sequence[str | int] = ()
    text: Sequence[str | int] = ()
    encoding: str | None = None
    sheet: str | None = None

    @property
    def names(self) -> list[str]:
        """The column names that a header is likely to hold."""
        expected = self.expected or Columns("table")
        names = [self.label, *self.features, *self.drop, *self.text, expected.label_name]
        return [name for name in (*names, *(expected.feature_names or ())) if isinstance(name, str)]

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.expected.classes if self.expected else ()


class Choice(NamedTuple):
    inputs: list[int]
    label: int | None
    sentences: bool
    left_out: dict[int, str]


def choose(table: Table, request: Request) -> Choice:
    """What the user named; and for the rest what the model expects, or what is likeliest."""
    if request.text and (request.features or len(request.text) > 2):
        raise InputError("--text takes one column, or two for pairs, and goes without --features.")
    flag = "--text" if request.text else "--features"
    named = [table.demand(name, flag) for name in request.text or request.features]
    dropped = [table.demand(name, "--drop") for name in request.drop]
    label = _stated_label(table, request)
    if twice := [at for at, n in Counter([*named, *dropped, label]).items() if n > 1]:
        raise InputError(
            f"{table.source}: {listing(table.name(at or 0) for at in twice)} is named twice among "
            f"--label, {flag} and --drop. Give each column one part."
        )
    left_out = dict.fromkeys(dropped, ASKED)
    for at in set(range(len(table.columns))).difference(named, dropped, [label]):
        left_out |= {at: UNNAMED} if _is_filler(table, at) else {}
    rest = [at for at in range(len(table.columns)) if at not in left_out and at != label]
    if request.expected:
        inputs, label = _as_trained(table, request, request.expected, named, rest, label)
        return Choice(inputs, label, request.expected.kind == "sentences", {})
    texts = named if request.text else sentence_columns(table, named or rest)
    if label is None and request.labelled:
        if not (candidates := sorted(set(rest).difference(named or texts))):
            raise InputError(f"{table.source} has no label column, and this needs labels.")
        if texts and not table.names:  # Phrases beside sentences are likelier half of a pair.
            candidates = [
                at for at in candidates if not has_phrases(table.columns[at])
            ] or candidates
        wordy_last = texts == rest[-1:] and not (named or request.continuous or table.names)
        if wordy_last and not any(may_be_label(table.columns[at]) for at in candidates):
            candidates, texts = rest, []  # The phrases are labels, such as Iris setosa.
        is_last = not texts and candidates[-1] == rest[-1]
        label = likeliest_label(table, candidates, is_last, request.continuous)
    rest = [at for at in rest if at != label]
    if not rest:
        raise InputError(f"{table.source} has one column. It needs features and a label.")
    if len(rest) == 1 and has_phrases(table.columns[rest[0]]):
        texts = rest
    if named:
        others = dict.fromkeys(set(rest).difference(named), ASKED)
        return Choice(named, label, texts == named and len(named) < 3, left_out | others)
    if texts:
        others = dict.fromkeys(set(rest).difference(texts), "not the text")
        _check_only_text(table, request, texts, sorted(others))
        return Choice(texts, label, True, left_out | others)
    return Choice(rest, label, False, left_out)


def _is_filler(table: Table, at: int) -> bool:
    """An unnamed column that is empty, or that pandas or R has filled with an index."""
    if table.names is None or not _NO_NAME.fullmatch(table.names[at]):
        return False
    cells = table.columns[at].sample
    index = len(set(cells)) == len(cells) and all(c.isdecimal() or not is_number(c) for c in cells)
    if not cells or table.names[at] or (index and not any(table.names[:at])):
        return index or table.names[at].startswith("__")
    raise InputError(f"{table.source}: column {at + 1} has no name. Name it, or add --drop.")


def _check_only_text(table: Table, request: Request, texts: list[int], others: list[int]) -> None:
    """Sentences beside other columns may be the input, half of a pair, or a remark."""
    if folded(table.name(texts[0])) in TEXT_NAMES:
        others = []
    phrases = [at for at in others if has_phrases(table.columns[at])]
    if len(both := sorted(texts + phrases)) > 1:
        raise InputError(
            f"{table.source} has sentences in {listing(map(table.name, both))}. Name one with "
            f"--text, or a pair with --text '{both[0] + 1},{both[1] + 1}'. "
            "For a table, name its columns with --features."
        )
    rivals = [at for at in others if not is_identifier(table, at)]
    if rivals and (request.label is None or any(table.columns[at].is_numeric for at in rivals)):
        raise InputError(
            f"{table.source}: the input could be the sentences in {table.name(texts[0])!r}, or "
            f"{listing(map(table.name, rivals))}. Add --text {texts[0] + 1} for the sentences, "
            f"or --drop {texts[0] + 1} for the table."
        )


def _stated_label(table: Table, request: Request) -> int | None:
    """A later file may lack the label's column, or have it under another name."""
    if request.label is not None:
        needed = not request.expected or (request.labelled and table.names)
        return table.demand(request.label, "--label") if needed else table.locate(request.label)
    stored = request.expected.label_name if request.expected else None
    return table.find(stored) if stored else None


def _as_trained(
    table: Table,
    request: Request,
    expected: Columns,
    named: list[int],
    rest: list[int],
    label: int | None,
) -> tuple[list[int], int | None]:
    """The inputs in the model's order, by name if both sides have names, and the label."""
    names, wanted = expected.feature_names or (), expected.n_inputs
    positions = {name: at for at, name in enumerate(table.names or ())}
    once = Counter(table.names)
    found = [positions[name] if once[name] == 1 else table.find(name) for name in names]
    taken, usable = Counter(found), set(named or rest)
    lacking = [
        name
        for name, at in zip(names, found, strict=True)
        if at not in usable or (taken[at] > 1 and name not in positions)
    ]
    if names and not lacking:
        inputs = [at for at in found if at is not None]
    elif named:
        inputs = named
    elif expected.kind == "table" and names and table.names:
        raise InputError(
            f"{table.source} lacks columns that the model was trained on: {listing(lacking)}. "
            f"It has {listing(table.names)}."
        )
    else:
        inputs, label = _by_position(table, request, expected, rest, label)
    if len(inputs) != wanted:
        noun = "features" if expected.kind == "table" else "sentences in a row"
        raise InputError(
            f"{table.source} has {len(table.columns)} columns, and the model needs {wanted} {noun}"
            f"{' and a label' * request.labelled}. Give the columns that it was trained on."
        )
    if label is None and request.labelled:
        if not (candidates := sorted(set(rest).difference(inputs))):
            raise InputError(f"{table.source} has no label column, and this needs labels.")
        candidates = _holding_classes(table, request, candidates) or candidates
        label = likeliest_label(table, candidates, False, request.continuous)
    return inputs, label


def _by_position(
    table: Table, request: Request, expected: Columns, rest: list[int], label: int | None
) -> tuple[list[int], int | None]:
    """The training file's columns or only the inputs, and at most a label."""
    wanted = expected.n_inputs
    positions, width = expected.layout or (tuple(range(wanted)), wanted)
    spare = len(rest) - 1 in (width, wanted) and (request.labelled or len(rest) != width)
    if label is None and spare and (expected.kind == "table" or len(rest) > wanted + 1):
        placed = str(expected.label_name).startswith("column ")
        label = table.locate(expected.label_name or "") if placed else None
        if label not in rest:
            sure = request.labelled or not request.classes
            label = [None, *rest[-1:] * sure, *_holding_classes(table, request, rest)][-1]
        rest = [at for at in rest if at != label]
    if len(rest) == width and (expected.kind == "table" or not table.names):
        return [rest[at] for at in positions], label
    if expected.kind == "table":
        return rest, label
    wordy = sorted(rest, key=lambda at: -len(" ".join(table.columns[at].sample).split()))
    wordy = [at for at in wordy if at not in _holding_classes(table, request, [at])]
    named = [at for at in rest if folded(table.name(at)) in TEXT_NAMES]
    chosen = sorted((named if len(named) >= wanted else wordy)[:wanted])
    return chosen[:: -1 if positions[0] > positions[-1] else 1], label


def _holding_classes(table: Table, request: Request, candidates: list[int]) -> list[int]:
    classes = request.classes
    return [at for at in candidates if classes and are_classes(table.columns[at].sample, classes)]
