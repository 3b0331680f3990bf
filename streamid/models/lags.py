"""How a window is boiled down to a few features per input: fixed bands, or a response learned from the labs."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import log_ndtr, softmax

from streamid.models.contract import Floats

_GAIN_SIZES = np.array([0.05, 0.2, 0.6, 2.0])  # the prior on a standardised gain is a mixture of these deviations


def tips(lags: int, ratio: float) -> Floats:
    """The lags that bands centre on, from the newest row to the oldest, each about `ratio` times the last."""
    found = [0]
    while found[-1] < lags - 1:
        found.append(min(max(found[-1] + 1, round((found[-1] + 1) * ratio) - 1), lags - 1))
    return np.array(found, dtype=np.float64)


@lru_cache(maxsize=32)
def triangles(lags: int, ratio: float) -> Floats:
    """Bands of unit area that each reach to their neighbours' tips, and so add up to any broken line."""
    centres = tips(lags, ratio)
    bands = np.array([np.interp(np.arange(lags), centres, tip) for tip in np.eye(len(centres))])
    return bands / bands.sum(axis=1, keepdims=True)


@lru_cache(maxsize=32)
def gamma_filters(lags: int, ratio: float) -> Floats:
    """The impulse responses of two equal lags in series."""
    age = np.arange(lags) + 0.5
    bands = age * np.exp(-np.minimum(2 * age / (tips(lags, ratio)[:, None] + 0.1), 60))
    return bands / bands.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Shapes:
    """Every candidate response of a dead time followed by a first-order lag. Times are in rows."""

    responses: Floats  # (shapes, lags): impulse responses of unit gain
    dead_times: Floats
    settling_times: Floats  # to within 5% of the end
    log_prior: Floats


@lru_cache(maxsize=8)
def shapes(lags: int) -> Shapes:
    delays = [0]
    while (later := delays[-1] + max(1, round(delays[-1] * 0.04))) < lags:
        delays.append(later)
    constants = [1e-3, *(0.6 * 1.5**k for k in range(16))]
    pairs = [(d, t, w) for d, w in zip(delays, np.diff([*delays, lags]), strict=True) for t in constants]
    delay, constant, width = np.array([pair for pair in pairs if pair[0] + 1.5 * pair[1] < lags - 0.2]).T
    since = np.arange(lags) - delay[:, None]
    responses = np.exp(-np.maximum(since, 0) / constant[:, None]) * (since >= 0)
    responses /= responses.sum(axis=1, keepdims=True)
    prior = width / (1 + delay + constant) ** 1.0 * np.where(delay == 0, 4, 1) * np.where(constant < 0.1, 2, 1)
    settling = (responses.cumsum(axis=1) < 0.95).sum(axis=1).astype(np.float64)
    return Shapes(responses, delay, settling, np.log(prior / prior.sum()))


def weigh_shapes(
    z: Floats, values: Floats, factor: Floats, own_priors: Floats, bounds: list[tuple[float, float]]
) -> tuple[Floats, Floats]:
    """Each shape's probability and its gain, both (columns, shapes), with all the other columns allowed for.

    `factor` is the Cholesky factor of a linear model's covariance. Each column's own part in it, whose response has
    the covariance `own_priors[c].T @ own_priors[c]`, is taken out again (Woodbury) and one shape put in its place.
    `bounds` are those of the first columns' gains.
    """
    count, columns, lags = z.shape
    candidates = shapes(lags)
    whitened = solve_triangular(factor, z.reshape(count, -1), lower=True, check_finite=False)
    whitened = np.ascontiguousarray(whitened.T).reshape(columns, lags, count)
    information = whitened @ whitened.transpose(0, 2, 1)
    pull = whitened @ solve_triangular(factor, values, lower=True)
    shared = own_priors @ information
    rest = (1 + 1e-10) * np.eye(own_priors.shape[1]) - shared @ own_priors.transpose(0, 2, 1)
    back = np.linalg.solve(rest, shared).transpose(0, 2, 1)
    information += back @ shared
    pull += (back @ (own_priors @ pull[:, :, None]))[:, :, 0]
    sharpness = np.maximum(np.einsum("csl,sl->cs", candidates.responses @ information, candidates.responses), 0)
    variances = 1 / (sharpness + _GAIN_SIZES[:, None, None] ** -2)
    gains = variances * (pull @ candidates.responses.T)
    support = (gains**2 / variances + np.log(variances)) / 2 - np.log(_GAIN_SIZES)[:, None, None]
    for c, (low, high) in enumerate(bounds):
        support[:, c] += _log_mass(gains[:, c], np.sqrt(variances[:, c]), low, high)
        gains[:, c] = np.clip(gains[:, c], low, high)
    prior = candidates.log_prior
    for _ in range(2):  # inputs tend to share their dynamics
        posterior = softmax(support + prior, axis=(0, 2))
        chances = posterior.sum(axis=0)
        prior = np.log((chances.sum(axis=0) - chances).clip(0) + columns * np.exp(candidates.log_prior))
    return chances, (posterior * gains).sum(axis=0) / (chances + 1e-300)


def _log_mass(mean: Floats, deviation: Floats, low: float, high: float) -> Floats:
    """About the log probability of [low, high]: that of the nearer side."""
    return np.minimum(log_ndtr((high - mean) / deviation), log_ndtr((mean - low) / deviation))
