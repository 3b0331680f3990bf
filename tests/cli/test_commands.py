import csv
import os
import shutil
import signal
import subprocess
import sys

import pytest

import streamid
from streamid.demo import mill
from tests.rig import ROOT, STREAMID, cli
from tests.views.site import Client


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mill")
    (folder / "mill.toml").write_text(mill.CONFIG, encoding="utf-8")
    return folder / "mill.toml", *mill.simulate(60).write(folder)


def test_backtest_prints_scores_and_writes_what_the_function_returns(files, tmp_path):
    config, sensors, labs = files
    done = cli("backtest", config, "--sensors", sensors, "--labs", labs, "--out", tmp_path / "out")
    result = streamid.backtest(str(config), sensors, [labs])
    score = result.scores["mill", "blaine"]
    line = next(line for line in done.stdout.splitlines() if line.startswith("mill/blaine "))
    assert f"{score.rmse:.4g}" in line and f"{score.last_lab_rmse:.4g}" in line and f"{score.coverage:.0%}" in line
    assert score.rmse < score.last_lab_rmse
    header, *rows = csv.reader((tmp_path / "out/forecasts.csv").read_text().splitlines())
    assert header == "time,model,output,value,lower,upper,quality,reasons".split(",")
    assert rows[0] == [
        "2026-01-05T00:00:00Z",
        "mill",
        "blaine",
        "",
        "",
        "",
        "bad",
        "no lab result has been learned yet",
    ]
    assert len(rows) == 2 * (3600 - 1)
    assert [float(row[3]) if row[3] else None for row in rows] == result.forecasts["value"].to_list()
    assert not (config.parent / "state").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("check nowhere.toml", "nowhere.toml: No such file"),
        ("run {sensors}", "sensors.csv"),
        ("backtest {config} --sensors nowhere.csv --labs {labs}", "nowhere.csv"),
        ("backtest {config} --sensors {labs} --labs {labs}", "feed_rate"),
        ("backtest {config} --sensors {sensors} --labs {labs} --out {labs}", "--out"),
        ("replay {config} --sensors {sensors} --labs {labs} --speed 0", "--speed"),
        ("lab list {config}", "no database"),
        ("lab retract {config} kiln --sample-id 1", "no model 'kiln'"),
        ("demo --for 20", "--for"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(files, arguments, words):
    done = cli(*arguments.format(config=files[0], sensors=files[1], labs=files[2]).split())
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1) and words in done.stderr


def imported_by(code):
    listing = f"import sys\ntry:\n    {code}\nexcept SystemExit:\n    pass\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()
    )


def test_nothing_pays_for_what_it_does_not_use(files):
    for arguments in (["--help"], ["check", str(files[0])]):
        assert not {"numba", "numpy", "polars"} & imported_by(
            f"from streamid.cli.commands import app; app({arguments})"
        )
    assert not {"sklearn", "polars", "pandas"} & imported_by("import streamid.live.service")
    assert "numba" not in imported_by("import streamid.store.listing, streamid.live.mqtt.lab_client")


def test_it_starts_from_a_read_only_install_with_no_home(tmp_path):
    shutil.copytree(ROOT / "streamid", tmp_path / "streamid", ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not bind root, so writing is made impossible in another way: a file stands where a folder must go.
    for package in (tmp_path / "streamid").rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    environment = {key: value for key, value in os.environ.items() if key not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    code = "import streamid.engine.engine as engine; print(engine.__file__)"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=environment | {"HOME": os.devnull},
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith(str(tmp_path)), done.stderr


def test_the_demo_beats_the_last_lab_and_leaves_nothing_behind(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "STREAMID_STATE_DIR": str(tmp_path / "real")}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    with subprocess.Popen([*STREAMID, "demo", "--for", "2m"], env=environment, cwd=tmp_path, **options) as demo:
        address = next(line for line in demo.stdout if line.startswith("Page:")).split()[-1]
        password = next(line for line in demo.stdout if "password" in line).split()[-1]
        line = next(line for line in demo.stdout if " good " in line)
        newcomer = Client(address)
        assert newcomer.log_in("demo", password) == 200
        assert newcomer.send(model="mill", values={"blaine": "3800"})["receipts"][0]["status"] in ("learned", "suspect")
        os.killpg(demo.pid, signal.SIGINT)  # as Ctrl-C does
        assert "Traceback" not in demo.stdout.read() and demo.wait() == 0
    ours, theirs = map(float, line.split()[-3::2])
    assert ours < 0.7 * theirs and not list(tmp_path.iterdir())
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)
