import gc
import os
import sys

import pytest

from tests.rig import Broker, Rig

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Container images often forbid cached bytecode. Each process that a test starts would then compile the package anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


def pytest_collection_finish():
    gc.freeze()  # so that no collection walks all that the tests have imported


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips((yield))


def _no_skips(report):
    """With FAIL_ON_SKIP set, as in CI, a missing program cannot hide a test."""
    if report.skipped and os.environ.get("FAIL_ON_SKIP"):
        report.outcome, report.longrepr = "failed", f"skipped with FAIL_ON_SKIP set: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for key in list(os.environ):
        if key.startswith(("STREAMID_MQTT", "STREAMID_HTTP", "STREAMID_STATE_DIR", "STREAMID_MODEL", "STREAMID_CLOCK")):
            monkeypatch.delenv(key)


@pytest.fixture
def broker(tmp_path):
    """A running Mosquitto on a free loopback port."""
    with Broker(tmp_path / "broker") as running:
        yield running


@pytest.fixture
def rig(tmp_path, broker):
    """That broker, a listener on it, and daemons to start against it."""
    with Rig(tmp_path, broker) as made:
        yield made
