"""qexec as a library: layers free of labels, backends of one's own, help, and brief results."""

import inspect
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import grimp
import jax
import numpy as np
import pytest
from pytket import Circuit
from sympy import symbols

import qexec
from qexec.circuit_files.pauli_sums import observed_circuit
from qexec.gradients import autodiff
from qexec.gradients.probing import Probing
from qexec.gradients.shift import Shift
from qexec.gradients.spsa import Spsa
from qexec.measurements.request import Batch, Request
from qexec.support.randomness import Key

ROOT = Path(__file__).parents[1]
X = np.random.default_rng(0).uniform(-1, 1, (40, 2))
Y = X[:, 0] > 0
BELOW_OBJECTIVES = (
    *("gradients", "backends", "hardware", "providers", "budget", "measurements"),
    *("simulation", "circuit_files", "circuits"),
)


def test_nothing_below_the_objectives_knows_of_labels_or_classes():
    graph = grimp.build_graph("qexec", exclude_type_checking_imports=True, cache_dir=None)
    modules = {
        name for part in BELOW_OBJECTIVES for name in graph.find_descendants(f"qexec.{part}")
    }
    modules |= {used for name in modules for used in graph.find_upstream_modules(name)}
    assert len(modules) > 80
    pattern = re.compile(r"\b(labels|n_classes|MAX_CLASSES|\w*[cC]lassifi\w+|Decoding|accuracy)\b")
    files = (ROOT / "src" / f"{name.replace('.', '/')}.py" for name in modules)
    found = {file.name: pattern.findall(file.read_text("utf-8")) for file in files if file.exists()}
    of_gates = {"noise_check.py", "noisy_gates.py"}  # Qiskit's gates have labels too.
    assert not [
        name for name, words in found.items() if set(words) - {"labels" * (name in of_gates)}
    ]


@pytest.mark.parametrize("shots", [None, 20_000])
@pytest.mark.parametrize("method", [Shift, Spsa])
def test_every_gradient_pulls_back_expectation_values(method, shots):
    """On this circuit <Z0> is cos a, and <Z0 Z1> is cos b."""
    a, b = symbols("a b")
    circuit = Circuit(2).Ry(a, 0).Ry(b, 1).CX(0, 1)
    template = observed_circuit(circuit, ["Z0", "Z0 Z1"], None).normal.template
    angles, weights = np.array([[0.3, -0.4], [1.2, 0.1]]), np.array([2.0, -1.0])
    request = Request(Batch((template,), np.zeros(2, int), angles), shots or 0, Key(1, "t"))
    expected = -np.pi * weights * np.sin(np.pi * angles)

    def cotangent(tally):
        return jax.grad(lambda joint: (template.observed.values(joint) @ weights).sum())(
            tally.joint
        )

    backend, probing = qexec.backend(shots=shots), Probing(directions=2000 if method is Spsa else 1)
    slopes = method(backend, [template]).pull_back(
        request, lambda t: np.array(cotangent(t)), probing
    )
    # SPSA's choice of one angle in two is a coin for each direction.
    error = (
        np.pi * 3 * ((probing.directions**-0.5 if method is Spsa else 0) + (shots or 1e11) ** -0.5)
    )
    assert slopes.values == pytest.approx(expected, abs=3 * error)
    if not shots:

        def measure(point):
            return backend.measure(request._replace(batch=request.batch._replace(angles=point)))

        assert autodiff.pull_back(measure, angles, cotangent).values == pytest.approx(
            expected, abs=1e-5
        )


class Statevectors(qexec.Backend):
    """Knows nothing of caps, jobs or training."""

    name, paid = "mine", True

    def run(self, request):
        counts, generator = np.zeros((len(request.batch.shapes), 2), int), request.key.generator()
        for template, rows, angles in request.batch.by_template():
            unmeasured = replace(template, readout=())
            for row, values in zip(rows, angles, strict=True):
                state = qexec.to_pytket(unmeasured, values).get_statevector()
                counts[row] = generator.multinomial(request.shots, abs(state) ** 2)
        return qexec.Tally(counts, counts.sum(1))


def test_a_backend_that_only_runs_gets_caps_forecasts_and_resuming(tmp_path):
    options = {"backend": Statevectors(), "qubits": 1, "layers": 2, "out": tmp_path / "run"}
    options |= {"steps": 4, "batch_size": 5, "shots": 10, "eval_shots": 10}
    with pytest.raises(qexec.InputError, match="without a cap"):
        qexec.train(X, Y, **options)
    with pytest.warns(qexec.QexecWarning), pytest.raises(qexec.BudgetError) as caught:
        qexec.train(X, Y, max_shots=250, **options)
    assert (caught.value.summary["steps"], caught.value.summary["shots"]) == (2, 200)
    run = qexec.resume(tmp_path / "run", backend=Statevectors(), max_shots=800)
    assert run.summary["shots"] == qexec.train(X, Y, dry_run=True, **options).shots == 800


def test_help_describes_every_public_call_and_each_of_its_parameters():
    methods = "predict", "predict_proba", "infer", "evaluate", "save"
    calls = [getattr(qexec, name) for name in qexec.__all__]
    calls += [getattr(qexec.Classifier, name) for name in methods]
    for call in (*calls, qexec.QuantumClassifier.__init__):
        assert call.__doc__, call
        if inspect.isfunction(call):
            missing = [
                n for n in inspect.signature(call).parameters if f" {n}: " not in call.__doc__
            ]
            assert missing in ([], ["self"]), call


def test_results_print_briefly_and_keep_text_as_text_in_a_notebook():
    labels = np.where(Y, "<b>", "plain")
    run = qexec.train(X, labels, steps=1, layers=2, qubits=1)
    results = [run, run.model, run.model.infer(np.tile(X, (50, 1))), run.model.evaluate(X, labels)]
    results += [qexec.run(Circuit(10).H(0)), qexec.train(X, Y, dry_run=True), qexec.backend()]
    for result in results:
        assert len(repr(result)) < 500 and repr(result).startswith(type(result).__name__)
        assert result._repr_html_().startswith("<table>") and "<b>" not in result._repr_html_()
    assert "&lt;b&gt;" in run.model._repr_html_()


def test_trained_weights_have_their_symbols_names():
    x0, scale, shift = symbols("x0 scale shift")
    circuit = Circuit(1).Ry(scale * x0 + shift, 0)
    run = qexec.train(X[:, :1], Y, circuit=circuit, steps=20)
    direct = qexec.run(circuit, run.parameters | {"x0": X[:, 0]}).probabilities
    assert run.model.predict_proba(X[:, :1]) == pytest.approx(direct, abs=1e-6)


def test_errors_name_keywords_in_python_and_flags_on_the_command_line():
    with pytest.raises(qexec.InputError, match=r"^tiles= has no effect.*backend='aer'") as caught:
        qexec.train(X, Y, tiles=2)
    assert "--" not in str(caught.value)
    line = [sys.executable, "-m", "qexec", "train", "circle", "--steps=three", "--dry-run"]
    assert (
        "--steps cannot be 'three'" in subprocess.run(line, capture_output=True, text=True).stderr
    )
    with pytest.raises(qexec.InputError, match="'--odd-name'"):
        qexec.train(X, Y, cost="--odd-name")


def test_a_cap_on_seconds_does_not_hold_a_backend_that_has_no_timings():
    with pytest.raises(qexec.InputError, match="max_shots="):
        qexec.run(Circuit(1), backend=Statevectors(), max_qpu_seconds=1)


@pytest.mark.parametrize(
    "spoil", [lambda part: None, lambda part: [], lambda part: part, lambda part: [part] * 2]
)
def test_an_answer_that_does_not_cover_the_rows_is_refused(spoil):
    class Careless(qexec.Backend):
        def run(self, request):
            ((template, rows, _),) = request.batch.by_template()
            return spoil(
                qexec.Samples.of_shots(template, rows, np.zeros((1, request.shots, 1), bool))
            )

    with pytest.raises(qexec.ExecutionError, match="each row once"):
        qexec.run(Circuit(1), backend=Careless())


def test_words_that_only_look_like_flags_are_left_alone():
    with pytest.raises(qexec.InputError, match="my --old data"):
        qexec.load("my --old data")
    with pytest.raises(qexec.InputError, match="dry_run"):
        qexec.train(X, Y, steps=0).model.predict(X, dry_run=True)
    assert "history: Each step." in inspect.getdoc(qexec.Run)
