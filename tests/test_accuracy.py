"""The default forecaster on simulated plants with known answers."""

import numpy as np
import pytest

from streamid.models.contract import OutputDesign
from streamid.models.traces import SUMMARY_NAMES
from tests import naive
from tests.models.simulation import STEP, Run, design_for, lagged, rms, wander


@pytest.mark.parametrize("lags", [30, 90])
def test_gains_and_dead_times_after_200_labs_in_open_loop(lags):
    gain_errors, time_errors, covered = [], [], []
    for seed in range(4):
        random = np.random.default_rng(seed)
        u = wander(random, 201 * lags, 5)
        gains = random.choice([-1, 1], 4) * random.uniform(0.5, 2, 4)
        dead_times, constants = random.integers(0, lags // 3 + 1, 4), random.uniform(1, lags / 8, 4)
        y = sum(g * lagged(u[:, k], d, t) for k, (g, d, t) in enumerate(zip(gains, dead_times, constants, strict=True)))
        y += 0.1 * y.std() * (random.normal(size=len(y)) + wander(random, len(y), 1, 30 * lags)[:, 0])
        units = np.array([0.01, 1, 50, 3000, 1])
        run = Run(design_for(5, lags), (u + 20) * units).load(range(lags, len(y), lags), y)
        *effects, idle = run.forecaster.identify(0).effects
        assert idle.importance < 0.01 and idle.dead_time is None
        for effect, gain, dead_time in zip(effects, gains / units[:4], dead_times, strict=True):
            gain_errors.append(np.inf if effect.gain is None else abs(effect.gain / gain - 1))
            time_errors.append(np.inf if effect.dead_time is None else abs(effect.dead_time / STEP - dead_time))
            covered.append(effect.gain is None or effect.gain_lower <= gain <= effect.gain_upper)
    assert np.median(gain_errors) <= 0.05
    assert np.median(time_errors) <= 2
    assert np.mean(covered) >= 0.75


PLANTS = {
    "linear": lambda u: 2 * u[:, 0] - u[:, 1] + 0.5 * u[:, 2],
    "quadratic": lambda u: u[:, 0] + u[:, 0] * u[:, 1] - 0.7 * u[:, 2] ** 2,
    "strongly nonlinear": lambda u: 2 * np.sin(2 * u[:, 0]) + np.abs(u[:, 1]) * np.tanh(3 * u[:, 2]),
}


@pytest.mark.parametrize("plant", PLANTS)
def test_auto_is_about_as_good_as_its_best_candidate_and_as_a_method_that_fits_the_plant(plant):
    random = np.random.default_rng(1)
    u = random.normal(size=(1000, 3))
    y = PLANTS[plant](u) + 0.1 * random.normal(size=len(u))
    ticks = np.arange(4, 1000, 4)
    issued, polynomial = (
        np.array(Run(design_for(3, 4, method=method), u).learn(ticks, y).issued[0])[50:]
        for method in ("auto", "projection")
    )
    error = rms(issued[:, 0] - y[ticks[50:]])
    assert error <= 1.1 * np.nanmin([rms(said - y[ticks[50:]]) for said in issued[:, 4 : -len(SUMMARY_NAMES)].T])
    assert error <= 1.15 * rms(polynomial[:, 0] - y[ticks[50:]])
    assert 0.84 <= np.mean((issued[:, 1] <= y[ticks[50:]]) & (y[ticks[50:]] <= issued[:, 2])) <= 0.97
    assert np.mean(issued[:, 3] < 0) >= 0.95


@pytest.mark.parametrize("step", [0.3, -1.0, 5.0, 100.0])
@pytest.mark.parametrize("before", [45, 100])
def test_a_step_in_the_bias_is_followed_within_ten_labs(step, before):
    random = np.random.default_rng(before)
    u = wander(random, 5 * (before + 32), 3)
    truth = PLANTS["linear"](lagged(u, 1, 1.0)) + step * (np.arange(len(u)) > 5 * before)
    y = truth + 0.1 * random.normal(size=len(u))
    ticks = np.arange(5, len(u), 5)
    issued = np.array(Run(design_for(3, 8), u).learn(ticks, y).issued[0])[before + 10 :]
    errors = issued[:, 0] - y[ticks[before + 10 :]]
    assert rms(errors[:10]) < 0.16 and rms(errors) < 0.16  # the lab's own noise is 0.1
    assert np.median(issued[:, 2] - issued[:, 1]) < 1.0


def test_a_tenth_of_the_papers_error_on_its_plant():
    u, x = naive.plant(np.random.default_rng(0), 800)
    run = Run(design_for(5, 1, ("x1", "x2", "x3")), u).load(range(500), x)
    errors = run.predict(range(500, 800)).value - x[500:]
    assert np.mean([rms(own) for own in errors.T]) < 0.071


def test_a_fast_lab_corrects_a_slow_one():
    random = np.random.default_rng(0)
    u, unseen = wander(random, 1200, 2), wander(random, 1200, 1, 8.0)[:, 0]
    y = np.column_stack([u[:, 0] + unseen, u[:, 1] - 2 * unseen]) + 0.1 * random.normal(size=(1200, 2))

    def slow_error(related):
        run = Run(design_for(2, 2, ("fast", OutputDesign("slow", related=related))), u)
        for tick in range(4, 1200, 4):
            run.learn([tick], y, [0])
            if tick % 20 == 0:
                run.learn([tick + 1], y, [1])
        return rms(np.array(run.issued[1])[20:, 0] - y[21::20, 1][20:])

    assert slow_error(None) < 0.75 * slow_error(())


def test_a_known_grade_is_right_once_it_has_flushed_through():
    random = np.random.default_rng(0)
    grade = np.r_[np.arange(1000) // 100 % 2, np.zeros(50, int), np.full(50, 2)]
    u = np.column_stack([wander(random, len(grade), 1), grade])
    truth = u[:, 0] + lagged(np.array([0.0, 6.0, 3.0])[grade], 2, 1.5)
    y = truth + 0.1 * random.normal(size=len(u))
    run = Run(design_for(2, 12, categories=(1,)), u).learn(range(7, 1000, 7), y)
    known, new = run.predict(range(1012, 1050)), run.predict(range(1062, 1100))
    assert rms(known.value[:, 0] - truth[1012:1050]) < 0.15 and not known.new_category.any()
    assert new.new_category.all() and np.corrcoef(new.value[:, 0], truth[1062:])[0, 1] > 0.95
    assert (new.upper - new.lower).min() > 3 * (known.upper - known.lower).max()
    run.learn(range(1062, 1090, 7), y)
    learned = run.predict(range(1090, 1100))
    assert rms(learned.value[:, 0] - truth[1090:]) < 0.4 and not learned.new_category.any()


def closed_loop_column(seed):
    """Reflux has a gain of +1 on purity, and a controller moves it against a disturbance that no sensor shows."""
    random = np.random.default_rng(seed)
    disturbance, feed = wander(random, 1500, 1, 40.0)[:, 0], wander(random, 1500, 1, 20.0)[:, 0]
    reflux, purity, effect = np.zeros(1500), np.zeros(1500), 0.0
    for t in range(1, 1500):
        reflux[t] = -0.7 * (disturbance[t - 1] + 0.3 * feed[t - 1]) + 0.03 * random.normal()
        effect += 0.4 * (reflux[t - 1] - effect)
        purity[t] = effect + disturbance[t] + 0.3 * feed[t]
    return np.column_stack([reflux, feed]), purity + 0.05 * random.normal(size=1500)


@pytest.mark.parametrize("method", ["auto", "projection", "tmodel"])
def test_gain_bounds_put_a_closed_loop_column_right(method):
    u, y = closed_loop_column(0)

    def answer_to_a_step(bounds):
        design = design_for(2, 16, (OutputDesign("purity", gain_bounds=bounds),), method=method)
        run = Run(design, u).learn(range(10, 1500, 10), y)
        windows = np.zeros((17, 16, 2))
        windows[:, :, 0] = np.arange(16) < np.arange(17)[:, None]
        response = run.forecaster.predict(windows, np.full(17, 1500 * STEP)).value[:, 0]
        return run, response - response[0]

    _, free = answer_to_a_step(())
    assert free[-1] < 0  # the wrong way: its error is greater than the step
    run, bounded = answer_to_a_step(((0, 0.5, 1.5),))
    assert 0.5 - 1e-9 <= bounded[-1] <= 1.5 and np.diff(bounded).min() >= -1e-9
    for feed in (-30, -1, 0, 2):
        levels = np.array([-100, -3, -1, 0, 0.1, 2, 50])
        gains = np.diff(run.steady([[level, feed] for level in levels]).value[:, 0]) / np.diff(levels)
        assert gains.min() >= 0.5 - 1e-9 and gains.max() <= 1.5
    effect = run.forecaster.identify(0).effects[0]
    assert effect.at_bound and effect.gain == pytest.approx(0.5)


def test_it_says_when_the_inputs_explain_nothing():
    random = np.random.default_rng(0)
    u, ticks = wander(random, 600, 6), range(5, 600, 5)
    noise = random.normal(size=600)
    idle, useful = (
        Run(design_for(6, 4), u).learn(ticks, y).forecaster.identify(0) for y in (noise, 3 * u[:, 2] + noise)
    )
    assert idle.inputs_explain_nothing and all(effect.dead_time is None for effect in idle.effects)
    assert not useful.inputs_explain_nothing and useful.explained == pytest.approx(0.9, abs=0.06)
    assert useful.effects[2].importance > 0.9 and "u2" in useful.equation


def test_no_gain_is_shown_for_inputs_that_move_together():
    random = np.random.default_rng(0)
    u = wander(random, 600, 3)
    u[:, 1] = u[:, 0] + 0.01 * u[:, 1]
    y = u[:, 0] + u[:, 2] + 0.1 * random.normal(size=600)
    first, twin, apart = Run(design_for(3, 4), u).load(range(5, 600, 5), y).forecaster.identify(0).effects
    assert first.gain is None and twin.gain is None and apart.gain == pytest.approx(1, abs=0.05)


def test_five_tags_among_a_hundred_are_found_and_get_gains():
    random = np.random.default_rng(0)
    causes = wander(random, 1500, 20, 15.0)
    followers = causes @ (random.normal(size=(20, 95)) * (random.random((20, 95)) < 0.15)) + wander(random, 1500, 95)
    u, gains = np.column_stack([causes[:, :5], followers]), [1, -0.8, 0.6, 0.5, -0.4]
    truth = lagged(u[:, :5], 1, 2.0) @ gains
    y = truth + 0.1 * random.normal(size=1500)
    wide = Run(design_for(100, 10), u).load(range(10, 900, 10), y).learn(range(900, 1200, 10), y)
    assert rms(wide.predict(range(1200, 1500)).value[:, 0] - truth[1200:]) < 0.07  # the lab's own noise is 0.1
    effects = wide.forecaster.identify(0).effects
    assert [effect.gain for effect in effects[:5]] == pytest.approx(gains, abs=0.1)
    assert all(effect.gain is None for effect in effects[5:])


def test_a_grade_with_its_own_gain_is_remembered_after_a_thousand_labs():
    random = np.random.default_rng(0)
    ticks = np.arange(1100)
    is_rare = ((ticks >= 40) & (ticks < 60)) | (ticks >= 1080)
    u = np.column_stack([wander(random, 1100, 2, 2.0), is_rare])
    truth = u[:, 0] + u[:, 1] + is_rare * (3 - 1.5 * u[:, 0])
    run = Run(design_for(3, 1, categories=(2,)), u).load(range(1080), truth + 0.1 * random.normal(size=1100))
    forecast = run.predict(range(1080, 1100))
    assert rms(forecast.value[:, 0] - truth[1080:]) < 0.25 and not forecast.new_category.any()


def test_a_daily_cycle_that_no_input_shows_is_forecast():
    random = np.random.default_rng(0)
    u = wander(random, 40_000, 1, 500.0)
    truth = u[:, 0] + np.sin(2 * np.pi * np.arange(40_000) / 1440)
    run = Run(design_for(1, 1), u).load(np.sort(random.choice(36_000, 60)), truth + 0.1 * random.normal(size=40_000))
    later = np.arange(36_000, 40_000, 20)
    assert rms(run.predict(later).value[:, 0] - truth[later]) < 0.2


def test_a_level_that_wanders_and_jumps_while_the_inputs_glitch_loses_little_to_the_last_lab():
    random = np.random.default_rng(0)
    u = wander(random, 200, 4) + 30 * (random.random((200, 4)) < 0.01)
    y = random.standard_t(2, 200).cumsum()
    issued = np.array(Run(design_for(4, 3), u).learn(range(200), y).issued[0])
    assert rms(issued[30:, 0] - y[30:]) < 1.1 * rms(np.diff(y)[29:])


def test_intervals_hold_during_the_rare_peaks_of_an_output_that_is_mostly_zero():
    random = np.random.default_rng(0)
    u = wander(random, 3000, 2, 2.0)
    y = 10 * (u[:, 0] - 1.3).clip(0)
    forecast = Run(design_for(2, 2), u).learn(range(0, 1500, 5), y).predict(range(1500, 3000))
    held = (forecast.lower[:, 0] <= y[1500:]) & (y[1500:] <= forecast.upper[:, 0])
    assert held[y[1500:] > 2].mean() > 0.75
    assert rms(forecast.value[:, 0] - y[1500:]) < 0.3 * y.std()


def test_one_large_residual_widens_the_next_interval_and_a_second_like_it_moves_the_forecast():
    random = np.random.default_rng(0)
    u = wander(random, 400, 2)
    y = u[:, 0] + 0.1 * random.normal(size=400) + 2 * (np.arange(400) >= 300)
    issued = np.array(Run(design_for(2, 2), u).learn(range(0, 400, 4), y).issued[0])
    widths = issued[:, 2] - issued[:, 1]
    assert widths[76] > 4 * widths[75] > 2 * widths[-1]
    assert issued[77, 0] == pytest.approx(y[308], abs=0.5)


def test_long_after_the_last_lab_a_jump_that_few_labs_confirmed_has_faded():
    random = np.random.default_rng(0)
    u = wander(random, 400, 1)

    def far_ahead(since):
        y = u[:, 0] + 0.1 * random.normal(size=400) + 5 * (np.arange(400) >= since)
        run = Run(design_for(1, 1), u).load(range(400), y)
        return run.steady([0], tick=400).value[0, 0], run.steady([0], tick=500).value[0, 0]

    assert far_ahead(since=396) == (pytest.approx(5, abs=0.7), pytest.approx(0, abs=1))
    assert far_ahead(since=50) == (pytest.approx(5, abs=0.3), pytest.approx(5, abs=1))
