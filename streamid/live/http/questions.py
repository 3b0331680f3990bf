"""What the page asks about a lab result before it is sent. It asks sooner than the engine would suspect."""

import math
from statistics import pstdev
from typing import NamedTuple

from streamid.engine.records import Lab
from streamid.engine.snapshot import Filed
from streamid.values.times import DAY, iso

HALF_WIDTHS = 2.5  # of the 90% interval: about four standard deviations
ENOUGH_RESULTS = 5  # for their range to say what is usual
FEW_RESULTS_FACTOR = 3  # with fewer, only a slip of the decimal point or of the unit can be told
LONG_AGO = 3 * DAY  # longer than a weekend, so the date may be mistyped


class Expectation(NamedTuple):
    """What is known of an output at a sample's time."""

    forecast: float  # NaN if there was none, as may be its interval
    lower: float
    upper: float
    recent: list[float]  # trusted results
    spec: tuple[float, float] | None


def about_value(lab: Lab, expected: Expectation) -> list[str]:
    low, high, grounds = _plausible(expected)
    value = lab.value or 0.0
    if value > high and lab.qualifier != "<":
        return [f"{lab.output} = {_stated(lab)} is far above {grounds}."]
    if value < low and lab.qualifier != ">":
        return [f"{lab.output} = {_stated(lab)} is far below {grounds}."]
    return []


def about_replacing(lab: Lab, stored: Filed | None) -> list[str]:
    if stored is None or stored.status == "retracted":
        return []
    old = stored.lab
    if (old.sampled_at, old.value, old.qualifier) == (lab.sampled_at, lab.value, lab.qualifier):
        return []
    return [f"This would replace {old.output} = {_stated(old)}, sampled at {iso(old.taken)}."]


def about_time(sampled_at: int, now: int) -> list[str]:
    return [f"The sample was taken {(now - sampled_at) // DAY} days ago."] if now - sampled_at > LONG_AGO else []


def _plausible(expected: Expectation) -> tuple[float, float, str]:
    """From the best that there is to go by."""
    forecast = expected.forecast
    has_enough = len(expected.recent) >= ENOUGH_RESULTS  # until then the interval is too wide to catch anything
    if has_enough and not math.isnan(expected.lower):
        spread = pstdev(expected.recent)  # however sure the forecast is, less than this is no typing error
        low = forecast - max(spread, HALF_WIDTHS * (forecast - expected.lower))
        high = forecast + max(spread, HALF_WIDTHS * (expected.upper - forecast))
        return low, high, f"the forecast for that time, {forecast:.4g}"
    if expected.recent:
        least = min(expected.recent)
        most = max(expected.recent)
        grounds = f"the recent results, {least:g} to {most:g}" if least < most else f"the last result, {most:g}"
        if has_enough and least < most:
            return least - (most - least), most + (most - least), grounds
        low = least / FEW_RESULTS_FACTOR if least > 0 else least * FEW_RESULTS_FACTOR
        high = most * FEW_RESULTS_FACTOR if most > 0 else most / FEW_RESULTS_FACTOR
        return low, high, grounds
    low, high = expected.spec or (-math.inf, math.inf)
    margin = min(high - low, FEW_RESULTS_FACTOR * min(abs(low), abs(high)) or math.inf)
    return low - margin, high + margin, "its specification"


def _stated(lab: Lab) -> str:
    return f"{lab.qualifier}{lab.value:.15g}"
