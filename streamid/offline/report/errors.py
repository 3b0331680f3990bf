"""When the forecast was wrong: the error over time, its worst stretch, and the largest misses."""

from dataclasses import dataclass
from datetime import datetime

import msgspec
import numpy as np

from streamid.config.plant import ModelSpec
from streamid.engine.forecasts.scores import Scorecard
from streamid.engine.snapshot import Filed
from streamid.models.contract import Floats
from streamid.offline.ticks import Ticks
from streamid.views.trend import datetimes

SHORTEST_STRETCH = 10  # results: an error over fewer is mostly chance
STRETCHES = 25  # in a long history, so that a bad month shows
MOST_CURVE_POINTS = 600
MOST_MISSES = 5


class ErrorCurve(msgspec.Struct):
    """Columns: the error over each stretch of so many `results`, at the time of its middle one."""

    results: int
    time: list[datetime]
    streamid: list[float]
    last_lab: list[float]


@dataclass(frozen=True)
class Stretch:
    """Consecutive results."""

    start: int
    end: int
    results: int
    rmse: float
    last_lab_rmse: float


@dataclass(frozen=True)
class Miss:
    """One result that was far from its forecast."""

    sampled_at: int
    sample_id: str | None
    lab: float
    forecast: float
    remarks: list[str]  # what streamid said of the forecast, and of the result


def error_curve(scores: Scorecard) -> ErrorCurve:
    length, ours, last_lab = _errors_by_stretch(scores)
    if not len(ours):
        return ErrorCurve(length, [], [], [])
    shown = np.union1d(np.linspace(0, len(ours) - 1, MOST_CURVE_POINTS).astype(int), [ours.argmax()])
    times = scores.sampled_at[scores.scored_rows[shown + length // 2]]
    return ErrorCurve(length, datetimes(times), ours[shown].tolist(), last_lab[shown].tolist())


def worst_stretch(scores: Scorecard) -> Stretch | None:
    length, ours, last_lab = _errors_by_stretch(scores)
    if len(ours) <= length:  # it would be most of the history
        return None
    first = int(ours.argmax())
    start, end = scores.sampled_at[scores.scored_rows[[first, first + length - 1]]].tolist()
    return Stretch(start, end, length, float(ours[first]), float(last_lab[first]))


def largest_misses(scores: Scorecard, filed: list[Filed], ticks: Ticks, spec: ModelSpec) -> list[Miss]:
    rows = scores.scored_rows
    sizes = abs(scores.forecasts[rows] - scores.values[rows])
    ids = {(one.lab.taken, one.lab.value): one.lab.sample_id for one in filed}
    misses = []
    for row in rows[np.argsort(-sizes, kind="stable")[:MOST_MISSES]].tolist():
        point = scores.points[row]
        remarks = ["the result is suspect"] if point.is_suspect else []
        remarks += ticks.reasons_at(point.sampled_at - spec.horizon)
        misses.append(
            Miss(point.sampled_at, ids.get((point.sampled_at, point.value)), point.value, point.forecast.value, remarks)
        )
    return misses


def _errors_by_stretch(scores: Scorecard) -> tuple[int, Floats, Floats]:
    """The length of a stretch, and the errors of streamid and of the last lab over each one."""
    rows = scores.scored_rows
    length = max(SHORTEST_STRETCH, len(rows) // STRETCHES)
    if len(rows) <= length:
        return length, np.empty(0), np.empty(0)
    ours, last_lab = (
        np.sqrt(np.convolve((said[rows] - scores.values[rows]) ** 2, np.ones(length) / length, "valid"))
        for said in (scores.forecasts, scores.last_lab)
    )
    return length, ours, last_lab
