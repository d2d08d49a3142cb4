from collections.abc import Callable, Hashable, Mapping
from typing import Any, final

COUNT: int
FLAG: int
NO_FLAG: int

@final
class Stream:
    def __init__(self, scale: str | None, max_features: int) -> None: ...
    def __setstate__(self, state: dict[str, Any]) -> None: ...
    @property
    def network(self) -> Any: ...
    @property
    def numbers(self) -> dict[Hashable, int]: ...
    @property
    def categories(self) -> dict[Hashable, int]: ...
    def learn(
        self,
        x: Mapping[Any, Any],
        target: float,
        weight: float,
        outputs: int,
        new_network: Callable[[int, int], Any],
    ) -> None: ...
    def predict(self, x: Mapping[Any, Any]) -> list[float]: ...
    def probabilities(self, x: Mapping[Any, Any], labels: dict[Any, int]) -> dict[Any, float]: ...
