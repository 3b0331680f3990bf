import csv
import html
import json
import re
import tomllib

import numpy as np
import pytest

from streamid.config.loading import build_config
from streamid.demo import mill
from streamid.offline.backtest import run_backtest
from streamid.offline.notebook import backtest
from streamid.offline.report import chapters
from streamid.offline.summary import summary
from streamid.offline.tables import History
from tests.bench import MODEL, Plant, lab
from tests.rig import cli_here
from tests.views.site import readings_of

NOISE = Plant().noise.tolist()


def files(folder, hours):
    (folder / "plant.toml").write_text(mill.CONFIG, encoding="utf-8")
    return folder / "plant.toml", *mill.simulate(hours).write(folder)


def trends_in(path):
    data = re.search(r'type="application/json">(.*?)</script>', path.read_text(encoding="utf-8"))[1]
    return [output["figures"]["trend"] for output in json.loads(data)["outputs"]]


def test_the_command_writes_a_report_of_its_forecasts(tmp_path):
    config, sensors, labs = files(tmp_path, 8)
    done = cli_here("backtest", config, "--sensors", sensors, "--labs", labs, "--out", tmp_path / "out")
    assert "report.html" in done.stdout, done.stderr
    with (tmp_path / "out/forecasts.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["output"] == "blaine" and row["value"]]
    trend = trends_in(tmp_path / "out/report.html")[0]
    shown = {time: value for time, value in zip(trend["time"], trend["value"], strict=True) if value is not None}
    assert shown == {row["time"]: float(row["value"]) for row in rows}


def test_a_long_history_is_thinned_with_its_peaks_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(chapters, "MOST_SPANS", 50)
    result = backtest(*files(tmp_path, 30))
    result.write_report(tmp_path / "report.html")
    for trend, output in zip(trends_in(tmp_path / "report.html"), ("blaine", "residue"), strict=True):
        shown = [value for value in trend["value"] if value is not None]
        issued = result.forecasts.filter(output=output)["value"]
        assert len(shown) < 150
        assert (min(shown), max(shown)) == (issued.min(), issued.max())


def tried(labs, settings="", rows=None, model=MODEL):
    config = build_config(tomllib.loads(model + settings))
    readings = readings_of(Plant().rows() if rows is None else rows, config.subscribed_tags)
    return run_backtest(config, History(readings, sorted(labs, key=lambda one: one.reported_at), []))


def text_of(result):
    """What a reader sees, from the notebook's frame."""
    page = html.unescape(result._repr_html_())
    body = page[page.index("<body") : page.index("</main>")]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_the_scores_cover_every_result_that_had_a_forecast(tmp_path):
    labs = [*Plant().labs(), lab(455, 500.0), lab(497, 50.0, reported=600)]
    result = tried(labs, 'learn_when = "feed < 102"')
    result.write_scores(tmp_path / "scores.json")
    (scores,) = json.loads((tmp_path / "scores.json").read_text())
    said = dict(zip(result.forecasts["time"].dt.epoch("us"), result.forecasts["value"], strict=True))
    errors = [said[one.taken] - one.value for one in labs if said[one.taken] is not None]
    assert (scores["model"], scores["output"], scores["results"]) == ("m", "y", len(errors))
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_faults_misses_and_results_that_were_set_aside_have_dates_and_counts():
    plant = Plant()
    rows = plant.rows(silent=lambda tag, tick: tag == "power" and 200 < tick < 260)
    labs = [
        *plant.labs(),
        lab(305, plant.y[305].item() + 4),
        lab(-50, 50.0),
        lab(-40, 50.0),
        lab(333, -5.0),
        lab(334, -6.0),
    ]
    labs += [lab(tick, 80.0, qualifier="<") for tick in (402, 404, 406)]
    settings = 'output.y.min = 0\nexclude = [{ start = "2026-03-02T01:00Z", end = "2026-03-02T01:35Z" }]'
    text = text_of(tried(labs, settings, rows))
    assert re.search(r"power is stale \d+% 1 02 Mar 2026 03:\d\d to 02 Mar 2026 04:20", text)
    assert "02 Mar 2026 05:05 S305" in text and "The worst period was 02 Mar 2026" in text
    assert "excluded: it was sampled in an excluded period 4 02 Mar 2026 01:00 to 02 Mar 2026 01:30" in text
    assert "unmatched: sampled before the readings begin 2" in text
    assert "rejected: it is outside the output's limits, 0 to inf 2" in text
    assert "3 results were below a detection limit" in text
    assert "2026-03-02T01:00:00Z" in text


@pytest.mark.parametrize("days", [-365, 365])
def test_labs_from_another_year_do_not_overlap(days):
    result = tried([lab(tick + days * 1440, 50.0 + tick % 7) for tick in range(10, 490, 10)])
    assert "worth deploying? The files do not overlap." in text_of(result)
    assert "The files do not overlap: the readings are from 2026-03-02 00:00" in summary(result)


@pytest.mark.parametrize(
    ("labs", "settings", "words"),
    [
        (Plant().labs()[:2], "", "too few lab results to say which inputs matter"),
        ([lab(t, NOISE[t]) for t in range(10, 490, 10)], "", "explain nothing here"),
        (Plant().labs(), 'output.y.baseline = "2 * feed - 0.1 * speed - 60"', "nothing beyond the baseline"),
    ],
)
def test_no_input_is_important_without_evidence(labs, settings, words):
    result = tried(labs, settings)
    for text in (text_of(result), summary(result)):
        assert words in text and "importance" not in text.lower()


def test_a_no_beside_a_too_early_says_both():
    labs = [*(lab(t, NOISE[t]) for t in range(10, 490, 10)), lab(15, 1.0, "z")]
    assert "No for 1 of 2 outputs, too early for 1." in text_of(tried(labs, model=MODEL.replace('"y"', '"y", "z"')))


def test_two_trials_can_be_told_apart():
    one = text_of(tried(Plant().labs()[:3]))
    other = text_of(tried([lab(10, 50.0, reported=100)], 'input.feed.delay = "90s"'))
    assert "Lab delay of y 3 min" in one and 'model.m.memory "4m"' in one
    assert "Lab delay of y 1.5 h" in other and 'model.m.input.feed.delay "90s"' in other
    assert len({re.search(r"streamid \d\S+, trial (\w+)", text)[1] for text in (one, other)}) == 2
