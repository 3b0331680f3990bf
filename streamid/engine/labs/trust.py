"""Telling a mistyped lab result from what the plant really does.

A result that is far from its forecast is *wild*, and is held as a suspect. That is only a guess, and later results
overrule it. Suspects are the plant when they:

- come in a row and agree, as after a step;
- recur to one side, as the peaks of an impurity do; or
- were all sampled at one extreme of some input, as in a flood.

A *slip* is a result that fits once its decimal point is moved, or a placeholder such as 0 or 999. It needs more: a
longer run, it never counts as a recurrence, nor is it explained by its inputs alone. The first results have no forecast
to be judged by, so slips among them are looked for in hindsight.

The guess that the plant was stopped is overruled likewise, by ordinary results in a row.
"""

from typing import NamedTuple

import numpy as np

from streamid.engine.archive import Result
from streamid.engine.forecasts.series import ResultSeries
from streamid.engine.records import Lab
from streamid.models.contract import Floats
from streamid.models.statistics import Z90

FEWEST_TO_JUDGE = 3
WILD_DEVIATIONS = 6.0  # standard deviations of the forecast's error
WILD_SPREADS = 3.0  # standard deviations of the recent results
BEYOND_PEAKS = 1.5  # times the second highest recent peak: what the output has done twice, it can do again
ROUGH_LABS = 5  # the limits are twice as wide with so many results, since they are rough at first
ENOUGH_SUSPECTS = 3  # in a row, or to one side among the recent results
ENOUGH_SLIPS = 6  # in a row
AGREEMENT = 2.0  # two residuals agree within this factor
COINCIDENCE = 0.01  # the chance that typing errors would all fall at one extreme of some input
MOVING = 0.75  # of the usual change between two results
SLIPS = 10.0 ** np.array([-3, -2, -1, 1, 2, 3])
PLACEHOLDERS = (0, -1, *(sign * nines for sign in (1, -1) for nines in (99, 999, 999.9, 9999, 9999.9, 99999)))
HINDSIGHT = range(6, 11)  # counts of results at which the first ones are looked at again
HINDSIGHT_RANGES = 3.0  # of the other results: how far a slip lies from their middle
SLIP_WIDTHS = 2.0  # of the interval: how near the forecast a result must come once its decimal point is moved


class Suspect(NamedTuple):
    """A result that is held back, with the inputs at its sampling time."""

    result: Result
    inputs: Floats


class Doubts:
    """The results of one output that are held back on a guess."""

    def __init__(self, trusted: ResultSeries) -> None:
        self._trusted = trusted
        self._suspects: dict[str, Suspect] = {}
        self._in_stops: dict[str, Result] = {}  # ordinary results, sampled while the plant seemed stopped

    def hold(self, suspect: Suspect) -> None:
        self._suspects[suspect.result.identity] = suspect

    def forget(self, result: Result) -> None:
        self._suspects.pop(result.identity, None)
        self._in_stops.pop(result.identity, None)

    def open_suspects(self) -> list[Result]:
        """Those sampled since the last trusted result, oldest first."""
        since = self._trusted.points[-1].sampled_at if self._trusted else 0
        found = [suspect.result for suspect in self._suspects.values() if suspect.result.lab.taken > since]
        return sorted(found, key=lambda result: result.lab.taken)

    def is_wild(self, result: Result, half_width: float) -> bool:
        """Far outside the interval, and either a slip or large beside all that the output usually does."""
        if len(self._trusted) < FEWEST_TO_JUDGE:
            return False
        size = abs(result.residual) / (1 + ROUGH_LABS / len(self._trusted))
        if not size > WILD_DEVIATIONS * half_width / Z90:
            return False
        values = self._trusted.recent.values
        second_peak = np.sort(np.sign(result.residual) * (values - np.median(values)))[-2]
        return size > max(WILD_SPREADS * values.std(), BEYOND_PEAKS * second_peak) or _is_slip(result)

    def confirmed_by(self, newcomer: Suspect) -> list[Result]:
        """The results to trust now that the newcomer has been judged. If any, it is among them."""
        found = self._run_before(newcomer.result)
        if not newcomer.result.trusted:
            found = found or self._same_side(newcomer)
        return [*found, newcomer.result] if found or self._is_explained_alone(newcomer) else []

    def early_slips(self) -> dict[str, float]:
        """The residuals of the trusted results that the others now show to be slips, by identity."""
        if len(self._trusted) not in HINDSIGHT:
            return {}
        values = self._trusted.recent.values
        middle = float(np.median(values))
        width = float(np.ptp(values[np.argsort(abs(values - middle))[: len(values) * 4 // 5]]))
        return {
            point.key: point.value - middle
            for point in self._trusted.points
            if abs(point.value - middle) > HINDSIGHT_RANGES * width and _would_fit(point.value, middle, 2 * width)
        }

    def overrule_a_stop(self, result: Result) -> list[Result]:
        """For a result sampled while the plant seemed stopped: it and those before it, once they show that it ran.

        One alone does not, since a sample's nominal time may fall just after a real stop began. Nor do results that
        stand still, since they may come from a tank.
        """
        if not self._is_ordinary(result.value):
            return []
        before = self._trusted.before(result.lab.taken)
        since = 0 if before is None else before.sampled_at
        run = [held for held in self._in_stops.values() if since < held.lab.taken < result.lab.taken]
        usual_change = np.median(abs(np.diff(self._trusted.recent.values, prepend=result.value)))
        has_moved = any(abs(held.value - result.value) > MOVING * usual_change for held in run)
        if has_moved or (before and before.forecast.seemed_stopped == 1):
            return [*sorted(run, key=lambda held: held.lab.taken), result]
        self._in_stops[result.identity] = result
        return []

    def _is_ordinary(self, value: float) -> bool:
        """Within the results of the running plant or near them, and not a zero where they never were."""
        values = self._trusted.recent.values
        if not len(values):
            return False
        is_new_zero = value == 0 and values.min() > 0
        return values.min() - np.ptp(values) <= value <= values.max() + np.ptp(values) and not is_new_zero

    def _run_before(self, newcomer: Result) -> list[Result]:
        agreeing: list[Result] = []
        for suspect in reversed([each for each in self.open_suspects() if each.lab.taken < newcomer.lab.taken]):
            if not (suspect.residual and 1 / AGREEMENT <= newcomer.residual / suspect.residual <= AGREEMENT):
                break
            agreeing.insert(0, suspect)
        enough = ENOUGH_SLIPS if _is_slip(newcomer) else ENOUGH_SUSPECTS
        return agreeing if newcomer.trusted or len(agreeing) + 1 >= enough else []

    def _same_side(self, newcomer: Suspect) -> list[Result]:
        since = self._trusted.recent.sampled_at[0]
        others = [
            suspect
            for suspect in self._suspects.values()
            if suspect.result.lab.taken >= since and suspect.result.residual * newcomer.result.residual > 0
        ]
        others.sort(key=lambda suspect: suspect.result.lab.taken)
        ordinary = [suspect for suspect in others if not _is_slip(suspect.result)]
        newest = others[-ENOUGH_SUSPECTS:]  # so that one with another cause does not hold back the rest for good
        if self._is_explained([*others, newcomer]):
            return [suspect.result for suspect in others]
        if not _is_slip(newcomer.result) and len(ordinary) + 1 >= ENOUGH_SUSPECTS:
            return [suspect.result for suspect in ordinary]
        return [suspect.result for suspect in newest] if self._is_explained([*newest, newcomer]) else []

    def _is_explained_alone(self, newcomer: Suspect) -> bool:
        result = newcomer.result
        return not result.trusted and not _is_slip(result) and self._is_explained([newcomer])

    def _is_explained(self, suspects: list[Suspect]) -> bool:
        """Whether they were all sampled so far to one side of some input that it can hardly be chance."""
        usual = np.array([point.inputs for point in self._trusted.points[-round(10 / COINCIDENCE) :]])
        inputs = np.array([suspect.inputs for suspect in suspects])
        beyond = np.minimum((~(usual < inputs.min(axis=0))).sum(axis=0), (~(usual > inputs.max(axis=0))).sum(axis=0))
        least_share = (beyond.min() + 1) / (len(usual) + 1)
        return 2 * usual.shape[1] * least_share ** len(suspects) < COINCIDENCE


def has_misled(result: Result, before: Lab) -> bool:
    """Whether the version that was learned is further from the new one than the interval is wide."""
    same_sample = result.lab.value is not None and result.lab.sampled_at == before.sampled_at
    error = (result.lab.value or 0) - (before.value or 0) if same_sample else result.residual
    return not abs(error) <= result.forecast.width  # also where there was no interval


def _is_slip(result: Result) -> bool:
    return _would_fit(result.value, result.value - result.residual, result.forecast.width)


def _would_fit(value: float, expected: float, width: float) -> bool:
    """If it were typed right. An interval that reaches down to zero would fit any number, and so shows no slip."""
    tolerance = min(SLIP_WIDTHS * width, abs(expected) / 2)
    is_placeholder = value in PLACEHOLDERS and abs(value - expected) > abs(expected) / 2  # a purity may be 99
    fits = is_placeholder or bool((abs(value * SLIPS - expected) <= tolerance).any())
    return fits and width < abs(expected)
