"""What `streamid lab send` hands to the broker."""

import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from streamid.cli import lab
from streamid.engine.records import Receipt
from streamid.errors import InputError
from streamid.store.store import Store
from streamid.store.units import save_units
from streamid.values.times import SECOND

CONFIG = """
[model.m]
inputs = ["feed"]
outputs = ["power", "flow", "late"]
output.power.unit = "kW"
output.late.lab_shift = "-2h"
"""


@pytest.fixture
def send(tmp_path, monkeypatch):
    sent = []

    def answer(labs):
        sent[:] = labs
        return [Receipt(one.model, one.output, one.sample_id, "learned") for one in labs]

    def send(*values):
        lab.send(tmp_path / "plant.toml", "m", list(values))
        return sent

    (tmp_path / "plant.toml").write_text(CONFIG)
    monkeypatch.setattr("streamid.live.mqtt.lab_client.LabClient", lambda *_: nullcontext(SimpleNamespace(send=answer)))
    return send


def test_a_value_is_sent_in_the_unit_of_the_config_or_of_the_state(send, tmp_path):
    with Store.writing(tmp_path / "state") as store:
        save_units(store, {"m#flow": "kg/h"})
        store.commit()
    assert [one.value for one in send("power=1.02 MW", "flow=2 t/h")] == [1020, 2000]


def test_a_sample_from_now_is_not_moved_by_lab_shift(send):
    (sent,) = send("late=1")
    assert sent.sampled_at / SECOND - 7200 == pytest.approx(time.time(), abs=60)
    with pytest.raises(InputError, match="differ in `lab_shift`"):
        send("late=1", "power=1")
