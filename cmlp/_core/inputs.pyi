from typing import Any

import numpy as np

from cmlp._base.types import Array

STRAIGHT: int
SOFT: int
GAP: int
LEVEL: int
ENTRY: np.dtype[Any]

def expand(values: Array, plan: Array) -> Array: ...
