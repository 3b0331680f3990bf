"""The marginal likelihood of the covariance in `process`, and its gradient. Only lower triangles are touched."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.linalg import blas, lapack

from streamid.models.contract import Floats
from streamid.models.process import KERNEL, LINEAR, NOISE, QUADRATIC, Complexes, Covariance

_compiled = njit(cache=True, nogil=True, error_model="numpy")


@dataclass(frozen=True)
class Data:
    """Standardised labs in time order."""

    features: Floats
    times: Floats
    values: Floats
    noise: Floats  # each one's extra variance
    jumps: Floats
    doubts: Floats | None = None  # the squared deviation of each feature, where readings were filled in


@dataclass(frozen=True)
class Evidence:
    """Minus the log likelihood, and its derivatives."""

    cost: float
    by_variances: Floats
    by_log_weights: Floats  # (2, features), of the weights before they are squared
    by_drifts: Complexes  # a change d of an amplitude or a rate changes the cost by Re(this·d)
    dual: Floats  # also the derivative by the values
    inverse: Floats  # of the covariance; its lower triangle


def gram(features: Floats, squared_weights: Floats) -> tuple[Floats, Floats]:
    weighted = features * np.sqrt(squared_weights)
    return weighted, blas.dsyrk(1.0, weighted.T, trans=1).T


def evidence(covariance: Covariance, data: Data) -> Evidence | None:
    """None if the covariance is not positive definite."""
    features, times, values = data.features, data.times, data.values
    curved = covariance.variances[KERNEL] > 0
    linear, g = gram(features, covariance.weights[0])
    kernel, h = gram(features, covariance.weights[1]) if curved else (linear, g)
    matrix, fading = np.empty_like(g), np.empty_like(g)
    decays = np.exp(-covariance.drifts[:, 1:] * np.diff(times, prepend=times[0]))
    amplitudes = covariance.drifts[:, 0].copy()
    _assemble(covariance.variances, amplitudes, decays, g, h, data.noise, data.jumps, matrix, fading)
    factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=True)
    if failed:
        return None
    dual = lapack.dpotrs(factor, values)[0]
    cost = float(values @ dual / 2 + np.log(factor.diagonal()).sum())
    inverse = lapack.dpotri(factor, overwrite_c=True)[0].T
    by_variances, by_drifts = _differentiate(
        covariance.variances, amplitudes, decays, times, g, h, fading, inverse, dual
    )
    by_log_weights = np.zeros_like(covariance.weights)
    for part, (weighted, by_gram) in enumerate([(linear, g), (kernel, h)][: 1 + curved]):
        product = blas.dtrmm(2.0, by_gram.T, weighted.T, side=1)
        by_log_weights[part] = np.einsum("fi,if->f", product, weighted)
    return Evidence(cost, by_variances, by_log_weights, by_drifts, dual, inverse)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})  # it stores nothing: see `process`
def _sums(weights: Floats, terms: Floats, factors: Floats, count: int) -> tuple[float, float]:
    """Of weight·term, and of weight·term·factor."""
    plain = scaled = 0.0
    for j in range(count):
        plain += weights[j] * terms[j]
        scaled += weights[j] * terms[j] * factors[j]
    return plain, scaled


@_compiled
def _advance(real: Floats, imaginary: Floats, decay: complex, i: int) -> None:
    """From e^(−rate·Δt) between lab i − 1 and each earlier one, to the same for lab i."""
    for j in range(i):
        a, b = real[j], imaginary[j]
        alive = abs(a) + abs(b) > 1e-18
        real[j] = a * decay.real - b * decay.imag if alive else 0.0
        imaginary[j] = a * decay.imag + b * decay.real if alive else 0.0
    real[i], imaginary[i] = 1.0, 0.0


@_compiled
def _assemble(
    variances: Floats,
    amplitudes: Complexes,
    decays: Complexes,
    g: Floats,
    h: Floats,
    noise: Floats,
    jumps: Floats,
    matrix: Floats,
    fading: Floats,
) -> None:
    count, terms = len(g), len(amplitudes)
    real, imaginary, norms = np.empty((terms, count)), np.empty((terms, count)), np.empty(count)
    linear, kernel, quadratic = variances[LINEAR], variances[KERNEL], variances[QUADRATIC]
    for i in range(count):
        row = matrix[i]
        for term in range(terms):
            _advance(real[term], imaginary[term], decays[term, i], i)
            a, b = amplitudes[term].real, amplitudes[term].imag
            if term == 0:
                for j in range(i + 1):
                    row[j] = 1 + jumps[j] + g[i, j] * (linear + a * real[0, j])
            else:
                for j in range(i + 1):
                    row[j] += a * real[term, j] - b * imaginary[term, j]
        if kernel > 0:
            norms[i] = h[i, i]
            for j in range(i + 1):
                r = np.sqrt(3 * max(norms[i] + norms[j] - 2 * h[i, j], 0.0))
                fading[i, j] = np.exp(-min(r, 60.0))
                row[j] += kernel * (1 + r) * fading[i, j] + quadratic * h[i, j] ** 2
        row[i] += variances[NOISE] + noise[i]


@_compiled
def _differentiate(
    variances: Floats,
    amplitudes: Complexes,
    decays: Complexes,
    times: Floats,
    g: Floats,
    h: Floats,
    fading: Floats,
    inverse: Floats,
    dual: Floats,
) -> tuple[Floats, Complexes]:
    """Also overwrites `g` and `h` with the derivatives by their entries."""
    count, terms = len(g), len(amplitudes)
    real, imaginary = np.empty((terms, count)), np.empty((terms, count))
    by_entry, scaled, ages, distances = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    norms, by_norm = np.empty(count), np.zeros(count)
    by_variances, by_drifts = np.zeros(4), np.zeros((terms, 2), np.complex128)
    linear, kernel, quadratic = variances[LINEAR], variances[KERNEL], variances[QUADRATIC]
    for i in range(count):
        for j in range(i + 1):
            by_entry[j] = (inverse[i, j] - dual[i] * dual[j]) * (1.0 if j < i else 0.5)
            scaled[j], ages[j] = by_entry[j] * g[i, j], times[i] - times[j]
        by_variances[NOISE] += by_entry[i]
        by_variances[LINEAR] += _sums(by_entry, g[i], ages, i + 1)[0]
        for term in range(terms):
            _advance(real[term], imaginary[term], decays[term, i], i)
            a, a_aged = _sums(by_entry if term else scaled, real[term], ages, i + 1)
            b, b_aged = _sums(by_entry if term else scaled, imaginary[term], ages, i + 1)
            by_drifts[term, 0] += complex(a, b)
            by_drifts[term, 1] -= amplitudes[term] * complex(a_aged, b_aged)
        if kernel > 0:
            norms[i] = h[i, i]
            for j in range(i + 1):
                distances[j] = np.sqrt(3 * max(norms[i] + norms[j] - 2 * h[i, j], 0.0))
            near, far = _sums(by_entry, fading[i], distances, i + 1)
            by_variances[KERNEL] += near + far
            by_variances[QUADRATIC] += _sums(by_entry, h[i], h[i], i + 1)[1]
            by_norm[i] -= 1.5 * kernel * near
            for j in range(i + 1):
                pull = 3 * kernel * by_entry[j] * fading[i, j]
                h[i, j] = pull + 2 * quadratic * by_entry[j] * h[i, j]
                by_norm[j] -= pull / 2
        for j in range(i + 1):
            g[i, j] = by_entry[j] * (linear + amplitudes[0].real * real[0, j])
    if kernel > 0:
        for i in range(count):
            h[i, i] += by_norm[i]
    return by_variances, by_drifts
