"""Readings per CPU-second of the whole daemon, through Mosquitto, beside a bare paho subscriber.

Run as `python -m benchmarks.intake`, on Linux. The daemon is on the wall clock, with a trained model of 20 inputs
that forecasts every second. The subscriber speaks MQTT 3.1.1, which is paho's faster version.
"""

import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from streamid.values.times import iso
from tests.formats.gateways import gateways
from tests.rig import Broker, Rig, until

TAGS = [f"tag{number}" for number in range(20)]
PEER = "paho with json.loads"
BURST = 2500  # scans of all tags
STEADY_RATE, STEADY_SECONDS = 5000, 8
SUBSCRIBER = """
import json, sys
import paho.mqtt.client as paho
count = 0
def on_message(client, _, message):
    global count
    json.loads(message.payload)
    count += 1
client = paho.Client(paho.CallbackAPIVersion.VERSION2)
client.on_connect = lambda *_: client.subscribe("plant/#")
client.on_subscribe = lambda *_: print(0, flush=True)
client.on_message = on_message
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_start()
for _ in sys.stdin:
    print(count, flush=True)
"""

Gateway = Callable[[int, dict[str, float]], list[tuple[str, bytes]]]
Consumer = tuple[int, Callable[[], float]]  # its process, and how many readings it has taken


def packet(kind: int, body: bytes) -> bytes:
    size, header = len(body), bytes([kind])
    while size > 127:
        header, size = header + bytes([size & 127 | 128]), size >> 7
    return header + bytes([size]) + body


def _scan(gateway: Gateway) -> list[bytes]:
    messages = gateway(time.time_ns() // 1000, {tag: round(random.gauss(900, 30), 3) for tag in TAGS})
    return [packet(0x30, len(topic).to_bytes(2) + topic.encode() + payload) for topic, payload in messages]


def _own_stamps(now: int, values: dict[str, float]) -> list[tuple[str, bytes]]:
    stamped = enumerate(values.items())
    return [(f"plant/mill/{tag}", b'{"value":%a,"time":"%b"}' % (v, iso(now - n).encode())) for n, (tag, v) in stamped]


def _flood(wire: socket.socket, gateway: Gateway, bursts: int) -> int:
    """Each burst is built just before it is sent, so that its stamps are fresh."""
    for _ in range(bursts):
        wire.sendall(b"".join(packet for _ in range(BURST) for packet in _scan(gateway)))
    return bursts * BURST * len(TAGS)


def _steady(wire: socket.socket, gateway: Gateway) -> int:
    started, sent = time.monotonic(), 0
    while sent < STEADY_RATE * STEADY_SECONDS:
        for packet in _scan(gateway):
            time.sleep(max(0, started + sent / STEADY_RATE - time.monotonic()))
            wire.sendall(packet)
            sent += 1
    return sent


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _cost(consumer: Consumer, send: Callable[[], int]) -> float:
    """CPU-seconds per reading. Every reading must arrive."""
    pid, taken = consumer
    before, started = taken(), cpu_seconds(pid)
    sent = send()
    until(lambda: time.sleep(0.3) or taken() - before >= sent, what=lambda: f"{taken() - before} of {sent} arrived")
    return (cpu_seconds(pid) - started) / sent


def _flood_cost(consumer: Consumer, wire: socket.socket, gateway: Gateway, bursts: int) -> float:
    """The best of three rounds, since other work on the machine only ever adds to it."""
    return min(_cost(consumer, lambda: _flood(wire, gateway, bursts)) for _ in range(3))


@contextmanager
def _subscriber(port: int) -> Iterator[Consumer]:
    command = [sys.executable, "-c", SUBSCRIBER, str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def taken() -> int:
            print(file=process.stdin, flush=True)
            return int(process.stdout.readline())

        process.stdout.readline()
        yield process.pid, taken


@contextmanager
def _daemon(rig: Rig, wire: socket.socket, name: str, source: dict[str, str], gateway: Gateway) -> Iterator[Consumer]:
    table = ", ".join(f'{key} = "{value}"' for key, value in source.items())
    model = f'[model.mill]\ninputs = {json.dumps(TAGS)}\noutputs = ["blaine"]\nevery = "1s"\nmemory = "1m"\n'
    daemon = rig.daemon(rig.config(f'state_dir = "{name}"\nsource = [{{ {table} }}]\n{model}')).start()
    for number in range(40):
        wire.sendall(b"".join(_scan(gateway)))
        time.sleep(0.1)
        if number > 15:
            lab = {"sampled_at": time.time(), "values": {"blaine": random.gauss(3800, 30)}}
            rig.peer.publish("streamid/mill/lab", lab)
    time.sleep(1.5)
    yield daemon.process.pid, lambda: daemon.metric("streamid_readings_total")
    daemon.stop()


def run() -> list[tuple[str, str, float, str]]:
    """Rows of work, peer, ratio and target. A ratio is the peer's CPU time per reading over streamid's."""
    settings = "allow_anonymous true\nmax_queued_messages 0"
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder), settings) as broker,
        Rig(Path(folder), broker) as rig,
        socket.create_connection(("127.0.0.1", broker.port)) as wire,
    ):
        wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        wire.sendall(packet(0x10, b"\0\4MQTT\4\2\0\0\0\4feed"))
        senders = gateways()
        source, lone = senders.pop("json")
        with _subscriber(broker.port) as peer:
            paho_flood = _flood_cost(peer, wire, lone, 2)
            paho_steady = _cost(peer, lambda: _steady(wire, lone))
        with _daemon(rig, wire, "json", source, lone) as daemon:
            flood = _flood_cost(daemon, wire, lone, 10)
            own_stamps = _flood_cost(daemon, wire, _own_stamps, 10)
            steady = _cost(daemon, lambda: _steady(wire, lone))
        rows = [
            ("Readings in a flood, a stamp per scan", PEER, paho_flood / flood, "10×"),
            ("Readings in a flood, a stamp per reading", PEER, paho_flood / own_stamps, "10×"),
            (f"Readings at {STEADY_RATE:,} a second", PEER, paho_steady / steady, "2×"),
        ]
        del senders["hivemq"]  # one value to a message, as above
        for name, (source, gateway) in senders.items():
            with _daemon(rig, wire, name, source, gateway) as daemon:
                cost = _flood_cost(daemon, wire, gateway, 5)
            rows.append((f"Readings as {name}, 20 to a message", "one JSON value per message", flood / cost, "0.33×"))
        return rows


if __name__ == "__main__":
    for work, peer, ratio, target in run():
        print(f"{work:44}{peer:30}{ratio:6.2f}×  (target {target})")
