"""The projection as the daemon runs it, on few labs and correlated inputs: with a ridge chosen by forecasting ahead."""

import numpy as np

from streamid.models import member_base as base
from streamid.models.contract import Design, Floats, OutputDesign, Tuning
from streamid.models.member import Labs
from streamid.models.projection import kernels
from streamid.models.projection.basis import MAX_TERMS, count_terms, highest_degree
from streamid.models.projection.density import DensityWeights, KernelDensity, thinned
from streamid.models.projection.estimates import earned_degree, fixed_point, hypotheses
from streamid.models.projection.moments import Moments

RIDGES = (1e-9, 0.01, 0.3, 2.0, 8.0, 30.0, 120.0, 1000.0)  # each in labs' worth of evidence that a slope is zero
MOST_EARNED_TERMS = {"auto": 66, "projection": 300}
MOST_DENSITY_POINTS = 200


class ProjectionMember(base.BaseMember):
    def __init__(self, design: Design, tuning: Tuning, labs: list[Labs]) -> None:
        self.columns = [np.array(each["inputs"], np.int64) for each in tuning["outputs"]]
        self.weights = [_weights(each) for each in tuning["outputs"]]
        self.moments: dict[int, Moments] = {}
        self._solutions: dict[int, Floats] = {}
        super().__init__(design, tuning, labs)

    @staticmethod
    def tune(design: Design, labs: list[Labs]) -> Tuning:
        return {"outputs": [_tune(design, output, each) for output, each in zip(design.outputs, labs, strict=True)]}

    def _forget(self, output: int) -> None:
        self.moments[output] = Moments(
            len(self.columns[output]), 1, self.tunings[output]["degree"], self.design.forgetting
        )

    def _learn(self, output: int, times: Floats, points: Floats, values: Floats) -> None:
        moments, weigh = self.moments[output], self.weights[output]
        for x, y in zip(points.take(self.columns[output], axis=1)[:, None], values[:, None].copy(), strict=True):
            moments.add_one(x, y, float(weigh(x)[0]) if weigh else 1.0)
        self._solutions.pop(output, None)

    def _fitted(self, output: int, points: Floats) -> Floats:
        moments, values = self.moments[output], np.empty(len(points))
        if output not in self._solutions:
            self._solutions[output] = moments.solve(penalty=self.tunings[output]["ridge"] * _unit_penalty(moments))
        x = points.take(self.columns[output], axis=1)
        kernels.evaluate(x, moments.frame, moments.links, self._solutions[output], values)
        return values

    def _describe(self, output: int) -> str:
        moments = self.moments[output]
        fit = fixed_point(moments, penalty=self.tunings[output]["ridge"] * _unit_penalty(moments))
        return fit.equation(self.design.outputs[output].name, [self.design.inputs[k] for k in self.columns[output]])


def _unit_penalty(moments: Moments) -> Floats:
    return moments.term_variances() * moments.basis.degrees**2


def _weights(tuning: Tuning) -> DensityWeights | None:
    if "readings" not in tuning:
        return None
    readings = np.array(tuning["readings"])
    return DensityWeights(KernelDensity(readings), readings)


def _tune(design: Design, output: OutputDesign, labs: Labs) -> Tuning:
    inputs = list(range(len(design.inputs)) if output.inputs is None else output.inputs)[: MAX_TERMS - 1]
    degree = design.degree or 1
    while count_terms(len(inputs), degree) > MAX_TERMS:  # grades can add more columns than the config shows
        degree -= 1
    tuning = base.fence(labs) | {"inputs": inputs, "degree": degree, "ridge": 1 + len(inputs) / 4, "gain": 0.35}
    if len(labs.values) < base.FEW:
        return tuning
    x, y = base.fenced(labs, tuning)
    x, y = x.take(inputs, axis=1), y[:, None]
    if design.density_weights:
        tuning["readings"] = thinned(x, MOST_DENSITY_POINTS).tolist()
    weights = weigh(x) if (weigh := _weights(tuning)) else None

    # A degree has to pass its F test and also forecast better, since plant samples are not independent.
    degrees = [degree]
    most_terms = min(MOST_EARNED_TERMS.get(design.method, 0), len(x) * 2 // 3)
    if design.degree is None and (highest := highest_degree(len(inputs), most_terms)) > 1:
        moments = Moments(len(inputs), 1, highest, design.forgetting)
        moments.add(x, y, weights)
        degrees = list(range(1, earned_degree(hypotheses(moments)) + 1))

    candidates = [(degree, ridge) for degree in degrees for ridge in RIDGES]
    errors = np.zeros((len(candidates), len(base.GAINS)))
    moments = Moments(len(inputs), 1, degrees[-1], design.forgetting)
    for start, end in base.trials(len(x), 12):
        learned, judged = slice(moments.count, start), slice(max(start - base.RECENT, 0), end)
        moments.add(x[learned], y[learned], None if weights is None else weights[learned])
        unit, fitted = _unit_penalty(moments), np.empty((len(candidates), len(x[judged])))
        for row, (degree, ridge) in zip(fitted, candidates, strict=True):
            kernels.evaluate(x[judged], moments.frame, moments.links, moments.solve(degree, ridge * unit), row)
        # Later trials count for more: they had nearly as many labs as the member will.
        errors += start**2 * base.trial_errors(y[judged, 0] - fitted, end - start)
    best, gain = np.unravel_index(errors.argmin(), errors.shape)
    return tuning | {"degree": candidates[best][0], "ridge": candidates[best][1], "gain": float(base.GAINS[gain])}
