"""A forecaster, with its tuning jobs handed to the driver and their results kept."""

from collections.abc import Callable
from concurrent.futures import Future
from hashlib import blake2b

import msgspec

from streamid.engine.archive import Archive
from streamid.engine.failures import Failure, OnFailure
from streamid.models.contract import Design, Sample, Tuning
from streamid.models.forecaster import Forecaster

Submit = Callable[[Callable[[], Tuning]], Future[Tuning]]
# The names of the states in which tunings are kept.
ADAPTIVE_TUNINGS = "tunings"
APPROVED_TUNINGS = "approved tunings"


def run_now(job: Callable[[], Tuning]) -> Future[Tuning]:
    """How backtests and the data clock run a job: they wait for it."""
    done: Future[Tuning] = Future()
    try:
        done.set_result(job())
    except Exception as error:
        done.set_exception(error)
    return done


def lend_tunings(model: str, archive: Archive) -> None:
    """For a driver that does not wait for jobs: a newly approved model has the other's until its own are done."""
    is_untuned = archive.state(model, APPROVED_TUNINGS, dict) is None
    if is_untuned and (tunings := archive.state(model, ADAPTIVE_TUNINGS, dict)) is not None:
        archive.save_state(model, APPROVED_TUNINGS, tunings)


class TunedForecaster:
    """`digest` covers all that the forecasts depend on, in whatever order it came."""

    def __init__(
        self, model: str, slot: str, design: Design, archive: Archive, submit: Submit, on_failure: OnFailure
    ) -> None:
        self._model = model
        self._slot = slot
        self._archive = archive
        self._submit = submit
        self._on_failure = on_failure
        self._running: dict[str, Future[Tuning]] = {}
        self._failed: set[str] = set()  # jobs that are tried again only once the samples change
        self._digests: dict[tuple[str, int, str], int] = {}
        self._changed = True
        stored = archive.state(model, slot, dict[str, Tuning]) or {}
        self.forecaster = Forecaster(design, stored)
        self._tunings = {name: stored[name] for name in self.forecaster.job_names if name in stored}
        self.digest = digest(design.identity)
        for name, tuning in self._tunings.items():
            self._note(("tuning", 0, name), digest(tuning))

    @property
    def is_tuning(self) -> bool:
        return bool(self._running)

    def put(self, sample: Sample) -> None:
        content = self.forecaster.put(sample)
        self._note(("sample", sample.output, sample.key), digest((sample.output, content)))
        self._failed.clear()

    def drop(self, output: int, key: str) -> None:
        if ("sample", output, key) in self._digests:
            self.forecaster.drop(output, key)
            self._note(("sample", output, key), 0)
            self._failed.clear()

    def tune(self) -> None:
        """Starts the jobs that are due, and adopts those that have finished."""
        while self._changed or any(job.done() for job in self._running.values()):
            for name in [name for name, job in self._running.items() if job.done()]:
                self._finish(name, self._running.pop(name))
            self._changed = False
            for job in self.forecaster.due():
                if job.name not in self._running and job.name not in self._failed:
                    self._running[job.name] = self._submit(job.run)

    def _finish(self, name: str, job: Future[Tuning]) -> None:
        if (error := job.exception()) is not None:  # the old tuning goes on serving
            self._failed.add(name)
            self._on_failure(Failure(self._model, "tuning", error))
            return
        tuning = self._tunings[name] = job.result()
        self.forecaster.adopt(name, tuning)
        self._note(("tuning", 0, name), digest(tuning))
        self._archive.save_state(self._model, self._slot, dict(self._tunings))

    def _note(self, key: tuple[str, int, str], new: int) -> None:
        self.digest ^= self._digests.pop(key, 0) ^ new
        if new:
            self._digests[key] = new
        self._changed = True


def digest(content: object) -> int:
    return int.from_bytes(blake2b(msgspec.msgpack.encode(content, order="sorted"), digest_size=6).digest())
