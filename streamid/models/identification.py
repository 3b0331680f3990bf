"""What the labs show about each input: associations in the data, not what a move would cause."""

from collections.abc import Callable

import numpy as np

from streamid.models import blend
from streamid.models.contract import Design, Floats, InputEffect
from streamid.models.joint import FREE_GAIN, Joint
from streamid.models.process import LINEAR
from streamid.models.samples import Lab, windows_of

NINETY = 1.645  # deviations on each side of a 90% interval
FEWEST_LABS = 10
NEGLIGIBLE_GAIN = 0.1  # standardised: an interval this narrow says something even about a gain near zero
EXPLAINS_NOTHING = 0.1
_SWAPPED_LABS = 16


def effects_of(
    design: Design, joint: Joint, forecast: Callable[[Floats], Floats], variant: int
) -> tuple[tuple[InputEffect, ...], float]:
    """Each input's effect, and the output with all of them at their means.

    `forecast` gives the blend for some windows, and `variant` is the one that it leans on most.
    """
    columns, scale = joint.columns, joint.scales.scale
    windows = windows_of(joint.labs)
    z = columns.standardise(windows)[0]
    importance = _importance(joint, z, variant, len(design.inputs))
    effects = [InputEffect(name, float(share)) for name, share in zip(design.inputs, importance, strict=True)]
    numeric = np.flatnonzero((columns.grade == 0) & (columns.limit > 0))
    # Each input in turn is held half a deviation above and below its mean for the whole window.
    steady = windows[-1].copy()
    steady[:, columns.source[numeric]] = columns.centre[numeric]
    moved = np.tile(steady, (len(numeric), 2, 1, 1))
    for pair, c in zip(moved, numeric, strict=True):
        pair[:, :, columns.source[c]] += np.array([[-0.5], [0.5]]) * columns.scale[c]
    slopes = np.diff(forecast(moved.reshape(-1, *steady.shape)).reshape(-1, 2))[:, 0] / scale
    means, deviations = _free_gains(joint, z)
    for c, slope in zip(numeric, slopes, strict=True):
        k, unit = int(columns.source[c]), scale / columns.scale[c]
        low, high = min(means[c] - NINETY * deviations[c], slope), max(means[c] + NINETY * deviations[c], slope)
        at_bound = False
        if c < len(joint.limits):
            at_bound = bool(joint.coefficients[variant][c] in joint.limits[c])
            slope, low, high = np.clip([slope, low, high], *joint.limits[c])
        pinned = len(joint.labs) >= FEWEST_LABS and high - low <= max(abs(slope), 2 * NEGLIGIBLE_GAIN)
        gains = [float(figure * unit) if pinned or at_bound else None for figure in (slope, low, high)]
        dead_time, spread, settling_time = joint.tuned.timing[:, c].tolist()
        timed = pinned and low * high > 0 and spread <= max(2.5, dead_time / 4) and design.lags > 1
        times = [rows * design.step if timed else None for rows in (dead_time, settling_time)]
        effects[k] = InputEffect(design.inputs[k], effects[k].importance, *gains, *times, at_bound=at_bound)
    return tuple(effects), float(forecast(steady[None])[0])


def _free_gains(joint: Joint, z: Floats) -> tuple[Floats, Floats]:
    """The linear variant's gains and their deviations when no gain is shrunk, so that collinear inputs stay vague."""
    process = joint.processes[0]
    covariance, count = process.covariance, z.shape[1]
    priors = (covariance.variances[LINEAR] * covariance.weights[0]).reshape(count, -1)
    features = process.features[: process.count].reshape(len(z), count, -1)
    through_bands = process.whiten(np.ascontiguousarray(np.einsum("icb,cb->ci", features, priors)))
    responses = FREE_GAIN * process.whiten(np.ascontiguousarray(np.einsum("icl,cl->ci", z, joint.tuned.responses)))
    shared = through_bands + FREE_GAIN * responses  # each gain's covariance with the whitened results
    solved = shared - np.linalg.solve(np.eye(count) + responses @ responses.T, responses @ shared.T).T @ responses
    variances = priors.sum(axis=1) + FREE_GAIN**2 - (solved * shared).sum(axis=1)
    return solved @ process.whitened[: process.count], np.sqrt(np.maximum(variances, 0))


def _importance(joint: Joint, z: Floats, variant: int, inputs: int) -> Floats:
    """Shares of how far the forecast moves when one input's history is swapped with another lab's."""
    picks = np.linspace(0, len(z) - 1, 2 * _SWAPPED_LABS).round().astype(int)
    own, other = z[picks[::2]], z[np.roll(picks[1::2], _SWAPPED_LABS // 3)]
    process, still, now = joint.processes[variant], np.zeros_like(own), np.zeros(len(own))

    def mean(columns: Floats) -> Floats:
        bounded = joint.through_responses(columns) @ joint.coefficients[variant][: len(joint.limits)]
        return process.predict(joint.duals[variant], columns, still, now, False)[0] + bounded

    before, moves = mean(own), np.zeros(inputs)
    for k in np.unique(joint.columns.source):
        moves[k] = ((mean(np.where((joint.columns.source == k)[:, None], other, own)) - before) ** 2).sum()
    return moves / moves.sum() if moves.sum() > 0 else moves


def explained_share(labs: list[Lab]) -> float | None:
    """Of the results' variance, by forecasts as issued without their bias correction. None with too few of them."""
    values, unbiased = np.array([(lab.value, lab.trace[blend.UNBIASED]) for lab in labs[len(labs) // 4 :]]).T
    values, unbiased = values[np.isfinite(unbiased)], unbiased[np.isfinite(unbiased)]
    if len(values) < FEWEST_LABS:
        return None
    values, misses = (np.clip(part, *np.quantile(part, [0.02, 0.98])) for part in (values, values - unbiased))
    return float(np.clip(1 - misses.var() / values.var(), 0, 1)) if values.var() > 0 else 0.0


def equation_of(name: str, joint: Joint, effects: tuple[InputEffect, ...], level: float) -> str:
    """The steady state near the inputs' means, with the gains that are pinned down and matter."""
    centres = dict(zip(joint.columns.source.tolist(), joint.columns.centre.tolist(), strict=True))
    terms = [
        f"{'−' if effect.gain < 0 else '+'} {abs(effect.gain):.3g}·({effect.input} "
        f"{'+' if centres[k] < 0 else '−'} {abs(centres[k]):.5g})"
        for k, effect in sorted(enumerate(effects), key=lambda pair: -pair[1].importance)
        if effect.gain and effect.importance >= 0.01
    ]
    return " ".join([f"{name} ≈ {level:.5g}", *terms, "+ other terms + drift"])
