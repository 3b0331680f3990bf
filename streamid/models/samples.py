"""One output's labs in time order, packed small, and which of them a tuning should see."""

import hashlib
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from streamid.models.contract import CATEGORY_FLOOR, Floats, Sample

SMALLEST, LARGEST = 1e-60, 1e30  # numbers are cut off here, so that no square vanishes or overflows
MOST_GRADES = 64  # a recipe number that never repeats must not cause a tuning at every lab
WIDER = 4  # times the range that the last tuning saw
CONFIRMING_LABS = 10  # after these it tunes once more, since at first a new level looks like an outlier
LOWEST, HIGHEST, NEWEST, ANCHOR, UNIT = range(5)


@njit(cache=True, nogil=True, error_model="numpy")
def _pack(window: Floats, spans: Floats, offsets: NDArray[np.float32], is_category: NDArray[np.bool_]) -> None:
    lags = len(window)
    column, found = np.empty(lags), np.empty(lags)
    for k in range(window.shape[1]):
        low, high, count = np.inf, -np.inf, 0
        for lag in range(lags):
            x = window[lag, k]
            is_category[k] |= CATEGORY_FLOOR <= x < np.inf
            column[lag] = np.nan
            if -np.inf < x < CATEGORY_FLOOR:
                column[lag] = found[count] = x = min(max(x, -LARGEST), LARGEST) if abs(x) > SMALLEST else 0.0
                low, high, count = min(low, x), max(high, x), count + 1
        anchor, unit = 0.0, 1.0
        if count:  # the median of three, since a spike as the anchor would cost the others their precision
            a, b, c = found[0], found[count // 2], found[count - 1]
            anchor, unit = max(min(a, b), min(max(a, b), c)), max((high - low) / 60_000, 1e-300)
        spans[LOWEST, k], spans[HIGHEST, k], spans[NEWEST, k] = low, high, column[0]
        spans[ANCHOR, k], spans[UNIT, k] = anchor, unit
        for lag in range(lags):
            offsets[lag, k] = (column[lag] - anchor) / unit


@dataclass(frozen=True, slots=True, eq=False)
class Lab:
    """A sample whose window, but for its newest row, is kept to three or four digits of each input's movement in it."""

    key: str
    time: float
    value: float
    extra_variance: float
    trace: Floats
    spans: Floats  # (5, inputs), by LOWEST to UNIT
    offsets: NDArray[np.float16]  # from the anchor, in units
    categories: tuple[tuple[int, Floats], ...]  # (input, its codes by lag)
    digest: bytes

    @classmethod
    def of(cls, sample: Sample) -> "Lab":
        window = np.ascontiguousarray(sample.window, dtype=np.float64)
        spans, wide = np.empty((5, window.shape[1])), np.empty(window.shape, np.float32)
        is_category = np.zeros(window.shape[1], np.bool_)
        _pack(window, spans, wide, is_category)
        offsets = wide.astype(np.float16)
        categories = tuple((k, _codes(window[:, k])) for k in is_category.nonzero()[0].tolist())
        time, extra = float(sample.time), float(sample.extra_variance)
        value = min(max(float(sample.value), -LARGEST), LARGEST)
        digest = hashlib.sha256(repr((time, value, extra)).encode())
        digest.update(spans.tobytes() + offsets.tobytes())
        for _, codes in categories:
            digest.update(np.nan_to_num(codes).tobytes())
        trace = np.asarray(sample.trace, dtype=np.float64)
        return cls(sample.key, time, value, extra, trace, spans, offsets, categories, digest.digest())

    def grades(self) -> list[tuple[int, float]]:
        """(input, code) of each category when the sample was taken."""
        return [(k, float(codes[0])) for k, codes in self.categories if codes[0] >= CATEGORY_FLOOR]


def _codes(column: Floats) -> Floats:
    return np.where(column < CATEGORY_FLOOR, column.clip(-LARGEST, LARGEST), column)


def windows_of(labs: list[Lab], lags: int | None = None) -> Floats:
    """(labs, lags, inputs)."""
    windows = np.array([lab.offsets[:lags] for lab in labs], dtype=np.float64)
    spans = np.array([lab.spans for lab in labs])
    windows *= spans[:, UNIT, None]
    windows += spans[:, ANCHOR, None]
    windows[:, 0] = spans[:, NEWEST]
    for window, lab in zip(windows, labs, strict=True):
        for k, codes in lab.categories:
            window[:, k] = codes[:lags]
    return windows


def fingerprint(setting: str, labs: list[Lab]) -> str:
    return hashlib.sha256(setting.encode() + b"".join([lab.digest for lab in labs])).hexdigest()[:32]


@dataclass(frozen=True)
class Schedule:
    """A tuning each time the count of labs has grown by `growth`, or by `longest` labs; it sees the newest `seen`."""

    growth: float
    longest: int
    seen: int

    def mark(self, count: int) -> int:
        """The last count, up to this one, at which a tuning falls."""
        mark = 0
        while (stride := int(mark * self.growth) + 1) < self.longest and mark + stride <= count:
            mark += stride
        return mark if stride < self.longest else count - (count - mark) % self.longest


class Labs:
    """The labs of one output. What it answers depends on the set of labs, never on the order of their arrival."""

    def __init__(self) -> None:
        self.rows: list[Lab] = []
        self._by_key: dict[str, Lab] = {}
        self._news: dict[Schedule, _News] = {}

    def put(self, lab: Lab) -> None:
        self._by_key[lab.key] = lab
        self.rows.insert(self._position(lab), lab)

    def drop(self, key: str) -> Lab | None:
        lab = self._by_key.pop(key, None)
        if lab is not None:
            del self.rows[self._position(lab)]
        return lab

    def _position(self, lab: Lab) -> int:
        if not self.rows or self.rows[-1].time < lab.time:
            return len(self.rows)
        return bisect_left(self.rows, (lab.time, lab.key), key=lambda row: (row.time, row.key))

    def to_tune(self, schedule: Schedule) -> list[Lab]:
        """The labs up to the schedule's last mark, or up to a later one that calls for a tuning of its own."""
        mark = schedule.mark(len(self.rows))
        if mark == len(self.rows):
            return self.rows[max(0, mark - schedule.seen) :]
        start = max(0, mark - schedule.seen)
        news = self._news.get(schedule)
        if news is None or news.mark != mark or news.labs != self.rows[start : start + len(news.labs)]:
            news = self._news[schedule] = _News(self.rows[start:mark], mark)
        for lab in self.rows[start + len(news.labs) :]:
            news.take(lab)
        return self.rows[max(0, news.end - schedule.seen) : news.end]


class _News:
    """Watches the labs after a mark for what no tuning can allow for unseen: a new grade, or a far wider range."""

    def __init__(self, seen: list[Lab], mark: int) -> None:
        self.labs, self.mark, self.end = seen, mark, mark
        self._count, self._again = mark, 0
        ordered = np.sort([np.append(lab.spans[NEWEST], lab.value) for lab in seen], axis=0)  # NaN comes last
        known, columns = np.isfinite(ordered).sum(axis=0), np.arange(ordered.shape[1])
        self._low = np.fmin(ordered[known // 50, columns], np.inf)  # trimmed, as the tuning's scales are
        self._high = np.fmax(ordered[known - 1 - known // 50, columns], -np.inf)
        self._width = self._high - self._low
        self._grades = {grade for lab in seen for grade in lab.grades()}

    def take(self, lab: Lab) -> None:
        self.labs.append(lab)
        self._count += 1
        row = np.append(lab.spans[NEWEST], lab.value)
        self._low, self._high = np.fmin(self._low, row), np.fmax(self._high, row)
        wider = (self._high - self._low > WIDER * self._width).any()
        new_grade = len(self._grades) < MOST_GRADES and not self._grades.issuperset(lab.grades())
        if wider or new_grade:
            self._width, self._again = self._high - self._low, self._count + CONFIRMING_LABS
            self._grades.update(lab.grades())
        if wider or new_grade or self._count == self._again:
            self.end = self._count


def common_start(these: list[Lab], those: list[Lab]) -> int:
    """How many labs, from the first on, are the same objects in both."""
    for count, (this, that) in enumerate(zip(these, those, strict=False)):
        if this is not that:
            return count
    return min(len(these), len(those))
