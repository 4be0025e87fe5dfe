"""Files of sentences: one on each line, or a table with a text column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qexec.arrays import Ints
from qexec.datasets.cells import folded, is_number, is_value, shown
from qexec.datasets.columns import LABEL_NAMES, TEXT_NAMES, Choice, Heading, Request, choose_label
from qexec.datasets.dataset import Dataset
from qexec.datasets.labels import are_classes, typed_labels
from qexec.datasets.layout import lay_out
from qexec.datasets.records import SPACES, WHOLE_LINE, Records, split
from qexec.datasets.tables import check_first_label, heading_of
from qexec.errors import InputError, warn

_MOST_TITLE_LINES = 5
_AS_TABLE = "Save it as a table with the header 'text,label'."


def holds_sentences(records: Records, request: Request) -> bool:
    if request.expected:
        return request.expected.kind == "sentences"
    if _header(records, request) is not None:
        return True
    sample = records.sample()
    rows = sample[len(sample) // 2 :]
    cells = [cell for row in rows for cell in row if cell]
    if records.separator == SPACES:
        return 2 * sum(map(is_value, cells)) < len(cells) and 2 * len(rows) < len(cells)
    whole = [cell for cell in cells if is_number(cell)]
    phrases = [cell for cell in cells if _is_phrase(cell)]
    # Labels of several words, such as "Iris setosa", repeat. Sentences hardly do.
    varied = 2 * len(set(phrases)) > len(rows)
    return varied and len(whole) <= len(rows) and all(cell.lstrip("-").isdigit() for cell in whole)


def read_sentences(records: Records, request: Request) -> Dataset:
    if _is_table(records, request):
        return _from_table(records, request)
    records = _without_title(replace(records, separator=WHOLE_LINE), request)
    lines = [records.cells(record)[0].split() for record in range(len(records))]
    if not request.labelled and not _starts_with_labels(records, lines, request):
        return Dataset([" ".join(words) for words in lines], None, None, None, *_origin(records))
    labels = [words[0] for words in lines]
    sentences = [" ".join(words[1:]) for words in lines]
    _check_filled(records, sentences)
    if not request.labelled:
        return Dataset(sentences, None, None, None, *_origin(records))
    _check_labels(records, labels, request)
    return Dataset(sentences, typed_labels(np.array(labels, object)), None, None, *_origin(records))


def choose_text(heading: Heading, request: Request) -> Choice:
    """The text column is named as such, or else has the most words."""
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


def _origin(records: Records) -> tuple[str, Ints]:
    return records.source, records.lines


def _is_phrase(cell: str) -> bool:
    return sum(any(map(str.isalpha, word)) for word in cell.split()) > 1


def _header(records: Records, request: Request) -> int | None:
    """The record that names a text column, if one near the top does."""
    for record in range(min(len(records), _MOST_TITLE_LINES)):
        names = {folded(cell) for cell in records.cells(record)}
        others = names - TEXT_NAMES - LABEL_NAMES - set(map(folded, request.names))
        if names & TEXT_NAMES and not (records.separator == SPACES and others):
            return record
    return None


def _is_table(records: Records, request: Request) -> bool:
    """Sentences hold commas too, so a table must show a header, or a column of labels."""
    header = _header(records, request)
    sample = records.sample()
    if records.separator == SPACES:
        return header is not None and len(sample[header]) == len(sample[-1]) > 1 and (
            '"' in records.texts[-1]
        )  # fmt: skip
    if header is not None:
        return len(sample[header]) > 1
    rows = sample[len(sample) // 2 :]
    if len({len(row) for row in rows}) > 1 and records.separator != "\t":
        return all(is_number(row[0]) or is_number(row[-1]) for row in rows)
    columns = list(zip(*rows, strict=False))
    plain = [column for column in columns if not any(" " in cell for cell in column)]
    if len(columns) < 2 or len(plain) == len(columns):
        return False
    if request.classes:
        labelled = any(are_classes(column, request.classes) for column in columns)
        return labelled or any(all(map(is_number, column)) for column in plain) or (
            records.separator == "\t"
        )  # fmt: skip
    if plain or records.separator == "\t" or request.label is not None:
        return True
    if request.labelled and not all(is_number(row[0].split(" ")[0]) for row in rows):
        raise InputError(f"{records.source}: it is not clear which part is the label. {_AS_TABLE}")
    return False


def _from_table(records: Records, request: Request) -> Dataset:
    sheet = lay_out(records, [*TEXT_NAMES, *LABEL_NAMES, *request.names])
    choice = choose_text(heading_of(sheet), request)
    _, texts = sheet.read([], choice.inputs + ([] if choice.label is None else [choice.label]))
    sentences = [" ".join(text.split()) for text in texts[:, 0]]
    _check_filled(sheet.rows, sentences)
    labels = None if choice.label is None else typed_labels(texts[:, 1])
    if labels is not None and sheet.names is None and request.expected is None:
        check_first_label(sheet.rows, texts[:, 1].tolist())
    return Dataset(sentences, labels, None, choice.label_name, *_origin(sheet.rows))


def _without_title(records: Records, request: Request) -> Records:
    """Skip up to a header; or comments; or, with a warning, lines above numbered labels."""
    header = _header(replace(records, separator=SPACES), request)
    first = [split(text, WHOLE_LINE)[0].split()[0] for text in records.texts[:50]]
    start = 0 if header is None else header + 1
    while start < len(first) and first[start] == "#":
        start += 1
    numbered = [is_number(word) for word in first[start:]]
    unlabelled = numbered.index(True) if True in numbered else 0
    if unlabelled < min(_MOST_TITLE_LINES, sum(numbered)) and all(numbered[unlabelled:]):
        start += unlabelled
    if start == len(records):
        raise InputError(f"{records.source} has no sentences.")
    for record in range(start):
        if record != header and first[record] != "#":
            warn(f"{records.where(record)}: skipped {shown(records.texts[record])} as a title.")
    return records.after(start)


def _starts_with_labels(records: Records, lines: list[list[str]], request: Request) -> bool:
    """Whether a file given for prediction is in fact labelled. A label is never read as a word."""
    first = [words[0] for words in lines]
    labels = {w for w in set(first) if request.classes and are_classes([w], request.classes)}
    starts = [word in labels or is_number(word) for word in first]
    if 2 * sum(starts) <= len(starts) or not labels:
        return False
    if all(starts) and (len(labels) > 1 or all(map(is_number, labels))):
        return True
    record = starts.index(True)
    raise InputError(
        f"{records.where(record)}: {shown(first[record])} may be a label or a word. Remove the "
        "labels; or, if it is a word, save the file as a table with the header 'text,id'."
    )


def _check_labels(records: Records, labels: Sequence[str], request: Request) -> None:
    """A line without its label would otherwise make a class of its first word."""
    if request.expected is not None:
        return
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
