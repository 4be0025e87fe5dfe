"""Building the backend that `--device MODULE:CLASS` names."""

import inspect
import re
import warnings

from pytket.backends.backend import Backend

from qexec.errors import InputError, listing
from qexec.providers.extensions.arguments import Arguments
from qexec.providers.extensions.known import is_ibmq_class
from qexec.support.imports import import_in_turn

# The name may come from a run folder, so it cannot be allowed to import just anything.
_NAME = re.compile(r"(pytket\.extensions(?:\.[A-Za-z]\w*)+):([A-Za-z]\w*)")
_EXAMPLE = "pytket.extensions.qulacs:QulacsBackend"
# Left to its default, an argument with such a name may choose a service that is billed.
_CHOOSERS = {"backend_name", "device", "device_name", "machine", "name", "target"}


def build(name: str | None, arguments: Arguments) -> Backend:
    """The backend of the class that is named, with no argument's value in any error or warning."""
    kind = _class(name)
    if is_ibmq_class(kind):
        raise InputError("For IBM devices, use --backend ibmq.")
    _check_arguments(kind, arguments)
    with warnings.catch_warnings(record=True) as caught:
        try:
            backend = kind(**arguments.given)
        except Exception as error:
            raise InputError(
                f"{kind.__name__} could not be built ({type(error).__name__}: "
                f"{arguments.shown(error)}). Check each --device-option."
            ) from None
    for each in caught:
        message = arguments.shown(each.message)
        warnings.warn_explicit(message, each.category, each.filename, each.lineno)
    return backend


def _class(name: str | None) -> type[Backend]:
    if not (parts := _NAME.fullmatch(name or "")):
        raise InputError(
            f"--backend pytket needs a --device such as {_EXAMPLE}, not {name!r}. "
            "A backend from outside pytket.extensions can be passed as an instance, from Python."
        )
    module, attribute = parts.groups()
    try:
        kind = getattr(import_in_turn(module), attribute, None)
    except ImportError as error:
        package = "pytket-" + module.split(".")[2]
        raise InputError(f"Cannot import {module} ({error}). Is {package} installed?") from error
    if not (isinstance(kind, type) and issubclass(kind, Backend)):
        raise InputError(f"{module} has no pytket backend called {attribute!r}.")
    return kind


def _check_arguments(kind: type[Backend], arguments: Arguments) -> None:
    signature, given = inspect.signature(kind), arguments.given
    takes = signature.parameters
    try:
        signature.bind(**given)
    except TypeError as error:
        raise InputError(
            f"{kind.__name__}: {error}. It takes {listing(takes, 12) or 'no arguments'}. "
            "Give each as --device-option KEY=VALUE."
        ) from None
    choosers = sorted(_CHOOSERS & set(takes))
    local = "local" in takes and given.get("local") is True
    if choosers and not local and not any(given.get(name) for name in choosers):
        free = ", or --device-option local=true for its free simulator" * ("local" in takes)
        raise InputError(
            f"By default, {kind.__name__} may choose a service that is billed. "
            f"Give --device-option {choosers[0]}=NAME{free}."
        )
