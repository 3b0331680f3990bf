"""A reload restores only the models whose settings have changed."""

import pytest

from streamid.engine.model import Model
from streamid.errors import RunError
from tests.bench import MODEL, Bench, Plant, at

PLANT = Plant(300)
OTHER = '[model.first]\ninputs = ["level", "power"]\noutputs = ["z"]\nevery = "1m"\n'
ANALYSER = '[model.m.output.y]\ntag = "analyser"\nlab_delay = "1m"\n'
CALCULATED = '[calc]\nload = "feed / speed"\nunused = "power * 2"\n' + MODEL.replace('"power"', '"power", "load"')


def split(tick):
    rows = PLANT.rows()
    labs = PLANT.labs()
    before = [row for row in rows if row[1] < at(tick)], [lab for lab in labs if lab.reported_at < at(tick)]
    after = [row for row in rows if row[1] >= at(tick)], [lab for lab in labs if lab.reported_at >= at(tick)]
    return before, after


def model_of(bench):
    return bench.engine.models["m"]._model


@pytest.mark.parametrize("settings", ["", 'batch = "lot"\n', ANALYSER])
def test_a_model_goes_on_exactly_when_another_takes_its_tags_numbers(settings):
    before, after = split(150)
    for (rows, _), ticks in ((before, range(150)), (after, range(150, 300))):
        rows += [("lot", at(tick), f"L{tick // 40}") for tick in ticks]
        rows += [("analyser", at(tick), PLANT.y[tick]) for tick in ticks[5::20]]
        rows.sort(key=lambda row: row[1])
    plain = Bench(MODEL + settings).play(*before).play(*after)
    reloaded = Bench(MODEL + settings).play(*before)
    model = model_of(reloaded)
    reloaded.reload(OTHER + MODEL + settings).play(*after)
    assert model_of(reloaded) is model and reloaded.engine.tags[0] == "level"
    reloaded.series().same_as(plain.series())
    assert reloaded.receipts == plain.receipts


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        (CALCULATED.replace("power * 2", "power * 3"), True),
        ('keep_record = "30d"\n' + CALCULATED, True),
        (CALCULATED.replace("feed / speed", "speed / feed"), False),
        (CALCULATED.replace('"4m"', '"5m"'), False),
        (CALCULATED + "[model.m.input.feed]\nmin = 0\n", False),
        ('keep = "1d"\n' + CALCULATED, False),
        ('timezone = "Europe/Berlin"\n' + CALCULATED, False),
    ],
)
def test_a_model_is_restored_if_any_setting_that_it_reads_has_changed(text, is_kept):
    bench = Bench(CALCULATED)
    model = model_of(bench)
    assert (model_of(bench.reload(text)) is model) == is_kept


def test_the_old_engine_goes_on_if_the_new_one_cannot_be_made(monkeypatch):
    def unreadable(*_):
        raise RunError("the database is locked")

    before, after = split(150)
    bench = Bench().play(*before)
    with monkeypatch.context() as patch, pytest.raises(RunError):
        patch.setattr(Model, "__init__", unreadable)
        bench.reload(OTHER + MODEL)
    bench.play(*after).series().same_as(Bench().play(*before).play(*after).series())
