import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamid.errors import InputError
from streamid.models.projection.estimates import fixed_point
from streamid.models.projection.moments import Moments
from tests import naive


def sums_from_scratch(moments, x, y, weights):
    inputs = x.shape[1]
    z = np.hstack((naive.monomials(x - moments.centre[:inputs], moments.basis.degree), y - moments.centre[inputs:]))
    return np.array([z.T * weights @ z, z.T * weights**2 @ z])


@pytest.mark.parametrize("seed", range(20))
def test_any_batches_weights_and_removals_give_the_sums_of_the_samples_that_remain(seed):
    rng = np.random.default_rng(seed)
    inputs, degree, forgetting = rng.integers(1, 4), rng.integers(1, 5), rng.choice([1.0, 0.98])
    x = rng.normal(size=(120, inputs)) + np.linspace(0, 12, 120)[:, None]  # drifts, so the centre has to move
    y, weights = rng.normal(size=(120, 2)) + x[:, :1], rng.uniform(0.5, 2, 120) ** (seed % 2)
    moments = Moments(inputs, 2, degree, forgetting)
    for batch in np.split(np.arange(120), np.unique(rng.integers(1, 120, 60))):
        if len(batch) == 1:
            moments.add_one(x[batch], y[batch[0]], weights[batch[0]])
        else:
            moments.add(x[batch], y[batch], weights[batch])
    moments.remove(x[100:110], y[100:110], weights[100:110], age=10)

    weights = weights * forgetting ** np.arange(119, -1, -1)
    weights[100:110] = 0
    expected = sums_from_scratch(moments, x, y, weights)
    size = np.sqrt(expected[0].diagonal())
    assert_allclose(moments.sums / np.outer(size, size), expected / np.outer(size, size), atol=1e-9)
    assert moments.count == 110
    assert moments.effective_count == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_a_batch_of_several_blocks_forgets_as_single_samples_do():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2500, 2)), rng.normal(size=(2500, 1))
    moments = Moments(2, 1, 2, 0.999)
    moments.add(x, y)
    expected = naive.least_squares(x, y[:, 0], 2, 0.999 ** np.arange(2499, -1, -1))
    assert_allclose(fixed_point(moments).about(np.zeros(2)).value, expected, atol=1e-12)


def test_a_stream_is_followed_far_outside_the_range_seen_so_far():
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, (600, 2)) * np.geomspace(1e-3, 1e3, 600)[:, None] + 50
    y = ((x[:, :1] - 50) ** 3 - 2 * (x[:, :1] - 50) * (x[:, 1:] - 50)).copy()
    moments = Moments(2, 1, 3)
    for i in range(600):
        moments.add_one(x[i : i + 1], y[i])
    assert_allclose(fixed_point(moments)(x[-50:]), y[-50:, 0], atol=1e-9 * np.abs(y).max())


def test_forgetting_recovers_from_a_gross_outlier():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(4000, 2))
    y = x[:, :1] ** 2 + x[:, 1:]
    x[100] = 1e7
    moments = Moments(2, 1, 2, 0.95)
    for i in range(len(x)):
        moments.add_one(x[i : i + 1], y[i])
    assert_allclose(fixed_point(moments).about(np.zeros(2)).value, [0, 0, 1, 1, 0, 0], atol=1e-8)


def test_a_column_that_removal_leaves_constant_gets_no_slope():
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(60, 2)), rng.normal(size=(60, 1))
    x[20:, 1] = 0.1
    moments = Moments(2, 1, 1)
    moments.add(x, y)
    moments.remove(x[:20], y[:20])
    fit = fixed_point(moments)
    assert fit.kept.tolist() == [True, True, False]
    assert_allclose(fit.about(np.zeros(2)).value[:2], naive.least_squares(x[20:, :1], y[20:, 0], 1))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize("column", [1, 2])
def test_a_sample_that_is_not_finite_is_named_and_changes_nothing(bad, column):
    moments = Moments(2, 1, 2)
    moments.add(np.eye(2), np.ones((2, 1)))
    sums, frame, row = moments.sums.copy(), moments.frame.copy(), np.zeros((1, 3))
    row[0, column] = bad
    with pytest.raises(InputError, match=f"column {column} holds NaN"):
        moments.add_one(row[:, :2].copy(), row[0, 2:].copy())
    assert (moments.sums == sums).all() and (moments.frame == frame).all() and moments.count == 2


def test_too_many_terms_are_refused_before_any_work():
    with pytest.raises(InputError, match="the limit is 1,000"):
        Moments(500, 1, 10)
