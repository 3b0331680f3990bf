import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamid.models.tmodel import kernels
from streamid.models.tmodel.model import Channel, TModel
from streamid.models.tmodel.tuning import Request, tune_channel
from tests import naive


def channels(bandwidth, penalty=0.0):
    return [
        Channel(inputs, [1 / bandwidth] * len(inputs), [penalty] * len(inputs) * (penalty > 0), related)
        for inputs, related in zip(naive.PLANT_INPUTS, naive.PLANT_OUTPUTS, strict=True)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_sums_and_forecasts_equal_a_batch_recomputation_after_additions_evictions_and_retractions(seed):
    rng = np.random.default_rng(seed)
    u, x = naive.plant(rng, 300)
    x[rng.random(x.shape) < 0.25] = np.nan  # the outputs are on different schedules
    x[40] = 1e13  # a typo, retracted below
    setting = channels(rng.uniform(0.3, 1.5), penalty=0.1 * (seed % 2))
    model, stored = TModel(setting), []
    for batch in np.split(np.arange(300), np.unique(rng.integers(1, 300, 80))):
        model.add(batch.astype(float), u[batch], x[batch])
        stored += batch.tolist()
        model.forecast(u[:1])  # what is arranged for forecasts must not outlive a change
        for _ in range(rng.integers(3) * (len(stored) > 20)):
            model.remove(stored.pop(rng.choice([0, rng.integers(len(stored))])))
    model.remove(40)
    stored = [i for i in stored if i != 40]

    u, x, queries = u[stored], x[stored], rng.uniform(-1, 4, (30, 5))
    for store, expected in zip(model.stores, naive.discrepancies(u, x, setting).T, strict=True):
        assert_allclose(store.discrepancies(), expected[~np.isnan(expected)], atol=1e-9)
    values, widened = naive.t_forecast(u, x, setting, queries)
    answers = model.forecast(queries)
    assert_allclose(answers[:, 0].T, values, atol=1e-7)
    assert (widened == answers[:, 1].T).all()


@pytest.mark.parametrize("inputs", [0, 1, 2, 3, 5])
@pytest.mark.parametrize("penalty", [(), (0.01,)])
def test_the_grid_finds_every_neighbour(inputs, penalty):
    rng = np.random.default_rng(inputs)
    u, queries = rng.normal(size=(3000, 5)), rng.normal(size=(40, 5)) * 1.5
    x = np.sin(u).sum(axis=1, keepdims=True)
    setting = [Channel(list(range(inputs)), rng.uniform(0.8, 3, inputs).tolist(), penalty * inputs)]
    model = TModel(setting)
    model.add(np.arange(3000.0), u, x)
    answers = model.forecast(queries)
    assert_allclose(answers[:, 0].T, naive.t_forecast(u, x, setting, queries)[0], atol=1e-8)
    assert (np.concatenate([model.forecast(query[None]) for query in queries], axis=2) == answers).all()


def test_forgetting_favours_the_newer_sample():
    model = TModel([Channel([0], [1.0])], forgetting=0.25)
    model.add(np.arange(2.0), np.zeros((2, 1)), np.array([[0.0], [10.0]]))
    assert model.forecast(np.zeros((1, 1)))[0, 0, 0] == pytest.approx(8)


@pytest.mark.parametrize("slopes", [0, 3])
def test_leave_one_out_error_and_its_gradient(slopes):
    rng = np.random.default_rng(0)
    u = rng.normal(size=(60, 3))
    x = np.sin(u).sum(axis=1, keepdims=True)
    x -= x.mean()
    table, setting, gradient = np.vstack((u.T, x.T, np.ones(60))).copy(), np.array([0.3, 0.2, 0.25, -2]), np.empty(4)

    def loss(setting, gradient):
        penalty = np.full(slopes, np.exp(setting[3]))
        return kernels.leave_one_out(table, np.arange(60), 0, setting[:3].copy(), penalty, gradient)

    channel = [Channel([0, 1, 2], setting[:3], [np.exp(-2)] * slopes)]
    left_out = [naive.t_forecast(np.delete(u, i, 0), np.delete(x, i, 0), channel, u[i : i + 1])[0] for i in range(60)]
    assert loss(setting, gradient) == pytest.approx(np.mean((np.vstack(left_out) - x) ** 2), rel=2e-3)
    steps = [(loss(setting + h, np.empty(0)) - loss(setting - h, np.empty(0))) / 2e-7 for h in 1e-7 * np.eye(4)]
    assert_allclose(gradient, steps, rtol=1e-4, atol=1e-8)


@pytest.mark.filterwarnings("error")
def test_an_input_whose_deviation_underflows_is_left_out():
    u = np.random.default_rng(0).uniform(0, 3, (40, 2)) * [1, 1e-200]
    assert tune_channel(u, u[:, 0] ** 2, Request()).inputs == [0]
