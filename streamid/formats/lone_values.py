"""A short cut for the commonest message: one good number, on a topic that the JSON reader has already named."""

from array import array
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from streamid.engine.records import PLAIN, ReadingBuffer
from streamid.formats.sink import Sink
from streamid.values.times import SECOND, micros

_Stamp = Annotated[int, Meta(gt=0)] | Annotated[float, Meta(gt=0)] | Annotated[str, Meta(min_length=1)] | UnsetType
_LONGEST = 1024
_WHOLE_SECOND = slice(len("2027-01-15T08:00:00"))
_UNUSED_SLOTS = 2**15


class _Lone(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """Anything that does not fit this exactly is left to the reader."""

    value: float
    time: _Stamp = UNSET
    timestamp: _Stamp = UNSET
    timestamp_ms: _Stamp = UNSET
    ts: _Stamp = UNSET
    quality: Literal["good", "Good", "GOOD", 192] = "good"


class _Described(_Lone, forbid_unknown_fields=True, gc=False):
    unit: str = ""
    tagName: str = ""


_Decode = Callable[[bytes], Any]
_decode_plain: _Decode = msgspec.json.Decoder(float | _Lone).decode
_decode_described: _Decode = msgspec.json.Decoder(float | _Described).decode
_UNUSED = (0, None, _decode_described)


def _decoder_for(name: str, unit: str) -> _Decode:
    """It refuses another name or unit, which the reader must see."""

    def decode(payload: bytes) -> Any:
        lone = _decode_described(payload)
        if type(lone) is not float and (lone.tagName != name or lone.unit != unit):
            raise ValueError
        return lone

    return decode if name or unit else _decode_plain


class LoneValues:
    """Reads such messages straight into the buffer, and hands every other back."""

    def __init__(self, buffer: ReadingBuffer) -> None:
        self._buffer = buffer
        self._known: dict[bytes, tuple[int, Sink, _Decode]] = {}
        self._topic_of: dict[int, bytes] = {}
        self._unused = array("q", bytes(8 * _UNUSED_SLOTS))  # topics' hashes, in a table that cannot grow
        self.passed_over = 0  # messages on such topics

    def ignore(self, topic: bytes) -> None:
        self._unused[hash(topic) % _UNUSED_SLOTS] = hash(topic)

    def remember(self, topic: bytes, payload: bytes, position: int, sink: Sink) -> None:
        """Later messages take the short cut if they have this one's name and unit."""
        try:
            lone = _decode_described(payload)
        except ValueError:
            return
        name, unit = ("", "") if type(lone) is float else (lone.tagName, lone.unit)
        if unit in ("", sink.spelling(position).unit):
            self._known[topic] = position, sink, _decoder_for(name, unit)
            self._topic_of[position] = topic

    def forget(self, positions: set[int]) -> None:
        """Another topic may have written these tags, and the reader must see whether two take turns."""
        if self._topic_of:
            for position in positions & self._topic_of.keys():
                self._known.pop(self._topic_of.pop(position), None)

    def read(
        self, topics: list[bytes], payloads: list[bytes], now: int, otherwise: Callable[[bytes, bytes], None]
    ) -> None:
        known = self._known.get
        unused = self._unused
        cells = self._buffer.cells
        read_iso = datetime.fromisoformat
        last_stamp = last_sink = time = None
        second = None  # how the last stamp in UTC began
        second_start = 0
        for topic, payload in zip(topics, payloads, strict=True):
            route = known(topic)
            if len(payload) > _LONGEST or (route is None and unused[hash(topic) % _UNUSED_SLOTS] != hash(topic)):
                otherwise(topic, payload)
                continue
            position, sink, decode = route or _UNUSED
            try:
                lone = decode(payload)
            except ValueError:
                otherwise(topic, payload)
                continue
            if sink is None:
                self.passed_over += 1
                continue
            if type(lone) is float:
                cells += (position, now, lone, PLAIN)
                continue
            if sink is not last_sink:
                last_sink = sink
                last_stamp = second = None
            stamp = lone.time or lone.timestamp or lone.timestamp_ms or lone.ts
            if stamp != last_stamp:
                last_stamp = stamp
                # The commonest stamp, without the calls that all others need.
                try:
                    if type(stamp) is str and stamp[_WHOLE_SECOND] == second and stamp[-1] == "Z":
                        time = second_start + read_iso(stamp).microsecond
                    elif type(stamp) is str and stamp[-1] == "Z" and stamp[0] == "2" and not sink.ignores_stamps:
                        time = micros(read_iso(stamp))
                        second = stamp[_WHOLE_SECOND]
                        second_start = time - time % SECOND
                    else:
                        time = now if stamp is UNSET else sink.time_of(stamp, now)
                except (TypeError, ValueError):
                    time = None
            if time is None:
                otherwise(topic, payload)
            else:
                cells += (position, time, lone.value, PLAIN)
