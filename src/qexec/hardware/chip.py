"""What is known of a device: its qubits, their couplings, and the last calibration."""

import difflib
import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from qexec.circuits.template import Wait
from qexec.errors import InputError, listing
from qexec.support.imports import import_in_turn

# Qiskit's names of the instructions that qexec emits, and pytket's.
_NATIVE = {"sx": "SX", "x": "X", "cz": "CZ", "cx": "CX", "ecr": "ECR"}
_NATIVE |= {"measure": "Measure", "reset": "Reset"}
_USUAL_REPETITION_DELAY = 250e-6
_FLIPS = "prob_meas1_prep0", "prob_meas0_prep1"


class Calibration(NamedTuple):
    """One instruction on particular qubits."""

    name: str
    qubits: tuple[int, ...]
    error: float
    seconds: float
    coherence: tuple[tuple[float | None, float | None], ...]
    """T1 and T2 of each of those qubits."""
    flips: tuple[float, float] | None = None
    """How often a measurement misreads 0, and 1, if the calibration tells them apart."""

    @property
    def misreads(self) -> tuple[float, float]:
        return self.flips or (self.error, self.error)

    def delay(self, seconds: float) -> "Calibration":
        """A wait on the same qubit."""
        return Calibration("Delay", self.qubits, 0.0, seconds, self.coherence)


class Clock(NamedTuple):
    """The delays that a device can make."""

    dt: float
    """The seconds in a tick."""
    step: int
    """A delay lasts a multiple of so many ticks, which keeps later pulses aligned."""
    least: int

    def ticks(self, wait: Wait) -> int:
        """The nearest length that is allowed. Only a delay of 0 takes no time."""
        wanted = wait.amount if wait.unit == "dt" else wait.amount / self.dt
        steps = max(round(wanted / self.step), math.ceil(self.least / self.step))
        return steps * self.step if wanted else 0


@dataclass(frozen=True)
class Chip:
    """Chips with one calibration are equal, so a device that is opened again compiles nothing."""

    name: str
    n_qubits: int
    calibrations: tuple[Calibration, ...]
    """Only of instructions that work, on qubits that work."""
    edges: tuple[tuple[int, ...], ...]
    """Every coupler, working or not."""
    repetition_delay: float
    has_conditions: bool
    clock: Clock | None = None
    """`None` if it has no delays."""

    def __hash__(self) -> int:
        return hash((self.name, self.calibrations[:1]))

    @cached_property
    def instructions(self) -> dict[tuple[str, tuple[int, ...]], Calibration]:
        return {(entry.name, entry.qubits): entry for entry in self.calibrations}

    @cached_property
    def qubits(self) -> tuple[int, ...]:
        return tuple(entry.qubits[0] for entry in self.calibrations if entry.name == "Measure")

    @cached_property
    def couplers(self) -> dict[frozenset[int], Calibration]:
        """The best two-qubit gate of each coupled pair, whose qubits give its direction."""
        pairs = [entry for entry in self.calibrations if len(entry.qubits) == 2]
        worst_first = sorted(pairs, key=lambda entry: (entry.error, entry.qubits), reverse=True)
        return {frozenset(entry.qubits): entry for entry in worst_first}


def chip_of(backend: Any) -> Chip:
    """From one of IBM's backends, whose target already leaves out what IBM marks as faulty."""
    target, configuration = backend.target, backend.configuration()
    if not {"rz", "sx", "x"} <= set(target.operation_names):
        raise InputError(
            f"{backend.name} lacks the gates rz, sx and x. Choose a newer device, "
            "such as fake_kingston."
        )
    found = [entry for name in _NATIVE if name in target for entry in _calibrations(target, name)]
    # A gate that failed its calibration has the error 1. A readout no better than a coin is dead.
    found = [entry for entry in found if entry.error < (0.5 if entry.name == "Measure" else 1)]
    properties = backend.properties()
    found = [e._replace(flips=_flips(properties, e)) if e.name == "Measure" else e for e in found]
    needed = [{e.qubits[0] for e in found if e.name == name} for name in ("SX", "X", "Measure")]
    working = set.intersection(*needed)
    return Chip(
        backend.name,
        target.num_qubits,
        tuple(entry for entry in found if working.issuperset(entry.qubits)),
        tuple(map(tuple, configuration.coupling_map or ())),
        getattr(configuration, "default_rep_delay", _USUAL_REPETITION_DELAY),
        "if_else" in target,
        _clock(target),
    )


def _flips(properties: Any, readout: Calibration) -> tuple[float, float] | None:
    """The target has only their mean."""
    own = properties.qubit_property(readout.qubits[0]) if properties else {}
    zero, one = (own.get(name, (math.nan,))[0] for name in _FLIPS)
    return (zero, one) if zero >= 0 and one >= 0 and zero + one < 1 else None


def _clock(target: Any) -> Clock | None:
    step = math.lcm(target.granularity, target.pulse_alignment, target.acquire_alignment)
    return Clock(target.dt, step, target.min_length) if target.dt and "delay" in target else None


def _calibrations(target: Any, name: str) -> list[Calibration]:
    times = [(qubit.t1, qubit.t2) for qubit in target.qubit_properties]
    return [
        Calibration(
            _NATIVE[name],
            qubits,
            getattr(measured, "error", None) or 0.0,
            getattr(measured, "duration", None) or 0.0,
            tuple(times[qubit] for qubit in qubits),
        )
        for qubits, measured in sorted(target[name].items())
    ]


def snapshots() -> dict[str, Any]:
    """The classes of the device snapshots that ship with IBM's client, by name."""
    import_in_turn("qiskit_ibm_runtime.fake_provider")
    from qiskit_ibm_runtime import fake_provider

    kinds = vars(fake_provider).values()
    return {kind.backend_name: kind for kind in kinds if hasattr(kind, "backend_name")}


@cache
def snapshot(name: str) -> Chip:
    known = snapshots()
    if name not in known:
        close = difflib.get_close_matches(name, known, 3, cutoff=0.75)
        remedy = f"Did you mean {listing(close)}?" if close else "`qexec backends` lists them."
        raise InputError(f"There is no device snapshot {name!r}. {remedy}")
    return chip_of(known[name]())
