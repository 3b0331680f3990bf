"""A lab result's way into a model: filed, joined to its readings, judged, and learned."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from streamid.engine import trust
from streamid.engine.archive import ISSUED_WIDTH, QUALITY, SEEMED_STOPPED, TRACE, VALUE, Archive, Result, Window
from streamid.engine.features import Features, LabFeatures
from streamid.engine.history import History
from streamid.engine.ledger import MOST_PENDING, MOST_VERSIONS, Ledger, is_original_of_retracted
from streamid.engine.predictor import Predictor
from streamid.engine.quality import issued_rows
from streamid.engine.records import Lab, Receipt, Status
from streamid.engine.sensors import Sensors
from streamid.engine.spec import ModelSpec
from streamid.engine.times import SECOND, iso
from streamid.engine.track import Entry
from streamid.engine.tuned import digest
from streamid.models.contract import Floats, Prediction, Sample

MOST_COMPOSITE_ROWS = 100_000


class Learner:
    def __init__(
        self, name: str, spec: ModelSpec, sensors: Sensors, history: History, features: Features,
        predictor: Predictor, archive: Archive,
    ) -> None:  # fmt: skip
        self._name, self._spec, self._archive = name, spec, archive
        self._sensors, self._history, self._features, self._predictor = sensors, history, features, predictor
        for output, settings in spec.output.items():
            if settings.was is not None and settings.was not in spec.outputs:
                archive.rename_output(name, settings.was, output)
        self.ledger = Ledger(result for result in archive.results(name) if result.output in spec.outputs)
        self.receipts: list[Receipt] = []
        self.statuses = Counter((result.output, result.status) for result in self.ledger.results.values())
        self._suspects: dict[str, dict[str, Result]] = {output: {} for output in spec.outputs}
        self._newest_sampled = max([0, *(result.lab.sampled_at or 0 for result in self.ledger.results.values())])
        self._basis = {
            output: f"{digest((spec.method, spec.horizon, spec.of_output(output).baseline)):x}"
            for output in spec.outputs
        }

    def relearn(self) -> None:
        """Builds the model from the ledger, under today's settings."""
        in_force = [result for result in self.ledger.results.values() if result.applied and not result.lab.retract]
        in_force.sort(key=lambda result: (result.lab.sampled_at, result.output, result.identity))
        # Whatever needs a forecast comes second, so that the model is there to give it.
        unsettled = [
            r for r in in_force if r.trusted is None or r.tolerance != self._spec.of_output(r.output).time_tolerance
        ]
        for result in in_force:
            if result.trusted is not None:
                self._place(result, self._archive.window(self._name, result), restoring=True)
        self._predictor.tune()
        for result in unsettled:
            self._place(result, self._archive.window(self._name, result))
        self._predictor.tune()

    def receive(self, lab: Lab) -> None:
        """Files a message, whose `reported_at` is set. It is learned by `activate`, once it is due."""
        known = self.ledger.find(lab)
        if lab.accept:
            return self._accept(lab, known)
        if refusal := self._refusal(lab, known):
            return self.answer(lab, "rejected", refusal)
        overtaken = known is not None and is_original_of_retracted(known, lab)
        result, no_news = self.ledger.enter(lab)
        self._archive.save_result(self._name, result)
        if known is None:
            self.statuses[lab.output, result.status] += 1
        if no_news:
            return self.answer(lab, "retracted" if overtaken else "duplicate", no_news)
        return self.answer(lab, "pending", f"it is used from {iso(max(lab.reported_at or 0, lab.sampled_at or 0))}")

    def activate(self, time: int, newest_row: int) -> None:
        """Learns what is due by `time`."""
        while due := self.ledger.pop_due(time):
            result, before = due
            lab = result.lab
            self._unlearn(result)
            result.trusted, result.accepted, result.estimate, result.tolerance = None, False, None, 0
            same_time = before is not None and (before.sampled_at, before.sampled_from) == (
                lab.sampled_at,
                lab.sampled_from,
            )
            if not same_time:
                result.issued = []
            if lab.retract:
                self._settle(result, "retracted", announce=True)
            else:
                self._newest_sampled = max(self._newest_sampled, lab.sampled_at or 0)
                window = self._archive.window(self._name, result) if same_time else None
                self._place(result, window or self._cut(result, newest_row), announce=True)
            self._predictor.tune()

    def rematch(self, first_row: int, last_row: int, newest_row: int) -> None:
        """Joins results to their readings again, after late readings changed these rows."""
        step = self._spec.step
        if self._newest_sampled < first_row * step:
            return
        for result in self.ledger.results.values():
            lab = result.lab
            if not result.applied or lab.retract or (lab.sampled_at or 0) < first_row * step:
                continue
            if (lab.sampled_from or lab.sampled_at or 0) // step - self._spec.depth <= last_row:
                before = self._archive.window(self._name, result)
                window = self._cut(result, newest_row, before)
                if before is None or not np.array_equal(before.values, window.values, equal_nan=True):
                    self._unlearn(result)
                    result.trusted = result.trusted or None
                    self._place(result, window)
        self._predictor.tune()

    def open_suspects(self, output: str) -> list[Result]:
        """Those sampled since the last trusted result, oldest first."""
        entries = self._predictor.tracks[self._spec.outputs.index(output)].entries
        since = entries[-1].sampled_at if entries else 0
        found = [result for result in self._suspects[output].values() if (result.lab.sampled_at or 0) > since]
        return sorted(found, key=lambda result: result.lab.sampled_at or 0)

    def window_of(self, output: int, key: str) -> Floats:
        """The inputs that a learned result was joined to."""
        result = self.ledger.results[self._spec.outputs[output], key]
        window = self._archive.window(self._name, result)
        assert window is not None
        return self._join(result, window).window

    def answer(self, lab: Lab, status: Status, reason: str = "") -> None:
        receipt = Receipt(
            self._name, lab.output, lab.sample_id, status, reason, lab.sampled_at, lab.value, lab.revision
        )
        # A result that is due at once is answered once.
        if self.receipts and self.receipts[-1].status == "pending" and _subject(self.receipts[-1]) == _subject(receipt):
            self.receipts.pop()
        self.receipts.append(receipt)

    def _refusal(self, lab: Lab, known: Result | None) -> str:
        settings = self._spec.of_output(lab.output)
        if self.ledger.is_full:
            return f"{MOST_PENDING:,} results are pending already"
        if known is not None and len(known.versions) + len(known.outranked) >= MOST_VERSIONS:
            return f"this sample has {MOST_VERSIONS:,} versions already: is its id used for every sample?"
        if lab.retract:
            return ""
        if lab.value is None or lab.sampled_at is None or not math.isfinite(lab.value):
            return "a result needs a sampling time and a finite value"
        if lab.value in settings.missing:
            return f"{lab.value:g} is the code for a missing value"
        if not settings.low <= lab.value <= settings.high:
            return f"{lab.value:g} is outside the output's limits, {settings.low:g} to {settings.high:g}"
        if not 0 <= lab.sampled_at - (lab.sampled_from or lab.sampled_at) <= MOST_COMPOSITE_ROWS * self._spec.step:
            return f"sampled_from must be before sampled_at, by at most {MOST_COMPOSITE_ROWS:,} steps of history"
        return ""

    def _accept(self, lab: Lab, result: Result | None) -> None:
        if result is None or not result.applied or result.lab.retract:
            return self.answer(lab, "rejected", "there is no such result to accept")
        if result.trusted:
            return self.answer(result.lab, "duplicate", "it is trusted already")
        result.trusted = result.accepted = True
        self._place(result, self._archive.window(self._name, result), announce=True)
        return self._predictor.tune()

    def _cut(self, result: Result, newest_row: int, before: Window | None = None) -> Window:
        window = self._features.cut(self._history, result.lab, newest_row)
        # History is pruned and the ledger is not, so a window never trades its readings for none.
        if (
            before is not None
            and np.isnan(window.values).sum() > np.isnan(before.values).sum() + window.values.size / 2
        ):
            return before
        self._archive.save_window(self._name, result, window)
        return window

    def _join(self, result: Result, window: Window) -> LabFeatures:
        return self._features.for_lab(window, result.lab, self._sensors.state["numeric"] > 0)

    def _unlearn(self, result: Result) -> None:
        self._predictor.drop(self._spec.outputs.index(result.output), result.identity)
        self._suspects[result.output].pop(result.identity, None)

    def _place(self, result: Result, window: Window | None, announce: bool = False, restoring: bool = False) -> None:
        """Gives a result that is in force its status, and the model its sample."""
        self._unlearn(result)
        joined = None if window is None else self._join(result, window)
        if joined is None or (lacking := self._lacking(joined)):
            return self._settle(result, "unmatched", "no readings" if joined is None else lacking, announce)
        if not result.issued:
            result.issued, result.basis = self._issued(result.lab, joined).tolist(), self._basis[result.output]
        if joined.excluded:
            return self._settle(result, "excluded", joined.excluded, announce)
        if result.issued[QUALITY] == SEEMED_STOPPED and self._spec.running is None and not result.accepted:
            return self._settle(result, "excluded", "the plant seemed to be stopped", announce)
        if result.trusted is None:
            self._judge(result, joined)
        if not result.trusted:
            self._suspects[result.output][result.identity] = result
            side = "above" if result.miss > 0 else "below"
            return self._settle(
                result, "suspect", f"it is {float(format(abs(result.miss), '.3g')):g} {side} the forecast", announce
            )
        if not restoring:
            self._weigh(result, joined)
        self._learn(result, joined)
        return self._settle(result, "corrected" if result.applied > 1 else "learned", announce=announce)

    def _lacking(self, joined: LabFeatures) -> str:
        missing = np.isnan(joined.window[0])
        if missing.all():
            return "no input has a usable reading at the sampling time"
        if math.isnan(joined.baseline):
            return "the baseline has no value at the sampling time"
        lost = (self._spec.inputs[i] for i in np.flatnonzero(missing))
        return next(
            (
                f"{name} has no usable reading at the sampling time"
                for name in lost
                if self._spec.of_input(name).required
            ),
            "",
        )

    def _forecast(self, lab: Lab, window: Floats, baseline: float) -> Prediction:
        baselines = np.full((1, len(self._spec.outputs)), 0.0)
        baselines[0, self._spec.outputs.index(lab.output)] = baseline
        return self._predictor.adaptive(window[None], np.array([lab.sampled_at]), baselines)

    def _issued(self, lab: Lab, joined: LabFeatures) -> Floats:
        """The forecast that was issued for this sample. Where none was, one is made now, before the result is seen."""
        output = self._spec.outputs.index(lab.output)
        row = self._history.issued(((lab.sampled_at or 0) - self._spec.horizon) // self._spec.step)[output]
        if np.isnan(row[QUALITY]) or lab.sampled_from is not None:
            forecast = self._forecast(lab, joined.window, joined.baseline)
            return issued_rows(forecast, forecast.value, row[QUALITY])[0, output]
        return row

    def _judge(self, result: Result, joined: LabFeatures) -> None:
        lab, output = result.lab, self._spec.outputs.index(result.output)
        assert lab.value is not None
        forecast = self._forecast(lab, joined.window, joined.baseline)
        expected, half_width = forecast.value[0, output], (forecast.upper - forecast.lower)[0, output] / 2
        if lab.qualifier:
            # Beyond a detection limit, the forecast is the best guess that the result allows.
            allowed = (
                (0.0 if lab.value > 0 else -math.inf, lab.value) if lab.qualifier == "<" else (lab.value, math.inf)
            )
            result.estimate = lab.value if np.isnan(expected) else float(np.clip(expected, *allowed))
        result.miss = float(np.nan_to_num(_learned_value(result) - expected))
        result.trusted = not trust.is_wild(result.miss, half_width, self._predictor.tracks[output])
        if self._spec.suspect == "auto":
            earlier = [r for r in self.open_suspects(lab.output) if (r.lab.sampled_at or 0) < (lab.sampled_at or 0)]
            for suspect in trust.vouched_for(result, earlier):
                result.trusted = suspect.trusted = True
                self._place(suspect, self._archive.window(self._name, suspect))

    def _weigh(self, result: Result, joined: LabFeatures) -> None:
        """A sampling time that is uniformly uncertain adds a third of the square of what the output did meanwhile."""
        tolerance = self._spec.of_output(result.output).time_tolerance
        if result.tolerance != tolerance:
            then, earlier = (self._forecast(result.lab, window, 0.0) for window in (joined.window, joined.earlier))
            moved = np.nan_to_num(then.value - earlier.value)[0, self._spec.outputs.index(result.output)]
            result.tolerance, result.extra_variance = tolerance, float(moved**2 / 3)
            self._archive.save_result(self._name, result)

    def _learn(self, result: Result, joined: LabFeatures) -> None:
        lab, value, issued = result.lab, _learned_value(result), np.array(result.issued, float)
        assert lab.sampled_at is not None
        fits = result.basis == self._basis[lab.output] and len(issued) == ISSUED_WIDTH
        trace = issued[TRACE:] if fits else np.full(ISSUED_WIDTH - TRACE, np.nan)
        output, inputs = self._spec.outputs.index(lab.output), joined.window[0].copy()
        sample = Sample(result.identity, output, lab.sampled_at / SECOND, value - joined.baseline, joined.window, trace)
        if result.tolerance:
            sample = replace(sample, extra_variance=result.extra_variance)
        reported_at = result.versions[0].reported_at or lab.sampled_at
        grade = self._features.grade(inputs)
        entry = Entry(
            result.identity, lab.sampled_at, reported_at, value, not lab.qualifier, joined.baseline, grade, inputs,
            issued[VALUE:TRACE],
        )  # fmt: skip
        self._predictor.put(sample, entry)

    def _settle(self, result: Result, status: Status, reason: str = "", announce: bool = False) -> None:
        if announce or status != result.status:
            self.statuses[result.output, result.status] -= 1
            self.statuses[result.output, status] += 1
            result.status, result.reason = status, reason
            self._archive.save_result(self._name, result)
            self.answer(result.lab, status, reason)


def _learned_value(result: Result) -> float:
    return (result.lab.value or 0.0) if result.estimate is None else result.estimate


def _subject(receipt: Receipt) -> tuple:
    return receipt.output, receipt.sample_id, receipt.sampled_at, receipt.value, receipt.revision
