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
_SWAPPED_INPUTS = 24  # those with the greatest weights; the others' importance is taken as zero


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
    steady = windows[-1].copy()
    steady[:, columns.source[numeric]] = columns.centre[numeric]
    means, deviations = _free_gains(joint, z)
    for c in numeric.tolist():
        k, unit = int(columns.source[c]), scale / columns.scale[c]
        gain, bounded = means[c], c < len(joint.limits)  # a forecast shrinks its gains, which would mislead a reader
        if bounded or design.method != "auto":
            moved = np.array([steady, steady])
            moved[:, :, k] += np.array([[-0.5], [0.5]]) * columns.scale[c]
            gain = np.diff(forecast(moved))[0] / scale
        reach = blend.NINETY * np.hypot(deviations[c], gain - means[c])
        gain, low, high = np.clip(
            [gain, gain - reach, gain + reach], *joint.limits[c] if bounded else (-np.inf, np.inf)
        )
        fitted = joint.coefficients[variant][c] if bounded and design.method == "auto" else gain
        at_bound = bounded and bool(np.isclose(fitted, joint.limits[c], rtol=1e-6, atol=1e-9).any())
        pinned = len(joint.labs) >= FEWEST_LABS and high - low <= max(abs(gain), 2 * NEGLIGIBLE_GAIN)
        if pinned or at_bound:
            value, lower, upper = (float(figure * unit) for figure in (gain, low, high))
            effects[k] = replace(effects[k], gain=value, gain_lower=lower, gain_upper=upper, at_bound=at_bound)
        dead_time, spread, settling_time = joint.tuned.timing[:, c].tolist()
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
    process, source = joint.processes[variant], joint.columns.source
    points, swapped = (joint.points(variant, part).reshape(len(own), len(source), -1) for part in (own, other))

    def mean(features: Floats) -> Floats:
        result = np.empty((3, len(own)))
        process.predict(joint.duals[variant], features.reshape(len(own), -1), np.zeros(len(own)), False, result)
        return result[0]

    before, moves = mean(points), np.zeros(inputs)
    sizes = process.covariance.sensitivities().reshape(2, len(source), -1).sum(axis=(0, 2))
    for k in np.argsort(-np.bincount(source, sizes), kind="stable")[:_SWAPPED_INPUTS]:
        moves[k] = ((mean(np.where((source == k)[:, None], swapped, points)) - before) ** 2).sum()
    for k, gain, move in zip(source, joint.coefficients[variant], joint.bounded(other - own), strict=False):
        moves[k] = ((gain * move) ** 2).sum()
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
