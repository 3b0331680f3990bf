"""Which of a file's first rows names the columns, and which rows around the data are not data."""

import re
import unicodedata

import numpy as np
import polars as pl

from streamid.errors import InputError
from streamid.offline.tables.stamps import CLOCK, STAMP, is_time_name
from streamid.offline.tables.table import Table, counted

HEAD_ROWS = 200
SURELY_DATA = 30  # rows of stamps or numbers, after which no header is looked for
MOST_UNIT_ROWS = 4
MOST_SUMMARY_ROWS = 10

_NUMBER = re.compile(r"[<>]?[-+−]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?%?")
_MOMENT = re.compile(f"{STAMP}|{re.sub(r'[?]P<[a-z]+>', '', CLOCK)}", re.IGNORECASE)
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
    best, best_score, rows_of_data = None, (0, False, 0, False), 0
    for position, cells in enumerate(filled):
        words = {cell for cell in cells if not _NUMBER.fullmatch(cell)}
        stamped = any(map(_MOMENT.fullmatch, words))
        has_time = not stamped and any(map(is_time_name, words))
        if has_time or (not stamped and 2 * sum(cell in words for cell in cells) >= len(cells)):
            above_a_row = position + 1 == len(rows) or bool(filled[position + 1])
            names = len(set(cells) if has_time else words)
            score = (min(names, width), has_time, names, above_a_row)
            if words and score > best_score:
                best, best_score, rows_of_data = position, score, 0
        elif (rows_of_data := rows_of_data + 1) == SURELY_DATA:
            break
    # Words far down, under rows of numbers that are as wide, are data in a file that has no header.
    if best is not None and not best_score[1] and any(_is_data(cells, len(filled[best])) for cells in filled[:best]):
        return None
    return best


def _is_data(cells: list[str], width: int) -> bool:
    return len(cells) >= width and bool(_NUMBER.fullmatch(cells[0]) or _MOMENT.fullmatch(cells[0]))


def no_header(origin: str) -> InputError:
    return InputError(f"{origin}: none of the first {HEAD_ROWS} rows names the columns. Add a header row")


def drop_other_rows(table: Table) -> None:
    """Leaves the data: no blank rows, repeated headers, units below the header or totals at the end."""
    first = table.text(0).fill_null("")
    keep = ~_rows_like(table, first, [""] * len(table.names)) & ~_rows_like(table, first, table.names)
    rows = np.flatnonzero(keep)
    for row in rows[:MOST_UNIT_ROWS]:
        cells = _cells(table, row)
        if any(cell != "1" and (_NUMBER.fullmatch(cell) or _MOMENT.fullmatch(cell)) for cell in cells.values()):
            break
        if set(cells.values()) == {"1"} or _starts_with_digit(cells):
            break
        keep[row] = False
        table.units = table.units or {column: tidy(cell).strip("[]()") for column, cell in cells.items()}
        table.note(f"row {table.lines[row]} holds no numbers, and was taken for units")
    totals = 0
    for row in rows[-MOST_SUMMARY_ROWS:][::-1]:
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


def _rows_like(table: Table, first: pl.Series, cells: list[str]) -> np.ndarray:
    """Each column is looked at only in the rows that still match, which after the first are few."""
    like = (first == cells[0]).to_numpy(writable=True)
    for column in range(1, len(cells)):
        if not len(rows := np.flatnonzero(like)):
            break
        like[rows] = (table.text(column, rows).fill_null("") == cells[column]).to_numpy()
    return like
