"""The Helm chart, and groups as it runs them: each pod's own command, as a local process."""

import os
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest
import yaml

from streamid.demo import mill
from tests.rig import ROOT, Broker, Rig, cli_here, program, until

CHART = ROOT / "deploy/helm/streamid"
MODELS = """
[model.fine]
inputs = ["feed_rate", "separator_rpm"]
outputs = ["blaine"]
every = "10m"
output.blaine.spec = [3450, inf]
group = "east"

[model.coarse]
inputs = ["separator_rpm", "fan_flow"]
outputs = ["residue"]
every = "10m"
group = "west"

[model.spare]
inputs = ["mill_power"]
outputs = ["blaine"]
every = "20m"
method = "projection"
group = "west"
"""
FORECASTS = [
    f"streamid/{place}" for place in ("fine/forecast/blaine", "coarse/forecast/residue", "spare/forecast/blaine")
]


def helm(folder, config, *settings):
    (folder / "given.toml").write_text(config, encoding="utf-8")
    command = [program("helm"), "template", "plant", CHART, "--set-file", f"config={folder / 'given.toml'}"]
    values = ",".join(["image.repository=streamid", *settings])
    return subprocess.run([*command, "--set", values], capture_output=True, text=True)


def render(folder, config, *settings):
    """By kind and name."""
    done = helm(folder, config, *settings)
    assert done.returncode == 0, done.stderr
    found = {}
    for document in filter(None, yaml.safe_load_all(done.stdout)):
        found.setdefault(document["kind"], {})[document["metadata"]["name"]] = document
    return found


def container(chart, name):
    return chart["StatefulSet"][f"plant-streamid{name}"]["spec"]["template"]["spec"]["containers"][0]


def test_each_group_gets_a_daemon_with_its_own_settings(tmp_path):
    chart = render(tmp_path, MODELS, "daemon.loginSecret=shared", "groups.west.loginSecret=own")
    assert list(chart["StatefulSet"]) == list(chart["Service"]) == ["plant-streamid-east", "plant-streamid-west"]
    for group, secret in {"east": "shared", "west": "own"}.items():
        made = container(chart, f"-{group}")
        assert made["args"][-2:] == ["--group", group]
        assert [item["valueFrom"]["secretKeyRef"]["name"] for item in made["env"] if "valueFrom" in item] == [secret]
    assert chart.keys() == {"ConfigMap", "Service", "StatefulSet"}


def test_with_no_groups_one_daemon_runs_the_config_as_it_was_saved(tmp_path):
    config = '  # {{ .Values }} °C <&>\r\n[model."a b"]\r\ninputs = ["x"]\r\noutputs = ["y"]\r\n'
    chart = render(tmp_path, "\ufeff" + config)
    assert container(chart, "")["args"] == ["run", "/etc/streamid/streamid.toml"]
    assert chart["ConfigMap"]["plant-streamid"]["data"]["streamid.toml"] == config


def test_a_changed_model_restarts_only_its_group(tmp_path):
    def restarted(config):
        old, new = (render(tmp_path, text)["StatefulSet"] for text in (MODELS, config))
        return [name for name in old if old[name] != new[name]]

    assert restarted(MODELS.replace("3450", "3500")) == ["plant-streamid-east"]
    assert len(restarted(f'timezone = "UTC"\n{MODELS}')) == 2


def test_the_prometheus_rule_holds_the_shipped_alerts(tmp_path):
    chart = render(tmp_path, MODELS, "prometheusRule.enabled=true", "serviceMonitor.enabled=true")
    shipped = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())
    assert chart["PrometheusRule"]["plant-streamid"]["spec"] == shipped
    selector = chart["ServiceMonitor"]["plant-streamid"]["spec"]["selector"]["matchLabels"]
    assert all(selector.items() <= service["metadata"]["labels"].items() for service in chart["Service"].values())


@pytest.mark.parametrize(
    ("config", "settings", "message"),
    [
        ("", [], "--set-file config="),
        ("[model", [], "config: toml"),
        ('timezone = "UTC"', [], "no [model.NAME] table"),
        (MODELS.replace('group = "east"', ""), [], "model.fine has no group"),
        (MODELS.replace("east", "East Mill"), [], "model.fine.group"),
        (MODELS.replace("east", "e" * 40), [], "over 52 characters"),
        (f'mqtt.password = "hunter2"\n{MODELS}', [], "daemon.loginSecret"),
        (MODELS, ["groups.north.storage=1Gi"], "groups.north: no model"),
        (MODELS, ["daemon.storge=1Gi"], "storge"),
        (MODELS, ["image.repository="], "image.repository is empty"),
    ],
    ids=lambda value: value if len(value) < 30 and isinstance(value, str) else "",
)
def test_a_mistake_is_named_before_anything_is_installed(tmp_path, config, settings, message):
    done = helm(tmp_path, config, *settings)
    assert done.returncode != 0
    assert message in done.stderr
    assert "hunter2" not in done.stderr


def pod(rig, config, group):
    """A daemon with a volume of its own, and the environment that `kubectl exec` would have."""
    arguments = container(render(rig.folder, config.read_text()), f"-{group}")["args"]
    environment = {"STREAMID_STATE_DIR": str(rig.folder / f"volume-{group}")}
    return rig.daemon(config, *arguments[2:], env=environment), environment


def test_two_groups_publish_what_one_daemon_does_also_after_a_model_has_moved(rig, tmp_path, monkeypatch):
    plant = mill.simulate(hours=60, step=10 * mill.MINUTE)
    sensors, labs = plant.write(tmp_path)
    halves = []
    for half, (rows, samples) in enumerate([(slice(0, 240), slice(0, 19)), (slice(240, None), slice(19, None))]):
        for path, part in ((sensors, rows), (labs, samples)):
            header, *lines = path.read_text().splitlines(keepends=True)
            path.with_stem(f"{path.stem}{half}").write_text("".join([header, *lines[part]]))
        halves.append(["--sensors", sensors.with_stem(f"sensors{half}"), "--labs", labs.with_stem(f"labs{half}")])

    def replay(config, half, *daemons):
        for daemon in daemons:
            daemon.wait_until_ready()
        done = cli_here("replay", config, *halves[half])
        assert done.returncode == 0, done.stderr

    def heard(peer):
        until(lambda: [len(peer.raw(topic)) for topic in FORECASTS] == [359, 359, 180], 20)
        return [peer.messages(topic) for topic in FORECASTS]

    config = rig.config(f'clock = "data"\n{MODELS}')
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setattr("tests.rig.STREAMID", container(render(tmp_path, MODELS), "-east")["command"])
    (east, east_volume), (west, west_volume) = (pod(rig, config, group) for group in ("east", "west"))
    replay(config, 0, east.start(ready=False), west.start(ready=False))
    assert rig.peer.raw("streamid/status/streamid-east") == rig.peer.raw("streamid/status/streamid-west") == [b"online"]

    assert (east.stop(), west.stop()) == (0, 0)
    config.write_text(config.read_text().replace('"west"', '"east"', 1))
    for daemon in (east.start(ready=False), west.start(ready=False)):
        daemon.wait_until_ready()
    incoming = Path(east_volume["STREAMID_STATE_DIR"], ".incoming/coarse")
    assert cli_here("backup", config, incoming, "--group", "west", env=west_volume).returncode == 0
    assert east.stop() == 0
    replay(config, 1, east.start(), west)
    assert not incoming.exists()

    (tmp_path / "alone").mkdir()
    with Broker(tmp_path / "alone/broker") as broker, Rig(tmp_path / "alone", broker) as alone:
        config = alone.config(f'clock = "data"\n{MODELS}')
        daemon = alone.daemon(config).start()
        replay(config, 0, daemon)
        replay(config, 1, daemon)
        expected = heard(alone.peer)
    for grouped, single in zip(chain(*heard(rig.peer)), chain(*expected), strict=True):
        assert grouped == single
    assert all(sum(forecast["value"] is not None for forecast in model) > 150 for model in expected)
