"""Composite samples check only the mean of the forecasts over their period."""

import numpy as np
from scipy.signal import lfilter

from tests.bench import MODEL, Plant, at, lab, misled, run, wander

PERIOD = 48
TICKS = 50 * PERIOD


def test_the_interval_allows_for_what_the_composites_average_away():
    shares = []
    for seed in range(3):
        plant = Plant(TICKS)
        random = np.random.default_rng(seed)
        feed, speed, power = wander(random, TICKS, 3, time_constant=20)
        plant.sensors = {"feed": 100 + 3 * feed, "speed": 900 + 30 * speed, "power": 3000 + 50 * power}
        plant.y = 50 + lfilter([0, 0.4], [1, -0.6], feed) - lfilter([0, 0, 0.2], [1, -0.7], speed)
        labs = [
            lab(
                end,
                plant.y[end - PERIOD : end + 1].mean().item() + random.normal(0, 0.05),
                sampled_from=at(end - PERIOD),
            )
            for end in range(PERIOD, TICKS - 5, PERIOD)
        ]
        bench = run(plant, MODEL.replace('"4m"', '"16m"'), labs=labs)
        shares.append(misled(bench.series(), plant, slice(22 * PERIOD, TICKS - 1)))
    assert np.mean(shares) < 0.1
    assert bench.model.predictor.series[0].unchecked_movement > 0.5
    assert bench.restart().model.predictor.series[0].unchecked_movement > 0.5
