"""Which column of times goes with which values, where a table has several."""

import re
from dataclasses import replace
from itertools import pairwise

from streamid.errors import InputError
from streamid.offline.tables.stamps import REPORTED, TimeColumn, is_time_name, time_columns
from streamid.offline.tables.table import Table, listed, loose

SAMPLED_FROM = re.compile(r"sampl\w* ?(from|start)")
_SAMPLED = re.compile(r"sampl|collect|taken|drawn")
_CLERICAL = re.compile(r"receiv|analy[sz](is|ed)|modif|creat|updat|enter|insert|server|login|due\b|expir")
_TIME_WORDS = {"time", "timestamp", "stamp", "ts", "date", "datetime", "updated", "zeit"}
_NO_EPOCH = (7e9, 1e11)  # centuries ahead in seconds, and before 1974 in milliseconds


def says(table: Table, where: TimeColumn, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(loose(table.names[each])) for each in where.columns)


def _leading(table: Table, found: list[TimeColumn]) -> list[TimeColumn]:
    """Those that may say when a value was measured or sampled."""
    rest = [where for where in found if not says(table, where, SAMPLED_FROM) and not says(table, where, REPORTED)]

    def is_aside(where: TimeColumn) -> bool:
        if where.column in table.chosen(table.options.time_columns):
            return False
        if says(table, where, _CLERICAL) or loose(table.names[where.column]) in table.options.stamp_tags:
            return True
        return where.numeric and table.numbers(where.column).head(100).is_between(*_NO_EPOCH).any()

    return [where for where in rest if len(rest) == 1 or not is_aside(where)] or rest


def sampling_times(table: Table) -> list[TimeColumn]:
    return _leading(table, time_columns(table))


def main_time(table: Table, found: list[TimeColumn]) -> TimeColumn:
    """When a row was measured or sampled. Among several columns of stamps, only a name can tell."""
    titles = {where: loose(table.names[where.column]) for where in found}
    rest = _leading(table, found)
    chosen = [where for where in found if where.column in table.chosen(table.options.time_columns)]
    plain = [where for where in rest if is_time_name(titles[where]) and not says(table, where, _SAMPLED)]
    sampled = [where for where in rest if says(table, where, _SAMPLED)]
    exact = [where for where in sampled if titles[where] == "sampled at"]
    if any(where.numeric for where in plain) or (not sampled and len(_starts(table, rest)) > 1):
        plain = []
    for candidates in (chosen, exact, rest, plain, [] if plain else sampled):
        if len(candidates) == 1:
            return candidates[0]
    names = [table.names[where.column] for where in rest or found]
    if not rest:
        raise InputError(f"{table.origin}: {listed(names)} is not when a sample was taken. Add a sampled_at column")
    remedy = "Name the one to use with --time-column"
    if len(set(names)) < len(names) or not all(names) or chosen:
        remedy = "Give each a heading of its own, and name one with --time-column"
    elif len(_starts(table, rest)) > 1:
        remedy += ", or name each if the values to its right are its own"
    places = ", ".join(repr(table.names[where.column] or f"column {where.column + 1}") for where in rest)
    raise InputError(f"{table.origin}: {places} all hold times. {remedy}")


def side_by_side(table: Table) -> list[tuple[Table, list[TimeColumn]]]:
    """The table, or its parts if they have times of their own. Each comes with its columns of times."""
    found = time_columns(table)
    leading = _leading(table, found)
    parts = _parts(table, leading, {column for where in found for column in where.columns}) if found[1:] else []
    table.settle("the tables that stand side by side", parts if parts[1:] else [])
    if len(parts) < 2:
        return [(table, found)] if found else []
    table.note(f"read as {len(parts)} tables side by side, each with its own times")
    tables = [_part(table, columns) for columns in parts]
    return [(part, found) for part in tables if (found := time_columns(part))]


def require_one_clock(table: Table, main: TimeColumn) -> None:
    """`Power_ts` beside `Power` must not pass for a tag, while `Power` takes another column's time."""
    words = [set(re.findall(r"\w+", loose(name))) for name in table.names]
    settled = [*main.columns, *table.chosen(table.options.value_columns)]
    for column, name in enumerate(table.names):
        own = words[column] - _TIME_WORDS
        if not own or own == words[column] or column in settled or REPORTED.search(loose(name)):
            continue
        value = next((each for each, its in enumerate(words) if own <= its and not its & _TIME_WORDS), None)
        if value is not None and loose(name) not in table.options.tags and _like_times(table, column, main):
            raise InputError(
                f"{table.origin}: {name!r} may hold the times of {table.names[value]!r}. If it does, add --time-column "
                f"{table.names[main.column]!r} --time-column {name!r}; each needs its own dates. "
                f"If not, add --value-column {name!r}"
            )


def _like_times(table: Table, column: int, main: TimeColumn) -> bool:
    numbers = table.numbers(column).drop_nulls().head(1)
    like_main = main.numeric and (numbers / table.numbers(main.column).drop_nulls()[0]).is_between(0.99, 1.01).any()
    return like_main or table.sample(column).head(1).str.contains(r"\d:\d\d|^1\d{9}(\d{3})*(\.\d*)?$").any()


def _starts(table: Table, times: list[TimeColumn]) -> list[int]:
    """The first column of each time that has numbers to its right, before the next."""
    edges = [*sorted(min(where.columns) for where in times), len(table.names)]
    taken = {column for where in times for column in where.columns}
    return [
        start
        for start, end in pairwise(edges)
        if any(column not in taken and table.holds_numbers(column) for column in range(start, end))
    ]


def _parts(table: Table, leading: list[TimeColumn], taken: set[int]) -> list[list[int]]:
    """The columns of each part; no parts unless the headings, the layout or the options show them."""
    if len(leading) < 2:
        return []
    width = len(table.names)
    titles = [loose(name) for name in table.names]
    blank = [column for column in range(width) if not titles[column] and not len(table.sample(column))]
    values = [column for column in range(width) if column not in taken and column not in blank]
    chosen = [where for where in leading if where.column in table.chosen(table.options.time_columns)]
    if len(chosen) > 1:
        leading = chosen
    times = sorted(where.column for where in leading)
    filled = [column for column in range(width) if column not in blank]
    by_heading = [[*where.columns, *_named_after(titles, where.column, times, values)] for where in leading]
    layouts = [
        _cut(filled, blank),
        _cut(filled, [column for column in filled if titles[column] == titles[filled[0]]]),
        by_heading if sorted(column for part in by_heading for column in part) == filled else [],
    ]
    alike = len({re.sub(r"[\W\d]", "", titles[column]) for column in times}) == 1
    in_pairs = len(values) == len(leading) and all(map(table.holds_numbers, values))
    if alike or in_pairs or len(chosen) > 1 or all(len(part) > 1 for part in by_heading[1:]):
        layouts.append(_cut(filled, sorted(min(where.columns) for where in leading)[1:]))
        layouts.append(_cut(filled, sorted(max(where.columns) + 1 for where in leading)))
    for parts in layouts:
        one_time_each = all(sum(column in times for column in part) == 1 for part in parts)
        if len(parts) > 1 and one_time_each and all(set(part) & set(values) for part in parts):
            return parts
    return []


def _named_after(titles: list[str], time: int, times: list[int], values: list[int]) -> list[int]:
    """`Power Time` goes with `Power` and `Power ValueY`: they have the words that the other times lack."""
    words = {column: set(re.findall(r"\w+", titles[column])) for column in (*times, *values)}
    own = words[time] - set.intersection(*(words[column] for column in times))
    return [column for column in values if own and own <= words[column]]


def _cut(columns: list[int], edges: list[int]) -> list[list[int]]:
    parts = ([column for column in columns if start <= column < end] for start, end in pairwise([0, *edges, 10**9]))
    return [part for part in parts if part]


def _part(table: Table, columns: list[int]) -> Table:
    part = replace(table.select(columns), piece=replace(table.piece, columns=tuple(columns)))
    times = {column for where in time_columns(part) for column in where.columns}
    values = [column for column in range(len(columns)) if column not in times]
    heading = part.names[min(times, default=0)]
    if len(values) == 1 and not part.names[values[0]] and not is_time_name(heading):  # the name is above the stamps
        part.names[values[0]] = heading
        part.names[min(times, default=0)] = ""
    title = next((table.groups[column] for column in columns if column in table.groups), "")
    part = replace(part, is_part=True, title=title or re.sub(r"(?i)[ _.]*(time ?stamp|date|time)[ _.]*", "", heading))
    part.keep(part.filled_rows())
    return part
