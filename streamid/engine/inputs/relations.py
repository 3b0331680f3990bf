"""How a model's tags move together, and the compiled check of each row of readings against that.

Theory of operation. The tags' mean and covariance are accumulated row by row. With z the standardised readings and P
the inverse of their correlation matrix, the others imply for tag i the value zᵢ − (Pz)ᵢ/Pᵢᵢ, with variance 1/Pᵢᵢ.
Tags that are absent, or known to be wrong, are taken out of P by the sweep operator, which also yields what the rest
imply for them. A tag's *score* is its residual in standard deviations. Plants are not normal distributions, so that
standard deviation is calibrated on rows that P had not seen. The same is done for a smoothed copy of the readings,
in which a slow drift stands out from the noise.

A high score is a *break*. If leaving out just one tag, and no other, makes the rest agree, that tag is the culprit:
its reading is replaced by the implied one until it agrees again. Otherwise the readings stand, and the tags with high
scores are in doubt. Rows in doubt are not learned.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from streamid.models.contract import Flags, Floats

BREAK = 6.0  # a score. Real residuals have long tails, and there may be hundreds of tags at every tick
AGREES = 3.0  # a score below which a break has ended
CLEARED = 1 / 3  # leaving out the culprit brings every other score down to this share of its own, or to AGREES + 1
VOUCHED = 0.5  # the others vouch for a tag if its residual is below this share of its own standard deviation
MOST_CANDIDATES = 4  # tags, by their scores, that are tried as the culprit
SMOOTHING = 8  # ticks: it cuts white noise to a quarter, and a break outlasts its cause by only twice as many
MOST_SMOOTHED = 8.0  # of a culprit's score goes into the smoothed readings, so that it is cleared soon after a repair
MEMORY = 20_000  # rows. Long, so that a drift does not become normal unnoticed, and a rare grade is not forgotten
CALIBRATION_MEMORY = 2000  # rows
FEWEST_CALIBRATED = 100  # rows, before a tag is judged
FARTHEST_LEARNED = 10.0  # standard deviations, so that a spike does not hide later faults
VIEWS = 2  # of the readings:
RAW = 0
SMOOTHED = 1


class Sums(NamedTuple):
    """What has been accumulated, by tag."""

    rows: Floats  # those in which it had a reading
    mean: Floats
    covariance: Floats  # (tags, tags)
    calibrated: Floats  # how many rows went into `score_variance`
    score_variance: Floats  # (VIEWS, tags): of its uncalibrated scores


class Fit(NamedTuple):
    """The sums as they were last solved."""

    centre: Floats
    scale: Floats  # 0 for a tag that had not moved, which takes no part
    precision: Floats  # (tags, tags): P


class Watch(NamedTuple):
    """The check's own state between two ticks, by tag."""

    latest: Floats  # the readings, in engineering units
    smoothed: Floats
    is_culprit: Flags
    is_in_doubt: Flags
    is_swept: Flags
    swept: Floats  # (tags, tags): P with those swept out. It is a cache


class Findings(NamedTuple):
    """(ticks, tags), in engineering units, and 0 where all is well."""

    offset: Floats  # a culprit's reading less the implied value
    implied_deviation: Floats  # the standard deviation of that value
    disagreement: Floats  # the residual of a tag that is in doubt


class _Row(NamedTuple):
    """One tick's working, standardised. All but the first are (VIEWS, tags)."""

    is_present: Flags
    z: Floats  # an absent tag has its implied value
    residual: Floats
    deviation: Floats  # the residual's calibrated standard deviation; infinite for a tag that cannot be judged yet
    score: Floats


@njit(cache=True, error_model="numpy")
def check_rows(
    readings: Floats,
    teaches: Flags,
    start: int,
    most_lessons: int,
    is_armed: bool,
    sums: Sums,
    fit: Fit,
    watch: Watch,
    findings: Findings,
) -> tuple[int, int]:
    """Works through (ticks, tags) from `start`, until `most_lessons` rows are learned. Returns where, and how many."""
    shape = (VIEWS, readings.shape[1])
    row = _Row(
        np.zeros(readings.shape[1], np.bool_), np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape)
    )
    lessons = 0
    for tick in range(start, len(readings)):
        _standardise(readings[tick], fit, watch, row)
        _score(sums, fit, watch, row)
        is_broken = is_armed and (watch.is_culprit.any() or watch.is_in_doubt.any() or row.score.max() > BREAK)
        if is_broken and _release_culprits(watch, row):
            _score(sums, fit, watch, row)
        if is_broken and _judge(watch, row):
            _score(sums, fit, watch, row)
        _note(tick, fit, watch, row, findings)
        if teaches[tick] and not watch.is_in_doubt.any():
            _learn(sums, fit, watch, row)
            lessons += 1
            if lessons == most_lessons:
                return tick + 1, lessons
    return len(readings), lessons


@njit(cache=True, error_model="numpy")
def _standardise(readings: Floats, fit: Fit, watch: Watch, row: _Row) -> None:
    for i in range(len(readings)):
        watch.latest[i] = readings[i]
        row.is_present[i] = (fit.scale[i] > 0) & ~np.isnan(readings[i])
        smoothed = watch.smoothed[i] + (readings[i] - watch.smoothed[i]) / SMOOTHING
        smoothed = readings[i] if np.isnan(smoothed) else smoothed
        row.z[RAW, i] = (readings[i] - fit.centre[i]) / fit.scale[i]
        row.z[SMOOTHED, i] = (smoothed - fit.centre[i]) / fit.scale[i]


@njit(cache=True, error_model="numpy")
def _score(sums: Sums, fit: Fit, watch: Watch, row: _Row) -> None:
    """Fills in each tag's residual and score."""
    is_present, z, residual, deviation, score = row
    swept = watch.swept
    is_swept = watch.is_swept
    tags = len(is_present)
    is_stale = False
    for i in range(tags):
        is_out = (fit.scale[i] > 0) & (watch.is_culprit[i] | ~is_present[i])
        is_stale |= is_swept[i] != is_out
        is_swept[i] = is_out
    if is_stale:
        swept[:] = fit.precision
        for out in np.flatnonzero(is_swept):
            _sweep(swept, out)
    known = np.empty(tags)
    for view in range(VIEWS):
        least = 1.0 if view == RAW else 1 / (2 * SMOOTHING - 1)  # as for white noise
        for i in range(tags):
            known[i] = z[view, i] if is_present[i] and not is_swept[i] else 0.0
        for i in range(tags):
            product = _dot(swept, i, known)
            if not is_present[i]:
                z[view, i] = -product
            residual[view, i] = z[view, i] + product if is_swept[i] else product / swept[i, i]
        for i in range(tags):
            variance = _variance(swept[i, i], is_swept[i]) * max(sums.score_variance[view, i], least)
            deviation[view, i] = np.inf if sums.calibrated[i] < FEWEST_CALIBRATED else np.sqrt(variance)
            score[view, i] = abs(residual[view, i]) / deviation[view, i]


@njit(cache=True, fastmath={"reassoc", "contract"})
def _dot(matrix: Floats, i: int, vector: Floats) -> float:
    total = 0.0
    for j in range(len(vector)):
        total += matrix[i, j] * vector[j]
    return total


@njit(cache=True)
def _sweep(matrix: Floats, k: int) -> None:
    pivot = matrix[k, k]
    column = matrix[k].copy()
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] -= column[i] * column[j] / pivot
    for i in range(len(matrix)):
        matrix[i, k] = column[i] / pivot
        matrix[k, i] = column[i] / pivot
    matrix[k, k] = -1 / pivot


@njit(cache=True, error_model="numpy")
def _variance(diagonal: float, is_swept: bool) -> float:
    """Of a tag's standardised residual, by its own entry in the swept P."""
    return -diagonal if is_swept else 1 / diagonal


@njit(cache=True)
def _release_culprits(watch: Watch, row: _Row) -> bool:
    is_changed = False
    for i in np.flatnonzero(watch.is_culprit):
        if row.is_present[i] and max(row.score[RAW, i], row.score[SMOOTHED, i]) < AGREES:
            watch.is_culprit[i] = False
            is_changed = True
    return is_changed


@njit(cache=True)
def _judge(watch: Watch, row: _Row) -> bool:
    """Names a new culprit, and returns True, or else marks the tags that are in doubt."""
    is_open = row.is_present & ~watch.is_swept
    score = row.score
    worst = 0.0
    worst_view = RAW
    for i in range(len(is_open)):
        was_in_doubt = watch.is_in_doubt[i]
        watch.is_in_doubt[i] = False
        if is_open[i] and row.deviation[RAW, i] < VOUCHED:
            for view in range(VIEWS):
                watch.is_in_doubt[i] |= score[view, i] > (AGREES if was_in_doubt else BREAK)
                if score[view, i] > worst:
                    worst = score[view, i]
                    worst_view = view
    if worst <= BREAK:
        return False
    cleared = max(AGREES + 1, CLEARED * worst)
    explanations = 0
    culprit = 0
    for k in np.argsort(-score[worst_view] * is_open)[:MOST_CANDIDATES]:
        residual = row.residual[worst_view]
        if is_open[k] and _worst_without(k, is_open, residual, row.deviation[worst_view], watch.swept) < cleared:
            explanations += 1
            culprit = k
    if explanations != 1 or not watch.is_in_doubt[culprit]:
        return False
    watch.is_in_doubt[:] = False
    watch.is_culprit[culprit] = True
    return True


@njit(cache=True)
def _worst_without(k: int, is_open: Flags, residual: Floats, deviation: Floats, matrix: Floats) -> float:
    """The highest score that would be left if tag k were swept out."""
    worst = 0.0
    for i in range(len(is_open)):
        if i != k and is_open[i]:
            diagonal = matrix[i, i] - matrix[i, k] ** 2 / matrix[k, k]
            product = residual[i] * matrix[i, i] - matrix[i, k] * residual[k]
            worst = max(worst, abs(product) / np.sqrt(diagonal * matrix[i, i]) / deviation[i])
    return worst


@njit(cache=True, error_model="numpy")
def _note(tick: int, fit: Fit, watch: Watch, row: _Row, findings: Findings) -> None:
    """Enters this tick's findings, and moves the smoothed readings on."""
    is_present, z, residual, deviation, score = row
    offset, implied_deviation, disagreement = findings
    scale = fit.scale
    for i in range(len(is_present)):
        smoothed = z[SMOOTHED, i]
        if watch.is_culprit[i] & is_present[i]:
            offset[tick, i] = residual[RAW, i] * scale[i]
            implied_deviation[tick, i] = deviation[RAW, i] * scale[i]
            smoothed -= residual[SMOOTHED, i] * max(0.0, 1 - MOST_SMOOTHED / max(score[SMOOTHED, i], 1.0))
        elif watch.is_in_doubt[i]:
            disagreement[tick, i] = max(abs(residual[RAW, i]), abs(residual[SMOOTHED, i])) * scale[i]
        smoothed = fit.centre[i] + smoothed * scale[i]
        watch.smoothed[i] = smoothed if scale[i] > 0 else np.nan


@njit(cache=True, error_model="numpy")
def _learn(sums: Sums, fit: Fit, watch: Watch, row: _Row) -> None:
    """Welford's update, with forgetting. An absent tag or a culprit enters with its implied value and variance."""
    rows, mean, covariance, calibrated, score_variance = sums
    is_present, z, residual, _, _ = row
    centre, scale, _ = fit
    swept = watch.swept
    is_swept = watch.is_swept
    tags = len(is_present)
    step, keep, implied_variance = np.empty((3, tags))
    for i in range(tags):
        value = watch.latest[i]
        variance = _variance(swept[i, i], is_swept[i])
        if scale[i] > 0:
            standard = z[RAW, i] - residual[RAW, i] * is_swept[i]
            value = centre[i] + scale[i] * min(max(standard, -FARTHEST_LEARNED), FARTHEST_LEARNED)
        gain = 0.0
        step[i] = 0.0
        if not np.isnan(value):
            rows[i] += 1
            gain = 1 / min(rows[i], MEMORY)
            step[i] = value - mean[i] if rows[i] > 1 else 0.0
            mean[i] = mean[i] + gain * step[i] if rows[i] > 1 else value
        # Each tag fades at its own rate, in a form that keeps the matrix positive definite.
        keep[i] = np.sqrt(1 - gain)
        step[i] *= np.sqrt(gain) * keep[i]
        implied_variance[i] = gain * variance * scale[i] ** 2 if is_swept[i] else 0.0
        if is_present[i] and not is_swept[i]:
            calibrated[i] += 1
            for view in range(VIEWS):
                seen = min(residual[view, i] ** 2 / variance, BREAK**2 * max(score_variance[view, i], 1))
                score_variance[view, i] += (seen - score_variance[view, i]) / min(calibrated[i], CALIBRATION_MEMORY)
    for i in range(tags):
        own_keep = keep[i]
        own_step = step[i]
        for j in range(tags):
            covariance[i, j] = own_keep * keep[j] * covariance[i, j] + own_step * step[j]
        covariance[i, i] += implied_variance[i]
