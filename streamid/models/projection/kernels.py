"""The compiled loops of the projection method.

`links` says how each term is built (see `Basis`). A `frame` has a column per input and output, and three rows:
the centre that moments are taken about, and the lowest and highest value seen.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from streamid.models.contract import Floats

Links = NDArray[np.int64]

ADDED, OFF_CENTRE, REFUSED = 0, 1, 2
LARGEST_TERM = 1e140  # sums of its square stay finite
FADED = 1e-140  # a sum of squares that forgetting has worn down this far is taken as none
DEPENDENT = 1e-11  # a term is left out when earlier terms explain all but this share of its sum of squares


@njit(cache=True)
def monomials(x: Floats, y: Floats, centre: Floats, links: Links) -> Floats:
    """A column per sample: its terms, then its outputs, all about the centre."""
    rows, inputs = x.shape
    terms = links.shape[1]
    z = np.empty((terms + y.shape[1], rows))
    for i in range(rows):
        z[0, i] = 1.0
        for k in range(inputs):
            z[1 + k, i] = x[i, k] - centre[k]
        for k in range(y.shape[1]):
            z[terms + k, i] = y[i, k] - centre[inputs + k]
    for t in range(1 + inputs, terms):
        term, parent, factor = z[t], z[links[0, t]], z[1 + links[1, t]]
        for i in range(rows):
            term[i] = parent[i] * factor[i]
    return z


@njit(cache=True)
def extent(x: Floats) -> Floats:
    """The lowest and highest value of each column; infinite where it holds NaN."""
    ends = np.empty((2, x.shape[1]))
    low, high = ends[0], ends[1]
    for k in range(x.shape[1]):
        low[k], high[k] = np.inf, -np.inf
    for i in range(x.shape[0]):
        for k in range(x.shape[1]):
            value = x[i, k] if x[i, k] == x[i, k] else np.inf
            low[k] = min(low[k], value)
            high[k] = max(high[k], value)
    return ends


@njit(cache=True)
def off_centre(sums: Floats, frame: Floats, inputs: int, terms: int) -> bool:
    """Whether some mean is over two deviations from its centre, which would cost the moments precision."""
    for k in range(frame.shape[1]):
        t = 1 + k if k < inputs else terms + k - inputs
        mean = sums[0, 0, t] / sums[0, 0, 0]
        if mean * sums[0, 0, t] > 0.8 * sums[0, t, t] and frame[0, k] + mean != frame[0, k]:
            return True
    return False


@njit(cache=True)
def add_one(x: Floats, y: Floats, weight: float, forgetting: float, links: Links, frame: Floats, sums: Floats) -> int:
    """The rank-one update for a sample of shapes (1, inputs) and (outputs,). A refused sample changes nothing."""
    inputs, terms, width = x.shape[1], links.shape[1], sums.shape[1]
    z = np.empty(width)
    z[0] = 1.0
    for t in range(1, width):
        if t < terms:
            z[t] = z[links[0, t]] * (x[0, links[1, t]] - frame[0, links[1, t]])
        else:
            z[t] = y[t - terms] - frame[0, inputs + t - terms]
        if not abs(z[t]) < LARGEST_TERM:
            return REFUSED
    for k in range(frame.shape[1]):
        value = x[0, k] if k < inputs else y[k - inputs]
        frame[1, k], frame[2, k] = min(frame[1, k], value), max(frame[2, k], value)
    for layer in range(sums.shape[0]):
        for t in range(width):
            row, scaled = sums[layer, t], weight * z[t]
            for s in range(width):
                row[s] = forgetting * row[s] + scaled * z[s]
        weight, forgetting = weight * weight, forgetting * forgetting
    return OFF_CENTRE if off_centre(sums, frame, inputs, terms) else ADDED


@njit(cache=True, fastmath={"contract", "reassoc"})
def solve(sums: Floats, penalty: Floats, solution: Floats) -> int:
    """Least squares on the leading terms, by LDLᵀ. Returns the number of terms that earlier ones do not explain.

    Fills `solution`: a row of coefficients per output, then a row that is 1 for a kept term and 0 for a dropped one.
    """
    outputs, terms = solution.shape[0] - 1, solution.shape[1]
    first_output = sums.shape[1] - outputs
    lower = np.empty((terms + outputs + 1, terms))
    scaled, inverse_pivot = lower[terms + outputs], solution[outputs]
    rank = 0
    for i in range(terms + outputs):
        source, row = sums[0, i if i < terms else first_output + i - terms], lower[i]
        explained = 0.0
        for j in range(min(i, terms)):
            earlier, total = lower[j], source[j]
            for k in range(j):
                total -= scaled[k] * earlier[k]
            scaled[j], row[j] = total, total * inverse_pivot[j]
            explained += total * row[j]
        if i < terms:
            pivot = source[i] + penalty[i] - explained
            kept = pivot > DEPENDENT * source[i] and source[i] > FADED
            inverse_pivot[i] = 1.0 / pivot if kept else 0.0
            rank += kept
    for i in range(terms - 1, -1, -1):
        row = lower[i]
        for j in range(outputs):
            rest = lower[terms + j]
            value = solution[j, i] = rest[i]
            for k in range(i):
                rest[k] -= value * row[k]
        solution[outputs, i] = inverse_pivot[i] > 0.0
    return rank


@njit(cache=True)
def evaluate(x: Floats, frame: Floats, links: Links, coefficients: Floats, values: Floats) -> bool:
    """Fills the flat (rows × outputs) `values`, each row by itself. Returns whether all of them are finite."""
    rows, inputs = x.shape
    outputs, terms = frame.shape[1] - inputs, coefficients.shape[1]
    z = np.empty(terms)
    z[0] = 1.0
    finite = True
    for i in range(rows):
        for k in range(inputs):
            z[1 + k] = x[i, k] - frame[0, k]
        for t in range(1 + inputs, terms):
            z[t] = z[links[0, t]] * z[1 + links[1, t]]
        for j in range(outputs):
            total = 0.0
            for t in range(terms):
                total += coefficients[j, t] * z[t]
            values[i * outputs + j] = frame[0, inputs + j] + total
            finite &= abs(total) < np.inf
    return finite
