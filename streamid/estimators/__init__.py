"""Both methods as scikit-learn estimators."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError(
        "streamid's estimators need scikit-learn, which is the extra `sklearn`: install 'streamid[sklearn]'"
    )

from streamid.estimators.projection import ProjectionRegressor
from streamid.estimators.tmodel import TModelRegressor

__all__ = ["ProjectionRegressor", "TModelRegressor"]
