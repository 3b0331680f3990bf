"""What a static method (the projection, the T-model) offers the forecaster.

A member sees points, not windows: one finite number per entry of `design.inputs`, in engineering units. The
forecaster has already filled in missing readings, turned grades into 0/1 columns and taken out the inputs whose gain
is bounded. It also schedules and stores the tunings, and builds a new member from all labs whenever one is adopted.
"""

from dataclasses import dataclass
from typing import Protocol

from streamid.models.contract import Design, Floats, Tuning


@dataclass(frozen=True)
class Labs:
    """One output's results, oldest first. Results of several outputs from one sample share their time."""

    keys: list[str]
    times: Floats
    points: Floats  # (labs, inputs); a column may be constant
    values: Floats


class Member(Protocol):
    """Its state is a function of the design, the tuning and the set of labs, whatever the order of the calls."""

    def __init__(self, design: Design, tuning: Tuning, labs: list[Labs]) -> None:
        """Start from these labs, one `Labs` per output. They may be more or fewer than `tune` saw."""

    @staticmethod
    def tune(design: Design, labs: list[Labs]) -> Tuning:
        """Choose the box, the bandwidths and the like. Pure. An output may have one lab, or none."""

    def put(self, output: int, key: str, time: float, point: Floats, value: float) -> None:
        """Add a lab, at any time. Its key is new: a correction is a `drop` and a `put`."""

    def drop(self, output: int, key: str) -> None:
        """Forget a lab that was given before."""

    def predict(self, points: Floats) -> Floats:
        """(ticks, inputs) -> (ticks, outputs), NaN where it has no answer. No row depends on another, in any bit."""

    def bias(self, output: int) -> float:
        """The part of each of its forecasts that is bias correction."""

    def equation(self, output: int) -> str:
        """What was identified, in one line."""
