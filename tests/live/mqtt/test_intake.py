"""The fast path must deliver exactly what paho's own framing does."""

import socket
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import CallbackAPIVersion, MQTTv5, MQTTv311

from streamid.config.daemon import Mqtt
from streamid.demo.broker import free_port
from streamid.formats.errors import LARGEST_PAYLOAD
from streamid.live.mqtt.client import ClientFactory
from streamid.live.mqtt.intake import CuttingSocket, IntakeClient
from tests.rig import Broker, Peer, program, until

PINGRESP = b"\xd0\x00"
versions = pytest.mark.parametrize("version", [MQTTv311, MQTTv5])


def sized(body):
    size, header = len(body), b""
    while size > 127:
        header, size = header + bytes([size & 127 | 128]), size >> 7
    return header + bytes([size]) + body


def publish(version, topic, payload, qos=0, retain=False, note=b""):
    properties = sized(b"\x03" + len(note).to_bytes(2) + note if note else b"") if version == MQTTv5 else b""
    body = len(topic).to_bytes(2) + topic + b"\x00\x07" * qos + properties + payload
    return bytes([0x30 | qos << 1 | retain]) + sized(body)


class Wire:
    """A socket on which each piece arrives by itself."""

    def __init__(self):
        self.waiting, self.sent, self.closed = b"", b"", False

    def recv(self, size):
        if not self.waiting and not self.closed:
            raise BlockingIOError
        part, self.waiting = self.waiting[:size], self.waiting[size:]
        return part

    def send(self, data):
        self.sent += data
        return len(data)

    def close(self):
        self.closed = True


def deliver(version, pieces, fast):
    heard, wire = [], Wire()
    client = IntakeClient(CallbackAPIVersion.VERSION2, protocol=version)
    client.on_message = lambda _, __, got: heard.append((got.topic.encode(), got.payload, got.qos, bool(got.retain)))

    def on_batch(topics, payloads):
        heard.extend((*message, 0, False) for message in zip(topics, payloads, strict=True))

    client._sock = reader = CuttingSocket(wire, on_batch, version == MQTTv5, pause=0) if fast else wire
    for piece in pieces:
        wire.waiting += piece
        while wire.waiting or (fast and reader.pending()):
            assert client.loop_read() == 0
    return heard, wire.sent


@versions
def test_stream_cut_at_every_byte(version):
    stream = b"".join(
        [
            publish(version, b"a", b"1"),
            publish(version, b"a/b", b""),
            PINGRESP,
            publish(version, "é".encode() * 140, b"\x30" * 130, note=b"x" * 130),
            publish(version, b"kept", b"2", retain=True),
            publish(version, b"acked", b"3", qos=1, note=b"json"),
            publish(version, b"a", b"4", note=b"json"),
            publish(version, b"a", b""),
        ]
    )
    expected = deliver(version, [stream], fast=False)
    assert len(expected[0]) == 7
    for cut in range(len(stream)):
        assert deliver(version, [stream[:cut], stream[cut:]], fast=True) == expected
    assert deliver(version, [bytes([byte]) for byte in stream], fast=True) == expected


packets = st.tuples(st.sampled_from([b"a", b"b" * 300]), st.binary(max_size=200), st.integers(0, 1), st.booleans())


@versions
@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(packets, max_size=8), st.integers(1, 300))
def test_any_stream_in_pieces_of_any_size(version, messages, size):
    stream = b"".join(publish(version, *message) for message in messages)
    pieces = [stream[start : start + size] for start in range(0, len(stream), size)]
    assert deliver(version, pieces, fast=True) == deliver(version, [stream], fast=False)


@versions
@pytest.mark.parametrize("packet", [b"\x30\x00", b"\x30\x01\x00", b"\x30\x03\xff\xffa", b"\x30\xff\xff\xff\xff"])
def test_a_malformed_packet_ends_the_connection(version, packet):
    wire = Wire()
    wire.waiting = packet
    with pytest.raises(ConnectionError, match="malformed"):
        CuttingSocket(wire, print, version == MQTTv5).recv(1)


@versions
def test_huge_message_is_cut_short_and_the_next_is_whole(version):
    sizes = [LARGEST_PAYLOAD, 4 * LARGEST_PAYLOAD, 1]
    stream = b"".join(publish(version, b"a", b"7" * size) for size in sizes)
    heard, _ = deliver(version, [stream[start : start + 99_999] for start in range(0, len(stream), 99_999)], fast=True)
    at_limit, huge, small = (len(payload) for _, payload, *_ in heard)
    assert (at_limit, small) == (LARGEST_PAYLOAD, 1)
    assert LARGEST_PAYLOAD < huge < 2 * LARGEST_PAYLOAD


def test_last_messages_are_delivered_before_the_close_is_reported():
    ours, theirs = socket.socketpair()
    heard = []
    with ours, theirs:
        ours.setblocking(False)
        reader = CuttingSocket(ours, lambda topics, payloads: heard.extend(payloads), has_properties=False)
        theirs.sendall(publish(MQTTv311, b"a", b"1") + b"\x30")
        theirs.close()
        with pytest.raises(BlockingIOError):
            reader.recv(1)
        assert (heard, reader.recv(1)) == ([b"1"], b"")


@versions
@pytest.mark.parametrize("scheme", ["mqtt", "mqtts", "ws", "wss"])
def test_through_mosquitto_beside_paho(tmp_path, version, scheme):
    key, certificate, port = tmp_path / "key", tmp_path / "certificate", free_port()
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([program("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True)
    secure = scheme in ("mqtts", "wss")
    listener = f"allow_anonymous true\nmax_queued_messages 0\nlistener {port} 127.0.0.1\n"
    listener += "protocol websockets\nsocket_domain ipv4\n" * ("ws" in scheme)
    listener += f"certfile {certificate}\nkeyfile {key}\n" * secure
    settings = Mqtt(url=f"{scheme}://127.0.0.1:{port}", ca_file=certificate if secure else None, keepalive="1s")
    factory, heard, batches, subscribed = ClientFactory(settings), [], [], []
    with Broker(tmp_path, listener) as broker:
        until(lambda: " running" in (tmp_path / "log").read_text(), 10)  # its second listener opens later
        client = factory.create("fast", version, durable=False)
        client.manual_ack_set(False)
        client.on_connect = lambda *_: client.subscribe("t/#", 1)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.on_message = lambda _, __, message: heard.append((message.topic, message.payload))

        def on_batch(topics, payloads):
            batches.append(len(topics))
            heard.extend(zip(map(bytes.decode, topics), payloads, strict=True))

        client.on_batch = on_batch
        factory.connect(client, session_seconds=0)
        client.loop_start()
        until(lambda: subscribed, 10)
        plain = Peer(broker.port, ["t/#"])
        for number in range(1000):
            plain.publish(f"t/{number}", b"7" * (70_000 if number % 400 == 5 else number % 200), qos=int(number == 500))
        until(lambda: len(heard) == len(plain.heard) == 1000, 30)
        if (scheme, version) == ("mqtts", MQTTv5):  # past the keepalive, with nothing for paho but its pings
            for _ in range(250):
                plain.publish("t/steady", b"1", qos=0)
                time.sleep(0.01)
            until(lambda: len(heard) == len(plain.heard) == 1250, 30)
        assert (heard, client.is_connected(), max(batches) > 1) == (plain.heard, True, True)
        client.disconnect()
        plain.close()
