"""Choosing how text becomes diagrams, and keeping that choice with the model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.options.keywords import ModelKeywords
from qexec.text.bobcat import read_bobcat
from qexec.text.dependency import DEFAULT_MODEL, read_dependencies
from qexec.text.diagram import Diagram
from qexec.text.lambeq_objects import read_diagram
from qexec.text.lambeq_readers import OWN_READER, read_by, reader_name
from qexec.text.linear import LINEAR_READERS
from qexec.text.parser import Choices
from qexec.text.pregroup import merge_lexicon, open_types, read_pregroup
from qexec.text.refusals import attempt
from qexec.text.rewriting import Rewriting, rewriting_of
from qexec.text.tokens import fold, is_tagged, tokenise, unpunctuated
from qexec.text.types import NOUN, SENTENCE, Atom, Type, spell

READERS = ("pregroup", "spacy", *LINEAR_READERS, "bobcat")
_PARSERS = {"spacy": read_dependencies, "bobcat": read_bobcat}


@dataclass(frozen=True)
class Reader:
    name: str
    model: str = ""
    """spaCy's model, Bobcat's folder, or the class of the user's own reader."""
    lexicon: dict[str, tuple[str, ...]] = field(default_factory=dict)
    guesses: Choices = ()
    """The types that a word outside the lexicon may take. Training data gets no guesses."""
    targets: tuple[Atom, ...] = (SENTENCE, NOUN)
    rewriting: Rewriting = field(default_factory=Rewriting)
    instance: Any = field(default=None, compare=False)
    """The user's own lambeq reader, which no model file can hold."""

    def __post_init__(self) -> None:
        if self.name not in READERS and not (self.name == OWN_READER and self.model):
            names = ", ".join(("sequence", "tree", *READERS))
            if self.name in ("sequence", "tree"):
                raise InputError(f"--reader {self.name} takes no weights from lambeq.")
            raise InputError(f"Unknown reader {self.name!r}. Choose from: {names}.")

    def read(self, inputs: Sequence[Any]) -> list[Diagram | InputError]:
        """A diagram for each sentence or lambeq diagram, or why there is none."""
        return self.rewriting.apply(self.parse(inputs))

    def parse(self, inputs: Sequence[Any]) -> list[Diagram | InputError]:
        """The same, before any rewrite rule."""
        sentences = list(dict.fromkeys(item for item in inputs if isinstance(item, str)))
        read = dict(zip(sentences, self._diagrams(sentences), strict=True))
        built = iter(attempt(read_diagram, (item for item in inputs if not isinstance(item, str))))
        return [read[item] if isinstance(item, str) else next(built) for item in inputs]

    def _diagrams(self, sentences: list[str]) -> list[Diagram | InputError]:
        rows = attempt(tokenise, sentences)
        if self.name == OWN_READER:
            if sentences and self.instance is None:
                raise InputError(
                    f"The model reads text by your own lambeq reader, a {self.model!r}, which no "
                    "file can hold. Give it again from Python: qexec.load(run, reader=...)."
                )
            pairs = zip(sentences, rows, strict=True)
            return read_by(self.instance, [r if isinstance(r, InputError) else s for s, r in pairs])
        if self.name == "pregroup":
            grammar = self.lexicon, self.guesses, self.targets
            return attempt(lambda tokens: read_pregroup(tokens, *grammar), rows)
        words = attempt(lambda tokens: tuple(token.word for token in tokens), rows)
        if self.name in LINEAR_READERS:
            return attempt(LINEAR_READERS[self.name], words)
        texts = tuple(" ".join(row) for row in words if not isinstance(row, InputError))
        parsed = iter(_PARSERS[self.name](texts, self.model) if texts else ())
        return [row if isinstance(row, InputError) else next(parsed) for row in words]

    def with_objects(self, given: Mapping[str, Any]) -> "Reader":
        """With the `reader` or the `rewrite` of its training, given again."""
        named = _named(given["reader"]) if "reader" in given else self
        rewriting = rewriting_of(given["rewrite"]) if "rewrite" in given else self.rewriting
        if named.name != self.name or named.model not in ("", self.model):
            own = self.model if self.name == OWN_READER else self.name
            raise InputError(f"The model keeps its reader, {own!r}. Give that one, or none.")
        if rewriting != self.rewriting:
            raise InputError("The model keeps its rewrite rules. Give the same ones, or none.")
        return replace(self, rewriting=rewriting, instance=named.instance)

    def trained_on(self, words: Iterable[tuple[str, Type]], outputs: Iterable[Type]) -> "Reader":
        """The reader for new data, once the training words and output types are known."""
        if self.name != "pregroup":
            return self
        typed = sorted({(fold(word), type_) for word, type_ in words if type_})
        learnt: dict[str, tuple[str, ...]] = {}
        for word, type_ in typed:
            learnt[word] = (*learnt.get(word, ()), spell(type_))
        wanted = [output[0] for output in outputs if len(output) == 1]
        # Training preferred sentences, and the same text must always get the same diagram.
        wanted.sort(key=lambda atom: atom != SENTENCE)
        return replace(
            self,
            lexicon=learnt | self.lexicon,
            guesses=open_types(type_ for _, type_ in typed),
            targets=tuple(dict.fromkeys([*wanted, *self.targets])),
        )


def choose_reader(data: Dataset, options: ModelKeywords) -> Reader:
    """The reader that the options name or the text suggests, with its rewrite rules."""
    rewriting = rewriting_of(options.get("rewrite", ()))
    return replace(_unrewritten(data, options), rewriting=rewriting)


def _named(given: Any) -> Reader:
    if isinstance(given, str):
        return Reader(given)
    if (name := reader_name(given)) != OWN_READER:
        return Reader(name)
    return Reader(name, type(given).__name__, instance=given)


def _unrewritten(data: Dataset, options: ModelKeywords) -> Reader:
    rows = attempt(tokenise, (item for item in data.inputs if isinstance(item, str)))
    sentences = [row for row in rows if not isinstance(row, InputError)]
    given = _given_lexicon(data, options)
    tagged = is_tagged([item for item in data.inputs if isinstance(item, str)])
    usual = "pregroup" if given or tagged or not sentences else "spacy"
    reader = _named(options.get("reader", usual))
    name = reader.name
    if options.get("lexicon") is not None and name != "pregroup":
        raise InputError(f"The {name} reader uses no lexicon. Leave out --lexicon or --reader.")
    if options.get("reader_model") is not None and name not in _PARSERS:
        raise InputError(f"The {name} reader uses no --reader-model. spacy, tree and bobcat do.")
    if name == "pregroup":
        bare = attempt(lambda tokens: unpunctuated(tokens, ()), sentences)
        tokens = (token for row in bare if not isinstance(row, InputError) for token in row)
        tags = [(word, tag) for word, tag in tokens if tag]
        return replace(reader, lexicon=merge_lexicon([*given, *tags]))
    if name == "bobcat":
        if options.get("reader_model") is None:
            raise InputError("qexec never downloads Bobcat. Give its folder as --reader-model.")
        return replace(reader, model=str(Path(str(options["reader_model"])).resolve()))
    if name == "spacy":
        return replace(reader, model=options.get("reader_model") or DEFAULT_MODEL)
    return reader


def _given_lexicon(data: Dataset, options: ModelKeywords) -> list[tuple[str, str]]:
    if (lexicon := options.get("lexicon")) is None:
        return list(data.lexicon or ())
    from qexec.datasets.lexicon import read_lexicon

    return list(read_lexicon(lexicon))
