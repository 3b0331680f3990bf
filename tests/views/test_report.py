import csv
import json
import re

from streamid.demo import mill
from streamid.offline import report
from streamid.offline.backtest import backtest
from tests.rig import cli


def files(folder, hours):
    (folder / "plant.toml").write_text(mill.CONFIG, encoding="utf-8")
    return folder / "plant.toml", *mill.simulate(hours).write(folder)


def trends_in(path):
    data = re.search(r'type="application/json">(.*?)</script>', path.read_text(encoding="utf-8"))[1]
    return [output["figures"]["trend"] for output in json.loads(data)["outputs"]]


def test_the_command_writes_a_report_of_its_forecasts(tmp_path):
    config, sensors, labs = files(tmp_path, 8)
    done = cli("backtest", config, "--sensors", sensors, "--labs", labs, "--out", tmp_path / "out")
    assert "report.html" in done.stdout, done.stderr
    with (tmp_path / "out/forecasts.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["output"] == "blaine" and row["value"]]
    trend = trends_in(tmp_path / "out/report.html")[0]
    shown = {time: value for time, value in zip(trend["time"], trend["value"], strict=True) if value is not None}
    assert shown == {row["time"]: float(row["value"]) for row in rows}


def test_a_long_history_is_thinned_with_its_peaks_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_SPANS", 50)
    result = backtest(*files(tmp_path, 30))
    report.write_report(result, tmp_path / "report.html")
    for trend, output in zip(trends_in(tmp_path / "report.html"), ("blaine", "residue"), strict=True):
        shown = [value for value in trend["value"] if value is not None]
        issued = result.forecasts.filter(output=output)["value"]
        assert len(shown) < 150
        assert (min(shown), max(shown)) == (issued.min(), issued.max())
