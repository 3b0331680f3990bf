"""`auto` learning one lab, beside refitting scikit-learn's Gaussian process with its kernel fixed.

Run as a module, it also prints what a forecast, a tuning and an identification cost.
"""

import time
from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern, WhiteKernel
from threadpoolctl import threadpool_limits

from streamid.models.contract import Design, OutputDesign, Sample
from streamid.models.forecaster import Forecaster

INPUTS, LAGS, FEATURES = 20, 60, 120
STORED, TIMED = 400, 64  # enough to include the rebuilds when the oldest labs leave


def seconds(work: Callable[[], object], times: int = 1) -> float:
    start = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - start) / times


def measure() -> dict[str, float]:
    """CPU-seconds for each piece of work."""
    random = np.random.default_rng(0)
    readings = lfilter([0.3], [1, -0.95], random.normal(size=((STORED + TIMED) * LAGS, INPUTS)), axis=0)
    windows = np.ascontiguousarray(readings.reshape(-1, LAGS, INPUTS)[:, ::-1])
    values = windows[:, 2:12, :3].mean(axis=1) @ [2, -1, 0.5] + 0.1 * random.normal(size=len(windows))
    times = 3600.0 * np.arange(len(windows))
    forecaster = Forecaster(Design(tuple(map(str, range(INPUTS))), (OutputDesign("y"),), 60.0, LAGS))
    rows = iter(range(len(windows)))

    def learn() -> None:
        k = next(rows)
        trace = forecaster.predict(windows[k : k + 1], times[k : k + 1]).trace[0, 0]  # works the last lab in
        forecaster.put(Sample(str(k), 0, times[k], values[k], windows[k], trace))
        forecaster.due()

    def tune() -> None:
        for job in forecaster.due():
            forecaster.adopt(job.name, job.run())

    for _ in range(STORED - 1):
        learn()
        tune()
    learn()
    features = windows[:STORED].reshape(STORED, -1, LAGS * INPUTS // FEATURES, INPUTS).mean(axis=2).reshape(STORED, -1)
    peer = GaussianProcessRegressor(DotProduct() + Matern(10.0) + WhiteKernel(0.1), optimizer=None)
    return {
        "scikit-learn's refit": seconds(lambda: peer.fit(features, values[:STORED]), 20),
        "learn one lab and forecast": seconds(learn, TIMED),
        "tune": seconds(tune),
        "identify": seconds(lambda: forecaster.identify(0), 20),
        "forecast one tick": seconds(lambda: forecaster.predict(windows[-1:], times[-1:]), 2000),
        "forecast a tick among 64": seconds(lambda: forecaster.predict(windows[-64:], times[-1] + times[:64]), 40) / 64,
    }


def run() -> list[tuple[str, str, float, str]]:
    with threadpool_limits(1):
        costs = measure()
    ratio = costs["scikit-learn's refit"] / costs["learn one lab and forecast"]
    return [("`auto`: learn one lab, 400 stored", "scikit-learn's Gaussian process, 120 features", ratio, "3×")]


if __name__ == "__main__":
    with threadpool_limits(1):
        for name, cost in measure().items():
            print(f"{name}: {1000 * cost:.3f} ms")
