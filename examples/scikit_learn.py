"""Tune a pipeline by cross-validation, then predict by shots under a cap."""

from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

import qexec

X, y = load_iris(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

quantum = qexec.QuantumClassifier(qubits=2, steps=100, random_state=0)
pipeline = Pipeline([("pca", PCA(2)), ("quantum", quantum)])
search = GridSearchCV(pipeline, {"quantum__layers": [2, 3]}, cv=2).fit(X_train, y_train)
print("layers:", search.best_params_["quantum__layers"])
print("exact accuracy:", search.score(X_test, y_test))

# A fitted estimator keeps its weights when its backend changes.
best = search.best_estimator_
best.set_params(quantum__backend="aer", quantum__shots=256, quantum__max_shots=10_000)
print("accuracy on shots:", best.score(X_test, y_test))
print("shots spent:", best["quantum"].spent.shots)
