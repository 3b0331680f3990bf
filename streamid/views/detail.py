"""What the page and the report both show about one output, as plain values that become JSON."""

import math
from datetime import datetime
from operator import attrgetter

import msgspec
import numpy as np

from streamid.config.plant import ModelSpec, OutputSpec
from streamid.engine.forecasts.scores import ResultPoint, Scorecard
from streamid.engine.issued import Origin
from streamid.engine.records import Status
from streamid.engine.snapshot import Filed
from streamid.models.contract import Identification, InputEffect
from streamid.values.times import as_datetime
from streamid.views.batches import BatchFigures
from streamid.views.trend import Limits, Trend, datetimes, extremes

MOST_LABS = 5000  # of each kind in one trend; more would only hide each other
MOST_COMPARED = 1500
LONGEST_ID = 80


class LabPoint(msgspec.Struct, omit_defaults=True):
    """A lab result in a trend."""

    sampled_at: datetime
    value: float
    status: Status
    sample_id: str | None = None
    qualifier: str = ""
    reason: str = ""
    forecast: float = math.nan  # for the sampling time, with its interval
    lower: float = math.nan
    upper: float = math.nan
    origin: Origin = "issued"


class Staircase(msgspec.Struct):
    """The newest trusted result, from the time when it was reported."""

    time: list[datetime]
    value: list[float]


class Comparison(msgspec.Struct):
    """Columns: each scored result, and what was said of it beforehand."""

    sampled_at: list[datetime]
    lab: list[float]
    forecast: list[float]
    origin: list[Origin]
    suspect: list[bool]
    last_lab: list[float]
    last_lab_qualifier: list[str]


class Gains(msgspec.Struct):
    """What the model has identified, with the inputs' units."""

    explained: float
    inputs: list[InputEffect]  # the most important first; none if they explain nothing
    units: dict[str, str]


class Figures(msgspec.Struct):
    """All that is drawn of one output over one period."""

    start: datetime
    end: datetime
    trend: Trend
    labs: list[LabPoint]
    last_lab: Staircase
    comparison: Comparison
    gains: Gains | None
    spec: tuple[float, float] | None
    limits_by_grade: Limits | None = None
    batches: BatchFigures | None = None


def fixed_limits(settings: OutputSpec) -> tuple[float, float] | None:
    """Limits by grade are no straight line through time."""
    return None if isinstance(settings.spec, dict) else settings.spec


def lab_points(filed: list[Filed]) -> list[LabPoint]:
    filed = sorted(filed, key=lambda one: one.lab.taken)
    points = []
    for marked in (False, True):  # so that a flood of plain results cannot crowd out a suspect
        kind = [one for one in filed if (one.status != "learned") == marked]
        points += [_lab_point(kind[row]) for row in _representative([one.lab.value or 0.0 for one in kind])]
    return points


def staircase(points: list[ResultPoint], horizon: int) -> Staircase:
    points = sorted((point for point in points if not point.is_suspect), key=attrgetter("reported_at"))
    steps = [points[row] for row in _representative([point.stated for point in points])]
    return Staircase([as_datetime(step.reported_at + horizon) for step in steps], [step.stated for step in steps])


def comparison(scores: Scorecard) -> Comparison:
    rows = scores.scored_rows
    rows = rows[:: 1 + len(rows) // MOST_COMPARED]  # evenly, so that the cloud keeps its shape
    limits = {point.value: point for point in scores.points if not point.exact}  # by the estimate that stands for each
    held = scores.last_lab[rows].tolist()
    return Comparison(
        sampled_at=datetimes(scores.sampled_at[rows]),
        lab=scores.values[rows].tolist(),
        forecast=scores.forecasts[rows].tolist(),
        origin=[scores.points[row].forecast.origin for row in rows.tolist()],
        suspect=[scores.points[row].is_suspect for row in rows.tolist()],
        last_lab=[limits[value].stated if value in limits else value for value in held],
        last_lab_qualifier=[limits[value].qualifier if value in limits else "" for value in held],
    )


def gains(spec: ModelSpec, found: Identification | None) -> Gains | None:
    if found is None:
        return None
    if found.inputs_explain_nothing:
        return Gains(found.explained, [], {})
    units = {name: spec.of_input(name).unit for name in spec.inputs}
    return Gains(found.explained, sorted(found.effects, key=lambda effect: -effect.importance), units)


def as_json(data: object) -> bytes:
    return msgspec.json.encode(data, enc_hook=lambda number: number.item())


def _lab_point(filed: Filed) -> LabPoint:
    lab = filed.lab
    return LabPoint(
        sampled_at=as_datetime(lab.taken),
        value=lab.value or 0.0,
        status=filed.status,
        sample_id=lab.sample_id and lab.sample_id[:LONGEST_ID],
        qualifier=lab.qualifier,
        reason=filed.reason,
        forecast=filed.forecast.value,
        lower=filed.forecast.lower,
        upper=filed.forecast.upper,
        origin=filed.forecast.origin,
    )


def _representative(values: list[float]) -> np.ndarray:
    """The rows to show: all of them or, of too many, the lowest and highest of each run."""
    if len(values) <= MOST_LABS:
        return np.arange(len(values))
    column = np.array(values)
    return extremes(np.arange(len(values)) * (MOST_LABS // 2 - 1) // len(values), [column, -column])
