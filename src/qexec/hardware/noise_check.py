"""Refusing the errors of a user's noise model that would be dropped without a word.

Aer's `NoiseModel` has no public way to list its errors, short of serialising them all.
"""

from collections.abc import Sequence
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit import Delay
from qiskit_aer.backends.backend_utils import BASIS_GATES
from qiskit_aer.noise.noiseerror import NoiseError

from qexec.circuits.template import Template
from qexec.circuits.to_qiskit import append_gates
from qexec.errors import InputError, listing, warn
from qexec.hardware.noisy_gates import GATE_NAMES, STANDARD_GATES, NoisyGates, is_unitary, steps_of

_NOT_GATES = frozenset({"measure", "reset", "delay"})
_Uses = set[tuple[str, tuple[int, ...]]]


def check_every_error_acts(model: Any, templates: Sequence[Template]) -> None:
    """Refuse a noise model with errors that Aer would drop, and warn of gates that it misses."""
    vocabulary = NoisyGates.of(model)
    gates = {gate for template in templates for gate in template.gates if is_unitary(gate)}
    uses = {
        (step.label, tuple(gate.qubits[at] for at in step.qubits))
        for gate in gates
        for step in steps_of(gate.name, len(gate.qubits), len(gate.angles), vocabulary)
    }
    _check_widths(model)
    _check_names(vocabulary, uses)
    _check_passes(model, templates)
    _point_out_noiseless_gates(model, uses, {gate.name for gate in gates})


def _check_widths(model: Any) -> None:
    for qubits in model._local_readout_errors:
        if len(qubits) > 1:
            raise InputError(
                f"The noise model has a ReadoutError on the qubits {list(qubits)} together, which "
                "Aer would ignore. Give each qubit a ReadoutError of its own."
            )
    for name in sorted(_NOT_GATES):
        local = model._local_quantum_errors.get(name, {}).values()
        errors = [model._default_quantum_errors.get(name), *local]
        if any(error is not None and error.num_qubits > 1 for error in errors):
            raise InputError(
                f"The noise model has an error of several qubits on {name!r}, which acts on one "
                "qubit at a time. Give each qubit an error of its own."
            )


def _check_names(vocabulary: NoisyGates, uses: _Uses) -> None:
    # A device's model may list instructions, such as `measure_2`, that no circuit here can hold.
    unwritable = vocabulary.basis - STANDARD_GATES.keys() - set(BASIS_GATES["automatic"])
    known = GATE_NAMES | _NOT_GATES | unwritable | {label for label, _ in uses}
    if lost := sorted(vocabulary.noisy - known):
        raise InputError(
            f"The noise model's errors on {listing(lost)} could never act: circuits keep no "
            "labels, and their unitaries and custom gates are opened into pytket's gates. "
            "Put the errors on those gates, such as 'cx' and 'u', or leave them out."
        )


def _check_passes(model: Any, templates: Sequence[Template]) -> None:
    """Aer runs a model's passes only on circuits that have a delay, and before angles are bound."""
    for each in model._custom_noise_passes:
        if getattr(each, "_ops", None) != (Delay,):
            raise InputError(
                f"The noise model's pass {type(each).__name__} is for more than delays, so Aer "
                "would skip it. Add its errors with add_quantum_error instead."
            )
    delays = {g._replace(condition=()) for template in templates for g in template.gates if g.wait}
    if delays and model._custom_noise_passes:
        circuit = QuantumCircuit(max(template.n_qubits for template in templates))
        append_gates(circuit, delays, range(circuit.num_qubits), iter(()))
        try:
            model._pass_manager().run(circuit)
        except (NoiseError, IndexError) as error:
            raise InputError(
                f"The noise model cannot time this circuit's delays ({error}). Give them in "
                "seconds, on qubits that the model has."
            ) from error


def _point_out_noiseless_gates(model: Any, uses: _Uses, written: set[str]) -> None:
    """These are true to the model, but seldom what its author meant."""
    local, everywhere = model._local_quantum_errors, model._default_quantum_errors
    noisy = {
        (name, qubits)
        for name, qubits in uses
        if name in everywhere or qubits in local.get(name, ())
    }
    if (names := set(model.noise_instructions) - _NOT_GATES) and uses and not noisy:
        warn(
            f"None of the noise model's errors on {listing(sorted(names))} meets the circuit's "
            f"{listing(sorted(written))} or their parts. So its gates run without noise."
        )
        return
    # A model with errors on several pairs describes a device, and the circuit is not routed for it.
    for name, qubits in sorted(uses - noisy):
        if len(qubits) > 1 and len(local.get(name, ())) > 1:
            warn(
                f"The noise model has errors for {name!r} on other qubits, and none on "
                f"{list(qubits)}, where it runs without noise. To fit a device, use device=."
            )
            return
