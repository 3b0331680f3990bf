"""A Gaussian process over lag features and time, grown one lab at a time.

With G the dot product of two labs' linearly weighted features, H that of their kernel-weighted ones, and r the
distance that goes with H, two standardised results have the covariance

    1 + G·(linear + gain drift(Δt)) + kernel·Matérn-3/2(r) + quadratic·H² + bias drift(Δt) + noise

Each drift term is Re(amplitude·e^(−rate·|Δt|)) with complex numbers, which covers rough, smooth and swinging drift.
The Cholesky factor grows by rows, so adding labs one by one and rebuilding give the same bits.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from streamid.models.contract import Floats

Complexes = NDArray[np.complex128]
Singles = NDArray[np.float32]
LINEAR, KERNEL, QUADRATIC, NOISE = range(4)
OUTLIER = 3.0  # deviations
_SUMS = {"reassoc", "contract"}


@dataclass(frozen=True)
class Covariance:
    variances: Floats  # by LINEAR, KERNEL, QUADRATIC, NOISE
    weights: Floats  # (2, features), squared: for G and for H
    drifts: Complexes  # (terms, 2): amplitude and rate. The first is the gains' drift, the others the bias's


class Process:
    def __init__(self, covariance: Covariance, basis: Floats, capacity: int) -> None:
        """`basis` is (columns, features per column, lags), or (1, ...) for one that all columns share."""
        self.covariance, self.basis, self.count = covariance, basis, 0
        self.features = np.empty((capacity, covariance.weights.shape[1]), np.float32)
        self.times = np.empty(capacity)
        self.decays = np.empty((len(covariance.drifts), capacity), np.complex128)  # from the lab before
        self.factor = np.empty(capacity * (capacity + 1) // 2)  # the rows of the lower triangle
        self.whitened = np.empty(capacity)  # the results, solved by the factor
        self._arrays = (basis, covariance.variances, covariance.weights, covariance.drifts)
        self._arrays += (self.features, self.times, self.decays, self.factor)

    def extend(self, keep: int, z: Floats, doubt: Floats, times: Floats, values: Floats, noise: Floats) -> None:
        """Keep the first labs and add these after them, in time order."""
        _extend(*self._arrays, self.whitened, keep, z, doubt, times, values, noise)
        self.count = keep + len(times)

    def dense_factor(self) -> Floats:
        factor = np.zeros((self.count, self.count))
        factor[np.tri(self.count, dtype=bool)] = self.factor[: self.count * (self.count + 1) // 2]
        np.fill_diagonal(factor, 1 / factor.diagonal())
        return factor

    def whiten(self, columns: Floats) -> Floats:
        """L⁻¹ applied to each row of (rows, labs)."""
        return _whiten(self.factor, columns)

    def dual(self, whitened: Floats) -> Floats:
        """L⁻ᵀ applied to it: each lab's weight in a forecast."""
        return _dual(self.factor, whitened)

    def predict(self, dual: Floats, z: Floats, doubt: Floats, times: Floats, with_variance: bool) -> Floats:
        """(3, ticks): the mean, the variance of a lab result, and the part of the mean that is bias drift."""
        return _predict(*self._arrays, dual, z, doubt, times, with_variance)

    def drift(self, dual: Floats, times: Floats) -> Floats:
        """The bias drift at these times."""
        return _drift(self.covariance.drifts, self.times, self.decays, dual, times)


@njit(cache=True, nogil=True, fastmath=_SUMS)
def project(basis: Floats, z: Floats, features: Floats) -> None:
    per_column = basis.shape[1]
    for c in range(len(z)):
        own = c if len(basis) > 1 else 0
        for b in range(per_column):
            total = 0.0
            for lag in range(z.shape[1]):
                total += basis[own, b, lag] * z[c, lag]
            features[c * per_column + b] = total


@njit(cache=True, nogil=True, fastmath=_SUMS)
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(b)):
        total += a[j] * b[j]
    return total


@njit(cache=True, nogil=True, fastmath=_SUMS)
def _forward(factor: Floats, column: Floats) -> None:
    start = 0
    for i in range(len(column)):
        row, total = factor[start : start + i + 1], 0.0
        for j in range(i):
            total += row[j] * column[j]
        column[i] = (column[i] - total) * row[i]  # the diagonal is kept inverted
        start += i + 1


@njit(cache=True, nogil=True)
def _whiten(factor: Floats, columns: Floats) -> Floats:
    whitened = columns.copy()
    for i in range(len(whitened)):
        _forward(factor, whitened[i])
    return whitened


@njit(cache=True, nogil=True)
def _dual(factor: Floats, whitened: Floats) -> Floats:
    dual = whitened.copy()
    for i in range(len(dual) - 1, -1, -1):
        row = factor[i * (i + 1) // 2 :]
        weight = dual[i] = dual[i] * row[i]
        for j in range(i):
            dual[j] -= row[j] * weight
    return dual


@njit(cache=True, nogil=True)
def _add_drift(term: Complexes, times: Floats, decays: Complexes, time: float, row: Floats) -> None:
    """Add one drift term's covariance with each lab, walking outward from `time` by the stored decays."""
    count = after = len(row)
    while after and times[after - 1] > time:
        after -= 1
    if after:
        share = term[0] * np.exp(-term[1] * (time - times[after - 1]))
        for j in range(after - 1, -1, -1):
            if abs(share.real) + abs(share.imag) < 1e-18:
                break
            row[j] += share.real
            share *= decays[j]
    if after < count:
        share = term[0] * np.exp(-term[1] * (times[after] - time))
        for j in range(after, count):
            if abs(share.real) + abs(share.imag) < 1e-18:
                break
            row[j] += share.real
            if j + 1 < count:
                share *= decays[j + 1]


@njit(cache=True, nogil=True)
def _drift(drifts: Complexes, times: Floats, decays: Complexes, dual: Floats, at: Floats) -> Floats:
    drift, row = np.empty(len(at)), np.empty(len(dual))
    for i in range(len(at)):
        row.fill(0.0)
        for term in range(1, len(drifts)):
            _add_drift(drifts[term], times, decays[term], at[i], row)
        drift[i] = _dot(row, dual)
    return drift


@njit(cache=True, nogil=True, fastmath=_SUMS)
def _covariances(
    variances: Floats,
    weights: Floats,
    drifts: Complexes,
    features: Singles,
    times: Floats,
    decays: Complexes,
    point: Floats,
    time: float,
    row: Floats,
    bias: Floats,
) -> float:
    """Fill `row` with the point's covariance with each lab and `bias` with its drift part. Returns its variance."""
    width = len(point)
    linear, kernel = np.empty(width), np.empty(width)
    for f in range(width):
        linear[f], kernel[f] = weights[0, f] * point[f], weights[1, f] * point[f]
    row.fill(variances[LINEAR])
    bias.fill(0.0)
    _add_drift(drifts[0], times, decays[0], time, row)
    own = 1 + _dot(linear, point) * (variances[LINEAR] + drifts[0, 0].real)
    own += variances[KERNEL] + variances[QUADRATIC] * _dot(kernel, point) ** 2
    for term in range(1, len(drifts)):
        _add_drift(drifts[term], times, decays[term], time, bias)
        own += drifts[term, 0].real
    for j in range(len(row)):
        g = h = squared = 0.0
        if variances[KERNEL] > 0:
            for f in range(width):
                x = np.float64(features[j, f])
                g += linear[f] * x
                h += kernel[f] * x
                squared += weights[1, f] * (x - point[f]) ** 2
            r = np.sqrt(3 * squared)
            row[j] = 1 + bias[j] + g * row[j] + variances[KERNEL] * (1 + r) * np.exp(-r) + variances[QUADRATIC] * h * h
        else:
            for f in range(width):
                g += linear[f] * features[j, f]
            row[j] = 1 + bias[j] + g * row[j]
    return own


@njit(cache=True, nogil=True)
def _noise(basis: Floats, variances: Floats, weights: Floats, doubt: Floats, scratch: Floats) -> float:
    """The lab's own noise, and what filled-in readings add to it."""
    flat = doubt.reshape(doubt.size)
    total = variances[NOISE]
    if _dot(flat, flat) > 0:
        project(basis, doubt, scratch)
        for f in range(len(scratch)):
            total += (variances[LINEAR] * weights[0, f] + variances[KERNEL] * weights[1, f]) * scratch[f] ** 2
    return total


@njit(cache=True, nogil=True)
def _extend(
    basis: Floats,
    variances: Floats,
    weights: Floats,
    drifts: Complexes,
    features: Singles,
    times: Floats,
    decays: Complexes,
    factor: Floats,
    whitened: Floats,
    keep: int,
    z: Floats,
    doubt: Floats,
    new_times: Floats,
    values: Floats,
    extra_noise: Floats,
) -> None:
    point, bias = np.empty(features.shape[1]), np.empty(keep + len(values))
    for new in range(len(values)):
        i = keep + new
        noise = _noise(basis, variances, weights, doubt[new], point) + extra_noise[new]
        project(basis, z[new], point)
        for f in range(len(point)):
            features[i, f] = point[f]
            point[f] = features[i, f]
        times[i] = new_times[new]
        for term in range(len(drifts)):
            decays[term, i] = np.exp(-drifts[term, 1] * (times[i] - times[i - 1])) if i else 0.0
        start = i * (i + 1) // 2
        row = factor[start : start + i]
        own = _covariances(variances, weights, drifts, features, times, decays, point, times[i], row, bias[:i])
        _forward(factor, row)
        variance = max(own - _dot(row, row), 0.0) + noise
        miss = values[new] - _dot(whitened, row)
        # A wild result counts as one that is just believable, unless the one before missed to the same side.
        wild = miss * miss > OUTLIER**2 * variance
        if wild and not (i and whitened[i - 1] * np.sign(miss) > 0.9 * OUTLIER):
            variance = (miss / OUTLIER) ** 2
        factor[start + i] = 1 / np.sqrt(variance)
        whitened[i] = miss * factor[start + i]


@njit(cache=True, nogil=True)
def _predict(
    basis: Floats,
    variances: Floats,
    weights: Floats,
    drifts: Complexes,
    features: Singles,
    times: Floats,
    decays: Complexes,
    factor: Floats,
    dual: Floats,
    z: Floats,
    doubt: Floats,
    at: Floats,
    with_variance: bool,
) -> Floats:
    result = np.zeros((3, len(at)))
    point, row, bias = np.empty(features.shape[1]), np.empty(len(dual)), np.empty(len(dual))
    for i in range(len(at)):
        project(basis, z[i], point)
        own = _covariances(variances, weights, drifts, features, times, decays, point, at[i], row, bias)
        result[0, i], result[2, i] = _dot(row, dual), _dot(bias, dual)
        if with_variance:
            _forward(factor, row)
            result[1, i] = max(own - _dot(row, row), 0.0) + _noise(basis, variances, weights, doubt[i], point)
    return result
