"""Files with a sentence on each line, and how they are told from tables."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from qexec.datasets.cells import folded, is_missing, is_number, is_phrase, is_value, shown
from qexec.datasets.columns import Request
from qexec.datasets.dataset import Dataset
from qexec.datasets.decoding import PARQUET, WORKBOOK
from qexec.datasets.guessing import LABEL_NAMES, TEXT_NAMES
from qexec.datasets.labels import WELL_FILLED, are_classes, check_first_label, typed_labels
from qexec.datasets.table import Column
from qexec.datasets.text_records import (
    MOST_TITLE_LINES,
    SPACES,
    WHOLE_LINE,
    Records,
    later_half,
    whole_line,
)
from qexec.errors import InputError

_SPARSE_FEATURES = re.compile(r"\d+:[-+.\deE]+( \d+:[-+.\deE]+)*")
_SUFFIX = re.compile(r".*[_#|:=@]([0-9]+)")
_AS_TABLE = "Save it as a table with the header 'text,label'."
_LAST = "last word"


def is_table(records: Records, request: Request) -> bool:
    """Sentences hold commas too, so a table must show numbers, a header or a column of labels."""
    expected, sample = request.expected, records.sample()
    if expected and (expected.kind == "table" or expected.n_inputs > 1):
        return True
    if request.features or len(request.text) > 1 or records.encoding == PARQUET:
        return True
    if (header := _header(records, request)) is not None:
        quoted = len(sample[header]) == len(sample[-1]) and '"' in records.texts[-1]
        return len(sample[header]) > 1 and (quoted or records.separator != SPACES)
    rows = later_half(sample)
    cells, even = [cell for row in rows for cell in row if cell], len(set(map(len, rows))) == 1
    columns = list(zip(*rows, strict=False))
    if records.separator == SPACES:
        inner = even and len(rows) > 2 and [all(map(is_value, c)) for c in columns[:-1]]
        words = [word for cell in cells for word in cell.split()]
        numeric = 2 * sum(map(is_value, cells)) >= len(cells) or len(words) <= 2 * len(rows)
        return not expected and (numeric or bool(inner and any(inner) and not inner[0]))
    if not any(map(is_phrase, cells)) or records.separator == "\t" or records.encoding == WORKBOOK:
        return len(columns) > 1 or not any(" " in cell for cell in cells)
    counts = {text.count(records.separator) for text in later_half(records.texts[: len(sample)])}
    if not even and (len(counts) > 1 or len(columns) < 2):
        return all(row and (is_number(row[0]) or is_number(row[-1])) for row in rows) or any(
            all(map(is_value, column)) for column in columns
        )
    return _has_label_column(records, columns, request)


def read_sentences(records: Records, request: Request) -> Dataset:
    """The sentences of a file, and their labels if it has any."""
    header = _header(replace(records, separator=SPACES), request)
    only_text = header is not None and len(records.texts[header].split()) == 1
    records = _without_title(replace(records, separator=WHOLE_LINE), header)
    texts = [whole_line(text) for text in records.texts]
    last = request.label == "last" or bool(
        request.expected and request.expected.label_name == _LAST
    )
    # Lists of words would take most of the time, in the garbage collector.
    first = [
        (text.rsplit(None, 1)[-1] if last else text.split(None, 1)[0]) if text else ""
        for text in texts
    ]
    labels = None
    if not only_text and (request.labelled or _are_labels(records, first, request)):
        if request.labelled and not (request.expected or last):
            _check_first_words(records, texts, first, request)
        labels = typed_labels(*Column(np.array(first, object)).distinct)
        texts = [*map(str.removesuffix if last else str.removeprefix, texts, first)]
    sentences = [" ".join(text.split()) for text in texts]
    if all(map(_SPARSE_FEATURES.fullmatch, sentences)):
        raise InputError(
            f"{records.source} holds index:value pairs, as LIBSVM files do. Save it as a table."
        )
    name = _LAST if last else None
    dataset = Dataset(sentences, labels, None, name, records.source, records.lines)
    if labels is not None and not (request.expected or request.continuous):
        check_first_label(dataset)
    return dataset


def _first_word(text: str) -> str:
    return "".join(whole_line(text).split()[:1])


def _header(records: Records, request: Request) -> int | None:
    """The record that names a text column, if one near the top does."""
    for record in range(min(len(records), MOST_TITLE_LINES)):
        names = {folded(cell) for cell in records.cells(record)}
        others = names - TEXT_NAMES - LABEL_NAMES - set(map(folded, request.names))
        if names & TEXT_NAMES and not (records.separator == SPACES and others):
            return record
    return None


def _has_label_column(records: Records, columns: list[tuple[str, ...]], request: Request) -> bool:
    plain = [column for column in columns if not any(" " in cell for cell in column)]
    if len(columns) < 2:
        return False
    if any(all(map(is_number, column)) for column in plain):
        return True
    if request.classes:
        return any(are_classes(column, request.classes) for column in columns)
    if request.label is not None or request.text or request.drop:
        return True
    if all(" " in cell and is_number(cell.split()[0]) for cell in columns[0]):
        return False
    if len(columns) > 2 and not request.expected:
        return True
    if request.labelled and not plain:
        raise InputError(f"{records.source}: it is not clear which part is the label. {_AS_TABLE}")
    return bool(plain)


def _without_title(records: Records, header: int | None) -> Records:
    """Skip up to a header; or comments; or, with a warning, lines above numbered labels."""
    first = [_first_word(text) for text in records.texts[:50]]
    start = 0 if header is None else header + 1
    while start < len(first) and first[start] == "#":
        start += 1
    numbered = [is_number(word) for word in first[start:]]
    unlabelled = numbered.index(True) if True in numbered else 0
    if unlabelled < min(MOST_TITLE_LINES, sum(numbered)) and all(numbered[unlabelled:]):
        start += unlabelled
    if start == len(records):
        raise InputError(f"{records.source} has no sentences.")
    for record in range(start):
        if record != header and first[record] != "#":
            records.warn_of_title(record)
    return records.after(start)


def _are_labels(records: Records, first: list[str], request: Request) -> bool:
    """Whether a file given for prediction is in fact labelled. A label is never read as a word."""
    labels = {
        word for word in set(first) if not is_missing(word) and are_classes([word], request.classes)
    }
    starts = [word in labels or is_number(word) for word in first]
    if 2 * sum(starts) <= len(starts):
        return False
    if all(starts) and (len(labels) > 1 or any(map(is_number, labels))):
        return True
    record = starts.index(True)
    raise InputError(
        f"{records.where(record)}: {shown(first[record])} may be a label or a word. Remove the "
        "labels; or, if it is a word, give the file the header 'text'."
    )


def _check_first_words(
    records: Records, texts: list[str], first: list[str], request: Request
) -> None:
    """A line with no label, or with it at the end, would make a class of its first word."""
    starts = Counter(first)
    numbered = sum(size for word, size in starts.items() if is_number(word))
    if len(first) / 2 < numbered < len(first):
        record = [*map(is_number, first)].index(False)
        raise InputError(
            f"{records.where(record)}: expected a label like the other lines', "
            f"and found {shown(first[record])}. Write each line as LABEL word word ..."
        )
    if request.label is not None:
        if str(request.label) not in ("1", "first", "label"):
            raise InputError(
                f"{records.source} has no columns, so --label takes 'first' or 'last'."
            )
        return
    ends, last = {text.rpartition(" ")[2] for text in texts}, texts[0].rpartition(" ")[2]
    fewer = 1 < len(ends) < len(starts) and all(map(str.isalnum, ends))
    if (fewer and not request.continuous) or (all(map(is_number, ends)) and not numbered):
        raise InputError(
            f"{records.source}: the label could be each line's first word, such as "
            f"{shown(first[0])}, or its last, such as {shown(last)}. "
            "Add --label 'first' or --label 'last'."
        )
    lone = sum(size == 1 for size in starts.values())
    if not numbered and (
        all(map(_SUFFIX.fullmatch, ends)) or lone >= max(WELL_FILLED, len(starts) / 2)
    ):
        raise InputError(
            f"{records.source}: first words such as {shown(first[0])} do not look like labels, in "
            f"lines that end like {shown(last)}. {_AS_TABLE} Or add --label 'first'."
        )
