"""Lab results that arrive as ordinary tags, as from an analyser or a LIMS behind a DCS.

Such a tag holds its value and is published again and again, so a result is a change. The value, its sampling time and
the trigger may change in separate messages, so a change that is incomplete waits a little for the rest.

A trigger is a pulse or a counter. Any change marks a result, but for a fall to zero, which can be three things:
the end of a pulse (no result), a counter that wraps (a result), or a counter that is reset (one only if the value or
the sampling time changes with it).
"""

import math
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal, cast

import msgspec
import numpy as np

from streamid.config.plant import OutputSpec
from streamid.engine.records import HISTORICAL, Lab, Readings, Times
from streamid.errors import InputError
from streamid.values.labels import is_label
from streamid.values.times import FOREVER, MINUTE, parse_time

PATIENCE = MINUTE  # for the rest of an incomplete change
_COUNTER_TOPS = frozenset({-1} | {2**bits - 1 for bits in range(2, 33)} | {10**digits - 1 for digits in range(1, 10)})


class Held(msgspec.Struct):
    """What the tags hold, and which of them changed since the last result."""

    value: tuple[float, str] | None = None  # with its qualifier
    sampled_at: int | None = None
    trigger: float | None = None
    stamps: dict[str, int] = {}  # of the newest reading of each part
    changed: dict[str, int] = {}
    deadline: int = FOREVER
    rose_from_zero: bool = False  # the trigger did, at its last change
    may_be_reset: bool = False  # the trigger's change in `changed` is a counter's fall from below its top


@dataclass
class LabTag:
    """Turns the readings of one output's tags into labs."""

    model: str
    output: str
    settings: OutputSpec
    every: int
    zone: tzinfo | None
    held: Held

    def number_tags(self, positions: dict[str, int]) -> None:
        tags = {
            "value": self.settings.tag,
            "sampled_at": self.settings.sampled_at_tag,
            "trigger": self.settings.trigger_tag,
        }
        self._parts = {positions[tag]: part for part, tag in tags.items() if tag is not None}

    def scan(self, readings: Readings, heard: Times, end: int) -> list[Lab]:
        labs = []
        held = self.held
        for i in np.flatnonzero(np.isin(readings.tag, list(self._parts))).tolist():
            part = self._parts[int(readings.tag[i])]
            stamp = int(readings.time[i])
            clock = int(heard[i])
            if clock > held.deadline:
                labs += self._close(held.deadline)
            content = self._content(part, float(readings.value[i]), readings.labels, clock)
            if content is not None and stamp >= held.stamps.get(part, stamp) and readings.kind[i] != HISTORICAL:
                labs += self._take(part, content, stamp, clock)
        if end > held.deadline:
            labs += self._close(held.deadline)
        return labs

    def _take(self, part: str, content: object, stamp: int, clock: int) -> list[Lab]:
        held = self.held
        held.stamps[part] = stamp
        before = getattr(held, part)
        if content == before:
            return []
        falls_to_zero = part == "trigger" and content == 0
        ends_a_pulse = falls_to_zero and (held.rose_from_zero or before in (None, 1))
        labs = []
        if part in held.changed and not ends_a_pulse:  # the next result is here before this one was complete
            labs += self._close(clock)
        setattr(held, part, content)
        if part == "trigger":
            held.rose_from_zero = before == 0
        # With no sampling time of its own, nobody knows how old the first value is.
        if not ends_a_pulse and (before is not None or self.settings.sampled_at_tag):
            held.changed[part] = stamp
            held.deadline = min(held.deadline, clock + PATIENCE)
            if part == "trigger":
                held.may_be_reset = falls_to_zero and before not in _COUNTER_TOPS
        if len(held.changed) == len(self._parts):
            labs += self._close(clock)
        return labs

    def _content(self, part: str, value: float, labels: dict[float, str], clock: int) -> object:
        """None if the reading is of no use."""
        if math.isnan(value):
            return None
        if part == "trigger":
            return value
        text = labels.get(value, "") if is_label(value) else None
        try:
            if part == "sampled_at":
                return parse_time(value if text is None else text, self.zone, clock) or None
            if text is None:
                return value, ""
            return (float(text[1:]), text[:1]) if text.startswith(("<", ">")) else None
        except (InputError, ValueError):
            return None

    def _close(self, clock: int) -> list[Lab]:
        held = self.held
        changed = held.changed
        held.deadline = FOREVER
        if self.settings.trigger_tag and "trigger" not in changed:
            return []
        held.changed = {}
        if held.may_be_reset and changed.keys() == {"trigger"}:
            return []
        delay = self.settings.lab_delay
        sampled_at = held.sampled_at if delay is None else changed.get("trigger", changed.get("value", 0)) - delay
        if held.value is None or sampled_at is None:
            return []
        shift = self.settings.lab_shift
        reported_at = -(-max(clock, sampled_at + shift) // self.every) * self.every  # the first tick that can use it
        value, sign = held.value
        qualifier = cast(Literal["", "<", ">"], sign)
        return [Lab(self.model, self.output, None, sampled_at, value, qualifier, shift=shift, reported_at=reported_at)]
