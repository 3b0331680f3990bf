"""Sensor and lab files as the engine's records."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamid.config import Config
from streamid.engine.records import PLAIN, Lab, Readings
from streamid.engine.times import NEVER, SECOND
from streamid.errors import InputError
from streamid.formats.quality import is_good, is_good_status, says_bad
from streamid.offline.tables.cells import Cells, read_cells
from streamid.offline.tables.labs import read_labs
from streamid.offline.tables.table import TableOptions, counted, listed, not_found
from streamid.offline.tables.timed import Series, Timed, open_timed, require_one_sheet

COMPARED = 10_000  # readings, where two files overlap


@dataclass(frozen=True)
class History:
    readings: Readings  # by time; `tag` is a position in the config's `subscribed_tags`
    labs: list[Lab]  # by `reported_at`
    notes: list[str]  # what was odd about the data, for the user to see


def read_history(config: Config, sensors: list[Path], labs: list[Path], options: TableOptions) -> History:
    if not sensors:
        raise InputError("name a file of sensor readings with --sensors")
    opened = open_timed([*sensors, *labs], options, config.timezone)
    sensor_tables = [timed for path in dict.fromkeys(sensors) for timed in opened[path]]
    lab_tables = [timed for path in dict.fromkeys(labs) for timed in opened[path]]
    found = [(timed, timed.find(config.subscribed_tags)) for timed in sensor_tables]
    present = {tag for _, series in found for tag in series}
    results, in_lab_files = read_labs(config, lab_tables, present)
    for tag in _needed_tags(config, in_lab_files):
        if tag not in present:
            names = [name for timed in sensor_tables for name in timed.names]
            raise not_found("the tag", tag, names, [str(path) for path in sensors])
        require_one_sheet(tag, [(timed, series[tag]) for timed, series in found if tag in series])
    parts = {timed: _in_order(_readings(config, timed, series)) for timed, series in found if series}
    for one, other in combinations(parts, 2):
        if (disputed := _disputed_tag(parts[one], parts[other])) is not None:
            raise InputError(
                f"{one.table.origin} and {other.table.origin} give different values of "
                f"{config.subscribed_tags[disputed]!r} for the same times. Leave one out, or rename its column"
            )
    readings = _in_order(_joined(list(parts.values())))
    if not len(readings):
        raise InputError(f"{', '.join(map(str, sensors))}: the columns that the config names are all empty")
    for timed in dict.fromkeys(sensor_tables + lab_tables):
        timed.note_unread()
    notes = [note for tables in opened.values() for timed in tables for note in timed.table.notes]
    return History(readings, results, list(dict.fromkeys(notes)))


def _needed_tags(config: Config, in_lab_files: set[tuple[str, str]]) -> list[str]:
    """An output's history may come from a lab file even though its live results come on a tag."""
    tags = []
    for name, model in config.model.items():
        tags += model.raw_tags(config.calc)
        tags += [
            tag for key, output in model.output.items() if (name, key) not in in_lab_files for tag in output.lab_tags
        ]
    return tags


def _readings(config: Config, timed: Timed, found: dict[str, Series]) -> Readings:
    table = timed.table
    position = {tag: place for place, tag in enumerate(config.subscribed_tags)}
    stamp_tags = {output.sampled_at_tag for model in config.model.values() for output in model.output.values()}
    columns = {}
    for tag, series in found.items():
        stamps = _sampling_times(timed, series) if tag in stamp_tags else None
        cells = columns[tag] = stamps or read_cells(table, series.column, series.rows)
        if not cells.filled.any():
            table.note(f"{tag!r} is empty")
        elif cells.is_text:
            table.note(f"{tag!r} holds text, not numbers: {listed(list(cells.words), 3)}")
        elif cells.words:
            table.note(cells.oddities(tag))
    labels = {code: label for cells in columns.values() for code, label in cells.labels.items()}
    if timed.long:
        bad = _flagged_bad(timed)
        tags, values = np.full(len(table), -1, np.int32), np.empty(len(table))
        for tag, cells in columns.items():
            rows = found[tag].rows
            tags[rows], values[rows] = np.where(cells.filled | bad[rows], position[tag], -1), cells.values
        values[bad] = np.nan
        readings = _plain(tags, timed.time, values, labels)
        return readings if tags.min(initial=0) >= 0 else readings[tags >= 0]
    if repeats := int((np.diff(np.sort(timed.time, kind="stable")) == 0).sum()):
        table.note(f"{counted(repeats, 'row')} with the stamp of an earlier one; the later value holds")
    # Row by row, so that a file in time order needs no sorting.
    values = (
        pl.DataFrame([pl.Series(cells.values) for cells in columns.values()]).to_numpy(order="c", writable=True).ravel()
    )
    tags = np.tile(np.array([position[tag] for tag in columns], np.int32), len(table))
    if all(cells.filled.all() for cells in columns.values()):
        return _plain(tags, np.repeat(timed.time, len(columns)), values, labels)
    filled = np.column_stack([cells.filled for cells in columns.values()])
    return _plain(tags[filled.ravel()], np.repeat(timed.time, filled.sum(axis=1)), values[filled.ravel()], labels)


def _plain(tags: np.ndarray, times: np.ndarray, values: np.ndarray, labels: dict[float, str]) -> Readings:
    return Readings(tags, times, values, np.full(len(tags), PLAIN, np.uint8), labels)


def _sampling_times(timed: Timed, series: Series) -> Cells | None:
    """A column of stamps that serves as a tag, as epoch seconds."""
    where = next((where for where in timed.time_columns if where.column == series.column), None)
    if where is None:
        return None
    times = timed.times_in(where)
    return Cells(times / SECOND, times != NEVER, {}, {})


def _flagged_bad(timed: Timed) -> NDArray[np.bool_]:
    table, column = timed.table, timed.table.named("quality", "status", "statuscode")
    if column is None:
        return np.zeros(len(table), bool)
    text = table.text(column)
    flags = text.drop_nulls().unique().to_list()
    # In classic OPC, 192 is good and 0 is bad. In OPC UA, 0 is good.
    classic = "192" in flags or (column == table.named("quality") and "1" in flags)
    by_code = is_good if classic else is_good_status
    bad_flags = [flag for flag in flags if (not by_code(flag) if flag.isdecimal() else says_bad(flag))]
    bad = text.is_in(bad_flags).fill_null(False).to_numpy()
    if bad.any():
        table.note(f"{table.names[column]!r} marks {counted(int(bad.sum()), 'reading')} as bad")
    return bad


def _disputed_tag(one: Readings, other: Readings) -> int | None:
    """Exports may overlap, and round differently. Two units' files with the same column names must not be mixed."""
    if not len(one) or not len(other):
        return None
    start, end = max(one.time[0], other.time[0]), min(one.time[-1], other.time[-1])
    firsts = [part[slice(*np.searchsorted(part.time, [start, end + 1]))][:COMPARED] for part in (one, other)]
    if not np.isin(firsts[0].tag, firsts[1].tag).any():
        return None
    left, right = (
        pl.DataFrame({"tag": part.tag, "time": part.time, "value": part.value}).unique(["tag", "time"], keep="last")
        for part in firsts
    )
    both = left.drop_nans().join(right.drop_nans(), on=["tag", "time"])
    differs = (pl.col("value") - pl.col("value_right")).abs() > 1e-3 * pl.col("value").abs()
    disputed = (
        both.group_by("tag")
        .agg(share=differs.mean(), count=pl.len())
        .filter(pl.col("share") > 0.5, pl.col("count") > 2)
    )
    return min(disputed["tag"], default=None)


def _joined(parts: list[Readings]) -> Readings:
    if len(parts) == 1:
        return parts[0]
    labels = {code: label for part in parts for code, label in part.labels.items()}
    tags, times, values = (np.concatenate([getattr(part, key) for part in parts]) for key in ("tag", "time", "value"))
    return _plain(tags, times, values, labels)


def _in_order(readings: Readings) -> Readings:
    if (readings.time[1:] < readings.time[:-1]).any():
        return readings[np.argsort(readings.time, kind="stable")]
    return readings
