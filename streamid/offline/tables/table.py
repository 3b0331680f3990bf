"""A table of cells, and how its columns are found by name."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamid.errors import InputError
from streamid.offline.tables.findings import Piece

Rows = NDArray[np.int64]
ID_COLUMNS = ("sampleid", "sampleno", "sampleno.", "samplenumber")
_NUMBER = re.compile(r"[<>≤≥($€£]?=? ?[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?(%| \S+)?")


@dataclass(frozen=True)
class TableOptions:
    """What settles an ambiguous file. A file that speaks for itself is read its own way."""

    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None  # of text files that are not Unicode
    sheets: tuple[str, ...] = ()
    time_columns: tuple[str, ...] = ()
    key_columns: tuple[str, ...] = ()  # each combination of their cells is a series
    value_columns: tuple[str, ...] = ()
    quality_columns: tuple[str, ...] = ()
    ignored_columns: tuple[str, ...] = ()
    good_quality: tuple[str, ...] = ()  # the flags that mean good
    lab_delay: int | None = None  # microseconds from sampling to report, where a file does not say
    # What the config settles, loosely spelt. The reader fills these in.
    tags: frozenset[str] = frozenset()  # and outputs
    stamp_tags: frozenset[str] = frozenset()  # those whose values are times
    batch_columns: tuple[str, ...] = ()  # under which a lab file may name batches


@dataclass
class Table:
    """Headings and the cells below them, with what is known of their place in the file."""

    origin: str  # the file, and the sheet if it has several
    names: list[str]  # trimmed; they may be empty or repeat
    columns: list[pl.Series]  # text, except for Parquet's numbers and stamps, and a large file's plain decimals
    lines: Rows  # each row's number as an editor or a spreadsheet shows it
    options: TableOptions
    separator: str | None = None  # None unless it is a text file
    units: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # shared with the tables that are cut from it
    title: str = ""  # what stands above it
    zone: str = ""  # the line above it that names its time zone
    is_part: bool = False  # of a file or a sheet that holds several tables
    groups: dict[int, str] = field(default_factory=dict)  # what stands above each heading
    untimed_lines: Rows | None = None  # whose sampling time is a stand-in, since they name their batch instead
    piece: Piece = field(default_factory=Piece)

    def __len__(self) -> int:
        return len(self.lines)

    def keep(self, rows: Rows | NDArray[np.bool_]) -> None:
        if rows.dtype == bool:
            if rows.all():
                return
            rows = np.flatnonzero(rows)
        self.columns = [column.gather(rows) for column in self.columns]
        self.lines = self.lines[rows]

    def select(self, columns: Sequence[int]) -> "Table":
        return replace(
            self,
            names=[self.names[column] for column in columns],
            columns=[self.columns[column] for column in columns],
            units={new: self.units[old] for new, old in enumerate(columns) if old in self.units},
            groups={new: self.groups[old] for new, old in enumerate(columns) if old in self.groups},
        )

    def without_cells(self) -> "Table":
        return replace(self, columns=[column.clear() for column in self.columns], lines=self.lines[:0].copy())

    def full_names(self) -> list[str]:
        """A heading that repeats takes its group's name, as `COD` does under `Inlet` and under `Outlet`."""
        counts = Counter(self.names)
        names = []
        group = ""
        for column, name in enumerate(self.names):
            group = self.groups.get(column, group)
            names.append(f"{group}.{name}" if counts[name] > 1 and group and len(self.groups) > 1 else name)
        return names

    def filled_rows(self) -> NDArray[np.bool_]:
        return np.any([self.text(column).is_not_null().to_numpy() for column in range(len(self.names))], axis=0)

    def numbers(self, column: int, rows: Rows | None = None) -> pl.Series:
        """A rough reading, for judging a layout. `cells` has the exact one."""
        digits = self.text(column, rows).str.replace(",", ".", literal=True).str.extract(r"^[<>]? ?([-+]?\d*\.?\d+)")
        return digits.cast(pl.Float64, strict=False)

    def holds_numbers(self, column: int) -> bool:
        filled = [cell for cell in self.columns[column].head(10).to_list() if cell is not None]
        if filled and all(_NUMBER.fullmatch(str(cell)) for cell in filled):  # the usual column, at little cost
            return True
        sample = self.sample(column).to_list()
        return 4 * sum(bool(_NUMBER.fullmatch(cell)) for cell in sample) > len(sample)

    def chosen(self, option: Sequence[str]) -> list[int]:
        """The columns that an option names."""
        names = set(map(loose, option))
        return [column for column, name in enumerate(self.names) if loose(name) in names] if names else []

    def text(self, column: int, rows: Rows | None = None) -> pl.Series:
        """Trimmed cells; an empty one is null."""
        cells = self.columns[column] if rows is None else self.columns[column].gather(rows)
        return cells.cast(pl.String).str.strip_chars().replace("", None)

    def sample(self, column: int) -> pl.Series:
        """Some filled cells from all over a column."""
        filled = self.columns[column].drop_nulls()
        cells = filled.gather_every(len(filled) // 200 + 1).cast(pl.String).str.strip_chars()
        return cells.filter(cells != "")

    def named(self, *aliases: str) -> int | None:
        """The column that goes by the first of these loosely spelt names."""
        keys = [loose(name).replace(" ", "") for name in self.names]
        return next((keys.index(alias) for alias in aliases if alias in keys), None)

    def note(self, text: str) -> None:
        self.notes.append(f"{self.origin}: {text}")

    def error(self, row: int, column: int, cause: str, kind: type[InputError] = InputError) -> InputError:
        name = repr(self.names[column]) if self.names[column] else column + 1
        return kind(f"{self.origin}, row {self.lines[row]}, column {name}: {cause}")

    def settle(self, what: str, answer: object, about: Hashable = None) -> None:
        """All pieces of a file must give the same answer."""
        if self.piece.differs((what, about), answer) and not self.piece.findings.contradiction:
            rows = f"rows {self.lines.min():,} to {self.lines.max():,}"
            self.piece.findings.contradiction = f"{self.origin}: {rows} differ from the others in {what}"


def loose(name: str) -> str:
    """A name without its letter case, spacing and the characters that an output's name cannot hold."""
    return re.sub(r"[\s_/+#]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def match_names(wanted: Collection[str], names: Sequence[str], origin: str) -> dict[str, list[int]]:
    """Where each wanted name stands in `names`: as it is spelt, or else loosely."""
    exact: dict[str, list[int]] = {}
    similar: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        if name not in wanted:
            similar.setdefault(loose(name), []).append(position)
    found = {name: places for name in wanted if (places := exact.get(name) or similar.get(loose(name)))}
    taken: dict[int, str] = {}
    for name, places in found.items():
        if taken.setdefault(places[0], name) != name:
            raise InputError(f"{origin}: {names[places[0]]!r} could be {taken[places[0]]!r} or {name!r}. Rename it")
    return found


def not_found(what: str, name: str, names: Sequence[str], origins: Sequence[str]) -> InputError:
    spelling = {loose(known): known for known in names if known}
    if close := difflib.get_close_matches(loose(name), spelling, n=1):
        hint = f"Did you mean {spelling[close[0]]!r}?"
    else:
        hint = f"There is {listed(list(spelling.values()), 12) or 'no other column'}"
    return InputError(f"{', '.join(origins)}: no column or rows for {what} {name!r}. {hint}")


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:80]) for name in names[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
