"""Whether a forecast is good, uncertain or bad, and why.

Each forecast gets a record of findings, with a flag for each `Cause`. Some follow from the labs alone, and are worked
out when those change. The rest are found tick by tick. The worst finding sets the quality.
"""

from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from streamid.config.formulas import Expression, operands_of
from streamid.config.plant import ModelSpec, OutputSpec
from streamid.engine.forecasts import confirmation, evidence
from streamid.engine.forecasts.predictor import Predictor
from streamid.engine.forecasts.reading_doubts import NO_TAG, ReadingDoubts
from streamid.engine.forecasts.series import ResultSeries
from streamid.engine.forecasts.stops import find_stops, steady_levels, working_ranges
from streamid.engine.inputs.features import Features, PlantState
from streamid.engine.inputs.tags.faults import FAULT_NAMES, FROZEN, HEALTHY, LAGGING
from streamid.engine.inputs.windows import TickInputs
from streamid.engine.qualities import BAD
from streamid.engine.reasons import Cause, Reason, Reasons
from streamid.models.contract import Flags, Floats, Prediction
from streamid.values.labels import is_label
from streamid.values.times import NEVER

ENOUGH_FOR_A_RANGE = 10
OLDEST = 1.25  # times the greatest age of a batch at a lab result
WIDEST = 4.0  # times the range of all the results
MANY_INPUTS = 40  # among more, some tag is always faulty, so only those that the screening has kept count
LEAST_KNOWN = 0.5  # the share of a window below which it is mostly guessed

_FINDINGS = np.dtype([(cause.code, "?") for cause in Cause])
_QUALITY_BY_CAUSE = np.array([cause.quality for cause in Cause], np.uint8)
_LIMITS = np.dtype(
    [
        ("overdue_at", "i8"),
        ("confirmed_since", "i8"),
        ("held_confirmed_at", "i8"),
        ("widest", "f8"),
        ("oldest", "f8"),
        ("low", "f8"),
        ("high", "f8"),
        ("lowest_checked", "f8"),
        ("highest_checked", "f8"),
        ("never_negative", "?"),
    ]
)
# How an output depends on a watched name: as an input, or in any way; and whether it cannot do without.
_ROLES = np.dtype([("is_input", "?"), ("matters", "?"), ("is_required", "?")])


@dataclass(frozen=True)
class Judgement:
    """The quality of some ticks' forecasts."""

    quality: NDArray[np.uint8]  # (ticks, outputs)
    reasons: list[list[Reasons]]  # by output and tick


class Inspector:
    """Judges one model's forecasts."""

    def __init__(self, spec: ModelSpec, calc: dict[str, str], features: Features, predictor: Predictor) -> None:
        self.delayed_since = NEVER  # when a lag was taken for a slow clock
        self.tags_behind = confirmation.tags_behind_outputs(spec, features)
        self._spec = spec
        self._features = features
        self._predictor = predictor
        self._calc = calc
        self._roles = _roles(spec, calc, features.watched)
        self._selected: dict[int, list[str]] = {}
        # The watched names begin with the tags. These are their columns in a row of readings.
        self._watched_columns = np.array(
            [features.tags.index(name) for name in features.watched if name not in calc], int
        )
        self._standing = np.zeros(len(spec.outputs), _FINDINGS)
        self._limits = np.zeros(len(spec.outputs), _LIMITS)
        self._steady_levels = np.full(len(features.tags), np.nan)
        self._working_ranges: tuple[Floats, Floats] | None = None
        self._reviewed: object = None

    def review(self, suspected: tuple[bool, ...]) -> None:
        """Brings up to date what depends on the labs alone."""
        predictor = self._predictor
        state = (predictor.version, suspected, self.delayed_since, [len(results) for results in predictor.standing])
        if self._reviewed == state:
            return
        self._reviewed = state
        for output, series in enumerate(predictor.series):
            found = self._standing[output]
            found["few_labs"] = predictor.evidence(output) < evidence.ENOUGH_LABS
            found["worse_than_last_lab"] = evidence.is_worse_than_last_lab(series.recent)
            found["suspect_lab"] = suspected[output]
            found["missed_labs"] = evidence.intervals_have_failed(series.recent)
            found["delayed"] = bool(series) and not confirmation.is_clock_confirmed(series, self.delayed_since)
            self._set_limits(output, series)
            if len(self._spec.inputs) > MANY_INPUTS:
                self._narrow_what_matters(output)
        richest = max(predictor.series, key=len)
        self._steady_levels[:] = np.nan
        self._working_ranges = None  # worked out when a tag is frozen
        if richest and self._spec.running is None and self._spec.batch is None:
            levels = steady_levels(richest.recent)[self._watched_columns]
            self._steady_levels[self._watched_columns] = np.where(is_label(levels), np.nan, levels)

    def judge(
        self, ticks: TickInputs, prediction: Prediction, doubts: ReadingDoubts | None, figures: np.ndarray
    ) -> Judgement:
        """Also brings `figures` within the outputs' limits, blanks the bad ones, and enters their quality."""
        findings = np.tile(self._standing, (len(ticks.times), 1))
        findings["extrapolation"] = prediction.strange_input >= 0
        findings["new_grade"] = prediction.new_category
        findings["blind_spot"] = prediction.blind_spot
        if self._spec.running is not None:
            for state in PlantState:
                if state != PlantState.RUNNING:
                    findings[Cause[state.name].code] = (ticks.plant == state)[:, None]
        if doubts is not None:
            is_unconfirmed = self._limits["confirmed_since"] < doubts.break_changed_at[:, None]
            findings["old_reading"] = doubts.old_tag != NO_TAG
            findings["replaced_input"] = doubts.replacement_matters & is_unconfirmed
            findings["new_pattern"] = (doubts.disagreeing_tag != NO_TAG) & is_unconfirmed
        unconfirmed = self._unconfirmed(ticks)
        if unconfirmed is not None:
            findings["unconfirmed"] = unconfirmed.any(axis=2)
        faults = self._faults_that_count(ticks)
        _find_input_faults(findings, faults, ticks.faults, LAGGING, self._roles, ticks.known)
        find_stops(findings, ticks.raw, self._steady_levels)
        _find_in_figures(findings, figures, ticks.times, ticks.baseline, self._limits)
        if ticks.batch is not None:
            self._find_in_batch(findings, ticks)
        flags = findings.view(np.bool_).reshape(*findings.shape, len(Cause))
        quality = _grade(flags, _QUALITY_BY_CAUSE, BAD, figures, self._limits)
        figures["seemed_stopped"] = findings["seems_stopped"]

        reasons: list[list[Reasons]] = [[()] * len(ticks.times) for _ in self._spec.outputs]
        if quality.any():
            seen: dict[_Facts, Reasons] = {}
            for tick, output in np.argwhere(quality).tolist():
                facts = _Facts(
                    output=output,
                    flags=flags[tick, output].tobytes(),
                    faults=faults[tick].tobytes(),
                    replaced=b"" if doubts is None else doubts.is_replaced[tick].tobytes(),
                    unconfirmed=b"" if unconfirmed is None else unconfirmed[tick, output].tobytes(),
                    strange_input=prediction.strange_input[tick, output],
                    old_tag=NO_TAG if doubts is None else doubts.old_tag[tick, output],
                    disagreeing_tag=NO_TAG if doubts is None else doubts.disagreeing_tag[tick, output],
                )
                if facts not in seen:
                    seen[facts] = self._reasons(facts)
                reasons[output][tick] = seen[facts]
        return Judgement(quality, reasons)

    def _find_in_batch(self, findings: np.ndarray, ticks: TickInputs) -> None:
        if ticks.ages is None or ticks.idle_since is None:  # nothing else is worth saying
            findings[:] = np.zeros((), _FINDINGS)
            findings["between_batches"] = True
            return
        findings["start_missed"] = ticks.start_missed
        findings["long_batch"] = ticks.ages[:, None] > self._limits["oldest"]
        for output in np.flatnonzero(findings["lab_overdue"].any(axis=0)).tolist():  # no lab is due in a pause
            idle = ticks.idle_since(self._predictor.series[output].points[-1].sampled_at)
            findings["lab_overdue"][:, output] = ticks.times - idle > self._limits[output]["overdue_at"]

    def _set_limits(self, output: int, series: ResultSeries) -> None:
        settings = self._spec.of_output(self._spec.outputs[output])
        natural = WIDEST * (series.highest - series.lowest) if len(series) >= ENOUGH_FOR_A_RANGE else 0
        is_free_below = settings.min is None
        response_time = self._predictor.response_time(output)  # a result that was sampled sooner confirms nothing
        limits = self._limits[output]
        limits["overdue_at"] = series.overdue_at
        limits["confirmed_since"] = evidence.confirmed_since(self._predictor.standing[output]) - response_time
        limits["held_confirmed_at"] = (
            confirmation.last_confirmed(series, confirmation.LABS_FOR_A_HELD_VALUE) - response_time
        )
        limits["widest"] = settings.max_width or natural or np.inf
        limits["low"] = 0.0 if is_free_below and evidence.has_floor_at_zero(series) else settings.low
        limits["oldest"] = (self._spec.batch and OLDEST * self._predictor.greatest_age(output)) or np.inf
        limits["high"] = settings.high
        limits["lowest_checked"], limits["highest_checked"] = evidence.checked_levels(series)
        limits["never_negative"] = is_free_below and bool(series) and series.lowest >= 0

    def _narrow_what_matters(self, output: int) -> None:
        settings = self._spec.of_output(self._spec.outputs[output])
        is_screened = (
            self._spec.method == "auto" and self._spec.batch is None and not self._standing[output]["few_labs"]
        )
        inputs = self._predictor.selected_inputs(output) if is_screened else settings.inputs or self._spec.inputs
        if inputs != self._selected.get(output):
            self._selected[output] = inputs
            roles = self._roles[output]
            roles["matters"] = _feeding(inputs, settings, self._calc, self._features.watched) | roles["is_required"]

    def _unconfirmed(self, ticks: TickInputs) -> Flags | None:
        """(ticks, outputs, tags), or None if every tag has been heard since the last lost link."""
        if not ticks.doubted_since.any():
            return None
        confirmed_at = np.maximum(self._limits["held_confirmed_at"], 0)
        return (ticks.doubted_since[:, None, :] > confirmed_at[:, None]) & self.tags_behind

    def _faults_that_count(self, ticks: TickInputs) -> NDArray[np.uint8]:
        """A tag that rests far from its working range while the lab goes on is shut off, not frozen."""
        if (
            not ticks.faults.any()
            or FROZEN not in ticks.faults
            or not (richest := max(self._predictor.series, key=len))
        ):
            return ticks.faults
        low, high = self._working_ranges = self._working_ranges or working_ranges(richest.recent)
        is_idle = np.zeros(ticks.faults.shape, bool)
        is_idle[:, : len(self._watched_columns)] = ((ticks.raw < low) | (ticks.raw > high))[:, self._watched_columns]
        return np.where((ticks.faults == FROZEN) & is_idle, np.uint8(HEALTHY), ticks.faults)

    def _reasons(self, facts: "_Facts") -> Reasons:
        features = self._features
        matters = self._roles["matters"][facts.output]
        tag_by_cause = {
            Cause.EXTRAPOLATION: self._spec.inputs[facts.strange_input],
            Cause.OLD_READING: features.tags[facts.old_tag],
            Cause.NEW_PATTERN: features.tags[facts.disagreeing_tag],
        }
        reasons = []
        for cause in compress(Cause, facts.flags):
            if cause is Cause.INPUT_FAULT:
                watched = zip(features.watched, facts.faults, matters, strict=True)
                reasons += [Reason(cause, tag, FAULT_NAMES[fault]) for tag, fault, used in watched if fault and used]
            elif cause is Cause.UNCONFIRMED:
                reasons += [Reason(cause, tag) for tag in compress(features.tags, facts.unconfirmed)]
            elif cause is Cause.REPLACED_INPUT:
                reasons += [Reason(cause, tag) for tag in compress(features.tags, facts.replaced)]
            else:
                reasons.append(Reason(cause, tag_by_cause.get(cause, "")))
        return tuple(reasons)


class _Facts(NamedTuple):
    """All that one forecast's reasons depend on. Most ticks share theirs with their neighbours."""

    output: int
    flags: bytes  # by Cause
    faults: bytes  # by watched name
    replaced: bytes  # by tag
    unconfirmed: bytes  # by tag
    strange_input: int
    old_tag: int
    disagreeing_tag: int


def _feeding(inputs: list[str], settings: OutputSpec, calc: dict[str, str], watched: list[str]) -> Flags:
    """By watched name: it feeds one of these inputs, or the baseline."""
    return np.isin(watched, operands_of(inputs + Expression(settings.baseline or "0").names, calc))


def _roles(spec: ModelSpec, calc: dict[str, str], watched: list[str]) -> np.ndarray:
    roles = np.zeros((len(spec.outputs), len(watched)), _ROLES)
    for row, output in zip(roles, spec.outputs, strict=True):
        settings = spec.of_output(output)
        inputs = settings.inputs or spec.inputs
        row["is_input"] = np.isin(watched, inputs)
        row["matters"] = _feeding(inputs, settings, calc, watched)
        row["is_required"] = row["matters"] & [spec.of_input(name).required for name in watched]
    return roles


@njit(cache=True)
def _find_input_faults(findings: Any, counted: Any, faults: Any, worst_usable: int, roles: Any, known: Floats) -> None:
    for tick, output in np.ndindex(findings.shape):
        found = findings[tick, output]
        found.all_lost = True
        for i in range(faults.shape[1]):
            role = roles[output, i]
            is_usable = faults[tick, i] <= worst_usable
            found.input_fault |= role.matters and counted[tick, i] > 0
            found.required_lost |= role.is_required and not is_usable
            found.all_lost &= not (role.is_input and is_usable)
        found.gaps = known[tick] < LEAST_KNOWN and not found.input_fault


@njit(cache=True)
def _find_in_figures(findings: Any, figures: Any, times: Any, baseline: Floats, limits: Any) -> None:
    for tick, output in np.ndindex(findings.shape):
        found = findings[tick, output]
        forecast = figures[tick, output]
        found.no_baseline = np.isnan(baseline[tick, output])
        found.no_lab = not found.no_baseline and not np.isfinite(forecast.value)
        found.few_labs &= not found.no_lab
        found.too_wide = forecast.upper - forecast.lower > limits[output].widest
        found.below_zero = limits[output].never_negative and limits[output].low < 0 and forecast.value < 0
        level = _within(forecast.value, limits[output], False)
        found.rare_level = level < limits[output].lowest_checked or level > limits[output].highest_checked
        found.lab_overdue = times[tick] > limits[output].overdue_at


@njit(cache=True)
def _grade(flags: Any, quality_by_cause: Any, bad: int, figures: Any, limits: Any) -> NDArray[np.uint8]:
    quality = np.zeros(figures.shape, np.uint8)
    for tick, output in np.ndindex(figures.shape):
        for cause in range(len(quality_by_cause)):
            if flags[tick, output, cause]:
                quality[tick, output] = max(quality[tick, output], quality_by_cause[cause])
        forecast = figures[tick, output]
        forecast.quality = quality[tick, output]
        is_bad = quality[tick, output] == bad
        if forecast.value < limits[output].low:  # the result may lie as far above the limit as it might have above this
            forecast.upper += limits[output].low - forecast.value
        forecast.value = _within(forecast.value, limits[output], is_bad)
        forecast.lower = _within(forecast.lower, limits[output], is_bad)
        forecast.upper = _within(forecast.upper, limits[output], is_bad)
        forecast.adaptive = _within(forecast.adaptive, limits[output], is_bad)
    return quality


@njit(cache=True)
def _within(number: float, limits: Any, is_bad: bool) -> float:
    return np.nan if is_bad or np.isnan(number) else min(max(number, limits.low), limits.high)
