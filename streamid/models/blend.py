"""The candidates' weights and the interval's width, both from the errors of forecasts as they were issued."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from streamid.models.contract import TRACE_WIDTH, Floats

# A trace holds each candidate's forecast, then the blend's raw deviation, the blend, and the blend less its bias.
CANDIDATES = TRACE_WIDTH - 3
DEVIATION, VALUE, UNBIASED = range(CANDIDATES, TRACE_WIDTH)
REMEMBERED = 300  # labs
NINETY = 1.645  # deviations on each side of a normal 90% interval
FORGETTING = 0.99
TEMPER = 0.25  # a true likelihood would have 0.5, and drop all but the best candidate too soon
NEGLIGIBLE = 0.002
_PRIOR_MISSES = np.array([0.08, 0.23, 0.39, 0.55, 0.73, 0.93, 1.16, 1.44, 1.83, 2.6])  # normal deciles, a fifth wider


def weigh(traces: Floats, values: Floats, prior: Floats) -> Floats:
    """Each candidate's prior weight times a tempered likelihood of its recent misses."""
    blended = np.abs(values - traces[:, VALUE])
    scale = np.maximum(traces[:, DEVIATION], blended / 2.5)  # so that one wild result does not decide
    judged = np.flatnonzero(scale > 0)
    misses = np.abs(values[judged, None] - traces[judged, :CANDIDATES])
    misses = np.where(np.isnan(misses), 1.5 * blended[judged, None], misses)
    recency = FORGETTING ** np.arange(len(judged))[::-1]
    losses = recency @ np.minimum(misses / scale[judged, None], 8) ** 2 + 1e-30
    weights = prior * np.minimum(losses[prior > 0].min() / losses, 1) ** (TEMPER * recency.sum())
    weights[weights < NEGLIGIBLE * weights.sum()] = 0
    return weights / weights.sum()


def calibrate(traces: Floats, values: Floats) -> float:
    """How many deviations hold nine results in ten: a quantile of the recent misses, the newest counting most."""
    judged = traces[:, DEVIATION] > 0
    misses = np.abs(values[judged] - traces[judged, VALUE]) / traces[judged, DEVIATION]
    weights = np.append(0.985 ** np.arange(len(misses))[::-1], np.full(len(_PRIOR_MISSES), 0.5))
    misses = np.append(misses, _PRIOR_MISSES)
    order = np.argsort(misses, kind="stable")
    middle, wide = np.interp([0.6, 0.9], np.cumsum(weights[order]) / (weights.sum() + 0.5), misses[order])
    return float(min(wide, 4 * middle))  # a burst of huge misses, as after a jump, says little about the next lab


@njit(cache=True, nogil=True, error_model="numpy")
def combine(
    variants: Floats,
    members: Floats,
    weights: Floats,
    distance: Floats,
    new_grade: NDArray[np.bool_],
    settings: Floats,
    figures: Floats,
    trace: Floats,
) -> None:
    """Fill `figures` (4, ticks) with the value, the interval's ends and the bias, and `trace` (ticks, TRACE_WIDTH)."""
    width, scale, least_reach = settings[0], settings[1], settings[2]
    low, high, members_bias = settings[3], settings[4], settings[5]
    first_member = CANDIDATES - len(members)
    for i in range(len(distance)):
        value, bias, variance = 0.0, members_bias, 0.0
        for c in range(CANDIDATES):
            own = np.nan
            if c < len(variants):
                own = variants[c, 0, i]
                bias += weights[c] * variants[c, 2, i]
                variance += variants[c, 1, i] * variants[c, 1, i]
            elif c >= first_member and abs(members[c - first_member, i]) < np.inf:
                own = members[c - first_member, i]
            trace[i, c] = own
            value += weights[c] * (own if own == own else variants[0, 0, i])
        for c in range(len(variants)):  # where they disagree, something is unknown
            variance += weights[c] * (trace[i, c] - value) * (trace[i, c] - value)
        unknown = scale * (min(2 * distance[i], 1.5) + (0.7 if new_grade[i] else 0.0))
        reach = max(np.hypot(width * np.sqrt(variance), NINETY * unknown), least_reach)
        trace[i, UNBIASED] = value - bias
        value = min(max(value, low), high)
        figures[0, i], figures[3, i] = value, bias
        figures[1, i], figures[2, i] = max(value - reach, low), min(value + reach, high)
        trace[i, DEVIATION], trace[i, VALUE] = np.sqrt(variance + unknown * unknown), value
