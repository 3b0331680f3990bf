"""What can be wrong with an input, and how each fault is found. A reading costs constant time.

Theory of operation. Each tag has one record: its newest reading, and what it has learned of its own behaviour.
`scan` walks through readings and ticks in the order of time. A reading updates its tag's record, and a tick copies
every tag's value, stamp and fault into a row.

A tag *rests* in four ways: it is silent, flat, still but for its last digit, or on a straight line, as where a
historian has filled a gap. One rule learns how long each kind of rest usually lasts. Beyond that, the reading is more
and more likely to be out of date, and `movement.py` says by how much it may be off. At PATIENCE times that, the tag
has failed: it is stale or frozen.

A row also has the tag's mean since the tick before, weighted by time. A tag that is sent on change holds each value
until the next. For a periodic tag, each reading stands for the period before it, so one reading per tick is its own
mean. The newest reading is the better guess at the present value if its excess over the mean tends to last, or is a
sharp step. Otherwise the tag is *noisy*, and the mean is.

Three things change the past: a late reading, a tag that turns out to name grades, and a failure, which shows only some
time after it began. Ticks and labs must see the past as it was when they fell due. So a scan stops before such a
change if it has sampled a tick or passed `pause`, and the change is the first thing that the next scan finds.
"""

from typing import Any

import numpy as np
from numba import njit

from streamid.engine.inputs.tag_state import Arrivals, Findings, Stretch, Tags
from streamid.models.contract import Floats
from streamid.values.times import MINUTE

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

# Unless the config sets a limit, a tag is judged by its own past.
ENOUGH_RESTS = 30  # of one kind, before a longer one means anything
PATIENCE = 10  # times its longest usual rest
STALE_TICKS = 5  # and at least so many ticks, so that a hiccup of a fast tag is no fault
FROZEN_TICKS = 10
MOST_GROWTH = 1.5  # of the longest usual rest, at each rest, so that one hiccup does not blunt the alarm
FADE = 1e-4  # per reading, of the longest usual rest and of the range seen
FAILURE_ODDS = 1e-3  # that a rest is a failure, before its length is known
LEAST_CHANCE = 0.2  # of a failure, that counts. Every young tag sets records
UNUSUAL = 3  # times the longest usual rest. Such rests teach only while most of them are harmless
MOST_CREDIT = 5
HABIT = 40  # two harmless overlong rests within so many, or within PATIENCE times their length, are normal
HARMLESS = 1.5  # times the tag's usual move: after a real rest it goes on from where it was
ON_TIME = 0.25  # a gap that differs from the one before by less than this share of it
PERIODIC_SHARE = 0.5  # of gaps on time. By chance, a tag that is sent on change has about a tenth
ANALOGUE_SHARE = 0.1  # a tag that changes in fewer of its readings is a set-point: it cannot freeze or spike
FLICKER_DIGITS = 2.5  # a tag is still while it stays within so many of its smallest steps
STRAIGHT = 1e-3  # of its usual move: a smaller bend is rounding, as is one of a digit
SHUT_OFF = 0.02  # of its range. A tag that rests so near zero is shut off, and does not drift away unseen
USUAL_OVER = 100  # changes. Spikes are found only after so many
LARGEST_MOVE = 5  # times the usual one: a step counts for no more towards that
MOST_FACTOR = 4.0  # a tag that varies by factors, as a river does, may rise by so many ranges and be no spike
SPIKE_LENGTH = 2  # readings; a longer excursion is real
LASTING_SHARE = 0.75  # of a reading's excess over the mean. It is 1 for a clean signal, and 0 for noise
EXCESS_OVER = 500  # ticks, so that the beat of a pulse against the ticks averages out
FEWEST_EXCESSES = 10
SHARP_STEP = 4.0  # standard deviations of that excess
MOST_GRADE_NUMBERS = 16  # a tag that has sent more different numbers measures something
FEWEST_TEXTS = 3  # beside numbers; with fewer, text is a status such as "Calibrating"
TEXT_SHARE = 0.02  # the same, as a share of the tag's readings
LAG_LIMIT = 5 * MINUTE  # a reading that took longer is old, however slow the tag
CATCH_UP_MARGIN = 128  # ticks. Beyond them, a gap has no rows to distrust
UNLIMITED = 2**61  # with room to add a stamp, or to double it


@njit(cache=True)
def scan(tags: Tags, arrivals: Arrivals, stretch: Stretch, found: Findings) -> tuple[int, int, int]:
    """Returns the position of the first reading not taken, and how many ticks and late readings it has filled in."""
    state = tags.state
    every = stretch.every
    position = stretch.position
    tick = stretch.tick
    most_ticks = len(found.value)
    ticks = 0
    lates = 0
    while True:
        clock = arrivals.heard[position] if position < len(arrivals.tag) else stretch.end
        if clock - tick > most_ticks * every and (ticks or position > stretch.position):
            return position, ticks, lates  # the caller sees each long gap from its beginning, and may skip it
        while tick < clock:
            if ticks == most_ticks:
                return position, ticks, lates
            sample(state, tick, every, found, ticks)
            if not _note_failures(state, found.fault[ticks], tick, ticks == 0, every, found.failures):
                return position, ticks, lates
            _note_silent_gateway(state, found.fault[ticks], tick)
            for column in range(len(state)):
                _note_hold(state[column], found.fault[ticks, column], tick, every, found.holds[ticks, column])
                _begin_next_mean(state[column])
            ticks += 1
            tick += every
        if position == len(arrivals.tag):
            return position, ticks, lates
        column = tags.column[arrivals.tag[position]]
        if column >= 0:
            tag = state[column]
            stamp = arrivals.stamp[position]
            value = arrivals.value[position]
            is_text = arrivals.is_text[position]
            is_retained = arrivals.is_retained[position]
            for code in range(tags.missing_codes.shape[1]):
                if value == tags.missing_codes[column, code]:
                    value = np.nan
            is_late = stamp <= tick - every and not is_retained
            is_new_number = not is_text and _is_new_number(tag, tags.numbers[column], value)
            names_grades = _names_grades(tag, is_text, is_new_number)
            is_newest = stamp >= tag.stamp and not (arrivals.is_historical[position] and is_late)
            never_repeats = tag.gap.count <= tag.flat.count and not is_retained  # so it has been away, and is back
            is_a_change = value != tag.value or never_repeats
            may_have_moved_unheard = is_newest and tag.is_in_question > 0 and is_a_change
            changes_the_past = is_late or may_have_moved_unheard or names_grades != tag.names_grades
            if changes_the_past and (ticks or clock > stretch.pause or lates == len(found.late)):
                return position, ticks, lates
            tag.names_grades = names_grades
            tag.texts += is_text
            if is_new_number:
                tags.numbers[column, tag.number_count % MOST_GRADE_NUMBERS] = value
                tag.number_count += 1
            if may_have_moved_unheard:
                found.failures[column].fault = STALE
                found.failures[column].start = tag.unheard_since
                found.failures[column].end = stamp - 1
            counts_from = stamp - _stands_for(tag, stamp, every)
            if is_newest and is_retained:
                _take_retained(tag, stamp, value, is_text, clock)
            elif is_newest:
                _take(tag, stamp, value, is_text, clock, every)
                tag.is_lasting = arrivals.is_lasting[position]
            if may_have_moved_unheard:  # the bias that labs have put in its place may now count twice
                tag.doubted_since = clock
            if is_newest and _is_averaged(tag):
                _add_to_mean(tag, (tick - counts_from) / every)
            if is_late:
                late = found.late[lates]
                late.column = column
                late.stamp = stamp
                late.value = value
                late.fault = _value_fault(tag, every) if is_newest else _past_fault(tag, value, is_text)
                late.expires = stamp + _stale_limit(tag, every)
                late.counts_from = counts_from
                late.min = np.inf if is_text or tag.category or tag.names_grades else tag.min
                late.max = tag.max
                lates += 1
        position = _next_to_look_at(tags.column, arrivals.tag, arrivals.heard, position + 1, tick)


@njit(cache=True, inline="always")
def _next_to_look_at(columns: Any, tags: Any, heard: Any, position: int, tick: int) -> int:
    """Passes quickly over other models' readings, which are most of a site's."""
    while position < len(tags) and columns[tags[position]] < 0 and heard[position] <= tick:
        position += 1
    return position


@njit(cache=True)
def _is_new_number(tag: Any, numbers: Floats, value: float) -> bool:
    if tag.number_count > MOST_GRADE_NUMBERS or np.isnan(value):
        return False
    for known in numbers:  # noqa: SIM110 (Numba has no generator expressions)
        if known == value:
            return False
    return True


@njit(cache=True)
def _names_grades(tag: Any, is_text: bool, is_new_number: bool) -> bool:
    """Whether a tag is a category after one more reading: it sends text for real, and few different numbers."""
    if tag.number_count + is_new_number > MOST_GRADE_NUMBERS:
        return False
    enough_texts = max(FEWEST_TEXTS, TEXT_SHARE * tag.gap.count) if tag.number_count else 1
    return tag.names_grades > 0 or (is_text and tag.texts + 1 >= enough_texts)


@njit(cache=True)
def _note_failures(state: Any, fault: Any, tick: int, is_first_tick: bool, every: int, failures: Any) -> bool:
    """A failure shows only some time after it began, so it amends history too. False if it must wait for a new scan."""
    for c in range(len(state)):
        if not state[c].failed and not is_first_tick and (fault[c] == STALE or fault[c] == FROZEN):
            return False
    for c in range(len(state)):
        tag = state[c]
        failure = failures[c]
        has_failed = fault[c] == STALE or fault[c] == FROZEN
        if has_failed and not tag.failed:
            failure.fault = fault[c]
            if fault[c] == STALE and tag.is_refuted:
                failure.start = tag.unheard_since
                failure.end = tick
            elif fault[c] == STALE:
                failure.start = max(tag.stamp + int(tag.gap.longest), tag.unheard_since)
                failure.end = failure.start + _stale_limit(tag, every) + CATCH_UP_MARGIN * every
            else:
                failure.start = _frozen_since(tag, every)
                failure.end = tag.stamp + CATCH_UP_MARGIN * every
        tag.failed = has_failed
    return True


@njit(cache=True)
def _note_silent_gateway(state: Any, fault: Any, tick: int) -> None:
    """While most periodic tags are stale, a tag that is sent on change may move unheard, as if the link were lost."""
    periodic = 0
    silent = 0
    since = 0
    for c in range(len(state)):
        if _will_be_heard(state[c]):
            periodic += 1
            if fault[c] == STALE:
                silent += 1
                since = max(since, state[c].heard + state[c].period)
    for c in range(len(state) if 2 * silent > periodic else 0):
        tag = state[c]
        if tag.heard <= since and not (tag.is_lasting or _will_be_heard(tag)):
            tag.unheard_since = tag.unheard_since or since
            tag.doubted_since = max(tag.doubted_since, tick)


@njit(cache=True)
def _take_retained(tag: Any, stamp: int, value: float, is_text: bool, clock: int) -> None:
    """A tag that is sent on change has probably moved unheard. But the broker may hold a leftover, so a lab decides."""
    is_known = value == tag.value and not tag.is_lasting
    if is_known and tag.is_presumed:  # the broker cannot vouch for its own word
        return
    tag.is_text = is_text
    tag.doubted_since = 0
    tag.is_in_question = False
    tag.is_refuted = False
    if is_known:
        return
    was_usable = tag.has_reading and not (tag.is_retained or tag.is_lasting)
    tag.is_presumed = was_usable and tag.unheard_since > 0 and not _will_be_heard(tag)
    if tag.is_presumed:
        tag.doubted_since = clock
    tag.value = value
    tag.stamp = stamp - 1  # so that a live reading of the same moment is newer
    tag.heard = clock
    tag.changed = stamp
    tag.moved = stamp
    tag.bent = stamp
    tag.has_reading = True
    tag.is_retained = not tag.is_presumed
    tag.is_lasting = False


@njit(cache=True)
def _take(tag: Any, stamp: int, value: float, is_text: bool, clock: int, every: int) -> None:
    move = np.nan if is_text or tag.is_text else abs(value - tag.value)
    tag.is_text = is_text
    tag.doubted_since = 0
    tag.is_in_question = False
    tag.is_refuted = False
    tag.is_presumed = False
    if stamp == tag.stamp:  # sent again, or amended: it says nothing about the tag's rhythm
        tag.value = value
        tag.is_retained = False
        return
    if tag.has_reading:
        _learn_gap(tag, stamp, move, every)
        _learn_move(tag, stamp, value, move, every)
        _learn_bend(tag, stamp, value, move, every)
    else:
        tag.changed = stamp
        tag.moved = stamp
        tag.bent = stamp
    if tag.min <= value <= tag.max and not is_text:
        tag.outside = tag.outside + 1 if _far_outside(tag, value) else 0
        if not 0 < tag.outside <= SPIKE_LENGTH:
            tag.outside = 0
            tag.low = value if value <= tag.low else tag.low + FADE * (value - tag.low)
            tag.high = value if value >= tag.high else tag.high + FADE * (value - tag.high)
    tag.unheard_since = 0
    tag.lagging = tag.lagging + 1 if clock - stamp > min(LAG_LIMIT, _stale_limit(tag, every)) else 0
    # One old stamp is an old reading. A run of them is a gateway that is alive, with a slow clock or a backlog.
    tag.heard = stamp if tag.lagging == 1 else clock
    tag.value = value
    tag.stamp = stamp
    tag.has_reading = True
    tag.is_retained = False


@njit(cache=True)
def _learn_gap(tag: Any, stamp: int, move: float, every: int) -> None:
    gap = stamp - tag.stamp
    if tag.unheard_since:  # the gap was streamid's own
        return
    is_overlong = gap > _stale_limit(tag, every)
    is_harmless = move <= HARMLESS * tag.usual_move
    if is_overlong and not _is_periodic(tag):  # a tag that is sent on change needs no second rest to prove a habit
        tag.gap.last_overlong = tag.gap.count
    may_jump = tag.on_time_share <= PERIODIC_SHARE  # it is sent on change, so a change ends each silence
    _judge_ending(tag.gap, gap, is_harmless or may_jump)
    _learn_rest(tag.gap, gap, stamp, is_overlong, is_harmless)
    is_on_time = abs(gap - tag.last_gap) <= ON_TIME * gap
    tag.on_time_share += (is_on_time - tag.on_time_share) / min(tag.gap.count, ENOUGH_RESTS)
    if is_on_time:
        tag.period = min(gap, tag.last_gap)
    tag.last_gap = gap
    if _is_periodic(tag) and tag.gap.longest > PATIENCE * tag.period:  # by its rhythm today, that was an outage
        tag.gap.longest = tag.period


@njit(cache=True)
def _learn_move(tag: Any, stamp: int, value: float, move: float, every: int) -> None:
    """`move` is NaN from or to a bad value or text."""
    rested_until = tag.stamp + min(stamp - tag.stamp, int(tag.gap.longest))  # an outage is no rest
    is_harmless = move <= HARMLESS * tag.usual_move
    is_spike = tag.outside < SPIKE_LENGTH and not np.isnan(value) and _far_outside(tag, value)
    is_moving = not (abs(value - tag.still_at) <= tag.still_band or is_spike)
    if move > 0:
        flat = rested_until - tag.changed
        _learn_value_rest(tag, tag.flat, flat, stamp, is_harmless, every)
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
def _learn_bend(tag: Any, stamp: int, value: float, move: float, every: int) -> None:
    """A line never ends in a jump, so a long one is harmless only on a tag that is known to be drawn in lines."""
    gap = stamp - tag.stamp
    rounding = max(STRAIGHT * tag.usual_move, 1.5 * tag.smallest_move)
    is_bend = abs(value - tag.value - tag.slope * gap) > rounding
    if is_bend:
        is_drawn_in_lines = tag.straight.longest > UNUSUAL * gap
        _learn_value_rest(tag, tag.straight, tag.stamp - tag.bent + tag.period, stamp, is_drawn_in_lines, every)
    if is_bend or not move > rounding:  # a level line is another kind of rest
        tag.bent = stamp
    tag.slope = (value - tag.value) / gap


@njit(cache=True)
def _learn_value_rest(tag: Any, rest: Any, length: int, ended: int, is_harmless: bool, every: int) -> None:
    """A recipe holds a tag for a whole phase and then steps it, so in batches a long rest is normal the second time."""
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
        if is_overlong and is_harmless and has_come_back:
            rest.longest = length
        elif not is_overlong or rests_since <= SPIKE_LENGTH + 1:  # several in a row are a slower rhythm
            rest.longest = max(rest.longest * (1 - FADE), min(length, MOST_GROWTH * rest.longest))
    if is_overlong:
        rest.last_overlong = rest.count
        rest.last_overlong_at = ended
    rest.count += 1


@njit(cache=True)
def _is_periodic(tag: Any) -> bool:
    """It is sent by the clock, and not on change. So silence does not mean that it is unchanged."""
    is_bursty = tag.gap.before_habit > 0 and tag.gap.longest > PATIENCE * tag.period
    return tag.on_time_share > PERIODIC_SHARE and not is_bursty


@njit(cache=True)
def _will_be_heard(tag: Any) -> bool:
    return tag.gap.count >= ENOUGH_RESTS and _is_periodic(tag)


@njit(cache=True)
def _is_analogue(tag: Any) -> bool:
    is_number = not (tag.category or tag.names_grades or tag.is_text or np.isnan(tag.value))
    return is_number and tag.flat.count >= ANALOGUE_SHARE * tag.gaps_at_change


@njit(cache=True)
def _is_shut_off(tag: Any) -> bool:
    near_zero = SHUT_OFF * (tag.high - tag.low)
    return tag.low >= -near_zero and tag.value <= min(near_zero, LARGEST_MOVE * tag.usual_move)


@njit(cache=True)
def _may_flicker(tag: Any) -> bool:
    return not (tag.frozen_after or _is_shut_off(tag))


@njit(cache=True)
def _stale_limit(tag: Any, every: int) -> int:
    if tag.stale_after:
        return tag.stale_after
    if tag.is_lasting or tag.gap.count < ENOUGH_RESTS:
        return UNLIMITED
    if tag.unheard_since and _is_periodic(tag):  # readings have been missed, so there is no benefit of the doubt
        return int(MOST_GROWTH * tag.gap.longest)
    return max(int(PATIENCE * tag.gap.longest), STALE_TICKS * every)


@njit(cache=True)
def _frozen_limit(tag: Any, rest: Any, every: int) -> int:
    if tag.frozen_after:
        return tag.frozen_after
    if rest.count < ENOUGH_RESTS or not _is_analogue(tag):
        return UNLIMITED
    return max(int(PATIENCE * rest.longest), FROZEN_TICKS * every)


@njit(cache=True)
def _frozen_since(tag: Any, every: int) -> int:
    """UNLIMITED if it is not frozen."""
    if tag.stamp - tag.moved > _frozen_limit(tag, tag.still, every) and _may_flicker(tag):
        return tag.moved
    if tag.stamp - tag.bent > _frozen_limit(tag, tag.straight, every) and _may_flicker(tag):
        return tag.bent
    return tag.changed if tag.stamp - tag.changed > _frozen_limit(tag, tag.flat, every) else UNLIMITED


@njit(cache=True)
def _note_hold(tag: Any, fault: int, tick: int, every: int, hold: Any) -> None:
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
        if _is_periodic(tag):
            _weigh_rest(hold, age, 1.0 if age >= tag.period else 0.0)
            hold.usual_age = max(0, tag.period - every)
        elif not tag.stale_after:
            _weigh_rest(hold, age, _chance_of_failure(tag.gap, age))
    if _is_analogue(tag) and _may_flicker(tag):
        _weigh_rest(hold, tick - tag.changed, _chance_of_failure(tag.flat, tag.stamp - tag.changed))
        _weigh_rest(hold, tick - tag.moved, _chance_of_failure(tag.still, tag.stamp - tag.moved))
        _weigh_rest(hold, tick - tag.bent, _chance_of_failure(tag.straight, tag.stamp - tag.bent))


@njit(cache=True)
def _weigh_rest(hold: Any, age: int, chance: float) -> None:
    """Of a tag's rests, the one that matters most is kept."""
    if chance >= LEAST_CHANCE and chance * age > hold.chance * hold.age:
        hold.chance = chance
        hold.age = age


@njit(cache=True)
def _chance_of_failure(rest: Any, length: int) -> float:
    """By Bayes' rule. One in n normal rests reaches the longest of n, one in n² twice that, and so on."""
    if rest.count < ENOUGH_RESTS or length < rest.longest or rest.longest == 0:
        return 0.0
    chance_if_normal = min(rest.count, 1 / FADE) ** (-length / rest.longest)
    return FAILURE_ODDS / (FAILURE_ODDS + chance_if_normal)


@njit(cache=True)
def _far_outside(tag: Any, value: float) -> bool:
    span = tag.high - tag.low
    room_above = span * min(tag.high / tag.low, MOST_FACTOR) if tag.low > 0 else span
    is_within = tag.low - span <= value <= tag.high + room_above
    return tag.flat.count >= USUAL_OVER and _is_analogue(tag) and not is_within


@njit(cache=True)
def _past_fault(tag: Any, value: float, is_text: bool) -> int:
    return BAD if np.isnan(value) else SPIKE if not is_text and _far_outside(tag, value) else HEALTHY


@njit(cache=True)
def _value_fault(tag: Any, every: int) -> int:
    if np.isnan(tag.value):
        return BAD if tag.has_reading else MISSING
    if tag.is_retained:
        return RETAINED
    if tag.is_text or not tag.min <= tag.value <= tag.max:
        return HEALTHY  # text and limits are judged as history is read, since what is known of the tag may change
    if tag.outside:
        return SPIKE
    return FROZEN if _frozen_since(tag, every) < UNLIMITED else HEALTHY


@njit(cache=True)
def _stands_for(tag: Any, stamp: int, every: int) -> int:
    """The time before its stamp for which a tag's next reading counts."""
    if _is_periodic(tag):
        return tag.period
    is_from_a_table = stamp % every == 0 and stamp - tag.stamp >= every  # with a row per tick, and blank cells
    return every if is_from_a_table else 0


@njit(cache=True)
def _is_averaged(tag: Any) -> bool:
    return tag.min <= tag.value <= tag.max and not (tag.outside or tag.is_text or tag.category or tag.names_grades)


@njit(cache=True)
def _add_to_mean(tag: Any, share: float) -> None:
    """The newest reading takes the place of the one before it, for this share of the tick."""
    if share >= 1 or tag.failed or np.isnan(tag.last_averaged):
        tag.mean = tag.value
    else:
        tag.mean += share * (tag.value - tag.last_averaged)
    tag.last_averaged = tag.value


@njit(cache=True)
def _has_mean(tag: Any) -> bool:
    return tag.value == tag.last_averaged and _is_averaged(tag)


@njit(cache=True)
def _begin_next_mean(tag: Any) -> None:
    if not _has_mean(tag):
        tag.last_averaged = np.nan
        tag.last_excess = 0.0
        return
    if tag.last_excess:
        square = max(tag.last_excess**2, 1e-300)
        is_known = tag.excess_count >= FEWEST_EXCESSES
        weight = min(1.0, SHARP_STEP**2 * tag.excess_square / square) if is_known else 1.0  # a step must not decide
        tag.excess_count += 1
        count = min(tag.excess_count, EXCESS_OVER)
        tag.excess_square += (weight * square - tag.excess_square) / count
        tag.excess_lasting += (weight * tag.last_excess * (tag.mean - tag.last_mean) - tag.excess_lasting) / count
    tag.last_excess = tag.value - tag.mean
    tag.last_mean = tag.mean
    tag.mean = tag.value


@njit(cache=True)
def _is_noisy(tag: Any) -> bool:
    is_step = (tag.value - tag.mean) ** 2 > SHARP_STEP**2 * tag.excess_square
    is_known = tag.excess_count >= FEWEST_EXCESSES
    return is_known and tag.excess_lasting < LASTING_SHARE * tag.excess_square and not is_step


@njit(cache=True)
def sample(state: Any, time: int, every: int, found: Any, row: int) -> None:
    """Fills in one row of `found`, which has the fields of `Rows`."""
    for column in range(len(state)):
        tag = state[column]
        fault = _value_fault(tag, every)
        if fault == HEALTHY and (tag.is_refuted or time - tag.heard > _stale_limit(tag, every)):
            fault = STALE
        elif fault == HEALTHY and tag.lagging > 1:
            fault = LAGGING
        found.value[row, column] = tag.value
        found.stamp[row, column] = tag.stamp
        found.fault[row, column] = fault
        found.mean[row, column] = tag.mean if _has_mean(tag) else tag.value
        found.is_noisy[row, column] = _is_noisy(tag)
