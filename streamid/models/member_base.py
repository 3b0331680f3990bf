"""What the projection and the T-model share as members: the labs, a fence against gross errors, and a bias update.

A lab that is the newest is one incremental update. Any other change replays the output's labs through that same
update, so a member's state is the same in every bit however its labs arrived.
"""

from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamid.models.contract import Design, Floats, Tuning
from streamid.models.member import Labs

RECENT = 24  # labs whose misses make up the bias
SUSTAINED = 3  # labs in a row beyond the fence show a move of the plant, not an error
FEW = 10  # labs; fewer cannot be validated on
GAINS = np.array([0.0, 0.1, 0.2, 0.35, 0.55, 0.75, 1.0])
UNFENCED = 1e30


def fence(labs: Labs) -> Tuning:
    """Limits for each input and then the output, well outside what the labs have covered."""
    rows = np.column_stack((labs.points, labs.values))
    if not len(rows):
        rows = np.zeros((1, rows.shape[1]))
    ordered, tail = np.sort(rows, axis=0), (len(rows) + 30) // 50
    low, high = np.where(ordered[tail] < ordered[-1 - tail], ordered[[tail, -1 - tail]], ordered[[0, -1]])
    margin = (high - low) * max(0.5, FEW / len(rows))
    margin[-1] = 4 * margin[-1] if len(rows) >= FEW and margin[-1] else UNFENCED
    since = float(labs.times.max(initial=-UNFENCED))
    return {"box": [(low - margin).tolist(), (high + margin).tolist()], "margin": margin.tolist(), "since": since}


def fenced(labs: Labs, tuning: Tuning) -> tuple[Floats, Floats]:
    rows = np.clip(np.column_stack((labs.points, labs.values)), *tuning["box"])
    return rows[:, :-1].copy(), rows[:, -1].copy()


def trials(count: int, most: int) -> Iterator[tuple[int, int]]:
    """Stretches of labs to forecast in turn from all those before them."""
    return pairwise(np.unique(np.linspace(max(count // 4, 4), count, most + 1).astype(int)).tolist())


def trial_errors(misses: Floats, ahead: int) -> Floats:
    """Squared error per bias gain over the last `ahead` misses: (candidates, labs) -> (candidates, gains)."""
    age = np.arange(misses.shape[1] - ahead, misses.shape[1]) - 1 - np.arange(misses.shape[1])[:, None]
    gains = GAINS[:, None, None]
    weights = np.where(age >= 0, gains * (1 - gains) ** np.maximum(age, 0), 0.0)
    return ((misses[:, -ahead:] - misses @ weights) ** 2).sum(axis=2).T


class BaseMember(ABC):
    """`tuning["outputs"]` has, for each output, its `fence` and the "gain" of its bias update."""

    def __init__(self, design: Design, tuning: Tuning, labs: list[Labs]) -> None:
        self.design, self.tunings = design, tuning["outputs"]
        self.order = [list(zip(each.times.tolist(), each.keys, strict=True)) for each in labs]
        self.rows = [np.column_stack((each.times, each.points, each.values)) for each in labs]
        self.boxes = [np.empty(0)] * len(labs)
        self._biases: dict[int, float] = {}
        for output, order in enumerate(self.order):
            self.rows[output] = self.rows[output][sorted(range(len(order)), key=order.__getitem__)]
            order.sort()
            self._replay(output)

    def put(self, output: int, key: str, time: float, point: Floats, value: float) -> None:
        rows, place = self.rows[output], bisect(self.order[output], (time, key))
        self.order[output].insert(place, (time, key))
        rows = self.rows[output] = np.concatenate((rows[:place], [[time, *point.tolist(), value]], rows[place:]))
        row = self._inside(output, rows[-1:, 1:])
        newest = place == len(rows) - 1 and self._first_kept(place) == self._first_kept(place + 1)
        if newest and np.array_equal(self._box(output), self.boxes[output]):
            self._learn(output, rows[-1:, 0], row[:, :-1], row[:, -1])
            self._biases.clear()
        else:
            self._replay(output)

    def drop(self, output: int, key: str) -> None:
        place = [known for _, known in self.order[output]].index(key)
        del self.order[output][place]
        self.rows[output] = np.delete(self.rows[output], place, axis=0)
        self._replay(output)

    def predict(self, points: Floats) -> Floats:
        values = np.empty((len(points), len(self.rows)))
        for output, box in enumerate(self.boxes):
            inside = np.minimum(np.maximum(points, box[0, :-1], order="C"), box[1, :-1])
            values[:, output] = self._fitted(output, inside) + self.bias(output) if self.order[output] else np.nan
        return values

    def bias(self, output: int) -> float:
        """The fading mean of what the model misses its newest labs by: wear and other drift that no input shows."""
        if output not in self._biases:
            gain, self._biases[output] = self.tunings[output]["gain"], 0.0
            if gain:
                rows = self._inside(output, self.rows[output][: -RECENT - 1 : -1, 1:])
                misses = rows[:, -1] - self._fitted(output, rows[:, :-1].copy())
                self._biases[output] = float((gain * (1 - gain) ** np.arange(len(rows)) * misses).sum())
        return self._biases[output]

    def equation(self, output: int) -> str:
        if not self.order[output]:
            return ""
        bias = self.bias(output)
        return self._describe(output) + (f" {'-' if bias < 0 else '+'} {abs(bias):.6g} (bias)" if bias else "")

    def _replay(self, output: int) -> None:
        self.boxes[output] = self._box(output)
        rows = self.rows[output][self._first_kept(len(self.order[output])) :]
        inside = self._inside(output, rows[:, 1:])
        self._forget(output)
        self._learn(output, rows[:, 0], inside[:, :-1], inside[:, -1])
        self._biases.clear()

    def _inside(self, output: int, rows: Floats) -> Floats:
        return np.minimum(np.maximum(rows, self.boxes[output][0]), self.boxes[output][1])

    def _box(self, output: int) -> Floats:
        """The tuned fence, moved out in doubling steps to wherever the labs have stayed since."""
        tuning, rows = self.tunings[output], self.rows[output]
        box, newer = np.array(tuning["box"]), rows[rows[:, 0].searchsorted(tuning["since"], "right") :, 1:]
        if len(newer) >= SUSTAINED and ((newer < box[0]) | (newer > box[1])).any():
            runs = sliding_window_view(newer, SUSTAINED, axis=0)
            beyond = np.array([box[0] - runs.max(axis=2).min(axis=0), runs.min(axis=2).max(axis=0) - box[1]])
            steps = np.ldexp(1.0, np.frexp(beyond + tuning["margin"])[1] + 1) * (beyond > 0)
            box += steps * [[-1], [1]]
        return box

    def _first_kept(self, count: int) -> int:
        """How many of `count` labs are too old to learn from."""
        return 0

    @abstractmethod
    def _forget(self, output: int) -> None: ...

    @abstractmethod
    def _learn(self, output: int, times: Floats, points: Floats, values: Floats) -> None: ...

    @abstractmethod
    def _fitted(self, output: int, points: Floats) -> Floats: ...

    @abstractmethod
    def _describe(self, output: int) -> str: ...
