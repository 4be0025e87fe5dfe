"""Circuit files. Opening one evaluates, imports and reads nothing that it names."""

from pytket.circuit import Circuit

from qexec.circuit_files.pytket_json import from_json
from qexec.circuit_files.qasm import from_qasm
from qexec.errors import InputError
from qexec.support.files import PathLike, read_text
from qexec.support.limits import MAX_CIRCUIT_BYTES


def read_circuit(path: PathLike) -> Circuit:
    """A circuit from pytket JSON or OpenQASM, whichever the file holds."""
    return parse_circuit(read_text(path, MAX_CIRCUIT_BYTES), str(path))


def parse_circuit(text: str, path: str) -> Circuit:
    """The circuit in a file's text. Errors name `path`."""
    reader = from_json if text.lstrip().startswith(("{", "[")) else from_qasm
    try:
        circuit = reader(text, path)
    except RecursionError:
        raise InputError(f"{path} nests its gates or angles too deeply. Flatten it.") from None
    if not circuit.n_qubits:
        raise InputError(f"{path} declares no qubits. Give a pytket JSON or OpenQASM file.")
    return circuit
