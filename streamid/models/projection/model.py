"""The whole projection method behind one object, for the estimator and for `identify`."""

from collections.abc import Callable, Sequence

import numpy as np

from streamid.errors import InputError
from streamid.models.contract import Floats
from streamid.models.projection import estimates, kernels
from streamid.models.projection.basis import highest_degree
from streamid.models.projection.moments import Moments
from streamid.models.projection.polynomial import Polynomial
from streamid.models.projection.slabs import Slabs

MOST_EARNED_TERMS = 500  # accumulated in case the data earns them, when no degree is given


class Projection:
    """Arrays are float64 and C-ordered. The settings are those of `streamid.ProjectionRegressor`."""

    def __init__(
        self,
        inputs: Sequence[str],
        outputs: Sequence[str],
        degree: int | None = None,
        refinements: int | None = None,
        slabs: float | None = None,
        box: Floats | None = None,
        weigh: Callable[[Floats], Floats] | None = None,
        forgetting: float = 1.0,
    ) -> None:
        self.slabs = None
        if slabs is not None:
            if degree not in (None, 1) or box is None:
                raise InputError("slabs give a linear model on a fixed box, so the degree must be 1")
            degree, self.slabs = 1, Slabs(box, slabs, len(outputs), forgetting)
        highest = highest_degree(len(inputs), MOST_EARNED_TERMS) if degree is None else degree
        self.moments = Moments(len(inputs), len(outputs), highest, forgetting)
        self.moments.names = [*inputs, *outputs]
        self.degree, self.refinements, self.given_box, self.weigh = degree, refinements, box, weigh
        self._unweighted = slabs is None and weigh is None
        self._least_squares = degree is not None and slabs is None and refinements is None
        self._solution: Floats | None = None

    @property
    def box(self) -> Floats:
        return self.moments.box if self.given_box is None else self.given_box

    def add(self, x: Floats, y: Floats) -> None:
        """(rows, inputs) and rows × outputs, oldest first."""
        self._solution = None
        if self._unweighted and len(x) == 1:
            self.moments.add_one(x, y)
            return
        y = y.reshape(len(x), -1)
        weights = self._weights(x, y)
        self.moments.add(x, y, weights)
        if self.slabs:
            self.slabs.moments.add(self.slabs.marked(x), y, weights)

    def remove(self, x: Floats, y: Floats, age: int = 0) -> None:
        self._solution = None
        weights = self._weights(x, y)
        self.moments.remove(x, y, weights, age)
        if self.slabs:
            self.slabs.moments.remove(self.slabs.marked(x), y, weights, age)

    def polynomial(self, output: int) -> Polynomial:
        moments = self.moments
        if not moments.count:
            raise InputError("every sample has been removed")
        if not 0 <= output < moments.outputs:
            raise InputError(f"the output must be from 0 to {moments.outputs - 1}, not {output}")
        if self.slabs:
            return self.slabs.estimate(moments, output, self.refinements)
        degree = self.degree or estimates.earned_degree(estimates.hypotheses(moments, output))
        if self.refinements is None:
            return estimates.fixed_point(moments, output, degree)
        return estimates.moment_iterate(moments, output, degree, self.box, self.refinements)

    def predict(self, x: Floats) -> Floats:
        """Flat: rows × outputs."""
        moments, values = self.moments, np.empty(len(x) * self.moments.outputs)
        if self._solution is None:
            self._solution = moments.solve() if self._least_squares and moments.count else self._stacked()
        if not kernels.evaluate(x, moments.frame, moments.links, self._solution, values):
            raise InputError("the inputs hold NaN, infinity or a number too large for the polynomial")
        return values

    def _stacked(self) -> Floats:
        fits = [self.polynomial(output).coefficients for output in range(self.moments.outputs)]
        solution = np.zeros((len(fits), max(map(len, fits))))
        for row, coefficients in zip(solution, fits, strict=True):
            row[: len(coefficients)] = coefficients
        solution[:, 0] -= self.moments.centre[self.moments.inputs :]
        return solution

    def _weights(self, x: Floats, y: Floats) -> Floats | None:
        if self.weigh is None:
            return None
        self.moments.checked_extent(x, y)  # or NaN would be blamed on the density
        return self.weigh(x)
