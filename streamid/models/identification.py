"""What the labs show about each input: associations in the data, not what a move would cause."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamid.models import blend
from streamid.models.contract import Design, Floats, InputEffect
from streamid.models.joint import FREE_GAIN, Joint
from streamid.models.samples import Lab, windows_of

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
        if design.method == "auto" and c >= len(joint.limits):
            slope = means[c]  # a forecast gains from shrinking toward zero, but an engineer would be misled
        reach = blend.NINETY * np.hypot(deviations[c], slope - means[c])
        low, high = slope - reach, slope + reach
        at_bound = False
        if c < len(joint.limits):
            at_bound = bool(joint.coefficients[variant][c] in joint.limits[c])
            slope, low, high = np.clip([slope, low, high], *joint.limits[c])
        pinned = len(joint.labs) >= FEWEST_LABS and high - low <= max(abs(slope), 2 * NEGLIGIBLE_GAIN)
        dead_time, spread, settling_time = joint.tuned.timing[:, c].tolist()
        if pinned or at_bound:
            gain, lower, upper = (float(figure * unit) for figure in (slope, low, high))
            effects[k] = replace(effects[k], gain=gain, gain_lower=lower, gain_upper=upper, at_bound=at_bound)
        if pinned and low * high > 0 and spread <= max(2.5, dead_time / 4) and design.lags > 1:
            dead_time, settling_time = (round(rows) * design.step for rows in (dead_time, settling_time))
            effects[k] = replace(effects[k], dead_time=dead_time, settling_time=settling_time)
    return tuple(effects), float(forecast(steady[None])[0])


def _free_gains(joint: Joint, z: Floats) -> tuple[Floats, Floats]:
    """The gains and their deviations when none is shrunk toward zero, so that collinear inputs stay vague."""
    process = joint.processes[:2][-1]  # with the learned responses, if that variant is in use
    covariance, count = process.covariance, z.shape[1]
    priors = covariance.sensitivities()[0].reshape(count, -1)
    features = process.features.reshape(len(z), count, -1)
    through_bands = process.whiten(np.einsum("icb,cb->ci", features, priors))
    responses = FREE_GAIN * process.whiten(np.einsum("icl,cl->ci", z, joint.tuned.responses))
    shared = through_bands + FREE_GAIN * responses  # each gain's covariance with the whitened results
    solved = shared - np.linalg.solve(np.eye(count) + responses @ responses.T, responses @ shared.T).T @ responses
    variances = priors.sum(axis=1) + FREE_GAIN**2 - (solved * shared).sum(axis=1)
    return solved @ process.whitened, np.sqrt(np.maximum(variances, 0))


def _importance(joint: Joint, z: Floats, variant: int, inputs: int) -> Floats:
    """Shares of how far the forecast moves when one input's history is swapped with another lab's."""
    picks = np.linspace(0, len(z) - 1, 2 * _SWAPPED_LABS).round().astype(int)
    own, other = z[picks[::2]], z[np.roll(picks[1::2], _SWAPPED_LABS // 3)]
    now, result = np.zeros(len(own)), np.empty((3, len(own)))

    def mean(columns: Floats) -> Floats:
        joint.processes[variant].predict(joint.duals[variant], joint.points(variant, columns), now, False, result)
        bounded = zip(joint.coefficients[variant], joint.bounded(columns), strict=False)
        return result[0] + sum(gain * regressor for gain, regressor in bounded)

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
