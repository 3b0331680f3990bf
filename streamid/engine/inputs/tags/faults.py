"""What can be wrong with a tag's newest reading, and what is in doubt about it short of a fault."""

from typing import Any

import numpy as np
from numba import njit

from streamid.engine.inputs.tags.lines import chance_of_a_filled_gap
from streamid.engine.inputs.tags.rests import (
    ENOUGH_RESTS,
    UNLIMITED,
    chance_of_failure,
    far_outside,
    frozen_since,
    is_analogue,
    is_periodic,
    may_flicker,
)

# History stores these numbers, so they never change.
HEALTHY = 0
LAGGING = 1  # good enough to forecast from, but not to learn from
MISSING = 2
BAD = 3
STALE = 4
FROZEN = 5
SPIKE = 6
RETAINED = 7
OUT_OF_RANGE = 8
INCALCULABLE = 9
ANY_FAULT = 255
FAULT_NAMES = (
    "healthy",
    "lagging",
    "missing",
    "bad",
    "stale",
    "frozen",
    "spike",
    "retained",
    "out_of_range",
    "incalculable",
)
LEAST_CHANCE = 0.2  # of a failure, that counts. Every young tag sets records


@njit(cache=True)
def note_hold(tag: Any, fault: int, tick: int, every: int, hold: Any) -> None:
    is_usable = fault <= LAGGING
    is_measured = is_usable and tag.min <= tag.value <= tag.max and not (tag.is_text or tag.category)
    hold.measured = tag.value if is_measured else np.nan
    hold.doubted_since = tag.doubted_since if is_usable else 0
    hold.chance = 0.0
    hold.age = 0
    hold.usual_age = 0
    if not is_measured:
        return
    if tag.gap.count >= ENOUGH_RESTS and not tag.is_lasting:
        age = tick - tag.stamp
        if is_periodic(tag):
            _weigh_rest(hold, age, 1.0 if age >= tag.period else 0.0)
            hold.usual_age = max(0, tag.period - every)
        elif not tag.stale_after:
            _weigh_rest(hold, age, chance_of_failure(tag.gap, age))
    if is_analogue(tag) and may_flicker(tag):
        _weigh_rest(hold, tick - tag.changed, chance_of_failure(tag.flat, tag.stamp - tag.changed))
        _weigh_rest(hold, tick - tag.moved, chance_of_failure(tag.still, tag.stamp - tag.moved))
        _weigh_rest(hold, tick - tag.bent, chance_of_a_filled_gap(tag))


@njit(cache=True)
def _weigh_rest(hold: Any, age: int, chance: float) -> None:
    """Of a tag's rests, the one that matters most is kept."""
    if chance >= LEAST_CHANCE and chance * age > hold.chance * hold.age:
        hold.chance = chance
        hold.age = age


@njit(cache=True)
def past_fault(tag: Any, value: float, is_text: bool) -> int:
    return BAD if np.isnan(value) else SPIKE if not is_text and far_outside(tag, value) else HEALTHY


@njit(cache=True)
def value_fault(tag: Any, every: int) -> int:
    if np.isnan(tag.value):
        return BAD if tag.has_reading else MISSING
    if tag.is_retained:
        return RETAINED
    if tag.is_text or not tag.min <= tag.value <= tag.max:
        return HEALTHY  # text and limits are judged as history is read, since what is known of the tag may change
    if tag.outside:
        return SPIKE
    return FROZEN if frozen_since(tag, every) < UNLIMITED else HEALTHY
