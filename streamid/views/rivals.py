"""Forecasts that need no sensor. A soft sensor is only worth having if it beats every one of them.

Each is made as streamid's own was: from the results that had been reported when the forecast was issued.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamid.engine.forecasts.scores import Scorecard
from streamid.engine.records import Times
from streamid.models.contract import Floats
from streamid.models.statistics import BIAS_GAIN, bias_updates
from streamid.values.times import DAY

AVERAGING_GAINS = (0.1, 0.3, 0.6)  # from a noisy lab to a quickly drifting plant
TREND_LENGTHS = (2, 4, 10, 30, 120)  # the results that a line is drawn through
EARLIER_RESULTS = 4  # enough for the regression to follow a cycle
SMOOTH_PENALTY = 1e-4  # of the ridge regression, for a lab with little noise
NOISY_PENALTY = 10.0
PATTERN_PENALTY = 0.01
FEWEST_TO_REGRESS = 10
REFIT_GROWTH = 1.1  # the regression is fitted again whenever it has this many times as many results

LAST_LAB = "holding the last lab result"
BASELINE = "your baseline"


class Rival(NamedTuple):
    """One forecast that needs no sensor."""

    name: str  # it completes "the error of ..."
    forecasts: Floats  # for each result of the scorecard


def sensorless_rivals(scores: Scorecard, other_outputs: Sequence[Scorecard] = ()) -> list[Rival]:
    """With a baseline, each also comes as a correction to it."""
    rivals = _from_results(scores, scores.values, other_outputs)
    if scores.has_baseline:
        baseline = np.array([point.baseline for point in scores.points])
        corrections = _from_results(scores, scores.values - baseline, other_outputs)
        rivals += [Rival(f"{BASELINE} with a bias update", baseline + bias) for _, bias in corrections]
        rivals.append(Rival(BASELINE, baseline))
    return rivals


class _Reports:
    """One output's results in the order of their reports, and how many were known for each forecast of `scores`."""

    def __init__(self, source: Scorecard, values: Floats, scores: Scorecard) -> None:
        self.rows = np.argsort(source.reported_at, kind="stable")
        self.values = values[self.rows]
        self.sampled_at = source.sampled_at[self.rows]
        # A result that is reported at the very time of a forecast may be of that forecast's own sample.
        self.known = np.searchsorted(source.reported_at[self.rows], scores.sampled_at - scores.horizon, side="right")
        latest_so_far = np.maximum.accumulate(self.sampled_at)
        self.known = np.minimum(self.known, np.searchsorted(latest_so_far, scores.sampled_at))

    def result(self, back: int) -> Floats:
        """The newest known result, or the one so many before it."""
        return self._as_known(self.values, np.maximum(self.known - back, np.minimum(self.known, 1)))

    def average(self, gain: float) -> Floats:
        return self._as_known(bias_updates(self.values, gain=gain), self.known)

    def trend(self, length: int, times: Times) -> Floats:
        """The least-squares line through the newest known results, carried on to these times."""
        places = self.known[:, None] - 1 - np.arange(length)
        weights = (places >= 0) / np.maximum(1, np.minimum(self.known, length))[:, None]
        ages = (times[:, None] - self.sampled_at[np.maximum(places, 0)]).astype(float)
        values = self.values[np.maximum(places, 0)]
        mean_age = (weights * ages).sum(axis=1)
        offsets = ages - mean_age[:, None]
        slope = (weights * offsets * values).sum(axis=1) / np.maximum((weights * offsets**2).sum(axis=1), 1)
        line = (weights * values).sum(axis=1) - slope * mean_age
        return np.where(self.known >= 2, line, self.result(0))

    @staticmethod
    def _as_known(after_each_report: Floats, known: Times) -> Floats:
        return np.append(np.nan, after_each_report)[known]


def _from_results(scores: Scorecard, values: Floats, other_outputs: Sequence[Scorecard]) -> list[Rival]:
    own = _Reports(scores, values, scores)
    rivals = [
        Rival(LAST_LAB, own.result(0)),
        Rival("the mean of the lab results", own.average(0)),
        *(Rival("a running average of the lab results", own.average(gain)) for gain in AVERAGING_GAINS),
        *(Rival("a trend line through the lab results", own.trend(n, scores.sampled_at)) for n in TREND_LENGTHS),
    ]
    last = own.result(0)
    clues = [rival.forecasts - last for rival in rivals[1:]]
    clues += [own.result(back) - last for back in range(1, EARLIER_RESULTS)]
    hour_angle = 2 * np.pi * (scores.sampled_at % DAY) / DAY
    waves = [wave(cycles * hour_angle) for cycles in (1, 2) for wave in (np.sin, np.cos)]
    clues += waves
    for other in other_outputs:
        if other.points:
            reports = _Reports(other, other.values, scores)
            clues += [reports.result(0) - reports.average(gain) for gain in (0, *AVERAGING_GAINS)]
    table = np.nan_to_num(np.column_stack(clues))
    for start, penalty in ((own.trend(2, scores.sampled_at), SMOOTH_PENALTY), (own.average(BIAS_GAIN), NOISY_PENALTY)):
        forecasts = start + _regression(table, np.nan_to_num(values - start), own, penalty, FEWEST_TO_REGRESS)
        rivals.append(Rival("a forecast from earlier lab results and the time of day", forecasts))
    for count in (2, len(waves)):
        rivals += _daily_patterns(scores, values, own, waves[:count])
    return rivals


def _daily_patterns(scores: Scorecard, values: Floats, reports: _Reports, waves: list[Floats]) -> list[Rival]:
    """A sensor that only tells the time of day is of no more use than a clock."""
    first = reports.values[0]
    clues = np.column_stack([np.ones(len(values)), *waves])
    pattern = first + _regression(clues, values - first, reports, PATTERN_PENALTY, fewest=len(waves))
    bias = _Reports(scores, values - pattern, scores).average(BIAS_GAIN)
    return [Rival("the daily pattern of the lab results", forecasts) for forecasts in (pattern, pattern + bias)]


def _regression(clues: Floats, targets: Floats, reports: _Reports, penalty: float, fewest: int) -> Floats:
    """Ridge regression, each time on the results that were known."""
    forecasts = np.zeros(len(targets))
    count = fewest
    while count < len(targets):
        following = int(count * REFIT_GROWTH) + 1
        seen = clues[reports.rows[:count]]
        scale = np.sqrt(np.mean(seen**2, axis=0))
        scale[scale < 1e-12] = np.inf
        seen = seen / scale
        weights = np.linalg.solve(seen.T @ seen + penalty * np.eye(len(scale)), seen.T @ targets[reports.rows[:count]])
        rows = (count <= reports.known) & (reports.known < following)
        forecasts[rows] = clues[rows] / scale @ weights
        count = following
    return forecasts
