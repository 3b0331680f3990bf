"""Old results that the model no longer needs."""

import numpy as np
import pytest
from msgspec.structs import replace

from streamid.engine.labs import shelf
from streamid.engine.labs.shelf import MOST_ACTIVE, NEWEST_KEPT, OLDER_KEPT
from streamid.engine.records import Lab
from streamid.models.batches.candidate import SCHEDULE as BATCH_SCHEDULE
from streamid.models.gp.model import SCHEDULE, SCHEDULE_FOR_MANY
from streamid.store.store import Store
from tests.bench import MODEL, Bench, Plant, at, lab, rms, run, stamp

PLANT = Plant(700, lab_every=4)
LABS = PLANT.labs()


@pytest.fixture(autouse=True)
def small_shelf(monkeypatch):
    monkeypatch.setattr(shelf, "MOST_ACTIVE", 70)
    monkeypatch.setattr(shelf, "NEWEST_KEPT", 30)
    monkeypatch.setattr(shelf, "OLDER_KEPT", 10)


def shelved_lab(bench):
    return next(each for each in LABS[5:] if ("y", f"id:{each.sample_id}") not in bench.model.clerk.ledger.results)


@pytest.mark.parametrize("schedule", [SCHEDULE, SCHEDULE_FOR_MANY, BATCH_SCHEDULE])
def test_each_shelving_costs_one_tuning_which_sees_recent_results(schedule):
    kept = NEWEST_KEPT + OLDER_KEPT
    assert kept - 60 < schedule.mark(kept) == schedule.mark(MOST_ACTIVE + 1)


def test_memory_is_bounded_while_every_result_is_kept_counted_and_scored():
    bench = run(PLANT)
    for view in (bench.view, bench.restart().view):
        assert len(view._model.clerk.ledger.results) <= 70
        assert view.output("y").labs["learned"] == view.result_count == len(LABS)
        assert [point.value for point in view.all_scores("y").points] == [each.value for each in LABS]
        assert {filed.lab.sample_id for filed in view.filed("y", at(40), at(48))} == {"S40", "S44", "S48"}
        assert [point.key for point in view.points_between("y", at(40), at(48), 0, 2)] == ["id:S44", "id:S48"]
    assert [result.lab for result in bench.store.results("m")] == LABS
    assert rms(bench.series().value[600:] - PLANT.y[600:699]) < 0.3


@pytest.mark.parametrize("commits", [False, True])
def test_a_restart_resumes_exactly(commits):
    bench = Bench().play(PLANT.rows(0, 450), LABS[:111])
    bench.engine.save()
    if commits:
        bench.store.commit()
    bench.start(MODEL)
    bench.play(PLANT.rows(450), LABS[111:]).series().same_as(run(PLANT).series())
    assert bench.view.result_count == len(LABS)


def test_a_shelved_result_is_known_again_and_can_be_corrected_or_retracted():
    bench = run(PLANT).restart()
    old = shelved_lab(bench)
    model_id = bench.model.predictor.model_id
    assert bench.send(old) == ["duplicate"] and bench.model.predictor.model_id == model_id
    assert bench.send(replace(old, value=old.value + 0.1, reported_at=None)) == ["corrected"]
    assert bench.send(Lab("m", "y", shelved_lab(bench).sample_id, retract=True)) == ["retracted"]
    view = bench.restart().view
    assert {status: n for status, n in view.output("y").labs.items() if n} == {
        "learned": len(LABS) - 2,
        "corrected": 1,
        "retracted": 1,
    }
    assert len(view.all_scores("y").points) == len(LABS) - 1


def test_a_rare_grade_stays_in_the_model():
    plant = Plant(700, lab_every=4)
    plant.sensors["power"] = np.where((np.arange(700) >= 40) & (np.arange(700) < 60), "rare", "usual").tolist()
    assert "rare" in {point.grade for point in run(plant).model.predictor.series[0].points}


def test_results_that_are_in_no_model_are_shelved_too():
    bench = Bench().play(PLANT.rows(0, 10))
    bench.send(*(lab(-1000 - tick, 1.0, reported=0) for tick in range(200)))
    assert len(bench.model.clerk.ledger.results) <= 70 and bench.restart().view.output("y").labs["unmatched"] == 200


def test_an_approved_model_keeps_its_results_and_gets_them_back():
    approved = MODEL + f'adapt = "bias"\napproved_at = {stamp(110)}'
    from_the_start = run(PLANT, approved)
    assert len(set(from_the_start.series().model_id[120:])) == 1
    assert run(PLANT).restart(approved).model.predictor.model_id == from_the_start.model.predictor.model_id


def test_a_correction_spoils_only_the_next_few_scores(monkeypatch):
    monkeypatch.setattr(shelf, "MOST_ACTIVE", 1000)
    bench = run(PLANT)
    before = bench.view.all_scores("y").score.labs
    bench.send(replace(LABS[40], value=LABS[40].value + 3, reported_at=None))
    assert bench.view.all_scores("y").score.labs == before - 30


def test_a_renamed_output_keeps_its_shelf():
    with Store.scratch() as store:
        bench = Bench(store=store).play(PLANT.rows(), LABS)
        view = bench.restart(MODEL.replace('["y"]', '["z"]') + 'output.z.was = "y"').view
        assert len(view.filed("z")) == view.result_count == len(LABS)
