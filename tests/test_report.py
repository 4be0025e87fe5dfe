"""The report: what the page says and what the pictures hold, against the runs themselves."""

import base64
import io
import json
import re
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from html.parser import HTMLParser
from pathlib import Path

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
from qexec.report import contents, destination, page
from qexec.report.groups import group_runs
from qexec.report.model_circuit import circuit_picture
from qexec.report.picture_files import picture_files
from qexec.report.plane import probability_grid
from qexec.report.records import read_record
from qexec.report.shortening import shortened_apart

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
    """Each figure, by the name of its files. Most tests need only a small PNG of it."""
    seen = {}

    def watch(figure, stem):
        seen[stem], name, buffer = figure, f"{stem}.png", io.BytesIO()
        figure.set_layout_engine(None)
        figure.savefig(buffer, dpi=40, metadata={"Software": destination.signature(name)})
        return {name: buffer.getvalue()}

    monkeypatch.setattr(contents, "picture_files", watch)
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
        assert shown.rows[4 + at][-1] == f"{runs[0].summary['shots']:,}"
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
    facts = {row[0]: row[1] for row in rows}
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
    run = qexec.train(X, Y, ansatz="re-uploading", qubits=1, layers=200, steps=0)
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


def test_scores_stand_beside_the_baseline_with_what_was_read(tmp_path, figures):
    source = tmp_path / "shop.csv"
    rows = [
        f"{'' if at == 1 else x},{'red' if y > 0 else 'blue'},7,{'yes' if x > 0.3 else 'no'}"
        for at, (x, y) in enumerate(X)
    ]
    source.write_text("\n".join(["price,colour,shelf,sold", *rows]))
    run = qexec.train(source, drop=["shelf"], steps=20, penalty=0.01, out=tmp_path / "run")
    shown, summary = Page(qexec.write_report(run)), run.summary
    own = [f"{summary[f'test_{key}']:.3f}" for key in ("balanced_accuracy", "macro_f1", "auc")]
    interval = "95%: {:.3f} to {:.3f}".format(*summary["test_accuracy_interval"])
    assert ["this model", f"{summary['test_accuracy']:.3f}", interval, *own] in shown.rows
    named = {row[0]: row[1:] for row in shown.rows}
    assert named["logistic regression"][0] == f"{summary['baseline_accuracy']:.3f}"
    assert named["yes"] == [f"{summary['test_recall']['yes']:.3f}"]
    assert named["columns used"] == ["price (1 missing), colour (categories)"]
    assert named["columns left out"][0].startswith("shelf")
    assert (named["label column"], named["numpy"]) == (["sold"], [np.__version__])
    assert "no better" not in shown.text
    assert shown.pictures == {"cost-steps", "confusion", "circuit"}


def test_missing_numbers_leave_the_boundary_where_it_is(tmp_path, figures):
    holed = np.where(np.arange(80).reshape(40, 2) % 9 == 0, np.nan, X)
    run = qexec.train(holed, Y, steps=20, penalty=0.01, out=tmp_path)
    qexec.write_report(run)
    (path,) = figures["boundary"].axes[0].collections[0].get_paths()
    np.testing.assert_allclose(run.model.predict_proba(path.vertices), 0.5, atol=0.01)


def test_a_model_no_better_than_a_guess_is_called_so(sweep, tmp_path, figures):
    circuit = Circuit(1).Ry(Symbol("w") + Symbol("x0") / 1000, 0)
    with pytest.warns(qexec.QexecWarning, match="no better") as warned:
        run = qexec.train(X[:, :1], X[:, 0] > 0.5, circuit=circuit, steps=2, out=tmp_path / "blind")
    assert str(warned[-1].message) in Page(qexec.write_report(run)).words
    assert re.search("No better .*blind", Page(qexec.write_report([run, *sweep[:4]])).text)


def test_evaluations_are_compared_across_backends_and_devices(tmp_path, figures):
    run = qexec.train(X, Y, qubits=2, layers=3, steps=20, penalty=0.01, out=tmp_path)
    places = {}, {"backend": "aer", "shots": 1, "device": "fake_manila", "seed": 0}
    scores = [run.model.evaluate(X, Y, save=run, **place) for place in places]
    shown = Page(qexec.write_report(run))
    named, axes = {row[0]: row[1:] for row in shown.rows}, figures["evaluations"].axes[0]
    labels = ["1. qujax, exact", "2. aer (fake_manila), 1 shot, seed 0"]
    assert [label.get_text() for label in axes.get_yticklabels()][1:] == labels
    for label, score, bar, dot in zip(
        labels, scores, axes.lines[2::2], axes.lines[3::2], strict=True
    ):
        ends = score.accuracy_interval
        assert named[label][1:4] == [
            "40",
            f"{score.accuracy:.3f}",
            "{:.3f} to {:.3f}".format(*ends),
        ]
        assert (*bar.get_xdata(), *dot.get_xdata()) == (*ends, score.accuracy)
    device, qubits, physical, two_qubit, total, by_name = named["evaluation 2"]
    one, other = map(int, physical.split())
    assert (device, qubits, abs(one - other)) == ("fake_manila", "2", 1)  # The chip is a line.
    counts = {name: int(count) for count, name in map(str.split, by_name.split(", "))}
    assert set(counts) <= {"Rz", "SX", "X", "CX"}
    assert (sum(counts.values()), counts["CX"]) == (int(total), int(two_qubit))
    assert "qiskit-aer" in named


@pytest.mark.parametrize("width", [1, 2, 3])
def test_a_regression(tmp_path, figures, width):
    rows = np.hstack([X, X[:, :1] ** 2])[:, :width]
    targets, settings = 50 + 10 * np.sin(2 * X[:, 0]), {"steps": 20, "penalty": 0.001}
    run = qexec.train(rows, targets, task="regression", out=tmp_path, **settings)
    shown, summary = Page(qexec.write_report(run)), run.summary
    assert shown.pictures == {"predictions", "cost-steps", "circuit", *["fit"] * (width < 3)}
    assert f"test R² | {summary['test_r2']:.3f} | 8 rows | ridge regression" in shown.text
    assert "accuracy" not in shown.text
    true, predicted = figures["predictions"].axes[0].lines[0].get_data()
    assert np.mean(abs(true - predicted)) == pytest.approx(summary["test_mae"], abs=1e-4)
    if width == 1:
        xs, ys = figures["fit"].axes[0].lines[0].get_data()
        np.testing.assert_allclose(ys, run.model.predict(xs[:, None]), atol=1e-4)
    if width == 2:
        image = figures["fit"].axes[0].images[0]
        (left, right, bottom, top), values = image.get_extent(), image.get_array()
        point = left + (right - left) * 20.5 / 180, bottom + (top - bottom) * 100.5 / 180
        assert values[100, 20] == pytest.approx(run.model.predict([point])[0], abs=1e-4)


def test_a_sweep_of_regressions_is_compared_by_r2(sweep, tmp_path, figures):
    settings = {"task": "regression", "steps": 5, "layers": 2}
    runs = [
        qexec.train(
            X, X[:, 0], penalty=penalty, seed=seed, out=tmp_path / f"{penalty}-{seed}", **settings
        )
        for penalty in (0.001, 0.1)
        for seed in range(3)
    ]
    shown = Page(qexec.write_report(runs))
    assert shown.pictures == {"cost-steps", "r2"}
    middle = sorted(run.summary["test_r2"] for run in runs[3:])[1]
    assert shown.rows[0][2:4] == ["test R²", "ridge regression"]
    assert shown.rows[2][:3] == ["penalty 0.1", "3", f"{middle:.3f}"]
    with pytest.raises(InputError, match=r"is a regression and .* is a classification"):
        qexec.write_report([runs[0], sweep[0]], tmp_path / "mixed")


def test_a_minimum(tmp_path, figures):
    circuit = Circuit(3).Ry(Symbol("a"), 1).CX(1, 2).Ry(Symbol("b"), 2).Rz(Symbol("c"), 2)
    terms = {"Z1": 0.5, "Y1 X2": -2.0, "": -10.0}
    settings = {"backend": "aer", "steps": 3, "shots": 32, "eval_shots": 256}
    runs = [
        qexec.minimize(circuit, terms, seed=s, out=tmp_path / str(s), **settings) for s in (0, 1)
    ]
    shown, (run, _) = Page(qexec.write_report(runs[0])), runs
    assert shown.pictures == {"cost-steps", "cost-shots", "circuit"}
    assert [*shown.rows[5:8]] == [["Y1 X2", "-2"], ["Z1", "0.5"], ["identity", "-10"]]
    assert ["b", f"{run.parameters['b']:.6g}"] in shown.rows
    assert "cannot affect" not in shown.text  # The last Rz matters, as X is read.
    error = run.summary["standard_error"]
    value, margin = map(float, re.search(r"minimum \| (\S+) ± (\S+)", shown.text).groups())
    assert (value, margin) == pytest.approx((run.minimum, error), abs=error / 20)
    for axes in (figures[name].axes[0] for name in ("cost-steps", "cost-shots")):
        (bar,) = axes.containers[0].lines[2][0].get_segments()
        np.testing.assert_allclose(bar[:, 1], [run.minimum - error, run.minimum + error])
        assert axes.get_ylim()[0] < bar[0, 1] < bar[1, 1] < axes.get_ylim()[1] < -5
    other = qexec.minimize(circuit, {"Z1": 1}, steps=2, out=tmp_path / "other")
    shown = Page(qexec.write_report([*runs, other]))
    assert "different observables" in shown.text
    assert list(figures["minimum"].axes[0].lines[0].get_xdata()) == [r.minimum for r in runs]


def test_a_long_observable_is_cut_short(tmp_path, figures):
    circuit = Circuit(12).Ry(Symbol("a"), 0)
    terms = {f"Z{i} Z{j}": 1 + i + 12 * j for j in range(12) for i in range(j)}
    shown = Page(qexec.write_report(qexec.minimize(circuit, terms, steps=0, out=tmp_path)))
    listed = [row[0] for row in shown.rows if row[0] in terms]
    assert listed == sorted(terms, key=terms.get, reverse=True)[:40]
    assert "The 26 that are not shown" in shown.text


def test_vector_figures_keep_their_text_and_spare_the_users_edits(donut, tmp_path):
    report = page.make_report(donut, tmp_path)
    assert set(report.vectors) == {
        p.with_suffix(e) for p in report.pictures for e in (".svg", ".pdf")
    }
    drawing = ET.fromstring((tmp_path / "boundary.svg").read_bytes())
    assert "decision boundary" in [text.text for text in drawing.findall(".//{*}text")]
    pdf = (tmp_path / "boundary.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert pdf[int(pdf.split()[-2]) :].startswith(b"xref")
    assert max(path.stat().st_size for path in report.vectors) < 500_000

    edited = tmp_path / "boundary.svg"
    edited.write_bytes(mine := edited.read_bytes().replace(b"decision boundary", b"our boundary"))
    shutil.copy(tmp_path / "boundary.pdf", tmp_path / "figure-1.pdf")
    with pytest.raises(InputError, match="was edited"):
        destination.replace_report(tmp_path, {"boundary.svg": b""})
    destination.replace_report(tmp_path, {"index.html": b""})
    assert {path.name for path in tmp_path.iterdir()} == {"index.html", edited.name, "figure-1.pdf"}
    assert edited.read_bytes() == mine


def test_a_dense_boundary_makes_no_huge_file():
    figure = Figure((3, 3))
    figure.add_subplot().contour(np.random.default_rng(0).normal(size=(180, 180)), [0])
    assert max(map(len, picture_files(figure, "noise").values())) < 500_000


def test_shortened_names_stay_distinct(tmp_path, figures):
    middles = [f"{'a' * 40} {one} {'b' * 40} {other} {'c' * 40}" for one in "12" for other in "xy"]
    for most in 9, 20, 72:
        for names in middles, ["a" * n for n in range(200)], ["same", "same", "same #1"]:
            short = shortened_apart(names, most)
            assert (len(set(short)), max(map(len, short)) <= most) == (len(names), True)
    assert all(" 2 " in name and " y " in name for name in shortened_apart(middles, 30)[3:])
    source, header = tmp_path / "long.csv", ",".join([*middles[:2], "label"])
    rows = (f"{x},{y},{middles[at % 4]}" for at, (x, y) in enumerate(X))
    source.write_text("\n".join([header, *rows]))
    qexec.write_report(
        qexec.train(source, ansatz="re-uploading", layers=2, steps=0, out=tmp_path / "run")
    )
    plane = figures["data"]
    assert len({text.get_text() for text in plane.legends[0].texts}) == 4
    assert len({text.get_text() for text in figures["confusion"].axes[0].get_yticklabels()}) == 4
    assert plane.axes[0].get_xlabel() != plane.axes[0].get_ylabel()
    assert len({text for text in texts(figures["circuit"]) if "…" in text}) == 2


@pytest.mark.parametrize("paired", [False, True])
def test_the_sequence_and_tree_readers(tmp_path, figures, paired):
    rows = ["good hot soup", "bad cold soup", "good code", "bad code"]
    rows = [(row, "good soup") for row in rows] if paired else rows
    runs = [
        qexec.train(rows, [1, 0, 1, 0], reader=reader, steps=0, holdout=0, out=tmp_path / reader)
        for reader in ("sequence", "tree")
    ]
    shown = Page(qexec.write_report(runs))
    assert [row[0] for row in shown.rows[1:3]] == ["reader sequence", "reader tree"]
    assert "“good hot soup”" + " and “good soup”" * paired in shown.text
    assert "good 0" in texts(figures["run-1-sentence-circuit"])


@pytest.mark.parametrize(
    "version", sorted(Path(__file__).parent.glob("formats/[0-9]*")), ids=lambda p: p.name
)
def test_runs_of_every_format(tmp_path, figures, version):
    runs = sorted(path.parent for path in version.glob("*/results.json"))
    for task in {read_record(run).task for run in runs}:
        page.make_report([run for run in runs if read_record(run).task == task], tmp_path)
    shown = Page(qexec.write_report(version / "circuit", tmp_path))
    summary = json.loads((version / "circuit" / "results.json").read_text())["summary"]
    assert f"test accuracy | {summary['test_accuracy']:.3f}" in shown.text
    guessing = summary["test_accuracy"] <= summary["majority_accuracy"]
    assert ("no better" in shown.text) == guessing
    assert {"boundary", "confusion", "circuit"} <= shown.pictures
