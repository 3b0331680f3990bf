"""Cuts the topics and payloads out of a run of MQTT PUBLISH packets, with no Python step for each.

A kernel cannot make `bytes` objects quickly. So it writes them out as one MessagePack array, and msgspec makes them.
"""

from typing import NamedTuple

import msgspec
import numpy as np
from numba import njit
from numpy.typing import NDArray

LIVE_PUBLISH = 0x30  # at QoS 0, and not retained
_ARRAY = 0xDD  # in MessagePack, each is followed by a length of four bytes
_BYTES = 0xC6
_HEADER = 5
_MOST_GROWTH = 3  # the shortest packet has four bytes, and becomes two headers

Bytes = NDArray[np.uint8]


class Cut(NamedTuple):
    """The messages of a run, and where the packet after it lies."""

    topics: list[bytes]
    payloads: list[bytes]
    start: int  # beyond the data, if the last message was cut short
    stop: int  # 0 if the data ends before that packet's length does


def cut_run(data: bytes, start: int, has_properties: bool, longest: int) -> Cut:
    """Up to a packet of another kind, or one that is not whole. `longest` bytes of a packet count as the whole."""
    packed, start, stop = _repack(np.frombuffer(data, np.uint8), start, has_properties, longest)
    parts = msgspec.msgpack.decode(packed)
    return Cut(parts[::2], parts[1::2], start, stop)


@njit(cache=True)
def _repack(data: Bytes, start: int, has_properties: bool, longest: int) -> tuple[Bytes, int, int]:
    has_run = start < len(data) and data[start] == LIVE_PUBLISH
    packed = np.empty(_HEADER + has_run * _MOST_GROWTH * (len(data) - start), np.uint8)
    filled = _HEADER
    count = 0
    while True:
        size, body = _variable_integer(data, start + 1)
        stop = body + size if body else 0
        if not stop or data[start] != LIVE_PUBLISH or min(stop, start + longest) > len(data):
            break
        end = min(stop, len(data))
        topic = body + 2
        topic_end = topic + data[body] * 256 + data[body + 1] if topic <= end else topic
        payload = topic_end
        if has_properties:
            size, properties = _variable_integer(data, topic_end)
            payload = properties + size
        if not topic_end <= payload <= end:
            raise ConnectionError("the broker sent a malformed packet")
        filled = _put_bytes(packed, filled, data[topic:topic_end])
        filled = _put_bytes(packed, filled, data[payload:end])
        count += 2
        start = stop
    _put_header(packed, 0, _ARRAY, count)
    return packed[:filled], start, stop


@njit(cache=True, inline="always")
def _variable_integer(data: Bytes, start: int) -> tuple[int, int]:
    """Its value, and where it ends. Both are 0 if the data ends first."""
    value = 0
    for place in range(4):
        if start + place >= len(data):
            return 0, 0
        value |= (data[start + place] & 127) << (7 * place)
        if data[start + place] < 128:
            return value, start + place + 1
    raise ConnectionError("the broker sent a malformed packet")


@njit(cache=True, inline="always")
def _put_header(packed: Bytes, at: int, kind: int, length: int) -> None:
    packed[at] = kind
    for place in range(1, _HEADER):
        packed[at + place] = (length >> 8 * (_HEADER - 1 - place)) & 255


@njit(cache=True, inline="always")
def _put_bytes(packed: Bytes, at: int, part: Bytes) -> int:
    _put_header(packed, at, _BYTES, len(part))
    target = packed[at + _HEADER :]
    for place in range(len(part)):
        target[place] = part[place]
    return at + _HEADER + len(part)
