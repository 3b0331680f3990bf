"""Results of one output in order of sampling, and the range and the rhythm that they show."""

import math
from bisect import bisect_left, insort
from functools import cached_property
from operator import attrgetter

import numpy as np

from streamid.config.plant import ModelSpec
from streamid.engine.forecasts.scores import ResultPoint, Scorecard
from streamid.values.times import DAY, FOREVER, NEVER

RECENT = 100  # results: enough for a steady score, and few enough to follow a change
FEWEST_FOR_A_RHYTHM = 5
OVERDUE_FACTOR = 3  # times the usual longest spacing, so that a skipped sample or two raise no doubt
ROUTINES = (DAY, 7 * DAY)  # after which a lab's pauses come back, as at night and at weekends
NEIGHBOURS = 3  # results on each side of a time, which tell how often the output was measured then
WIDTHS = 10  # results: few enough to follow an interval that narrows as the model learns
CALM_WIDTHS = 30
FEWEST_WIDTHS = 3
_in_order = attrgetter("sampled_at", "key")


class ResultSeries:
    """The results by key and by time, and scorecards over them."""

    def __init__(self, spec: ModelSpec, output: str) -> None:
        self.points: list[ResultPoint] = []
        self.sorted_values: list[float] = []
        self._spec = spec
        self._settings = spec.of_output(output)
        self._by_key: dict[str, ResultPoint] = {}

    def __len__(self) -> int:
        return len(self.points)

    @property
    def lowest(self) -> float:
        return self.sorted_values[0] if self.points else math.inf

    @property
    def highest(self) -> float:
        return self.sorted_values[-1] if self.points else -math.inf

    def put(self, point: ResultPoint) -> None:
        insort(self.points, point, key=_in_order)
        self._by_key[point.key] = point
        insort(self.sorted_values, point.value)
        self._forget_derived()

    def drop(self, key: str) -> bool:
        """False if it was not there."""
        point = self._by_key.pop(key, None)
        if point is not None:
            del self.points[bisect_left(self.points, _in_order(point), key=_in_order)]
            del self.sorted_values[bisect_left(self.sorted_values, point.value)]
            self._forget_derived()
        return point is not None

    @cached_property
    def recent(self) -> Scorecard:
        return self._scorecard(self.points[-RECENT:])

    def with_earlier(self, others: list[ResultPoint]) -> Scorecard:
        """Of all its points, and of these."""
        return self._scorecard(sorted([*others, *self.points], key=_in_order))

    @cached_property
    def overdue_at(self) -> int:
        """When the next result should long have been reported."""
        recent = self.recent
        if self._settings.overdue_after is not None and self.points:
            return int(recent.reported_at.max()) + self._settings.overdue_after
        if len(self.points) < FEWEST_FOR_A_RHYTHM:
            return FOREVER
        spacings = np.sort(np.diff(recent.sampled_at))
        delays = np.sort(recent.reported_at - recent.sampled_at)
        usual_longest = spacings[len(spacings) * 9 // 10]
        newest = int(recent.sampled_at[-1])
        overdue_at = newest + OVERDUE_FACTOR * usual_longest + delays[len(delays) // 2]
        for routine in ROUTINES:  # once may have been an outage, so the sooner of two precedents counts
            expected = min(self._next_report(newest + usual_longest // 2, count * routine) for count in (1, 2))
            overdue_at = max(overdue_at, expected + usual_longest)
        return int(overdue_at)

    def get(self, key: str) -> ResultPoint | None:
        return self._by_key.get(key)

    def between(self, start: int, end: int, earlier: int = 0) -> list[ResultPoint]:
        """Those sampled from `start` to `end`, after up to so many `earlier` ones."""
        first = bisect_left(self.points, (start, ""), key=_in_order)
        last = bisect_left(self.points, (end + 1, ""), key=_in_order)
        return self.points[max(0, first - earlier) : last]

    def before(self, time: int) -> ResultPoint | None:
        """The last that was sampled before `time`."""
        count = bisect_left(self.points, (time, ""), key=_in_order)
        return self.points[count - 1] if count else None

    @cached_property
    def usual_width(self) -> float:
        """Of the intervals at which the newest samples were taken. Infinite while there are too few."""
        widths = np.array([point.forecast.width for point in self.points[-WIDTHS:]])
        widths = widths[~np.isnan(widths)]
        return float(np.median(widths)) if len(widths) >= FEWEST_WIDTHS else np.inf

    @cached_property
    def calm_width(self) -> float:
        """The same, without those that a trouble has widened: the lower quartile over a longer time."""
        widths = sorted(point.forecast.width for point in self.points[-CALM_WIDTHS:] if point.forecast.width >= 0)
        return widths[len(widths) // 4] if len(widths) >= FEWEST_WIDTHS else np.inf

    @cached_property
    def unchecked_movement(self) -> float:
        """How far single forecasts have been from the means that composite samples check. 0 with spot samples."""
        offsets = [point.forecast.at_its_end - point.forecast.value for point in self.points[-CALM_WIDTHS:]]
        return math.sqrt(sum(offset**2 for offset in offsets if not math.isnan(offset)) / max(len(offsets), 1))

    def value_near(self, time: int) -> float | None:
        """The result sampled closest to `time`, unless the output was not being measured then."""
        after = bisect_left(self.points, (time, ""), key=_in_order)
        around = self.points[max(0, after - NEIGHBOURS) : after + NEIGHBOURS]
        if len(around) < 2:
            return None
        nearest = min(around, key=lambda point: abs(point.sampled_at - time))
        spacing = np.median(np.diff([point.sampled_at for point in around]))
        return nearest.value if abs(nearest.sampled_at - time) <= spacing else None

    def _next_report(self, time: int, ago: int) -> int:
        """Of the first result sampled from `time` on, if all goes as it did so long ago. NEVER if that is not known."""
        following = bisect_left(self.points, (time - ago, ""), key=_in_order)
        return self.points[following].reported_at + ago if 0 < following < len(self.points) else NEVER

    def _forget_derived(self) -> None:
        for name in ("recent", "overdue_at", "usual_width", "calm_width", "unchecked_movement"):
            vars(self).pop(name, None)

    def _scorecard(self, points: list[ResultPoint]) -> Scorecard:
        return Scorecard(points, self._spec.horizon, self._settings.baseline is not None, self._spec.adapt == "bias")
