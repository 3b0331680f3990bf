"""States in which the forecasts have failed, such as the rare peaks of an impurity.

A robust model takes a few far results for outliers, and is then as sure and as wrong the next time. So a forest is
grown to tell the samples that were a surprise from the others. If they lie at random, it finds almost nowhere.
A surprise is *open* until several later results of its level have been forecast well.
"""

import numpy as np

from streamid.models.contract import Floats
from streamid.models.nearby.forest import Forest
from streamid.models.samples import Series

TREES = 12
TRIED = 48  # splits at each node: many, since few samples must show the way
LEAST_CHANCE = 0.2  # of a surprise: twice the share of misses that an interval allows
LEAST_SURPRISE = 0.25  # of the results' standard deviation: with an exact lab, smaller ones are rounding
CLOSING_LABS = 3


def open_surprises(series: Series, scale: float) -> tuple[Floats, int]:
    """By sample, its surprise if that is open and 0 otherwise; and the count of samples at which that last changed."""
    sizes = np.where(series.surprises > LEAST_SURPRISE * scale, series.surprises, 0.0)
    places = np.flatnonzero(sizes)[:, None]
    if not len(places):
        return sizes, 0
    is_alike = abs(series.values - series.values[places]) < sizes[places] / 2
    closing = np.cumsum(is_alike & (sizes == 0) & (np.arange(len(sizes)) > places), axis=1) >= CLOSING_LABS
    sizes[places[closing[:, -1]]] = 0.0
    return sizes, 1 + int(max(places.max(), closing.argmax(axis=1).max()))


class BlindSpots:
    """Of one output, while the same surprises are open."""

    def __init__(self, features: Floats, surprises: Floats, shares: Floats) -> None:
        """`shares` is as for a `Forest`. At least one sample must be a surprise."""
        is_surprise = (surprises > 0).astype(np.float64)
        self._size = float(np.median(surprises[surprises > 0]))
        self._forest = Forest(features, is_surprise, shares, TREES, TRIED)
        self._forest.add(features, is_surprise)

    def add_hits(self, features: Floats) -> None:
        self._forest.add(features, np.zeros(len(features)))

    def surprise(self, features: Floats) -> Floats:
        """By point: the usual size of a surprise if one is likely, and 0 otherwise."""
        return np.where(self._forest.predict(features) >= LEAST_CHANCE, self._size, 0.0)
