"""What kept forecasts from being good, and results from being learned, with the dates."""

import hashlib
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamid.engine.records import Receipt, Times
from streamid.engine.snapshot import Filed
from streamid.offline.ticks import Ticks
from streamid.values.times import NEVER

MOST_FAULTS = 40
_OWN_NUMBER = re.compile(r"^\S*\d\S* is ")  # the result's value, at the start of a reason for rejecting it


@dataclass(frozen=True)
class Fault:
    """One reason why forecasts were not good, or several that always came together."""

    reasons: list[str]
    share: float  # of the ticks
    episodes: int
    longest: tuple[int, int]  # the start and the end of that episode
    last: int  # the end of the newest


@dataclass(frozen=True)
class SetAside:
    """Results that were not learned, for one reason."""

    status: str
    reason: str
    count: int
    first: int  # their sampling times
    last: int


class _Episodes:
    """The ticks that had one reason, summed up as they come."""

    def __init__(self) -> None:
        self.ticks = 0
        self.count = 0
        self.longest = (0, 0)
        self.newest = (NEVER, NEVER)
        self.digest = hashlib.sha256()  # the same for reasons that always came together

    def add(self, times: Times, every: int) -> None:
        self.ticks += len(times)
        self.digest.update(times.tobytes())
        is_break = np.diff(times) > every
        starts = times[np.append(True, is_break)]
        ends = times[np.append(is_break, True)] + every
        self.count += len(starts)
        newest_start, newest_end = self.newest
        if starts[0] <= newest_end:  # that episode goes on
            starts[0] = newest_start
            self.count -= 1
        row = np.argmax(ends - starts)
        longest_start, longest_end = self.longest
        if ends[row] - starts[row] > longest_end - longest_start:
            self.longest = (int(starts[row]), int(ends[row]))
        self.newest = (int(starts[-1]), int(ends[-1]))


def faults_of(ticks: Ticks, every: int) -> list[Fault]:
    """The commonest first."""
    by_reason: dict[str, _Episodes] = defaultdict(_Episodes)
    total = 0
    for page in ticks.pages():
        total += len(page)
        has_reason: dict[str, np.ndarray] = defaultdict(partial(np.zeros, len(page.headings), bool))
        for number, heading in enumerate(page.headings):
            for reason in heading.reasons:
                has_reason[reason][number] = True
        for reason, by_heading in has_reason.items():
            by_reason[reason].add(page.time[by_heading[page.heading]], every)
    together = defaultdict(list)  # in an outage every tag has the same fault
    for reason, episodes in by_reason.items():
        together[episodes.digest.digest()].append(reason)
    faults = []
    for reasons in together.values():
        episodes = by_reason[reasons[0]]
        _, last = episodes.newest
        faults.append(Fault(reasons, episodes.ticks / total, episodes.count, episodes.longest, last))
    return sorted(faults, key=lambda fault: -fault.share)[:MOST_FAULTS]


def set_aside(filed: list[Filed], rejected: list[Receipt], period: tuple[int, int]) -> list[SetAside]:
    """The commonest first. `period` is that of the readings."""
    times: dict[tuple[str, str], list[int]] = defaultdict(list)
    for one in filed:
        if one.status not in ("learned", "corrected"):
            times[one.status, _general_reason(one, period)].append(one.lab.taken)
    for receipt in rejected:
        times["rejected", _OWN_NUMBER.sub("it is ", receipt.reason)].append(receipt.sampled_at or 0)
    groups = [SetAside(status, reason, len(own), min(own), max(own)) for (status, reason), own in times.items()]
    return sorted(groups, key=lambda group: -group.count)


def _general_reason(filed: Filed, period: tuple[int, int]) -> str:
    """Without the number or the time that some reasons hold."""
    start, end = period
    if filed.status == "suspect":
        return "too far from the forecast to be trusted"
    if filed.status in ("pending", "unmatched") and not start <= filed.lab.taken <= end:
        return f"sampled {'before the readings begin' if filed.lab.taken < start else 'after the readings end'}"
    return "reported after the readings end" if filed.status == "pending" else filed.reason
