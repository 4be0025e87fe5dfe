"""The stated limits on input. Each is well above real use, and is checked before work starts."""

from functools import cache

from qexec.errors import InputError
from qexec.support.imports import import_in_turn

MAX_QUBITS = 1_000
MAX_GATES = 1_000_000
MAX_READOUT_QUBITS = 28
MAX_TERM_CELLS = 50_000_000
MAX_ROWS = 20_000_000
MAX_FEATURES = 10_000
MAX_WEIGHTS = 10_000_000
MAX_SHOTS = 1_000_000_000
MAX_SWEEP_RUNS = 10_000
MAX_DATA_BYTES = 2 * 2**30
MAX_CIRCUIT_BYTES = 64 * 2**20
MAX_MODEL_BYTES = 512 * 2**20


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"Too many {what}: {count:,}, and the limit is {limit:,}.")


def check_readout(n_qubits: int) -> None:
    """Refuse to give a probability for every outcome of too many qubits."""
    if n_qubits > MAX_READOUT_QUBITS:
        raise InputError(
            f"Too many readout qubits for probabilities: {n_qubits:,}, and the limit is "
            f"{MAX_READOUT_QUBITS}. Name fewer with --readout. Samples and expectation values "
            "have no such limit."
        )


def check_memory(needed: int, what: str, remedy: str, available: int | None = None) -> None:
    """Refuse work that needs more bytes than the machine has."""
    available = available or _machine_bytes()
    if needed > available:
        size = f"{needed:,}" if needed < 10**18 else f"2^{needed.bit_length() - 1}"
        raise InputError(f"{what} needs {size} bytes, and there are {available:,}. {remedy}")


@cache
def _machine_bytes() -> int:
    return int(import_in_turn("psutil").virtual_memory().total)
