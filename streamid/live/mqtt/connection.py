"""One MQTT connection that keeps coming back.

Every attempt gets a new paho client. So an acknowledgement can only go to the connection that delivered the message,
and paho queues nothing while the broker is away.
"""

import logging
import random
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo, MQTTv5, MQTTv311
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from streamid.errors import RunError
from streamid.formats.message import Message
from streamid.live.logs import Throttle, log
from streamid.live.mqtt.client import ClientFactory
from streamid.live.mqtt.intake import IntakeClient, OnBatch
from streamid.live.mqtt.limits import GUESSES, BrokerLimits, in_packets

FIRST_RETRY = 0.25  # seconds
LONGEST_RETRY = 10.0
COMMAND_SECONDS = 5.0  # that a command waits for the broker
HANDSHAKE_SECONDS = 10.0
STEADY_SECONDS = 5.0  # a connection that lasted this long resets the backoff
# What to try, and for how long. Many plant brokers speak only 3.1.1, and some of those meet version 5 with silence.
PROTOCOLS = {
    "auto": [(MQTTv5, 1.4), (MQTTv311, HANDSHAKE_SECONDS)],
    "5": [(MQTTv5, HANDSHAKE_SECONDS)],
    "3.1.1": [(MQTTv311, HANDSHAKE_SECONDS)],
}


@dataclass(frozen=True)
class Delivery:
    """A message that has come, and the way to acknowledge it."""

    topic: str
    payload: bytes
    retained: bool
    qos: int
    _client: Client
    _mid: int

    def acknowledge(self) -> None:
        self._client.ack(self._mid, self.qos)


@dataclass
class Role:
    """What a connection is for. The callbacks run on the network thread, so they only enqueue."""

    client_id: str
    filters: list[str]
    qos: int
    on_delivery: Callable[[Delivery], None]
    session_seconds: int = 0  # for how long the broker queues for it while it is away
    optional_filters: list[str] = field(default_factory=list)  # at QoS 0, and the broker may refuse them
    will: Callable[[], Message] | None = None  # asked before each attempt
    will_at_stop: bool = False  # an MQTT 5 broker publishes it after our own disconnect too
    on_batch: OnBatch | None = None  # takes live QoS 0 messages in bulk
    on_change: Callable[[bool], None] = lambda connected: None
    reconnects: bool = True


@dataclass
class _Attempt:
    client: IntakeClient
    role: Role
    limits: BrokerLimits
    ended: threading.Event = field(default_factory=threading.Event)
    ungranted: set[int | None] = field(default_factory=set)  # the packet ids of its first subscriptions
    optional: set[int | None] = field(default_factory=set)
    answered: bool = False  # the broker has understood this version of the protocol
    was_up: bool = False
    problem: str = ""
    refused: bool = False  # trying again will not help until someone acts
    will_refused: bool = False

    def disconnect(self) -> None:
        with_will = self.role.will_at_stop and self.client.protocol == MQTTv5
        self.client.disconnect(
            ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message") if with_will else None
        )


class Connection:
    """Keeps a role connected, on a thread of its own, and within the broker's limits."""

    def __init__(self, factory: ClientFactory, role: Role) -> None:
        self._factory = factory
        self.role = role
        self.client: Client | None = None  # while connected, with every subscription granted
        self.limits = BrokerLimits()
        self.connections = 0
        self.had_session = False  # the broker knew us at the last connection
        self.problem = "no answer yet"
        self.refused = False
        self.publishes_refused = 0
        self.publish_problem = ""
        self._attempt: _Attempt | None = None
        self._is_changing_role = False
        self._stopping = threading.Event()
        self._throttle = Throttle()
        self._thread = threading.Thread(target=self._keep_connected, name=role.client_id, daemon=True)

    @property
    def is_up(self) -> bool:
        attempt = self._attempt
        return attempt is not None and attempt.role is self.role and attempt.client is self.client

    @property
    def has_ended(self) -> bool:
        return self._thread.ident is not None and not self._thread.is_alive()

    @property
    def has_died(self) -> bool:
        return self.has_ended and not self._stopping.is_set()

    def start(self) -> None:
        self._thread.start()

    def wait_until_up(self) -> None:
        """For commands, which give up where the daemon would go on trying."""
        deadline = time.monotonic() + COMMAND_SECONDS
        while self.client is None:
            if self.refused or time.monotonic() > deadline:
                raise RunError(f"{self._factory.settings.url}: {self.problem}")
            time.sleep(0.005)

    def publish(self, client: Client, message: Message) -> MQTTMessageInfo | None:
        """None for a message so large that the broker would drop the connection, and again at each resending."""
        if self.limits.has_room_for(message):
            return client.publish(*self.limits.adapt(message))
        self._count_refusal(f"{message.topic} is larger than its limit of {self.limits.largest_packet} bytes")
        return None

    def resubscribe(self, filters: list[str]) -> None:
        added = sorted(set(filters) - set(self.role.filters))
        dropped = sorted(set(self.role.filters) - set(filters))
        self.role.filters = filters
        if (attempt := self._attempt) is not None:
            _subscribe(attempt.client, added, self.role.qos)
        self.unsubscribe(dropped)

    def unsubscribe(self, filters: list[str]) -> None:
        if (attempt := self._attempt) is not None:
            for packet in in_packets(filters):
                attempt.client.unsubscribe(packet)

    def change_role(self, role: Role) -> None:
        """Disconnects cleanly, and connects again at once. If that works, it counts as the same connection."""
        self.role = role
        self.client = None
        self.problem = "changing to another session"
        if (attempt := self._attempt) is not None:
            attempt.ended.set()

    def stop(self, seconds: float = 1.0) -> None:
        self._stopping.set()
        if (attempt := self._attempt) is not None:
            attempt.disconnect()
        if self._thread.is_alive():
            self._thread.join(seconds)

    def _keep_connected(self) -> None:
        wait = FIRST_RETRY
        while not self._stopping.is_set():
            started = time.monotonic()
            attempt = self._negotiate(self.role)
            if self._stopping.is_set():
                return
            self._is_changing_role = attempt.was_up and attempt.role is not self.role and not attempt.problem
            if self._is_changing_role:
                continue
            was_steady = time.monotonic() - started > STEADY_SECONDS
            self.problem = attempt.problem or "the broker closed the connection"
            self.refused = attempt.refused
            if attempt.was_up and not was_steady and self.role.reconnects:
                self.problem += (
                    f". Is another client using the id {self.role.client_id}? Each daemon needs its own `instance`"
                )
            self._warn(self.problem, f"{self._factory.settings.url}: {self.problem}")
            if not self.role.reconnects:
                return
            wait = FIRST_RETRY if attempt.was_up and was_steady else min(2 * wait, LONGEST_RETRY)
            self._stopping.wait(wait * random.uniform(0.5, 1))

    def _negotiate(self, role: Role) -> _Attempt:
        """Tries each protocol and each kind of will until the broker takes one. Returns when that connection ends."""
        for protocol, patience in PROTOCOLS[self._factory.settings.protocol]:
            for limits in GUESSES:
                attempt = self._try(role, protocol, patience, limits)
                if not attempt.will_refused or self._stopping.is_set():
                    break
            if attempt.answered or self._stopping.is_set():
                break
        return attempt

    def _try(self, role: Role, protocol: MQTTProtocolVersion, patience: float, limits: BrokerLimits) -> _Attempt:
        client = self._factory.create(role.client_id, protocol, durable=role.session_seconds > 0)
        attempt = self._attempt = _Attempt(client, role, limits)
        client.user_data_set(attempt)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = _on_disconnect
        client.on_message = _on_message
        client.on_publish = self._on_publish
        client.on_batch = role.on_batch
        client.enable_logger(_SocketErrors(attempt))
        if role.will is not None:
            client.will_set(*limits.adapt(role.will()))
        try:
            self._factory.connect(client, role.session_seconds)
        except (OSError, ValueError) as error:
            attempt.answered = True
            attempt.refused = isinstance(error, ssl.SSLCertVerificationError)
            cause = "the broker's certificate was refused" if attempt.refused else "cannot connect"
            attempt.problem = (
                f"{cause}: {getattr(error, 'verify_message', None) or getattr(error, 'strerror', None) or error}"
            )
            return attempt
        client.loop_start()
        self._watch(attempt, patience)
        self.client = None
        if attempt.was_up:
            role.on_change(False)
        if role.will is not None and protocol != MQTTv5 and not attempt.answered and not attempt.problem:
            attempt.will_refused = True  # 3.1.1 has no way to say so but to hang up
        return attempt

    def _watch(self, attempt: _Attempt, patience: float) -> None:
        """Until the connection ends. An exception ends paho's thread without a word, so the thread is watched too."""
        started = time.monotonic()
        name = f"paho-mqtt-client-{attempt.role.client_id}"
        while not attempt.ended.wait(0.5):
            if self._stopping.is_set() or attempt.role is not self.role:
                break
            if not any(thread.name == name for thread in threading.enumerate()):
                break
            if not attempt.was_up and time.monotonic() - started > (
                HANDSHAKE_SECONDS if attempt.answered else patience
            ):
                attempt.problem = "the broker does not answer"
                break
        attempt.ended.set()
        attempt.disconnect()

    def _on_connect(self, _: Client, attempt: _Attempt, flags: Any, reason: ReasonCode, connack: Any) -> None:
        attempt.answered = reason != "Unsupported protocol version"
        if reason.is_failure:
            attempt.refused = str(reason) in ("Not authorized", "Bad user name or password", "Banned")
            attempt.will_refused = str(reason) in ("Retain not supported", "QoS not supported")
            attempt.problem = f"the broker refused the {'login' if attempt.refused else 'connection'}: {reason}"
            return
        self.had_session = flags.session_present
        self._accept_limits(attempt, connack)
        role = attempt.role
        attempt.optional = _subscribe(attempt.client, role.optional_filters, 0)
        attempt.ungranted = _subscribe(attempt.client, role.filters, role.qos)
        if not attempt.ungranted:
            self._up(attempt)

    def _accept_limits(self, attempt: _Attempt, connack: Properties) -> None:
        limits = attempt.limits.narrowed_by(connack)
        attempt.client.obey(limits.most_in_flight, getattr(connack, "ServerKeepAlive", None))
        if attempt.role.will is not None and self.limits.retains and not limits.retains:
            self._warn("retain", "the broker retains nothing, so a later subscriber misses the status and the models")
        self.limits = limits
        asked = attempt.role.session_seconds
        if attempt.role.filters and (granted := getattr(connack, "SessionExpiryInterval", asked)) < asked:
            log.info("%s: the broker queues for it for only %d s", attempt.role.client_id, granted)

    def _on_subscribe(self, _: Client, attempt: _Attempt, mid: int, reasons: list[ReasonCode], __: object) -> None:
        if mid in attempt.optional:
            attempt.optional.remove(mid)
            return
        role = attempt.role
        if refusal := next((reason for reason in reasons if reason.is_failure), None):
            attempt.problem = f"the broker refused a subscription to {', '.join(role.filters)[:300]}: {refusal}"
            attempt.refused = True
            attempt.ended.set()
            return
        if role.session_seconds and any(reason.value < role.qos for reason in reasons):
            self._warn("qos", "the broker grants only QoS 0, so it may lose messages. Send again what has no receipt")
        attempt.ungranted.discard(mid)
        if not attempt.ungranted and not attempt.was_up:
            self._up(attempt)

    def _up(self, attempt: _Attempt) -> None:
        if attempt.ended.is_set():
            return
        attempt.was_up = True
        self.connections += not self._is_changing_role
        self.client = attempt.client
        self.refused = False
        log.info("%s: connected to %s", attempt.role.client_id, self._factory.settings.url)
        attempt.role.on_change(True)

    def _on_publish(self, _: Client, _attempt: object, _mid: int, reason: ReasonCode, _properties: object) -> None:
        if reason.is_failure:
            self._count_refusal(str(reason))

    def _count_refusal(self, cause: str) -> None:
        self.publishes_refused += 1
        self.publish_problem = f"the broker refused a publish: {cause}"
        self._warn("publish", self.publish_problem)

    def _warn(self, kind: str, text: str) -> None:
        self._throttle.warn(kind, "%s: %s", self.role.client_id, text)


def _subscribe(client: Client, filters: list[str], qos: int) -> set[int | None]:
    """Returns the packet ids."""
    return {client.subscribe([(topic, qos) for topic in packet])[1] for packet in in_packets(filters)}


def _on_message(client: Client, attempt: _Attempt, message: MQTTMessage) -> None:
    topic = ""
    with suppress(UnicodeDecodeError):
        topic = message.topic
    attempt.role.on_delivery(Delivery(topic, bytes(message.payload), message.retain, message.qos, client, message.mid))


def _on_disconnect(_client: Client, attempt: _Attempt, _flags: object, reason: ReasonCode, _properties: object) -> None:
    if not attempt.problem and not attempt.ended.is_set() and reason != "Unspecified error":
        attempt.problem = f"the connection was lost: {reason}"
    attempt.ended.set()


class _SocketErrors(logging.Logger):
    """paho tells only its logger why a read failed, and under TLS 1.3 that is where a refused certificate shows."""

    def __init__(self, attempt: _Attempt) -> None:
        super().__init__("paho", logging.ERROR)
        self._attempt = attempt

    def handle(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if "alert" in text.lower() and ("certificate" in text.lower() or "unknown ca" in text.lower()):
            self._attempt.answered = self._attempt.refused = True
            self._attempt.problem = f"the broker refused our certificate: {text}"
