"""The most probable covariance for one set of features, under weak priors on the logs of its sizes."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from streamid.models.contract import Floats, Tuning
from streamid.models.evidence import evidence
from streamid.models.process import NOISE, Covariance

# name: the centre, and the deviation of the log. Times are in lab spacings, sizes in deviations of the output.
PRIORS = {
    "linear": (0.6, 1.5),
    "kernel": (0.4, 1.5),
    "quadratic": (0.1, 1.5),
    "noise": (0.3, 1.5),
    "gain drift": (0.2, 1.5),
    "rough drift": (0.3, 1.5),
    "smooth drift": (0.2, 1.5),
    "gain time": (50.0, 1.0),
    "rough time": (15.0, 1.5),
    "smooth time": (3.0, 1.0),
    "swing": (1.0, 1.0),
    "reach": (1.5, 1.0),
    "skew": (1.0, 0.5),
}
_CENTRES, _SPREADS = np.log([centre for centre, _ in PRIORS.values()]), np.array([s for _, s in PRIORS.values()])
_SCALARS = len(PRIORS)
LEAST_NOISE = 1e-6
MOST_SKEW = 0.85
FEWEST_LABS = 6
STEPS = (12, 18)


@dataclass(frozen=True)
class Structure:
    """What a variant may use, and how far its weights may stray from their centres, as deviations of the logs."""

    places: Floats  # of a column's features, on a scale on which neighbours within 1 have like weights
    centres: Floats  # the log weight of each of them
    usable: Floats  # 1 or 0, by column
    curved: bool
    gains_drift: bool
    skewed: bool
    by_column: float = 0.7
    by_cell: float = 0.5
    by_band: float = 1.0
    by_kernel: float = 0.5


@dataclass(frozen=True)
class Fit:
    covariance: Covariance
    skew: float

    def stored(self) -> Tuning:
        covariance = self.covariance
        return {
            "variances": covariance.variances.tolist(),
            "weights": covariance.weights.tolist(),
            "drifts": covariance.drifts.view(np.float64).tolist(),
            "skew": self.skew,
        }

    @classmethod
    def restored(cls, stored: Tuning) -> "Fit":
        variances, weights, drifts = (np.array(stored[name]) for name in ("variances", "weights", "drifts"))
        return cls(Covariance(variances, weights, drifts.view(np.complex128)), stored["skew"])


def warp(values: Floats, skew: float) -> Floats:
    """Bend standardised values along a hyperbola. Unlike a logarithm it has no edge, and needs no true zero."""
    return values + skew * (np.sqrt(1 + values**2) - 1)


class Objective:
    """Minus the log posterior, over a vector whose prior is the standard normal."""

    def __init__(self, structure: Structure, features: Floats, times: Floats, values: Floats, floor: float) -> None:
        self.structure, self.features, self.times, self.values = structure, features, times, values
        self.floor, self.noise = floor + LEAST_NOISE, np.zeros(len(values))
        columns, each = len(structure.usable), len(structure.places)
        self.cuts = np.cumsum([_SCALARS, columns, columns, each, each, columns * each])
        likeness = np.exp(-np.abs(structure.places[:, None] - structure.places) / SMOOTH)
        self.smooth = np.linalg.cholesky(likeness).T
        self.centres = structure.centres - np.log(np.exp(2 * structure.centres).sum() * columns) / 2
        self.switches = np.array([1, structure.curved, structure.curved, 1, structure.gains_drift, 1, 1])

    def fit(self, vector: Floats) -> Fit:
        shape = self.structure
        scalars, column, kernel_column, band, kernel_band, cell = np.split(vector, self.cuts[:-1])
        logs = _CENTRES + _SPREADS * scalars
        sizes = np.exp(np.clip(logs, -12, 9))
        variances = sizes[:7] ** 2 * self.switches
        gain_rate, rough_rate, smooth_rate = 1 / sizes[7:10]
        swing, reach = sizes[10:12]
        drifts = [
            (variances[4], gain_rate),
            (variances[5], rough_rate),
            (variances[6] * (1 + 1j / swing), smooth_rate * (1 + 1j * swing)),
        ]
        linear = (shape.by_band * band + shape.by_cell * cell.reshape(len(column), -1)) @ self.smooth
        linear += self.centres + shape.by_column * column[:, None]
        kernel = linear + shape.by_kernel * (kernel_column[:, None] + kernel_band @ self.smooth) - np.log(reach)
        weights = np.exp(2 * np.minimum([linear, kernel], 4)) * shape.usable[:, None]
        variances[NOISE] += self.floor
        covariance = Covariance(variances[:4], weights.reshape(2, -1), np.array(drifts, dtype=np.complex128))
        return Fit(covariance, float(MOST_SKEW * np.tanh(logs[12]) * shape.skewed))

    def __call__(self, vector: Floats) -> tuple[float, Floats]:
        fit, shape = self.fit(vector), self.structure
        covariance = fit.covariance
        try:
            found = evidence(covariance, self.features, self.times, warp(self.values, fit.skew), self.noise)
        except np.linalg.LinAlgError:
            return 1e9 + vector @ vector, 2 * vector
        self.last = found
        root = np.sqrt(1 + self.values**2)
        slopes = 1 + fit.skew * self.values / root
        by_skew = found.dual @ (root - 1) - (self.values / root / slopes).sum()
        by_drifts = found.by_drifts * covariance.drifts
        amplitude, rate = covariance.drifts[2]
        linear, kernel = found.by_log_weights.reshape(2, len(shape.usable), -1)
        by_variances = 2 * found.by_variances * covariance.variances
        by_variances[NOISE] -= 2 * found.by_variances[NOISE] * self.floor
        by_swing = rate.imag * -found.by_drifts[2, 1].imag + amplitude.imag * found.by_drifts[2, 0].imag
        by_skew *= (MOST_SKEW - fit.skew**2 / MOST_SKEW) * shape.skewed
        scalars = [by_variances, 2 * by_drifts[:, 0].real, -by_drifts[:, 1].real, [by_swing, -kernel.sum(), by_skew]]
        both = linear + kernel
        by_cell = both @ self.smooth.T
        parts = [
            _SPREADS * np.concatenate(scalars),
            shape.by_column * both.sum(axis=1),
            shape.by_kernel * kernel.sum(axis=1),
            shape.by_band * by_cell.sum(axis=0),
            shape.by_kernel * (self.smooth @ kernel.sum(axis=0)),
            shape.by_cell * by_cell.ravel(),
        ]
        return found.cost - np.log(slopes).sum() + vector @ vector / 2, np.concatenate(parts) + vector


SMOOTH = 0.7


def fit_covariance(
    structure: Structure, features: Floats, times: Floats, values: Floats, noise: Floats, floor: float, search: bool
) -> tuple[Fit, Floats]:
    """The fit, and each lab's extra noise with the wild ones marked down."""
    objective = Objective(structure, features, times, values, floor)
    objective.noise = noise
    vector = np.zeros(objective.cuts[-1])
    if not search or len(values) < FEWEST_LABS:
        return objective.fit(vector), noise
    # The few scalars bear on every lab, so they are far stiffer than the weights: smaller steps even that out.
    stride = np.ones_like(vector)
    stride[:_SCALARS] = 1 / np.sqrt(1 + STIFF * len(values) * _SPREADS**2)

    def scaled(point: Floats) -> tuple[float, Floats]:
        cost, gradient = objective(point * stride)
        return cost, gradient * stride

    for steps in STEPS:
        options = {"maxiter": steps, "maxfun": steps + 5, "maxcor": 20, "ftol": 1e-5, "gtol": 0.03}
        vector = minimize(scaled, vector, jac=True, method="L-BFGS-B", options=options).x
        found = objective.last
        rest = 1 / found.precisions - (objective.noise - noise)  # of each result given the others, if it is sound
        objective.noise = noise + np.maximum((found.dual / found.precisions / WILD) ** 2 - rest, 0)
    return objective.fit(vector * stride), objective.noise


STIFF = 0.02
WILD = 3.5
