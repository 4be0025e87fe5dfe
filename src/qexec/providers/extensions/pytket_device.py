"""A pytket `Backend` as a `Device`. Its circuits are templates, and its values half-turns."""

import hashlib
import json
import math
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from weakref import WeakSet

import numpy as np
from pytket.backends.backend import Backend
from pytket.backends.resulthandle import ResultHandle
from pytket.backends.status import StatusEnum
from pytket.circuit import Bit, Circuit, OpType

from qexec.circuits.convert import to_pytket, wire_bit
from qexec.circuits.folding import at_noise
from qexec.circuits.template import Gate, Template
from qexec.errors import ExecutionError, InputError, QexecError
from qexec.providers.device import Bits, Device, Job, Limits, Missing, Status, Unreachable
from qexec.providers.extensions.arguments import Arguments
from qexec.providers.extensions.barriers import without_barriers
from qexec.providers.extensions.folding import folded
from qexec.providers.extensions.known import extension_of
from qexec.support.arrays import Floats
from qexec.support.caching import Recent

_MOST_LOCAL_EXECUTIONS = 10_000_000
_BYTES_PER_GATE = 512
_STATES = {
    StatusEnum.COMPLETED: Status("done"),
    StatusEnum.RUNNING: Status("running"),
    StatusEnum.CANCELLED: Status("cancelled"),
    StatusEnum.ERROR: Status("failed"),
}


class PytketDevice(Device):
    """A job's id is JSON: its owner, and then a list for each pub.

    That holds the bits to read and, for the first pub, the job's handles. With more than one row,
    their number follows.
    """

    def __init__(self, backend: Backend, arguments: Arguments) -> None:
        self._kind, self._arguments = type(backend).__name__, arguments
        with self._calling("find its device", lambda error: InputError):
            device = _device_name(backend)
            self.extension = extension = extension_of(backend)
        if device and arguments.given:  # It is usually one of their values.
            device = hashlib.sha256(device.encode()).hexdigest()[:12]
        self.name = " ".join(filter(None, [type(backend).__module__, self._kind, device]))
        self.local = extension.local
        self.charges_per_job = not self.local
        self.limits = Limits(
            sets=extension.rows_per_job,
            shots=extension.most_shots,
            executions=_MOST_LOCAL_EXECUTIONS if self.local else math.inf,
            executed_shots=lambda shots: max(shots, extension.least_shots),
        )
        self._checked: WeakSet[Template] = WeakSet()
        self._unfolded = Recent(256, _n_bytes)
        # A handle that does not persist might name another circuit in another instance.
        self._owner = "" if backend.persistent_handles else secrets.token_hex(4)

    @cached_property
    def resets(self) -> bool:
        """Whether it can use a qubit again."""
        turn = Gate("Ry", (0,), (None,))
        return not self._objection(Template(1, (turn, Gate("Reset", (0,)), turn), (0,)))

    def check(self, circuit: Template) -> None:
        if circuit in self._checked:
            return
        if any(gate.wait and gate.wait.amount for gate in circuit.gates):
            raise InputError(
                f"{self._kind} cannot run a delay, since pytket has none. "
                "Remove it, or use --backend aer or ibmq."
            )
        self.extension.check_width(circuit.n_qubits)
        if reason := self._objection(circuit):
            if circuit.noise_factor and not self._objection(at_noise(circuit, None)):
                raise InputError(
                    f"{self._kind} cannot run the gates and barriers that --zne adds: {reason}. "
                    "Leave it out."
                )
            if circuit.fenced and not self._objection(without_barriers(circuit)):
                raise InputError(
                    f"{self._kind} cannot keep this circuit's barriers: {reason}. "
                    "Remove them, if gates may merge and cancel across them."
                )
            what = " and ".join(circuit.dynamic_features) or f"{circuit.n_qubits} qubits"
            raise InputError(f"{self._kind} cannot run this circuit with {what}: {reason}.")
        self._checked.add(circuit)

    def _objection(self, template: Template) -> str | None:
        # Angles that no compiler can simplify away.
        angles = 0.1 + np.sqrt(np.arange(template.n_slots) + 2) % 0.3
        try:
            circuit = self._compiled(template, angles)
            failed = [p for p in self.extension.predicates() if not p.verify(circuit)]
        except Exception as error:
            return self._arguments.shown(error)
        if failed:
            return f"it fails {type(failed[0]).__name__}"
        barriers = sum(gate.name == "Barrier" for gate in template.gates)
        if circuit.n_gates_of_type(OpType.Barrier) < barriers and self.extension.sends_barriers:
            return "its compilation removes barriers"
        return None

    def _compiled(self, template: Template, angles: Floats) -> Circuit:
        """Angles are bound first: not every extension can compile symbols."""
        if not (factor := template.noise_factor):
            return self.extension.compile(to_pytket(template, angles.tolist()))
        # All levels of noise come from one compilation, and so share its qubits and its routing.
        plain = at_noise(template, None)
        made = self._unfolded.recall(
            (plain, angles.tobytes()), lambda: self._compiled(plain, angles)
        )
        return folded(made, factor, fenced=not (self.local or self.extension.verbatim))

    def submit(self, job: Job) -> str:
        with self._calling("compile a circuit", lambda error: ExecutionError):
            circuits = [self._compiled(pub.circuit, row) for pub in job.pubs for row in pub.values]
        shots, seeds = self.limits.executed_shots(job.shots), np.random.default_rng(job.seed)
        with self._calling("submit a job", self._after_submitting):
            started = self.extension.start(circuits, shots, seeds)
        handles = [self._arguments.sealed(str(handle)) for handle in started]
        parts = [
            [
                [wire_bit(template, wire).index[0] for wire in template.measured],
                [] if at else handles,
                *([len(values)] if len(circuits) > 1 else []),
            ]
            for at, (template, values, _) in enumerate(job.pubs)
        ]
        return json.dumps([self._owner, *parts], separators=(",", ":"))

    def poll(self, job: str) -> Status:
        if json.loads(job)[0] != self._owner:
            raise Missing(f"{self._kind} cannot fetch the results of an earlier instance.")
        if self.local:
            return Status("done")  # `fetch` waits, which is quicker than polling.
        with self._calling("check a job", self._after_asking):
            status = self.extension.status(self._handles(job)[0])
        known = _STATES.get(status.status, Status("queued"))
        place = f"position {status.queue_position}" if status.queue_position is not None else ""
        return known._replace(
            detail=self._arguments.shown(status.message) if known.state == "failed" else place
        )

    def fetch(self, job: str) -> list[Bits]:
        pubs = [
            ([Bit(place) for place in places], count[0] if count else len(handles))
            for places, handles, *count in json.loads(job)[1:]
        ]
        wanted = [bits for bits, count in pubs for _ in range(count)]
        with self._calling("fetch a result", self._after_asking):
            rows = iter(self.extension.read(self._handles(job), wanted))
            return [np.array(list(islice(rows, count)), bool) for _, count in pubs]

    def cancel(self, job: str) -> None:
        with self._calling("cancel a job", self._after_asking), suppress(NotImplementedError):
            self.extension.backend.cancel(self._handles(job)[0])

    def how_to_cancel(self, job: str, account: str) -> str:
        return f"To cancel one: backend.cancel(ResultHandle.from_str({json.loads(job)[1][1][0]!r}))"

    def _handles(self, job: str) -> list[ResultHandle]:
        texts = (text for _, handles, *_ in json.loads(job)[1:] for text in handles)
        return [ResultHandle.from_str(self._arguments.unsealed(text)) for text in texts]

    def _after_submitting(self, error: Exception) -> type[QexecError]:
        return ExecutionError if self.local or self.extension.made_no_job(error) else Unreachable

    def _after_asking(self, error: Exception) -> type[QexecError]:
        """Few of an extension's errors say whether another try could help, so assume so."""
        if self.local:
            return ExecutionError
        return Missing if self.extension.lost(error) else Unreachable

    @contextmanager
    def _calling(
        self, doing: str, kind_of: Callable[[Exception], type[QexecError]]
    ) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            reason = f"{type(error).__name__}: {self._arguments.shown(error)}"
            cause = None if self._arguments.given else error  # A traceback would show the values.
            raise kind_of(error)(f"{self._kind} could not {doing}: {reason}.") from cause


def _device_name(backend: Backend) -> str | None:
    with suppress(NotImplementedError):
        return backend.backend_info.device_name if backend.backend_info else None
    return None


def _n_bytes(circuit: Circuit) -> int:
    return _BYTES_PER_GATE * (circuit.n_gates + 8)
