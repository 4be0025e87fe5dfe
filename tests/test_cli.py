"""The command line: output, exit statuses, signals and start-up."""

import csv
import io
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from pytket import Circuit
from sympy import Symbol

import qexec
from qexec.cli.main import main

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "datasets" / "samples"


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def call(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["qexec", *map(str, words)])
        with pytest.raises(SystemExit) as caught:
            main()
        output = capsys.readouterr()
        assert (caught.value.code or 0) == status, output.err
        return output

    return call


def test_the_donut_trains_evaluates_predicts_and_checks(command):
    summary = json.loads(command("train", "donut", "--json").out)
    assert summary["run"] == str(Path("runs/donut"))
    assert summary["test_accuracy"] > 0.884  # The tutorial's.
    assert len(qexec.load("runs/donut").weights) == 90
    scored = json.loads(command("evaluate", "runs/donut", "donut", "--json").out)
    assert (scored["rows"], scored["shots"]) == (4000, 0)
    assert scored["accuracy"] == summary["test_accuracy"]
    predicted = json.loads(command("predict", "runs/donut/model.json", "donut", "--json").out)
    assert (predicted["classes"], predicted["kept"]) == ([0, 1], None)
    assert np.mean(predicted["labels"] == qexec.dataset("donut").test.labels) == scored["accuracy"]
    assert re.search("agrees +yes", command("check", "runs/donut", "donut", "--seed", 0).out)


def test_a_table_on_aer_holds_rows_out_and_predicts_with_evidence(command):
    flowers = SAMPLES / "flowers.csv"
    trained = command("train", flowers, "--label", "species", "--backend", "aer", "--steps", 3)
    assert "held out a stratified" in trained.err
    assert "test accuracy" in trained.out
    text = command("predict", "runs/flowers", SAMPLES / "new.csv", "--shots", 50).out
    for row in csv.DictReader(io.StringIO(text)):
        assert row["kept"] == "50"
        assert float(row["low"]) <= float(row[f"p({row['label']})"]) <= float(row["high"])


def test_run_gives_one_line_for_each_row_of_values(command):
    header = 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[2];\n'
    Path("c.qasm").write_text(header + "ry(t) q[0];\nh q[1];\n")
    Path("v.csv").write_text(f"t\n0\n{np.pi}\n")
    output = command("run", "c.qasm", "--values", "v.csv", "--postselect", "1=0").out
    assert output.splitlines()[0] == "p(0),p(1),survival"
    found = np.loadtxt(output.splitlines()[1:], delimiter=",")
    np.testing.assert_allclose(found, [[1, 0, 0.5], [0, 1, 0.5]], atol=1e-6)


def test_labels_stay_text_in_csv_and_come_back_as_given_in_json(command):
    labels = ["=1+1", "\x1b[31mred", "-1"]
    Path("t.csv").write_text("x,kind\n" + "".join(f"{i},{labels[i % 3]}\n" for i in range(12)))
    command("train", "t.csv", "--steps", 0)
    assert set(json.loads(command("predict", "runs/t", "t.csv", "--json").out)["classes"]) == set(
        labels
    )
    text = command("predict", "runs/t", "t.csv", "--shots", 1, "--seed", 0).out
    assert {row[0] for row in csv.reader(text.splitlines()[1:])} <= {"'=1+1", r"\x1b[31mred", "-1"}
    assert "\x1b" not in text


def test_a_cap_exits_with_3_and_a_profile_yields_to_flags(command):
    Path("p.toml").write_text('backend = "aer"\nshots = 4\nmax-shots = 300\n')
    settings = "--steps", 4, "--batch-size", 5, "--eval-shots", 1, "--shots", 10, "--json"
    stopped = command("train", "donut", "--profile", "p.toml", *settings, status=3)
    assert (json.loads(stopped.out)["shots"], json.loads(stopped.out)["backend"]) == (300, "aer")
    assert "qexec resume" in stopped.err
    finished = json.loads(command("resume", "runs/donut", "--max-shots", 5400, "--json").out)
    assert (finished["shots"], finished["training_shots"]) == (5400, 400)


def test_a_dry_run_writes_nothing(command):
    forecast = json.loads(command("train", "donut", "--backend", "aer", "--dry-run", "--json").out)
    assert forecast["jobs"] == forecast["steps"] + 1 <= 300
    assert forecast["training_shots"] < 10**7
    assert forecast["qpu_seconds"] is None
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "words",
    [
        "train missing.csv",
        "train donut --backend ear",
        "train donut --steps many",
        "train donut --backend aer --optimizer adam",
        "train donut --frobnicate",
        "predict nowhere donut",
        "resume nowhere",
        "run c.qasm --readout a",
    ],
)
def test_bad_usage_is_one_line_and_status_2(command, words):
    output = command(*words.split(), status=2)
    assert (output.out, len(output.err.splitlines())) == ("", 1)


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_real_process_that_is_stopped_resumes_to_the_same_weights(how, status, tmp_path):
    settings = ["--steps", "1000000", "--batch-size", "50", "--out", tmp_path / "run"]
    settings += ["--qubits", "1", "--layers", "2"]
    process = subprocess.Popen([sys.executable, "-m", "qexec", "train", "donut", *settings])
    metrics = tmp_path / "run" / "metrics.jsonl"
    try:
        while process.poll() is None and not (metrics.exists() and metrics.stat().st_size):
            time.sleep(0.02)
        process.send_signal(how)
        assert process.wait(60) == status
    finally:
        process.kill()
    steps = len(metrics.read_text().splitlines()) + 5
    resumed = qexec.resume(tmp_path / "run", steps=steps)
    whole = qexec.train("donut", steps=steps, batch_size=50, qubits=1, layers=2)
    np.testing.assert_array_equal(resumed.model.weights, whole.model.weights)
    assert resumed.history == whole.history


def test_help_loads_no_heavy_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "qexec", "train", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"jax", "numpy", "qiskit", "pytket", "lambeq", "matplotlib", "sklearn"}


def test_counts_may_have_an_exponent(command):
    words = "run", SAMPLES / "ansatz.qasm", "--values", SAMPLES / "angles.csv", "--json"
    assert sum(json.loads(command(*words, "--shots", "2.5e3").out)["counts"][0]) == 2500
    assert "shots" in command(*words, "--shots", "2.55e1", status=2).err


def test_an_interrupted_import_is_an_interrupt(command, monkeypatch):
    def train(*_, **__):
        raise ImportError("initialization failed") from KeyboardInterrupt()

    monkeypatch.setattr(qexec, "train", train)
    assert command("train", "donut", status=130).err == "Interrupted.\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_to_a_full_disk_is_one_line():
    words = "run", SAMPLES / "ansatz.qasm", "--values", SAMPLES / "angles.csv"
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "qexec", *words], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 1
    assert re.fullmatch("Error: Cannot write the output: .*\n", done.stderr)


def test_sparse_numeric_rows_are_not_read_as_sentences(command):
    Path("rows.txt").write_text("1 1:0.3 2:0.5\n0 1:-0.1 2:0.7\n1 1:0.2 2:0.1\n0 1:0.9 2:1e-3\n")
    assert "LIBSVM" in command("train", "rows.txt", status=2).err


@pytest.mark.parametrize("options", [[], ["--shots", "64"]])
def test_an_empty_row_gets_no_label(command, options):
    circuit = Circuit(2).Ry(Symbol("w") * Symbol("x0"), 1)
    settings = {"postselect": {1: 0}, "init": [1], "steps": 0, "holdout": 0, "out": "lossy"}
    qexec.train([[0.0], [0.5]] * 2, [0, 1] * 2, circuit=circuit, **settings)
    Path("rows.csv").write_text("x0\n0\n1\n")
    lines = command("predict", "lossy", "rows.csv", *options).out.splitlines()
    assert lines[1].startswith("0,1,0,")
    assert lines[2] == (",0.5,0.5,0,0,1,0" if options else ",0.5,0.5,0")
    output = command("predict", "lossy", "rows.csv", "--json", *options).out
    assert json.loads(output)["labels"] == [0, None]
