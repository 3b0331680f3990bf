"""Doubts about readings that only a lab can settle: a tag not heard since a lost link, and a guess at a slow clock.

Each doubt has a time, which is saved with its tag. Whether labs have confirmed the forecasts since then follows from
the ledger. So no restart or reload clears a doubt.
"""

import numpy as np

from streamid.config.formulas import Expression
from streamid.config.plant import ModelSpec
from streamid.engine.forecasts.scores import ResultPoint
from streamid.engine.forecasts.series import ResultSeries
from streamid.engine.inputs.features import Features
from streamid.engine.records import Times
from streamid.models.contract import Flags
from streamid.values.times import NEVER

LABS_FOR_A_HELD_VALUE = 1  # if it has moved, every forecast is off
LABS_FOR_A_CLOCK = 3  # in a row: old readings give a wrong forecast only while the plant moves
CLOCK_PROBATION = 20  # results. Among so many, a miss takes the confirmation back; by then the intervals have adapted


def tags_behind_outputs(spec: ModelSpec, features: Features) -> Flags:
    """(outputs, tags): those that each forecast rests on."""
    rows = []
    for settings in map(spec.of_output, spec.outputs):
        formulas = [Expression(text) for text in (settings.baseline, spec.running) if text is not None]
        names = [*(settings.inputs or spec.inputs), *(name for formula in formulas for name in formula.names)]
        rows.append(np.isin(features.tags, features.tags_behind(names)))
    return np.array(rows)


def last_confirmed(results: ResultSeries, labs: int) -> int:
    """When the newest run of so many confirming results began to be sampled, or NEVER."""
    hits = 0
    for point in reversed(results.recent.points):
        hits = hits + 1 if _confirms(point, results) else 0
        if hits == labs:
            return point.sampled_at
    return NEVER


def is_clock_confirmed(results: ResultSeries, guessed_at: int) -> bool:
    if guessed_at == NEVER:
        return True
    since = [point for point in results.points[-CLOCK_PROBATION:] if point.sampled_at >= guessed_at]
    if len(since) == CLOCK_PROBATION:
        return last_confirmed(results, LABS_FOR_A_CLOCK) >= guessed_at
    return sum(_confirms(point, results) for point in since[-LABS_FOR_A_CLOCK:]) == LABS_FOR_A_CLOCK


def missed_while_unconfirmed(results: ResultSeries, doubted_since: Times, response_time: int) -> tuple[Flags, bool]:
    """The tags that were unconfirmed when the newest result failed to confirm them, and whether it missed by far."""
    newest = results.points[-1]
    error = abs(newest.value - newest.forecast.value)
    tags = (doubted_since > 0) & (doubted_since <= newest.sampled_at) & (error > 0) & (not _confirms(newest, results))
    if tags.any():
        tags &= doubted_since > last_confirmed(results, LABS_FOR_A_HELD_VALUE) - response_time
    return tags, bool(error > newest.forecast.width)


def _confirms(point: ResultPoint, results: ResultSeries) -> bool:
    """It is inside its interval, and would be inside a calm time's: a wide interval confirms little."""
    forecast = point.forecast
    is_far = abs(point.value - forecast.value) > results.calm_width / 2
    return forecast.lower <= point.value <= forecast.upper and not is_far
