"""What files hold, before there is a config to say what is wanted."""

from dataclasses import dataclass, field

import numpy as np

from streamid.engine.records import Times
from streamid.models.contract import Floats
from streamid.offline.tables.cells import Cells, read_cells
from streamid.offline.tables.labs import read_results
from streamid.offline.tables.overlaps import require_one_table
from streamid.offline.tables.series import Series
from streamid.offline.tables.table import loose
from streamid.offline.tables.timed import Timed
from streamid.values.spelling import MOST_GRADES, Spelling


@dataclass
class Profile:
    """One tag or lab quantity, over all the files that have it."""

    name: str
    places: list[tuple[Timed, Series]] = field(default_factory=list)
    unit: str = ""
    count: int = 0  # of values
    step: int | None = None  # the usual time between them
    span: int = 0
    flaw: str | None = None  # why it would be of no use
    is_text: bool = False
    code: float | None = None  # a likely missing-value code
    models: list[str | None] = field(default_factory=list)  # those that its rows name


def profiles(tables: list[Timed], as_labs: bool) -> list[Profile]:
    found: dict[str, Profile] = {}
    for timed in tables:
        measured = [(series.name, series) for series in timed.measured()]
        own = {name for name, _ in measured}
        elsewhere = {loose(name): name for name in found if name not in own}
        for name, series in measured:
            key = name if name in found else elsewhere.get(loose(name), name)
            found.setdefault(key, Profile(key)).places.append((timed, series))
    for profile in found.values():
        _measure(profile, as_labs)
    return list(found.values())


def _measure(profile: Profile, as_labs: bool) -> None:
    if len({timed for timed, _ in profile.places}) < len(profile.places):
        profile.flaw = "two columns have this name"
        return
    spelling = Spelling()
    parts: list[Cells] = []
    stamps: list[Times] = []
    for timed, series in profile.places:
        table = timed.table
        rows = slice(None) if series.rows is None else series.rows
        if as_labs:
            cells = read_results(timed, series, spelling).cells
        else:
            cells = read_cells(table, series.column, series.rows, spelling=spelling)
        if (bad := timed.bad(series)) is not None:
            cells.values[bad] = np.nan
        if cells.words and not cells.is_text:
            table.note(cells.oddities(profile.name))
        parts.append(cells)
        stamps.append(timed.time[rows][~np.isnan(cells.values)])
        profile.unit = cells.unit or profile.unit or timed.unit(series)
        if as_labs and (column := table.named("model")) is not None:
            named = table.text(column, series.rows).filter(np.isfinite(cells.numbers))
            profile.models += named.unique(maintain_order=True).to_list()
        elif as_labs:
            profile.models.append(None)
    numbers = np.concatenate([cells.numbers for cells in parts])
    numbers = numbers[np.isfinite(numbers)]
    labels = {code for cells in parts for code in cells.labels}
    times = np.sort(np.concatenate(stamps))
    profile.is_text = bool(labels) and 10 * len(numbers) < len(times)
    profile.count = len(times) if profile.is_text else len(numbers)
    if len(gaps := (gaps := np.diff(times))[gaps > 0]):
        profile.step = int(np.median(gaps))
        profile.span = int(times[-1] - times[0])
    if not profile.count:
        profile.flaw = "empty"
    elif profile.is_text:
        is_grade = not as_labs and not len(numbers) and 1 < len(labels) <= MOST_GRADES
        profile.flaw = None if is_grade else "constant" if len(labels) == 1 and not as_labs else "text"
    elif numbers.min() == numbers.max() and not (as_labs and len(numbers) == 1):
        profile.flaw = "constant"
    elif profile.name == "#" or _counts_rows(numbers):
        profile.flaw = "a row counter"
    else:
        profile.code = _missing_code(numbers)
    if profile.flaw is None:
        require_one_table(profile.name, profile.places)


def _counts_rows(numbers: Floats) -> bool:
    return bool(len(numbers) > 9 and (np.abs(np.diff(numbers)) == 1).all() and np.ptp(numbers) == len(numbers) - 1)


def _missing_code(numbers: Floats) -> float | None:
    """A whole number at one end, far from the rest: negative, all nines, or the top of a 16-bit register."""
    for code in (float(numbers.min()), float(numbers.max())):
        typical = set(f"{abs(code):.0f}") == {"9"} and abs(code) >= 999
        typical = typical or abs(code) in (32767, 32768, 65535)
        if not code.is_integer() or not (typical or (code < 0 and (numbers == code).sum() > 1)):
            continue
        away = np.unique(np.abs(numbers[numbers != code] - code))
        nearest = away[:11]
        if len(away) > 2 and away[0] > 10 * np.diff(nearest).mean() and away[0] > 0.1 * (np.median(away) - away[0]):
            return code
    return None
