"""The compiled loops of `process.py`, which has the equations.

The factor L is packed by rows: row i starts at i·(i + 1)/2, and its diagonal entry is stored inverted.

Two rules make it robust, and both act when a lab's row is added, so they never change an earlier row:

- An outlier's variance is raised until it is just OUTLIER standard deviations off.
- A run of innovations to one side opens a jump: the bias gets extra variance from that lab on.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from streamid.models.contract import Floats

Complexes = NDArray[np.complex128]

GAIN_DRIFT = 0  # the first drift term is that of the gains; the others are of the bias
OUTLIER = 4.0  # standard deviations: a wilder result counts as one that is just this far off
JUMP = 4.2  # standard deviations of the mean of a run of innovations
MOST_COUNTED = 2.8  # of each innovation, so that a run takes three labs: two spikes in a row are not rare
AGREEMENT = 1.4  # but two outliers in a row that agree within this factor are a jump, since spikes seldom do
LONGEST_RUN = 8  # labs; a slower change is left to the drift terms
UNCHECKED = 30.0  # lab spacings after the last lab: until then a jump stands in full
BLOCK = 4  # points that share each pass over the labs, and features that do
FADED = 1e-18  # a decay below this is zero, since denormal numbers are slow
FARTHEST = 60.0  # scaled distance; likewise

# Reordering is allowed only where the inner loops store nothing. Elsewhere the compiler would choose between two
# orders at run time, by the arrays' addresses, and equal inputs would no longer give equal bits.
_summing = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
_fusing = njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
_compiled = njit(cache=True, nogil=True, error_model="numpy")


class Covariance(NamedTuple):
    """The hyperparameters of the covariance. The first four are variances, and the weights are squared."""

    linear: float
    kernel: float
    quadratic: float
    noise: float
    linear_weights: Floats  # by feature, for G
    kernel_weights: Floats  # for H
    drift_amplitudes: Complexes
    drift_rates: Complexes

    def linear_sensitivity(self) -> Floats:
        """By feature: the prior variance of its gain."""
        return self.linear * self.linear_weights

    def kernel_sensitivity(self) -> Floats:
        return self.kernel * self.kernel_weights

    def sensitivity(self) -> Floats:
        """By feature: the variance that a unit of variance in it adds to a result."""
        return self.linear_sensitivity() + self.kernel_sensitivity()


class LabTable(NamedTuple):
    """By lab, in time order. The first four are given, and `extend` works out the others."""

    features: NDArray[np.float32]  # (features, labs)
    times: Floats
    values: Floats
    extra_noise: Floats
    own_h: Floats  # H with itself
    decays: Complexes  # (drift terms, labs): e^(−rate·Δt) since the lab before
    innovations: Floats  # the result less its forecast from the labs before it
    whitened: Floats
    jumps: Floats  # the variance of all the jumps so far

    @classmethod
    def empty(cls, capacity: int, features: int, drift_terms: int) -> "LabTable":
        arrays: dict[str, np.ndarray] = {name: np.empty(capacity) for name in cls._fields}
        arrays["features"] = np.empty((features, capacity), np.float32)
        arrays["decays"] = np.empty((drift_terms, capacity), np.complex128)
        return cls(**arrays)


class Gap(NamedTuple):
    """What all times between two neighbouring labs share, under one dual. It is a cache."""

    before: NDArray[np.int64]  # (1,) how many labs come before it, or -1 while it is empty
    decay_real: Floats  # (drift terms, labs): from each lab to the nearest lab on its side of the gap
    decay_imaginary: Floats
    drifts: Complexes  # (drift terms, sides): the sum of dual · decay over the labs before the gap, and after it
    gains: Floats  # (1 + sides, features): the sum of dual · feature; then the same with the gains' decay, by side

    @classmethod
    def empty(cls, count: int, features: int, drift_terms: int) -> "Gap":
        real, imaginary = np.empty((2, drift_terms, count))
        return cls(np.full(1, -1), real, imaginary, np.empty((drift_terms, 2), np.complex128), np.empty((3, features)))


@_summing
def _dot(a: Floats, b: Floats) -> float:
    """Over the length of `b`."""
    total = 0.0
    for j in range(len(b)):
        total += a[j] * b[j]
    return total


@_summing
def solve_forward(factor: Floats, column: Floats) -> None:
    """column ← L⁻¹·column"""
    start = 0
    for i in range(len(column)):
        row = factor[start:]
        total = 0.0
        for j in range(i):
            total += row[j] * column[j]
        column[i] = (column[i] - total) * row[i]
        start += i + 1


@_summing
def _solve_block_forward(factor: Floats, columns: Floats) -> None:
    """The same for BLOCK columns, in little more than half the time each."""
    a, b, c, d = columns[0], columns[1], columns[2], columns[3]  # unpacked rows would not run on vectors
    start = 0
    for i in range(len(a)):
        row = factor[start:]
        of_a = of_b = of_c = of_d = 0.0
        for j in range(i):
            of_a += row[j] * a[j]
            of_b += row[j] * b[j]
            of_c += row[j] * c[j]
            of_d += row[j] * d[j]
        a[i] = (a[i] - of_a) * row[i]
        b[i] = (b[i] - of_b) * row[i]
        c[i] = (c[i] - of_c) * row[i]
        d[i] = (d[i] - of_d) * row[i]
        start += i + 1


@_compiled
def solve_backward(factor: Floats, column: Floats) -> None:
    """column ← L⁻ᵀ·column"""
    for i in range(len(column) - 1, -1, -1):
        row = factor[i * (i + 1) // 2 :]
        weight = column[i] = column[i] * row[i]
        for j in range(i):
            column[j] -= row[j] * weight


@_compiled
def drift(covariance: Covariance, labs: LabTable, dual: Floats, at: Floats) -> Floats:
    """The bias at rising times. Exponentials can be summed recursively, so it is one sweep over the labs each way."""
    count = len(dual)
    bias = np.empty(len(at))
    dual_ahead = jumped = 0.0
    for j in range(count):
        dual_ahead += dual[j]
    j = 0
    for i in range(len(at)):
        while j < count and labs.times[j] <= at[i]:
            jumped += (labs.jumps[j] - (labs.jumps[j - 1] if j else 0.0)) * dual_ahead
            dual_ahead -= dual[j]
            j += 1
        bias[i] = jumped
    for term in range(GAIN_DRIFT + 1, len(covariance.drift_rates)):
        amplitude = covariance.drift_amplitudes[term]
        rate = covariance.drift_rates[term]
        from_before = 0j
        j = 0
        for i in range(len(at)):
            while j < count and labs.times[j] <= at[i]:
                from_before = from_before * labs.decays[term, j] + dual[j]
                j += 1
            if j:
                bias[i] += (amplitude * from_before * np.exp(rate * (labs.times[j - 1] - at[i]))).real
        from_after = 0j
        j = count
        for i in range(len(at) - 1, -1, -1):
            while j and labs.times[j - 1] > at[i]:
                from_after = dual[j - 1] + (from_after * labs.decays[term, j] if j < count else 0j)
                j -= 1
            if j < count:
                bias[i] += (amplitude * from_after * np.exp(rate * (at[i] - labs.times[j]))).real
    return bias


@_fusing
def _plus_products(total: float, weights: tuple[float, ...], features: tuple[float, ...]) -> float:
    for k in range(BLOCK):
        total += weights[k] * features[k]
    return total


@_fusing
def _four(points: Floats, k: int, f: int) -> tuple[float, ...]:
    return points[k, f], points[k, f + 1], points[k, f + 2], points[k, f + 3]


@_fusing
def _products(features: NDArray[np.float32], weights: Floats, points: Floats, count: int) -> tuple[Floats, Floats]:
    """Up to BLOCK points' weighted dot products with the first labs, and with themselves. The rest of a block is 0."""
    last = len(weights) - 1
    weighted = np.zeros((BLOCK, last + BLOCK))
    own = np.zeros(BLOCK)
    for k in range(len(points)):
        for f in range(len(weights)):
            weighted[k, f] = weights[f] * points[k, f]
        own[k] = _dot(weighted[k], points[k])
    products = np.zeros((BLOCK, count))
    a, b, c, d = products[0], products[1], products[2], products[3]
    for f in range(0, len(weights), BLOCK):
        of_a, of_b, of_c, of_d = (
            _four(weighted, 0, f),
            _four(weighted, 1, f),
            _four(weighted, 2, f),
            _four(weighted, 3, f),
        )
        second, third, fourth = min(f + 1, last), min(f + 2, last), min(f + 3, last)
        for j in range(count):
            of_lab = features[f, j], features[second, j], features[third, j], features[fourth, j]
            a[j] = _plus_products(a[j], of_a, of_lab)
            b[j] = _plus_products(b[j], of_b, of_lab)
            c[j] = _plus_products(c[j], of_c, of_lab)
            d[j] = _plus_products(d[j], of_d, of_lab)
    return products, own


@_compiled
def _kernel_terms(covariance: Covariance, labs: LabTable, points: Floats, count: int) -> tuple[Floats, Floats]:
    """The Matérn and quadratic parts of some points' covariances with the first labs, and of their own variances.

    e^(−r) is a Taylor series of e^(−r/256), squared eight times: good to 12 digits, and it runs on vectors.
    """
    if covariance.kernel == 0:  # a variant with no kernel has no quadratic term either
        return np.zeros((BLOCK, count)), np.zeros(BLOCK)
    rows, own_h = _products(labs.features, covariance.kernel_weights, points, count)
    labs_own_h = labs.own_h
    for k in range(len(points)):
        row = rows[k]
        own = own_h[k]
        for j in range(count):
            r = min(np.sqrt(3 * max(own + labs_own_h[j] - 2 * row[j], 0.0)), FARTHEST)
            x = r * (-1 / 256)
            power = 1.0
            for order in range(8, 0, -1):
                power = 1 + power * (x * (1 / order))
            for _ in range(8):
                power *= power
            row[j] = covariance.quadratic * row[j] * row[j] + covariance.kernel * (1 + r) * power
    return rows, covariance.kernel + covariance.quadratic * own_h * own_h


@_compiled
def _decay_to_gap(decays: Complexes, before: int, count: int, gap: Gap) -> None:
    """Each lab's decay to the edge of the gap that has `before` labs before it."""
    for term in range(len(decays)):
        real = gap.decay_real[term]
        imaginary = gap.decay_imaginary[term]
        for j, way in ((before - 1, -1), (before, 1)):
            decay = 1 + 0j
            while 0 <= j < count:
                real[j] = decay.real
                imaginary[j] = decay.imag
                has_faded = abs(decay.real) + abs(decay.imag) < FADED
                decay = 0j if has_faded else decay * decays[term, min(max(j, j + way), count - 1)]
                j += way


@_compiled
def _sum_over_labs(features: NDArray[np.float32], dual: Floats, before: int, gap: Gap) -> None:
    """The primal form: with these sums, all of a mean but its kernel terms costs nothing per lab."""
    faded = dual * gap.decay_real[GAIN_DRIFT]
    for f in range(len(features)):
        gap.gains[0, f] = _dot(features[f], dual)
    for side, (first, end) in enumerate(((0, before), (before, len(dual)))):
        own_dual = dual[first:end]
        own_faded = faded[first:end]
        for f in range(len(features)):
            gap.gains[1 + side, f] = _dot(features[f, first:], own_faded) if first < end else 0.0
        for term in range(len(gap.drifts)):
            real = _dot(gap.decay_real[term, first:], own_dual)
            gap.drifts[term, side] = complex(real, _dot(gap.decay_imaginary[term, first:], own_dual))


@_compiled
def _to_nearest_labs(covariance: Covariance, times: Floats, time: float, before: int, amplitudes: Complexes) -> None:
    """Fill in (drift terms, sides): each term's covariance with the lab before `time`, and with the one after it."""
    for side, nearest in enumerate((before - 1, before)):
        for term in range(len(amplitudes)):
            amplitudes[term, side] = 0j
            if 0 <= nearest < len(times):
                decay = np.exp(-covariance.drift_rates[term] * abs(time - times[nearest]))
                amplitudes[term, side] = covariance.drift_amplitudes[term] * decay


@_compiled
def _shared_jumps(times: Floats, jumps: Floats, time: float, before: int, fades: bool, shared: Floats) -> None:
    """Fill in the variance of the jumps that each lab shares with `time`.

    Long after the last lab, a jump is taken to last about as long again as labs have confirmed it (Gott 1993).
    """
    so_far = jumps[before - 1] if before else 0.0
    for j in range(len(shared)):
        shared[j] = min(jumps[j], so_far)
    if fades and so_far > 0 and time > times[-1] + UNCHECKED:
        earlier = lasting = 0.0
        for j in range(len(shared)):
            confirmed = times[-1] - times[j] + 1
            lasting += (jumps[j] - earlier) * confirmed / (confirmed + time - times[-1] - UNCHECKED)
            earlier = jumps[j]
            shared[j] = lasting


@_fusing
def _add_linear_terms(
    linear: float, amplitudes: Complexes, gap: Gap, before: int, g: Floats, shared_jumps: Floats, row: Floats
) -> None:
    """Completes a point's covariances with the first labs, of which `row` has the kernel terms."""
    for j in range(len(row)):
        row[j] += 1 + shared_jumps[j] + linear * g[j]
    for side, (first, end) in enumerate(((0, before), (before, len(row)))):
        own_row = row[first:end]
        own_g = g[first:end]
        for term in range(len(amplitudes) if first < end else 0):
            amplitude = amplitudes[term, side]
            real = gap.decay_real[term, first:end]
            imaginary = gap.decay_imaginary[term, first:end]
            for j in range(len(own_row)):
                factor = own_g[j] if term == GAIN_DRIFT else 1.0
                own_row[j] += factor * (amplitude.real * real[j] - amplitude.imag * imaginary[j])


@_compiled
def _own_variance(covariance: Covariance, own_g: float, jumps: float) -> float:
    """Of a point, without its kernel terms and its noise."""
    variance = 1 + jumps + own_g * covariance.linear
    for term, amplitude in enumerate(covariance.drift_amplitudes):
        variance += amplitude.real * (own_g if term == GAIN_DRIFT else 1.0)
    return variance


@_compiled
def _share_of_jump(labs: LabTable, i: int, innovation: float, standard_deviation: float) -> float:
    """How much of lab i's innovation is a jump: none unless it ends a run, and no more than the others confirm."""
    side = np.sign(innovation)
    total = min(max(innovation / standard_deviation, -MOST_COUNTED), MOST_COUNTED)
    confirmed = 0.0
    if i > 1 and labs.jumps[i - 1] == labs.jumps[i - 2] and abs(innovation) > OUTLIER * standard_deviation:
        agreement = labs.innovations[i - 1] / innovation
        if 1 / AGREEMENT < agreement < AGREEMENT:
            return min(agreement, 1.0)
    for length in range(2, min(LONGEST_RUN, i) + 1):
        j = i - length + 1
        if labs.jumps[j] > labs.jumps[j - 1]:  # an upset often ends as suddenly as it began
            confirmed = -labs.innovations[j] * side if abs(innovation) > OUTLIER * standard_deviation else 0.0
            return min(confirmed / abs(innovation), 1.0) if confirmed > 0 else 0.0
        total += min(max(labs.whitened[j], -MOST_COUNTED), MOST_COUNTED)
        confirmed = max(confirmed, labs.innovations[j] * side)
        if total * side > JUMP * np.sqrt(length):
            return min(confirmed / abs(innovation), 1.0)
    return 0.0


@_compiled
def _add_lab(labs: LabTable, factor: Floats, i: int, own: float, noise: float) -> None:
    """Row i of `factor` holds lab i's covariances with the labs before it, and `own` is its variance."""
    start = i * (i + 1) // 2
    row = factor[start : start + i]
    solve_forward(factor, row)
    variance = max(own - _dot(row, row), 1e-12 * own) + noise + labs.extra_noise[i]
    innovation = labs.values[i] - _dot(labs.whitened, row)
    share = _share_of_jump(labs, i, innovation, np.sqrt(variance))
    jump_variance = innovation * innovation + variance if share > 0 else 0.0
    labs.innovations[i] = innovation
    labs.jumps[i] = share * jump_variance + (labs.jumps[i - 1] if i else 0.0)
    factor[start + i] = 1 / np.sqrt(max(variance + jump_variance, innovation * innovation / (OUTLIER * OUTLIER)))
    labs.whitened[i] = innovation * factor[start + i]


@_compiled
def extend(covariance: Covariance, labs: LabTable, factor: Floats, first: int, count: int, gap: Gap) -> None:
    """Work out the rows of L, and of `labs`, from `first` up to `count`."""
    terms = len(covariance.drift_rates)
    amplitudes = np.empty((terms, 2), np.complex128)
    for start in range(first, count, BLOCK):
        end = min(start + BLOCK, count)
        points = np.ascontiguousarray(labs.features[:, start:end].T).astype(np.float64)
        _, own_h = _products(labs.features, covariance.kernel_weights, points, 0)
        labs.own_h[start:end] = own_h[: len(points)]
        rows, own = _kernel_terms(covariance, labs, points, end)
        g, own_g = _products(labs.features, covariance.linear_weights, points, end)
        for k, i in enumerate(range(start, end)):
            time = labs.times[i]
            for term in range(terms):
                labs.decays[term, i] = np.exp(-covariance.drift_rates[term] * (time - labs.times[max(i - 1, 0)]))
            row = factor[i * (i + 1) // 2 :][:i]
            for j in range(i):
                row[j] = rows[k, j]
            _decay_to_gap(labs.decays, i, i, gap)
            _to_nearest_labs(covariance, labs.times[:i], time, i, amplitudes)
            _add_linear_terms(covariance.linear, amplitudes, gap, i, g[k], labs.jumps, row)
            variance = own[k] + _own_variance(covariance, own_g[k], labs.jumps[i - 1] if i else 0.0)
            _add_lab(labs, factor, i, variance, covariance.noise)


@_compiled
def _linear_mean(covariance: Covariance, amplitudes: Complexes, gains: Floats, point: Floats) -> float:
    lasting, from_before, from_after = gains
    share_before, share_after = amplitudes[GAIN_DRIFT].real
    mean = 0.0
    for f in range(len(point)):
        gain = covariance.linear * lasting[f] + share_before * from_before[f] + share_after * from_after[f]
        mean += covariance.linear_weights[f] * point[f] * gain
    return mean


@_compiled
def predict(
    covariance: Covariance,
    labs: LabTable,
    factor: Floats,
    dual: Floats,
    gap: Gap,
    points: Floats,
    times: Floats,
    mean: Floats,
    bias: Floats,
    variance: Floats,
) -> None:
    """Fill in the last three by point. If `variance` is empty, `factor` is not read."""
    count = len(dual)
    terms = len(covariance.drift_rates)
    lab_times = labs.times[:count]
    amplitudes = np.empty((terms, 2), np.complex128)
    shared_jumps = np.empty(count)
    level = dual.sum()
    for start in range(0, len(times), BLOCK):
        block = points[start : start + BLOCK]
        rows, own = _kernel_terms(covariance, labs, block, count)
        if len(variance):
            g, own_g = _products(labs.features, covariance.linear_weights, block, count)
        for k, i in enumerate(range(start, start + len(block))):
            before = count
            while before and lab_times[before - 1] > times[i]:
                before -= 1
            if before != gap.before[0]:
                _decay_to_gap(labs.decays, before, count, gap)
                _sum_over_labs(labs.features, dual, before, gap)
                gap.before[0] = before
            _to_nearest_labs(covariance, lab_times, times[i], before, amplitudes)
            _shared_jumps(lab_times, labs.jumps, times[i], before, True, shared_jumps)
            bias[i] = _dot(shared_jumps, dual)
            for term in range(GAIN_DRIFT + 1, terms):
                for side in range(2):
                    bias[i] += (amplitudes[term, side] * gap.drifts[term, side]).real
            mean[i] = level + bias[i] + _linear_mean(covariance, amplitudes, gap.gains, block[k]) + _dot(rows[k], dual)
            if len(variance):
                _add_linear_terms(covariance.linear, amplitudes, gap, before, g[k], shared_jumps, rows[k])
                own[k] += _own_variance(covariance, own_g[k], labs.jumps[before - 1] if before else 0.0)
        if len(variance):
            _solve_block_forward(factor, rows)
            for k in range(len(block)):
                variance[start + k] = max(own[k] - _dot(rows[k], rows[k]), 0.0) + covariance.noise
