"""The compiled loops of the T-model.

A `table` holds one channel, a column per sample: a row per input, then the output, then a weight (the sample's
trust). `reach` is 1 / bandwidth per input. Loops count in unsigned integers, which lets the compiler vectorise them.
"""

from functools import partial

import numpy as np
from numba import njit, uint64
from numpy.typing import NDArray

from streamid.models.contract import Floats

Ints = NDArray[np.int64]
Index = int | np.int64

# Results must repeat in every bit. So each function names its flags, or it would inherit those of the first caller to
# be compiled; and only loops that store nothing may reorder sums, since the others run a version chosen by addresses.
IN_ORDER = {"nsz", "nnan"}  # callers let no NaN in
ANY_ORDER = IN_ORDER | {"contract", "reassoc"}
ZERO = np.int64(0)  # a literal 0 as an argument would compile the function a second time
LARGEST = 1e100  # sums of squares stay finite
WIDENING = 1.5  # a query with no neighbour gets a kernel this many times as wide as the way to the nearest
PULL = 1e-4  # weight of the overall mean in a leave-one-out forecast, which keeps it defined without neighbours

# For functions that only other kernels call. Without wrappers for Python they compile faster.
inner = partial(njit, error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@inner(fastmath=ANY_ORDER)
def _totals(table: Floats, row: int, start: int, stop: int, w: Floats) -> tuple[float, float]:
    numerator = denominator = 0.0
    for i in range(start, stop):
        numerator += w[i] * table[row, i]
        denominator += w[i]
    return numerator, denominator


@inner(fastmath=IN_ORDER)
def _weigh(table: Floats, first: Index, last: int, query: Floats, reach: Floats, w: Floats) -> tuple[float, float]:
    """w = trust · Π Φ((query − u) / c) over a run of samples. Returns Σ w·x and Σ w."""
    inputs, start, stop = len(reach), uint64(first), uint64(last)
    for i in range(start, stop):
        w[i] = table[inputs + 1, i]
    for k in range(0, inputs, 2):  # runs are short and each pass has its cost, so two inputs share one
        other = min(k + 1, inputs - 1)
        at, scale, other_at, other_scale = query[k], reach[k], query[other], reach[other] * (other > k)
        for i in range(start, stop):
            near = max(1.0 - abs(table[k, i] - at) * scale, 0.0)
            w[i] *= near * max(1.0 - abs(table[other, i] - other_at) * other_scale, 0.0)
    return _totals(table, inputs, start, stop, w)


@njit(cache=True, fastmath=IN_ORDER, error_model="numpy")
def admit(table: Floats, first: int, last: int, reach: Floats, sums: Floats) -> None:
    """Enters samples `first` to `last` into the numerators and denominators of (7), each without its own term."""
    inputs = len(reach)
    w, query = np.empty(last), np.empty(inputs)
    for new in range(first, last):
        for k in range(inputs):
            query[k] = table[k, new]
        sums[0, new], sums[1, new] = _weigh(table, ZERO, new, query, reach, w)
        value = table[inputs, new]
        for i in range(uint64(new)):
            sums[0, i] += w[i] * value
            sums[1, i] += w[i]


@njit(cache=True, fastmath=IN_ORDER, error_model="numpy")
def dismiss(table: Floats, count: int, gone: Floats, reach: Floats, sums: Floats) -> None:
    """Takes `gone`, a column that has left the table, out of its neighbours' sums."""
    inputs = len(reach)
    w, scratch, query = np.empty(count), np.empty(count), np.empty(inputs)
    _weigh(table, ZERO, count, gone, reach, w)
    for i in range(count):
        term = w[i] * gone[inputs]
        sums[0, i] -= term
        sums[1, i] -= w[i]
        # Where the term dwarfed the rest, as a retracted typo does, only rounding is left: sum afresh.
        if w[i] > 1e3 * abs(sums[1, i]) or abs(term) > 1e3 * abs(sums[0, i]):
            for k in range(inputs):
                query[k] = table[k, i]
            before, after = (
                _weigh(table, ZERO, i, query, reach, scratch),
                _weigh(table, i + 1, count, query, reach, scratch),
            )
            sums[0, i], sums[1, i] = before[0] + after[0], before[1] + after[1]


@inner(fastmath=ANY_ORDER)
def _add_normal(table: Floats, first: Index, last: int, query: Floats, w: Floats, normal: Floats) -> None:
    """Adds a run to the upper triangle of the normal equations in 1, (u − query) and x. `query` ends in a 0 for x."""
    start, stop = uint64(first), uint64(last)
    for a in range(len(query)):
        total, at = 0.0, query[a]
        for i in range(start, stop):
            total += w[i] * (table[a, i] - at)
        normal[0, 1 + a] += total
        for b in range(a + 1 if a < len(query) - 1 else a):
            total, other = 0.0, query[b]
            for i in range(start, stop):
                total += w[i] * (table[a, i] - at) * (table[b, i] - other)
            normal[1 + b, 1 + a] += total


@inner(fastmath=False)
def _solve_normal(normal: Floats, weight: float, penalty: Floats) -> None:
    """Leaves the local fit in the last column but one, and the first column of the inverse in the last."""
    size = len(normal)
    normal[0, 0], normal[0, size + 1] = weight, 1.0
    for a in range(1, size):
        normal[a, a] = normal[a, a] * (1 + 1e-12) + penalty[a - 1]
    for a in range(size):
        for b in range(a + 1, size):
            factor = normal[a, b] / normal[a, a]
            for c in range(b, size + 2):
                normal[b, c] -= factor * normal[a, c]
    for c in range(size, size + 2):
        for a in range(size - 1, -1, -1):
            for b in range(a + 1, size):
                normal[a, c] -= normal[a, b] * normal[b, c]
            normal[a, c] /= normal[a, a]


@inner(fastmath=IN_ORDER)
def _nearest(table: Floats, query: Floats, reach: Floats, scratch: Floats) -> float:
    """How many bandwidths away the nearest sample is, on its furthest input; at least 1."""
    inputs, count = len(reach), uint64(table.shape[1])
    for i in range(count):
        scratch[i] = 1.0
    for k in range(0, inputs, 2):
        other = min(k + 1, inputs - 1)
        at, scale, other_at, other_scale = query[k], reach[k], query[other], reach[other]
        for i in range(count):
            scratch[i] = max(scratch[i], abs(table[k, i] - at) * scale, abs(table[other, i] - other_at) * other_scale)
    bits = scratch.view(np.int64)  # positive floats sort as their bits do, and the least integer is found faster
    least = bits[0]
    for i in range(count):
        least = min(least, bits[i])
    bits[0] = least
    return scratch[0]


@inner(fastmath=False)
def _cell(grid: Floats, side: int, value: float) -> int:
    """A grid has a row for each of its three sides: the input, its lowest value, cells per unit, cells, bandwidth."""
    return int(min(max((value - grid[side, 1]) * grid[side, 2], 0.0), grid[side, 3] - 1))


@njit(cache=True, error_model="numpy")
def place(table: Floats, grid: Floats, cells: Ints) -> None:
    """Adds each sample's cell to `cells`, which starts at zero."""
    for side in range(2, -1, -1):
        for i in range(len(cells)):
            cells[i] = cells[i] * int(grid[side, 3]) + _cell(grid, side, table[int(grid[side, 0]), i])


@njit(cache=True, error_model="numpy")
def forecast(
    u: Floats, columns: Ints, table: Floats, grid: Floats, starts: Ints, reach: Floats, penalty: Floats, answer: Floats
) -> bool:
    """(9) for each row of `u` by itself; a local linear fit if there is a `penalty` for the slopes.

    `answer` gets a row of forecasts (NaN where an input is not finite) and a row that is 1 for a widened kernel.
    Returns whether all of `u` is finite.
    """
    inputs, count, linear = len(reach), table.shape[1], len(penalty) > 0
    w, query, stretched = np.empty(count), np.empty(inputs + 1), np.empty(inputs)
    normal, near = np.empty((inputs + 1, inputs + 3)), np.empty((3, 2), np.int64)
    query[inputs] = 0.0
    all_finite = True
    for row in range(len(u)):
        for k in range(u.shape[1]):
            all_finite &= abs(u[row, k]) < LARGEST
        finite = True
        for k in range(inputs):
            query[k] = u[row, columns[k]]
            finite &= abs(query[k]) < LARGEST
        answer[0, row], answer[1, row] = np.nan, 0.0
        if not finite:
            continue
        if linear:
            normal.fill(0.0)
        numerator = denominator = 0.0
        for attempt in range(2):
            stretch = WIDENING * _nearest(table, query, reach, w) if attempt else 1.0
            answer[1, row] = attempt
            for k in range(inputs):
                stretched[k] = reach[k] / stretch
            for side in range(3):
                at, bandwidth = query[int(grid[side, 0])], grid[side, 4] * stretch
                near[side, 0], near[side, 1] = _cell(grid, side, at - bandwidth), _cell(grid, side, at + bandwidth) + 1
            for layer in range(near[2, 0], near[2, 1]):
                for strip in range(near[1, 0], near[1, 1]):
                    cell = (layer * int(grid[1, 3]) + strip) * int(grid[0, 3])
                    first, last = starts[cell + near[0, 0]], starts[cell + near[0, 1]]
                    # Whole vectors are faster than odd ends, and the further samples of a strip have no weight.
                    last = min(last + (first - last) % 8, starts[cell + int(grid[0, 3])])
                    first = max(first - (first - last) % 8, starts[cell])
                    more, weight = _weigh(table, first, last, query, stretched, w)
                    numerator, denominator = numerator + more, denominator + weight
                    if linear and weight > 0.0:
                        _add_normal(table, first, last, query, w, normal)
            if denominator > 0.0:
                break
        answer[0, row] = numerator / denominator
        if linear:
            _solve_normal(normal, denominator, penalty)
            answer[0, row] = normal[0, inputs + 1]
    return all_finite


@inner(fastmath=ANY_ORDER)
def _narrowing(table: Floats, k: int, at: float, reach: float, w: Floats) -> float:
    """How fast Σ w falls as the reach of input k grows."""
    total = 0.0
    for i in range(uint64(len(w))):
        distance = abs(table[k, i] - at)
        total += w[i] * distance / max(1.0 - distance * reach, 1e-300)
    return total


@njit(cache=True, fastmath=IN_ORDER, error_model="numpy", nogil=True)
def leave_one_out(table: Floats, held: Ints, gap: int, reach: Floats, penalty: Floats, gradient: Floats) -> float:
    """The mean squared error of forecasting each `held` sample without itself and `gap` samples either side.

    The output must have mean 0. Unless it is empty, `gradient` gets the derivatives by each reach and by log(penalty).
    """
    inputs, count, slopes = len(reach), table.shape[1], len(penalty)
    w, query, lever, miss = np.empty(count), np.empty(inputs + 1), np.empty(count), np.empty(count)
    query[inputs] = 0.0
    normal, every = np.empty((slopes + 1, slopes + 3)), uint64(count)
    for k in range(len(gradient)):
        gradient[k] = 0.0
    loss = 0.0
    for out in held:
        for k in range(inputs):
            query[k] = table[k, out]
        first, last = max(out - gap, 0), min(out + gap + 1, count)
        before, after = _weigh(table, ZERO, first, query, reach, w), _weigh(table, last, count, query, reach, w)
        for i in range(first, last):
            w[i] = 0.0
        normal.fill(0.0)
        if slopes:
            _add_normal(table, ZERO, count, query, w, normal)
        else:
            normal[0, 1] = before[0] + after[0]
        _solve_normal(normal, before[1] + after[1] + PULL, penalty)
        value = normal[0, slopes + 1]
        error = value - table[inputs, out]
        loss += error * error / len(held)
        if not len(gradient):
            continue
        # A sample's weight moves the forecast by its leverage times its own miss.
        pull = 2 * error / len(held)
        level = normal[0, slopes + 2]
        for i in range(every):
            lever[i], miss[i] = level, table[inputs, i] - value
        for k in range(slopes):
            at, slope, level = query[k], normal[1 + k, slopes + 1], normal[1 + k, slopes + 2]
            gradient[inputs] -= pull * level * slope * penalty[k]
            for i in range(every):
                lever[i] += level * (table[k, i] - at)
                miss[i] -= slope * (table[k, i] - at)
        for i in range(every):
            w[i] *= lever[i] * miss[i]
        for k in range(inputs):
            gradient[k] -= pull * _narrowing(table, k, query[k], reach[k], w)
    return loss
