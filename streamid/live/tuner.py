"""The thread that runs tuning jobs. It stands still while a tick is being issued."""

import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

LONGEST_PAUSE = 0.25  # seconds, so that a job which is stopped while it holds a lock cannot stop the loop


class Tuner(ThreadPoolExecutor):
    """Sharing the interpreter with a job makes a site's tick several times slower, since it changes hands so often."""

    def __init__(self) -> None:
        super().__init__(1, "tuning", initializer=sys.setprofile, initargs=(self._give_way,))
        self._free = threading.Event()
        self._paused_until = 0.0

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._free.clear()
        self._paused_until = time.monotonic() + LONGEST_PAUSE
        try:
            yield
        finally:
            self._paused_until = 0.0
            self._free.set()

    def _give_way(self, *_: object) -> None:
        """Python calls this at each function call of a job."""
        if self._paused_until and (seconds := self._paused_until - time.monotonic()) > 0:
            self._free.wait(seconds)
