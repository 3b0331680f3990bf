"""A T-model: a channel per output, each with its stored samples and their kernel sums."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamid.models.contract import Floats
from streamid.models.tmodel import kernels
from streamid.models.tmodel.grid import arrange

PAPER_TOLERANCE = 0.4


@dataclass(frozen=True)
class Channel:
    """How one output is forecast."""

    inputs: Sequence[int]  # u⟨j⟩
    reach: Sequence[float]  # 1 / bandwidth of each; 0 is a kernel of endless width
    penalty: Sequence[float] = ()  # ridge on each slope of a local linear fit; empty for the weighted mean
    related: Sequence[int] = ()  # x⟨j⟩: the forecast is conditioned on their discrepancies being zero
    tolerance: float = PAPER_TOLERANCE  # bandwidth of a discrepancy, in standard deviations of its output


class KernelSums:
    """The samples that have one output, in the order of their ids, and the sums of (7) for each."""

    def __init__(self, channel: Channel) -> None:
        self.columns, self.reach = np.array(channel.inputs, np.int64), np.array(channel.reach, float)
        self.count = 0
        self.table, self.sums, self._ids = np.empty((len(self.reach) + 2, 0)), np.empty((2, 0)), np.empty((1, 0))

    @property
    def ids(self) -> Floats:
        return self._ids[0, : self.count]

    @property
    def values(self) -> Floats:
        return self.table[-2, : self.count]

    def add(self, ids: Floats, u: Floats, values: Floats) -> None:
        first, last = self.count, self.count + len(ids)
        if last > self.table.shape[1]:
            room = np.ones((1, last + last // 4 + 8 - first))
            self.table, self.sums, self._ids = (
                np.concatenate((old[:, :first], room.repeat(len(old), 0)), axis=1) for old in self._arrays()
            )
        self._ids[0, first:last] = ids
        self.table[:-2, first:last], self.table[-2, first:last] = u[:, self.columns].T, values
        kernels.admit(self.table, first, last, self.reach, self.sums)
        self.count = last

    def remove(self, sample: float) -> None:
        place = int(self.ids.searchsorted(sample))
        if place < self.count and self.ids[place] == sample:
            gone = self.table[:, place].copy()
            for array in self._arrays():
                array[:, place : self.count - 1] = array[:, place + 1 : self.count]
            self.count -= 1
            kernels.dismiss(self.table, self.count, gone, self.reach, self.sums)

    def discrepancies(self) -> Floats:
        """(7): each sample less the Nadaraya–Watson estimate at its inputs, in which it has weight Φ(0) = 1."""
        numerator, denominator = self.sums[:, : self.count]
        return (self.values * denominator - numerator) / (denominator + 1)

    def _arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.table, self.sums, self._ids


class TModel:
    """Samples carry ids that never fall, such as their times. Outputs with the same id are from the same sample."""

    def __init__(self, channels: Sequence[Channel], forgetting: float = 1.0) -> None:
        self.channels, self.forgetting = list(channels), forgetting
        self.stores = [KernelSums(channel) for channel in channels]
        self._arranged: dict[int, tuple] = {}

    def add(self, ids: Floats, u: Floats, x: Floats) -> None:
        """(samples,), (samples, inputs) and (samples, outputs), with NaN for an output that was not measured."""
        for output, values in enumerate(x.T):
            measured = ~np.isnan(values)
            self.add_output(output, ids[measured], u[measured], values[measured])

    def add_output(self, output: int, ids: Floats, u: Floats, values: Floats) -> None:
        self.stores[output].add(ids, u, values)
        self._changed(output)

    def remove(self, sample: float) -> None:
        for store in self.stores:
            store.remove(sample)
        self._arranged.clear()

    def clear(self, output: int) -> None:
        self.stores[output] = KernelSums(self.channels[output])
        self._changed(output)

    def condition(self, output: int, channel: Channel) -> None:
        """Replaces a channel by one that differs only in `related` and `tolerance`, which leaves its sums alone."""
        self.channels[output] = channel
        self._changed(output)

    def trust(self, output: int) -> Floats:
        """Π Φ(εₖ / c) over the related outputs, for each of an output's samples.

        A sample that lacks a related output gets that output's mean factor, so it is neither favoured nor shunned.
        """
        channel, ids = self.channels[output], self.stores[output].ids
        trust = np.ones(len(ids))
        for k in channel.related:
            other = self.stores[k]
            if other.count and (width := channel.tolerance * other.values.std()) > 0:
                factor = np.maximum(1 - np.abs(other.discrepancies()) / width, 0.0)
                if k != output:
                    place = np.minimum(other.ids.searchsorted(ids), other.count - 1)
                    factor = np.where(other.ids[place] == ids, factor[place], factor.mean())
                trust *= factor
        if not trust.any():
            trust[:] = 1.0
        if self.forgetting < 1:
            trust *= np.maximum(self.forgetting ** np.arange(len(ids) - 1.0, -1, -1), 1e-30)
        return trust

    def forecast(self, u: Floats) -> Floats:
        """(outputs, 2, rows): the forecasts (NaN for an output without samples), and 1 where they extrapolate."""
        answers = np.empty((len(self.stores), 2, len(u)))
        for output in range(len(answers)):
            self.forecast_output(output, u, answers[output])
        return answers

    def forecast_output(self, output: int, u: Floats, answer: Floats) -> bool:
        """Fills one output's part of `forecast`. True if it had samples, and all of `u` is finite."""
        arranged = self._arranged.get(output)
        if arranged is None:
            store = self.stores[output]
            if not store.count:
                answer[0], answer[1] = np.nan, 1.0
                return False
            grid = arrange(store.table, self.trust(output), store.reach)
            penalty = np.array(self.channels[output].penalty, float)
            arranged = self._arranged[output] = (store.columns, *grid, store.reach, penalty)
        return kernels.forecast(u, *arranged, answer)

    def describe(self, output: int, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        channel = self.channels[output]
        near = [
            f"{inputs[k]} ±{1 / reach:.3g}" if reach else inputs[k]
            for k, reach in zip(channel.inputs, channel.reach, strict=True)
        ]
        text = f"{'local linear fit' if channel.penalty else 'kernel mean'}({', '.join(near)}"
        if channel.related:
            text += f" | no discrepancy in {', '.join(outputs[k] for k in channel.related)}"
        return f"{text}) of {self.stores[output].count} samples"

    def _changed(self, output: int) -> None:
        for j, channel in enumerate(self.channels):
            if j == output or output in channel.related:
                self._arranged.pop(j, None)
