"""The columns that tell one series from another: a name, a device, a sample point, a unit, a QC code.

Every column is put to one test: what would a split by it do to the series found so far? `_Split` measures that, and
`_judge` weighs it. A heading only tips the balance.
"""

import re
import unicodedata
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from streamid.engine.records import Times
from streamid.errors import InputError
from streamid.offline.tables.findings import NotInPieces
from streamid.offline.tables.header import tidy
from streamid.offline.tables.table import ID_COLUMNS, Rows, Table, listed, loose
from streamid.values.samples import NUMBERING, PLACES, is_qc_code

NAME_COLUMNS = (
    *("tag", "tagname", "tagpath", "tagid", "varname", "output", "analyte", "analytename", "parameter", "param"),
    *("parametername", "component", "componentname", "property", "analysis", "test", "testname", "point", "pointname"),
    *("item", "variable", "signal", "sensor", "metric", "field", "name", "path", "valueid", "tagindex"),
    *("messgrösse", "merkmal", "paramètre", "parámetro", "параметр", "показатель"),
)
_UNIT = re.compile(r"\w* ?(units?|uom|einheit|unité|unidad)( of measure\w*)?|ед\.? ?изм\w*\.?")
_KEY = re.compile(
    rf"(sampl\w+|meas\w+|test)? ?({PLACES}|measurement|qc|{'|'.join(NAME_COLUMNS)}) ?({NUMBERING}|name|type)?"
    r"|sample type"
)
_REMARK = re.compile(
    r"\b(by|anal[yi]st\w*|opera[td]\w*|tech\w*|chemist|user|who|initials|signed|approver|reviewer|shift|crew|reason"
    r"|comments?|remarks?|notes?|qualifier|replicate|version|(week)?day|marker"
    r"|bemerkung|kommentar|prüfer|bearbeiter|laborant|schicht|turno|лаборант|смена)\b"
)
_STATE = re.compile(r"\b(grade|recipe|batch|lot|method|instrument|mode|state|status|step|valve|charge|sorte)\b")
_VERDICT = r"(?i)^(pass(ed)?|fail(ed)?|n?ok|(in|on|off|out of)[ -]spec|n\.?[ad]\.?|n/a|-+)$"
_NEVER_KEY = re.compile(r"hour|minute|m?s(ec(ond)?s?)?|milli\w*|(time|utc) ?(zone|offset)|tz|retract|revision|model")
_OF_A_SAMPLE = re.compile(r"name|test|analysis|item")  # such a column may hold a new name in every row

MOST_NUMBERED = 100  # different numbers in a sample of a key; more are measurements
SHARED_STAMPS = 0.25  # the share of rows with an earlier row's stamp that corrections and clock changes stay below
APART = 3  # a jump between two series, in typical steps within one
NEARLY_ALL = 0.9
SPARSEST_GRID = 1 / 3  # the share of stamps at which the average device reports
SHORTEST_CAMPAIGN = 8  # rows, for which a grade stays on average
IN_TURN = 0.6  # changes per row with a rarer cell; two devices that report at random make about 1
SELDOM = 0.01  # changes per row, below which a wide table's text is not looked into
FEW_CORRECTIONS = 3
ROWS_JUDGED = 20_000
FEW_CELLS = 5  # of a key in one piece of a file. With more, the piece itself shows the key


class _Split:
    """What a further key would do. `frame` has each row's `time`, its `series` so far, and its `cell`."""

    def __init__(self, table: Table, frame: pl.DataFrame, values: list[int]) -> None:
        self._table = table
        self._values = values
        self._in_file_order = frame
        self._frame = frame.with_row_index("row").sort("time", maintain_order=True)
        sizes = frame.group_by("series", "cell").len()
        self.rows = len(frame)
        self.is_full = not frame["cell"].has_nulls()
        self.cells = sizes["cell"].drop_nulls().unique()
        self.series = len(sizes)
        self.added = self.series - sizes["series"].n_unique()
        self.stamps = frame.n_unique(["series", "time"])
        self.parted = frame.n_unique(["series", "time", "cell"]) - self.stamps  # rows that no longer share a stamp
        self.changes = _changes(self._frame)
        self.rarer = self.rows - int(sizes.group_by("series").agg(pl.col("len").max())["len"].sum())

    @property
    def shares_stamps(self) -> bool:
        return self.parted >= max(2, SHARED_STAMPS * self.rows)

    @property
    def fills_a_grid(self) -> bool:
        """A measurement in whole numbers also parts rows that share a stamp, but not all, and not into few series."""
        rows_in_grid = self.series * self.stamps / (self.series - self.added)
        return self.parted >= NEARLY_ALL * (self.rows - self.stamps) and self.rows >= SPARSEST_GRID * rows_in_grid

    @property
    def takes_turns(self) -> bool:
        """Its cells come back, as batch numbers do not, and sooner than a grade does."""
        return self.changes > self.added and SHORTEST_CAMPAIGN * self.changes >= 2 * self.rarer

    @property
    def alternates(self) -> bool:
        """A cell seldom stays for more than a row or two, which no state of a plant does."""
        return self.changes > max(2, self.added, IN_TURN * self.rarer)

    @cached_property
    def rotates(self) -> bool:
        """Its cells come round in a fixed order."""
        cell = pl.col("cell").fill_null("")
        again = (cell == cell.shift(cell.n_unique())).over("series")
        return self.alternates and (self._frame.select(again.mean()).item() or 0) > NEARLY_ALL

    @property
    def has_own_clocks(self) -> bool:
        """The file is sorted by it before time, or each cell has its own place in a round, as polled devices do."""
        if _changes(self._in_file_order) == self.added < self.changes:
            return True
        waits = self._frame.with_columns(wait=pl.col("time").diff().over("series"))
        usual = waits.group_by("cell").agg(pl.col("wait").median())["wait"].drop_nulls().to_numpy()
        return self.rotates and bool(usual.max() > 2 * usual.min())

    @cached_property
    def is_apart(self) -> bool:
        head = self._frame.head(ROWS_JUDGED)
        return any(values_jump(head, self._table.numbers(each, head["row"].to_numpy())) for each in self._values)


def find_keys(
    table: Table, time: Times, name: int | None, values: list[int], others: list[int], has_tags: bool
) -> list[int]:
    """Among `name` and `others`, to split `values`. With `has_tags`, a column that is no key is a tag."""
    keys = [column for column in dict.fromkeys([name, *table.chosen(table.options.key_columns)]) if column is not None]
    keys += sorted(set().union(*table.piece.shown("keys").values()) - set(keys))
    if has_tags and (np.diff(time) > 0).all():  # the usual wide file, whose first rows tell enough
        if table.piece.number:
            return keys
        others = [column for column in others if is_key_name(table.names[column]) or _may_take_turns(table, column)]
        time = time[:ROWS_JUDGED]
    elif keys:
        others = [column for column in others if _varies_within(table.columns[keys[0]], table.columns[column])]
    others = [column for column in others if column not in keys and _may_be_key(table, column)]
    if not others:
        return keys
    rows = np.arange(len(time))
    series = pl.Series(np.zeros(len(rows), np.uint64))
    for column in (*keys, table.named("model")):
        series = series if column is None else _within(series, key_cells(table, column, rows))
    cells = {column: key_cells(table, column, rows) for column in others}

    def likeliest_first(column: int) -> tuple[bool, ...]:
        title = loose(table.names[column])
        is_aside = bool(_REMARK.search(title) or _STATE.search(title))
        return is_aside, is_unit_name(title), not is_key_name(title), table.holds_numbers(column)

    others.sort(key=lambda column: (likeliest_first(column), cells[column].n_unique()))
    while True:  # each key that is found changes what the other columns would add
        doubtful = []
        for column in (column for column in others if column not in keys and _varies_within(series, cells[column])):
            frame = pl.DataFrame({"time": time, "series": series, "cell": cells[column]})
            frame = frame.with_columns(comparable(table, column, pl.col("cell"), ["series"]))
            measured = [each for each in values if each not in (*keys, column)]
            verdict = _judge(table, column, _Split(table, frame, measured), column in values, has_tags)
            if verdict == "key" and measured:
                keys.append(column)
                series = _within(series, frame["cell"])
                break
            if verdict == "doubt" and measured:
                doubtful.append(column)
        else:
            if not doubtful:
                return keys
            title = table.names[doubtful[0]]
            found = cells[doubtful[0]].drop_nulls().unique().sort().to_list()
            raise InputError(
                f"{table.origin}: {title!r} ({listed(found, 3)}) may tell separate series apart. If it does, add "
                f"--key-column {title!r}. If not, add {'--value-column' if has_tags else '--ignore-column'} {title!r}"
            )


def require_no_key_between_pieces(table: Table, span: tuple[int, int], series: set[object], columns: list[int]) -> None:
    """A file that is sorted by a key may have one cell of it in each piece. Pieces then tell of the same time twice."""
    start, end = span
    spans = table.piece.show("span and series", (span, series))
    rivals = [
        number
        for number, ((its_start, its_end), its_series) in spans.items()
        if max(start, its_start) < min(end, its_end) and series & its_series
    ]
    for column in (column for column in columns if not table.columns[column].has_nulls()):
        own = set(table.sample(column).unique().head(FEW_CELLS + 1))
        shown = table.piece.show(("few cells", column), own if len(own) <= FEW_CELLS else set())
        is_apart = any(shown.get(number) and own.isdisjoint(shown[number]) for number in rivals)
        if is_apart and shown[table.piece.number] and _may_be_key(table, column):
            title = table.names[column]
            raise NotInPieces(f"{table.origin}: it may be sorted by {title!r}, and need --key-column {title!r}")


def _judge(
    table: Table, column: int, split: _Split, is_measured: bool, has_tags: bool
) -> Literal["key", "doubt"] | None:
    """A column that `is_measured` holds numbers where numbers are values, so it takes more to make it a key."""
    title = loose(table.names[column])
    is_wanted = title in table.options.tags
    is_text = not table.holds_numbers(column)
    names_rows = split.series > split.rows / 2 + 1 or split.series == split.rows
    is_named = is_key_name(title) and not (names_rows and _OF_A_SAMPLE.search(title))
    if not split.added or (is_wanted and not has_tags):
        return None
    if is_named and (not has_tags or split.shares_stamps) and not (is_measured and names_rows and not split.parted):
        return "key"
    if is_text and _in_config_names(table, split.cells):
        return "key"
    if column == table.named(*ID_COLUMNS) and split.stamps + split.parted < 2 * split.series:
        return None
    marks_checks = not has_tags and not names_rows and any(map(is_qc_code, split.cells))
    if _REMARK.search(title) or _STATE.search(title):
        many_corrections = split.shares_stamps and split.parted > FEW_CORRECTIONS and not names_rows
        is_mixed = _STATE.search(title) and split.is_full and (split.parted or split.rotates) and split.is_apart
        return "doubt" if many_corrections or is_mixed or (marks_checks and split.parted) else None
    if names_rows:  # samples have numbers, and sample points that each occur once have names
        has_names = split.is_full and not has_tags and not split.cells.str.contains(r"\d").any()
        return "doubt" if has_names else None
    if marks_checks or (split.shares_stamps and (is_text or split.fills_a_grid)):
        return "key"
    if is_wanted or (has_tags and not split.is_full):
        return None
    if is_named and split.takes_turns and (is_text or split.rotates or split.is_apart):
        return "key"
    is_numbered = is_named or bool(re.search(rf"(\b({NUMBERING})|id)$", title))
    if split.has_own_clocks or (split.rotates and (is_numbered or not is_measured or split.is_apart)):
        return "key" if not is_measured and split.is_apart else "doubt"
    if is_measured:  # a setpoint also takes turns, and the values jump with it
        in_doubt = is_numbered and split.takes_turns and split.is_apart
    elif has_tags:  # so does a grade, but slowly
        in_doubt = (split.alternates or is_named) and split.is_apart
    else:  # the column would not be read at all, so little is lost by asking
        is_short = split.rows <= 2 * SHORTEST_CAMPAIGN and split.is_full and is_text
        in_rounds = split.takes_turns and (is_text or is_numbered) and split.is_full and 4 * split.rarer >= split.rows
        in_doubt = split.parted > 0 or in_rounds or ((split.takes_turns or is_short) and split.is_apart)
    return "doubt" if in_doubt else None


def is_key_name(name: str) -> bool:
    return bool(_KEY.fullmatch(loose(name)) or is_unit_name(name))


def is_unit_name(name: str) -> bool:
    return bool(_UNIT.fullmatch(loose(name)))


def is_place_name(name: str) -> bool:
    """It says where something was measured, so the heading of the values says what."""
    squeezed = loose(name).replace(" ", "")
    return squeezed in ID_COLUMNS or (is_key_name(name) and not squeezed.startswith(NAME_COLUMNS))


def comparable(table: Table, column: int, cells: pl.Expr, within: list[str]) -> pl.Expr:
    """Letter case makes no other key, and a unit that was left blank is not another unit."""
    cells = cells.str.to_lowercase()
    return cells.forward_fill().backward_fill().over(within) if within and is_unit_name(table.names[column]) else cells


def key_cells(table: Table, column: int, rows: Rows | None = None) -> pl.Series:
    """Cells that only look alike, as with a no-break space, take the first one's spelling."""
    cells = table.text(column, rows)
    if table.columns[column].dtype.is_float():
        return cells.str.strip_suffix(".0")
    first: dict[str, str] = {}
    spellings = cells.unique(maintain_order=True).drop_nulls()
    same = {cell: first.setdefault(tidy(unicodedata.normalize("NFKC", cell)), tidy(cell)) for cell in spellings}
    changed = {cell: spelling or None for cell, spelling in same.items() if cell != spelling}
    return cells.replace(changed) if changed else cells


def _within(series: pl.Series, cells: pl.Series) -> pl.Series:
    return pl.DataFrame({"series": series, "cell": cells}).hash_rows()


def _varies_within(series: pl.Series, cells: pl.Series) -> bool:
    return pl.LazyFrame({"series": series, "cell": cells}).unique().collect()["series"].is_duplicated().any()


def _changes(frame: pl.DataFrame) -> int:
    cell = pl.col("cell").fill_null("")
    return int(frame.select((cell != cell.shift()).over("series").sum()).item())


def _may_take_turns(table: Table, column: int) -> bool:
    cells = table.columns[column].head(1000)
    if cells.n_unique() > min(MOST_NUMBERED, len(cells) / 2 + 1):
        return False
    return len(cells.rle()) > len(cells) * (1 / 2 if table.holds_numbers(column) else SELDOM)


def _may_be_key(table: Table, column: int) -> bool:
    if _NEVER_KEY.fullmatch(loose(table.names[column])) or column in table.chosen(table.options.value_columns):
        return False
    sample = table.sample(column)
    if not table.holds_numbers(column):
        return not sample.str.contains(_VERDICT).all()
    few = sample.n_unique() <= MOST_NUMBERED or is_key_name(table.names[column])
    return few and sample.str.contains(r"^\d+(\.0)?$").all()


def _in_config_names(table: Table, cells: pl.Series) -> bool:
    """A config that names `Effluent.COD` shows the key of a file that is too short to show it."""
    names = table.options.tags - set(map(loose, table.names))
    parts = {part for name in names for part in name.split(".")[:-1]}
    return bool(parts) and any(loose(cell).split(".")[0] in parts for cell in cells)


def values_jump(frame: pl.DataFrame, values: pl.Series) -> bool:
    """Whether, in some `series`, values move much further where `cell` changes than between rows with the same one."""
    value = pl.col("value")
    cell = pl.col("cell").fill_null("")
    moves = frame.with_columns(value=values).drop_nulls("value")
    moves = moves.with_columns(
        step=value.diff().abs().over("series", "cell"),
        jump=pl.when(cell != cell.shift()).then(value.diff().abs()).over("series"),
    )
    step = pl.col("step").mean()
    far = (pl.col("jump").median() > APART * step) & (step > 0)
    return moves.group_by("series").agg(far=far)["far"].any()
