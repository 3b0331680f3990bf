"""streamid beside River's regressors on the simulated mill: `python -m benchmarks.accuracy`.

River is given each lab result already joined to the readings at its sampling time, as soon as it is reported. All are
scored against the mill's true values at every tick, once 30 results have been reported.
"""

import tempfile
from collections import deque
from pathlib import Path

import numpy as np
import polars as pl
from river import forest, linear_model, neighbors, preprocessing

import streamid
from streamid.demo.mill import CONFIG, Mill, simulate

DAYS, SEEDS, WARM_UP = 20, (1, 2, 3), 30
EVERY = 7  # score every seventh minute, which falls at all ages of the last lab


def peers() -> dict:
    return {
        "River Bayesian linear": scaled(linear_model.BayesianLinearRegression()),
        "River linear": scaled(linear_model.LinearRegression()),
        "River kNN": preprocessing.StandardScaler() | neighbors.KNNRegressor(),
        "River Mondrian forest": forest.AMFRegressor(seed=0),
        "River adaptive forest": forest.ARFRegressor(seed=0),
    }


def scaled(regressor: object) -> object:
    return preprocessing.StandardScaler() | preprocessing.TargetStandardScaler(regressor)


def by_peers(mill: Mill, output: str, rows: np.ndarray) -> dict[str, list[float]]:
    def readings(row: int) -> dict[str, float]:
        return {tag: float(values[row]) for tag, values in mill.sensors.items()}

    labs, models = deque(lab for lab in mill.labs if lab.output == output), peers()
    forecasts: dict[str, list[float]] = {name: [] for name in ("last lab", *models)}
    for row in rows:
        while labs and labs[0].reported_at <= mill.times[row]:
            lab = labs.popleft()
            for model in models.values():
                model.learn_one(readings(mill.times.searchsorted(lab.sampled_at)), lab.value)
        forecasts["last lab"].append(lab.value)
        for name, model in models.items():
            forecasts[name].append(model.predict_one(readings(row)))
    return forecasts


def by_streamid(mill: Mill) -> pl.DataFrame:
    with tempfile.TemporaryDirectory() as name:
        config = Path(name) / "mill.toml"
        config.write_text(CONFIG, encoding="utf-8")
        return streamid.backtest(config, *mill.write(Path(name))).forecasts


def main() -> None:
    squares: dict[str, dict[str, list[float]]] = {}
    for seed in SEEDS:
        mill = simulate(24 * DAYS, seed)
        issued = by_streamid(mill)
        for output, truth in mill.truth.items():
            start = [lab.reported_at for lab in mill.labs if lab.output == output][WARM_UP - 1]
            rows = np.arange(mill.times.searchsorted(start), len(truth) - 1, EVERY)
            own = issued.filter(pl.col("output") == output)
            values = own["value"].to_numpy()[own["time"].dt.epoch("us").to_numpy().searchsorted(mill.times[rows])]
            forecasts = by_peers(mill, output, rows)
            forecasts["streamid"] = np.where(np.isnan(values), forecasts["last lab"], values)
            for name, forecast in forecasts.items():
                squares.setdefault(name, {}).setdefault(output, []).append(np.mean((forecast - truth[rows]) ** 2))
    print("| RMSE | " + " | ".join(squares["streamid"]) + " |\n|---|---|---|")
    for name, by_output in squares.items():
        print(f"| {name} | " + " | ".join(f"{np.mean(own) ** 0.5:.3g}" for own in by_output.values()) + " |")


if __name__ == "__main__":
    main()
