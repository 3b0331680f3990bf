"""From raw readings to what the forecaster sees: limits, calculations, exclusions, delays and conditions.

Ticks and labs go through the same code, and labs go through it again when the config changes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from streamid.engine.archive import Window, positions
from streamid.engine.expression import Expression, operands_of
from streamid.engine.faults import HEALTHY, INCALCULABLE, LAGGING, MISSING, OUT_OF_RANGE
from streamid.engine.history import History
from streamid.engine.records import Lab, Times, label_code
from streamid.engine.sensors import Rows
from streamid.engine.spec import InputSpec, ModelSpec
from streamid.models.contract import CATEGORY_FLOOR, Floats

RUNNING, SETTLING, STOPPED, RUNNING_UNKNOWN = range(4)
PLANT_STATES = ("", "the plant is settling", "the plant is not running", "cannot tell whether the plant is running")
MOST_LABELS = 1000
_MOST_ROWS_AFTER = 256


@dataclass(frozen=True)
class TickFeatures:
    windows: Floats  # (ticks, lags, inputs)
    known: Floats  # (ticks,) the share of each window that is not missing
    faults: NDArray[np.uint8]  # (ticks, Features.watched)
    plant: NDArray[np.int64]  # (ticks,) RUNNING and so on
    baseline: Floats  # (ticks, outputs), 0 where there is none


@dataclass(frozen=True)
class LabFeatures:
    window: Floats  # (lags, inputs)
    earlier: Floats  # the same, had the sample been taken `time_tolerance` earlier
    baseline: float
    excluded: str  # why it must not be learned, if so


class Features:
    def __init__(self, spec: ModelSpec, calc: dict[str, str], labels: dict[float, str]) -> None:
        self._spec, self.labels = spec, labels
        self.tags = spec.raw_tags(calc)
        self.names = spec.names_read(calc)
        self._calc = {name: Expression(calc[name]) for name in self.names if name in calc}
        self._formulas = {key: Expression(text) for key, text in spec.formulas().items()}
        self._formula_tags = {
            key: set(operands_of(formula.names, calc)) - calc.keys() for key, formula in self._formulas.items()
        }
        self._cleaned = {name for name, given in spec.input.items() if _restricts(given)}
        self._inputs = np.array([self.names.index(name) for name in spec.inputs])
        self._shifts = np.array(
            [spec.rows_in(max(0, spec.of_input(name).delay - spec.horizon)) for name in spec.inputs]
        )
        self._categories = [i for i, name in enumerate(spec.inputs) if spec.of_input(name).category]
        self._baselines = [self._formulas.get(f"output.{name}.baseline") for name in spec.outputs]
        # A fault matters where it reaches an input. A condition's tags speak through the condition.
        self.watched = operands_of(spec.inputs, calc)
        self._watched = np.array([self.names.index(name) for name in self.watched])
        self._watched_inputs = np.array([self.watched.index(name) for name in spec.inputs])

    def for_ticks(self, history: History, times: Times, now: Rows) -> TickFeatures:
        spec, ticks = self._spec, len(times)
        newest = -(-times // spec.step)  # a tick between two rows stands in for the later one
        first = int(newest[0]) - spec.depth
        past = history.read(first, int(newest[-1]) - first, LAGGING)
        table = self._table(np.concatenate([past, np.where(now.fault <= LAGGING, now.value, np.nan)]))
        rows, own_rows = newest - first, np.arange(len(past), len(table))
        windows, known = self._windows(table, rows, own_rows)
        faults = _faults(table[len(past) :], now.fault, self._watched, windows, self._watched_inputs)
        baseline = np.zeros((ticks, len(spec.outputs)))
        for output, formula in enumerate(self._baselines):
            if formula is not None:
                baseline[:, output] = self._evaluate(formula, table[len(past) :])
        return TickFeatures(windows, known, faults, self._plant(table, rows, own_rows), baseline)

    def cut(self, history: History, lab: Lab, newest: int) -> Window:
        """The rows of history that this result needs, now or under other settings."""
        assert lab.sampled_at is not None and lab.reported_at is not None
        last = row = lab.sampled_at // history.step
        first = row - self._composite_rows(lab) - self._spec.depth
        if self._spec.of_output(lab.output).valid_when is not None:
            last = max(row, min(lab.reported_at // history.step, newest, row + _MOST_ROWS_AFTER))
        return Window(history.step, self.tags, history.read(first, last + 1 - first), row - first)

    def for_lab(self, stored: Window, lab: Lab, numeric: NDArray[np.bool_]) -> LabFeatures:
        spec, settings = self._spec, self._spec.of_output(lab.output)
        assert lab.sampled_at is not None
        composite = self._composite_rows(lab)
        row = composite + spec.depth
        raw = self._regridded(stored, row)
        raw[(raw >= CATEGORY_FLOOR) & numeric] = np.nan
        table = self._table(raw, (lab.sampled_at // spec.step - row + np.arange(len(raw))) * spec.step)
        sampled = np.arange(row - composite, row + 1)
        issued = sampled - (lab.sampled_at // spec.step - (lab.sampled_at - spec.horizon) // spec.step)
        window = earlier = self._mean_window(table, issued)
        if settings.time_tolerance:
            earlier = self._mean_window(table, issued - spec.rows_in(settings.time_tolerance))
        formula = self._baselines[spec.outputs.index(lab.output)]
        baseline = 0.0 if formula is None else float(self._evaluate(formula, table[issued]).mean())
        return LabFeatures(window, earlier, baseline, self._excluded(table, sampled, lab, stored.tags))

    def grade(self, inputs: Floats) -> str:
        """The label of the first category in a window's row."""
        codes = inputs[inputs >= CATEGORY_FLOOR]
        return self.labels.get(float(codes[0]), "") if len(codes) else ""

    def remember_labels(self, labels: dict[float, str]) -> None:
        for code, label in labels.items():
            if len(self.labels) < MOST_LABELS:
                self.labels[code] = label

    def _composite_rows(self, lab: Lab) -> int:
        if lab.sampled_from is None or lab.sampled_at is None:
            return 0
        return lab.sampled_at // self._spec.step - lab.sampled_from // self._spec.step

    def _regridded(self, stored: Window, sample_row: int) -> Floats:
        step = self._spec.step
        if (stored.step, stored.tags, stored.sample_row) == (step, self.tags, sample_row):
            return stored.values.copy()
        after = (len(stored.values) - 1 - stored.sample_row) * stored.step // step
        rows = stored.sample_row + np.arange(-sample_row, after + 1) * step // stored.step
        ours, theirs = positions(stored.tags, {tag: self._spec.of_input(tag).was for tag in self.tags})
        raw = np.full((len(rows), len(self.tags)), np.nan)
        raw[np.ix_(rows >= 0, ours)] = stored.values[np.ix_(rows[rows >= 0], theirs)]
        return raw

    def _table(self, raw: Floats, learning_times: Times | None = None) -> Floats:
        """A column for each of `names`."""
        table = np.hstack([raw, np.empty((len(raw), len(self._calc)))]) if self._calc else raw
        periods = [] if learning_times is None else [period for period in self._spec.exclude if period.tags]
        if not (self._calc or self._cleaned or periods):
            return table
        columns = dict(zip(self.names, table.T, strict=True))
        for name, column in columns.items():
            if name in self._calc:
                column[:] = self._calc[name](columns)
            if name in self._cleaned:
                given = self._spec.input[name]
                outside = (column < given.low) | ((column > given.high) & (column < CATEGORY_FLOOR))
                column[outside | np.isin(column, given.missing)] = np.nan
            for period in periods:
                if name in (period.tags or []) and learning_times is not None:
                    column[(learning_times >= period.start) & (learning_times < period.end)] = np.nan
        return table

    def _evaluate(self, formula: Expression, table: Floats) -> Floats:
        return np.broadcast_to(formula(dict(zip(self.names, table.T, strict=True))), len(table))

    def _windows(self, table: Floats, rows: Times, own_rows: Times) -> tuple[Floats, Floats]:
        inputs = self._inputs
        if self._categories:
            table, inputs = table[:, inputs].copy(order="C"), np.arange(len(inputs))
            for column in self._categories:
                values = table[:, column]
                for number in np.unique(values[values < CATEGORY_FLOOR]).tolist():
                    label = f"{number:.15g}"
                    values[values == number] = code = label_code(label)
                    self.remember_labels({code: label})
        return _gather(table, rows, own_rows, inputs, self._shifts, self._spec.lags)

    def _mean_window(self, table: Floats, rows: Times) -> Floats:
        """A composite sample is the mean of its period, and so is its window."""
        last = self._windows(table, rows[-1:], rows[-1:])[0][0]
        if len(rows) == 1:
            return last
        total, count = np.zeros_like(last), np.zeros_like(last)
        for part in np.array_split(rows, len(rows) // 64 + 1):
            windows = self._windows(table, part, part)[0]
            total += np.nansum(windows, axis=0)
            count += (~np.isnan(windows)).sum(axis=0)
        mean = np.divide(total, count, out=np.full_like(total, np.nan), where=count > len(rows) / 2)
        return np.where(mean >= CATEGORY_FLOOR, last, mean)

    def _plant(self, table: Floats, rows: Times, own_rows: Times) -> NDArray[np.int64]:
        plant = np.full(len(rows), RUNNING)
        if "running" in self._formulas:
            running = self._evaluate(self._formulas["running"], table)
            # A tag at rest in a stopped plant is soon taken for frozen, so more than a blip of ignorance is a stop too.
            stopped = (running == 0) | (np.convolve(np.isnan(running), np.ones(3))[: len(running)] == 3)
            stops_before = np.concatenate([[0], np.cumsum(stopped)])
            plant[stops_before[rows] > stops_before[rows - self._spec.rows_in(self._spec.settle)]] = SETTLING
            plant[running[own_rows] == 0] = STOPPED
            plant[np.isnan(running[own_rows])] = RUNNING_UNKNOWN
        return plant

    def _excluded(self, table: Floats, sampled: Times, lab: Lab, stored_tags: list[str]) -> str:
        assert lab.sampled_at is not None
        for period in self._spec.exclude:
            overlaps = period.start <= lab.sampled_at and (lab.sampled_from or lab.sampled_at) < period.end
            if overlaps and (period.tags is None or lab.output in period.tags):
                return "it was sampled in an excluded period"
        if self._can_answer("running", stored_tags) and (plant := self._plant(table, sampled, sampled).max()):
            return PLANT_STATES[plant]
        for key, last in (("learn_when", sampled[-1]), (f"output.{lab.output}.valid_when", len(table) - 1)):
            if self._can_answer(key, stored_tags):
                holds = self._evaluate(self._formulas[key], table[sampled[0] : last + 1])
                if (holds == 0).any() or np.isnan(holds[: len(sampled)]).any():
                    return f"`{key.rpartition('.')[2]}` was not true"
        return ""

    def _can_answer(self, condition: str, stored_tags: list[str]) -> bool:
        """A result from before a condition's tags were subscribed stands."""
        if condition not in self._formulas:
            return False
        tags = self._formula_tags[condition]
        return all(tag in stored_tags or self._spec.of_input(tag).was in stored_tags for tag in tags)


def _restricts(given: InputSpec) -> bool:
    return given.min is not None or given.max is not None or bool(given.missing)


@njit(cache=True)
def _gather(
    table: Floats, rows: Times, own_rows: Times, inputs: Times, shifts: Times, lags: int
) -> tuple[Floats, Floats]:
    windows, known = np.empty((len(rows), lags, len(inputs))), np.empty(len(rows))
    for tick in range(len(rows)):
        count = 0
        for lag in range(lags):
            for i in range(len(inputs)):
                back = lag + shifts[i]
                value = table[rows[tick] - back if back else own_rows[tick], inputs[i]]
                windows[tick, lag, i] = value
                count += value == value
        known[tick] = count / (lags * len(inputs))
    return windows, known


@njit(cache=True)
def _faults(table: Floats, raw_faults: Any, watched: Times, windows: Floats, inputs: Times) -> NDArray[np.uint8]:
    faults = np.zeros((len(table), len(watched)), np.uint8)
    for tick in range(len(table)):
        for i in range(len(watched)):
            is_raw = watched[i] < raw_faults.shape[1]
            faults[tick, i] = raw_faults[tick, watched[i]] if is_raw else HEALTHY
            if faults[tick, i] <= LAGGING and np.isnan(table[tick, watched[i]]):
                faults[tick, i] = OUT_OF_RANGE if is_raw else INCALCULABLE
        for i in range(len(inputs)):  # a delayed input may be well now, and have failed when it mattered
            if faults[tick, inputs[i]] <= LAGGING and np.isnan(windows[tick, 0, i]):
                faults[tick, inputs[i]] = MISSING
    return faults
