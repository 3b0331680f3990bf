"""The fast way in: QoS 0 messages are cut from large reads, and paho sees only the other packets.

paho makes three system calls and a dozen objects per message, which is most of what a subscriber spends.
"""

import socket
import ssl
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from paho.mqtt.client import Client, MQTTv5

from streamid.formats.errors import LARGEST_PAYLOAD

OnBatch = Callable[[list[bytes], list[bytes]], None]  # topics and their payloads

READ_SIZE = 256 * 1024
PAUSE = 0.01  # between the reads of a steady stream, so that each brings many messages
_WORTH_A_READ = 64 * 1024
# Of a longer packet only this much is kept, which is enough for the decoder to refuse it.
_LONGEST_KEPT = LARGEST_PAYLOAD + 2**20


class IntakeClient(Client):
    """Hands live QoS 0 messages to `on_batch`, and all others to `on_message`, in the order in which they came."""

    on_batch: OnBatch | None = None

    def obey(self, most_in_flight: int, keepalive: int | None) -> None:
        """Takes the broker's terms from its CONNACK. paho's own setters refuse once it is connected."""
        self._max_inflight_messages = most_in_flight
        if keepalive:
            self._keepalive = keepalive

    def _create_socket(self) -> Any:
        stream = super()._create_socket()
        return stream if self.on_batch is None else CuttingSocket(stream, self.on_batch, self.protocol == MQTTv5)


def load_cutter() -> ModuleType:
    """Loads its kernel too, or compiles it. A command that only sends a result never pays for Numba."""
    from streamid.live.mqtt import packets

    packets.cut_run(b"", 0, False, _LONGEST_KEPT)
    return packets


class CuttingSocket:
    """A socket from whose stream the live QoS 0 PUBLISH packets have been taken out."""

    def __init__(self, stream: Any, on_batch: OnBatch, has_properties: bool, pause: float = PAUSE) -> None:
        self._packets = load_cutter()
        self._socket, self._on_batch, self._has_properties, self._pause = stream, on_batch, has_properties, pause
        self._gives_all_at_once = type(stream) is socket.socket  # TLS and websockets give a record at a time
        self._data, self._start = b"", 0
        self._chunks: list[bytes] = []  # read after `_data`, and joined to it once the packet is whole
        self._lacking = 1  # bytes to read before there is more to cut
        self._passing = 0  # what remains of a packet that is paho's
        self._skipping = 0
        self._next_read = 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    def pending(self) -> int:
        """Tells paho not to wait for the network."""
        if self._start < len(self._data) and (self._passing or self._lacking <= 0):
            return 1
        return self._socket.pending() if hasattr(self._socket, "pending") else 0

    def recv(self, size: int) -> bytes:
        if not self._passing:
            if self._lacking > 0 and not self._read():
                return b""
            if self._lacking <= 0:
                self._cut()
            if not self._passing:
                raise BlockingIOError
        size = min(size, self._passing)
        if self._start < len(self._data):
            part = self._data[self._start : self._start + size]
            self._start += len(part)
        else:
            part = self._socket.recv(size)
        self._passing -= len(part)
        self._lacking = int(self._start == len(self._data))
        return part

    def _read(self) -> bool:
        """Takes what has come. False once the broker has closed the connection."""
        if (wait := self._next_read - time.monotonic()) > 0:
            time.sleep(wait)
        total = 0
        while total < (1 if self._gives_all_at_once else READ_SIZE):
            try:
                chunk = self._socket.recv(READ_SIZE)
            except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError, ConnectionError):
                if total:
                    break
                raise
            if not chunk:
                break
            total += len(chunk)
            skipped = min(self._skipping, len(chunk))
            self._skipping -= skipped
            self._lacking -= len(chunk) - skipped
            if skipped < len(chunk):
                self._chunks.append(chunk[skipped:])
        self._next_read = time.monotonic() + (self._pause if total < _WORTH_A_READ else 0)
        if self._lacking <= 0:
            self._data, self._start = b"".join([self._data[self._start :], *self._chunks]), 0
            self._chunks.clear()
        return total > 0

    def _cut(self) -> None:
        topics, payloads, start, stop = self._packets.cut_run(
            self._data, self._start, self._has_properties, _LONGEST_KEPT
        )
        end = len(self._data)
        self._start = min(start, end)
        self._lacking = 1
        if start > end:
            self._skipping = start - end
        elif stop and self._data[start] == self._packets.LIVE_PUBLISH:
            self._lacking = min(stop, start + _LONGEST_KEPT) - end
        elif stop:
            self._passing = stop - start
        if topics:
            if self._passing:
                self._next_read = 0.0
            self._on_batch(topics, payloads)
        else:
            self._next_read = 0.0  # nothing is gained by making acknowledgements wait
