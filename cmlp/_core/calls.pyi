from typing import Any, Literal, final

from cmlp._base.types import Array, Data
from cmlp._core.model import Model

@final
class Dataset:
    @property
    def rows(self) -> int: ...
    @property
    def names(self) -> tuple[str, ...] | None: ...
    @property
    def given(self) -> tuple[Any, Any, Any]: ...
    def select(self, rows: Data) -> Dataset: ...

class Core(Model):
    def step(
        self, x: Data, y: Data, *, sample_weight: Data | None = None, out: Array | None = None
    ) -> float: ...
    def partial_fit(
        self,
        X: Data,
        y: Data,
        *,
        batch_size: int | Literal["full"] = 1,
        sample_weight: Data | None = None,
        rows: Data | None = None,
        out: Array | None = None,
    ) -> float: ...
    def backward(self, X: Data, output_gradient: Data, *, update: bool = True) -> Any: ...
    def predict(self, X: Data, *, out: Array | None = None) -> Array: ...
    def _transform(self, X: Data, depth: int) -> Array: ...
    def _input_gradient(self, X: Data, output: int) -> Array: ...
    def _dataset(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None,
        for_training: bool,
        names: tuple[str, ...] | None = None,
    ) -> Dataset: ...
    def _evaluate(self, dataset: Dataset, with_gradient: bool) -> tuple[float, Array]: ...
    def _row_losses(self, dataset: Dataset) -> Array: ...
    def _fit_epoch(
        self,
        dataset: Dataset,
        batch: int,
        shuffle: bool,
        multiplier: float,
        scaler_rows: Dataset | None,
    ) -> float: ...
    def _fit_input_scaler(self, X: Data) -> int: ...
