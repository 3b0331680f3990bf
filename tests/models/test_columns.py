import numpy as np

from streamid.models.columns import fit_columns
from streamid.models.contract import Sample
from streamid.models.samples import StoredSample


def test_a_missing_reading_is_its_ridge_regression_on_the_others():
    random = np.random.default_rng(0)
    windows = random.normal(size=(80, 1, 5)) @ random.normal(size=(5, 5))
    samples = [
        StoredSample.of(Sample(str(k), 0, k, 0.0, window, np.full(4, np.nan)), ()) for k, window in enumerate(windows)
    ]
    columns = fit_columns(samples, list(range(5)), [], ())
    z = columns.standardise(windows).z[:, :, 0]
    covariance = z.T @ z / len(z) + columns.ridge * np.eye(5)
    windows[:, :, 0] = np.nan
    expected = z[:, 1:] @ np.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
    np.testing.assert_allclose(columns.standardise(windows).z[:, 0, 0], expected, atol=1e-9)
