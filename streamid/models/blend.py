"""Weights for the forecasters and the width of the interval, both from the errors of forecasts as they were issued."""

import numpy as np
from numba import njit

from streamid.models.contract import TRACE_WIDTH, Floats

# A trace holds each candidate's forecast, then the blend's raw deviation, the blend, and the blend less its bias.
CANDIDATES = TRACE_WIDTH - 3
DEVIATION, VALUE, UNBIASED = range(CANDIDATES, TRACE_WIDTH)
REMEMBERED = 300
COVERAGE = 0.9
FORGET, SHARP = 0.99, 0.25


@njit(cache=True, nogil=True)
def weigh(traces: Floats, values: Floats, prior: Floats) -> Floats:
    """Each candidate's prior weight times a tempered likelihood of its recent misses."""
    losses, count = np.zeros(CANDIDATES), 0.0
    for i in range(len(values)):
        blended = abs(values[i] - traces[i, VALUE])
        scale = max(traces[i, DEVIATION], blended / 2.5)  # so that one wild result does not decide
        if not scale > 0 or not np.isfinite(blended):
            continue
        count = count * FORGET + 1
        for c in range(CANDIDATES):
            miss = abs(values[i] - traces[i, c]) if np.isfinite(traces[i, c]) else 1.5 * blended
            losses[c] = losses[c] * FORGET + min(miss / scale, 8.0) ** 2
    weights = np.zeros(CANDIDATES)
    best = np.inf
    for c in range(CANDIDATES):
        if prior[c] > 0:
            best = min(best, losses[c] + 1e-30)
    for c in range(CANDIDATES):
        if prior[c] > 0:
            weights[c] = prior[c] * (best / (losses[c] + 1e-30)) ** (SHARP * count)
    total = weights.sum()
    for c in range(CANDIDATES):
        weights[c] = weights[c] / total if weights[c] > 0.002 * total else 0.0
    return weights / weights.sum()


def calibrate(traces: Floats, values: Floats) -> float:
    """How many deviations hold nine results in ten: a quantile of the recent misses, the newest counting most."""
    misses = np.abs(values - traces[:, VALUE]) / np.where(traces[:, DEVIATION] > 0, traces[:, DEVIATION], np.nan)
    misses = misses[np.isfinite(misses)]
    weights = np.append(0.985 ** np.arange(len(misses))[::-1], np.full(len(_PRIOR_MISSES), 0.5))
    misses = np.append(misses, _PRIOR_MISSES)
    order = np.argsort(misses, kind="stable")
    shares = np.cumsum(weights[order]) / (weights.sum() + 0.5)
    return float(np.interp(COVERAGE, shares, misses[order]))


_PRIOR_MISSES = np.array([0.08, 0.23, 0.39, 0.55, 0.73, 0.93, 1.16, 1.44, 1.83, 2.6])  # deciles, a little wide


@njit(cache=True, nogil=True)
def combine(
    variants: Floats,
    members: Floats,
    weights: Floats,
    distance: Floats,
    new_grade: np.ndarray,
    settings: Floats,
    figures: Floats,
    trace: Floats,
) -> None:
    """Fill `figures` (4, ticks) with the value, the interval's ends and the bias, and `trace` (ticks, TRACE_WIDTH)."""
    width, scale, low, high = settings
    for i in range(len(distance)):
        trace[i] = np.nan
        for v in range(len(variants)):
            trace[i, v] = variants[v, 0, i]
        for m in range(len(members)):
            if np.isfinite(members[m, i]):
                trace[i, CANDIDATES - len(members) + m] = members[m, i]
        value = bias = variance = total = 0.0
        for c in range(CANDIDATES):
            if weights[c] > 0:
                value += weights[c] * (trace[i, c] if np.isfinite(trace[i, c]) else trace[i, 0])
        for v in range(len(variants)):
            share = weights[v] + 1e-3
            variance += share * variants[v, 1, i] ** 2
            total += share
            bias += weights[v] * variants[v, 2, i]
            variance += weights[v] * (trace[i, v] - value) ** 2
        deviation = np.sqrt(variance / total)
        unknown = scale * (min(2 * distance[i], 1.5) + 0.7 * new_grade[i])
        reach = np.hypot(width * deviation, 1.645 * unknown)
        trace[i, UNBIASED] = value - bias
        value = min(max(value, low), high)
        figures[0, i], figures[3, i] = value, bias
        figures[1, i], figures[2, i] = max(value - reach, low), min(value + reach, high)
        trace[i, DEVIATION], trace[i, VALUE] = np.hypot(deviation, unknown), value
