"""Which of a file's first rows names the columns, and which rows around the data are not data."""

import re
import unicodedata
from dataclasses import replace
from itertools import dropwhile, takewhile
from operator import not_

import numpy as np
import polars as pl

from streamid.errors import InputError
from streamid.offline.tables.stamps import CLOCK, STAMP, is_time_name
from streamid.offline.tables.table import Rows, Table, counted

HEAD_ROWS = 200
SURELY_DATA = 30  # rows of stamps or numbers, after which no header is looked for
MOST_UNIT_ROWS = 4
MOST_SUMMARY_ROWS = 10

_NUMBER = re.compile(r"[<>]?[-+−]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?%?")
_MOMENT = re.compile(f"{STAMP}|{re.sub(r'[?]P<[a-z]+>', '', CLOCK)}", re.IGNORECASE)
# A number or a stamp, roughly: this one is tried on whole columns.
_DATA = r"^ *([<>]?[-+−]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?$|\d{1,4}[-/. ]\w+[-/. ]\d|\d\d?:\d\d)|\d{4},? \d\d?:\d\d"
_ZONE_LINE = re.compile(r"(?i)time ?zone|zeitzone|utc offset|\btimes (are|in)\b")
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum(me)?|average|avg|mean|median|min(imum)?|max(imum)?|count|st(an)?d(ard)?\.? ?dev\w*"
    r"|gesamt|mittelwert|moyenne|promedio|итого|всего|среднее|合计)[.:]?",
    re.IGNORECASE,
)


def tidy(name: str) -> str:
    """One line, without what cannot be seen."""
    return "".join(filter(str.isprintable, " ".join(unicodedata.normalize("NFC", name).split())))


def find_header(rows: list[list[str]]) -> int | None:
    """The row with the most names. Titles, export details, group names and units all have fewer, or lose the tie."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    # The commas in a title make no names beyond the width of the data.
    stamped_rows = [row for row, cells in zip(rows, filled, strict=True) if any(map(_MOMENT.fullmatch, cells[:3]))]
    width = max(map(len, rows[rows.index(stamped_rows[0]) :] if stamped_rows else rows), default=0)
    best = None
    best_score = (0, False, 0, False)
    rows_of_data = 0
    stamped_below = 0
    for position, cells in enumerate(filled):
        words = {cell for cell in cells if not _NUMBER.fullmatch(cell)}
        stamped = any(map(_MOMENT.fullmatch, words))
        has_time = not stamped and any(map(is_time_name, words))
        if has_time or (not stamped and 2 * sum(cell in words for cell in cells) >= len(cells)):
            above_a_row = position + 1 == len(rows) or bool(filled[position + 1])
            names = len(set(cells) if has_time else words)
            if has_time and len(times := list(filter(is_time_name, cells))) > len(set(times)):
                names = len(cells)  # tables side by side repeat their headings
            score = (min(names, width), has_time, names, above_a_row)
            if words and score > best_score:
                best = position
                best_score = score
                rows_of_data = 0
                stamped_below = 0
            continue
        if best is not None and stamped and len(words) < len(cells):
            stamped_below += 1
        if stamped_below > (0 if best_score[1] else 1):
            break  # a wider header further down is another table's
        if (rows_of_data := rows_of_data + 1) == SURELY_DATA:
            break
    # Words far down, under rows of numbers that are as wide, are data in a file that has no header.
    if best is not None and not best_score[1] and any(_is_data(cells, len(filled[best])) for cells in filled[:best]):
        return None
    return best


def _is_data(cells: list[str], width: int) -> bool:
    return len(cells) >= width and bool(_NUMBER.fullmatch(cells[0]) or _MOMENT.fullmatch(cells[0]))


def no_header(origin: str) -> InputError:
    return InputError(f"{origin}: none of the first {HEAD_ROWS} rows names the columns. Add a header row")


def headed(table: Table, above: list[list[str]]) -> list[Table]:
    """The tables that stand one below the other, each with only its data. `above` is what precedes the header."""
    lines = [{column: tidy(cell) for column, cell in enumerate(row) if cell.strip()} for row in above]
    table.groups = next(filter(None, reversed(lines)), {})
    table.title = _title(list(takewhile(bool, dropwhile(not_, reversed(lines))))[::-1])
    details = (" ".join(line.values()) for line in lines)
    table.zone = next(
        (text for text in details if _ZONE_LINE.search(text)),
        "",
    )
    wordy = _wordy_rows(table)
    tables = []
    start = 0
    for first, row in _further_headers(table, wordy):
        tables.append(_section(table, start, first, wordy))
        title = _title([_cells(table, each) for each in range(first, row)])
        names = [tidy(_cells(table, row).get(column, "")) for column in range(len(table.names))]
        table = replace(table, names=names, title=title, groups={})
        start = row + 1
    tables.append(_section(table, start, len(table), wordy))
    return [replace(each, is_part=len(tables) > 1) for each in tables]


def _title(lines: list[dict[int, str]]) -> str:
    """From the lines right above a header, the first of which may be `[Reactor 1]` or `Tag:,FI101`."""
    return list(lines[0].values())[-1].strip("[]") if lines and len(lines[0]) <= 2 else ""


def _wordy_rows(table: Table) -> Rows:
    """Those with no number and no stamp. Each column is looked at only in the rows still left, which soon are few."""
    rows = np.arange(len(table))
    for cells in table.columns:
        if not len(rows):
            break
        left = cells if len(rows) == len(table) else cells.gather(rows)
        rows = rows[~left.cast(pl.String).str.contains(_DATA).fill_null(False).to_numpy()]
    return rows


def _further_headers(table: Table, wordy: Rows) -> list[tuple[int, int]]:
    """Each one's first row of titles, and its own. The same header again, with no title, only continues the table."""
    found: list[tuple[int, int]] = []
    if not len(wordy):
        return found
    names = {column: name for column, name in enumerate(table.names) if name}
    widths = sum(table.text(column, wordy).is_not_null().to_numpy() for column in range(len(table.names)))
    titles = set(wordy[widths > 0].tolist())
    data_before = -1 if table.piece.number else 0  # the rows of data above the last header
    for place in np.flatnonzero(widths > 1):
        first = row = int(wordy[place])
        cells = {column: tidy(cell) for column, cell in _cells(table, row).items()}
        is_header = any(map(is_time_name, cells.values())) or cells.get(0, "") == table.names[0] != ""
        if not is_header or row - place == data_before:
            continue
        while first - 1 in titles:
            first -= 1
        if cells != names or first < row:
            found.append((first, row))
            names = cells
            data_before = row - int(place)
    return found


def _section(table: Table, start: int, end: int, wordy: Rows) -> Table:
    section = replace(table, columns=[column[start:end] for column in table.columns], lines=table.lines[start:end])
    _drop_other_rows(section, wordy[(wordy >= start) & (wordy < end)] - start)
    return section


def _drop_other_rows(table: Table, wordy: Rows) -> None:
    """Leaves the data: no blank rows, repeated headers, units below the header or totals at the end."""
    keep = np.ones(len(table), bool)
    keep[_rows_like(table, wordy, [""] * len(table.names))] = False
    numbered = any(re.search(_DATA, name) for name in table.names)
    keep[_rows_like(table, np.arange(len(table)) if numbered else wordy, table.names)] = False
    rows = np.flatnonzero(keep)
    stamped = []  # rows that are headings only if another follows: a query's start may stand beside the units
    for row in rows[: 0 if table.piece.number else MOST_UNIT_ROWS]:
        cells = _cells(table, row)
        words = {column: cell for column, cell in cells.items() if not _MOMENT.fullmatch(cell)}
        if any(cell != "1" and _NUMBER.fullmatch(cell) for cell in words.values()):
            break
        if set(words.values()) == {"1"} or _starts_with_digit(words):
            break
        if len(words) > 1 and not any(map(table.holds_numbers, words)):  # units stand over numbers
            break
        stamped.append(row)
        if len(words) < len(cells):
            continue
        for heading in stamped:
            keep[heading] = False
            units = {column: tidy(cell).strip("[]()") for column, cell in _cells(table, heading).items()}
            table.units = table.units or units
            table.note(f"row {table.lines[heading]} holds no numbers, and was taken for units")
        stamped = []
    table.units = table.piece.show("units", table.units)[0]
    totals = 0
    for row in rows[-MOST_SUMMARY_ROWS:][::-1] if table.piece.number == table.piece.count - 1 else ():
        texts = [cell for cell in _cells(table, row).values() if not _NUMBER.fullmatch(cell) or cell.count(".") > 1]
        if not any(map(_SUMMARY.fullmatch, texts)) or any(map(_MOMENT.fullmatch, texts)):
            break
        keep[row] = False
        totals += 1
    if totals:
        table.note(f"left out {counted(totals, 'row')} of totals at the end")
    table.keep(keep)


def _starts_with_digit(cells: dict[int, str]) -> bool:
    """A mistyped stamp or number must be reported as one. "1/min" is a unit."""
    return any(cell[:2].isdecimal() for cell in cells.values())


def _cells(table: Table, row: int) -> dict[int, str]:
    texts = ("" if (cell := column[int(row)]) is None else str(cell).strip() for column in table.columns)
    return {column: text for column, text in enumerate(texts) if text}


def _rows_like(table: Table, rows: Rows, cells: list[str]) -> Rows:
    for column, cell in enumerate(cells):
        if len(rows):
            rows = rows[(table.text(column, rows).fill_null("") == cell).to_numpy()]
    return rows
