"""A page of the record: the forecasts of any outputs over some time, as columns and as bytes."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import msgspec
import numpy as np

from streamid.engine.issued import Origin
from streamid.engine.qualities import QUALITIES, Quality
from streamid.engine.reasons import in_words
from streamid.engine.records import FORECAST_NUMBERS, VALID_TICKS, Forecasts, Times
from streamid.models.contract import Floats

Series = tuple[str, str]  # a model and one of its outputs


class Heading(NamedTuple):
    """What many forecasts have in common. Reasons are kept as the words that were published."""

    model: str
    output: str
    quality: Quality
    reasons: tuple[str, ...]
    model_id: str
    origin: Origin
    every: int
    horizon: int | None  # None in format 1, which did not keep it
    batch: str = ""

    @property
    def series(self) -> Series:
        return self.model, self.output


class _Stored(msgspec.Struct):
    headings: list[Heading]
    number_names: tuple[str, ...]
    heading: bytes
    time_steps: bytes
    numbers: bytes


@dataclass(frozen=True)
class Page:
    """A row per forecast."""

    headings: list[Heading]
    heading: Times  # each row's position in `headings`
    time: Times
    numbers: Floats  # (FORECAST_NUMBERS, rows)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: np.ndarray | slice) -> "Page":
        used, heading = np.unique(self.heading[rows], return_inverse=True)
        return Page([self.headings[i] for i in used.tolist()], heading, self.time[rows], self.numbers[:, rows])

    @classmethod
    def of(cls, issued: list[Forecasts], origin: Origin) -> "Page":
        headings: dict[Heading, int] = {}
        heading: list[int] = []
        for each in issued:
            every = each.valid_for // VALID_TICKS
            for (quality, reasons), run in groupby(zip(each.quality.tolist(), each.reasons, strict=True)):
                said = (QUALITIES[quality], in_words(reasons), each.model_id)
                shared = Heading(each.model, each.output, *said, origin, every, each.horizon, each.batch or "")
                heading += [headings.setdefault(shared, len(headings))] * len(list(run))
        columns = zip(*(each.numbers for each in issued), strict=True)
        numbers = np.array([np.concatenate(column) for column in columns])
        return cls(list(headings), np.array(heading), np.concatenate([each.time for each in issued]), numbers)

    @classmethod
    def joined(cls, pages: Iterable["Page"]) -> "Page":
        headings: dict[Heading, int] = {}
        heading = [np.empty(0, np.int64)]
        time = [np.empty(0, np.int64)]
        numbers = [np.empty((len(FORECAST_NUMBERS), 0))]
        for page in pages:
            places = [headings.setdefault(each, len(headings)) for each in page.headings]
            heading.append(np.array(places, np.int64)[page.heading])
            time.append(page.time)
            numbers.append(page.numbers)
        return cls(list(headings), np.concatenate(heading), np.concatenate(time), np.concatenate(numbers, axis=1))

    def column(self, field: str) -> np.ndarray:
        """One field of the headings, by row."""
        return np.array([getattr(each, field) for each in self.headings])[self.heading]

    def rows_by_series(self) -> dict[Series, Times]:
        """Each in order of time, and then of publishing."""
        names = sorted({each.series for each in self.headings})
        place = {name: i for i, name in enumerate(names)}
        series = np.array([place[each.series] for each in self.headings], np.int64)[self.heading]
        order = np.lexsort((self.time, series))
        return dict(zip(names, np.split(order, np.flatnonzero(np.diff(series[order])) + 1), strict=False))

    def encode(self, compressed: bool) -> bytes:
        """zlib's checksum detects damage, also where it does not compress."""
        page = self[np.concatenate(list(self.rows_by_series().values()))] if compressed else self
        stored = _Stored(
            headings=page.headings,
            number_names=FORECAST_NUMBERS,
            heading=_by_byte(page.heading, "<i4"),
            time_steps=_by_byte(np.diff(page.time, prepend=0), "<i8"),
            numbers=_by_byte(page.numbers, "<f8"),
        )
        return zlib.compress(msgspec.msgpack.encode(stored), int(compressed))

    @classmethod
    def decode(cls, data: bytes) -> "Page":
        stored = msgspec.msgpack.decode(zlib.decompress(data), type=_Stored)
        time = np.cumsum(_from_bytes(stored.time_steps, "<i8"))
        columns = _from_bytes(stored.numbers, "<f8").reshape(-1, len(time))
        by_name = dict(zip(stored.number_names, columns, strict=True))
        numbers = np.array([by_name.get(name, np.full(len(time), np.nan)) for name in FORECAST_NUMBERS])
        return cls(stored.headings, _from_bytes(stored.heading, "<i4").astype(np.int64), time, numbers)


def _by_byte(array: np.ndarray, kind: str) -> bytes:
    """Every number's first byte, then every second one, and so on. The high bytes seldom change, and so compress."""
    return np.ascontiguousarray(array, kind).reshape(-1, 1).view(np.uint8).T.tobytes()


def _from_bytes(data: bytes, kind: str) -> np.ndarray:
    return np.frombuffer(data, np.uint8).reshape(np.dtype(kind).itemsize, -1).T.copy().view(kind).ravel()
