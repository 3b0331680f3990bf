"""Batch ids in files: the sensors' batch tag, and lab results that name their batch in place of a sampling time."""

import zlib
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
from msgspec.structs import replace as replace_fields

from streamid.config.daemon import Config
from streamid.engine.records import Lab, Readings
from streamid.errors import InputError
from streamid.offline.tables.cells import Cells
from streamid.offline.tables.clocks import sampling_times
from streamid.offline.tables.series import Series
from streamid.offline.tables.spool import Spool, joined, parts_of, period_of
from streamid.offline.tables.stamps import REPORTED, is_time_name
from streamid.offline.tables.table import Table, loose
from streamid.values.numbers import reading_value
from streamid.values.times import DAY, MINUTE

BATCH_COLUMNS = ("batch", "batchid", "batchno", "batchno.", "batchnumber", "heatid", "heatno", "waferid")
_STAND_IN_DAYS = (4000, 10_000)  # since the epoch: long ago, and far enough apart that two tables do not overlap


def batch_columns(config: Config) -> tuple[str, ...]:
    """The headings, loosely spelt, under which a lab file may name batches."""
    tags = [loose(model.batch).replace(" ", "") for model in config.model.values() if model.batch is not None]
    return (*tags, *BATCH_COLUMNS) if tags else ()


def read_ids(table: Table, series: Series, blank_is_idle: bool) -> Cells:
    """Each cell as a message would give it. An id has no unit and no decimal mark, whatever it looks like."""
    texts = table.text(series.column, series.rows)
    labels: dict[float, str] = {}
    meaning = {text: reading_value(text, labels) for text in texts.drop_nulls().unique(maintain_order=True)}
    values = texts.replace_strict(meaning, default=np.nan, return_dtype=pl.Float64).fill_null(np.nan)
    return Cells(values.to_numpy(writable=True), texts.is_not_null().to_numpy() | blank_is_idle, labels, {})


def with_stand_in_times(table: Table) -> Table:
    """A lab table in which each row that names a batch has a sampling time, since the readers sort rows by those.

    The rows whose time is only a stand-in are noted in `untimed_lines`.
    """
    column = table.named(*table.options.batch_columns)
    if column is None or not len(table):
        return table
    ids = table.text(column)
    is_named = ids.is_not_null()
    given = [where for where in sampling_times(table) if column not in where.columns]
    if not given and _has_unread_times(table):  # passing over them would put every sample at its batch's end
        return table
    if not given:
        first_day, days = _STAND_IN_DAYS
        start = (first_day + zlib.crc32(f"{table.origin} {table.title}".encode()) % days) * DAY
        times = (start + MINUTE * ids.rle_id().cast(pl.Int64)).cast(pl.Datetime("us"))
        stamps = times.dt.strftime("%Y-%m-%dT%H:%M:%SZ").set(~is_named, None)
        columns = [*table.columns, stamps]
        return replace(table, names=[*table.names, "sampled at"], columns=columns, untimed_lines=table.lines)
    is_untimed = is_named & table.text(given[0].column).is_null()
    if len(given) > 1 or not is_untimed.any():
        return table
    columns = list(table.columns)
    for each in given[0].columns:
        neighbours = table.text(each).forward_fill().backward_fill()
        columns[each] = neighbours.zip_with(is_untimed, table.text(each))
    return replace(table, columns=columns, untimed_lines=table.lines[is_untimed.to_numpy()])


def _has_unread_times(table: Table) -> bool:
    headed = (
        column for column, name in enumerate(table.names) if is_time_name(name) and not REPORTED.search(loose(name))
    )
    return any(table.text(column).count() for column in headed)


def with_report_times(labs: list[Lab], readings: Readings | Spool, config: Config, delay: int) -> list[Lab]:
    """A result that has only its batch's id is taken to be reported `delay` after that batch has ended."""
    counts = Counter((lab.model, lab.output, lab.batch) for lab in labs if lab.reported_at is None)
    if not counts:
        return labs
    _, end = period_of(readings) or (0, 0)
    ends = {model: _ends(readings, config, model, end) for model in {model for model, _, _ in counts}}
    seen: Counter[tuple[str, str, str]] = Counter()
    timed = []
    for lab in labs:
        if lab.reported_at is None:
            key = (lab.model, lab.output, lab.batch)
            runs = ends[lab.model].get(reading_value(lab.batch, {}), [end])
            if len(runs) not in (1, counts[key]):
                raise InputError(
                    f"batch {lab.batch!r} ran {len(runs)} times, and {lab.output!r} has {counts[key]} for it. "
                    "Add a reported_at column, to tell which run a result is of"
                )
            lab = replace_fields(lab, reported_at=runs[seen[key] % len(runs)] + delay)
            seen[key] += 1
        timed.append(lab)
    return sorted(timed, key=lambda lab: lab.reported_at or 0)


def _ends(readings: Readings | Spool, config: Config, model: str, end: int) -> dict[float, list[int]]:
    """By id: when each run under it gave way to another value, or the file ended."""
    tag = config.subscribed_tags.index(config.model[model].batch or "")
    starts = _changes(joined([_changes(part[part.tag == tag]) for part in parts_of(readings)]))
    ends: dict[float, list[int]] = defaultdict(list)
    for code, time in zip(starts.value.tolist(), [*starts.time[1:].tolist(), end], strict=False):
        ends[code].append(time)
    return dict(ends)


def _changes(readings: Readings) -> Readings:
    return readings[np.flatnonzero(np.append(True, readings.value[1:] != readings.value[:-1]))[: len(readings)]]
