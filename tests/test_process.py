"""qexec in a user's process: first use from threads, forks, memory, and missing extras."""

import gc
import json
import pickle
import subprocess
import sys
import textwrap
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from by_hand import measure, rows_of
from cachetools import LRUCache
from jax.extend.backend import get_backend
from numba.core.event import install_recorder
from pytket import Circuit

import qexec
from qexec.backends import aer, aer_shots
from qexec.circuits import memo
from qexec.circuits.template import Gate, Template
from qexec.simulation import compiled, native
from qexec.support.caching import recalled

PRELUDE = """
import json, multiprocessing, os, sys, threading
import qexec

X, Y = [[0.0], [0.1], [0.9], [1.0]], [0, 0, 1, 1]
SMALL = {"steps": 1, "holdout": 0, "qubits": 1, "layers": 1}
EXACT, AER = {}, {"backend": "aer", "shots": 400}
QUJAX = {"engine": "qujax"}
EMULATOR = AER | {"device": "fake_manila"}

def likeliest(options, width=2):
    run = qexec.run  # First, so that qexec is what loads pytket.
    from pytket import Circuit
    circuit = Circuit(width).H(0).Z(0).H(0)
    for qubit in range(1, width):
        circuit.CX(qubit - 1, qubit)
    return int(run(circuit, readout=[0, width - 1], **options).probabilities.argmax())

def outcome(call, *arguments):
    try:
        return call(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"

def on_threads(*calls):
    results, start = [None] * len(calls), threading.Barrier(len(calls))
    def work(at):
        start.wait()
        results[at] = outcome(*calls[at])
    threads = [threading.Thread(target=work, args=(at,)) for at in range(len(calls))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results

def in_pool(method, *calls):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.starmap_async(outcome, calls).get(120)

def train(options):
    return qexec.train(X, Y, **SMALL, **options).summary["steps"]
"""


def fresh_process(folder, body, definitions=""):
    """What `body`, run in a new interpreter, leaves in `found`."""
    main = textwrap.indent(textwrap.dedent(body) + "\nprint(json.dumps(found))", "    ")
    script = folder / "script.py"
    script.write_text(f"{PRELUDE}{textwrap.dedent(definitions)}\nif __name__ == '__main__':{main}")
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_first_use_from_many_threads_at_once(tmp_path):
    body = """
        def watch(event, arguments):
            if event == "import":
                caller = sys._getframe(1)
                home = caller.f_globals.get("__name__", "")
                late = home.startswith("qexec.") and caller.f_code.co_name != "<module>"
                if late and home != "qexec.support.imports":
                    out_of_turn.append(f"{home} imports {arguments[0]}")

        out_of_turn = []
        sys.addaudithook(watch)
        qulacs = AER | {"backend": "pytket", "device": "pytket.extensions.qulacs:QulacsBackend"}
        runs = [(likeliest, options) for options in (EXACT, AER, EMULATOR, qulacs) * 2]
        first = on_threads(*runs, (train, EXACT), (train, AER))
        # Qiskit crashes on later threads if the one that loaded it has ended, or a fork ended it.
        found = first, later_threads(), in_pool("fork", (later_threads,)), out_of_turn
    """
    definitions = """
        def later_threads():
            rounds = [on_threads(*[(likeliest, AER, 3 + at)] * 8) for at in range(6)]
            return sorted({result for results in rounds for result in results})
    """
    assert fresh_process(tmp_path, body, definitions) == [[3] * 8 + [1, 1], [3], [[3]], []]


def test_a_forked_pool_works_or_says_what_to_do(tmp_path):
    body = """
        qexec.train, qexec.run  # Loading is no use of JAX.
        found = {"before": in_pool("fork", (likeliest, QUJAX))}
        likeliest(QUJAX)
        os.environ["QEXEC_THREADS"] = "3"
        model = qexec.train(X, Y, out="run", **SMALL).model
        capped = qexec.backend(**AER, max_shots=1000)
        free = qexec.backend(**AER)
        # From 14 qubits, Aer starts OpenMP's threads.
        shots = (likeliest, AER, 15), (likeliest, EMULATOR), (predict, AER), (predict, EMULATOR)
        found["parent"] = [outcome(*call) for call in shots]
        found["shots"] = in_pool("fork", *shots)
        exact = (wide,), (predict, EXACT), (train, EXACT), (train, AER), (resume,)
        found["native"] = [outcome(*call) for call in exact[:2]], in_pool("fork", *exact)
        found["jax"] = in_pool("fork", (likeliest, QUJAX), (predict, QUJAX), (train, QUJAX))
        found["shared"] = in_pool("fork", (inherited, "free"), (inherited, "capped"))
        found["remedy"] = in_pool("forkserver", (likeliest, QUJAX))
    """
    definitions = """
        def predict(options):
            return model.predict_proba(X, seed=1, **options).tolist()

        def resume():
            return qexec.resume("run", steps=2).summary["steps"]

        def wide():
            from pytket import Circuit
            circuit = Circuit(17)
            for at in range(34):
                circuit.Ry(0.3, at % 17).CX(at % 17, (at + 1) % 17)
            return qexec.run(circuit).probabilities[0, :4].tolist()

        def inherited(name):
            return likeliest({"backend": globals()[name]})
    """
    found = fresh_process(tmp_path, body, definitions)
    assert found["before"] == found["remedy"] == [3]
    assert found["shots"] == found["parent"]
    assert found["shots"][:2] == [3, 3] and np.shape(found["shots"][2:]) == (2, 4, 2)
    in_parent, in_child = found["native"]
    assert in_child == [*in_parent, 1, 1, 2] and [len(each) for each in in_parent] == [4, 4]
    for refusal in found["jax"]:
        assert refusal.startswith("ExecutionError") and 'get_context("spawn")' in refusal
    assert found["shared"][0] == 3
    assert "each process would spend its whole cap" in found["shared"][1]


def test_a_second_process_compiles_nothing_and_needs_no_jax():
    qexec.run(Circuit(1).H(0))
    body = "likeliest(EXACT), train(EXACT), likeliest({'shots': 9})"
    # One step does not beat a guess, and qexec says so.
    quiet = "import warnings; warnings.filterwarnings('ignore', 'The model does no better')\n"
    script = f"{PRELUDE}{quiet}print({body}, 'jax' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("3 1 3 False\n", "")


def test_the_package_can_be_explored_without_scikit_learn(tmp_path):
    body = """
        import inspect, pydoc
        sys.modules["sklearn"] = None
        from qexec import *
        found = {
            "help": pydoc.render_doc(qexec, renderer=pydoc.plaintext),
            "members": [name for name, _ in inspect.getmembers(qexec)],
            "has": [hasattr(qexec, name) for name in ("QuantumClassifier", "nothing")],
            "use": outcome(QuantumClassifier),
        }
    """
    found = fresh_process(tmp_path, body)
    assert "Execute a circuit once" in found["help"]
    assert {"QuantumClassifier", "run", "InputError"} <= set(found["members"])
    assert found["has"] == [True, False]
    assert found["use"].startswith("InputError") and 'pip install ".[sklearn]"' in found["use"]


@pytest.mark.parametrize(
    "options",
    [
        {"backend": "qujax"},
        {"backend": "aer"},
        {"backend": "aer", "device": "fake_manila"},
        {"backend": "pytket", "device": "pytket.extensions.qulacs:QulacsBackend"},
    ],
    ids=lambda options: options.get("device", options["backend"]),
)
def test_threads_share_a_backends_cap(options, quick):
    start = threading.Barrier(8)

    def spend(_):
        start.wait()
        try:
            return qexec.run(Circuit(1).Ry(0.5, 0), backend=backend).counts.sum()
        except qexec.BudgetError:
            return 0

    with qexec.backend(**options, shots=100, max_shots=500) as backend:
        with ThreadPoolExecutor(8) as pool:
            assert sum(pool.map(spend, range(8))) == 500
        assert (backend.spent.jobs, backend.spent.shots) == (5, 500)


def test_a_backend_can_be_sent_to_another_process():
    copy = pickle.loads(pickle.dumps(qexec.backend("aer", shots=10)))
    assert qexec.run(Circuit(1).X(0), backend=copy).counts.tolist() == [[0, 10]]


def run_distinct(backend, number, dynamic):
    """Each has its own length, and so its own compiled code. Gives a weak reference to it."""
    gates = [Gate("Ry", (0,), (None,)), Gate("CX", (0, 1)), Gate("Ry", (1,), (0.123,))] * number
    template = Template(2, (*gates, *[Gate("Reset", (1,))] * dynamic), (0, 1))
    measure(backend, rows_of(template, np.full((1, number), 0.3)), 10)
    return weakref.ref(template)


@pytest.fixture
def small_caches(monkeypatch):
    """Room for the fewest entries, so that a few circuits show what thousands would."""
    monkeypatch.setattr(memo, "_RECENT_BYTES", 0)
    programs = native._programs.__wrapped__
    monkeypatch.setattr(native, "_programs", recalled(1, lambda _: 1 << 20)(programs))
    monkeypatch.setattr(compiled, "_recent", LRUCache(1))


@pytest.mark.parametrize("engine", ["native", "qujax"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_old_circuits_and_their_compiled_code_are_released(small_caches, dynamic, engine):
    def executables():
        gc.collect()
        return len(get_backend().live_executables())

    traces = []
    users = jax.jit(lambda x: traces.append(x) or x)
    users(1.0)
    backend = qexec.backend(engine=engine)
    first = run_distinct(backend, 1, dynamic)
    before = executables()
    later = [run_distinct(backend, number, dynamic) for number in (2, 3)]
    assert executables() <= before
    assert [circuit() is None for circuit in (first, *later)] == [True, True, False]
    users(1.0)
    assert len(traces) == 1


@pytest.mark.parametrize("dynamic", [False, True])
def test_aer_releases_old_circuits(small_caches, monkeypatch, dynamic):
    sent, run = [], aer.run_rows

    def watched(circuit, *arguments, **options):
        sent.append(weakref.ref(circuit))
        return run(circuit, *arguments, **options)

    for module in (aer, aer_shots):
        monkeypatch.setattr(module, "run_rows", watched)
    template = run_distinct(qexec.backend("aer"), 5, dynamic)
    gc.collect()
    assert [template(), sent[0]()] == [None, None]


def test_new_circuits_compile_nothing(caplog):
    def ladder(rungs):
        circuit = Circuit(2)
        for _ in range(rungs):
            circuit.Ry(0.1, 0).Rz(0.2, 0).CX(0, 1).Ry(0.3, 1)
        return circuit

    qexec.run(ladder(1))
    with jax.log_compiles(), install_recorder("numba:compile") as compilations:
        for circuit in map(ladder, range(300, 303)):
            expected = np.abs(circuit.get_statevector()) ** 2
            np.testing.assert_allclose(qexec.run(circuit).probabilities[0], expected, atol=1e-4)
    assert not caplog.messages and not compilations.buffer
