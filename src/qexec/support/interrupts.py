"""Making sure that Ctrl-C arrives."""

import _thread
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qexec.errors import QexecError

_RETRY_SECONDS = 0.01


@contextmanager
def reliable_interrupts() -> Iterator[None]:
    """Python drops an interrupt that lands in a finaliser, or in JAX's garbage-collection hook.

    Such an interrupt is raised again, and so is one that an import turned into another error.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = sys.unraisablehook

    def repeat(dropped: Any) -> None:
        if issubclass(dropped.exc_type, KeyboardInterrupt):
            # Raised at once, it would be dropped with this hook.
            threading.Timer(_RETRY_SECONDS, _thread.interrupt_main).start()
        else:
            previous(dropped)

    sys.unraisablehook = repeat
    try:
        yield
    except QexecError:  # Such as a failure to save, which the user must see.
        raise
    except Exception as error:
        if isinstance(cause := error.__cause__ or error.__context__, KeyboardInterrupt):
            raise cause from None
        raise
    finally:
        sys.unraisablehook = previous
