"""What the process does around the loop."""

import gc
import tomllib
import weakref

from streamid.config.loading import build_config
from streamid.live.daemon import Daemon
from streamid.live.service import _restoring
from streamid.store.store import Store
from tests.bench import MODEL


def test_a_reload_frees_the_models_that_it_replaces(tmp_path):
    config = build_config(tomllib.loads(MODEL) | {"state_dir": str(tmp_path)})
    with Store.scratch() as store:
        with _restoring():
            daemon = Daemon(config, store)
        old = weakref.ref(daemon.engine.models["m"]._model)
        with _restoring():
            daemon.reload(config.model_copy(update={"keep": 2 * config.keep}))
    gc.unfreeze()
    assert old() is None and gc.isenabled()
