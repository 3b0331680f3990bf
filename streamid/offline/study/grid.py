"""A model's inputs on a regular grid of time, from which the quick model cuts any window it likes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamid.config.plant import ModelSpec, PlantSpec
from streamid.engine.inputs.features import Features
from streamid.engine.records import Readings, Times
from streamid.models.contract import Floats
from streamid.models.statistics import trimmed_range
from streamid.values.labels import is_label
from streamid.values.times import HOUR, MINUTE

MOST_CELLS = 10_000_000  # beyond this the step grows, to bound the memory
FINE_STEP = 5 * MINUTE  # enough to place a shift of the lab's times
READINGS_AT_ONCE = 2_000_000
SPACING_SAMPLE = 200_000  # readings
MOST_GRADES = 6  # of one category: the commonest
ROWS_FOR_A_RANGE = 5000


@dataclass(frozen=True)
class Signal:
    """One numeric input, or whether one grade is running. It is standardised, and 0 where unknown."""

    input: str
    values: NDArray[np.float32]


@dataclass(frozen=True)
class Grid:
    """Each row holds the means of the readings in the `step` that ends at its time."""

    start: int
    step: int
    length: int
    inputs: list[str]
    signals: list[Signal]
    baselines: dict[str, Floats]  # by output, for those that have one
    categories: list[str]  # the inputs that name a grade

    def rows(self, times: Times) -> Times:
        return (times - self.start) // self.step


def usual_spacing(readings: Readings) -> int:
    """The time between two readings of one of the quicker tags."""
    middle = len(readings) // 2
    sample = readings[max(0, middle - SPACING_SAMPLE // 2) : middle + SPACING_SAMPLE // 2]
    gaps = [np.diff(np.unique(sample.time[sample.tag == tag])) for tag in np.unique(sample.tag)]
    return int(np.quantile([np.median(own) for own in gaps if len(own)] or [1], 0.25, method="lower"))


def grid_of(plant: PlantSpec, spec: ModelSpec, readings: Readings) -> Grid:
    features = Features(spec, plant.calc, dict(readings.labels))
    spacing = min(usual_spacing(readings), max(spec.every, HOUR))
    span = int(readings.time[-1] - readings.time[0])
    step = max(spacing, min(spec.every, FINE_STEP))
    step *= span // step * len(features.tags) // MOST_CELLS + 1
    start = int(readings.time[0]) // step * step
    length = (int(readings.time[-1]) - start) // step + 2

    places = [plant.subscribed_tags.index(tag) for tag in features.tags]
    counts = np.bincount(readings.tag, minlength=len(plant.subscribed_tags))[places]
    texts = np.bincount(readings.tag[readings.is_text], minlength=len(plant.subscribed_tags))[places]
    is_category = (2 * texts > counts) | [spec.of_input(tag).category for tag in features.tags]
    features.set_category_tags(is_category)
    column_of = np.full(len(plant.subscribed_tags), -1)
    column_of[places] = range(len(places))
    sums = _Sums(spec, features.tags, is_category, length)
    for first in range(0, len(readings), READINGS_AT_ONCE):
        part = readings[first : first + READINGS_AT_ONCE]
        part = part[column_of[part.tag] >= 0]
        sums.add(-((start - part.time) // step), column_of[part.tag], part.value)

    table = features.table(sums.held_means(), start + step * np.arange(length))
    signals = []
    for column, (name, values) in enumerate(zip(spec.inputs, features.inputs(table).T, strict=True)):
        parts = _grades(values) if column in features.categories else [values]
        signals += [Signal(name, scaled) for part in parts if (scaled := standardised(part)).any()]
    formulas = zip(spec.outputs, features.baselines, strict=True)
    baselines = {output: features.evaluate(formula, table) for output, formula in formulas if formula is not None}
    return Grid(
        start, step, length, spec.inputs, signals, baselines, [spec.inputs[column] for column in features.categories]
    )


def standardised(values: Floats) -> NDArray[np.float32]:
    """A spike is cut back to a little outside the usual range."""
    known = values[np.isfinite(values)]
    if not len(known) or known.min() == known.max():
        return np.zeros(len(values), np.float32)
    low, high = trimmed_range(known[:: len(known) // ROWS_FOR_A_RANGE + 1])
    margin = (high - low) / 2 or np.inf  # a tag that seldom moves is left as it is
    values = np.clip(values, low - margin, high + margin)
    return np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values)).astype(np.float32)


def _grades(codes: Floats) -> list[Floats]:
    grades, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    return [(codes == grade).astype(float) for grade in grades[np.argsort(-counts)[:MOST_GRADES]]]


class _Sums:
    """The usable readings of each cell. A category's cell holds its last reading."""

    def __init__(self, spec: ModelSpec, tags: list[str], is_category: NDArray[np.bool_], length: int) -> None:
        self._settings = [spec.of_input(tag) for tag in tags]
        self._is_category = is_category
        self._totals = np.zeros((length, len(tags)))
        self._counts = np.zeros((length, len(tags)), np.float32)

    def add(self, rows: Times, columns: Times, values: Floats) -> None:
        low = np.array([settings.low for settings in self._settings])[columns]
        high = np.array([settings.high for settings in self._settings])[columns]
        is_number = (low <= values) & (values <= high) & ~is_label(values) & ~self._is_category[columns]
        for column, settings in enumerate(self._settings):
            if settings.missing:
                is_number &= ~((columns == column) & np.isin(values, settings.missing))
        cells = rows * len(self._settings) + columns
        np.add.at(self._totals.reshape(-1), cells[is_number], values[is_number])
        np.add.at(self._counts.reshape(-1), cells[is_number], np.float32(1))
        is_grade = self._is_category[columns] & ~np.isnan(values)
        self._totals.reshape(-1)[cells[is_grade]] = values[is_grade]
        self._counts.reshape(-1)[cells[is_grade]] = 1

    def held_means(self) -> Floats:
        """An empty cell holds the one before it, as a tag that is sent on change does."""
        rows = np.arange(len(self._totals))
        for totals, counts in zip(self._totals.T, self._counts.T, strict=True):
            newest = np.maximum.accumulate(np.where(counts > 0, rows, -1))
            totals[:] = np.where(newest >= 0, (totals / np.maximum(counts, 1))[newest], np.nan)
        return self._totals
