"""Takes in what `train` hands to a running daemon, a little at each turn of the loop."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from streamid.engine.records import Receipt
from streamid.errors import RunError
from streamid.live.logs import log
from streamid.store.parcel import Summary
from streamid.store.store import Store
from streamid.store.tray import Tray

LOOK_SECONDS = 0.25  # between looks into the tray
UNANSWERED_SECONDS = 60.0  # until the next look, since a parcel that could not be answered may still be there
WORK_SECONDS = 0.03  # per turn

Unpack = Callable[[Store], tuple[Iterator[list[Receipt]], Summary]]  # the steps, and what they will have filled in


class Training:
    """One parcel at a time. It is answered once all of it is on disk."""

    def __init__(self, tray: Tray, unpack: Unpack) -> None:
        self._tray = tray
        self._unpack = unpack
        self._open = ExitStack()
        self._path: Path | None = None
        self._steps: Iterator[list[Receipt]] | None = None
        self._summary = Summary()
        self._next_look = 0.0

    @property
    def has_work(self) -> bool:
        return self._steps is not None

    @property
    def is_unpacked(self) -> bool:
        """It waits for a checkpoint."""
        return self._path is not None and self._steps is None

    def work(self) -> list[Receipt]:
        receipts: list[Receipt] = []
        try:
            if self._path is None and time.monotonic() > self._next_look:
                self._begin()
            deadline = time.monotonic() + WORK_SECONDS
            while self._steps is not None and time.monotonic() < deadline:
                if (step := next(self._steps, None)) is None:
                    self._steps = None
                receipts += step or []
        except Exception as error:  # whatever is wrong with a parcel, forecasts go on
            self._steps = None
            self._summary = Summary(error=str(error) if isinstance(error, RunError) else f"a bug: {error!r}")
        return receipts

    def on_checkpoint(self) -> None:
        if self._path is None or self._steps is not None:
            return
        path = self._path
        self.let_go()
        if self._summary.error:
            log.error("history from train was not taken in: %s", self._summary.error)
        else:
            log.info("history from train was taken in")
        try:
            self._tray.answer(path, self._summary)
        except RunError as error:
            log.error("cannot answer train: %s", error)
            self._next_look = time.monotonic() + UNANSWERED_SECONDS

    def let_go(self) -> None:
        """A parcel that has no answer is begun again, as the engine is being replaced."""
        self._path = None
        self._steps = None
        self._open.close()

    def _begin(self) -> None:
        self._next_look = time.monotonic() + LOOK_SECONDS
        if (path := self._tray.oldest()) is not None:
            try:
                self._steps, self._summary = self._unpack(self._open.enter_context(Store.of_file(path)))
            finally:
                self._path = path  # only now, since `unpack` may cause a checkpoint
