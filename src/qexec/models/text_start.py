"""Fitting the start of a pregroup or spider model to its training data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qexec.datasets.dataset import Dataset
from qexec.datasets.labels import checked_labels
from qexec.datasets.targets import numeric_targets
from qexec.formats.text_models import MAX_MEANING_SIZE
from qexec.models.first_angles import N_PROBES, first_stand_ins
from qexec.models.sentence_circuits import SentenceModel
from qexec.models.spider import SpiderModel
from qexec.models.word_meanings import Meanings
from qexec.support.arrays import Floats
from qexec.text.lambeq_objects import is_circuit
from qexec.text.linear import LINEAR_READERS

# Up to this many boxes in a sentence, any start lets every word be heard.
_FEW_BOXES = 8
# A word in a smaller share of the rows gets too little of the mean gradient for plain descent.
_COMMON = 0.02


def started(
    model: SentenceModel | SpiderModel,
    train: Dataset,
    worded: Sequence[tuple[Any, tuple[str, ...]]],
    options: Mapping[str, Any],
) -> SentenceModel | SpiderModel:
    """The model, with the first weights and the pace that suit its training sentences."""
    if train.labels is None:  # It is about to be given lambeq's weights.
        return model
    boxes = float(np.mean([len({part.word for part in form.layout.parts}) for form, _ in worded]))
    size = 0
    meanings: Floats = np.zeros(0)
    if model.reader.name not in LINEAR_READERS and not is_circuit(train.inputs[0]):
        targets = _centred_targets(train, options.get("task") == "regression")
        size = min(max(targets.shape[1] - 1, 1), MAX_MEANING_SIZE)
        sentences = [words for _, words in worded]
        meanings = Meanings(model.vocabulary, size).leanings(sentences, targets).ravel()
    if isinstance(model, SpiderModel):
        if boxes <= _FEW_BOXES and boxes >= _COMMON * model.meanings.n_words:
            return model
        return replace(model, real_text=True, meaning_size=size, first_meanings=meanings)
    first, pace = {"meanings": meanings}, 1.0
    if boxes > _FEW_BOXES:
        probes = train.take(np.unique(np.linspace(0, len(train) - 1, N_PROBES).astype(int)))
        first["stand_ins"] = first_stand_ins(model.vocabulary, model.ansatz, model.encode(probes))
        # A stand-in moves every word of its type at once, and their effects add up.
        pace = 1 / boxes
    return model.changed(first=first, meaning_size=size, pace=pace)


def _centred_targets(train: Dataset, regression: bool) -> Floats:
    """A column for each class, or one for a number. A row's mean square is 1."""
    if regression:
        targets = numeric_targets(train)[:, None]
    else:
        values, codes = checked_labels(train)
        targets = np.eye(len(values))[codes]
    centred = targets - targets.mean(0)
    scaled: Floats = centred / (np.sqrt((centred**2).sum(1).mean()) or 1)
    return scaled
