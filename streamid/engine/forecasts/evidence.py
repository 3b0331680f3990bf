"""What one output's results say about whether its forecasts can be trusted now."""

import math
from operator import attrgetter

import numpy as np

from streamid.engine.forecasts.scores import Scorecard
from streamid.engine.forecasts.series import ResultSeries
from streamid.values.times import NEVER

ENOUGH_LABS = 20  # with fewer, neither the model nor its interval can be judged
WORSE_THAN_LAST_LAB = 1.25  # times its error, over ENOUGH_LABS results
# A result outside its interval adds to a debt, by how far outside it is, and each one inside pays 1 back.
DEBT_PER_HALF_WIDTH = 1.5  # beyond the interval; the miss itself costs 1
DEBT_LIMIT = 4.0  # also the most that one result adds, so that after a lone far miss the next hit is enough
MOST_DEBT = 8.0  # five hits earn `good` back after any trouble
CONFIRMING_LABS = 3  # to show that the forecasts hold in spite of a fault
PEAK = 3.5  # standard deviations of the recent results, from their mean
NEAR_ZERO = 0.1  # of the results' range
PILED_AT_ZERO = 0.1  # the share of the results that are so near it, if zero is the output's floor


def is_worse_than_last_lab(recent: Scorecard) -> bool:
    score = recent.score_of_newest(ENOUGH_LABS)
    return bool(score and score.labs >= ENOUGH_LABS and score.rmse > WORSE_THAN_LAST_LAB * score.last_lab_rmse > 0)


def intervals_have_failed(recent: Scorecard) -> bool:
    """Whether `good` has been lost, and not yet earned back. It is a CUSUM of the misses, in order of report."""
    debt = 0.0
    for point in sorted(recent.points[-ENOUGH_LABS:], key=attrgetter("reported_at")):
        forecast = point.forecast
        outside = max(forecast.lower - point.value, point.value - forecast.upper)
        if outside > 0:
            half_widths = 2 * outside / forecast.width if forecast.width else math.inf
            debt = min(debt + min(1 + DEBT_PER_HALF_WIDTH * half_widths, DEBT_LIMIT), MOST_DEBT)
        elif outside <= 0:  # else there was no interval
            debt = max(debt - 1, 0.0)
    return debt >= DEBT_LIMIT


def confirmed_since(results: ResultSeries) -> int:
    """The latest time since which enough results have fallen inside their intervals. Misses are the debt's to judge."""
    newest = results.points[-ENOUGH_LABS:]
    hits = [point for point in newest if point.forecast.lower <= point.value <= point.forecast.upper]
    return hits[-CONFIRMING_LABS].sampled_at if len(hits) >= CONFIRMING_LABS else NEVER


def checked_levels(results: ResultSeries) -> tuple[float, float]:
    """A forecast below the first or above the second is a peak that too few results have reached."""
    values = results.recent.values
    if len(results) < ENOUGH_LABS or not (reach := PEAK * values.std()):
        return -math.inf, math.inf
    return (
        min(values.mean() - reach, results.sorted_values[CONFIRMING_LABS - 1]),
        max(values.mean() + reach, results.sorted_values[-CONFIRMING_LABS]),
    )


def has_floor_at_zero(results: ResultSeries) -> bool:
    """None was ever below zero, and many were near it, as with an impurity or a substrate that is used up."""
    if not results or results.lowest < 0:
        return False
    values = results.recent.values
    return bool(np.mean(values <= NEAR_ZERO * results.highest) >= PILED_AT_ZERO)
