"""Local stamps as instants, across a clock change."""

import re
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamid.engine.records import Times
from streamid.errors import InputError
from streamid.offline.tables.stamps import Stamps, TimeColumn
from streamid.offline.tables.table import Table, counted
from streamid.values.times import DAY, MINUTE, NEVER, as_datetime

NO_ZONE = "stamps without an offset were read as UTC. If they are local time, set `timezone` in the config"

_OFFSET = re.compile(
    r"(?:(?<![a-z])(?:utc|gmt) ?|[(\[](?=.[\d:.]+[)\]])|^|(?:zone|offset):? | (?=.\d\d:\d\d))(?P<sign>[-+−–]) ?"
    r"(?P<hours>[01]?\d)(?::?(?P<minutes>\d\d)|(?P<part>[.,]\d+))?(?!\d)"
    r"|(?<![a-z])(?:utc|gmt)(?![a-z])|^z$|[(\[](?:z|zulu)[)\]]",
    re.IGNORECASE,
)
# As in "(UTC+01:00) Amsterdam, Berlin": Windows names a zone by its winter offset, and means summer time too.
_WINDOWS_ZONE = re.compile(r"\((UTC|GMT)[-+]\d\d:\d\d\) [A-Z][a-z]")
_ABBREVIATION = re.compile(
    r"(?<![A-Za-z])(?:(?:[ECMPAHN]|AK|A[ECW]|NZ)[SD]T|[CEW]ES?T|(?:[BIJK]|SA)ST|[CEW]AT|MSK|MES?Z)(?![A-Za-z])"
    r"|\b[A-Z][a-z]+ (?:Standard|Daylight) Time"
)
_GERMAN = {"MEZ": "CET", "MESZ": "CEST"}
_ZONE_COLUMNS = ("timezone", "utcoffset", "offset", "tz", "tzcd", "zone")


def _stated_offset(text: str) -> int | None:
    text = re.sub("(?i)[_ ]?minus[_ ]?", "-", re.sub("(?i)[_ ]?plus[_ ]?", "+", text))
    if (found := _OFFSET.search(text)) is None or _WINDOWS_ZONE.search(text):
        return None
    hours = float((found["hours"] or "0") + (found["part"] or "").replace(",", "."))
    minutes = round(60 * hours) + int(found["minutes"] or 0)
    return minutes * MINUTE * (1 if found["sign"] == "+" else -1)


def _heading(table: Table, where: TimeColumn) -> str:
    headings = [f"{table.names[column]} ({table.units.get(column, '')})" for column in where.columns]
    return ", ".join([*headings, table.zone])


def with_stated_offsets(table: Table, where: TimeColumn, stamps: Stamps) -> Stamps:
    """An offset may stand in a heading, as in `Time (GMT-04:00)`, or in a column of its own."""
    offset = _stated_offset(_heading(table, where))
    offsets = np.array([NEVER if offset is None else offset])
    if offset is None and (column := table.named(*_ZONE_COLUMNS)) is not None:
        cells = table.text(column)
        stated = {text: _stated_offset(text) for text in cells.drop_nulls().unique() if re.search("[:A-Z]", text)}
        offsets = cells.replace_strict(stated, default=None, return_dtype=pl.Int64).fill_null(NEVER).to_numpy()
    if (offsets == NEVER).all():
        return stamps
    known = stamps.local & (offsets != NEVER) & (stamps.time != NEVER)
    return Stamps(np.where(known, stamps.time - offsets, stamps.time), stamps.local & ~known)


def zone_in_heading(table: Table, where: TimeColumn) -> str | None:
    named = re.search(r"[A-Z]\w+(/[\w-]+)+", _about_zone(table, where))
    return named[0] if named and named[0] in available_timezones() else None


def _about_zone(table: Table, where: TimeColumn) -> str:
    column = table.named(*_ZONE_COLUMNS)
    cells = [] if column is None else table.sample(column).unique().sort().to_list()
    return ", ".join([_heading(table, where), *cells])


def require_same_zone(table: Table, where: TimeColumn, stamps: Stamps, zone: str) -> None:
    """An abbreviation settles nothing: CST is three zones, and some write EST all year for New York's time."""
    found = _ABBREVIATION.findall(_about_zone(table, where))
    stated = {_GERMAN.get(name) or re.sub("[a-z ]", "", name) for name in found}
    if not stated:
        return
    for time in stamps.time[stamps.local & (stamps.time != NEVER)][:: len(table) // 200 + 1].tolist():
        if (name := as_datetime(time).replace(tzinfo=ZoneInfo(zone)).tzname()) not in stated:
            raise InputError(
                f"{table.origin}: its times are said to be in {found[0]}, but {zone} has {name} on "
                f"{as_datetime(time):%Y-%m-%d}. Correct `timezone`, or put the offset or the zone in the heading, "
                f"as in Time (UTC-05:00) or Time ({zone})"
            )


def instants(table: Table, column: int, stamps: Stamps, zone: str | None, keys: list[int]) -> Times:
    """The rows run oldest first. The columns in `keys` tell apart the series that may share a stamp."""
    rows = np.flatnonzero(stamps.local & (stamps.time != NEVER))
    if zone is None or not len(rows):
        if len(rows) and NO_ZONE not in table.notes:
            table.notes.append(NO_ZONE)
        return stamps.time
    wall = pl.Series(stamps.time[rows]).cast(pl.Datetime("us"))
    first = wall.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.epoch("us")
    if first.has_nulls():
        row = rows[first.is_null().arg_true()[0]]
        raise table.error(
            row,
            column,
            f"clocks in {zone} skipped {as_datetime(int(stamps.time[row])):%Y-%m-%d %H:%M}. If the file ignores summer "
            "time, put its offset in the heading, as in Time (UTC+1)",
        )
    second = wall.dt.replace_time_zone(zone, ambiguous="latest").dt.epoch("us").to_numpy()
    times = stamps.time.copy()
    times[rows] = first.to_numpy()
    repeated = np.flatnonzero(times[rows] != second)
    nights = second[repeated] // DAY if len(repeated) else repeated
    for night in np.unique(nights):
        within = repeated[nights == night]
        later, is_cut = _second_pass(table, (column, int(night)), rows[within], stamps.time, keys)
        times[rows[within[later]]] = second[within[later]]
        if not later.any() and not is_cut:
            table.note(
                f"{counted(len(within), 'stamp')} from row {table.lines[rows[within[0]]]} on, in the hour that the "
                "clock change repeats, could be in either pass. The first was taken"
            )
    return times


def _second_pass(
    table: Table, hour: tuple[int, int], rows: NDArray[np.int64], wall: Times, keys: list[int]
) -> tuple[NDArray[np.bool_], bool]:
    """Which of these rows are in it, and whether the hour may go on in another piece of the file."""
    piece = table.piece
    is_backwards = piece.count > 1 and piece.findings.runs_backwards
    place = rows + (-table.lines[0] if is_backwards else table.lines[0])
    series = pl.DataFrame({"none": np.zeros(len(rows))}).with_columns(table.text(key, rows) for key in keys).hash_rows()
    own = pl.DataFrame({"place": place, "wall": wall[rows], "series": series, "piece": piece.number})
    frame = pl.concat(piece.show(("repeated hour", hour), own).values()).sort("place")
    frame = frame.with_columns(later=_is_later(frame))
    for (number,), part in frame.group_by("piece"):
        table.settle("the hour that a clock change repeats", part["later"].to_numpy().tobytes(), (hour, number))
    is_cut = piece.count > 1 and (rows[0] == 0 or rows[-1] == len(table) - 1)
    return frame.filter(piece=piece.number)["later"].to_numpy(), bool(is_cut)


def _is_later(frame: pl.DataFrame) -> pl.Series:
    """The second pass starts where the clock steps back, or else where a series repeats a stamp."""
    back = (pl.col("wall").diff() < 0).fill_null(False)
    stepped_back = back.cum_sum() > 0
    if frame.select(back.sum()).item() == 1 and frame["place"][-1] - frame["place"][0] == len(frame) - 1:
        return frame.select(stepped_back).to_series()
    later = pl.when(stepped_back.any()).then(stepped_back).otherwise(~pl.col("wall").is_first_distinct())
    return frame.select(later.over("series")).to_series()
