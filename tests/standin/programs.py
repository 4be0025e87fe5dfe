"""Reading a submitted program, judging it as IBM's documentation says, and running it."""

import math

import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import models
from qiskit.circuit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.quantum_program.converters.converters_2_0 import quantum_program_from_2_0

MAX_EXECUTIONS = 10_000_000
MOST_QUBITS_IN_A_VECTOR = 20


class Program:
    def __init__(self, params):
        self._model = models.ParamsModel.model_validate(params)
        program, _ = quantum_program_from_2_0(self._model)
        self.items, self.shots = program.items, program.shots
        self.circuits = [item.circuit for item in self.items]
        self.executions = self.shots * sum(math.prod(item.shape) for item in self.items)

    def objection(self, configuration):
        if self.executions > MAX_EXECUTIONS:
            return f"{self.executions} executions are over the limit"
        native = {*configuration["supported_instructions"], *configuration["basis_gates"]}
        pairs = {tuple(pair) for pair in configuration["coupling_map"]}
        for item in self.items:
            if not np.isfinite(getattr(item, "circuit_arguments", 0)).all():
                return "an angle is not finite"
            for each in item.circuit.data:
                qubits = tuple(item.circuit.find_bit(qubit).index for qubit in each.qubits)
                if each.name in ("barrier", "if_else"):
                    continue
                if each.name == "delay" and not _is_timed(each.operation, configuration):
                    return f"the delay on {qubits} does not meet the timing constraints"
                if each.name not in native or (len(qubits) == 2 and qubits not in pairs):
                    return f"{each.name} on {qubits} is not supported"
        return None

    def result(self, generator, shots=None):
        """Ideal shots, as the body of a reply."""
        data = [
            models.QuantumProgramResultItemModel(
                results={
                    name: CompressedTensorModel.from_numpy(np.ascontiguousarray(array))
                    for name, array in _run_item(item, shots or self.shots, generator).items()
                },
                metadata=models.ItemMetadataModel(),
            )
            for item in self.items
        ]
        return models.QuantumProgramResultModel(
            data=data,
            metadata=models.MetadataModel(chunk_timing=[]),
            passthrough_data=self._model.quantum_program.passthrough_data,
            semantic_role=self._model.quantum_program.semantic_role,
        ).model_dump_json()


def _is_timed(delay, configuration):
    """`min_length` does not apply: IBM's own client makes shorter delays when it decouples."""
    limits = configuration.get("timing_constraints", {})
    steps = (
        limits.get(name, 1) for name in ("granularity", "pulse_alignment", "acquire_alignment")
    )
    return delay.unit == "dt" and all(delay.duration % step == 0 for step in steps)


def _run_item(item, shots, generator):
    if hasattr(item, "samplex"):
        item.samplex.finalize()
        extra = broadcast_sample(item.samplex, item.samplex_arguments, item.shape, generator)
        values = extra.pop("parameter_values")
    else:
        extra, values = {}, item.circuit_arguments
    rows = np.reshape(values, (math.prod(item.shape), item.circuit.num_parameters))
    bits = np.zeros((len(rows), shots, item.circuit.num_clbits), bool)
    columns = dict(zip(item.circuit.parameters, rows.T.tolist(), strict=True))
    for part, places in _independent_parts(item.circuit):
        bits[:, :, places] = _sample(part, columns, len(rows), shots, generator)[:, :, places]
    return extra | {item.circuit.cregs[0].name: bits.reshape(*item.shape, shots, -1)}


def _independent_parts(circuit):
    """Tiles share no gate, and together they would be too wide to simulate."""
    gates = [each for each in circuit.data if each.name not in ("barrier", "delay")]
    groups = []
    for each in gates:
        wires = {*each.qubits, *each.clbits}
        touching = [group for group in groups if group & wires]
        groups = [group for group in groups if not group & wires] + [wires.union(*touching)]
    for group in groups:
        if places := [at for at, bit in enumerate(circuit.clbits) if bit in group]:
            part = QuantumCircuit([q for q in circuit.qubits if q in group], *circuit.cregs)
            for each in gates:
                if each.qubits[0] in group:
                    part.append(each)
            yield part, places


def _sample(circuit, columns, rows, shots, generator):
    """(rows, shots, bits)."""
    if circuit.num_qubits > MOST_QUBITS_IN_A_VECTOR:
        return _sample_on_aer(circuit, columns, rows, shots, generator, "matrix_product_state")
    measured = set()
    for each in circuit.data:
        if each.name in ("reset", "if_else") or measured & set(each.qubits):
            return _sample_on_aer(circuit, columns, rows, shots, generator)
        measured.update(each.qubits if each.name == "measure" else ())
    totals = np.cumsum(abs(_final_states(circuit, columns, rows).reshape(rows, -1)) ** 2, axis=1)
    outcomes = (generator.random((rows, shots, 1)) > totals[:, None, :-1]).sum(2)
    bits = np.zeros((rows, shots, circuit.num_clbits), bool)
    for each in circuit.get_instructions("measure"):
        place = circuit.num_qubits - 1 - circuit.find_bit(each.qubits[0]).index
        bits[:, :, circuit.find_bit(each.clbits[0]).index] = outcomes >> place & 1
    return bits


def _final_states(circuit, columns, rows):
    """All rows at once, from Qiskit's matrices. On a device only rz takes a variable angle."""
    states = np.zeros((rows, *[2] * circuit.num_qubits), complex)
    states.reshape(rows, -1)[:, 0] = 1
    for each in circuit.data:
        if each.name == "measure":
            continue
        axes = [1 + circuit.find_bit(qubit).index for qubit in reversed(each.qubits)]
        last = range(-len(axes), 0)
        moved = np.moveaxis(states, axes, last)
        flat = moved.reshape(rows, -1, 2 ** len(axes))
        if each.is_parameterized():
            assert each.name == "rz"
            flat = flat * np.exp(np.multiply.outer(columns[each.params[0]], [[-0.5j, 0.5j]]))
        else:
            flat = np.tensordot(flat, each.matrix, (2, 1))
        states = np.moveaxis(flat.reshape(moved.shape), last, axes)
    return states


def _sample_on_aer(circuit, columns, rows, shots, generator, method="automatic"):
    options = {"shots": shots, "method": method, "seed_simulator": int(generator.integers(1 << 62))}
    if circuit.num_parameters:
        binds = {parameter: columns[parameter] for parameter in circuit.parameters}
        job = AerSimulator().run(circuit, parameter_binds=[binds], **options)
    else:
        job = AerSimulator().run([circuit] * rows, **options)
    return np.array([_shots(row.data.counts, circuit, generator) for row in job.result().results])


def _shots(counts, circuit, generator):
    words = [[int(word, 16) >> at & 1 for at in range(circuit.num_clbits)] for word in counts]
    return generator.permutation(np.repeat(np.array(words, bool), list(counts.values()), axis=0))
