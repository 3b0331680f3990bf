"""The T-model as the daemon runs it. Labs of several outputs are one sample when they share their time."""

from dataclasses import asdict

import numpy as np

from streamid.models import member_base as base
from streamid.models.contract import Design, Floats, Tuning
from streamid.models.member import Labs
from streamid.models.projection.polynomial import quoted
from streamid.models.tmodel.model import Channel, TModel
from streamid.models.tmodel.tuning import Effort, Request, tune_channel, tune_conditions

MOST_KEPT = {"auto": 600, "tmodel": 2000}  # labs per output; the oldest quarter goes at once
EFFORT = {"auto": Effort(held=120, evaluations=12, gap=1), "tmodel": Effort(held=300, evaluations=30, gap=1)}
SHARES = np.array([1.0, 0.6, 0.3, 0.05])


class TModelMember(base.BaseMember):
    def __init__(self, design: Design, tuning: Tuning, labs: list[Labs]) -> None:
        self.model = TModel([Channel(**each["channel"]) for each in tuning["outputs"]], design.forgetting)
        super().__init__(design, tuning, labs)

    @staticmethod
    def tune(design: Design, labs: list[Labs]) -> Tuning:
        tunings = [base.fence(each) for each in labs]
        samples = [base.fenced(each, tuning) for each, tuning in zip(labs, tunings, strict=True)]
        requests = [_request(design, output) for output in range(len(labs))]
        effort = EFFORT.get(design.method, EFFORT["auto"])
        channels = [tune_channel(u, x, request, effort) for (u, x), request in zip(samples, requests, strict=True)]

        times = np.unique(np.concatenate([each.times for each in labs]))
        u, x = np.zeros((len(times), len(design.inputs))), np.full((len(times), len(labs)), np.nan)
        for output, each in enumerate(labs):
            rows = times.searchsorted(each.times)
            u[rows], x[rows, output] = samples[output]
        channels = tune_conditions(u, x, channels, requests)
        for output, tuning in enumerate(tunings):
            tuning |= {"channel": asdict(channels[output]), **_blend(design, channels[output], *samples[output])}
        return {"outputs": tunings}

    def _first_kept(self, count: int) -> int:
        most = MOST_KEPT.get(self.design.method, MOST_KEPT["auto"])
        return max(0, -((most - count) // (most // 4))) * (most // 4)

    def _forget(self, output: int) -> None:
        self.model.clear(output)

    def _learn(self, output: int, times: Floats, points: Floats, values: Floats) -> None:
        self.model.add_output(output, times, points, values)

    def _fitted(self, output: int, points: Floats) -> Floats:
        answer = np.empty((2, len(points)))
        self.model.forecast_output(output, points, answer)
        tuning = self.tunings[output]
        return tuning["share"] * answer[0] + (1 - tuning["share"]) * tuning["level"]

    def _describe(self, output: int) -> str:
        outputs, share = [quoted(each.name) for each in self.design.outputs], self.tunings[output]["share"]
        kernel = self.model.describe(output, [quoted(name) for name in self.design.inputs], outputs)
        shrunk = f"{(1 - share) * self.tunings[output]['level']:.6g} + {share} * " if share < 1 else ""
        return f"{outputs[output]} = {shrunk}{kernel}"


def _request(design: Design, output: int) -> Request:
    wanted = design.outputs[output]
    related = sorted({output, *wanted.related}) if wanted.related else wanted.related
    if related is None and design.method == "auto":  # which links the outputs by itself
        related = ()
    bandwidth = None if design.bandwidth is None else np.full(len(design.inputs), design.bandwidth)
    return Request(wanted.inputs, related, bandwidth, design.local_linear)


def _blend(design: Design, channel: Channel, u: Floats, x: Floats) -> Tuning:
    """The bias update's gain, and how far to follow the kernel: where the output only drifts, the kernel adds noise."""
    if len(x) < base.FEW:
        return {"gain": 0.35, "share": 1.0, "level": 0.0}
    model = TModel([Channel(channel.inputs, channel.reach, channel.penalty)], design.forgetting)
    errors = np.zeros((len(SHARES), len(base.GAINS)))
    for start, end in base.trials(len(x), 32):
        learned, judged = slice(model.stores[0].count, start), slice(max(start - base.RECENT, 0), end)
        model.add_output(0, np.arange(float(start))[learned], u[learned], x[learned])
        fitted = SHARES[:, None] * model.forecast(u[judged])[0, 0] + (1 - SHARES[:, None]) * x[:start].mean()
        errors += start**2 * base.trial_errors(x[judged] - fitted, end - start)
    share, gain = np.unravel_index(errors.argmin(), errors.shape)
    return {"gain": float(base.GAINS[gain]), "share": float(SHARES[share]), "level": float(x.mean())}
