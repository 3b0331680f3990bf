"""Guesses that the plant is stopped, for a model that has no `running` condition.

Several tags that were always well above zero at the labs are near zero now. One alone is more likely a failed sensor.
It is a guess, and the lab overrules it: once results show that the plant runs like this, those tags no longer count.
"""

from typing import Any

import numpy as np
from numba import njit

from streamid.engine.forecasts.evidence import CONFIRMING_LABS
from streamid.engine.forecasts.scores import Scorecard
from streamid.models.contract import Floats

FEWEST_LABS = 10
COLLAPSED = 0.05  # of a tag's usual level
FEWEST_COLLAPSED = 2


def steady_levels(recent: Scorecard) -> Floats:
    """By tag: its usual level, if it stays far above zero while the plant runs, and NaN for the others."""
    readings = recent.readings
    low, level, high = recent.ordered_readings[[len(readings) * tenths // 10 for tenths in (1, 5, 8)]]
    in_seeming_stops = readings[[point.forecast.seemed_stopped == 1 for point in recent.points]]
    runs_without = (~(abs(in_seeming_stops) >= COLLAPSED * level)).any(axis=0)
    return np.where((low > high / 2) & ~runs_without & (len(readings) >= FEWEST_LABS), level, np.nan)


def working_ranges(recent: Scorecard) -> tuple[Floats, Floats]:
    """By tag: a frozen reading below the first number or above the second is that of equipment that is shut off.

    That holds only once the newest labs were all sampled without the tag. Until then the range has no end.
    """
    readings = recent.readings
    ordered = recent.ordered_readings
    last = np.maximum(np.isfinite(ordered).sum(axis=0, keepdims=True) - 1, 0)
    low, high = (np.take_along_axis(ordered, last * tenths // 10, axis=0)[0] for tenths in (1, 9))
    is_done_without = np.isnan(readings[-CONFIRMING_LABS:]).all(axis=0) & (len(readings) >= FEWEST_LABS)
    lowest = np.where(low >= 0, np.maximum(low - (high - low), COLLAPSED * high), low - (high - low))
    lowest = np.nan_to_num(lowest, nan=np.inf)  # if no lab had it at all, any reading is outside
    return np.where(is_done_without, lowest, -np.inf), np.where(is_done_without, high + (high - low), np.inf)


@njit(cache=True)
def find_stops(findings: Any, raw: Floats, levels: Floats) -> None:
    """`raw` is (ticks, tags), and `findings` (ticks, outputs)."""
    steady = int(np.isfinite(levels).sum())
    for tick in range(len(raw)):
        collapsed = 0
        for column in range(len(levels)):
            collapsed += abs(raw[tick, column]) < COLLAPSED * levels[column]
        for output in range(findings.shape[1]):
            findings[tick, output].seems_stopped = collapsed >= max(1, min(FEWEST_COLLAPSED, steady))
