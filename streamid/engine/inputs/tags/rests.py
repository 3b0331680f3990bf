"""How long a tag may rest, as its own past shows, unless the config sets a limit.

A tag *rests* in three ways: it is silent, it is flat, or it is still but for its last digit. One rule learns how long
each kind of rest usually lasts. Beyond that, the reading is more and more likely to be out of date, and `movement.py`
says by how much it may be off. At PATIENCE times that, the tag has failed: it is stale or frozen.
"""

from typing import Any

import numpy as np
from numba import njit

ENOUGH_RESTS = 30  # of one kind, before a longer one means anything
PATIENCE = 10  # times its longest usual rest
STALE_TICKS = 5  # and at least so many ticks, so that a hiccup of a fast tag is no fault
FROZEN_TICKS = 10
MOST_GROWTH = 1.5  # of the longest usual rest, at each rest, so that one hiccup does not blunt the alarm
FADE = 1e-4  # per reading, of the longest usual rest and of the range seen
FAILURE_ODDS = 1e-3  # that a rest is a failure, before its length is known
UNUSUAL = 3  # times the longest usual rest. Such rests teach only while most of them are harmless
MOST_CREDIT = 5
HABIT = 40  # two harmless overlong rests within so many, or within PATIENCE times their length, are normal
HARMLESS = 1.5  # times the tag's usual move: after a real rest it goes on from where it was
ON_TIME = 0.25  # a gap that differs from the one before by less than this share of it
PERIODIC_SHARE = 0.5  # of gaps on time. By chance, a tag that is sent on change has about a tenth
ANALOGUE_SHARE = 0.1  # a tag that changes in fewer of its readings is a set-point: it cannot freeze or spike
FLICKER_DIGITS = 2.5  # a tag is still while it stays within so many of its smallest steps
RESTS_AT_A_LIMIT = 2
NEAR_AN_END = 0.02  # of its range. A value further in may be what a failed sensor falls back to
SHUT_OFF = 0.02  # of its range. A tag that rests so near zero is shut off, and does not drift away unseen
USUAL_OVER = 100  # changes. Spikes are found only after so many
LARGEST_MOVE = 5  # times the usual one: a step counts for no more towards that
MOST_FACTOR = 4.0  # a tag that varies by factors, as a river does, may rise by so many ranges and be no spike
SPIKE_LENGTH = 2  # readings; a longer excursion is real
UNLIMITED = 2**61  # with room to add a stamp, or to double it


@njit(cache=True)
def learn_gap(tag: Any, stamp: int, move: float, every: int) -> None:
    gap = stamp - tag.stamp
    if tag.unheard_since:  # the gap was streamid's own
        return
    is_overlong = gap > stale_limit(tag, every)
    is_harmless = move <= HARMLESS * tag.usual_move
    if is_overlong and not is_periodic(tag):  # a tag that is sent on change needs no second rest to prove a habit
        tag.gap.last_overlong = tag.gap.count
        tag.gap.credit = max(tag.gap.credit, 1)
    may_jump = tag.on_time_share <= PERIODIC_SHARE  # it is sent on change, so a change ends each silence
    _judge_ending(tag.gap, gap, is_harmless or may_jump)
    _learn_rest(tag.gap, gap, stamp, is_overlong, is_harmless)
    is_on_time = abs(gap - tag.last_gap) <= ON_TIME * gap
    tag.on_time_share += (is_on_time - tag.on_time_share) / min(tag.gap.count, ENOUGH_RESTS)
    if is_on_time:
        tag.period = min(gap, tag.last_gap)
    tag.last_gap = gap
    if is_periodic(tag) and tag.gap.longest > PATIENCE * tag.period:  # by its rhythm today, that was an outage
        tag.gap.longest = tag.period


@njit(cache=True)
def learn_move(tag: Any, stamp: int, value: float, move: float, every: int) -> None:
    """`move` is NaN from or to a bad value or text."""
    rested_until = tag.stamp + min(stamp - tag.stamp, int(tag.gap.longest))  # an outage is no rest
    is_harmless = move <= HARMLESS * tag.usual_move
    is_spike = tag.outside < SPIKE_LENGTH and not np.isnan(value) and far_outside(tag, value)
    is_moving = not (abs(value - tag.still_at) <= tag.still_band or is_spike)
    if move > 0:
        flat = rested_until - tag.changed
        _learn_value_rest(tag, tag.flat, flat, stamp, is_harmless, every)
        is_at_an_end = min(tag.value - tag.low, tag.high - tag.value) <= NEAR_AN_END * (tag.high - tag.low)
        if flat > _frozen_limit(tag, tag.flat, every) and is_at_an_end and tag.rests_there < RESTS_AT_A_LIMIT:
            tag.rests_there = tag.rests_there + 1 if tag.value == tag.resting_value else 1
            tag.resting_value = tag.value
        tag.gaps_at_change = tag.gap.count
        tag.smallest_move = min(tag.smallest_move, move)
        if is_moving or tag.stamp - tag.moved <= tag.still.longest:  # else it may be a flicker
            _learn_usual_move(tag, move)
    if move != 0:
        tag.changed = stamp
    if is_moving or tag.flat.count < ENOUGH_RESTS:
        if move > 0 and tag.flat.count >= ENOUGH_RESTS:
            still = rested_until - tag.moved
            _learn_value_rest(tag, tag.still, still, stamp, is_harmless, every)
        tag.moved = stamp
        tag.still_at = value
        if tag.flat.count >= ENOUGH_RESTS and tag.smallest_move < np.inf:
            tag.still_band = FLICKER_DIGITS * tag.smallest_move


@njit(cache=True)
def _learn_value_rest(tag: Any, rest: Any, length: int, ended: int, is_harmless: bool, every: int) -> None:
    """A recipe holds a tag for a whole phase and then steps it, so in batches a long rest is normal the second time."""
    if _is_at_a_limit(tag):
        length = min(length, int(rest.longest))
    if tag.in_batches and length > rest.longest:
        rest.longest = max(rest.longest, min(length, rest.record))
        if rest.count >= ENOUGH_RESTS:
            rest.record = max(rest.record, length)
    _judge_ending(rest, length, is_harmless or _is_shut_off(tag))
    _learn_rest(rest, length, ended, length > _frozen_limit(tag, rest, every), is_harmless)


@njit(cache=True)
def _learn_usual_move(tag: Any, move: float) -> None:
    count = tag.flat.count
    if count <= ENOUGH_RESTS:  # a geometric mean, since nothing can yet tell a wild reading from a real one
        tag.usual_move = move ** (1 / count) * tag.usual_move ** (1 - 1 / count)
    else:
        tag.usual_move += (min(move, LARGEST_MOVE * tag.usual_move) - tag.usual_move) / min(count, USUAL_OVER)


@njit(cache=True)
def _judge_ending(rest: Any, length: int, is_harmless: bool) -> None:
    """Some outages end near where they began, by chance. So a habit lasts only while most of its rests do."""
    if rest.count >= ENOUGH_RESTS and length > UNUSUAL * (rest.before_habit or rest.longest):
        is_a_rhythm = rest.count == rest.last_unusual + 1
        rest.last_unusual = rest.count
        rest.credit = min(max(rest.credit + (1 if is_harmless or is_a_rhythm else -1), -MOST_CREDIT), MOST_CREDIT)
        if rest.before_habit and rest.credit <= 0:
            rest.longest = rest.before_habit
            rest.before_habit = 0.0


@njit(cache=True)
def _learn_rest(rest: Any, length: int, ended: int, is_overlong: bool, is_harmless: bool) -> None:
    """An outage must not teach a tag that outages are normal. An overlong rest is a habit only if it comes back."""
    rests_since = rest.count - rest.last_overlong
    has_come_back = rests_since < HABIT or ended - rest.last_overlong_at < PATIENCE * length
    is_unusual = length > UNUSUAL * rest.longest
    if rest.count < ENOUGH_RESTS:
        rest.longest = max(rest.longest, min(length, rest.record))
        rest.record = max(rest.record, length)
    elif rest.credit > 0 or not is_unusual:
        if is_unusual:
            rest.before_habit = rest.before_habit or rest.longest
        if is_overlong and is_harmless and has_come_back and rest.credit > 1:
            rest.longest = length
        elif not is_overlong or rests_since <= SPIKE_LENGTH + 1:  # several in a row are a slower rhythm
            rest.longest = max(rest.longest * (1 - FADE), min(length, MOST_GROWTH * rest.longest))
    if is_overlong:
        rest.last_overlong = rest.count
        rest.last_overlong_at = ended
    rest.count += 1


@njit(cache=True)
def is_periodic(tag: Any) -> bool:
    """It is sent by the clock, and not on change. So silence does not mean that it is unchanged."""
    is_bursty = tag.gap.before_habit > 0 and tag.gap.longest > PATIENCE * tag.period
    return tag.on_time_share > PERIODIC_SHARE and not is_bursty


@njit(cache=True)
def will_be_heard(tag: Any) -> bool:
    return tag.gap.count >= ENOUGH_RESTS and is_periodic(tag)


@njit(cache=True)
def is_analogue(tag: Any) -> bool:
    is_number = not (tag.category or tag.names_grades or tag.is_text or np.isnan(tag.value))
    return is_number and tag.flat.count >= ANALOGUE_SHARE * tag.gaps_at_change


@njit(cache=True)
def _is_shut_off(tag: Any) -> bool:
    near_zero = SHUT_OFF * (tag.high - tag.low)
    return tag.low >= -near_zero and tag.value <= min(near_zero, LARGEST_MOVE * tag.usual_move)


@njit(cache=True)
def _is_at_a_limit(tag: Any) -> bool:
    """A sensor freezes anywhere. A tag that rests at the very same end of its range again is at a limit."""
    return tag.rests_there >= RESTS_AT_A_LIMIT and tag.value == tag.resting_value


@njit(cache=True)
def may_flicker(tag: Any) -> bool:
    return not (tag.frozen_after or _is_shut_off(tag) or _is_at_a_limit(tag))


@njit(cache=True)
def stale_limit(tag: Any, every: int) -> int:
    if tag.stale_after:
        return tag.stale_after
    if tag.is_lasting or tag.gap.count < ENOUGH_RESTS:
        return UNLIMITED
    if tag.unheard_since and is_periodic(tag):  # readings have been missed, so there is no benefit of the doubt
        return int(MOST_GROWTH * tag.gap.longest)
    return max(int(PATIENCE * tag.gap.longest), STALE_TICKS * every)


@njit(cache=True)
def _frozen_limit(tag: Any, rest: Any, every: int) -> int:
    if tag.frozen_after:
        return tag.frozen_after
    if rest.count < ENOUGH_RESTS or not is_analogue(tag):
        return UNLIMITED
    return max(int(PATIENCE * rest.longest), FROZEN_TICKS * every)


@njit(cache=True)
def frozen_since(tag: Any, every: int) -> int:
    """UNLIMITED if it is not frozen."""
    if _is_at_a_limit(tag) and not tag.frozen_after:
        return UNLIMITED
    if tag.stamp - tag.moved > _frozen_limit(tag, tag.still, every) and may_flicker(tag):
        return tag.moved
    return tag.changed if tag.stamp - tag.changed > _frozen_limit(tag, tag.flat, every) else UNLIMITED


@njit(cache=True)
def chance_of_failure(rest: Any, length: int) -> float:
    """By Bayes' rule. One in n normal rests reaches the longest of n, one in n² twice that, and so on."""
    if rest.count < ENOUGH_RESTS or length < rest.longest or rest.longest == 0:
        return 0.0
    chance_if_normal = min(rest.count, 1 / FADE) ** (-length / rest.longest)
    return FAILURE_ODDS / (FAILURE_ODDS + chance_if_normal)


@njit(cache=True)
def far_outside(tag: Any, value: float) -> bool:
    span = tag.high - tag.low
    room_above = span * min(tag.high / tag.low, MOST_FACTOR) if tag.low > 0 else span
    is_within = tag.low - span <= value <= tag.high + room_above
    return tag.flat.count >= USUAL_OVER and is_analogue(tag) and not is_within
