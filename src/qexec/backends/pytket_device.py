"""A pytket `Backend` as a `Device`. Its circuits are templates, and its values half-turns."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from pytket.backends.backend import Backend
from pytket.backends.backend_exceptions import CircuitNotRunError, CircuitNotValidError
from pytket.backends.resulthandle import ResultHandle
from pytket.backends.status import StatusEnum
from pytket.circuit import Bit, Circuit, OpType
from pytket.passes import AutoRebase

from qexec.arrays import Floats, row_blocks
from qexec.backends.jobs.content import describe_template
from qexec.backends.jobs.device import Bits, Device, Job, Limits, Missing, Status, Unreachable
from qexec.circuits.convert import to_pytket, wire_bit
from qexec.circuits.template import Template
from qexec.errors import ExecutionError, InputError, QexecError
from qexec.imports import import_in_turn
from qexec.limits import check_memory

# Exact classes only, since a subclass may send its circuits anywhere.
LOCAL = {
    "pytket.extensions.qiskit.backends.aer:AerBackend",
    "pytket.extensions.qiskit.backends.ibmq_emulator:IBMQEmulatorBackend",
    "pytket.extensions.qulacs.backends.qulacs_backend:QulacsBackend",
}
# An extension may make a remote job of each circuit, and lose the handles if it fails part-way.
_REMOTE_LIMITS = Limits(sets=1)
_LOCAL_LIMITS = Limits(sets=1000, executions=10_000_000)
# Above this, the rows of one Aer call can replay each other's shots, so each gets its own call.
_SHOTS_PER_SEED = 2048
_STATES = {
    StatusEnum.COMPLETED: Status("done"),
    StatusEnum.RUNNING: Status("running"),
    StatusEnum.CANCELLED: Status("cancelled"),
    StatusEnum.ERROR: Status("failed"),
}


class PytketDevice(Device):
    """A job's id is JSON: its owner, and for each pub the bits to read and each row's handle."""

    def __init__(self, backend: Backend) -> None:
        kind = type(backend)
        self._backend, self._kind = backend, kind.__name__
        self.local = f"{kind.__module__}:{kind.__name__}" in LOCAL
        self.name = " ".join(filter(None, [kind.__module__, self._kind, _device_name(backend)]))
        self.limits = _LOCAL_LIMITS if self.local else _REMOTE_LIMITS
        self.noisy_gates = _noisy_gates(backend)
        self._checked: set[Template] = set()
        # A handle that does not persist might name another circuit in another instance.
        self._owner = "" if backend.persistent_handles else secrets.token_hex(4)

    def check(self, circuit: Template) -> None:
        if circuit in self._checked:
            return
        if self._kind == "QulacsBackend":
            n = circuit.n_qubits
            check_memory(32 << n, f"Simulating {n} qubits", "Use fewer qubits, or a device.")
        # Angles that no compiler can simplify away.
        if reason := self._objection(circuit, 0.1 + np.sqrt(np.arange(circuit.n_slots) + 2) % 0.3):
            what = " and ".join(circuit.dynamic_features) or f"{circuit.n_qubits} qubits"
            raise InputError(f"{self._kind} cannot run this circuit with {what}: {reason}.")
        self._checked.add(circuit)

    def _objection(self, template: Template, angles: Floats) -> str | None:
        try:
            circuit = self._compiled(template, angles)
        except Exception as error:
            return _first_line(error)
        failed = [p for p in self._backend.required_predicates if not p.verify(circuit)]
        return f"it fails {type(failed[0]).__name__}" if failed else None

    def _compiled(self, template: Template, angles: Floats) -> Circuit:
        """Angles are bound first: not every extension can compile symbols."""
        circuit = to_pytket(template, angles.tolist())
        if not self.local:
            return self._backend.get_compiled_circuit(circuit)
        if self.noisy_gates:
            AutoRebase(self.noisy_gates, allow_swaps=False).apply(circuit)
        if self._backend.valid_circuit(circuit):
            return circuit
        circuit = self._backend.get_compiled_circuit(circuit, optimisation_level=0)
        if self.noisy_gates:
            AutoRebase(self.noisy_gates, allow_swaps=False).apply(circuit)
        return circuit

    def describe(self, circuit: Template) -> tuple[str, list[float]]:
        return describe_template(circuit)

    def submit(self, job: Job) -> str:
        seeds = np.random.default_rng(job.seed)
        parts = []
        for template, values, _ in job.pubs:
            with self._calling("compile a circuit", ExecutionError):
                circuits = [self._compiled(template, angles) for angles in values]
            handles = self._start(circuits, job.shots, seeds)
            parts.append([[wire_bit(template, w).index[0] for w in template.measured], handles])
        return json.dumps([self._owner, *parts], separators=(",", ":"))

    def _start(self, circuits: list[Circuit], shots: int, seeds: np.random.Generator) -> list[str]:
        handles = []
        for block in row_blocks(len(circuits), len(circuits) if shots <= _SHOTS_PER_SEED else 1):
            seed: dict[str, Any] = {"seed": int(seeds.integers(1, 1 << 31))} if self.local else {}
            with self._calling("submit a circuit"):
                handles += self._backend.process_circuits(circuits[block], shots, **seed)
        return [str(handle) for handle in handles]

    def poll(self, job: str) -> Status:
        if self.local:
            return Status("done")  # `fetch` waits, which is quicker than polling.
        if json.loads(job)[0] != self._owner:
            raise Missing(f"{self._kind} cannot fetch the results of an earlier instance.")
        with self._calling("check a job"):
            try:
                status = self._backend.circuit_status(_handles(job)[0])
            except NotImplementedError:
                return Status("done")
        known = _STATES.get(status.status, Status("queued"))
        place = f"position {status.queue_position}" if status.queue_position is not None else ""
        return known._replace(
            detail=_first_line(status.message) if known.state == "failed" else place
        )

    def fetch(self, job: str) -> list[Bits]:
        with self._calling("fetch a result"):
            results = [
                np.array([self._shots(ResultHandle.from_str(h), places) for h in handles], bool)
                for places, handles in json.loads(job)[1:]
            ]
        for handle in _handles(job) if self.local else ():
            self._backend.pop_result(handle)
            # pytket's AerBackend keeps an entry here for every circuit that it has ever run.
            getattr(self._backend, "_circuit_data", {}).pop(tuple(handle)[:2], None)
        return results

    def _shots(self, handle: ResultHandle, places: list[int]) -> Any:
        """From counts, which more extensions offer than shots. The order of shots is not used."""
        counts = self._backend.get_result(handle).get_counts([Bit(place) for place in places])
        outcomes = np.array(list(counts), bool).reshape(len(counts), len(places))
        return np.repeat(outcomes, np.array(list(counts.values()), int), axis=0)

    def cancel(self, job: str) -> None:
        with self._calling("cancel a job"), suppress(NotImplementedError):
            self._backend.cancel(_handles(job)[0])

    def how_to_cancel(self, job: str, account: str) -> str:
        handle = str(_handles(job)[0])
        return f"To cancel one: backend.cancel(ResultHandle.from_str({handle!r}))"

    @contextmanager
    def _calling(self, doing: str, kind: type[QexecError] = Unreachable) -> Iterator[None]:
        """An extension's errors do not say whether another try could help, so assume so."""
        try:
            yield
        except Exception as error:
            if self.local or isinstance(error, CircuitNotValidError):
                kind = ExecutionError
            elif isinstance(error, CircuitNotRunError):
                kind = Missing
            raise kind(f"{self._kind} could not {doing}: {_first_line(error)}.") from error


def _handles(job: str) -> list[ResultHandle]:
    return [
        ResultHandle.from_str(handle) for _, handles in json.loads(job)[1:] for handle in handles
    ]


def _device_name(backend: Backend) -> str | None:
    with suppress(NotImplementedError):
        return backend.backend_info.device_name if backend.backend_info else None
    return None


def _noisy_gates(backend: Backend) -> set[OpType]:
    """The gates of an Aer noise model. pytket would compile to others, on which none of it acts."""
    if (noise := getattr(backend, "_noise_model", None)) is None:
        return set()
    import_in_turn("pytket.extensions.qiskit")
    from pytket.extensions.qiskit.qiskit_convert import _gate_str_2_optype

    names = {*noise.basis_gates, *noise.noise_instructions} & set(_gate_str_2_optype)
    return {_gate_str_2_optype[name] for name in names} | {OpType.Rz, OpType.SX}


def _first_line(text: object) -> str:
    line = (str(text).strip().splitlines() or [type(text).__name__])[0]
    return "".join(filter(str.isprintable, line))[:300].rstrip(". ")
