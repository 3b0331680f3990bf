"""A static method as a candidate: it gets the newest row of each window, complete and numeric."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
from numba import njit
from scipy.optimize import lsq_linear

from streamid.models.candidate import CandidateModel, Estimates
from streamid.models.columns import Columns, fit_columns
from streamid.models.contract import Design, Flags, Floats, Ints, Tuning, TuningJob
from streamid.models.samples import LARGEST, SampleSet, StoredSample, windows_of
from streamid.models.schedule import Job, Schedule, Timetable
from streamid.models.static.member import Member, PointSamples

SCHEDULE = Schedule(growth=0.25, longest=2**62)  # uncapped, since adopting a tuning reads every sample
NEWEST_ROW = slice(1)
BOUNDED_GAIN_RIDGE = 0.3  # the square root of the ridge: just enough for collinear inputs


class StaticCandidate(CandidateModel):
    """Schedules a member's tunings, and turns windows into its points. A subclass names the member."""

    member_type: ClassVar[type[Member]]

    def __init__(self, design: Design, rows: dict[str, int]) -> None:
        super().__init__(design, rows)
        ((name, self._row),) = rows.items()
        self._job = Job(name, design)
        self.jobs = [self._job]
        self._timetables = [Timetable(SCHEDULE) for _ in design.outputs]
        self._tuning: Tuning | None = None  # the one in service

    def due(self, samples: list[SampleSet]) -> list[TuningJob]:
        seen = [timetable.to_tune(own) for timetable, own in zip(self._timetables, samples, strict=True)]
        work = partial(_tune, self.member_type, self.design, seen)
        return self._job.due([sample for own in seen for sample in own], work)

    def learn(self, samples: list[SampleSet]) -> None:
        tuning = self._job.serving([own.rows for own in samples])
        is_new = tuning is not self._tuning
        self._tuning = tuning
        if tuning is None:
            return
        if is_new:
            self._view = _View(self.design, Columns.restored(tuning["columns"]), np.array(tuning["gains"]))
            self._member = self.member_type(self._view.design, tuning["member"])
        for output, own in enumerate(samples):
            if is_new or own.changed:
                keep = 0 if is_new else own.unchanged
                self._member.follow(output, keep, self._view.samples(output, own.rows[keep:]))

    def predict(self, windows: Floats, times: Floats, estimates: Estimates) -> None:
        if self._tuning is None:
            return
        points = self._view.points(windows)
        for output in range(len(self.design.outputs)):
            values = self._member.predict(output, points)
            for c in self._view.bounded[output]:
                values += self._view.gains[output, c] * points[:, c]
            estimates.value[output, self._row] = values
            estimates.bias[output, self._row] = self._member.bias(output)

    def equation(self, output: int) -> str:
        if self._tuning is None:
            return ""
        view = self._view
        bounded = [f"{view.gains[output, c]:+.4g}·{view.design.inputs[c]}" for c in view.bounded[output]]
        return " ".join([self._member.equation(output), *bounded])


class _View:
    """Points and results as a member sees them. An input with gain bounds is taken out of both and acts by one gain."""

    def __init__(self, design: Design, columns: Columns, gains: Floats) -> None:
        """`gains` is (outputs, columns), and zero but for the bounded inputs."""
        self.columns = columns
        self.gains = gains
        self.bounded = [own.nonzero()[0].tolist() for own in gains]
        source = columns.source.tolist()
        outputs = []
        for spec in design.outputs:
            barred = {k for k, _, _ in spec.gain_bounds}
            own = [c for c, k in enumerate(source) if k not in barred and (spec.inputs is None or k in spec.inputs)]
            is_restricted = spec.inputs is not None or barred
            outputs.append(replace(spec, inputs=tuple(own) if is_restricted else None, gain_bounds=()))
        names = [design.inputs[k] for k in source]
        for c in columns.is_grade.nonzero()[0]:  # an input's grades are in adjacent columns, the commonest first
            names[c] += f" is grade {c - source.index(source[c]) + 1}"
        self.design = replace(design, inputs=tuple(names), outputs=tuple(outputs), categories=())

    def points(self, windows: Floats) -> Floats:
        columns = self.columns
        return _points(windows, columns.source, columns.is_grade, columns.code, columns.centre, LARGEST)

    def samples(self, output: int, samples: list[StoredSample]) -> PointSamples:
        points = self.points(windows_of(samples, NEWEST_ROW)) if samples else np.empty((0, len(self.columns.source)))
        values = np.array([sample.value for sample in samples])
        for c in self.bounded[output]:
            values = np.clip(values - self.gains[output, c] * points[:, c], -LARGEST, LARGEST)
        return PointSamples(np.array([sample.time for sample in samples]), points, values)


def _tune(member_type: type[Member], design: Design, samples: list[list[StoredSample]]) -> Tuning:
    bounded = sorted({k for spec in design.outputs for k, _, _ in spec.gain_bounds})
    everything = [sample for own in samples for sample in own]
    columns = fit_columns(everything, list(range(len(design.inputs))), bounded, design.categories, lags=1)
    gains = np.zeros((len(samples), len(columns.source)))
    for output, spec in enumerate(design.outputs):
        if spec.gain_bounds:
            limits = {bounded.index(k): (low, high) for k, low, high in spec.gain_bounds}
            gains[output, list(limits)] = _bounded_gains(columns, samples[output], limits)
    view = _View(design, columns, gains)
    member = member_type.tune(view.design, [view.samples(output, own) for output, own in enumerate(samples)])
    return {"columns": columns.stored(), "gains": gains.tolist(), "member": member}


def _bounded_gains(columns: Columns, samples: list[StoredSample], limits: dict[int, tuple[float, float]]) -> Floats:
    """Those columns' gains in a ridge regression that keeps to their limits."""
    low, high = np.array([limits.get(c, (-np.inf, np.inf)) for c in range(len(columns.source))]).T
    gains = np.zeros(len(low))
    if samples:
        z = columns.standardise(windows_of(samples, NEWEST_ROW)).z[:, :, 0]
        values = np.array([sample.value for sample in samples])
        unit = values.std() or 1.0
        rows = np.vstack([z - z.mean(axis=0), BOUNDED_GAIN_RIDGE * np.eye(len(low))])
        targets = np.append((values - values.mean()) / unit, np.zeros(len(low)))
        ratio = columns.scale / unit
        gains = lsq_linear(rows, targets, (low * ratio, np.nextafter(high * ratio, np.inf)), method="bvls").x / ratio
    return np.clip(gains, low, high)[list(limits)]


@njit(cache=True, nogil=True)
def _points(windows: Floats, source: Ints, is_grade: Flags, code: Floats, centre: Floats, farthest: float) -> Floats:
    points = np.empty((len(windows), len(source)))
    for i in range(len(windows)):
        for c in range(len(source)):
            x = windows[i, 0, source[c]]
            if not np.isfinite(x):
                points[i, c] = centre[c]
            elif is_grade[c]:
                points[i, c] = x == code[c]
            else:
                points[i, c] = min(max(x, centre[c] - farthest), centre[c] + farthest)
    return points
