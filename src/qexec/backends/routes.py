"""From options to a backend. An option that would have no effect there is refused."""

import difflib
from enum import Enum

from qexec.backends.contract import Backend
from qexec.errors import InputError, warn
from qexec.options.keywords import BackendOptions
from qexec.support.imports import import_in_turn

NAMES = ("qujax", "aer", "ibmq", "pytket")


class _Route(Enum):
    """Each value is how a message names the route."""

    EXACT = "exact qujax"
    SAMPLED = "qujax"
    AER = "aer without a device"
    NOISE_MODEL = "aer with a noise_model"
    SNAPSHOT = "an emulated snapshot"
    LIVE_EMULATION = "an emulated device"
    REHEARSAL = "ibmq"
    IBM = "a real IBM device"
    PYTKET = "a pytket backend"
    PYTKET_IBM = "pytket's IBMQBackend"


_MODULES = {
    _Route.EXACT: ["qujax"],
    _Route.SAMPLED: ["qujax"],
    _Route.AER: ["aer"],
    _Route.NOISE_MODEL: ["noise_model"],
    _Route.SNAPSHOT: ["chips.emulator"],
    _Route.LIVE_EMULATION: ["chips.emulator", "ibm.account"],
    _Route.REHEARSAL: ["chips.emulator"],
    _Route.IBM: ["chips.hardware", "ibm.account"],
    _Route.PYTKET: ["pytket"],
    _Route.PYTKET_IBM: ["pytket", "chips.hardware", "ibm.account"],
}
_ALL = set(_Route)
_IBMQ = {_Route.REHEARSAL, _Route.IBM, _Route.PYTKET_IBM}
_CHIPS = _IBMQ | {_Route.SNAPSHOT, _Route.LIVE_EMULATION}
_ON_A_DEVICE = "--backend aer or ibmq, and a --device"
_ON_SHOTS = _ALL - {_Route.EXACT}, "--shots, or another backend"
# The routes on which each option acts, and what to tell a user on any other.
_APPLIES: dict[str, tuple[set[_Route], str]] = {
    "noise_model": ({_Route.NOISE_MODEL}, "--backend aer, and no --device"),
    "device": (_CHIPS | {_Route.PYTKET}, "--backend aer, ibmq or pytket"),
    "device_option": ({_Route.PYTKET}, "--backend pytket, and a --device"),
    "eval_shots": _ON_SHOTS,
    "extra_shots": _ON_SHOTS,
    "tiles": (_CHIPS, _ON_A_DEVICE),
    "max_qpu_seconds": (_CHIPS, f"the timings of {_ON_A_DEVICE}; --max-shots works anywhere"),
    "mitigate_readout": (_CHIPS | {_Route.NOISE_MODEL}, f"{_ON_A_DEVICE} or a noise_model"),
    "dynamical_decoupling": (_IBMQ, "--backend ibmq"),
    "twirling": (_IBMQ, "--backend ibmq"),
    "mode": (_IBMQ, "--backend ibmq"),
    "instance": (_IBMQ | {_Route.LIVE_EMULATION}, "an ibm_* device"),
    "journal": (_IBMQ | {_Route.PYTKET}, "--backend ibmq or pytket"),
    "precision": ({_Route.EXACT, _Route.SAMPLED}, "--backend qujax"),
    "scheduler": (
        _ALL - {_Route.IBM, _Route.PYTKET, _Route.PYTKET_IBM},
        "one of qexec's simulators",
    ),
}


def open_backend(options: BackendOptions) -> Backend:
    """Spends nothing and writes nothing. Only the chosen backend's libraries are loaded."""
    route = _route(options)
    _refuse_idle_options(options, route)
    for module in _MODULES[route]:
        import_in_turn(f"qexec.backends.{module}")
    if route in (_Route.EXACT, _Route.SAMPLED):
        from qexec.backends.qujax import QujaxBackend

        return QujaxBackend(options)
    if route is _Route.AER:
        from qexec.backends.aer import AerBackend

        return AerBackend(options)
    if route is _Route.NOISE_MODEL:
        from qexec.backends.noise_model import NoiseModelBackend

        return NoiseModelBackend(options)
    if route in (_Route.PYTKET, _Route.PYTKET_IBM):
        from qexec.backends.pytket import open_pytket

        return open_pytket(options)
    if route is _Route.IBM:
        from qexec.backends.ibmq import Hardware
        from qexec.providers.ibm.connection import connect

        return Hardware(options, connect(options))
    return _emulator(options, route)


def _route(options: BackendOptions) -> _Route:
    backend, device = options.backend, options.device
    if not isinstance(backend, str):
        return _instance_route(options)
    if backend not in NAMES:
        close = difflib.get_close_matches(backend.lower(), NAMES, 1)
        remedy = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(NAMES)}."
        raise InputError(f"Unknown backend {backend!r}. {remedy}")
    if backend == "qujax":
        return _Route.EXACT if options.shots is None else _Route.SAMPLED
    if backend == "pytket":
        return _Route.PYTKET
    if device is None:
        if backend == "ibmq":
            raise InputError(
                "ibmq needs a --device: ibm_kingston, say, or fake_kingston to rehearse."
            )
        return _Route.AER if options.noise_model is None else _Route.NOISE_MODEL
    live = device.startswith("ibm")
    if backend == "ibmq":
        return _Route.IBM if live else _Route.REHEARSAL
    return _Route.LIVE_EMULATION if live else _Route.SNAPSHOT


def _instance_route(options: BackendOptions) -> _Route:
    import_in_turn("qexec.backends.pytket")
    from pytket.backends.backend import Backend as PytketBackend

    from qexec.backends.pytket import is_ibmq

    if not isinstance(options.backend, PytketBackend):
        raise InputError(
            f"A backend is one of {', '.join(NAMES)}, or a pytket Backend instance, "
            f"not {type(options.backend).__name__}."
        )
    if options.device is not None:
        raise InputError("device cannot change a pytket backend that already exists. Leave it out.")
    return _Route.PYTKET_IBM if is_ibmq(options.backend) else _Route.PYTKET


def _refuse_idle_options(options: BackendOptions, route: _Route) -> None:
    for name, (routes, needs) in _APPLIES.items():
        field = BackendOptions.model_fields[name]
        value = getattr(options, name)
        given = value is not None if field.default is None else value != field.default
        if given and route not in routes:
            flag = name if name == "noise_model" else "--" + name.replace("_", "-")
            raise InputError(f"{flag} has no effect on {route.value}. It needs {needs}.")


def _emulator(options: BackendOptions, route: _Route) -> Backend:
    from qexec.backends.emulator import Emulator
    from qexec.hardware.chip import chip_of, snapshot

    if route is _Route.LIVE_EMULATION:
        from qexec.providers.ibm.connection import connect

        return Emulator(options, chip_of(connect(options)))
    chip = snapshot(options.device)
    if route is _Route.REHEARSAL:
        warn(f"{chip.name} is a snapshot, so this is a rehearsal on the emulator, not on IBM.")
    return Emulator(options, chip)
