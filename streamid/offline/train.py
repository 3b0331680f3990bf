"""History into `state_dir`, so that the daemon starts out trained."""

from streamid.config import Config
from streamid.engine.clock import ClockState
from streamid.engine.engine import CLOCK_STATE, Engine, one_blas_thread
from streamid.engine.soft_sensor import Checkpoint
from streamid.engine.times import NEVER
from streamid.errors import RunError
from streamid.offline.backtest import Backtest, Progress, run_backtest
from streamid.offline.tables import History
from streamid.store.store import Store, WriteFailed


def train(config: Config, history: History, progress: Progress | None = None) -> Backtest:
    """The history is run on its own, so that no later lab colours its scores, and then joined to what is stored."""
    with Store.writing(config.state_dir) as store, Store.scratch() as scratch:
        result = run_backtest(config, history, progress, scratch)
        try:
            result.engine.save()
            scratch.commit()
            for name, model in result.engine.models.items():
                stored = store.state(name, "checkpoint", Checkpoint) or Checkpoint()
                store.absorb(scratch, name, its_state=stored.next_tick < model.next_tick)
            if (store.state(*CLOCK_STATE, ClockState) or ClockState(NEVER)).time < result.engine.clock.time:
                store.save_state(*CLOCK_STATE, result.engine.clock.state())
            with one_blas_thread():
                # A result that was stored already is a duplicate, or a correction if the file has changed.
                engine = Engine(result.engine.plant, store)
                engine.receive(history.labs)
                engine.save()
            store.commit()
        except WriteFailed as error:
            raise RunError(str(error)) from None
    return result
