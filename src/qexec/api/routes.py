"""From options to a backend. An option that would have no effect there is refused."""

import difflib
from enum import Enum
from typing import Any, cast

from qexec.backends.cluster import Cluster
from qexec.backends.contract import Backend
from qexec.backends.mitigation import Mitigated
from qexec.backends.open_backend import OpenBackend
from qexec.backends.simulator import OnCluster
from qexec.budget.account import Account
from qexec.budget.caps import Caps
from qexec.budget.usage import Usage
from qexec.errors import InputError, warn
from qexec.options.keywords import ProfileKeywords
from qexec.options.parsing import flag
from qexec.providers.ibm.job_limits import JobStyle
from qexec.support.imports import import_in_turn

NAMES = ("qujax", "aer", "ibmq", "pytket")


class _Route(Enum):
    """Each value is how a message names the route."""

    EXACT = "exact qujax"
    SAMPLED = "qujax"
    EXACT_MODEL = "exact qujax with a noise_model"
    SAMPLED_MODEL = "qujax with a noise_model"
    EXACT_DEVICE = "exact qujax with a device"
    SAMPLED_DEVICE = "qujax with a device"
    AER = "aer without a device"
    NOISE_MODEL = "aer with a noise_model"
    SNAPSHOT = "an emulated snapshot"
    LIVE_EMULATION = "an emulated device"
    REHEARSAL = "ibmq"
    IBM = "a real IBM device"
    PYTKET = "a pytket backend"
    PYTKET_IBM = "pytket's IBMQBackend"
    OWN = "your own backend"
    OWN_EXACT = "your own exact backend"


_ALL = set(_Route)
_EXACT = {_Route.EXACT, _Route.EXACT_MODEL, _Route.EXACT_DEVICE, _Route.OWN_EXACT}
_IDEAL_QUJAX = {_Route.EXACT, _Route.SAMPLED}
_QUJAX_MODEL = {_Route.EXACT_MODEL, _Route.SAMPLED_MODEL}
_QUJAX_DEVICE = {_Route.EXACT_DEVICE, _Route.SAMPLED_DEVICE}
_IBMQ = {_Route.REHEARSAL, _Route.IBM, _Route.PYTKET_IBM}
_CHIPS = _IBMQ | {_Route.SNAPSHOT, _Route.LIVE_EMULATION}
_CALIBRATED, _NOISY_QUJAX = _CHIPS | {_Route.NOISE_MODEL}, _QUJAX_MODEL | _QUJAX_DEVICE
_JOURNALLED = {_Route.IBM, _Route.PYTKET, _Route.PYTKET_IBM}
_ON_A_DEVICE = "--backend aer or ibmq, and a --device"
_ON_SHOTS = _ALL - _EXACT, "--shots, or another backend"
# The routes on which each option acts, and what to tell a user on any other.
_APPLIES: dict[str, tuple[set[_Route], str]] = {
    "noise_model": (_QUJAX_MODEL | {_Route.NOISE_MODEL}, "--backend qujax or aer, and no --device"),
    "device": (_CHIPS | _QUJAX_DEVICE | {_Route.PYTKET}, "--backend qujax, aer, ibmq or pytket"),
    "device_option": ({_Route.PYTKET}, "--backend pytket, and a --device"),
    "shots": _ON_SHOTS,
    "eval_shots": _ON_SHOTS,
    "extra_shots": _ON_SHOTS,
    "tiles": (_CHIPS, _ON_A_DEVICE),
    "max_qpu_seconds": (
        _CHIPS | {_Route.OWN},
        f"the timings of {_ON_A_DEVICE}; --max-shots works anywhere",
    ),
    "mitigate_readout": (
        _CALIBRATED,
        f"{_ON_A_DEVICE}; or --backend aer and a noise_model",
    ),
    "zne": (
        _CALIBRATED | _NOISY_QUJAX | {_Route.PYTKET},
        "noise that qexec can amplify: a --device, or a noise_model",
    ),
    "dynamical_decoupling": (_IBMQ, "--backend ibmq"),
    "twirling": (_IBMQ, "--backend ibmq"),
    "mode": (_IBMQ, "--backend ibmq"),
    "instance": (_IBMQ | _QUJAX_DEVICE | {_Route.LIVE_EMULATION}, "an ibm_* device"),
    "journal": (_IBMQ | {_Route.PYTKET}, "--backend ibmq or pytket"),
    "engine": (_IDEAL_QUJAX, "--backend qujax, with no --device or noise_model"),
    "precision": (_IDEAL_QUJAX | _QUJAX_MODEL | _QUJAX_DEVICE, "--backend qujax"),
    "scheduler": (
        _ALL - _JOURNALLED - {_Route.OWN, _Route.OWN_EXACT},
        "one of qexec's simulators",
    ),
}


_USUAL = {"tiles": 1, "mode": "job"}
_DEFAULTS_FOR_CALLS = "shots", "eval_shots", "extra_shots", "seed"


def open_backend(options: ProfileKeywords) -> OpenBackend:
    """Spends nothing and writes nothing. Only the chosen backend's libraries are loaded."""
    route, given = _route(options), cast(dict[str, Any], options)
    for name, (routes, needs) in _APPLIES.items():
        if given.get(name) and given[name] != _USUAL.get(name) and route not in routes:
            raise InputError(f"{flag(name)} has no effect on {route.value}. It needs {needs}.")
    caps = Caps.of(options)
    float64 = options.get("precision") == "float64" if "precision" in options else None
    backend = core = _build(route, given, caps, float64)
    account = core.account if route in _JOURNALLED else Account(caps, core.paid)
    cluster, calibration = Cluster(options.get("scheduler")), Usage()
    if "scheduler" in options:
        backend = OnCluster(core, cluster)
    zne = bool(options.get("zne"))
    if zne and route is _Route.PYTKET:
        core.check_amplifies()
    # Amplifying leaves readout error as it is, and that is often most of the bias.
    corrects = options.get("mitigate_readout", zne)
    if route in _NOISY_QUJAX:
        core.misreads = not corrects
    if corrects and route in _CALIBRATED:
        backend, calibration = Mitigated(backend, core), core.calibration_cost()
    defaults = {name: given[name] for name in _DEFAULTS_FOR_CALLS if name in given}
    return OpenBackend(backend, account, cluster, calibration, float64, defaults, zne)


def _build(route: _Route, given: dict[str, Any], caps: Caps, float64: bool | None) -> Any:
    backend, device, journal = given.get("backend"), given.get("device"), given.get("journal")
    if route in (_Route.OWN, _Route.OWN_EXACT):
        return backend
    if route in _IDEAL_QUJAX:
        native = given.get("engine") != "qujax"
        return _load("backends.qujax").QujaxBackend(route is _Route.EXACT, float64, native)
    if route in _QUJAX_MODEL:
        return _load("backends.noisy").NoisyModel(given["noise_model"], route in _EXACT, float64)
    if route in _QUJAX_DEVICE:
        chip = _chip(given["device"], given.get("instance"))
        return _load("backends.noisy").NoisyDevice(chip, route in _EXACT, float64)
    if route is _Route.AER:
        return _load("backends.aer").AerBackend()
    if route is _Route.NOISE_MODEL:
        return _load("backends.noise_model").NoiseModelBackend(given["noise_model"])
    if route is _Route.PYTKET:
        arguments = _load("providers.extensions.arguments").Arguments(given.get("device_option"))
        if isinstance(backend, str):
            backend = _load("providers.extensions.named").build(device, arguments)
        return _load("backends.pytket").ExtensionBackend(backend, arguments, caps, journal)
    tiles = None if given.get("tiles") == "auto" else given.get("tiles", 1)
    style = JobStyle(**{name: given[name] for name in JobStyle._fields if name in given})
    if route in (_Route.SNAPSHOT, _Route.REHEARSAL, _Route.LIVE_EMULATION):
        chip = _chip(given["device"], given.get("instance") if route not in _IBMQ else None)
        if route is _Route.REHEARSAL:
            warn(f"{chip.name} is a snapshot, so this is a rehearsal on the emulator, not on IBM.")
        return _load("backends.emulator").Emulator(backend, chip, tiles, style)
    connection = _load("providers.ibm.connection")
    if route is _Route.PYTKET_IBM:
        live = connection.connection_of(backend, given.get("instance"))
    else:
        live = connection.connect(device, given.get("instance"))
    return _load("backends.ibmq").IbmBackend(live, tiles, style, caps, journal)


def _chip(device: str, instance: str | None) -> Any:
    """Today's calibration of an IBM device, or a snapshot."""
    if device.startswith("ibm"):
        live = _load("providers.ibm.connection").connect(device, instance)
        return _load("hardware.chip").chip_of(live)
    if instance:
        raise InputError("--instance has no effect on a snapshot. It needs an ibm_* device.")
    return _load("hardware.chip").snapshot(device)


def is_exact(options: ProfileKeywords) -> bool:
    """Whether these options ask for no shots, which is known without opening anything."""
    if isinstance(held := options.get("backend"), OpenBackend):
        return held.exact
    return _route(options) in _EXACT


def _load(module: str) -> Any:
    return import_in_turn(f"qexec.{module}")


def _route(options: ProfileKeywords) -> _Route:
    backend, device = options.get("backend", "qujax"), options.get("device")
    if isinstance(backend, Backend):
        return _Route.OWN_EXACT if backend.exact else _Route.OWN
    if not isinstance(backend, str):
        return _instance_route(options)
    if backend not in NAMES:
        close = difflib.get_close_matches(backend.lower(), NAMES, 1)
        remedy = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(NAMES)}."
        raise InputError(f"Unknown backend {backend!r}. {remedy}")
    if backend == "qujax":
        return _qujax_route(options)
    if backend == "pytket":
        return _Route.PYTKET
    if device is None:
        if backend == "ibmq":
            raise InputError(
                "ibmq needs a --device such as ibm_kingston, or fake_kingston to rehearse."
            )
        return _Route.AER if "noise_model" not in options else _Route.NOISE_MODEL
    live = device.startswith("ibm")
    if backend == "ibmq":
        return _Route.IBM if live else _Route.REHEARSAL
    return _Route.LIVE_EMULATION if live else _Route.SNAPSHOT


def _qujax_route(options: ProfileKeywords) -> _Route:
    exact = "shots" not in options
    if device := options.get("device"):
        if device.startswith("ibm") and "backend" not in options:
            raise InputError(
                f"Say how to use {device}: --backend ibmq runs on it, aer emulates it, "
                "and qujax gives its noisy probabilities exactly."
            )
        return _Route.EXACT_DEVICE if exact else _Route.SAMPLED_DEVICE
    if "noise_model" in options:
        return _Route.EXACT_MODEL if exact else _Route.SAMPLED_MODEL
    return _Route.EXACT if exact else _Route.SAMPLED


def _instance_route(options: ProfileKeywords) -> _Route:
    kind = type(options["backend"])
    if not issubclass(kind, import_in_turn("pytket.backends.backend").Backend):
        raise InputError(
            f"A backend is one of {', '.join(NAMES)}, or an instance of qexec.Backend or of a "
            f"pytket Backend, not {kind.__name__}."
        )
    if fixed := options.keys() & {"device", "device_option"}:
        raise InputError(
            f"{flag(min(fixed))} cannot change a pytket backend that already exists. Leave it out."
        )
    is_ibmq = _load("providers.extensions.known").is_ibmq_class(kind)
    return _Route.PYTKET_IBM if is_ibmq else _Route.PYTKET
