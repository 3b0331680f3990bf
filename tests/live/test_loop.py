"""The loop alone, with a source and a sink in this process."""

from collections import deque

import pytest

from streamid.config.loading import build_config
from streamid.engine.records import Lab
from streamid.live import daemon as loop
from streamid.live.clock import wall_clock
from streamid.live.daemon import Daemon
from streamid.live.ports import LabDelivery, Sink, Source
from streamid.store.store import Store
from streamid.values.times import MINUTE

START = 1_800_000_000 * 1_000_000
MODEL = {"inputs": ["a"], "outputs": ["y"], "every": "1m", "memory": "1m", "method": "projection"}


class Desk(Source):
    def __init__(self):
        self.readings = deque()
        self.labs = deque()

    def configure(self, config, buffer):
        self.buffer = buffer

    def read(self, on_link_lost):
        while self.readings:
            self.buffer.add(*self.readings.popleft())

    def take_labs(self, clock):
        while self.labs:
            yield self.labs.popleft()


class Recorder(Sink):
    def __init__(self):
        self.values = []
        self.receipts = []
        self.full = False

    def put_forecasts(self, forecasts):
        self.values += forecasts.value.tolist()

    def put_receipts(self, receipts):
        self.receipts += receipts

    def is_full(self):
        return self.full


class Plant:
    """Readings come from one source, and labs from another."""

    def __init__(self, config, store):
        self.sensors = Desk()
        self.lab = Desk()
        self.sink = Recorder()
        self.daemon = Daemon(config, store, [self.sensors, self.lab], [self.sink])
        self.daemon.start()
        self.time = START
        self.confirmed = []

    def run(self, minutes):
        for _ in range(minutes):
            self.time += MINUTE
            self.sensors.readings.append(("a", self.time, 1.0))
        self.daemon.turn()

    def enter(self, sample_id, value):
        lab = Lab("m", "y", sample_id, self.time - 2 * MINUTE, value)
        self.lab.labs.append(LabDelivery([lab], wall_clock(), self._on_stored))

    def on_disk(self):
        with Store.reading(self.daemon.config.state_dir) as store:
            return [result.lab.sample_id for result in store.results("m")]

    def _on_stored(self, receipts):
        [receipt] = receipts
        assert receipt.sample_id in self.on_disk() and receipt in self.sink.receipts
        self.confirmed.append((receipt.sample_id, receipt.status))


@pytest.fixture
def plant(tmp_path, monkeypatch):
    monkeypatch.setattr("streamid.live.daemon.LAB_SECONDS", 60)  # so that one turn takes every lab, however slow
    config = build_config({"clock": "data", "state_dir": str(tmp_path), "model": {"m": MODEL}})
    with Store.writing(tmp_path) as store:
        plant = Plant(config, store)
        plant.run(5)
        yield plant
        plant.daemon.stop()


def test_each_delivery_gets_its_own_receipts_once_it_is_on_disk(plant):
    plant.enter("A", 5.0)
    plant.enter("A", 5.0)
    plant.run(0)
    assert plant.confirmed == [("A", "learned"), ("A", "duplicate")]
    plant.run(2)
    assert plant.sink.values[-1] == pytest.approx(5)


def test_a_write_that_fails_for_any_cause_shows_and_confirms_nothing(plant, monkeypatch):
    monkeypatch.setattr(loop, "RETRY_WRITE_SECONDS", 0)
    with monkeypatch.context() as broken:
        broken.setattr(Store, "commit", lambda _: 1 / 0)
        plant.enter("A", 5.0)
        plant.run(1)
        plant.run(1)
        assert (plant.daemon.write_problem, plant.confirmed, plant.sink.receipts) == ("division by zero", [], [])
        assert len(plant.sink.values) == 6
    plant.run(0)
    assert (plant.daemon.write_problem, plant.confirmed) == ("", [("A", "learned")])


def test_the_data_clock_waits_for_a_full_sink(plant):
    plant.sink.full = True
    plant.run(3)
    assert len(plant.sink.values) == 4
    plant.sink.full = False
    plant.run(0)
    assert len(plant.sink.values) == 7
