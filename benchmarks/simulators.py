"""A workload's value and gradient on each simulator, in single precision where it is offered.

Each contestant turns a workload into a function from weights to the cost and its gradient.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from workloads import Gate, Workload, elementary, to_pytket


class Compiled:
    """`jax.jit(jax.value_and_grad(cost))`, given a function from all rows' angles to mean Z."""

    def __init__(self, work: Workload, mean_z: Callable) -> None:
        import jax

        both = jax.value_and_grad(lambda weights: work.cost(mean_z(work.angles(weights))))
        self._run = jax.jit(both).lower(work.start().astype(np.float32)).compile()
        self.scratch_bytes = self._run.memory_analysis().temp_size_in_bytes

    def __call__(self, weights):
        value, gradient = self._run(weights)
        return value, gradient.block_until_ready()


def load_qexec() -> None:
    """It imports on first use, and a dry run uses it without simulating anything."""
    from pytket import Circuit

    import qexec

    qexec.run(Circuit(1), dry_run=True)


def _qexec(work: Workload) -> Compiled:
    import qexec

    (circuit, symbols), values = to_pytket(work), work.mean_z(work.read)

    def mean_z(angles):
        return qexec.run(circuit, {symbols: angles}, readout=work.read).probabilities @ values

    return Compiled(work, mean_z)


def _from_states(work: Workload, states):
    return work.measure(states.reshape(-1, 1 << work.qubits))


def _scanned(work: Workload, layer: Callable) -> Compiled:
    """One layer compiled once, and looped. `layer` maps all rows' states and angles to states."""
    import jax

    def mean_z(angles):
        start = jax.numpy.zeros((len(angles), 1 << work.qubits), "complex64").at[:, 0].set(1)
        by_layer = angles.reshape(len(angles), -1, work.width).swapaxes(0, 1)
        states, _ = jax.lax.scan(lambda s, a: (layer(s, a).reshape(s.shape), None), start, by_layer)
        return _from_states(work, states)

    return Compiled(work, mean_z)


def _tk_to_qujax(work: Workload) -> Callable:
    """With no symbol map, its angles come in the order of pytket's commands."""
    import jax
    from pytket.extensions.qujax import tk_to_qujax

    circuit, symbols = to_pytket(work)
    slots = {symbol: slot for slot, symbol in enumerate(symbols)}
    order = np.array([slots[p] for command in circuit for p in command.op.params])
    to_state = tk_to_qujax(circuit)
    return jax.vmap(lambda angles, *state: to_state(angles[order], *state))


def _qujax(work: Workload) -> Compiled:
    to_states = _tk_to_qujax(work)
    return Compiled(work, lambda angles: _from_states(work, to_states(angles)))


def _qujax_scan(work: Workload) -> Compiled:
    to_states, shape = _tk_to_qujax(work._replace(layers=work.layers[:1])), (2,) * work.qubits
    return _scanned(work, lambda states, angles: to_states(angles, states.reshape(-1, *shape)))


def pennylane_gates(gates: list[Gate], radians) -> list:
    """`radians` has the angles first, and any rows to broadcast over after them."""
    import pennylane as qml

    kinds = {"ZYZ": qml.Rot, "Rx": qml.RX, "Rz": qml.RZ, "Ry": qml.RY, "ZZPhase": qml.IsingZZ}
    kinds |= {"H": qml.Hadamard, "CX": qml.CNOT, "CZ": qml.CZ}
    return [kinds[name](*(radians[k] for k in slots), wires=wires) for name, wires, slots in gates]


def pennylane_mean_z(work: Workload, interface: str) -> Callable:
    import pennylane as qml

    @qml.qnode(
        qml.device("default.qubit", work.qubits), interface=interface, diff_method="backprop"
    )
    def probabilities(radians):
        pennylane_gates(work.gates, radians)
        return qml.probs(work.read)

    return lambda angles: probabilities(np.pi * angles.T) @ work.mean_z(work.read)


def _pennylane(work: Workload) -> Compiled:
    return Compiled(work, pennylane_mean_z(work, "jax"))


def _pennylane_scan(work: Workload) -> Compiled:
    import pennylane as qml

    @qml.qnode(qml.device("default.qubit", work.qubits), interface="jax", diff_method="backprop")
    def layer(states, angles):
        qml.StatePrep(states, range(work.qubits))
        pennylane_gates(work.layers[0], np.pi * angles.T)
        return qml.state()

    return _scanned(work, layer)


def _lightning(work: Workload) -> Callable:
    """Through the device's own interface, which is quicker than a QNode and a framework."""
    import pennylane as qml

    device = qml.device("lightning.qubit", work.qubits, c_dtype=np.complex64)
    config = device.setup_execution_config(qml.devices.ExecutionConfig(gradient_method="adjoint"))
    products = [qml.pauli.PauliWord(paulis).operation() for _, paulis in work.terms]
    mean_z = qml.expval(qml.Hamiltonian([weight for weight, _ in work.terms], products))
    gates = elementary(work.gates)
    order = np.argsort([slot for gate in gates for slot in gate.slots])

    def step(weights):
        tapes = [
            qml.tape.QuantumScript(
                pennylane_gates(gates, radians), [mean_z], trainable_params=range(work.n_angles)
            )
            for radians in np.pi * work.angles(weights)
        ]
        values, slopes = device.execute_and_compute_derivatives(tapes, config)
        return work.cost(np.array(values)), work.gradient(np.pi * np.array(slopes)[:, order])

    return step


def _spelled(paulis: dict[int, str], gap: str = "") -> str:
    return " ".join(f"{pauli}{gap}{qubit}" for qubit, pauli in paulis.items())


def _tensorcircuit_states(work: Workload, gates: list[Gate]) -> Callable:
    import tensorcircuit as tc

    tc.set_backend("jax")
    tc.set_dtype("complex64")
    tc.set_contractor("greedy", preprocessing=True)

    def to_state(angles, state=None):
        circuit, radians = tc.Circuit(work.qubits, inputs=state), np.pi * angles
        for name, qubits, slots in gates:
            names = ("lbd", "theta", "phi") if name == "ZYZ" else ("theta",)
            method = {"ZYZ": "u", "ZZPhase": "rzz"}.get(name, name.lower())
            given = {key: radians[slot] for key, slot in zip(names, slots, strict=False)}
            getattr(circuit, method)(*qubits, **given)
        return circuit.state()

    return to_state


def _tensorcircuit(work: Workload) -> Compiled:
    import jax

    to_states = jax.vmap(_tensorcircuit_states(work, work.gates))
    return Compiled(work, lambda angles: _from_states(work, to_states(angles)))


def _tensorcircuit_scan(work: Workload) -> Compiled:
    import jax

    to_states = jax.vmap(_tensorcircuit_states(work, work.layers[0]))
    return _scanned(work, lambda states, angles: to_states(angles, states))


def _qulacs(work: Workload) -> Callable:
    """Row by row with `backprop`, in double precision, which is all it has."""
    import qulacs

    circuit, state = qulacs.ParametricQuantumCircuit(work.qubits), qulacs.QuantumState(work.qubits)
    mean_z, gates = qulacs.Observable(work.qubits), elementary(work.gates)
    for weight, paulis in work.terms:
        mean_z.add_operator(weight, _spelled(paulis, " "))
    for name, qubits, slots in gates:
        if name == "ZZPhase":
            circuit.add_parametric_multi_Pauli_rotation_gate(qubits, [3, 3], 0)
        elif slots:
            getattr(circuit, f"add_parametric_{name.upper()}_gate")(*qubits, 0)
        else:
            getattr(circuit, f"add_{name.replace('CX', 'CNOT')}_gate")(*qubits)
    order = [slot for gate in gates for slot in gate.slots]

    def step(weights):
        values, slopes = [], []
        for radians in (-np.pi * work.angles(weights)[:, order]).tolist():  # It turns backwards.
            for index, angle in enumerate(radians):
                circuit.set_parameter(index, angle)
            state.set_zero_state()
            circuit.update_quantum_state(state)
            values.append(mean_z.get_expectation_value(state))
            slopes.append(circuit.backprop(mean_z))
        by_angle = -np.pi * np.array(slopes)[:, np.argsort(order)]
        return work.cost(np.array(values)), work.gradient(by_angle)

    return step


def _prism(work: Workload, threads: bool) -> Callable:
    """Its adjoint gradient takes one row, in double precision. Wide states use every core."""
    import prism_q

    builder = prism_q.CircuitBuilder(work.qubits)
    for name, qubits, slots in elementary(work.gates):
        add = getattr(builder, name.replace("ZZPhase", "rzz").lower())
        add(0.0, *qubits).param(*slots) if slots else add(*qubits)
    parameters, circuit = builder.parameters(), builder.build()
    links, mean_z = parameters.links(), [(w, list(paulis.items())) for w, paulis in work.terms]
    parts = os.cpu_count()
    pool = ThreadPoolExecutor(parts)

    def simulate(rows: np.ndarray) -> list:
        bound = (parameters.bind(circuit, radians) for radians in rows.tolist())
        return [prism_q.simulate(one).seed(0).expectation_gradient(mean_z, links) for one in bound]

    def step(weights):
        rows = np.pi * work.angles(weights)
        found = pool.map(simulate, np.array_split(rows, parts)) if threads else [simulate(rows)]
        values, slopes = zip(*(pair for part in found for pair in part), strict=True)
        return work.cost(np.array(values)), work.gradient(np.pi * np.array(slopes))

    return step


def _mindquantum(work: Workload) -> Callable:
    """All rows in one call, as an encoder's data, with a worker for each core."""
    import mindquantum as mq

    circuit, single = mq.Circuit(), mq.complex64
    for name, qubits, slots in elementary(work.gates):
        if name in ("CX", "CZ"):
            circuit += getattr(mq, name[1]).on(qubits[1], qubits[0])
        elif slots:
            kind = mq.Rzz if name == "ZZPhase" else getattr(mq, name.upper())
            circuit += kind(str(slots[0])).on(list(qubits))
        else:
            circuit += mq.H.on(*qubits)
    terms = [mq.QubitOperator(_spelled(paulis), weight) for weight, paulis in work.terms]
    both = mq.Simulator("mqvector", work.qubits, dtype=single).get_expectation_with_grad(
        mq.Hamiltonian(sum(terms[1:], terms[0]), dtype=single),
        circuit.as_encoder(),
        parallel_worker=min(os.cpu_count(), len(work.labels)),
    )
    order = np.array(circuit.params_name, int)

    def step(weights):
        values, slopes = both((np.pi * work.angles(weights)[:, order]).astype(np.float32))
        by_angle = np.pi * slopes.real[:, 0, np.argsort(order)]
        return work.cost(values.real[:, 0]), work.gradient(by_angle)

    return step


class Contestant(NamedTuple):
    build: Callable[[Workload], Callable]
    imports: tuple[str, ...]
    one_thread: bool = False
    """On small states, OpenMP's threads can cost more than they give."""

    @property
    def uses_jax(self) -> bool:
        return "jax" in self.imports


_on_qujax = partial(Contestant, imports=("jax", "sympy", "pytket.extensions.qujax"))
CONTESTANTS = {
    "qexec": Contestant(_qexec, ("jax", "sympy", "qexec")),
    "qujax": _on_qujax(_qujax),
    "qujax-scan": _on_qujax(_qujax_scan),
    "pennylane": Contestant(_pennylane, ("jax", "pennylane")),
    "pennylane-scan": Contestant(_pennylane_scan, ("jax", "pennylane")),
    "tensorcircuit": Contestant(_tensorcircuit, ("jax", "tensorcircuit")),
    "tensorcircuit-scan": Contestant(_tensorcircuit_scan, ("jax", "tensorcircuit")),
    "lightning": Contestant(_lightning, ("pennylane", "pennylane_lightning.lightning_qubit")),
    "qulacs": Contestant(_qulacs, ("qulacs",)),
    "qulacs-one-thread": Contestant(_qulacs, ("qulacs",), one_thread=True),
    "prism": Contestant(partial(_prism, threads=False), ("prism_q",)),
    "prism-threads": Contestant(partial(_prism, threads=True), ("prism_q",)),
    "mindquantum": Contestant(_mindquantum, ("mindquantum",)),
    "mindquantum-no-openmp": Contestant(_mindquantum, ("mindquantum",), one_thread=True),
}
