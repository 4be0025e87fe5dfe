"""What the exact engines promise, against NumPy's matrices and closed forms."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytket import Circuit, OpType
from pytket.circuit import Op
from sympy import Symbol, symbols

import qexec
from qexec.circuits.normalise import normalise
from qexec.simulation.planning import plan_of

A, B, C = NAMES = symbols("a b c")
W, X0 = symbols("w x0")
POINT = np.array([0.31, -0.17, 0.62])
# Differences of the oracle over this step are right to about 1e-9.
STEP = 2e-6
BOTH = pytest.mark.parametrize("precision", ["float32", "float64"])
ENGINES = pytest.mark.parametrize("engine", ["native", "qujax"])
VALUE_ERROR = {"float32": 1e-5, "float64": 1e-12}
SLOPE_ERROR = {"float32": 1e-4, "float64": 1e-7}


def applied(state, matrix, qubits):
    k = len(qubits)
    moved = np.tensordot(matrix.reshape((2,) * 2 * k), state, (range(k, 2 * k), qubits))
    return np.moveaxis(moved, range(k), qubits)


def bound(circuit, point):
    circuit = circuit.copy()
    circuit.symbol_substitution(dict(zip(NAMES, map(float, point), strict=True)))
    return circuit


def branches_after(command, bits, state):
    op, wires = command.op, [wire.index[0] for wire in command.args]
    if op.type == OpType.Conditional:
        if sum(bits[bit] << at for at, bit in enumerate(wires[: op.width])) != op.value:
            return [(bits, state)]
        op, wires = op.op, wires[op.width :]
    if op.type == OpType.Reset:
        return [(bits, applied(state, np.outer([1, 0], side), wires)) for side in np.eye(2)]
    if op.type == OpType.Measure:
        return [
            (bits | {wires[1]: value}, applied(state, np.diag(side), wires[:1]))
            for value, side in enumerate(np.eye(2, dtype=int))
        ]
    return [(bits, applied(state, op.get_unitary(), wires))]


def by_matrices(circuit, point, readout, postselect):
    """Joint probabilities, from one whole state for each history of measurements and resets."""
    n, start = circuit.n_qubits, np.zeros((2,) * circuit.n_qubits, complex)
    start[(0,) * n] = 1
    branches = [(dict.fromkeys(range(circuit.n_bits), 0), start)]
    for command in bound(circuit, point).get_commands():
        branches = [new for old in branches for new in branches_after(command, *old)]
        branches = [branch for branch in branches if branch[1].any()]
    joint = np.zeros((2,) * (n + circuit.n_bits))
    for bits, state in branches:
        joint[(..., *bits.values())] += abs(state) ** 2
    if readout is None:
        readout = [n + bit for bit in range(circuit.n_bits)]
    axes = [*postselect, *readout]
    front = np.moveaxis(joint, axes, range(len(axes)))
    return front[tuple(postselect.values())].reshape(1 << len(readout), -1).sum(1)


def slopes_of(function, point, step=STEP):
    shifts = step * np.eye(len(point))
    return np.array([(function(point + d) - function(point - d)) / (2 * step) for d in shifts])


def joint_of(result):
    return result.probabilities * result.survival[:, None]


def plan_for(circuit, readout, postselect):
    return plan_of(normalise(circuit, readout, postselect).template)


def layered(n, layers, kind="ring"):
    """With its readout and post-selection. A generic angle on every gate."""
    rng, circuit = np.random.default_rng(n), Circuit(n)

    def angle(scale=1.0):
        return scale * (rng.uniform(0.2, 0.8) + rng.uniform(-1, 1) * NAMES[rng.integers(3)])

    for layer in range(layers + 1):
        for qubit in range(n):
            circuit.Ry(angle(), qubit).Rz(angle(), qubit)
        if layer == layers:
            break
        if kind == "diagonal":
            for pair in combinations(range(n), 2):
                circuit.ZZPhase(angle(0.2), *pair)
        else:
            for qubit in range(n):
                (circuit.CX if kind == "ring" else circuit.CZ)(qubit, (qubit + 1) % n)
    if kind == "everything read":
        return circuit, rng.permutation(n).tolist(), {}
    return circuit, [n - 1, 0], {n // 2: 1}


SHAPES = {
    "narrow": ((5, 3), 2, 9),
    "narrow diagonal": ((6, 2, "diagonal"), 6, 9),
    "wide": ((11, 3), 10, 12),
    "wide diagonal": ((11, 2, "diagonal"), 10, 12),
    "blocked": ((14, 3), 13, 16),
    "blocked diagonal": ((13, 2, "diagonal"), 13, 16),
    "shared": ((17, 1, "everything read"), 17, 17),
}


@cache
def case(name):
    arguments, least_bits, most_bits = SHAPES[name]
    made = layered(*arguments)
    assert least_bits <= plan_for(*made).bits <= most_bits
    return made


@cache
def answers(name):
    """The joint probabilities, and their slopes along one direction."""
    circuit, *measurement = case(name)
    direction = np.array([0.6, -1.0, 0.4])

    def along(distance):
        return by_matrices(circuit, POINT + distance * direction, *measurement)

    return along(0), direction, slopes_of(along, np.zeros(1))[0]


def joint_and_slopes(circuit, readout, postselect, points, weights, precision, **options):
    def joint(points):
        values = {NAMES: points}
        return joint_of(
            qexec.run(circuit, values, readout=readout, postselect=postselect, **options)
        )

    def weighted(points):
        return ((found := joint(points)) @ weights).sum(), found

    with jax.enable_x64(precision == "float64"):
        gradient = jax.jit(jax.grad(weighted, has_aux=True))
        slopes, found = gradient(jnp.asarray(points))
    assert found.dtype == precision
    return np.asarray(found), np.asarray(slopes)


@BOTH
@pytest.mark.parametrize("name", SHAPES)
def test_values_and_gradients_in_every_layout(name, precision):
    (expected, direction, changes), rng = answers(name), np.random.default_rng(0)
    points = np.vstack([rng.normal(size=(0 if name == "shared" else 10, 3)), POINT])
    # Signs that follow the changes keep 2^17 small terms from cancelling.
    weights = np.sign(changes) * rng.uniform(0.5, 1, len(changes))
    found, slopes = joint_and_slopes(*case(name), points, weights, precision)
    np.testing.assert_allclose(found[-1], expected, atol=VALUE_ERROR[precision] * expected.max())
    error = SLOPE_ERROR[precision]
    assert slopes[-1] @ direction == pytest.approx(changes @ weights, rel=error, abs=error / 10)


@pytest.mark.parametrize(
    ("name", "rows"), [("narrow", 20_001), ("wide", 101), ("blocked", 3), ("shared", 1)]
)
def test_results_do_not_depend_on_the_number_of_threads(name, rows, monkeypatch):
    circuit, readout, postselect = case(name)
    rng = np.random.default_rng(1)
    points, weights = rng.normal(size=(rows, 3)), rng.normal(size=1 << len(readout))

    def joint(points):
        return joint_of(qexec.run(circuit, {NAMES: points}, readout=readout, postselect=postselect))

    gradient, found = jax.jit(jax.grad(lambda points: (joint(points) @ weights).sum())), []
    for threads in "125":
        monkeypatch.setenv("QEXEC_THREADS", threads)
        found.append([joint(points), np.asarray(gradient(points))])
    np.testing.assert_equal(found[1:], found[:-1])


def test_a_bad_number_of_threads_is_named(monkeypatch):
    monkeypatch.setenv("QEXEC_THREADS", "0")
    with pytest.raises(qexec.InputError, match="QEXEC_THREADS"):
        qexec.run(Circuit(1).H(0))


def test_calls_from_many_threads_do_not_disturb_each_other(monkeypatch):
    def run(name):
        circuit, readout, postselect = case(name)
        points = np.tile(POINT, (1 if name == "shared" else 20, 1))
        return joint_of(qexec.run(circuit, {NAMES: points}, readout=readout, postselect=postselect))

    monkeypatch.setenv("QEXEC_THREADS", "3")
    alone = {name: run(name) for name in SHAPES}
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_equal(list(pool.map(run, [*SHAPES] * 4)), [*alone.values()] * 4)


def dynamic(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 5))
    circuit, collapses = Circuit(n, 3), 0
    for at in range(max(n, 3)):
        circuit.Ry(NAMES[at % 3] + 0.1 * at, at % n).CX(at % n, (at + 1) % n)
    circuit.Measure(0, 0).Rx(0.3, 0)
    for _ in range(14):
        names = ["Rx", "Ry", "Rz", "H", "CX", "CZ", "SWAP", "ZZPhase"]
        name = rng.choice(names + ["Measure", "Measure", "Reset"] * (collapses < 4))
        collapses += name not in names
        wires = rng.permutation(n)[: 1 + (name in names[4:])].tolist()
        bits = rng.permutation(3).tolist()
        wires += [bits.pop()] if name == "Measure" else []
        angles = [NAMES[rng.integers(3)] + rng.normal()] * (name in (*names[:3], "ZZPhase"))
        bits = bits[: rng.choice([0, 0, 1, 2])]
        condition = {"condition_bits": bits, "condition_value": int(rng.integers(1 << len(bits)))}
        circuit.add_gate(Op.create(OpType[name], angles), wires, **(condition if bits else {}))
    for qubit in range(n):
        circuit.Ry(0.3, qubit)
    if seed % 2:
        return circuit, [n - 1], {0: 1}
    return circuit.Measure(0, 1).Measure(1, 2), None, {}


@pytest.mark.parametrize(("engine", "seeds"), [("native", 40), ("qujax", 2)])
def test_measurements_resets_and_conditions_in_the_middle(engine, seeds):
    for circuit, readout, postselect in map(dynamic, range(seeds)):
        options = {"readout": readout, "postselect": postselect, "precision": "float64"}
        result = qexec.run(circuit, {NAMES: POINT[None]}, engine=engine, **options)
        expected = by_matrices(circuit, POINT, readout, postselect)
        np.testing.assert_allclose(joint_of(result)[0], expected, atol=1e-12)


@pytest.mark.parametrize(("seed", "precision"), [(1, "float32"), (2, "float64"), (3, "float64")])
def test_gradients_pass_through_measurements_resets_and_conditions(seed, precision):
    (circuit, *measurement), weights = dynamic(seed), np.cos(np.arange(2 if seed % 2 else 8))
    _, slopes = joint_and_slopes(circuit, *measurement, POINT[None], weights, precision)
    expected = slopes_of(lambda point: by_matrices(circuit, point, *measurement), POINT) @ weights
    np.testing.assert_allclose(slopes[0], expected, atol=SLOPE_ERROR[precision])


def test_eight_qubits_measured_twice_need_no_density_matrix():
    circuit, chances = Circuit(8, 16), np.ones(1)
    for turn, angle in enumerate((A, B)):
        for qubit in range(8):
            circuit.Ry(angle, qubit)
        for qubit in range(7):
            circuit.CX(qubit, qubit + 1)
        for qubit in range(8):
            circuit.Measure(qubit, 8 * turn + qubit)
    assert plan_for(circuit, None, None).bits <= 16
    # Undoing the CX gates on an outcome gives the bits that the turns left, independently.
    before = np.arange(256) ^ np.arange(256) >> 1
    for angle, flipped in ((0.3, before[:, None]), (0.6, np.arange(256)[:, None] ^ before)):
        flips, chance = np.bitwise_count(flipped).astype(int), np.sin(np.pi * angle / 2) ** 2
        chances = chances * chance**flips * (1 - chance) ** (8 - flips)
    found = qexec.run(circuit, {A: 0.3, B: 0.6}).probabilities[0]
    np.testing.assert_allclose(found, chances.ravel(), rtol=1e-4)


# Joins two qubits, of which the first is then given up. Little of the past is forgotten.
LINK = Circuit(2).CX(0, 1).CX(1, 0).Ry(A, 0).CRx(B / 5, 0, 1).Ry(0.2, 0).Rz(0.1, 1)


def network(shape, n, fate):
    """With its readout and post-selection, and the pairs that are linked in turn."""
    if shape == "chain":
        pairs = [(at, at + 1) for at in range(n - 1)]
    else:
        gaps = (1 << level for level in range(n.bit_length() - 1))
        pairs = [(at, at + gap) for gap in gaps for at in range(gap - 1, n, 2 * gap)]
    wire = (lambda at: at % 2) if fate == "reset" else (lambda at: at)
    circuit = Circuit(2 if fate == "reset" else n)
    for at in range(1 if shape == "chain" else n):
        circuit.Ry(C / (at + 1), at)
    for first, second in pairs:
        circuit.add_circuit(LINK, [wire(first), wire(second)])
        if fate == "reset":
            circuit.Reset(wire(first))
    selected = {first: 0 for first, _ in pairs if fate == "selected"}
    return circuit, [wire(n - 1)], selected, pairs


def by_transfer(shape, n, fate, pairs, point):
    """The chance of reading 1, and the logarithm of the survival."""
    link, logarithm = bound(LINK, point).get_unitary(), 0.0
    turns = np.pi / 2 * point[2] / np.arange(1, n + 1) * (np.arange(n) < (shape == "chain" or n))
    states = [np.outer(ket, ket) for ket in np.column_stack([np.cos(turns), np.sin(turns)])]
    for first, second in pairs:
        both = link @ np.kron(states[first], states[second]) @ link.conj().T
        kept = both[:2, :2] + both[2:, 2:] * (fate != "selected")
        states[second], logarithm = kept / kept.trace(), logarithm + np.log(kept.trace().real)
    return np.array([states[-1][1, 1].real, logarithm])


NETWORKS = [
    ("chain", 300, "selected"),
    ("chain", 300, "discarded"),
    ("chain", 300, "reset"),
    ("tree", 256, "selected"),
    ("tree", 256, "discarded"),
]


@pytest.mark.parametrize(("shape", "n", "fate"), NETWORKS)
def test_chains_and_trees_of_hundreds_of_qubits(shape, n, fate):
    circuit, readout, postselect, pairs = network(shape, n, fate)
    plan, quarter = (plan_for(*network(shape, size, fate)[:3]) for size in (n, n // 4))
    assert plan.bits <= 6 and plan.cost < 4.4 * quarter.cost

    def read(point):
        result = qexec.run(circuit, {NAMES: point[None]}, readout=readout, postselect=postselect)
        return (jnp.stack([result.probabilities[0, 1], result.log_survival[0]]),) * 2

    def oracle(point):
        return by_transfer(shape, n, fate, pairs, point)

    # Each of the links rounds the same angles in the same way, so their errors add up.
    for float64, error, slope_error in [(False, 1e-4, 1e-3), (True, 1e-11, 1e-6)]:
        with jax.enable_x64(float64):
            slopes, found = jax.jit(jax.jacrev(read, has_aux=True))(POINT)
        np.testing.assert_allclose(found, oracle(POINT), rtol=error, atol=error)
        expected = slopes_of(oracle, POINT).T
        np.testing.assert_allclose(slopes, expected, rtol=slope_error, atol=slope_error)


def teleported(first, hops, chance=0.5):
    """Carries the qubit of `first` along, and survives each hop with `chance`."""
    circuit = Circuit(hops + 1).add_circuit(first, [0])
    for at in range(hops):
        circuit.CX(at, at + 1).CX(at + 1, at).Ry(2 / np.pi * np.arccos(chance**0.5), at)
        circuit.CZ(at, at + 1)
    return {"circuit": circuit, "readout": [hops], "postselect": dict.fromkeys(range(hops), 0)}


@pytest.mark.parametrize(("hops", "chance"), [(133, 0.5), (100, 1e-4), (4, 1e-10), (40, 1e-12)])
def test_a_survival_of_1e_minus_40_or_far_less_spoils_nothing(hops, chance):
    options, angles = teleported(Circuit(1).Ry(A, 0), hops, chance), np.array([0.2, 0.7])

    def run(angles):
        return qexec.run(values={A: angles}, **options)

    def ones(angles):
        return (result := run(angles)).probabilities[:, 1].sum(), result

    # Each hop magnifies float32's rounding as it does the amplitudes. Rarer hops get float64.
    error = 3 * np.finfo("f4").eps * (hops / chance) ** 0.5 if chance > 1e-6 else 1e-5
    slopes, traced = jax.jit(jax.grad(ones, has_aux=True))(angles)
    np.testing.assert_allclose(slopes, np.pi / 2 * np.sin(np.pi * angles), atol=error)
    for result in (run(angles), traced):
        expected = np.sin(np.pi * angles / 2) ** 2
        np.testing.assert_allclose(result.probabilities[:, 1], expected, atol=1e-5)
        np.testing.assert_allclose(result.log_survival, hops * np.log(chance), rtol=1e-5)
    np.testing.assert_allclose(run(angles).survival, chance**hops, rtol=1e-3)


FEATURES, LABELS = np.linspace(-1, 1, 12)[:, None], np.arange(12) // 6
FIT = {"steps": 4, "holdout": 0, "seed": 0}


def assert_same_fit(first, second):
    costs = ([progress.cost for progress in run.history] for run in (first, second))
    np.testing.assert_allclose(*costs, atol=1e-5)
    np.testing.assert_allclose(first.model.weights, second.model.weights, atol=1e-4)
    assert first.history[-1].cost < first.history[0].cost


@pytest.mark.parametrize("optimizer", ["adam", "shift", "spsa"])
def test_training_does_not_notice_a_survival_that_underflows(optimizer):
    first = Circuit(1).Ry(W * X0 + B, 0)
    options = FIT | {"optimizer": optimizer, "init": {"w": 0.1, "b": 0.3}}
    far = qexec.train(FEATURES, LABELS, **teleported(first, 100, 1e-4), **options)
    assert_same_fit(far, qexec.train(FEATURES, LABELS, circuit=first, **options))


@pytest.mark.parametrize(
    "model",
    [
        {"qubits": 2, "layers": 2},
        {
            "circuit": Circuit(2).Ry(W * X0 + B, 0).Ry(A, 1).CX(0, 1).Rx(0.3, 1),
            "readout": [0],
            "postselect": {1: 0},
            "precision": "float64",
        },
    ],
    ids=["built in", "post-selected"],
)
def test_the_engines_train_alike(model):
    assert_same_fit(
        *(qexec.train(FEATURES, LABELS, engine=e, **model, **FIT) for e in ("native", "qujax"))
    )


SMALL = Circuit(3).Ry(A, 0).Rx(B, 1).CX(0, 1).Ry(C, 2).CZ(1, 2).Ry(A * B, 1).SWAP(0, 2).H(0)


def chance(point, **options):
    result = qexec.run(SMALL, {NAMES: point[None]}, readout=[0], postselect={1: 1}, **options)
    return result.probabilities[0, 1] + result.log_survival[0]


def true_chance(point):
    joint = by_matrices(SMALL, point, [0], {1: 1})
    return joint[1] / joint.sum() + np.log(joint.sum())


@ENGINES
def test_jit_grad_and_vmap_in_any_order(engine):
    def function(point):
        return chance(point, engine=engine)

    points = POINT + np.random.default_rng(0).uniform(0, 0.1, (2, 2, 3))
    values = np.apply_along_axis(true_chance, 2, points)
    slopes = np.apply_along_axis(lambda point: slopes_of(true_chance, point), 2, points)
    mapped = jax.vmap(jax.vmap(jax.jit(function)))
    assert function(points[0, 0]) == pytest.approx(values[0, 0], abs=1e-5)
    np.testing.assert_allclose(mapped(points), values, atol=1e-5)
    np.testing.assert_allclose(
        jax.jit(jax.grad(lambda p: mapped(p).sum()))(points), slopes, atol=1e-4
    )
    if engine == "native":  # Outside jit, it takes another way to the host.
        np.testing.assert_allclose(jax.grad(function)(points[0, 0]), slopes[0, 0], atol=1e-4)
    else:
        found = jax.jit(jax.jacfwd(function))(points[0, 0])
        np.testing.assert_allclose(found, slopes[0, 0], atol=1e-4)


@pytest.mark.parametrize(
    "second", [jax.hessian, lambda f: jax.jacrev(jax.grad(f))], ids=["hessian", "grad of grad"]
)
def test_second_derivatives_work_by_default(second):
    expected = slopes_of(lambda point: slopes_of(true_chance, point, 1e-4), POINT, 1e-4)
    np.testing.assert_allclose(jax.jit(second(chance))(POINT), expected, rtol=1e-4, atol=1e-3)


def test_second_derivatives_of_a_long_chain_are_refused():
    options = teleported(Circuit(1).Ry(A, 0), 100)
    with pytest.raises(qexec.InputError, match="Second derivatives hold every qubit"):
        jax.hessian(lambda a: qexec.run(values={A: a}, **options).probabilities[0, 1])(0.3)


@pytest.mark.timeout(120, method="thread")
@BOTH
def test_large_arrays_pass_through_jit_without_deadlock(precision):
    def total(angles):
        return qexec.run(Circuit(1).Ry(A, 0), {A: jnp.sin(angles)}).probabilities[:, 1].sum()

    angles, gradient = np.linspace(0, 1, 300_000), jax.jit(jax.grad(total))
    with jax.enable_x64(precision == "float64"):
        # While its input is still being sorted, each call waits on another thread.
        found = [gradient(jnp.sort(angles[::-1])) for _ in range(3)]
    expected = np.pi / 2 * np.sin(np.pi * np.sin(angles)) * np.cos(angles)
    np.testing.assert_allclose(found[-1], expected, atol=VALUE_ERROR[precision])


@ENGINES
@pytest.mark.parametrize("n", [45, 300])
def test_a_circuit_that_is_too_wide_is_refused_before_any_work(n, engine):
    rng, circuit = np.random.default_rng(0), Circuit(n)
    for _ in range(14):
        for first, second in rng.permutation(n)[: n // 2 * 2].reshape(-1, 2).tolist():
            circuit.Ry(0.3, first).Rx(0.4, second).CX(first, second)
    with pytest.raises(qexec.InputError, match=r"\d+ qubits.* needs .* bytes"):
        qexec.run(circuit, readout=[0], engine=engine)


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_qujax_engine_changes_precision_within_a_process():
    circuit = Circuit(2, 1).H(0).Measure(0, 0).CX(0, 1).Reset(0).Ry(1 / 3, 0).CX(1, 0)
    for precision in ("float64", "float32"):
        result = qexec.run(circuit, readout=[0, 1], engine="qujax", precision=precision)
        assert result.probabilities.dtype == precision
        expected = np.array([[3, 1, 1, 3]]) / 8
        np.testing.assert_allclose(result.probabilities, expected, atol=VALUE_ERROR[precision])


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("kept", [1e-4, 1e-8, 1e-12])
def test_an_impossible_projection_after_a_rare_one_leaves_nothing(kept, precision):
    """Qubit 1 ends as the opposite of qubit 0, and rounding error is all that says otherwise."""
    rng, angle, circuit = np.random.default_rng(0), Symbol("a"), Circuit(3)

    def there_and_back(qubits):
        part = Circuit(len(qubits))
        for qubit in list(range(len(qubits))) * 3:
            part.Ry(rng.uniform(0, 2), qubit).Rx(rng.uniform(0, 2), qubit)
            part.CX(qubit, (qubit + 1) % len(qubits))
        circuit.add_circuit(part, qubits).add_circuit(part.dagger(), qubits)

    there_and_back([0, 1, 2])
    circuit.Ry(angle, 0).Ry(0.3, 2).CX(0, 1).X(1)
    there_and_back([1, 2])
    values = {angle: 2 / np.pi * np.arcsin(kept**0.5)}
    possible = qexec.run(circuit, values, postselect={0: 1, 1: 0}, precision="float64")
    assert possible.survival[0] == pytest.approx(kept, rel=1e-6)
    with pytest.warns(qexec.QexecWarning, match="Nothing survived"):
        qexec.run(circuit, values, postselect={0: 1, 1: 1}, precision=precision)


@pytest.mark.parametrize(("n", "rows"), [(3, 21), (11, 40), (13, 3), (17, 1)])
def test_a_gradient_that_resumes_its_forward_pass_is_not_misled_by_other_calls(
    n, rows, monkeypatch
):
    """One traced function serves two sets of angles, and each is pulled back twice."""
    monkeypatch.setenv("QEXEC_THREADS", "2")
    names, circuit = symbols(f"t:{n}"), Circuit(n)
    for qubit, name in enumerate(names):
        circuit.Ry(name, qubit)
    for qubit in range(n - 1):
        circuit.CX(qubit, qubit + 1)
    last_bit = 1.0 - 2 * (np.arange(1 << n) & 1)

    @jax.jit
    def parity(angles):
        return qexec.run(circuit, {names: angles}).probabilities @ last_bit

    points = np.random.default_rng(n).uniform(0, 0.2, (2, rows, n))
    pulls = [jax.vjp(parity, angles)[1] for angles in points]
    for at in (1, 1, 0):
        angles = np.pi * points[at]
        expected = -np.pi * np.tan(angles) * np.cos(angles).prod(1, keepdims=True)
        np.testing.assert_allclose(pulls[at](jnp.ones(rows))[0], expected, atol=2e-5)
    both = jax.jit(lambda a, b: parity(a).sum() + 2 * parity(b).sum())
    np.testing.assert_allclose(jax.grad(both)(*points), expected, atol=2e-5)


def test_a_branch_that_is_suppressed_and_then_restored_is_not_lost():
    """The second half does to one value of qubit 0 what the first did to the other."""
    n, circuit = 100, Circuit(201).H(0)
    for qubit in range(1, 2 * n + 1):
        if qubit == n + 1:
            circuit.X(0)
        circuit.CRy(A, 0, qubit)

    def zero(angle):
        selected = dict.fromkeys(range(1, 2 * n + 1), 0)
        return qexec.run(circuit, {A: angle}, postselect=selected).probabilities[0, 0]

    assert zero(0.8) == pytest.approx(0.5, abs=1e-6)
    assert jax.value_and_grad(zero)(0.8) == pytest.approx((0.5, 0), abs=1e-4)


@pytest.mark.parametrize("dry_run", [False, True])
def test_training_on_shots_is_refused_where_none_would_survive(dry_run):
    options = teleported(Circuit(1).Ry(A * Symbol("x0"), 0), 40)
    with pytest.raises(qexec.InputError, match="shots hopeless"):
        qexec.train(FEATURES, LABELS, shots=100, dry_run=dry_run, **options)
