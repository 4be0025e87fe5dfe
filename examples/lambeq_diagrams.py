"""Train on your own lambeq diagrams, then move the weights to lambeq and back."""

import numpy as np
from lambeq import AtomicType, IQPAnsatz, NumpyModel
from lambeq.backend.grammar import Cup, Id, Word

import qexec

N, S = AtomicType.NOUN, AtomicType.SENTENCE


def clause(subject, verb, thing):
    words = Word(subject, N) @ Word(verb, N.r @ S @ N.l) @ Word(thing, N)
    return words >> Cup(N, N.r) @ Id(S) @ Cup(N.l, N)


examples = {
    "Ada stirs soup": "food",
    "Ada checks soup": "food",
    "Ben stirs stew": "food",
    "Ben debugs code": "it",
    "Ben checks code": "it",
    "Ada debugs scripts": "it",
}
diagrams = [clause(*sentence.split()) for sentence in examples]
ansatz = IQPAnsatz({N: 1, S: 1}, n_layers=2)
model = qexec.train(diagrams, list(examples.values()), ansatz=ansatz, steps=100, seed=0).model

circuits = [ansatz(diagram) for diagram in diagrams]
in_lambeq = NumpyModel.from_diagrams(circuits)
qexec.to_lambeq(model, in_lambeq)
back = qexec.from_lambeq(in_lambeq, diagrams, ansatz=ansatz, classes=model.classes)

print("largest difference:", np.abs(in_lambeq(circuits) - model.predict_proba(diagrams)).max())
print("on shots:", back.predict(diagrams, backend="aer", shots=2000, seed=0))
