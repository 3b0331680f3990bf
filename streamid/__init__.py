"""A soft sensor: plant readings and late lab results in, forecasts out."""

from importlib import import_module
from typing import Any

from streamid.kernel_cache import ensure_writable_cache, forget_stale_kernels

ensure_writable_cache()
forget_stale_kernels()

# Loaded on first use, so that the daemon never pays for scikit-learn, nor `--help` for Numba.
_HOMES = {
    "ProjectionRegressor": "streamid.estimators",
    "SoftSensor": "streamid.offline.notebook",
    "TModelRegressor": "streamid.estimators",
    "backtest": "streamid.offline.notebook",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamid' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
