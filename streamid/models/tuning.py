"""The slow job of one output: scale its inputs, find their responses and fit each variant of the joint model."""

from dataclasses import dataclass

import numpy as np

from streamid.models.columns import Columns, fit_columns
from streamid.models.contract import Design, Floats, Tuning
from streamid.models.evidence import Data
from streamid.models.fitting import Fit, Posterior, warp
from streamid.models.lags import shapes, weigh_shapes
from streamid.models.samples import Lab, windows_of
from streamid.models.variants import VARIANTS, Variant, bend, project


@dataclass(frozen=True)
class Scales:
    """What makes results and times free of units."""

    centre: float
    scale: float
    origin: float
    spacing: float

    def of(self, labs: list[Lab]) -> tuple[Floats, Floats, Floats]:
        """Their times, values and extra variances."""
        times, values, extra = np.array([(lab.time, lab.value, lab.extra_variance) for lab in labs]).T
        values = np.clip((values - self.centre) / self.scale, -1e30, 1e30)
        return (times - self.origin) / self.spacing, values, np.minimum(extra / self.scale / self.scale, 1e30)


@dataclass(frozen=True)
class Tuned:
    scales: Scales
    columns: Columns
    responses: Floats  # (columns, lags): each column's likeliest impulse response, of unit gain
    timing: Floats  # (3, columns): dead time, its deviation, and settling time, in rows
    fits: list[Fit]

    def stored(self) -> Tuning:
        return {
            "scales": vars(self.scales),
            "columns": self.columns.stored(),
            "responses": self.responses.tolist(),
            "timing": self.timing.tolist(),
            "fits": [fit.stored() for fit in self.fits],
        }

    @classmethod
    def restored(cls, stored: Tuning) -> "Tuned":
        return cls(
            Scales(**stored["scales"]),
            Columns.restored(stored["columns"]),
            np.array(stored["responses"]),
            np.array(stored["timing"]),
            [Fit.restored(fit) for fit in stored["fits"]],
        )


def gain_limits(design: Design, output: int, columns: Columns, scales: Scales) -> list[tuple[float, float]]:
    """The bounds on the first columns' gains, in standardised units."""
    bounds = design.outputs[output].gain_bounds
    ratios = (columns.scale / scales.scale).tolist()
    return [(low * ratio, high * ratio) for (_, low, high), ratio in zip(bounds, ratios, strict=False)]


def tune(design: Design, output: int, labs: list[Lab], search: bool = True) -> Tuned:
    """Without `search` the priors' centres are taken, which is quick enough to serve until the job is done."""
    spec = design.outputs[output]
    windows = windows_of(labs)
    inputs = list(range(len(design.inputs)) if spec.inputs is None else spec.inputs)
    columns = fit_columns(windows, inputs, [k for k, _, _ in spec.gain_bounds])
    scales = _scales(labs, design.step, spec.repeatability)
    times, values, noise = scales.of(labs)
    z, doubt, gaps = columns.standardise(windows)
    limits = gain_limits(design, output, columns, scales)
    usable, responses = np.ones(len(columns.source)), np.zeros(z.shape[1:])

    def fit(variant: Variant) -> tuple[Fit, Data]:
        view = variant.basis(responses), variant.knee
        doubts = project(doubt, *view) ** 2 if gaps else None
        data = Data(project(z, *view), times, values, noise, np.zeros(len(labs)), doubts)
        posterior = Posterior(variant, design.lags, usable, (spec.repeatability / scales.scale) ** 2, not limits)
        return posterior.mode(data, search)

    linear, marked = fit(VARIANTS[0])
    sizes = np.sqrt(linear.covariance.sensitivities()[0])
    own_priors = sizes.reshape(len(usable), -1, 1) * VARIANTS[0].basis(responses)
    factor = linear.process(marked).dense_factor()
    chances, gains = weigh_shapes(bend(z, VARIANTS[0].knee), warp(values, linear.skew), factor, own_priors, limits)
    responses = chances @ shapes(design.lags).responses
    if bounded := len(limits):  # these act through their responses alone, outside the process, with one gain each
        gains = (chances * gains).sum(axis=1)
        values = values - np.einsum("icl,cl,c->i", z[:, :bounded], responses[:bounded], gains[:bounded])
        usable[:bounded] = 0
        linear = fit(VARIANTS[0])[0]
    others = [fit(variant)[0] for variant in VARIANTS[1:] if design.method == "auto"]
    return Tuned(scales, columns, responses, _timing(chances, design.lags), [linear, *others])


def _timing(chances: Floats, lags: int) -> Floats:
    candidates = shapes(lags)
    dead_time = chances @ candidates.dead_times
    spread = np.sqrt((chances * (candidates.dead_times - dead_time[:, None]) ** 2).sum(axis=1))
    return np.array([dead_time, spread, chances @ candidates.settling_times])


def _scales(labs: list[Lab], step: float, repeatability: float) -> Scales:
    values = np.sort([lab.value for lab in labs])
    tail = len(values) // 50
    trimmed = np.clip(values, values[tail], values[-1 - tail])
    centre = float(np.median(values))
    # Results that have never differed give no scale: a twentieth of their size stands in, and shrinks as they repeat.
    scale = float((trimmed - centre).std() or (values - centre).std() or (abs(centre) or 1.0) / 20 / len(values))
    gaps = np.diff([lab.time for lab in labs])
    spacing = float(np.median(gaps[gaps > 0])) if gaps.any() else 10 * step
    return Scales(centre, max(scale, repeatability, 1e-100), labs[-1].time, spacing)
