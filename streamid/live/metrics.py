"""Prometheus metrics. The loop counts in plain integers, and they are collected here at each scrape."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, Metric

from streamid.live.daemon import Daemon


class _Collector:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily("streamid_readings", "Readings that the engine took in.", self._daemon.readings_taken)


def exposition(daemon: Daemon) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Collector(daemon))
    return generate_latest(registry)
