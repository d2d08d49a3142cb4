"""Does autoencoder pre-training help when labels are few? Measure it on Fashion-MNIST.

Each seed gives two networks the same initial weights, labelled pictures and training. One of them
is first pre-trained on pictures without their labels.
"""

import argparse
import copy

import fashion_data
import numpy as np

import cmlp

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--unlabelled", type=int, default=20_000)
parser.add_argument("--labels", type=int, nargs="+", default=[100, 1000])
options = parser.parse_args()

X, y, X_test, y_test = fashion_data.load()


def accuracy(start: cmlp.Network, rows: np.ndarray) -> float:
    net = copy.deepcopy(start)
    net.fit(X[rows], y[rows], epochs=100, schedule=cmlp.CosineDecay(100))
    return 100 * np.mean(net.predict(X_test).argmax(axis=1) == y_test)


scores = {labels: [] for labels in options.labels}
for seed in range(options.seeds):
    order = np.random.default_rng(seed).permutation(len(X))
    plain = cmlp.Network([784, 128, 10], output="softmax", seed=seed)
    pretrained = copy.deepcopy(plain)
    pretrained.pretrain(X[order[: options.unlabelled]])
    for labels, pairs in scores.items():
        pairs.append([accuracy(net, order[:labels]) for net in (plain, pretrained)])

for labels, pairs in scores.items():
    without, with_it = np.transpose(pairs)
    gain = with_it - without
    print(
        f"{labels} labels: {without.mean():.1f}% plain, {with_it.mean():.1f}% pre-trained; "
        f"gain {gain.mean():+.1f} points (from {gain.min():+.1f} to {gain.max():+.1f})"
    )
