"""lambeq's rewrite rules, applied to each diagram between the reader and the ansatz."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from qexec.errors import InputError, import_extra, listing, warn
from qexec.support.caching import recalled
from qexec.text.diagram import Box, Diagram, wiring
from qexec.text.lambeq_objects import is_like, lambeq_box, lambeq_diagram, read_diagram
from qexec.text.refusals import attempt

RULES = (
    "auxiliary", "connector", "coordination", "curry", "determiner", "object_rel_pronoun",
    "postadverb", "preadverb", "prepositional_phrase", "subject_rel_pronoun",
)  # fmt: skip
OWN_RULES = ("custom",)


@dataclass(frozen=True)
class Rewriting:
    rules: tuple[str, ...] = ()
    """The first that matches a word rewrites it."""
    instance: Any = field(default=None, compare=False)
    """The user's own rewriter, which no model file can hold."""

    def __post_init__(self) -> None:
        if self.rules != OWN_RULES:
            _check_names(self.rules)

    def apply(self, diagrams: list[Diagram | InputError]) -> list[Diagram | InputError]:
        """The diagrams after the rules, with every cap that meets a cup pulled straight."""
        if self.rules != OWN_RULES:
            return _by_rules(tuple(diagrams), self.rules) if self.rules else diagrams
        if self.instance is None:
            raise InputError(
                "The model was trained with your own lambeq rewriter, which no file can hold. "
                "Give it again from Python: qexec.load(run, rewrite=...)."
            )
        return attempt(lambda diagram: _rewritten(diagram, self.instance), diagrams)

    def warn_of_idle_rules(self, diagrams: Sequence[Diagram], source: str) -> None:
        """Name the rules that match no word of these diagrams, which are not yet rewritten."""
        if self.rules in ((), OWN_RULES):
            return
        words = {word for diagram in diagrams for word in _words(diagram)}
        if idle := [r for r in self.rules if not any(_matches((r,), *word) for word in words)]:
            warn(
                f"{source}: --rewrite changes nothing by {listing(idle)}. A rule needs its own "
                "words, with the types that tags, a lexicon or Bobcat give them."
            )


def rewriting_of(given: Any) -> Rewriting:
    """From names, in a list or between commas, or from one of lambeq's rewriters."""
    if isinstance(given, str):
        given = [name.strip().replace("-", "_") for name in given.split(",")]
    if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
        _check_names(given)
        return Rewriting(tuple(dict.fromkeys(given)))
    lambeq = import_extra("lambeq", "lambeq")
    if not isinstance(given, lambeq.Rewriter | lambeq.DiagramRewriter):
        raise InputError(
            f"--rewrite cannot be {given!r:.80}. Give names of rules, or an instance of lambeq's "
            "Rewriter or DiagramRewriter."
        )
    if type(given) is lambeq.Rewriter:
        named = dict(zip(RULES, lambeq.Rewriter(RULES).rules, strict=True))
        names = [next((n for n in RULES if is_like(r, named[n])), "") for r in given.rules]
        if all(names):
            return Rewriting(tuple(dict.fromkeys(names)))
    return Rewriting(OWN_RULES, given)


def _check_names(names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in RULES]:
        raise InputError(f"Unknown rewrite rule {unknown[0]!r}. Choose from: {', '.join(RULES)}.")


@recalled(mebibytes=32)  # Building a model and encoding its data read the same sentences.
def _by_rules(
    diagrams: tuple[Diagram | InputError, ...], rules: tuple[str, ...]
) -> list[Diagram | InputError]:
    rewriter = import_extra("lambeq", "lambeq").Rewriter(rules)

    def rewrite(diagram: Diagram) -> Diagram:
        matched = any(_matches(rules, *word) for word in _words(diagram))
        return _rewritten(diagram, rewriter) if matched else diagram

    return attempt(rewrite, diagrams)


def _words(diagram: Diagram) -> list[tuple[str, Box]]:
    nodes = (node for node in wiring(diagram.shape).nodes if node.box.role == "word")
    return [(diagram.words[node.word], node.box._replace(offset=0)) for node in nodes]


@recalled(mebibytes=16)
def _matches(rules: tuple[str, ...], word: str, box: Box) -> bool:
    rewriter, theirs = import_extra("lambeq", "lambeq").Rewriter(rules), lambeq_box(word, box)
    return any(rule.matches(theirs) for rule in rewriter.rules)


def _rewritten(diagram: Diagram, rewriter: Any) -> Diagram:
    return read_diagram(rewriter(lambeq_diagram(diagram)).to_diagram().remove_snakes())
