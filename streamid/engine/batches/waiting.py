"""A lab result that describes a finished batch waits here until that batch has ended, and is then tied to its end.

Such a result is one of a `per_batch` output, or one that names a batch in place of a sampling time.
"""

from operator import attrgetter

import msgspec
from msgspec.structs import replace

from streamid.config.plant import ModelSpec
from streamid.engine.archive import Archive
from streamid.engine.batches.log import Batch, BatchLog
from streamid.engine.labs.filing import Clerk
from streamid.engine.labs.ledger import MOST_PENDING
from streamid.engine.records import Lab
from streamid.values.numbers import id_text
from streamid.values.times import DAY, FOREVER, iso

JUST_BEGUN = 0.1  # of a batch's length: a final sample taken this early is of the batch before
LATE_READINGS = DAY  # for so long, an unknown batch may still turn up in a backlog of readings


class _Waiting(msgspec.Struct):
    lab: Lab
    is_due: bool = False
    is_filed: bool = False  # as unmatched, so that it is kept whether or not its batch turns up


class WaitingRoom:
    """Its labs are handed to the archive at once, like those in the ledger."""

    def __init__(self, name: str, spec: ModelSpec, log: BatchLog, clerk: Clerk, archive: Archive) -> None:
        self._name = name
        self._spec = spec
        self._log = log
        self._clerk = clerk
        self._archive = archive
        self._changes_seen = -1
        stored = archive.state(name, "waiting labs", list[_Waiting]) or []
        self._waiting = [each for each in stored if each.lab.output in spec.outputs]

    @property
    def next_due(self) -> int:
        """The earliest report time that has not come yet."""
        return min((each.lab.due for each in self._waiting if not each.is_due), default=FOREVER)

    def is_for(self, lab: Lab) -> bool:
        if lab.sampled_at is None:
            return bool(lab.batch)
        return self._spec.of_output(lab.output).per_batch

    def add(self, lab: Lab, clock: int) -> None:
        refusal = "" if lab.accept else self._clerk.ledger.refusal(lab, may_queue=True)
        if refusal or len(self._waiting) >= MOST_PENDING:
            self._clerk.answer(lab, "rejected", refusal or f"{MOST_PENDING:,} results are pending already")
            return
        self._waiting.append(_Waiting(lab))
        self._save()
        if lab.due > clock:
            self._clerk.answer(lab, "pending", f"it is used from {iso(lab.due)}")

    def release(self, time: int) -> list[Lab]:
        """Those that need wait no longer. The log must have followed history up to `time`."""
        if self._log.changes == self._changes_seen and self.next_due > time:
            return []
        self._changes_seen = self._log.changes
        released = []
        staying = []
        is_changed = False
        for each in self._waiting:
            lab = each.lab
            if lab.due > time:
                staying.append(each)
                continue
            if each.is_filed and time > lab.due + LATE_READINGS:
                continue
            batch = self._batch_of(lab) or (None if each.is_filed else self._of_stored(lab))
            if batch is not None and batch.end <= time:
                sampled_at = batch.last if lab.sampled_at is None else lab.sampled_at
                released.append(replace(lab, batch=batch.id, batch_end=batch.last, sampled_at=sampled_at))
                continue
            if batch is not None and not each.is_due:
                self._clerk.answer(lab, "pending", f"it is used once batch {batch.id} has ended")
            if batch is None and not each.is_filed:
                released.append(lab)
                each.is_filed = True
            staying.append(each)
            is_changed |= not each.is_due
            each.is_due = True
        if is_changed or released or len(staying) < len(self._waiting):
            self._waiting = staying
            self._save()
        return released

    def _batch_of(self, lab: Lab) -> Batch | None:
        return self._named(lab) if lab.batch else self._sampled(lab.taken)

    def _of_stored(self, lab: Lab) -> Batch | None:
        """A batch that has left the log lives on in its results, so that they can still be corrected."""
        time = lab.due if lab.sampled_at is None else lab.taken
        wanted = id_text(lab.batch)
        found = [
            Batch(place.batch, place.start, last=stored.batch_end, silence=0, end=stored.batch_end)
            for result in self._clerk.ledger.results.values()
            if (place := result.place) and (stored := result.stated).batch_end is not None and place.start <= time
            if (place.batch == wanted if lab.batch else stored.sampled_at == lab.sampled_at)
        ]
        return max(found, key=attrgetter("start"), default=None)

    def _named(self, lab: Lab) -> Batch | None:
        """Of the runs under one id, the newest that can have been finished by the time of the report."""
        time = lab.due if lab.sampled_at is None else lab.taken
        runs = [batch for batch in self._log.runs_of(lab.batch) if batch.start <= time]
        if len(runs) > 1 and lab.sampled_at is None and runs[-1].end > time:
            # With no idle value, a batch may be over long before its id changes.
            may_be_over = not self._spec.batch_idle and time - runs[-1].start >= runs[-2].length / 2
            return runs[-1] if may_be_over else runs[-2]
        return runs[-1] if runs else None

    def _sampled(self, time: int) -> Batch | None:
        """The one that was running, or the last to have run. But a final sample may be drawn as the next begins."""
        batch = self._log.started_by(time)
        if batch is not None and batch.end < FOREVER and time - batch.start < JUST_BEGUN * batch.length:
            before = self._log.started_by(batch.start - 1)
            if before is not None and time - before.last < batch.last - time:
                return before
        return batch

    def _save(self) -> None:
        self._archive.save_state(self._name, "waiting labs", self._waiting)
