"""One contract, run over both members."""

import json

import numpy as np
import pytest

from streamid.models.contract import Design, OutputDesign
from streamid.models.projection.member import ProjectionMember
from streamid.models.static.member import PointSamples
from streamid.models.tmodel.member import TModelMember
from tests import naive

KINDS = {"projection": ProjectionMember, "tmodel": TModelMember}
OPTIONS = [{}, {"forgetting": 0.99, "density_weights": True, "degree": 2, "local_linear": True}, {"bandwidth": 0.8}]
both = pytest.mark.parametrize("method", KINDS)


def design(method, inputs, outputs=1, **options):
    outputs = tuple(OutputDesign(f"y{j}") for j in range(outputs)) if isinstance(outputs, int) else outputs
    return Design(tuple(f"u{k}" for k in range(inputs)), outputs, 1.0, 1, method, **options)


def labs(u, x):
    x = x.reshape(len(x), -1)
    rows = [np.flatnonzero(~np.isnan(column)) for column in x.T]
    return [PointSamples(own.astype(float), u[own], x[own, j]) for j, own in enumerate(rows)]


def trained(design, u, x, tuned_on=None, kind=None):
    kind = kind or KINDS[design.method]
    tuning = kind.tune(design, labs(u[:tuned_on], x[:tuned_on]))
    member = kind(design, json.loads(json.dumps(tuning, allow_nan=False)))
    for output, own in enumerate(labs(u, x)):
        member.follow(output, 0, own)
    return member


def add(member, output, u, x):
    """The last of these labs, as the newest."""
    own = labs(u, x)[output]
    member.follow(output, len(own.times) - 1, own.since(-1))


def predict(member, points):
    return np.column_stack([member.predict(output, points) for output in range(len(member.design.outputs))])


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@both
@pytest.mark.parametrize("options", OPTIONS)
def test_forecasts_depend_on_no_order_of_labs_and_no_batch_size(method, options):
    rng = np.random.default_rng(0)
    u, x = naive.plant(rng, 120, noise=0.05)
    u[100:, 0] += 20  # beyond the fence
    x[rng.random(x.shape) < 0.3] = np.nan
    plan, queries = design(method, 5, 3, **options), np.vstack((u[-5:], rng.uniform(-1, 4, (20, 5))))
    expected = predict(trained(plan, u, x, 80), queries)
    member = trained(plan, u[:80], x[:80])
    member.follow(1, 30, PointSamples(np.array([50.5]), u[:1], np.array([1e9])))  # a typo
    member.follow(1, 30, labs(u[:80], x[:80])[1].since(30))
    for i in range(80, 120):
        for j in np.flatnonzero(~np.isnan(x[i])):
            add(member, j, u[: i + 1], x[: i + 1])
        predict(member, queries[:1])
    assert (predict(member, queries) == expected).all()
    assert (np.vstack([predict(member, query[None]) for query in queries]) == expected).all()


def test_evicting_old_labs_leaves_the_tmodel_as_a_restart_would(monkeypatch):
    monkeypatch.setattr("streamid.models.tmodel.member.MOST_KEPT", 600)
    u, x = naive.plant(np.random.default_rng(0), 800)
    plan = design("tmodel", 5)
    member = trained(plan, u[:100], x[:100, 0], kind=TModelMember)
    for i in range(100, 800):
        add(member, 0, u[: i + 1], x[: i + 1, 0])
    assert (predict(member, u) == predict(trained(plan, u, x[:, 0], 100, TModelMember), u)).all()
    assert "of 500 samples" in member.equation(0)


@both
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("count", [1, 2, 3, 11, 30])
def test_few_labs_of_many_awkward_inputs_give_forecasts_near_the_labs(method, options, count):
    rng = np.random.default_rng(count)
    u = rng.normal(size=(count + 20, 33 if "degree" not in options else 9))
    u[:, 1], u[:, 2], u[:, 3], u[:, 4] = 0.1, u[:, 0], u[:, 3] + 1e9, u[:, 4] > 0
    u[-1] = 1e30
    x = np.column_stack((3800 + 10 * u[:count, 0], np.full(count, np.nan), np.full(count, 7.0)))
    member = trained(design(method, u.shape[1], 3, **options), u[:count], x)
    forecasts = predict(member, u[count:])
    assert np.abs(forecasts[:, 0] - 3800).max() < 300
    assert np.isnan(forecasts[:, 1]).all() and member.equation(1) == ""
    assert forecasts[:, 2] == pytest.approx(7)
    assert member.equation(0).startswith("y0 = ") and "nan" not in member.equation(0)


@both
def test_an_output_uses_only_its_own_inputs(method):
    u, x = naive.plant(np.random.default_rng(0), 100)
    outputs = (OutputDesign("a", inputs=(0, 4), related=(1,)), OutputDesign("b", inputs=()))
    member = trained(design(method, 5, outputs), u, x[:, :2])
    forecasts = predict(member, u)
    assert (predict(member, u * [1, 0, 0, 0, 1]) == forecasts).all()
    assert np.ptp(forecasts[:, 0]) > 5 and np.ptp(forecasts[:, 1]) == 0
    assert method == "projection" or "no discrepancy in a, b" in member.equation(0)


@both
def test_drift_and_a_gross_input_error_leave_it_well_ahead_of_the_last_lab(method):
    rng = np.random.default_rng(0)
    u = rng.normal(size=(300, 4))
    x = 2 * u[:, 0] - u[:, 1] + rng.normal(0, 0.2, 300).cumsum()
    u[[30, 170], 0] = 1e6
    member, forecasts = trained(design(method, 4), u[:150], x[:150]), []
    for i in range(150, 300):
        forecasts.append(predict(member, u[i : i + 1])[0, 0])
        add(member, 0, u[: i + 1], x[: i + 1])
    assert rmse(np.array(forecasts), x[150:]) < 0.5 * rmse(x[149:-1], x[150:])


def test_the_projection_follows_a_plant_that_moves_far_beyond_its_tuning():
    u = np.random.default_rng(0).uniform(0, 1, (60, 2))
    u[50:] += 100
    x = 3 * u[:, 0] - u[:, 1]
    assert trained(design("projection", 2), u[:56], x[:56], 50).predict(0, u[56:]) == pytest.approx(x[56:])


def test_the_projection_earns_a_degree_and_prints_it():
    u = np.random.default_rng(0).uniform(-1, 1, (80, 2))
    member = trained(design("projection", 2), u, 1 + 3 * u[:, 0] * u[:, 1])
    assert member.equation(0).startswith("y0 = 1 ") and "+ 3 * u0 * u1" in member.equation(0)
