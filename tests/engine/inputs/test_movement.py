"""A reading that is out of date widens the interval."""

import numpy as np
import pytest

from streamid.config.plant import ModelSpec
from streamid.engine.inputs.movement import Movement
from streamid.engine.inputs.tags.state import HOLD
from tests.bench import MODEL, Bench, Plant, run

SPEC = ModelSpec(inputs=["a"], outputs=["y"], every="1s", memory="20s")


def held_for(age, value):
    hold = np.zeros((1, 1), HOLD)
    hold["measured"] = value
    hold["chance"] = 1
    hold["age"] = age * SPEC.every
    return hold


@pytest.mark.parametrize("age", [1, 3, 10, 50])
def test_a_random_walk_is_off_by_the_root_of_the_time(age):
    holds = np.zeros((20_000, 1), HOLD)
    holds["measured"][:, 0] = 0.5 * np.cumsum(np.random.default_rng(0).normal(size=len(holds)))
    movement = Movement(SPEC, ["a"], {})
    assert not movement.follow(1, holds).deviation.any()
    restored = Movement(SPEC, ["a"], movement.save())
    assert restored.follow(20_001, held_for(age, 0.0)).deviation[0, 0] == pytest.approx(0.5 * age**0.5, rel=0.2)


@pytest.mark.parametrize("trouble", ["silent", "flat"])
def test_no_wrong_number_is_good_before_a_failure_is_declared(trouble):
    plant = Plant(430)
    speed = plant.sensors["speed"]
    speed[401:] = speed[400]
    rows = plant.rows(silent=lambda tag, tick: trouble == "silent" and tag == "speed" and tick > 400)
    series = run(plant, rows=rows).series()
    assert series.quality[400] == "good"
    assert all("speed may have moved far since its last reading" in reasons for reasons in series.reasons[402:410])
    assert series.width[409] > series.width[402] > 2 * series.width[400]
    assert np.mean(abs(series.value - plant.y[:429])[402:410] < series.width[402:410] / 2) > 0.7


def test_the_doubt_fades_as_the_held_rows_leave_the_window():
    plant = Plant(420)
    rows = plant.rows(silent=lambda tag, tick: tag == "speed" and 400 < tick < 407)
    bench = Bench(MODEL).play(rows[:-57], plant.labs())
    deviations = []
    for tick in range(405, 415):
        bench.step(plant.rows(tick, tick + 1, lambda tag, tick: tag == "speed" and tick < 407))
        deviations.append(bench.model.issuer.latest_inputs.held_deviation[-1, 1])
    assert deviations[2] >= deviations[3] > deviations[4] > deviations[5] > 0 == deviations[-1]
