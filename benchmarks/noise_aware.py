"""Does training against a device's noise lower the test cost on that device?

A deep model is trained twice from the same start: without noise, and against an old snapshot's
exact noise. Both are scored under that noise. The cost that noise adds is a model's noisy test
cost, less the test cost of the ideal run without noise.
"""

import argparse

import numpy as np
from sklearn.datasets import make_moons
from timing import header, row

import qexec

ROWS, TRAINING_ROWS = 1000, 300


def trial(seed, device, options):
    """Each run's test cost and accuracy, without noise and with it."""
    features, labels = make_moons(ROWS, noise=0.15, random_state=seed)
    train, test = (
        (features[rows], labels[rows]) for rows in np.split(np.arange(ROWS), [TRAINING_ROWS])
    )
    noises = {}, {"backend": "qujax", "device": device}
    models = [qexec.train(train, test=test, seed=seed, **options, **n).model for n in noises]
    scores = [[model.evaluate(test, **noise) for noise in noises] for model in models]
    return [[[found.cost, found.accuracy] for found in each] for each in scores]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="fake_yorktown")
    parser.add_argument("--cost", nargs="+", default=["hamming", "brier"])
    parser.add_argument("--layers", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--quick", action="store_true", help="two seeds, and five steps")
    args = parser.parse_args()
    header(
        *("Cost", "Ideal cost", "Added after ideal training", "Added after noisy training"),
        *("Seeds where it is lower", "Noisy accuracy after ideal training", "After noisy training"),
    )
    for cost in args.cost:
        options = {"qubits": 2, "layers": args.layers, "cost": cost}
        options |= {"steps": 5} if args.quick else {}
        seeds = range(2 if args.quick else args.seeds)
        costs, accuracies = np.moveaxis([trial(s, args.device, options) for s in seeds], 3, 0)
        added = costs[:, :, 1] - costs[:, :1, 0]
        lower = f"{(added[:, 1] < added[:, 0]).sum()} of {len(seeds)}"
        columns = costs[:, 0, 0], *added.T, *accuracies[:, :, 1].T
        shown = [f"{np.median(c):.3f} ({c.min():.3f} to {c.max():.3f})" for c in columns]
        row(cost, *shown[:3], lower, *shown[3:])


if __name__ == "__main__":
    main()
