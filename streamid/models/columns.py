"""From windows in engineering units to standardised columns: one per numeric input and one per grade."""

from collections import Counter
from dataclasses import dataclass, fields

import numpy as np
from numba import njit
from numpy.typing import NDArray

from streamid.models.contract import CATEGORY_FLOOR, Floats, Tuning

Ints = NDArray[np.int64]
MOST_GRADES = 24  # per input; rarer ones share the column-free "other"
CLIP = 12.0  # deviations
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
        rest = (np.array(stored[field.name], dtype=np.float64) for field in fields(cls)[1:])
        return cls(np.array(stored["source"], dtype=np.int64), *rest)

    def standardise(self, windows: Floats) -> tuple[Floats, Floats, bool]:
        """The readings with gaps filled and each one's deviation, both (windows, columns, lags), and if any was."""
        z, doubt = np.empty((2, len(windows), len(self.source), windows.shape[1]))
        gaps = _scale(windows, self.source, self.grade, self.centre, self.scale, self.limit, z, doubt)
        if gaps:
            _fill(z, doubt, self.persistence, self.stand_in)
        return z, doubt, gaps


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


@njit(cache=True, nogil=True, error_model="numpy")
def _scale(
    windows: Floats, source: Ints, grade: Floats, centre: Floats, scale: Floats, limit: Floats, z: Floats, doubt: Floats
) -> bool:
    gaps = 0
    for i in range(len(windows)):
        for c in range(len(source)):
            k, code, middle, inverse, most = source[c], grade[c], centre[c], 1 / scale[c], limit[c]
            for lag in range(windows.shape[1]):
                x = windows[i, lag, k]
                if code > 0 and abs(x) < np.inf:
                    x = 1.0 if x == code else 0.0
                sound = -np.inf < x < CATEGORY_FLOOR
                z[i, c, lag] = min(max((x - middle) * inverse, -most), most) if sound else 0.0
                doubt[i, c, lag] = 0.0 if sound else 1.0
                gaps += not sound
    return gaps > 0


@njit(cache=True, nogil=True, error_model="numpy")
def _fill(z: Floats, doubt: Floats, persistence: Floats, stand_in: Floats) -> None:
    """A gap takes the nearest reading, fading with distance into what the other columns suggest."""
    count, lags = z.shape[1], z.shape[2]
    trust, held, suggested = np.empty((count, lags)), np.empty((count, lags)), np.empty(lags)
    for i in range(len(z)):
        for sweep in range(_SWEEPS):
            for c in range(count):
                gaps = 0
                for lag in range(lags):
                    gaps += doubt[i, c, lag] > 0
                if not gaps:
                    continue
                if sweep == 0:
                    for lag in range(lags):
                        trust[c, lag], held[c, lag] = 1 - doubt[i, c, lag], z[i, c, lag]
                    for step in range(2 * lags - 2):  # to the oldest row and back
                        lag = step + 1 if step < lags - 1 else 2 * lags - 3 - step
                        near = lag - 1 if step < lags - 1 else lag + 1
                        if trust[c, near] * persistence[c] > trust[c, lag]:
                            trust[c, lag], held[c, lag] = trust[c, near] * persistence[c], held[c, near]
                for lag in range(lags):
                    suggested[lag] = 0.0
                for other in range(count):
                    weight = stand_in[c, other]
                    for lag in range(lags):
                        suggested[lag] += weight * z[i, other, lag]
                for lag in range(lags):
                    z[i, c, lag] = trust[c, lag] * held[c, lag] + (1 - trust[c, lag]) * suggested[lag]
                    doubt[i, c, lag] = np.sqrt(1 - trust[c, lag] * trust[c, lag])
