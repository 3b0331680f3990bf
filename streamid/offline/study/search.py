"""The search for one model's settings: the lab's times, then the tags, then `memory` and `every`.

The quick model proposes, and the engine decides. Every choice among the engine's runs is made on the earlier history,
and every error that is reported is of the later one.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np

from streamid.config.plant import ModelSpec
from streamid.engine.records import Lab
from streamid.models.contract import Floats
from streamid.offline.backtest import Progress
from streamid.offline.starter import ROUND_DURATIONS
from streamid.offline.study.grid import Grid
from streamid.offline.study.results import Results
from streamid.offline.study.tags import TagChoice, choose_tags
from streamid.offline.study.timing import Timing, check_times
from streamid.offline.study.trials import Said, Settings, Trials
from streamid.values.times import HOUR

Stages = Callable[[str], AbstractContextManager[Progress]]  # told what is about to be done

AS_WELL = 0.05  # a smaller set of tags does as well if no output's error is higher by more than this share
BY_CHANCE = 2.0  # standard errors, within which a higher error may be chance
SHIFT_GAIN = 0.1  # of the error, to confirm that the sampling times are too early
WORTH_A_CHANGE = 0.03  # of the error, for `memory` and `every`
FEW_MORE = 3  # tags beyond the chosen ones, in case the quick model missed a weak one
MANY = 24  # tags, in case it missed what is not linear
UNTRAINED_SHARE = 0.25  # of the earlier results, which say little about a trained model
TYPICAL = 0.98  # the quantile at which errors are cut for a choice, so that one mistyped result cannot make it
ALIKE = 1.4  # two durations that differ by a smaller factor are not both tried
MOST_MEMORIES = 4
EVERY_FACTOR = 4
LONGEST_EVERY = HOUR
THINNINGS = (1, 2, 4, 8)


@dataclass(frozen=True)
class Tried:
    """One run of the engine."""

    settings: Settings
    errors: dict[str, float | None]  # by output, over the later history
    is_chosen: bool


@dataclass(frozen=True)
class Search:
    """What was tried for one model, and what was chosen."""

    configured: Tried
    chosen: Settings
    timings: dict[str, Timing]
    tags: dict[str, TagChoice]
    tag_sets: list[Tried]
    dynamics: list[Tried]  # other values of `memory` and `every`


class Judge:
    """Scores what trials said. Where one had no forecast, the plant would have gone by the last lab, so that counts."""

    def __init__(self, spec: ModelSpec, results: dict[str, Results]) -> None:
        self._horizon = spec.horizon
        self._results = results
        self._last_lab = {output: self.last_lab(output, 1) for output in results}

    def last_lab(self, output: str, one_in: int) -> Floats:
        """For each result, the newest that had been reported, of one in so many."""
        own = self._results[output]
        kept = {lab.sampled_at for lab in own.given[::one_in]}
        known: list[Lab] = sorted((lab for lab in own.labs if lab.sampled_at in kept), key=lambda lab: lab.due)
        usable_from = np.array([max(lab.due, lab.taken + 1) for lab in known], np.int64)
        counts = np.searchsorted(usable_from, own.times - self._horizon, side="right")
        return np.array([np.nan, *(lab.value for lab in known)], float)[counts]

    def later_error(self, output: str, forecasts: Floats, one_in: int = 1) -> float | None:
        own = self._results[output]
        errors = (np.where(np.isnan(forecasts), self.last_lab(output, one_in), forecasts) - own.values)[own.earlier :]
        return float(np.sqrt(np.nanmean(errors**2))) if np.isfinite(errors).any() else None

    def tried(self, said: dict[Settings, Said], chosen: Settings) -> list[Tried]:
        return [
            Tried(settings, {o: self.later_error(o, own[o], settings.one_in) for o in own}, settings == chosen)
            for settings, own in said.items()
        ]

    def first_as_good_as_the_best(self, said: dict[Settings, Said]) -> Settings:
        """For every output, on the earlier history."""
        squares = self._earlier_squares(said)
        best = _mean_log_errors(squares).argmin()
        is_worse = np.zeros(len(said), bool)
        for own in squares:
            excess = own - own[best]
            by_chance = BY_CHANCE * excess.std(axis=1) / np.sqrt(excess.shape[1])
            is_worse |= excess.mean(axis=1) > np.maximum(((1 + AS_WELL) ** 2 - 1) * own[best].mean(), by_chance)
        return list(said)[is_worse.argmin()]

    def first_unless_beaten(self, said: dict[Settings, Said]) -> Settings:
        """Over all outputs, on the earlier history."""
        errors = _mean_log_errors(self._earlier_squares(said))
        return list(said)[errors.argmin() if errors.min() < errors[0] - np.log1p(WORTH_A_CHANGE) else 0]

    def greatest_gain(self, said: dict[Settings, Said]) -> float:
        """The share of the first trial's earlier error that the second removes, for the output that gains most."""
        return max(
            1 - np.sqrt(second.mean() / (first.mean() + 1e-200)) for first, second in self._earlier_squares(said)
        )

    def _earlier_squares(self, said: dict[Settings, Said]) -> list[Floats]:
        """For each output, the squared errors: (trials, results)."""
        squares = []
        for output, own in self._results.items():
            if own.can_choose:
                forecasts = np.array([each[output] for each in said.values()])
                errors = abs(np.where(np.isnan(forecasts), self._last_lab[output], forecasts) - own.values)
                errors = np.nan_to_num(errors[:, int(UNTRAINED_SHARE * own.earlier) : own.earlier])
                squares.append(np.minimum(errors, np.quantile(errors, TYPICAL, axis=1, method="lower").max()) ** 2)
        return squares


def _mean_log_errors(squares: list[Floats]) -> Floats:
    """By trial. In logarithms, outputs with different units count alike."""
    return np.mean([np.log(own.mean(axis=1) + 1e-200) / 2 for own in squares], axis=0)


def search(
    spec: ModelSpec, grid: Grid, spacing: int, results: dict[str, Results], trials: Trials, stage: Stages
) -> Search:
    """`spacing` is that of the readings."""
    judge = Judge(spec, results)
    configured = Settings.of(spec)
    with stage("checking the lab's times") as progress:
        timings = check_times(grid, spec, {output: own.without_suspects for output, own in results.items()})
        timings = _confirmed(timings, spec, judge, trials, progress)
    with stage("screening the tags") as progress:
        tags = {}
        for output, own in results.items():
            tags[output] = choose_tags(grid, spec, output, own.without_suspects, timings[output].shift or 0)
            progress(len(tags) / len(results))
    (as_configured,) = judge.tried(trials.run([configured], lambda _: None), configured)
    if not any(own.can_choose for own in results.values()):
        return Search(as_configured, configured, timings, tags, [], [])

    needed = _rounded_up(max(choice.memory for choice in tags.values()))
    start = replace(
        configured,
        shifts=_shifts(spec, timings),
        memory=needed if needed > ALIKE * spec.memory else spec.memory,
        # Forecasts between two readings say nothing new.
        every=max(spec.every, min(spacing, LONGEST_EVERY)) if spacing in ROUND_DURATIONS else spec.every,
    )
    with stage("trying sets of tags") as progress:
        sets = [replace(start, inputs=inputs) for inputs in _tag_sets(spec, grid, tags)]
        if start.shifts == configured.shifts and configured.inputs != sets[-1].inputs:
            sets.append(configured)
        by_tags = trials.run(sets, progress)
        smallest = judge.first_as_good_as_the_best(by_tags)
    with stage("trying memory and every") as progress:
        by_dynamics = trials.run(_dynamics(smallest, spec, needed, spacing), progress)
        chosen = judge.first_unless_beaten(by_dynamics)  # the configured memory comes first
    dynamics = sorted(judge.tried(by_dynamics, chosen), key=lambda run: (run.settings.every, run.settings.memory))
    return Search(as_configured, chosen, timings, tags, judge.tried(by_tags, smallest), dynamics)


def _confirmed(
    timings: dict[str, Timing], spec: ModelSpec, judge: Judge, trials: Trials, progress: Progress
) -> dict[str, Timing]:
    """Times that seem too early must make the engine clearly worse. Late ones need not: it takes them for dead time."""
    early = {output: timing for output, timing in timings.items() if (timing.shift or 0) > 0}
    if not early:
        return timings
    needed = {found.tag for timing in early.values() for found in timing.dead_times}
    needed |= {tag for output in spec.output.values() for tag in output.inputs or ()}
    as_given = replace(
        Settings.of(spec), inputs=tuple(tag for tag in spec.inputs if tag in needed) or tuple(spec.inputs)
    )
    shifted = replace(as_given, shifts=_shifts(spec, early))
    if judge.greatest_gain(trials.run([as_given, shifted], progress)) >= SHIFT_GAIN:
        return timings
    finding = "No shift is clear. Some tags move after the sample, but later times do not make the forecasts better."
    return timings | {output: replace(timing, shift=None, finding=finding) for output, timing in early.items()}


def _shifts(spec: ModelSpec, timings: dict[str, Timing]) -> tuple[int, ...]:
    added = {output: timing.shift or 0 for output, timing in timings.items()}
    return tuple(spec.of_output(output).lab_shift + added.get(output, 0) for output in spec.outputs)


def _tag_sets(spec: ModelSpec, grid: Grid, tags: dict[str, TagChoice]) -> list[tuple[str, ...]]:
    """The smallest first. With no evidence for any tag there is none for dropping one."""
    chosen = {tag.name for choice in tags.values() for tag in choice.chosen}
    if not chosen:
        return [tuple(grid.inputs)]
    # What the engineer has said about an input stands.
    chosen |= {name for name, given in spec.input.items() if given.required or given.gain is not None}
    for output, choice in tags.items():
        settings = spec.of_output(output)
        chosen |= set(grid.categories if isinstance(settings.spec, dict) else ())
        chosen |= set(settings.inputs or () if not choice.chosen else ())
    places: dict[str, int] = {}
    for choice in tags.values():
        places |= {name: min(place, places.get(name, place)) for place, name in enumerate(choice.runners_up)}
    varying = dict.fromkeys(signal.input for signal in grid.signals)
    others = sorted((name for name in varying if name not in chosen), key=lambda name: places.get(name, np.inf))
    kept = [{*chosen, *others[:more]} for more in (0, FEW_MORE, max(FEW_MORE, MANY - len(chosen)))]
    return list(dict.fromkeys(tuple(name for name in spec.inputs if name in names) for names in kept))


def _dynamics(settings: Settings, spec: ModelSpec, needed: int, spacing: int) -> list[Settings]:
    memories = [spec.memory, settings.memory, needed, _rounded_up(spec.memory // 4), _rounded_up(2 * spec.memory)]
    memories = _unlike(memories, least=2 * settings.every)[:MOST_MEMORIES]
    finer = max(spacing, _rounded_up(settings.every // (EVERY_FACTOR + 1)))
    coarser = _rounded_up(EVERY_FACTOR * settings.every)
    everies = [finer] * (finer < settings.every) + [coarser] * (2 * coarser <= settings.memory)
    return [replace(settings, memory=memory) for memory in memories] + [replace(settings, every=e) for e in everies]


def _unlike(durations: Sequence[int], least: int) -> list[int]:
    """The first always stays."""
    kept = [durations[0]]
    for duration in durations[1:]:
        if duration >= least and all(max(duration / other, other / duration) > ALIKE for other in kept if other):
            kept.append(duration)
    return kept


def _rounded_up(duration: int) -> int:
    return next((round_one for round_one in ROUND_DURATIONS if round_one >= duration), duration)
