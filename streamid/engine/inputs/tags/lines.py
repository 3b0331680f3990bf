"""Finds a gap that a historian has filled with a straight line.

A tag that bends sharply at most readings never runs exactly straight for long. Its line is still the best guess, so it
is only in doubt, as if its last real reading were held. A smooth tag, such as a set-point's ramp, is not judged.
"""

from typing import Any

from numba import njit

from streamid.engine.inputs.tags.rests import FAILURE_ODDS, USUAL_OVER

STRAIGHT = 1e-3  # of its usual move: a smaller bend is rounding
ROUNDING_DIGITS = 1.5  # and so is one of so many of its smallest steps
SHARP = 0.1  # of its usual move
ROUGH_SHARE = 0.5  # of its readings are sharp bends
LEARNED_OF_A_LINE = 3  # readings, so that one long gap changes little, but lines that keep coming become its manner


@njit(cache=True)
def learn_bend(tag: Any, stamp: int, value: float, move: float) -> None:
    gap = stamp - tag.stamp
    bend = abs(value - tag.value - tag.slope * gap)
    rounding = max(STRAIGHT * tag.usual_move, ROUNDING_DIGITS * tag.smallest_move)
    tag.slope = (value - tag.value) / gap
    if bend <= rounding < move:  # a level line is a rest
        tag.on_the_line += 1
    else:
        tag.on_the_line = 0
        tag.bent = tag.stamp
    if tag.on_the_line <= LEARNED_OF_A_LINE:
        tag.sharp_share += ((bend > max(rounding, SHARP * tag.usual_move)) - tag.sharp_share) / USUAL_OVER


@njit(cache=True)
def chance_of_a_filled_gap(tag: Any) -> float:
    if tag.sharp_share < ROUGH_SHARE or not tag.on_the_line:
        return 0.0
    return FAILURE_ODDS / (FAILURE_ODDS + (1 - tag.sharp_share) ** tag.on_the_line)
