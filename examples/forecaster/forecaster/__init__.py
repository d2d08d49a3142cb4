"""Forecasts a series with a float32 network that maps its last few values to the next one."""

from forecaster._forecast import forecast
from forecaster._learn import learn

__all__ = ["forecast", "learn"]
