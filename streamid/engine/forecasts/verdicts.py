"""What the labs say of a break: readings that disagree with the other tags, or with their own past."""

import math

from streamid.engine.forecasts.predictor import Predictor
from streamid.engine.forecasts.scores import ResultPoint
from streamid.engine.inputs.cross_check import CrossCheck
from streamid.engine.issued import Issued

NEW_NORMAL_LABS = 2  # in a row, to show that the readings were right
TELLING = 0.25  # half widths: a break that changed the forecast or its interval by less says little of that output
FAR = 2.0  # half widths


def pass_verdicts(predictor: Predictor, check: CrossCheck, since: int, time: int) -> None:
    """For the results that have come into force between these times."""
    for results in filter(None, predictor.series):
        if results.points[-1].reported_at >= since:
            _weigh_a_miss(results.points[-1], check)
    if check.is_broken and _are_readings_confirmed(predictor, check, time):
        check.accept(time)


def _weigh_a_miss(point: ResultPoint, check: CrossCheck) -> None:
    forecast = point.forecast
    error = abs(point.value - forecast.value)
    if error > FAR * forecast.width / 2:
        check.habits.reopen()
    elif point.sampled_at >= check.changed_at and error > FAR * forecast.as_read_half_width:
        check.habits.refute()


def _are_readings_confirmed(predictor: Predictor, check: CrossCheck, time: int) -> bool:
    """By every output that is still measured, or by one for which the break matters while none speaks against it.

    An output's last result must be from the present break. The one before may be from an earlier one, so that a way of
    running which comes and goes is accepted too. That does not hold for a broken habit, since a stuck reading is
    often right by chance.
    """
    since = max(check.accepted_at, check.changed_at - 1) if check.habits.is_in_doubt.any() else check.accepted_at
    confirming = []
    is_one_silent = False
    for output, results in enumerate(predictor.standing):
        if not results or results.overdue_at < time:
            continue
        in_breaks = [
            point
            for point in results.recent.points
            if point.sampled_at > since and not math.isnan(point.forecast.as_read)
        ][-NEW_NORMAL_LABS:]
        if not all(map(_sides_with_the_readings, in_breaks)):
            return False
        shows_from = check.changed_at + predictor.response_time(output)
        if len(in_breaks) == NEW_NORMAL_LABS and in_breaks[-1].sampled_at >= shows_from:
            confirming.append(in_breaks[-1].forecast)
        else:
            is_one_silent = True
    return any(map(_is_telling, confirming)) if is_one_silent else bool(confirming)


def _is_telling(forecast: Issued) -> bool:
    change = abs(forecast.as_read - forecast.value) + forecast.width / 2 - forecast.as_read_half_width
    return math.isnan(forecast.value) or change > TELLING * forecast.as_read_half_width


def _sides_with_the_readings(point: ResultPoint) -> bool:
    forecast = point.forecast
    error = abs(point.value - forecast.as_read)
    error_as_issued = abs(point.value - forecast.value)
    is_hit = error <= forecast.as_read_half_width
    if math.isnan(forecast.value):  # the break had made it too wide to be issued
        return is_hit
    return error < error_as_issued / 2 or (is_hit and error <= error_as_issued + forecast.as_read_half_width / 2)
