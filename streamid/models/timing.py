"""When samples were really taken, by expectation maximisation (Dempster, Laird and Rubin 1977).

Each sample has a window for each of several times around its stated one, and only one of them is true. Two steps are
repeated. A ridge regression with a drifting bias is fitted to all the windows, each weighted by its chance. Then each
time gets a new chance, by how well its window forecasts the result when that sample is left out of the fit. How often
each offset occurs is learned too, so stated times that are exact stay so.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from streamid.models.contract import Floats

ROUNDS = 40
BAND_RATIO = 1.5  # from one band of rows to the next
DRIFT_OVER = 8.0  # samples on each side
LEAST_NOISE = 0.02  # of the results' standard deviation


class Timings(NamedTuple):
    """By sample."""

    chances: Floats  # (samples, times)
    variances: Floats  # what is still unknown about the time adds this to the result's variance


def infer_times(windows: Floats, values: Floats) -> Timings:
    """`windows` is (samples, times, lags, inputs), oldest sample first. A time that is all NaN is ruled out."""
    from scipy.ndimage import gaussian_filter1d  # slow to import, and few plants come here

    is_possible = ~np.isnan(windows[:, :, 0]).all(axis=2)
    scale = values.std() or 1.0
    y = (values - values.mean()) / scale
    x = _features(windows)
    samples, times, count = x.shape
    rows = x.reshape(-1, count)
    chances = softmax(np.where(is_possible, 0.0, -1e9), axis=1)
    noise = 1.0
    bias = np.zeros(samples)
    for _ in range(ROUNDS):
        inverse = np.linalg.inv((rows.T * chances.ravel()) @ rows + noise * count * np.eye(count))
        expected = np.einsum("st,stf->sf", chances, x)
        gains = inverse @ (expected.T @ (y - bias))
        levers = expected @ inverse
        left_out = (y - bias - expected @ gains) / (1 - (levers * expected).sum(axis=1))
        forecasts = np.einsum("stf,sf->st", x, gains - levers * left_out[:, None])
        squares = ((y - bias)[:, None] - forecasts) ** 2
        frequency = (chances.sum(axis=0) + 1 / times) / (samples + 1)
        chances = softmax(np.where(is_possible, np.log(frequency) - squares / (2 * noise), -1e9), axis=1)
        noise = max((chances * squares).sum() / samples, LEAST_NOISE**2)
        means = (chances * forecasts).sum(axis=1)
        bias = gaussian_filter1d(y - means, DRIFT_OVER, mode="reflect")
    return Timings(chances, scale**2 * (chances * (forecasts - means[:, None]) ** 2).sum(axis=1))


def expected_window(stated: Floats, shifted: Floats, chances: Floats, categories: tuple[int, ...]) -> Floats:
    """`shifted` is (times, lags, inputs). Grades, and cells that a likely time lacks, stay as at the stated time."""
    is_likely = chances > 0
    window = np.tensordot(chances[is_likely], shifted[is_likely], axes=1)
    window[:, categories] = np.nan
    return np.where(np.isnan(window), stated, window)


def _features(windows: Floats) -> Floats:
    """(samples, times, features): each input's standardised mean over bands of rows."""
    is_read = np.isfinite(windows)
    counts = np.maximum(is_read.sum(axis=(0, 1, 2)), 1)
    centred = np.where(is_read, windows - np.where(is_read, windows, 0).sum(axis=(0, 1, 2)) / counts, 0)
    z = centred / np.maximum(np.sqrt((centred**2).sum(axis=(0, 1, 2)) / counts), 1e-100)
    starts = np.unique((BAND_RATIO ** np.arange(20)).astype(int) - 1)
    starts = starts[starts < z.shape[2]]
    bands = np.add.reduceat(z, starts, axis=2) / np.diff(starts, append=z.shape[2])[:, None]
    return bands.reshape(*z.shape[:2], -1)
