"""Lab results, from the rows of a lab file."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np
import polars as pl

from streamid.config.daemon import Config
from streamid.engine.records import Lab
from streamid.errors import InputError
from streamid.formats.labs import WITHDRAWN_STATUSES
from streamid.formats.spellings import Spellings
from streamid.offline.tables.cells import Cells, read_cells
from streamid.offline.tables.overlaps import require_one_table
from streamid.offline.tables.series import Series
from streamid.offline.tables.sources import no_series
from streamid.offline.tables.table import ID_COLUMNS, Rows, counted, listed, loose
from streamid.offline.tables.timed import Timed
from streamid.values.numbers import reading_value
from streamid.values.samples import is_lab_check
from streamid.values.spelling import Spelling
from streamid.values.times import NEVER, iso

_QUALIFIERS: dict[str | None, Literal["", "<", ">"]] = {None: "", "<": "<", "≤": "<", ">": ">", "≥": ">"}
_QUALIFIER = r"^([<>≤≥])=?\s*"


@dataclass(frozen=True)
class Results:
    """One output's cells in one table."""

    rows: Rows
    cells: Cells
    qualifiers: pl.Series


def read_results(timed: Timed, series: Series, spelling: Spelling) -> Results:
    rows = series.all_rows(len(timed.table))
    text = timed.table.text(series.column, rows)
    qualifiers = text.str.extract(_QUALIFIER)
    bare = text.str.replace(_QUALIFIER, "") if qualifiers.count() else None
    if timed.long and (column := timed.table.named("qualifier")) is not None:
        qualifiers = qualifiers.fill_null(timed.table.text(column, rows).str.extract(_QUALIFIER))
    return Results(rows, read_cells(timed.table, series.column, rows, bare, spelling), qualifiers)


def read_labs(
    config: Config, spellings: Spellings, tables: list[Timed], sensor_tags: set[str], needs_every_output: bool = True
) -> tuple[list[Lab], set[tuple[str, str]]]:
    """The results, and each model and output that the files have a place for."""
    outputs = dict.fromkeys(output for model in config.model.values() for output in model.outputs)
    found = [(timed, timed.find(outputs)) for timed in tables]
    samples = {timed: _Samples(config, timed) for timed, series in found if series}
    labs: list[Lab] = []
    covered = set()
    for name, model in config.model.items():
        for output in model.outputs:
            settings = model.of_output(output)
            holders = [(timed, series[output]) for timed, series in found if output in series]
            if settings.tag in sensor_tags:  # a column that is read as the tag would count twice
                holders = [(timed, series) for timed, series in holders if not timed.find([settings.tag])]
            if not holders and settings.tag is None and needs_every_output:
                if not tables:
                    raise InputError(f"name the file with the lab results for {output!r} with --labs")
                raise no_series("the output", output, tables)
            require_one_table(output, holders)
            for timed, series in holders:
                covered.add((name, output))
                labs += samples[timed].labs(name, output, series, settings.missing, spellings.of_output(name, output))
    return sorted(labs, key=lambda lab: lab.reported_at or 0), covered


class _Samples:
    """What the rows of one table say about their samples."""

    def __init__(self, config: Config, timed: Timed) -> None:
        self.timed = timed
        self.table = timed.table
        # A "sample id" that comes back at every round is the sample point's.
        self.ids = self._texts(*(() if self.table.named(*ID_COLUMNS) in timed.keys else ID_COLUMNS))
        self.batches = [None] * len(self.table) if timed.batch is None else self.table.text(timed.batch).to_list()
        self.revisions = self._texts("revision")
        self.models = self._models(config)
        statuses = [
            "retracted" if reading_value(retract, {}) == 1 else (status or "").lower()
            for status, retract in zip(self._texts("status"), self._texts("retract"), strict=True)
        ]
        self.withdrawn = np.isin(statuses, WITHDRAWN_STATUSES)
        self.retracts = np.isin(statuses, "retracted")
        if self.withdrawn.any():
            self.table.note(f"left out {counted(int(self.withdrawn.sum()), 'row')} whose status withdraws the result")
        for column in {self.table.named(alias) for alias in (*ID_COLUMNS, "samplename", "sample")} - {*timed.keys}:
            if column is not None and (checks := list(filter(is_lab_check, self.table.text(column).drop_nulls()))):
                self.table.note(f"left out {counted(len(checks), 'row')} of the lab's own checks: {listed(checks)}")
                self.withdrawn |= self.table.text(column).is_in(checks).fill_null(False).to_numpy()
        if not timed.has_time_of_day:
            self.table.note("the samples have dates but no time of day, and were taken to be from midnight")
        absent = np.full(len(self.table), NEVER)
        self.starts = timed.times_in(timed.sampled_from) if timed.sampled_from else absent
        self.reports = timed.times_in(timed.reported) if timed.reported else absent

    def _texts(self, *aliases: str) -> list[str | None]:
        column = self.table.named(*aliases)
        return [None] * len(self.table) if column is None else self.table.text(column).to_list()

    def _models(self, config: Config) -> list[str | None]:
        spelling = {loose(name): name for name in config.model} | {name: name for name in config.model}
        models = [cell and spelling.get(cell, spelling.get(loose(cell), cell)) for cell in self._texts("model")]
        if unknown := Counter(name for name in models if name is not None and name not in config.model):
            self.table.note(f"left out {counted(unknown.total(), 'row')} for other models: {listed(list(unknown))}")
        return models

    def labs(self, model: str, output: str, series: Series, missing: list[float], spelling: Spelling) -> list[Lab]:
        results = read_results(self.timed, series, spelling)
        values = results.cells.numbers
        coded = np.isin(values, missing)
        if results.cells.words:
            self.table.note(results.cells.oddities(output) + ", so they give no result")
        if coded.any():
            self.table.note(f"{output!r}: {counted(int(coded.sum()), 'cell')} with its `missing` code")
        if (bad := self.timed.bad(series)) is not None:
            values[bad] = np.nan
        qualifiers = results.qualifiers.to_list()
        labs = [
            Lab(
                model,
                output,
                sample_id=self.ids[row],
                sampled_at=self._sampled(row),
                batch=self.batches[row] or "",
                value=float(values[place]),
                qualifier=_QUALIFIERS[qualifiers[place]],
                sampled_from=self._start(row),
                reported_at=self._report(row),
                revision=self._revision(row),
            )
            for place in np.flatnonzero(np.isfinite(values) & ~coded & ~self.withdrawn[results.rows]).tolist()
            if self.models[row := int(results.rows[place])] in (None, model)
        ]
        if not labs:
            self.table.note(f"{output!r} has no results for the model {model!r}")
        runs = groupby(labs, key=lambda lab: lab.batch)  # an id that comes back later is another batch
        samples = {
            (lab.sample_id or lab.sampled_at or run, lab.revision) for run, (_, own) in enumerate(runs) for lab in own
        }
        if repeats := len(labs) - len(samples):
            self.table.note(
                f"{output!r}: {counted(repeats, 'result')} for a sample that already had one, taken as corrections. "
                "Separate samples need a sample_id each"
            )
        return labs + self._retractions(model, output, results.rows, {lab.sample_id for lab in labs})

    def _retractions(self, model: str, output: str, rows: Rows, known: set[str | None]) -> list[Lab]:
        """A sample whose last row is a retraction loses the result of its earlier rows."""
        last = {self.ids[row]: row for row in rows.tolist() if self.models[row] in (None, model)}
        return [
            Lab(
                model,
                output,
                sample_id,
                self._sampled(row),
                reported_at=self._report(row),
                revision=self._revision(row),
                retract=True,
            )
            for sample_id, row in last.items()
            if sample_id is not None and sample_id in known and self.retracts[row]
        ]

    def _sampled(self, row: int) -> int | None:
        return None if self.timed.is_untimed[row] else int(self.timed.time[row])

    def _report(self, row: int) -> int | None:
        """None where it follows from the end of the row's batch."""
        sampled = int(self.timed.time[row])
        reported = int(self.reports[row])
        where = self.timed.reported
        delay = self.table.options.lab_delay
        if where is not None and reported != NEVER:
            if reported < sampled and not self.timed.is_untimed[row]:
                cause = f"reported at {iso(reported)}, before it was sampled at {iso(sampled)}"
                raise self.table.error(row, where.column, cause)
            return reported
        if delay is not None:
            return None if self.timed.is_untimed[row] else sampled + delay
        remedy = "Say how long after sampling a result is known, as in --lab-delay 40m"
        if where is not None:
            raise self.table.error(row, where.column, f"a result has no report time. {remedy}")
        raise InputError(
            f"{self.table.origin}: no reported_at column. {remedy}; assuming none would flatter every score"
        )

    def _start(self, row: int) -> int | None:
        start = int(self.starts[row])
        where = self.timed.sampled_from
        if where is not None and start > self.timed.time[row]:
            raise self.table.error(row, where.column, "a composite sample starts after its sampling time")
        return None if start == NEVER else start

    def _revision(self, row: int) -> int:
        text = (self.revisions[row] or "0").removesuffix(".0")
        if not text.isdecimal() or len(text) > 9:
            raise self.table.error(row, self.table.named("revision") or 0, f"{text!r:.40} is not a whole number")
        return int(text)
