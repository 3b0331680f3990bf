"""States of a grade tag that no lab has covered."""

import numpy as np
import pytest

from tests.bench import Plant, misled, run

UNCOVERED = "extrapolation: power is outside what the labs have covered"


def test_a_new_code_between_known_ones_is_not_good_until_a_lab_has_fitted():
    plant = Plant(800)
    grade = np.arange(800) // 35 % 3
    grade[601:700] = 3
    plant.sensors["power"] = np.array([10.0, 20.0, 30.0, 21.0])[grade]
    plant.y += np.array([0, 12, -12, 12])[grade]
    series = run(plant).series()
    assert all(UNCOVERED in reasons for reasons in series.reasons[601:613])
    assert series.quality[500:600].count("good") > 80 and series.quality[630:700].count("good") > 55


def test_a_transition_is_not_good_until_labs_have_been_sampled_in_one():
    plant = Plant(1200)
    ticks = np.arange(1200)
    is_heavy = np.where(ticks < 800, ticks - 1, ticks) // 50 % 2 == 1  # at first it changes just after a sample
    plant.sensors["power"] = np.where(is_heavy, "heavy", "light").tolist()
    plant.y += 10 * is_heavy
    series = run(plant).series()
    assert all(UNCOVERED in series.reasons[tick] for tick in (701, 703, 751))
    assert misled(series, plant, slice(701, 705)) == 0 and series.quality[710:750].count("good") > 30
    assert not any(UNCOVERED in reasons for reasons in series.reasons[1100:])


@pytest.mark.parametrize("kind", ["counter", "crew"])
def test_a_tag_that_does_not_matter_may_do_what_no_sample_sees(kind):
    plant = Plant(700)
    ticks = np.arange(700)
    plant.sensors["power"] = (ticks % 60.0) if kind == "counter" else np.where((ticks - 1) // 20 % 2, "A", "B").tolist()
    assert run(plant).series().quality[500:].count("good") > 150
