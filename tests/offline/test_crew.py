"""Several processes change nothing."""

import tomllib

from msgspec.structs import replace

from streamid.config.loading import build_config
from streamid.offline import crew
from streamid.offline.backtest import run_backtest
from streamid.offline.tables import History
from streamid.store.store import Store
from tests.bench import MODEL, Bench, Plant, at, lab

TEXT = (
    MODEL + '[model.n]\ninputs = ["feed", "speed"]\noutputs = ["y"]\nevery = "2m"\nmemory = "4m"\noutput.y.max = 99\n'
)
CONFIG = build_config(tomllib.loads(TEXT))
PLANT = Plant(600)
LABS = [replace(each, model=name) for each in PLANT.labs() for name in "mn"]


def history(first, last, labs):
    return History(Bench(TEXT).readings(PLANT.rows(first, last)), labs, [])


def written(result, folder):
    folder.mkdir()
    result.write_forecasts(folder / "forecasts.csv")
    result.write_scores(folder / "scores.json")
    result.write_report(folder / "report.html")
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_two_processes_go_on_from_a_store_as_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(crew, "WORKER_COST", 0.0)
    corrections = [replace(lab(100, 52.0, reported=595), model=name) for name in "mn"]
    later = history(300, 600, [*LABS[58:], *corrections, replace(lab(591, 1000.0, reported=596), model="n")])
    assert len(crew.share_out(CONFIG, (at(300), at(600)), later.labs, 2)) == 2
    found = []
    for jobs in (1, 2):
        with Store.scratch() as store:
            run_backtest(CONFIG, history(0, 300, LABS[:58]), store=store).engine.save()
            result = run_backtest(CONFIG, later, store=store, jobs=jobs)
            assert len(result.rejected) == 1
            found.append((written(result, tmp_path / str(jobs)), [repr(list(store.results(name))) for name in "mn"]))
    assert found[0] == found[1]


def test_a_small_job_starts_no_process_and_a_large_one_is_shared_evenly():
    assert crew.share_out(CONFIG, (at(0), at(600)), LABS, 8) == [["m", "n"]]
    assert crew.share_out(CONFIG, (at(0), at(1_000_000)), LABS, 8) == [["m"], ["n"]]
