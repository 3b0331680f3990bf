"""The inputs vouch for each other: a tag that breaks from the rest is named, and replaced by what they imply.

`relations.py` has the mathematics. This file says when rows are learned, when the sums are solved, and what is kept.
A tag that breaks its own habits, as `habits.py` finds, is in doubt like one that disagrees with the others.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from streamid.config.plant import ModelSpec
from streamid.engine.archive import Archive, positions
from streamid.engine.inputs.features import Features
from streamid.engine.inputs.habits import Habits
from streamid.engine.inputs.relations import VIEWS, Findings, Fit, Sums, Watch, check_rows
from streamid.engine.inputs.rows import Rows
from streamid.engine.inputs.tags.faults import FROZEN, HEALTHY
from streamid.engine.records import Times
from streamid.models.contract import Flags
from streamid.values.numbers import LARGEST_NUMBER
from streamid.values.times import NEVER

LESSONS_PER_MEMORY = 32  # rows closer in time than this say nothing new about how the plant moves
FEWEST_LESSONS = 64  # before the first solution; at least LESSONS_PER_TAG for each tag
LESSONS_PER_TAG = 3
GROWTH = 0.1  # the sums are solved again when they have grown by this share,
LONGEST_UNSOLVED = 256  # or by so many rows
RIDGE = 1e-4  # so that twin tags may still differ by 1% of their standard deviation
ACCEPTED_SHARE = 0.25  # the weight of a confirmed state in the covariance: enough to bring its scores down to 2


class BreakState(msgspec.Struct):
    """The part that changes at every tick, by tag."""

    latest: dict[str, float] = {}
    smoothed: dict[str, float] = {}
    culprits: list[str] = []
    in_doubt: list[str] = []
    habits: dict[str, bytes] = {}
    changed_at: int = NEVER
    accepted_at: int = NEVER


class _Learned(msgspec.Struct):
    """The part that changes only when a row is learned. The arrays are little-endian float64, by name."""

    tags: list[str]
    lessons: int
    solve_at: int
    arrays: dict[str, bytes]


class Checked(NamedTuple):
    """What the cross-check found at some ticks."""

    findings: Findings
    changed_at: Times  # when each tick's break last took in another tag, or NEVER if there is none

    @classmethod
    def blank(cls, ticks: int, tags: int) -> "Checked":
        return cls(Findings(*np.zeros((len(Findings._fields), ticks, tags))), np.full(ticks, NEVER))

    def part(self, ticks: slice) -> "Checked":
        return Checked(Findings(*(array[ticks] for array in self.findings)), self.changed_at[ticks])


class CrossCheck:
    """One model's check. Its tags are the columns of history."""

    def __init__(self, name: str, spec: ModelSpec, features: Features, saved: BreakState, archive: Archive) -> None:
        self.changed_at = saved.changed_at
        self.accepted_at = saved.accepted_at  # when labs last confirmed a break as the new normal
        self._name = name
        self._features = features
        self._tags = tags = features.tags
        self._archive = archive
        self._every = spec.every
        self._lesson_every = spec.every * max(1, spec.ticks_in(spec.memory) // LESSONS_PER_MEMORY)
        self._lowest = np.array([spec.of_input(tag).low for tag in tags])
        self._highest = np.minimum([spec.of_input(tag).high for tag in tags], LARGEST_NUMBER)  # so, no label
        count = len(tags)
        self._sums = Sums(
            rows=np.zeros(count),
            mean=np.zeros(count),
            covariance=np.zeros((count, count)),
            calibrated=np.zeros(count),
            score_variance=np.zeros((VIEWS, count)),
        )
        self._fit = Fit(centre=np.zeros(count), scale=np.zeros(count), precision=np.eye(count))
        self._lessons = 0
        self._solve_at = max(FEWEST_LESSONS, LESSONS_PER_TAG * count)
        names = [tag if tag in saved.smoothed else spec.of_input(tag).was or tag for tag in tags]
        self._watch = Watch(
            latest=np.array([saved.latest.get(name, np.nan) for name in names]),
            smoothed=np.array([saved.smoothed.get(name, np.nan) for name in names]),
            is_culprit=np.isin(names, saved.culprits),
            is_in_doubt=np.isin(names, saved.in_doubt),
            is_swept=np.zeros(count, bool),
            swept=np.eye(count),
        )
        self.habits = Habits(spec, tags, saved.habits)
        if learned := archive.state(name, "relations", _Learned):
            self._restore(learned, spec.former_names(tags))
        self._is_saved = True

    @property
    def is_broken(self) -> bool:
        return bool(self._is_involved.any())

    @property
    def culprits(self) -> list[str]:
        return self._named(self._watch.is_culprit)

    def check(self, times: Times, rows: Rows, is_armed: bool, checked: Checked) -> bool:
        """Fills in `checked`. Unless armed, it only learns. Returns whether it has changed `rows`."""
        present = rows.present
        is_usable = (rows.fault == HEALTHY) & (self._lowest <= present) & (present <= self._highest)
        readings = np.where(is_usable & self._features.is_measurement, present, np.nan)
        teaches = times % self._lesson_every == 0
        before = self._is_involved
        is_frozen = np.empty(readings.shape, bool)
        done = 0
        while done < len(times):
            room = self._solve_at - self._lessons
            start = done
            done, lessons = check_rows(
                readings, teaches, start, room, is_armed, self._sums, self._fit, self._watch, checked.findings
            )
            is_replaced = checked.findings.implied_deviation[start:done] > 0
            doubts = checked.findings.disagreement[start:done]
            is_frozen[start:done] = self.habits.check(
                times[start:done] // self._every, readings[start:done], is_armed, is_replaced, self._fit, doubts
            )
            self._lessons += lessons
            self._is_saved &= not lessons
            if self._lessons >= self._solve_at:
                self._solve()
        is_replaced = checked.findings.implied_deviation > 0
        is_involved = is_replaced | (checked.findings.disagreement > 0)
        rows.fault[is_frozen] = FROZEN
        if not is_involved.any():
            return bool(is_frozen.any())
        takes_in_another = (is_involved & ~np.vstack([before, is_involved[:-1]])).any(axis=1)
        changed_at = np.maximum.accumulate(np.where(takes_in_another, times, self.changed_at))
        checked.changed_at[:] = np.where(is_involved.any(axis=1), changed_at, NEVER)
        self.changed_at = int(changed_at[-1])
        rows.value[is_replaced] -= checked.findings.offset[is_replaced]
        rows.mean[is_replaced] -= checked.findings.offset[is_replaced]
        return bool((is_replaced | is_frozen).any())

    def accept(self, time: int) -> None:
        """Makes the present state a normal one, since labs have confirmed its readings."""
        self.accepted_at = time
        self.habits.accept()
        if not self._is_involved.any():
            return
        state = np.where(np.isnan(self._watch.latest), self._watch.smoothed, self._watch.latest)
        offset = np.nan_to_num(state - self._sums.mean)
        self._sums.covariance[:] += ACCEPTED_SHARE * np.outer(offset, offset)
        self._watch.smoothed[:] = np.nan
        self._watch.is_culprit[:] = False
        self._watch.is_in_doubt[:] = False
        self._solve()

    def save(self) -> BreakState:
        if not self._is_saved:
            arrays = self._sums._asdict() | self._fit._asdict()
            as_bytes = {name: array.astype("<f8").tobytes() for name, array in arrays.items()}
            self._archive.save_state(
                self._name, "relations", _Learned(self._tags, self._lessons, self._solve_at, as_bytes)
            )
            self._is_saved = True
        return BreakState(
            latest=dict(zip(self._tags, self._watch.latest.tolist(), strict=True)),
            smoothed=dict(zip(self._tags, self._watch.smoothed.tolist(), strict=True)),
            culprits=self.culprits,
            in_doubt=self._named(self._watch.is_in_doubt),
            habits=self.habits.save(),
            changed_at=self.changed_at,
            accepted_at=self.accepted_at,
        )

    @property
    def _is_involved(self) -> Flags:
        return self._watch.is_culprit | self._watch.is_in_doubt | self.habits.is_in_doubt

    def _named(self, flags: Flags) -> list[str]:
        return [tag for tag, flag in zip(self._tags, flags, strict=True) if flag]

    def _solve(self) -> None:
        sums = self._sums
        scale = np.sqrt(sums.covariance.diagonal()) * (sums.rows >= FEWEST_LESSONS / 2)
        scale[scale <= 1e-9 * abs(sums.mean)] = 0  # rounding, not movement
        inverse_scale = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
        correlation = sums.covariance * np.outer(inverse_scale, inverse_scale)
        np.fill_diagonal(correlation, 1 + RIDGE)
        self._fit = Fit(sums.mean.copy(), scale, np.ascontiguousarray(np.linalg.inv(correlation)))
        self._forget_sweeps()
        self._solve_at = self._lessons + min(1 + int(GROWTH * self._lessons), LONGEST_UNSOLVED)
        self._is_saved = False

    def _forget_sweeps(self) -> None:
        self._watch.is_swept[:] = False
        self._watch.swept[:] = self._fit.precision

    def _restore(self, learned: _Learned, tags_were: dict[str, str | None]) -> None:
        """By name, since the config's tags may have changed."""
        ours, theirs = positions(learned.tags, tags_were)
        for name, array in (self._sums._asdict() | self._fit._asdict()).items():
            stored = np.frombuffer(learned.arrays[name], "<f8").reshape(-1, len(learned.tags))
            if name in ("covariance", "precision"):
                array[np.ix_(ours, ours)] = stored[np.ix_(theirs, theirs)]
            else:
                array[..., ours] = stored[:, theirs]
        self._lessons = learned.lessons
        self._solve_at = learned.solve_at
        self._forget_sweeps()
        if len(theirs) < len(learned.tags):  # without a tag, the others' relations are different
            self._solve()
