"""Inputs that vouch for each other."""

import numpy as np
import pytest

from streamid.engine.inputs.relations import _sweep
from tests.bench import Bench, Plant, misled, rms, run, wander

START = 700
TRAYS = """
[model.m]
inputs = ["t1", "t2", "t3", "pressure", "flow"]
outputs = ["y"]
every = "1m"
memory = "2m"
"""


def column(ticks=900, seed=0):
    """Three tray temperatures that agree, of which the first is the most exact."""
    plant = Plant(ticks, seed, lab_every=20)
    random = np.random.default_rng(seed)
    cut, pressure, flow = wander(random, ticks, 3)
    plant.sensors = {"pressure": 5 + 0.2 * pressure, "flow": 80 + 4 * flow}
    for name, level, gain, noise in (("t1", 120, 3, 0.05), ("t2", 130, 3.3, 0.15), ("t3", 110, 2.5, 0.15)):
        plant.sensors[name] = level + gain * cut + 0.9 * pressure + noise * random.normal(size=ticks)
    plant.y = 10 + 2 * cut + 0.5 * flow
    plant.noise /= 2
    return plant


def named(series, tag):
    return np.array([any(reason.startswith(f"{tag} disagrees") for reason in reasons) for reasons in series.reasons])


def test_sweeping_gives_the_conditional_distribution():
    covariance = np.cov(np.random.default_rng(0).normal(size=(5, 12)))
    swept = np.linalg.inv(covariance)
    for k in (0, 1):
        _sweep(swept, k)
    of_the_rest = np.linalg.inv(covariance[2:, 2:])
    regression = covariance[:2, 2:] @ of_the_rest
    np.testing.assert_allclose(swept[2:, 2:], of_the_rest)
    np.testing.assert_allclose(-swept[:2, 2:], regression)
    np.testing.assert_allclose(-swept[:2, :2], covariance[:2, :2] - regression @ covariance[2:, :2])


@pytest.mark.parametrize(
    "lie",
    [
        lambda true: true - 3,
        lambda true: true + np.linspace(0, 5, len(true)),
        lambda true: 100 + 1.15 * (true - 100),
        lambda true: true[0] + 0.3 * np.random.default_rng(1).normal(size=len(true)),
    ],
    ids=["offset", "drift", "re-ranged", "stuck and noisy"],
)
def test_a_tag_that_breaks_from_the_rest_is_named_and_replaced(lie):
    plant = column()
    plant.sensors["t1"][START:] = lie(plant.sensors["t1"][START:])
    bench = run(plant, TRAYS)
    series = bench.series()
    assert named(series, "t1")[START:].any() and not named(series, "t1")[:START].any()
    assert misled(series, plant, slice(START, 899)) < 0.1
    assert rms(series.value[START:] - plant.y[START:899]) < 0.25
    assert not named(series, "t2").any() and not named(series, "t3").any()


def test_the_doubt_survives_a_restart_and_ends_with_the_repair():
    plant = column()
    plant.sensors["t1"][START:740] -= 3
    bench = Bench(TRAYS)
    bench.send(*plant.labs())
    bench.step(plant.rows(0, 720))
    assert {each.name: each.health for each in bench.restart().view.inputs()}["t1"] == "inconsistent"
    bench.step(plant.rows(720))
    assert named(bench.series(), "t1")[START:740].all() and not bench.view.faulty_inputs()
    whole = Bench(TRAYS)
    whole.send(*plant.labs())
    for tick in range(0, 900, 7):
        whole.step(plant.rows(tick, min(tick + 7, 900)))
    bench.series().same_as(whole.series())


def test_good_returns_once_labs_confirm_the_forecasts_without_the_liar():
    plant = column()
    plant.sensors["t1"][START:] -= 3
    bench = run(plant, TRAYS)
    assert "good" not in bench.series().quality[START:740] and bench.series().quality[820:].count("good") > 40
    assert bench.view.faulty_inputs() == ["t1"]


def test_of_two_that_disagree_neither_is_blamed():
    plant = column()
    plant.sensors["t2"] = plant.sensors["t1"] + 0.05 * np.random.default_rng(1).normal(size=900)
    plant.sensors["t1"][START:] -= 3
    series = run(plant, TRAYS.replace('"t3", ', "")).series()
    assert all("the inputs move in a way not seen before" in " ".join(r) for r in series.reasons[START:720])
    assert misled(series, plant, slice(START, 899)) < 0.1
    assert not named(series, "t1").any() and not named(series, "t2").any()


def test_a_change_that_labs_confirm_becomes_the_new_normal():
    plant = column(1200)
    plant.sensors["t1"][START:] += 3  # the other trays flood, and no longer follow the product
    plant.y[START:] += 2
    bench = run(plant, TRAYS)
    series = bench.series()
    assert "good" not in series.quality[START:720] and misled(series, plant, slice(START, 1199)) < 0.1
    assert series.quality[1050:].count("good") > 120 and not bench.view.faulty_inputs()


def test_a_liar_that_the_output_does_not_need_lowers_no_quality():
    plant = column()
    plant.y = 10 + (plant.sensors["flow"] - 80) / 2
    plant.sensors["t2"][START:] -= 3
    bench = run(plant, TRAYS + 'output.y.inputs = ["flow"]')
    assert bench.series().quality[START:740].count("good") > 35
