"""What is waiting to be published. It is bounded, and a QoS 1 message outlasts a lost connection."""

import time
from collections import OrderedDict, deque
from collections.abc import Hashable
from itertools import count

from paho.mqtt.client import Client, MQTTMessageInfo

from streamid.formats.message import Message
from streamid.live.mqtt.connection import Connection

MOST_WAITING = 100_000  # beyond which the oldest gives way
MOST_WITH_PAHO = 1000


class Outbox:
    """Used by one thread only."""

    def __init__(self, connection: Connection, bounded: bool = True) -> None:
        self._connection = connection
        self._bounded = bounded
        self._waiting: OrderedDict[Hashable, Message] = OrderedDict()
        self._handed: deque[tuple[MQTTMessageInfo, Hashable, Message]] = deque()
        self._client: Client | None = None
        self._serial = count()
        self.dropped = 0

    def __len__(self) -> int:
        return len(self._waiting) + len(self._handed)

    @property
    def has_work(self) -> bool:
        return bool(self._waiting) and self._connection.client is not None

    def put(self, message: Message, newest_only: bool = False) -> None:
        """With `newest_only`, it replaces an unsent message on the same topic."""
        key = message.topic if newest_only else next(self._serial)
        self.dropped += self._waiting.pop(key, None) is not None and not message.retain
        self._waiting[key] = message
        if self._bounded and len(self._waiting) > MOST_WAITING:
            self._waiting.popitem(last=False)
            self.dropped += 1

    def pump(self) -> None:
        handed = self._handed
        client = self._connection.client
        while handed and handed[0][0].rc == 0 and handed[0][0].is_published():
            handed.popleft()
        if client is not self._client:
            for _, key, message in reversed(handed):
                if message.qos and key not in self._waiting:
                    self._waiting[key] = message
                    self._waiting.move_to_end(key, last=False)
            handed.clear()
            self._client = client
        while client is not None and self._waiting and len(handed) < MOST_WITH_PAHO:
            key, message = self._waiting.popitem(last=False)
            if (progress := self._connection.publish(client, message)) is not None:
                handed.append((progress, key, message))

    def flush(self, seconds: float, acknowledged: bool = True) -> None:
        """Waits until all is acknowledged, or else only written to the socket."""
        deadline = time.monotonic() + seconds
        self.pump()
        while (client := self._connection.client) is not None and time.monotonic() < deadline:
            if not (len(self) if acknowledged else client.want_write()):
                return
            time.sleep(0.001)
            self.pump()
