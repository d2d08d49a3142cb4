"""Search for a network's settings on a Dask cluster, and check the results against a serial run."""

import joblib
import numpy as np
from dask.distributed import Client, LocalCluster
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

from cmlp.sklearn import MLPClassifier

GRID = {"hidden_layer_sizes": [(32,), (64, 32)], "dropout": [0.0, 0.2], "alpha": [1e-4, 1.0]}


def search(n_jobs: int) -> GridSearchCV:
    images, labels = load_digits(return_X_y=True)
    mlp = MLPClassifier(learning_rate_init=0.01, early_stopping=True, random_state=0)
    return GridSearchCV(mlp, GRID, cv=3, n_jobs=n_jobs).fit(images / 16, labels)


def search_on_a_cluster() -> GridSearchCV:
    """On two local processes. For many machines, give `Client` a scheduler's address instead."""
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        result = search(n_jobs=-1)
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    for address, count in counts.items():
        print(f"{address} ran {count} tasks")
    return result


if __name__ == "__main__":  # the workers import this file too
    spread, serial = search_on_a_cluster(), search(n_jobs=1)
    same = np.array_equal(*(each.cv_results_["mean_test_score"] for each in (spread, serial)))
    print(f"Best: {spread.best_params_}, with accuracy {spread.best_score_:.1%}")
    print(f"The same scores as a serial run: {same}")
