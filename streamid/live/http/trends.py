"""Forecasts as issued, read back from history for the page. No request reads more than a fixed number of blocks."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from streamid.engine.archive import BLOCK_ROWS, Block, positions
from streamid.engine.snapshot import ModelView
from streamid.store.store import Store
from streamid.views.trend import SILENT, joined, points_of, silence, thinned, with_gaps

SPANS = 500  # at least, across a trend; a span keeps a few points
CHUNK_ROWS = 16 * BLOCK_ROWS
CHUNK_SPANS = 64
FINE_CHUNKS = 8  # a trend over no more than this is read in full; a longer one from summaries that are kept
MOST_CHUNKS = 1500  # in one trend: 17 days at a step of a second
MOST_READS = 16  # chunks per request
MOST_SUMMARIES = 4 * MOST_CHUNKS  # of a few kilobytes each

LimitsReader = Callable[[Block], np.ndarray]


class RecentTrend(NamedTuple):
    """What is known of one output's history without the disk. It is taken under the daemon's lock."""

    model: str
    names: dict[str, str | None]  # the output, and its former name
    step: int
    next_tick: int
    limits_in: LimitsReader | None
    points: np.ndarray
    edition: object

    @classmethod
    def of(cls, model: ModelView, output: str) -> "RecentTrend":
        names = {output: model.spec.of_output(output).was}
        limits_in = model.limits_by_grade(output)
        points = _issued(model.recent_blocks(), names, limits_in)
        return cls(model.name, names, model.spec.every, model.next_tick, limits_in, points, model.history_edition)

    @property
    def longest(self) -> int:
        return MOST_CHUNKS * CHUNK_ROWS * self.step


class Trends:
    """Reads trends, and keeps summaries so that a long one is read only once."""

    def __init__(self) -> None:
        self._summaries: dict[tuple, np.ndarray] = {}  # of chunks that are over; least recently used first

    def read(self, store: Store, recent: RecentTrend, start: int, end: int) -> tuple[np.ndarray, bool]:
        """The points, and whether that is all. If not, the oldest are lacking, and asking again brings more."""
        length = CHUNK_ROWS * recent.step
        chunks = range(min(end, recent.next_tick - 1) // length, start // length - 1, -1)
        parts = []
        reads = 0
        for chunk in chunks:
            if len(chunks) <= FINE_CHUNKS:
                parts.append(_chunk(store, recent, chunk * length, length))
                continue
            key = (recent.edition, *recent.names, length, chunk)
            summary = self._summaries.pop(key, None)
            if summary is None:
                if (reads := reads + 1) > MOST_READS:
                    break
                summary = thinned(_chunk(store, recent, chunk * length, length), length // CHUNK_SPANS)
            if (chunk + 1) * length <= recent.next_tick:
                self._summaries[key] = summary
            parts.append(summary)
        while len(self._summaries) > MOST_SUMMARIES:
            del self._summaries[next(iter(self._summaries))]
        points = joined(reversed(parts))
        first, last = np.searchsorted(points["time"], [start, end + 1])
        if 0 < first < len(points) and points["time"][first] > start:
            first -= 1  # one point beyond each end, so that the line reaches the edge
        width = 1 << max(0, ((end - start) // SPANS).bit_length() - 1)  # a power of two, so that spans stay put
        return thinned(points[first : last + 1], width), len(parts) == len(chunks)


def newest_point(store: Store, recent: RecentTrend, time: int) -> np.void | None:
    """The forecast that stood at this time. Its tick may not be out yet, so the one before will do."""
    points = _chunk(store, recent, time - 2 * recent.step + 1, 2 * recent.step)
    issued = points[points["quality"] != SILENT]
    return issued[-1] if len(issued) else None


def _chunk(store: Store, recent: RecentTrend, start: int, length: int) -> np.ndarray:
    blocks = store.blocks(recent.model, start, start + length)
    points = joined([recent.points, _issued(blocks, recent.names, recent.limits_in)])
    points = points[(start <= points["time"]) & (points["time"] < start + length)]
    points = points[np.unique(points["time"], return_index=True)[1]]
    step = max([recent.step, *(block.step for block in blocks)])  # an earlier config may have had a coarser grid
    points = with_gaps(points, step, min(start + length, recent.next_tick))
    if not len(points) or points["time"][0] >= start + step:
        return joined([silence(np.array([start])), points])
    return points


def _issued(blocks: Iterable[Block], names: dict[str, str | None], limits_in: LimitsReader | None) -> np.ndarray:
    parts = []
    for block in blocks:
        for column in positions(block.outputs, names)[1]:
            was_issued = ~np.isnan(block.figures["quality"][:, column])
            issued = block.figures[was_issued, column]
            points = points_of(
                block.times[was_issued], issued["value"], issued["lower"], issued["upper"], issued["quality"]
            )
            points["reconstructed"] = issued["reconstructed"] == 1
            if limits_in is not None:
                points["limits"] = limits_in(block)[was_issued]
            parts.append(points)
    return joined(parts)
