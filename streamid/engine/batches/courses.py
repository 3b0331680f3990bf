"""Each batch's course: worked out from history as the batch runs, and kept for as long as a lab may need it.

So a batch is seen whole, even when it is longer than `memory`, or than `keep`.
"""

import msgspec
import numpy as np

from streamid.config.formulas import operands_of
from streamid.config.plant import ModelSpec
from streamid.engine.archive import Archive
from streamid.engine.forecasts.tuned import digest
from streamid.engine.inputs.features import Features
from streamid.engine.inputs.history import TickHistory
from streamid.engine.inputs.tags.faults import LAGGING
from streamid.models.batches.course import SEGMENT_ENDS, SEGMENT_STARTS, SINGLE_TICKS, segments_by
from streamid.models.contract import Floats

IN_MEMORY = 4  # courses; labs are mostly of the newest batches
MOST_ROWS = 1024  # read for one segment. Only a batch of over 65,000 ticks has longer ones


class _Stored(msgspec.Struct):
    every: int
    inputs: list[str]
    rules: list[int]  # by input: a digest of how it was made from the readings
    means: bytes  # little-endian float64, (segments, inputs)


class Courses:
    """By the start of their batch."""

    def __init__(
        self,
        name: str,
        spec: ModelSpec,
        calc: dict[str, str],
        features: Features,
        history: TickHistory,
        archive: Archive,
    ) -> None:
        self._name = name
        self._spec = spec
        self._calc = calc
        self._features = features
        self._history = history
        self._archive = archive
        self._courses: dict[int, Floats] = {}  # the last to be used comes last
        self._unsaved: set[int] = set()
        self._version = -1
        self._rules: list[int] = []

    def up_to(self, start: int, age: int) -> Floats:
        """(segments, inputs). History must be complete up to that age."""
        wanted = segments_by(age)
        course = self._get(start)
        if len(course) < wanted:
            course = self._courses[start] = np.vstack([course, self._from_history(start, len(course), wanted)])
            self._unsaved.add(start)
        return course[:wanted]

    def without_excluded(self, start: int, course: Floats) -> Floats:
        """Blank where a period's readings are to be left out of learning."""
        spec = self._spec
        first = start + spec.every * SEGMENT_STARTS[: len(course)]
        last = start + spec.every * (SEGMENT_ENDS[: len(course)] - 1)
        for period in spec.exclude:
            is_inside = (last >= period.start) & (first < period.end)
            if period.tags and is_inside.any():
                is_named = [bool({name, *self._features.tags_behind([name])} & {*period.tags}) for name in spec.inputs]
                course = np.where(np.outer(is_inside, is_named), np.nan, course)
        return course

    def go_back(self, start: int, time: int) -> None:
        """Forgets what it read at this time and after it."""
        course = self._get(start)
        sound = segments_by((time - start) // self._spec.every)
        if sound < len(course):
            self._courses[start] = course[:sound]
            self._unsaved.add(start)

    def forget(self, start: int) -> None:
        self._courses.pop(start, None)
        self._unsaved.discard(start)
        self._archive.save_state(self._name, course_state(start), None)

    def copy(self, start: int, source: Archive) -> None:
        """From another archive, unless history here reaches back to the start."""
        stored = source.state(self._name, course_state(start), _Stored)
        if stored is not None and not self._history.was_written(np.array([self._spec.ticks_in(start)])).all():
            self.forget(start)
            self._archive.save_state(self._name, course_state(start), stored)

    def save(self) -> None:
        for start in sorted(self._unsaved):
            self._save(start)

    def _save(self, start: int) -> None:
        self._unsaved.discard(start)
        means = self._courses[start].astype("<f8").tobytes()
        stored = _Stored(self._spec.every, self._spec.inputs, self._rules, means)
        self._archive.save_state(self._name, course_state(start), stored)

    def _get(self, start: int) -> Floats:
        if self._version != self._features.version:
            self.save()
            self._courses.clear()
            self._version = self._features.version
            self._rules = [self._rule(position) for position in range(len(self._spec.inputs))]
        course = self._courses[start] = self._courses.pop(start) if start in self._courses else self._load(start)
        if len(self._courses) > IN_MEMORY:
            oldest = next(iter(self._courses))
            if oldest in self._unsaved:
                self._save(oldest)
            del self._courses[oldest]
        return course

    def _rule(self, position: int) -> int:
        spec = self._spec
        names = operands_of([spec.inputs[position]], self._calc)
        steps = [(self._calc.get(name), spec.of_input(name).min, spec.of_input(name).max) for name in names]
        codes = [spec.of_input(name).missing for name in names]
        is_left_out = not self._features.left_out.isdisjoint(names)
        return digest((steps, codes, position in self._features.categories, is_left_out))

    def _load(self, start: int) -> Floats:
        """Under today's config. An input that is new, or made differently now, is read again if history has it."""
        spec = self._spec
        stored = self._archive.state(self._name, course_state(start), _Stored)
        if stored is None:
            return np.empty((0, len(spec.inputs)))
        means = np.frombuffer(stored.means, "<f8").reshape(-1, len(stored.inputs))
        if stored.every != spec.every and len(means):
            count = segments_by(int(SEGMENT_ENDS[len(means) - 1]) * stored.every // spec.every)
            middles = (SEGMENT_STARTS + SEGMENT_ENDS)[:count] / 2 * spec.every / stored.every
            means = means[SEGMENT_ENDS.searchsorted(middles)]
        place = {key: column for column, key in enumerate(zip(stored.inputs, stored.rules, strict=True))}
        columns = [
            place.get((name, rule), place.get((spec.of_input(name).was or "", rule)))
            for name, rule in zip(spec.inputs, self._rules, strict=True)
        ]
        course = np.empty((len(means), len(columns)))
        if None in columns and len(means):
            course = self._from_history(start, 0, len(means))
            self._unsaved.add(start)
        for own, column in enumerate(columns):
            if column is not None:
                course[:, own] = means[:, column]
        return course

    def _from_history(self, start: int, first: int, end: int) -> Floats:
        """These segments. Each is summed on its own, so its bits do not depend on the others."""
        before = self._spec.ticks_in(start) - 1
        single = max(first, min(end, SINGLE_TICKS))
        means = [self._inputs(before + SEGMENT_ENDS[first:single])]
        for segment in range(single, end):
            width = int(SEGMENT_ENDS[segment] - SEGMENT_STARTS[segment])
            ages = np.arange(SEGMENT_ENDS[segment], SEGMENT_STARTS[segment], -max(1, width // MOST_ROWS))[::-1]
            means.append(self._mean(self._inputs(before + ages))[None])
        return np.vstack(means)

    def _inputs(self, rows: np.ndarray) -> Floats:
        return self._features.inputs(self._features.table(self._history.read(rows, LAGGING, means=True)))

    def _mean(self, inputs: Floats) -> Floats:
        is_read = ~np.isnan(inputs)
        count = is_read.sum(axis=0)
        mean = np.where(is_read, inputs, 0).sum(axis=0) / np.where(count > 0, count, np.nan)
        for column in self._features.categories:
            mean[column] = inputs[is_read[:, column], column][-1] if count[column] else np.nan
        return mean


def course_state(start: int) -> str:
    return f"course {start}"
