"""Batches in the daemon."""

import csv
import io
import subprocess

import numpy as np
import pytest

import streamid
from streamid.values.times import iso
from tests.batch_plants import FINAL, Kettle
from tests.bench import at
from tests.live.test_record import Site
from tests.rig import STREAMID, cli_here, until

FORECAST = "streamid/m/forecast/y"


def named(lab):
    return f"{lab.batch},{iso(lab.reported_at)},{lab.value}"


def test_a_replay_with_a_restart_equals_the_backtest_and_a_result_may_name_its_batch(rig):
    plant = Kettle([70, 30, 45, 20, 60, 30, 40, 25])
    (sensors,), (labs,) = plant.write(rig.folder, "batch,reported_at,y", named)
    config = rig.config('clock = "data"\n' + FINAL)
    daemon = rig.daemon(config).start()
    expected = streamid.backtest(config, sensors, labs).forecasts
    replay = subprocess.Popen([*STREAMID, "replay", config, "--sensors", sensors, "--labs", labs, "--speed", "12000"])
    until(lambda: len(rig.peer.raw(FORECAST)) > 110)
    assert daemon.stop() == 0
    assert len(rig.peer.raw(FORECAST)) < len(expected)
    daemon.start()
    assert replay.wait(120) == 0
    until(lambda: len(rig.peer.raw(FORECAST)) >= len(expected))
    heard = rig.peer.messages(FORECAST)
    for name in ("batch", "quality", "value", "lower", "upper"):
        assert [forecast[name] for forecast in heard] == expected[name].to_list()
    recorded = csv.DictReader(io.StringIO(cli_here("forecasts", config).stdout))
    assert {row["batch"] for row in recorded} >= {"", "B0", "B3"}
    assert cli_here("lab", "send", config, "m", "--batch", "B2", "y=66").stdout == "y: corrected\n"
    assert (
        "y: unmatched (no batch B99 is known" in cli_here("lab", "send", config, "m", "--batch", "B99", "y=66").stdout
    )


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path, monkeypatch)
    site.path.write_text('keep = "2h"\n' + FINAL)
    yield site
    site.stop()


def run(site, plant, first, last):
    site.start(first)
    for tick in range(first, last):
        site.now = at(tick) + 1
        site.desk.readings += plant.rows(tick, tick + 1)
        site.send()
    return site.daemon.engine.models["m"]


def test_a_daemon_goes_on_with_a_batch_after_a_restart_and_knows_when_it_missed_a_start(site):
    plant = Kettle([40, 40, 40])
    run(site, plant, 0, 20)
    site.stop()
    run(site, plant, 28, 40)
    site.stop()
    batches = run(site, plant, 60, 100).newest_batches(5)
    found = [(batch.id, batch.start, batch.start_missed) for batch in batches]
    assert found == [("B0", at(3), False), ("B1", at(60), True), ("B2", at(89), False)]


@pytest.mark.parametrize("daemon_ran_first", [False, True])
def test_train_teaches_batches_from_long_before_keep(site, daemon_ran_first):
    plant = Kettle([20] * 30)
    start, end = plant.spans[-1]
    (sensors,), (labs,) = plant.write(
        site.folder, "batch,reported_at,y", lambda lab: named(lab) * (lab.batch != "B29"), last=start - 1
    )
    if daemon_ran_first:
        run(site, plant, start - 2, start)
    site.command("train", "--sensors", sensors, "--labs", labs)
    site.stop()
    output = run(site, plant, start, end).output("y")
    assert {status: count for status, count in output.labs.items() if count} == {"learned": 29}
    assert np.isclose(output.forecast.value, plant.final(29), atol=1)
