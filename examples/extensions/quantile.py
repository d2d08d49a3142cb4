"""A loss in Numba: three outputs learn the 10%, 50% and 90% quantiles of the same target."""

import numpy as np
from numba import cfunc, types

import cmlp

floats = types.CPointer(types.float32)


@cfunc(types.void(floats, floats, floats, floats, types.size_t, floats))
def pinball(z, y, loss, gradient, n, quantiles):
    for i in range(n):
        gradient[i] = (z[i] > y[i]) - quantiles[i]
        loss[i] = gradient[i] * (z[i] - y[i])


quantiles = np.array([0.1, 0.5, 0.9], np.float32)
loss = cmlp.Loss("quantile", pinball, state=quantiles)
loss.check(z=[[-1, -1, -1], [2, 2, 2]])

rng = np.random.default_rng(0)
X = rng.uniform(0, 1, (10_000, 1))
y = rng.normal(np.sin(6 * X), 0.1 + X / 2)
net = cmlp.Network([1, 32, 3], hidden="tanh", loss=loss, seed=0)
net.fit(X[:5000], np.tile(y[:5000], 3), epochs=100, schedule=cmlp.CosineDecay(100))

covered = (y[5000:] < net.predict(X[5000:])).mean(axis=0)
for quantile, share in zip(quantiles, covered, strict=True):
    print(f"quantile {quantile:.1f}: above {share:.3f} of the unseen targets")
