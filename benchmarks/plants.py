"""A synthetic plant of any size, for timing."""

import json
from collections.abc import Sequence

import numpy as np
from scipy.signal import lfilter

from streamid.engine.records import Lab, Readings
from streamid.offline.tables import History


def model_table(name: str, tags: list[str], every: str, memory: str, outputs: Sequence[str] = ("y",)) -> str:
    settings = {"inputs": tags, "outputs": outputs, "every": every, "memory": memory}
    return f"[model.{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())


def history(model: str, inputs: int, rows: int, step: int, start: int, lab_every: int, lab_delay: int) -> History:
    """Wandering inputs, of which a few act on the output, with lag and a mild bend. Lab timing is in rows."""
    random = np.random.default_rng(0)
    wander = lfilter([0.14], [1, -0.99], random.normal(size=(rows, inputs)), axis=0)
    lagged = lfilter([0.1], [1, -0.9], wander[:, :4], axis=0)
    truth = lagged @ [2, -1, 0.5, 0.3] + 0.2 * lagged[:, 0] ** 2 + 0.1 * random.normal(size=rows)
    values = np.round(100 + wander + 0.05 * random.normal(size=wander.shape), 3).ravel()
    times = start + step * np.arange(rows)
    tags = np.tile(np.arange(inputs, dtype=np.int32), rows)
    labs = [
        Lab(model, "y", None, int(times[row]), float(truth[row]), reported_at=int(times[row]) + lab_delay * step)
        for row in range(lab_every, rows - lab_delay - 1, lab_every)
    ]
    return History(Readings(tags, np.repeat(times, inputs), values, np.zeros(len(tags), np.uint8)), labs, [])
