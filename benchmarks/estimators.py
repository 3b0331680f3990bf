"""The estimators beside River, padasip, statsmodels and scikit-learn, in CPU time on one thread.

Each ratio is the faster peer's time over streamid's, each the best of several alternating rounds.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from padasip.filters import FilterRLS
from river.linear_model import BayesianLinearRegression
from sklearn.neighbors import RadiusNeighborsRegressor
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.nonparametric.kernel_regression import KernelReg
from threadpoolctl import threadpool_limits

from streamid import ProjectionRegressor, TModelRegressor

Row = tuple[str, str, float, str]
Work = tuple[Callable[[], object], int]  # and the number of samples that it handles
ROUNDS = 5
BANDWIDTH = 0.4


def compare(work: str, target: str, ours: Work, peers: dict[str, Work]) -> Row:
    best: dict[str, float] = {}
    for _ in range(ROUNDS):
        for name, (call, samples) in {"": ours, **peers}.items():
            start = time.process_time()
            call()
            best[name] = min(best.get(name, np.inf), (time.process_time() - start) / samples)
    peer = min(peers, key=best.__getitem__)
    return f"{work} ({best[''] * 1e6:.3g} µs)", f"{peer} ({best[peer] * 1e6:.3g} µs)", best[peer] / best[""], target


def each(rows: list[tuple], *calls: Callable[..., object]) -> Work:
    """One call per row, or learning from the row and then forecasting it."""

    def single() -> None:
        (call,) = calls
        for row in rows:
            call(*row)

    def both() -> None:
        learn, predict = calls
        for x, y in rows:
            learn(x, y)
            predict(x)

    return single if len(calls) == 1 else both, len(rows)


def projection_rows(degree: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (20_000, 10))
    y = x.sum(axis=1) + rng.normal(0, 0.1, len(x))
    terms = PolynomialFeatures(degree).fit_transform(x[:2000])  # the peers get theirs ready-made
    size = f"{terms.shape[1]} terms"
    ours = ProjectionRegressor(degree).fit(x, y)
    river, rls = BayesianLinearRegression(), FilterRLS(terms.shape[1], mu=1.0)
    our_rows = [(x[i : i + 1], y[i : i + 1]) for i in range(len(terms))]
    river_rows = [(dict(enumerate(row.tolist())), float(value)) for row, value in zip(terms, y, strict=False)]
    rls_rows = list(zip(terms, y, strict=False))

    def adapt_rls() -> None:
        for row, value in rls_rows:
            rls.adapt(value, row)

    def adapt_and_predict_rls() -> None:
        for row, value in rls_rows:
            rls.adapt(value, row)
            rls.predict(row)

    learners = {"River": each(river_rows, river.learn_one), "padasip": (adapt_rls, len(terms))}
    for rows in (2000, 20_000):
        batch = each([(x[:rows], y[:rows])], ours.partial_fit)[0], rows
        yield compare(f"Projection update in a batch of {rows:,}, {size}", "40×", batch, learners)
    yield compare(f"partial_fit of one row, {size}", "4×", each(our_rows, ours.partial_fit), learners)
    if degree == 1:
        peers = {
            "River": each(river_rows, river.learn_one, river.predict_one),
            "padasip": (adapt_and_predict_rls, len(terms)),
        }
        both = each(our_rows, ours.partial_fit, ours.predict)
        yield compare(f"partial_fit, then predict, of one row, {size}", "2×", both, peers)


def tmodel_rows(stored: int, inputs: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    u, queries = rng.uniform(0, 3, (stored, inputs)), rng.uniform(0, 3, (1000, inputs))
    x = np.sin(u).sum(axis=1) + rng.normal(0, 0.1, stored)
    ours = TModelRegressor([list(range(inputs))], [[0]], BANDWIDTH).fit(u, x)
    models: dict[str, Any] = {
        "statsmodels": KernelReg(x, u, "c" * inputs, "lc", bw=[BANDWIDTH] * inputs, rng=0).fit,
        "scikit-learn": RadiusNeighborsRegressor(BANDWIDTH, metric="chebyshev").fit(u, x).predict,
    }
    work, rows = f"T-model forecast, {stored:,} samples of {inputs} inputs", [(row[None],) for row in queries]
    batches = {"statsmodels": queries[:50], "scikit-learn": queries}
    peers = {name: (each([(batch,)], models[name])[0], len(batch)) for name, batch in batches.items()}
    yield compare(f"{work}, in a batch", "8×", (lambda: ours.predict(queries), len(queries)), peers)
    peers = {name: each(rows[:100], predict) for name, predict in models.items()}
    yield compare(f"{work}, one row", "25×", each(rows, ours.predict), peers)


def run() -> list[Row]:
    """(work, peer, measured ratio, target)"""
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One or more samples have no neighbors")
        rows = [row for degree in (1, 2) for row in projection_rows(degree)]
        return rows + [row for stored in (500, 20_000) for inputs in (3, 5) for row in tmodel_rows(stored, inputs)]


if __name__ == "__main__":
    for work, peer, ratio, target in run():
        print(f"{work:72} {peer:26} {ratio:7.1f}×  target {target}")
