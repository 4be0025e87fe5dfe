"""Real `qexec` processes, forked from one that has done the slow imports."""

import multiprocessing
import os
import signal
import sys

from standin.clock import link, remote_wait

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "optax",
        "pytket.extensions.qiskit",
        "qexec.backends.ibmq",
        "qexec.providers.ibm.connection",
        "qexec.api.starting",
    ]
)


def command_process(arguments, output):
    """Not yet started. Both its streams go to the file `output`."""
    return _CONTEXT.Process(target=_run, args=([*map(str, arguments)], dict(os.environ), output))


def _run(arguments, environment, output):
    from qexec.cli.main import main

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    os.environ.clear()
    os.environ.update(environment)
    link(remote_wait(environment["IAM_URL"]))
    with output.open("w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    sys.argv = ["qexec", *arguments]
    main()
