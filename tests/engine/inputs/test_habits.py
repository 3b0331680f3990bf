"""A tag that no other tag follows is checked against its own past."""

import numpy as np
import pytest

from tests.bench import MODEL, Bench, Plant, misled, run, wander

START = 1500
TICKS = 1800
BROKEN = "the inputs move in a way not seen before, feed most of all"


def lone_tags(seed, noise=0.0):
    """Returns the plant, and a source of chance. The labs are so far apart that they show a fault late."""
    random = np.random.default_rng(seed)
    plant = Plant(TICKS, seed, lab_every=40)
    feed, speed, power = wander(random, TICKS, 3, time_constant=60)
    plant.y = 50 + 6 * feed - 3 * speed
    plant.sensors = {"feed": 100 + 3 * feed + random.normal(0, noise, TICKS), "speed": 900 + 30 * speed, "power": power}
    return plant, random


@pytest.mark.parametrize("noise, jitter", [(0.0, 0.005), (0.0, 0.07), (0.15, 0.15)])
def test_a_plugged_line_is_found_although_its_reading_still_jitters(noise, jitter):
    plant, random = lone_tags(1, noise)
    plant.sensors["feed"][START:] = plant.sensors["feed"][START] + random.normal(0, jitter, TICKS - START)
    series = run(plant).series()
    assert misled(series, plant, slice(START + 30, TICKS - 1)) < 0.1
    assert BROKEN in series.reasons[START + 60] and series.quality[1000:START].count("good") > 450


def test_a_plant_that_really_becomes_calm_is_good_again_once_labs_confirm_it():
    plant, random = lone_tags(2)
    feed = plant.sensors["feed"]
    calm = feed[START] + random.normal(0, 0.07, TICKS - START)
    plant.y[START:] += 2 * (calm - feed[START:])
    feed[START:] = calm
    series = run(plant).series()
    assert any(BROKEN in reasons for reasons in series.reasons[START:])
    assert series.quality[-100:].count("good") > 90 and series.width[-100:].mean() < 1.5 * series.width[START - 1]


def stepped(is_real):
    plant, _ = lone_tags(3)
    step = -6 * np.sign(plant.sensors["feed"][START] - 100)  # it stays inside its range
    plant.sensors["feed"][START + 1 :] += step
    plant.y[START + 1 :] += 2 * step * is_real
    return plant


def test_a_re_ranged_meter_is_not_good_before_the_lab_shows_it_and_no_restart_clears_that():
    plant = stepped(is_real=False)
    labs = plant.labs()
    bench = Bench().play(plant.rows(0, START + 5), labs[:37])
    series = bench.restart().play(plant.rows(START + 5), labs[37:]).series()
    assert all(BROKEN in reasons for reasons in series.reasons[START + 1 : START + 60])
    assert misled(series, plant, slice(START, TICKS - 1)) < 0.1
    series.same_as(run(plant).series())


@pytest.mark.parametrize("stops", [[10], range(200, 1300, 150)], ids=["at the start", "many"])
def test_stops_of_the_plant_do_not_blunt_the_alarm(stops):
    plant = stepped(is_real=False)
    for values in plant.sensors.values():
        values += 100 * (values.min() < 0)
        for tick in stops:
            values[tick + 1 : tick + 9] = np.linspace(0.01, 0.02, 8)
    assert BROKEN in run(plant).series().reasons[START + 2]


@pytest.mark.parametrize("ramp", [1, 4])
def test_a_trip_of_some_tags_leaves_no_doubt_behind(ramp):
    plant, _ = lone_tags(3)
    (plant.sensors["level"],) = wander(np.random.default_rng(9), TICKS, 1, time_constant=60)
    share = np.interp(np.arange(TICKS), [START + 1, START + 1 + ramp, START + 30, START + 30 + ramp], [1, 0, 0, 1])
    for tag in ("feed", "speed"):
        plant.sensors[tag] *= share
    text = MODEL.replace('"power"', '"power", "level"') + 'running = "feed > 20"'
    labs = [lab for lab in plant.labs() if lab.sample_id != "S1520"]
    assert run(plant, text, labs=labs).series().quality[START + 60 : START + 100].count("good") > 35


def test_labs_confirm_a_real_step_even_if_its_doubt_has_made_the_forecast_bad():
    series = run(stepped(is_real=True), MODEL + "output.y.max_width = 8").series()
    assert series.quality[START + 5] == "bad" and series.quality[START + 70 : START + 90].count("good") > 15


def test_a_step_of_an_unrelated_tag_is_no_excuse():
    plant = stepped(is_real=False)
    (plant.sensors["level"],) = wander(np.random.default_rng(9), TICKS, 1, time_constant=60)
    plant.sensors["power"][START + 1 :] -= 2 * np.sign(plant.sensors["power"][START])
    assert BROKEN in run(plant, MODEL.replace('"power"', '"power", "level"')).series().reasons[START + 2]


def test_a_real_step_passes_at_once_and_is_good_after_two_labs():
    plant = stepped(is_real=True)
    series = run(plant).series()
    assert abs(series.value - plant.y[:-1])[START:].max() < 1
    assert set(series.quality[START + 65 : START + 90]) == {"good"}


def test_tags_that_step_together_show_a_move_of_the_plant():
    plant = stepped(is_real=True)
    plant.sensors["power"][START + 1 :] -= 2 * np.sign(plant.sensors["power"][START])
    assert not any(BROKEN in reasons for reasons in run(plant).series().reasons)


def test_a_calm_that_a_lab_refutes_is_a_frozen_tag_and_is_not_learned_from():
    plant, random = lone_tags(1)
    plant.sensors["feed"][START:] = plant.sensors["feed"][START] + random.normal(0, 0.07, TICKS - START)
    bench = run(plant)
    assert "feed is frozen" in bench.series().reasons[START + 150]
    assert np.isnan(bench.model.learner.window_of(0, "id:S1640")[0, 0])


def test_one_stop_of_the_plant_does_not_blunt_the_alarm():
    plant = stepped(is_real=False)
    for readings in plant.sensors.values():
        readings[1002:1030] = 0
    assert BROKEN in run(plant).series().reasons[START + 2]


def test_an_output_that_is_seldom_sampled_does_not_keep_the_doubt_open():
    plant = stepped(is_real=True)
    labs = plant.labs() + plant.labs("z")[::12]
    series = run(plant, MODEL.replace('["y"]', '["y", "z"]'), labs=labs).series()
    assert series.width[START + 100] < 2 * series.width[START - 1]


def test_a_move_while_the_daemon_was_down_is_no_step():
    plant, _ = lone_tags(3)
    plant.sensors["feed"][START:] += 6 * np.sign(100 - plant.sensors["feed"][START])
    for tag in ("speed", "power"):
        plant.sensors[tag][START:] += plant.sensors[tag][1299] - plant.sensors[tag][START]
    bench = Bench(clock="wall").play_live(plant.rows(0, 1300), plant.labs()[:32])
    series = bench.restart().play_live(plant.rows(START, START + 20)).series()
    assert not any(BROKEN in reasons for reasons in series.reasons[-20:])


def test_a_tag_that_was_first_heard_at_rest_soon_learns_its_real_moves():
    plant, random = lone_tags(3)
    plant.y[:300] -= 2 * (plant.sensors["feed"][:300] - 100)
    plant.sensors["feed"][:300] = 100 + random.normal(0, 1e-4, 300)
    assert not any(BROKEN in reasons for reasons in run(plant).series().reasons[800:1200])


def test_one_lucky_lab_does_not_confirm_a_calm_with_the_help_of_an_earlier_doubt():
    plant, random = lone_tags(1)
    feed = plant.sensors["feed"]
    for start, end, real_until in ((1260, 1290, 1290), (START, TICKS, START + 25)):
        calm = feed[start] + random.normal(0, 0.02, end - start)
        plant.y[start:real_until] += 2 * (calm[: real_until - start] - feed[start:real_until])
        feed[start:end] = calm
    plant.noise[1260:] = 0
    series = run(plant).series()
    assert BROKEN in series.reasons[1280] and "good" not in series.quality[START + 20 : START + 60]
