"""A whole site in one daemon, through Mosquitto, on Linux.

200 models, each with 20 inputs of its own, one output and 500 labs; readings and forecasts every second, and the
default `memory` of an hour. During the run two labs arrive every second, and some set off a retune; the metrics and
the page are read every five. At the end one model is changed and reloaded. One is trained, and copied to the others.
"""

import json
import os
import signal
import socket
import tempfile
import time
import tomllib
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.intake import cpu_seconds, packet
from benchmarks.plants import history, model_table
from streamid.config.loading import build_config
from streamid.offline.backtest import run_backtest
from streamid.store.store import Store
from streamid.values.times import FOREVER, SECOND, parse_time
from tests.rig import Broker, Rig, until

MODELS, INPUTS, LABS, SECONDS = int(os.environ.get("MODELS", 200)), 20, 500, 60
SETTLING = 10  # seconds before the measuring begins
HOUR_ROWS = 3600


def tags_of(model: int) -> list[str]:
    return [f"unit{model}.tag{number}" for number in range(INPUTS)]


def peak_gigabytes(pid: int) -> float:
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM"))
    _, kibibytes, _ = line.split()
    return int(kibibytes) * 1024 / 1e9


def prepare(state_dir: Path, models: int) -> tuple[str, np.ndarray]:
    """Stores the models, with a full `memory` of history up to now. Returns the config, and rows to go on with."""
    rows = HOUR_ROWS + 10 * LABS + 10
    start = (int(time.time()) - rows) * SECOND
    plant = history("m0", INPUTS, rows + SECONDS + SETTLING, SECOND, start, 10, 3)
    past = replace(plant, readings=plant.readings[: rows * INPUTS], labs=plant.labs[HOUR_ROWS // 10 :][:LABS])
    tables = [model_table(f"m{model}", tags_of(model), "1s", "1h") for model in range(models)]
    with Store.scratch() as trained, Store.writing(state_dir) as store:
        run_backtest(build_config(tomllib.loads(tables[0])), past, store=trained)
        blocks = trained.blocks("m0", start + (rows - HOUR_ROWS) * SECOND, FOREVER)
        results = [(result, trained.window("m0", result)) for result in trained.results("m0")]
        for model in range(models):
            name = f"m{model}"
            for result, window in results:
                versions = [msgspec.structs.replace(lab, model=name) for lab in result.versions]
                store.save_result(name, msgspec.structs.replace(result, versions=versions))
                store.save_window(name, result, replace(window, tags=tags_of(model)))
            for block in blocks:
                store.save_block(name, replace(block, tags=tags_of(model)), forget_before=0)
            store.save_state(name, "tunings", trained.state("m0", "tunings", dict))
            store.commit()
    return "".join(tables), plant.readings.value[rows * INPUTS :].reshape(-1, INPUTS)


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "broker") as broker, Rig(Path(name), broker) as rig:
        config, rows = prepare(Path(name) / "state", MODELS)
        started = time.monotonic()
        daemon = rig.daemon(rig.config(config)).start()
        ready, pid = time.monotonic() - started, daemon.process.pid
        cpu_until_ready = cpu_seconds(pid)
        answers: dict[str, list[float]] = {"/metrics": [], "/api/overview": []}
        heard: list[tuple[float, bytes]] = []
        rig.peer.client.message_callback_add(
            "streamid/+/forecast/y", lambda _, __, m: heard.append((time.time(), m.payload))
        )
        with socket.create_connection(("127.0.0.1", broker.port)) as wire:
            wire.sendall(packet(0x10, b"\0\4MQTT\4\2\0\0\0\0"))
            for second in range(-SETTLING, SECONDS):
                time.sleep(1.5 - time.time() % 1 if time.time() % 1 > 0.5 else 0.5 - time.time() % 1)
                if second == 0:
                    heard.clear()
                    cpu, begun = cpu_seconds(pid), time.monotonic()
                values = rows[second + SETTLING].tolist()
                for model in range(MODELS):
                    topics = (f"streamid/tags/{tag}".encode() for tag in tags_of(model))
                    bodies = (len(t).to_bytes(2) + t + b"%a" % v for t, v in zip(topics, values, strict=True))
                    wire.sendall(b"".join(packet(0x30, body) for body in bodies))
                if second % 5 == 0:
                    for path, times in answers.items():
                        asked = time.monotonic()
                        daemon.get(path)
                        times.append(1000 * (time.monotonic() - asked))
                if second >= 0:  # the first model gets most of them, and so reaches its next tuning
                    for model in {0, second % MODELS}:
                        lab = {
                            "sampled_at": time.time() - 2,
                            "values": {"y": 2 * (rows[second + SETTLING - 8, 0] - 100)},
                        }
                        rig.peer.publish(f"streamid/m{model}/lab", lab)
        cores = (cpu_seconds(pid) - cpu) / (time.monotonic() - begun)
        late = [1000 * (at - parse_time(json.loads(payload)["time"], None) / SECOND) for at, payload in heard]
        rig.config(config + '[model.m1.input."unit1.tag0"]\nmin = 0\n')
        asked = time.monotonic()
        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: "reloaded" in daemon.log())
        reload_seconds = time.monotonic() - asked
        return {
            "cores": cores,
            "GB at the peak": peak_gigabytes(pid),
            "ms from tick to subscriber, median": float(np.median(late)),
            "ms, 99th percentile": float(np.quantile(late, 0.99)),
            "CPU-s until ready": cpu_until_ready,
            "s until ready": ready,
            "s to reload": reload_seconds,
            **{f"ms for {path}": float(np.median(times)) for path, times in answers.items()},
        }


def main() -> None:
    print(f"A site of {MODELS} models: " + "; ".join(f"{value:.3g} {name}" for name, value in measure().items()))


if __name__ == "__main__":
    main()
