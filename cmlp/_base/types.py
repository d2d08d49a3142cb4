"""Names for the types that cross the interface. Imported only by type checkers."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Data: TypeAlias = Any
"""Any real array-like; for inputs also a SciPy sparse matrix or an `{index: value}` dict."""
