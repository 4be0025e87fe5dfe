"""How text and missing cells become numbers. It is learned from the training rows alone."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from qexec.datasets.cells import tidied
from qexec.datasets.columns import Columns
from qexec.datasets.dataset import Dataset, Layout
from qexec.datasets.labels import meaning
from qexec.errors import InputError, listing, warn
from qexec.formats.codings import StoredCoding, StoredFeature
from qexec.support.arrays import Floats, Ints
from qexec.support.limits import MAX_FEATURES, check_limit, check_memory

MOST_CATEGORIES = 32
_ENOUGH_ROWS = 5
_MISSING = ""


class Coding(NamedTuple):
    """Each feature keeps its position, so `x3` is still the fourth. Further indicators follow."""

    features: tuple[StoredFeature, ...] = ()
    """None for sentences."""
    layout: Layout | None = None

    @classmethod
    def learn(cls, train: Dataset) -> Self:
        if train.kind != "table":
            paired = isinstance(train.inputs[0], tuple)
            return cls((), train.layout or (Layout((0, 1), 2) if paired else None))
        categories, weights = train.categories or {}, train.weights
        features = (
            _learn_categories(column, categories[at], weights)
            if at in categories
            else _learn_number(column, weights)
            for at, column in enumerate(train.inputs.T)
        )
        coding = cls(tuple(features), train.layout)
        check_limit(coding.width, MAX_FEATURES, "features, counting each category as one")
        return coding

    @property
    def width(self) -> int:
        """The numbers that a model gets for a row."""
        return sum(len(_suffixes(feature)) for feature in self.features)

    def names(self, raw: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """Of those numbers, from the features' names."""
        if not (raw and self.features):
            return raw
        named = [
            [name + end for end in _suffixes(f)] for name, f in zip(raw, self.features, strict=True)
        ]
        return *(own[0] for own in named), *(name for own in named for name in own[1:])

    def expecting(self, columns: Columns) -> Columns:
        """What to read, for a model that takes these coded `columns`."""
        categorical = tuple(at for at, feature in enumerate(self.features) if feature.groups)
        n_features = len(self.features) or columns.n_features
        return columns._replace(n_features=n_features, categorical=categorical, layout=self.layout)

    def apply(self, data: Dataset, quietly: bool = False) -> Dataset:
        """With finite numbers only. Warns of cells of a kind that no training row had."""
        if data.kind != "table":
            return data
        absent, width = np.isnan(data.inputs), data.inputs.shape[1]
        if not self.features and absent.any():
            row, column = np.argwhere(absent)[0]
            raise InputError(
                f"{data.where(row)}: {data.feature_name(column)!r} is missing or NaN, and this "
                "model has no value to put there. Fill it in, or train the model again."
            )
        if not (absent.any() or any(each.groups or each.flagged for each in self.features)):
            return data
        check_memory(16 * len(data) * self.width, "Coding the table", "Leave text out with --drop.")
        coded, end = np.empty((len(data), self.width)), width
        indicators, news = [], []
        for at, feature in enumerate(self.features):
            places = [at, *range(end, end := end + len(_suffixes(feature)) - 1)]
            column = data.inputs[:, at]
            if feature.groups:
                coded[:, places], new = _indicators(feature, column, (data.categories or {})[at])
            else:
                parts = np.where(absent[:, at], feature.fill, column), absent[:, at]
                coded[:, places] = np.stack(parts[: len(places)], 1)
                new = Counter({_MISSING: 0 if feature.flagged else int(absent[:, at].sum())})
            indicators += places if feature.groups else places[1:]
            if new := +new:
                found = listing((value or "missing" for value in new), 3)
                news.append(f"{new.total():,} in {data.feature_name(at)!r} ({found})")
        if news and not quietly:
            warn(
                f"{data.source} has cells unlike any in the training rows, which count as typical "
                f"of their column: {'; '.join(news[:8])}{'; and more' * (len(news) > 8)}."
            )
        return replace(
            data,
            inputs=coded,
            feature_names=self.names(data.feature_names),
            categories=None,
            indicators=tuple(sorted(indicators)),
        )

    def store(self) -> StoredCoding:
        positions, width = self.layout or (None, None)
        return StoredCoding(features=self.features, positions=positions, width=width)

    @classmethod
    def restore(cls, stored: StoredCoding | None) -> Self:
        if stored is None:
            return cls()
        layout = Layout(stored.positions, stored.width or 0) if stored.positions else None
        return cls(stored.features, layout)


def _learn_number(column: Floats, weights: Floats | None) -> StoredFeature:
    """The fill is the median, which is a value of the column and heeds no wild cell."""
    if not (filled := ~np.isnan(column)).any():
        return StoredFeature(flagged=True)
    counts = None if weights is None else weights[filled]
    fill = np.quantile(column[filled], 0.5, method="inverted_cdf", weights=counts)
    return StoredFeature(fill=float(fill), flagged=not filled.all())


def _learn_categories(
    column: Floats, categories: tuple[str, ...], weights: Floats | None
) -> StoredFeature:
    """Rare categories share one indicator, which would otherwise single out their few rows."""
    sizes, spellings = defaultdict[object, float](float), dict[object, str]()
    counts = np.bincount(_codes(column, categories), weights, len(categories) + 1).tolist()
    for value, size in zip((*categories, _MISSING), counts, strict=True):
        if size:
            sizes[key := _key(value)] += size
            spellings.setdefault(key, tidied(value))
    least = min(_ENOUGH_ROWS, sum(counts) / 100)
    ranked = sorted(sizes, key=lambda key: (-sizes[key], str(key)))
    common = sum(sizes[key] >= least for key in ranked[: MOST_CATEGORIES - 1])
    alone = [[key] for key in sorted(ranked[:common], key=str)]
    groups = alone + [ranked[common:]] * (common < len(ranked))
    return StoredFeature(
        groups=tuple(tuple(spellings[key] for key in group) for group in groups),
        shares=tuple(sum(sizes[key] for key in group) / sum(counts) for group in groups),
    )


def _indicators(
    feature: StoredFeature, column: Floats, categories: tuple[str, ...]
) -> tuple[Floats, Counter[str]]:
    """A new category gets each indicator's mean, so that it favours no class."""
    places = {_key(value): at for at, group in enumerate(feature.groups) for value in group}
    values, size = (*categories, _MISSING), len(feature.groups)
    found = np.array([places.get(_key(value), size) for value in values])
    rows = np.vstack([np.eye(size), feature.shares])[:, size == 2 :]
    codes = _codes(column, categories)
    return rows[found[codes]], Counter(
        values[code] for code in codes[found[codes] == size].tolist()
    )


def _codes(column: Floats, categories: tuple[str, ...]) -> Ints:
    """A missing cell comes after the categories."""
    return np.nan_to_num(column, nan=len(categories)).astype(int)


def _key(category: str) -> object:
    """Male and male are one category, but single letters are often codes in which case counts."""
    return category if len(category) == 1 and category.isalpha() else meaning(category)


def _suffixes(feature: StoredFeature) -> list[str]:
    """What each of a feature's numbers adds to its name. Two categories need only one."""
    if len(feature.groups) <= 2:
        return ["", " missing"][: 1 + feature.flagged]
    return [f"={g[0] or 'missing'}" if len(g) == 1 else "=rare" for g in feature.groups]
