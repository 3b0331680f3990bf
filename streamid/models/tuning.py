"""The slow job of one output: scale its inputs, find their responses and fit each variant of the joint model."""

from dataclasses import dataclass

import numpy as np

from streamid.models.columns import Columns, fit_columns
from streamid.models.contract import Design, Floats, Tuning
from streamid.models.fitting import Fit, Structure, fit_covariance, warp
from streamid.models.lags import bands, shapes, weigh_shapes
from streamid.models.process import Process
from streamid.models.samples import Lab, windows_of

COARSE, FINE = 2.0, 1.5
VARIANTS = ("linear", "responses", "bands")
LIN = dict(by_column=1.0, by_cell=0.8)
SHP = dict(by_column=1.0, by_cell=0.7)
BND = dict()
DECAY = 0.7
REST = 1.2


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

    def bases(self) -> list[Floats]:
        return _bases(self.responses)[: len(self.fits)]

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
    z, doubt = columns.standardise(windows)
    limits = gain_limits(design, output, columns, scales)
    floor = (spec.repeatability / scales.scale) ** 2
    free = np.ones(len(columns.source))

    def fit(basis: Floats, structure: Structure) -> tuple[Fit, Floats]:
        features = (z.transpose(1, 0, 2) @ basis.transpose(0, 2, 1)).transpose(1, 0, 2).reshape(len(z), -1)
        return fit_covariance(structure, np.ascontiguousarray(features), times, values, noise, floor, search)

    fine, tips = bands(design.lags, FINE)
    places = np.log1p(tips)
    linear = Structure(places, -DECAY * places, free, curved=False, gains_drift=False, skewed=not limits, **LIN)
    first, marked = fit(fine[None], linear)
    process = Process(first.covariance, fine[None], len(labs))
    process.extend(0, z, doubt, times, np.zeros_like(values), marked)
    own_priors = np.sqrt(first.covariance.weights[0] * first.covariance.variances[0]).reshape(len(free), -1, 1) * fine
    chances, gains = weigh_shapes(z, warp(values, first.skew), process.dense_factor(), own_priors, limits)
    candidates = shapes(design.lags)
    responses = chances @ candidates.responses
    dead_time = chances @ candidates.dead_times
    spread = np.sqrt((chances * (candidates.dead_times - dead_time[:, None]) ** 2).sum(axis=1))
    timing = np.array([dead_time, spread, chances @ candidates.settling_times])
    if limits:  # those inputs act through one response each, outside the process, so that their gains are plain to see
        bounded = len(limits)
        values = values - np.einsum(
            "icl,cl,c->i", z[:, :bounded], responses[:bounded], (chances * gains).sum(axis=1)[:bounded]
        )
        free[:bounded] = 0
        first = fit(fine[None], linear)[0]
    fits = [first]
    if design.method == "auto":
        places = np.log1p(bands(design.lags, COARSE)[1])
        _, shaped, coarse = _bases(responses)
        plain = {"usable": free, "curved": True, "gains_drift": True, "skewed": not limits}
        centres = np.append(-DECAY * places - REST, 0)
        fits.append(fit(shaped, Structure(np.append(places, -100), centres, **plain, **SHP))[0])
        fits.append(fit(coarse, Structure(places, -DECAY * places, **plain, **BND))[0])
    return Tuned(scales, columns, responses, timing, fits)


def _bases(responses: Floats) -> list[Floats]:
    columns, lags = responses.shape
    coarse = bands(lags, COARSE)[0][None]
    shaped = np.concatenate([coarse.repeat(columns, axis=0), responses[:, None]], axis=1)
    return [bands(lags, FINE)[0][None], shaped, coarse]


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
