"""The picture of a model's one circuit, with what each of its angles is made of."""

from itertools import count, cycle, islice
from typing import Any

from qexec.api.trained import Trained
from qexec.circuits.expressions import Expression, symbols_of
from qexec.circuits.simplify import live_slots
from qexec.models.dense import DenseModel
from qexec.models.own_circuit import CircuitModel
from qexec.models.reuploading import ReuploadingModel
from qexec.models.table_model import TableModel
from qexec.models.variational import VariationalModel
from qexec.report.circuit_drawing import IDLE, circuit_figure
from qexec.report.style import NotDrawn, Picture, drawable_names
from qexec.report.wording import counted

_MOST_QUBITS = 32
_INPUT, _TRAINED = "#cfe5f5", "#fbe3cf"


def circuit_picture(trained: Trained) -> Picture | None:
    """The circuit as written, if the model has just one."""
    model = trained.model
    if not isinstance(model, TableModel | VariationalModel):
        return None
    template = model.template
    if template.n_qubits > _MOST_QUBITS:
        raise NotDrawn(f"No drawing of the circuit: its {template.n_qubits} qubits are too many.")
    angles, live = _angles(trained, model), live_slots(template)
    slots, captions = count(), []
    for gate in template.gates:
        own = [next(slots) for angle in gate.angles if angle is None]
        fill = _INPUT if any(angles[slot][1] for slot in own) else _TRAINED
        captions += [(angles[slot][0], fill if live.intersection(own) else IDLE) for slot in own]
    real = [gate for gate in template.gates if gate.name != "Barrier"]
    caption = (
        f"{counted(template.n_qubits, 'qubit')} and {counted(len(real), 'gate')}, "
        f"{sum(len(gate.qubits) > 1 for gate in real):,} of them on several qubits, as written. "
        + _how_to_read(model)
        + " White gates cannot affect the readout." * any(fill == IDLE for _, fill in captions)
    )
    return Picture("circuit", "Circuit", caption, circuit_figure(template, captions), True)


def _how_to_read(model: Any) -> str:
    if isinstance(model, DenseModel):
        return "Each angle is a bias b plus a weighted sum w·x of all the scaled features."
    if isinstance(model, ReuploadingModel):
        return "Each angle is a bias plus a weight times the feature that it names."
    if isinstance(model, CircuitModel):
        return "Angles are in half-turns. Blue ones take an input, and orange ones only weights."
    if isinstance(model, VariationalModel):
        return "Angles are in half-turns."
    return "Angles are in half-turns. A Python function gave the symbols their values."


def _angles(trained: Any, model: Any) -> list[tuple[str, bool]]:
    """The words for each variable angle, and whether it takes an input."""
    if isinstance(model, DenseModel):
        return [(f"b{at} + w{at}·x", True) for at in range(model.template.n_slots)]
    if isinstance(model, ReuploadingModel):
        names = trained.input_names or [f"x{at}" for at in range(len(model.scaling.centres))]
        short = drawable_names(names, 11)
        return [(short[name], True) for name in islice(cycle(names), model.template.n_slots)]
    inputs = set(model.inputs if isinstance(model, CircuitModel) else model.symbols)
    inputs = set() if isinstance(model, VariationalModel) else inputs
    formulas = [*map(_formula, model.expressions)]
    short = drawable_names(formulas, 22)
    return [
        (short[formula], not inputs.isdisjoint(symbols_of(angle)))
        for formula, angle in zip(formulas, model.expressions, strict=True)
    ]


def _formula(expression: Expression, inner: bool = False) -> str:
    if isinstance(expression, str):
        return expression
    if isinstance(expression, int | float):
        return f"{expression:.3g}"
    name, arguments = expression[0], expression[1:]
    sign = {"Add": " + ", "Mul": "·", "Pow": "^"}.get(name)
    parts = [_formula(argument, name in ("Mul", "Pow")) for argument in arguments]
    if sign is None:
        return f"{name}({', '.join(parts)})"
    return f"({sign.join(parts)})" if inner and name != "Pow" else sign.join(parts)
