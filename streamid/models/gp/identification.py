"""What the labs show about each input: associations in the data, not what a move would cause."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamid.models.contract import Design, Floats, InputEffect
from streamid.models.gp.joint import FREE_GAIN, Joint
from streamid.models.samples import windows_of
from streamid.models.statistics import Z90, winsorised

FEWEST_LABS = 10
NEGLIGIBLE_GAIN = 0.1  # standardised: an interval this narrow says something even about a gain near zero
NEGLIGIBLE_IMPORTANCE = 0.01
EXPLAINS_NOTHING = 0.1  # of the results' variance
CLEAR_DEAD_TIME_ROWS = 2.5  # a dead time is shown if its standard deviation is under so many rows,
CLEAR_DEAD_TIME_SHARE = 0.25  # or under this share of itself
SWAPPED_LABS = 16


def effects_of(
    design: Design, joint: Joint, forecast: Callable[[Floats], Floats]
) -> tuple[tuple[InputEffect, ...], float]:
    """Each input's effect, and the output with all of them at their means. `forecast` gives the blend for windows."""
    columns = joint.columns
    selected = joint.tuned.selected
    importance = _importance(joint, len(design.inputs))
    effects = [InputEffect(name, float(share)) for name, share in zip(design.inputs, importance, strict=True)]
    numeric = np.flatnonzero(~columns.is_grade & (columns.limit > 0))
    steady = windows_of(joint.samples[-1:])[0]
    steady[:, columns.source[numeric]] = columns.centre[numeric]
    free_gains, standard_deviations = _free_gains(joint)
    for place in np.flatnonzero(np.isin(selected, numeric) & joint.tuned.is_certain).tolist():
        c = selected[place]
        k = int(columns.source[c])
        is_bounded = place < len(joint.limits)
        limits = joint.limits[c] if is_bounded else (-np.inf, np.inf)
        gain = free_gains[place]  # a forecast shrinks its gains, which would mislead a reader
        if is_bounded or design.method != "auto":
            moved = np.array([steady, steady])
            moved[:, :, k] += np.array([[-0.5], [0.5]]) * columns.scale[c]
            below, above = forecast(moved)
            gain = (above - below) / joint.scales.scale
        half_width = Z90 * np.hypot(standard_deviations[place], gain - free_gains[place])
        gain, low, high = np.clip([gain, gain - half_width, gain + half_width], *limits)
        fitted = joint.variants[joint.leader].coefficients[c] if is_bounded and design.method == "auto" else gain
        at_bound = is_bounded and bool(np.isclose(fitted, limits, rtol=1e-6, atol=1e-9).any())
        is_known = len(joint.samples) >= FEWEST_LABS and high - low <= max(abs(gain), 2 * NEGLIGIBLE_GAIN)
        if is_known or at_bound:
            unit = joint.scales.scale / columns.scale[c]
            value, lower, upper = (float(figure * unit) for figure in (gain, low, high))
            effects[k] = replace(effects[k], gain=value, gain_lower=lower, gain_upper=upper, at_bound=at_bound)
        if is_known and low * high > 0 and design.lags > 1:
            effects[k] = _with_timing(effects[k], joint, place, design.step)
    return tuple(effects), float(forecast(steady[None])[0])


def _with_timing(effect: InputEffect, joint: Joint, column: int, step: float) -> InputEffect:
    timing = joint.tuned.timing
    dead_time = float(timing.dead_time[column])
    if timing.dead_time_spread[column] > max(CLEAR_DEAD_TIME_ROWS, CLEAR_DEAD_TIME_SHARE * dead_time):
        return effect
    return replace(effect, dead_time=round(dead_time) * step, settling_time=round(timing.settling_time[column]) * step)


def _free_gains(joint: Joint) -> tuple[Floats, Floats]:
    """The gains and their standard deviations when none is shrunk toward zero, so that collinear inputs stay vague.

    Each column's response is added to the process as a regressor with a wide prior. A column's gain is that
    regressor's coefficient plus the coefficients of its bands.
    """
    variant = joint.variants.get("responses", joint.variants["linear"])
    process = variant.process
    columns = len(joint.responded)
    cells = columns * variant.view.basis.shape[1]
    priors = process.covariance.linear_sensitivity()[:cells].reshape(columns, -1)
    features = process.features[:, :cells].reshape(process.count, columns, -1)
    through_bands = process.whiten(np.einsum("icb,cb->ci", features, priors))
    responses = FREE_GAIN * process.whiten(joint.responded)
    shared = through_bands + FREE_GAIN * responses  # each gain's covariance with the whitened results
    solved = shared - np.linalg.solve(np.eye(columns) + responses @ responses.T, responses @ shared.T).T @ responses
    variances = priors.sum(axis=1) + FREE_GAIN**2 - (solved * shared).sum(axis=1)
    return solved @ process.whitened, np.sqrt(np.maximum(variances, 0))


def _importance(joint: Joint, inputs: int) -> Floats:
    """Shares of how far the leading variant's forecast moves when one input's history is swapped with another lab's.

    Of very many inputs, those that were not selected have none.
    """
    variant = joint.variants[joint.leader]
    source = joint.columns.source
    picks = np.linspace(0, len(joint.samples) - 1, 2 * SWAPPED_LABS).round().astype(int)
    z = joint.columns.standardise(windows_of([joint.samples[pick] for pick in picks])).z
    own = z[::2].copy()
    other = np.roll(z[1::2], SWAPPED_LABS // 3, axis=0)
    now = np.zeros(SWAPPED_LABS)

    def forecast(z: Floats) -> Floats:
        mean, bias = np.empty((2, SWAPPED_LABS))
        variant.process.predict(variant.dual, variant.view.features(z, now + joint.scales.origin), now, mean, bias)
        return mean

    before = forecast(own)
    moves = np.zeros(inputs)
    for k in np.unique(source[variant.view.columns if variant.view.mixing is None else joint.tuned.selected]):
        moves[k] = ((forecast(np.where((source == k)[:, None], other, own)) - before) ** 2).sum()
    for k, gain, move in zip(source, variant.coefficients, joint.bounded_inputs(other - own), strict=False):
        moves[k] = ((gain * move) ** 2).sum()
    return moves / moves.sum() if moves.sum() > 0 else moves


def explained_share(results: Floats, unbiased_forecasts: Floats) -> float | None:
    """Of the results' variance, by the forecasts as issued. None with too few of them."""
    judged = np.isfinite(unbiased_forecasts)
    judged[: len(results) // 4] = False  # the model was still young
    if judged.sum() < FEWEST_LABS:
        return None
    variance = winsorised(results[judged]).var()
    residual_variance = winsorised((results - unbiased_forecasts)[judged]).var()
    return float(np.clip(1 - residual_variance / variance, 0, 1)) if variance > 0 else 0.0


def equation_of(name: str, joint: Joint, effects: tuple[InputEffect, ...], level: float) -> str:
    """The steady state near the inputs' means, with the gains that are known and matter."""
    centres = dict(zip(joint.columns.source.tolist(), joint.columns.centre.tolist(), strict=True))
    terms = [
        f"{'−' if effect.gain < 0 else '+'} {abs(effect.gain):.3g}·({effect.input} "
        f"{'+' if centres[k] < 0 else '−'} {abs(centres[k]):.5g})"
        for k, effect in sorted(enumerate(effects), key=lambda pair: -pair[1].importance)
        if effect.gain and effect.importance >= NEGLIGIBLE_IMPORTANCE
    ]
    return " ".join([f"{name} ≈ {level:.5g}", *terms, "+ other terms + drift"])
