"""Each kind of call that can run for long, on a network and data that make it do so."""

import numpy as np
from scipy import sparse

SIZES = (256, 1024, 1024, 1)
ROWS = 200_000


def repeated(columns, rows=ROWS):
    """Many rows in the memory of one."""
    return np.broadcast_to(np.linspace(0.01, 0.1, columns, dtype=np.float32), (rows, columns))


def sparse_rows(columns, rows=ROWS):
    return sparse.csr_array(
        (np.ones(rows, np.float32), np.arange(rows) % columns, np.arange(rows + 1)), (rows, columns)
    )


LONG_CALLS = {
    "partial_fit": lambda net, X, y: net.partial_fit(X, y),
    "partial_fit, batches": lambda net, X, y: net.partial_fit(X, y, batch_size=200),
    "partial_fit, sparse": lambda net, X, y: net.partial_fit(sparse_rows(X.shape[1]), y),
    "step": lambda net, X, y: net.step(X, y),
    "fit": lambda net, X, y: net.fit(X, y, epochs=1, progress=False),
    "fit, full batch": lambda net, X, y: net.fit(X, y, epochs=1, batch_size="full", progress=False),
    "predict": lambda net, X, y: net.predict(X),
    "transform": lambda net, X, y: net.transform(X[:20_000]),
    "loss": lambda net, X, y: net.loss(X, y),
    "gradients": lambda net, X, y: net.gradients(X, y),
    "input_gradient": lambda net, X, y: net.input_gradient(X),
    "pretrain": lambda net, X, y: net.pretrain(X),
}
