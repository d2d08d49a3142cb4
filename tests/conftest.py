import pytest
from hypothesis import HealthCheck, settings

from cmlp import _core

# The same examples on every run. The fixtures below only choose a kernel, so may be shared.
settings.register_profile(
    "cmlp",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("cmlp")


@pytest.fixture(params=["baseline", "avx2", "avx512"])
def isa(request, monkeypatch):
    """Each instruction set in turn, for the networks that the test makes or loads."""
    monkeypatch.setenv("CMLP_ISA", request.param)
    if _core.instruction_set() != request.param:
        pytest.skip(f"this CPU has no {request.param}")
    return request.param


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param
