"""A support vector machine on a quantum kernel: exactly, and by shots on Aer."""

from qiskit.circuit.library import zz_feature_map
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

import qexec

X, y = make_moons(200, noise=0.15, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
# The range of the features is the kernel's bandwidth. Too wide, and no two rows look alike.
scaler = MinMaxScaler((0, 1)).fit(X_train)
X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)

circuit = zz_feature_map(2, reps=1)  # Its parameters x[0] and x[1] take the features.
accuracy = {}
for name, options in {"exact": {}, "aer": {"backend": "aer", "shots": 1024, "seed": 0}}.items():
    with qexec.backend(**options) as backend:
        machine = SVC(kernel="precomputed", C=10)
        machine.fit(qexec.kernel(circuit, X_train, backend=backend), y_train)
        against_training = qexec.kernel(circuit, X_test, X_train, backend=backend)
    accuracy[name] = machine.score(against_training, y_test)
    print(f"{name}: test accuracy {accuracy[name]:.2f}, {backend.spent.shots:,} shots")
