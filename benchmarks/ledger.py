"""Five years of an analyser that reports every five minutes, with 8 inputs and the default `every` and `memory`.

The newest results are learned for real. The older ones are copies of those that were shelved meanwhile, dated back.
It takes about 2 GB of temporary disk.
"""

import json
import os
import tempfile
import time
import tomllib
from itertools import cycle
from pathlib import Path

from msgspec.structs import replace

from benchmarks.intake import cpu_seconds
from benchmarks.plants import history, model_table
from benchmarks.site import peak_gigabytes
from streamid.config.loading import build_config
from streamid.engine.labs.shelf import MOST_ACTIVE, NEWEST_KEPT, OLDER_KEPT
from streamid.engine.records import Lab
from streamid.offline.backtest import run_backtest
from streamid.store.database import FILE_NAME
from streamid.store.store import Store
from streamid.values.times import MINUTE, SECOND, iso
from tests.rig import Broker, Rig, until

RESULTS = int(os.environ.get("RESULTS", 5 * 365 * 288))
LEARNED = 2 * MOST_ACTIVE - NEWEST_KEPT - OLDER_KEPT - 5  # just before the next are shelved, when the most are active
INPUTS = 8
TICKS_PER_LAB = 30
CONFIG = model_table("plant", [f"tag{number}" for number in range(INPUTS)], "10s", "1h")


def prepare(state_dir: Path) -> tuple[list[Lab], float]:
    """Returns a recent result, an old active one and the oldest, and the kilobytes on disk for each that was added."""
    rows = LEARNED * TICKS_PER_LAB
    start = (int(time.time()) // 10 - rows) * 10 * SECOND
    plant = history("plant", INPUTS, rows, 10 * SECOND, start, TICKS_PER_LAB, 12)
    with Store.writing(state_dir) as store:
        run_backtest(build_config(tomllib.loads(CONFIG)), plant, store=store).engine.save()
        store.commit()
    size = (state_dir / FILE_NAME).stat().st_size
    with Store.writing(state_dir) as store:
        shelved = [(result, store.window("plant", result)) for result in store.results("plant") if result.shelved]
        for age, (result, window) in zip(range(RESULTS - LEARNED, 0, -1), cycle(shelved), strict=False):
            sampled_at = start - age * 5 * MINUTE
            lab = replace(result.lab, sampled_at=sampled_at, reported_at=sampled_at + 2 * MINUTE)
            copy = replace(result, identity=f"at:{iso(sampled_at)}", versions=[lab])
            store.save_result("plant", copy)
            store.save_window("plant", copy, window)
            if age % 5000 == 1:
                store.commit()
        active = next(store.results("plant", with_shelved=False))
        (oldest,) = store.shelved_results("plant", "y", 0, start - (RESULTS - LEARNED) * 5 * MINUTE, None)
    added = (state_dir / FILE_NAME).stat().st_size - size
    return [plant.labs[-5], active.lab, oldest.lab], added / 1000 / (RESULTS - LEARNED)


def main() -> None:
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "broker") as broker, Rig(Path(name), broker) as rig:
        labs, kilobytes = prepare(Path(name) / "state")
        started = time.monotonic()
        daemon = rig.daemon(rig.config(CONFIG)).start()
        ready = time.monotonic() - started
        receipts: list[dict] = []
        rig.peer.client.message_callback_add(
            "streamid/plant/receipt", lambda _client, _data, message: receipts.append(json.loads(message.payload))
        )
        costs = []
        for count, lab in enumerate(labs, 1):
            before = cpu_seconds(daemon.process.pid)
            rig.peer.publish("streamid/plant/lab", {"sampled_at": iso(lab.taken), "values": {"y": lab.value + 1}})
            until(lambda count=count: len(receipts) >= count)
            time.sleep(3)  # for the work that follows the receipt, a new tuning included
            costs.append(f"{cpu_seconds(daemon.process.pid) - before:.2f}")
        print(
            f"{RESULTS:,} results: ready in {ready:.1f} s; {peak_gigabytes(daemon.process.pid):.2f} GB at the peak; "
            f"{kilobytes:.1f} kB of disk each; CPU-s to correct a new, an old and the oldest: {', '.join(costs)} "
            f"({', '.join(receipt['status'] for receipt in receipts)})"
        )


if __name__ == "__main__":
    main()
