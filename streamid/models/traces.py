"""A trace: what the forecaster said at one tick, kept so that it can judge itself when the lab result comes."""

from typing import NamedTuple

from streamid.models.contract import Floats

SUMMARY_NAMES = ("deviation", "value", "unbiased", "half_width")  # a trace has each candidate's forecast, then these
SURPRISE = 2.5  # half widths, which is four standard deviations


class Traces(NamedTuple):
    """The columns of some traces, by name."""

    candidates: Floats  # (rows, candidates): each one's forecast
    standard_deviation: Floats  # of the blend, before the interval is calibrated
    value: Floats  # the blend
    unbiased: Floats  # what the inputs alone suggest
    half_width: Floats  # of the interval, before it is widened for a state that the labs do not vouch for

    @classmethod
    def of(cls, traces: Floats) -> "Traces":
        """From (rows, trace names)."""
        candidates = traces.shape[1] - len(SUMMARY_NAMES)
        return cls(traces[:, :candidates], *traces[:, candidates:].T)


def surprise_of(result: float, trace: Floats) -> float:
    """How far a result was from its forecast if that was far outside the interval, and 0 otherwise."""
    issued = dict(zip(SUMMARY_NAMES, trace[-len(SUMMARY_NAMES) :].tolist(), strict=True))
    error = abs(result - issued["value"])
    return error if error > SURPRISE * issued["half_width"] else 0.0
