"""Which lab message counts: identities, duplicates, corrections, retractions, and results that are not yet due."""

import heapq
import math
from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from streamid.config.plant import ModelSpec
from streamid.engine.archive import Result
from streamid.engine.records import Lab, Status
from streamid.values.times import FOREVER, MINUTE, iso

MOST_PENDING = 10_000  # per model
MOST_VERSIONS = 1000  # per result
LONGEST_COMPOSITE_DAYS = 92


FromShelf = Callable[[str, str], Result | None]  # given an output and an identity


class _Pending(NamedTuple):
    due: int
    arrival: int
    version: int
    result: Result


class Ledger:
    """The active results of one model, and the queue of versions that are not yet in force."""

    def __init__(self, spec: ModelSpec, results: Iterable[Result], from_shelf: FromShelf) -> None:
        self._from_shelf = from_shelf
        self._spec = spec
        self.results = {(result.output, result.identity): result for result in results}
        self._arrivals = count()
        self._pending: list[_Pending] = []  # a heap
        for result in self.results.values():
            for version in range(result.applied, len(result.versions)):
                self._queue(result, version)

    @property
    def next_due(self) -> int:
        return self._pending[0].due if self._pending else FOREVER

    @property
    def pending_count(self) -> int:
        return len(self._pending)

    def in_force(self) -> list[Result]:
        return [result for result in self.results.values() if result.applied and not result.lab.retract]

    def find(self, lab: Lab) -> Result | None:
        return self.get(lab.output, identity_of(lab))

    def get(self, output: str, identity: str) -> Result | None:
        """A shelved one comes as a copy from the archive."""
        return self.results.get((output, identity)) or self._from_shelf(output, identity)

    def make_active(self, result: Result) -> None:
        result.shelved = None
        self.results[result.output, result.identity] = result

    def winning_revision(self, lab: Lab) -> int:
        """The lowest under which this message counts. Any higher would shut out the lab's own corrections."""
        result = self.find(lab)
        if result is None:
            return 0
        latest = result.versions[-1]
        content = _content(replace(lab, revision=latest.revision))
        was_replaced = content != _content(latest) and content in map(_content, [*result.versions, *result.outranked])
        is_blocked = not lab.retract and all(version.retract for version in result.versions)
        return latest.revision + (was_replaced or is_blocked)

    def refusal(self, lab: Lab, may_queue: bool) -> str:
        """Why this message cannot be filed, if so."""
        settings = self._spec.of_output(lab.output)
        known = self.find(lab)
        if len(self._pending) >= MOST_PENDING and not may_queue:
            return f"{MOST_PENDING:,} results are pending already"
        if known is not None and len(known.versions) + len(known.outranked) >= MOST_VERSIONS:
            return f"this sample has {MOST_VERSIONS:,} versions already: is its id used for every sample?"
        if lab.retract:
            return ""
        if lab.value is None or (lab.sampled_at is None and not lab.batch) or not math.isfinite(lab.value):
            return "a result needs a sampling time or a batch, and a finite value"
        if lab.value in settings.missing:
            return f"{lab.value:g} is the code for a missing value"
        if not settings.low <= lab.value <= settings.high:
            return f"{lab.value:g} is outside the output's limits, {settings.low:g} to {settings.high:g}"
        if not 0 <= lab.taken - lab.taken_from <= LONGEST_COMPOSITE_DAYS * 1440 * MINUTE:
            return f"sampled_from must be before sampled_at, by at most {LONGEST_COMPOSITE_DAYS} days"
        return ""

    def enter(self, lab: Lab) -> tuple[Result, Status, str]:
        """Files a message. It is `pending`, unless it changes nothing."""
        result = self.find(lab) or Result(lab.output, identity_of(lab))
        seen = [*result.versions, *result.outranked]
        latest = result.versions[-1] if result.versions else lab
        is_new = all(_content(version) != _content(lab) for version in seen)
        if lab.revision < latest.revision:
            result.outranked += (lab,) * is_new
            return result, "duplicate", f"revision {lab.revision} is older than revision {latest.revision}"
        if _content(lab) != _content(latest) and not is_new:
            return result, "duplicate", "seen before, and since replaced. To make it count again, raise the revision"
        if not is_new and (result.applied == len(result.versions) or lab.due >= latest.due):
            return result, "duplicate", "seen before"
        if seen and all(version.retract for version in seen) and not lab.retract and lab.revision == latest.revision:
            result.outranked += (lab,)
            return result, "retracted", "it was retracted before it arrived"
        if not is_new:  # the same again with an earlier report time: the first was wrong
            result.versions.pop()
        result.versions.append(lab)
        self.make_active(result)
        self._queue(result, len(result.versions) - 1)
        return result, "pending", ""

    def pop_due(self, time: int) -> tuple[Result, Lab | None] | None:
        """Brings the next version that is due by `time` into force. Returns its result and the version it replaces."""
        while self.next_due <= time:
            _due, _arrival, version, result = heapq.heappop(self._pending)
            if version >= result.applied:
                before = result.lab if result.applied else None
                result.applied = version + 1
                return result, before
        return None

    def _queue(self, result: Result, version: int) -> None:
        heapq.heappush(self._pending, _Pending(result.versions[version].due, next(self._arrivals), version, result))


def identity_of(lab: Lab) -> str:
    if lab.sample_id is not None:
        return f"id:{lab.sample_id}"
    if lab.sampled_at is None and lab.batch:
        return f"batch:{lab.batch}"
    return f"at:{iso((lab.sampled_at or 0) if lab.batch_end is None else lab.batch_end)}"


def _content(lab: Lab) -> Lab:
    return replace(lab, shift=0, has_true_time=False, reported_at=None, entered_by="", comment="")
