"""The demo: the simulated mill and the real daemon, with a broker between them."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np

from streamid.config.daemon import Config
from streamid.config.loading import build_config
from streamid.demo import mill
from streamid.demo.broker import embedded_broker, free_port
from streamid.errors import RunError
from streamid.live.clock import wall_clock
from streamid.live.http.users import Users
from streamid.live.mqtt.replay import Replay
from streamid.values.times import DAY, HOUR, MINUTE, SECOND, as_datetime, parse_time

DAYS = 90
RUSHED_DAYS = 3  # as fast as the daemon answers, so that there is soon something to see
SPEED = 3600  # times real time, afterwards
STRIDE = HOUR  # between the lines that are printed
SCORED_STRIDES = 24
OUTPUT = "blaine"
USER = "demo"


def show(seconds: float | None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    with (
        suppress(KeyboardInterrupt),
        embedded_broker() as url,
        _daemon(url) as (config, process),
        Replay(config, 10) as replay,
    ):
        print("A simulated cement mill. Its fineness is sampled every 2 hours, and reported 40 minutes later.")
        print("Starting the daemon (the first run compiles it). Ctrl-C ends the demo.", flush=True)
        replay.client.wait(lambda: _is_online(replay, process), "the daemon did not start")
        password = secrets.token_hex(4)
        Users(config.users_file).put(USER, password)
        print(f"\nPage:   http://{config.http.listen}/\nBroker: {url}")
        print(f'To try "Enter a lab result" on the page, log in as {USER} with the password {password}')
        # A first run's compiling may use up the time asked for, and the demo should still show something.
        deadline = np.inf if seconds is None else max(started + seconds, time.monotonic() + seconds / 2)
        print(
            f"\n{'plant time':<14}{'true':>6}{'forecast':>10}{'last lab':>10}  {'quality':<11}"
            "error over a day: streamid / last lab"
        )
        for line in _run_mill(config, replay):
            print(line, flush=True)
            if time.monotonic() > deadline:
                return


@contextmanager
def _daemon(url: str) -> Iterator[tuple[Config, subprocess.Popen]]:
    text = f'clock = "data"\nlog.level = "warning"\nmqtt.url = "{url}"\nhttp.listen = "127.0.0.1:{free_port()}"\n'
    text += f'mqtt.protocol = "3.1.1"\n{mill.CONFIG}'
    with tempfile.TemporaryDirectory(prefix="streamid-demo-") as folder:
        path = Path(folder, "demo.toml")
        path.write_text(text, encoding="utf-8")
        # The user's own settings must not point the demo at a real broker or a real state_dir.
        environment = {key: value for key, value in os.environ.items() if not key.upper().startswith("STREAMID_")}
        with subprocess.Popen([sys.executable, "-m", "streamid", "run", path], env=environment) as process:
            try:
                yield build_config(tomllib.loads(text) | {"state_dir": str(Path(folder, "state"))}), process
            finally:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                process.kill()


def _is_online(replay: Replay, process: subprocess.Popen) -> bool:
    if process.poll() is not None:
        raise RunError("the daemon has stopped")
    return b"online" in replay.client.heard.values()


def _run_mill(config: Config, replay: Replay) -> Iterator[str]:
    start = (wall_clock() // DAY - RUSHED_DAYS) * DAY
    plant = mill.simulate(DAYS * 24, start=start)
    readings = plant.readings(config.subscribed_tags)
    topic = f"streamid/{mill.MODEL}/forecast/{OUTPUT}"
    misses: list[tuple[float, float]] = []
    for begin in range(start, start + DAYS * DAY, STRIDE):
        first, last = np.searchsorted(readings.time, [begin + 2 * MINUTE, begin + STRIDE + 2 * MINUTE]).tolist()
        until = int(readings.time[last - 1]) + SECOND
        labs = [lab for lab in plant.labs if until - STRIDE < (lab.reported_at or 0) <= until]
        replay.play([readings[first:last]], labs, None if begin < start + RUSHED_DAYS * DAY else SPEED, lambda _: None)
        forecast = msgspec.json.decode(replay.client.heard[topic])
        now = parse_time(forecast["time"], None)
        known = [lab.value or 0.0 for lab in plant.labs if lab.output == OUTPUT and (lab.reported_at or 0) <= now]
        if forecast["value"] is not None:
            truth = plant.truth[OUTPUT][(now - start) // MINUTE]
            misses.append((forecast["value"] - truth, known[-1] - truth))
            if begin < start + RUSHED_DAYS * DAY and len(misses) % 6:
                continue
            ours, theirs = np.sqrt(np.mean(np.square(misses[-SCORED_STRIDES:]), axis=0))
            yield (
                f"{as_datetime(now):%b %d %H:%M}  {truth:6.0f}{forecast['value']:10.0f}{known[-1]:10.0f}  "
                f"{forecast['quality']:<11}{ours:26.0f} / {theirs:.0f}"
            )
