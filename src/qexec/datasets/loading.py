"""One way in for every kind of data that a user may bring."""

import os
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from qexec.datasets import builtin
from qexec.datasets.columns import Columns, Request
from qexec.datasets.dataset import Dataset, Splits
from qexec.datasets.examples import examples_of
from qexec.datasets.in_memory import conformed, from_memory, with_labels
from qexec.datasets.sentence_files import is_table, read_sentences
from qexec.datasets.sheet import split_table
from qexec.datasets.text_records import read_records
from qexec.datasets.weighting import weighted
from qexec.errors import InputError, listing, warn
from qexec.support.files import PathLike


def load_dataset(
    source: Any,
    labels: Any = None,
    *,
    labelled: bool = True,
    expected: Columns | None = None,
    weights: Any = None,
    **reading: Any,
) -> Dataset:
    """Examples from a built-in name (its test split), a file, or objects in memory.

    `reading` has the other fields of a `Request`. With `expected`, columns are matched to those
    of the training data. Unless `labelled`, any labels are left out.
    """
    if isinstance(source, Splits):
        raise InputError("These are both splits of a data set. Pass its .train or its .test.")
    if labels is None and _is_pair(source, labelled):
        source, labels = source
    request = Request(labelled, expected, **{k: v for k, v in reading.items() if v is not None})
    if isinstance(source, str) and source in builtin.NAMES:
        source = builtin.dataset(source).test
    if isinstance(source, Dataset | str | os.PathLike):
        own = request._replace(labelled=labelled and labels is None)
        dataset = conformed(source, own) if isinstance(source, Dataset) else _read(source, own)
        dataset = dataset if labels is None else with_labels(dataset, labels, request)
    else:
        dataset = from_memory(source, labels, request)
    _check_fit(dataset, request)
    return _with_words(weighted(dataset, weights)) if labelled else replace(dataset, labels=None)


def _is_pair(source: Any, labelled: bool) -> bool:
    """A tuple of inputs and labels, as opposed to one of two rows or two sentences."""
    if not isinstance(source, tuple | list) or len(source) != 2:
        return False
    inputs = source[0]
    if isinstance(source, list):
        return getattr(inputs, "ndim", None) == 2 and np.ndim(source[1]) == 1
    if not isinstance(inputs, list | tuple) and not getattr(inputs, "shape", ()):
        return False
    return (
        labelled or getattr(inputs, "ndim", 1) > 1 or not isinstance(next(iter(inputs), None), Real)
    )


def _read(path: PathLike, request: Request) -> Dataset:
    if not os.path.lexists(path):
        hint = "" if Path(path).suffix else f" The built-in data sets are {listing(builtin.NAMES)}."
        hint += " Sentences go in a list." * (" " in os.fspath(path) and not Path(path).suffix[1:])
        raise InputError(f"There is no file {os.fspath(path)[:200]!r}.{hint}")
    records = read_records(path, request.encoding, request.sheet)
    if is_table(records, request):
        dataset = examples_of(split_table(records, request.names), request)
    elif request.drop:
        raise InputError(f"{path} has a sentence on each line, and no columns for --drop.")
    else:
        dataset = read_sentences(records, request)
    return replace(dataset, encoding=records.encoding)


def _with_words(dataset: Dataset) -> Dataset:
    """Nothing can be learned from a labelled row with no word, nor scored on it."""
    if (kept := ~dataset.wordless).all():
        return dataset
    lost = int((~kept).sum())
    warn(
        f"{dataset.where(int(kept.argmin()))}: the sentence has no words. "
        f"Left out {lost:,} such rows of {len(kept):,}."
    )
    return replace(dataset.take(np.flatnonzero(kept)), rows_left_out=lost)


def _check_fit(dataset: Dataset, request: Request) -> None:
    holds = {"table": "numeric features", "sentences": "sentences"}
    if request.expected and request.expected.kind != dataset.kind:
        raise InputError(
            f"{dataset.source} holds {holds[dataset.kind]}, "
            f"and the model was trained on {holds[request.expected.kind]}."
        )
    pairs = dataset.kind == "sentences" and isinstance(dataset.inputs[0], tuple)
    if request.expected and dataset.kind == "sentences" and request.expected.n_inputs != 1 + pairs:
        raise InputError(
            f"The model was trained on {'single sentences' if pairs else 'pairs of sentences'}, "
            f"unlike {dataset.source}."
        )
    if (
        dataset.kind == "sentences"
        and dataset.take(np.array([0])).wordless[0]
        and dataset.wordless.all()
    ):
        raise InputError(f"{dataset.source} has no sentence with a word in it.")
    if request.labelled and dataset.labels is None:
        raise InputError(f"{dataset.source} has no labels. Give one label for each row.")
