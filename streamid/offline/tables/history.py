"""Sensor and lab files as the engine's records."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace as replace_fields

from streamid.config.daemon import Config
from streamid.engine.records import Lab, ReadingBuffer, Readings
from streamid.errors import InputError
from streamid.formats.spellings import Spellings
from streamid.offline.tables.batches import batch_columns, read_ids, with_report_times
from streamid.offline.tables.cells import Cells, read_cells
from streamid.offline.tables.labs import read_labs
from streamid.offline.tables.overlaps import is_mixture, require_one_table
from streamid.offline.tables.series import Series
from streamid.offline.tables.sources import Frames, Sources, no_series, open_files, unknown_zone
from streamid.offline.tables.spool import Spool, in_order, joined, plain
from streamid.offline.tables.table import TableOptions, counted, listed, loose
from streamid.offline.tables.timed import Timed
from streamid.values.times import NEVER, SECOND

SET_ZONE = 'Set `timezone` on the config\'s first line: timezone = "Europe/Berlin", or "UTC" if they are in that'


@dataclass(frozen=True)
class Recording:
    """What some files say happened."""

    readings: Readings | Spool  # by time; `tag` is a position in the config's `subscribed_tags`
    labs: list[Lab]  # by `reported_at`
    notes: list[str]  # what was odd about the data, for the user to see
    units: dict[str, str] = field(default_factory=dict)  # that cells showed, where the config states none


@dataclass(frozen=True)
class History(Recording):
    """A recording that is all in memory."""

    readings: Readings


def read_history(
    config: Config,
    sensors: list[Path],
    labs: list[Path],
    options: TableOptions,
    to_keep: bool = False,
    frames: Frames = None,
) -> History:
    """History that is read `to_keep` will stand beside live readings, so its zone must be known.

    Of such history either kind of file may come alone, and then need not have every output.
    """
    if not sensors and not to_keep:
        raise InputError("name a file of sensor readings with --sensors")
    options = knowing_tags(options, config)
    if not sensors:
        return _labs_alone(config, labs, options)
    return history_of(config, open_files(sensors, labs, options, config.timezone, frames), to_keep)


def read_readings(config: Config, sensors: list[Path], options: TableOptions, frames: Frames = None) -> Readings:
    """With no lab results. Stamps that all lack an offset are taken as in a backtest."""
    config = config.model_copy(update={"timezone": config.timezone or "UTC"})
    sources = open_files(sensors, [], knowing_tags(options, config), config.timezone, frames)
    return history_of(config, sources, to_keep=True).readings


def knowing_tags(options: TableOptions, config: Config) -> TableOptions:
    outputs = [output for model in config.model.values() for output in model.outputs]
    tags = frozenset(map(loose, [*config.subscribed_tags, *outputs]))
    return replace(
        options, tags=tags, stamp_tags=frozenset(map(loose, _stamp_tags(config))), batch_columns=batch_columns(config)
    )


def _labs_alone(config: Config, files: list[Path], options: TableOptions) -> History:
    """A result with no report time counts from when it is taken in, as one that comes by message does."""
    sources = open_files([], files, replace(options, lab_delay=options.lab_delay or 0), config.timezone)
    spellings = Spellings(config)
    results, covered = read_labs(config, spellings, sources.labs, set(), needs_every_output=False)
    if not covered:
        raise no_series("the output", next(iter(config.model.values())).outputs[0], sources.labs)
    if options.lab_delay is None:
        results = [
            replace_fields(lab, reported_at=None) if lab.reported_at == lab.sampled_at else lab for lab in results
        ]
    _require_zone(config, sources.labs, to_keep=True)
    for timed in sources.tables:
        timed.note_unread()
    return History(ReadingBuffer([]).take(), results, sources.notes, spellings.unstated_units())


def history_of(config: Config, sources: Sources, to_keep: bool = False) -> History:
    found = [(timed, timed.find(config.subscribed_tags)) for timed in sources.sensors]
    spellings = Spellings(config)
    results = labs_beside(config, sources, {tag for _, series in found for tag in series}, spellings, to_keep)
    parts = readings_by_table(config, found, spellings)
    readings = in_order(joined(list(parts.values())))
    results = checked_labs(config, sources, list(parts), readings, results, to_keep)
    for timed in sources.tables:
        timed.note_unread()
    return History(readings, results, sources.notes, spellings.unstated_units())


def labs_beside(config: Config, sources: Sources, present: set[str], spellings: Spellings, to_keep: bool) -> list[Lab]:
    """`present` has the tags that the sensor files hold. With the lab files, they must be all that the config needs."""
    results, in_lab_files = read_labs(config, spellings, sources.labs, present, bool(sources.labs) or not to_keep)
    every_output = {(name, output) for name, model in config.model.items() for output in model.outputs}
    for tag in _needed_tags(config, every_output if to_keep and not sources.labs else in_lab_files):
        if tag not in present:
            raise no_series("the tag", tag, sources.sensors)
    return results


def readings_by_table(
    config: Config, found: list[tuple[Timed, dict[str, Series]]], spellings: Spellings
) -> dict[Timed, Readings]:
    for tag in sorted({tag for _, series in found for tag in series}):
        require_one_table(tag, [(timed, series[tag]) for timed, series in found if tag in series])
    return {timed: in_order(_readings(config, timed, series, spellings)) for timed, series in found if series}


def checked_labs(
    config: Config, sources: Sources, used: list[Timed], readings: Readings | Spool, results: list[Lab], to_keep: bool
) -> list[Lab]:
    """Once the readings are known, from the tables in `used`: the results, each with a time of report."""
    if not len(readings):
        origins = dict.fromkeys(str(timed.path) for timed in sources.sensors)
        raise InputError(f"{', '.join(origins)}: the columns that the config names are all empty")
    _require_zone(config, [*used, *sources.labs], to_keep)
    delay = next((timed.table.options.lab_delay or 0 for timed in sources.labs), 0)
    return with_report_times(results, readings, config, delay)


def _require_zone(config: Config, tables: list[Timed], to_keep: bool) -> None:
    """Stamps that all lack an offset are shifted alike by a wrong zone, so a backtest may take them for UTC."""
    if cause := unknown_zone(tables, SET_ZONE, any(model.exclude for model in config.model.values())):
        raise InputError(cause)
    for timed in tables:
        if to_keep and timed.lacks_offsets and config.timezone is None:
            raise InputError(f"{timed.table.origin} has stamps without an offset, and live data has one. {SET_ZONE}")


def _stamp_tags(config: Config) -> set[str]:
    outputs = (output for model in config.model.values() for output in model.output.values())
    return {output.sampled_at_tag for output in outputs if output.sampled_at_tag is not None}


def _needed_tags(config: Config, in_lab_files: set[tuple[str, str]]) -> list[str]:
    """An output's history may come from a lab file even though its live results come on a tag."""
    tags = []
    for name, model in config.model.items():
        tags += model.raw_tags(config.calc)
        tags += [
            tag for key, output in model.output.items() if (name, key) not in in_lab_files for tag in output.lab_tags
        ]
    return tags


def _readings(config: Config, timed: Timed, found: dict[str, Series], spellings: Spellings) -> Readings:
    table = timed.table
    position = {tag: place for place, tag in enumerate(config.subscribed_tags)}
    stamp_tags = _stamp_tags(config)
    columns = {}
    idle_values = {model.batch: model.batch_idle for model in config.model.values()}
    for tag, series in found.items():
        if tag in idle_values:
            columns[tag] = read_ids(table, series, blank_is_idle="" in idle_values[tag])
            continue
        stamps = _sampling_times(timed, series) if tag in stamp_tags else None
        cells = stamps or read_cells(table, series.column, series.rows, spelling=spellings.of_tag(tag), tag=tag)
        columns[tag] = cells
        has_numbers = any(table.piece.pooled(("numbers", tag), [cells.filled.any() and not cells.is_text]))
        if not cells.filled.any() and table.piece.count == 1:
            table.note(f"{tag!r} is empty")
        elif cells.is_text and not has_numbers:
            table.note(f"{tag!r} holds text, not numbers: {listed(list(cells.words), 3)}")
        elif cells.words:
            table.note(cells.oddities(tag))
    labels = {code: label for cells in columns.values() for code, label in cells.labels.items()}
    for tag, series in found.items():
        if (bad := timed.bad(series)) is not None:
            columns[tag].values[bad] = np.nan
            columns[tag].filled[bad] = True
    if timed.keys or not (np.diff(timed.time) > 0).all():
        for tag, series in found.items():
            _check_repeats(timed, tag, series, columns[tag])
    if timed.keys:
        parts = []
        for column in dict.fromkeys(series.column for series in found.values()):
            tags = np.full(len(table), -1, np.int32)
            values = np.empty(len(table))
            for tag in (tag for tag, series in found.items() if series.column == column):
                tags[found[tag].rows] = np.where(columns[tag].filled, position[tag], -1)
                values[found[tag].rows] = columns[tag].values
            readings = plain(tags, timed.time, values, labels)
            parts.append(readings if tags.min(initial=0) >= 0 else readings[tags >= 0])
        return joined(parts)
    # Row by row, so that a file in time order needs no sorting.
    filled = pl.DataFrame([pl.Series(cells.filled) for cells in columns.values()]).to_numpy(order="c")
    matrix = pl.DataFrame([pl.Series(columns.pop(tag).values) for tag in found]).to_numpy(order="c", writable=True)
    row = np.broadcast_to(np.array([position[tag] for tag in found], np.int32), filled.shape)
    if filled.all():
        return plain(row.flatten(), np.repeat(timed.time, len(found)), matrix.ravel(), labels)
    matrix = matrix[filled]
    return plain(row[filled], np.repeat(timed.time, filled.sum(axis=1)), matrix, labels)


def _check_repeats(timed: Timed, tag: str, series: Series, cells: Cells) -> None:
    times = timed.time if series.rows is None else timed.time[series.rows]
    if (np.diff(times) > 0).all():
        return
    times = times[cells.filled]
    repeats = int((np.diff(np.sort(times, kind="stable")) == 0).sum())
    if 2 * repeats >= len(times) > 0 and not timed.has_time_of_day:  # the evening's value would pass for midnight's
        raise InputError(
            f"{timed.table.origin}: rows share their dates, and no column holds a time of day. Write it like 18:30"
        )
    if is_mixture(times, cells.numbers[cells.filled]):
        raise InputError(
            f"{timed.table.origin}: {tag!r} has different values for the same times. Name the column that tells its "
            "series apart with --key-column, or give each series a heading of its own"
        )
    if repeats:
        timed.table.note(f"{counted(repeats, 'row')} with the stamp of an earlier one; the later value holds")


def _sampling_times(timed: Timed, series: Series) -> Cells | None:
    """A column of stamps that serves as a tag, as epoch seconds."""
    where = next((where for where in timed.time_columns if where.column == series.column), None)
    if where is None:
        return None
    times = timed.times_in(where)[series.all_rows(len(timed.table))]
    return Cells(times / SECOND, times != NEVER, {}, {})
