"""Forecasts over time, cut down to what a screen can show without losing a peak, a gap or a doubt."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
import numpy as np

from streamid.engine.qualities import QUALITIES, Quality
from streamid.engine.records import Times
from streamid.models.contract import Floats
from streamid.values.times import as_datetime

SILENT = len(QUALITIES)  # as a quality: nothing was issued from here to the next point
POINT = np.dtype(
    [
        ("time", "i8"),
        ("value", "f8"),
        ("lower", "f8"),
        ("upper", "f8"),
        ("quality", "u1"),
        ("reconstructed", "?"),
        ("limits", "f8", 2),  # of the grade at the time. NaN unless they depend on it
    ]
)


class Trend(msgspec.Struct):
    """Columns. Every point is a forecast as it was made, placed at the time that it was for."""

    time: list[datetime]
    value: list[float]  # NaN, and so null, in a gap
    lower: list[float]
    upper: list[float]
    quality: list[Quality | None]
    reconstructed: list[bool]  # it was never published

    @classmethod
    def of(cls, points: np.ndarray, horizon: int) -> "Trend":
        names = (*QUALITIES, None)
        value, lower, upper = (points[column].tolist() for column in ("value", "lower", "upper"))
        quality = [names[q] for q in points["quality"]]
        return cls(datetimes(points["time"] + horizon), value, lower, upper, quality, points["reconstructed"].tolist())


class Limits(msgspec.Struct):
    """Columns. The specification holds from each time to the next, and a side without a limit is null."""

    time: list[datetime]
    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, points: np.ndarray, horizon: int) -> "Limits":
        is_step = _limits_change(points)
        is_step[-1:] = True
        low, high = points["limits"][is_step].T.tolist()
        return cls(datetimes(points["time"][is_step] + horizon), low, high)


def datetimes(times: Times) -> list[datetime]:
    return [as_datetime(time) for time in times.tolist()]


def points_of(time: Times, value: Floats, lower: Floats, upper: Floats, quality: np.ndarray) -> np.ndarray:
    points = np.empty(len(time), POINT)
    points["time"] = time
    points["value"] = value
    points["lower"] = lower
    points["upper"] = upper
    points["quality"] = quality
    points["reconstructed"] = False
    points["limits"] = np.nan
    return points


def joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, POINT), *parts], dtype=POINT)


def silence(times: Times) -> np.ndarray:
    blank = np.full(len(times), np.nan)
    return points_of(times, blank, blank, blank, np.full(len(times), SILENT))


def with_gaps(points: np.ndarray, step: int, end: int | None = None) -> np.ndarray:
    """Marks where ticks are missing, up to `end`, so that no line is drawn across."""
    following = np.append(points["time"][1:], 0 if end is None else end)[: len(points)]
    before = np.flatnonzero(following - points["time"] > step)
    return np.insert(points, before + 1, silence(points["time"][before] + step))


def thinned(points: np.ndarray, width: int) -> np.ndarray:
    """Of each span of this width: the lowest point, the highest, the first of the worst quality, and the last change
    of quality, of origin and of limits, which say how the span ends.

    The spans are multiples of `width` since the epoch, so a line keeps its shape while time moves on.
    """
    if not len(points):
        return points
    value = points["value"]
    quality = points["quality"].astype(float)
    changes = [
        np.diff(quality, prepend=-1) != 0,
        np.diff(points["reconstructed"], prepend=False),
        _limits_change(points),
    ]
    columns = [value, -value, np.where(quality > 0, quality, np.nan)]
    columns += [np.where(has_changed, np.arange(len(points)), np.nan) for has_changed in changes]
    return points[extremes(points["time"] // width, columns)]


def _limits_change(points: np.ndarray) -> np.ndarray:
    limits = np.nan_to_num(points["limits"], nan=np.inf, posinf=np.inf, neginf=np.inf)  # all three are no limit
    changed = np.ones(len(points), bool)
    changed[1:] = (limits[1:] != limits[:-1]).any(axis=1)
    return changed


def extremes(groups: Times, columns: list[Floats]) -> np.ndarray:
    """The first and last row, and the first row of each group at which a column is greatest. `groups` is sorted."""
    opens = np.append(True, groups[1:] != groups[:-1])
    starts = np.flatnonzero(opens)
    group = np.cumsum(opens) - 1
    kept = [np.array([0, len(groups) - 1])]
    for column in columns:
        rows = np.flatnonzero(column == np.fmax.reduceat(column, starts)[group])
        kept.append(rows[np.diff(group[rows], prepend=-1) > 0])
    return np.unique(np.concatenate(kept))
