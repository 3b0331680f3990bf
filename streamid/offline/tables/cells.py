"""The numbers in a column, however they are spelt."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamid.models.contract import Floats
from streamid.offline.tables.findings import Doubt
from streamid.offline.tables.table import Rows, Table, listed
from streamid.values.labels import is_label
from streamid.values.numbers import LARGEST_NUMBER, reading_value
from streamid.values.spelling import (
    DOUBTFUL_NUMBER,
    GROUPING,
    MOST_GRADES,
    OTHER_MARK,
    SPELT_WITH,
    Mark,
    Spelling,
    Written,
    are_strength_classes,
    doubt_about,
    split_number,
)
from streamid.values.units import factor_between, scaled

SURE_MARK = re.compile(r"(?m)^-?(?![1-9]\d{0,2}[.,]\d{3}$)\d+([.,])\d+$")
DOUBTFUL = {mark: DOUBTFUL_NUMBER.replace("[.,]", f"[{mark}]") for mark in OTHER_MARK}
_SURE_SHARE = 0.9  # of the cells with a suffix. With fewer known units, 1.5 A is a grade like its neighbour 1.5 B

T = TypeVar("T")


@dataclass(frozen=True)
class Cells:
    """One series' cells, read."""

    values: Floats  # NaN for an empty cell or a fault, and a label's code for other text
    filled: NDArray[np.bool_]
    labels: dict[float, str]
    words: dict[str, int]  # what was not a number, and how often, the commonest first
    unit: str = ""  # of the numbers, if the cells name one

    @property
    def numbers(self) -> Floats:
        return np.where(is_label(self.values), np.nan, self.values)

    @property
    def is_text(self) -> bool:
        return bool(self.labels) and not np.isfinite(self.numbers).any()

    def oddities(self, name: str) -> str:
        count = sum(self.words.values())
        cells = "cell is not a number" if count == 1 else "cells are not numbers"
        return f"{name!r}: {count:,} {cells} ({listed(list(self.words), 3)})"


@dataclass(frozen=True)
class _Subject:
    """The series whose cells are being read, which may go on in other pieces of the file."""

    table: Table
    column: int
    tag: str

    def pooled(self, what: str, own: Iterable[T]) -> set[T]:
        return self.table.piece.pooled((what, self.column, self.tag), own)

    def settle(self, what: str, answer: object, about: Hashable = None) -> None:
        if self.tag:
            self.table.settle(f"{what} of {self.tag!r}", answer, (self.column, about))

    def shows(self, marks: set[Mark]) -> None:
        self.pooled("marks", marks)
        if len(marks) == 1:
            self.settle("the decimal mark", next(iter(marks)))


def read_cells(
    table: Table,
    column: int,
    rows: Rows | None = None,
    text: pl.Series | None = None,
    spelling: Spelling | None = None,
    tag: str = "",
) -> Cells:
    """`text` stands in for the column's own cells in those rows. `spelling` keeps a series in one unit across files."""
    cells = text if text is not None else table.columns[column] if rows is None else table.columns[column].gather(rows)
    own_unit = ""
    subject = _Subject(table, column, tag)
    if cells.dtype.is_numeric():
        numbers = cells.cast(pl.Float64)
        if table.separator is not None:  # they were parsed as they were read
            subject.shows({"."})
    elif (plain := _plainly(subject, cells := cells.cast(pl.String))) is not None:
        numbers = plain
    else:
        cells = cells.str.strip_chars()
        written = _written(subject, cells)
        numbers = _respelt(subject, rows, cells, written)
        numbers, own_unit = _in_one_unit(subject, cells, numbers, written, spelling or Spelling())
    values = numbers.to_numpy(writable=True)
    filled = cells.is_not_null().to_numpy(writable=True) if cells.has_nulls() else np.ones(len(cells), bool)
    labels: dict[float, str] = {}
    words: dict[str, int] = {}
    if len(odd := np.flatnonzero(filled > (np.abs(values) < LARGEST_NUMBER))):
        texts = cells.gather(odd).cast(pl.String).str.strip_chars()
        counts = dict(texts.alias("text").value_counts().sort("count", "text", descending=[True, False]).iter_rows())
        meaning = {word: np.nan if own_unit and split_number(word) else reading_value(word, labels) for word in counts}
        values[odd] = texts.replace_strict(meaning, return_dtype=pl.Float64).to_numpy()
        filled[odd] = (texts != "").to_numpy()
        words = {word: count for word, count in counts.items() if word and _is_no_number(meaning[word])}
    return Cells(values, filled, labels, words, own_unit)


def _plainly(subject: _Subject, cells: pl.Series) -> pl.Series | None:
    """The usual column: bare numbers whose first few show the decimal mark, and words. None for any other."""
    shown = set(SURE_MARK.findall("\n".join(cells.head(200).drop_nulls())))
    if shown == {","}:
        if cells.str.contains(".", literal=True).any():
            return None
        numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    elif shown == {"."} or not cells.str.contains(DOUBTFUL["."]).any():
        numbers = cells.cast(pl.Float64, strict=False)
    else:
        return None
    if numbers.null_count() > cells.null_count() and cells.filter(numbers.is_null()).str.contains(r"\d").any():
        return None
    subject.shows(shown)
    if not shown and subject.table.piece.count > 1:
        subject.pooled("whole numbers", [_has_three_digits(cells)])
    return numbers


def _marks(cells: pl.Series) -> set[Mark]:
    """The decimal marks without which some cell would be no number."""
    fits = {mark: cells.str.contains(pattern) & cells.str.contains(r"\d") for mark, pattern in SPELT_WITH.items()}
    return {mark for mark, other in OTHER_MARK.items() if (fits[mark] & ~fits[other]).any()}


def _with_point(cells: pl.Series) -> pl.Series:
    """Nearly every cell has at most one mark, and needs no more than a swap."""
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _written(subject: _Subject, cells: pl.Series) -> dict[str, Written]:
    """The other cells that are numbers. A few values with one doubtful suffix, like 42.5 R and 52.5 R, are grades."""
    is_bare = _with_point(cells).is_not_null()
    rest = cells.filter(~is_bare).drop_nulls()
    written = {text: number for text in rest.unique() if (number := split_number(text)) is not None}
    kept = _without_grades(subject, written, rest, has_bare=is_bare.any())
    units = {number.unit for number in kept.values()}
    for unit in {number.unit for number in written.values()}:
        subject.settle("the suffixes", unit in units, unit)
    return kept


def _without_grades(
    subject: _Subject, written: dict[str, Written], rest: pl.Series, has_bare: bool
) -> dict[str, Written]:
    suffixed = {text: number for text, number in written.items() if number.unit}
    count = int(rest.is_in(list(suffixed)).sum())
    sure = [text for text, number in suffixed.items() if number.is_sure]
    if len({number.unit for number in suffixed.values()}) == 1:
        digits = {number.digits for number in suffixed.values()}
        digits |= subject.pooled("digits", sorted(digits)[: MOST_GRADES + 1])
        vary = len(digits) > min(MOST_GRADES, count / 2) and not are_strength_classes(digits)
        if sure or (vary and not has_bare):
            return written
    elif rest.is_in(sure).sum() >= _SURE_SHARE * count or _are_of_one_kind(suffixed.values()):
        units = {suffixed[text].unit for text in sure}
        return {text: number for text, number in written.items() if number.is_sure or _converts(number.unit, units)}
    return {text: number for text, number in written.items() if not number.unit}


def _converts(unit: str, others: Iterable[str]) -> bool:
    return any(factor_between(unit, other) for other in others)


def _are_of_one_kind(numbers: Iterable[Written]) -> bool:
    first, *others = {number.unit for number in numbers}
    return all(factor_between(unit, first) for unit in others)


def _digits(cells: pl.Series, written: dict[str, Written]) -> pl.Series:
    return cells.replace({text: number.digits for text, number in written.items()}) if written else cells


def _respelt(subject: _Subject, rows: Rows | None, cells: pl.Series, written: dict[str, Written]) -> pl.Series:
    cells = _digits(cells, written)
    numbers = _with_point(cells)
    if len(rest := (numbers.is_null() & cells.is_not_null()).arg_true()):
        for mark, pattern in SPELT_WITH.items():
            fitting = rest.filter(cells.gather(rest).str.contains(pattern))
            numbers.scatter(fitting, _spelt_with(mark, cells.gather(fitting)))
    if len(doubtful := cells.str.contains(DOUBTFUL_NUMBER).arg_true()):
        decimal = _decimal_mark(subject, cells, cells.gather(doubtful))
        if decimal is None:
            remedy = "Name the decimal mark with --decimal point or --decimal comma"
            first = doubtful[0] if rows is None else rows[doubtful[0]]
            raise subject.table.error(first, subject.column, f"{doubt_about(cells[doubtful[0]])}. {remedy}", Doubt)
        subject.settle("the decimal mark", decimal)
        numbers.scatter(doubtful, _spelt_with(decimal, cells.gather(doubtful)))
    elif subject.table.piece.count > 1:
        subject.shows(_marks(cells.drop_nulls().head(1000)))
    return numbers


def _spelt_with(mark: Mark, cells: pl.Series) -> pl.Series:
    return _with_point(cells.str.replace_all(GROUPING[mark], ""))


def _in_one_unit(
    subject: _Subject, cells: pl.Series, numbers: pl.Series, written: dict[str, Written], spelling: Spelling
) -> tuple[pl.Series, str]:
    """In the series' unit, or else the smallest of the commonest kind. A number of another kind becomes null."""
    unit_of = {text: number.unit for text, number in written.items() if number.unit}
    if not unit_of:
        return numbers, ""
    table = subject.table
    column = subject.column
    units = cells.replace_strict(unit_of, default=None, return_dtype=pl.String).alias("unit")
    found = units.drop_nulls().value_counts().sort("count", "unit", descending=[True, False])["unit"].to_list()
    if "K" in found and (numbers.filter(units.is_null()).abs() > 0).any():
        found.remove("K")  # beside bare numbers, it may as well be a display's thousands
    wanted = ""
    if found:
        sizes = {
            unit: size
            for unit in [*found, *sorted(subject.pooled("units", found))]
            if (size := factor_between(unit, found[0]))
        }
        smallest = min(sizes, key=sizes.__getitem__)
        subject.settle("the unit", smallest)
        wanted = spelling.settle(smallest)
    factors = {unit: factor for unit in found if (factor := factor_between(unit, wanted))}
    for unit, factor in factors.items():
        if factor != 1:
            places = (units == unit).arg_true()
            numbers.scatter(places, [scaled(number, factor) for number in numbers.gather(places)])
            table.note(f"{table.names[column]!r}: its units differ, so {unit} was converted to {wanted}")
    if len(foreign := (~units.is_in(list(factors))).arg_true()):
        numbers.scatter(foreign, None)
        others = listed(units.gather(foreign).unique(maintain_order=True).to_list())
        table.note(f"{table.names[column]!r}: its units differ, and the numbers in {others} were left out")
    return numbers, wanted


def _decimal_mark(subject: _Subject, cells: pl.Series, doubtful: pl.Series) -> Mark | None:
    """What the column's other cells show; failing that, the option, or the other columns."""
    table = subject.table
    only_points = not doubtful.str.contains(",", literal=True).any()
    marks = _marks(cells.drop_nulls().head(1000)) or _marks(cells)
    elsewhere = subject.pooled("marks", marks)
    marks = marks or elsewhere
    if len(marks) != 1 and table.options.decimal:
        return table.options.decimal
    if not marks:
        sample = pl.concat([table.sample(column) for column in range(len(table.names))])
        numbers = {text: number for text in sample.unique() if (number := split_number(text)) and number.is_sure}
        marks = table.piece.pooled("marks", _marks(_digits(sample, numbers)))
    if table.separator is None and marks == {"."} and not only_points:
        return table.options.decimal  # a workbook's true numbers say nothing about text typed beside them
    if len(marks) == 1:
        return marks.pop()
    # 987 beside 1.234 looks like thousands. Without that sign, or in a comma-separated file, a point is a point.
    whole_numbers = any(subject.pooled("whole numbers", [_has_three_digits(cells)]))
    if table.separator != "," and not table.piece.has_heard_all:
        return None
    return "." if only_points and (table.separator == "," or not (marks or whole_numbers)) else None


def _has_three_digits(cells: pl.Series) -> bool:
    return cells.str.contains(r"^[-+]?\d{3}$").any()


def _is_no_number(value: float) -> bool:
    return bool(np.isnan(value) or is_label(value))
