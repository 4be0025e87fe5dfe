"""What a minimisation found, and what it minimised."""

from collections.abc import Sequence

import numpy as np

from qexec.circuits.observables import LETTERS
from qexec.models.variational import VariationalModel
from qexec.report.cells import Cell, PageTable
from qexec.report.groups import Group
from qexec.report.records import Record
from qexec.report.shortening import shortened_apart
from qexec.report.style import MOST_ROWS, Picture, axes_with_rows
from qexec.report.wording import NONE, counted

_MOST_PARAMETERS, _MOST_TERMS, _MOST_UNFOLDED = 1000, 40, 24
_LONGEST_TERM = 120


def parameters_table(record: Record) -> PageTable:
    """The value of each symbol."""
    values = [*record.trained.parameters.items()] if record.trained.task == "minimum" else []
    rows = [[Cell(name), Cell(f"{value:.6g}")] for name, value in values[:_MOST_PARAMETERS]]
    caption = "In the circuit's own units."
    if len(rows) < len(values):
        caption += f" These are the first {len(rows):,} of {len(values):,}."
    return PageTable("Parameters", ["symbol", "value"], rows, caption, len(rows) > _MOST_UNFOLDED)


def terms_table(record: Record) -> PageTable:
    """The heaviest Pauli terms, with a column for each of the first few observables."""
    model = record.trained.model
    if not isinstance(model, VariationalModel) or not (observed := model.template.observed):
        return PageTable("", [], [])
    weights = observed.weights * observed.reaches
    sizes = abs(weights).sum(1)
    count = int(np.count_nonzero(sizes))
    heaviest = np.argsort(-sizes, kind="stable")[: min(_MOST_TERMS, count)]
    names = (
        " ".join(f"{LETTERS[letter]}{wire}" for letter, wire in pairs if letter)
        for pairs in (
            zip(observed.letters[at], model.template.readout, strict=True) for at in heaviest
        )
    )
    terms = [*zip(shortened_apart(names, _LONGEST_TERM), weights[heaviest], strict=True)]
    terms += [("identity", observed.constants)] * bool(observed.constants.any())
    shown = min(len(observed), 4)
    rows = [[Cell(n), *(Cell(f"{w:.6g}" if w else NONE) for w in own[:shown])] for n, own in terms]
    caption = f"{counted(count, 'Pauli term')}, the heaviest first, on the qubits as drawn."
    if rest := count - len(heaviest):
        share = 1 - sizes[heaviest].sum() / sizes.sum()
        caption += f" The {rest:,} that are not shown have {share:.1%} of the weight."
    if len(observed) > 1:
        caption += f" The cost is a function of {len(observed):,} observables."
    header = [f"weight {at}" for at in range(shown)] if shown > 1 else ["weight"]
    return PageTable("Observable", ["term", *header], rows, caption, len(rows) > _MOST_UNFOLDED)


def minima_picture(groups: Sequence[Group]) -> Picture | None:
    """Each run's minimum and its standard error, by group."""
    scored = [group for group in groups if len(group.values("minimum"))]
    if not 0 < len(scored) <= MOST_ROWS:
        return None
    figure, axes = axes_with_rows([group.label for group in scored], "minimum")
    for row, group in enumerate(scored):
        values, errors = group.minima
        places = row + np.linspace(-0.45, 0.45, len(values) + 2)[1:-1]
        axes.errorbar(values, places, xerr=errors, fmt="o", color=group.colour, ms=4.5, lw=1.2)
    caption = "Each run's fresh estimate at its final parameters, with one standard error each way."
    return Picture("minimum", "Minimum", caption, figure, True)
