"""Checks each tag against its own past, since many have no other tag that could vouch for them.

Two things break a habit. A *step* is a move far larger than any that the tag has made, which the other tags' moves do
not explain: its meter may have been re-ranged. A *calm* is a stay within a narrow band for far longer than ever before,
although the readings still jitter: its line may be plugged. There are several bands, since the jitter may be the tag's
usual noise. A tag leaves a band of width b after a mean time τ, so by the law of diffusion a calm of length t hides a
move of about b·√(t/τ).

Either may be real. So the reading stands, and is in doubt until the labs have confirmed it. A calm that they
refute is a frozen tag. Their verdict on a calm lapses in time, so that neither mistake can last.
"""

from typing import Any

import numpy as np
from numba import njit

from streamid.config.plant import ModelSpec
from streamid.engine.inputs.relations import Fit
from streamid.engine.records import Times
from streamid.models.contract import Flags, Floats

BANDS = (0.5, 1.0, 2.0, 4.0, 8.0)  # in usual moves from tick to tick. White noise needs about five
FEWEST_MOVES = 200  # before a tag is judged
MOVES_REMEMBERED = 2000
STEP = 2.0  # times its largest move
FIRST_MOVES = 30  # these may hold a stop of the plant, so only their geometric mean counts
FIRST_LARGEST = 6.0  # times that mean, as for a normal distribution
MOST_GROWTH = 1.25  # of the largest move, at a time, so that one stop does not blunt the alarm
FADE = 1e-4  # of the largest move, at each move
GROWTH_PER_STEP = 1.05  # unless most tags step with it, so that frequent steps soon become its moves
WORKING_RANGE = 4.0  # standard deviations. A step from or to a value nearer zero is a start or a stop
EXPLAINED = 0.5  # of a step, by the other tags' moves
HABITUAL_STEPS = 3  # confirmed ones: a fault and its repair are only two
FEWEST_STAYS = 30  # in a band
CALM = 1.5  # times its longest stay
JITTERING = 0.5  # of the tag's usual rate of changes. `tags/rests.py` judges a stay with fewer
VERDICT_LASTS = 3  # times the calm's length so far
CONFIRMED = 1
REFUTED = -1

_BY_BAND = (len(BANDS),)
_STATE = np.dtype(
    [
        ("may_rest", "i8"),  # it has its own `frozen_after`
        ("value", "f8"),
        ("changed_at", "i8"),  # the row in which it came. A move counts for less the longer it may have taken
        ("ticks", "i8"),
        ("change_rate", "f8"),  # the share of them in which it changes
        ("moves", "i8"),
        ("usual_move", "f8"),
        ("largest_move", "f8"),
        ("step", "f8"),  # the sum of the steps that are in doubt
        ("confirmed_steps", "i8"),
        ("low", "f8", _BY_BAND),  # this and the next three describe the present stay
        ("high", "f8", _BY_BAND),
        ("length", "i8", _BY_BAND),
        ("changes", "i8", _BY_BAND),
        ("stays", "i8", _BY_BAND),
        ("mean_length", "f8", _BY_BAND),
        ("longest", "i8", _BY_BAND),
        ("calm", "i8"),  # the length of the present one, or 0
        ("verdict", "i8"),  # of the labs on it: CONFIRMED, REFUTED or 0
        ("verdict_until", "i8"),  # a length
        ("doubt", "f8"),  # by how much its newest reading may be off
    ]
)
_STORED = _STATE.newbyteorder("<")


class Habits:
    """Of one model's tags."""

    def __init__(self, spec: ModelSpec, tags: list[str], saved: dict[str, bytes]) -> None:
        self._state = np.zeros(len(tags), _STATE)
        self._keys = [f"{spec.every} {tag}" for tag in tags]  # with another `every`, the moves are others
        for column, tag in enumerate(tags):
            if stored := saved.get(self._keys[column], saved.get(f"{spec.every} {spec.of_input(tag).was}")):
                self._state[column] = np.frombuffer(stored, _STORED)[0]
            self._state["may_rest"][column] = spec.of_input(tag).frozen_after is not None

    @property
    def is_in_doubt(self) -> Flags:
        return self._state["doubt"] > 0

    def check(
        self, rows: Times, readings: Floats, is_armed: bool, is_replaced: Flags, fit: Fit, doubts: Floats
    ) -> Flags:
        """Raises `doubts` where a habit is broken, and returns where a tag is frozen. The arrays are by tick."""
        return _check(self._state, rows, readings, is_armed, is_replaced, fit, doubts)

    def accept(self) -> None:
        """Labs have confirmed the readings."""
        state = self._state
        state["confirmed_steps"] += state["step"] != 0
        habitual = abs(state["step"]) * (state["confirmed_steps"] >= HABITUAL_STEPS)
        state["largest_move"] = np.maximum(state["largest_move"], habitual)
        self._pass_verdict(CONFIRMED)
        state["step"] = 0.0
        state["doubt"] = 0.0

    def refute(self) -> None:
        """A lab has missed the forecast from the readings by far, and by no more than their doubt allowed for."""
        if np.count_nonzero(self._state["calm"]) <= max(1, len(self._state) / 2):  # else the plant is at rest
            self._pass_verdict(REFUTED)

    def reopen(self) -> None:
        """A lab has missed by far, so a calm that was confirmed is in doubt again."""
        self._state["verdict"][self._state["verdict"] == CONFIRMED] = 0

    def save(self) -> dict[str, bytes]:
        return {key: row.tobytes() for key, row in zip(self._keys, self._state.astype(_STORED), strict=True)}

    def _pass_verdict(self, verdict: int) -> None:
        is_open = self.is_in_doubt & (self._state["calm"] > 0)
        self._state["verdict"][is_open] = verdict
        self._state["verdict_until"][is_open] = (1 + VERDICT_LASTS) * self._state["calm"][is_open]


@njit(cache=True, error_model="numpy")
def _check(
    state: Any, rows: Times, readings: Floats, is_armed: bool, is_replaced: Flags, fit: Fit, doubts: Floats
) -> Flags:
    is_frozen = np.zeros(readings.shape, np.bool_)
    is_suspect = np.zeros(len(state), np.bool_)
    for tick in range(len(readings)):
        steps = 0
        for column in range(len(state)):
            steps += _is_step(state[column], rows[tick], readings[tick, column])
        is_local = 0 < steps <= max(1, len(state) / 2)  # else the whole plant has moved
        for column in range(len(state)):
            is_step = steps > 0 and _is_step(state[column], rows[tick], readings[tick, column])
            is_suspect[column] = is_step and _is_suspect(state, readings[tick], column, is_local, fit)
        for column in range(len(state)):
            tag = state[column]
            value = readings[tick, column]
            if np.isnan(value):
                tag.doubt = 0.0
                continue
            is_judged = is_armed and not is_replaced[tick, column]
            has_changed = tag.ticks > 0 and value != tag.value
            _follow_moves(tag, rows[tick], value, has_changed, is_local, is_judged and is_suspect[column])
            tag.step *= is_judged
            hidden = min(_follow_stays(tag, value, has_changed), 2 * fit.scale[column])
            if not 0 < tag.calm <= tag.verdict_until:
                tag.verdict = 0
            tag.doubt = max(abs(tag.step), 0.0 if tag.verdict else hidden) * is_judged
            doubts[tick, column] = max(doubts[tick, column], tag.doubt)
            is_frozen[tick, column] = is_judged and tag.verdict == REFUTED
    return is_frozen


@njit(cache=True, inline="always")
def _is_step(tag: Any, row: int, value: float) -> bool:
    is_large = (value - tag.value) ** 2 > (STEP * tag.largest_move) ** 2 * max(row - tag.changed_at, 1)
    return is_large and tag.moves >= FEWEST_MOVES


@njit(cache=True, error_model="numpy")
def _is_suspect(state: Any, readings: Floats, column: int, is_local: bool, fit: Fit) -> bool:
    """Whether this tag's step changes its doubt. One that takes an earlier step back always does."""
    tag = state[column]
    step = readings[column] - tag.value
    least = min(abs(tag.value), abs(readings[column]))
    is_a_start_or_stop = least < abs(fit.centre[column]) - WORKING_RANGE * fit.scale[column]
    if step * tag.step < 0 and (abs(tag.step + step) < abs(tag.step) or not is_a_start_or_stop):
        return True
    implied = 0.0  # by the other tags' moves, as in `relations.py`
    for other in range(len(state)):
        if other != column and fit.scale[other] > 0 and not np.isnan(readings[other]):
            implied -= fit.precision[column, other] * (readings[other] - state[other].value) / fit.scale[other]
    implied *= fit.scale[column] / fit.precision[column, column]
    return is_local and not is_a_start_or_stop and implied / step <= EXPLAINED


@njit(cache=True, inline="always")
def _follow_moves(tag: Any, row: int, value: float, has_changed: bool, is_local: bool, is_suspect: bool) -> None:
    if _is_step(tag, row, value):
        if is_local:
            tag.largest_move *= GROWTH_PER_STEP
        if is_suspect:
            tag.step += value - tag.value
    elif has_changed:
        move = abs(value - tag.value) / np.sqrt(max(row - tag.changed_at, 1))
        tag.moves += 1
        if tag.moves <= FIRST_MOVES:
            tag.usual_move = move ** (1 / tag.moves) * tag.usual_move ** (1 - 1 / tag.moves)
            tag.largest_move = FIRST_LARGEST * tag.usual_move
        elif not tag.calm:
            move = min(move, MOST_GROWTH * tag.largest_move)
            tag.largest_move = max(tag.largest_move * (1 - FADE), move)
            tag.usual_move += (move - tag.usual_move) / min(tag.moves, MOVES_REMEMBERED)
    if abs(tag.step) <= tag.largest_move:  # it is back
        tag.step = 0.0
    if has_changed or not tag.ticks:
        tag.changed_at = row
    tag.ticks += 1
    tag.change_rate += (has_changed - tag.change_rate) / min(tag.ticks, MOVES_REMEMBERED)
    tag.value = value


@njit(cache=True, inline="always")
def _follow_stays(tag: Any, value: float, has_changed: bool) -> float:
    """Returns how far a calm may have hidden the truth, or 0."""
    hidden = 0.0
    tag.calm = 0
    for band in range(len(BANDS)):
        width = BANDS[band] * tag.usual_move
        tag.low[band] = min(tag.low[band], value)
        tag.high[band] = max(tag.high[band], value)
        tag.length[band] += 1
        tag.changes[band] += has_changed
        length = tag.length[band]
        is_jittering = tag.changes[band] > JITTERING * tag.change_rate * length
        is_known = tag.stays[band] >= FEWEST_STAYS and tag.moves >= FEWEST_MOVES and not tag.may_rest
        is_calm = is_jittering and is_known and length > CALM * tag.longest[band]
        if tag.high[band] - tag.low[band] > width:
            if is_jittering:  # one plugged line must not blunt the alarm
                _learn_stay(
                    tag, band, int(CALM * tag.longest[band]) if is_calm and tag.verdict != CONFIRMED else length
                )
            tag.low[band] = value
            tag.high[band] = value
            tag.length[band] = 0
            tag.changes[band] = 0
        elif is_calm and abs(value) > width:  # near zero, it is shut off
            hidden = max(hidden, width * np.sqrt(length / tag.mean_length[band]))
            tag.calm = max(tag.calm, length)
    return hidden


@njit(cache=True, inline="always")
def _learn_stay(tag: Any, band: int, length: int) -> None:
    tag.stays[band] += 1
    tag.mean_length[band] += (length - tag.mean_length[band]) / min(tag.stays[band], MOVES_REMEMBERED)
    tag.longest[band] = max(tag.longest[band], length)
