"""A simulated cement mill in closed circuit, with a known truth.

Fineness (Blaine) answers the feed, the separator and the fan after a dead time and a lag. The residue on a sieve
follows the fineness. Clinker hardness shows only in the mill's power, and the grinding media wear unseen.
"""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from streamid.engine.records import PLAIN, Lab, Readings, Times
from streamid.models.contract import Floats
from streamid.values.times import DAY, HOUR, MINUTE, iso, parse_time

START = parse_time("2026-01-05T00:00:00Z", None)
MODEL = "mill"
CONFIG = """\
[model.mill]
inputs = ["feed_rate", "separator_rpm", "mill_power", "fan_flow", "outlet_temp"]
outputs = ["blaine", "residue"]
every = "1m"
memory = "1h"

[model.mill.input]
feed_rate = { unit = "t/h" }
separator_rpm = { unit = "rpm" }
mill_power = { unit = "kW" }
fan_flow = { unit = "km³/h" }
outlet_temp = { unit = "°C" }

[model.mill.output]
blaine = { unit = "cm²/g", min = 0, spec = [3450, 4150] }
residue = { unit = "%", min = 0, max = 100 }
"""
LAB_NOISE = {"blaine": 25.0, "residue": 0.12}


@dataclass(frozen=True)
class Mill:
    """One simulated run: the readings, the true outputs and the lab results."""

    times: Times
    sensors: dict[str, Floats]
    truth: dict[str, Floats]
    labs: list[Lab]  # in order of reporting

    def readings(self, tags: list[str]) -> Readings:
        """Row by row. `tags` gives each tag its position."""
        present = [tag for tag in tags if tag in self.sensors]
        positions = np.tile(np.array([tags.index(tag) for tag in present], np.int32), len(self.times))
        values = np.column_stack([self.sensors[tag] for tag in present]).ravel()
        return Readings(positions, np.repeat(self.times, len(present)), values, np.full(len(values), PLAIN, np.uint8))

    def write(self, folder: Path) -> tuple[Path, Path]:
        """As a historian and a lab would export it: sensors.csv and labs.csv."""
        samples: dict[str | None, list] = {}
        for lab in self.labs:
            first_cells = [lab.sample_id, iso(lab.taken), iso(lab.reported_at or 0)]
            samples.setdefault(lab.sample_id, first_cells).append(lab.value)
        columns = [map(iso, self.times.tolist()), *(values.tolist() for values in self.sensors.values())]
        tables = {
            folder / "sensors.csv": [["time", *self.sensors], *zip(*columns, strict=True)],
            folder / "labs.csv": [["sample_id", "sampled_at", "reported_at", *self.truth], *samples.values()],
        }
        for path, rows in tables.items():
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(rows)  # type: ignore[arg-type]
        return folder / "sensors.csv", folder / "labs.csv"


def simulate(
    hours: float,
    seed: int = 0,
    step: int = MINUTE,
    start: int = START,
    lab_every: int = 2 * HOUR,
    lab_delay: int = 40 * MINUTE,
) -> Mill:
    """Times are in microseconds."""
    random = np.random.default_rng(seed)
    count = int(hours * HOUR / step)
    times = start + step * np.arange(count)

    def lagged(signal: Floats, minutes: float, dead_minutes: float = 0) -> Floats:
        keep = np.exp(-step / (minutes * MINUTE))
        shift = round(dead_minutes * MINUTE / step)
        delayed = np.concatenate([np.full(shift, signal[0]), signal])[:count]
        return lfilter([1 - keep], [1, -keep], delayed - signal[0]) + signal[0]

    def wander(minutes: float) -> Floats:
        keep = np.exp(-step / (minutes * MINUTE))
        return lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=count))

    def moves(minutes: float) -> Floats:
        """An operator's set-point changes, so far apart on average."""
        spell = np.cumsum(random.random(count) < step / (minutes * MINUTE))
        return lagged(random.uniform(-1.7, 1.7, spell[-1] + 1)[spell], 3)

    feed = 100 + 5 * moves(100) + 1.5 * wander(20)
    separator = 900 + 35 * moves(130)
    fan = 150 + 5 * moves(200) + wander(30)
    hardness = wander(300)
    power = 3400 + 9 * lagged(feed - 100, 5) + 45 * hardness
    temperature = 105 + 3 * wander(240) - 0.2 * lagged(feed - 100, 25)
    days = (times - start) / DAY
    wear = -220 * (1 - np.exp(-days / 20)) + 20 * wander(900)

    loaded = lagged(feed - 100, 10, 8)
    separated = lagged(separator - 900, 5, 3)
    blaine = 3850 - 19 * loaded + 3.2 * separated + 0.004 * separated**2 - 9 * lagged(fan - 150, 6, 2)
    blaine += wear - 55 * lagged(hardness, 10, 8)
    residue = 8 * np.exp(-(blaine - 3800) / 1400) - 0.006 * separated + 0.08 * wander(600)
    truth = {"blaine": blaine, "residue": residue}

    sensors = {
        name: np.round(signal + noise * random.normal(size=count), 2)
        for name, signal, noise in (
            ("feed_rate", feed, 0.5),
            ("separator_rpm", separator, 1.5),
            ("mill_power", power, 10),
            ("fan_flow", fan, 0.6),
            ("outlet_temp", temperature, 0.2),
        )
    }
    labs = []
    for number, row in enumerate(range(lab_every // step, count, lab_every // step), 1):
        sampled_at = int(times[row])
        for output, values in truth.items():
            value = round(float(values[row] + LAB_NOISE[output] * random.normal()), 2)
            labs.append(Lab(MODEL, output, f"S{number}", sampled_at, value, reported_at=sampled_at + lab_delay))
    return Mill(times, sensors, truth, labs)
