"""From IBM's saved account or variables to one device, on an instance that the user meant."""

from typing import Any

from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.accounts import AccountManager
from qiskit_ibm_runtime.accounts.exceptions import AccountNotFoundError

from qexec.errors import ExecutionError, InputError, listing
from qexec.providers.device import Unreachable
from qexec.providers.ibm.client import calling, tame
from qexec.providers.pacing import Pacing

_FREE = ("free", "trial")


class _Service(QiskitRuntimeService):  # type: ignore[misc]
    """The service lists devices while it is being built, so its client is tamed there."""

    def _discover_backends_from_instance(self, instance: str) -> Any:
        tame(self._active_api_client)
        return super()._discover_backends_from_instance(instance)


def connect(device: str, instance_name: str | None) -> Any:
    """IBM's `BackendV2` for a device, with its calibration loaded. Submits nothing."""
    account = _account()
    named = _named_instance(instance_name, account)
    offered: list[str] = []
    for instance in _candidates(account, named):
        service, devices = _asking(account, _open, instance["crn"])
        if device in devices:
            return _asking(account, _load, service, device)
        offered += devices
    where = f"The instance {named!r}" if named else "No free instance of this IBM account"
    raise InputError(
        f"{where} {'does not offer' if named else 'offers'} {device!r}. "
        f"Choose from {listing(sorted(set(offered))) or 'none'}, "
        "or name another instance with --instance; a paid one is never used unasked."
    )


def connection_of(ibmq_backend: Any, instance_name: str | None) -> Any:
    """IBM's `BackendV2` inside pytket's `IBMQBackend`, unless it chose a paid instance unasked.

    `IBMQBackend` itself would force a Session, never close it, and repeat submissions.
    """
    if ibmq_backend._sampler_options != type(ibmq_backend._sampler_options)():
        raise InputError(
            "qexec cannot forecast the cost of an IBMQBackend's sampler_options. "
            "Leave them out, and pass twirling= or dynamical_decoupling= to qexec."
        )
    backend = ibmq_backend._backend
    account = backend.service._account
    with calling("list the IBM instances", account.token):
        instance = next(i for i in backend.service.instances() if i["crn"] == backend._instance)
    named = _named_instance(instance_name, account)
    if not (named in (instance["crn"], instance["name"]) if named else _is_free(instance)):
        raise InputError(
            f"This backend would run on the instance {instance['name']!r}, which you did not name. "
            "Pass instance= to QiskitRuntimeService, or to qexec, to use it."
        )
    return backend


def _named_instance(given: str | None, account: Any) -> str | None:
    named = given or account.instance
    return None if named == "auto" else named


def _account() -> Any:
    try:
        return AccountManager.get()
    except AccountNotFoundError:
        raise InputError(
            "No IBM account was found. Set QISKIT_IBM_TOKEN, or save an account with "
            "QiskitRuntimeService.save_account(). A fake_* device needs none."
        ) from None
    except Exception as error:
        raise InputError(
            f"The saved IBM account cannot be read ({type(error).__name__}). "
            "Save it again with QiskitRuntimeService.save_account()."
        ) from None


def _candidates(account: Any, named: str | None) -> list[dict[str, Any]]:
    instances = _asking(account, account.list_instances)
    if not named:
        return [each for each in instances if _is_free(each) and _is_preferred(each, account)]
    matching = [each for each in instances if named in (each["name"], each["crn"])]
    if not matching:
        raise InputError(
            f"This IBM account has no instance {named!r}. "
            f"It has {listing(each['name'] for each in instances) or 'none'}."
        )
    if len(matching) > 1:
        raise InputError(f"Several IBM instances are called {named!r}. Name one by its CRN.")
    return matching


def _is_free(instance: dict[str, Any]) -> bool:
    return instance["pricing_type"] in _FREE


def _is_preferred(instance: dict[str, Any], account: Any) -> bool:
    """By the region, tags and plans that a saved account may list."""
    plans = [plan.lower() for plan in account.plans_preference or [instance["plan"]]]
    tagged = all(tag.lower() in (instance["tags"] or ()) for tag in account.tags or ())
    return tagged and instance["plan"] in plans and (account.region or "") in instance["crn"]


def _open(crn: str) -> tuple[Any, list[str]]:
    """The service hides a failure to list devices, so its client is asked directly."""
    service = _Service(instance=crn)
    return service, [device["name"] for device in service._get_api_client(crn).list_backends()]


def _load(service: Any, name: str) -> Any:
    backend = service.backend(name)
    backend.properties()
    return backend


def _asking(account: Any, call: Any, *arguments: Any) -> Any:
    def once() -> Any:
        with calling("connect to IBM", account.token):
            return call(*arguments)

    try:
        return Pacing().patiently(once, tries=3)
    except Unreachable as error:
        raise ExecutionError(f"{error} Check the network, and try again.") from None
    except ExecutionError as error:
        raise InputError(f"{error} Is the IBM API key right?") from None
