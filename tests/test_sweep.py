"""Sweeps over seeds and settings, alone and on a real Dask cluster."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from dask_cluster import shared_cluster
from pytket import Circuit
from qiskit_aer.noise import NoiseModel, depolarizing_error
from sympy import symbols

import qexec
from qexec.cli.main import main
from qexec.sweeps import recipe
from qexec.sweeps.digest import digest

POINTS = np.random.default_rng(0).normal(size=(30, 2))
LABELS = (POINTS[:, 0] > 0).astype(int)
SMALL = {"steps": 2, "qubits": 1, "layers": 2}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Relative paths, which the workers cannot follow."""
    monkeypatch.chdir(tmp_path)
    rows = np.column_stack([POINTS, LABELS])
    np.savetxt("points.csv", rows, ["%.17g", "%.17g", "%d"], ",", header="x,y,side", comments="")


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes longer than these runs do. The first test draws."""
    monkeypatch.setattr("qexec.report.page.write_report", lambda runs, out: None)


@pytest.fixture
def command(monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["qexec", *line.split()])
        monkeypatch.setattr("signal.signal", lambda *handler: None)
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, *capsys.readouterr()

    return run


def weights(path):
    return qexec.load(path).weights.tolist()


def stamps(path):
    return {file: file.stat().st_mtime_ns for file in Path(path).glob("runs/*/*")}


def failing_at(monkeypatch, bad_seed, error):
    def train(*, seed, **options):
        if seed == bad_seed and not options.get("dry_run"):
            raise error
        return qexec.train(seed=seed, **options)

    monkeypatch.setattr(recipe, "train", train)


def test_on_a_cluster_each_run_equals_a_plain_one_and_is_reported(command):
    cluster = shared_cluster().scale(2)
    before = cluster.ask(lambda scheduler: scheduler.n_tasks)
    status, out, _ = command(
        "sweep points.csv --seeds 2 --seed 4 --vary shots=default,8 --steps 2 --qubits 1 "
        f"--layers 2 --scheduler {cluster.address} --out study --json"
    )
    result = json.loads(out)
    assert status == 0
    assert cluster.ask(lambda scheduler: scheduler.n_tasks) - before == 4
    for row, shots, word in zip(result["table"], (None, 8), ("default", "8"), strict=True):
        plain = [qexec.train("points.csv", shots=shots, seed=seed, **SMALL) for seed in (4, 5)]
        for seed, run in zip((4, 5), plain, strict=True):
            assert weights(f"study/runs/shots={word},seed={seed}") == run.model.weights.tolist()
        costs = [run.summary["cost"] for run in plain]
        assert (row["setting"], row["runs"]) == ({"shots": shots}, 2)
        assert row["cost"] == {"median": sum(costs) / 2, "min": min(costs), "max": max(costs)}
    page = Path(result["report"]).read_text()
    assert all(Path(run).name in page for run in result["runs"])
    stored = json.loads(Path(result["runs"][0], "results.json").read_text())
    assert stored["summary"]["run"] == result["runs"][0]
    assert qexec.resume(result["runs"][0], steps=3).summary["steps"] == 3


@pytest.mark.parametrize("kind", ["circuit", "init", "lexicon", "builtin"])
def test_workers_need_none_of_the_users_files(kind, no_pictures):
    data, options = "points.csv", {"steps": 1}
    if kind == "circuit":
        x, y, w = symbols("x y w")
        Path("own.json").write_text(json.dumps(Circuit(1).Ry(x * w, 0).Rx(y, 0).to_dict()))
        options |= {"circuit": "own.json", "test": "points.csv"}
    elif kind == "init":
        options["init"] = qexec.train(data, out="start", **SMALL).path
    elif kind == "lexicon":
        data = "sentences.txt"
        Path(data).write_text("0 cats purr\n1 dogs bark\n0 cats bark\n1 dogs purr\n")
        Path("words.tsv").write_text("cats\tN\ndogs\tN\npurr\tIV\nbark\tIV\n")
        options |= {"lexicon": "words.tsv", "ansatz": "spider"}
    else:
        data, options = "donut", SMALL
    result = qexec.sweep(data, seeds=1, scheduler=shared_cluster().scale(2).client, **options)
    plain = qexec.train(data, **options)
    assert weights(result.runs[0]) == plain.model.weights.tolist()
    assert json.loads((result.runs[0] / "run.json").read_text()).get("init") == (
        "start/model.json" if kind == "init" else None
    )
    assert qexec.resume(result.runs[0]).summary["test_accuracy"] == plain.summary["test_accuracy"]


def test_a_killed_worker_loses_no_run(no_pictures):
    cluster = shared_cluster().scale(2)
    doomed = cluster.add_doomed_worker()
    result = qexec.sweep(POINTS, LABELS, seeds=3, scheduler=cluster.address, **SMALL)
    assert doomed.wait(10) == 9
    expected = [qexec.train(POINTS, LABELS, seed=seed, **SMALL).model.weights for seed in range(3)]
    np.testing.assert_array_equal([*map(weights, result.runs)], expected)


def test_ctrl_c_keeps_finished_runs_and_repeating_runs_the_rest(command, monkeypatch, no_pictures):
    line = "sweep points.csv --seeds 2 --vary learning-rate=0.1,0.2 --steps 1 --qubits 1 --layers 2"
    with monkeypatch.context() as patch:
        failing_at(patch, 1, KeyboardInterrupt())
        status, _, err = command(line)
    (study,) = Path("runs").iterdir()
    assert (status, str(study) in err, "qexec resume" in err) == (130, True, False)
    kept = stamps(study)
    assert {file.parent.name[-6:] for file in kept} == {"seed=0"}
    assert json.loads(command(f"{line} --dry-run --json")[1])["missing_runs"] == 2
    status, out, _ = command(line)
    assert status == 0
    assert kept.items() < stamps(study).items()
    assert [row.split()[:2] for row in out.splitlines()[1:3]] == [["0.1", "2"], ["0.2", "2"]]


def test_one_failed_run_loses_no_other(command, monkeypatch, no_pictures):
    failing_at(monkeypatch, 0, qexec.ExecutionError("It broke."))
    status, out, err = command("sweep points.csv --seeds 2 --steps 1 --qubits 1 --layers 2 --json")
    result = json.loads(out)
    assert (status, result["failed"]) == (1, {"seed=0": "It broke."})
    assert [Path(run).name for run in result["runs"]] == ["seed=1"]
    assert "It broke." in err


def test_a_cap_is_each_runs_and_a_capped_run_can_be_resumed(no_pictures):
    options = SMALL | {"shots": 8, "eval_shots": 8, "batch_size": 4, "steps": 6, "directions": 1}
    one = qexec.train("points.csv", dry_run=True, **options).shots
    assert qexec.sweep("points.csv", seeds=3, dry_run=True, **options).shots == 3 * one
    assert not Path("runs").exists()
    with pytest.warns(qexec.QexecWarning) as said:
        result = qexec.sweep("points.csv", seeds=2, vary={"max_shots": [one - 1, one]}, **options)
    assert any("left out of the table" in str(warning.message) for warning in said)
    assert [row["runs"] for row in result.table] == [0, 2]
    assert result.table[1]["shots"]["max"] == one
    resumed = qexec.resume(result.capped[0], max_shots=one)
    assert resumed.model.weights.tolist() == weights(result.runs[0])


def test_runs_are_reused_only_for_the_same_data_and_options(no_pictures):
    options = SMALL | {"seeds": 1, "out": "study"}
    qexec.sweep("points.csv", **options)
    kept = stamps("study")
    with pytest.raises(qexec.InputError, match="other data or options"):
        qexec.sweep("points.csv", **options | {"steps": 3})
    assert len(qexec.sweep("points.csv", **options | {"seeds": 2}).runs) == 2
    with Path("points.csv").open("a") as file:
        file.write("0.5,0.5,1\n")
    with pytest.raises(qexec.InputError, match="other data or options"):
        qexec.sweep("points.csv", **options)
    assert kept.items() < stamps("study").items()


def test_python_objects_are_compared_by_content_and_functions_never_match():
    def noise(rate):
        model = NoiseModel()
        model.add_all_qubit_quantum_error(depolarizing_error(rate, 1), "ry")
        return model

    assert digest(noise(0.1)) == digest(noise(0.1)) != digest(noise(0.2))
    assert digest(Circuit(1).H(0)) == digest(Circuit(1).H(0)) != digest(Circuit(1).X(0))
    assert digest(np.sin) != digest(np.sin)


def test_a_folder_of_other_files_is_left_alone():
    for out in (".", "points.csv"):
        with pytest.raises(qexec.InputError, match="not a sweep"):
            qexec.sweep("points.csv", out=out, **SMALL)
    assert [*map(str, Path().iterdir())] == ["points.csv"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--backend ibmq --device ibm_kingston --max-shots 10", "never reaches a provider"),
        ("--backend aer --device ibm_kingston", "never reaches a provider"),
        ("--vary backend=qujax,pytket", "never reaches a provider"),
        ("--profile paid.toml", "never reaches a provider"),
        ("--vary layers=2,0", "--layers cannot be '0'"),
        ("--vary layres=2,3", "Did you mean 'layers'"),
        ("--vary optimizer=spsa,adam --shots 8", "needs autodiff"),
        ("--vary learning-rate=0.1,0.10", "repeat"),
        ("--vary layers=2,3 --layers 2", "both given and varied"),
        ("--vary layers=2 --vary layers=3", "twice"),
        ("--vary layers", "layers=2,4"),
        ("--vary seed=1,2", "--seeds N"),
        ("--vary circuit=absent.json", "Cannot read absent.json"),
        ("--seeds 0", "--seeds cannot be '0': input should be greater than 0"),
        ("--seeds 1000000000000", "Too many runs"),
        ("--scheduler 127.0.0.1", "not an address"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(command, standin, flags, message):
    Path("paid.toml").write_text('backend = "ibmq"\ndevice = "ibm_kingston"\n')
    status, out, err = command(f"sweep points.csv --steps 1 {flags}")
    assert (status, out) == (2, "")
    assert message in err
    assert not Path("runs").exists()


def test_a_backend_instance_is_refused_since_copies_would_multiply_its_cap():
    with qexec.backend(shots=8, max_shots=100) as backend, pytest.raises(qexec.InputError):
        qexec.sweep("points.csv", backend=backend)
