"""The ledger as rows, for people."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, astuple

from streamid.engine.archive import Result
from streamid.engine.labs.ledger import identity_of
from streamid.engine.records import Lab
from streamid.store.changes import Change, GainChange
from streamid.store.database import FILE_NAME
from streamid.store.store import Store
from streamid.store.units import stored_units
from streamid.values.times import iso

Row = list[str | float | None]
_RESULT_COLUMNS = (
    "model output sample_id sampled_at value status qualifier sampled_from reported_at revision forecast reason "
    "entered_by comment accepted_by acceptance_comment forecast_origin batch"
).split()
_VERSION_COLUMNS = (
    "model output sample_id sampled_at value qualifier sampled_from reported_at revision action entered_by comment"
).split()
_CHANGE_COLUMNS = "time model model_id previous_id cause output input gain_before gain_after".split()


def result_rows(stores: list[Store]) -> Iterator[Row]:
    """A row per result, as it stands."""
    yield [*_RESULT_COLUMNS]
    for model, result in _results(stores):
        lab = result.lab
        stated = result.stated
        forecast = result.forecast.value
        acceptance = result.acceptances[-1] if result.accepted and result.acceptances else None
        cells = _cells(model, result, stated) | {
            "status": result.status,
            "reported_at": _stamp(lab.reported_at),
            "revision": lab.revision,
            "forecast": None if math.isnan(forecast) else forecast,
            "forecast_origin": "" if math.isnan(forecast) else result.forecast.origin,
            "reason": result.reason,
            "batch": result.place.batch if result.place else stated.batch,
            "entered_by": lab.entered_by,
            "comment": lab.comment,
            "accepted_by": acceptance.entered_by if acceptance else "",
            "acceptance_comment": acceptance.comment if acceptance else "",
        }
        yield [cells[column] for column in _RESULT_COLUMNS]


def version_rows(stores: list[Store]) -> Iterator[Row]:
    """A row for each thing that was said about a result, in the order of reporting."""
    yield [*_VERSION_COLUMNS]
    for model, result in _results(stores):
        labs = [*result.versions, *result.outranked, *result.acceptances]
        for lab in sorted(labs, key=lambda lab: lab.reported_at or 0):
            cells = _cells(model, result, lab) | {"action": _action(lab, result)}
            yield [cells[column] for column in _VERSION_COLUMNS]


def _results(stores: list[Store]) -> Iterator[tuple[str, Result]]:
    """One at a time, since years of them take gigabytes. Of a result that is in several stores, the last counts."""
    for place, store in enumerate(stores):
        for model in store.models():
            later = [other for other in stores[place + 1 :] if model in other.models()]
            for result in store.results(model):
                if not any(other.result(model, result.output, result.identity) for other in later):
                    yield model, result


def _cells(model: str, result: Result, lab: Lab) -> dict[str, Any]:
    times = {name: _stamp(getattr(lab, name)) for name in ("sampled_at", "sampled_from", "reported_at")}
    return asdict(lab) | times | {"model": model, "output": result.output}


def _action(lab: Lab, result: Result) -> str:
    if lab in result.outranked:
        return "outranked"
    if lab.retract or lab.accept:
        return "retracted" if lab.retract else "accepted"
    return "reported" if lab is result.versions[0] else "corrected"


def rejected_rows(stores: list[Store]) -> Iterator[Row]:
    yield ["model", "received_at", "reason", "payload"]
    for store in stores:
        for model, received_at, reason, payload in store.rejected():
            yield [model, iso(received_at), reason, payload.decode(errors="replace")]


def stored_sample(folders: list[Path], model: str, outputs: list[str], sample_id: str) -> Lab | None:
    """One of its results. None if there is no such sample, or no state on this machine."""
    identity = identity_of(Lab(model, "", sample_id))
    with open_stores(_readable(folders)) as stores:
        results = (store.result(model, output, identity) for store in stores for output in outputs)
        return next((result.stated for result in results if result and result.stated.sampled_at is not None), None)


def units(folders: list[Path]) -> dict[str, str]:
    """Those that values first came in. Empty if there is no state on this machine."""
    with open_stores(_readable(folders)) as stores:
        return {name: unit for store in stores for name, unit in stored_units(store).items()}


def changes(folders: list[Path]) -> list[Change]:
    """Oldest first. A model that was moved has its entries in two folders."""
    with open_stores(folders) as stores:
        found = {repr(change): change for store in stores for change in reversed(store.changes())}
    return sorted(found.values(), key=lambda change: change.time) if len(stores) > 1 else list(found.values())


def change_rows(logged: list[Change]) -> list[Row]:
    """A row per gain, and one for a change that has none."""
    rows: list[Row] = [[*_CHANGE_COLUMNS]]
    for change in logged:
        entry: Row = [iso(change.time), change.model, change.model_id, change.previous_id, "; ".join(change.causes)]
        rows += [[*entry, *astuple(gain)] for gain in change.gains or [GainChange("", "", None, None)]]
    return rows


@contextmanager
def open_stores(folders: list[Path]) -> Iterator[list[Store]]:
    """Those that exist. If none does, the first is named in the error."""
    with ExitStack() as stack:
        existing = [folder for folder in folders if (folder / FILE_NAME).exists()]
        yield [stack.enter_context(Store.reading(folder)) for folder in existing or folders[:1]]


def _readable(folders: list[Path]) -> list[Path]:
    return [folder for folder in folders if os.access(folder / FILE_NAME, os.R_OK)]


def _stamp(time: int | None) -> str | None:
    return None if time is None else iso(time)
