"""Recorded history in the order in which it happened. The backtest and the replay both follow it."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from streamid.engine.records import Lab, Readings


def interleave(readings: Readings, labs: list[Lab], most_readings: int) -> Iterator[tuple[Readings, list[Lab]]]:
    """Some readings, and the labs that were reported before the next one. Both must be sorted by time."""
    start = 0
    cuts = np.searchsorted(readings.time, [lab.reported_at or 0 for lab in labs], side="right").tolist()
    groups = [
        (cut, [lab for _, lab in group]) for cut, group in groupby(zip(cuts, labs, strict=True), lambda pair: pair[0])
    ]
    for cut, reported in [*groups, (len(readings), [])]:
        while cut - start > most_readings:
            yield readings[start : start + most_readings], []
            start += most_readings
        yield readings[start:cut], reported
        start = cut
