"""The daemon as a process, against Mosquitto."""

import csv
import io
import signal
import subprocess
import time

import numpy as np
import pytest

import streamid
from streamid.demo import mill
from streamid.demo.broker import embedded_broker, free_port
from streamid.values.times import iso, parse_time
from tests.rig import STREAMID, Broker, Daemon, Peer, Rig, cli, cli_here, until

LIVE = '[model.m]\ninputs = ["a", "b"]\noutputs = ["y"]\nevery = "200ms"\nmemory = "400ms"\n'
FORECAST, RECEIPT, STATUS = "streamid/m/forecast/y", "streamid/m/receipt", "streamid/status/streamid"


def now():
    return iso(time.time_ns() // 1000)


def teach(rig, sample_id="A", value=5.0):
    """Readings, a tick, then a lab. Returns its receipt."""
    rig.peer.publish("streamid/tags", {"a": 1, "b": 2})
    time.sleep(0.5)
    rig.peer.publish("streamid/m/lab", {"sample_id": sample_id, "sampled_at": now(), "values": {"y": value}})
    return until(
        lambda: [r for r in rig.peer.messages(RECEIPT) if r["sample_id"] == sample_id and r["status"] != "pending"]
    )[0]


def ledger(config, *options):
    listed = cli_here("lab", "list", config, *options)
    assert listed.returncode == 0, listed.stderr
    return list(csv.DictReader(io.StringIO(listed.stdout)))


def test_a_replay_with_a_restart_halfway_equals_the_backtest(rig):
    sensors, labs = mill.simulate(72, seed=1).write(rig.folder)
    config = rig.config('clock = "data"\n' + mill.CONFIG)
    daemon = rig.daemon(config).start()
    expected = streamid.backtest(config, sensors, labs).forecasts

    replay = subprocess.Popen([*STREAMID, "replay", config, "--sensors", sensors, "--labs", labs, "--speed", "80000"])
    until(lambda: len(rig.peer.heard) > len(expected) / 2)
    assert daemon.stop() == 0
    assert len(rig.peer.heard) < len(expected)
    daemon.start()
    assert replay.wait(120) == 0
    for output in ("blaine", "residue"):
        rows, topic = expected.filter(output=output), f"streamid/mill/forecast/{output}"
        until(lambda: len(rig.peer.raw(topic)) >= len(rows), 10)  # noqa: B023
        heard = rig.peer.messages(topic)
        assert [forecast["quality"] for forecast in heard] == rows["quality"].to_list()
        for name in ("value", "lower", "upper"):
            np.testing.assert_allclose(
                np.array([f[name] for f in heard], float), rows[name].to_numpy(), rtol=0, atol=1e-9
            )
    card = until(
        lambda: [card for card in rig.peer.messages("streamid/mill/model/blaine") if card["labs"].get("learned") == 35]
    )[-1]
    assert "feed_rate" in card["equation"] and card["scores"]["skill"] > 0


def test_the_wall_clock_from_first_reading_to_clean_stop(rig):
    daemon = rig.daemon(rig.config(LIVE)).start()
    first = until(lambda: rig.peer.messages(FORECAST))[0]
    assert (first["quality"], first["value"], first["lower"], first["upper"]) == ("bad", None, None, None)
    assert first["time"] == first["target_time"]
    assert parse_time(first["valid_until"], None) - parse_time(first["time"], None) == 600_000
    for payload in (b"\xff", b"{", b"", b"[" * 100_000):
        rig.peer.publish("streamid/tags/a", payload)
    rig.peer.publish("streamid/m/lab", {"sample_id": "B", "values": {"y": 1}})
    assert teach(rig)["status"] == "learned"
    assert (
        "sampled_at" in rig.peer.messages(RECEIPT)[0]["reason"]
        and rig.peer.messages(RECEIPT)[0]["status"] == "rejected"
    )
    until(lambda: rig.peer.messages(FORECAST)[-1]["value"] == pytest.approx(5))
    assert daemon.metric("streamid_readings_total") == 2 and daemon.get("/-/healthy") == (200, "ok\n")
    assert "malformed message" in daemon.log()
    assert [row["reason"][:10] for row in ledger(daemon.config, "--rejected")] == ["sampled_at"]

    assert daemon.stop() == 0
    until(lambda: rig.peer.raw(STATUS) == [b"online", b"offline"])
    rig.peer.heard.clear()
    daemon.start()
    rig.peer.publish("streamid/tags", {"a": 1, "b": 2})
    until(lambda: any(forecast["value"] == pytest.approx(5) for forecast in rig.peer.messages(FORECAST)))
    daemon.stop(signal.SIGKILL)
    until(lambda: rig.peer.raw(STATUS) == [b"online", b"offline"])  # the will


def test_it_waits_for_a_broker_that_is_not_up_yet(tmp_path):
    broker = Broker(tmp_path / "broker")
    (tmp_path / "plant.toml").write_text(f'mqtt.url = "{broker.url}"\n{LIVE}')
    daemon = Daemon(tmp_path / "plant.toml", free_port()).start(ready=False)
    try:
        until(lambda: "cannot connect" in daemon.get("/-/ready")[1])
        assert daemon.get("/-/healthy")[0] == 200
        with broker:
            daemon.wait_until_ready()
        until(lambda: daemon.get("/-/ready")[0] == 503)
        with broker, Rig(tmp_path, broker) as rig:  # it has lost its sessions
            until(lambda: rig.peer.raw(STATUS) == [b"online"])
            assert teach(rig)["status"] == "learned" and "lost streamid's session" in daemon.log()
    finally:
        assert daemon.stop() == 0


def test_a_half_open_connection_is_replaced(rig):
    daemon = rig.daemon(rig.config('mqtt.keepalive = "1s"\n' + LIVE)).start()
    rig.broker.process.send_signal(signal.SIGSTOP)
    until(lambda: daemon.get("/-/ready")[0] == 503, 15)
    rig.broker.process.send_signal(signal.SIGCONT)
    daemon.wait_until_ready()
    assert teach(rig)["status"] == "learned"


def test_a_broker_that_speaks_only_3_1_1_will_do(tmp_path):
    with embedded_broker() as url:
        (tmp_path / "plant.toml").write_text(f'mqtt.url = "{url}"\n{LIVE}')
        daemon = Daemon(tmp_path / "plant.toml", free_port()).start()
        peer = Peer(int(url.rpartition(":")[2]))
        try:
            assert until(lambda: peer.messages(FORECAST))[0]["quality"] == "bad"
        finally:
            peer.close()
            assert daemon.stop() == 0


def test_the_lab_commands(rig):
    config = rig.config(LIVE)
    daemon = rig.daemon(config).start()
    teach(rig)
    sample = ("m", "--sample-id", "=cmd|' /C calc'!A0")

    def said(*arguments):
        done = cli_here("lab", *arguments)
        return done.returncode, done.stdout.strip() or done.stderr.strip()

    taken = now()
    assert said("send", config, *sample, "--sampled-at", taken, "y=-6.5") == (0, "y: learned")
    assert said("send", config, *sample, "--sampled-at", taken, "y=<7") == (0, "y: corrected")
    assert said("accept", config, *sample) == (0, "y: duplicate (it is trusted already)")
    assert said("send", config, *sample, "--sampled-at", taken, "--revision", "2", "y=7") == (0, "y: corrected")
    assert said("retract", config, *sample, "--revision", "1")[1].startswith("y: duplicate (revision 1 is older")
    assert said("retract", config, *sample) == (0, "y: retracted")
    assert said("send", config, *sample, "--sampled-at", "2999-01-01T00:00:00Z", "y=1")[0] == 1
    for mistake, cause in (("z=1", "no output 'z'"), ("y=high", "high"), ("y", "NAME=VALUE")):
        status, words = said("send", config, *sample, "--sampled-at", taken, mistake)
        assert status == 2 and cause in words
    rows = [(row["sample_id"], row["value"], row["status"]) for row in ledger(config)]
    assert rows == [("A", "5.0", "learned"), ("'" + sample[2], "7.0", "retracted")]

    assert cli_here("backup", config, rig.folder / "copy").returncode == 0
    assert cli_here("backup", config, rig.folder / "copy").returncode == 2
    assert ledger(rig.config('state_dir = "copy"\n' + LIVE, "copy.toml")) == ledger(config)
    second = cli("run", config)
    assert second.returncode == 1 and f"{rig.folder / 'state'} is in use" in second.stderr

    daemon.stop()
    status, words = said("send", config, "m", "--sampled-at", now(), "--wait", "300ms", "y=1")
    assert status == 1 and "no receipt" in words


def test_a_retained_lab_is_learned_once(rig):
    daemon = rig.daemon(rig.config(LIVE)).start()
    teach(rig)
    rig.peer.publish("streamid/m/lab", {"sampled_at": now(), "values": {"y": 6}}, retain=True)
    for count in (2, 3):
        until(lambda: len([r for r in rig.peer.messages(RECEIPT) if r["status"] != "pending"]) == count)  # noqa: B023
        daemon.stop()
        daemon.start()
    assert [row["status"] for row in ledger(daemon.config)] == ["learned", "learned"]
    assert rig.peer.messages(RECEIPT)[-1]["status"] == "duplicate"


def test_sighup_reloads_and_a_bad_file_changes_nothing(rig):
    daemon = rig.daemon(rig.config(LIVE)).start()
    teach(rig)
    for text, complaint in (("[model", "not reloaded"), ('instance = "other"\n' + LIVE, "instance needs a restart")):
        rig.config(text)
        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: complaint in daemon.log())  # noqa: B023
    rig.config(LIVE.replace('"b"', '"b", "c"') + LIVE.replace("model.m", "model.n"))
    daemon.process.send_signal(signal.SIGHUP)
    until(lambda: rig.peer.messages("streamid/n/forecast/y"))
    latest = rig.peer.messages(FORECAST)[-1]
    assert latest["value"] == pytest.approx(5) and "c is missing" in latest["reasons"]
    rig.peer.publish("streamid/n/lab", {"sampled_at": now(), "values": {"y": 1}})
    assert until(lambda: rig.peer.messages("streamid/n/receipt")) and rig.peer.raw(STATUS) == [b"online"]


def test_sighup_during_start_up_neither_ends_the_daemon_nor_is_missed(rig):
    daemon = rig.daemon(rig.config(LIVE), env={"PYTHONPROFILEIMPORTTIME": "1"}).start(ready=False)
    until(lambda: "typer" in daemon.log())  # the first import of any size
    while not daemon.get("/-/healthy")[0]:
        daemon.process.send_signal(signal.SIGHUP)
        time.sleep(0.01)
        assert daemon.process.poll() is None
    rig.config(LIVE.replace("model.m", "model.n"))
    daemon.process.send_signal(signal.SIGHUP)
    assert until(lambda: rig.peer.messages("streamid/n/forecast/y"))


def test_train_lets_the_daemon_start_out_trained(rig):
    minute = 60_000_000
    plant = mill.simulate(80, start=time.time_ns() // 1000 // minute * minute - 80 * mill.HOUR)
    sensors, labs = plant.write(rig.folder)
    config = rig.config(mill.CONFIG)
    half = rig.folder / "half.csv"
    half.write_text("".join(sensors.read_text().splitlines(keepends=True)[:2400]))
    assert "pending" in cli("train", config, "--sensors", half, "--labs", labs).stdout
    for _ in range(2):
        assert cli_here("train", config, "--sensors", sensors, "--labs", labs).returncode == 0
        assert [row["status"] for row in ledger(config)] == ["learned"] * len(plant.labs)
    labs.write_text(labs.read_text().replace(str(plant.labs[20].value), str(plant.labs[20].value + 9)))
    assert cli_here("train", config, "--sensors", sensors, "--labs", labs).returncode == 0
    assert [row["status"] for row in ledger(config)].count("corrected") == 1
    rig.daemon(rig.config(mill.CONFIG.replace('"1m"', '"1s"'))).start()
    rig.peer.publish("streamid/tags", {tag: values[-1] for tag, values in plant.sensors.items()})
    forecast = until(lambda: [f for f in rig.peer.messages("streamid/mill/forecast/blaine") if f["value"]])[-1]
    assert forecast["value"] == pytest.approx(plant.truth["blaine"][-1], abs=120)
