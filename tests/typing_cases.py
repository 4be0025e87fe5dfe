"""What a type checker must make of the installed package. `.ci/run` checks this under --strict.

There an ignore comment that suppresses nothing is itself an error.
"""

from typing import assert_type

from pytket import Circuit

import qexec

qexec.trian("donut")  # type: ignore[attr-defined]
qexec.train("donut", stpes=3)  # type: ignore[call-overload]
qexec.train("donut", steps="three")  # type: ignore[call-overload]
qexec.run(Circuit(1), eval_shots=3)  # type: ignore[call-overload]
qexec.QuantumClassifier(stpes=3)  # type: ignore[call-arg]

run = qexec.train("donut", steps=3, backend=qexec.backend("aer"), tiles="auto")
assert_type(run, qexec.Run)
assert_type(qexec.train("donut", dry_run=True), qexec.Forecast)
assert_type(qexec.resume(run, steps=9), qexec.Run)
assert_type(run.model.evaluate("donut"), qexec.Evaluation)
assert_type(qexec.load("runs/donut").infer("donut", dry_run=True), qexec.Forecast)
assert_type(qexec.run(Circuit(1), shots=5), qexec.Result)
assert_type(qexec.check(run, "donut"), qexec.Agreement)
assert_type(qexec.sweep("donut", vary={"layers": [2, 4]}), qexec.Sweep)

fitted = qexec.train([[0.0], [1.0]], [0.5, 1.5], task="regression")
assert_type(fitted, qexec.Run[qexec.Regressor])
assert_type(qexec.resume(fitted).model.infer([[0.5]]), qexec.Estimates)
assert_type(qexec.load("runs/a", task="regression").evaluate("a.csv"), qexec.RegressionEvaluation)
assert_type(qexec.load(fitted), qexec.Regressor)
assert_type(qexec.train("donut", task="classification").model, qexec.Classifier)
qexec.QuantumRegressor(class_weight="balanced")  # type: ignore[call-arg]
