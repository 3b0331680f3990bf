"""The candidates' weights and the interval's width, both from the errors of forecasts as they were issued."""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import gammaln, softmax

from streamid.models.contract import TRACE_WIDTH, Floats, OutputDesign
from streamid.models.samples import Lab
from streamid.models.variants import VARIANTS

Flags = NDArray[np.bool_]

# A trace holds each candidate's forecast, then the blend's raw deviation, the blend, and the blend less its bias.
CANDIDATES = TRACE_WIDTH - 3
DEVIATION, VALUE, UNBIASED = range(CANDIDATES, TRACE_WIDTH)
REMEMBERED = 300  # labs
NINETY = 1.645  # deviations on each side of a normal 90% interval
FORGETTING = 0.975
TEMPER = 0.25  # a true likelihood would have 0.5, and settle on one mixture too soon
SHARES = 6  # mixtures are tried in sixths
NEGLIGIBLE = 0.005
LEASH = 3.0  # deviations: the members are less wary of wild labs and readings, and may not stray further
STRANGE, NEW_GRADE = 1.5, 0.7  # the most that each adds to the deviation, in deviations of the results
_PRIOR_MISSES = np.array([0.08, 0.23, 0.39, 0.55, 0.73, 0.93, 1.16, 1.44, 1.83, 2.6])  # normal deciles, a fifth wider


@cache
def _mixtures(prior: tuple[float, ...]) -> tuple[Floats, Floats]:
    """Every mixture of the candidates in use, and its log probability under a Dirichlet prior with this mean."""
    used = np.flatnonzero(prior)
    picks = combinations_with_replacement(used, SHARES)
    counts = np.array([np.bincount(pick, minlength=CANDIDATES) for pick in picks])
    concentration = np.array(prior)[used] / sum(prior)
    return counts / SHARES, (gammaln(counts[:, used] + concentration) - gammaln(counts[:, used] + 1)).sum(axis=1)


def weigh(traces: Floats, values: Floats, prior: tuple[float, ...]) -> Floats:
    """The mean of the mixtures, each by its prior and a tempered likelihood of the misses that it would have had."""
    mixtures, support = _mixtures(prior)
    blended = values - traces[:, VALUE]
    scale = np.maximum(traces[:, DEVIATION], np.abs(blended) / 4)  # so that one wild result does not decide
    judged = np.flatnonzero(scale > 0)
    misses = values[judged, None] - traces[judged, :CANDIDATES]
    misses = np.clip(np.where(np.isnan(misses), 1.5 * blended[judged, None], misses) / scale[judged, None], -12, 12)
    recency = FORGETTING ** np.arange(len(judged))[::-1]
    losses = (mixtures @ (misses.T * recency @ misses) * mixtures).sum(axis=1)
    weights = softmax(support - TEMPER * recency.sum() * np.log(np.maximum(losses, 1e-30))) @ mixtures
    weights[weights < NEGLIGIBLE] = 0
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


class Blend:
    """How one output's candidates are put together, as its labs so far suggest."""

    def __init__(self, spec: OutputDesign, labs: list[Lab], prior: tuple[float, ...], scale: float) -> None:
        recent = labs[max(2, len(labs) - REMEMBERED) :]  # the first two were forecast with no scale to go by
        traces = np.array([lab.trace for lab in recent]).reshape(-1, TRACE_WIDTH)
        values = np.array([lab.value for lab in recent])
        self.weights = weigh(traces, values, prior)
        self.leader = int(self.weights[: len(VARIANTS)].argmax())  # the variant whose deviation is worked out
        self.members_bias = 0.0
        leash = LEASH if prior[0] else np.inf
        least_reach = NINETY * spec.repeatability
        self._settings = np.array([calibrate(traces, values), least_reach, scale, leash, spec.low, spec.high])

    def combine(
        self, variants: Floats, members: Floats, distance: Floats, new_grade: Flags, figures: Floats, trace: Floats
    ) -> None:
        """Fill `figures` (4, ticks) with the value, the interval's ends and the bias, and `trace` (ticks, width)."""
        shared = self.weights, self.leader, self.members_bias, self._settings
        _combine(*shared, variants, members, distance, new_grade, figures, trace)


@njit(cache=True, nogil=True, error_model="numpy")
def _combine(
    weights: Floats,
    leader: int,
    members_bias: float,
    settings: Floats,
    variants: Floats,
    members: Floats,
    distance: Floats,
    new_grade: Flags,
    figures: Floats,
    trace: Floats,
) -> None:
    width, least_reach, scale = settings[0], settings[1], settings[2]
    leash, low, high = settings[3], settings[4], settings[5]
    first_member = CANDIDATES - len(members)
    for i in range(len(distance)):
        lead, deviation = variants[leader, 0, i], variants[leader, 1, i]
        value, bias, variance = 0.0, members_bias, deviation * deviation
        for c in range(CANDIDATES):
            own = np.nan
            if c < len(variants):
                own = variants[c, 0, i]
                bias += weights[c] * variants[c, 2, i]
            elif c >= first_member and abs(members[c - first_member, i]) < np.inf:
                own = min(max(members[c - first_member, i], lead - leash * deviation), lead + leash * deviation)
            trace[i, c] = own
            value += weights[c] * (own if own == own else lead)
        for c in range(len(variants)):  # where they disagree, something is unknown
            variance += weights[c] * (trace[i, c] - value) * (trace[i, c] - value)
        unknown = scale * (min(2 * distance[i], STRANGE) + (NEW_GRADE if new_grade[i] else 0.0))
        reach = max(np.hypot(width * np.sqrt(variance), NINETY * unknown), least_reach)
        trace[i, UNBIASED] = value - bias
        value = min(max(value, low), high)
        figures[0, i], figures[3, i] = value, bias
        figures[1, i], figures[2, i] = max(value - reach, low), min(value + reach, high)
        trace[i, DEVIATION], trace[i, VALUE] = np.sqrt(variance + unknown * unknown), value
