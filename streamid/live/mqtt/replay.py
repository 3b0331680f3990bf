"""History published to the broker, for a daemon on the data clock. Nothing is lost at any speed."""

import math
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Self

import msgspec
import numpy as np

from streamid.config.daemon import Config
from streamid.engine.inputs.clock import Clock, ClockState
from streamid.engine.records import Lab, Readings
from streamid.engine.timeline import interleave_parts
from streamid.errors import InputError
from streamid.formats.forecasts import ForecastEncoder
from streamid.formats.message import Message
from streamid.live.mqtt.lab_client import LabClient
from streamid.live.mqtt.own_topics import OwnTopics
from streamid.values.times import NEVER, SECOND, iso, parse_time

MOST_AHEAD = 200  # messages and ticks, well inside the queue that a broker keeps for a slow client
READINGS_PER_MESSAGE = 5000
PATIENCE_SECONDS = 120.0


class Replay:
    """Publishes readings and labs in their order, and stays only a little ahead of the forecasts."""

    def __init__(self, config: Config, ticks_per_message: int = 1) -> None:
        self._config = config
        self._tags = config.subscribed_tags
        if "time" in self._tags:
            raise InputError('a tag named "time" cannot be replayed, since each row has its stamp under that name')
        self._topics = OwnTopics(config.mqtt.prefix)
        encoder = ForecastEncoder(config.publish, config.mqtt.prefix)
        self._every = {
            encoder.topic(name, output): spec.every for name, spec in config.model.items() for output in spec.outputs
        }
        self._tick = min(self._every.values())
        self._span = self._tick * ticks_per_message
        self._most_ahead = max(2, MOST_AHEAD // ticks_per_message // len(self._every))
        self.client = LabClient(config, list(config.model), PATIENCE_SECONDS, [*self._every, self._topics.status("+")])
        self._clock = Clock(self._tags, self._tick, ClockState())  # as the daemon's will be
        self._first = NEVER
        self._unanswered: deque[int] = deque()
        self.receipts: Counter[str] = Counter()

    def __enter__(self) -> Self:
        self.client.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.client.__exit__()

    def await_daemon(self) -> None:
        def online(group: str | None) -> bool:
            return self.client.heard.get(self._topics.status(self._config.for_group(group).instance)) == b"online"

        if not self.client.broker_retains:
            return  # so the status cannot be known
        groups = {spec.group for spec in self._config.model.values()}
        failure = f"no daemon is online at {self._topics.status(self._config.instance)}. Start `streamid run` first"
        self.client.wait(lambda: online(None) or all(map(online, groups)), failure)

    def play(
        self, parts: Iterable[Readings], labs: list[Lab], speed: float | None, progress: Callable[[int], None]
    ) -> None:
        """`speed` is a multiple of real time. `progress` is told how many readings have gone out."""
        started = time.monotonic()
        sent = 0
        first_stamp = NEVER
        for part, reported in interleave_parts(parts, labs, sys.maxsize):
            for rows in self._cut(part):
                first_stamp = first_stamp if sent else int(rows.time[0])
                if speed is not None:
                    due = started + (rows.time[-1] - first_stamp) / SECOND / speed
                    while (early := due - time.monotonic()) > 0:
                        self.client.outbox.pump()
                        time.sleep(min(early, 0.1))
                self._send(rows)
                sent += len(rows)
                progress(sent)
            if reported:
                self.receipts.update(receipt.status for receipt in self.client.send(reported))
        self._await_forecasts(0)
        self.client.wait(lambda: not len(self.client.outbox), "the broker has not taken every reading")

    @property
    def daemon_is_ahead(self) -> bool:
        """Its forecasts are for later times than were sent, so it is probably on the wall clock."""
        return any(self._newest_forecast(topic) > self._clock.time > NEVER for topic in self._every)

    def _cut(self, readings: Readings) -> Iterator[Readings]:
        """About a message per tick, so that however dense the readings are, forecasts come back in time."""
        ends = np.flatnonzero(np.diff(-(-readings.time // self._span))) + 1
        for start, end in zip([0, *ends], [*ends, len(readings)], strict=True):
            for first in range(start, end, READINGS_PER_MESSAGE):
                yield readings[first : min(end, first + READINGS_PER_MESSAGE)]

    def _send(self, readings: Readings) -> None:
        rows: list[dict[str, object]] = []
        last = NEVER
        for tag, stamp, value in zip(
            readings.tag.tolist(), readings.time.tolist(), readings.value.tolist(), strict=True
        ):
            if stamp != last or self._tags[tag] in rows[-1]:
                rows.append({"time": iso(last := stamp)})
            rows[-1][self._tags[tag]] = None if math.isnan(value) else readings.labels.get(value, value)
        self.client.outbox.put(Message(self._topics.rows, msgspec.json.encode(rows[0] if len(rows) == 1 else rows), 1))
        taken, _ = self._clock.follow_stamps(readings)
        if self._first == NEVER and len(taken):
            self._first = int(taken.time[0])
        self._unanswered.append(self._clock.time)
        self._await_forecasts(self._most_ahead)

    def _await_forecasts(self, most_ahead: int) -> None:
        while len(self._unanswered) > most_ahead:
            clock = self._unanswered.popleft()
            for topic, every in self._every.items():
                tick = (clock - 1) // every * every  # the last one that this message made due
                if tick >= self._first > NEVER:
                    self.client.wait(
                        lambda: self._newest_forecast(topic) >= tick,  # noqa: B023
                        f'no forecast came for {iso(tick)}. The daemon needs clock = "data", and a state_dir that '
                        "has not seen these times before",
                    )
        self.client.outbox.pump()

    def _newest_forecast(self, topic: str) -> int:
        payload = self.client.heard.get(topic)
        return NEVER if payload is None else parse_time(msgspec.json.decode(payload)["time"], None)
