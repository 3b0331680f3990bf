"""The most probable covariance for one variant, under weak priors on the logs of its sizes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from streamid.models.contract import Floats, Tuning
from streamid.models.evidence import Data, Evidence, evidence
from streamid.models.process import JUMP, KERNEL, LINEAR, NOISE, Covariance, Process
from streamid.models.variants import Variant

# The centre, and the deviation of the log. Times are in lab spacings, sizes in deviations of the output.
PRIORS = {
    "linear": (0.6, 1.0),
    "kernel": (0.4, 1.0),
    "quadratic": (0.1, 1.3),  # times the variant's own share
    "noise": (0.3, 1.2),
    "gain drift": (0.2, 1.0),
    "rough drift": (0.3, 1.0),
    "smooth drift": (0.2, 1.2),
    "gain drift's time": (25.0, 1.3),
    "rough drift's time": (15.0, 1.5),
    "smooth drift's time": (3.0, 1.0),
    "smooth drift's swing": (1.0, 1.0),
    "kernel's reach": (2.0, 1.0),
    "skew": (1.0, 0.4),
}
_CENTRES = np.log([centre for centre, _ in PRIORS.values()])
_SPREADS = np.array([spread for _, spread in PRIORS.values()])
BY_BAND, BY_KERNEL = 1.0, 0.5  # deviations of the log weights: per band, and of the kernel's from the linear ones
NEIGHBOURS = 0.7  # bands whose places differ by less than this have like weights
LEAST_NOISE = 1e-6
MOST_SKEW = 0.75
WILD = 3.5  # deviations, given all the other labs
FEWEST_LABS = 6
MOST_JUMPS = 2
STEPS = 10


@dataclass(frozen=True)
class Fit:
    covariance: Covariance
    skew: float

    def stored(self) -> Tuning:
        arrays = {name: array.view(np.float64).tolist() for name, array in vars(self.covariance).items()}
        return arrays | {"skew": self.skew}

    @classmethod
    def restored(cls, stored: Tuning) -> "Fit":
        variances, weights, drifts = (np.array(stored[name]) for name in ("variances", "weights", "drifts"))
        return cls(Covariance(variances, weights, drifts.view(np.complex128)), stored["skew"])

    def process(self, data: Data) -> Process:
        process = Process(self.covariance, len(data.values))
        process.extend(0, data.features, data.times, warp(data.values, self.skew), self.noise(data))
        return process

    def noise(self, data: Data) -> Floats:
        if data.doubts is None:
            return data.noise
        return data.noise + data.doubts @ self.covariance.sensitivities().sum(axis=0)


def warp(values: Floats, skew: float) -> Floats:
    """Bend standardised values along a hyperbola. Unlike a logarithm it has no edge, and needs no true zero."""
    return values + skew * (np.sqrt(1 + values**2) - 1)


class Posterior:
    """Over a vector whose prior is the standard normal: the scalars of PRIORS, then the parts of the log weights."""

    def __init__(self, variant: Variant, lags: int, usable: Floats, floor: float, skewed: bool) -> None:
        """`usable` is 1 or 0 for each column, and `floor` the least variance of the noise."""
        self.variant, self.usable, self.floor = variant, usable, floor + LEAST_NOISE
        self.most_skew = MOST_SKEW * skewed
        places, centres = variant.layout(lags)
        self.centres = centres - np.log(np.exp(2 * centres).sum() * len(usable)) / 2
        self.smooth = np.linalg.cholesky(np.exp(-np.abs(places[:, None] - places) / NEIGHBOURS)).T
        ends = np.cumsum([len(PRIORS), len(usable), len(usable), len(places), len(places), len(usable) * len(places)])
        self.size, self.parts = ends[-1], [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self.switches = np.array([1, variant.curved, variant.quadratic**2, 1, 1, 1, 1])
        self.last: Evidence | None = None

    def fit(self, vector: Floats) -> Fit:
        scalars, column, kernel_column, band, kernel_band, cell = (vector[part] for part in self.parts)
        logs = _CENTRES + _SPREADS * scalars
        sizes = np.exp(np.clip(logs, -12, 9))
        variances = sizes[:7] ** 2 * self.switches
        variances[NOISE] += self.floor
        gain_time, rough_time, smooth_time, swing, reach, _ = sizes[7:].tolist()
        gain, rough, smooth = variances[4:].tolist()
        drifts = [
            (gain, 1 / gain_time),
            (rough, 1 / rough_time),
            (smooth * (1 + 1j / swing), (1 + 1j * swing) / smooth_time),  # a damped oscillator
        ]
        linear = (BY_BAND * band + self.variant.by_cell * cell.reshape(len(column), -1)) @ self.smooth
        linear += self.centres + self.variant.by_column * column[:, None]
        kernel = linear + BY_KERNEL * (kernel_column[:, None] + kernel_band @ self.smooth) - np.log(reach)
        weights = np.exp(2 * np.minimum([linear, kernel], 4)) * self.usable[:, None]
        covariance = Covariance(variances[:4], weights.reshape(2, -1), np.array(drifts, dtype=np.complex128))
        return Fit(covariance, float(self.most_skew * np.tanh(logs[-1])))

    def cost(self, vector: Floats, data: Data) -> tuple[float, Floats]:
        """Minus its log, and the gradient of that."""
        fit = self.fit(vector)
        covariance = fit.covariance
        found = evidence(covariance, replace(data, values=warp(data.values, fit.skew), noise=fit.noise(data)))
        if found is None:
            return 1e12 + float(vector @ vector), 2 * vector
        self.last = found
        root = np.sqrt(1 + data.values**2)
        slopes = 1 + fit.skew * data.values / root
        by_skew = found.dual @ (root - 1) - (data.values / root / slopes).sum()
        by_skew *= self.most_skew - fit.skew**2 / MOST_SKEW
        by_variances = 2 * found.by_variances * covariance.variances
        by_variances[NOISE] -= 2 * found.by_variances[NOISE] * self.floor
        by_amplitudes, by_rates = (found.by_drifts * covariance.drifts).real.T
        by_swing = (covariance.drifts[2].imag * found.by_drifts[2].imag) @ [1, -1]
        by_log_weights = found.by_log_weights
        if data.doubts is not None:
            by_doubt = (found.inverse.diagonal() - found.dual**2) @ data.doubts * covariance.sensitivities()
            by_log_weights = by_log_weights + by_doubt
            by_variances[[LINEAR, KERNEL]] += by_doubt.sum(axis=1)
        linear, kernel = by_log_weights.reshape(2, len(self.usable), -1)
        scalars = [by_variances, 2 * by_amplitudes, -by_rates, [by_swing, -kernel.sum(), by_skew]]
        by_cell = (linear + kernel) @ self.smooth.T
        parts = [
            _SPREADS * np.concatenate(scalars),
            self.variant.by_column * (linear + kernel).sum(axis=1),
            BY_KERNEL * kernel.sum(axis=1),
            BY_BAND * by_cell.sum(axis=0),
            BY_KERNEL * (self.smooth @ kernel.sum(axis=0)),
            self.variant.by_cell * by_cell.ravel(),
        ]
        return found.cost - np.log(slopes).sum() + vector @ vector / 2, np.concatenate(parts) + vector

    def descend(self, vector: Floats, data: Data) -> Floats:
        # The few scalars bear on every lab, so they are far stiffer than the weights: smaller steps even that out.
        stride = np.ones(self.size)
        stride[: len(PRIORS)] = 1 / np.sqrt(1 + 0.02 * len(data.values) * _SPREADS**2)

        def scaled(point: Floats) -> tuple[float, Floats]:
            cost, gradient = self.cost(point * stride, data)
            return cost, gradient * stride

        options = {"maxiter": STEPS, "maxfun": STEPS + 5, "ftol": 1e-5, "gtol": 0.03}
        return stride * minimize(scaled, vector / stride, jac=True, method="L-BFGS-B", options=options).x

    def mode(self, data: Data, search: bool) -> tuple[Fit, Data]:
        """The fit, and the data with its jumps and its wild labs marked. Without `search`, the prior's centre."""
        vector = np.zeros(self.size)
        if not search or len(data.values) < FEWEST_LABS:
            return self.fit(vector), data
        vector = self.descend(vector, data)
        for _ in range(MOST_JUMPS):
            if self.last is None or (jump := _clearest_jump(self.last)) is None:
                break
            data = replace(data, jumps=data.jumps + jump)
            vector = self.descend(vector, data)
        if self.last is not None:
            precisions = self.last.inverse.diagonal()
            excess = (self.last.dual / precisions / WILD) ** 2 - 1 / precisions
            data = replace(data, noise=data.noise + np.maximum(excess, 0))
        return self.fit(self.descend(vector, data)), data


def _clearest_jump(found: Evidence) -> Floats | None:
    """The variance that one more step in the bias adds to each lab, if there is a clear one."""
    pull = np.cumsum(found.dual[::-1])[::-1]
    information = np.cumsum((2 * found.inverse.sum(axis=0) - found.inverse.diagonal())[::-1])[::-1].clip(1e-12)
    first = int(np.argmax(pull**2 / information))
    if pull[first] ** 2 / information[first] < JUMP**2:
        return None
    return (np.arange(len(pull)) >= first) * (pull[first] / information[first]) ** 2
