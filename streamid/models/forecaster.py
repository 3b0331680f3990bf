"""The forecaster of one model: labs and windows in, forecasts out. It has no I/O, thread or clock.

Its state is a function of the design, the tunings and the set of samples. Changes are only noted as they come, and
worked through when the next forecast is asked for.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from types import MappingProxyType

import numpy as np

from streamid.models import blend
from streamid.models.contract import (
    TRACE_WIDTH,
    Design,
    Floats,
    Identification,
    Prediction,
    Sample,
    Tuning,
    TuningJob,
)
from streamid.models.identification import EXPLAINS_NOTHING, effects_of, equation_of, explained_share
from streamid.models.joint import Joint
from streamid.models.samples import Lab, Labs, Schedule, fingerprint
from streamid.models.static import NAMES, StaticMembers, tune_members
from streamid.models.tuning import VARIANTS, Tuned, tune

FORMAT = 1  # of the tunings: raise it when they are to be read or made differently
JOINT_SCHEDULE = Schedule(growth=0.2, longest=128, seen=400)
MEMBER_SCHEDULE = Schedule(growth=0.4, longest=2**62, seen=500)  # uncapped, since adopting one reads every lab
MEMBERS = "members"
MEMBER_PRIOR = 0.02


class _Output:
    """One output's labs, and what is derived from them."""

    def __init__(self, design: Design, index: int) -> None:
        self.design, self.index, self.spec = design, index, design.outputs[index]
        self.job = f"joint:{self.spec.name}"
        own = replace(self.spec, related=None, low=0.0, high=0.0)  # these do not bear on a tuning
        self.setting = repr((FORMAT, design.inputs, design.step, design.lags, design.method == "auto", own))
        self.labs = Labs()
        self.tuned: Tuned | None = None
        self.joint: Joint | None = None
        self.changed = False
        self.prior = np.zeros(blend.CANDIDATES)
        self.prior[: len(VARIANTS)] = design.method == "auto"
        self.prior[-len(NAMES) :] = [MEMBER_PRIOR * (design.method in ("auto", name)) for name in NAMES]

    def refresh(self) -> None:
        self.changed, rows = False, self.labs.rows
        if not rows:
            self.joint = None
            return
        if self.tuned is None:
            self.joint = Joint(self.design, self.index, tune(self.design, self.index, rows[-100:], search=False))
        elif self.joint is None or self.joint.tuned is not self.tuned:
            self.joint = Joint(self.design, self.index, self.tuned)
        self.joint.follow(rows)
        recent = rows[-blend.REMEMBERED :]
        traces, values = np.array([lab.trace for lab in recent]), np.array([lab.value for lab in recent])
        self.weights = blend.weigh(traces, values, self.prior)
        width = blend.calibrate(traces, values)
        self.settings = np.array([width, self.joint.scales.scale, self.spec.low, self.spec.high])


class Forecaster:
    def __init__(self, design: Design, tunings: Mapping[str, Tuning] = MappingProxyType({})) -> None:
        self.design = design
        self._outputs = [_Output(design, index) for index in range(len(design.outputs))]
        self._settings = {output.job: output.setting for output in self._outputs} | {MEMBERS: repr((FORMAT, design))}
        self._saw: dict[str, str] = {}  # by job: the fingerprint of what its tuning saw
        self._due: list[TuningJob] | None = None
        self._member_tuning: Tuning | None = None
        self._members: StaticMembers | None = None
        self._changed = False
        for name, tuning in tunings.items():
            self.adopt(name, tuning)

    def put(self, sample: Sample) -> None:
        """Add a sample, or replace the one with its output and key."""
        self.drop(sample.output, sample.key)
        lab, output = Lab.of(sample), self._outputs[sample.output]
        output.labs.put(lab)
        if self._members is not None:
            self._members.put(sample.output, lab)
        self._note_change(output)

    def drop(self, output: int, key: str) -> None:
        if self._outputs[output].labs.drop(key) is not None:
            if self._members is not None:
                self._members.drop(output, key)
            self._note_change(self._outputs[output])

    def _note_change(self, output: _Output) -> None:
        output.changed = self._changed = True
        self._due = None

    def due(self) -> list[TuningJob]:
        """The jobs whose stored result is missing, or saw other labs than it should have."""
        if self._due is None:
            self._due = []
            for output in self._outputs:
                if output.labs.rows:
                    labs = output.labs.to_tune(JOINT_SCHEDULE)
                    self._require(output.job, labs, partial(_tune_joint, self.design, output.index, labs))
            seen = [output.labs.to_tune(MEMBER_SCHEDULE) for output in self._outputs]
            if any(seen):
                self._require(MEMBERS, [lab for own in seen for lab in own], partial(tune_members, self.design, seen))
        return list(self._due)

    def _require(self, name: str, labs: list[Lab], work: partial[Tuning]) -> None:
        setting = self._settings[name]
        stamps = {"design": fingerprint(setting, []), "saw": fingerprint(setting, labs)}
        if self._due is not None and self._saw.get(name) != stamps["saw"]:
            self._due.append(TuningJob(name, lambda: work() | stamps))

    def adopt(self, name: str, tuning: Tuning) -> None:
        """Use a job's result from now on. One that was made for another design is ignored."""
        if name not in self._settings or tuning.get("design") != fingerprint(self._settings[name], []):
            return
        self._saw[name], self._due, self._changed = tuning["saw"], None, True
        if name == MEMBERS:
            self._member_tuning, self._members = tuning, None
        for output in self._outputs:
            if output.job == name:
                output.tuned, output.changed = Tuned.restored(tuning), True

    def _refresh(self) -> None:
        for output in self._outputs:
            if output.changed:
                output.refresh()
        for output in self._outputs:
            if output.joint is not None:
                related = range(len(self._outputs)) if output.spec.related is None else output.spec.related
                joints = [self._outputs[k].joint for k in related if k != output.index]
                output.joint.couple([joint for joint in joints if joint is not None])
        if self._members is None and self._member_tuning is not None:
            self._members = StaticMembers(self.design, self._member_tuning, [one.labs.rows for one in self._outputs])
        self._changed = False

    def predict(self, windows: Floats, times: Floats) -> Prediction:
        """`windows` is (ticks, lags, inputs), newest row first. No tick's forecast depends on another's."""
        if self._changed:
            self._refresh()
        windows, times = np.ascontiguousarray(windows, np.float64), np.ascontiguousarray(times, np.float64)
        outputs, ticks = len(self._outputs), len(times)
        figures, traces = np.empty((outputs, 4, ticks)), np.empty((outputs, ticks, TRACE_WIDTH))
        strange, new_grade = np.empty((ticks, outputs), np.int64), np.empty((ticks, outputs), np.bool_)
        members = np.full((outputs, len(NAMES), ticks), np.nan)
        if self._members is not None:
            self._members.predict(windows, members)
        for k, output in enumerate(self._outputs):
            if output.joint is None:
                figures[k], traces[k], strange[:, k], new_grade[:, k] = np.nan, np.nan, -1, False
                continue
            distance, strange[:, k], is_new = output.joint.novelty(windows)
            new_grade[:, k] = is_new
            variants = output.joint.predict(windows, times)
            blend.combine(
                variants, members[k], output.weights, distance, is_new, output.settings, figures[k], traces[k]
            )
        value, lower, upper, bias = figures.transpose(1, 2, 0)
        return Prediction(value, lower, upper, bias, strange, new_grade, traces.transpose(1, 0, 2))

    def identify(self, output: int) -> Identification | None:
        """What the data shows about each input's effect on this output."""
        if self._changed:
            self._refresh()
        own = self._outputs[output]
        if (joint := own.joint) is None:
            return None

        def forecast(windows: Floats) -> Floats:
            return self.predict(windows, np.full(len(windows), joint.labs[-1].time)).trace[:, output, blend.UNBIASED]

        effects, level = effects_of(self.design, joint, forecast, int(own.weights[: len(joint.processes)].argmax()))
        equation = equation_of(own.spec.name, joint, effects, level)
        if self._members is not None and self.design.method != "auto":
            equation = self._members.equation(self.design.method, output)
        explained = explained_share(joint.labs)
        nothing = explained is not None and explained < EXPLAINS_NOTHING
        weights = dict(zip((*VARIANTS, *NAMES), own.weights.tolist(), strict=True))
        members = {name: weights[name] for name, prior in zip(weights, own.prior, strict=True) if prior}
        return Identification(equation, effects, explained or 0.0, nothing, members)


def _tune_joint(design: Design, output: int, labs: list[Lab]) -> Tuning:
    return tune(design, output, labs).stored()
