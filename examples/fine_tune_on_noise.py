"""Train exactly, which is free, then fine-tune by shots under a device's noise."""

import qexec

# fake_manila is a snapshot of an IBM device, so this needs no account and no network.
noisy = {"backend": "aer", "device": "fake_manila", "seed": 0}

exact = qexec.train("circle", qubits=2, layers=4, steps=150)
before = exact.model.evaluate("circle", shots=128, **noisy)

# The weights start near a minimum, so a few steps are enough.
settings = {"steps": 20, "batch_size": 200, "shots": 32, "eval_shots": 128}
tuned = qexec.train("circle", init=exact, max_shots=1_000_000, **settings, **noisy)

print("exact accuracy:", exact.summary["test_accuracy"])
print("noisy accuracy before:", before.accuracy)
print("noisy accuracy after:", tuned.summary["test_accuracy"])
print("shots spent:", tuned.summary["shots"])
