"""Seeded troubles against a fake wall clock. No lab may be lost, and `good` forecasts must keep their coverage.

Each trouble lasts for a spell. To add one, give it a name in TROUBLES, and a case in `Gateway` or `Site.play`.
`SIMULATION_SEEDS=100` runs the long form.
"""

import os
from contextlib import ExitStack

import numpy as np
import pytest
from msgspec.structs import replace

from streamid.engine.records import Lab
from streamid.store.store import Store
from streamid.values.times import MINUTE, SECOND
from tests.bench import MODEL, Bench, Plant, at

TEXT = MODEL.replace('"power"]', '"power", "valve"]')
OF_ONE_TAG = ["silent", "frozen", "flickering", "flagged"]
OF_THE_GATEWAY = ["queued", "late", "clock ahead", "clock set back"]
UNHEARD = ["down", "link lost", "blip"]  # the set-point moves meanwhile
TROUBLES = [*OF_ONE_TAG, *OF_THE_GATEWAY, *UNHEARD, "stalled", "stopped"]
CALM = 300  # ticks before the first spell
SPELLS = 7
SPELL = 30
SPACING = 90
FAR_OFF = 5  # ticks in a spell. A tag is sometimes still for so long by chance
TICKS = CALM + SPELLS * SPACING


class Story:
    """The plant, with a set-point that is sent only on change, and what goes wrong when."""

    def __init__(self, seed):
        self.chance = np.random.default_rng(seed)
        self.plant = plant = Plant(TICKS, seed)
        self.trouble = np.full(TICKS, "", object)
        self.began = np.zeros(TICKS, int)
        self.victim = self.chance.choice(["feed", "speed"], TICKS)
        moves = self.chance.random(TICKS) < 0.04
        for spell in range(SPELLS):
            start = CALM + spell * SPACING + int(self.chance.integers(10))
            trouble = TROUBLES[(seed * SPELLS + spell) % len(TROUBLES)]
            self.trouble[start : start + (1 if trouble == "blip" else SPELL)] = trouble
            self.began[start:] = start
            moves[start] |= trouble in UNHEARD
        levels = np.cumsum(self.chance.integers(1, 4, TICKS)) % 4
        plant.sensors["valve"] = valve = 40.0 + 5 * levels[np.cumsum(moves)]
        plant.y += 0.6 * (valve - 40)

    def lab_mail(self):
        """The messages by tick, with repeats, corrections and retractions; and what must stand in the end."""
        mail = {}
        expected = {}
        for lab in self.plant.labs():
            lab = replace(lab, reported_at=None)
            tick = (lab.sampled_at - at(0)) // MINUTE + int(self.chance.integers(1, 15))
            messages = [
                [lab],
                [lab, lab],
                [replace(lab, value=10 * lab.value), lab, replace(lab, value=10 * lab.value)],
                [replace(lab, sampled_at=lab.sampled_at - 60 * MINUTE), lab],
                [Lab("m", "y", lab.sample_id, retract=True), lab],
            ][self.chance.choice(5, p=[0.8, 0.05, 0.05, 0.05, 0.05]) * (tick > 100)]
            expected[f"id:{lab.sample_id}"] = None if messages[0].retract else (lab.sampled_at, lab.value)
            for position, message in enumerate(messages):
                mail.setdefault(min(tick + 4 * position, TICKS - 1), []).append(message)
        return mail, expected


class Gateway:
    def __init__(self, story):
        self.story = story
        self.queue = []  # of each tick's readings

    def send(self, tick):
        trouble = self.story.trouble[tick]
        self.queue.append([row for tag in self.story.plant.sensors if (row := self._read(tag, tick))])
        is_held = trouble == "queued" or (trouble == "late" and len(self.queue) <= 3)
        count = 0 if is_held else 1 if trouble == "late" else 2  # a queue drains at twice the pace at which it filled
        rows = [row for readings in self.queue[:count] for row in readings]
        del self.queue[:count]
        if self.story.chance.random() < 0.01:
            rows.append(("feed", at(tick) + int(self.story.chance.choice([-1, 1])) * 10**14, 1e5))
        return rows

    def _read(self, tag, tick):
        story = self.story
        trouble = story.trouble[tick]
        values = story.plant.sensors[tag]
        stamp = at(tick) - SECOND + {"clock ahead": 3 * MINUTE, "clock set back": -7 * MINUTE}.get(trouble, 0)
        if tag == "valve":
            return None if tick and values[tick] == values[tick - 1] else (tag, stamp, values[tick])
        if trouble in OF_ONE_TAG and tag != story.victim[story.began[tick]]:
            trouble = ""
        stuck = values[story.began[tick] - 1]
        flicker = 0.01 * story.chance.integers(2)
        value = {"frozen": stuck, "flickering": stuck + flicker, "flagged": np.nan, "stopped": 0.0}.get(trouble)
        if tick > 150 and story.chance.random() < 0.002:
            value = 1e5
        return None if trouble == "silent" else (tag, stamp, round(values[tick] if value is None else value, 2))


class Site:
    """The daemon and the broker, which keeps labs until they are acknowledged, and no readings."""

    def __init__(self, folder):
        self.folder = folder
        self.stack = ExitStack()
        self.bench = Bench(TEXT, store=self.stack.enter_context(Store.writing(folder)), clock="wall")

    def kill_and_start(self):
        """Whatever was not committed is gone."""
        self.stack.close()
        self.bench.store = self.stack.enter_context(Store.writing(self.folder))
        self.bench.start(TEXT)

    def play(self, story, mail):
        bench = self.bench
        gateway = Gateway(story)
        rows = []
        labs = []
        for tick, trouble in enumerate(story.trouble):
            rows += gateway.send(tick)
            labs += mail.get(tick, [])
            if trouble in UNHEARD:
                rows = [row for row in rows if trouble == "blip" and row[0] != "valve"]
            if trouble in ("link lost", "blip") and tick == story.began[tick]:
                bench.engine.lose_link()
            if trouble in ("down", "stalled"):
                continue
            if story.trouble[tick - 1] == "down":
                bench.restart()
            bench.step(rows, now=at(tick) - SECOND)
            bench.step(labs=[] if trouble == "link lost" else labs, now=at(tick))
            rows = []
            labs = labs if trouble == "link lost" else []
            self._mishap(story.chance.random(), bool(trouble))

    def _mishap(self, luck, is_troubled):
        if luck < 0.2:
            self.bench.engine.save()
        self.bench.store.commit()
        if luck > 0.997:
            self.kill_and_start()
        elif luck > 0.97 and is_troubled:
            self.bench.restart(reloading=luck > 0.98)
        elif luck > 0.96:
            self.bench.reload()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SIMULATION_SEEDS", "4"))))
def test_no_lab_is_lost_and_good_forecasts_keep_their_coverage(seed, tmp_path):
    story = Story(seed)
    mail, expected = story.lab_mail()
    site = Site(tmp_path)
    with site.stack:
        site.play(story, mail)
        results = list(site.bench.store.results("m"))
    failure = f"seed {seed}, with {[*dict.fromkeys(filter(None, story.trouble))]}"

    standing = {r.identity: None if r.status == "retracted" else (r.lab.sampled_at, r.lab.value) for r in results}
    assert standing == expected, failure
    learned = site.bench.model.predictor.series[0].points
    assert len({point.key for point in learned}) == len(learned) > 0.6 * len(expected), failure
    assert all(expected[point.key] == (point.sampled_at, point.value) for point in learned), failure

    series = site.bench.series()
    quality = np.array(series.quality)
    assert (np.isnan(series.value) == (quality == "bad")).all(), failure
    assert [bool(reasons) for reasons in series.reasons] == (quality != "good").tolist(), failure
    ticks = (series.time - at(0)) // MINUTE
    is_good = (quality == "good") & (ticks >= CALM)
    assert is_good.sum() > 100 and "stopped" not in story.trouble[ticks[is_good]], failure
    error = abs(series.value - story.plant.y[ticks] - story.plant.noise[ticks])
    assert np.mean(error[is_good] <= series.width[is_good] / 2) >= 0.8, failure
    for start in np.unique(story.began[CALM + SPACING - 1 :]):
        far_off = ticks[is_good & (error > series.width) & (story.began[ticks] == start)]
        assert len(far_off) <= FAR_OFF, f"{failure}: good and far off after {story.trouble[start]!r}, at {far_off}"
