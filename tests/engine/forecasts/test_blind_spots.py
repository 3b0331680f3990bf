"""States and levels that the labs have not vouched for."""

import numpy as np
import pytest

from tests.bench import Plant, misled, run, wander

TICKS = 2400


def plant_of(output, seed):
    """`output` is given the feed and the speed, in standard deviations. The lab is exact."""
    plant = Plant(TICKS, seed)
    feed, speed, power = wander(np.random.default_rng(seed), TICKS, 3, time_constant=5)
    plant.sensors = {"feed": 100 + 3 * feed, "speed": 900 + 30 * speed, "power": 3000 + 20 * power}
    plant.y = output(feed, speed).round(2)
    plant.noise[:] = 0
    return plant


@pytest.mark.parametrize(
    "output",
    [
        lambda feed, speed: 16 * (feed - 1.8).clip(0),
        lambda feed, speed: 8 * (feed - 0.75).clip(0) * (speed - 0.5).clip(0),
        lambda feed, speed: 0.02 * np.exp(2.3 * feed),
    ],
    ids=["threshold", "corner", "exponential"],
)
def test_rare_peaks_are_not_good_where_the_labs_have_missed_or_never_been(output):
    plant = plant_of(output, seed=2)
    series = run(plant).series()
    late = np.arange(1200, TICKS - 1)
    peaks = late[plant.y[late] > 2]
    is_good = np.array(series.quality) == "good"
    is_outside = ~((series.lower <= plant.y[:-1]) & (plant.y[:-1] <= series.upper))
    assert len(peaks) > 15 and (is_good & is_outside)[peaks].mean() <= 0.25
    assert is_good[late].mean() > 0.7


def with_grades(grades, new):
    """The power tag holds a grade's number, which says nothing about the grade's effect."""
    plant = Plant(900)
    is_second = np.arange(900) // 85 % 2
    plant.sensors["power"] = np.where(np.arange(900) < 802, np.take(grades, is_second), new)
    plant.y += np.where(np.arange(900) < 802, 6 * is_second, -5)
    return plant


@pytest.mark.parametrize("grades, new", [((32.5, 42.5), 52.5), ((32.5, 52.5), 42.5)], ids=["beyond", "between"])
def test_a_new_grade_number_is_not_good_until_a_lab_has_fitted_it(grades, new):
    plant = with_grades(grades, new)
    series = run(plant).series()
    assert misled(series, plant, slice(802, 899)) < 0.05
    assert series.quality[-20:].count("good") > 15


def test_an_interval_widens_while_the_results_keep_to_one_side():
    plant = Plant(1000)
    plant.y[700:] += 0.02 * np.arange(300)
    assert misled(run(plant).series(), plant, slice(700, 999)) < 0.1
