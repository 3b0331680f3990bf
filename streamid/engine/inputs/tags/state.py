"""The records that the kernels in this folder read and write."""

from typing import Any, NamedTuple

import numpy as np

from streamid.engine.records import Times
from streamid.models.contract import Floats

RESTS = ("gap", "flat", "still")
_REST = [
    ("count", "i8"),
    ("longest", "f8"),  # that is usual
    ("record", "f8"),  # the longest of the first ENOUGH_RESTS. It may have been an outage, so the second counts
    ("last_overlong", "i8"),  # its `count`
    ("last_overlong_at", "i8"),
    ("before_habit", "f8"),  # 0, or what `longest` was before unusual ones were taken for normal
    ("credit", "i8"),  # of the unusual ones: how many more ended harmlessly than in a jump
    ("last_unusual", "i8"),  # its `count`
]
LEARNED = [
    ("value", "f8"),
    ("stamp", "i8"),
    ("heard", "i8"),
    ("has_reading", "i8"),
    ("is_retained", "i8"),  # its value is of unknown age
    ("is_presumed", "i8"),  # its value is retained too, but is used, as a change that was missed
    ("is_lasting", "i8"),  # its source reports every change, and its own death
    ("is_text", "i8"),  # its value is a label
    ("texts", "i8"),  # how many of its readings were
    ("number_count", "i8"),  # how many different numbers it has sent, up to one over MOST_GRADE_NUMBERS
    ("names_grades", "i8"),  # it behaves like a category
    ("lagging", "i8"),  # readings in a row with an old stamp
    ("outside", "i8"),  # readings in a row far outside low..high
    ("unheard_since", "i8"),  # 0, or when streamid first stopped listening, after its last reading
    ("doubted_since", "i8"),  # 0, or when it last began to listen again, unless it has been heard since
    ("is_in_question", "i8"),  # a lab sampled since then missed its interval before any had confirmed it
    ("is_refuted", "i8"),  # and by far
    ("failed", "i8"),  # it was stale or frozen at the last tick
    ("low", "f8"),
    ("high", "f8"),
    ("usual_move", "f8"),
    ("smallest_move", "f8"),
    ("last_gap", "i8"),
    ("period", "i8"),  # the last gap that was on time
    ("on_time_share", "f8"),
    ("gaps_at_change", "i8"),
    ("changed", "i8"),  # when the value last differed from the one before
    ("moved", "i8"),  # when it last left `still_band` around `still_at`
    ("still_at", "f8"),
    ("still_band", "f8"),
    ("slope", "f8"),  # between its last two readings
    ("bent", "i8"),  # when it last left a straight line
    ("on_the_line", "i8"),  # readings since then
    ("sharp_share", "f8"),  # of its readings that are a sharp bend
    ("resting_value", "f8"),  # of its last overlong flat rests at an end of its range
    ("rests_there", "i8"),  # how many of them
    ("paused", "i8"),  # the stamp before it last missed several readings
    ("resumed", "i8"),  # and when it was heard again
    ("mean", "f8"),  # since the last tick, if `last_averaged` lasts until the next
    ("last_averaged", "f8"),  # the newest reading that counts towards that, or NaN
    ("last_mean", "f8"),  # of the last tick
    ("last_excess", "f8"),  # the newest reading less the mean, at that tick
    ("excess_count", "i8"),
    ("excess_square", "f8"),  # its mean square
    ("excess_lasting", "f8"),  # its mean product with the change of the mean that followed
    *((rest, _REST) for rest in RESTS),
]
CONFIGURED = [
    ("stale_after", "i8"),
    ("frozen_after", "i8"),
    ("min", "f8"),
    ("max", "f8"),
    ("category", "i8"),
    ("in_batches", "i8"),
]
# A reading that amends history.
LATE = np.dtype(
    [
        ("column", "i8"),
        ("stamp", "i8"),
        ("value", "f8"),
        ("fault", "i8"),
        ("expires", "i8"),
        ("counts_from", "i8"),  # towards a mean
        ("min", "f8"),  # only values within these limits are averaged, and none of a category's
        ("max", "f8"),
    ]
)
# When a tag was stale or frozen unseen. The fault is 0 for a tag with no new failure.
FAILURE = np.dtype([("fault", "u1"), ("start", "i8"), ("end", "i8")])
# What is in doubt about one tag at one tick, short of a fault.
HOLD = np.dtype(
    [
        ("measured", "f8"),  # its value, if that is a usable number, and NaN otherwise
        ("chance", "f8"),  # that the value is out of date
        ("age", "i8"),  # if so, for how long it has been held
        ("usual_age", "i8"),  # and how much of that is normal
        ("doubted_since", "i8"),  # as in LEARNED, for a usable value
    ]
)


class Tags(NamedTuple):
    """One model's tags. Each array but `column` has a row for each."""

    column: Times  # by `Readings.tag`: the row, or -1 if the model does not read that tag
    state: Any  # LEARNED and CONFIGURED
    missing_codes: Floats
    numbers: Floats  # the first different ones that it sent


class Arrivals(NamedTuple):
    """Readings, in the order in which they are taken."""

    tag: Any
    stamp: Times
    heard: Times
    value: Floats
    is_text: Any
    is_retained: Any
    is_lasting: Any
    is_historical: Any


class Stretch(NamedTuple):
    """How far one scan may go."""

    position: int  # of the first reading to take
    tick: int  # the first to sample
    every: int
    end: int  # the time after the last reading. Only ticks before it are sampled
    pause: int  # after this time, the past must stay as it is until the caller has seen it


class Findings(NamedTuple):
    """What a scan fills in."""

    value: Floats  # (ticks, tags), like the next four: see `Rows`
    stamp: Times
    fault: Any
    mean: Floats
    is_noisy: Any
    holds: Any  # (ticks, tags) HOLD
    late: Any  # LATE
    failures: Any  # FAILURE, by tag
