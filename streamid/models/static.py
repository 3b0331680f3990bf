"""The projection and the T-model as members: they get the newest readings, complete and numeric."""

from dataclasses import replace

import numpy as np
from numba import njit
from scipy.optimize import lsq_linear

from streamid.models import member
from streamid.models.columns import Columns, Ints, fit_columns
from streamid.models.contract import CATEGORY_FLOOR, Design, Floats, Tuning
from streamid.models.projection.member import ProjectionMember
from streamid.models.samples import LARGEST, Lab, windows_of
from streamid.models.tmodel.member import TModelMember

MEMBERS: dict[str, type[member.Member]] = {"projection": ProjectionMember, "tmodel": TModelMember}


class _View:
    """Points and results as members see them. An input with gain bounds is taken out of both and acts by one gain."""

    def __init__(self, design: Design, columns: Columns, gains: Floats) -> None:
        self.columns, self.gains = columns, gains  # gains: (outputs, columns)
        self._bounded = [(int(output), int(c)) for output, c in np.argwhere(gains)]
        self._reach = np.minimum(columns.scale * (columns.limit if design.method == "auto" else np.inf), LARGEST)
        source = columns.source.tolist()
        outputs = []
        for spec in design.outputs:
            barred = {k for k, _, _ in spec.gain_bounds}
            own = [c for c, k in enumerate(source) if k not in barred and (spec.inputs is None or k in spec.inputs)]
            declared = spec.inputs is not None or barred
            outputs.append(replace(spec, inputs=tuple(own) if declared else None, gain_bounds=()))
        names = [design.inputs[k] for k in source]
        for c in columns.grade.nonzero()[0]:  # an input's grades are in adjacent columns, the commonest first
            names[c] += f" is grade {c - source.index(source[c]) + 1}"
        self.design = replace(design, inputs=tuple(names), outputs=tuple(outputs), lags=1)

    def points(self, windows: Floats) -> Floats:
        return _points(windows, self.columns.source, self.columns.grade, self.columns.centre, self._reach)

    def labs(self, output: int, labs: list[Lab]) -> member.Labs:
        points = self.points(windows_of(labs, 1)) if labs else np.empty((0, len(self.columns.source)))
        values = np.array([lab.value for lab in labs])
        for c in self.gains[output].nonzero()[0]:
            values = np.clip(values - self.gains[output, c] * points[:, c], -LARGEST, LARGEST)
        return member.Labs([lab.key for lab in labs], np.array([lab.time for lab in labs]), points, values)

    def add_bounded(self, points: Floats, forecasts: Floats) -> None:
        for output, c in self._bounded:
            forecasts[:, output] += self.gains[output, c] * points[:, c]


def _in_use(design: Design) -> list[str]:
    return [name for name in MEMBERS if design.method in ("auto", name)]


def tune_members(design: Design, labs: list[list[Lab]]) -> Tuning:
    bounded = sorted({k for spec in design.outputs for k, _, _ in spec.gain_bounds})
    columns = fit_columns(windows_of([lab for own in labs for lab in own], 1), list(range(len(design.inputs))), bounded)
    gains = np.zeros((len(labs), len(columns.source)))
    for output, spec in enumerate(design.outputs):
        if spec.gain_bounds:
            limits = {bounded.index(k): (low, high) for k, low, high in spec.gain_bounds}
            gains[output, list(limits)] = _bounded_gains(columns, labs[output], limits)
    view = _View(design, columns, gains)
    seen = [view.labs(output, own) for output, own in enumerate(labs)]
    tunings = {name: MEMBERS[name].tune(view.design, seen) for name in _in_use(design)}
    return {"columns": columns.stored(), "gains": gains.tolist(), "members": tunings}


def _bounded_gains(columns: Columns, labs: list[Lab], limits: dict[int, tuple[float, float]]) -> Floats:
    """Those columns' gains in a ridge regression that keeps to their limits."""
    low, high = np.array([limits.get(c, (-np.inf, np.inf)) for c in range(len(columns.source))]).T
    gains = np.zeros(len(low))
    if labs:
        z, values = columns.standardise(windows_of(labs, 1))[0][:, :, 0], np.array([lab.value for lab in labs])
        unit = values.std() or 1.0
        rows = np.vstack([z - z.mean(axis=0), 0.3 * np.eye(len(low))])
        ratio = columns.scale / unit
        box = low * ratio, np.nextafter(high * ratio, np.inf)
        gains = lsq_linear(rows, np.append((values - values.mean()) / unit, gains), box, method="bvls").x / ratio
    return np.clip(gains, low, high)[list(limits)]


class StaticMembers:
    def __init__(self, design: Design, tuning: Tuning, labs: list[list[Lab]]) -> None:
        self.view = _View(design, Columns.restored(tuning["columns"]), np.array(tuning["gains"]))
        seen = [self.view.labs(output, own) for output, own in enumerate(labs)]
        self.members = {
            name: MEMBERS[name](self.view.design, tuning["members"][name], seen) for name in _in_use(design)
        }

    def put(self, output: int, lab: Lab) -> None:
        seen = self.view.labs(output, [lab])
        for one in self.members.values():
            one.put(output, lab.key, lab.time, seen.points[0], float(seen.values[0]))

    def drop(self, output: int, key: str) -> None:
        for one in self.members.values():
            one.drop(output, key)

    def equation(self, name: str, output: int) -> str:
        gains = self.view.gains[output]
        bounded = [f"{gains[c]:+.4g}·{self.view.design.inputs[c]}" for c in gains.nonzero()[0]]
        return " ".join([self.members[name].equation(output), *bounded])

    def biases(self, output: int) -> list[float]:
        return [self.members[name].bias(output) if name in self.members else 0.0 for name in MEMBERS]

    def predict(self, windows: Floats, forecasts: Floats) -> None:
        """Fill in (outputs, members, ticks)."""
        points = self.view.points(windows)
        for name, one in self.members.items():
            own = forecasts[:, list(MEMBERS).index(name)].T
            own[:] = one.predict(points)
            self.view.add_bounded(points, own)


@njit(cache=True, nogil=True)
def _points(windows: Floats, source: Ints, grade: Floats, centre: Floats, reach: Floats) -> Floats:
    points = np.empty((len(windows), len(source)))
    for i in range(len(windows)):
        for c in range(len(source)):
            x = windows[i, 0, source[c]]
            if grade[c] > 0 and np.isfinite(x):
                points[i, c] = x == grade[c]
            elif -np.inf < x < CATEGORY_FLOOR:
                points[i, c] = min(max(x, centre[c] - reach[c]), centre[c] + reach[c])
            else:
                points[i, c] = centre[c]
    return points
