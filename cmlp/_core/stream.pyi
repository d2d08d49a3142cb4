from collections.abc import Callable, Hashable, Mapping
from typing import Any, final

@final
class Stream:
    def __init__(
        self, *, window: int, replay: int, replay_weight: float, imputes: bool, seed: int
    ) -> None: ...
    @property
    def network(self) -> Any: ...
    @property
    def columns(self) -> dict[Hashable, int]: ...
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
