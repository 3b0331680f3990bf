"""The columns that hold times, and the times in them as they are written."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamid.engine.records import Times
from streamid.offline.tables.findings import Doubt
from streamid.offline.tables.table import Table, loose
from streamid.values.stamps import CLOCK, DATE, DATE_ORDERS, PACKED, STAMP, day_number, offset_minutes
from streamid.values.times import DAY, HOUR, MINUTE, NEVER, SECOND, from_epoch

_DOTTED_DATE = r"^(0?[1-9]|[12]\d|3[01])\.(0[1-9]|1[0-2])\.(0[1-9]|[1-9]\d)$|^\D*$"  # 13.01.26 is also a time of day
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%.fZ")
_SHEET_CLOCK = r"^(?:1899-12-3[01]|1904-01-01) "  # a workbook's time of day comes with the day that it counts from
_SHEET_EPOCH = 25569  # 1970-01-01 as a spreadsheet's serial number
REPORTED = re.compile(r"report|result|approv|releas|authori|complet")
_TIME_NAME = re.compile(
    r"(sampled?|report(ed)?|result|local|utc|event|source|unix)? ?(time ?stamp|date ?time|date|time|epoch)"
    r"(,? ?[(\[]?((utc|gmt)[-−\d:. ]*|local|[mnu]?s)[)\]]?)?|ts|t stamp"
    r"|(sampled|collected|reported)( ?(at|from|on))?"
    r"|zeit(stempel)?|datum|uhrzeit|fecha|hora|heure|дата|время|дата время"
)


@dataclass(frozen=True)
class TimeColumn:
    """Where a table has its times."""

    column: int
    clock: int | None = None  # the column with the time of day, where that stands apart
    numeric: bool = False
    small: bool = False  # numbers that are no date, such as the seconds since a start

    @property
    def columns(self) -> list[int]:
        return [self.column] if self.clock is None else [self.column, self.clock]


@dataclass(frozen=True)
class Stamps:
    """A column of times, before any zone is applied."""

    time: Times  # NEVER where the cell is empty or holds no time
    local: NDArray[np.bool_]  # it had no offset, so `time` is what the clock on the wall showed


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(loose(name)))


def time_columns(table: Table) -> list[TimeColumn]:
    """Every column of stamps. A column of bare dates takes its time of day from the nearest column of those."""
    chosen = set(map(loose, table.options.time_columns))
    kinds = {}
    for column, name in enumerate(table.names):
        kinds[column] = _kind(table.sample(column), name, is_time_name(name) or loose(name) in chosen)
    clocks = [column for column, kind in kinds.items() if kind == "clock"]
    bare_dates = [column for column, kind in kinds.items() if kind in ("text", "number") and _only_days(table, column)]
    # Beside full stamps, small numbers headed "Time" are a measurement.
    has_stamps = any(kind in ("text", "number") and column not in bare_dates for column, kind in kinds.items())
    found = []
    for column, kind in kinds.items():
        if kind in ("text", "number") or (kind == "small" and not has_stamps):
            clock = None
            if clocks and column in bare_dates:
                clock = min(clocks, key=partial(_distance, table, column))
                clocks.remove(clock)
            found.append(TimeColumn(column, clock, kind != "text", kind == "small"))
    if len(found) == 1 and found[0].clock is not None:  # one date may serve the sample's time and the report's
        found += [replace(found[0], clock=clock) for clock in clocks if REPORTED.search(_role(table, clock))]
    return found


def _distance(table: Table, dates: int, clock: int) -> tuple[bool, bool, int]:
    one, other = _role(table, dates), _role(table, clock)
    return one != other, bool(REPORTED.search(one)) != bool(REPORTED.search(other)), abs(clock - dates)


def _kind(cells: pl.Series, name: str, named: bool) -> Literal["text", "number", "small", "clock"] | None:
    """Numbers are times only under a name that says so."""
    numbers = _numbers(cells)
    if _is_hours(name, numbers):
        return "clock"
    if not len(cells) or not (named or numbers.has_nulls()):
        return None
    clock = cells.str.replace(_SHEET_CLOCK, "").str.contains(f"(?i)^{CLOCK}$") & (numbers.is_null() | named)
    if _mostly(clock) and not cells.str.contains(_DOTTED_DATE).all():
        return "clock"
    if _mostly(cells.str.contains(f"(?i)^{STAMP}$")) or (named and _mostly(cells.str.contains(PACKED))):
        return "text"
    if not named:
        return None
    if _mostly(numbers.is_not_null()):
        return "clock" if _is_day_fractions(numbers) else "number" if _mostly(numbers >= _SHEET_EPOCH) else "small"
    return "text" if _mostly(cells.str.contains(r"\d+[-/.:]\w+[-/.:]\d")) else None  # to be refused by its row


def _numbers(cells: pl.Series) -> pl.Series:
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _is_hours(name: str, numbers: pl.Series) -> bool:
    return loose(name) == "hour" and bool(numbers.count()) and numbers.is_between(0, 24).all()


def _is_day_fractions(numbers: pl.Series) -> bool:
    return bool(numbers.count()) and numbers.is_between(0, 1, "left").all()


def _only_days(table: Table, column: int) -> bool:
    return bool(
        table.sample(column).str.contains(rf"(?i)^(?:{DATE}|\d{{5}}|\d{{8}})(?:[ T]0?0:00[0:.]*)?$|^\D*$").all()
    )


def _role(table: Table, column: int) -> str:
    return re.sub("date|time", "", loose(table.names[column])).strip()


def _mostly(flags: pl.Series) -> bool:
    return 2 * flags.sum() >= len(flags)


def read_stamps(table: Table, where: TimeColumn) -> Stamps:
    cells = table.columns[where.column]
    if where.clock is None and isinstance(cells.dtype, pl.Datetime):
        return _stamps(cells.dt.epoch("us"), cells.dtype.time_zone is None)
    text = table.text(where.column)
    stamps = _from_numbers(table, where, text) if where.numeric else _from_text(table, where.column, text)
    if where.clock is None:
        return stamps
    clock = table.text(where.clock).str.replace(_SHEET_CLOCK, "")
    parts = clock.str.extract_groups(f"(?i)^{CLOCK}$").struct.unnest()
    numbers = _numbers(clock)
    if (in_hours := _is_hours(table.names[where.clock], numbers)) or _is_day_fractions(numbers):
        seconds = numbers * (3600 if in_hours else 86_400)
        for name, length in (("minute", 60), ("second", 1)) if in_hours else ():
            if (column := table.named(name)) is not None:
                seconds += _numbers(table.text(column)).fill_null(0) * length
        within = seconds.round().cast(pl.Int64, strict=False) * SECOND
        local = stamps.local
    else:
        within = _time_of_day(parts)
        local = parts["offset"].is_null().to_numpy()
    dated = stamps.time != NEVER
    return Stamps(
        np.where(dated & within.is_not_null().to_numpy(), stamps.time + within.fill_null(0).to_numpy(), NEVER), local
    )


def _stamps(times: pl.Series, local: bool) -> Stamps:
    return Stamps(times.fill_null(NEVER).to_numpy(writable=True), np.full(len(times), local))


def _from_numbers(table: Table, where: TimeColumn, text: pl.Series) -> Stamps:
    numbers = _numbers(text)
    numbers = numbers.set(~numbers.is_between(0, 1e19).fill_null(False), None)
    if numbers.drop_nulls().is_between(_SHEET_EPOCH, 80_000).all():
        # A serial number saved with few decimals is off by a fraction of a second.
        return _stamps(((numbers - _SHEET_EPOCH) * 86_400).round().cast(pl.Int64) * SECOND, True)
    typical = float(np.median(numbers.drop_nulls().to_numpy()))
    if typical < 1e8:
        table.note(f"{table.names[where.column]!r} holds small numbers, which were read as seconds since 1970")
    unit = 10.0 ** round(np.log10(from_epoch(typical) / typical)) if typical >= 1 else SECOND
    whole = text.cast(pl.Int64, strict=False)
    exact = whole // 1000 if unit < 1 else whole * int(unit)
    times = exact.fill_null((numbers * unit).round().cast(pl.Int64, strict=False))
    in_another_unit = ~(numbers * unit).is_between(0 if typical < 1e8 else 1e14, 1e17)
    return _stamps(times.set(in_another_unit.fill_null(False), None), False)


def _from_text(table: Table, column: int, text: pl.Series) -> Stamps:
    if text.head(100).str.contains(r"^(19|2\d)\d\d-\d\d-\d\d.\d\d:\d\d:\d\d").all():
        for layout in _ISO_FORMATS:
            if not _parsed(text.head(100), layout).has_nulls():
                times = _parsed(text, layout)
                if times.null_count() == text.null_count() and times.drop_nulls().is_between(-2e15, 1e17).all():
                    return _stamps(times, not layout.endswith("Z"))
    if text.head(100).str.contains(f"(?i)^(?:{DATE}) \\d\\d:\\d\\d:\\d\\d$").all():  # the usual shape, without a search
        dates = text.str.head(-9)
        clock = text.str.tail(9).str.to_time(" %H:%M:%S", strict=False, cache=False)
        if clock.null_count() == text.null_count() and dates.unique().str.contains(f"(?i)^(?:{DATE})$").all():
            times = _days(table, column, dates) * DAY + clock.cast(pl.Int64) // 1000
            return _stamps(times, True)
    spelt = text.str.normalize("NFKC")
    if text.head(100).str.contains(PACKED).any():
        spelt = spelt.str.replace(PACKED, "${1}-${2}-${3} ${4}:${5}:${6}${7}").str.replace(r"[ :]+(Z?)$", "$1")
    parts = spelt.str.extract_groups(f"(?i)^{STAMP}$").struct.unnest()
    times = _days(table, column, parts["date"]) * DAY + _time_of_day(parts).set(parts["hour"].is_null(), 0)
    return Stamps(times.fill_null(NEVER).to_numpy(writable=True), parts["offset"].is_null().to_numpy())


def _parsed(text: pl.Series, layout: str) -> pl.Series:
    repeats = text.head(100).n_unique() < 30
    return text.str.to_datetime(layout, time_unit="us", strict=False, cache=repeats).dt.epoch("us")


def _time_of_day(parts: pl.DataFrame) -> pl.Series:
    """Microseconds since midnight, less the offset. Null for a time that no clock shows."""
    hour, minute, second = (pl.col(name).cast(pl.Int64, strict=False) for name in ("hour", "minute", "second"))
    second = second.fill_null(0)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.slice(0, 6).cast(pl.Int64, strict=False).fill_null(0)
    half = pl.col("half").str.slice(0, 1).str.to_lowercase()
    hours = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p").cast(pl.Int64))
    clock = hours * HOUR + minute * MINUTE + second * SECOND + fraction
    offsets = {text: offset_minutes(text) * MINUTE for text in parts["offset"].drop_nulls().unique()}
    offset = pl.col("offset").replace_strict(offsets, default=0, return_dtype=pl.Int64) if offsets else pl.lit(0)
    return parts.select(pl.when((minute < 60) & (second <= 60) & (clock <= DAY)).then(clock - offset)).to_series()


def _days(table: Table, column: int, dates: pl.Series) -> pl.Series:
    return dates.replace_strict(_calendar(table, column, dates), default=None, return_dtype=pl.Int64)


def _calendar(table: Table, column: int, dates: pl.Series) -> dict[str, int | None]:
    """Each date's days since 1970, in the one order of day, month and year that the column allows."""
    texts = dates.drop_nulls().unique(maintain_order=True).to_list()
    own = set(texts)
    texts += sorted(table.piece.pooled(("dates", column), own) - own)
    by_order = {order: {text: day_number(text, order) for text in texts} for order in DATE_ORDERS}
    known = {order: [day for day in days.values() if day is not None] for order, days in by_order.items()}
    most = max(map(len, known.values()))
    orders = [order for order in by_order if len(known[order]) == most]
    if table.options.date_order in orders:
        orders = [table.options.date_order]
    # 31/01/24 is also a day in 2031. That reading counts only where it keeps the dates as close together.
    if most and orders[1:] and orders[-1] == "ymd" and np.ptp(known["ymd"]) > np.ptp(known[orders[0]]):
        orders.pop()
    for text in filter(own.__contains__, texts):
        if len({by_order[order][text] for order in orders}) > 1:
            choices = " or ".join(f"--date-order {order}" for order in orders)
            cause = f"{text!r} and every other date can be read in more than one order. Choose with {choices}"
            raise table.error((dates == text).arg_true()[0], column, cause, Doubt)
    for text in texts:
        if len({by_order[order][text] for order in orders}) == 1:
            table.settle("the order of day and month", by_order[orders[0]][text], (column, text))
    return by_order[orders[0]]
