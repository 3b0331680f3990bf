"""Which lab message counts: identities, duplicates, corrections, retractions, and results that are not yet due."""

import heapq
from collections.abc import Iterable
from itertools import count

from msgspec.structs import replace

from streamid.engine.archive import Result
from streamid.engine.records import Lab
from streamid.engine.times import FOREVER, iso

MOST_PENDING = 10_000  # per model
MOST_VERSIONS = 1000  # per result


class Ledger:
    def __init__(self, results: Iterable[Result]) -> None:
        self.results = {(result.output, result.identity): result for result in results}
        self._arrivals = count()
        self._pending: list[tuple[int, int, int, Result]] = []  # a heap of due time, arrival, version
        for result in self.results.values():
            for version in range(result.applied, len(result.versions)):
                self._queue(result, version)

    @property
    def next_due(self) -> int:
        return self._pending[0][0] if self._pending else FOREVER

    @property
    def is_full(self) -> bool:
        return len(self._pending) >= MOST_PENDING

    def find(self, lab: Lab) -> Result | None:
        return self.results.get((lab.output, identity(lab)))

    def enter(self, lab: Lab) -> tuple[Result, str]:
        """Files a message. Returns its result and, if the message changes nothing, why."""
        result = self.results.setdefault((lab.output, identity(lab)), Result(lab.output, identity(lab)))
        if any(_content(seen) == _content(lab) for seen in result.versions + result.outranked):
            return result, "seen before"
        if result.versions and lab.revision < result.versions[-1].revision:
            result.outranked.append(lab)
            return result, f"revision {lab.revision} is older than revision {result.versions[-1].revision}"
        if is_original_of_retracted(result, lab):
            result.outranked.append(lab)
            return result, "it was retracted before it arrived"
        result.versions.append(lab)
        self._queue(result, len(result.versions) - 1)
        return result, ""

    def pop_due(self, time: int) -> tuple[Result, Lab | None] | None:
        """Brings the next version that is due by `time` into force. Returns its result and the version it replaces."""
        while self.next_due <= time:
            *_, version, result = heapq.heappop(self._pending)
            if version >= result.applied:
                before = result.lab if result.applied else None
                result.applied = version + 1
                return result, before
        return None

    def _queue(self, result: Result, version: int) -> None:
        heapq.heappush(self._pending, (due_time(result.versions[version]), next(self._arrivals), version, result))


def identity(lab: Lab) -> str:
    return f"at:{iso(lab.sampled_at or 0)}" if lab.sample_id is None else f"id:{lab.sample_id}"


def due_time(lab: Lab) -> int:
    return max(lab.reported_at or 0, lab.sampled_at or 0)


def is_original_of_retracted(result: Result, lab: Lab) -> bool:
    seen = result.versions + result.outranked
    only_retractions = bool(seen) and all(version.retract for version in seen)
    return only_retractions and not lab.retract and lab.revision <= result.versions[-1].revision


def _content(lab: Lab) -> Lab:
    return replace(lab, output="", reported_at=None)
