"""From windows in engineering units to standardised columns: one per numeric input and one per grade."""

from collections import Counter
from dataclasses import dataclass, fields

import numpy as np
from numba import njit
from numpy.typing import NDArray

from streamid.models.contract import CATEGORY_FLOOR, Floats, Tuning

Ints = NDArray[np.int64]
MOST_GRADES = 24  # per input; rarer ones share the column-free "other"
CLIP = 6.0  # deviations
_SWEEPS = 6
_RIDGE = 0.1
_SAMPLED_LAGS = 16
_NOTHING = (0, 0.0, 0.0, 1.0, 0.0)  # a column that is always zero, for when no input has moved


@dataclass(frozen=True)
class Columns:
    source: Ints  # the input that each column reads
    grade: Floats  # the code that it is 1 for, or 0 for a numeric column
    centre: Floats
    scale: Floats
    limit: Floats  # in deviations
    persistence: Floats  # the correlation from one row to the next
    stand_in: Floats  # (columns, columns): each column regressed on the others

    def stored(self) -> Tuning:
        return {field.name: getattr(self, field.name).tolist() for field in fields(self)}

    @classmethod
    def restored(cls, stored: Tuning) -> "Columns":
        arrays = {name: np.array(values, dtype=np.float64) for name, values in stored.items()}
        count = len(stored["source"])
        arrays["stand_in"] = arrays["stand_in"].reshape(count, count)
        return cls(**arrays | {"source": np.array(stored["source"], dtype=np.int64)})

    def standardise(self, windows: Floats) -> tuple[Floats, Floats]:
        """Both (windows, columns, lags): the readings with gaps filled, and the deviation of each filled-in value."""
        return _standardise(
            windows, self.source, self.grade, self.centre, self.scale, self.limit, self.persistence, self.stand_in
        )


def fit_columns(windows: Floats, inputs: list[int], bounded: list[int]) -> Columns:
    """Columns for the `bounded` inputs, then for those other `inputs` that have moved."""
    lags = np.arange(0, windows.shape[1], -(-windows.shape[1] // _SAMPLED_LAGS))
    found = []
    for k in bounded + [k for k in inputs if k not in bounded]:
        readings = windows[:, lags, k].ravel()
        readings = readings[np.isfinite(readings)]
        if k in bounded:  # never clipped, or its gain would be zero out there
            centre, scale = _centre_and_scale(readings[readings < CATEGORY_FLOOR])
            found.append((k, 0.0, centre, scale or 1.0, np.inf))
        elif (readings >= CATEGORY_FLOOR).any():
            counts = Counter(readings[readings >= CATEGORY_FLOOR].tolist())
            if len(counts) > 1:
                found += [(k, code, n / counts.total(), 0.5, CLIP) for code, n in counts.most_common(MOST_GRADES)]
        else:
            centre, scale = _centre_and_scale(readings)
            if scale > 0:
                found.append((k, 0.0, centre, scale, CLIP))
    source, grade, centres, scales, limit = np.array(found or [_NOTHING]).T.copy()
    count = len(source)
    limit = np.minimum(limit, 1e60)  # JSON has no infinity
    raw = Columns(source.astype(np.int64), grade, centres, scales, limit, np.zeros(count), np.zeros((count, count)))
    z = raw.standardise(windows)[0]
    power = np.einsum("ikl,ikl->k", z, z) + 1e-9
    steps = np.diff(z, axis=2)
    persistence = np.clip(1 - np.einsum("ikl,ikl->k", steps, steps) / (2 * power), 0, 1) * (z.shape[2] > 1)
    rows = z[:, :, lags].transpose(0, 2, 1).reshape(len(z) * len(lags), count)
    rows[:, : len(bounded)] = 0  # standing in for another input would add to its gain
    precision = np.linalg.inv(rows.T @ rows / len(rows) + (_RIDGE + count / len(z) / 4) * np.eye(count))
    stand_in = np.eye(count) - precision / np.diag(precision)[:, None]
    return Columns(raw.source, grade, centres, scales, limit, np.minimum(persistence, 0.99), stand_in)


def _centre_and_scale(readings: Floats) -> tuple[float, float]:
    """The winsorised mean and deviation; for an input that has hardly ever moved, a share of its range."""
    if not len(readings):
        return 0.0, 0.0
    ordered = np.sort(readings)
    tail = len(ordered) // 50
    low, high = ordered[tail], ordered[-1 - tail]
    if low == high:
        return float(low), float(ordered[-1] - ordered[0]) / 2
    trimmed = np.clip(ordered, low, high)
    return float(trimmed.mean()), float(trimmed.std())


@njit(cache=True, nogil=True)
def _standardise(
    windows: Floats,
    source: Ints,
    grade: Floats,
    centre: Floats,
    scale: Floats,
    limit: Floats,
    persistence: Floats,
    stand_in: Floats,
) -> tuple[Floats, Floats]:
    count, lags = len(source), windows.shape[1]
    z, doubt = np.empty((len(windows), count, lags)), np.zeros((len(windows), count, lags))
    for i in range(len(windows)):
        gaps = False
        for c in range(count):
            k, inverse = source[c], 1 / scale[c]
            for lag in range(lags):
                x = windows[i, lag, k]
                if grade[c] > 0 and np.isfinite(x):
                    x = 1.0 if x == grade[c] else 0.0
                if -np.inf < x < CATEGORY_FLOOR:
                    z[i, c, lag] = min(max((x - centre[c]) * inverse, -limit[c]), limit[c])
                else:
                    z[i, c, lag], doubt[i, c, lag], gaps = 0.0, 1.0, True
        if gaps:
            _fill(z[i], doubt[i], persistence, stand_in)
    return z, doubt


@njit(cache=True, nogil=True)
def _fill(z: Floats, doubt: Floats, persistence: Floats, stand_in: Floats) -> None:
    """A gap takes the nearest reading, fading with distance into what the other columns suggest."""
    count, lags = z.shape
    trust, held = np.ones((count, lags)), z.copy()
    gappy = np.zeros(count, np.bool_)
    for c in range(count):
        for lag in range(lags):
            if doubt[c, lag] > 0:
                gappy[c] = True
                trust[c, lag] = trust[c, lag - 1] * persistence[c] if lag else 0.0
                held[c, lag] = held[c, lag - 1] if lag else 0.0
        for lag in range(lags - 2, -1, -1):
            if doubt[c, lag] > 0 and trust[c, lag + 1] * persistence[c] > trust[c, lag]:
                trust[c, lag], held[c, lag] = trust[c, lag + 1] * persistence[c], held[c, lag + 1]
    suggested = np.empty(lags)
    for _ in range(_SWEEPS):
        for c in range(count):
            if gappy[c]:
                suggested.fill(0.0)
                for other in range(count):
                    for lag in range(lags):
                        suggested[lag] += stand_in[c, other] * z[other, lag]
                for lag in range(lags):
                    z[c, lag] = trust[c, lag] * held[c, lag] + (1 - trust[c, lag]) * suggested[lag]
                    doubt[c, lag] = np.sqrt(1 - trust[c, lag] ** 2)
