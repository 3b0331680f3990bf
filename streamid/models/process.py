"""A Gaussian process over lag features and time, grown one lab at a time.

With G the dot product of two labs' linearly weighted features, H that of their kernel-weighted ones, and r the
distance that goes with H, two standardised results have the covariance

    1 + G·(linear + gain drift(Δt)) + kernel·Matérn-3/2(r) + quadratic·H² + bias drift(Δt) + jumps + noise

Each drift term is Re(amplitude·e^(−rate·|Δt|)) with complex numbers, which covers rough, smooth and swinging drift.
A jump is a free step in the bias, allowed wherever several labs in a row have missed to one side.
The Cholesky factor grows by rows, so adding labs one by one and rebuilding give the same bits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

from streamid.models.contract import Floats

Complexes = NDArray[np.complex128]
Singles = NDArray[np.float32]
LINEAR, KERNEL, QUADRATIC, NOISE = range(4)
OUTLIER = 4.0  # deviations: a wilder result counts as one that is just this far off
JUMP = 4.2  # deviations of the mean of a run of misses
MOST_COUNTED = 2.8  # of each of them, so that a run takes three labs: two spikes in a row are not rare
LONGEST_RUN = 8
_TIME, _JUMPS, _WHITENED, _EXTRA_NOISE, _MISS, _OWN_H, _VALUE = range(7)
# Reordering is allowed only where the inner loops store nothing. Elsewhere the compiler would choose between two
# orders at run time, by the arrays' addresses, and equal inputs would no longer give equal bits.
_summing = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
_compiled = njit(cache=True, nogil=True, error_model="numpy")


@dataclass(frozen=True)
class Covariance:
    variances: Floats  # by LINEAR, KERNEL, QUADRATIC, NOISE
    weights: Floats  # (2, features), squared: for G and for H
    drifts: Complexes  # (terms, 2): amplitude and rate. The first is the gains' drift, the others the bias's

    def sensitivities(self) -> Floats:
        """(2, features): the variance that a unit of doubt about a feature adds to a result, by G and by H."""
        return self.variances[[LINEAR, KERNEL], None] * self.weights


class Process:
    def __init__(self, covariance: Covariance, capacity: int) -> None:
        self.covariance, self.capacity, self.count = covariance, capacity, 0
        self._features = np.empty((capacity, covariance.weights.shape[1]), np.float32)
        self._by_lab = np.empty((7, capacity))
        self._decays = np.empty((len(covariance.drifts), capacity), np.complex128)  # since the lab before
        self._arrays = (*vars(covariance).values(), self._features, self._by_lab, self._decays)

    @cached_property
    def _factor(self) -> Floats:
        """Its rows, with the diagonal inverted."""
        factor = np.empty(self.capacity * (self.capacity + 1) // 2)
        _extend(*self._arrays, factor, 0, self.count)
        return factor

    def release(self) -> None:
        """Frees the factor, which the mean does not need. It is worked out again, to the bit, when something does."""
        vars(self).pop("_factor", None)

    @property
    def features(self) -> Singles:
        return self._features[: self.count]

    @property
    def whitened(self) -> Floats:
        """The results solved by the factor: each one's miss, in deviations, given those before it."""
        return self._by_lab[_WHITENED, : self.count]

    @property
    def jumps(self) -> Floats:
        """The variance of all the jumps up to each lab."""
        return self._by_lab[_JUMPS, : self.count]

    def usual_variance(self) -> float:
        """Of the newest results, each given those before it."""
        rows = np.arange(max(0, self.count - 15), self.count)
        return float(np.sort(self._factor[rows * (rows + 3) // 2])[len(rows) // 2] ** -2)

    def extend(self, keep: int, points: Floats, times: Floats, values: Floats, noise: Floats) -> None:
        """Keep the first labs and add these after them, in time order."""
        self.count = keep
        factor, self.count = self._factor, keep + len(times)
        self._features[keep : self.count] = points
        self._by_lab[_TIME, keep : self.count] = times
        self._by_lab[_VALUE, keep : self.count] = values
        self._by_lab[_EXTRA_NOISE, keep : self.count] = noise
        _extend(*self._arrays, factor, keep, self.count)

    def dense_factor(self) -> Floats:
        factor = np.zeros((self.count, self.count))
        factor[np.tri(self.count, dtype=bool)] = self._factor[: self.count * (self.count + 1) // 2]
        np.fill_diagonal(factor, 1 / factor.diagonal())
        return factor

    def whiten(self, rows: Floats) -> Floats:
        """L⁻¹ applied to each of (rows, labs)."""
        whitened = np.array(rows, order="C")
        for row in whitened:
            _forward(self._factor, row)
        return whitened

    def dual(self, whitened: Floats) -> Floats:
        """L⁻ᵀ applied to it: each lab's weight in a forecast."""
        dual = whitened.copy()
        _backward(self._factor, dual)
        return dual

    def predict(self, dual: Floats, points: Floats, times: Floats, with_variance: bool, result: Floats) -> None:
        """Fill (3, ticks) with the mean, the variance of a lab result, and the part of the mean that is bias."""
        _predict(
            *self._arrays, self._factor if with_variance else np.empty(0), dual, points, times, with_variance, result
        )

    def drift(self, dual: Floats, times: Floats) -> Floats:
        """The bias, jumps included, at these rising times."""
        drift = np.zeros(len(times))
        _sum_drift(self.covariance.drifts, self._by_lab, self._decays, dual, times, drift)
        return drift


@_summing
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(b)):
        total += a[j] * b[j]
    return total


@_summing
def _forward(factor: Floats, column: Floats) -> None:
    start = 0
    for i in range(len(column)):
        row, total = factor[start:], 0.0
        for j in range(i):
            total += row[j] * column[j]
        column[i] = (column[i] - total) * row[i]
        start += i + 1


@_compiled
def _backward(factor: Floats, column: Floats) -> None:
    for i in range(len(column) - 1, -1, -1):
        row = factor[i * (i + 1) // 2 :]
        weight = column[i] = column[i] * row[i]
        for j in range(i):
            column[j] -= row[j] * weight


@_compiled
def _sum_drift(drifts: Complexes, by_lab: Floats, decays: Complexes, dual: Floats, at: Floats, drift: Floats) -> None:
    """One sweep over the labs each way, for times in rising order."""
    count, times = len(dual), by_lab[_TIME]
    ahead, jumped, j = 0.0, 0.0, 0
    for k in range(count):
        ahead += dual[k]
    for i in range(len(at)):
        while j < count and times[j] <= at[i]:
            jumped += (by_lab[_JUMPS, j] - (by_lab[_JUMPS, j - 1] if j else 0.0)) * ahead
            ahead -= dual[j]
            j += 1
        drift[i] = jumped
    for term in range(1, len(drifts)):
        amplitude, rate = drifts[term, 0], drifts[term, 1]
        carried, j = 0j, 0
        for i in range(len(at)):
            while j < count and times[j] <= at[i]:
                carried = carried * decays[term, j] + dual[j]
                j += 1
            if j:
                drift[i] += (amplitude * carried * np.exp(rate * (times[j - 1] - at[i]))).real
        carried, j = 0j, count
        for i in range(len(at) - 1, -1, -1):
            while j and times[j - 1] > at[i]:
                carried = dual[j - 1] + (carried * decays[term, j] if j < count else 0j)
                j -= 1
            if j < count:
                drift[i] += (amplitude * carried * np.exp(rate * (at[i] - times[j]))).real


@_summing
def _products(features: Singles, count: int, weighted: Floats, products: Floats) -> None:
    """G and H with each lab, given the point times each one's weights. Four labs at a time share the point's loads."""
    for j in range(0, count, 4):
        a, b = features[j], features[min(j + 1, count - 1)]
        c, d = features[min(j + 2, count - 1)], features[min(j + 3, count - 1)]
        ga = gb = gc = gd = ha = hb = hc = hd = 0.0
        for f in range(len(a)):
            g, h = weighted[0, f], weighted[1, f]
            ga, gb, gc, gd = ga + g * a[f], gb + g * b[f], gc + g * c[f], gd + g * d[f]
            ha, hb, hc, hd = ha + h * a[f], hb + h * b[f], hc + h * c[f], hd + h * d[f]
        products[0, j], products[0, j + 1], products[0, j + 2], products[0, j + 3] = ga, gb, gc, gd
        products[1, j], products[1, j + 1], products[1, j + 2], products[1, j + 3] = ha, hb, hc, hd


@_compiled
def _labs_before(by_lab: Floats, count: int, time: float) -> int:
    while count and by_lab[_TIME, count - 1] > time:
        count -= 1
    return count


@_compiled
def _carry(decays: Complexes, after: int, count: int, carried: Floats) -> None:
    """(terms, 2, labs): each lab's decay, real and imaginary, to the nearest lab on its side of a gap between two."""
    for term in range(len(decays)):
        for j, way in ((after - 1, -1), (after, 1)):
            share = 1 + 0j
            while 0 <= j < count:
                carried[term, 0, j], carried[term, 1, j] = share.real, share.imag
                is_gone = abs(share.real) + abs(share.imag) < 1e-18
                share = 0j if is_gone else share * decays[term, min(max(j, j + way), count - 1)]
                j += way


@_compiled
def _covariances(
    variances: Floats,
    weights: Floats,
    drifts: Complexes,
    features: Singles,
    by_lab: Floats,
    carried: Floats,
    after: int,
    point: Floats,
    time: float,
    row: Floats,
    bias: Floats,
) -> float:
    """Fill `row` with the point's covariance with each lab, and `bias` with that of its bias. Returns its variance."""
    count = len(row)
    jumps = by_lab[_JUMPS, after - 1] if after else 0.0
    for j in range(count):
        row[j], bias[j] = variances[LINEAR], min(by_lab[_JUMPS, j], jumps)
    own = 1 + jumps + variances[KERNEL]
    for term in range(len(drifts)):
        own += drifts[term, 0].real if term else 0.0
        for nearest, first, end in ((after - 1, 0, after), (after, after, count)):
            if first < end:
                share = drifts[term, 0] * np.exp(-drifts[term, 1] * abs(time - by_lab[_TIME, nearest]))
                target = (bias if term else row)[first:end]
                real, imaginary = carried[term, 0, first:end], carried[term, 1, first:end]
                for j in range(len(target)):
                    target[j] += share.real * real[j] - share.imag * imaginary[j]

    weighted, products = np.empty((2, len(point))), np.empty((2, count + 3))
    own_g = own_h = 0.0
    for f in range(len(point)):
        weighted[0, f], weighted[1, f] = weights[0, f] * point[f], weights[1, f] * point[f]
        own_g += weighted[0, f] * point[f]
        own_h += weighted[1, f] * point[f]
    _products(features, count, weighted, products)
    for j in range(count):
        row[j] = 1 + bias[j] + products[0, j] * row[j] + variances[QUADRATIC] * products[1, j] * products[1, j]
        if variances[KERNEL] > 0:
            r = np.sqrt(3 * max(own_h + by_lab[_OWN_H, j] - 2 * products[1, j], 0.0))
            row[j] += variances[KERNEL] * (1 + r) * np.exp(-min(r, 60.0))
    return own + own_g * (variances[LINEAR] + drifts[0, 0].real) + variances[QUADRATIC] * own_h * own_h


@_compiled
def _share_of_jump(by_lab: Floats, i: int, miss: float, deviation: float) -> float:
    """How much of lab i's miss is a jump: none unless it ends a run to one side, and no more than others bear out."""
    total, borne_out = min(max(miss / deviation, -MOST_COUNTED), MOST_COUNTED), 0.0
    for length in range(2, min(LONGEST_RUN, i) + 1):
        j = i - length + 1
        if by_lab[_JUMPS, j] > by_lab[_JUMPS, j - 1]:  # an upset often ends as suddenly as it began
            borne_out = -by_lab[_MISS, j] * np.sign(miss) if abs(miss) > OUTLIER * deviation else 0.0
            return min(borne_out / abs(miss), 1.0) if borne_out > 0 else 0.0
        total += min(max(by_lab[_WHITENED, j], -MOST_COUNTED), MOST_COUNTED)
        borne_out = max(borne_out, by_lab[_MISS, j] * np.sign(miss))
        if total * np.sign(miss) > JUMP * np.sqrt(length):
            return min(borne_out / abs(miss), 1.0)
    return 0.0


@_compiled
def _extend(
    variances: Floats,
    weights: Floats,
    drifts: Complexes,
    features: Singles,
    by_lab: Floats,
    decays: Complexes,
    factor: Floats,
    first: int,
    count: int,
) -> None:
    point, bias, carried = np.empty(features.shape[1]), np.empty(count), np.empty((len(drifts), 2, count))
    for i in range(first, count):
        by_lab[_OWN_H, i] = 0.0
        for f in range(len(point)):
            point[f] = features[i, f]
            by_lab[_OWN_H, i] += weights[1, f] * point[f] * point[f]
        time, start = by_lab[_TIME, i], i * (i + 1) // 2
        for term in range(len(drifts)):
            decays[term, i] = np.exp(-drifts[term, 1] * (time - by_lab[_TIME, max(i - 1, 0)]))
        row = factor[start : start + i]
        _carry(decays, i, i, carried)
        own = _covariances(variances, weights, drifts, features, by_lab, carried, i, point, time, row, bias)
        _forward(factor, row)
        variance = max(own - _dot(row, row), 1e-12 * own) + variances[NOISE] + by_lab[_EXTRA_NOISE, i]
        miss = by_lab[_VALUE, i] - _dot(by_lab[_WHITENED], row)
        share = _share_of_jump(by_lab, i, miss, np.sqrt(variance))
        opened = miss * miss + variance if share > 0 else 0.0
        by_lab[_MISS, i], by_lab[_JUMPS, i] = miss, share * opened + (by_lab[_JUMPS, i - 1] if i else 0.0)
        factor[start + i] = 1 / np.sqrt(max(variance + opened, miss * miss / (OUTLIER * OUTLIER)))
        by_lab[_WHITENED, i] = miss * factor[start + i]


@_compiled
def _predict(
    variances: Floats,
    weights: Floats,
    drifts: Complexes,
    features: Singles,
    by_lab: Floats,
    decays: Complexes,
    factor: Floats,
    dual: Floats,
    points: Floats,
    at: Floats,
    with_variance: bool,
    result: Floats,
) -> None:
    row, bias, carried = np.empty(len(dual)), np.empty(len(dual)), np.empty((len(drifts), 2, len(dual)))
    after = len(dual) + 1
    for i in range(len(at)):
        before = _labs_before(by_lab, len(dual), at[i])
        if before != after:  # ticks in one gap share the decays
            after = before
            _carry(decays, after, len(dual), carried)
        own = _covariances(variances, weights, drifts, features, by_lab, carried, after, points[i], at[i], row, bias)
        result[0, i], result[1, i], result[2, i] = _dot(row, dual), 0.0, _dot(bias, dual)
        if with_variance:
            _forward(factor, row)
            result[1, i] = max(own - _dot(row, row), 0.0) + variances[NOISE]
