"""Stamps that do not speak for themselves: they have no offset, or their day and month could be swapped."""

from datetime import tzinfo

from streamid.errors import InputError
from streamid.values.stamps import moments_in
from streamid.values.times import DAY, MINUTE, NEVER, AmbiguousDate, parse_time

_LIVE = 10 * MINUTE
_SAME_DAY = DAY  # a date with its day and month swapped lies 27 days off or more
_LIKELY_STEP = 25 * MINUTE  # so that a stamp over 5 minutes before the last one is of the repeated hour's second pass
_LONGEST_STAMP = 100


class LocalStamps:
    """Those of one source."""

    def __init__(self, zone: tzinfo | None, date_order: str | None) -> None:
        self._zone = zone
        self._order = date_order
        self._learns_order = date_order is None
        self._last = NEVER

    def read(self, stamp: object, now: int) -> int:
        """In the hour that a clock change repeats, arrival places a live reading, and order an old one."""
        if self._learns_order and isinstance(stamp, str) and not stamp[:4].isdecimal():
            self._learn_order(stamp[:_LONGEST_STAMP], now)
        try:
            time = parse_time(stamp, self._zone, now, self._order)
        except AmbiguousDate as doubt:
            raise InputError(f"{doubt}. Set the source's `date_order`") from None
        if abs(time - now) > _LIVE and self._last != NEVER:
            time = parse_time(stamp, self._zone, self._last + _LIKELY_STEP, self._order)
        self._last = time
        return time

    def _learn_order(self, stamp: str, now: int) -> None:
        """From a date that allows only one order, or that is today's in only one."""
        orders = list(moments_in(stamp))
        if len(orders) > 1:
            orders = [order for order in orders if abs(parse_time(stamp, self._zone, now, order) - now) < _SAME_DAY]
        if len(orders) == 1:
            self._order = orders[0]
        elif orders and self._order not in orders:
            self._order = None
