"""Checks each tag against its own past, since many have no other tag that could vouch for them.

Two things break a habit. A *step* is a move far larger than any that the tag has made, while no other tag makes one:
its meter may have been re-ranged. A *calm* is a stay within a narrow band for far longer than ever before, although
the readings still jitter: its line may be plugged. There are several bands, since the jitter may be the tag's usual
noise. A tag leaves a band of width b after a mean time τ, so by the law of diffusion a calm of length t hides a move of
about b·√(t/τ).

Either may be real. So the reading stands, and is in doubt until the labs have confirmed it.
"""

from typing import Any

import numpy as np
from numba import njit

from streamid.config.plant import ModelSpec
from streamid.models.contract import Flags, Floats

BANDS = (2.0, 4.0, 8.0)  # in usual moves from tick to tick. White noise needs about five
FEWEST_MOVES = 200  # before a tag is judged
MOVES_REMEMBERED = 2000
STEP = 2.0  # times its largest move
FEWEST_STAYS = 30  # in a band
CALM = 1.5  # times its longest stay
JITTERING = 0.5  # the share of a stay's ticks in which the reading changes. `faults.py` judges a flat one
ACCEPTED_CALM = 4  # times as long as the one that labs have confirmed: so long a stay is normal from then on

_BY_BAND = (len(BANDS),)
_STATE = np.dtype(
    [
        ("value", "f8"),
        ("age", "i8"),  # of that value, in ticks; 0 if there is none
        ("moves", "i8"),
        ("usual_move", "f8"),
        ("largest_move", "f8"),
        ("step", "f8"),  # the sum of the steps that are in doubt
        ("low", "f8", _BY_BAND),  # this and the next three describe the present stay
        ("high", "f8", _BY_BAND),
        ("length", "i8", _BY_BAND),
        ("changes", "i8", _BY_BAND),
        ("stays", "i8", _BY_BAND),
        ("mean_length", "f8", _BY_BAND),
        ("longest", "i8", _BY_BAND),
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

    @property
    def is_in_doubt(self) -> Flags:
        return self._state["doubt"] > 0

    def check(self, readings: Floats, is_armed: bool, is_replaced: Flags, scales: Floats, doubts: Floats) -> None:
        """Raises `doubts` where a habit is broken. `scales` are the tags' standard deviations; the rest is by tick."""
        _check(self._state, readings, is_armed, is_replaced, scales, doubts)

    def accept(self) -> None:
        _accept(self._state)

    def save(self) -> dict[str, bytes]:
        return {key: row.tobytes() for key, row in zip(self._keys, self._state.astype(_STORED), strict=True)}


@njit(cache=True, error_model="numpy")
def _check(state: Any, readings: Floats, is_armed: bool, is_replaced: Flags, scales: Floats, doubts: Floats) -> None:
    for tick in range(len(readings)):
        steps = 0
        for column in range(len(state)):
            steps += _is_step(state[column], readings[tick, column])
        for column in range(len(state)):
            tag = state[column]
            value = readings[tick, column]
            if np.isnan(value):
                tag.age += tag.age > 0
                tag.doubt = 0.0
                continue
            move = value - tag.value if tag.age else 0.0
            if is_armed and steps == 1 and _is_step(tag, value):
                tag.step += move
            elif move:
                _learn_move(tag, abs(move) / np.sqrt(tag.age))
            if abs(tag.step) <= tag.largest_move or is_replaced[tick, column]:  # it is back, or others speak for it
                tag.step = 0.0
            tag.value = value
            tag.age = 1
            hidden = min(_follow_stays(tag, value, move != 0), 2 * scales[column])
            tag.doubt = max(abs(tag.step), hidden) if is_armed and not is_replaced[tick, column] else 0.0
            doubts[tick, column] = max(doubts[tick, column], tag.doubt)


@njit(cache=True, inline="always")
def _is_step(tag: Any, value: float) -> bool:
    return tag.moves >= FEWEST_MOVES and (value - tag.value) ** 2 > (STEP * tag.largest_move) ** 2 * tag.age


@njit(cache=True, inline="always")
def _learn_move(tag: Any, move: float) -> None:
    tag.moves += 1
    tag.largest_move = max(tag.largest_move, move)
    if not tag.doubt:
        tag.usual_move += (move - tag.usual_move) / min(tag.moves, MOVES_REMEMBERED)


@njit(cache=True, inline="always")
def _follow_stays(tag: Any, value: float, has_changed: bool) -> float:
    """Returns how far a calm may have hidden the truth, or 0."""
    hidden = 0.0
    for band in range(len(BANDS)):
        width = BANDS[band] * tag.usual_move
        tag.low[band] = min(tag.low[band], value)
        tag.high[band] = max(tag.high[band], value)
        tag.length[band] += 1
        tag.changes[band] += has_changed
        if tag.high[band] - tag.low[band] > width:
            _end_stay(tag, band, value)
        elif _is_calm(tag, band) and abs(value) > width:  # near zero, it is shut off
            hidden = max(hidden, width * np.sqrt(tag.length[band] / tag.mean_length[band]))
    return hidden


@njit(cache=True, inline="always")
def _is_calm(tag: Any, band: int) -> bool:
    is_overlong = tag.stays[band] >= FEWEST_STAYS and tag.length[band] > CALM * tag.longest[band]
    return is_overlong and tag.moves >= FEWEST_MOVES and tag.changes[band] > JITTERING * tag.length[band]


@njit(cache=True, inline="always")
def _end_stay(tag: Any, band: int, value: float) -> None:
    if tag.changes[band] > JITTERING * tag.length[band]:
        # One plugged line must not blunt the alarm.
        length = min(tag.length[band], 2 * tag.longest[band]) if _is_calm(tag, band) else tag.length[band]
        tag.stays[band] += 1
        tag.mean_length[band] += (length - tag.mean_length[band]) / min(tag.stays[band], MOVES_REMEMBERED)
        tag.longest[band] = max(tag.longest[band], length)
    tag.low[band] = value
    tag.high[band] = value
    tag.length[band] = 0
    tag.changes[band] = 0


@njit(cache=True)
def _accept(state: Any) -> None:
    for tag in state:
        tag.largest_move = max(tag.largest_move, abs(tag.step))
        tag.step = 0.0
        tag.doubt = 0.0
        for band in range(len(BANDS)):
            if _is_calm(tag, band):
                tag.longest[band] = ACCEPTED_CALM * tag.length[band]
