"""A table whose rows have times, as series: one for each column of values and each combination of keys."""

import re
from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamid.engine.records import Times
from streamid.errors import InputError
from streamid.offline.tables.clocks import SAMPLED_FROM, main_time, require_one_clock, says
from streamid.offline.tables.flags import flag_columns, flagged_bad, holds_opc_codes, is_flag_name, may_be_flags
from streamid.offline.tables.keys import (
    NAME_COLUMNS,
    comparable,
    find_keys,
    is_key_name,
    is_place_name,
    key_cells,
    require_no_key_between_pieces,
)
from streamid.offline.tables.series import Series
from streamid.offline.tables.stamps import REPORTED, Stamps, TimeColumn, read_stamps
from streamid.offline.tables.table import ID_COLUMNS, Rows, Table, counted, listed, loose, match_names
from streamid.offline.tables.zones import instants, require_same_zone, with_stated_offsets, zone_in_heading
from streamid.values.times import DAY, NEVER

_VALUE_COLUMNS = (
    *("value", "result", "reading", "val", "floatvalue", "varvalue", "tagvalue", "resultvalue", "realvalue"),
    *("wert", "messwert", "ergebnis", "valeur", "résultat", "valor", "resultado", "значение", "результат"),
)
_TYPED_VALUE = re.compile(r"(int|float|double|real|numeric|bool|string|text) ?value")  # a column for each data type
FEW_ROWS = 5  # without a usable stamp: a logger starting up, or slips of the hand
FEW_SHARE = 0.01  # the same, in a long file
_YEAR = 365 * DAY


class Timed:
    """Its rows run oldest first, where the file has any order, and each has a time."""

    def __init__(self, path: Path, table: Table, found: list[TimeColumn], zone: str | None, of_labs: bool) -> None:
        self.path = path
        self.table = table
        self.zone = zone
        self.time_columns = found
        self.of_labs = of_labs  # and of no sensors
        self._main = main = main_time(table, found)
        table.settle("the column of times", main)
        if not of_labs:
            require_one_clock(table, main)
        self.sampled_from = next((where for where in found if says(table, where, SAMPLED_FROM)), None)
        self._reported = [where for where in found if where != main and says(table, where, REPORTED)]
        self._used = {column for where in found for column in where.columns}
        self.batch = table.named(*table.options.batch_columns) if of_labs else None  # the column of batch ids
        self._used |= set() if self.batch is None else {self.batch}
        self.has_offsets = False
        self.lacks_offsets = False
        stamps = self._oldest_first(self._with_a_time(with_stated_offsets(table, main, read_stamps(table, main))))
        self.has_time_of_day = bool((stamps.time[:1000] % DAY).any() or not stamps.local.any())
        self._lay_out(stamps.time)
        self.time = self._instants(main, stamps)
        self.is_untimed = np.isin(table.lines, [] if table.untimed_lines is None else table.untimed_lines)
        self.has_offsets &= not self.is_untimed.all()
        self.span = int(self.time.min()), int(self.time.max())
        self.series = list(self._series())
        if table.piece.count > 1:
            others = set(range(len(table.names))) - {*self._used, *self.keys, *self.flags, self.value}
            require_no_key_between_pieces(table, self.span, self._identities(self.keys), sorted(others))
        self.codes_in_file: dict[str, set[int]] = {}
        self._bad: dict[tuple[int, ...], NDArray[np.bool_]] = {}
        self._found = np.zeros(len(table), bool)

    def _lay_out(self, time: Times) -> None:
        """Tells which columns hold values, flags and keys."""
        table = self.table
        value = _named_value(table, self._used)
        name = None if value is None else table.named(*NAME_COLUMNS)
        columns = [column for column, title in enumerate(table.names) if title and column not in self._used]
        self.flags = flag_columns(table, columns, None if name is None else value, self.of_labs)
        rest = [column for column in columns if column not in (*self.flags, name, value)]
        has_tags = name is None and not self.of_labs
        if not has_tags and (status := table.named("status")) in rest:
            rest.remove(status)
        numeric = [column for column in rest if table.holds_numbers(column)]
        values = [*([] if value is None else [value]), *(numeric if name is None else [])]
        self.keys = find_keys(table, time, name, values, rest, has_tags)
        table.piece.show("keys", set(self.keys))
        clerical = {table.named(*ID_COLUMNS), table.named("revision"), *self.keys}
        measured = [each for each in values if each not in clerical and not is_flag_name(table.names[each])]
        measured = [each for each in measured if not (self.keys and holds_opc_codes(table, each))]
        # The key that says what was measured. Without one, the headings of the values do.
        naming = [key for key in sorted(self.keys, reverse=True) if not is_place_name(table.names[key])]
        named = table.named(*NAME_COLUMNS)
        if named is not None and self.keys and len(measured) <= 1 and named not in measured:
            self.keys = list(dict.fromkeys([named, *self.keys]))
            naming = [named]
        self._name = next(iter(naming or self.keys), None)
        self.value: int | None = None  # the one column that holds the values of every series
        if not self.keys:
            self.value = value if all(is_flag_name(table.names[column]) for column in rest) else None
        elif naming or measured == [value]:
            self.value = measured[0] if value is None and len(measured) == 1 else value
        if self.keys or self.value is not None:
            columns = [column for column in columns if column not in self.keys]
            self.flags = flag_columns(table, columns, self.value, self.of_labs)
        if self.value is not None and name is None and measured[1:]:
            unread = [table.names[column] for column in measured if column != self.value]
            table.note(f"read the values in {table.names[self.value]!r}, and left out {listed(unread)}")
        table.settle("the columns of keys, values and flags", (set(self.keys), self.value, self._name, self.flags))

    @property
    def signature(self) -> tuple[object, ...]:
        """The same for two pieces of a file that hold the same series."""
        labels = [column for column, name in enumerate(self.table.names) if is_key_name(name)]
        series = frozenset(self._identities([*self.keys, *labels]))
        return self.table.origin, self.table.title, self.has_offsets, self.lacks_offsets, *self.keys, series

    def _identities(self, columns: list[int]) -> set[object]:
        headings = [loose(self.table.names[column]) for column in columns]
        return {(each.quantity, *map(each.keys.get, headings)) for each in self.series}

    def outline(self) -> "Timed":
        """Its layout and its series, without their rows."""
        outline = copy(self)
        outline.table = self.table.without_cells()
        outline.time = np.empty(0, np.int64)
        outline.is_untimed = outline._found = np.empty(0, bool)
        outline._bad = {}
        outline.series = [
            replace(each, rows=None if each.rows is None else np.empty(0, np.int64), shown=set())
            for each in self.series
        ]
        return outline

    @property
    def long(self) -> bool:
        return self.value is not None and bool(self.keys)

    @property
    def names(self) -> list[str]:
        return [series.name for series in self.series]

    @property
    def reported(self) -> TimeColumn | None:
        exact = [where for where in self._reported if where.column == self.table.named("reportedat")]
        if not exact and len(self._reported) > 1:
            names = listed([self.table.names[where.column] for where in self._reported])
            raise InputError(f"{self.table.origin}: {names} could each be the report's time. Name one reported_at")
        return next(iter(exact or self._reported), None)

    def times_in(self, where: TimeColumn) -> Times:
        stamps = with_stated_offsets(self.table, where, read_stamps(self.table, where))
        timeless = np.flatnonzero(stamps.time == NEVER)
        if len(mistyped := self.table.text(where.column, timeless).str.contains(r"\d").arg_true()):
            raise _no_time(self.table, where, int(timeless[mistyped[0]]))
        return self._instants(where, stamps)

    def _instants(self, where: TimeColumn, stamps: Stamps) -> Times:
        local = stamps.local[stamps.time != NEVER] if where != self._main else stamps.local
        zone = zone_in_heading(self.table, where)
        self.has_offsets |= zone is not None or not local.all()
        self.lacks_offsets |= zone is None and bool(local.any())
        if zone is None and self.zone is not None:
            require_same_zone(self.table, where, stamps, self.zone)
        keys = [column for column in (*self.keys, self.table.named("model")) if column is not None]
        return instants(self.table, where.column, stamps, zone or self.zone, keys)

    def bad(self, series: Series) -> NDArray[np.bool_] | None:
        """Which of its rows are flagged as bad. None if it has no flags."""
        columns = tuple(flag for flag, owner in self.flags.items() if owner in (None, series.column))
        if not columns or series.column in self.flags:
            return None
        if columns not in self._bad:
            self._bad[columns] = flagged_bad(self.table, series.column, list(columns), self.of_labs, self.codes_in_file)
        return self._bad[columns] if series.rows is None else self._bad[columns][series.rows]

    def find(self, wanted: Collection[str]) -> dict[str, Series]:
        found = {}
        names = self.names
        spellings: dict[str, list[int]] = {}
        for place, name in enumerate(names if self.keys else []):
            spellings.setdefault(loose(name), []).append(place)
        for name, places in match_names(wanted, names, self.table.origin).items():
            series = self.series[places[0]]
            if self.long:
                series = replace(series, rows=self._rows_of(name, places, spellings[loose(name)], wanted))
            elif len(places) > 1:
                columns = " and ".join(str(self.series[place].column + 1) for place in places[:2])
                raise InputError(f"{self.table.origin}: columns {columns} are both named {name!r}. Rename one")
            found[name] = series
        if missing := {loose(name): name for name in wanted if name not in found}:
            for series in self.series:
                if series.name not in wanted:
                    found |= {missing[alias]: series for alias in series.aliases() if alias in missing}
        for series in found.values():
            self._found[series.rows] = True
        return found

    def _rows_of(self, name: str, places: list[int], alike: list[int], wanted: Collection[str]) -> Rows:
        """A name typed by hand varies in case and spacing. Spellings that share a stamp are different things."""
        first = self.series[places[0]]
        rows = first.all_rows(len(self.table))
        for place in alike:
            other = self.series[place].name
            its_rows = self.series[place].all_rows(len(self.table))
            if place == places[0] or (other in wanted and other != name):
                continue
            if not np.isin(self.time[its_rows], self.time[rows]).any():
                rows = np.union1d(rows, its_rows)
                self.table.note(f"{counted(len(its_rows), 'row')} for {other!r} taken for {name!r}")
            elif place in places:
                raise InputError(f"{self.table.origin}: {name!r} could be {first.name!r} or {other!r}")
        return rows

    def note_unread(self) -> None:
        """A mistyped name or key would otherwise lose its rows unseen."""
        unread = [each for each in self.series if each.rows is not None and not self._found[each.rows[0]]]
        if unread:
            unread.sort(key=lambda each: (len(each.all_rows(0)), each.name))
            rows = counted(int((~self._found).sum()), "row")
            self.table.note(f"left out {rows} for other names: {listed([each.name for each in unread])}")

    def measured(self) -> list[Series]:
        """All that may be a tag or an output."""
        about_labs = {self.table.named(alias) for alias in (*ID_COLUMNS, "model", "revision")}
        taken = {*self._used, *about_labs, *self.flags}
        return [series for series in self.series if series.column not in taken]

    def unit(self, series: Series) -> str:
        column = self.table.named("unit", "units", "uom")
        if self.long and column is not None and column not in self.keys[:1]:
            return next(iter(self.table.text(column, series.all_rows(0)[:100]).drop_nulls()), "")
        return self.table.units.get(series.column, "")

    def _with_a_time(self, stamps: Stamps) -> Stamps:
        """Remarks between the rows are left out, and so are a few readings. Many show that the column was misread."""
        table = self.table
        time = stamps.time
        # A logger whose clock is not set counts from 1970, and a spreadsheet shows an empty date as 1899.
        is_modern = bool(time.min() >= 20 * _YEAR or np.median(time) > 20 * _YEAR)
        table.settle("the year of the stamps", is_modern)
        if time.min() < _YEAR and is_modern:
            time = np.where(time < _YEAR, NEVER, time)
        timeless = np.flatnonzero(time == NEVER)
        if not len(timeless):
            return stamps
        heading = table.names[self._main.column]
        if len(again := (table.text(self._main.column, timeless) == heading).arg_true()):
            cause = "another table begins here, under other headings. Save it as a file of its own"
            raise table.error(int(timeless[again[0]]), self._main.column, cause)
        has_number = np.zeros(len(timeless), bool)
        for column in set(range(len(table.names))) - self._used - {table.named(*ID_COLUMNS)}:
            has_number |= table.text(column, timeless).str.contains(r"^[<>]?[-+]?[.,]?\d").fill_null(False).to_numpy()
        lost = timeless[has_number]
        if (
            sum(table.piece.show("lost", len(lost)).values())
            > max(FEW_ROWS, FEW_SHARE * len(table) * table.piece.count)
            or 2 * len(lost) > len(table)
            or len(timeless) == len(table)
        ):
            raise _no_time(table, self._main, int(lost[0]) if len(lost) else 0)
        shown = np.sort(np.concatenate([lost, timeless[~has_number]])[:FEW_ROWS])
        lines = ", ".join(map(str, table.lines[shown]))
        table.note(f"left out {counted(len(timeless), 'row')} with no usable time, such as row {lines}")
        timed = time != NEVER
        table.keep(timed)
        return Stamps(stamps.time[timed], stamps.local[timed])

    def _oldest_first(self, stamps: Stamps) -> Stamps:
        piece = self.table.piece
        piece.findings.runs_backwards = sum(piece.show("steps", int(np.sign(np.diff(stamps.time)).sum())).values()) < 0
        self.table.settle("the order of the rows", piece.findings.runs_backwards)
        if not piece.findings.runs_backwards:
            return stamps
        self.table.keep(np.arange(len(self.table))[::-1].copy())
        return Stamps(stamps.time[::-1].copy(), stamps.local[::-1])

    def _series(self) -> Iterator[Series]:
        table = self.table
        main = self._main.columns
        columns = [each for each, title in enumerate(table.names) if title and each not in (*main, *self.keys)]
        # Text that stays the same within a series may still tell it from one in another file.
        taken = {*self._used, *self.flags, self.value}
        labels = [
            column
            for column in columns
            if column not in taken
            and (is_key_name(table.names[column]) or (self.long and not table.holds_numbers(column)))
            and (self.long or _stays_the_same(table, column))
        ]
        described = sorted({*self.keys, *labels} - {self._name if self.long else None})
        headings = table.full_names()
        groups = self._groups()
        firsts = np.array([0 if rows is None else rows[0] for rows in groups], np.int64)
        cells = {column: key_cells(table, column, firsts).to_list() for column in (*described, *self.keys)}
        for place, rows in enumerate(groups):
            keys = {loose(table.names[column]): cells[column][place] or "" for column in described}
            if self.value is None:
                for column in columns:
                    if rows is None or table.columns[column].gather(rows).count():
                        yield Series(headings[column], column, rows, keys)
            elif not self.keys:  # a file or a table per tag, named after it
                name = (table.is_part and table.title) or self.path.stem
                yield Series(name, self.value, rows, keys, (self.path.stem, table.names[self.value]))
            elif self._name is not None and rows is not None:
                if (cell := cells[self._name][place]) is not None:
                    yield Series(cell, self.value, rows, keys, (f"{cell}.{table.names[self.value]}",))
                else:
                    table.note(f"left out {counted(len(rows), 'row')} with nothing in {table.names[self._name]!r}")

    def _groups(self) -> list[Rows | None]:
        """The rows of each combination of keys."""
        table = self.table
        if not self.keys:
            return [None]
        if self.value is not None:
            table.columns[self.value] = table.columns[self.value].rechunk()  # each name's rows are picked from it
        frame = pl.DataFrame({str(key): key_cells(table, key) for key in self.keys})
        for place, key in enumerate(self.keys):
            if key != self._name or not self.long:
                frame = frame.with_columns(comparable(table, key, pl.col(str(key)), frame.columns[:place]))
        groups = frame.with_row_index().group_by(frame.columns, maintain_order=True).agg("index")["index"]
        return list(np.split(groups.explode().to_numpy().astype(np.int64), groups.list.len().cum_sum().to_list()[:-1]))


def _stays_the_same(table: Table, column: int) -> bool:
    cells = table.piece.pooled(("label", column), table.sample(column).unique().head(2))
    table.settle(f"the cells of {table.names[column]!r}", len(cells) > 1, column)
    return len(cells) == 1


def _named_value(table: Table, times: set[int]) -> int | None:
    """The column of values that an option or its heading shows."""
    chosen = [
        column
        for column in table.chosen(table.options.value_columns)
        if table.holds_numbers(column) and not may_be_flags(table.names[column]) and column not in times
    ]
    is_long = table.named(*NAME_COLUMNS) is not None or table.chosen(table.options.key_columns)
    value = chosen[0] if len(chosen) == 1 and is_long else table.named(*_VALUE_COLUMNS)
    typed = [column for column, name in enumerate(table.names) if _TYPED_VALUE.fullmatch(loose(name))]
    if value in typed and typed[1:]:
        by_type = [table.text(column).replace("NULL", None).alias(str(column)) for column in (value, *typed)]
        table.columns[value] = pl.select(pl.coalesce(by_type)).to_series()
        for column in set(typed) - {value}:
            table.names[column] = ""
    return value


def _no_time(table: Table, where: TimeColumn, row: int) -> InputError:
    columns = where.columns
    cells = [table.text(column)[row] for column in columns]
    if None in cells:
        return table.error(row, columns[cells.index(None)], "the row has values but no time. Fill it in, or delete it")
    return table.error(row, where.column, f"{' '.join(cells)!r:.60} is not a date and time such as 2027-01-31 18:30:00")
