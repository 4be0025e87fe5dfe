"""Short sentences about food or about IT, generated from a small grammar."""

from itertools import product

import numpy as np

from qexec.datasets.dataset import Dataset, Splits
from qexec.support.randomness import Key

_PEOPLE = ("neighbour", "student", "volunteer")
_TRAITS = ("careful", "busy")
_SHARED_VERBS = ("makes", "checks")
# Each topic's verbs, adjectives and things.
_TOPICS = {
    "food": (("stirs", "roasts"), ("spicy", "fresh"), ("soup", "noodles", "stew")),
    "it": (("compiles", "deploys"), ("buggy", "secure"), ("code", "scripts", "firmware")),
}
_TRAIN_PER_TOPIC, _TEST_PER_TOPIC = 50, 20


def _sentences(topic: str) -> list[str]:
    """PERSON VERB THING, with at most one adjective, which keeps circuits to four qubits."""
    verbs, adjectives, things = _TOPICS[topic]
    verbs_ = (*verbs, *_SHARED_VERBS)
    forms = [
        product(_PEOPLE, verbs_, things),
        product(_TRAITS, _PEOPLE, verbs_, things),
        product(_PEOPLE, verbs_, adjectives, things),
    ]
    return [" ".join(words) for form in forms for words in form]


def _lexicon() -> list[tuple[str, str]]:
    groups = [(_PEOPLE, "N"), (_TRAITS, "ADJ"), (_SHARED_VERBS, "TV")]
    groups += [
        pair for own in _TOPICS.values() for pair in zip(own, ("TV", "ADJ", "N"), strict=True)
    ]
    return [(word, tag) for words, tag in groups for word in words]


def food_it() -> Splits:
    """The training and test sentences of `food-it`.

    Balanced splits with no sentence in common. They never depend on a run's seed.
    """
    generator = Key(0, "food-it").generator()
    train, test = [], []
    for topic in _TOPICS:
        drawn = [(str(sentence), topic) for sentence in generator.permutation(_sentences(topic))]
        train += drawn[:_TRAIN_PER_TOPIC]
        test += drawn[_TRAIN_PER_TOPIC : _TRAIN_PER_TOPIC + _TEST_PER_TOPIC]
    return Splits(_dataset(train, generator), _dataset(test, generator))


def _dataset(rows: list[tuple[str, str]], generator: np.random.Generator) -> Dataset:
    sentences, topics = zip(*(rows[at] for at in generator.permutation(len(rows))), strict=True)
    return Dataset(list(sentences), np.array(topics), source="food-it", lexicon=_lexicon())
