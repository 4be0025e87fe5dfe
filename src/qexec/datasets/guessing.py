"""What a column seems to be: the label, sentences or an identifier. Doubt stops the run."""

import re

import numpy as np

from qexec.datasets.cells import folded, is_missing, is_number, is_phrase
from qexec.datasets.table import FEW, SAMPLED, Column, Table
from qexec.errors import InputError, listing
from qexec.support.arrays import Floats

LABEL_NAMES = frozenset({"label", "labels", "class", "target", "category"})
TEXT_NAMES = frozenset({"text", "texts", "sentence", "sentences", "phrase"})
_LIKELY_LABELS = {"category", "y", "outcome", "diagnosis", "species", "sentiment"}
_ID = re.compile(r"(?i:(.*[\W_])?(id|uuid)|id[\W_].*|index|idx|row|no\.?|#)|.*[a-z]I[dD]")
_MAYBE_ID = re.compile(r".*(id|\b(key|no|nr|num|number|code|serial|patient|subject|sample|case))")
_POSTCODE = re.compile(r"(.*[\W_])?(zip|(zip|post|postal)[\W_]?code)")
_ENOUGH_ROWS = 10
VARIED = "text that hardly repeats"


def likeliest_label(table: Table, candidates: list[int], is_last: bool, continuous: bool) -> int:
    """The last candidate, if `is_last` and none is likelier; or else the only likely one."""

    def fits(at: int) -> bool:
        return may_be_label(table.columns[at], continuous)

    candidates = [at for at in candidates if not _named_id(table, at) or fits(at)] or candidates
    ranks = {at: _rank(folded(table.name(at))) for at in candidates}
    first, last = candidates[0], candidates[-1]
    if is_last:
        rivals = [at for at in candidates[:-1] if ranks[at] >= max(ranks[last], 1) and fits(at)]
        sizes = [len(set(table.columns[at].sample)) for at in (first, last)]
        if not (ranks[last] or continuous) and sizes[0] > 1 and fits(first):
            gaps = not fits(last) or any(map(is_missing, table.columns[last].distinct[0]))
            too_fine = len(candidates) == 2 and sizes[0] < sizes[1]  # For that one feature.
            rivals += [first] * (gaps or too_fine or bool(rivals))
        rivals = sorted({*rivals, last})
    else:
        fitting = [*filter(fits, candidates)]
        best = max((ranks[at] for at in fitting), default=0)
        rivals = [at for at in fitting if ranks[at] == best] or [last]
    if len(rivals) > 1:
        numbers = not (continuous or fits(last)) and table.columns[last].is_numeric
        raise InputError(
            f"{table.source}: the label could be any of {listing(map(table.name, rivals))}. "
            "Name it with --label." + " To predict a number, add --task regression." * numbers
        )
    return rivals[0]


def sentence_columns(table: Table, candidates: list[int]) -> list[int]:
    """Those that are named so; or else those of phrases that hardly repeat, unlike categories."""
    texts = [at for at in candidates if not table.columns[at].is_numeric]
    named = [at for at in texts if folded(table.name(at)) in TEXT_NAMES]
    return named or [at for at in texts if _is_prose(table.columns[at].sample)]


def has_phrases(column: Column) -> bool:
    return 2 * sum(map(is_phrase, column.sample)) >= max(len(column.sample), 1)


def holds_codes(table: Table, at: int) -> bool:
    """Whether it holds categories even if they are numbers, whose order would mean nothing."""
    return table.columns[at].categorical or bool(_POSTCODE.fullmatch(folded(table.name(at))))


def why_no_feature(
    table: Table, at: int, values: Floats, categories: tuple[str, ...] | None
) -> str | None:
    """A model would learn an identifier by heart, or learn from it how the file was sorted."""
    filled = values[~np.isnan(values)]
    if not len(filled):
        return "empty"
    whole = bool((filled[:1000] % 1 == 0).all())
    if whole and _named_id(table, at):
        return "an identifier"
    if not whole or len(filled) < _ENOUGH_ROWS:
        return None
    if categories:
        varied = len(categories) > min(0.9 * len(filled), max(FEW, len(filled) / 2))
        return VARIED if varied else None
    if _MAYBE_ID.fullmatch(folded(table.name(at).replace("_", " "))) and _all_differ(filled):
        return "an identifier"
    rising = at == 0 and len(filled) >= 2 * FEW and (np.diff(filled) > 0).all()
    counting = np.ptp(filled) == len(filled) - 1 and _all_differ(filled)
    return "a running number" if (rising or counting) and len(table.columns) > 2 else None


def is_identifier(table: Table, at: int) -> bool:
    """Beside sentences, where it need not be read: named so, or with no cell that repeats."""
    cells = table.columns[at].sample
    codes = not any(is_number(cell) and not cell.isdecimal() for cell in cells)
    return _named_id(table, at) or (codes and len(set(cells)) == len(cells))


def _all_differ(values: Floats) -> bool:
    return len(np.unique(values)) == len(values)


def _named_id(table: Table, at: int) -> bool:
    return bool(_ID.fullmatch(table.name(at)))


def _rank(name: str) -> int:
    return 1 if name in _LIKELY_LABELS else 2 * (name in LABEL_NAMES)


def may_be_label(column: Column, continuous: bool = False) -> bool:
    if 2 * len(column.sample) < min(len(column.cells), SAMPLED):  # Remarks, perhaps.
        return False
    if continuous:
        return column.is_numeric
    values = set(column.sample)
    whole = all(float(v.replace(",", ".")).is_integer() for v in values if _is_plain_number(v))
    most = FEW if column.is_numeric else max(FEW, len(column.sample) // 4)
    return whole and 0 < len(values) <= min(most, max(2, len(column.sample) - 1))


def _is_plain_number(cell: str) -> bool:
    return cell.isascii() and is_number(cell)


def _is_prose(sample: list[str]) -> bool:
    """People's and places' names are no sentences."""
    phrases = [cell for cell in sample if is_phrase(cell) and not cell.istitle()]
    return 2 * len(phrases) > len(sample) and len(set(phrases)) > min(len(sample) / 2, 5 * FEW)
