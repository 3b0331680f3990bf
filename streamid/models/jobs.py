"""When a tuning is due, and whether a stored one may serve."""

from collections.abc import Callable
from dataclasses import replace

from streamid.models.contract import Design, Tuning, TuningJob
from streamid.models.samples import Lab, fingerprint

FORMAT = 1  # raise it when tunings are to be read or made differently


class Job:
    """One named job, and the result that was last adopted for it."""

    def __init__(self, name: str, design: Design) -> None:
        """`design` holds only what bears on this job."""
        self.name, self.tuning = name, dict[str, object]()
        outputs = tuple(replace(output, name="", low=0.0, high=0.0) for output in design.outputs)
        shape = replace(design, inputs=("",) * len(design.inputs), outputs=outputs, step=float(design.step))
        self._design = fingerprint(repr((FORMAT, shape)), [])
        self._names = fingerprint(repr(design.inputs), [])

    def due(self, labs: list[Lab], work: Callable[[], Tuning]) -> list[TuningJob]:
        """`work` reads just these labs."""
        saw = fingerprint(self._design, labs)
        if not labs or self.tuning.get("saw") == saw:
            return []
        stamps = {"design": self._design, "names": self._names, "saw": saw, "last": labs[-1].digest.hex()}
        return [TuningJob(self.name, lambda: work() | stamps)]

    def adopt(self, tuning: Tuning) -> None:
        if tuning.get("design") == self._design:
            self.tuning = tuning

    def serving(self, labs: list[list[Lab]]) -> Tuning | None:
        """Under other input names it serves only if a lab that it saw is unchanged: then they were just renamed."""
        if not self.tuning:
            return None
        if self.tuning["names"] != self._names:
            last = bytes.fromhex(str(self.tuning["last"]))
            if not any(lab.digest == last for own in labs for lab in reversed(own)):
                return None
        return self.tuning
