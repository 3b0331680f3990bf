"""An identified polynomial: its values, gradient and best point, and its coefficients with their errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from streamid.errors import InputError
from streamid.models.contract import Floats
from streamid.models.projection import kernels
from streamid.models.projection.basis import Basis

Goal = Literal["max", "min"] | float


@dataclass(frozen=True)
class Coefficients:
    """A number per term, in the inputs' own units. Errors are NaN where the samples cannot give one."""

    value: Floats
    error: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Polynomial:
    """One output as a polynomial in (inputs − centre)."""

    basis: Basis
    centre: Floats
    spread: Floats  # each input's standard deviation
    coefficients: Floats
    covariance: Floats
    kept: NDArray[np.bool_]  # False for a term that is constant, or a combination of earlier ones
    noise_variance: float
    freedom: float  # residual degrees of freedom
    explained: float  # share of the output's variance

    def __call__(self, x: Floats) -> Floats:
        values = np.empty(len(x))
        kernels.evaluate(x, np.append(self.centre, 0.0)[None], self.basis.links, self.coefficients[None], values)
        return values

    def gradient(self, x: Floats) -> Floats:
        """(rows, inputs), in output units per input unit (§3)."""
        z = kernels.monomials(x, np.empty((len(x), 0)), self.centre, self.basis.links)
        slopes, pull = np.zeros((self.basis.inputs, len(x))), np.outer(self.coefficients, np.ones(len(x)))
        for term in range(self.basis.size - 1, 0, -1):  # the chain rule, back along the links
            parent, k = self.basis.links[:, term]
            slopes[k] += pull[term] * z[parent]
            pull[parent] += pull[term] * z[1 + k]
        return slopes.T

    def best_point(self, box: Floats, goal: Goal) -> Floats:
        """The point of the box with the highest or lowest value, or the value nearest a target (§6b).

        A local search from the most promising of a fixed scatter of points and corners.
        """
        from scipy.optimize import brentq, minimize  # slow to import, and the daemon never comes here

        if not (goal in ("max", "min") if isinstance(goal, str) else np.isfinite(goal)):
            raise InputError(f"the goal must be 'max', 'min' or a number, not {goal!r}")
        low, width = box[0], box[1] - box[0]
        if not isinstance(goal, str):
            # A path from the lowest point through the middle to the highest passes every value that can be reached.
            middle = low + width / 2
            miss = self(middle[None])[0] - goal
            end = self.best_point(box, "min" if miss > 0 else "max")
            if (self(end[None])[0] - goal) * miss > 0:
                return end
            return middle + (end - middle) * brentq(lambda s: self(middle[None] + s * (end - middle))[0] - goal, 0, 1)

        scatter = np.random.default_rng(0).random((2048, len(low)))
        scatter = np.vstack((np.full(len(low), 0.5), scatter, scatter[:512].round()))
        values = self(low + width * scatter)
        sign = (1 if goal == "min" else -1) / (np.ptp(values) or 1.0)

        def cost(unit: Floats) -> tuple[float, Floats]:
            point = (low + width * unit)[None]
            return sign * (self(point)[0] - values[0]), sign * width * self.gradient(point)[0]

        starts = scatter[[0, *np.argsort(sign * values, kind="stable")[:200:20]]]
        options = {"ftol": 1e-14, "gtol": 1e-10}
        found = [minimize(cost, start, jac=True, bounds=[(0, 1)] * len(low), options=options) for start in starts]
        return np.clip(low + width * min(found, key=lambda result: result.fun).x, box[0], box[1])

    def about(self, origin: Floats, level: float = 0.95) -> Coefficients:
        """The coefficients of the same polynomial, written in (inputs − origin)."""
        move = self.basis.shift(origin - self.centre).T
        value = move @ self.coefficients
        error = np.sqrt(np.maximum(((move @ self.covariance) * move).sum(axis=1), 0.0))
        error[~self.kept & (error == 0)] = np.nan
        reach = error * stdtrit(self.freedom, (1 + level) / 2)
        return Coefficients(value, error, value - reach, value + reach)

    def readable(self, inputs: Sequence[str], level: float = 0.95) -> tuple[list[str], Coefficients]:
        """Term names and coefficients that survive printing: an input far from zero is written as (name - 1200)."""
        origin, names = np.zeros(len(inputs)), []
        for k, name in enumerate(inputs):
            if 0 < self.spread[k] * 1000 ** (1 / self.basis.degree) < abs(self.centre[k]):
                origin[k] = round(float(self.centre[k]), -int(np.ceil(np.log10(self.spread[k]))))
            names.append(f"({quoted(name)} {_signed(-origin[k], 15)})" if origin[k] else quoted(name))
        return self.basis.names(names), self.about(origin, level)

    def equation(self, output: str, inputs: Sequence[str]) -> str:
        names, table = self.readable(inputs)
        terms = (
            f" {_signed(value, 6)} * {name}" for name, value in zip(names[1:], table.value[1:], strict=True) if value
        )
        return f"{quoted(output)} = {table.value[0]:.6g}{''.join(terms)}"


def quoted(name: str) -> str:
    """A name such as Y-Kappa would read as a subtraction."""
    return name if name.isidentifier() else f"`{name}`"


def _signed(value: float, digits: int) -> str:
    return f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}"
