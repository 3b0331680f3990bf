"""All the tables of one command, as series whose names tell them apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import polars as pl

from streamid.errors import InputError
from streamid.offline.tables.batches import with_stand_in_times
from streamid.offline.tables.clocks import side_by_side
from streamid.offline.tables.files import frame_table, read_tables
from streamid.offline.tables.flags import codes_by_kind
from streamid.offline.tables.keys import is_key_name, is_unit_name
from streamid.offline.tables.overlaps import overlap_in_one_file
from streamid.offline.tables.series import Series, tell_apart
from streamid.offline.tables.table import Table, TableOptions, listed, loose, not_found
from streamid.offline.tables.timed import Timed

Frames = dict[Path, pl.DataFrame] | None  # read in place of the files with these names
_TITLE = ""  # the heading of the key that a table's title is


@dataclass(frozen=True)
class Sources:
    """The tables of the sensor files and of the lab files. One table may be in both."""

    sensors: list[Timed]
    labs: list[Timed]

    @property
    def tables(self) -> list[Timed]:
        return list(dict.fromkeys(self.sensors + self.labs))

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for timed in self.tables for note in timed.table.notes))


def open_files(
    sensors: list[Path], labs: list[Path], options: TableOptions, zone: str | None, frames: Frames = None
) -> Sources:
    """Each file once, even if it is named twice."""
    cells = {
        path: [frame_table(path, frames[path].lazy(), options)]
        if frames and path in frames
        else read_tables(path, options)
        for path in dict.fromkeys([*sensors, *labs])
    }
    require_columns([table for tables in cells.values() for table in tables])
    opened = {path: timed_tables(path, cells.pop(path), zone, of_labs=path not in sensors) for path in list(cells)}
    sources = Sources(
        *([timed for path in dict.fromkeys(paths) for timed in opened[path]] for paths in (sensors, labs))
    )
    for tables in [sources.tables] if set(sensors) & set(labs) else [sources.sensors, sources.labs]:
        name_series(tables)
    return sources


def require_columns(tables: list[Table]) -> None:
    names = list(dict.fromkeys(name for table in tables for name in table.names if name))
    for options in {table.options for table in tables}:
        for name in (*options.key_columns, *options.value_columns, *options.quality_columns, *options.ignored_columns):
            if loose(name) not in map(loose, names):
                raise InputError(f"no file has a column {name!r}. There is {listed(names, 12)}")


def timed_tables(path: Path, tables: list[Table], zone: str | None, of_labs: bool) -> list[Timed]:
    """A table with no times, such as a sheet of notes, is passed over."""
    opened = []
    for table in tables:
        ignored = table.chosen(table.options.ignored_columns)
        kept = table.select([column for column in range(len(table.names)) if column not in ignored])
        kept = with_stand_in_times(kept) if of_labs else kept
        parts = [Timed(path, part, found, zone, of_labs) for part, found in side_by_side(kept) if len(part)]
        if not parts and table.is_part:
            table.note(f"left out the table from row {table.lines[0]} on, which has no column of times")
        opened += parts
    flags = [(timed.table, column) for timed in opened for column in timed.flags]
    codes = codes_by_kind(flags) if flags[1:] else {}
    for timed in opened:
        timed.codes_in_file = codes
    if not opened:
        raise InputError(
            f"{path}: no column of dates and times among {listed([name for name in tables[0].names if name])}. "
            "Write them like 2027-01-31 18:30:00, or name a column of epoch numbers with --time-column"
        )
    return opened


def name_series(tables: list[Timed], others: Sequence[Timed] = ()) -> None:
    """`others` are the outlines of tables that are read at another time."""
    series = [each for timed in (*others, *tables) for each in timed.series]
    keys = [loose(timed.table.names[key]) for timed in (*others, *tables) for key in timed.keys]
    labels = [heading for heading in dict.fromkeys(key for each in series for key in each.keys) if is_key_name(heading)]
    tell_apart(series, sorted(dict.fromkeys(keys + labels), key=is_unit_name))
    namesakes: dict[tuple[str, str], list[tuple[Timed, Series]]] = {}
    for timed in tables:
        for each in timed.series if timed.table.is_part else ():
            each.keys = {_TITLE: timed.table.title} | each.keys
            namesakes.setdefault((timed.table.origin, loose(each.name)), []).append((timed, each))
    for holders in namesakes.values():
        if any(overlap_in_one_file(*pair) for pair in combinations(holders, 2)):
            tell_apart([each for _, each in holders], [_TITLE])


def split_quantities(tables: list[Timed]) -> dict[str, tuple[str, list[str], list[str]]]:
    """Each quantity that is several series, loosely spelt: a sentence that says so, their names, and their keys."""
    parts: dict[str, list[tuple[Timed, Series]]] = {}
    for timed in tables:
        for each in filter(lambda each: each.shown, timed.measured()):
            parts.setdefault(loose(each.quantity), []).append((timed, each))
    found = {}
    for quantity, holders in parts.items():
        names = list(dict.fromkeys(each.name for _, each in holders))
        titles = (title for timed, each in holders for title in timed.table.names if loose(title) in each.shown)
        keys = list(dict.fromkeys(filter(None, titles)))
        by = f", told apart by {listed(keys)}" if keys else ""
        found[quantity] = f"{holders[0][1].quantity!r} is {len(names)} series{by}", names, keys
    return found


def no_series(what: str, name: str, tables: list[Timed]) -> InputError:
    origins = list(dict.fromkeys(str(timed.path) for timed in tables))
    if (split := split_quantities(tables).get(loose(name))) is None:
        return not_found(what, name, [each.name for timed in tables for each in timed.measured()], origins)
    cause, names, keys = split
    remedy = "".join(f" --ignore-column {key!r}" for key in keys)
    return InputError(
        f"{', '.join(origins)}: {cause}. In the config, name one of {listed(names, 12)}"
        + (f". If they are one and the same, add{remedy}" if keys else "")
    )


def unknown_zone(tables: list[Timed], remedy: str, beside_offsets: bool = False) -> str | None:
    """Why it matters that stamps have no offset, if some have none and others have one."""
    without = next((timed for timed in tables if timed.lacks_offsets and timed.zone is None), None)
    others = [timed.table.origin for timed in tables if timed.has_offsets] + ["the config"] * beside_offsets
    if without is None or not others:
        return None
    return f"{without.table.origin} has stamps without an offset, and {others[0]} has stamps with one. {remedy}"
