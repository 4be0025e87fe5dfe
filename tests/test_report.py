"""The report: what the page says and what the pictures hold, against the runs themselves."""

import base64
import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from matplotlib.text import Text
from pytket import Circuit
from sympy import Symbol, acos

import qexec
from qexec.cli.main import qexec as command
from qexec.errors import BudgetError, InputError
from qexec.report import page
from qexec.report.groups import group_runs
from qexec.report.model_circuit import circuit_picture
from qexec.report.plane import probability_grid
from qexec.report.records import read_record

X = np.random.default_rng(0).uniform(-1, 1, (40, 2))
Y = (X[:, 0] > 0).astype(int)
SHOTS = {"qubits": 1, "layers": 2, "steps": 4, "shots": 8, "eval_shots": 8, "directions": 1}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.words, self.rows = set(), [], [], []
        self.pictures = {file.stem for file in path.parent.glob("*.png")}
        self._row = None
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " | ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "tr":
            self.rows.append([])
            self._row = self.rows[-1]

    def handle_endtag(self, tag):
        self._row = None if tag == "tr" else self._row

    def handle_data(self, data):
        if data.strip():
            self.words.append(data.strip())
            (self._row if self._row is not None else []).append(data.strip())


@pytest.fixture
def figures(monkeypatch):
    """Each figure that is saved, by the name of its file."""
    seen, save = {}, Figure.savefig

    def watch(figure, *arguments, metadata, **options):
        seen[metadata["Software"].split()[-1].removesuffix(".png")] = figure
        save(figure, *arguments, metadata=metadata, **options | {"dpi": 40})

    monkeypatch.setattr(Figure, "savefig", watch)
    return seen


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.fixture(scope="module")
def donut(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "donut"
    return qexec.train("donut", steps=30, patience=30, qubits=1, layers=4, out=out)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    return [
        qexec.train(X, Y, out=folder / f"{shots}-{seed}", seed=seed, **SHOTS | {"shots": shots})
        for shots in (4, 16)
        for seed in range(3)
    ]


def test_the_donut(donut, figures):
    result = CliRunner().invoke(command, ["report", str(donut.path / "model.json"), "--json"])
    printed, index = json.loads(result.stdout), donut.path / "report" / "index.html"
    shown, summary = Page(index), donut.summary
    assert printed["page"] == str(index)
    assert shown.pictures == {"data", "boundary", "cost-steps", "confusion", "circuit"}
    assert "script" not in shown.tags
    assert all(link.startswith("data:") for link in shown.links)
    embedded = {base64.b64decode(link.partition(",")[2]) for link in shown.links} - {b""}
    assert embedded == {(index.parent / name).read_bytes() for name in printed["pictures"]}
    test = qexec.dataset("donut").test
    baseline = f"majority class | {np.mean(test.labels == 0):.3f}"
    assert f"test accuracy | {summary['test_accuracy']:.3f} | 4,000 rows | {baseline}" in shown.text

    training, validation = figures["cost-steps"].axes[0].lines
    assert list(training.get_ydata()) == [step.cost for step in donut.history]
    assert list(validation.get_ydata()) == [step.validation_cost for step in donut.history]
    assert sorted(circle.radius for circle in figures["boundary"].axes[0].patches) == [0.25, 0.75]
    missed = np.sum((test.labels == 1) & (donut.model.predict(test) == 0))
    cells = {text.get_position(): text.get_text() for text in figures["confusion"].axes[0].texts}
    assert cells[0, 1] == f"{missed:,}"


def test_the_boundary_is_where_the_model_is_undecided(donut, figures, tmp_path):
    qexec.write_report(donut, tmp_path)
    (path,) = figures["boundary"].axes[0].collections[0].get_paths()
    assert len(path.vertices) > 50
    np.testing.assert_allclose(donut.model.predict_proba(path.vertices), 0.5, atol=0.01)


def test_rows_with_no_survivors_are_named_beside_the_confusion_matrix(tmp_path):
    circuit = Circuit(2).Ry(Symbol("w") * Symbol("x0"), 1)
    settings = {
        "postselect": {1: 0},
        "init": [1],
        "steps": 0,
        "holdout": 0,
        "out": tmp_path / "run",
    }
    with pytest.warns(qexec.QexecWarning, match="count as wrong"):
        run = qexec.train([[0], [0], [0], [1]], [0, 1, 1, 0], circuit=circuit, **settings)
    assert run.summary["train_accuracy"] == 0.25
    assert "Another 1 had no survivors" in qexec.write_report(run).read_text()


def test_undefined_angles_and_post_selection(tmp_path, figures):
    w, x0, x1 = map(Symbol, ("w", "x0", "x1"))
    circuit = Circuit(2).Ry(w * acos(x0), 0).Ry(x1 / 2, 1)
    run = qexec.train(X, Y, circuit=circuit, postselect={1: 0}, steps=2, out=tmp_path / "run")
    xs, _, grid = probability_grid(run.model, np.array([[-1.5, 1.5], [-1, 1]]))
    np.testing.assert_array_equal(np.isnan(grid).all((0, 2)), abs(xs) > 1)
    assert {"boundary", "survival-steps", "survival-rows"} <= Page(qexec.write_report(run)).pictures
    drawn = figures["survival-rows"].axes[0].patches[0].get_data().values
    np.testing.assert_allclose(drawn, np.sort(np.cos(X[:, 1] * np.pi / 4) ** 2), atol=1e-5)
    assert {"w·acos(x0)", "keep", "if 0"} <= set(texts(figures["circuit"]))


@pytest.mark.filterwarnings("error:Glyph")
def test_users_text_stays_text(tmp_path, figures):
    labels = ["_hidden", r"$\frac{$", "<script>x</script>", "{{ 7*7 }}", "\U000e0100\u202eback"]
    source = tmp_path / "<i>.csv"
    rows = [f"{x},{y},{labels[at % 5]}" for at, (x, y) in enumerate(X)]
    source.write_text("\n".join(["$a^$,<img src=x>,label", *rows]), encoding="utf-8")
    run = qexec.train(source, steps=0, layers=2, out=tmp_path / "<b>$_$")
    shown = Page(qexec.write_report(run))
    assert not {"script", "b", "i"} & shown.tags
    assert all(link.startswith("data:") for link in shown.links)
    assert all(word in shown.text for word in [*labels[:4], "<b>$_$", "<img src=x>", r"\u202eback"])
    for name in ("data", "boundary", "confusion"):
        assert set(labels[:4]) <= set(texts(figures[name]))
    dollars = [t for f in figures.values() for t in f.findobj(Text) if "$" in t.get_text()]
    assert {text.get_parse_math() for text in dollars} == {False}


def test_seeds_are_grouped_and_groups_are_named_by_what_differs(sweep, figures):
    index = qexec.write_report(sweep)
    shown = Page(index)
    assert index == sweep[0].path.parent / "comparison" / "index.html"
    assert shown.pictures == {"cost-steps", "cost-shots", "accuracy"}
    for at, (shots, runs) in enumerate({4: sweep[:3], 16: sweep[3:]}.items()):
        middle = sorted(run.summary["test_accuracy"] for run in runs)[1]
        assert shown.rows[1 + at][:3] == [f"shots {shots}", "3", f"{middle:.3f}"]
        x, y = figures["cost-shots"].axes[0].lines[at].get_data()
        assert list(x) == [step.shots for step in runs[0].history]
        assert list(y) == list(np.median([[step.cost for step in r.history] for r in runs], 0))
    assert ["shots", f"{sum(run.summary['shots'] for run in sweep):,}"] in shown.rows
    again = page.make_report(sorted(index.parent.parent.iterdir()) * 2)
    assert len(again.runs) == 6


def test_runs_that_differ_in_more_than_the_seed_stay_apart(sweep, tmp_path):
    twin = shutil.copytree(sweep[0].path, tmp_path / "twin")
    other = shutil.copytree(sweep[0].path, tmp_path / "other")
    deeper = qexec.train(X, Y, out=tmp_path / "deep", seed=1, **SHOTS | {"shots": 4, "layers": 3})
    groups = group_runs([read_record(path) for path in (twin, other, deeper.path)])
    assert [group.label for group in groups] == ["layers 2 (twin)", "layers 2 (other)", "layers 3"]


def test_a_few_runs_each_get_their_pictures(sweep, tmp_path, figures):
    shown = Page(qexec.write_report(sweep[2:4], tmp_path))
    assert {"cost-shots", "run-1-boundary", "run-2-confusion"} <= shown.pictures


@pytest.mark.parametrize("cap", [1, 1100])
def test_a_capped_run(tmp_path, figures, cap):
    with pytest.warns(qexec.QexecWarning), pytest.raises(BudgetError) as stop:
        qexec.train(X, Y, out=tmp_path, max_shots=cap, batch_size=32, **SHOTS)
    shown, steps = Page(qexec.write_report(tmp_path)), stop.value.summary["steps"]
    assert steps == cap // 512
    assert f"unfinished after {steps} of 4 steps" in shown.text
    assert ("cost-shots" in shown.pictures) == bool(steps)
    assert "boundary" in shown.pictures
    assert "accuracy" not in shown.text


def test_billed_time_stands_beside_the_estimate(standin, tmp_path, figures):
    device = {"backend": "ibmq", "device": "ibm_manila", "max_qpu_seconds": 100}
    run = qexec.train(X, Y, out=tmp_path / "run", **SHOTS | {"steps": 1}, **device)
    rows = Page(qexec.write_report(run)).rows
    facts = dict(rows)
    assert ["shots", f"{standin.executions:,}"] in rows
    assert float(facts["QPU seconds, estimated"]) == pytest.approx(run.summary["qpu_seconds"], 1e-3)
    assert float(facts["QPU seconds, billed"]) > 0


def test_a_bare_model_file(donut, tmp_path, figures):
    donut.model.save(tmp_path / "ring.json")
    index = qexec.write_report(tmp_path / "ring.json")
    assert index.parent == tmp_path / "ring-report"
    assert Page(index).pictures == {"boundary", "circuit"}
    mixed = Page(qexec.write_report([tmp_path / "ring.json", donut], tmp_path / "both"))
    assert "model file" in mixed.words


def test_a_python_function_has_no_boundary(tmp_path, figures):
    circuit = Circuit(1).Ry(Symbol("a"), 0)
    run = qexec.train(
        X, Y, circuit=circuit, angles=lambda w, x: [w @ x], init=[0.1, 0.2], steps=2, out=tmp_path
    )
    shown = Page(qexec.write_report(run))
    assert shown.pictures == {"data", "cost-steps", "confusion", "circuit"}
    assert "needs the Python function" in shown.text


def test_a_deep_circuit_loses_its_middle_and_says_how_much():
    run = qexec.train(X, Y, qubits=1, layers=200, steps=0)
    figure = circuit_picture(run.model).figure
    drawn = sum(text in ("Rz", "Ry") for text in texts(figure))
    assert any(f" {600 - drawn} gates not drawn" in text for text in texts(figure))
    assert figure.get_figheight() < 8


@pytest.mark.parametrize(("ansatz", "last"), [("iqp", "circuit"), ("spider", "network")])
def test_sentences(tmp_path, figures, monkeypatch, ansatz, last):
    pytest.importorskip("lambeq")
    sentences = ["$a^$_N eats_TV <b>_N", "cook_N runs_IV"]
    run = qexec.train(sentences, ["x", "y"], ansatz=ansatz, steps=1, out=tmp_path)
    shown = Page(qexec.write_report(run))
    assert {"sentence-diagram", f"sentence-{last}"} <= shown.pictures
    assert "$a^$" in texts(figures["sentence-diagram"])
    assert "b" not in shown.tags
    monkeypatch.setitem(sys.modules, "lambeq", None)
    plain = Page(qexec.write_report(run))
    assert plain.pictures == shown.pictures


def test_only_an_earlier_report_is_replaced(sweep, tmp_path, figures):
    qexec.write_report(sweep[0], tmp_path)
    kept = (tmp_path / "data.png").read_bytes()
    (tmp_path / "figure-1.png").write_bytes(kept)
    shown = Page(qexec.write_report(sweep, tmp_path))
    assert shown.pictures == {"cost-steps", "cost-shots", "accuracy", "figure-1"}
    for name in ("data.png", "index.html"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(InputError, match=f"{name} is not from a report"):
            qexec.write_report(sweep[0], tmp_path)
        assert (tmp_path / name).read_text() == "mine"


def test_bad_input_is_refused_before_anything_is_written(sweep, tmp_path):
    damaged = shutil.copytree(sweep[0].path, tmp_path / "damaged")
    (damaged / "metrics.jsonl").write_text("[1]\n")
    cases = {
        "no run to report": [],
        "no run folder or model file": [sweep[0], tmp_path / "absent"],
        "no run.json": tmp_path,
        "is damaged": damaged,
        "Train with out=": sweep[0]._replace(path=None),
    }
    for message, runs in cases.items():
        with pytest.raises(InputError, match=message):
            qexec.write_report(runs, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="is a file"):
        qexec.write_report(sweep[0], damaged / "run.json")


def test_no_window_system_is_loaded():
    code = "import sys, qexec; qexec.write_report; sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
