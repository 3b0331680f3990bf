"""Compiles or loads the kernels before the daemon says that it is ready, by running a toy plant."""

import numpy as np

from streamid.config.plant import PlantSpec
from streamid.engine.engine import Engine
from streamid.engine.records import Lab, ReadingBuffer
from streamid.live.mqtt.intake import load_cutter
from streamid.models.memory import representatives
from streamid.store.store import Store
from streamid.values.times import SECOND

_LABS = 14
_MUCH_LATER = 10_000 * SECOND  # so that ticks are skipped too
_OTHERS = [f"c{number}" for number in range(9)]  # enough for principal components to be used
_TOY = {"inputs": ["a", "b", *_OTHERS], "outputs": ["x", "y"], "every": "1s", "memory": "2s"}
_BATCH_TICKS = 2


def warm_up(methods: set[str], with_batches: bool = False) -> None:
    load_cutter()
    representatives(np.eye(3), np.empty((3, 0)), np.arange(3.0), count=2)  # the toy has too few labs for that
    _run({method: _TOY | {"method": method, "running": "a < 100"} for method in sorted(methods)}, _LABS)
    if with_batches:
        _run({"batches": _TOY | {"batch": "id", "output": {"y": {"per_batch": True}}}}, _LABS * _BATCH_TICKS)


def _run(models: dict[str, dict], ticks: int) -> None:
    plant = PlantSpec.model_validate({"model": models})
    with Store.scratch() as store:
        engine = Engine(plant, store)
        engine.add_outlook()
        buffer = ReadingBuffer(engine.tags)
        readings = np.random.default_rng(0).normal(size=(ticks, 2 + len(_OTHERS)))
        for second, (a, b, *others) in enumerate(readings.tolist(), 10):
            for tag, value in zip(_OTHERS, others, strict=True):
                buffer.add(tag, second * SECOND, value)
            buffer.add("a", second * SECOND, a)
            buffer.add("b", (second - 1) * SECOND, b)  # late, so that history is amended too
            buffer.add("id", second * SECOND, f"B{second // _BATCH_TICKS}")
            values = {"x": a + b, "y": a * b}
            labs = [Lab(name, key, None, second * SECOND, values[key]) for name in plant.model for key in values]
            engine.step(buffer.take(), labs, now=second * SECOND)
        engine.step(buffer.take())
        engine.step(buffer.take(), now=_MUCH_LATER)
        for model in engine.models.values():
            model.identification("x")
