"""Files of sentences: one on each line, or a table with a text column."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qexec.datasets.cells import folded, is_missing, is_number, is_value, shown
from qexec.datasets.columns import LABEL_NAMES, TEXT_NAMES, Request, choose_text
from qexec.datasets.dataset import Dataset
from qexec.datasets.headers import lay_out
from qexec.datasets.labels import are_classes, typed_labels
from qexec.datasets.table_files import check_first_label
from qexec.datasets.text_records import (
    MOST_TITLE_LINES,
    SPACES,
    WHOLE_LINE,
    Records,
    later_half,
    split_cells,
)
from qexec.errors import InputError

_SPARSE_FEATURES = re.compile(r"\d+:[-+.\deE]+( \d+:[-+.\deE]+)*")
_AS_TABLE = "Save it as a table with the header 'text,label'."


def holds_sentences(records: Records, request: Request) -> bool:
    """Whether a file is to be read as sentences, and not as numeric features."""
    if request.expected:
        return request.expected.kind == "sentences"
    sample = records.sample()
    rows = later_half(sample)
    cells = [cell for row in rows for cell in row if cell]
    if (header := _header(records, request)) is not None:
        named = zip(sample[header], sample[-1], strict=False)
        return records.separator == SPACES or any(
            folded(name) in TEXT_NAMES and not is_value(cell) for name, cell in named
        )
    if records.separator == SPACES:
        words = [word for cell in cells for word in cell.split()]
        return 2 * sum(map(is_value, cells)) < len(cells) and 2 * len(rows) < len(words)
    # Labels of several words, such as "Iris setosa", repeat. Sentences hardly do.
    varied = 2 * len(set(filter(_is_phrase, cells))) > len(rows)
    numbers = [cell for row in sample for cell in row if is_number(cell)]
    only_labels = len(numbers) <= len(sample) and all(n.lstrip("+-").isdecimal() for n in numbers)
    return varied and only_labels


def read_sentences(records: Records, request: Request) -> Dataset:
    """The sentences of a file, and their labels if it has any."""
    if _is_table(records, request):
        return _from_table(records, request)
    header = _header(replace(records, separator=SPACES), request)
    only_text = header is not None and len(records.texts[header].split()) == 1
    records = _without_title(replace(records, separator=WHOLE_LINE), header)
    lines = [records.cells(record)[0].split() for record in range(len(records))]
    labels = None
    if not only_text and (request.labelled or _starts_with_labels(records, lines, request)):
        first = [words.pop(0) for words in lines if words]
        if request.labelled and request.expected is None:
            _check_labels(records, first)
        labels = typed_labels(np.array(first, object))
    sentences = [" ".join(words) for words in lines]
    _check_filled(records, sentences)
    if all(map(_SPARSE_FEATURES.fullmatch, sentences)):
        raise InputError(
            f"{records.source} holds index:value pairs, as LIBSVM files do. Save it as a table."
        )
    return Dataset(sentences, labels, source=records.source, lines=records.lines)


def _first_word(text: str) -> str:
    return "".join(split_cells(text, WHOLE_LINE)[0].split()[:1])


def _is_phrase(cell: str) -> bool:
    return sum(any(map(str.isalpha, word)) for word in cell.split()) > 1


def _header(records: Records, request: Request) -> int | None:
    """The record that names a text column, if one near the top does."""
    for record in range(min(len(records), MOST_TITLE_LINES)):
        names = {folded(cell) for cell in records.cells(record)}
        others = names - TEXT_NAMES - LABEL_NAMES - set(map(folded, request.names))
        if names & TEXT_NAMES and not (records.separator == SPACES and others):
            return record
    return None


def _is_table(records: Records, request: Request) -> bool:
    """Sentences hold commas too, so a table must show a header, or a column of labels."""
    header, sample = _header(records, request), records.sample()
    if header is not None:
        quoted = len(sample[header]) == len(sample[-1]) and '"' in records.texts[-1]
        return len(sample[header]) > 1 and (quoted or records.separator != SPACES)
    rows = later_half(sample)
    if records.separator == SPACES:
        return False
    if len({len(row) for row in rows}) > 1 and records.separator != "\t":
        return all(row and (is_number(row[0]) or is_number(row[-1])) for row in rows)
    return _has_label_column(records, list(zip(*rows, strict=False)), request)


def _has_label_column(records: Records, columns: list[tuple[str, ...]], request: Request) -> bool:
    plain = [column for column in columns if not any(" " in cell for cell in column)]
    if len(columns) < 2 or len(plain) == len(columns):
        return False
    if records.separator == "\t" or any(all(map(is_number, column)) for column in plain):
        return True
    if request.classes:
        return any(are_classes(column, request.classes) for column in columns)
    if plain or request.label is not None:
        return True
    if request.labelled and not all(is_number(cell.split(" ")[0]) for cell in columns[0]):
        raise InputError(f"{records.source}: it is not clear which part is the label. {_AS_TABLE}")
    return False


def _from_table(records: Records, request: Request) -> Dataset:
    sheet = lay_out(records, [*TEXT_NAMES, *LABEL_NAMES, *request.names])
    choice = choose_text(sheet.heading, request)
    _, texts = sheet.read([], choice.inputs + ([] if choice.label is None else [choice.label]))
    sentences = [" ".join(text.split()) for text in texts[:, 0]]
    _check_filled(sheet.rows, sentences)
    labels = None if choice.label is None else typed_labels(texts[:, 1])
    if labels is not None and sheet.names is None and request.expected is None:
        check_first_label(sheet.rows, texts[:, 1].tolist())
    return Dataset(sentences, labels, None, choice.label_name, records.source, sheet.rows.lines)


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


def _starts_with_labels(records: Records, lines: list[list[str]], request: Request) -> bool:
    """Whether a file given for prediction is in fact labelled. A label is never read as a word."""
    first = ["".join(words[:1]) for words in lines]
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


def _check_labels(records: Records, labels: Sequence[str]) -> None:
    """A line without its label would otherwise make a class of its first word."""
    numbered = [is_number(label) for label in labels]
    if 2 * sum(numbered) > len(labels) and not all(numbered):
        record = numbered.index(False)
        raise InputError(
            f"{records.where(record)}: expected a label like the other lines', "
            f"and found {shown(labels[record])}. Write each line as LABEL word word ..."
        )
    check_first_label(records, labels)


def _check_filled(records: Records, sentences: list[str]) -> None:
    if "" in sentences:
        raise InputError(f"{records.where(sentences.index(''))}: the sentence is missing.")
