"""Between a classifier's labels and a network's targets and outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.multiclass import unique_labels

from cmlp._base.arrays import is_sparse
from cmlp.sklearn._problem import plain_array

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data


class Labels:
    """Three or more classes share a softmax, two share one sigmoid, and labels have one each.

    Targets are class indices, or for multilabel data rows of 0 and 1.
    """

    def __init__(self, y: Data) -> None:
        found = LabelBinarizer().fit(y)
        self.classes: Array = found.classes_
        self.multilabel: bool = found.y_type_ == "multilabel-indicator"
        self.activation = "softmax" if found.y_type_ == "multiclass" else "logistic"
        self.outputs = 1 if found.y_type_ == "binary" else len(self.classes)
        self._sparse = found.sparse_input_
        self._names = self.classes.tolist()
        self._indices = {name: index for index, name in enumerate(self._names)}

    def encode(self, y: Data) -> Array:
        """The targets for a validated y."""
        if (y.ndim == 2) != self.multilabel:
            expected = f"(rows, {self.outputs})" if self.multilabel else "(rows,)"
            raise ValueError(f"expected y of shape {expected}; got {y.shape}")
        if not self._indices.keys() >= set((found := unique_labels(y)).tolist()):
            raise ValueError(
                "`y` has classes not in `self.classes_`. "
                f"`self.classes_` has {self.classes}. 'y' has {found}."
            )
        if self.multilabel:
            return np.asarray((y.toarray() if is_sparse(y) else y) != 0, np.uint8)
        return self.classes.searchsorted(np.asarray(y))

    def encode_plain(self, y: Any) -> Array | None:
        """The targets, or None unless y is an array or list of known classes or rows of 0 and 1."""
        if self.multilabel:
            rows = plain_array(y)
            binary = rows is not None and rows.ndim == 2 and set(rows.ravel().tolist()) <= {0, 1}
            return rows if binary else None
        names = y.tolist() if type(y) is np.ndarray else y
        try:
            return np.array([self._indices[n] for n in names]) if type(names) is list else None
        except (KeyError, TypeError):
            return None

    def are(self, classes: Data) -> bool:
        """Whether `classes` lists exactly these, in order."""
        return bool(np.asarray(classes).tolist() == self._names)

    def decide(self, outputs: Array) -> Array:
        """The most probable targets."""
        if self.activation == "softmax":
            return outputs.argmax(1)  # type: ignore[no-any-return]
        if self.multilabel:
            return (outputs > 0.5).astype(np.intp)
        threshold = 0.5 if len(self._names) == 2 else np.inf  # a lone class always wins
        return (outputs[:, 0] > threshold).astype(np.intp)

    def decode(self, targets: Array) -> Data:
        if not self.multilabel:
            return self.classes[targets]
        return csr_matrix(targets) if self._sparse else targets

    def weigh(self, class_weight: Any, targets: Array, weights: Array | None) -> Array:
        """Each row's class weight. Balanced classes have equal totals, `weights` included."""
        if self.multilabel:
            raise ValueError("expected no class_weight with multilabel y: use sample_weight")
        totals = np.bincount(targets, weights, len(self._names))
        return np.take(class_weights(class_weight, self._names, totals), targets)


def class_weights(given: Any, classes: list[Any], totals: Array) -> Array:
    """Each class's weight for a `class_weight`, from the total weight of its rows."""
    if given == "balanced":
        present = totals != 0
        return np.where(present, totals[present].mean() / np.where(present, totals, 1), 0)
    if not isinstance(given := {} if given is None else given, dict):
        raise ValueError(f"expected class_weight to be 'balanced' or a dict; got {given!r}")
    # A fold of a cross-validation may lack a class, so a spare key alone is no mistake.
    if given.keys() - classes and classes - given.keys():
        raise ValueError(f"expected class_weight keys from {classes}; got {list(given)}")
    weights = np.array([given.get(label, 1) for label in classes], np.float64)
    if not 0 <= weights.min() <= weights.max() < np.inf:
        raise ValueError(f"expected finite class weights of at least 0; got {given}")
    return weights
