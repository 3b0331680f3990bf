"""Forecasts that wait on the disk in pages give what they would give in one piece."""

import errno
import tempfile
import tracemalloc

import numpy as np
import pytest

from streamid.engine.qualities import BAD
from streamid.engine.reasons import Cause, Reason
from streamid.engine.records import Forecasts
from streamid.errors import RunError
from streamid.offline import ticks
from streamid.offline.backtest import run_backtest
from streamid.offline.report.chapters import chapters_of
from streamid.offline.report.faults import Fault, faults_of
from streamid.offline.tables import History
from streamid.offline.ticks import ForecastSpool
from tests.batch_plants import FINAL, Kettle
from tests.bench import Bench
from tests.offline.test_crew import CONFIG, LABS, history, written

STALE = [Reason(Cause.INPUT_FAULT, tag, "stale") for tag in "abc"]


def forecasts(time, value, reasons=None):
    reasons = reasons or [()] * len(time)
    quality = np.array([BAD if each else 0 for each in reasons], np.uint8)
    return Forecasts("m", "y", np.array(time), 0, 3, value, value, value, value, value, quality, reasons, "id")


def ticks_of(*columns):
    spool = ForecastSpool([("m", "y")])
    spool.add([forecasts(*columns)])
    spool.flush()
    return spool.ticks["m", "y"]


def use_small_pages(monkeypatch):
    monkeypatch.setattr(ticks, "PAGE_ROWS", 3)
    monkeypatch.setattr(ticks, "FORECASTS_AT_ONCE", 7)
    monkeypatch.setattr(ticks, "BYTES_IN_MEMORY", 1)


def test_small_pages_change_no_file(tmp_path, monkeypatch):
    whole = run_backtest(CONFIG, history(0, 200, LABS[:38]))
    use_small_pages(monkeypatch)
    paged = run_backtest(CONFIG, history(0, 200, LABS[:38]))
    assert len(list(paged.issued.parts())) > 10
    assert paged.forecasts.equals(whole.forecasts)
    assert written(paged, tmp_path / "paged") == written(whole, tmp_path / "whole")


def test_small_pages_change_no_batch_curve(monkeypatch):
    plant = Kettle([10] * 12)
    bench = Bench(FINAL)
    past = History(bench.readings(plant.rows(last=plant.ticks - 6)), plant.finals()[:-1], [])
    whole = chapters_of(run_backtest(bench.engine.plant, past))
    use_small_pages(monkeypatch)
    paged = chapters_of(run_backtest(bench.engine.plant, past))
    assert [curve.id for curve in paged[0].figures["figures"].batches.curves] == plant.ids[3:]
    assert repr(paged[0].figures) == repr(whole[0].figures)


def test_an_episode_goes_on_across_pages_but_not_across_a_gap(monkeypatch):
    use_small_pages(monkeypatch)
    a, b, c = STALE
    reasons = [(), (a, b), (a, b), (a, b), (a, b, c), (a, b), (a, b), (), (c,), ()]
    found = ticks_of([0, 1, 2, 3, 4, 5, 9, 10, 11, 12], np.zeros(10), reasons)
    assert faults_of(found, every=1) == [
        Fault(["a is stale", "b is stale"], share=0.6, episodes=2, longest=(1, 6), last=10),
        Fault(["c is stale"], share=0.2, episodes=2, longest=(4, 5), last=12),
    ]
    assert [len(found.reasons_at(time)) for time in (-1, 0, 3, 4, 8, 11, 99)] == [0, 0, 2, 3, 2, 1, 0]
    assert found.between(2, 10).time.tolist() == [2, 3, 4, 5, 9]
    assert len(found.between(6, 9)) == 0


def test_memory_does_not_grow_with_the_forecasts(monkeypatch):
    monkeypatch.setattr(ticks, "FORECASTS_AT_ONCE", 10_000)
    monkeypatch.setattr(ticks, "BYTES_IN_MEMORY", 1)
    spool = ForecastSpool([("m", "y")])
    tracemalloc.start()
    for first in range(0, 500_000, 10_000):
        spool.add([forecasts(first + np.arange(10_000), np.zeros(10_000))])
    assert sum(map(len, spool.parts())) == 500_000
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 500_000 * 12


def test_a_full_disk_is_named(monkeypatch):
    def refuse(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    use_small_pages(monkeypatch)
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    with pytest.raises(RunError, match=r"No space left.*TMPDIR"):
        ticks_of([0], np.zeros(1))
