"""History into `state_dir`, whether or not a daemon is running on it.

The files are first replayed here, apart from the state, so that the slow work holds up no tick. The outcome is a
parcel (`store/parcel.py`), which whoever holds the state's lock takes in: the daemon, or else this process.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec

from streamid.config.daemon import Config
from streamid.config.plant import ModelSpec
from streamid.config.settings import model_settings
from streamid.engine.archive import Result
from streamid.engine.backfill import RELATIONS, TUNINGS, copy_states
from streamid.engine.batches.courses import course_state
from streamid.engine.engine import Engine, one_blas_thread
from streamid.engine.labs.shifting import shifted
from streamid.engine.model import Checkpoint
from streamid.engine.records import Lab
from streamid.errors import RunError
from streamid.offline.backtest import Backtest, Progress, run_backtest
from streamid.offline.tables import Recording
from streamid.offline.tables.spool import period_of
from streamid.store.chronicle import Chronicle
from streamid.store.database import FILE_NAME, InUse, is_up_to_date
from streamid.store.parcel import MANIFEST, Manifest, Summary, Unpacking
from streamid.store.store import Store
from streamid.store.tray import Tray
from streamid.values.times import FOREVER, NEVER

POLL_SECONDS = 0.1
COMMIT_SECONDS = 1.0


def train(
    config: Config,
    history: Recording,
    files: list[str],
    progress: Progress | None = None,
    on_handed_in: Callable[[], None] = lambda: None,
    jobs: int = 1,
) -> tuple[Backtest | None, Summary]:
    """Returns the replay, if there were readings, and what became of the results."""
    parcel = Store.scratch()  # left open: the replay reads its shelved results from there when it is scored
    replay = _pack(parcel, config, history, files, progress, jobs)
    summary = _deliver(parcel, config, on_handed_in)
    if summary.error:
        raise RunError(summary.error)
    return replay, summary


def _pack(
    parcel: Store, config: Config, history: Recording, files: list[str], progress: Progress | None, jobs: int
) -> Backtest | None:
    period = period_of(history.readings)
    stored_labs: list[Lab] = []
    with Store.reading(config.state_dir) if (config.state_dir / FILE_NAME).exists() else Store.scratch() as store:
        results = {name: _results_at_stake(store, name, spec, history) for name, spec in config.model.items()}
        for name, spec in config.model.items():
            stored_labs += _prepare_replay(parcel, store, name, spec, results[name], *period) if period else []
    labs = _named_as_stored(history.labs, results, config)
    replay = None
    if period is not None:
        in_order = sorted([*stored_labs, *labs], key=lambda lab: lab.reported_at or 0)
        replay = run_backtest(config, replace(history, labs=in_order), progress, parcel, jobs)
        replay.engine.save()
        for page in replay.issued.parts():
            parcel.record.add(page)
            parcel.commit()
        labs = _without_shelved_batches(labs, parcel, config)
        labs += _pending_from_tags(parcel, config)
    settings = {name: model_settings(config, name) for name in config.model}
    parcel.save_state(*MANIFEST, Manifest(files, settings, labs, period, history.units))
    parcel.commit()
    return replay


def _results_at_stake(store: Store, name: str, spec: ModelSpec, history: Recording) -> list[Result]:
    """The active results, and the shelved ones that the files may bear on. Years of others stay on the disk."""
    results = [result for result in store.results(name, with_shelved=False) if result.output in spec.outputs]
    for output in spec.outputs:
        labs = [shifted(lab, spec) for lab in history.labs if (lab.model, lab.output) == (name, output)]
        periods = [period] if (period := period_of(history.readings)) else []
        if not period and any(lab.sampled_at is None for lab in labs):  # they name batches, of any age
            periods = [(NEVER, FOREVER)]
        outside = {lab.taken for lab in labs if not any(start <= lab.taken <= end for start, end in periods)}
        for start, end in sorted([*periods, *((taken, taken) for taken in outside)]):
            results += reversed(store.shelved_results(name, output, start, end, None))
    return results


def _prepare_replay(
    parcel: Store, store: Store, name: str, spec: ModelSpec, results: list[Result], start: int, end: int
) -> list[Lab]:
    """Gives the replay what the model knew at `start`. Returns the stored labs that it must hear on its way."""
    is_known = [0 < r.applied == len(r.versions) and r.has_forecast and r.lab.due < start for r in results]
    known = [r for r, is_so in zip(results, is_known, strict=True) if is_so and store.window(name, r) is not None]
    copy_knowledge(parcel, store, name, spec, known, start)
    copied = set(map(id, known))
    return [lab for r in results if id(r) not in copied and r.stated.taken <= end for lab in r.versions]


def copy_knowledge(parcel: Store, store: Store, name: str, spec: ModelSpec, results: list[Result], start: int) -> None:
    """Gives a fresh store these results, the tunings, and the readings that a forecast at `start` needs."""
    for result in results:
        parcel.save_result(name, result)
        if (window := store.window(name, result)) is not None:
            parcel.save_window(name, result, window)
    if results:
        courses = {course_state(result.place.start) for result in results if result.place}
        copy_states(name, (*TUNINGS, RELATIONS, *courses), store, parcel)
    for block in store.blocks(name, start - spec.depth * spec.every, start):
        parcel.save_block(name, block, forget_before=NEVER)
    stored = store.state(name, "checkpoint", Checkpoint) or Checkpoint()
    parcel.save_state(name, "checkpoint", Checkpoint(labels=stored.labels, lab_copies=stored.lab_copies))
    parcel.commit()


def _named_as_stored(labs: list[Lab], results: dict[str, list[Result]], config: Config) -> list[Lab]:
    """A sample that has an id only in the file, or only in the state, must not count twice."""
    ids_by_time: dict[tuple, list[str | None]] = {}
    known = set()
    for name, own in results.items():
        for result in own:
            stated = result.stated
            lab_time = stated.sampled_at
            if lab_time is not None and stated.has_true_time:  # the file has it by the lab's clock
                lab_time -= config.model[name].of_output(result.output).lab_shift
            ids_by_time.setdefault((name, result.output, lab_time or stated.batch), []).append(result.lab.sample_id)
            known.add((name, result.output, result.lab.sample_id))
    ids_in_files: dict[tuple, set[str | None]] = {}
    for lab in labs:
        ids_in_files.setdefault((lab.model, lab.output, lab.sampled_at or lab.batch), set()).add(lab.sample_id)

    def named(lab: Lab) -> Lab:
        key = (lab.model, lab.output, lab.sampled_at or lab.batch)
        stored = ids_by_time.get(key, [])
        if len(stored) != 1 or len(ids_in_files[key]) > 1:  # such as two analyses of one sample
            return lab
        is_unknown_id = stored == [None] and (lab.model, lab.output, lab.sample_id) not in known
        return msgspec.structs.replace(lab, sample_id=stored[0]) if lab.sample_id is None or is_unknown_id else lab

    return [named(lab) for lab in labs]


def _without_shelved_batches(labs: list[Lab], parcel: Store, config: Config) -> list[Lab]:
    """The replay has tied these to their batches, which the model would no longer find."""
    tied = {
        (name, lab.output, lab.reported_at, lab.value)
        for name, spec in config.model.items()
        for result in (parcel.results(name) if spec.batch else ())
        for lab in result.versions
        if result.shelved is not None and lab.batch_end is not None
    }
    return [lab for lab in labs if (lab.model, lab.output, lab.reported_at, lab.value) not in tied]


def _pending_from_tags(parcel: Store, config: Config) -> list[Lab]:
    return [
        lab
        for name, spec in config.model.items()
        for result in parcel.results(name)
        if spec.of_output(result.output).tag is not None
        for lab in result.versions[result.applied :]
    ]


def _deliver(parcel: Store, config: Config, on_handed_in: Callable[[], None]) -> Summary:
    tray = Tray(config.state_dir)
    handed_in: Path | None = None
    while True:
        if handed_in is not None and (summary := tray.collect_answer(handed_in)) is not None:
            return summary
        with ExitStack() as stack:
            try:
                store = stack.enter_context(Store.writing(config.state_dir))
            except InUse:
                pass
            else:  # no daemon is running, or it has stopped meanwhile
                summary = _unpack_here(parcel, store, config)
                if handed_in is not None:
                    handed_in.unlink(missing_ok=True)
                return summary
        if handed_in is None:
            if not is_up_to_date(config.state_dir / FILE_NAME):
                raise RunError("an older streamid is running on this state_dir. Restart it with this one, or stop it")
            handed_in = tray.hand_in(parcel)
            on_handed_in()
        time.sleep(POLL_SECONDS)


def _unpack_here(parcel: Store, store: Store, config: Config) -> Summary:
    unpacking = Unpacking(parcel, store, config)
    unpacking.take_over_if_newer()
    now = time.time_ns() // 1000
    with one_blas_thread():
        engine = Engine(config.model_copy(update={"clock": "data"}), store)
        logged_at = now if config.clock == "wall" or engine.clock.time == NEVER else engine.clock.time
        chronicle = Chronicle(store, config, engine)
        chronicle.catch_up(logged_at)
        committed = time.monotonic()
        for receipts in unpacking.steps(engine, chronicle, is_live=False):
            chronicle.note_receipts(receipts)
            if time.monotonic() > committed + COMMIT_SECONDS:
                engine.save()
                store.commit()
                committed = time.monotonic()
        chronicle.catch_up(logged_at)
        engine.save()
    store.commit()
    while store.record.tidy(config, min(engine.clock.time, logged_at)):
        pass
    return unpacking.summary
