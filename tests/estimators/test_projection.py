"""The claims of the paper, through the estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from streamid import ProjectionRegressor
from streamid.errors import InputError
from streamid.models.projection.estimates import DivergenceError
from tests import naive


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def correlated(rng, samples, correlation):
    normal = correlation**0.5 * rng.normal(size=(samples, 1)) + (1 - correlation) ** 0.5 * rng.normal(size=(samples, 6))
    return stats.norm.cdf(normal)


@pytest.mark.parametrize("t", [1, 2, 3.5])
@pytest.mark.parametrize("steps", [0, 1, 4])
def test_slab_iterates_are_the_papers(rng, t, steps):
    low, high = np.array([0, -50, 1000.0]), np.array([1, 50, 1010.0])
    x = rng.uniform(low, high, (400, 3))
    y = x @ [3, 0.1, -1] + rng.normal(size=400)
    model = ProjectionRegressor(slabs=t, refinements=steps, box=(low, high)).fit(x[:50], y[:50])
    model.partial_fit(x[50:], y[50:]).partial_fit(x[:1], y[:1] + 9).remove(x[:1], y[:1] + 9)
    assert_allclose(model.coef_, naive.slab_slopes(x, y, low, high, t, steps), rtol=1e-9)
    assert model.predict(x).mean() == pytest.approx(y.mean())


@pytest.mark.parametrize("t", [1, 2, 3])
def test_the_variance_of_a_slab_estimate_is_2_t_plus_1_over_tau_squared_n(rng, t):
    samples, outputs, slopes, errors = 2000, 50, [], []
    for _ in range(20):
        x = rng.random((samples, 3))
        y = x.sum(axis=1, keepdims=True) + rng.normal(size=(samples, outputs))
        model = ProjectionRegressor(slabs=t, box=(0, 1)).fit(x, y)
        slopes.append(model.coef_)
        errors.append(model.coefficients().error[1:])
    law = 2 * (t + 1) / (t / (t + 1)) ** 2
    assert samples * np.var(slopes) == pytest.approx(law, rel=0.07)
    assert samples * np.mean(np.square(errors)) == pytest.approx(law, rel=0.03)


@pytest.mark.parametrize("method", [{"slabs": 2}, {"degree": 1}, {"degree": 2}])
def test_iterates_converge_on_independent_inputs_and_divergence_is_reported_on_correlated_ones(rng, method):
    x = correlated(rng, 2000, 0)
    y = x @ np.arange(6.0) + rng.normal(size=2000)
    limit = ProjectionRegressor(**method).fit(x, y).coef_
    gaps = [np.abs(ProjectionRegressor(**method, refinements=m).fit(x, y).coef_ - limit).max() for m in (0, 2, 5, 40)]
    assert gaps == sorted(gaps, reverse=True) and gaps[0] > 0.05 and gaps[-1] < 1e-9

    x = correlated(rng, 2000, 0.9)
    with pytest.raises(DivergenceError, match="spectral radius"):
        ProjectionRegressor(**method, refinements=3).fit(x, x @ np.arange(6.0))
    assert_allclose(ProjectionRegressor(**method).fit(x, x @ np.arange(6.0)).coef_[:6], np.arange(6.0), atol=1e-8)


@pytest.mark.parametrize("degree", [1, 2, 4])
@pytest.mark.parametrize("steps", [0, 2])
def test_moment_formulas_are_projections_on_legendre_products(rng, degree, steps):
    low, high = np.array([2, -30.0]), np.array([3, 10.0])
    x = rng.uniform(low, high, (1000, 2))
    y = 3800 + np.exp(x[:, 0]) * x[:, 1]
    model = ProjectionRegressor(degree, refinements=steps, box=(low, high)).fit(x, y)
    assert_allclose(model.predict(x), naive.moment_forecast(x, y, degree, low, high, steps, x), rtol=1e-10)


def test_a_noiseless_cubic_is_recovered_exactly_in_the_inputs_own_units(rng):
    x, truth = rng.uniform([0, 10, -5], [2, 30, 5], (200, 3)), rng.normal(size=20)
    model = ProjectionRegressor().fit(x, naive.monomials(x, 3) @ truth)
    assert model.degree_ == 3
    assert_allclose([model.intercept_, *model.coef_], truth, atol=1e-7)
    assert model.term_names_[3:5] == ["x0^2", "x0 * x1"]


@pytest.mark.parametrize(
    "setting",
    [
        {"degree": 2},
        {"slabs": 2, "box": (1, 3)},
        {"degree": 1, "forgetting": 0.95},
        {"degree": 1, "density": "estimate"},
    ],
)
def test_95_percent_intervals_cover_93_to_97_percent(rng, setting):
    covered = []
    for _ in range(60):
        x = 1 + 2 * rng.beta(1.5, 2, (80, 2))
        model = ProjectionRegressor(**setting).fit(x, (5 + x @ [2, -1])[:, None] + rng.normal(size=(80, 15)))
        for table in map(model.coefficients, range(15)):
            truth = np.pad([5, 2, -1], (0, len(table.value) - 3))
            covered.append((table.lower < truth) & (truth < table.upper))
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize("method", [{"degree": 1}, {"degree": 1, "refinements": 0}, {"slabs": 1}])
def test_density_weights_remove_the_bias_of_non_uniform_inputs(rng, method):
    """Over the unit interval the linear part of x² has slope 1; the samples crowd at the upper end."""

    def draw(count):
        return (np.sqrt(0.04 + 3.2 * rng.random((count, 1))) - 0.2) / 1.6

    x = draw(6000)
    plain = ProjectionRegressor(**method, box=(0, 1)).fit(x, x[:, 0] ** 2)
    given = ProjectionRegressor(**method, box=(0, 1), density=lambda x: 0.2 + 1.6 * x[:, 0]).fit(x, x[:, 0] ** 2)
    estimated = ProjectionRegressor(**method, box=(0, 1), density="estimate").fit(x, x[:, 0] ** 2, readings=draw(9000))
    assert abs(plain.coef_[0] - 1) > 0.04
    assert abs(given.coef_[0] - 1) < abs(plain.coef_[0] - 1) / 2.5
    assert abs(estimated.coef_[0] - 1) < abs(plain.coef_[0] - 1) / 1.5
    assert given.effective_sample_size_ == pytest.approx(6000 * 1.6 / np.log(9), rel=0.03)


def test_a_weight_is_capped_where_the_density_vanishes():
    x = np.linspace(0, 1, 100)[:, None]
    model = ProjectionRegressor(1, box=(0, 1), density=lambda x: 1.0 * (x[:, 0] > 0)).fit(x, x[:, 0])
    assert model.effective_sample_size_ == pytest.approx((99 + 20) ** 2 / (99 + 400))


def test_hypotheses_are_the_nested_f_tests(rng):
    x = rng.normal(size=(60, 2))
    y = x[:, 0] + 0.3 * x[:, 1] ** 2 + rng.normal(size=60)
    left = [((y - naive.monomials(x, d) @ naive.least_squares(x, y, d)) ** 2).sum() for d in range(4)]
    tests = ProjectionRegressor().fit(x, y).hypotheses()
    for test, added, freedom in zip(tests, (2, 3, 4), (57, 54, 50), strict=True):
        f = (left[test.degree - 1] - left[test.degree]) / added / (left[test.degree] / freedom)
        assert (test.added_terms, test.freedom, test.f) == pytest.approx((added, freedom, f))
        assert test.p == pytest.approx(stats.f.sf(f, added, freedom))


def test_the_degree_grows_as_the_data_earns_it_for_each_output(rng):
    x = rng.uniform(-1, 1, (20_000, 1))
    y = np.hstack((x + 0.5 * x**2 + 0.15 * x**3, x)) + rng.normal(0, 0.4, (20_000, 2))
    model = ProjectionRegressor()
    degrees = [model.partial_fit(x[rows], y[rows]).degree_ for rows in np.split(np.arange(20_000), [12, 300])]
    assert degrees == [1, 2, 3]
    assert not model.coef_[1, 1:].any()
    assert_allclose(model.predict(x[:5]), model.intercept_ + naive.monomials(x[:5], 3)[:, 1:] @ model.coef_.T)


def test_gradient_and_best_points(rng):
    x = rng.uniform([0, 100], [4, 200], (100, 2))
    model = ProjectionRegressor(2, box=([0, 100], [4, 200]))
    model.fit(x, 9 - (x[:, 0] - 1) ** 2 - (x[:, 1] - 120) ** 2 / 1000)
    assert_allclose(model.gradient([[3, 170]]), [[-4, -0.1]])
    for goal, point, value in ("max", [1, 120], 9), ("min", [4, 200], -6.4), (50, [1, 120], 9):
        assert_allclose(np.append(*model.best_point(goal)), [*point, value], rtol=1e-6)
    point, value = model.best_point(2.5)
    assert value == pytest.approx(2.5) == model.predict(point[None])[0]


@pytest.mark.parametrize("setting", [{}, {"degree": 2}, {"slabs": 2}, {"degree": 2, "density": "estimate"}])
def test_constant_duplicated_collinear_and_huge_columns_give_a_sensible_fit(rng, setting):
    a, b = rng.normal(size=(2, 200))
    x = np.column_stack((a, np.full(200, 0.1), a, b + 1e9, 2 * a - b))
    model = ProjectionRegressor(**setting).fit(x[:150], (3 * a + b)[:150])
    assert_allclose(model.predict(x[150:]), (3 * a + b)[150:], atol=1e-5)
    assert np.isnan(model.coefficients().error[[2, 3, 5]]).all()
    assert "* (x3 - 1000000000)" in model.equation()


@pytest.mark.parametrize("samples", [1, 2, 5, 15])
def test_fewer_samples_than_terms_give_a_tame_fit_without_errors(rng, samples):
    u, x = naive.plant(rng, 200, noise=0.05)
    model = ProjectionRegressor(2).fit(u[:samples], x[:samples, 0])
    assert np.abs(model.predict(u) - x[:, 0]).max() < np.ptp(x[:, 0])
    assert np.isnan(model.coefficients().error).all()


@pytest.mark.parametrize("degree", [None, 2])
def test_an_input_that_stops_moving_does_not_wind_up_under_forgetting(rng, degree):
    x = rng.normal(size=(9000, 2))
    x[200:, 1] = 0.7
    y = x.sum(axis=1) + rng.normal(0, 0.1, 9000)
    model = ProjectionRegressor(degree, forgetting=0.9)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        for rows in np.split(np.arange(9000), 90):
            assert abs(model.partial_fit(x[rows], y[rows]).predict(np.array([[0, 1.7]]))[0] - 1.2) < 2


@pytest.mark.parametrize(("noise", "most"), [(0, 0.04), (0.05, 0.08)])
def test_the_refined_quadratic_on_the_t_process_plant(rng, noise, most):
    errors = []
    for _ in range(20):
        model, (u, x) = ProjectionRegressor(2).fit(*naive.plant(rng, 500, noise)), naive.plant(rng, 500)
        errors.append(np.sqrt(((model.predict(u) - x) ** 2).mean(axis=0)).mean())
    assert np.mean(errors) <= most


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"degree": 0}, "degree must be from 1"),
        ({"degree": 1.5}, "whole number"),
        ({"forgetting": 0}, "forgetting must be"),
        ({"slabs": 0.5}, "t ≥ 1"),
        ({"slabs": 1, "degree": 2}, "degree must be 1"),
        ({"slabs": 3, "box": (0, [1, 9])}, "x1 has no sample in its upper slab"),
        ({"box": (0, [1, 0])}, "box of x1"),
        ({"box": (0, 1, 2)}, "must be \\(low, high\\)"),
        ({"density": "uniform"}, "density must be"),
        ({"density": lambda x: -x[:, 0]}, "zero or more"),
    ],
)
def test_a_wrong_setting_is_named(rng, setting, message):
    with pytest.raises(InputError, match=message):
        ProjectionRegressor(**setting).fit(rng.random((30, 2)), rng.random(30))
